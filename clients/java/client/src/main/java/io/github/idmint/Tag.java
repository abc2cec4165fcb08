package io.github.idmint;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.logging.Logger;

/**
 * A client's buffer of one segment tag. Threads may share it.
 *
 * <p>Its IDs rise, also across threads, for as long as the client stays with one node.
 */
public final class Tag {
  /** A program that ends wastes what it holds, so a range is at most this many times the demand. */
  private static final double WASTE_FACTOR = 20;

  /** How long a refusal is repeated before the nodes are asked again. */
  private static final long REFUSAL_NANOS = MILLISECONDS.toNanos(500);

  private static final Logger LOG = Logger.getLogger(Tag.class.getName());

  private final String name;
  private final Nodes nodes;

  /**
   * IDs are handed out in the order in which they arrived. Only the oldest are here, and they are
   * recalled from here before any later ID is handed out.
   */
  private volatile Segment current = Segment.EMPTY;

  /** It guards all that follows. A monitor would pin a virtual thread that waits. */
  private final Lock lock = new ReentrantLock();

  private final Condition changed = lock.newCondition();

  /** What comes after {@code current}, oldest first. */
  private final Deque<Range> ranges = new ArrayDeque<>();

  /** How many IDs {@code ranges} has. */
  private long queued;

  /** How many IDs the waiting callers want. */
  private long wanted;

  /** A refill is due once fewer IDs than this are held. */
  private long low;

  /** The refill that is under way, or null. */
  private Call<Range> refill;

  /** When the last refill began. */
  private long plannedAt = System.nanoTime();

  /** How many IDs have left the queue since then. */
  private long used;

  private RefusedException refusal;
  private long refusedAt;

  Tag(String name, Nodes nodes) {
    this.name = name;
    this.nodes = nodes;
  }

  /** Returns the tag's next ID, for one atomic add. It waits only if the buffer is empty. */
  public long next() {
    long id = current.take();
    return id != Segment.NONE ? id : batch(1)[0];
  }

  /** Returns exactly {@code count} IDs, from 1 to 10,000,000, or throws and takes none. */
  public long[] batch(int count) {
    Request.checkCount(count, Settings.MAX_RANGE);
    long deadline = nodes.deadline();
    lock.lock();
    try {
      for (recall(); queued < count; recall()) {
        awaitRefill(count, deadline);
      }
      long[] ids = new long[count];
      for (int filled = 0; filled < count; ) {
        Range part = pop(count - filled);
        for (long index = 0; index < part.count; index++) {
          ids[filled++] = part.start + index * part.stride;
        }
      }
      refillIfDue();
      publish();
      return ids;
    } finally {
      lock.unlock();
    }
  }

  long held() {
    lock.lock();
    try {
      return queued + current.left();
    } finally {
      lock.unlock();
    }
  }

  /** Wastes all that is held. */
  void clear() {
    change(
        () -> {
          ranges.clear();
          queued = 0;
        });
  }

  /** Waits until something has changed, or throws if the caller cannot get its IDs in time. */
  private void awaitRefill(int count, long deadline) {
    nodes.checkOpen();
    if (isRefused()) {
      throw new RefusedException(refusal.getCode(), refusal.getDetail());
    }
    wanted += count;
    try {
      if (refill == null) {
        beginRefill();
      }
      long left = deadline - System.nanoTime();
      if (refill.restNanos() >= left) {
        throw refill.unavailable();
      }
      changed.awaitNanos(left);
    } catch (InterruptedException e) {
      throw UnavailableException.interrupted();
    } finally {
      wanted -= count;
    }
  }

  private Range pop(long most) {
    Range oldest = ranges.removeFirst();
    if (oldest.count > most) {
      ranges.addFirst(oldest.after(most));
    }
    Range part = oldest.first(most);
    queued -= part.count;
    used += part.count;
    return part;
  }

  /**
   * Fills {@code current}, but only up to where a refill is due, so that a caller will begin it.
   */
  private void publish() {
    long count = queued >= low ? queued - low : queued;
    if (count > 0) {
      current = new Segment(pop(count));
    }
  }

  /** Puts what is left of {@code current} back in the queue. */
  private void recall() {
    Range left = current.drain();
    if (left != null) {
      ranges.addFirst(left);
      queued += left.count;
      used -= left.count;
    }
  }

  /** Runs {@code edit} with all IDs in the queue, and wakes the waiting callers. */
  private void change(Runnable edit) {
    lock.lock();
    try {
      recall();
      edit.run();
      changed.signalAll();
    } finally {
      lock.unlock();
    }
  }

  private boolean isRefused() {
    return refusal != null && System.nanoTime() - refusedAt < REFUSAL_NANOS;
  }

  private boolean isDue() {
    return queued < Math.max(low, wanted);
  }

  private void refillIfDue() {
    if (refill == null && isDue() && !isRefused()) {
      beginRefill();
    }
  }

  private void beginRefill() {
    long now = System.nanoTime();
    double windows = (double) nodes.settings.bufferWindowNanos / Math.max(now - plannedAt, 1);
    long byDemand = (long) (used * Math.min(windows, WASTE_FACTOR));
    long least = Math.max(nodes.settings.step, wanted - queued);
    long size = Math.min(Math.max(byDemand, least), Settings.MAX_RANGE);
    plannedAt = now;
    used = 0;
    Call<Range> call = new Call<>(nodes, Request.range(name, size));
    nodes.refillAfter(0, () -> fetch(call, size, true));
    refill = call;
  }

  /** One round of a refill. */
  private void fetch(Call<Range> call, long size, boolean isFirst) {
    Range range = null;
    try {
      range = call.round(System.nanoTime() + Long.MAX_VALUE / 2);
    } catch (RefusedException e) {
      change(() -> refuse(e));
      return;
    } catch (RuntimeException | OutOfMemoryError e) {
      // Such as a thread that cannot be started. A refill that ended here would never be begun
      // again.
      LOG.fine(e::toString);
    }
    if (range != null) {
      deliver(range, size);
      return;
    }
    if (isFirst && !nodes.isClosed()) {
      LOG.warning("a refill of " + name + " has failed: " + call.unavailable().getMessage());
    }
    // The waiting callers see whether they can still hope for it.
    change(() -> nodes.refillAfter(call.nextPauseNanos(), () -> change(() -> retry(call, size))));
  }

  private void retry(Call<Range> call, long size) {
    if (isDue()) {
      nodes.refillAfter(0, () -> fetch(call, size, false));
    } else {
      refill = null;
    }
  }

  private void deliver(Range range, long size) {
    change(
        () -> {
          refill = null;
          if (!nodes.isClosed()) {
            ranges.addLast(range);
            queued += range.count;
            // A node may give fewer IDs than were asked for.
            long full = Math.min(size, queued);
            low = full - full / 10;
            refillIfDue();
          }
        });
  }

  private void refuse(RefusedException error) {
    refill = null;
    if (error.getCode().equals("unknown_tag") || error.getCode().equals("tag_retired")) {
      clear();
    }
    low = queued / 2;
    refusal = error;
    refusedAt = System.nanoTime();
  }
}
