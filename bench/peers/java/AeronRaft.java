import io.aeron.ExclusivePublication;
import io.aeron.Image;
import io.aeron.Publication;
import io.aeron.archive.Archive;
import io.aeron.cluster.ClusteredMediaDriver;
import io.aeron.cluster.ConsensusModule;
import io.aeron.cluster.client.AeronCluster;
import io.aeron.cluster.codecs.CloseReason;
import io.aeron.cluster.service.ClientSession;
import io.aeron.cluster.service.Cluster;
import io.aeron.cluster.service.ClusteredService;
import io.aeron.cluster.service.ClusteredServiceContainer;
import io.aeron.driver.MediaDriver;
import io.aeron.logbuffer.Header;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.agrona.DirectBuffer;
import org.agrona.collections.Long2LongHashMap;
import org.agrona.concurrent.IdleStrategy;
import org.agrona.concurrent.UnsafeBuffer;

/**
 * Aeron Cluster. Each member is a Raft node and a client, and delivers in its replicated service. The log is archived
 * to memory. Settings are Aeron's system properties.
 */
final class AeronRaft implements Peer, ClusteredService {
  private static final int LEADER = 0;

  private final int own;
  private final Payload payload;
  private final Tally tally;
  private final AeronCluster client;
  private final UnsafeBuffer scratch;
  private final IdleStrategy idler;
  /** By session. A session's first message is its member's index. */
  private final Long2LongHashMap indices = new Long2LongHashMap(-1);
  private volatile int introduced;
  private volatile boolean leads;

  AeronRaft(Assignment assignment, Payload payload, Tally tally) throws Exception {
    this.own = assignment.index();
    this.payload = payload;
    this.tally = tally;
    scratch = new UnsafeBuffer(ByteBuffer.allocateDirect(Math.max(Integer.BYTES, payload.most())));
    tune(assignment.options());
    connectTo(assignment);
    ConsensusModule.Context consensus = new ConsensusModule.Context().errorHandler(Throwable::printStackTrace);
    ClusteredMediaDriver.launch(new MediaDriver.Context(), new Archive.Context(), consensus);
    ClusteredServiceContainer.launch(
        new ClusteredServiceContainer.Context().clusteredService(this).errorHandler(Member::fail));
    idler = consensus.idleStrategy();

    AeronCluster.Context context = new AeronCluster.Context().isIngressExclusive(true)
        .egressChannel("aeron:udp?term-length=128k|mtu=1408|endpoint=" + assignment.address() + ":7406");
    if (own == LEADER) {
      while (!leads) {
        Thread.sleep(10);
      }
      context.ingressChannel("aeron:ipc?mtu=" + System.getProperty("aeron.mtu.length")).ingressEndpoints(null);
    }
    client = AeronCluster.connect(context);
    scratch.putInt(0, own);
    while (!offer(Integer.BYTES)) {
      idle(0);
    }
    while (introduced < assignment.options().members()) {
      idle(0);
    }
  }

  private static void tune(Assignment.Options options) {
    boolean timed = options.ping() || options.rate() != null;
    String idle = System.getProperty("idle", timed ? "Yielding" : "Backoff");
    String term = System.getProperty("term", options.size() > 128 << 10 ? "16m" : timed ? "2m" : "8m");
    boolean lossy = options.loss() > 0;
    for (String agent : List.of("shared", "archive", "cluster")) {
      Member.prefer("aeron." + agent + ".idle.strategy", "org.agrona.concurrent." + idle + "IdleStrategy");
    }
    Member.prefer("aeron.threading.mode", "SHARED");
    Member.prefer("aeron.archive.threading.mode", "SHARED");
    Member.prefer("aeron.mtu.length", lossy ? "1472" : "16k");
    Member.prefer("aeron.archive.control.mtu.length", 1408);
    Member.prefer("aeron.term.buffer.length", term);
    Member.prefer("aeron.ipc.term.buffer.length", term);
    Member.prefer("aeron.rcv.initial.window.length", timed ? "1m" : "2m");
    Member.prefer("aeron.socket.so_rcvbuf", "4m");
    Member.prefer("aeron.socket.so_sndbuf", "4m");
    Member.prefer("aeron.cluster.ingress.fragment.limit", 1024);
    Member.prefer("aeron.cluster.log.fragment.limit", 4096);
    if (lossy) {
      Member.prefer("aeron.nak.multicast.max.backoff", "100us");
      Member.prefer("aeron.nak.multicast.group.size", 3);
      Member.prefer("aeron.retransmit.unicast.linger", "100us");
      Member.prefer("aeron.rcv.status.message.timeout", "1ms");
    }
  }

  private static void connectTo(Assignment assignment) {
    List<String> hosts = assignment.addresses();
    String here = "aeron:udp?endpoint=" + assignment.address();
    Member.prefer("aeron.dir", "/dev/shm/aeron");
    Member.prefer("aeron.archive.dir", "/dev/shm/archive");
    Member.prefer("aeron.archive.control.channel", here + ":7405");
    Member.prefer("aeron.archive.replication.channel", here + ":0");
    Member.prefer("aeron.cluster.dir", "/dev/shm/cluster");
    Member.prefer("aeron.cluster.member.id", assignment.index());
    Member.prefer("aeron.cluster.appointed.leader.id", LEADER);
    Member.prefer("aeron.cluster.members", list(hosts, "%d,%2$s:7401,%2$s:7402,%2$s:7403,%2$s:7404,%2$s:7405", "|"));
    Member.prefer("aeron.cluster.replication.channel", here + ":0");
    Member.prefer("aeron.cluster.log.channel",
        "aeron:udp?endpoint=239.255.79.1:7403|ttl=1|fc=min|interface=" + assignment.address());
    Member.prefer("aeron.cluster.ingress.channel", "aeron:udp");
    Member.prefer("aeron.cluster.ingress.endpoints", list(hosts.subList(0, LEADER + 1), "%d=%s:7401", ","));
    Member.prefer("aeron.cluster.ingress.ipc.allowed", true);
    Member.prefer("aeron.cluster.max.sessions", hosts.size());
    Member.prefer("aeron.cluster.session.timeout", "100000s");
    Member.prefer("aeron.cluster.message.timeout", "25s");
  }

  private static String list(List<String> hosts, String format, String separator) {
    return IntStream.range(0, hosts.size()).mapToObj(index -> String.format(format, index, hosts.get(index)))
        .collect(Collectors.joining(separator));
  }

  @Override
  public boolean send(long number) {
    if (client.ingressPublication().availableWindow() <= 0) {
      return false;
    }
    long seed = Payload.seed(own, number);
    payload.write(scratch, seed);
    idler.reset();
    return offer(payload.size(seed));
  }

  private boolean offer(int length) {
    long result = client.offer(scratch, 0, length);
    if (result < 0 && result != Publication.BACK_PRESSURED && result != Publication.ADMIN_ACTION) {
      throw new IllegalStateException(Publication.errorString(result));
    }
    return result >= 0;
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

  @Override
  public void onRoleChange(Cluster.Role role) {
    leads = role == Cluster.Role.LEADER;
  }

  @Override
  public void onStart(Cluster cluster, Image snapshot) { }

  @Override
  public void onSessionOpen(ClientSession session, long time) { }

  @Override
  public void onSessionClose(ClientSession session, long time, CloseReason reason) { }

  @Override
  public void onTimerEvent(long id, long time) { }

  @Override
  public void onTakeSnapshot(ExclusivePublication publication) { }

  @Override
  public void onTerminate(Cluster cluster) { }
}
