import java.util.concurrent.atomic.AtomicLong;

/** What a member sends, and when, as in src/member/workload.rs. */
final class Workload {
  static final long TICK = 5_000_000;
  private static final long OVERTIME = 5_000_000_000L;
  private static final int TURN = 256;

  private final Assignment assignment;
  private final Tally tally;
  private final AtomicLong sent = new AtomicLong();
  private volatile Peer peer;
  private boolean stopped;

  Workload(Assignment assignment, Tally tally) {
    this.assignment = assignment;
    this.tally = tally;
  }

  /** Runs the workload, and returns the messages delivered a second after the warm-up. */
  double run(Peer connected, Schedule schedule) throws Exception {
    tally.schedule = schedule;
    for (long left = 1; left > 0; left = schedule.start() - System.nanoTime()) {
      connected.idle(left);
    }
    peer = connected;
    long warm = runUntil(schedule.warm());
    long before = tally.total();
    long end = runUntil(schedule.end());
    return (tally.total() - before) * 1e9 / Math.max(end - warm, schedule.end() - schedule.warm());
  }

  /** Sends what is still due, and returns how many messages never left. Those are charged their wait so far. */
  long catchUp() throws Exception {
    Schedule schedule = tally.schedule;
    long quota = schedule.rate() > 0 ? quota(schedule.end()) : 0;
    while (sent.get() < quota && System.nanoTime() < schedule.end() + OVERTIME) {
      step(schedule.end());
    }
    long perMillisecond = schedule.rate() / 1000 + 1;
    synchronized (tally) {
      for (long first = sent.get(); first < quota; first += perMillisecond) {
        long count = Math.min(perMillisecond, quota - first) * (assignment.options().members() - 1);
        tally.recordSince(schedule.dueAt(first), count);
      }
    }
    return Math.max(0, quota - sent.get());
  }

  /** Sends no more, and tells how many were sent. */
  synchronized long stop() {
    stopped = true;
    return sent.get();
  }

  /** Sends the next ping or answer, if it is due. A peer may call this from the thread that delivers. */
  synchronized boolean ping() throws Exception {
    int asker = assignment.options().firstSender();
    boolean asks = assignment.index() == asker;
    if (peer == null || stopped || !assignment.sends()
        || sent.get() >= (asks ? tally.from(asker + 1) + 1 : tally.from(asker))) {
      return false;
    }
    if (asks) {
      tally.pingedAt = System.nanoTime();
    }
    long number = sent.getAndIncrement();
    while (!peer.send(number)) {
      Thread.yield();
    }
    return true;
  }

  private long runUntil(long deadline) throws Exception {
    long now = System.nanoTime();
    for (; now < deadline; now = System.nanoTime()) {
      if (!assignment.options().ping()) {
        step(now);
      } else if (!ping()) {
        peer.idle(TICK);
      }
    }
    return now;
  }

  private void step(long now) throws Exception {
    long quota = quota(now);
    long first = sent.get();
    long next = first;
    while (next < Math.min(quota, first + TURN) && peer.send(next)) {
      next++;
    }
    sent.set(next);
    if (next == first) {
      boolean early = next == quota && quota > 0;
      peer.idle(early ? Math.min(TICK, tally.schedule.dueAt(next) - now) : TICK);
    }
  }

  private long quota(long now) {
    if (!assignment.sends()) {
      return 0;
    }
    return tally.schedule.rate() > 0 ? tally.schedule.dueBy(now) : Long.MAX_VALUE;
  }
}
