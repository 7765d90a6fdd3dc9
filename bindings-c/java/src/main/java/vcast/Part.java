package vcast;

import java.util.Map;

/** A node's part in one group or topic. Closing it leaves; closing its node closes it too. */
public abstract class Part implements AutoCloseable {
  final Node node;
  final Handle handle;
  private final String name;
  private final Handle.CounterReader counterReader;

  Part(Node node, Handle handle, String name, Handle.CounterReader counterReader) {
    this.node = node;
    this.handle = handle;
    this.name = name;
    this.counterReader = counterReader;
  }

  /** Calls the C function that starts to leave, and returns its result. */
  abstract long leave(long object);

  public final String name() {
    return name;
  }

  /** Returns its counters at this node. */
  public final Map<String, Long> counters() {
    return handle.counters(counterReader);
  }

  /** Starts to leave, after what was sent so far. {@link Handler#onLeft} is the last event under this name. */
  @Override
  public final void close() {
    node.release(handle, object -> VcastException.check(leave(object)));
  }

  @Override
  public final String toString() {
    return getClass().getSimpleName() + " " + name;
  }
}
