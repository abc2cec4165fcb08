package io.github.idmint;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.time.Duration;
import java.util.List;
import java.util.StringJoiner;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicReferenceArray;

/** One request, and how each node has failed it so far. */
final class Call<T> {
  private static final long FIRST_PAUSE_NANOS = MILLISECONDS.toNanos(10);
  private static final long MAX_PAUSE_NANOS = MILLISECONDS.toNanos(500);
  private static final long MAX_RETRY_AFTER_SECONDS = 60;

  private final Nodes nodes;
  private final Request<T> request;

  /** The callers who wait for a refill read these too. */
  private final AtomicReferenceArray<Failure> failures;

  private long pauseNanos = FIRST_PAUSE_NANOS;

  private static final class Failure {
    final String cause;
    final String code;

    /** The time before which the node has asked not to get this request again. */
    final long restsUntil;

    Failure(String cause, String code, long restSeconds) {
      this.cause = cause;
      this.code = code;
      this.restsUntil = System.nanoTime() + SECONDS.toNanos(restSeconds);
    }

    long restNanos() {
      return Math.max(0, restsUntil - System.nanoTime());
    }
  }

  Call(Nodes nodes, Request<T> request) {
    this.nodes = nodes;
    this.request = request;
    failures = new AtomicReferenceArray<>(nodes.settings.urls.size());
    for (int node = 0; node < failures.length(); node++) {
      failures.set(node, new Failure("no answer in time", null, 0));
    }
  }

  /** Asks each node once, until one answers. Null means that none answered or refused. */
  T round(long deadline) {
    nodes.checkOpen();
    RefusedException refusal = null;
    int first = nodes.current.get();
    int count = failures.length();
    for (int i = 0; i < count; i++) {
      int node = (first + i) % count;
      long left = deadline - System.nanoTime();
      if (left <= 0 || failures.get(node).restNanos() > 0) {
        continue;
      }
      try {
        Answer answer = nodes.send(node, request, Math.min(left, nodes.settings.nodeTimeoutNanos));
        if (answer.status == 200) {
          T result = request.reader.read(answer);
          nodes.current.set(node);
          return result;
        }
        String code = answer.member("code");
        String detail = answer.member("detail");
        boolean isProblem = code != null && detail != null;
        if (isProblem && answer.status / 100 == 4 && answer.status != 429) {
          // Another node may have a newer token or release, or the tag's last IDs.
          refusal = refusal == null ? new RefusedException(code, detail) : refusal;
          continue;
        }
        String cause = isProblem ? detail + " [" + code + "]" : "it answered " + answer.status;
        failures.set(node, new Failure(cause, code, retryAfterSeconds(answer)));
      } catch (Answer.NonsenseException e) {
        failures.set(node, new Failure("its answer makes no sense", null, 0));
      } catch (ExecutionException e) {
        failures.set(node, new Failure(e.getCause().toString(), null, 0));
      } catch (TimeoutException expected) {
        // An earlier cause says more.
      }
      nodes.current.compareAndSet(node, (node + 1) % count);
    }
    if (refusal != null) {
      throw refusal;
    }
    return null;
  }

  /** How long no node may be asked. */
  long restNanos() {
    long shortest = Long.MAX_VALUE;
    for (int node = 0; node < failures.length(); node++) {
      shortest = Math.min(shortest, failures.get(node).restNanos());
    }
    return shortest;
  }

  /** The pause before the next round. It is random, and doubles from round to round. */
  long nextPauseNanos() {
    long pause = ThreadLocalRandom.current().nextLong(pauseNanos / 2, pauseNanos);
    pauseNanos = Math.min(2 * pauseNanos, MAX_PAUSE_NANOS);
    return Math.max(pause, restNanos());
  }

  /** The error for a caller who can wait no longer. */
  UnavailableException unavailable() {
    List<String> urls = nodes.settings.urls;
    StringJoiner detail = new StringJoiner("; ", "no node gave IDs: ", "");
    String code = "store_unavailable";
    for (int node = 0; node < urls.size(); node++) {
      Failure failure = failures.get(node);
      detail.add(urls.get(node) + ": " + failure.cause);
      code = "quota".equals(failure.code) ? failure.code : code;
    }
    long rest = restNanos();
    return new UnavailableException(
        code, detail.toString(), rest > 0 ? Duration.ofNanos(rest) : null);
  }

  private static long retryAfterSeconds(Answer answer) {
    String seconds = answer.header("Retry-After");
    if (seconds == null || !seconds.matches("\\d{1,18}")) {
      return 0;
    }
    return Math.min(Long.parseLong(seconds), MAX_RETRY_AFTER_SECONDS);
  }
}
