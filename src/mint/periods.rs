//! The stored counters of tags with `reset`: showing, repairing, skipping and copying them.

use super::Node;
use super::skip::beyond;
use crate::number::Period;
use crate::segment::Mark;
use crate::store::{Lane, PeriodCounter, PeriodRow, Store, StoreResult, TagRow};
use crate::tag::{Definition, View};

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
                store.raise_period(&row.name, period, to - 1).await?;
            }
        }
        Ok(())
    }

    /// The writes that skip every period which has begun by either clock, which will within
    /// `ahead_ms`, or which has been used; and the present period's counter before and after them.
    pub(super) async fn plan_periods(
        &self,
        store: &dyn Store,
        (name, tag): (&str, &Definition),
        skip: impl Fn(i64) -> i64,
        ahead_ms: i64,
    ) -> StoreResult<(Vec<PeriodRow>, i64, i64)> {
        let Some(numbering) = &tag.numbering else {
            return Ok((Vec::new(), 0, 0));
        };
        let latest_ms = self.wall_ms().max(self.clock.store_ms()) + self.clock.max_skew_ms();
        let (now, begun) = (
            numbering.period_at(self.wall_ms()),
            numbering.period_at(latest_ms),
        );
        let floors = tag.floors();
        let rows = store.periods(&[name], now.min(begun)).await?;
        let counter = |period| PeriodCounter::among(&rows, name, period).counter(floors.of(period));
        let write = |period, ceiling| PeriodRow {
            tag: name.into(),
            period,
            ceiling,
            skipped: 0,
        };
        let (from, to) = (counter(now), skip(counter(now)));
        let earlier_gap = rows
            .iter()
            .find(|row| row.period == -begun)
            .map_or(0, |row| row.ceiling);
        let mut writes = vec![write(-begun, earlier_gap.saturating_add(to - from))];
        let mut later: Vec<_> = rows.iter().map(|row| row.period).collect();
        later.push(numbering.period_at(latest_ms + ahead_ms));
        later.retain(|&period| period > begun);
        writes.extend(
            later
                .into_iter()
                .map(|period| write(period, skip(counter(period)) - 1)),
        );
        Ok((writes, from, to))
    }

    /// Raises a lane's periods to those of the first, which may have given out every residue.
    pub(super) async fn copy_periods(&self, lane: &Lane, name: &str) -> StoreResult<()> {
        let there = lane.store.periods(&[name], 0).await?;
        for row in self.store.periods(&[name], 0).await? {
            let is_there =
                |copy: &PeriodRow| copy.period == row.period && copy.ceiling >= row.ceiling;
            if !there.iter().any(is_there) {
                lane.store
                    .raise_period(name, row.period, row.ceiling)
                    .await?;
            }
        }
        Ok(())
    }
}
