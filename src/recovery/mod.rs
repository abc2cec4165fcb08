//! What follows an alarm: settle, write back, skip, resume.
//!
//! While the store is settling nobody takes new ranges, and buffers keep serving. Each node writes
//! back what it knows and the store lacks. When the settling time is over and no node is still at
//! that, one of them adds a gap for the nodes that could not report, and ends the recovery.
//!
//! Every step only raises. So any step may be repeated, or taken over from a node that has died.

mod skip;
mod write_back;

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::Instant;

pub(crate) use skip::{Outcome, Skipper};

use crate::catalog::Catalog;
use crate::clock::Clock;
use crate::counter::{self, Skip};
use crate::lane::Lane;
use crate::ledger::Ledger;
use crate::sequence::Sequences;
use crate::snowflake::Generators;
use crate::store::{History, Step, StoreResult};

/// The store settles for at least this long, however short the leases on sections are.
const MIN_LEASE: Duration = Duration::from_secs(5);
/// A lease, times this and plus the margin, has ended by any node's clock.
const CLOCK_RATE_FACTOR: f64 = 1.1;
const LEASE_MARGIN: Duration = Duration::from_millis(100);
/// Nodes at work move `progress` at each heartbeat, so this much stillness means that none is.
const STILLNESS: Duration = Duration::from_millis(1_500);

/// A node's part in the recoveries of its lanes.
pub(crate) struct Recovery {
    pub catalog: Arc<Catalog>,
    pub generators: Arc<Generators>,
    pub sequences: Arc<Sequences>,
    pub ledger: Arc<Ledger>,
    pub clock: Arc<Clock>,
    /// This node's lease on sections.
    pub lease: Duration,
    /// The setting `rewind_skip`.
    pub gap: u64,
}

/// How far this node has come in one lane's recovery under one epoch.
pub(crate) struct Attempt {
    epoch: i64,
    began: Instant,
    /// The store's count of progress, and when this node first saw it.
    progress: i64,
    progress_seen: Instant,
    /// A little longer than any lease on sections. It is known once this node has written back.
    settling_time: Option<Duration>,
    /// The task that writes back or skips. It gives the settling time.
    work: Option<JoinHandle<StoreResult<Duration>>>,
}

impl Drop for Attempt {
    fn drop(&mut self) {
        if let Some(work) = &self.work {
            work.abort();
        }
    }
}

impl Recovery {
    /// Moves a lane's recovery on. Call it after each heartbeat that finds the store settling.
    pub async fn advance(
        self: &Arc<Self>,
        lane: &Arc<Lane>,
        attempt: &mut Option<Attempt>,
        seen: &History,
    ) -> StoreResult<()> {
        let now = Instant::now();
        attempt.take_if(|attempt| attempt.epoch != seen.epoch);
        let attempt = attempt.get_or_insert_with(|| {
            if lane.is_first {
                self.sequences.end_lease();
            }
            Attempt {
                epoch: seen.epoch,
                began: now,
                progress: seen.progress,
                progress_seen: now,
                settling_time: None,
                work: None,
            }
        });
        if attempt.progress != seen.progress {
            attempt.progress = seen.progress;
            attempt.progress_seen = now;
        }
        if let Some(done) = attempt.work.take_if(|work| work.is_finished()) {
            attempt.settling_time = Some(done.await.expect("a write-back does not panic")?);
        }
        if attempt.work.is_some() {
            return lane.store.record(seen, Step::Progress).await.map(drop);
        }
        let Some(settling_time) = attempt.settling_time else {
            let report = self.clone().report(lane.clone(), seen.epoch);
            attempt.work = Some(tokio::spawn(report));
            return Ok(());
        };
        let is_due =
            now - attempt.began >= settling_time && now - attempt.progress_seen >= STILLNESS;
        // Of the nodes that find it due at once, one wins this write, and skips.
        if is_due && lane.store.record(seen, Step::Progress).await? {
            let finish = self.clone().finish(lane.clone(), seen.clone());
            let finish = async move { finish.await.map(|()| settling_time) };
            attempt.work = Some(tokio::spawn(finish));
        }
        Ok(())
    }

    /// Writes back, and returns the settling time.
    async fn report(self: Arc<Self>, lane: Arc<Lane>, epoch: i64) -> StoreResult<Duration> {
        let mut longest_lease = self.lease.max(MIN_LEASE);
        for member in lane.store.members().await? {
            longest_lease =
                longest_lease.max(Duration::from_millis(member.lease_ms.unsigned_abs()));
        }
        self.write_back(&lane).await?;
        lane.guard.written_back(epoch);
        Ok(longest_lease.mul_f64(CLOCK_RATE_FACTOR) + LEASE_MARGIN)
    }

    /// Skips every counter, and ends the recovery.
    async fn finish(self: Arc<Self>, lane: Arc<Lane>, seen: History) -> StoreResult<()> {
        let gap = self.gap;
        let skipper = Skipper {
            skip: Skip::after_rewind(gap),
            is_chosen: &|_| true,
            dry_run: false,
            clock: &self.clock,
        };
        let outcome = skipper.run(&lane).await?;
        for (name, error) in &outcome.not_understood {
            tracing::warn!(tag = name, %error, "leaving the skip of this tag to a newer node");
            counter::owe_skip(&*lane.store, name, gap).await?;
        }
        let ended_ms = self.clock.store_ms();
        if lane.store.record(&seen, Step::Finish { ended_ms }).await? {
            tracing::warn!(
                tags = outcome.skipped.len(),
                gap,
                rewinds = seen.rewinds,
                "the store has settled; skipped ahead, and resuming"
            );
        }
        Ok(())
    }
}
