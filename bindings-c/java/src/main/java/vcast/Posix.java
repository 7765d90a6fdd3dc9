package vcast;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;

/** The little that is needed of the C library: memory and descriptors. */
final class Posix {
  static {
    Library.load();
  }

  private Posix() {}

  static native long addressOf(ByteBuffer direct);

  static native void copy(long to, long from, long length);

  private static native void copyToArray(byte[] to, long from);

  private static native int strlen(long string);

  /** Writes two descriptors at an address, and returns 0 or errno. */
  static native int socketPair(long ends);

  /** Waits until a descriptor is readable. Returns how many bytes it read, which after a signal can be -1. */
  static native int awaitAndRead(int fd, long to, int capacity);

  /** Waits until a descriptor is readable, or a signal comes. */
  static native void await(int fd);

  static byte[] bytes(long address, long length) {
    byte[] copy = new byte[Math.toIntExact(length)];
    if (length > 0) {
      copyToArray(copy, address);
    }
    return copy;
  }

  static String string(long address) {
    return new String(bytes(address, strlen(address)), UTF_8);
  }
}
