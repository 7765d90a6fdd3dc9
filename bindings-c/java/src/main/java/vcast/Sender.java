package vcast;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.TimeUnit;

/** Sends through a group, a topic or a service. Once there is room, a send makes no garbage. */
final class Sender {
  /** One of the C functions that send a copy of a message. */
  interface SendFunction {
    long send(long object, long order, long data, long length, long timeout, long ticket);
  }

  /** One of the C functions that wait for stability. */
  interface StableFunction {
    long await(long object, long ticket, long timeout);
  }

  private final Node node;
  private final Handle handle;
  private final SendFunction function;

  Sender(Node node, Handle handle, SendFunction function) {
    this.node = node;
    this.handle = handle;
    this.function = function;
  }

  static long nanoseconds(Duration timeout) {
    return Math.max(TimeUnit.NANOSECONDS.convert(timeout), 0);
  }

  /** Takes a byte array or a buffer, and returns the native result. It fills `ticket`, unless that is null. */
  long send(Order order, Object message, long timeout, Ticket[] ticket) {
    long result = attempt(order, Objects.requireNonNull(message, "message"), 0, ticket);
    if (timeout == 0 || !VcastException.is(result, ErrorCode.FULL)) {
      return result;
    }
    return node.progress.retry(ErrorCode.FULL, timeout, slice -> attempt(order, message, slice, ticket));
  }

  void send(Order order, Object message) {
    VcastException.check(send(order, message, Progress.FOREVER, null));
  }

  boolean trySend(Order order, ByteBuffer message, Duration timeout) {
    return VcastException.succeeded(send(order, message, nanoseconds(timeout), null), ErrorCode.FULL);
  }

  Ticket sendWithTicket(Order order, ByteBuffer message) {
    Ticket[] ticket = new Ticket[1];
    VcastException.check(send(order, message, Progress.FOREVER, ticket));
    return ticket[0];
  }

  private long attempt(Order order, Object message, long timeout, Ticket[] ticket) {
    long object = handle.enter();
    try {
      int length = message instanceof byte[] bytes ? handle.input.put(bytes) : handle.input.put((ByteBuffer) message);
      long output = handle.output.address();
      long result = function.send(object, order.number, handle.input.address(), length, timeout, output);
      if (result == 0 && ticket != null) {
        ticket[0] = Ticket.at(output);
      }
      return result;
    } finally {
      handle.exit();
    }
  }

  boolean awaitStable(StableFunction stable, Ticket ticket, Duration timeout) {
    long result = node.progress.retry(ErrorCode.TIMED_OUT, nanoseconds(timeout),
        slice -> handle.call(object -> stable.await(object, handle.input.put(ticket), slice)));
    return VcastException.succeeded(result, ErrorCode.TIMED_OUT);
  }
}
