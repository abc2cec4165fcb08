package idmint

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Two cache lines, which some processors fetch together.
const paddingBytes = 128

// A segment is a range that goroutines take from with no lock.
type segment struct {
	idRange
	// Each add takes the counter's cache line away from other cores, so it shares that with nothing.
	_ [paddingBytes]byte
	// taken is the next index to hand out. It passes count when callers find the segment empty.
	taken atomic.Int64
	_     [paddingBytes]byte
}

var emptySegment = &segment{}

// Tag is a client's buffer of one segment tag. Goroutines may share it.
//
// Its IDs rise, also across goroutines, for as long as the client stays with one node.
type Tag struct {
	// IDs are handed out in the order in which they arrived. Only the oldest are in current, and they are
	// recalled from there before any later ID is handed out.
	current atomic.Pointer[segment]
	name    string
	nodes   *nodes

	// mu guards all that follows, and the replacing of current.
	mu sync.Mutex
	// ranges is what comes after current, oldest first, and queued is how many IDs that is.
	ranges []idRange
	queued int64
	// wanted is how many IDs the waiting callers want. They wait for changed to be closed.
	wanted  int64
	changed chan struct{}
	// A refill is due once fewer IDs than low are held.
	low    int64
	refill *call[idRange]
	// plannedAt is when the last refill began, and used is how many IDs have left the queue since.
	plannedAt    time.Time
	used         int64
	refusal      error
	refusedUntil time.Time
}

func newTag(name string, n *nodes) *Tag {
	t := &Tag{name: name, nodes: n, changed: make(chan struct{}), plannedAt: time.Now()}
	t.current.Store(emptySegment)
	return t
}

// Next gives the tag's next ID, for one atomic add. It waits, and heeds ctx, only if the buffer is empty.
func (t *Tag) Next(ctx context.Context) (int64, error) {
	s := t.current.Load()
	if index := s.taken.Add(1) - 1; index < s.count {
		return s.start + index*s.stride, nil
	}
	return only(t.Batch(ctx, 1))
}

// Batch gives exactly count IDs, from 1 to 10,000,000, or an error and none.
func (t *Tag) Batch(ctx context.Context, count int) ([]int64, error) {
	if err := cmp.Or(checkName("tag", t.name), checkCount(count, maxRange)); err != nil {
		return nil, err
	}
	parts, err := t.take(ctx, int64(count))
	if err != nil {
		return nil, err
	}
	ids := make([]int64, 0, count)
	for _, part := range parts {
		for index := range part.count {
			ids = append(ids, part.start+index*part.stride)
		}
	}
	return ids, nil
}

func (t *Tag) take(ctx context.Context, count int64) ([]idRange, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if parts := t.takeNow(count); parts != nil {
		return parts, nil
	}
	ctx, release := t.nodes.limit(ctx)
	defer release()
	for {
		if t.nodes.isClosed() {
			return nil, errClosed()
		}
		if time.Now().Before(t.refusedUntil) {
			return nil, t.refusal
		}
		t.wanted += count
		if t.refill == nil {
			t.beginRefill()
		}
		refill, changed := t.refill, t.changed
		canWait := !refill.isHopeless(ctx)
		if canWait {
			t.mu.Unlock()
			select {
			case <-changed:
			case <-ctx.Done():
			}
			t.mu.Lock()
		}
		t.wanted -= count
		if parts := t.takeNow(count); parts != nil {
			return parts, nil
		}
		if !canWait || ctx.Err() != nil {
			return nil, refill.unavailable(ctx)
		}
	}
}

// takeNow gives nil if too few IDs are held.
func (t *Tag) takeNow(count int64) (parts []idRange) {
	t.recall()
	if t.queued < count {
		return nil
	}
	for count > 0 {
		part := t.pop(count)
		parts = append(parts, part)
		count -= part.count
	}
	t.refillIfDue()
	t.publish()
	return parts
}

func (t *Tag) pop(most int64) (part idRange) {
	part, t.ranges[0] = t.ranges[0].cut(most)
	if t.ranges[0].count == 0 {
		t.ranges = t.ranges[1:]
	}
	t.queued -= part.count
	t.used += part.count
	return part
}

// publish fills current, but only up to where a refill is due, so that a caller will begin it.
func (t *Tag) publish() {
	count := t.queued
	if t.queued >= t.low {
		count -= t.low
	}
	if count > 0 {
		t.current.Store(&segment{idRange: t.pop(count)})
	}
}

// recall puts what is left of current back in the queue. A goroutine that still holds it finds it empty.
func (t *Tag) recall() {
	s := t.current.Swap(emptySegment)
	if _, left := s.cut(s.taken.Swap(s.count)); left.count > 0 {
		t.ranges = append([]idRange{left}, t.ranges...)
		t.queued += left.count
		t.used -= left.count
	}
}

// clear wastes all that is held.
func (t *Tag) clear() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recall()
	t.ranges, t.queued = nil, 0
}
