package vcast;

import java.util.List;

/**
 * A numbered list of members, who have all been handed the same messages before it.
 *
 * @param lineage the unbroken sequence of views that this one belongs to
 * @param members the oldest first
 * @param rank this node's index in {@code members}, or -1 at a client or listener
 * @param stateFollows whether this node has just joined, and the group's state comes next
 * @param floor the fewest members with the group's state that failures may leave
 * @param historyMayBeLost whether this view starts a lineage that may lack safe messages which others have delivered
 */
public record View(String group, long lineage, int number, List<Member> members, List<Member> joined,
    List<Member> left, int rank, boolean stateFollows, int floor, boolean historyMayBeLost) {
  static View of(long event) {
    long view = Native.getEventView(event);
    long first = Native.getViewMembers(view);
    long count = Native.getViewMemberCount(view);
    long rank = Native.getViewRank(view);
    return new View(
        Posix.string(Native.getEventGroup(event)),
        Native.getViewLineage(view),
        (int) Native.getViewNumber(view),
        Member.listAt(first, count),
        Member.addresses(first, count).filter(each -> Native.getMemberJoined(each) != 0).mapToObj(Member::at).toList(),
        Member.listAt(Native.getViewLeft(view), Native.getViewLeftCount(view)),
        rank < count ? (int) rank : -1,
        Native.getViewStateFollows(view) != 0,
        (int) Native.getViewFloor(view),
        Native.getViewHistoryMayBeLost(view) != 0);
  }
}
