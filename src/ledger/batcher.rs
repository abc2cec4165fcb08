//! The task that stores the numbers of one tag's waiting callers, with one insert for them all.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::heads::Head;
use super::plan::{self, Placing, Plan};
use super::{Ledger, Numbers, Order, Terms};
use crate::Result;
use crate::background::backoff;
use crate::lane::Grants;
use crate::store::{Batch, Series, StoreError, StoreResult};

/// A batch takes no more orders once it has this many keys.
const KEYS_PER_BATCH: usize = 200;
/// A tag's terms are read again after this long, so that a change to the tag takes effect.
const TERMS_LAST: Duration = Duration::from_secs(1);
/// After it has lost a race, a node reads before each of this many inserts.
const READS_AFTER_A_LOSS: u32 = 16;
const MAX_DOUBTFUL: usize = 500;
/// The pauses after lost races, which keep two nodes from meeting again, and after errors.
const FIRST_PAUSE: Duration = Duration::from_micros(500);
const LONGEST_PAUSE_IN_A_RACE: Duration = Duration::from_millis(8);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// One tag's callers.
pub(super) struct Desk {
    pub waiting: VecDeque<Waiter>,
    /// `None` while it is running.
    pub idle: Option<Batcher>,
}

impl Default for Desk {
    fn default() -> Self {
        Self {
            waiting: VecDeque::new(),
            idle: Some(Batcher::default()),
        }
    }
}

pub(super) struct Waiter {
    order: Order,
    reply: oneshot::Sender<Result<Numbers>>,
    /// The batches that were sent with new numbers for it.
    sent_in: Vec<Batch>,
}

impl Waiter {
    pub fn new(order: Order, reply: oneshot::Sender<Result<Numbers>>) -> Self {
        Self {
            order,
            reply,
            sent_in: Vec::new(),
        }
    }
}

#[derive(Default)]
pub(super) struct Batcher {
    /// With the time from before they were read.
    terms: Option<(Terms, Instant)>,
    /// How many more inserts follow a read, even if every series is in memory.
    reads_owed: u32,
}

/// The answer to each waiter, and the batch that was inserted for them if there was one.
type Answers = (Vec<Result<Numbers>>, Option<Batch>);

impl Batcher {
    /// Runs until nobody waits.
    pub async fn run(mut self, ledger: Arc<Ledger>, tag: Arc<str>) {
        let mut waiters = Vec::new();
        let mut failures = 0;
        loop {
            {
                let mut desks = ledger.desks.lock();
                let desk = desks.get_mut(&tag).expect("no desk is removed");
                fill(&mut waiters, &mut desk.waiting);
                if waiters.is_empty() {
                    desk.idle = Some(self);
                    return;
                }
            }
            let (batcher, batch) = (&mut self, &mut waiters);
            let (ledger, tag) = (&ledger, &tag);
            let outcome = ledger
                .node
                .lane
                .grant(|grants| Box::pin(batcher.attempt(ledger, tag, grants, batch)))
                .await;
            let longest_pause = match outcome {
                Ok(Some((answers, inserted))) => {
                    ledger
                        .doubtful
                        .lock()
                        .retain(|&batch| Some(batch) != inserted);
                    for (waiter, answer) in waiters.drain(..).zip(answers) {
                        let _ = waiter.reply.send(answer);
                    }
                    failures = 0;
                    continue;
                }
                Ok(None) => LONGEST_PAUSE_IN_A_RACE,
                Err(error) if error.is_transient() => LONGEST_PAUSE,
                Err(error) => {
                    for waiter in waiters.drain(..) {
                        let _ = waiter.reply.send(Err(error.clone().into()));
                    }
                    continue;
                }
            };
            // The first loss is usually that of a repeated request, or of a value in memory.
            if failures > 0 {
                self.terms = None;
                sleep(backoff(failures, FIRST_PAUSE, longest_pause)).await;
            }
            self.reads_owed = READS_AFTER_A_LOSS;
            failures += 1;
        }
    }

    /// `None` if another insert got in between, or the basis has changed.
    async fn attempt(
        &mut self,
        ledger: &Ledger,
        tag: &Arc<str>,
        grants: &Grants<'_>,
        waiters: &mut [Waiter],
    ) -> StoreResult<Option<Answers>> {
        let terms = match self
            .terms
            .take()
            .filter(|(_, read_at)| read_at.elapsed() < TERMS_LAST)
        {
            Some(recent) => recent,
            None => {
                let read_at = Instant::now();
                match ledger.read_terms(tag).await? {
                    Ok(terms) => (terms, read_at),
                    Err(refusal) => return Ok(Some((vec![Err(refusal); waiters.len()], None))),
                }
            }
        };
        let (terms, _) = &*self.terms.insert(terms);
        let now_ms = ledger.node.clock.wall_ms();
        let placings: Vec<_> = waiters
            .iter()
            .map(|waiter| plan::place(terms, &waiter.order, now_ms))
            .collect();
        let batch = terms.basis.new_batch(ledger.node.clock.store_ms());

        let mut heads = HashMap::default();
        if self.reads_owed == 0 {
            heads = heads_in_memory(ledger, terms, &placings);
        }
        self.reads_owed = self.reads_owed.saturating_sub(1);
        let (mut plan, answers) = match plan_from_memory(terms, batch, waiters, &placings, &heads) {
            Some(planned) => planned,
            None => plan_from_store(ledger, terms, batch, waiters, placings, heads).await?,
        };
        for (waiter, answer) in waiters.iter_mut().zip(&answers) {
            waiter.sent_in.extend(
                answer
                    .iter()
                    .filter(|(numbers, _)| !numbers.is_replay)
                    .map(|_| batch),
            );
        }
        let has_rows = !plan.rows.is_empty();
        if has_rows && !insert(ledger, terms, grants, &mut plan, batch).await? {
            return Ok(None);
        }
        let answer = |(waiter, answer): (&Waiter, Result<(Numbers, Batch)>)| {
            let (numbers, batch) = answer?;
            Ok(Numbers {
                is_replay: !waiter.sent_in.contains(&batch),
                ..numbers
            })
        };
        Ok(Some((
            waiters.iter().zip(answers).map(answer).collect(),
            has_rows.then_some(batch),
        )))
    }
}

