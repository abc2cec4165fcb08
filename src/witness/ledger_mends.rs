//! Making the two sides' ledgers equal.
//!
//! A batch that one side lacks is copied whole. If the sides have batches that clash, the witness's
//! wins: the store's has never been on both sides, so no caller has had its numbers.
//!
//! Old rows are the exception, because each side clears them in its own time. Of those, only the last
//! row of each series is copied.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;

use super::agree::{Occasion, Subject, own_and_other};
use super::{Pair, Side};
use crate::store::{Basis, Batch, Found, LedgerStore, NumberRow, Part, Retry, Series, StoreResult};

const PAGE: u32 = 1_000;
/// A repair copies batches in sets of about this many rows.
const ROWS_PER_WRITE: i64 = 500;
/// Few, because nodes may be using them, and all must be equal at one moment.
const SERIES_PER_READ: usize = 50;

/// Where the sides' answers to one read differ.
#[derive(Default)]
pub(super) struct Differences {
    /// The last rows of a series, in the store and in the witness.
    heads: Vec<[Option<NumberRow>; 2]>,
    /// The batches of the records that only one side has.
    records: BTreeSet<Batch>,
}

impl Differences {
    pub fn between(store: &Found, witness: &Found) -> Self {
        let mut heads = BTreeMap::<_, [Option<NumberRow>; 2]>::new();
        let mut records = BTreeSet::new();
        for (side, (own, other)) in [(store, witness), (witness, store)].into_iter().enumerate() {
            for row in &own.heads {
                heads.entry(&row.series).or_default()[side] = Some(row.clone());
            }
            let lone = own
                .records
                .iter()
                .filter(|row| !other.records.contains(row));
            records.extend(lone.map(|row| row.batch));
        }
        let differ = |rows: &[Option<NumberRow>; 2]| match rows {
            [Some(a), Some(b)] if a.batch == Batch::CLEARED || b.batch == Batch::CLEARED => {
                a.cleared() != b.cleared()
            }
            [Some(a), Some(b)] => (a.after, a.batch) != (b.after, b.batch),
            _ => true,
        };
        Self {
            heads: heads.into_values().filter(differ).collect(),
            records,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.heads.is_empty() && self.records.is_empty()
    }
}

/// Whether `row` ends before the other side's last row begins.
fn is_behind(row: &NumberRow, other: Option<&NumberRow>) -> bool {
    other.is_some_and(|other| row.last <= other.after)
}

/// Batches that are not old.
struct Batches<'a> {
    pair: &'a Pair,
    basis: &'a Basis,
    batches: &'a [Batch],
}

#[async_trait]
impl Subject for Batches<'_> {
    type Rows = Vec<NumberRow>;
    type Mend = NumberRow;

    async fn read(&self, side: &Side) -> StoreResult<Vec<NumberRow>> {
        side.store.rows_of_batches(self.batches).await
    }

    fn plan(&self, part: Part, store: &Vec<NumberRow>, witness: &Vec<NumberRow>) -> Vec<NumberRow> {
        let (own, other) = own_and_other(part, store, witness);
        let own: BTreeSet<_> = own.iter().map(|row| (row.batch, row.place())).collect();
        let lacking = other
            .iter()
            .filter(|row| !own.contains(&(row.batch, row.place())));
        let mut rows: Vec<_> = lacking.cloned().collect();
        rows.sort_by_key(|row| row.batch);
        rows
    }

    async fn write(&self, side: &Side, rows: &[NumberRow]) -> StoreResult<bool> {
        if side.insert_numbers(self.basis, rows).await? {
            return Ok(true);
        }
        let clashing = side.store.clashing_numbers(rows).await?;
        // Otherwise another process has copied them, or the basis has changed.
        let is_rival = |a: &NumberRow, b: &NumberRow| a.batch != b.batch && a.clashes_with(b);
        let (in_store, in_witness) = own_and_other(side.part, &clashing[..], rows);
        let losers = in_store
            .iter()
            .filter(|row| in_witness.iter().any(|other| is_rival(row, other)));
        for row in losers {
            self.pair.displace(row).await?;
        }
        // The caller reads again, with a new basis.
        Ok(true)
    }
}

impl Pair {
    /// Removes a row that the witness has a rival for from the store, with all of its batch.
    async fn displace(&self, row: &NumberRow) -> StoreResult<()> {
        let store = &self.store.store;
        let rows = match row.batch {
            Batch::CLEARED => vec![row.clone()],
            batch => store.rows_of_batches(&[batch]).await?,
        };
        if !rows.is_empty() {
            tracing::warn!(
                tag = row.tag,
                rows = rows.len(),
                "dropping numbers that the witness has refused, and no caller has had"
            );
        }
        store.remove_numbers(&rows).await
    }

