//! The stored counters of tags with `reset`: showing, repairing, skipping and copying them.

use std::collections::BTreeSet;

use super::Node;
use super::skip::beyond;
use crate::number::Period;
use crate::segment::Mark;
use crate::store::{Lane, PeriodCounter, PeriodRow, Store, StoreResult, TagRow};
use crate::tag::{Definition, View};

const DAY_MS: i64 = 24 * 3_600_000;

/// The definition in `row`, if that has periods.
pub(super) fn periodic(row: &TagRow) -> Option<Definition> {
    let definition = Definition::of(&row.name, row.companion.as_ref()).ok();
    definition.filter(|tag| tag.options.reset.is_some())
}

impl Node {
    /// Gives each tag with periods the counter of the present one.
    pub(super) async fn show_periods(
        &self,
        views: impl IntoIterator<Item = &mut View>,
    ) -> StoreResult<()> {
        let now_ms = self.wall_ms();
        let with_period = |view: &View| Some(view.periodic.as_ref()?.0.period_at(now_ms));
        let mut views: Vec<_> = views
            .into_iter()
            .filter_map(|view| Some((with_period(view)?, view)))
            .collect();
        views.sort_by_key(|view| view.0);
        for views in views
            .chunk_by_mut(|a, b| a.0 == b.0)
            .flat_map(|views| views.chunks_mut(500))
        {
            let names: Vec<_> = views.iter().map(|(_, view)| view.name.as_str()).collect();
            let rows = self.store.periods(&names, views[0].0).await?;
            for (period, view) in views {
                view.set_period(*period, &PeriodCounter::among(&rows, &view.name, *period));
            }
        }
        Ok(())
    }

    /// Those of `rows` that are tags, as they are shown.
    pub(super) async fn views(&self, rows: &[TagRow]) -> StoreResult<Vec<View>> {
        let mut views: Vec<_> = rows.iter().filter_map(View::of).collect();
        self.show_periods(&mut views).await?;
        Ok(views)
    }

    /// Raises each period's counter above what this node has been given of it.
    pub(super) async fn repair_periods(
        &self,
        store: &dyn Store,
        row: &TagRow,
        marks: &[(Period, Mark)],
    ) -> StoreResult<()> {
        let (Some(tag), Some(&(first, _))) = (periodic(row), marks.first()) else {
            return Ok(());
        };
        let rows = store.periods(&[&row.name], first).await?;
        for &(period, mark) in marks {
            let stored =
                PeriodCounter::among(&rows, &row.name, period).counter(tag.floors().of(period));
            if mark.highest >= stored {
                tracing::warn!(
                    tag = row.name,
                    period,
                    highest = mark.highest,
                    stored,
                    "writing back what the store has lost"
                );
                let to = beyond(row, mark.highest + 1, self.margin(&mark), 10);
                store
                    .raise_period(&PeriodRow::new(&row.name, period, to - 1, 0))
                    .await?;
            }
        }
        Ok(())
    }

    /// The writes of a skip, in their order, and the present period's counter before and after them.
    ///
    /// One gap covers all the periods that have begun by the store's clock: a node's own could be
    /// years ahead. Each period near either clock, or in use after them, then skips by what is left
    /// in it instead.
    pub(super) async fn plan_periods(
        &self,
        store: &dyn Store,
        (name, tag): (&str, &Definition),
        skip: impl Fn(i64) -> i64,
        ahead_ms: i64,
    ) -> StoreResult<(Vec<PeriodRow>, i64, i64)> {
        let period_at = |unix_ms| tag.numbering.as_ref().map_or(0, |n| n.period_at(unix_ms));
        let (wall_ms, store_ms) = (self.wall_ms(), self.clock.store_ms());
        let offsets = [
            -DAY_MS,
            0,
            self.clock.max_skew_ms(),
            self.clock.max_skew_ms() + ahead_ms,
        ];
        let near = offsets
            .iter()
            .flat_map(|offset| [wall_ms + offset, store_ms + offset]);
        let mut near: BTreeSet<_> = near.map(period_at).collect();
        let rows = store
            .periods(&[name], near.first().copied().unwrap_or(0))
            .await?;
        near.extend(
            rows.iter()
                .map(|row| row.period)
                .filter(|&period| period > 0),
        );

        let (begun, floors, start) = (period_at(store_ms), tag.floors(), tag.options.start());
        let (gap, earlier) = (
            skip(start) - start,
            rows.iter().find(|row| row.period == -begun),
        );
        let gaps = earlier.map_or(0, |row| row.ceiling).saturating_add(gap);
        let counter = |period| PeriodCounter::among(&rows, name, period).counter(floors.of(period));
        let settle = |period| {
            let gaps = PeriodCounter::among(&rows, name, period).gaps;
            let skipped = gaps.saturating_add(if period <= begun { gap } else { 0 });
            PeriodRow::new(name, period, skip(counter(period)) - 1, skipped)
        };
        // The gap comes last, so that a skip which is cut short and repeated adds it to none of these.
        let writes = near
            .into_iter()
            .map(settle)
            .chain([PeriodRow::new(name, -begun, gaps, 0)]);
        let from = counter(period_at(wall_ms));
        Ok((writes.collect(), from, skip(from)))
    }

    /// Raises a lane's periods to those of the first, which may have given out every residue.
    pub(super) async fn copy_periods(
        &self,
        lane: &Lane,
        name: &str,
        tag: &Definition,
    ) -> StoreResult<()> {
        let (first, own) = (
            self.store.periods(&[name], 0).await?,
            lane.store.periods(&[name], 0).await?,
        );
        let (gaps, periods): (Vec<_>, Vec<_>) = first.iter().partition(|row| row.period < 0);
        // Worked out rather than read again, so that it has no gap that `own` lacks but these.
        let mut copied = own.clone();
        for gap in gaps {
            match copied.iter_mut().find(|row| row.period == gap.period) {
                Some(row) if row.ceiling >= gap.ceiling => continue,
                Some(row) => row.ceiling = gap.ceiling,
                None => copied.push(gap.clone()),
            }
            lane.store.raise_period(gap).await?;
        }
        let floors = tag.floors();
        for &PeriodRow { period, .. } in periods {
            let [first, own, copied] =
                [&first, &own, &copied].map(|rows| PeriodCounter::among(rows, name, period));
            // Each of the two has its own gaps in it.
            let counter = first
                .counter(floors.of(period))
                .max(own.counter(floors.of(period)));
            let row = PeriodRow::new(name, period, counter - 1, copied.gaps);
            if row != copied.row {
                lane.store.raise_period(&row).await?;
            }
        }
        Ok(())
    }
}
