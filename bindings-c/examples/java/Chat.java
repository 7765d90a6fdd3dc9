import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.concurrent.CompletableFuture;
import vcast.Config;
import vcast.Departure;
import vcast.Group;
import vcast.Handler;
import vcast.JoinFlag;
import vcast.Message;
import vcast.Node;
import vcast.Reason;
import vcast.StateWriter;
import vcast.View;

/**
 * A chat room. Every member prints the same lines in the same order, and a joiner gets the history.
 *
 * <p>{@code java -cp vcast-0.1.0.jar Chat.java lobby 1 'name = "ann"'}
 */
final class Chat implements Handler {
  private final ByteArrayOutputStream history = new ByteArrayOutputStream();
  private final CompletableFuture<Reason> left = new CompletableFuture<>();

  public static void main(String[] args) throws IOException {
    if (args.length < 2) {
      throw new IllegalArgumentException("usage: Chat GROUP FOUNDERS [TOML]");
    }
    Chat chat = new Chat();
    try (Node node = Node.open(Config.fromToml(args.length > 2 ? args[2] : ""), chat)) {
      try (Group group = node.join(args[0], Integer.parseInt(args[1]), JoinFlag.STATE);
          BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8))) {
        input.lines().forEach(line -> group.send(line.getBytes(UTF_8)));
      }
    }
    // A close does not report again what the last event has told.
    System.exit(chat.left.getNow(Reason.OTHER) == Reason.NONE ? 0 : 1);
  }

  @Override
  public void onMessage(Message message) {
    append((message.sender().name() + ": " + message.text() + "\n").getBytes(UTF_8));
  }

  @Override
  public void onState(String group, ByteBuffer piece, boolean isLast) {
    byte[] text = new byte[piece.remaining()];
    piece.get(text);
    append(text);
  }

  @Override
  public void onStateRequest(StateWriter writer) {
    try (writer) {
      history.writeTo(writer);
      writer.finish();
    } catch (IOException joinerHasGone) {
      System.err.println(joinerHasGone.getMessage());
    }
  }

  @Override
  public void onView(View view) {
    System.err.println(view);
  }

  @Override
  public void onWarning(String group, Reason reason, String text) {
    System.err.println(text);
  }

  @Override
  public void onExcluded(Departure departure) {
    System.err.println(departure.text());
    history.reset();
  }

  @Override
  public void onLeft(Departure departure) {
    System.err.println(departure.text());
    left.complete(departure.reason());
  }

  private void append(byte[] text) {
    history.writeBytes(text);
    System.out.writeBytes(text);
    System.out.flush();
  }
}
