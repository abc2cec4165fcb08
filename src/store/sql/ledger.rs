//! The statements behind the ledger.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;

use super::columns::{INFO, INFO_TABLES};
use super::{SqlStore, list_of, placeholders, unless_clashed};
use crate::store::driver::Priority::{Control, Normal};
use crate::store::driver::{Driver, DriverError, Row, RowUpdate, Value};
use crate::store::stamp::with_ledger;
use crate::store::{
    Basis, Batch, Found, LedgerStore, NumberRow, Record, Series, SetupStore, StoreError,
    StoreResult,
};

pub(super) const TABLE: &str = "idmint_number";
const COLUMNS: &str = "tag, series_key, in_period, after_value, from_value, to_value, skipped, batch, \
                       request, part, local_time, is_dated";
const COLUMN_COUNT: usize = 12;
const IN_SERIES: &str = "tag = ? AND series_key = ? AND in_period = ?";
/// The table's own row. A table that lacks it has been emptied.
pub(super) const OWN_ROW: &str =
    "tag = '' AND series_key = '' AND in_period = 0 AND after_value = 0";
/// SQLite takes no statement with 500 parts, or with 1,000 conditions in a row.
const PER_STATEMENT: usize = 200;

fn emptied() -> StoreError {
    StoreError::Unavailable(format!(
        "{TABLE} is empty, as during a restore; if that lasts, see `idmint doctor`"
    ))
}

#[async_trait]
impl<D: Driver> LedgerStore for SqlStore<D> {
    async fn open_ledger(&self) -> StoreResult<Basis> {
        let sql = format!(
            "SELECT {INFO}, {}, r.epoch, r.settling, (SELECT to_value FROM {TABLE} WHERE {OWN_ROW}) \
             FROM {INFO_TABLES}, idmint_recovery r",
            D::NOW_MS
        );
        let rows = self.query(Normal, &sql, &[]).await?;
        let row = self.checked(&rows)?;
        if !self.has_ledger.load(Relaxed) {
            self.fence_for_ledger(row.int(1)?).await?;
        }
        Ok(Basis {
            now_ms: row.int(3).ok(),
            epoch: Some(row.int(4)?),
            is_settling: row.int(5)? != 0,
            horizon_ms: row.int(6).map_err(|_| emptied())?,
            ..Basis::default()
        })
    }

    async fn find_numbers(
        &self,
        tag: &str,
        series: &[Series],
        requests: &[&str],
    ) -> StoreResult<Found> {
        let mut found = Found::default();
        let mut chunks = series.chunks(PER_STATEMENT);
        // The last column says whether a row was found by its request.
        let (list, requests) = list_of(requests);
        let mut by_request = (!requests.is_empty()).then(|| {
            format!("SELECT {COLUMNS}, 1 FROM {TABLE} WHERE tag = ? AND request IN ({list})")
        });
        while chunks.len() > 0 || by_request.is_some() {
            let mut selects = vec![format!("SELECT {COLUMNS}, 0 FROM {TABLE} WHERE {OWN_ROW}")];
            let mut values = Vec::new();
            for (number, series) in chunks.next().unwrap_or_default().iter().enumerate() {
                selects.push(format!(
                    "SELECT head{number}.*, 0 FROM (SELECT {COLUMNS} FROM {TABLE} WHERE {IN_SERIES} \
                     ORDER BY after_value DESC LIMIT 1) head{number}"
                ));
                values.extend(values![tag, &series.key, series.period]);
            }
            if let Some(select) = by_request.take() {
                selects.push(select);
                values.push(tag.into());
                values.extend(&requests);
            }
            let mut is_emptied = true;
            for row in self
                .query(Normal, &selects.join(" UNION ALL "), &values)
                .await?
            {
                match number_row(&row)? {
                    own if own.tag.is_empty() => is_emptied = false,
                    record if row.int(COLUMN_COUNT)? == 1 => found.records.push(record),
                    head => found.heads.push(head),
                }
            }
            if is_emptied {
                return Err(emptied());
            }
        }
        Ok(found)
    }

    async fn list_series(
        &self,
        tag: &str,
        after: Option<&Series>,
        limit: u32,
    ) -> StoreResult<Vec<(Series, i64)>> {
        let sql = format!(
            "SELECT series_key, in_period, MAX(after_value) FROM {TABLE} \
             WHERE tag = ? AND series_key >= ? AND (series_key > ? OR in_period > ?) \
             GROUP BY tag, series_key, in_period ORDER BY tag, series_key, in_period LIMIT {limit}"
        );
        let (key, period) = after.map_or(("", -1), |after| (&after.key, after.period));
        let decode = |row: &Row| {
            Ok((
                Series {
                    key: row.text(0),
                    period: row.int(1)?,
                },
                row.int(2)?,
            ))
        };
        self.select(Normal, &sql, &values![tag, key, key, period], decode)
            .await
    }

