//! How large the next reservation should be.
//!
//! Demand is sampled only when a refill is planned, so an idle tag needs no timer.

use std::time::Duration;

use tokio::time::Instant;

/// A crash wastes what a node holds. It holds at most this many times its recent demand.
const WASTE_FACTOR: u64 = 20;

#[derive(Debug, Clone, Copy)]
struct Sample {
    at: Instant,
    asked: u64,
}

impl Sample {
    /// The IDs asked for since this sample, and the same scaled to last `window`.
    fn since(&self, now: Sample, window: Duration) -> (u64, u64) {
        let asked = now.asked.saturating_sub(self.asked);
        let elapsed = now.at.saturating_duration_since(self.at).as_secs_f64();
        let scaled = asked as f64 * window.as_secs_f64() / elapsed.max(0.001);
        (asked, scaled as u64)
    }
}

/// Three samples of the total that has been asked of a tag.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Meter {
    /// These two move up every half window, so that together they cover about the last one.
    older: Sample,
    newer: Sample,
    /// From the last refill. It shows a burst at once.
    latest: Sample,
}

impl Meter {
    pub fn new(now: Instant) -> Self {
        let first = Sample { at: now, asked: 0 };
        Self {
            older: first,
            newer: first,
            latest: first,
        }
    }

    /// The demand at `now`, given the total `asked` so far and what callers are `waiting` for.
    pub fn sample(&mut self, now: Instant, asked: u64, waiting: u64, window: Duration) -> Demand {
        let sample = Sample { at: now, asked };
        let within_window = |from: Sample| {
            let (asked, scaled) = from.since(sample, window);
            asked.min(scaled)
        };
        let recent = [self.older, self.newer, self.latest].map(within_window);
        let recent = recent
            .into_iter()
            .max()
            .unwrap_or(0)
            .saturating_add(waiting);
        let per_window = self.latest.since(sample, window).1.max(recent);
        if now.saturating_duration_since(self.newer.at) >= window / 2 {
            self.older = std::mem::replace(&mut self.newer, sample);
        }
        self.latest = sample;
        Demand {
            recent,
            per_window,
            waiting,
        }
    }

    /// IDs a second since the last refill, or since the start of the window if that is more.
    pub fn rate(&self, now: Instant, asked: u64) -> f64 {
        let per_second = |from: Sample| {
            let elapsed = now.saturating_duration_since(from.at).as_secs_f64();
            asked.saturating_sub(from.asked) as f64 / elapsed.max(1.0)
        };
        per_second(self.latest).max(per_second(self.older))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Demand {
    /// The IDs asked for in the last window, waiting callers included.
    recent: u64,
    /// What one window needs at the latest rate.
    per_window: u64,
    waiting: u64,
}

impl Demand {
    /// The most that a node should hold.
    pub fn cap(&self, step: u64) -> u64 {
        let by_demand = self.recent.saturating_mul(WASTE_FACTOR);
        by_demand.max(step.saturating_mul(2))
    }

    /// The size of a reservation on top of the `held` IDs. Waiting callers get theirs whole.
    pub fn size(&self, held: u64, step: u64, max_step: u64) -> u64 {
        let room = self.cap(step).saturating_sub(held);
        let size = self.per_window.min(room).min(max_step).max(step);
        size.max(self.waiting)
    }
}
