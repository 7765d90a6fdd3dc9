package vcast;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.util.Objects;

/** Lends a machine to the C ABI, and carries what it throws around that. */
final class MachineCall {
  private static final int PIECE = 64 << 10;

  private final Machine machine;
  private final Context context = new Context();
  private final Scratch bytes = new Scratch();
  private Throwable failure;

  MachineCall(Machine machine) {
    this.machine = Objects.requireNonNull(machine);
  }

  native long step(long replica, long timeout);

  native long replay(long directory, long until, long index, long divergedAt);

  /** Throws for a native result, with what the machine threw as the cause. */
  void check(long result) {
    try {
      VcastException.check(result);
    } catch (VcastException error) {
      error.initCause(error.code() == ErrorCode.HALTED ? failure : null);
      throw error;
    }
  }

  /** The C side calls this. */
  private int call(long rawContext, long input) {
    context.begin(rawContext, input);
    try {
      dispatch(input);
      failure = null;
      return 0;
    } catch (Throwable thrown) {
      if (Native.getInputKind(input) == Native.INPUT_QUERY) {
        System.getLogger("vcast").log(System.Logger.Level.WARNING, "the machine failed a query", thrown);
      } else {
        failure = thrown;
      }
      return 1;
    } finally {
      context.end();
    }
  }

  private void dispatch(long input) throws IOException {
    switch ((int) Native.getInputKind(input)) {
      case Native.INPUT_COMMAND -> machine.onCommand(context, Native.getInputSession(input), bytesOf(input));
      case Native.INPUT_SUBSCRIBED -> machine.onSubscribed(context, Native.getInputSession(input));
      case Native.INPUT_OPENED -> machine.onOpened(context, Native.getInputSession(input));
      case Native.INPUT_CLOSED -> machine.onClosed(context, Native.getInputSession(input));
      case Native.INPUT_TIMER -> machine.onTimer(context, Native.getInputTimer(input));
      case Native.INPUT_VERSION -> machine.onVersion(context, context.version());
      case Native.INPUT_QUERY -> context.reply(machine.query(bytesOf(input)));
      case Native.INPUT_SAVE -> {
        OutputStream to = new BufferedOutputStream(new Saving(), PIECE);
        machine.save(to);
        to.flush();
      }
      case Native.INPUT_LOAD -> machine.load(new BufferedInputStream(new Loading(), PIECE));
      default -> { }
    }
  }

  private ByteBuffer bytesOf(long input) {
    long raw = Native.getInputBytes(input);
    long length = Native.getBytesLen(raw);
    bytes.fill(Native.getBytesData(raw), length);
    return bytes.show(0, (int) length);
  }

  private static void checkIo(long result) throws IOException {
    if (result != 0) {
      throw new IOException(VcastException.textOf(result));
    }
  }

  private final class Saving extends OutputStream {
    @Override
    public void write(int value) throws IOException {
      write(new byte[] {(byte) value});
    }

    @Override
    public void write(byte[] data, int offset, int length) throws IOException {
      long raw = context.require();
      for (int done = 0; done < length; ) {
        int size = bytes.put(ByteBuffer.wrap(data, offset + done, Math.min(length - done, PIECE)));
        checkIo(Native.contextWrite(raw, bytes.address(), size));
        done += size;
      }
    }
  }

  private final class Loading extends InputStream {
    private final Scratch output = new Scratch();

    @Override
    public int read() throws IOException {
      byte[] one = new byte[1];
      return read(one) < 0 ? -1 : Byte.toUnsignedInt(one[0]);
    }

    @Override
    public int read(byte[] into, int offset, int length) throws IOException {
      checkIo(Native.contextRead(context.require(), bytes.reserve(PIECE), Math.min(length, PIECE), output.address()));
      int count = (int) output.getLong(0);
      bytes.show(0, count).get(into, offset, count);
      return count == 0 && length > 0 ? -1 : count;
    }
  }
}
