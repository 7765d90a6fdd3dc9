package vcast;

import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class CallTest extends Scene {
  private static Outcome failureOf(CompletableFuture<Answer> call) {
    return ((CallException) assertThrows(CompletionException.class, call::join).getCause()).answer().outcome();
  }

  private Service serveEchoes(int padding) {
    Handler echo = new Recorder() {
      @Override
      public void onRequest(Request request) {
        request.reply(Arrays.copyOf(request.data(), request.data().length + padding));
      }
    };
    return open("a", echo).serve(name, 1);
  }

  private static void assertEchoed(Client client, int count, Collect collect) {
    List<CompletableFuture<Answer>> calls =
        IntStream.range(0, count).mapToObj(i -> client.call(("call " + i).getBytes(), collect, PATIENCE)).toList();
    for (int i = 0; i < count; i++) {
      assertEquals("call " + i, new String(calls.get(i).join().replies().get(0).data()).trim());
    }
  }

  @Test
  void moreCallsThanMayBeOpenEachGetTheirOwnAnswer() {
    serveEchoes(0);
    assertEchoed(keep(Node.open(config("b"))).connect(name), 6000, Collect.ALL);
  }

  @Test
  void repliesThatFindNoRoomAreSentLater() {
    assertEchoed(serveEchoes(8000), 200, Collect.RESPONSIBLE);
  }

  @Test
  void aCallWithoutRepliesFailsItsFuture() throws Exception {
    Recorder server = new Recorder();
    open("a", server).serve(name, 1);
    Node caller = keep(Node.openPolled(config("b")));
    Client client = caller.connect(name);
    var open = client.call(new byte[1], Collect.ALL, PATIENCE);
    Request request = server.next(Request.class);
    assertEquals(List.of("b", Order.SAFE, true), List.of(request.caller().name(), request.order(), request.isMine()));
    var brief = client.call(new byte[1], Collect.ALL, Duration.ofMillis(10));
    while (!brief.isDone()) {
      caller.poll(message -> { }, PATIENCE);
    }
    assertEquals(Outcome.TIMED_OUT, failureOf(brief));
    caller.close();
    assertEquals(Outcome.IN_DOUBT, failureOf(open));
  }

  @Test
  void aReplyToARequestFromBeforeARejoinIsDropped() throws Exception {
    Node node = keep(Node.openPolled(config("a")));
    Service old = node.serve(name, 1);
    old.call(new byte[1], Collect.ALL, PATIENCE);
    old.close();
    node.serve(name, 1);
    Recorder recorder = new Recorder();
    while (recorder.events.stream().noneMatch(Request.class::isInstance)) {
      node.poll(recorder, PATIENCE);
    }
    assertDoesNotThrow(() -> recorder.next(Request.class).reply(new byte[1]));
  }

  @Test
  void aListenerFollowsPlainMessages() throws Exception {
    Service service = serveEchoes(0);
    Recorder listener = new Recorder();
    open("b", listener).listen(name, false);
    assertEquals(-1, listener.next(View.class).rank());
    assertTrue(service.awaitStable(service.sendWithTicket(Order.TOTAL, ByteBuffer.wrap("news".getBytes())), PATIENCE));
    assertEquals("news", listener.next(String.class));
  }
}
