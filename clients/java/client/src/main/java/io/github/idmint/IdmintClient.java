package io.github.idmint;

import java.nio.file.Path;
import java.time.Duration;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Takes IDs from a list of nodes that share one store. Make one, and share it between threads.
 *
 * <p>It asks a node for ranges ahead of need, and another node when that one fails. So an ID costs
 * no network call, and a program goes on without any node for as long as its buffer lasts. A call
 * that fails throws an {@link IdmintException}.
 */
public final class IdmintClient implements AutoCloseable {
  /** Once a client has this many tags it forgets them. A tag that is held goes on working. */
  private static final int MAX_TAGS = 100_000;

  private final Nodes nodes;
  private final Map<String, Tag> tags = new ConcurrentHashMap<>();

  private IdmintClient(Settings settings) {
    nodes = new Nodes(settings);
  }

  /** Begins a client of the nodes at these {@code http://} or {@code https://} URLs. */
  public static Builder builder(String... urls) {
    return builder(Arrays.asList(urls));
  }

  /** Begins a client of the nodes at these {@code http://} or {@code https://} URLs. */
  public static Builder builder(Collection<String> urls) {
    return new Builder(urls);
  }

  /** Returns the buffer of a segment tag. An unknown tag is reported when the buffer is used. */
  public Tag tag(String name) {
    Tag tag = tags.get(name);
    if (tag != null) {
      return tag;
    }
    if (tags.size() >= MAX_TAGS) {
      tags.clear();
    }
    return tags.computeIfAbsent(name, absent -> new Tag(name, nodes));
  }

  /** Returns the next ID of a segment tag. In a loop, {@link Tag#next} is faster. */
  public long next(String tag) {
    return tag(tag).next();
  }

  /** Returns exactly {@code count} IDs of a segment tag, from its buffer. */
  public long[] batch(String tag, int count) {
    return tag(tag).batch(count);
  }

  /** Returns a snowflake in the layout {@code twitter}. */
  public long snowflake() {
    return snowflakes(1)[0];
  }

  /** Returns the next ID of a snowflake tag. */
  public long snowflake(String tag) {
    return snowflakes(tag, 1)[0];
  }

  /** Returns exactly {@code count} snowflakes in the layout {@code twitter}, by one request. */
  public long[] snowflakes(int count) {
    return nodes.ask(Request.snowflakes(count));
  }

  /** Returns exactly {@code count} IDs of a snowflake tag, by one request. */
  public long[] snowflakes(String tag, int count) {
    return nodes.ask(Request.snowflakes(tag, count));
  }

  /** Returns the tag's next ID as it is printed, such as a business number. */
  public String nextText(String tag) {
    return batchText(tag, 1).get(0);
  }

  /** Returns exactly {@code count} IDs as they are printed, by one request. */
  public List<String> batchText(String tag, int count) {
    return nodes.ask(Request.texts(tag, count));
  }

  /** Returns the next value of a key of a sequence tag. */
  public long sequence(String tag, String key) {
    return nodes.ask(Request.sequence(tag, key));
  }

  /** Returns the next number of an exact sequence, for a document of today. */
  public String number(String tag, String key, String idempotencyKey) {
    return number(tag, key, idempotencyKey, null);
  }

  /**
   * Returns the next number of an exact sequence, as it is printed.
   *
   * @param tag the exact sequence
   * @param key the series, or empty if the tag's format shows no key
   * @param idempotencyKey a name for the document in ASCII, such as its order's ID. Each call under
   *     it gets the same number. With null, only this call's own retries do
   * @param date the document's date, or null for today
   */
  public String number(String tag, String key, String idempotencyKey, LocalDate date) {
    return nodes.ask(Request.number(tag, key, idempotencyKey, date));
  }

  /** Asks each node once, until one is ready. It throws if none is, and takes no ID. */
  public void ping() {
    Call<Boolean> call = new Call<>(nodes, Request.readiness());
    if (call.round(nodes.deadline()) == null) {
      throw call.unavailable();
    }
  }

  /** Returns how many IDs the buffer of each tag holds now, by the tag's name. */
  public Map<String, Long> buffered() {
    Map<String, Long> counts = new TreeMap<>();
    tags.forEach((name, tag) -> counts.put(name, tag.held()));
    return counts;
  }

  /** Wastes the buffers, and ends the threads and the calls that wait. */
  @Override
  public void close() {
    nodes.close();
    tags.values().forEach(Tag::clear);
  }

  /** The settings of a client. */
  public static final class Builder {
    final List<String> urls;
    String token;
    Path tlsCa;
    int step = 1_000;
    Duration bufferWindow = Duration.ofMinutes(10);
    Duration timeout = Duration.ofSeconds(5);
    Duration nodeTimeout = Duration.ofSeconds(1);

    private Builder(Collection<String> urls) {
      this.urls = new ArrayList<>(urls);
    }

    /** Sets a token with the role {@code issue}, or null if the nodes need none. */
    public Builder token(String token) {
      this.token = token;
      return this;
    }

    /** Sets a PEM file of certificate authorities to trust, or null for those of the JVM. */
    public Builder tlsCa(Path file) {
      this.tlsCa = file;
      return this;
    }

    /** Sets the smallest range to ask for, from 1 to 10,000,000. The default is 1,000. */
    public Builder step(int step) {
      this.step = step;
      return this;
    }

    /** Sets how long a range should last at the current demand. The default is 10 minutes. */
    public Builder bufferWindow(Duration window) {
      this.bufferWindow = Objects.requireNonNull(window);
      return this;
    }

    /** Sets how long a call may take, with all its retries. The default is 5 seconds. */
    public Builder timeout(Duration timeout) {
      this.timeout = Objects.requireNonNull(timeout);
      return this;
    }

    /** Sets how long one node may take before the next is asked. The default is 1 second. */
    public Builder nodeTimeout(Duration timeout) {
      this.nodeTimeout = Objects.requireNonNull(timeout);
      return this;
    }

    /**
     * Makes the client. Nothing connects until an ID is needed.
     *
     * @throws IllegalArgumentException if a setting cannot work
     */
    public IdmintClient build() {
      return new IdmintClient(new Settings(this));
    }
  }
}
