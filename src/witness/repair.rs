//! The repair: comparing every row of the two sides, so that each remembers all again.
//!
//! A read mends only the rows that it reads. The promise needs the idle ones mended too, before the
//! other side loses writes. Nodes go on serving meanwhile.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::agree::Occasion;
use super::grants::WAIT_MS;
use super::periods::Periods;
use super::tags::{Tags, plan_all};
use super::{Pair, Side};
use crate::store::{Cursor, LaneStore, PAGE, Part, SectionStore, StoreResult, TagRow};
use crate::tag::{Definition, Mode};

const WAIT: Duration = Duration::from_millis(WAIT_MS as u64);
const RETRY: Duration = Duration::from_secs(1);
const TAGS_PER_WRITE: usize = 250;
/// Fewer, because each of these may have a row for every day of its life.
const TAGS_PER_READ_OF_PERIODS: usize = 50;

/// The repairs that this node owes, and has made.
#[derive(Debug, Default)]
pub(super) struct Repairs {
    /// The latest evidence that no finished repair has followed.
    owed: Option<Evidence>,
    seen: u64,
    /// Whether every row has been compared since [`Pair::take_repaired`] was last called.
    has_compared: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Evidence {
    number: u64,
    at: Instant,
}

impl Pair {
    pub(super) fn want_repair(&self) {
        self.repairs.update(|repairs| {
            repairs.seen += 1;
            repairs.owed = Some(Evidence {
                number: repairs.seen,
                at: Instant::now(),
            });
            true
        });
    }

    /// Whether one side may lack something that the other has.
    pub fn is_repairing(&self) -> bool {
        self.is_paired() && self.repairs.read(|repairs| repairs.owed.is_some())
    }

    /// Whether a repair may have given the store tags since the last call.
    pub fn take_repaired(&self) -> bool {
        self.repairs
            .update(|repairs| std::mem::take(&mut repairs.has_compared))
    }

    /// The task that repairs after each piece of evidence. It never ends.
    pub async fn keep_repaired(self: Arc<Self>) {
        let mut last_error = None;
        loop {
            let evidence = self.repairs.until(|repairs| repairs.owed).await;
            let error = self.repair(evidence).await.err();
            if let Some(error) = &error {
                if last_error.as_ref() != Some(error) {
                    tracing::warn!(%error, "cannot repair yet");
                }
                sleep(RETRY).await;
            }
            last_error = error;
        }
    }

    async fn repair(&self, evidence: Evidence) -> StoreResult<()> {
        // A grant that the lost side had accepted is now on the other side, or is too late to count.
        sleep_until(evidence.at + WAIT).await;
        if self.is_paired() {
            self.compare_all().await?;
            // Likewise a grant that was under way meanwhile, and a lease that one side cannot renew.
            let wait = WAIT.max(self.time_to_end_leases().await?);
            let is_outdated = |repairs: &Repairs| (repairs.owed != Some(evidence)).then_some(());
            let _ = tokio::time::timeout(wait, self.repairs.until(is_outdated)).await;
        }
        if self
            .repairs
            .update(|repairs| repairs.owed.take_if(|owed| *owed == evidence).is_some())
            && self.is_paired()
        {
            tracing::info!("the store and its witness agree");
        }
        Ok(())
    }

    /// A whole repair, for a command. Once it returns, either side may lose writes.
    pub(super) async fn repair_now(&self) -> StoreResult<()> {
        sleep(WAIT).await;
        self.compare_all().await?;
        sleep(WAIT.max(self.time_to_end_leases().await?)).await;
        Ok(())
    }

    /// How long it takes until each lease on sections that cannot be renewed has run out.
    pub(super) async fn time_to_end_leases(&self) -> StoreResult<Duration> {
        let members = self.members().await?;
        let ending = members.iter().filter(|member| member.is_ending);
        let longest_ms = ending.map(|member| member.lease_ms.unsigned_abs()).max();
        Ok(Duration::from_millis(longest_ms.unwrap_or(0)).mul_f64(1.1))
    }

