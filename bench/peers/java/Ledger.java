import java.util.Map;
import org.agrona.DirectBuffer;
import org.agrona.collections.LongArrayQueue;

/** What one client has sent, and the checks and times of its replies, as in src/service/ledger.rs. */
final class Ledger {
  final int client;
  long sent;
  long answered;
  private final Payload payload;
  /** For each turn with commands that are not timed yet, the number after its last and when it began. */
  private final LongArrayQueue turnEnds = new LongArrayQueue();
  private final LongArrayQueue turnTimes = new LongArrayQueue();
  private long timed;
  private long wrong;
  private long measured;
  private long lastReply;
  private long longestGap;

  Ledger(int client, Payload payload) {
    this.client = client;
    this.payload = payload;
  }

  void addTurn(long count, long began) {
    sent += count;
    turnEnds.offerLong(sent);
    turnTimes.offerLong(began);
  }

  void check(DirectBuffer bytes, int offset, int length) {
    if (!payload.matches(bytes, offset, length, ~Payload.seed(client, answered))) {
      wrong++;
    }
    answered++;
  }

  /** Times the replies that have been checked since the last call. */
  void time(long now, Schedule schedule, Latencies latencies) {
    if (now >= schedule.warm() && lastReply < schedule.end()) {
      longestGap = Math.max(longestGap, now - Math.max(lastReply, schedule.warm()));
      measured += now < schedule.end() ? answered - timed : 0;
    }
    lastReply = now;
    while (timed < answered && !turnEnds.isEmpty()) {
      long end = schedule.rate() > 0 ? timed + 1 : Math.min(answered, turnEnds.peekLong());
      long began = schedule.rate() > 0 ? schedule.dueAt(timed) : turnTimes.peekLong();
      if (began >= schedule.warm()) {
        latencies.record(now - began, end - timed);
      }
      timed = end;
      if (timed == turnEnds.peekLong()) {
        turnEnds.pollLong();
        turnTimes.pollLong();
      }
    }
  }

  Map<String, Object> report() {
    return Map.of("sent", sent, "answered", answered, "wrong", wrong, "measured", measured,
        "longest_gap_ns", longestGap);
  }
}
