package vcast;

/** Keeps views, so that a batch of messages finds its own without making garbage. Each view has one slot. */
final class ViewCache {
  private static final int SLOTS = 1024;

  private final long[] groups = new long[SLOTS];
  private final View[] views = new View[SLOTS];

  View find(long event) {
    long raw = Native.getEventView(event);
    long group = Native.getEventGroupId(event);
    // In a topic, each publisher has a lineage of its own.
    long lineage = Native.getViewLineage(raw);
    int slot = Long.hashCode(group ^ lineage) & (SLOTS - 1);
    View view = views[slot];
    boolean isKept = view != null && groups[slot] == group && view.lineage() == lineage
        && view.number() == (int) Native.getViewNumber(raw);
    if (!isKept || Native.getEventKind(event) == Native.EVENT_VIEW) {
      groups[slot] = group;
      views[slot] = View.of(event);
    }
    return views[slot];
  }
}
