package io.github.idmint;

/**
 * The same call would fail again: it is wrong, the tag gives no more IDs, or the client is closed.
 */
public final class RefusedException extends IdmintException {
  private static final long serialVersionUID = 1;

  RefusedException(String code, String detail) {
    super(code, detail);
  }

  static RefusedException badRequest(String detail) {
    return new RefusedException("bad_request", detail);
  }

  static RefusedException closed() {
    return new RefusedException("closed", "the client is closed");
  }
}
