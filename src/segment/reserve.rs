//! Reserving a segment from the store: a read, arithmetic, and one compare-and-set.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::{Failure, Grant, Order, Pace, Source};
use crate::background::backoff;
use crate::run::Run;
use crate::store::{Contest, Health, Store, StoreError, StoreResult, Witness};
use crate::tag::{self, Counter};
use crate::text::quoted;
use crate::{Error, ErrorKind, Result};

/// What the reservations of one node share.
pub(crate) struct Reserving {
    store: Arc<dyn Store>,
    health: Arc<Health>,
    witness: Arc<Witness>,
    pace: Pace,
    /// Retries pass here, so that tags whose rows are locked cannot take every connection.
    retries: Semaphore,
}

impl Reserving {
    pub fn new(
        store: Arc<dyn Store>,
        health: Arc<Health>,
        witness: Arc<Witness>,
        pace: Pace,
    ) -> Arc<Self> {
        Arc::new(Self {
            store,
            health,
            witness,
            pace,
            retries: Semaphore::new(2),
        })
    }

    /// Reserves exactly `count` IDs and no more, for a process that keeps no buffer.
    pub async fn exactly(&self, name: &str, count: u64) -> Result<Run> {
        let whole = |counter: &Counter, left| match left >= count {
            true => Ok(count),
            false => Err(exhausted(name, counter, left)),
        };
        Ok(self
            .witness
            .guard(self.reserve(name, 0, whole, |error| error))
            .await??
            .run)
    }

    /// The outer error leaves open whether the range was reserved, so the range is never used.
    async fn reserve<E>(
        &self,
        name: &str,
        above: i64,
        size: impl Fn(&Counter, u64) -> Result<u64, E>,
        refused: fn(Error) -> E,
    ) -> StoreResult<Result<Grant, E>> {
        let (began, mut contest) = (Instant::now(), Contest::default());
        loop {
            let row = self.store.read_tag(name).await?.row;
            if row.counter() <= above {
                const CAUSE: &str = "a counter is below an ID that it had given out";
                self.witness.suspect(CAUSE);
                return Err(StoreError::Unavailable(CAUSE.into()));
            }
            let planned = Counter::of(&row).map_err(refused).and_then(|counter| {
                let start = row.counter();
                let left = u64::try_from(counter.limit - start + 1).unwrap_or(0);
                let run = Run::new(start, size(&counter, left)?);
                let step = counter.step;
                Ok(Grant { run, step })
            });
            let grant = match planned {
                Ok(grant) => grant,
                refusal => return Ok(refusal),
            };
            if row.companion.is_none() {
                tag::adopt(&*self.store, name).await?;
                continue;
            }
            let Run { start, count, .. } = grant.run;
            let end = start + count as i64;
            if self.store.reserve(&row, end).await? {
                let took_ms = began.elapsed().as_millis() as u64;
                tracing::info!(tag = name, start, end, took_ms, "reserved a segment");
                return Ok(Ok(grant));
            }
            contest.lost().await?;
        }
    }
}

fn exhausted(name: &str, counter: &Counter, left: u64) -> Error {
    let (name, limit) = (quoted(name), counter.limit);
    ErrorKind::Exhausted.with(match left {
        0 => format!("the tag {name} has reached its limit of {limit}; raise the limit"),
        _ => format!("the tag {name} has only {left} IDs left under its limit of {limit}"),
    })
}

/// The store, as the source of one tag's ranges.
pub(crate) struct Reserver {
    pub name: Arc<str>,
    pub shared: Arc<Reserving>,
}

impl Source for Reserver {
    fn pace(&self) -> &Pace {
        &self.shared.pace
    }

    async fn fetch(&self, order: &Order, failures: u32) -> Result<Grant, Failure> {
        let (name, shared) = (&*self.name, &*self.shared);
        let size = |counter: &Counter, left: u64| match left {
            0 => Err(Failure::Refused(exhausted(name, counter, 0))),
            _ if !order.is_within(left) => {
                Err(Failure::TooFew(left, exhausted(name, counter, left)))
            }
            _ => Ok(order.size(counter.step, counter.max_step).min(left)),
        };
        let attempt = async {
            let _permit = match failures {
                0 | 1 => None,
                _ => Some(shared.retries.acquire().await),
            };
            // Boxed, so that the tasks that wait out an outage stay small.
            Box::pin(shared.witness.guard(shared.reserve(
                name,
                order.above,
                size,
                Failure::Refused,
            )))
            .await
        };
        match shared.health.unless_down(attempt).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) => {
                tracing::warn!(tag = name, %error, "a refill failed and will be tried again");
                Err(Failure::Retry)
            }
            Err(outage) => Err(Failure::Down(outage)),
        }
    }

    async fn pause(&self, failures: u32, down: bool) -> bool {
        let health = &self.shared.health;
        if down {
            health.until_up().await;
        } else {
            // An outage cuts it short, so that the next attempt tells the waiting callers.
            let pause = backoff(failures, Duration::from_millis(20), Duration::from_secs(2));
            let _ = health.unless_down(tokio::time::sleep(pause)).await;
        }
        down
    }

    fn late(&self) -> Error {
        ErrorKind::StoreUnavailable.with(format!(
            "the store gave the tag {} no segment within {:?}; see this node's log",
            quoted(&self.name),
            self.shared.pace.timeout
        ))
    }
}
