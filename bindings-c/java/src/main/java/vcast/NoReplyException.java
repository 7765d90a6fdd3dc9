package vcast;

/** A command or query will have no reply. The session goes on unless the code is {@link ErrorCode#SESSION_ENDED}. */
public final class NoReplyException extends VcastException {
  private static final long serialVersionUID = 1;

  private final Fate fate;
  private final Reason reason;

  NoReplyException(String message, Fate fate, Reason reason) {
    super(codeFor(reason), message);
    this.fate = fate;
    this.reason = reason;
  }

  private static ErrorCode codeFor(Reason reason) {
    return switch (reason) {
      case REPLY_TOO_LARGE -> ErrorCode.TOO_LARGE;
      case QUERY_FAILED -> ErrorCode.QUERY_FAILED;
      default -> ErrorCode.SESSION_ENDED;
    };
  }

  /** Tells whether the command was done. */
  public Fate fate() {
    return fate;
  }

  public Reason reason() {
    return reason;
  }
}
