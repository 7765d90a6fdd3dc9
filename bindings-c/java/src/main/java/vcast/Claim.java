package vcast;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.function.LongBinaryOperator;
import java.util.function.LongUnaryOperator;

/**
 * Room for one message. Fill its {@link #buffer} and commit it; a close without that sends nothing. It belongs to the
 * thread that made it, and while it is open, any other send on its group or topic fails.
 *
 * <p>Each group or topic reuses one claim and its buffer. The buffer is Java's own, and a commit copies it into the
 * reserved room, so a reference that is kept too long can reach neither a ring nor freed memory.
 */
public final class Claim implements AutoCloseable {
  /** One of the C functions that claim. */
  interface ClaimFunction {
    long claim(long object, long order, long length, long timeout, long data);
  }

  private final Node node;
  private final Handle handle;
  private final ClaimFunction claim;
  private final LongBinaryOperator commit;
  private final LongUnaryOperator abandon;

  /** The thread whose claim is open, or null. A thread finds itself here only if it put itself here. */
  private Thread owner;
  private ByteBuffer buffer = ByteBuffer.allocateDirect(0);
  private long bufferAddress;
  private long room;
  private int length;

  Claim(Node node, Handle handle, ClaimFunction claim, LongBinaryOperator commit, LongUnaryOperator abandon) {
    this.node = node;
    this.handle = handle;
    this.claim = claim;
    this.commit = commit;
    this.abandon = abandon;
  }

  Claim open(Order order, int size, long timeout) {
    if (size < 0) {
      throw new VcastException(ErrorCode.ARGUMENT, "a message cannot be " + size + " bytes long");
    }
    long result = attempt(order, size, 0);
    if (timeout != 0 && VcastException.is(result, ErrorCode.FULL)) {
      result = node.progress.retry(ErrorCode.FULL, timeout, slice -> attempt(order, size, slice));
    }
    VcastException.check(result);
    return this;
  }

  private long attempt(Order order, int size, long timeout) {
    long object = handle.enter();
    try {
      long result = claim.claim(object, order.number, size, timeout, handle.output.address());
      if (result == 0) {
        room = handle.output.getLong(0);
        length = size;
        prepareBuffer(object);
        owner = Thread.currentThread();
      }
      return result;
    } finally {
      handle.exit();
    }
  }

  private void prepareBuffer(long object) {
    if (length > buffer.capacity()) {
      try {
        buffer = ByteBuffer.allocateDirect(Math.max(length, 2 * buffer.capacity()));
      } catch (OutOfMemoryError error) {
        abandon.applyAsLong(object);
        throw error;
      }
      bufferAddress = Posix.addressOf(buffer);
    }
    buffer.order(ByteOrder.BIG_ENDIAN).clear().limit(length);
  }

  private void requireOpen() {
    if (owner != Thread.currentThread()) {
      throw new VcastException(ErrorCode.STATE, "this thread has no open claim; make one first");
    }
  }

  /** Returns the message's bytes, from 0 to the limit. They start out arbitrary, and all of them are sent. */
  public ByteBuffer buffer() {
    requireOpen();
    return buffer;
  }

  /** Sends the message. */
  public void commit() {
    send(false);
  }

  /** Sends the message, and returns its ticket. */
  public Ticket commitWithTicket() {
    return send(true);
  }

  private Ticket send(boolean wantsTicket) {
    long object = handle.enter();
    try {
      requireOpen();
      owner = null;
      Posix.copy(room, bufferAddress, length);
      Reference.reachabilityFence(buffer);
      VcastException.check(commit.applyAsLong(object, handle.output.address()));
      return wantsTicket ? Ticket.at(handle.output.address()) : null;
    } finally {
      handle.exit();
    }
  }

  /** Abandons this thread's claim, if it is still open. */
  @Override
  public void close() {
    if (owner == Thread.currentThread()) {
      handle.callIfOpen(object -> {
        owner = null;
        abandon.applyAsLong(object);
      });
    }
  }

  /** Abandons any thread's claim, so that its handle can leave. The caller has entered the handle. */
  void revoke(long object) {
    if (owner != null) {
      abandon.applyAsLong(object);
    }
  }
}
