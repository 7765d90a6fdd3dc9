import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import vcast.Config;
import vcast.Context;
import vcast.Journal;
import vcast.Machine;
import vcast.Node;
import vcast.Session;

/**
 * A replicated counter. Each line of a client's input is a command that adds 1, but for "?", which is a query.
 *
 * <p>A replica takes {@code GROUP TOML FOUNDERS DIRECTORY}, and a client {@code GROUP TOML}.
 */
final class Counter implements Machine {
  private long count;

  @Override
  public void onCommand(Context context, long session, ByteBuffer command) {
    count++;
    context.reply(text());
  }

  @Override
  public byte[] query(ByteBuffer question) {
    return text();
  }

  @Override
  public void save(OutputStream to) throws IOException {
    to.write(text());
  }

  @Override
  public void load(InputStream from) throws IOException {
    count = Long.parseLong(new String(from.readAllBytes(), UTF_8));
  }

  private byte[] text() {
    return Long.toString(count).getBytes(UTF_8);
  }

  public static void main(String[] args) {
    if (args.length != 2 && args.length != 4) {
      throw new IllegalArgumentException("usage: Counter GROUP TOML [FOUNDERS DIRECTORY]");
    }
    try (Node node = Node.open(Config.fromToml(args[1]))) {
      if (args.length == 4) {
        Journal journal = Journal.in(Path.of(args[3])).snapshotEvery(64 << 10);
        node.replicate(args[0], Integer.parseInt(args[2]), journal, new Counter()).run();
        return;
      }
      Session session = node.session(args[0]);
      new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines().forEach(line -> {
        var reply = "?".equals(line) ? session.query(new byte[0]) : session.call(line.getBytes(UTF_8));
        System.out.println(new String(reply.join(), UTF_8));
      });
    }
  }
}
