import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLongArray;
import org.agrona.DirectBuffer;

/** Checks, counts and times every message, as src/member/tally.rs does. Whoever takes messages holds its lock. */
final class Tally {
  volatile Schedule schedule;
  /** Set only at the member that asks. */
  volatile long pingedAt = Long.MIN_VALUE;
  private final int own;
  private final Payload payload;
  private final AtomicLongArray delivered;
  private final Latencies latencies = new Latencies();
  private long corrupt;
  private long orderHash;

  Tally(Assignment assignment, Payload payload) {
    this.own = assignment.index();
    this.payload = payload;
    this.delivered = new AtomicLongArray(assignment.options().members());
  }

  void take(int sender, DirectBuffer bytes, int offset, int length) {
    long number = delivered.getPlain(sender);
    long seed = Payload.seed(sender, number);
    if (!payload.matches(bytes, offset, length, seed)) {
      corrupt++;
    }
    orderHash = Payload.hashOrder(orderHash, seed);
    if (sender != own) {
      recordSince(schedule != null && schedule.rate() > 0 ? schedule.dueAt(number) : pingedAt, 1);
    }
    delivered.setRelease(sender, number + 1);
  }

  void recordSince(long began, long count) {
    if (schedule != null && began >= schedule.warm()) {
      latencies.record(System.nanoTime() - began, count);
    }
  }

  long from(int sender) {
    return delivered.getAcquire(sender);
  }

  long[] counts() {
    long[] counts = new long[delivered.length()];
    Arrays.setAll(counts, this::from);
    return counts;
  }

  long total() {
    return Arrays.stream(counts()).sum();
  }

  /** The part of the report that is known here. */
  synchronized Map<String, Object> report() {
    return new HashMap<>(Map.of("delivered", counts(), "corrupt", corrupt, "order_hash", Payload.unsigned(orderHash),
        "latencies", latencies.report()));
  }
}