    /// One step towards equal answers. `differences` must have been read after `basis`.
    pub(super) async fn mend_differences(
        &self,
        basis: &Basis,
        differences: Differences,
    ) -> StoreResult<()> {
        let first_new = Batch::first_at(basis.old_before_ms());
        let (mut new, old): (BTreeSet<_>, BTreeSet<_>) = differences
            .records
            .into_iter()
            .partition(|&batch| batch >= first_new);
        if !old.is_empty() {
            self.forget_requests(&Vec::from_iter(old)).await?;
        }
        let mut for_store = Vec::new();
        let mut for_witness = Vec::new();
        for [in_store, in_witness] in differences.heads {
            let ours = in_store
                .as_ref()
                .filter(|row| !is_behind(row, in_witness.as_ref()));
            let theirs = in_witness
                .as_ref()
                .filter(|row| !is_behind(row, in_store.as_ref()));
            match (ours, theirs) {
                (Some(row), _) | (None, Some(row)) if row.batch >= first_new => {
                    new.extend([row.batch]);
                }
                (Some(row), Some(_)) => {
                    self.store
                        .store
                        .remove_numbers(std::slice::from_ref(row))
                        .await?
                }
                (Some(row), None) => for_witness.push(row.cleared()),
                (None, Some(row)) => for_store.push(row.cleared()),
                (None, None) => unreachable!("two rows cannot each end before the other begins"),
            }
            new.extend(
                theirs
                    .map(|row| row.batch)
                    .filter(|&batch| batch >= first_new),
            );
        }
        for (side, rows) in [(&self.store, for_store), (&self.witness, for_witness)] {
            if !rows.is_empty() {
                side.mends.fetch_add(rows.len() as u64, Relaxed);
                side.named(side.insert_numbers(basis, &rows).await)?;
            }
        }
        if !new.is_empty() {
            let subject = Batches {
                pair: self,
                basis,
                batches: &Vec::from_iter(new),
            };
            self.agree(&subject, Occasion::Read).await?;
        }
        Ok(())
    }

    /// Copies every batch that one side lacks, unless it is old.
    pub(super) async fn repair_batches(&self) -> StoreResult<()> {
        let mut next = Some(Batch::first_at(self.open_ledger().await?.old_before_ms()));
        while let Some(after) = next {
            let (store, witness) = self
                .on_both(|side| side.store.list_batches(after, PAGE))
                .await?;
            let differing;
            (differing, next) = compare_pages(store, witness);
            let mut set = Vec::new();
            let mut rows = 0;
            for (place, &(batch, count)) in differing.iter().enumerate() {
                set.push(batch);
                rows += count;
                if rows >= ROWS_PER_WRITE || place + 1 == differing.len() {
                    self.repair_set(&std::mem::take(&mut set)).await?;
                    rows = 0;
                }
            }
        }
        Ok(())
    }

    async fn repair_set(&self, batches: &[Batch]) -> StoreResult<()> {
        let mut retry = Retry::default();
        loop {
            let subject = Batches {
                pair: self,
                basis: &self.open_ledger().await?,
                batches,
            };
            let rows = self.agree(&subject, Occasion::Repair).await?;
            let is_whole = |part| subject.plan(part, &rows.store, &rows.witness).is_empty();
            if is_whole(Part::Store) && is_whole(Part::Witness) {
                return Ok(());
            }
            retry.pause().await?;
        }
    }

    /// Gives both sides the last row of each of the tag's series, however old it is.
    pub(super) async fn repair_series(&self, tag: &str) -> StoreResult<()> {
        let mut after = None::<Series>;
        loop {
            let (store, witness) = self
                .on_both(|side| side.store.list_series(tag, after.as_ref(), PAGE))
                .await?;
            let (differing, next) = compare_pages(store, witness);
            let series: Vec<_> = differing.into_iter().map(|(series, _)| series).collect();
            for series in series.chunks(SERIES_PER_READ) {
                self.find_numbers(tag, series, &[]).await?;
            }
            if next.is_none() {
                return Ok(());
            }
            after = next;
        }
    }
}

/// The items that differ in two pages, each with the higher of its numbers, and where to go on.
fn compare_pages<K: Ord + Clone>(a: Vec<(K, i64)>, b: Vec<(K, i64)>) -> (Vec<(K, i64)>, Option<K>) {
    let end_of = |page: &[(K, i64)]| page.get(PAGE as usize - 1).map(|(key, _)| key.clone());
    let end = end_of(&a).into_iter().chain(end_of(&b)).min();
    let [a, b] = [a, b].map(BTreeSet::from_iter);
    let differing = a.symmetric_difference(&b).cloned();
    let differing: BTreeMap<_, _> = differing
        .filter(|(key, _)| end.as_ref().is_none_or(|end| key <= end))
        .collect();
    (differing.into_iter().collect(), end)
}
