import io.github.idmint.IdmintClient;
import io.github.idmint.IdmintException;
import java.time.Duration;
import java.util.function.BiConsumer;
import java.util.function.Consumer;

/** Ends calls that wait for a frozen node, and prints their codes and interrupt statuses. */
final class Checks {
  public static void main(String[] urls) throws InterruptedException {
    check(urls[1], (client, thread) -> thread.interrupt());
    check(urls[1], (client, thread) -> client.close());
  }

  private static void check(String url, BiConsumer<IdmintClient, Thread> end)
      throws InterruptedException {
    endCall(url, client -> client.next("order"), end);
    endCall(url, IdmintClient::snowflake, end);
  }

  private static void endCall(
      String url, Consumer<IdmintClient> call, BiConsumer<IdmintClient, Thread> end)
      throws InterruptedException {
    Duration hour = Duration.ofHours(1);
    IdmintClient client = IdmintClient.builder(url).timeout(hour).nodeTimeout(hour).build();
    Thread thread =
        new Thread(
            () -> {
              try {
                call.accept(client);
              } catch (IdmintException e) {
                System.out.println(e.getCode() + " " + Thread.interrupted());
              }
            });
    thread.setDaemon(true);
    thread.start();
    while (thread.isAlive() && thread.getState() != Thread.State.TIMED_WAITING) {
      Thread.sleep(1);
    }
    end.accept(client, thread);
    thread.join(60_000);
  }
}
