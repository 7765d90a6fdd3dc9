import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** A member of `run` on the JVM. It speaks src/control.rs, except that its assignment is its argument. */
final class Member {
  private static final long DRAIN = 15_000_000_000L;

  private Member() { }

  public static void main(String[] arguments) throws Exception {
    Parent parent = new Parent();
    Assignment assignment = Parent.JSON.fromJson(arguments[0], Assignment.class);
    Assignment.Options options = assignment.options();
    set(options.set());
    Payload payload = new Payload(options.size(), options.mixed());
    Tally tally = new Tally(assignment, payload);
    Workload workload = new Workload(assignment, tally);
    Peer peer = options.system().equals("jgroups")
        ? new JGroups(assignment, payload, tally, workload) : new AeronRaft(assignment, payload, tally);
    Parent.Task idle = () -> peer.idle(Workload.TICK);

    long start = parent.awaitStart(idle);
    Schedule schedule = Schedule.of(start, options.warmUp(), options.seconds(), options.rate(), options.burst());
    double perSecond = workload.run(peer, schedule);
    long unsent = workload.catchUp();
    long[] sent = Parent.JSON.fromJson(parent.answer(workload.stop(), idle), long[].class);
    long deadline = System.nanoTime() + DRAIN;
    while (!Arrays.equals(tally.counts(), sent) && System.nanoTime() < deadline) {
      idle.run();
    }
    Map<String, Object> report = tally.report();
    report.putAll(Map.of("msgs_per_s", perSecond, "unsent", unsent, "rss_bytes", peakRss()));
    parent.answer(report, idle);
  }

  /** Makes system properties of the values of --set. */
  static void set(List<String> settings) {
    for (String setting : settings) {
      String[] parts = setting.split("=", 2);
      System.setProperty(parts[0], parts[1]);
    }
  }

  /** Gives a system property a value, unless --set has. */
  static void prefer(String key, Object value) {
    System.getProperties().putIfAbsent(key, value.toString());
  }

  static void fail(Throwable error) {
    error.printStackTrace();
    Runtime.getRuntime().halt(1);
  }

  private static long peakRss() throws Exception {
    String status = Files.readString(Path.of("/proc/self/status"));
    return Long.parseLong(status.split("VmHWM:")[1].trim().split(" ")[0]) << 10;
  }
}
