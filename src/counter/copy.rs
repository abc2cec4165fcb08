//! Planning the copy of a counter from the first lane to another.
//!
//! A copy starts from the first lane's counter, so it is above all that the tag issued before it
//! had lanes. Back then the first lane gave out every ID, and not only its own share.

use super::periods::{PeriodCounter, is_gap};
use super::{Counter, GapCap, Raise, Storage};
use crate::store::{Companion, Leaf, PeriodRow};
use crate::tag::Definition;

impl Counter {
    /// The writes that bring another lane up to this counter, which is the first lane's.
    ///
    /// `copied_periods` are all the periods that the other lane has. If that lane lacks the tag's
    /// row in `leaf_alloc`, the new row starts `gap` higher.
    pub(super) fn plan_copy(&self, copied_periods: &[PeriodRow], gap: u64) -> Vec<Raise> {
        let next = self.next(None);
        match (self.storage, &self.row.leaf) {
            // Sequences are on the first lane alone.
            (Storage::Sections | Storage::Ledger, _) | (Storage::Leaf, None) => Vec::new(),
            (Storage::Leaf, Some(leaf)) => {
                let new_row = Leaf {
                    max_id: self.add_gap(next, gap, GapCap::TenthOfRemainder),
                    ..leaf.clone()
                };
                let insert = Raise::InsertLeaf(new_row);
                vec![insert, Raise::MaxId(next), Raise::High(next)]
            }
            (Storage::Own, _) => vec![Raise::High(next)],
            (Storage::Periods, _) => self.copy_periods(copied_periods),
        }
    }

    fn copy_periods(&self, before: &[PeriodRow]) -> Vec<Raise> {
        let name = &self.row.name;
        let mut raises = Vec::new();
        // Work out the other lane's rows, and do not read them again: a gap that was added
        // meanwhile would be marked as skipped, though it is not in the counter.
        let mut after = before.to_vec();
        for gap in self.periods.iter().filter(|row| is_gap(row)) {
            match after.iter_mut().find(|row| row.period == gap.period) {
                Some(row) if row.ceiling >= gap.ceiling => continue,
                Some(row) => row.ceiling = gap.ceiling,
                None => after.push(gap.clone()),
            }
            raises.push(Raise::Period(gap.clone()));
        }
        let floors = self.tag.floors();
        for &PeriodRow { period, .. } in self.periods.iter().filter(|row| !is_gap(row)) {
            // Each of the two values includes the gaps of its own lane.
            let theirs = PeriodCounter::among(before, name, period).next(floors.of(period));
            let next = self.next(Some(period)).max(theirs);
            let copied = PeriodCounter::among(&after, name, period);
            let row = PeriodRow::new(name, period, next - 1, copied.gaps);
            if row != copied.row {
                raises.push(Raise::Period(row));
            }
        }
        raises
    }

    /// Whether another lane's `copy` of the companion lacks the tag, or an advance of it.
    ///
    /// If that lane has lost writes, it may once have had them. It may then have issued IDs from
    /// above where the skip of its recovery went, so it needs another skip.
    pub(super) fn is_news_to(&self, copy: &Companion) -> bool {
        match self.storage {
            Storage::Sections | Storage::Ledger => false,
            // A new row in `leaf_alloc` has had its gap when it was inserted.
            _ if copy.revision == 0 => self.storage != Storage::Leaf,
            _ => {
                let copied = Definition::of(&self.row.name, Some(copy));
                let has_same_floors = copied.is_ok_and(|tag| tag.floors() == self.tag.floors());
                self.tag.floor > copy.floor || !has_same_floors
            }
        }
    }
}
