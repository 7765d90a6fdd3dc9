package vcast;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.System.Logger.Level;
import java.util.Locale;

/** Carries the native library's log to {@link System.Logger}. */
public final class Log {
  private static final int LONGEST_LINE = 1 << 16;
  private static boolean isForwarded;

  private Log() {}

  /** Sends the log to the logger "vcast" from now on. Without this, the library is silent. */
  public static synchronized void forward() {
    if (isForwarded) {
      return;
    }
    // A callback would make the engine's thread wait for the collector, and the group would take it for dead.
    try (Scratch ends = new Scratch()) {
      int errno = Posix.socketPair(ends.address());
      if (errno != 0) {
        throw new VcastException(ErrorCode.SYSTEM, "the system refused the log a socket, with errno " + errno);
      }
      int readingEnd = ends.getInt(0);
      Thread thread = new Thread(() -> emit(readingEnd), "vcast-log");
      thread.setDaemon(true);
      thread.start();
      VcastException.check(Native.setLogFd(ends.getInt(Integer.BYTES), Native.LOG_DEBUG));
    }
    isForwarded = true;
  }

  private static void emit(int fd) {
    System.Logger logger = System.getLogger("vcast");
    try (Scratch line = new Scratch()) {
      while (true) {
        int length = Posix.awaitAndRead(fd, line.reserve(LONGEST_LINE), LONGEST_LINE);
        if (length > 0) {
          String[] parts = new String(Posix.bytes(line.address(), length), UTF_8).strip().split(": ", 2);
          logger.log(Level.valueOf(parts[0].toUpperCase(Locale.ROOT)), parts[1]);
        }
      }
    }
  }
}
