package vcast;

/** Any failure. Its message gives the cause and the remedy. */
public class VcastException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final ErrorCode code;

  VcastException(ErrorCode code, String message) {
    super(message);
    this.code = code;
  }

  public ErrorCode code() {
    return code;
  }

  static VcastException closed() {
    return new VcastException(ErrorCode.CLOSED, "this handle or its node was closed");
  }

  /** Tells whether a native method gave this code. Its result has the code below, and errno above. */
  static boolean is(long result, ErrorCode code) {
    return (int) result == code.number;
  }

  static void check(long result) {
    if (result != 0) {
      throw new VcastException(ErrorCode.of(result), textOf(result));
    }
  }

  /** Like {@link #check}, but returns false for the one error that the caller expects. */
  static boolean succeeded(long result, ErrorCode expected) {
    if (is(result, expected)) {
      return false;
    }
    check(result);
    return true;
  }

  static String textOf(long result) {
    try (Scratch text = new Scratch()) {
      long capacity = Native.errorText(result >> 32, 0, 0) + 1;
      Native.errorText(result >> 32, text.reserve(capacity), capacity);
      return Posix.string(text.address());
    }
  }
}
