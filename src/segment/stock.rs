//! What one tag holds, who waits for more, and when to refill. No I/O and no clock.
//!
//! IDs are issued in rising order, for three reasons. Ranges arrive one at a time, each above the
//! last. Only the oldest range is published to the lock-free path. And a published segment is
//! drained before any later ID is issued.

use std::collections::VecDeque;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::current::Segment;
use super::demand::{Demand, Meter};
use super::sync::{ArcSwap, Mutex};
use crate::run::Run;
use crate::{Error, ErrorKind, Result};

const MAX_WAITERS: usize = 20_000;
/// How long a refusal is repeated before the source is asked again.
const REFUSAL_LIFE: Duration = Duration::from_millis(500);

/// How many IDs a caller asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Want {
    Exactly(u64),
    /// One run of at most this many. It waits only if nothing is held.
    UpTo(u64),
    /// One run of exactly this many. The shorter runs before it are wasted.
    Block(u64),
}

impl Want {
    /// Waits until something is held, and takes none of it.
    pub const NOTHING: Self = Self::UpTo(0);
    fn least(self) -> u64 {
        match self {
            Self::Exactly(count) | Self::Block(count) => count,
            Self::UpTo(_) => 1,
        }
    }

    fn most(self) -> u64 {
        let (Self::Exactly(count) | Self::UpTo(count) | Self::Block(count)) = self;
        count
    }
}

/// The way back to a waiting caller.
pub(crate) trait Reply {
    fn is_gone(&self) -> bool;
    fn send(self, answer: Result<Vec<Run>>);
}

/// A request for the next range.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Order {
    demand: Demand,
    held: u64,
    /// The least that would satisfy the most demanding of the waiting callers.
    largest_wait: u64,
    generation: u64,
    /// The highest ID that this buffer has ever received.
    pub above: i64,
}

impl Order {
    pub fn size(&self, step: u64, max_step: u64) -> u64 {
        self.demand.size(self.held, step, max_step)
    }

    /// Whether `left` more IDs would be enough for each waiting caller, taken alone.
    pub fn is_within(&self, left: u64) -> bool {
        self.largest_wait <= self.held.saturating_add(left)
    }
}

/// A range that is this buffer's alone. `step` is the smallest size that its source gives.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Grant {
    pub run: Run,
    pub step: u64,
}

/// What a node has been given of a tag: the highest ID, and the size and step of its last range.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct HighWater {
    pub highest: i64,
    pub size: u64,
    pub step: Option<u64>,
}

/// A buffer's content, for operators.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Level {
    pub current: Run,
    /// How many IDs `current` had when it became current.
    pub current_size: u64,
    /// How many IDs are held behind `current`.
    pub next: u64,
    pub per_second: f64,
}

impl Level {
    /// How long the buffer lasts at the present rate, or `None` while nobody asks for IDs.
    pub fn seconds_left(&self) -> Option<f64> {
        match self.current.count + self.next {
            0 => Some(0.0),
            held => Some(held as f64 / self.per_second).filter(|left| left.is_finite()),
        }
    }
}

struct Waiter<W> {
    want: Want,
    reply: W,
}

/// An error that callers get at once, instead of waiting.
struct Refusal {
    error: Error,
    /// When it ends. `None` means that it lasts until a refill succeeds.
    until: Option<Instant>,
}

pub(crate) struct Stock<W> {
    pub current: ArcSwap<Segment>,
    state: Mutex<State<W>>,
}

struct State<W> {
    /// The ranges after `current`, oldest first. None is empty.
    queue: VecDeque<Run>,
    waiters: VecDeque<Waiter<W>>,
    /// Whether the refill task exists. Whoever sets this starts it.
    refilling: bool,
    /// A refill is due once fewer IDs than this are held.
    refill_below: u64,
    refusal: Option<Refusal>,
    floor: i64,
    limit: i64,
    /// Counts the changes to `floor` and `limit`.
    generation: u64,
    high_water: HighWater,
    current_size: u64,
    /// IDs asked for, apart from those taken from `current`.
    asked: u64,
    meter: Option<Meter>,
}

impl<W: Reply> Stock<W> {
    pub fn new() -> Self {
        Self {
            current: ArcSwap::from_pointee(Segment::empty()),
            state: Mutex::new(State {
                queue: VecDeque::new(),
                waiters: VecDeque::new(),
                refilling: false,
                refill_below: 0,
                refusal: None,
                floor: 1,
                limit: i64::MAX,
                generation: 0,
                high_water: HighWater::default(),
                current_size: 0,
                asked: 0,
                meter: None,
            }),
        }
    }

    /// Whether the caller must start the refill task. Ask after [`Self::take`], and whenever
    /// [`Segment::take_one`] says so.
    #[must_use]
    pub fn claim_refill(&self) -> bool {
        let mut state = self.lock();
        let start = !state.refilling && self.is_due(&state);
        state.refilling |= start;
        start
    }

