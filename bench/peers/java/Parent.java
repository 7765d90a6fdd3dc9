import com.google.gson.FieldNamingPolicy;
import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.time.Instant;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;

/** A member's connection to the benchmark that started it, as in src/control.rs. */
final class Parent {
  static final Gson JSON =
      new GsonBuilder().setFieldNamingPolicy(FieldNamingPolicy.LOWER_CASE_WITH_UNDERSCORES).create();
  private static final long SKEW = 2_000_000_000L;

  private final PrintStream answers = System.out;
  private final BlockingQueue<String> input = new ArrayBlockingQueue<>(1);

  interface Task {
    void run() throws Exception;
  }

  record WallTime(long secs, int nanos) { }

  /** Takes standard input and output. The process ends with its input, or with any exception. */
  Parent() {
    System.setOut(System.err);
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> Member.fail(error));
    new Thread(this::listen).start();
  }

  private void listen() {
    new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).lines().forEach(input::add);
    Runtime.getRuntime().halt(0);
  }

  /** Writes a value, and waits for the next line. */
  String answer(Object value) throws Exception {
    answers.println(JSON.toJson(value));
    return input.take();
  }

  /** Writes a value, and repeats a task until the next line comes. */
  String answer(Object value, Task meanwhile) throws Exception {
    answers.println(JSON.toJson(value));
    while (input.isEmpty()) {
      meanwhile.run();
    }
    return input.take();
  }

  /** Says that this member is ready, and returns the time to start, by {@link System#nanoTime}. */
  long awaitStart(Task meanwhile) throws Exception {
    WallTime time = JSON.fromJson(answer(null, meanwhile), WallTime.class);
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
}
