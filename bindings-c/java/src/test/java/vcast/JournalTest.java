package vcast;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class JournalTest extends Scene {
  /** The first byte of a command says what it is. */
  private static final class Notes implements Machine {
    final ByteArrayOutputStream text = new ByteArrayOutputStream();
    volatile Context kept;

    @Override
    public void onCommand(Context context, long session, ByteBuffer command) {
      kept = context;
      switch (command.get()) {
        case 'f' -> throw new ArithmeticException("as asked");
        case 'd' -> context.closeSession(session);
        case 'r' -> context.schedule(session, context.now().plusMillis(context.publish(new byte[1])));
        default -> {
          text.writeBytes(new byte[command.limit()]);
          context.reply(Integer.toString(text.size()).getBytes());
        }
      }
    }

    @Override
    public void onTimer(Context context, long session) {
      context.push(session, "later".getBytes());
    }

    @Override
    public byte[] query(ByteBuffer question) {
      if (question.hasRemaining()) {
        throw new IllegalArgumentException("as asked");
      }
      return text.toByteArray();
    }

    @Override
    public void save(OutputStream to) throws IOException {
      text.writeTo(to);
    }

    @Override
    public void load(InputStream from) throws IOException {
      from.transferTo(text);
    }
  }

  @Test
  void aJournalNumbersItsMessagesAndKeepsASnapshot(@TempDir Path directory) throws Exception {
    Recorder recorder = new Recorder() {
      @Override
      public void onMessage(Message message) {
        events.add(message.index() + message.text());
      }
    };
    try (Node node = open("a", recorder)) {
      Group group = node.join(name, 1, Journal.in(directory));
      View view = recorder.next(View.class);
      assertEquals(List.of(view.leader().orElseThrow().name()), view.voters());
      group.send("one".getBytes());
      group.send("two".getBytes());
      assertEquals("2one3two", recorder.next(String.class) + recorder.next(String.class));
      try (StateWriter snapshot = group.saveSnapshot(2)) {
        snapshot.write("state".getBytes());
        snapshot.finish();
      }
    }
    recorder.events.clear();
    Journal.read(directory, 0, true, recorder);
    assertEquals(2, recorder.next(View.class).stateIndex());
    assertEquals(ByteBuffer.wrap("state".getBytes()), recorder.next(ByteBuffer.class));
    assertEquals("3two", recorder.next(String.class));
  }

  @Test
  void aQueryFailsAloneAndAConsumerThatFailsEndsItsSession(@TempDir Path directory) {
    Node node = keep(Node.open(config("a")));
    onThread(node.replicate(name, 1, Journal.in(directory), new Notes())::run);
    Session session = node.session(name, push -> {
      throw new AssertionError("as asked");
    });
    var noReply = (NoReplyException) assertThrows(CompletionException.class, session.query(new byte[1])::join)
        .getCause();
    assertEquals(List.of(ErrorCode.QUERY_FAILED, Reason.QUERY_FAILED), List.of(noReply.code(), noReply.reason()));
    session.subscribe().join();
    session.call("remind".getBytes()).join();
    assertInstanceOf(AssertionError.class, assertThrows(CompletionException.class, session.ended()::join).getCause());
  }

  @Test
  void aWaitOnTheSessionsThreadFailsAndTheSessionGoesOn(@TempDir Path directory) {
    Node node = keep(Node.open(config("a")));
    Replica replica = node.replicate(name, 1, Journal.in(directory), new Notes());
    Session session = node.session(name);
    var nested = session.call("x".getBytes()).thenApply(reply -> session.call(reply).join());
    onThread(replica::run);
    var refusal = (VcastException) assertThrows(CompletionException.class, nested::join).getCause();
    assertEquals(ErrorCode.STATE, refusal.code());
    assertEquals("3", new String(session.call("x".getBytes()).join()));
  }

  @Test
  void anInlineNodeRefusesASession() {
    try (Node node = Node.openInline(config("a"))) {
      assertFails(ErrorCode.STATE, () -> node.session(name));
    }
  }

  @Test
  void aReplicaServesASessionAndIsRestored(@TempDir Path directory) throws Exception {
    BlockingQueue<Push> pushes = new LinkedBlockingQueue<>();
    Node client = keep(Node.open(config("b")));
    Session session = client.session(name, pushes::add);
    Notes notes = new Notes();
    try (Node node = Node.open(config("a"))) {
      Replica replica = node.replicate(name, 1, Journal.in(directory), notes);
      CompletableFuture<Void> running = onThread(replica::run);
      session.subscribe().join();
      session.call("remind".getBytes());
      assertEquals(1, pushes.take().sequence());
      assertEquals("later", new String(pushes.take().data()));
      // That is more than a ring holds.
      var calls = IntStream.range(0, 200).mapToObj(i -> session.call(new byte[1000])).toList();
      assertEquals("200000", new String(calls.get(199).join()));
      assertFails(ErrorCode.STATE, () -> notes.kept.reply(new byte[0]));
      replica.requestSnapshot();
      while (replica.status().snapshotIndex() == 0) {
        Thread.sleep(10);
      }
      replica.close();
      running.join();
    }
    Notes replayed = new Notes();
    assertEquals(0, Replica.replay(directory, replayed, Long.MAX_VALUE).divergedAt());
    assertEquals(200_000, replayed.text.size());

    try (Node node = Node.open(config("a"))) {
      CompletableFuture<Void> running = onThread(node.replicate(name, 1, Journal.in(directory), new Notes())::run);
      assertArrayEquals(replayed.text.toByteArray(), session.query(new byte[0]).join());
      session.call("dismiss".getBytes()).join();
      assertThrows(CompletionException.class, session.ended()::join);
      assertFails(ErrorCode.SESSION_ENDED, session::close);

      Session other = client.session(name);
      CompletableFuture<byte[]> failing = other.call("fail".getBytes());
      Throwable halted = assertThrows(CompletionException.class, running::join).getCause();
      assertInstanceOf(ArithmeticException.class, halted.getCause());
      assertFails(ErrorCode.SESSION_ENDED, other::close);
      var noReply = (NoReplyException) assertThrows(CompletionException.class, failing::join).getCause();
      assertEquals(Fate.UNKNOWN, noReply.fate());
    }
  }
}
