import io.aeron.cluster.client.AeronCluster;
import io.aeron.cluster.service.ClientSession;
import io.aeron.logbuffer.Header;
import java.nio.ByteBuffer;
import org.agrona.DirectBuffer;
import org.agrona.collections.Long2LongHashMap;
import org.agrona.concurrent.IdleStrategy;
import org.agrona.concurrent.UnsafeBuffer;

/** Aeron Cluster under `run`. Each member is a Raft node and a client, and delivers in its replicated service. */
final class AeronRaft extends AeronNode implements Peer {
  private final int own;
  private final Payload payload;
  private final Tally tally;
  private final AeronCluster client;
  private final UnsafeBuffer scratch;
  private final IdleStrategy idler;
  /** By session. A session's first message is its member's index. */
  private final Long2LongHashMap indices = new Long2LongHashMap(-1);
  private volatile int introduced;

  AeronRaft(Assignment assignment, Payload payload, Tally tally) throws Exception {
    super(assignment.options().members());
    this.own = assignment.index();
    this.payload = payload;
    this.tally = tally;
    scratch = new UnsafeBuffer(ByteBuffer.allocateDirect(Math.max(Integer.BYTES, payload.most())));
    Assignment.Options options = assignment.options();
    AeronSettings.tune(options.ping() || options.rate() != null, options.ping(), options.size(), options.loss() > 0);
    AeronSettings.locate(assignment.addresses());
    AeronSettings.beNode(own, assignment.address(), options.members(), assignment.directory());
    launch();
    idler = AeronSettings.idleStrategy();

    AeronCluster.Context context = new AeronCluster.Context().isIngressExclusive(true)
        .egressChannel("aeron:udp?term-length=128k|mtu=1408|endpoint=" + assignment.address() + ":7406");
    if (own == AeronSettings.LEADER) {
      while (!leads) {
        Thread.sleep(10);
      }
      context.ingressChannel("aeron:ipc?mtu=" + System.getProperty("aeron.mtu.length")).ingressEndpoints(null);
    }
    client = AeronCluster.connect(context);
    scratch.putInt(0, own);
    while (!accepted(client.offer(scratch, 0, Integer.BYTES))) {
      idle(0);
    }
    while (introduced < options.members()) {
      idle(0);
    }
  }

  @Override
  public boolean send(long number) {
    if (client.ingressPublication().availableWindow() <= 0) {
      return false;
    }
    long seed = Payload.seed(own, number);
    payload.write(scratch, 0, seed);
    idler.reset();
    return accepted(client.offer(scratch, 0, payload.size(seed)));
  }

  @Override
  public void idle(long nanos) {
    idler.idle(client.pollEgress());
  }

  @Override
  public void onSessionMessage(ClientSession session, long time, DirectBuffer bytes, int at, int length, Header frame) {
    int sender = (int) indices.get(session.id());
    if (sender < 0) {
      indices.put(session.id(), bytes.getInt(at));
      introduced = indices.size();
      return;
    }
    synchronized (tally) {
      tally.take(sender, bytes, at, length);
    }
  }
}