/// Drops the waiters who have left, and adds more as far as a batch has room.
fn fill(waiters: &mut Vec<Waiter>, waiting: &mut VecDeque<Waiter>) {
    waiters.retain(|waiter| !waiter.reply.is_closed());
    let mut keys: usize = waiters.iter().map(|waiter| waiter.order.keys.len()).sum();
    while keys < KEYS_PER_BATCH
        && let Some(waiter) = waiting.pop_front()
    {
        if !waiter.reply.is_closed() {
            keys += waiter.order.keys.len();
            waiters.push(waiter);
        }
    }
}

type Planned<'a> = (Plan<'a>, Vec<Result<(Numbers, Batch)>>);

fn series_in(placings: &[Placing]) -> impl Iterator<Item = &Series> {
    placings.iter().flatten().flat_map(|(_, series)| series)
}

/// The heads of these series on which an insert may rest without a read.
fn heads_in_memory(ledger: &Ledger, terms: &Terms, placings: &[Placing]) -> HashMap<Series, Head> {
    let known = ledger.heads.lock();
    let usable = |series: &Series| {
        let (head, is_usable) = known.get(&terms.name, series, &terms.basis)?;
        (is_usable && terms.basis.witness.is_none()).then(|| (series.clone(), head))
    };
    series_in(placings).filter_map(usable).collect()
}

/// Takes every request for a new one. If one is not, the insert fails. A refusal has no insert to
/// check it, so it needs a read.
fn plan_from_memory<'a>(
    terms: &'a Terms,
    batch: Batch,
    waiters: &[Waiter],
    placings: &[Placing],
    heads: &HashMap<Series, Head>,
) -> Option<Planned<'a>> {
    if !series_in(placings).all(|series| heads.contains_key(series)) {
        return None;
    }
    let mut plan = Plan::new(terms, batch, heads.clone(), Vec::new());
    let orders = waiters.iter().zip(placings);
    let answers: Vec<_> = orders
        .map(|(waiter, placing)| plan.add(&waiter.order, placing.clone()))
        .collect();
    answers.iter().all(Result::is_ok).then_some((plan, answers))
}

/// Reads the records of the requests, and the series that `heads` lacks.
async fn plan_from_store<'a>(
    ledger: &Ledger,
    terms: &'a Terms,
    batch: Batch,
    waiters: &[Waiter],
    placings: Vec<Placing>,
    mut heads: HashMap<Series, Head>,
) -> StoreResult<Planned<'a>> {
    let (lane, name, basis) = (&ledger.node.lane, &terms.name, &terms.basis);
    let unknown = series_in(&placings).filter(|series| !heads.contains_key(series));
    let series = Vec::from_iter(unknown.cloned().collect::<BTreeSet<_>>());
    let requests: Vec<_> = waiters
        .iter()
        .filter_map(|waiter| waiter.order.request.as_deref())
        .collect();
    let last_seen = |series| Some(ledger.heads.lock().get(name, series, basis)?.0.last);
    let seen: Vec<_> = series.iter().map(last_seen).collect();

    let found = lane.store.find_numbers(name, &series, &requests).await?;
    heads.extend(
        found
            .heads
            .iter()
            .map(|row| (row.series.clone(), Head::of(row))),
    );
    let is_behind =
        |(series, seen): (&Series, &Option<i64>)| heads.get(series).map(|head| head.last) < *seen;
    if basis.witness.is_none() && series.iter().zip(&seen).any(is_behind) {
        let cause = "a series is below what this node has seen of it";
        lane.guard.suspect(cause);
        return Err(StoreError::Unavailable(cause.into()));
    }
    for row in &found.heads {
        ledger.heads.lock().note(name, row, basis);
    }
    let mut plan = Plan::new(terms, batch, heads, found.records);
    let orders = waiters.iter().zip(placings);
    let answers = orders
        .map(|(waiter, placing)| plan.add(&waiter.order, placing))
        .collect();
    Ok((plan, answers))
}

async fn insert(
    ledger: &Ledger,
    terms: &Terms,
    grants: &Grants<'_>,
    plan: &mut Plan<'_>,
    batch: Batch,
) -> StoreResult<bool> {
    if terms.basis.witness.is_none() {
        // A range from a store that has lost writes is just not used. A row would stay, for a retry.
        if ledger.node.lane.guard.has_reconnected() {
            return Err(StoreError::Unavailable(
                "a connection to it has broken".into(),
            ));
        }
        let mut doubtful = ledger.doubtful.lock();
        if doubtful.len() == MAX_DOUBTFUL {
            doubtful.pop_front();
        }
        doubtful.push_back(batch);
    }
    // Two inserts that lock their rows in one order seldom wait for each other in a circle.
    plan.rows.sort_unstable_by(|a, b| a.place().cmp(&b.place()));
    let is_inserted = grants.claim_numbers(&terms.basis, &plan.rows).await?;
    if is_inserted {
        let mut heads = ledger.heads.lock();
        plan.rows
            .iter()
            .for_each(|row| heads.note(&terms.name, row, &terms.basis));
    } else {
        ledger.doubtful.lock().retain(|&other| other != batch);
    }
    Ok(is_inserted)
}
