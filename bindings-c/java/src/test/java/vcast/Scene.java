package vcast;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.function.Executable;

/** What the tests share. Each runs on loopback, in a group of its own. */
@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
abstract class Scene {
  static final Duration PATIENCE = Duration.ofMinutes(1);

  final String name = "java-" + UUID.randomUUID();
  private final Deque<Node> nodes = new ArrayDeque<>();

  /** Queues copies of events. A message becomes its text, and a piece of state its buffer. */
  static class Recorder implements Handler {
    final BlockingQueue<Object> events = new LinkedBlockingQueue<>();

    <T> T next(Class<T> kind) throws InterruptedException {
      while (true) {
        Object event = events.poll(1, TimeUnit.MINUTES);
        assertNotNull(event);
        if (kind.isInstance(event)) {
          return kind.cast(event);
        }
      }
    }

    @Override
    public void onMessage(Message message) {
      events.add(message.text());
    }

    @Override
    public void onView(View view) {
      events.add(view);
    }

    @Override
    public void onRequest(Request request) {
      events.add(request);
    }

    @Override
    public void onStateRequest(StateWriter writer) {
      events.add(writer);
    }

    @Override
    public void onState(String group, ByteBuffer piece, boolean isLast) {
      events.add(ByteBuffer.allocate(piece.remaining()).put(piece).flip());
    }

    @Override
    public void onExcluded(Departure departure) {
      events.add(departure);
    }

    @Override
    public void onLeft(Departure departure) {
      events.add(departure);
    }
  }

  static Config config(String member) {
    return Config.fromToml("ring_size = '64 KiB'").set("name", member)
        .set("failure_timeout", Duration.ofSeconds(2)).set("slow_timeout", PATIENCE);
  }

  static void assertFails(ErrorCode code, Executable call) {
    assertEquals(code, assertThrows(VcastException.class, call).code());
  }

  static CompletableFuture<Void> onThread(Runnable work) {
    return CompletableFuture.runAsync(work, task -> new Thread(task).start());
  }

  Node keep(Node node) {
    nodes.push(node);
    return node;
  }

  Node open(String member, Handler handler) {
    return keep(Node.open(config(member), handler));
  }

  @AfterEach
  void closeNodes() {
    nodes.forEach(Node::close);
  }
}
