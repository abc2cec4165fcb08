//! Counters: how each is stored, and the writes that move it.
//!
//! A [`Counter`] is one tag's rows as they were read. Its methods plan writes, with no I/O and no
//! clock: see `reserve`, `write_back`, `skip` and `copy`. The functions in `stored` read the rows and
//! apply the plans. A node holds its ranges in [`Buffers`], which a [`Reserver`] refills.

mod buffers;
mod copy;
mod gap;
mod leaf_copy;
mod ledger_gaps;
mod period_buffers;
mod periods;
mod reserve;
mod reserver;
mod reserving;
mod sets;
mod skip;
mod stored;
#[cfg(test)]
mod tests;
mod warm;
mod write_back;

pub(crate) use buffers::{Buffers, CounterBuffer};
use gap::GapCap;
pub(crate) use leaf_copy::copy_leaf_counters;
pub(crate) use ledger_gaps::{DAYS_AHEAD, LedgerGaps};
use periods::PeriodCounter;
use reserve::Reservation;
pub(crate) use reserver::Reserver;
pub(crate) use reserving::Reserving;
pub(crate) use sets::{skip_together, write_back_together};
pub(crate) use skip::{Skip, SkipPlan, Skipped};
pub(crate) use stored::{
    copy, is_behind, owe_skip, plan_skip, present_values, read_tag_after_skips, write_back,
};
pub(crate) use warm::warm_all;
pub(crate) use write_back::{Given, Known, Margin};

use crate::number::{Numbering, Period};
use crate::store::{Leaf, PeriodRow, TagRow};
use crate::tag::{Definition, Mode};

/// Where a tag's counter is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Storage {
    /// A plain segment tag: `max_id` in `leaf_alloc`, which Leaf nodes share, and the companion's
    /// `high`, which holds even if someone lowers `max_id`.
    Leaf,
    /// Business numbers that never reset: the companion's `high` alone.
    Own,
    /// Business numbers with `reset`: one row for each period. `periods` describes the rows.
    Periods,
    /// A sequence tag: a ceiling for each section, and the companion's `high` above them all.
    Sections,
    /// An exact sequence: the ledger has its counters. Only its gaps are here; see `ledger_gaps`.
    Ledger,
}

impl Storage {
    /// Returns `None` for a snowflake tag, which has no counter.
    fn of(tag: &Definition) -> Option<Self> {
        match tag.mode {
            Mode::Snowflake => None,
            Mode::Sequence if tag.options.exact => Some(Self::Ledger),
            Mode::Sequence => Some(Self::Sections),
            Mode::Segment if tag.has_leaf() => Some(Self::Leaf),
            Mode::Segment if tag.options.reset.is_some() => Some(Self::Periods),
            Mode::Segment => Some(Self::Own),
        }
    }
}

/// One tag's counter in one store, as it was read.
///
/// It takes a [`Definition`], so no plan can be made for a tag that this release does not understand.
#[derive(Debug, Clone)]
struct Counter {
    row: TagRow,
    tag: Definition,
    storage: Storage,
    /// The rows of the periods that were asked for, and of the gaps that apply to them.
    periods: Vec<PeriodRow>,
}

/// A write that grants nothing. It only raises, so it can be repeated, and by any node.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Raise {
    /// Gives a companion to a row that came by SQL.
    Adopt,
    InsertLeaf(Leaf),
    MaxId(i64),
    High(i64),
    /// Raises the ceiling of every section.
    Ceilings(i64),
    Period(PeriodRow),
}

impl Counter {
    /// Returns `None` for a snowflake tag, which has no counter.
    fn of(row: TagRow, tag: Definition, periods: Vec<PeriodRow>) -> Option<Self> {
        Some(Self {
            storage: Storage::of(&tag)?,
            row,
            tag,
            periods,
        })
    }

    /// The first value that nobody can have been given, in `period` if the tag has periods.
    fn next(&self, period: Option<Period>) -> i64 {
        match period {
            Some(period) => self.period(period).next(self.tag.floors().of(period)),
            None => self.row.counter(),
        }
    }

    fn period(&self, period: Period) -> PeriodCounter {
        PeriodCounter::among(&self.periods, &self.row.name, period)
    }

    /// `next` plus a gap, which stays within the tag's limit.
    fn add_gap(&self, next: i64, gap: u64, cap: GapCap) -> i64 {
        cap.add(next, gap, self.tag.options.limit())
    }

    /// The writes after which nothing below `next` is given out. They do not cover periods.
    fn raises_to(&self, next: i64) -> Vec<Raise> {
        let mut raises = Vec::new();
        if self.row.companion.is_none() {
            raises.push(Raise::Adopt);
        }
        if self.row.leaf.is_some() {
            raises.push(Raise::MaxId(next));
        }
        // Before the ceilings, so that a section which is made meanwhile starts above it.
        raises.push(Raise::High(next));
        if self.has_sections() {
            raises.push(Raise::Ceilings(next - 1));
        }
        raises
    }

    /// This asks the stored row. After lost writes, it may be that of another tag with this name.
    fn has_sections(&self) -> bool {
        let stored = self.row.companion.as_ref();
        stored.is_some_and(|companion| companion.mode == Mode::Sequence.name())
    }
}

/// How the periods of a tag with `reset` follow from the time.
fn calendar(tag: &Definition) -> Option<&Numbering> {
    let has_periods = Storage::of(tag) == Some(Storage::Periods);
    tag.numbering.as_deref().filter(|_| has_periods)
}

/// The tag's next value, if its own rows hold it. A tag with periods needs [`present_values`].
pub(crate) fn value_in(row: &TagRow, tag: &Definition) -> Option<i64> {
    (!matches!(Storage::of(tag)?, Storage::Periods | Storage::Ledger)).then(|| row.counter())
}
