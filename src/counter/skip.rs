//! Planning a skip: a gap in a counter, for what nodes that cannot report may have taken.

use std::collections::BTreeSet;
use std::time::Duration;

use super::periods::is_gap;
use super::{Counter, GapCap, Raise, Storage, calendar};
use crate::clock::Clocks;
use crate::number::{Numbering, Period, Reset};
use crate::store::PeriodRow;

/// How long before a period begins its first segment is fetched. A skip after lost writes covers as
/// much, so a release that raises this is not safe beside the one before.
pub(super) const LEAD: Duration = Duration::from_secs(600);
pub(super) const DAY_MS: i64 = 24 * 3_600_000;

/// How far to skip.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Skip {
    gap: u64,
    cap: GapCap,
    /// How long before its start a period may have been fetched by a node that still runs.
    ahead_ms: i64,
}

impl Skip {
    /// The skip that ends a recovery.
    pub fn after_rewind(gap: u64) -> Self {
        Self {
            gap,
            cap: GapCap::TenthOfRemainder,
            ahead_ms: LEAD.as_millis() as i64,
        }
    }

    /// The skip of `idmint recover`. Every node is down, so what they had fetched ahead is gone.
    pub fn by_hand(gap: u64) -> Self {
        Self {
            gap,
            cap: GapCap::WholeRemainder,
            ahead_ms: 0,
        }
    }

    /// The periods that a node may be using, by either clock.
    pub(super) fn near_periods(&self, calendar: &Numbering, now: Clocks) -> BTreeSet<Period> {
        let offsets = [-DAY_MS, 0, now.max_skew_ms, now.max_skew_ms + self.ahead_ms];
        let times = offsets.map(|offset| [now.wall_ms + offset, now.store_ms + offset]);
        let times = times.into_iter().flatten();
        times.map(|time| calendar.period_at(time)).collect()
    }
}

/// A tag's counter before and after a skip. With `reset`, it is that of the present period.
#[derive(Debug, Clone)]
pub(crate) struct Skipped {
    pub name: String,
    pub from: i64,
    pub to: i64,
    /// Whether the skip takes the last of the tag's IDs.
    pub exhausts: bool,
    /// Whether it does, and neither a higher limit nor the next day can give the tag more.
    pub is_final: bool,
}

/// The skip of one tag in one store. Writing it twice skips once.
#[derive(Debug)]
pub(crate) struct SkipPlan {
    pub outcome: Skipped,
    pub(super) raises: Vec<Raise>,
}

impl Counter {
    /// For a tag with periods, the rows must have been read from the first of the near periods on.
    pub(super) fn plan_skip(&self, skip: Skip, now: Clocks) -> SkipPlan {
        let calendar = calendar(&self.tag);
        let is_exact = self.storage == Storage::Ledger;
        let from = match calendar {
            None if is_exact => self.start_of_unknown_series(now),
            _ => self.next(calendar.map(|calendar| calendar.period_at(now.wall_ms))),
        };
        let to = self.add_gap(from, skip.gap, skip.cap);
        let raises = match calendar {
            Some(calendar) => self.skip_periods(calendar, skip, now),
            None if to == from => Vec::new(),
            None if is_exact => vec![self.skip_ledger(to - from, now)],
            None => self.raises_to(to),
        };
        let options = &self.tag.options;
        let exhausts = !self.tag.retired && to > from && to > options.limit();
        let is_at_its_width = options.capacity == Some(options.limit());
        let outcome = Skipped {
            name: self.row.name.clone(),
            from,
            to,
            exhausts,
            is_final: exhausts && is_at_its_width && options.reset != Some(Reset::Day),
        };
        SkipPlan { outcome, raises }
    }

    /// One gap row covers all the periods that have begun. It goes by the store's clock, because a
    /// node's own could be years ahead. A period that is near, or that has a row, is skipped by
    /// itself instead, so that its gap is capped by what is left in it.
    fn skip_periods(&self, calendar: &Numbering, skip: Skip, now: Clocks) -> Vec<Raise> {
        let name = &self.row.name;
        let begun = calendar.period_at(now.store_ms);
        let start = self.tag.options.start();
        let gap = self.add_gap(start, skip.gap, skip.cap) - start;

        let mut periods = skip.near_periods(calendar, now);
        let stored = self.periods.iter().filter(|row| !is_gap(row));
        periods.extend(stored.map(|row| row.period));
        let mut rows = Vec::new();
        for period in periods {
            let next = self.add_gap(self.next(Some(period)), skip.gap, skip.cap);
            let new_gap = if period <= begun { gap } else { 0 };
            let skipped = self.period(period).gaps.saturating_add(new_gap);
            rows.push(PeriodRow::new(name, period, next - 1, skipped));
        }
        // The gap row comes last. If the skip is cut short and planned again, the periods above
        // then get no second gap from it.
        let earlier = self.periods.iter().find(|row| row.period == -begun);
        let total = earlier.map_or(0, |row| row.ceiling).saturating_add(gap);
        rows.push(PeriodRow::new(name, -begun, total, 0));
        rows.retain(|row| row.ceiling > 0);
        rows.into_iter().map(Raise::Period).collect()
    }
}
