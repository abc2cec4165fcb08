package io.github.idmint;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InterruptedIOException;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import javax.net.ssl.HttpsURLConnection;

/** One request to one node, which blocks. If its answer is lost, the IDs in it are wasted. */
final class Exchange implements Callable<Answer> {
  private static final int MAX_ANSWER_BYTES = 32 << 20;

  /** A node sends this header back, which shows that its answer is to this request and no other. */
  private static final String ECHO = "Idmint-Echo";

  /**
   * The nodes that have sent an interim answer. The JDK may keep that connection, for any client in
   * this JVM, although it is one answer behind. So their answers count only with an echo.
   */
  private static final Set<String> MUST_ECHO = ConcurrentHashMap.newKeySet();

  private final String echo = Long.toHexString(ThreadLocalRandom.current().nextLong());
  private final Settings settings;
  private final String nodeUrl;
  private final String url;
  private final Request<?> request;

  /** The connection, while the exchange is using it. */
  private volatile HttpURLConnection inUse;

  Exchange(Settings settings, int node, Request<?> request) {
    this.settings = settings;
    this.nodeUrl = settings.urls.get(node);
    // A new URL, so that no cache on the way can give one answer twice.
    String separator = request.path.contains("?") ? "&" : "?";
    this.url = nodeUrl + request.path + separator + "_=" + echo;
    this.request = request;
  }

  @Override
  public Answer call() throws IOException {
    HttpURLConnection connection = open();
    inUse = connection;
    try {
      return send(connection);
    } finally {
      inUse = null;
    }
  }

  /** Frees the thread that is still waiting for the answer, if there is one. */
  void abandon(ThreadFactory threads) {
    HttpURLConnection connection = inUse;
    if (connection != null) {
      // This can block until a read has ended.
      threads.newThread(connection::disconnect).start();
    }
  }

  private Answer send(HttpURLConnection connection) throws IOException {
    if (request.method.equals("POST")) {
      // Some proxies refuse a POST that has no Content-Length.
      connection.setDoOutput(true);
      connection.getOutputStream().close();
    }
    // It may have been abandoned while it had no socket to close.
    if (Thread.currentThread().isInterrupted()) {
      connection.disconnect();
      throw new InterruptedIOException();
    }
    int status = connection.getResponseCode();
    Map<String, String> headers = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);
    connection
        .getHeaderFields()
        .forEach((name, values) -> headers.put(String.valueOf(name), values.get(0)));
    if (status >= 100 && status < 200) {
      MUST_ECHO.add(nodeUrl);
      connection.disconnect();
      throw new IOException("this JDK cannot read past the interim answer " + status);
    }
    if (!headers.getOrDefault(ECHO, echo).equals(echo)) {
      connection.disconnect();
      throw new IOException("its answer is to another request");
    }
    if (status == 200 && !headers.containsKey(ECHO) && MUST_ECHO.contains(nodeUrl)) {
      connection.disconnect();
      throw new IOException("it sends interim answers, and this answer has no " + ECHO);
    }
    ByteArrayOutputStream body = new ByteArrayOutputStream();
    // Closing the stream at its end gives the connection back to the JDK, which keeps it.
    try (InputStream in =
        status < 400 ? connection.getInputStream() : connection.getErrorStream()) {
      byte[] chunk = new byte[4096];
      for (int length; in != null && (length = in.read(chunk)) >= 0; ) {
        body.write(chunk, 0, length);
        if (body.size() > MAX_ANSWER_BYTES || Thread.currentThread().isInterrupted()) {
          connection.disconnect();
          throw new IOException("its answer is too long");
        }
      }
    }
    return new Answer(status, headers::get, new String(body.toByteArray(), StandardCharsets.UTF_8));
  }

  private HttpURLConnection open() throws IOException {
    HttpURLConnection connection =
        (HttpURLConnection) URI.create(url).toURL().openConnection(Proxy.NO_PROXY);
    if (settings.tls != null && connection instanceof HttpsURLConnection) {
      ((HttpsURLConnection) connection).setSSLSocketFactory(settings.tls);
    }
    int timeoutMillis = (int) TimeUnit.NANOSECONDS.toMillis(settings.nodeTimeoutNanos);
    connection.setConnectTimeout(timeoutMillis);
    connection.setReadTimeout(timeoutMillis);
    connection.setInstanceFollowRedirects(false);
    connection.setUseCaches(false);
    connection.setRequestMethod(request.method);
    connection.setRequestProperty("Accept", "text/plain, */*;q=0.5");
    connection.setRequestProperty(ECHO, echo);
    if (!settings.token.isEmpty()) {
      connection.setRequestProperty("Authorization", "Bearer " + settings.token);
    }
    if (request.idempotencyKey != null) {
      connection.setRequestProperty("Idempotency-Key", request.idempotencyKey);
    }
    return connection;
  }
}
