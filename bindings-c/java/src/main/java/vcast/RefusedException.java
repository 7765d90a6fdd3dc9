package vcast;

/** The node cannot be in one of its groups. Its other groups go on. */
public final class RefusedException extends VcastException {
  private static final long serialVersionUID = 1;

  private final String group;
  private final Reason reason;

  RefusedException(String message, String group, Reason reason) {
    super(ErrorCode.REFUSED, message);
    this.group = group;
    this.reason = reason;
  }

  public String group() {
    return group;
  }

  public Reason reason() {
    return reason;
  }
}
