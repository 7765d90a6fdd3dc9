package vcast;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;

/** A delivered message. The object and its buffer are reused once the handler returns, so copy what you keep. */
public final class Message {
  final Batch batch = new Batch();
  private View view;
  private Member sender;
  private Order order;
  private int sentIn;
  private long firstIndex;

  Message() {}

  void fill(long event, View deliveredIn) {
    view = deliveredIn;
    sender = view.members().get((int) Native.getEventSenderRank(event));
    order = Order.of(Native.getEventOrder(event));
    sentIn = (int) Native.getEventSentIn(event);
    firstIndex = Native.getEventIndex(event);
    batch.fill(Native.getEventMessages(event), Native.getEventMessageCount(event));
  }

  /** Returns a read-only buffer with the message between its position, which need not be 0, and its limit. */
  public ByteBuffer data() {
    return batch.current();
  }

  /** Returns a copy. */
  public byte[] bytes() {
    ByteBuffer data = data();
    byte[] copy = new byte[data.remaining()];
    data.get(copy);
    return copy;
  }

  /** Returns the message as UTF-8 text. */
  public String text() {
    return new String(bytes(), UTF_8);
  }

  /** Returns the index of the entry that it is in a journaled group, and otherwise 0. */
  public long index() {
    return firstIndex == 0 ? 0 : firstIndex + batch.position();
  }

  public String group() {
    return view.group();
  }

  /** Returns the view that it is delivered in. */
  public View view() {
    return view;
  }

  public Member sender() {
    return sender;
  }

  public Order order() {
    return order;
  }

  /** Returns the number of the last view that the sender had been handed when it sent this, or 0 for none. */
  public int sentIn() {
    return sentIn;
  }
}
