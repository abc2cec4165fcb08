//! A tag's buffer: its stock, the callers' waits, and the one task that refills it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::current::KeptSegment;
use super::stock::{Grant, HighWater, Level, Order, Reply, Stock, Want};
use crate::background::Background;
use crate::run::Run;
use crate::{Error, ErrorKind, Result};

/// Why a source gave no range.
#[derive(Debug)]
pub(crate) enum Failure {
    /// A definite answer, such as `exhausted`.
    Refused(Error),
    /// The source has only this many IDs left, too few for a caller. It has reserved none of them.
    TooFew(u64, Error),
    /// The source is known to be down, so callers should not wait.
    Down(Error),
    /// This attempt failed, and the next may not.
    Retry,
}

/// The settings that the buffers of one node or client share.
#[derive(Debug, Clone)]
pub(crate) struct Pace {
    pub background: Background,
    /// How long a segment should last.
    pub window: Duration,
    /// How long a caller may wait.
    pub timeout: Duration,
}

/// Where one tag's ranges come from.
pub(crate) trait Source: Send + Sync + 'static {
    /// Whether, once one caller has waited in vain, the others fail at once until a refill succeeds.
    const FAILS_FAST: bool = true;

    fn pace(&self) -> &Pace;

    /// Gets a range that nobody else has. `failures` counts the attempts that have failed in a row.
    fn fetch(
        &self,
        order: &Order,
        failures: u32,
    ) -> impl Future<Output = Result<Grant, Failure>> + Send;

    /// Waits until the next attempt, and returns whether an outage is known to have ended. `down`
    /// says that the last attempt ended in [`Failure::Down`].
    fn pause(&self, failures: u32, down: bool) -> impl Future<Output = bool> + Send;

    /// The error for a caller whose deadline has passed.
    fn late(&self) -> Error;

    /// Called after a caller found the buffer empty, with how long it waited.
    fn waited(&self, _: Duration) {}
}

type ReplySender = oneshot::Sender<Result<Vec<Run>>>;

impl Reply for ReplySender {
    fn is_gone(&self) -> bool {
        self.is_closed()
    }

    fn send(self, answer: Result<Vec<Run>>) {
        // IDs for a caller that has just left are wasted.
        let _ = oneshot::Sender::send(self, answer);
    }
}

/// The segments of one tag that are held in memory. It refills itself from `source`.
pub(crate) struct Buffer<S> {
    stock: Stock<ReplySender>,
    pub source: S,
}

impl<S: Source> Buffer<S> {
    pub fn new(source: S) -> Arc<Self> {
        let stock = Stock::new();
        Arc::new(Self { stock, source })
    }

    /// The current segment, for a handle to keep until it finds it empty.
    pub fn segment(&self) -> KeptSegment {
        KeptSegment::new(self.stock.current.load_full())
    }

    /// One ID with no lock and no wait, unless the current segment is empty.
    #[inline]
    pub fn try_one(self: &Arc<Self>) -> Option<i64> {
        let taken = self.stock.current.load().take_one();
        taken.map(|taken| self.hand_out(taken))
    }

    /// One ID from a segment that this buffer has published.
    #[inline]
    pub fn take_from(self: &Arc<Self>, segment: &KeptSegment) -> Option<i64> {
        segment.take_one().map(|taken| self.hand_out(taken))
    }

    #[inline]
    fn hand_out(self: &Arc<Self>, (id, starts_refill): (i64, bool)) -> i64 {
        if starts_refill {
            self.refill_if_due();
        }
        id
    }

    /// Takes IDs, and waits for a refill if it must. Dropping the future does not cancel that.
    pub async fn take(self: &Arc<Self>, want: Want) -> Result<Vec<Run>> {
        let now = Instant::now();
        let mut receiver = None;
        let answer = self.stock.take(want, now, || {
            let (sender, pending) = oneshot::channel();
            receiver = Some(pending);
            sender
        });
        self.refill_if_due();
        let Some(receiver) = receiver else {
            return answer.expect("a caller who is not queued has an answer");
        };
        let pace = self.source.pace();
        let answer = pace.background.before(now + pace.timeout, receiver).await;
        if want != Want::NOTHING {
            self.source.waited(now.elapsed());
        }
        match answer {
            Some(Ok(answer)) => answer,
            Some(Err(_)) => Err(ErrorKind::StoreUnavailable.with("the buffer is gone")),
            None => {
                let error = self.source.late();
                if S::FAILS_FAST {
                    self.stock.give_up(error.clone());
                }
                Err(error)
            }
        }
    }

    #[cold]
    pub fn refill_if_due(self: &Arc<Self>) {
        if self.stock.claim_refill() {
            self.source.pace().background.spawn(self.clone().refill());
        }
    }

    async fn refill(self: Arc<Self>) {
        let mut failures = 0;
        while let Some(order) = self.stock.plan(Instant::now(), self.source.pace().window) {
            let down = match self.source.fetch(&order, failures).await {
                Ok(grant) => {
                    self.stock.deliver(&order, grant);
                    failures = 0;
                    continue;
                }
                Err(Failure::Refused(error)) => {
                    self.stock.refuse(&order, error, Instant::now());
                    continue;
                }
                Err(Failure::TooFew(left, error)) => {
                    self.stock.turn_away(&order, left, &error);
                    continue;
                }
                Err(Failure::Down(error)) => {
                    self.stock.stall(error);
                    true
                }
                Err(Failure::Retry) => false,
            };
            if self.source.pause(failures, down).await {
                self.stock.resume();
                failures = 0;
            } else {
                failures = failures.saturating_add(1);
            }
        }
    }

    /// Drops every ID outside `floor..=limit`, and refills if that leaves too few.
    pub fn restrict(self: &Arc<Self>, floor: i64, limit: i64) {
        self.stock.restrict(floor, limit);
        self.refill_if_due();
    }

    /// Waits until the buffer holds something, and takes nothing.
    pub async fn warm(self: &Arc<Self>) -> Result<()> {
        self.take(Want::NOTHING).await.map(drop)
    }

    /// Lets the caller fetch the first range, unless the buffer has been asked for IDs.
    pub fn first_refill(self: &Arc<Self>) -> Option<FirstRefill<S>> {
        let window = self.source.pace().window;
        let order = self.stock.claim_first_refill(Instant::now(), window)?;
        let buffer = self.clone();
        Some(FirstRefill { buffer, order })
    }

    pub fn clear(&self) {
        self.stock.clear();
    }

    pub fn high_water(&self) -> HighWater {
        self.stock.high_water()
    }

    pub fn level(&self) -> Option<Level> {
        self.stock.level(Instant::now())
    }
}

/// The right to fetch a buffer's first range. Once it is dropped, the buffer refills itself.
pub(crate) struct FirstRefill<S: Source> {
    pub buffer: Arc<Buffer<S>>,
    pub order: Order,
}

impl<S: Source> FirstRefill<S> {
    pub fn deliver(self, grant: Grant) {
        self.buffer.stock.deliver(&self.order, grant);
    }
}

impl<S: Source> Drop for FirstRefill<S> {
    fn drop(&mut self) {
        let background = &self.buffer.source.pace().background;
        background.spawn(self.buffer.clone().refill());
    }
}
