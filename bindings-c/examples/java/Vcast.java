import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.AddressLayout;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemoryLayout.PathElement;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.StructLayout;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.util.List;
import java.util.stream.LongStream;

/** The part of vcast.h that the chat room uses. jextract can generate all of it. */
@SuppressWarnings("restricted")
final class Vcast {
  static final int OK = 0;
  static final int ERROR_FULL = 1;
  static final int MODE_THREAD = 0;
  static final int JOIN_STATE = 1;
  static final int ORDER_TOTAL = 2;
  static final int EVENT_MESSAGES = 1;
  static final int EVENT_STATE_REQUEST = 3;
  static final int EVENT_STATE = 4;
  static final int EVENT_EXCLUDED = 7;
  static final int EVENT_LEFT = 8;
  static final int REASON_NONE = 0;
  static final long FOREVER = -1;

  static final AddressLayout POINTER = ADDRESS.withTargetLayout(MemoryLayout.sequenceLayout(Long.MAX_VALUE, JAVA_BYTE));
  private static final StructLayout BYTES = MemoryLayout.structLayout(POINTER, JAVA_LONG);
  private static final StructLayout EVENT = MemoryLayout.structLayout(
      JAVA_INT.withName("kind"), JAVA_INT.withName("reason"), POINTER.withName("group"), POINTER.withName("text"),
      POINTER.withName("view"), POINTER.withName("messages"), JAVA_LONG.withName("message_count"),
      POINTER.withName("sender"), JAVA_LONG.withName("sender_rank"), JAVA_INT.withName("order"),
      JAVA_INT.withName("sent_in"), POINTER.withName("members"), JAVA_LONG.withName("member_count"),
      BYTES.withName("state"));

  private static final SymbolLookup LIBRARY = SymbolLookup.libraryLookup("libvcast.so.0", Arena.global());
  static final MethodHandle LAST_ERROR = bind("last_error", FunctionDescriptor.of(POINTER));
  static final MethodHandle CONFIG_FROM_TOML = fallible("config_from_toml", ADDRESS, ADDRESS);
  static final MethodHandle CONFIG_FREE = bind("config_free", FunctionDescriptor.ofVoid(ADDRESS));
  static final MethodHandle NODE_OPEN = fallible("node_open", ADDRESS, JAVA_INT, ADDRESS, ADDRESS);
  static final MethodHandle NODE_JOIN = fallible("node_join", ADDRESS, ADDRESS, JAVA_INT, JAVA_INT, ADDRESS);
  static final MethodHandle NODE_CLOSE = fallible("node_close", ADDRESS);
  static final MethodHandle SEND = fallible("group_send", ADDRESS, JAVA_INT, ADDRESS, JAVA_LONG, JAVA_LONG, ADDRESS);
  static final MethodHandle LEAVE = fallible("group_leave", ADDRESS);
  static final MethodHandle RECV = fallible("events_recv", ADDRESS, JAVA_LONG, ADDRESS);
  static final MethodHandle TAKE_WRITER = fallible("events_take_writer", ADDRESS, ADDRESS);
  static final MethodHandle WRITE = fallible("state_writer_write", ADDRESS, ADDRESS, JAVA_LONG, JAVA_LONG, ADDRESS);
  static final MethodHandle FINISH = fallible("state_writer_finish", ADDRESS);
  static final MethodHandle WRITER_FREE = bind("state_writer_free", FunctionDescriptor.ofVoid(ADDRESS));

  private Vcast() {}

  private static MethodHandle bind(String name, FunctionDescriptor signature) {
    return Linker.nativeLinker().downcallHandle(LIBRARY.find("vcast_" + name).orElseThrow(), signature);
  }

  private static MethodHandle fallible(String name, MemoryLayout... arguments) {
    return bind(name, FunctionDescriptor.of(JAVA_INT, arguments));
  }

  /** Use it on the platform thread that made the call, because the message belongs to that. */
  static void check(int result) throws Throwable {
    if (result != OK) {
      throw new IllegalStateException(((MemorySegment) LAST_ERROR.invoke()).getString(0));
    }
  }

  /** A vcast_event, which is valid until the next receive. What its methods return are copies. */
  record Event(MemorySegment memory) {
    private MemorySegment field(String name) {
      return memory.asSlice(EVENT.byteOffset(PathElement.groupElement(name)));
    }

    private static byte[] copy(MemorySegment bytes) {
      return bytes.get(POINTER, 0).asSlice(0, bytes.get(JAVA_LONG, ADDRESS.byteSize())).toArray(JAVA_BYTE);
    }

    int kind() {
      return field("kind").get(JAVA_INT, 0);
    }

    int reason() {
      return field("reason").get(JAVA_INT, 0);
    }

    String text() {
      return field("text").get(POINTER, 0).getString(0);
    }

    String sender() {
      return field("sender").get(POINTER, 0).get(POINTER, 0).getString(0);
    }

    List<byte[]> messages() {
      MemorySegment messages = field("messages").get(POINTER, 0);
      long count = field("message_count").get(JAVA_LONG, 0);
      return LongStream.range(0, count).mapToObj(i -> copy(messages.asSlice(i * BYTES.byteSize()))).toList();
    }

    byte[] state() {
      return copy(field("state"));
    }
  }
}
