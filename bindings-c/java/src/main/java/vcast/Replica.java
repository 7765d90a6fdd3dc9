package vcast;

import java.nio.file.Path;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;

/** One replica of a machine. It hands no events to the node's handler, and logs its warnings. */
public final class Replica implements AutoCloseable {
  /** The longest that a run goes on without a look at its thread's interrupt. */
  private static final long STEP = 100_000_000;

  private final Node node;
  private final Handle handle;
  private final MachineCall call;
  /** This counts the handle and the run. The last of them frees the C object. */
  private final AtomicInteger owners = new AtomicInteger(1);
  private final AtomicBoolean hasRun = new AtomicBoolean();

  /**
   * How far a replica has come.
   *
   * @param index the last entry that has been applied
   * @param snapshotIndex the last entry in its newest snapshot, or 0
   * @param divergedAt an entry by which some replicas were found to differ, or 0
   * @param caughtUp whether it has applied all that came before it joined; in a rolling restart, wait for that
   */
  public record Status(long index, long snapshotIndex, long divergedAt, boolean leader, boolean caughtUp) {}

  /**
   * What a replay has come to.
   *
   * @param index the last entry that was applied
   * @param divergedAt an entry by which the machine had not done what a majority of the replicas did, or 0
   */
  public record Replayed(long index, long divergedAt) {}

  Replica(Node node, long address, MachineCall call) {
    this.node = node;
    this.call = call;
    handle = node.adopt(address, this::disown);
  }

  /** Applies the committed entries in a replica's directory to a machine, offline, up to an index. */
  public static Replayed replay(Path directory, Machine machine, long until) {
    try (Scratch path = new Scratch(); Scratch output = new Scratch()) {
      MachineCall call = new MachineCall(machine);
      call.check(call.replay(path.put(directory.toString()), until, output.address(), output.address() + Long.BYTES));
      return new Replayed(output.getLong(0), output.getLong(Long.BYTES));
    }
  }

  private void disown(long address) {
    if (owners.decrementAndGet() == 0) {
      Native.replicaFree(address);
    }
  }

  /**
   * Runs the machine on this thread, until the replica or its node is closed, or the thread is interrupted.
   * It fails with {@link ErrorCode#HALTED} if the machine throws or diverges, and with {@link ErrorCode#REFUSED} if the
   * replica cannot be in its group, or its disk fails.
   */
  public void run() {
    if (hasRun.getAndSet(true)) {
      throw new VcastException(ErrorCode.STATE, "a replica runs only once");
    }
    long address = handle.call(object -> {
      owners.incrementAndGet();
      return object;
    });
    try {
      long result = 0;
      while (!VcastException.is(result, ErrorCode.CLOSED)) {
        call.check(result);
        if (Thread.currentThread().isInterrupted()) {
          close();
        }
        result = call.step(address, STEP);
      }
    } finally {
      close();
      disown(address);
    }
  }

  public Status status() {
    long object = handle.enter();
    try {
      long raw = handle.output.reserve(Native.sizeOfReplicaStatus());
      VcastException.check(Native.replicaGetStatus(object, raw));
      return new Status(Native.getReplicaStatusIndex(raw), Native.getReplicaStatusSnapshotIndex(raw),
          Native.getReplicaStatusDivergedAt(raw), Native.getReplicaStatusLeader(raw) != 0,
          Native.getReplicaStatusCaughtUp(raw) != 0);
    } finally {
      handle.exit();
    }
  }

  /** Has the replica save a snapshot at its next turn. */
  public void requestSnapshot() {
    VcastException.check(handle.call(Native::replicaRequestSnapshot));
  }

  /** See {@link Group#addVoter}. */
  public void addVoter(String name) {
    handle.callWith(name, Native::replicaAddVoter);
  }

  /** See {@link Group#removeVoter}. */
  public void removeVoter(String name) {
    handle.callWith(name, Native::replicaRemoveVoter);
  }

  /** See {@link Group#force}. The sessions of the old founding end. */
  public void force() {
    VcastException.check(handle.call(Native::replicaForce));
  }

  /** Has the replica hand over if it leads, and leave its group. {@link #run} then returns. It keeps its vote. */
  @Override
  public void close() {
    node.release(handle, Native::replicaStop);
  }
}
