package vcast;

/**
 * The end of a membership.
 *
 * @param text a line for people
 * @param reason {@link Reason#NONE} for a graceful leave
 * @param lastStable this member's last message known to be stable; later ones are in doubt, and are not sent again
 */
public record Departure(String group, String text, Reason reason, Ticket lastStable) {}
