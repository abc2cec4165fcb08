//! The counters of tags with business numbers, which have no row in `leaf_alloc`.
//!
//! One that never resets is the companion's `high`. Each period of one that does is a row of
//! `idmint_section` with no owner, since the nodes of every release notice when that table is
//! restored:
//!
//! | `section` | `ceiling` | `term` |
//! |---|---|---|
//! | a period, as YYYYMMDD | the last value given out | the gaps that it has already skipped |
//! | minus a period | a gap for every period up to that one | 0 |
//!
//! So one write skips all the periods that have begun, even those whose rows have been lost.

use async_trait::async_trait;

use super::driver::Priority::Normal;
use super::driver::{Driver, Row, RowUpdate, Value};
use super::sql::{SqlStore, marks};
use super::{PeriodStore, StoreResult, TagRow};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct PeriodRow {
    pub tag: String,
    /// Negative for a gap.
    pub period: i64,
    pub ceiling: i64,
    pub skipped: i64,
}

impl PeriodRow {
    pub fn new(tag: &str, period: i64, ceiling: i64, skipped: i64) -> Self {
        Self {
            tag: tag.into(),
            period,
            ceiling,
            skipped,
        }
    }
}

/// What the store holds of one period.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct PeriodCounter {
    pub row: PeriodRow,
    pub is_stored: bool,
    /// The sum of the gaps that apply to it.
    pub gaps: i64,
}

impl PeriodCounter {
    /// `rows` must include those of [`PeriodStore::periods`] from this period on.
    pub fn among(rows: &[PeriodRow], tag: &str, period: i64) -> Self {
        let own = || rows.iter().filter(|row| row.tag == tag);
        let (stored, gaps) = (
            own().find(|row| row.period == period),
            own().filter(|row| row.period <= -period),
        );
        let new = || PeriodRow::new(tag, period, 0, 0);
        Self {
            row: stored.cloned().unwrap_or_else(new),
            is_stored: stored.is_some(),
            gaps: gaps.map(|row| row.ceiling).fold(0, i64::saturating_add),
        }
    }

    /// The first value that nobody can have been given, in a period that begins at `floor`.
    pub fn counter(&self, floor: i64) -> i64 {
        let owed = (self.gaps - self.row.skipped).max(0);
        self.row
            .ceiling
            .saturating_add(1)
            .max(floor)
            .saturating_add(owed)
    }
}

#[async_trait]
impl<D: Driver> PeriodStore for SqlStore<D> {
    async fn periods(&self, tags: &[&str], from: i64) -> StoreResult<Vec<PeriodRow>> {
        let sql = format!(
            "SELECT tag, section, ceiling, term FROM idmint_section \
             WHERE tag IN ({}) AND (section >= ? OR section <= ?)",
            marks(tags.len())
        );
        let values: Vec<Value<'_>> = tags
            .iter()
            .map(|&tag| tag.into())
            .chain([from.into(), (-from).into()])
            .collect();
        let decode = |row: &Row| {
            Ok(PeriodRow {
                tag: row.text(0),
                period: row.int(1)?,
                ceiling: row.int(2)?,
                skipped: row.int(3)?,
            })
        };
        self.select(Normal, &sql, &values, decode).await
    }

    async fn reserve_numbers(
        &self,
        seen: &TagRow,
        period: Option<&PeriodCounter>,
        end: i64,
    ) -> StoreResult<bool> {
        let Some(companion) = &seen.companion else {
            return Ok(false);
        };
        let tag = RowUpdate::of("idmint_tag")
            .with("name", &seen.name)
            .with("revision", companion.revision)
            .with("options", &companion.options);
        let Some(period) = period else {
            assert!(end > seen.counter(), "a reservation only raises a counter");
            let tag = tag.with("high", companion.high).set("high", end);
            return self.update(Normal, &[self.fence(), tag]).await;
        };
        assert!(
            end > period.counter(1),
            "a reservation only raises a counter"
        );
        if !period.is_stored {
            self.insert_period(&seen.name, period.row.period).await?;
        }
        let row = period_row(&seen.name, period.row.period)
            .with("ceiling", period.row.ceiling)
            .with("term", period.row.skipped)
            .set("ceiling", end - 1)
            .raise("term", period.gaps);
        self.update(Normal, &[self.fence(), tag, row]).await
    }

    async fn raise_period(&self, to: &PeriodRow) -> StoreResult<()> {
        let (tag, period) = (&to.tag, to.period);
        let row = || {
            period_row(tag, period)
                .raise("ceiling", to.ceiling)
                .raise("term", to.skipped)
        };
        let raise = || self.update_held(Normal, vec![row()]);
        if raise().await? {
            return Ok(());
        }
        self.insert_period(tag, period).await?;
        match raise().await? {
            true => Ok(()),
            false => Err(super::StoreError::Unavailable(
                "the store has changed meanwhile".into(),
            )),
        }
    }
}

impl<D: Driver> SqlStore<D> {
    /// The row is inserted unused, so that whatever raises it passes the fence.
    async fn insert_period(&self, tag: &str, period: i64) -> StoreResult<bool> {
        let values = [tag.into(), period.into(), "".into(), 0.into(), 0.into()];
        self.insert(
            Normal,
            "idmint_section (tag, section, owner, term, ceiling)",
            &values,
        )
        .await
    }
}

fn period_row(tag: &str, period: i64) -> RowUpdate<'_> {
    RowUpdate::of("idmint_section")
        .with("tag", tag)
        .with("section", period)
}
