import java.math.BigInteger;
import java.nio.ByteOrder;
import org.agrona.DirectBuffer;
import org.agrona.MutableDirectBuffer;

/** The contents of src/load/payload.rs. */
record Payload(int most, boolean mixed) {
  static final long STEP = 0x9e3779b97f4a7c15L;

  static long seed(int sender, long number) {
    return (number ^ (long) sender << 56) * STEP + sender * 101L;
  }

  static long hashOrder(long hash, long seed) {
    return (Long.rotateLeft(hash, 23) ^ seed) * STEP;
  }

  static BigInteger unsigned(long value) {
    return new BigInteger(Long.toUnsignedString(value));
  }

  int size(long seed) {
    return mixed ? most >> (int) (seed >>> 60) : most;
  }

  void write(MutableDirectBuffer bytes, int offset, long seed) {
    int size = size(seed);
    int at = 0;
    long word = seed;
    for (; at + 8 <= size; at += 8, word += STEP) {
      bytes.putLong(offset + at, word, ByteOrder.LITTLE_ENDIAN);
    }
    for (; at < size; at++, word >>>= 8) {
      bytes.putByte(offset + at, (byte) word);
    }
  }

  boolean matches(DirectBuffer bytes, int offset, int length, long seed) {
    long difference = length ^ size(seed);
    int at = 0;
    long word = seed;
    for (; at + 8 <= length; at += 8, word += STEP) {
      difference |= bytes.getLong(offset + at, ByteOrder.LITTLE_ENDIAN) ^ word;
    }
    for (; at < length; at++, word >>>= 8) {
      difference |= bytes.getByte(offset + at) ^ (byte) word;
    }
    return difference == 0;
  }
}
