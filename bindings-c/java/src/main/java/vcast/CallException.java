package vcast;

/** A call ended without the replies that it asked for. Members may have carried its request out all the same. */
public final class CallException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final transient Answer answer;

  CallException(Answer answer) {
    super("the call ended as " + answer.outcome() + ", with " + answer.replies().size() + " replies");
    this.answer = answer;
  }

  /** Returns the outcome, and the replies that had come by then. */
  public Answer answer() {
    return answer;
  }
}
