import io.aeron.cluster.client.AeronCluster;
import io.aeron.cluster.service.ClientSession;
import io.aeron.logbuffer.BufferClaim;
import io.aeron.logbuffer.Header;
import java.nio.ByteOrder;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

/** The state machine of src/service/machine.rs, on Aeron Cluster. */
final class AeronReplica extends AeronNode {
  private final Payload payload;
  private final BufferClaim claim = new BufferClaim();
  /** Null if a reply fits in one frame, and so can be written in place. */
  private final UnsafeBuffer scratch;
  /** Writing this publishes the fields below to the thread that reports them. */
  private final AtomicLong applied = new AtomicLong();
  private long corrupt;
  private long seedSum;
  private long orderHash;

  AeronReplica(Service.Options options) {
    super(options.clients());
    payload = new Payload(options.size(), false);
    scratch = AeronClients.scratchFor(options.size());
  }

  @Override
  public void onSessionMessage(ClientSession session, long time, DirectBuffer bytes, int at, int length, Header frame) {
    long seed = bytes.getLong(at, ByteOrder.LITTLE_ENDIAN);
    if (!payload.matches(bytes, at, length, seed)) {
      corrupt++;
    }
    seedSum += seed;
    orderHash = Payload.hashOrder(orderHash, seed);
    applied.setRelease(applied.getPlain() + 1);
    if (scratch == null) {
      while (!accepted(session.tryClaim(length, claim))) {
        cluster.idleStrategy().idle();
      }
      payload.write(claim.buffer(), claim.offset() + AeronCluster.SESSION_HEADER_LENGTH, ~seed);
      claim.commit();
    } else {
      payload.write(scratch, 0, ~seed);
      while (!accepted(session.offer(scratch, 0, length))) {
        cluster.idleStrategy().idle();
      }
    }
  }

  Map<String, Object> status() {
    Map<String, Object> state = Map.of("applied", applied.getAcquire(), "corrupt", corrupt,
        "seed_sum", Payload.unsigned(seedSum), "order_hash", Payload.unsigned(orderHash));
    return Map.of("leads", leads, "state", state);
  }
}
