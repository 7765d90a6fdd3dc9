package vcast;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.RepetitionInfo;
import org.junit.jupiter.api.Test;

class LifetimeTest extends Scene {
  private static CompletableFuture<Void> untilClosed(Runnable call) {
    return onThread(() -> assertFails(ErrorCode.CLOSED, () -> {
      while (true) {
        call.run();
      }
    }));
  }

  @Test
  void buffersThatAreKeptStayHarmlessAfterAClose() {
    Node node = Node.openPolled(config("a"));
    Group group = node.join(name, 1);
    group.send("kept".getBytes());
    List<ByteBuffer> kept = new ArrayList<>();
    while (kept.isEmpty()) {
      node.poll(message -> kept.add(message.data().slice()), PATIENCE);
    }
    Claim claim = group.claim(Order.TOTAL, 8);
    ByteBuffer claimed = claim.buffer();
    onThread(group::close).join();
    onThread(node::close).join();
    System.gc();
    assertEquals(ByteBuffer.wrap("kept".getBytes()), kept.get(0));
    claimed.putLong(1);
    assertFails(ErrorCode.CLOSED, claim::commit);
    claim.close();
  }

  @Test
  void reusedBuffersForgetTheirByteOrder() {
    Node node = keep(Node.openPolled(config("a")));
    Group group = node.join(name, 1);
    for (int i = 0; i < 2; i++) {
      try (Claim claim = group.claim(Order.TOTAL, Integer.BYTES)) {
        assertEquals(ByteOrder.BIG_ENDIAN, claim.buffer().order());
        claim.buffer().putInt(1).order(ByteOrder.LITTLE_ENDIAN);
        claim.commit();
      }
    }
    List<Integer> read = new ArrayList<>();
    while (read.size() < 2) {
      node.poll(message -> {
        read.add(message.data().getInt());
        message.data().order(ByteOrder.LITTLE_ENDIAN);
      }, PATIENCE);
    }
    assertEquals(List.of(1, 1), read);
  }

  @Test
  void everyCloseOfAPolledNodeWaits() {
    Node node = Node.openPolled(config("a"));
    // The message holds up the close until the group has been founded.
    node.join(name, 1).send(new byte[1]);
    Runnable close = () -> {
      node.close();
      assertFails(ErrorCode.CLOSED, node::counters);
    };
    CompletableFuture.allOf(onThread(close), onThread(close)).join();
  }

  @RepeatedTest(6)
  void threadsCloseHandlesThatOthersUse(RepetitionInfo repetition) {
    int round = repetition.getCurrentRepetition();
    boolean isPolled = round % 2 == 0;
    CompletableFuture<Void> underWay = new CompletableFuture<>();
    Handler handler = message -> underWay.complete(null);
    Node node = isPolled ? Node.openPolled(config("a")) : Node.open(config("a"), handler);
    Group group = node.join(name, 1);
    List<CompletableFuture<Void>> users = new ArrayList<>();
    if (isPolled) {
      users.add(untilClosed(() -> node.poll(handler, PATIENCE)));
    }
    users.add(untilClosed(() -> group.send(new byte[1000])));
    users.add(untilClosed(() -> group.send(new byte[1])));
    underWay.join();
    users.add(untilClosed(node::counters));
    if (round % 3 == 0) {
      users.add(onThread(group::close));
    }
    users.add(onThread(node::close));
    users.add(onThread(node::close));
    users.forEach(CompletableFuture::join);
    node.closed().join();
    group.close();
  }

  @Test
  void aHandlerClosesItsOwnNode() {
    CompletableFuture<Node> self = new CompletableFuture<>();
    self.complete(open("a", message -> self.join().close()));
    self.join().join(name, 1).send(new byte[1]);
    self.join().closed().join();
  }

  @Test
  void aHandlerThatThrowsClosesItsNode() {
    RuntimeException failure = new IllegalStateException("expected by this test");
    Node node = open("a", message -> {
      throw failure;
    });
    Group group = node.join(name, 1);
    group.send(new byte[1]);
    assertSame(failure, assertThrows(CompletionException.class, node.closed()::join).getCause());
    assertFails(ErrorCode.CLOSED, () -> group.send(new byte[1]));
  }

  @Test
  void aPollThatThrowsLosesNoOtherMessage() {
    Node node = keep(Node.openPolled(config("a")));
    Group group = node.join(name, 1);
    List.of("a", "b", "c").forEach(text -> group.send(text.getBytes()));
    StringBuilder seen = new StringBuilder();
    Handler reentrant = message -> {
      seen.append(message.text());
      node.poll(inner -> { }, PATIENCE);
    };
    while (seen.length() < 3) {
      try {
        node.poll(reentrant, PATIENCE);
      } catch (VcastException error) {
        assertEquals(ErrorCode.STATE, error.code());
      }
    }
    assertEquals("abc", seen.toString());
  }

  @Test
  void anInterruptEndsAWait() {
    Group group = open("a", message -> { }).join(name, 1);
    Ticket sent = group.sendWithTicket(Order.TOTAL, ByteBuffer.allocate(1));
    Thread waiter = Thread.currentThread();
    onThread(waiter::interrupt);
    Ticket unsent = new Ticket(sent.life(), sent.sequence() + 1);
    assertThrows(CancellationException.class, () -> group.awaitStable(unsent, PATIENCE));
    assertTrue(Thread.interrupted());
  }
}
