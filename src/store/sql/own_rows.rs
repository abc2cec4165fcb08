//! The rows that a store has from its start, and putting them back into a table that was emptied.

use super::leaf_table::RECORD;
use super::{SqlStore, ledger};
use crate::store::driver::Driver;
use crate::store::driver::Priority::Control;
use crate::store::stamp::{with_table, without_ledger, without_table};
use crate::store::{SetupStore, Stamp, StoreError, StoreResult, migrations};

/// Each table, the condition that finds its row, and how that row is put back. No two have the same
/// epoch, and no store has any of them. So nodes take the mended table for one that has lost writes.
const OWN_ROWS: [(&str, &str, &str); 5] = [
    (
        "idmint_catalog",
        "singleton = 1",
        "(singleton, revision) SELECT 1, COALESCE(MAX(revision), 0) FROM idmint_tag",
    ),
    (
        "idmint_recovery",
        "singleton = 1",
        "(singleton, epoch, settling, progress, server, rewinds, ended_ms) VALUES (1, -1, 0, 0, '', 0, 0)",
    ),
    (
        "idmint_tag",
        "name = ''",
        "(name, mode, retired, options, description, high, floor, revision) \
         VALUES ('', 'epoch', 1, '{}', '', -2, 0, 0)",
    ),
    (
        "idmint_section",
        "tag = ''",
        "(tag, section, owner, term, ceiling) VALUES ('', 0, '', 0, -3)",
    ),
    (
        "idmint_worker",
        "layout = ''",
        "(layout, worker, holder, reserved_until) VALUES ('', 0, '', -4)",
    ),
];
const STAMP: &str = "idmint_store";

impl<D: Driver> SqlStore<D> {
    /// The tables that lack their row, in a store that has every table.
    pub(super) async fn emptied_tables(&self) -> StoreResult<Vec<&'static str>> {
        let counts =
            OWN_ROWS.map(|(table, row, _)| format!("(SELECT COUNT(*) FROM {table} WHERE {row})"));
        let sql = format!(
            "SELECT {}, (SELECT MAX(min_format) FROM {STAMP}), (SELECT COUNT(*) FROM idmint_migration)",
            counts.join(", ")
        );
        let rows = self.query(Control, &sql, &[]).await?;
        let row = rows.first().ok_or_else(StoreError::changed)?;
        let tables = OWN_ROWS.iter().enumerate();
        let tables = tables.filter(|(column, _)| row.text(*column) == "0");
        let mut tables: Vec<_> = tables.map(|(_, (table, _, _))| *table).collect();
        let Ok(stored) = row.int(OWN_ROWS.len()) else {
            tables.push(STAMP);
            return Ok(tables);
        };
        let stored = without_ledger(stored).unwrap_or(stored);
        if self.is_ledger_emptied().await? {
            tables.push(ledger::TABLE);
        }
        let named = without_table(stored);
        if named.is_some() && self.recorded_table().await?.is_none() {
            tables.push(RECORD);
        }
        // Any other store without a history may just be being set up, and any node finishes that.
        let stamp = Stamp {
            id: String::new(),
            min_format: named.unwrap_or(stored),
        };
        if stamp.pairing().is_some() && row.int(OWN_ROWS.len() + 1)? == 0 {
            tables.push(migrations::TABLE);
        }
        Ok(tables)
    }

    /// A store that has not got the ledger's migration has no ledger to lose.
    async fn is_ledger_emptied(&self) -> StoreResult<bool> {
        if migrations::missing(&self.applied_migrations().await?).count() > 0 {
            return Ok(false);
        }
        let sql = format!("SELECT 1 FROM {} WHERE {}", ledger::TABLE, ledger::OWN_ROW);
        Ok(self.query(Control, &sql, &[]).await?.is_empty())
    }

    /// See [`SetupStore::mend`](crate::store::SetupStore::mend).
    pub(super) async fn insert_own_rows(&self, stamp: &Stamp) -> StoreResult<Vec<&'static str>> {
        let tables = self.emptied_tables().await?;
        if tables.contains(&RECORD) {
            let unknown = || {
                StoreError::Refused(format!("{RECORD} is empty; set leaf_table to what it held"))
            };
            let table = self
                .wanted_table
                .as_ref()
                .filter(|table| !table.is_usual())
                .ok_or_else(unknown)?;
            self.driver.find_table(table.name()).await?;
            self.driver.migrate(&Self::recording(table)).await?;
        }
        for (table, _, row) in OWN_ROWS
            .iter()
            .filter(|(table, _, _)| tables.contains(table))
        {
            self.insert_into(Control, &format!("{table} {row}"), &[])
                .await?;
        }
        if tables.contains(&ledger::TABLE) {
            // This table carries no epoch, so another's has to show the loss.
            self.driver
                .execute(Control, "UPDATE idmint_recovery SET epoch = -5", &[])
                .await?;
            let row = "VALUES ('', '', 0, 0, 0, 0, 0, -1, NULL, 0, 0, 0)";
            self.insert_into(Control, &format!("{} {row}", ledger::TABLE), &[])
                .await?;
        }
        if tables.contains(&STAMP) {
            let is_usual = self.leaf_table().await?.is_usual();
            let format = if is_usual {
                stamp.min_format
            } else {
                with_table(stamp.min_format)
            };
            let into = "idmint_store (singleton, store_id, min_format)";
            self.insert(Control, into, &values![1, &stamp.id, format])
                .await?;
        }
        if tables.contains(&migrations::TABLE) {
            self.create().await?;
        }
        Ok(tables)
    }
}