    /// The first row's `part` comes from a subquery that has the conditions. If they fail it is NULL,
    /// which the column refuses.
    async fn insert_numbers(&self, basis: &Basis, rows: &[NumberRow]) -> StoreResult<bool> {
        let is_in_time = basis
            .deadline_ms
            .map(|end_ms| format!(" AND {} <= {end_ms}", D::NOW_MS));
        let has_epoch = basis.epoch.map(|epoch| format!(" AND r.epoch = {epoch}"));
        let checked_part = format!(
            "(SELECT ? FROM idmint_store s, idmint_recovery r \
             WHERE s.store_id = ? AND s.min_format BETWEEN ? AND ? AND {}{}{} {})",
            has_horizon(basis),
            has_epoch.unwrap_or_default(),
            is_in_time.unwrap_or_default(),
            D::HOLD_ROWS
        );
        let formats = self.formats();
        let mut lists = Vec::new();
        let mut values = Vec::new();
        for row in rows {
            let record = row.record.as_ref();
            values.extend(values![
                &row.tag,
                &row.series.key,
                row.series.period,
                row.after,
                row.first,
                row.last,
                row.skipped,
                row.batch.0
            ]);
            values.push(record.map_or(Value::Null, |record| (&record.request).into()));
            values.push(record.map_or(0, |record| record.part).into());
            let mut part = "?";
            if lists.is_empty() {
                part = &checked_part;
                values.extend(values![self.fence.id(), *formats.start(), *formats.end()]);
            }
            values.push(record.map_or(0, |record| record.local_time).into());
            values.push(record.map_or(0, |record| i64::from(record.is_dated)).into());
            lists.push(format!("(?,?,?,?,?,?,?,?,?,{part},?,?)"));
        }
        let rest = format!("{TABLE} ({COLUMNS}) VALUES {}", lists.join(","));
        match self.insert_into(Normal, &rest, &values).await {
            Err(DriverError::Null(_)) => Ok(false),
            inserted => unless_clashed(inserted),
        }
    }

    async fn forget_requests(&self, batches: &[Batch]) -> StoreResult<()> {
        let (list, values) = list_of_batches(batches);
        let update = format!("UPDATE {TABLE} SET request = NULL WHERE batch IN ({list})");
        self.repair_many(&update, &values).await
    }

    async fn raise_horizon(&self, to_ms: i64) -> StoreResult<()> {
        let row = RowUpdate::of(TABLE)
            .with("tag", "")
            .raise("to_value", to_ms);
        self.repair(vec![row]).await.map(drop)
    }

    async fn clear_numbers(&self, basis: &Basis) -> StoreResult<bool> {
        let end = Batch::first_at(basis.horizon_ms).0;
        let sql = format!(
            "SELECT {COLUMNS} FROM {TABLE} WHERE batch > 0 AND batch < {end} ORDER BY batch LIMIT {PER_STATEMENT}"
        );
        let old = self.select(Normal, &sql, &[], number_row).await?;
        let mut lasts = BTreeMap::new();
        for row in &old {
            let last = lasts.entry((&row.tag, &row.series)).or_insert(row);
            *last = std::cmp::max_by_key(*last, row, |row| row.after);
        }
        if lasts.is_empty() {
            return Ok(false);
        }
        let values: Vec<_> = lasts.values().flat_map(|row| place(row)).collect();
        // With `+ 0`, the server finds the rows by their primary key.
        let rows = |is: &str| {
            let places = any(&format!("{IN_SERIES} AND after_value {is} ?"), lasts.len());
            format!("{places} AND batch + 0 < {end} AND {}", has_horizon(basis))
        };
        self.repair_many(&format!("DELETE FROM {TABLE} WHERE {}", rows("<")), &values)
            .await?;
        let update = format!(
            "UPDATE {TABLE} SET batch = 0, request = NULL WHERE {}",
            rows("=")
        );
        self.repair_many(&update, &values).await?;
        Ok(true)
    }

