//! The gaps of an exact sequence.
//!
//! A store that has lost writes may have lost whole keys, so a skip cannot visit each series. It adds
//! to a sum instead, in the gap rows that `periods` describes. Each series skips what it has not yet
//! skipped of that sum when it is next used.

use super::skip::DAY_MS;
use super::stored::BEGINNING;
use super::{Counter, PeriodCounter, Raise};
use crate::clock::Clocks;
use crate::number::Period;
use crate::store::{PeriodRow, Store, StoreResult};

/// How many days ahead of today a caller may date a number. A skip covers the periods up to then.
pub(crate) const DAYS_AHEAD: i64 = 7;
/// After every period.
const END: Period = 99_991_231;

/// The gap rows of one tag, each as high as this node has ever read it.
#[derive(Debug, Clone, Default)]
pub(crate) struct LedgerGaps(Vec<PeriodRow>);

impl LedgerGaps {
    pub async fn read(store: &dyn Store, tag: &str) -> StoreResult<Self> {
        store.periods(&[tag], BEGINNING).await.map(Self)
    }

    /// Takes in a later read. That is lower if the store has lost writes.
    pub fn merge(&mut self, later: Self) {
        for row in later.0 {
            match self.0.iter_mut().find(|known| known.period == row.period) {
                Some(known) => known.ceiling = known.ceiling.max(row.ceiling),
                None => self.0.push(row),
            }
        }
    }

    /// The sum of the gaps that apply to a period.
    pub fn of(&self, tag: &str, period: Period) -> i64 {
        PeriodCounter::among(&self.0, tag, period).gaps
    }

    pub async fn write_back(&self, store: &dyn Store) -> StoreResult<()> {
        for row in &self.0 {
            store.raise_period(row).await?;
        }
        Ok(())
    }
}

impl Counter {
    /// The period at this time, or `None` for a tag without `reset`.
    fn ledger_period(&self, unix_ms: i64) -> Option<Period> {
        let numbering = self.tag.numbering.as_ref()?;
        numbering.period(numbering.local(unix_ms))
    }

    /// Where a key that the store has no record of would begin now.
    pub(super) fn start_of_unknown_series(&self, now: Clocks) -> i64 {
        let gaps = self
            .period(self.ledger_period(now.store_ms).unwrap_or(0))
            .gaps;
        self.tag.options.start().saturating_add(gaps)
    }

    /// Adds `gap` for every series that can have been used.
    pub(super) fn skip_ledger(&self, gap: i64, now: Clocks) -> Raise {
        let latest_ms = now.store_ms + now.max_skew_ms + DAYS_AHEAD * DAY_MS;
        let last = self.ledger_period(latest_ms).unwrap_or(END);
        let earlier = self.periods.iter().find(|row| row.period == -last);
        let total = earlier.map_or(0, |row| row.ceiling).saturating_add(gap);
        Raise::Period(PeriodRow::new(&self.row.name, -last, total, 0))
    }
}
