package io.github.idmint.spring;

import io.github.idmint.IdmintClient;
import java.nio.file.Paths;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.springframework.boot.context.properties.ConfigurationProperties;

/** The properties {@code idmint.*}. One that is not set has the client's default. */
@ConfigurationProperties("idmint")
public class IdmintProperties {
  /** URLs of the nodes, such as http://ids-1:8080. */
  private List<String> urls = new ArrayList<>();

  /** Token with the role "issue", if the nodes need one. */
  private String token;

  /** PEM file of certificate authorities, to trust in place of the JVM's. */
  private String tlsCa;

  /** Smallest range to ask for. The default is 1000. */
  private Integer step;

  /** How long a range should last at the current demand. The default is 10m. */
  private Duration bufferWindow;

  /** How long a call may take, with all its retries. The default is 5s. */
  private Duration timeout;

  /** How long one node may take before the next is asked. The default is 1s. */
  private Duration nodeTimeout;

  /** Spring calls this. */
  public IdmintProperties() {}

  /** Sets {@code idmint.urls}. */
  public void setUrls(List<String> urls) {
    this.urls = urls;
  }

  /** Sets {@code idmint.token}. */
  public void setToken(String token) {
    this.token = token;
  }

  /** Sets {@code idmint.tls-ca}. */
  public void setTlsCa(String tlsCa) {
    this.tlsCa = tlsCa;
  }

  /** Sets {@code idmint.step}. */
  public void setStep(Integer step) {
    this.step = step;
  }

  /** Sets {@code idmint.buffer-window}. */
  public void setBufferWindow(Duration bufferWindow) {
    this.bufferWindow = bufferWindow;
  }

  /** Sets {@code idmint.timeout}. */
  public void setTimeout(Duration timeout) {
    this.timeout = timeout;
  }

  /** Sets {@code idmint.node-timeout}. */
  public void setNodeTimeout(Duration nodeTimeout) {
    this.nodeTimeout = nodeTimeout;
  }

  IdmintClient client() {
    // Without a client, MyBatis-Plus would silently give annotated entities IDs of its own.
    if (urls.isEmpty()) {
      throw new IllegalStateException("set idmint.urls to the nodes, such as http://ids-1:8080");
    }
    IdmintClient.Builder builder = IdmintClient.builder(urls).token(token);
    Optional.ofNullable(tlsCa)
        .filter(file -> !file.isEmpty())
        .map(Paths::get)
        .ifPresent(builder::tlsCa);
    Optional.ofNullable(step).ifPresent(builder::step);
    Optional.ofNullable(bufferWindow).ifPresent(builder::bufferWindow);
    Optional.ofNullable(timeout).ifPresent(builder::timeout);
    Optional.ofNullable(nodeTimeout).ifPresent(builder::nodeTimeout);
    return builder.build();
  }
}
