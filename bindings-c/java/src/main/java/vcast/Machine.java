package vcast;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;

/**
 * A deterministic state machine. What it does must follow from its inputs alone: it must not read a clock, a file or
 * random numbers, or depend on identity hash codes.
 *
 * <p>An exception stops its replica, and will stop every other at the same entry, so answer a bad command with a reply
 * that says so. One from {@link #query} fails only that query, and goes to the logger "vcast".
 *
 * <p>Contexts, buffers and streams are valid only until the method returns.
 */
public interface Machine {
  /** Applies a client's command. Answer it with {@link Context#reply}, or else its reply is empty. */
  void onCommand(Context context, long session, ByteBuffer command);

  /** Takes a subscriber to the feed. The reply is the snapshot that it starts from. */
  default void onSubscribed(Context context, long session) {}

  default void onOpened(Context context, long session) {}

  /** Learns that a session has ended. It never reopens. */
  default void onClosed(Context context, long session) {}

  default void onTimer(Context context, long timer) {}

  /** Learns that every voter now runs this version of the application, or a later one. */
  default void onVersion(Context context, int version) {}

  /** Answers a question, and changes nothing. Only the leader is asked. */
  default byte[] query(ByteBuffer question) {
    return new byte[0];
  }

  /** Writes the whole state. Sessions and timers are saved by the library. */
  void save(OutputStream to) throws IOException;

  /** Replaces the state with what {@link #save} wrote. If reading fails, it must leave the state as it was. */
  void load(InputStream from) throws IOException;
}