    /// Claims the refill of a stock that has never had one, and says what to fetch. The caller must
    /// start the refill task afterwards.
    pub fn claim_first_refill(&self, now: Instant, window: Duration) -> Option<Order> {
        let mut state = self.lock();
        if state.refilling || state.meter.is_some() {
            return None;
        }
        state.refilling = true;
        Some(Order {
            demand: state
                .meter
                .insert(Meter::new(now))
                .sample(now, 0, 0, window),
            held: 0,
            largest_wait: 0,
            generation: state.generation,
            above: state.high_water.highest,
        })
    }

    /// The answer now, or `None` if `reply` will get it.
    pub fn take(
        &self,
        want: Want,
        now: Instant,
        reply: impl FnOnce() -> W,
    ) -> Option<Result<Vec<Run>>> {
        let mut state = self.lock();
        // Each caller that finds the segment empty comes here. An earlier one may have replaced it.
        if want.most() > 0
            && let Some(run) = self.current.load().take_all(want.most())
        {
            return Some(Ok(vec![run]));
        }
        if self.held(&state) >= want.least()
            && let Some(runs) = self.edit(&mut state, |state| state.serve(want))
        {
            return Some(Ok(runs));
        }
        if let Some(Refusal { error, until }) = &state.refusal
            && until.is_none_or(|until| now < until)
        {
            return Some(Err(error.clone()));
        }
        if state.waiters.len() >= MAX_WAITERS {
            let detail = format!("{MAX_WAITERS} callers are waiting for this tag's next segment");
            return Some(Err(ErrorKind::Overloaded.with(detail)));
        }
        let reply = reply();
        state.waiters.push_back(Waiter { want, reply });
        None
    }

    /// What the refill task should fetch. `None` ends the task.
    pub fn plan(&self, now: Instant, window: Duration) -> Option<Order> {
        let mut state = self.lock();
        state.waiters.retain(|waiter| !waiter.reply.is_gone());
        if self.is_due(&state) {
            let held = self.held(&state);
            let asked = self.asked(&state);
            let waiting = state.waiters.iter().map(|waiter| waiter.want.most());
            // What is held is of no use to a caller who waits for a block.
            let wants_block = state
                .waiters
                .iter()
                .any(|waiter| matches!(waiter.want, Want::Block(_)));
            let waiting = waiting.fold(if wants_block { held } else { 0 }, u64::saturating_add);
            let meter = state.meter.get_or_insert_with(|| Meter::new(now));
            let demand = meter.sample(now, asked, waiting, window);
            let step = state.high_water.step.unwrap_or(1);
            if !state.waiters.is_empty() || held.saturating_add(step) <= demand.cap(step) {
                let least_needs = state.waiters.iter().map(|waiter| waiter.want.least());
                return Some(Order {
                    demand,
                    held,
                    largest_wait: least_needs.max().unwrap_or(0),
                    generation: state.generation,
                    above: state.high_water.highest,
                });
            }
            // Demand has fallen, and even one step more would be too much to lose.
            self.edit(&mut state, |state| {
                state.refill_below = state.queued().div_ceil(2);
            });
        }
        state.refilling = false;
        state.refusal.take_if(|refusal| refusal.until.is_none());
        state.waiters.shrink_to_fit();
        None
    }

    /// Adds the range that `order` brought, and answers the waiting callers that it is enough for.
    pub fn deliver(&self, order: &Order, grant: Grant) {
        self.edit(&mut self.lock(), |state| {
            // The source has applied the tag's limit, and may know a newer one than ours. Apply
            // ours only if it changed while the order was out.
            let stale = order.generation != state.generation;
            let limit = if stale { state.limit } else { i64::MAX };
            let run = grant.run.within(state.floor, limit);
            state.high_water = HighWater {
                highest: state.high_water.highest.max(grant.run.last().unwrap_or(0)),
                size: grant.run.count,
                step: Some(grant.step),
            };
            state.refusal = None;
            // The next refill is due once a tenth of this range is used.
            state.refill_below = (run.count - run.count / 10).max(1);
            state.push(run);
            for waiter in std::mem::take(&mut state.waiters) {
                if waiter.reply.is_gone() {
                    continue;
                }
                match state.serve(waiter.want) {
                    Some(runs) => waiter.reply.send(Ok(runs)),
                    None => state.waiters.push_back(waiter),
                }
            }
        });
    }

    /// The source will give no more for now. What is held stays, unless the tag is gone.
    pub fn refuse(&self, order: &Order, error: Error, now: Instant) {
        self.edit(&mut self.lock(), |state| {
            // The tag has changed since, so the source must be asked again.
            if order.generation != state.generation {
                return;
            }
            if matches!(error.kind(), ErrorKind::UnknownTag | ErrorKind::TagRetired) {
                state.queue.clear();
            }
            state.refill_below = 0;
            state.fail(error, Some(now + REFUSAL_LIFE));
        });
    }

    /// Fails only the callers for whom the source's last `left` IDs would not be enough.
    pub fn turn_away(&self, order: &Order, left: u64, error: &Error) {
        let mut state = self.lock();
        for waiter in std::mem::take(&mut state.waiters) {
            if waiter.want.least() <= order.held.saturating_add(left) {
                state.waiters.push_back(waiter);
            } else {
                waiter.reply.send(Err(error.clone()));
            }
        }
    }

