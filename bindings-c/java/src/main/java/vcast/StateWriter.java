package vcast;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.util.Objects;

/**
 * Streams the group's state to a joiner, or to a journal's snapshot. Write it, call {@link #finish}, and only then
 * close it or any stream around it: a close without a finish gives up, and a joiner is excluded and tries again.
 *
 * <p>Writing waits for the joiner, so hand the writer to another thread with a snapshot of a large state. A write
 * throws an {@link IOException} if the joiner or this member has departed.
 */
public final class StateWriter extends OutputStream {
  private static final int PIECE = 64 << 10;

  private final Node node;
  private final Handle handle;
  private final String group;
  private final Member joiner;

  StateWriter(Node node, Handle handle, String group, Member joiner) {
    this.node = node;
    this.handle = handle;
    this.group = group;
    this.joiner = joiner;
  }

  public String group() {
    return group;
  }

  /** Returns the member that the state is for, or null for a snapshot. */
  public Member joiner() {
    return joiner;
  }

  @Override
  public void write(int value) throws IOException {
    write(new byte[] {(byte) value});
  }

  @Override
  public void write(byte[] bytes, int offset, int length) throws IOException {
    Objects.checkFromIndexSize(offset, length, bytes.length);
    ByteBuffer rest = ByteBuffer.wrap(bytes, offset, length);
    try {
      while (rest.hasRemaining()) {
        VcastException.check(node.progress.retry(ErrorCode.FULL, Progress.FOREVER, slice -> writeSome(rest, slice)));
      }
    } catch (VcastException error) {
      throw new IOException(error.getMessage(), error);
    }
  }

  private long writeSome(ByteBuffer rest, long timeout) {
    return handle.call(writer -> {
      int length = handle.input.put(rest.slice(rest.position(), Math.min(rest.remaining(), PIECE)));
      long result = Native.stateWriterWrite(writer, handle.input.address(), length, timeout, handle.output.address());
      if (result == 0) {
        rest.position(rest.position() + (int) handle.output.getLong(0));
      }
      return result;
    });
  }

  /** Marks the end of the state. Flush any stream around this one first. */
  public void finish() throws IOException {
    try {
      VcastException.check(handle.call(Native::stateWriterFinish));
    } catch (VcastException error) {
      throw new IOException(error.getMessage(), error);
    } finally {
      close();
    }
  }

  @Override
  public void close() {
    node.release(handle, writer -> { });
  }
}