    /// Raises whichever side is behind, in every row.
    pub(super) async fn compare_all(&self) -> StoreResult<()> {
        let began = Instant::now();
        let before = self.sides().map(Side::mends);
        self.on_both(|side| side.store.history()).await?;
        self.lanes().await?;
        self.repair_workers().await?;
        let mut next = Some(Cursor::START);
        let mut exact_tags = BTreeSet::new();
        while let Some(after) = next {
            next = self.compare_page(&after, &mut exact_tags).await?;
        }
        if !exact_tags.is_empty() {
            self.repair_batches().await?;
        }
        for tag in exact_tags {
            self.repair_series(&tag).await?;
        }
        for (side, before) in self.sides().into_iter().zip(before) {
            let writes = side.mends() - before;
            if writes > 0 {
                let took_ms = began.elapsed().as_millis() as u64;
                let side = side.name();
                tracing::info!(
                    side,
                    writes,
                    took_ms,
                    "brought the {side} up to the other side"
                );
            }
        }
        self.repairs.update(|repairs| {
            repairs.has_compared = true;
            false
        });
        Ok(())
    }

    /// Compares the tags that follow `after`, and returns where to go on. It adds those that are exact
    /// sequences to `exact_tags`.
    async fn compare_page(
        &self,
        after: &Cursor,
        exact_tags: &mut BTreeSet<String>,
    ) -> StoreResult<Option<Cursor>> {
        let (mut store, mut witness) = self
            .on_both(|side| {
                if side.is_store() {
                    side.store.sorted_tags(after, PAGE)
                } else {
                    side.store.companions(after, PAGE)
                }
            })
            .await?;
        let ends = store.next.into_iter().chain(witness.next);
        let next = ends.min_by(|a, b| a.0.cmp(&b.0));
        for rows in [&mut store.items, &mut witness.items] {
            rows.retain(|row| {
                next.as_ref()
                    .is_none_or(|end| row.name.as_bytes() <= &end.0[..])
            });
        }
        self.mend_tags(&store.items, &witness.items).await?;
        let rows = || store.items.iter().chain(&witness.items);
        self.mend_their_counters(rows()).await?;
        let is_exact = |row: &&TagRow| {
            Definition::of(&row.name, row.companion.as_ref()).is_ok_and(|tag| tag.options.exact)
        };
        exact_tags.extend(rows().filter(is_exact).map(|row| row.name.clone()));
        Ok(next)
    }

    /// Looks again at the tags that differ, since most may only have been in use.
    async fn mend_tags(&self, store: &[TagRow], witness: &[TagRow]) -> StoreResult<()> {
        let occasion = Occasion::Repair;
        let mends =
            [Part::Store, Part::Witness].map(|part| plan_all(part, store, witness, occasion));
        let names: BTreeSet<_> = mends.iter().flatten().map(|(name, _)| &**name).collect();
        for names in Vec::from_iter(names).chunks(TAGS_PER_WRITE) {
            self.agree(&Tags { names, occasion }, occasion).await?;
        }
        Ok(())
    }

    /// Compares the periods and the sections of the tags that have any.
    async fn mend_their_counters(&self, rows: impl Iterator<Item = &TagRow>) -> StoreResult<()> {
        let mut with_periods = BTreeSet::new();
        let mut with_sections = BTreeSet::new();
        for row in rows {
            // Where a tag of a later release keeps its counters, only that release knows.
            match Definition::of(&row.name, row.companion.as_ref()) {
                Ok(tag) if tag.options.reset.is_some() || tag.options.exact => {
                    with_periods.insert(&*row.name)
                }
                Ok(tag) if tag.mode == Mode::Sequence => with_sections.insert(&*row.name),
                _ => continue,
            };
        }
        for tags in Vec::from_iter(with_periods).chunks(TAGS_PER_READ_OF_PERIODS) {
            self.agree(&Periods { tags, from: 0 }, Occasion::Repair)
                .await?;
        }
        for tag in with_sections {
            self.repair_sections(tag).await?;
        }
        Ok(())
    }
}
