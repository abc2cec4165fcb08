//! Reserving a tag's segments from a node's lanes: a read, a plan, and one compare-and-set.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Counter, Reserving, stored};
use crate::background::backoff;
use crate::lane::{Grants, Lane};
use crate::number::{Numbering, Period};
use crate::run::Run;
use crate::segment::{Failure, Grant, Order, Pace, Source};
use crate::store::{Retry, StoreError, StoreResult, TagRow};
use crate::tag::{self, Definition, ReserveRules};
use crate::text::quoted;
use crate::{Error, ErrorKind, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// While every lane is down, how often to look whether one is back.
const LANE_POLL: Duration = Duration::from_millis(200);
/// After this many failures, a refill has to queue for one of the few permits to try again.
const FREE_ATTEMPTS: u32 = 2;

/// A node's lanes, as the source of the ranges of one counter.
pub(crate) struct Reserver {
    pub(super) name: Arc<str>,
    shared: Arc<Reserving>,
    /// The revision of the tag that this node knows. A lane with an older copy is not used.
    pub(super) revision: AtomicI64,
    /// The offset of the lane that gave the last range.
    last_lane: AtomicI64,
    /// Boxed, so that a plain tag does not pay for it.
    numbers: Option<Box<Numbers>>,
}

/// What only a counter of business numbers has.
struct Numbers {
    /// How this node prints them. No range is taken from a tag that says otherwise.
    numbering: Arc<Numbering>,
    period: Option<Period>,
    /// How large the first range should be, before there is any demand to go by.
    expected: AtomicU64,
}

/// Decides how many IDs to take, given the tag's rules and how many are left.
type Sizing<'a> = &'a (dyn Fn(&ReserveRules, u64) -> Result<u64, Failure> + Sync);

/// The inner error is the tag's own answer. The outer one leaves open whether the range was reserved,
/// so that range is never used.
type Attempt = StoreResult<Result<Grant, Failure>>;

impl Reserver {
    /// `numbering` is `None` for a plain tag, and `period` for a tag without `reset`.
    pub fn new(
        name: &Arc<str>,
        numbering: Option<Arc<Numbering>>,
        period: Option<Period>,
        shared: &Arc<Reserving>,
    ) -> Self {
        let numbers = |numbering| Numbers {
            numbering,
            period,
            expected: AtomicU64::new(0),
        };
        Self {
            name: name.clone(),
            revision: AtomicI64::new(0),
            last_lane: AtomicI64::new(shared.lanes.first.share.offset),
            numbers: numbering.map(numbers).map(Box::new),
            shared: shared.clone(),
        }
    }

    pub(super) fn numbering(&self) -> Option<&Arc<Numbering>> {
        self.numbers.as_ref().map(|numbers| &numbers.numbering)
    }

    #[inline]
    pub(super) fn period(&self) -> Option<Period> {
        self.numbers.as_ref()?.period
    }

    /// Makes the first range of a period at least this large.
    pub(super) fn expect(&self, count: u64) {
        if let Some(numbers) = &self.numbers {
            numbers.expected.store(count, Relaxed);
        }
    }

    /// Reserves exactly `count` IDs from the first lane, for a process that keeps no buffer.
    pub async fn exactly(self, count: u64) -> Result<Run> {
        let size = |rules: &ReserveRules, left| {
            if left < count {
                return Err(Failure::Refused(self.exhausted(rules, left)));
            }
            Ok(count)
        };
        match self.reserve(&self.shared.lanes.first, 0, &size).await? {
            Ok(grant) => Ok(grant.run),
            Err(Failure::Refused(error)) => Err(error),
            Err(_) => unreachable!("neither the rules nor this sizing fail in another way"),
        }
    }

    /// Takes a range above `above`.
    async fn reserve(&self, lane: &Lane, above: i64, size: Sizing<'_>) -> Attempt {
        lane.grant(|grants| Box::pin(self.race(lane, grants, above, size)))
            .await
    }

    /// Reads, plans and writes, until no other node gets in between.
    async fn race(
        &self,
        lane: &Lane,
        grants: &Grants<'_>,
        above: i64,
        size: Sizing<'_>,
    ) -> Attempt {
        let began = Instant::now();
        let mut retry = Retry::default();
        loop {
            let (counter, rules) = match self.read(lane, above).await? {
                Ok(found) => found,
                Err(refusal) => return Ok(Err(Failure::Refused(refusal))),
            };
            // Above this node's last ID too, so that its IDs rise from one lane to another.
            let free = counter.free(self.period(), above, lane.share);
            let run = match size(&rules, free.count) {
                Ok(count) => free.slice(0, count),
                Err(failure) => return Ok(Err(failure)),
            };
            let reservation = counter.plan_reserve(self.period(), run);
            if counter.row.companion.is_none() {
                tag::adopt(&*lane.store, &self.name).await?;
            } else if reservation.write(grants).await? {
                self.log(lane, run, began);
                let step = rules.step;
                return Ok(Ok(Grant { run, step }));
            }
            retry.pause().await?;
        }
    }

    /// The stored counter and the tag's rules, or why the tag gives nothing.
    async fn read(&self, lane: &Lane, above: i64) -> StoreResult<Result<(Counter, ReserveRules)>> {
        let store = &*lane.store;
        let row = stored::read_tag_after_skips(store, &self.name, &self.shared.clock).await?;
        if !lane.is_first && !self.is_copied(&row) {
            let reason = "this lane has not copied the tag yet";
            return Err(StoreError::Unavailable(reason.into()));
        }
        let rules = self.rules(&row);
        let counter = match Definition::of(&self.name, row.companion.as_ref()) {
            Ok(tag) => stored::read(store, row, tag, self.period()).await?,
            Err(_) => None,
        };
        // Before the rules are applied, since a tag that has vanished is evidence too.
        let is_same_lane = self.last_lane.load(Relaxed) == lane.share.offset;
        let next = counter.as_ref().map(|counter| counter.next(self.period()));
        // With a witness, only the loss of both sides leads here. The range then begins at `above`.
        if is_same_lane && !lane.is_witnessed() && next.is_some_and(|next| next <= above) {
            const CAUSE: &str = "a counter is below an ID that it had given out";
            lane.guard.suspect(CAUSE);
            return Err(StoreError::Unavailable(CAUSE.into()));
        }
        Ok(rules.map(|rules| (counter.expect("a segment tag has a counter"), rules)))
    }

    /// The tag's rules, if it is still the tag that this node knows.
    fn rules(&self, row: &TagRow) -> Result<ReserveRules> {
        let rules = ReserveRules::of(row)?;
        if rules.numbering.as_ref() == self.numbering() {
            return Ok(rules);
        }
        let fault = "the store has lost it, and it has been registered again with other numbers";
        Err(tag::invalid(&self.name, fault.into()))
    }

    /// Whether a lane's copy of the tag is whole, and as new as this node's.
    fn is_copied(&self, row: &TagRow) -> bool {
        let copied = row.companion.as_ref().map(|companion| companion.revision);
        let ours = self.revision.load(Relaxed);
        match self.numbers {
            None => row.leaf.is_some() && copied >= Some(ours),
            // A copy stays at revision 0 until its counter has been copied too.
            Some(_) => copied >= Some(ours.max(1)),
        }
    }

    /// How many IDs to take for a buffer's order, when `left` are left.
    fn size(&self, order: &Order, rules: &ReserveRules, left: u64) -> Result<u64, Failure> {
        if left == 0 {
            return Err(Failure::Refused(self.exhausted(rules, 0)));
        }
        if !order.is_within(left) {
            return Err(Failure::TooFew(left, self.exhausted(rules, left)));
        }
        let expected = match &self.numbers {
            Some(numbers) if order.above == 0 => numbers.expected.load(Relaxed),
            _ => 0,
        };
        let by_demand = order.size(rules.step, rules.max_step);
        Ok(by_demand.max(expected.min(rules.max_step)).min(left))
    }

    pub(super) fn log(&self, lane: &Lane, run: Run, began: Instant) {
        tracing::info!(
            tag = &*self.name,
            start = run.start,
            end = run.at(run.count - 1) + 1,
            took_ms = began.elapsed().as_millis() as u64,
            lane = lane.offset(),
            period = self.period(),
            "reserved a segment"
        );
    }

    fn exhausted(&self, rules: &ReserveRules, left: u64) -> Error {
        let name = quoted(&self.name);
        let limit = rules.limit;
        let remedy = match &rules.numbering {
            Some(numbering) if limit >= numbering.capacity() => match numbering.style.reset {
                Some(reset) => format!(
                    "its width has no more numbers until the next {}",
                    reset.name()
                ),
                None => "its width has no more numbers, so use a new tag whose format sets its numbers apart".into(),
            },
            _ => "raise the limit".into(),
        };
        ErrorKind::Exhausted.with(match left {
            0 => format!("the tag {name} has reached its limit of {limit}; {remedy}"),
            _ => format!("the tag {name} has only {left} IDs left under its limit of {limit}"),
        })
    }
}

impl Source for Reserver {
    fn pace(&self) -> &Pace {
        &self.shared.pace
    }

    async fn fetch(&self, order: &Order, failures: u32) -> Result<Grant, Failure> {
        let shared = &*self.shared;
        let lanes = &shared.lanes;
        // The first lane that is up, and after each failure the next.
        let turn = failures as usize % lanes.usable().count().max(1);
        let lane = lanes.usable().nth(turn).unwrap_or(&lanes.first);
        let size = |rules: &ReserveRules, left| self.size(order, rules, left);
        let attempt = async {
            let _permit = match failures {
                ..FREE_ATTEMPTS => None,
                _ => Some(shared.retries.acquire().await),
            };
            // Boxed, so that the tasks that wait out an outage stay small.
            Box::pin(self.reserve(lane, order.above, &size)).await
        };
        let began = Instant::now();
        match lane.health.unless_down(attempt).await {
            Ok(Ok(answer)) => answer.inspect(|_| {
                self.last_lane.store(lane.share.offset, Relaxed);
                shared.refills.observe(began.elapsed().as_secs_f64());
            }),
            // No retry mends these, and there is no other lane to try. The next caller asks again.
            Ok(Err(error @ (StoreError::Unfit(_) | StoreError::Denied(_))))
                if lanes.others.is_empty() =>
            {
                shared.failed_refills.inc();
                tracing::error!(tag = &*self.name, %error, "a refill was refused");
                Err(Failure::Refused(error.into()))
            }
            Ok(Err(error)) => {
                shared.failed_refills.inc();
                tracing::warn!(tag = &*self.name, %error, "a refill failed and will be tried again");
                Err(Failure::Retry)
            }
            Err(_) if lanes.usable().next().is_some() => Err(Failure::Retry),
            Err(outage) => Err(Failure::Down(outage)),
        }
    }

    async fn pause(&self, failures: u32, down: bool) -> bool {
        let lanes = &self.shared.lanes;
        let pause = sleep(backoff(failures, FIRST_PAUSE, LONGEST_PAUSE));
        if lanes.others.is_empty() && down {
            lanes.first.health.until_up().await;
        } else if lanes.others.is_empty() {
            // An outage cuts the pause short, so that the next attempt tells the waiting callers.
            let _ = lanes.first.health.unless_down(pause).await;
        } else if down {
            while lanes.usable().next().is_none() {
                sleep(LANE_POLL).await;
            }
        } else {
            pause.await;
        }
        down
    }

    fn waited(&self, time: Duration) {
        self.shared.waits.observe(time.as_secs_f64());
    }

    fn late(&self) -> Error {
        ErrorKind::StoreUnavailable.with(format!(
            "the store gave the tag {} no segment within {:?}; see this node's log",
            quoted(&self.name),
            self.shared.pace.timeout
        ))
    }
}
