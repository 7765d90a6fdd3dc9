package vcast;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Queue;
import java.util.concurrent.ArrayBlockingQueue;

/** A member of a group that answers requests. It can call them too, and send plain messages as a {@link Group} does. */
public final class Service extends Client {
  private static final int MAX_KEPT_REPLIES = 1 << 16;

  private final Sender sender;
  /** The replies that found no room on the receiving thread. */
  private final Queue<Reply> kept = new ArrayBlockingQueue<>(MAX_KEPT_REPLIES);

  private record Reply(byte[] token, byte[] data) {}

  Service(Node node, Handle handle, String name) {
    super(node, handle, name);
    sender = new Sender(node, handle, (service, order, data, length, timeout, ticket) ->
        Native.serviceSendWithTicket(service, order, data, length, ticket));
  }

  void reply(byte[] token, byte[] data) {
    long result = node.progress.retry(ErrorCode.FULL, Progress.FOREVER, slice -> attempt(token, data));
    if (!VcastException.is(result, ErrorCode.FULL) || !kept.offer(new Reply(token, data.clone()))) {
      VcastException.check(result);
    }
  }

  /** Sends the replies that were kept, for as long as there is room. */
  void sendKept() {
    while (!kept.isEmpty()) {
      long result = attempt(kept.peek().token(), kept.peek().data());
      if (VcastException.is(result, ErrorCode.FULL)) {
        return;
      }
      kept.remove();
      VcastException.check(result);
    }
  }

  /**
   * Requests can be delivered after a close has begun, so a reply to one that comes too late is no error. If the node
   * serves that name again by then, the request comes to the new service, for which its token is a bad argument.
   */
  private long attempt(byte[] token, byte[] data) {
    long[] result = {0};
    handle.callIfOpen(service -> {
      handle.output.put(token);
      int length = handle.input.put(data);
      result[0] = Native.serviceReply(service, handle.output.address(), handle.input.address(), length);
    });
    boolean isLate = VcastException.is(result[0], ErrorCode.CLOSED) || VcastException.is(result[0], ErrorCode.ARGUMENT);
    return isLate ? 0 : result[0];
  }

  public void send(Order order, byte[] message) {
    sender.send(order, message);
  }

  public void send(Order order, ByteBuffer message) {
    sender.send(order, message);
  }

  public boolean trySend(Order order, ByteBuffer message, Duration timeout) {
    return sender.trySend(order, message, timeout);
  }

  public Ticket sendWithTicket(Order order, ByteBuffer message) {
    return sender.sendWithTicket(order, message);
  }

  public boolean awaitStable(Ticket ticket, Duration timeout) {
    return sender.awaitStable(Native::serviceWaitStable, ticket, timeout);
  }

  public void force() {
    VcastException.check(handle.call(Native::serviceForce));
  }
}
