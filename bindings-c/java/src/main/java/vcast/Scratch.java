package vcast;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/**
 * Memory that Java owns and C can reach, for arguments and outputs. It is for one thread at a time.
 *
 * <p>An address is valid only while its scratch is reachable. Closing a temporary one does nothing but ensure that.
 */
final class Scratch implements AutoCloseable {
  private ByteBuffer buffer;
  private ByteBuffer readOnly;
  private long address;

  Scratch() {
    allocate(64);
  }

  private void allocate(int capacity) {
    buffer = ByteBuffer.allocateDirect(capacity).order(ByteOrder.nativeOrder());
    readOnly = buffer.asReadOnlyBuffer();
    address = Posix.addressOf(buffer);
  }

  /** Makes room, which may move the memory and lose its contents. Returns the address. */
  long reserve(long length) {
    if (length > buffer.capacity()) {
      allocate(Math.toIntExact(Math.max(length, Math.min(2L * buffer.capacity(), 1 << 30))));
    }
    return address;
  }

  long address() {
    return address;
  }

  long getLong(int offset) {
    return buffer.getLong(offset);
  }

  int getInt(int offset) {
    return buffer.getInt(offset);
  }

  /** Copies the remaining bytes of a buffer, which it leaves as it is. Returns how many they are. */
  int put(ByteBuffer bytes) {
    int start = bytes.position();
    int length = bytes.limit() - start;
    reserve(length);
    buffer.put(0, bytes, start, length);
    return length;
  }

  int put(byte[] bytes) {
    reserve(bytes.length);
    buffer.put(0, bytes);
    return bytes.length;
  }

  /** Copies a C string, and returns its address. */
  long put(String text) {
    if (text.indexOf(0) >= 0) {
      throw new VcastException(ErrorCode.ARGUMENT, "a string holds a NUL; remove it");
    }
    put((text + '\0').getBytes(UTF_8));
    return address;
  }

  /** Writes a vcast_ticket, and returns its address. */
  long put(Ticket ticket) {
    buffer.putInt(0, ticket.life()).putLong(Long.BYTES, ticket.sequence());
    return address;
  }

  /** Copies native memory. */
  void fill(long from, long length) {
    Posix.copy(reserve(length), from, length);
  }

  /** Shows some of the bytes in a read-only buffer, which is the same one each time until the memory moves. */
  ByteBuffer show(int start, int length) {
    // The last reader may have changed the byte order.
    return readOnly.order(ByteOrder.BIG_ENDIAN).limit(start + length).position(start);
  }

  @Override
  public void close() {
    Reference.reachabilityFence(this);
  }
}
