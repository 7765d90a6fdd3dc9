package vcast;

import java.nio.ByteBuffer;
import java.time.Duration;

/**
 * Publishes to one topic. Its methods are those of a {@link Group}, with no order, and the {@code topic_rate} setting
 * is what they may wait for.
 *
 * <p>A topic has no membership, and nothing waits for a subscriber. Each is handed a publisher's messages in order,
 * with a {@link Gap} in the place of any that it missed.
 */
public final class Topic extends Part {
  private final Sender sender;
  private final Claim claim;

  Topic(Node node, Handle handle, String name) {
    super(node, handle, name, Native::topicCounters);
    sender = new Sender(node, handle,
        (topic, order, data, length, timeout, ticket) -> Native.topicSend(topic, data, length, timeout, ticket));
    claim = new Claim(node, handle,
        (topic, order, length, timeout, data) -> Native.topicClaim(topic, length, timeout, data),
        Native::topicCommit, Native::topicAbandon);
  }

  public void send(byte[] message) {
    sender.send(Order.FIFO, message);
  }

  public void send(ByteBuffer message) {
    sender.send(Order.FIFO, message);
  }

  public boolean trySend(ByteBuffer message, Duration timeout) {
    return sender.trySend(Order.FIFO, message, timeout);
  }

  /** Publishes, and returns a ticket whose sequence is the number by which a gap would name the message. */
  public Ticket sendWithTicket(ByteBuffer message) {
    return sender.sendWithTicket(Order.FIFO, message);
  }

  public Claim claim(int length) {
    return claim.open(Order.FIFO, length, Progress.FOREVER);
  }

  public Claim claim(int length, Duration timeout) {
    return claim.open(Order.FIFO, length, Sender.nanoseconds(timeout));
  }

  public int maxMessage() {
    return (int) handle.get(topic -> Native.topicMaxMessage(topic, handle.output.address()));
  }

  @Override
  long leave(long object) {
    claim.revoke(object);
    return Native.topicLeave(object);
  }
}
