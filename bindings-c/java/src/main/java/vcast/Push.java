package vcast;

/**
 * Something that a machine has sent unasked, or the snapshot of its feed.
 *
 * @param sequence its number in the feed, or 0 if it was pushed to this session alone; for a snapshot, that of the last
 *     publication that it covers
 */
public record Push(byte[] data, long sequence) {}
