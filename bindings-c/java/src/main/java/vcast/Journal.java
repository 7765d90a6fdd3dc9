package vcast;

import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.function.LongUnaryOperator;

/** How a node takes part in a journaled group. It is immutable: each option returns a changed copy. */
public final class Journal {
  private final String directory;
  private final Map<Integer, Long> options;

  private Journal(String directory, Map<Integer, Long> options) {
    this.directory = directory;
    this.options = options;
  }

  /** Keeps this member's copy in a directory, which is created if need be. */
  public static Journal in(Path directory) {
    return new Journal(directory.toString(), Map.of());
  }

  /** Keeps no files. Such a journal lasts while a majority of the voters stay up. */
  public static Journal inMemory() {
    return new Journal(null, Map.of());
  }

  /** Starts at the entry with this index, and not at the oldest that is retained. */
  public Journal from(long index) {
    return with(Native.JOURNAL_FROM, index);
  }

  /** Starts with the newest snapshot, in {@link Handler#onState}. */
  public Journal withState() {
    return with(Native.JOURNAL_STATE, 1);
  }

  /** Is handed views but no messages. */
  public Journal sendOnly() {
    return with(Native.JOURNAL_SEND_ONLY, 1);
  }

  /** Founds nothing, and takes a vote only through {@link Group#addVoter}. */
  public Journal standby() {
    return with(Native.JOURNAL_STANDBY, 1);
  }

  /** States the version of this member's application. */
  public Journal version(int version) {
    return with(Native.JOURNAL_VERSION, version);
  }

  /** Deletes this member's oldest entries once the newer ones take this much. */
  public Journal retainBytes(long bytes) {
    return with(Native.JOURNAL_RETAIN_BYTES, bytes);
  }

  /** Deletes this member's entries once they are this old. */
  public Journal retainFor(Duration age) {
    return with(Native.JOURNAL_RETAIN_NS, Sender.nanoseconds(age));
  }

  /** Has a replica close a session whose client has been silent for this long. */
  public Journal sessionTimeout(Duration timeout) {
    return with(Native.JOURNAL_SESSION_TIMEOUT_NS, Sender.nanoseconds(timeout));
  }

  /** Makes a replica's snapshot due whenever the journal has grown by this much. */
  public Journal snapshotEvery(long bytes) {
    return with(Native.JOURNAL_SNAPSHOT_BYTES, bytes);
  }

  private Journal with(int option, long value) {
    if (value < 0) {
      throw new VcastException(ErrorCode.ARGUMENT, "a journal's option cannot be " + value + "; give 0 or more");
    }
    Map<Integer, Long> changed = new HashMap<>(options);
    changed.put(option, value);
    return new Journal(directory, changed);
  }

  /** Lends a vcast_journal to a native method, and returns that method's result. */
  long lend(int founders, LongUnaryOperator use) {
    try (Scratch path = new Scratch(); Scratch output = new Scratch()) {
      VcastException.check(Native.journalNew(directory == null ? 0 : path.put(directory), founders, output.address()));
      long raw = output.getLong(0);
      try {
        options.forEach((option, value) -> VcastException.check(Native.journalSet(raw, option, value)));
        return use.applyAsLong(raw);
      } finally {
        Native.journalFree(raw);
      }
    }
  }

  /**
   * Hands the views, messages and state in a member's directory or a backup to a handler, with no node and no network.
   * It starts at the entry {@code from}, or at the oldest if that is 0, or else with the newest snapshot.
   */
  public static void read(Path directory, long from, boolean withState, Handler handler) {
    try (Scratch path = new Scratch(); Scratch output = new Scratch()) {
      long text = path.put(directory.toString());
      VcastException.check(Native.readerOpen(text, from, withState ? 1 : 0, output.address()));
      long reader = output.getLong(0);
      try {
        Receiver copier = new Receiver(null, null);
        while (VcastException.succeeded(Native.readerNext(reader, output.address()), ErrorCode.CLOSED)) {
          copier.handOver(copier.copy(0, output.getLong(0)), handler);
        }
      } finally {
        Native.readerFree(reader);
      }
    }
  }
}
