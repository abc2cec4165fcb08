package io.github.idmint;

import java.time.Duration;
import java.util.Optional;

/** No node gave IDs in time. The same call may succeed later. */
public final class UnavailableException extends IdmintException {
  private static final long serialVersionUID = 1;

  private final Duration retryAfter;

  UnavailableException(String code, String detail, Duration retryAfter) {
    super(code, detail);
    this.retryAfter = retryAfter;
  }

  /** The error for a caller that was interrupted. It keeps the thread's interrupt status. */
  static UnavailableException interrupted() {
    Thread.currentThread().interrupt();
    return new UnavailableException("store_unavailable", "the call was interrupted", null);
  }

  /** Returns how long every node has asked to be left alone, if they all have. */
  public Optional<Duration> getRetryAfter() {
    return Optional.ofNullable(retryAfter);
  }
}