    /// The source is down. Callers fail at once until a refill succeeds or [`Self::resume`] runs.
    pub fn stall(&self, error: Error) {
        self.lock().fail(error, None);
    }

    /// A caller's deadline has passed. Later callers fail at once, until the refill succeeds.
    pub fn give_up(&self, error: Error) {
        let mut state = self.lock();
        if state.refilling {
            state.refusal = Some(Refusal { error, until: None });
        }
    }

    /// Ends any refusal, so that callers wait for the refill again.
    pub fn resume(&self) {
        self.lock().refusal = None;
    }

    /// Drops every ID outside `floor..=limit`, also from a range that is on its way.
    pub fn restrict(&self, floor: i64, limit: i64) {
        self.edit(&mut self.lock(), |state| {
            state.floor = floor;
            state.limit = limit;
            state.generation += 1;
            for run in std::mem::take(&mut state.queue) {
                state.push(run.within(floor, limit));
            }
            // A change may have lifted a refusal, so the next caller tries again.
            let lifted = state.refusal.take_if(|refusal| refusal.until.is_some());
            if lifted.is_some() {
                state.refill_below = state.queued();
            }
        });
    }

    /// Wastes all that is held.
    pub fn clear(&self) {
        self.edit(&mut self.lock(), |state| state.queue.clear());
    }

    pub fn high_water(&self) -> HighWater {
        self.lock().high_water
    }

    /// What the buffer holds, or `None` if it has never been used.
    pub fn level(&self, now: Instant) -> Option<Level> {
        let state = self.lock();
        Some(Level {
            current: self.current.load().left(),
            current_size: state.current_size,
            next: state.queued(),
            per_second: state.meter?.rate(now, self.asked(&state)),
        })
    }

    fn is_due(&self, state: &State<W>) -> bool {
        !state.waiters.is_empty() || self.held(state) < state.refill_below
    }

    fn held(&self, state: &State<W>) -> u64 {
        self.current.load().left().count + state.queued()
    }

    fn asked(&self, state: &State<W>) -> u64 {
        let current = self.current.load();
        state
            .asked
            .saturating_add(current.size() - current.left().count)
    }

    /// Runs `change` with every held ID in the queue, then publishes the oldest range again.
    fn edit<T>(&self, state: &mut State<W>, change: impl FnOnce(&mut State<W>) -> T) -> T {
        let current = self.current.load_full();
        let left = current.drain();
        state.asked = state.asked.saturating_add(current.size() - left.count);
        if left.count > 0 {
            state.queue.push_front(left);
        }
        let output = change(state);
        let refill_at = state.queued().saturating_sub(state.refill_below);
        let oldest = state.queue.pop_front().unwrap_or(Run::EMPTY);
        if oldest.last() != left.last() {
            state.current_size = oldest.count;
        }
        self.current
            .store(Arc::new(Segment::new(oldest, refill_at)));
        output
    }

    fn lock(&self) -> impl std::ops::DerefMut<Target = State<W>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<W: Reply> State<W> {
    fn queued(&self) -> u64 {
        self.queue.iter().map(|run| run.count).sum()
    }

    fn push(&mut self, run: Run) {
        if run.count > 0 {
            self.queue.push_back(run);
        }
    }

    /// Takes from the queue all that `want` needs, or nothing.
    fn serve(&mut self, want: Want) -> Option<Vec<Run>> {
        if self.queued() < want.least() {
            return None;
        }
        if let Want::Block(count) = want {
            let start = self.start_of_block(count)?;
            self.queue.drain(..start);
        }
        self.asked = self.asked.saturating_add(want.most());
        let mut runs: Vec<Run> = Vec::new();
        let mut missing = want.most();
        while missing > 0
            && let Some(oldest) = self.queue.front_mut()
        {
            let part = oldest.slice(0, missing);
            match runs.last_mut() {
                Some(last) if last.is_continued_by(&part) => last.count += part.count,
                Some(_) if matches!(want, Want::UpTo(_)) => break,
                _ => runs.push(part),
            }
            missing -= part.count;
            *oldest = oldest.slice(part.count, u64::MAX);
            if oldest.count == 0 {
                self.queue.pop_front();
            }
        }
        Some(runs)
    }

    /// The place in the queue from which `count` IDs follow each other without a break.
    fn start_of_block(&self, count: u64) -> Option<usize> {
        let (mut start, mut length) = (0, 0);
        for (place, run) in self.queue.iter().enumerate() {
            if place > 0 && !self.queue[place - 1].is_continued_by(run) {
                (start, length) = (place, 0);
            }
            length += run.count;
            if length >= count {
                return Some(start);
            }
        }
        None
    }

    fn fail(&mut self, error: Error, until: Option<Instant>) {
        for waiter in self.waiters.drain(..) {
            waiter.reply.send(Err(error.clone()));
        }
        self.refusal = Some(Refusal { error, until });
    }
}
