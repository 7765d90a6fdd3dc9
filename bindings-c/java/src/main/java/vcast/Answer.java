package vcast;

import java.util.ArrayList;
import java.util.List;

/**
 * The end of a call.
 *
 * @param failed the members that departed before they replied
 */
public record Answer(Outcome outcome, List<Reply> replies, List<Member> failed) {
  /** One member's reply. */
  public record Reply(Member sender, byte[] data) {}

  static Answer of(long event) {
    long answer = Native.getEventAnswer(event);
    List<Reply> replies = new ArrayList<>();
    long bytes = Native.getAnswerReplies(answer);
    for (Member sender : Member.listAt(Native.getAnswerRepliers(answer), Native.getAnswerReplyCount(answer))) {
      replies.add(new Reply(sender, Batch.copyOf(bytes)));
      bytes += Native.sizeOfBytes();
    }
    return new Answer(Outcome.of(Native.getAnswerOutcome(answer)), List.copyOf(replies), Member.namedBy(event));
  }
}
