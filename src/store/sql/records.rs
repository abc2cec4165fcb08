//! The statements behind the history of the tags, and the samples of their counters.
//!
//! One statement cannot both update and insert in every database. So an entry is inserted first, as
//! not done, and the update that makes the change also marks it done.

use async_trait::async_trait;

use super::{SqlStore, list_of};
use crate::store::driver::Priority::Normal;
use crate::store::driver::{Driver, Row, RowUpdate};
use crate::store::{Entry, EntryRow, RecordStore, Sample, StoreError, StoreResult};

const ENTRY: &str = "tag, revision, at_us, actor, action, old_fields, new_fields";
const SAMPLE: &str = "tag, at_ms, in_period, counter";

#[async_trait]
impl<D: Driver> RecordStore for SqlStore<D> {
    async fn entries(
        &self,
        tag: &str,
        before: (i64, i64),
        limit: u32,
    ) -> StoreResult<Vec<EntryRow>> {
        let sql = format!(
            "SELECT {ENTRY} FROM idmint_change \
             WHERE tag = ? AND done = 1 AND revision <= ? AND (revision < ? OR at_us < ?) \
             ORDER BY revision DESC, at_us DESC LIMIT {limit}"
        );
        let (revision, at_us) = before;
        let decode = |row: &Row| {
            Ok(EntryRow {
                tag: row.text(0),
                revision: row.int(1)?,
                entry: Entry {
                    at_us: row.int(2)?,
                    actor: row.text(3),
                    action: row.text(4),
                    old: row.text(5),
                    new: row.text(6),
                },
            })
        };
        let values = values![tag, revision, revision, at_us];
        self.select(Normal, &sql, &values, decode).await
    }

    async fn insert_entries(&self, rows: &[EntryRow]) -> StoreResult<()> {
        let is_inserted = self.insert_entry_rows(rows, true).await?;
        is_inserted.then_some(()).ok_or_else(StoreError::changed)
    }

    async fn samples(&self, tags: &[&str]) -> StoreResult<Vec<Sample>> {
        let (list, values) = list_of(tags);
        let sql =
            format!("SELECT {SAMPLE} FROM idmint_sample WHERE tag IN ({list}) ORDER BY at_ms");
        let decode = |row: &Row| {
            Ok(Sample {
                tag: row.text(0),
                at_ms: row.int(1)?,
                period: row.int(2)?,
                counter: row.int(3)?,
            })
        };
        self.select(Normal, &sql, &values, decode).await
    }

    async fn insert_samples(&self, rows: &[Sample], keep_from_ms: i64) -> StoreResult<()> {
        let values = rows
            .iter()
            .map(|row| values![&row.tag, row.at_ms, row.period, row.counter]);
        let into = format!("idmint_sample ({SAMPLE})");
        // If another node was as quick, its samples will do.
        self.insert_all(Normal, &into, &values.collect::<Vec<_>>())
            .await?;
        let tags: Vec<_> = rows.iter().map(|row| &*row.tag).collect();
        let (list, mut values) = list_of(&tags);
        values.push(keep_from_ms.into());
        let sql = format!("DELETE FROM idmint_sample WHERE tag IN ({list}) AND at_ms < ?");
        self.driver.execute(Normal, &sql, &values).await?;
        Ok(())
    }
}

impl<D: Driver> SqlStore<D> {
    /// Runs `change`, which must [mark the entries done](mark_done). Returns whether it happened.
    pub(super) async fn with_entries(
        &self,
        rows: &[EntryRow],
        change: impl Future<Output = StoreResult<bool>>,
    ) -> StoreResult<bool> {
        if rows.is_empty() {
            return change.await;
        }
        if !self.insert_entry_rows(rows, false).await? {
            return Ok(false);
        }
        let is_changed = change.await?;
        if !is_changed {
            let keys = vec!["(tag = ? AND revision = ? AND at_us = ?)"; rows.len()].join(" OR ");
            let sql = format!("DELETE FROM idmint_change WHERE done = 0 AND ({keys})");
            let values = rows
                .iter()
                .flat_map(|row| values![&row.tag, row.revision, row.entry.at_us]);
            // A row that stays is never shown.
            let _ = self
                .driver
                .execute(Normal, &sql, &values.collect::<Vec<_>>())
                .await;
        }
        Ok(is_changed)
    }

    async fn insert_entry_rows(&self, rows: &[EntryRow], are_done: bool) -> StoreResult<bool> {
        let mut values = Vec::new();
        for EntryRow {
            tag,
            revision,
            entry,
        } in rows
        {
            let Entry {
                at_us,
                actor,
                action,
                old,
                new,
            } = entry;
            values.push(values![
                tag,
                *revision,
                *at_us,
                actor,
                action,
                old,
                new,
                i64::from(are_done)
            ]);
        }
        let into = format!("idmint_change ({ENTRY}, done)");
        self.insert_all(Normal, &into, &values).await
    }
}

/// An entry's part in the update that makes its change.
pub(super) fn mark_done<'a>(tag: &'a str, revision: i64, entry: &Entry) -> RowUpdate<'a> {
    RowUpdate::of("idmint_change")
        .with("tag", tag)
        .with("revision", revision)
        .with("at_us", entry.at_us)
        .set("done", 1)
}
