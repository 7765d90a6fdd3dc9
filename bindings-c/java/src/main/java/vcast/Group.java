package vcast;

import java.nio.ByteBuffer;
import java.time.Duration;

/**
 * Sends to one group. A send takes the remaining bytes of a buffer, and leaves its position as it is.
 *
 * <p>Sends wait for room. Unread messages take up that room, so on the receiving thread they fail with
 * {@link ErrorCode#FULL} while events are pending: send again after {@link Handler#onWritable}, or on another thread.
 */
public final class Group extends Part {
  private final Sender sender;
  private final Claim claim;

  Group(Node node, Handle handle, String name) {
    super(node, handle, name, Native::groupCounters);
    sender = new Sender(node, handle, Native::groupSend);
    claim = new Claim(node, handle, Native::groupClaim, Native::groupCommit, Native::groupAbandon);
  }

  /** Multicasts a copy of a message in {@link Order#TOTAL}. */
  public void send(byte[] message) {
    sender.send(Order.TOTAL, message);
  }

  public void send(Order order, byte[] message) {
    sender.send(order, message);
  }

  public void send(Order order, ByteBuffer message) {
    sender.send(order, message);
  }

  /** Sends, or returns false if there is no room within the time-out, which may be zero. */
  public boolean trySend(Order order, ByteBuffer message, Duration timeout) {
    return sender.trySend(order, message, timeout);
  }

  /** Sends, and returns a ticket for {@link #awaitStable}. */
  public Ticket sendWithTicket(Order order, ByteBuffer message) {
    return sender.sendWithTicket(order, message);
  }

  /** Reserves room for a message. For causal order, the message counts as sent now. */
  public Claim claim(Order order, int length) {
    return claim.open(order, length, Progress.FOREVER);
  }

  /** Reserves room for a message, or fails with {@link ErrorCode#FULL} if there is none within the time-out. */
  public Claim claim(Order order, int length, Duration timeout) {
    return claim.open(order, length, Sender.nanoseconds(timeout));
  }

  /**
   * Tells whether every member holds the message within the time-out, so that every member that goes on delivers it.
   * It fails with {@link ErrorCode#IN_DOUBT} if that can never be known.
   */
  public boolean awaitStable(Ticket ticket, Duration timeout) {
    return sender.awaitStable(Native::groupWaitStable, ticket, timeout);
  }

  /** Returns the size of the largest message: half a ring. */
  public int maxMessage() {
    return (int) handle.get(group -> Native.groupMaxMessage(group, handle.output.address()));
  }

  /** Makes this side of a lost quorum go on in a new lineage. Use it only if the others are gone for good. */
  public void force() {
    VcastException.check(handle.call(Native::groupForce));
  }

  /**
   * Starts to store the application's state, which includes the entries up to an index, with this member's journal.
   * The writer's finish makes it durable. Two snapshots are kept, and the entries before the older one are deleted.
   */
  public StateWriter saveSnapshot(long index) {
    long writer = handle.get(group -> Native.groupSaveSnapshot(group, index, handle.output.address()));
    return new StateWriter(node, node.adopt(writer, Native::stateWriterFree), name(), null);
  }

  /** Says that the application keeps its own state durably up to an index, so that those entries may be deleted. */
  public void release(long index) {
    VcastException.check(handle.call(group -> Native.groupRelease(group, index)));
  }

  /** Asks that a member of a journaled group become a further voter, once it has caught up. A view tells when. */
  public void addVoter(String member) {
    handle.callWith(member, Native::groupAddVoter);
  }

  /** Asks that a voter lose its vote, whether or not it is running. */
  public void removeVoter(String member) {
    handle.callWith(member, Native::groupRemoveVoter);
  }

  @Override
  long leave(long object) {
    claim.revoke(object);
    return Native.groupLeave(object);
  }
}
