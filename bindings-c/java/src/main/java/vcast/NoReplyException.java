package vcast;

/** A command or query will have no reply. */
public final class NoReplyException extends VcastException {
  private static final long serialVersionUID = 1;

  private final Fate fate;
  private final Reason reason;

  NoReplyException(String message, Fate fate, Reason reason) {
    super(reason == Reason.REPLY_TOO_LARGE ? ErrorCode.TOO_LARGE : ErrorCode.SESSION_ENDED, message);
    this.fate = fate;
    this.reason = reason;
  }

  /** Tells whether the command was done. */
  public Fate fate() {
    return fate;
  }

  public Reason reason() {
    return reason;
  }
}
