package io.github.idmint;

import java.io.UnsupportedEncodingException;
import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.time.LocalDate;
import java.util.List;
import java.util.UUID;

/** What to ask a node for, and how to read its answer. */
final class Request<T> {
  private static final int MAX_BATCH = 100_000;

  /** IDs are asked for by POST, so that no cache on the way can give one answer twice. */
  private static final String POST = "POST";

  final String method;
  final String path;

  /** Null if there is none. */
  final String idempotencyKey;

  final Reader<T> reader;

  /** Reads an answer of 200. It never returns null. */
  interface Reader<T> {
    T read(Answer answer) throws Answer.NonsenseException;
  }

  private Request(String method, String path, String idempotencyKey, Reader<T> reader) {
    this.method = method;
    this.path = path;
    this.idempotencyKey = idempotencyKey;
    this.reader = reader;
  }

  static Request<Boolean> readiness() {
    return new Request<>("GET", "/readyz", null, answer -> true);
  }

  static Request<Range> range(String tag, long most) {
    String path = "/range/" + escaped("tag", tag) + "?count=" + most;
    return new Request<>(POST, path, null, answer -> answer.range(most));
  }

  static Request<long[]> snowflakes(int count) {
    return new Request<>(POST, "/snowflake" + query(count), null, answer -> answer.ids(count));
  }

  static Request<long[]> snowflakes(String tag, int count) {
    String path = "/snowflake/" + escaped("tag", tag) + query(count);
    return new Request<>(POST, path, null, answer -> answer.ids(count));
  }

  static Request<List<String>> texts(String tag, int count) {
    String path = "/segment/" + escaped("tag", tag) + query(count);
    return new Request<>(POST, path, freshKey(), answer -> answer.texts(count));
  }

  static Request<Long> sequence(String tag, String key) {
    // It may be an exact sequence, which must not waste a number that is text.
    String path = sequencePath(tag, key) + query(1) + "&integers=true";
    return new Request<>(POST, path, freshKey(), answer -> answer.ids(1)[0]);
  }

  static Request<String> number(String tag, String key, String idempotencyKey, LocalDate date) {
    if (idempotencyKey != null
        && (idempotencyKey.isEmpty() || !Settings.fitsHeader(idempotencyKey))) {
      throw RefusedException.badRequest(
          "the idempotency key must be printable ASCII, and not empty");
    }
    String path = key.isEmpty() ? "/segment/" + escaped("tag", tag) : sequencePath(tag, key);
    return new Request<>(
        POST,
        path + query(1) + (date == null ? "" : "&date=" + date),
        // The node drops one pair of quotes, and the key may have its own.
        idempotencyKey == null ? freshKey() : '"' + idempotencyKey + '"',
        answer -> {
          String number = answer.texts(1).get(0);
          if (answer.header("Idmint-Replayed") == null) {
            throw new RefusedException("wrong_mode", '"' + tag + "\" is not an exact sequence");
          }
          return number;
        });
  }

  static void checkCount(int count, int most) {
    if (count < 1 || count > most) {
      throw RefusedException.badRequest("count must be from 1 to " + most);
    }
  }

  private static String query(int count) {
    checkCount(count, MAX_BATCH);
    return "?count=" + count;
  }

  private static String sequencePath(String tag, String key) {
    return "/sequence/" + escaped("tag", tag) + "/" + escaped("key", key);
  }

  private static String freshKey() {
    return UUID.randomUUID().toString();
  }

  private static String escaped(String what, String name) {
    if (name.isEmpty()) {
      throw RefusedException.badRequest("the " + what + " is empty");
    }
    if (!StandardCharsets.UTF_8.newEncoder().canEncode(name)) {
      throw RefusedException.badRequest("the " + what + " is not valid Unicode");
    }
    try {
      return URLEncoder.encode(name, "UTF-8").replace("+", "%20");
    } catch (UnsupportedEncodingException e) {
      throw new AssertionError(e);
    }
  }
}
