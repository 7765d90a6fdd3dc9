import java.io.File;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.agrona.concurrent.BackoffIdleStrategy;
import org.agrona.concurrent.IdleStrategy;
import org.agrona.concurrent.YieldingIdleStrategy;

/** The best settings found for Aeron Cluster, as system properties. Those of --set come first. */
final class AeronSettings {
  static final int LEADER = 0;

  private AeronSettings() { }

  /**
   * Agents that are `eager` yield and never sleep, and have smaller buffers. One thread for a node is quickest for
   * `oneAtATime`, but cannot keep up with a load.
   */
  static void tune(boolean eager, boolean oneAtATime, int size, boolean lossy) {
    Member.prefer("idle", eager ? "Yielding" : "Backoff");
    Member.prefer("threads", oneAtATime ? 1 : 4);
    Member.prefer("term", size > 128 << 10 ? "16m" : eager ? "2m" : "8m");
    Member.prefer("aeron.threading.mode", "INVOKER");
    Member.prefer("aeron.driver.async.executor.enabled", false);
    Member.prefer("aeron.archive.threading.mode", "INVOKER");
    Member.prefer("aeron.mtu.length", lossy ? "1472" : "16k");
    Member.prefer("aeron.archive.control.mtu.length", 1408);
    Member.prefer("aeron.term.buffer.length", System.getProperty("term"));
    Member.prefer("aeron.ipc.term.buffer.length", System.getProperty("term"));
    Member.prefer("aeron.rcv.initial.window.length", eager ? "1m" : "2m");
    Member.prefer("aeron.socket.so_rcvbuf", "4m");
    Member.prefer("aeron.socket.so_sndbuf", "4m");
    Member.prefer("aeron.cluster.ingress.fragment.limit", 1024);
    Member.prefer("aeron.cluster.log.fragment.limit", 4096);
    if (eager) {
      // One call of epoll is quicker than a read of each socket.
      Member.prefer("org.agrona.transport.iteration.threshold", 0);
    }
    if (lossy) {
      Member.prefer("aeron.nak.multicast.max.backoff", "100us");
      Member.prefer("aeron.nak.multicast.group.size", 3);
      Member.prefer("aeron.retransmit.unicast.linger", "100us");
      Member.prefer("aeron.rcv.status.message.timeout", "1ms");
    }
  }

  static IdleStrategy idleStrategy() {
    return switch (System.getProperty("idle")) {
      case "Yielding" -> new YieldingIdleStrategy();
      case "Backoff" -> new BackoffIdleStrategy();
      default -> throw new IllegalArgumentException("idle is Yielding or Backoff");
    };
  }

  /** Tells nodes and clients where the nodes are. */
  static void locate(List<String> nodes) {
    Member.prefer("aeron.dir", "/dev/shm/aeron");
    Member.prefer("aeron.cluster.members", list(nodes, "%d,%2$s:7401,%2$s:7402,%2$s:7403,%2$s:7404,%2$s:7405", "|"));
    Member.prefer("aeron.cluster.ingress.channel", "aeron:udp");
    Member.prefer("aeron.cluster.ingress.endpoints", list(nodes.subList(0, LEADER + 1), "%d=%s:7401", ","));
    Member.prefer("aeron.cluster.message.timeout", "25s");
  }

  /** Makes this process a node. With a directory it syncs its log there, and with null it keeps it in memory. */
  static void beNode(int index, String address, int sessions, String directory) {
    String here = "aeron:udp?endpoint=" + address;
    String files = directory == null ? "/dev/shm" : directory;
    for (String kind : List.of("archive", "archive.catalog", "cluster")) {
      Member.prefer("aeron." + kind + ".file.sync.level", directory == null ? 0 : 1);
    }
    Member.prefer("aeron.archive.dir", files + "/archive");
    Member.prefer("aeron.archive.control.channel", here + ":7405");
    Member.prefer("aeron.archive.replication.channel", here + ":0");
    Member.prefer("aeron.cluster.dir", files + "/cluster");
    // The consensus module and the service start together, and one fails if the other has just made the directory.
    new File(System.getProperty("aeron.cluster.dir")).mkdirs();
    Member.prefer("aeron.cluster.member.id", index);
    Member.prefer("aeron.cluster.appointed.leader.id", LEADER);
    Member.prefer("aeron.cluster.replication.channel", here + ":0");
    Member.prefer("aeron.cluster.log.channel",
        "aeron:udp?endpoint=239.255.79.1:7403|ttl=1|fc=min|interface=" + address);
    Member.prefer("aeron.cluster.ingress.ipc.allowed", true);
    Member.prefer("aeron.cluster.max.sessions", sessions);
    Member.prefer("aeron.cluster.session.timeout", "100000s");
  }

  private static String list(List<String> hosts, String format, String separator) {
    return IntStream.range(0, hosts.size()).mapToObj(index -> String.format(format, index, hosts.get(index)))
        .collect(Collectors.joining(separator));
  }
}
