package io.github.idmint;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.net.MalformedURLException;
import java.net.URI;
import java.net.URISyntaxException;
import java.net.URL;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLSocketFactory;
import javax.net.ssl.TrustManagerFactory;

/** A client's settings, checked once. */
final class Settings {
  static final int MAX_RANGE = 10_000_000;

  /** None ends in a slash. */
  final List<String> urls = new ArrayList<>();

  /** Empty if there is none. */
  final String token;

  /** Null for the JVM's own. */
  final SSLSocketFactory tls;

  final int step;
  final long bufferWindowNanos;
  final long timeoutNanos;
  final long nodeTimeoutNanos;

  Settings(IdmintClient.Builder builder) {
    for (String url : builder.urls) {
      urls.add(base(url, urls.size() + 1));
    }
    require(!urls.isEmpty(), "a client needs the URL of at least one node");
    token = builder.token == null ? "" : builder.token.trim();
    require(fitsHeader(token), "the token has characters that a header cannot carry");
    tls = builder.tlsCa == null ? null : trusting(builder.tlsCa);
    step = builder.step;
    require(step >= 1 && step <= MAX_RANGE, "step must be from 1 to " + MAX_RANGE);
    bufferWindowNanos = nanos("bufferWindow", builder.bufferWindow, 0);
    timeoutNanos = nanos("timeout", builder.timeout, 1);
    nodeTimeoutNanos = nanos("nodeTimeout", builder.nodeTimeout, 1);
  }

  /** The JDK writes other characters in the platform's encoding, so two could become one. */
  static boolean fitsHeader(String text) {
    return text.chars().allMatch(c -> c >= ' ' && c <= '~');
  }

  private static void require(boolean condition, String fault) {
    if (!condition) {
      throw new IllegalArgumentException(fault);
    }
  }

  private static long nanos(String name, Duration value, long leastMillis) {
    require(
        value.compareTo(Duration.ofMillis(leastMillis)) >= 0
            && value.compareTo(Duration.ofDays(1)) <= 0,
        name + " must be from " + leastMillis + " ms to a day");
    return value.toNanos();
  }

  private static String base(String text, int place) {
    // The message does not repeat the URL, which may hold a password.
    String fault =
        "node URL " + place + " must look like http://HOST:PORT, with no user and no query";
    String base = text.trim().replaceAll("/+$", "");
    try {
      // URI alone has no host for a name with an underscore, such as a container's.
      URL url = new URI(base).toURL();
      require(url.getProtocol().matches("https?") && !url.getHost().isEmpty(), fault);
      require(url.getUserInfo() == null && url.getQuery() == null && url.getRef() == null, fault);
      require(url.getPort() <= 0xffff, fault);
      return base;
    } catch (URISyntaxException | MalformedURLException | IllegalArgumentException e) {
      throw new IllegalArgumentException(fault);
    }
  }

  private static SSLSocketFactory trusting(Path file) {
    try {
      KeyStore authorities = KeyStore.getInstance(KeyStore.getDefaultType());
      authorities.load(null, null);
      String pem = new String(Files.readAllBytes(file), StandardCharsets.UTF_8);
      byte[] bytes = pem.replace("\ufeff", "").getBytes(StandardCharsets.UTF_8);
      CertificateFactory reader = CertificateFactory.getInstance("X.509");
      for (Certificate each : reader.generateCertificates(new ByteArrayInputStream(bytes))) {
        authorities.setCertificateEntry("authority " + authorities.size(), each);
      }
      require(authorities.size() > 0, "tlsCa: " + file + " has no certificate in PEM");
      TrustManagerFactory trust =
          TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
      trust.init(authorities);
      SSLContext context = SSLContext.getInstance("TLS");
      context.init(null, trust.getTrustManagers(), null);
      return context.getSocketFactory();
    } catch (IOException | GeneralSecurityException e) {
      throw new IllegalArgumentException(
          "tlsCa: cannot read certificates in PEM from " + file + ": " + e, e);
    }
  }
}
