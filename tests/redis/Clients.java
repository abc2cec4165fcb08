import io.lettuce.core.RedisClient;
import io.lettuce.core.codec.StringCodec;
import io.lettuce.core.output.ValueOutput;
import io.lettuce.core.protocol.CommandArgs;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import org.springframework.data.redis.connection.RedisStandaloneConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.data.redis.core.RedisCallback;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.data.redis.support.atomic.RedisAtomicLong;
import redis.clients.jedis.Jedis;

/** Jedis, Lettuce and Spring against a node. tests/it/redis_clients.rs has what they must print. */
final class Clients {
  private static final String NEXT = "IDMINT.NEXT";

  private Clients() {}

  public static void main(String[] arguments) {
    int port = Integer.parseInt(arguments[0]);
    String url = "redis://:" + arguments[1] + "@127.0.0.1:" + port;
    switch (arguments[2]) {
      case "jedis" -> jedis(url);
      case "lettuce" -> lettuce(url);
      default -> spring(port, arguments[1]);
    }
    // Netty's threads would take seconds to end.
    System.exit(0);
  }

  private static void jedis(String url) {
    try (var ids = new Jedis(url)) {
      print(ids.incr("order"), ids.incrBy("order", 10), ids.hincrBy("inbox", "ann", 3));
      var pipeline = ids.pipelined();
      pipeline.incr("order");
      pipeline.incr("order");
      print(pipeline.syncAndReturnAll().toArray());
      print(text(ids.sendCommand(() -> bytes(NEXT), "bill")), ids.incr("large"));
      printFailure(() -> ids.incr("missing"));
      printFailure(() -> ids.set("order", "0"));
    }
  }

  private static void lettuce(String url) {
    var ids = RedisClient.create(url + "?clientName=shop").connect().sync();
    print(ids.incr("order"), ids.incrby("order", 10), ids.hincrby("inbox", "ann", 3));
    ids.multi();
    ids.incr("order");
    ids.incr("order");
    print(ids.exec().stream().toArray());
    var tag = new CommandArgs<>(StringCodec.UTF8).addKey("bill");
    String bill = ids.dispatch(() -> bytes(NEXT), new ValueOutput<>(StringCodec.UTF8), tag);
    print(bill, ids.incr("large"));
    printFailure(() -> ids.incr("missing"));
    printFailure(() -> ids.set("order", "0"));
  }

  private static void spring(int port, String password) {
    var server = new RedisStandaloneConfiguration("127.0.0.1", port);
    server.setPassword(password);
    var factory = new LettuceConnectionFactory(server);
    factory.start();
    var template = new StringRedisTemplate(factory);
    var ids = template.opsForValue();
    print(
        ids.increment("order"),
        ids.increment("order", 10),
        template.opsForHash().increment("inbox", "ann", 3));
    print(
        template
            .executePipelined(
                (RedisCallback<Object>)
                    connection -> {
                      connection.stringCommands().incr(bytes("order"));
                      connection.stringCommands().incr(bytes("order"));
                      return null;
                    })
            .toArray());
    Object bill =
        template.execute(
            (RedisCallback<Object>) connection -> connection.execute(NEXT, bytes("bill")));
    print(text(bill), ids.increment("large"));
    printFailure(() -> ids.increment("missing"));
    // This would hand out the reply less 1, which is another caller's ID.
    printFailure(() -> new RedisAtomicLong("order", factory).getAndIncrement());
  }

  private static byte[] bytes(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }

  private static String text(Object bytes) {
    return new String((byte[]) bytes, StandardCharsets.UTF_8);
  }

  private static void print(Object... values) {
    System.out.println(Arrays.stream(values).map(String::valueOf).collect(Collectors.joining(" ")));
  }

  private static void printFailure(Supplier<Object> call) {
    try {
      print(call.get());
    } catch (RuntimeException error) {
      print((error.getCause() == null ? error : error.getCause()).getMessage());
    }
  }
}
