import java.io.IOException;
import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.regex.Pattern;

/** A client of idmint, to copy into your project. It needs only JDK 17. Threads may share it. */
public final class IdClient {
    /** An answer that another try would not change, such as {@code unknown_tag}. */
    public static final class RefusedException extends IOException {
        private static final long serialVersionUID = 1;
        public final int status;
        /** Empty if the answer is a proxy's, not a node's. */
        public final String code;

        RefusedException(int status, String body) {
            super(status + " " + body);
            this.status = status;
            this.code = field(body, "code");
        }
    }

    /** No node gave an ID before the deadline. */
    public static final class UnavailableException extends IOException {
        private static final long serialVersionUID = 1;

        UnavailableException(String message) {
            super(message);
        }
    }

    private final List<String> nodes;
    private final String token;
    private final Duration timeout;
    private final Duration deadline;
    private final HttpClient http;
    private volatile int preferred;

    /** {@code token} is an {@code api_token}, or null. */
    public IdClient(List<String> urls, String token) {
        this(urls, token, Duration.ofSeconds(3), Duration.ofSeconds(10));
    }

    /** {@code timeout} bounds a try on one node, and {@code deadline} all the tries of a call. */
    public IdClient(List<String> urls, String token, Duration timeout, Duration deadline) {
        if (urls.isEmpty() || !urls.stream().allMatch(url -> url.matches("https?://.+"))) {
            throw new IllegalArgumentException("urls must be one or more http:// or https:// URLs");
        }
        this.nodes = urls.stream().map(url -> url.replaceAll("/+$", "")).toList();
        this.token = token;
        this.timeout = timeout;
        this.deadline = deadline;
        this.http = HttpClient.newBuilder()
                .version(HttpClient.Version.HTTP_1_1)
                .connectTimeout(timeout)
                .build();
    }

    /** The next ID of a tag of any mode. */
    public long nextId(String tag) throws IOException, InterruptedException {
        return Long.parseLong(call("/segment/" + escape(tag)));
    }

    /** Hands out a segment tag's IDs from ranges of at most {@code size}. */
    public Buffered buffered(String tag, int size) {
        return new Buffered("/range/" + escape(tag) + "?count=" + size);
    }

    /** Threads may share it. */
    public final class Buffered {
        private final String path;
        private long next;
        private long stride;
        private long left;

        private Buffered(String path) {
            this.path = path;
        }

        public synchronized long nextId() throws IOException, InterruptedException {
            while (left == 0) {
                // There may be fewer IDs than were asked for, and not adjacent ones.
                String range = call(path);
                next = Long.parseLong(field(range, "start"));
                stride = Long.parseLong(field(range, "stride"));
                left = Long.parseLong(field(range, "count"));
            }
            long id = next;
            next += stride;
            left--;
            return id;
        }
    }

    private String call(String path) throws IOException, InterruptedException {
        long giveUp = System.nanoTime() + deadline.toNanos();
        int first = preferred;
        String fault = "no time to try";
        for (int tries = 0; giveUp - System.nanoTime() > 0; tries++) {
            int node = (first + tries) % nodes.size();
            try {
                var answer = send(nodes.get(node) + path, giveUp - System.nanoTime());
                if (answer.statusCode() == 200) {
                    preferred = node;
                    return answer.body();
                }
                if (answer.statusCode() != 503) {
                    throw new RefusedException(answer.statusCode(), answer.body());
                }
                fault = answer.body();
            } catch (ExecutionException | TimeoutException error) {
                // The node may have taken an ID, which is then wasted and never repeated.
                fault = error.toString();
            }
            if ((tries + 1) % nodes.size() == 0) {
                // At random, so that callers do not all come back at once.
                long pause = ThreadLocalRandom.current().nextLong(100_000_000, 500_000_000);
                TimeUnit.NANOSECONDS.sleep(Math.min(pause, giveUp - System.nanoTime()));
            }
        }
        throw new UnavailableException(
                "no ID within " + deadline.toMillis() + " ms; the last fault was " + fault);
    }

    private HttpResponse<String> send(String url, long leftNanos)
            throws ExecutionException, TimeoutException, InterruptedException {
        var request = HttpRequest.newBuilder(URI.create(url));
        if (token != null) {
            request.header("Authorization", "Bearer " + token);
        }
        // A request's own timeout would not cover the body of its answer.
        var answer = http.sendAsync(request.build(), HttpResponse.BodyHandlers.ofString());
        try {
            return answer.get(Math.min(timeout.toNanos(), leftNanos), TimeUnit.NANOSECONDS);
        } finally {
            answer.cancel(true);
        }
    }

    /** URLEncoder writes a space as "+", which in a path is a plus sign. */
    private static String escape(String name) {
        return URLEncoder.encode(name, StandardCharsets.UTF_8).replace("+", "%20");
    }

    /** A number or a word in a flat JSON object, or "". */
    private static String field(String json, String name) {
        var found = Pattern.compile("\"" + name + "\"\\s*:\\s*\"?(\\w+)").matcher(json);
        return found.find() ? found.group(1) : "";
    }
}
