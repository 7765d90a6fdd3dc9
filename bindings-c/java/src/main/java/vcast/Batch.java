package vcast;

import java.nio.ByteBuffer;

/** A copy of an array of vcast_bytes that lie at rising addresses in one block, and a cursor over it. */
final class Batch {
  private static final int SPAN = (int) Native.sizeOfBytes();

  private final Scratch spans = new Scratch();
  private final Scratch block = new Scratch();
  private long base;
  private int count;
  private int taken;
  private int start;
  private int length;

  /** Copies one vcast_bytes. */
  static byte[] copyOf(long bytes) {
    return Posix.bytes(Native.getBytesData(bytes), Native.getBytesLen(bytes));
  }

  void fill(long first, long newCount) {
    spans.fill(first, newCount * SPAN);
    int last = (int) (newCount - 1) * SPAN;
    base = spans.getLong(0);
    block.fill(base, spans.getLong(last) + spans.getLong(last + Long.BYTES) - base);
    count = (int) newCount;
    taken = 0;
  }

  int remaining() {
    return count - taken;
  }

  /** Returns how many came before the current one. */
  int position() {
    return taken - 1;
  }

  void advance() {
    start = (int) (spans.getLong(taken * SPAN) - base);
    length = (int) spans.getLong(taken * SPAN + Long.BYTES);
    taken++;
  }

  ByteBuffer current() {
    return block.show(start, length);
  }
}
