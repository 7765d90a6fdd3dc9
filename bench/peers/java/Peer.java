/** A member's connection to all the others. It delivers to the tally from threads of its own. */
interface Peer {
  /** Writes and sends this member's message with this number, unless the peer takes none now. */
  boolean send(long number) throws Exception;

  /** Waits for at most this long, and less if there may be something to do. */
  void idle(long nanos) throws Exception;
}
