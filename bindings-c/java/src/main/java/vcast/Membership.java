package vcast;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;

/**
 * A group's latest view and the condition of its members.
 *
 * @param members the oldest first
 */
public record Membership(long lineage, int number, boolean hasQuorum, int floor, List<MemberInfo> members) {
  /**
   * The condition of one member, as of its latest heartbeat.
   *
   * @param version empty if its engine did not answer this node
   * @param stuckFor how long its application has read none of its unread bytes
   * @param lag by how many entries it is behind a journal's leader, or -1 in any other group
   */
  public record MemberInfo(Member member, String address, Optional<String> version, long unreadBytes, Duration stuckFor,
      long lag, boolean reachable, boolean hasState, boolean syncing, boolean holdsToken, boolean holdsBack,
      boolean voter, boolean leader) {
    static MemberInfo at(long raw) {
      long version = Native.getMemberInfoVersion(raw);
      return new MemberInfo(
          Member.of(Native.getMemberInfoName(raw), Native.getMemberInfoIncarnation(raw)),
          Posix.string(Native.getMemberInfoAddress(raw)),
          version == 0 ? Optional.empty() : Optional.of(Posix.string(version)),
          Native.getMemberInfoUnreadBytes(raw),
          Duration.ofNanos(Native.getMemberInfoStuckNs(raw)),
          Native.getMemberInfoLag(raw),
          Native.getMemberInfoReachable(raw) != 0,
          Native.getMemberInfoHasState(raw) != 0,
          Native.getMemberInfoSyncing(raw) != 0,
          Native.getMemberInfoHoldsToken(raw) != 0,
          Native.getMemberInfoHoldsBack(raw) != 0,
          Native.getMemberInfoVoter(raw) > 0,
          Native.getMemberInfoLeader(raw) != 0);
    }
  }

  /** Copies and frees a vcast_membership. */
  static Membership take(long handle) {
    try (Scratch scratch = new Scratch()) {
      VcastException.check(Native.membershipGet(handle, scratch.address()));
      long raw = scratch.getLong(0);
      int count = (int) Native.getMembershipInfoMemberCount(raw);
      scratch.fill(Native.getMembershipInfoMembers(raw), (long) count * Long.BYTES);
      return new Membership(
          Native.getMembershipInfoLineage(raw),
          (int) Native.getMembershipInfoNumber(raw),
          Native.getMembershipInfoHasQuorum(raw) != 0,
          (int) Native.getMembershipInfoFloor(raw),
          IntStream.range(0, count).mapToObj(i -> MemberInfo.at(scratch.getLong(i * Long.BYTES))).toList());
    } finally {
      Native.membershipFree(handle);
    }
  }
}
