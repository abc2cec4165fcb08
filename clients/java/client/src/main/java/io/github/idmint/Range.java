package io.github.idmint;

/** The IDs {@code start}, {@code start + stride} and so on, {@code count} in all. */
final class Range {
  final long start;
  final long count;
  final long stride;

  Range(long start, long count, long stride) {
    this.start = start;
    this.count = count;
    this.stride = stride;
  }

  /** The first IDs, so many at most. */
  Range first(long most) {
    return new Range(start, Math.min(count, most), stride);
  }

  /** The IDs after the first {@code skipped}, which must be fewer than all. */
  Range after(long skipped) {
    return new Range(start + skipped * stride, count - skipped, stride);
  }
}