    async fn list_batches(&self, after: Batch, limit: u32) -> StoreResult<Vec<(Batch, i64)>> {
        let sql = format!(
            "SELECT batch, COUNT(*) FROM {TABLE} WHERE batch > ? GROUP BY batch ORDER BY batch LIMIT {limit}"
        );
        let decode = |row: &Row| Ok((Batch(row.int(0)?), row.int(1)?));
        self.select(Normal, &sql, &values![after.0], decode).await
    }

    async fn rows_of_batches(&self, batches: &[Batch]) -> StoreResult<Vec<NumberRow>> {
        let (list, values) = list_of_batches(batches);
        let sql = format!("SELECT {COLUMNS} FROM {TABLE} WHERE batch IN ({list})");
        self.select(Normal, &sql, &values, number_row).await
    }

    async fn clashing_numbers(&self, rows: &[NumberRow]) -> StoreResult<Vec<NumberRow>> {
        let mut found = Vec::new();
        for rows in rows.chunks(PER_STATEMENT) {
            let clash = format!(
                "({IN_SERIES} AND after_value = ?) OR (tag = ? AND request = ? AND part = ?)"
            );
            let sql = format!(
                "SELECT {COLUMNS} FROM {TABLE} WHERE {}",
                any(&clash, rows.len())
            );
            let mut values = Vec::new();
            for row in rows {
                let (request, part) = row
                    .record
                    .as_ref()
                    .map_or(("", -1), |it| (&it.request, it.part));
                values.extend(place(row));
                values.extend(values![&row.tag, request, part]);
            }
            found.extend(self.select(Normal, &sql, &values, number_row).await?);
        }
        Ok(found)
    }

    async fn remove_numbers(&self, rows: &[NumberRow]) -> StoreResult<()> {
        if rows.is_empty() {
            return Ok(());
        }
        // One statement, so that no part of a batch is left to pass for the whole.
        let mut groups = Vec::new();
        let mut values = Vec::new();
        for rows in rows.chunks(PER_STATEMENT) {
            let same = format!("{IN_SERIES} AND after_value = ? AND to_value = ? AND batch = ?");
            groups.push(any(&same, rows.len()));
            for row in rows {
                values.extend(place(row));
                values.extend(values![row.last, row.batch.0]);
            }
        }
        let delete = format!("DELETE FROM {TABLE} WHERE ({})", groups.join(" OR "));
        self.repair_many(&delete, &values).await
    }
}

impl<D: Driver> SqlStore<D> {
    /// `min_format` is the column as it was read.
    async fn fence_for_ledger(&self, min_format: i64) -> StoreResult<()> {
        let row = RowUpdate::of("idmint_store")
            .with("singleton", 1)
            .with("store_id", self.fence.id())
            .with("min_format", min_format)
            .set("min_format", with_ledger(min_format));
        // Another process may have been quicker.
        self.driver.update(Control, &[row]).await?;
        self.info().await?;
        self.has_ledger
            .load(Relaxed)
            .then_some(())
            .ok_or_else(StoreError::changed)
    }
}

/// The condition that the horizon is still that of `basis`. MySQL lets a write read its own table only
/// through a derived table that it cannot merge, and `LIMIT` makes it such.
fn has_horizon(basis: &Basis) -> String {
    let horizon_ms = basis.horizon_ms;
    format!(
        "(SELECT to_value FROM (SELECT to_value FROM {TABLE} WHERE {OWN_ROW} LIMIT 1) own) = {horizon_ms}"
    )
}

/// A condition that holds if any of `count` copies of this one does.
fn any(condition: &str, count: usize) -> String {
    format!("({})", vec![format!("({condition})"); count].join(" OR "))
}

fn place(row: &NumberRow) -> [Value<'_>; 4] {
    values![&row.tag, &row.series.key, row.series.period, row.after]
}

fn list_of_batches(batches: &[Batch]) -> (String, Vec<Value<'static>>) {
    let values = batches.iter().map(|batch| batch.0.into()).collect();
    (placeholders(batches.len()), values)
}

fn number_row(row: &Row) -> StoreResult<NumberRow> {
    let record = Record {
        request: row.text(8),
        part: row.int(9)?,
        local_time: row.int(10)?,
        is_dated: row.int(11)? != 0,
    };
    Ok(NumberRow {
        tag: row.text(0),
        series: Series {
            key: row.text(1),
            period: row.int(2)?,
        },
        after: row.int(3)?,
        first: row.int(4)?,
        last: row.int(5)?,
        skipped: row.int(6)?,
        batch: Batch(row.int(7)?),
        record: row.get(8).map(|_| record),
    })
}
