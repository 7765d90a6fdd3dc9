package vcast;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/**
 * A numbered list of members, who have all been handed the same messages before it.
 *
 * @param lineage the unbroken sequence of views that this one belongs to
 * @param members the oldest first
 * @param rank this node's index in {@code members}, or -1 at a client or listener
 * @param stateFollows whether this node has just joined, and the group's state comes next
 * @param floor the fewest members with the group's state that failures may leave
 * @param historyMayBeLost whether this view starts a lineage that may lack safe messages which others have delivered
 * @param index in a journaled group, the entry that this view is; otherwise 0
 * @param stateIndex in a journaled group, the last entry in the state that follows; otherwise 0
 * @param voters the names of a journal's voters, whether or not they are among the members just now
 */
public record View(String group, long lineage, int number, List<Member> members, List<Member> joined,
    List<Member> left, int rank, boolean stateFollows, int floor, boolean historyMayBeLost, long index, long stateIndex,
    Optional<Member> leader, List<String> voters) {
  static View of(long event) {
    long view = Native.getEventView(event);
    long first = Native.getViewMembers(view);
    long count = Native.getViewMemberCount(view);
    long rank = Native.getViewRank(view);
    long leader = Native.getViewLeaderRank(view);
    List<Member> members = Member.listAt(first, count);
    return new View(
        Posix.string(Native.getEventGroup(event)),
        Native.getViewLineage(view),
        (int) Native.getViewNumber(view),
        members,
        Member.addresses(first, count).filter(each -> Native.getMemberJoined(each) != 0).mapToObj(Member::at).toList(),
        Member.listAt(Native.getViewLeft(view), Native.getViewLeftCount(view)),
        rank < count ? (int) rank : -1,
        Native.getViewStateFollows(view) != 0,
        (int) Native.getViewFloor(view),
        Native.getViewHistoryMayBeLost(view) != 0,
        Native.getViewIndex(view),
        Native.getViewStateIndex(view),
        leader < count ? Optional.of(members.get((int) leader)) : Optional.empty(),
        votersOf(view));
  }

  private static List<String> votersOf(long view) {
    byte[] pointers = Posix.bytes(Native.getViewVoters(view), Native.getViewVoterCount(view) * Long.BYTES);
    List<String> names = new ArrayList<>();
    for (ByteBuffer rest = ByteBuffer.wrap(pointers).order(ByteOrder.nativeOrder()); rest.hasRemaining(); ) {
      names.add(Posix.string(rest.getLong()));
    }
    return List.copyOf(names);
  }
}
