import java.io.IOException;
import java.net.ConnectException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import java.util.logging.Level;
import java.util.logging.Logger;
import org.agrona.concurrent.UnsafeBuffer;
import org.jgroups.Address;
import org.jgroups.BytesMessage;
import org.jgroups.JChannel;
import org.jgroups.Message;
import org.jgroups.Receiver;
import org.jgroups.protocols.SEQUENCER;
import org.jgroups.util.MessageBatch;
import org.jgroups.util.UUID;

/** JGroups on UDP multicast: NAKACK4, with SEQUENCER for total order. Settings are the variables of jgroups.xml. */
final class JGroups implements Peer, Receiver {
  /** SEQUENCER waits for each of a sender's first messages to come back, which a delivering thread must not do. */
  private static final int FIRST_MESSAGES = 30;
  /** Member 0 listens here once it has founded the group. Simultaneous starters found several, and merge late. */
  private static final int FOUNDED_PORT = 7301;
  /** The high half of every member's address. The low half is its index. */
  private static final long CLUSTER = 0x7663617374L;

  private final int own;
  private final boolean pings;
  private final Payload payload;
  private final Tally tally;
  private final Workload workload;
  private final JChannel channel;
  /** The most that a member sends ahead of its own deliveries. Without it SEQUENCER collapses. */
  private final int window;
  private final Thread sender = Thread.currentThread();
  private final UnsafeBuffer written = new UnsafeBuffer();
  private final UnsafeBuffer read = new UnsafeBuffer();
  private final Map<Address, Integer> indices = new HashMap<>();
  /** How many of its own deliveries the sender is waiting for. */
  private volatile long wakeAt = Long.MAX_VALUE;

  JGroups(Assignment assignment, Payload payload, Tally tally, Workload workload) throws Exception {
    Assignment.Options options = assignment.options();
    this.own = assignment.index();
    this.pings = options.ping();
    this.payload = payload;
    this.tally = tally;
    this.workload = workload;
    Logger.getLogger("").setLevel(Level.WARNING);
    boolean lossy = options.loss() > 0;
    Member.prefer("address", assignment.address());
    Member.prefer("bundler", pings ? "no-bundler" : "pd");
    Member.prefer("pool", !pings);
    Member.prefer("policy", "max");
    Member.prefer("bundle", lossy ? 1400 : 64000);
    Member.prefer("fragment", lossy ? 1200 : 60000);
    Member.prefer("xmit_interval", lossy ? 10 : 100);
    // Without SEQUENCER a member's own messages come back at once, so only this keeps receivers' sockets from filling.
    int inFlight = Math.max(48, (1536 << 10) / Math.max(1, options.size()));
    Member.prefer("capacity", options.order().equals("fifo") ? Math.min(16000, inFlight) : 16000);
    window = Integer.getInteger("window", Math.max(4, Math.min(4000, (800 << 10) / Math.max(1, options.size()))));
    for (int index = 0; index < options.members(); index++) {
      indices.put(new UUID(CLUSTER, index), index);
    }

    channel = new JChannel("jgroups.xml").addAddressGenerator(() -> new UUID(CLUSTER, own)).setReceiver(this);
    if (options.order().equals("fifo")) {
      channel.getProtocolStack().removeProtocol(SEQUENCER.class);
    }
    InetAddress coordinator = InetAddress.getByName(assignment.addresses().get(0));
    while (own > 0 && !listens(coordinator)) {
      Thread.sleep(20);
    }
    channel.connect("bench");
    ServerSocket founded = own == 0 ? new ServerSocket(FOUNDED_PORT, options.members(), coordinator) : null;
    while (channel.getView().size() < options.members()) {
      Thread.sleep(10);
    }
    if (founded != null) {
      founded.close();
    }
  }

  private static boolean listens(InetAddress coordinator) throws IOException {
    try {
      new Socket(coordinator, FOUNDED_PORT).close();
      return true;
    } catch (ConnectException refused) {
      return false;
    }
  }

  @Override
  public boolean send(long number) throws Exception {
    if (!pings && number - tally.from(own) >= window) {
      wakeAt = number - window * 3 / 4;
      return false;
    }
    long seed = Payload.seed(own, number);
    byte[] bytes = new byte[payload.size(seed)];
    written.wrap(bytes);
    payload.write(written, 0, seed);
    channel.send(new BytesMessage(null, bytes));
    return true;
  }

  @Override
  public void idle(long nanos) {
    if (tally.from(own) < wakeAt) {
      LockSupport.parkNanos(nanos);
    }
    wakeAt = Long.MAX_VALUE;
  }

  @Override
  public void receive(Message message) {
    synchronized (tally) {
      take(message);
    }
    react(message.src());
  }

  @Override
  public void receive(MessageBatch batch) {
    synchronized (tally) {
      batch.forEach(this::take);
    }
    react(batch.sender());
  }

  private void take(Message message) {
    if (message.getLength() > 0) {
      read.wrap(message.getArray());
    }
    tally.take(indices.get(message.src()), read, message.getOffset(), message.getLength());
  }

  private void react(Address from) {
    if (pings && indices.get(from) != own && tally.from(own) > FIRST_MESSAGES) {
      try {
        workload.ping();
      } catch (Exception error) {
        Member.fail(error);
      }
    } else if (tally.from(own) >= wakeAt || pings && indices.get(from) != own) {
      LockSupport.unpark(sender);
    }
  }
}
