package vcast;

/** Follows a group's views and messages through one of its members. It cannot hold the group up. */
public final class Listener extends Part {
  Listener(Node node, Handle handle, String name) {
    super(node, handle, name, Native::serviceCounters);
  }

  @Override
  long leave(long object) {
    return Native.serviceLeave(object);
  }
}
