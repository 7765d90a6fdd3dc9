package vcast;

import java.nio.ByteBuffer;
import java.util.List;

/**
 * Takes the events of all of a node's groups, one at a time. A handler that does not return holds up the senders, and
 * in the end is excluded. It must not wait for the future of a call, which its own thread completes.
 */
@FunctionalInterface
public interface Handler {
  /** Takes a message, which is valid only until this returns. */
  void onMessage(Message message);

  /** Takes a group's new view. */
  default void onView(View view) {}

  /** Takes a request to one of the node's services. */
  default void onRequest(Request request) {}

  /** Gives a joiner the state as it is now, before any later event is applied. By default it gives up. */
  default void onStateRequest(StateWriter writer) {
    writer.close();
  }

  /**
   * Takes the next piece of the group's state, which is valid only until this returns. The pieces follow a joiner's
   * first view, before its first message, and the last is empty. An exclusion in between voids them.
   */
  default void onState(String group, ByteBuffer piece, boolean isLast) {}

  /** Learns that a send which found no room is worth trying again. */
  default void onWritable(String group) {}

  /** Learns that there is no quorum. A view or an exclusion ends this. */
  default void onBlocked(String group, List<Member> unreachable, String text) {}

  /** Learns that this member is out of the group. The node joins again as a new member, unless it was evicted. */
  default void onExcluded(Departure departure) {}

  /** Learns that this member has left. No event of the group follows. */
  default void onLeft(Departure departure) {}

  /** Takes something that an operator should know. */
  default void onWarning(String group, Reason reason, String text) {}

  /** Learns that messages of a topic were missed. */
  default void onGap(Gap gap) {}

  /**
   * Takes a {@link RefusedException}, or whatever another method of this handler threw. If it returns, the next event
   * follows. If it throws, as it does by default, the exception leaves {@link Node#poll}, or else closes the node and
   * fails {@link Node#closed}: a member that has missed an event must not go on with the group.
   */
  default void onError(RuntimeException error) {
    throw error;
  }
}
