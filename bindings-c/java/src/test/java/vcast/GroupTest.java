package vcast;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.sun.management.ThreadMXBean;
import java.io.ByteArrayOutputStream;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletionException;
import org.junit.jupiter.api.Test;

class GroupTest extends Scene {
  @Test
  void errorsNameTheirCause() {
    var error = assertThrows(VcastException.class, () -> Node.open(new Config().set("ringsize", "1")));
    assertEquals(ErrorCode.CONFIG, error.code());
    assertTrue(error.getMessage().contains("ring_size"));
    assertFails(ErrorCode.ARGUMENT, () -> Node.open(config("a\0b")));
    assertFails(ErrorCode.ARGUMENT, () -> open("a", new Recorder()).join(name, -1));
  }

  @Test
  void deliversArraysBuffersAndClaimsInOrder() throws Exception {
    Recorder recorder = new Recorder();
    Node node = open("añ😀", recorder);
    try (Group group = node.join(name, 1)) {
      group.send("array".getBytes());
      ByteBuffer buffer = ByteBuffer.wrap("a buffer".getBytes()).position(2).asReadOnlyBuffer();
      group.send(Order.FIFO, buffer);
      assertEquals(2, buffer.position());
      group.send(new byte[0]);
      try (Claim abandoned = group.claim(Order.TOTAL, 3)) {
        assertFails(ErrorCode.STATE, () -> group.send(new byte[1]));
      }
      try (Claim claim = group.claim(Order.SAFE, 5)) {
        claim.buffer().put("claim".getBytes());
        assertTrue(group.awaitStable(claim.commitWithTicket(), PATIENCE));
        assertFails(ErrorCode.STATE, claim::commit);
      }
      assertFails(ErrorCode.TOO_LARGE, () -> group.send(new byte[group.maxMessage() + 1]));
      assertFalse(group.counters().isEmpty());
    }
    View view = recorder.next(View.class);
    assertEquals("añ😀", view.members().get(view.rank()).name());
    assertEquals(view.members(), view.joined());
    for (String text : List.of("array", "buffer", "", "claim")) {
      assertEquals(text, recorder.next(String.class));
    }
    assertEquals(Reason.NONE, recorder.next(Departure.class).reason());
  }

  @Test
  void aSenderWaitsForRoomAndStability() throws Exception {
    Recorder recorder = new Recorder();
    Group group = open("a", recorder).join(name, 2);
    ByteBuffer payload = ByteBuffer.allocateDirect(8000);
    Ticket first = group.sendWithTicket(Order.TOTAL, payload);
    assertFalse(group.awaitStable(first, Duration.ofMillis(5)));
    int sent = 1;
    while (group.trySend(Order.TOTAL, payload, Duration.ofMillis(5))) {
      sent++;
    }
    keep(Node.open(config("b"))).join(name, 2);
    for (; sent < 200; sent++) {
      group.send(Order.TOTAL, payload);
    }
    assertTrue(group.awaitStable(first, PATIENCE));
    for (int received = 0; received < sent; received++) {
      assertEquals(8000, recorder.next(String.class).length());
    }
  }

  @Test
  void theReceivingThreadIsToldWhenItWouldWaitForItself() {
    Node node = keep(Node.openInline(config("a")));
    Group group = node.join(name, 1);
    assertFails(ErrorCode.FULL, () -> {
      while (true) {
        group.send(new byte[8000]);
      }
    });
    node.close();
  }

  @Test
  void messagesMakeNoGarbage() {
    Node node = keep(Node.openPolled(config("a").set("ring_size", "2 MiB")));
    Group group = node.join(name, 1);
    ByteBuffer payload = ByteBuffer.allocateDirect(64);
    long[] sum = {0};
    Handler handler = message -> sum[0] += message.data().getLong();
    ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    long before = 0;
    for (int round = 1; round <= 110; round++) {
      if (round == 11) {
        before = threads.getCurrentThreadAllocatedBytes();
      }
      for (int i = 0; i < 500; i++) {
        group.send(Order.TOTAL, payload.putLong(0, 1));
        try (Claim claim = group.claim(Order.TOTAL, 64)) {
          claim.buffer().putLong(1);
          claim.commit();
        }
      }
      while (sum[0] < round * 1000L) {
        node.poll(handler, PATIENCE);
      }
    }
    long allocated = threads.getCurrentThreadAllocatedBytes() - before;
    // The smallest object has 16 bytes, and 100,000 messages were counted. The buffers may still have grown.
    assertTrue(allocated < 20_000, allocated + " bytes");
  }

  @Test
  void aJoinerGetsTheStateAfterADonorGaveUpOnce() throws Exception {
    Recorder donor = new Recorder();
    Recorder joiner = new Recorder();
    open("a", donor).join(name, 1, JoinFlag.STATE);
    donor.next(View.class);
    open("b", joiner).join(name, 2, JoinFlag.STATE);
    donor.next(StateWriter.class).close();
    assertEquals(Reason.DONOR_LOST, joiner.next(Departure.class).reason());

    byte[] state = new byte[1 << 20];
    new Random(1).nextBytes(state);
    try (StateWriter writer = donor.next(StateWriter.class)) {
      assertEquals("b", writer.joiner().name());
      writer.write(state[0]);
      writer.write(state, 1, state.length - 1);
      writer.finish();
    }
    ByteArrayOutputStream received = new ByteArrayOutputStream();
    for (var piece = joiner.next(ByteBuffer.class); piece.hasRemaining(); piece = joiner.next(ByteBuffer.class)) {
      received.write(piece.array());
    }
    assertArrayEquals(state, received.toByteArray());
  }

  @Test
  void aRefusalNamesItsGroup() throws Exception {
    Recorder first = new Recorder();
    open("a", first).join(name, 1);
    first.next(View.class);
    Node second = keep(Node.open(config("b")));
    second.join(name, 2, JoinFlag.AVAILABLE);
    var refusal = (RefusedException) assertThrows(CompletionException.class, second.closed()::join).getCause();
    assertEquals(name, refusal.group());
    assertEquals(Reason.DIFFERS, refusal.reason());
  }

  @Test
  void aMemberIsListedAndEvicted() throws Exception {
    Recorder evicted = new Recorder();
    Node first = open("a", new Recorder());
    first.join(name, 2);
    open("b", evicted).join(name, 2);
    View view = evicted.next(View.class);
    Membership listed = first.members(name, PATIENCE);
    assertEquals(view.members(), listed.members().stream().map(Membership.MemberInfo::member).toList());
    assertEquals(first.info().address(), listed.members().get(0).address());
    first.evict(name, "b", PATIENCE);
    assertEquals(Reason.EVICTED, evicted.next(Departure.class).reason());
  }

  @Test
  void aTopicReplaysItsHistory() throws Exception {
    Topic topic = keep(Node.open(config("a"))).publish(name);
    assertEquals(1, topic.sendWithTicket(ByteBuffer.wrap("tick".getBytes())).sequence());
    try (Claim claim = topic.claim(4)) {
      claim.buffer().put("tock".getBytes());
      claim.commit();
    }
    Recorder subscriber = new Recorder();
    open("b", subscriber).subscribe(name, Start.HISTORY);
    assertEquals("ticktock", subscriber.next(String.class) + subscriber.next(String.class));
  }
}
