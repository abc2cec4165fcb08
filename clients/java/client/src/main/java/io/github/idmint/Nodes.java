package io.github.idmint;

import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.Set;
import java.util.concurrent.CancellationException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicInteger;

/** The nodes that a client was given, and the threads that call them. */
final class Nodes {
  private static final int MAX_REQUESTS = 1_024;
  private static final int MAX_REFILLS = 8;
  private static final long IDLE_SECONDS = 30;

  final Settings settings;

  /** The node to ask first. Staying with one keeps the IDs rising. */
  final AtomicInteger current;

  /**
   * A socket's timeout covers neither the lookup of a name nor an answer that comes byte by byte.
   * So these threads send the requests, and the caller keeps the time.
   */
  private final ThreadPoolExecutor senders =
      new ThreadPoolExecutor(
          0,
          MAX_REQUESTS,
          IDLE_SECONDS,
          SECONDS,
          new SynchronousQueue<>(),
          daemons("idmint-request"));

  private final ScheduledThreadPoolExecutor refillers =
      new ScheduledThreadPoolExecutor(
          MAX_REFILLS, daemons("idmint-refill"), new ThreadPoolExecutor.DiscardPolicy());

  private final Set<Future<?>> awaited = ConcurrentHashMap.newKeySet();
  private final CountDownLatch closed = new CountDownLatch(1);

  Nodes(Settings settings) {
    this.settings = settings;
    current = new AtomicInteger(ThreadLocalRandom.current().nextInt(settings.urls.size()));
    refillers.setKeepAliveTime(IDLE_SECONDS, SECONDS);
    refillers.allowCoreThreadTimeOut(true);
  }

  /** The value of {@link System#nanoTime} by which a call that begins now must end. */
  long deadline() {
    return System.nanoTime() + settings.timeoutNanos;
  }

  /** Asks round after round, until a node answers or refuses, or the timeout has passed. */
  <T> T ask(Request<T> request) {
    long deadline = deadline();
    Call<T> call = new Call<>(this, request);
    while (true) {
      T result = call.round(deadline);
      if (result != null) {
        return result;
      }
      long left = deadline - System.nanoTime();
      if (call.restNanos() >= left) {
        throw call.unavailable();
      }
      try {
        closed.await(Math.min(call.nextPauseNanos(), left), NANOSECONDS);
      } catch (InterruptedException e) {
        throw UnavailableException.interrupted();
      }
    }
  }

  /** One node's answer. The cause of an {@code ExecutionException} says why it gave none. */
  Answer send(int node, Request<?> request, long timeoutNanos)
      throws ExecutionException, TimeoutException {
    Exchange exchange = new Exchange(settings, node, request);
    FutureTask<Answer> answer = new FutureTask<>(exchange);
    awaited.add(answer);
    try {
      senders.execute(answer);
      return answer.get(timeoutNanos, NANOSECONDS);
    } catch (RejectedExecutionException | CancellationException e) {
      checkOpen();
      throw new ExecutionException(
          new Exception("the client has " + MAX_REQUESTS + " requests under way"));
    } catch (InterruptedException e) {
      throw UnavailableException.interrupted();
    } finally {
      awaited.remove(answer);
      answer.cancel(true);
      exchange.abandon(daemons("idmint-disconnect"));
    }
  }

  /** Runs a round of a refill after a pause, unless the client is closed by then. */
  void refillAfter(long pauseNanos, Runnable round) {
    refillers.schedule(round, pauseNanos, NANOSECONDS);
  }

  boolean isClosed() {
    return closed.getCount() == 0;
  }

  void checkOpen() {
    if (isClosed()) {
      throw RefusedException.closed();
    }
  }

  void close() {
    closed.countDown();
    refillers.shutdownNow();
    senders.shutdownNow();
    awaited.forEach(answer -> answer.cancel(true));
  }

  private static ThreadFactory daemons(String name) {
    return work -> {
      Thread thread = new Thread(work, name);
      thread.setDaemon(true);
      return thread;
    };
  }
}
