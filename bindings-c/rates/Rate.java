import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.Duration;
import vcast.Config;
import vcast.Handler;
import vcast.Message;
import vcast.Node;

/** The receiver of rate.c, in Java. */
final class Rate implements Handler {
  private long number;
  private long wrong;

  @Override
  public void onMessage(Message message) {
    ByteBuffer data = message.data().order(ByteOrder.nativeOrder());
    for (int at = 0; at < 64; at += Long.BYTES) {
      wrong |= data.getLong(data.position() + at) ^ number;
    }
    number++;
  }

  public static void main(String[] args) {
    long count = Long.parseLong(args[1]);
    Rate rate = new Rate();
    Duration patience = Duration.ofMinutes(1);
    try (Node node = Node.openPolled(new Config())) {
      node.join(args[0], 2);
      long start = 0;
      while (rate.number < count) {
        if (rate.number <= count / 4) {
          start = System.nanoTime();
        }
        node.poll(rate, patience);
      }
      if (rate.wrong != 0) {
        throw new IllegalStateException("a message was wrong");
      }
      System.out.println((count - count / 4) * 1e9 / (System.nanoTime() - start));
    }
  }
}
