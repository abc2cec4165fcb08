package idmint

import (
	"errors"
	"log/slog"
	"time"
)

const (
	// A program that ends wastes what it holds, so a range is at most this many times the recent demand.
	wasteFactor = 20
	// How long a refusal is repeated before the nodes are asked again.
	refusalLife = 500 * time.Millisecond
)

// isDue reports whether the tag needs a refill. Call it with mu held and current recalled.
func (t *Tag) isDue() bool {
	return t.queued < max(t.low, t.wanted) && !t.nodes.isClosed()
}

func (t *Tag) refillIfDue() {
	if t.refill == nil && t.isDue() && !time.Now().Before(t.refusedUntil) {
		t.beginRefill()
	}
}

func (t *Tag) beginRefill() {
	windows := float64(t.nodes.BufferWindow) / float64(max(time.Since(t.plannedAt), time.Millisecond))
	byDemand := int64(float64(t.used) * min(windows, wasteFactor))
	size := min(max(byDemand, int64(t.nodes.Step), t.wanted-t.queued), maxRange)
	t.plannedAt, t.used = time.Now(), 0
	t.refill = newCall(t.nodes, rangeRequest(t.name, size))
	go t.fetch(t.refill, size)
}

// fetch asks round after round, for as long as the range is needed.
func (t *Tag) fetch(refill *call[idRange], size int64) {
	for isFirst := true; ; isFirst = false {
		ids, err := refill.round(t.nodes.open)
		if err != errNoAnswer {
			t.change(func() { t.endRefill(size, ids, err) })
			return
		}
		if isFirst && !t.nodes.isClosed() {
			slog.Warn("idmint: a refill has failed", "tag", t.name, "error", refill.unavailable(t.nodes.open))
		}
		// The waiting callers see whether they can still hope for it.
		t.change(func() {})
		refill.waitForNextRound(t.nodes.open)
		var isDue bool
		t.change(func() {
			if isDue = t.isDue(); !isDue {
				t.refill = nil
			}
		})
		if !isDue {
			return
		}
	}
}

// change runs edit with all IDs in the queue, and wakes the waiting callers.
func (t *Tag) change(edit func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recall()
	edit()
	close(t.changed)
	t.changed = make(chan struct{})
}

func (t *Tag) endRefill(size int64, ids idRange, refusal error) {
	t.refill = nil
	if refusal != nil {
		if errors.Is(refusal, ErrUnknownTag) || errors.Is(refusal, ErrTagRetired) {
			t.ranges, t.queued = nil, 0
		}
		t.low = t.queued / 2
		t.refusal, t.refusedUntil = refusal, time.Now().Add(refusalLife)
		return
	}
	if t.nodes.isClosed() {
		return
	}
	t.ranges = append(t.ranges, ids)
	t.queued += ids.count
	// A node may give fewer IDs than were asked for.
	full := min(size, t.queued)
	t.low = full - full/10
	t.refillIfDue()
}
