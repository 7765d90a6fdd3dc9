import com.google.gson.FieldNamingPolicy;
import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;

/** A member on the JVM. It speaks src/control.rs, except that its assignment is its argument. */
final class Member {
  private static final long DRAIN = 15_000_000_000L;
  private static final long SKEW = 2_000_000_000L;
  private static final Gson JSON =
      new GsonBuilder().setFieldNamingPolicy(FieldNamingPolicy.LOWER_CASE_WITH_UNDERSCORES).create();
  private static final PrintStream ANSWERS = System.out;
  private static final BlockingQueue<String> INPUT = new ArrayBlockingQueue<>(1);

  record WallTime(long secs, int nanos) { }

  private Member() { }

  public static void main(String[] arguments) throws Exception {
    System.setOut(System.err);
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));
    new Thread(Member::listen).start();
    Assignment assignment = JSON.fromJson(arguments[0], Assignment.class);
    Assignment.Options options = assignment.options();
    options.set().forEach(setting -> System.setProperty(setting.split("=", 2)[0], setting.split("=", 2)[1]));
    Payload payload = new Payload(options.size(), options.mixed());
    Tally tally = new Tally(assignment, payload);
    Workload workload = new Workload(assignment, tally);
    Peer peer = options.system().equals("jgroups")
        ? new JGroups(assignment, payload, tally, workload) : new AeronRaft(assignment, payload, tally);

    long start = monotonic(JSON.fromJson(answer(peer, null), WallTime.class));
    double perSecond = workload.run(peer, Schedule.of(start, options));
    long unsent = workload.catchUp();
    long[] sent = JSON.fromJson(answer(peer, workload.stop()), long[].class);
    long deadline = System.nanoTime() + DRAIN;
    while (!Arrays.equals(tally.counts(), sent) && System.nanoTime() < deadline) {
      peer.idle(Workload.TICK);
    }
    Map<String, Object> report = tally.report();
    report.putAll(Map.of("msgs_per_s", perSecond, "unsent", unsent, "rss_bytes", peakRss()));
    answer(peer, report);
  }

  /** Gives a system property a value, unless --set has. */
  static void prefer(String key, Object value) {
    System.getProperties().putIfAbsent(key, value.toString());
  }

  static void fail(Throwable error) {
    error.printStackTrace();
    Runtime.getRuntime().halt(1);
  }

  private static void listen() {
    new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).lines().forEach(INPUT::add);
    Runtime.getRuntime().halt(0);
  }

  private static String answer(Peer peer, Object value) throws Exception {
    ANSWERS.println(JSON.toJson(value));
    while (INPUT.isEmpty()) {
      peer.idle(Workload.TICK);
    }
    return INPUT.take();
  }

  private static long monotonic(WallTime time) {
    Instant instant = Instant.ofEpochSecond(time.secs(), time.nanos());
    long quickest = Long.MAX_VALUE;
    long result = 0;
    // The quickest reading is one that nothing interrupted.
    for (int i = 0; i < 100; i++) {
      long before = System.nanoTime();
      Instant wall = Instant.now();
      long took = System.nanoTime() - before;
      if (took < quickest) {
        quickest = took;
        result = before + took / 2 + Duration.between(wall, instant).toNanos();
      }
    }
    if (Math.abs(result - System.nanoTime()) > SKEW) {
      throw new IllegalStateException("this machine's clock is far from that of `run`; synchronise them");
    }
    return result;
  }

  private static long peakRss() throws Exception {
    String status = Files.readString(Path.of("/proc/self/status"));
    return Long.parseLong(status.split("VmHWM:")[1].trim().split(" ")[0]) << 10;
  }
}
