//! The statements behind a store's traits, shared by every database. Each trait has a file.

/// The values for the `?` of a statement, in their order.
macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::store::driver::Value::from($value)),*] };
}

mod columns;
mod counters;
mod examine;
mod grants;
mod history;
mod lanes;
mod leaf_table;
mod ledger;
mod listings;
mod nodes;
mod own_rows;
mod records;
mod sections;
mod setup;
mod tags;
mod workers;

use std::ops::RangeInclusive;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio::time::Instant;

pub(crate) use leaf_table::LeafTable;

use super::driver::Condition::{AtLeast, AtMost};
use super::driver::Priority::{self, Normal};
use super::driver::{Driver, DriverError, DriverResult, Row, RowUpdate, Value};
use super::fence::Fence;
use super::stamp::{with_ledger, with_table, without_ledger, without_table};
use super::{SetupStore, Stamp, Store, StoreError, StoreResult};

/// The most nodes or held slots that a listing returns.
const MAX_LISTED: i64 = 100_000;
/// A read that fails faster than this has probably met a connection that died while idle.
const AT_ONCE: Duration = Duration::from_millis(100);

pub(super) struct SqlStore<D> {
    driver: D,
    fence: Fence,
    /// The setting `leaf_table`, and the table that the store has.
    wanted_table: Option<LeafTable>,
    table: OnceCell<LeafTable>,
    /// Whether the store's format says that it names that table.
    names_table: AtomicBool,
    /// Whether its format says that it has exact sequences.
    has_ledger: AtomicBool,
    /// Whether Leaf's table has the column `description`, as far as reads have shown.
    has_descriptions: AtomicBool,
}

impl<D: Driver> Store for SqlStore<D> {}

impl<D: Driver> SqlStore<D> {
    pub fn new(driver: D, wanted_table: Option<LeafTable>) -> Self {
        Self {
            driver,
            fence: Fence::default(),
            wanted_table,
            table: OnceCell::new(),
            names_table: AtomicBool::new(false),
            has_ledger: AtomicBool::new(false),
            has_descriptions: AtomicBool::new(true),
        }
    }

    /// Reads rows. A read that fails at once is tried again, on a new connection.
    async fn query(&self, by: Priority, sql: &str, values: &[Value<'_>]) -> DriverResult<Vec<Row>> {
        let began = Instant::now();
        match self.driver.query(by, sql, values).await {
            Err(DriverError::Connection(_)) if began.elapsed() < AT_ONCE => {
                self.driver.query(by, sql, values).await
            }
            result => result,
        }
    }

    async fn select<T>(
        &self,
        by: Priority,
        sql: &str,
        values: &[Value<'_>],
        decode: impl Fn(&Row) -> StoreResult<T>,
    ) -> StoreResult<Vec<T>> {
        let rows = self.query(by, sql, values).await?;
        rows.iter().map(decode).collect()
    }

    /// The column `min_format` for a stamp's, in the store whose stamp was read last.
    fn stored(&self, mut min_format: i64) -> i64 {
        if self.names_table.load(Relaxed) {
            min_format = with_table(min_format);
        }
        if self.has_ledger.load(Relaxed) {
            min_format = with_ledger(min_format);
        }
        min_format
    }

    /// The stored values of `min_format` under which this process may write.
    fn formats(&self) -> RangeInclusive<i64> {
        let formats = self.fence.formats();
        self.stored(*formats.start())..=self.stored(*formats.end())
    }

    /// The store's own row, with the fence as its conditions.
    fn fence_row(&self) -> RowUpdate<'_> {
        let formats = self.formats();
        RowUpdate::of("idmint_store")
            .with("singleton", 1)
            .with("store_id", self.fence.id())
            .when("min_format", AtLeast, *formats.start())
            .when("min_format", AtMost, *formats.end())
    }

    /// Writes all of the rows or none, behind the fence. A deadlock is an error, so that it does not
    /// pass for the loss of rows that a node holds.
    async fn update(&self, by: Priority, rows: Vec<RowUpdate<'_>>) -> DriverResult<bool> {
        let formats = self.formats();
        let mut rows: Vec<_> = [self.fence_row()].into_iter().chain(rows).collect();
        let is_written = self.driver.update(by, &rows).await?;
        // The first exact sequence changes the format, and that must cost no node its leases.
        if !is_written && by == Priority::Control && !self.has_ledger.load(Relaxed) {
            let _ = self.info().await;
        }
        if is_written || formats == self.formats() {
            return Ok(is_written);
        }
        rows[0] = self.fence_row();
        self.driver.update(by, &rows).await
    }

    /// Like [`Self::update`], for rows that others may be racing for. A deadlock is a lost race.
    async fn race(&self, by: Priority, rows: Vec<RowUpdate<'_>>) -> StoreResult<bool> {
        unless_clashed(self.update(by, rows).await)
    }

    /// Like [`Self::race`], for the rows of many tags. See [`Driver::update_tags`].
    async fn race_tags<'a>(
        &'a self,
        shared: Option<RowUpdate<'a>>,
        tags: Vec<Vec<RowUpdate<'a>>>,
    ) -> StoreResult<bool> {
        let shared = [self.fence_row()].into_iter().chain(shared).collect();
        unless_clashed(self.driver.update_tags(shared, tags).await)
    }

