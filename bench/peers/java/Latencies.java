import java.util.ArrayList;
import java.util.List;
import org.HdrHistogram.Histogram;

/** Nanoseconds, good to three digits. */
final class Latencies {
  private static final long HOUR = 3_600_000_000_000L;

  private final Histogram histogram = new Histogram(HOUR, 3);

  void record(long nanos, long count) {
    histogram.recordValueWithCount(Math.max(0, Math.min(HOUR, nanos)), count);
  }

  /** Each value, and how often it was seen. */
  List<long[]> report() {
    List<long[]> seen = new ArrayList<>();
    histogram.recordedValues()
        .forEach(v -> seen.add(new long[] {v.getValueIteratedTo(), v.getCountAtValueIteratedTo()}));
    return seen;
  }
}
