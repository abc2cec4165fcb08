package io.github.idmint;

import java.util.concurrent.atomic.AtomicLongFieldUpdater;

/** A range that threads take from with no lock. */
@SuppressWarnings("checkstyle:MultipleVariableDeclarations")
final class Segment {
  /** What {@link #take} gives once the segment is empty. No ID is 0. */
  static final long NONE = 0;

  static final Segment EMPTY = new Segment(new Range(1, 0, 1));

  private static final AtomicLongFieldUpdater<Counter> TAKEN =
      AtomicLongFieldUpdater.newUpdater(Counter.class, "taken");

  private final long start;
  private final long count;
  private final long stride;
  private final Counter counter = new PaddedCounter();

  /**
   * Each add takes the counter's cache line away from other cores, so it shares that with nothing.
   * The JVM lays out a superclass's fields first.
   */
  private static class Padding {
    long before1, before2, before3, before4, before5, before6, before7, before8;
  }

  private static class Counter extends Padding {
    /** The next index to hand out. It passes the count when callers find the segment empty. */
    volatile long taken;
  }

  private static final class PaddedCounter extends Counter {
    long after1, after2, after3, after4, after5, after6, after7, after8;
  }

  Segment(Range range) {
    start = range.start;
    count = range.count;
    stride = range.stride;
  }

  long take() {
    long index = TAKEN.getAndIncrement(counter);
    return index < count ? start + index * stride : NONE;
  }

  /** How many IDs are left now. It can only shrink. */
  long left() {
    return Math.max(0, count - counter.taken);
  }

  /** Takes all that is left, or null. A thread that still holds the segment then finds it empty. */
  Range drain() {
    long taken = TAKEN.getAndSet(counter, count);
    return taken < count ? new Range(start, count, stride).after(taken) : null;
  }
}
