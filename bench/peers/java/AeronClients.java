import io.aeron.Aeron;
import io.aeron.cluster.client.AeronCluster;
import io.aeron.driver.Configuration;
import io.aeron.driver.MediaDriver;
import io.aeron.logbuffer.BufferClaim;
import io.aeron.protocol.DataHeaderFlyweight;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.agrona.concurrent.AgentInvoker;
import org.agrona.concurrent.IdleStrategy;
import org.agrona.concurrent.UnsafeBuffer;

/** The clients of one host, as in src/service/clients.rs. One thread does their work and their media driver's. */
final class AeronClients {
  private static final long DRAIN = 15_000_000_000L;
  private static final int TURN_BYTES = 256 << 10;

  private final Service.Options options;
  private final Payload payload;
  private final AgentInvoker driver;
  private final Aeron aeron;
  private final List<Client> clients = new ArrayList<>();
  private final IdleStrategy idler = AeronSettings.idleStrategy();
  private final BufferClaim claim = new BufferClaim();
  /** Null if a command fits in one frame, and so can be written in place. */
  private final UnsafeBuffer scratch;
  private final Latencies latencies = new Latencies();
  private Schedule schedule = new Schedule(Long.MAX_VALUE, Long.MAX_VALUE, Long.MAX_VALUE, 0, 1);
  /** The client that sends first in the next turn, so that none is favoured. */
  private int first;

  private record Client(AeronCluster session, Ledger ledger) { }

  AeronClients(Service.Assignment assignment) {
    options = assignment.options();
    payload = new Payload(options.size(), false);
    scratch = scratchFor(options.size());
    driver = MediaDriver.launch().sharedAgentInvoker();
    aeron = Aeron.connect(new Aeron.Context().useConductorAgentInvoker(true).driverAgentInvoker(driver));
    // The sessions of a host share one publication, so that their commands share datagrams.
    boolean alone = options.clients() == options.clientHosts();
    String term = System.getProperty("egress.term", alone || options.size() > 1024 ? System.getProperty("term") : "1m");
    String egress = "aeron:udp?term-length=" + term + "|endpoint=" + assignment.address() + ":7406";
    for (int index = assignment.index() - Service.REPLICAS; index < options.clients(); index += options.clientHosts()) {
      Ledger ledger = new Ledger(index, payload);
      AeronCluster.Context context = new AeronCluster.Context().aeron(aeron).agentInvoker(driver)
          .isIngressExclusive(alone).egressChannel(egress).egressStreamId(1000 + index)
          .egressListener((session, time, bytes, at, length, header) -> ledger.check(bytes, at, length));
      clients.add(new Client(AeronCluster.connect(context), ledger));
    }
  }

  /** A buffer for a message that does not fit in one frame, or null. */
  static UnsafeBuffer scratchFor(int size) {
    int frame = DataHeaderFlyweight.HEADER_LENGTH + AeronCluster.SESSION_HEADER_LENGTH + size;
    return frame <= Configuration.mtuLength() ? null : new UnsafeBuffer(ByteBuffer.allocateDirect(size));
  }

  void serve(Parent parent) throws Exception {
    finish(1);
    Parent.Task idle = () -> idler.idle(receive());
    long start = parent.awaitStart(idle);
    Long rate = options.rate() == null ? null : options.rate() / options.clients();
    schedule = Schedule.of(start, options.warmUp(), options.seconds(), rate, 1);
    for (long now = System.nanoTime(); now < schedule.end(); now = System.nanoTime()) {
      long quota = rate == null && now >= start ? Long.MAX_VALUE : schedule.dueBy(now);
      idler.idle(send(now, quota, options.open()) + receive());
    }
    finish(rate == null ? 0 : schedule.dueBy(schedule.end()));
    List<Map<String, Object>> ledgers = clients.stream().map(client -> client.ledger().report()).toList();
    parent.answer(Map.of("clients", ledgers, "latencies", latencies.report()), idle);
  }

  /** Sends until each client has sent its quota, and waits for all replies. */
  private void finish(long quota) {
    long deadline = System.nanoTime() + DRAIN;
    while (System.nanoTime() < deadline
        && clients.stream().map(Client::ledger).anyMatch(ledger -> ledger.answered < Math.max(quota, ledger.sent))) {
      idler.idle(send(System.nanoTime(), quota, Math.max(1, options.open())) + receive());
    }
  }

  private int send(long now, long quota, int open) {
    int turn = Math.max(1, TURN_BYTES / options.size());
    int total = 0;
    for (int visited = 0; visited < clients.size() && total < turn; visited++) {
      Client client = clients.get(first);
      Ledger ledger = client.ledger();
      long most = Math.min(turn, Math.min(quota, ledger.answered + open) - ledger.sent);
      int count = 0;
      while (count < most && offer(client.session(), Payload.seed(ledger.client, ledger.sent + count))) {
        count++;
      }
      if (count > 0) {
        ledger.addTurn(count, now);
        total += count;
      } else if (most > 0) {
        break;
      }
      first = (first + 1) % clients.size();
    }
    return total;
  }

  private boolean offer(AeronCluster session, long seed) {
    if (scratch != null) {
      if (session.ingressPublication().availableWindow() <= 0) {
        return false;
      }
      payload.write(scratch, 0, seed);
      return AeronNode.accepted(session.offer(scratch, 0, options.size()));
    }
    if (!AeronNode.accepted(session.tryClaim(options.size(), claim))) {
      return false;
    }
    payload.write(claim.buffer(), claim.offset() + AeronCluster.SESSION_HEADER_LENGTH, seed);
    claim.commit();
    return true;
  }

  private int receive() {
    int work = driver.invoke() + aeron.conductorAgentInvoker().invoke();
    for (Client client : clients) {
      long before = client.ledger().answered;
      // A poll reads only a few fragments.
      for (int fragments = 1; fragments > 0; work += fragments) {
        fragments = client.session().pollEgress();
      }
      if (client.ledger().answered > before) {
        client.ledger().time(System.nanoTime(), schedule, latencies);
      }
    }
    return work;
  }
}