    /// Like [`Self::update`], but it fails if the fence refuses. A repair must not pass for done.
    async fn repair(&self, rows: Vec<RowUpdate<'_>>) -> StoreResult<bool> {
        if self.update(Normal, rows).await? {
            return Ok(true);
        }
        self.info().await.map(|_| false)
    }

    /// Runs an `UPDATE` or a `DELETE` of any number of rows, whose text ends in its conditions, behind the fence.
    /// It fails if the fence refuses.
    async fn repair_many(&self, update: &str, values: &[Value<'_>]) -> StoreResult<()> {
        let sql = format!(
            "{update} AND EXISTS \
             (SELECT 1 FROM idmint_store WHERE store_id = ? AND min_format BETWEEN ? AND ? {})",
            D::HOLD_ROWS
        );
        let formats = self.formats();
        let fence = values![self.fence.id(), *formats.start(), *formats.end()];
        let values = [values, &fence].concat();
        if self.driver.execute(Normal, &sql, &values).await? == 0 {
            // It may have been the fence that refused. This read fails if it was.
            self.info().await?;
        }
        Ok(())
    }

    /// Inserts a row, and returns `false` if its key is taken. An insert has no fence.
    async fn insert<const N: usize>(
        &self,
        by: Priority,
        into: &str,
        row: &[Value<'_>; N],
    ) -> StoreResult<bool> {
        self.insert_all(by, into, &[*row]).await
    }

    /// Like [`Self::insert`], for all of the rows or none.
    async fn insert_all<const N: usize>(
        &self,
        by: Priority,
        into: &str,
        rows: &[[Value<'_>; N]],
    ) -> StoreResult<bool> {
        unless_clashed(self.try_insert(by, into, rows).await)
    }

    async fn try_insert<const N: usize>(
        &self,
        by: Priority,
        into: &str,
        rows: &[[Value<'_>; N]],
    ) -> DriverResult<bool> {
        let list = vec![format!("({})", placeholders(N)); rows.len()].join(", ");
        let rest = format!("{into} VALUES {list}");
        self.insert_into(by, &rest, rows.as_flattened()).await
    }

    /// Runs an `INSERT`, given what follows its `INTO`.
    async fn insert_into(
        &self,
        by: Priority,
        rest: &str,
        values: &[Value<'_>],
    ) -> DriverResult<bool> {
        let (table, _) = rest.split_once(' ').expect("columns follow the table");
        let sql = format!("INSERT INTO {rest}");
        self.driver.insert(by, table, &sql, values).await?;
        Ok(true)
    }

    /// The row that starts with the [`columns::INFO`] columns, if this process may use the store.
    fn checked<'a>(&self, rows: &'a [Row]) -> StoreResult<&'a Row> {
        let lost = || {
            StoreError::Refused(
                "idmint_store or idmint_catalog has lost its row; see `idmint doctor`".into(),
            )
        };
        let row = rows.first().ok_or_else(lost)?;
        self.fence.check(&self.stamp_in(row)?)?;
        Ok(row)
    }

    /// Decodes a row that begins with the store's id and its `min_format`.
    fn stamp_in(&self, row: &Row) -> StoreResult<Stamp> {
        let inner = without_ledger(row.int(1)?);
        self.has_ledger.store(inner.is_some(), Relaxed);
        let stored = inner.unwrap_or(row.int(1)?);
        let named = without_table(stored);
        self.names_table.store(named.is_some(), Relaxed);
        if named.is_some() && self.table.get().is_some_and(LeafTable::is_usual) {
            let reason = "this store names Leaf's table in idmint_leaf_table, which cannot be read; see `idmint doctor`";
            return Err(StoreError::Refused(reason.into()));
        }
        Ok(Stamp {
            id: row.text(0),
            min_format: named.unwrap_or(stored),
        })
    }
}

/// A write that clashed with another has not happened, and is no error.
fn unless_clashed(written: DriverResult<bool>) -> StoreResult<bool> {
    match written {
        Err(DriverError::Duplicate | DriverError::Conflict) => Ok(false),
        written => Ok(written?),
    }
}

fn placeholders(count: usize) -> String {
    vec!["?"; count].join(", ")
}

/// The `?` for a list of texts, and their values.
fn list_of<'a>(texts: &[&'a str]) -> (String, Vec<Value<'a>>) {
    let values = texts.iter().map(|&text| text.into()).collect();
    (placeholders(texts.len()), values)
}
