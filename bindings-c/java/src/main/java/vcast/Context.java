package vcast;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.util.concurrent.TimeUnit;

/** What a machine may know and do while it applies an input. It works only during that call, and on its thread. */
public final class Context {
  private final Scratch input = new Scratch();
  private final Scratch output = new Scratch();
  /** The thread that is in the machine, or null. A thread finds itself here only if it put itself here. */
  private Thread owner;
  private long context;
  private long entry;

  Context() {}

  void begin(long rawContext, long rawInput) {
    context = rawContext;
    entry = rawInput;
    owner = Thread.currentThread();
  }

  void end() {
    owner = null;
  }

  /** Returns the vcast_context. */
  long require() {
    if (owner != Thread.currentThread()) {
      throw new VcastException(ErrorCode.STATE, "a machine's context or stream is used outside its call");
    }
    return context;
  }

  /** Returns the index of the current entry. */
  public long index() {
    require();
    return Native.getInputIndex(entry);
  }

  /** Returns the time of the current entry. It is the same at every replica, and never goes back. */
  public Instant now() {
    require();
    long microseconds = Native.getInputTimeUs(entry);
    return Instant.ofEpochSecond(microseconds / 1_000_000, microseconds % 1_000_000 * 1000);
  }

  /** Returns the latest version of the application that every voter runs, or 0. */
  public int version() {
    require();
    return (int) Native.getInputVersion(entry);
  }

  /** Answers the current command or subscription, once. */
  public void reply(byte[] reply) {
    long raw = require();
    int length = input.put(reply);
    VcastException.check(Native.contextReply(raw, input.address(), length));
  }

  public void reply(ByteBuffer reply) {
    long raw = require();
    int length = input.put(reply);
    VcastException.check(Native.contextReply(raw, input.address(), length));
  }

  /** Sends to a session's client, in order with its replies. Nothing happens if the session has ended. */
  public void push(long session, byte[] data) {
    long raw = require();
    int length = input.put(data);
    VcastException.check(Native.contextPush(raw, session, input.address(), length));
  }

  /** Adds to the service's feed, and returns the number there. */
  public long publish(byte[] data) {
    long raw = require();
    int length = input.put(data);
    VcastException.check(Native.contextPublish(raw, input.address(), length, output.address()));
    return output.getLong(0);
  }

  /** Sets a timer, in place of any that has its id. It fails if 4,000,000 are set already. */
  public void schedule(long timer, Instant at) {
    long microseconds = TimeUnit.MICROSECONDS.convert(Duration.ofSeconds(at.getEpochSecond(), at.getNano()));
    VcastException.check(Native.contextSchedule(require(), timer, Math.max(microseconds, 0)));
  }

  /** Cancels a timer, and returns whether it was set. */
  public boolean cancel(long timer) {
    VcastException.check(Native.contextCancel(require(), timer, output.address()));
    return output.show(0, 1).get() != 0;
  }

  /** Ends a session after the current input. */
  public void closeSession(long session) {
    VcastException.check(Native.contextClose(require(), session));
  }
}
