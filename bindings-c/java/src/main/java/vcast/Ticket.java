package vcast;

/**
 * Names a message that this node sent.
 *
 * @param life names the membership that sent it, from a join to a departure
 * @param sequence its number in that life, from 1
 */
public record Ticket(int life, long sequence) {
  static Ticket at(long address) {
    return new Ticket((int) Native.getTicketLife(address), Native.getTicketSequence(address));
  }
}
