package io.github.idmint;

/** A call failed. It is a {@link RefusedException} or an {@link UnavailableException}. */
public abstract class IdmintException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final String code;
  private final String detail;

  IdmintException(String code, String detail) {
    super(detail + " [" + code + "]");
    this.code = code;
    this.detail = detail;
  }

  /** Returns the error's code in the HTTP API, such as {@code unknown_tag}. Act on this. */
  public final String getCode() {
    return code;
  }

  /** Returns the cause, for people. Its wording may change. */
  public final String getDetail() {
    return detail;
  }
}
