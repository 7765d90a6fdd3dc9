package vcast;

import java.nio.ByteBuffer;
import java.util.List;
import java.util.UUID;
import java.util.stream.LongStream;

/**
 * One life of a named process in a group.
 *
 * @param name no two members of a view share one
 * @param incarnation tells this life from earlier and later ones under the same name
 */
public record Member(String name, UUID incarnation) {
  static Member at(long address) {
    return of(Native.getMemberName(address), Native.getMemberIncarnation(address));
  }

  static Member of(long nameAddress, long incarnationAddress) {
    ByteBuffer incarnation = ByteBuffer.wrap(Posix.bytes(incarnationAddress, 16));
    return new Member(Posix.string(nameAddress), new UUID(incarnation.getLong(), incarnation.getLong()));
  }

  static LongStream addresses(long first, long count) {
    return LongStream.range(0, count).map(i -> first + i * Native.sizeOfMember());
  }

  static List<Member> listAt(long first, long count) {
    return addresses(first, count).mapToObj(Member::at).toList();
  }

  /** Returns the members that an event names. */
  static List<Member> namedBy(long event) {
    return listAt(Native.getEventMembers(event), Native.getEventMemberCount(event));
  }
}
