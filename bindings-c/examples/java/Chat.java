import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/**
 * A chat room. Every member prints the same lines in the same order, and a joiner gets the history.
 *
 * <p>With Java 22 or later: {@code java --enable-native-access=ALL-UNNAMED Chat.java lobby 1 'name = "ann"'}
 */
final class Chat {
  private static final ByteArrayOutputStream HISTORY = new ByteArrayOutputStream();

  private Chat() {}

  public static void main(String[] args) throws Throwable {
    if (args.length < 2) {
      throw new IllegalArgumentException("usage: Chat GROUP FOUNDERS [TOML]");
    }
    Arena arena = Arena.global();
    MemorySegment out = arena.allocate(ADDRESS, 2);
    Vcast.check((int) Vcast.CONFIG_FROM_TOML.invoke(arena.allocateFrom(args.length > 2 ? args[2] : ""), out));
    MemorySegment config = out.get(ADDRESS, 0);
    Vcast.check((int) Vcast.NODE_OPEN.invoke(config, Vcast.MODE_THREAD, out, out.asSlice(ADDRESS.byteSize())));
    Vcast.CONFIG_FREE.invoke(config);
    MemorySegment node = out.getAtIndex(ADDRESS, 0);
    MemorySegment events = out.getAtIndex(ADDRESS, 1);
    int founders = Integer.parseInt(args[1]);
    Vcast.check((int) Vcast.NODE_JOIN.invoke(node, arena.allocateFrom(args[0]), founders, Vcast.JOIN_STATE, out));
    MemorySegment group = out.get(ADDRESS, 0);
    Thread.ofPlatform().daemon().start(() -> sendInput(group));

    Vcast.Event event;
    do {
      Vcast.check((int) Vcast.RECV.invoke(events, Vcast.FOREVER, out));
      event = new Vcast.Event(out.get(Vcast.POINTER, 0));
      apply(events, event);
    } while (event.kind() != Vcast.EVENT_LEFT);
    // A close does not report again what the last event has told.
    boolean graceful = event.reason() == Vcast.REASON_NONE;
    Vcast.check((int) Vcast.NODE_CLOSE.invoke(node));
    System.exit(graceful ? 0 : 1);
  }

  private static void sendInput(MemorySegment group) {
    try (var input = new BufferedReader(new InputStreamReader(System.in, UTF_8))) {
      for (String line = input.readLine(); line != null; line = input.readLine()) {
        send(group, line.getBytes(UTF_8));
      }
      Vcast.check((int) Vcast.LEAVE.invoke(group));
    } catch (Throwable error) {
      System.err.println(error.getMessage());
      System.exit(1);
    }
  }

  private static void send(MemorySegment group, byte[] message) throws Throwable {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment data = arena.allocateFrom(JAVA_BYTE, message);
      int result;
      do {
        result = (int) Vcast.SEND.invoke(
            group, Vcast.ORDER_TOTAL, data, data.byteSize(), Vcast.FOREVER, MemorySegment.NULL);
      } while (result == Vcast.ERROR_FULL);
      Vcast.check(result);
    }
  }

  private static void apply(MemorySegment events, Vcast.Event event) throws Throwable {
    switch (event.kind()) {
      case Vcast.EVENT_MESSAGES -> {
        for (byte[] message : event.messages()) {
          append((event.sender() + ": " + new String(message, UTF_8) + "\n").getBytes(UTF_8));
        }
      }
      case Vcast.EVENT_STATE -> append(event.state());
      case Vcast.EVENT_STATE_REQUEST -> giveHistory(events);
      case Vcast.EVENT_EXCLUDED -> HISTORY.reset();
      default -> { }
    }
    if (!event.text().isEmpty()) {
      System.err.println(event.text());
    }
  }

  private static void append(byte[] text) {
    HISTORY.writeBytes(text);
    System.out.writeBytes(text);
    System.out.flush();
  }

  private static void giveHistory(MemorySegment events) throws Throwable {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment out = arena.allocate(JAVA_LONG);
      Vcast.check((int) Vcast.TAKE_WRITER.invoke(events, out));
      MemorySegment writer = out.get(ADDRESS, 0);
      MemorySegment rest = arena.allocateFrom(JAVA_BYTE, HISTORY.toByteArray());
      // A write fails if the joiner has gone.
      while (rest.byteSize() > 0
          && (int) Vcast.WRITE.invoke(writer, rest, rest.byteSize(), Vcast.FOREVER, out) == Vcast.OK) {
        rest = rest.asSlice(out.get(JAVA_LONG, 0));
      }
      if (rest.byteSize() == 0) {
        Vcast.check((int) Vcast.FINISH.invoke(writer));
      }
      Vcast.WRITER_FREE.invoke(writer);
    }
  }
}
