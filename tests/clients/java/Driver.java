import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.idmint.IdmintClient;
import io.github.idmint.IdmintException;
import io.github.idmint.Tag;
import io.github.idmint.UnavailableException;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.file.Paths;
import java.time.Duration;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Collectors;
import java.util.stream.LongStream;

/** Runs the commands that tests/it/clients/driver.rs describes. */
final class Driver {
  private IdmintClient client;

  public static void main(String[] arguments) throws Exception {
    BufferedReader commands = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    PrintStream replies = new PrintStream(System.out, true, "UTF-8");
    Driver driver = new Driver();
    for (String line; (line = commands.readLine()) != null; ) {
      replies.println(driver.reply(line.split("\t", -1)));
    }
  }

  private String reply(String[] command) {
    try {
      return run(command).stream()
          .map(value -> "\t" + value)
          .collect(Collectors.joining("", "ok", ""));
    } catch (UnavailableException e) {
      long wait = e.getRetryAfter().orElse(Duration.ZERO).toMillis();
      return "error\t" + e.getCode() + "\ttrue\t" + wait + "\t" + e.getDetail();
    } catch (IdmintException e) {
      return "error\t" + e.getCode() + "\tfalse\t0\t" + e.getDetail();
    } catch (IllegalArgumentException e) {
      return "error\tbad_config\tfalse\t0\t" + e.getMessage();
    } catch (Exception e) {
      return e.toString();
    }
  }

  private List<?> run(String[] command) throws Exception {
    String tag = command.length > 1 ? command[1] : null;
    switch (command[0]) {
      case "open":
        open(command);
        return Collections.emptyList();
      case "close":
        client.close();
        return Collections.emptyList();
      case "next":
        return list(LongStream.generate(() -> client.next(tag)).limit(count(command[2])).toArray());
      case "batch":
        return list(client.batch(tag, count(command[2])));
      case "snowflake":
        return list(tag.isEmpty() ? client.snowflake() : client.snowflake(tag));
      case "snowflakes":
        int count = count(command[2]);
        return list(tag.isEmpty() ? client.snowflakes(count) : client.snowflakes(tag, count));
      case "text":
        return Collections.singletonList(client.nextText(tag));
      case "texts":
        return client.batchText(tag, count(command[2]));
      case "sequence":
        return list(client.sequence(tag, command[2]));
      case "number":
        String idempotencyKey = command[3].isEmpty() ? null : command[3];
        LocalDate date = command[4].isEmpty() ? null : LocalDate.parse(command[4]);
        return Collections.singletonList(client.number(tag, command[2], idempotencyKey, date));
      case "race":
        return race(client.tag(tag), count(command[2]), count(command[3]));
      default:
        throw new UnsupportedOperationException(command[0]);
    }
  }

  private void open(String[] command) {
    if (client != null) {
      client.close();
    }
    client =
        IdmintClient.builder(command[1].split(","))
            .token(command[2])
            .tlsCa(command[3].isEmpty() ? null : Paths.get(command[3]))
            .step(count(command[4]))
            .bufferWindow(Duration.ofMillis(count(command[5])))
            .timeout(Duration.ofMillis(count(command[6])))
            .nodeTimeout(Duration.ofMillis(count(command[7])))
            .build();
  }

  private static List<Long> race(Tag tag, int threads, int turns) throws Exception {
    AtomicLong highest = new AtomicLong();
    List<Future<List<Long>>> runs = new ArrayList<>();
    for (int thread = 0; thread < threads; thread++) {
      FutureTask<List<Long>> run = new FutureTask<>(() -> takeTurns(tag, turns, highest));
      runs.add(run);
      new Thread(run).start();
    }
    List<Long> ids = new ArrayList<>();
    for (Future<List<Long>> run : runs) {
      ids.addAll(run.get());
    }
    return ids;
  }

  private static List<Long> takeTurns(Tag tag, int turns, AtomicLong highest) {
    List<Long> ids = new ArrayList<>();
    for (int call = 0; call < 10 * turns; call++) {
      long before = highest.get();
      for (long id : call % 10 == 0 ? tag.batch(3) : new long[] {tag.next()}) {
        highest.accumulateAndGet(id, Math::max);
        ids.add(id > before ? id : -id);
      }
    }
    return ids;
  }

  private static int count(String field) {
    return Integer.parseInt(field);
  }

  private static List<Long> list(long... ids) {
    return LongStream.of(ids).boxed().collect(Collectors.toList());
  }
}
