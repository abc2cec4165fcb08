//! The statements of an examination. None of them can change a row.

use std::collections::BTreeMap;
use std::time::Instant;

use super::columns::leaf_row;
use super::leaf_table::{NEEDED_COLUMNS, RECORD};
use super::{LeafTable, SqlStore, placeholders};
use crate::store::driver::Priority::Control;
use crate::store::driver::{Driver, DriverError, DriverResult, Row, Survey, TableEngine, Value};
use crate::store::examination::{Examination, Scope};
use crate::store::{StoreError, StoreResult, TagRow, migrations};
use Write::{Delete, Insert, Update};

const MAX_LEAF_TAGS: u32 = 1_000_000;

/// A table, a column of it, and what a node does to it besides reading.
type Use<'a> = (&'a str, &'static str, &'static [Write]);

const OWN_TABLES: [Use<'_>; 11] = [
    ("idmint_store", "singleton", &[Update]),
    ("idmint_catalog", "revision", &[Update]),
    ("idmint_tag", "high", &[Insert, Update]),
    ("idmint_node", "port", &[Insert, Update, Delete]),
    ("idmint_layout", "name", &[Insert]),
    ("idmint_worker", "worker", &[Insert, Update]),
    ("idmint_migration", "version", &[]),
    ("idmint_owner", "url", &[Insert, Update, Delete]),
    ("idmint_section", "term", &[Insert, Update]),
    ("idmint_recovery", "epoch", &[Update]),
    ("idmint_lane", "stride", &[Insert]),
];

/// A store of an earlier release gets these only when it is migrated.
const LATER_TABLES: [Use<'_>; 3] = [
    ("idmint_number", "part", &[Insert, Update, Delete]),
    ("idmint_change", "done", &[Insert, Update, Delete]),
    ("idmint_sample", "counter", &[Insert, Delete]),
];

#[derive(Debug, Clone, Copy)]
enum Write {
    Insert,
    Update,
    Delete,
}

impl<D: Driver> SqlStore<D> {
    pub(super) async fn run_examination(&self, scope: Scope) -> StoreResult<Examination> {
        let mut found = Examination::default();
        let mut survey = Survey::default();
        for sql in D::SETTINGS {
            let setting = |row: Row| (row.text(0).to_lowercase(), row.text(1));
            let rows = self.ask(sql).await?;
            survey.settings.extend(rows.into_iter().map(setting));
        }
        // Another process may be migrating. It writes the history last, so this reads that first.
        match self.ask_for_history().await {
            Ok(history) => {
                found.missing_migrations = history.map(|rows| migrations::missing(&rows).count())
            }
            Err(DriverError::Denied(_)) => {}
            Err(error) => return Err(error.into()),
        }
        self.choose_leaf_table(&mut found).await?;
        self.examine_tables(scope, &mut survey, &mut found).await?;
        if !found.is_unreadable {
            self.examine_leaf_table(&mut found).await?;
            if !found.has_store() || scope == Scope::Doctor {
                self.find_lookalikes(&survey, &mut found).await?;
            }
            if found.has_store()
                && found
                    .missing_tables
                    .iter()
                    .all(|table| table == found.leaf.table.name())
            {
                found.emptied_tables = self.emptied_tables().await?;
                // To a user without a grant on it, this table looks the same.
                if found.emptied_tables.contains(&RECORD) {
                    self.note_table(RECORD, &mut found).await?;
                    found.missing_tables.retain(|table| table != RECORD);
                    found
                        .emptied_tables
                        .retain(|&table| table != RECORD || !found.is_unreadable);
                }
            }
        }
        found.cannot_create = !found.has_store() && !self.driver.may_create().await;
        found.server = self.driver.judge(&survey, &found);
        if scope == Scope::Doctor {
            let asked = Instant::now();
            let now = self.ask(&format!("SELECT {}", D::NOW_MS)).await?;
            found.now_ms = now.first().and_then(|row| row.int(0).ok());
            found.round_trip = asked.elapsed();
        }
        Ok(found)
    }

    async fn ask(&self, sql: &str) -> DriverResult<Vec<Row>> {
        self.query(Control, sql, &[]).await
    }

    /// The migrations that are applied, or `None` if there is no store.
    async fn ask_for_history(&self) -> DriverResult<Option<Vec<Row>>> {
        match self.driver.find_table(migrations::TABLE).await {
            Err(error) if error.is_no_table() => Ok(None),
            Err(error) => Err(error),
            Ok(()) => self.ask(migrations::HISTORY).await.map(Some),
        }
    }

    async fn choose_leaf_table(&self, found: &mut Examination) -> StoreResult<()> {
        let recorded = self.recorded_table().await?;
        let recorded = recorded.or_else(|| found.has_store().then(LeafTable::default));
        let both = self.wanted_table.as_ref().zip(recorded.as_ref());
        found.leaf.clash = both.and_then(|(wanted, recorded)| wanted.clash(recorded));
        found.leaf.table = recorded.or(self.wanted_table.clone()).unwrap_or_default();
        Ok(())
    }

    /// Finds out which tables exist, and what this user may do to them.
    async fn examine_tables(
        &self,
        scope: Scope,
        survey: &mut Survey,
        found: &mut Examination,
    ) -> StoreResult<()> {
        let leaf_table = found.leaf.table.clone();
        let leaf: Use<'_> = (leaf_table.name(), "max_id", &[Insert, Update]);
        let mut tables = [&[leaf][..], &OWN_TABLES].concat();
        if found.missing_migrations == Some(0) {
            tables.extend(LATER_TABLES);
        }
        let names: Vec<Value<'_>> = tables.iter().map(|&(table, _, _)| table.into()).collect();
        let sql = D::TABLE_ENGINES.replace('?', &placeholders(names.len()));
        let listed = self.query(Control, &sql, &names).await?;
        // Nearly always, one statement shows that every table is there and may be read.
        let quoted: Vec<_> = tables
            .iter()
            .map(|(table, _, _)| format!("`{table}`"))
            .collect();
        let are_all_there = listed.len() >= tables.len()
            && self
                .ask(&format!("SELECT 1 FROM {} WHERE 1 = 0", quoted.join(", ")))
                .await
                .is_ok();
        for (table, column, writes) in tables {
            let is_leaf = table == leaf_table.name();
            if !are_all_there && !self.note_table(table, found).await? {
                found.leaf.is_missing |= is_leaf;
                continue;
            }
            match listed
                .iter()
                .find(|row| survey.is_same_table(&row.text(0), table))
            {
                Some(row) if row.get(1).is_some() => survey.tables.push(TableEngine {
                    table: table.into(),
                    engine: row.text(1),
                    is_unsafe: row.text(2) == "1",
                }),
                Some(_) => found.leaf.is_view |= is_leaf,
                None => {}
            }
            for &write in writes.iter().filter(|_| scope >= Scope::Node) {
                found.denied.extend(self.denial(write, table, column).await);
            }
        }
        Ok(())
    }

    /// Notes a table that is missing or may not be read. Returns `false` if it is missing.
    async fn note_table(&self, table: &str, found: &mut Examination) -> StoreResult<bool> {
        match self.driver.find_table(table).await {
            Err(error) if error.is_no_table() => {
                found.missing_tables.push(table.into());
                return Ok(false);
            }
            Err(DriverError::Denied(_)) => {
                found.denied.push(format!("SELECT on {table}"));
                found.is_unreadable = true;
            }
            other => other?,
        }
        Ok(true)
    }

    /// Names the grant, if it is missing. A server checks grants before it looks for rows, so a write
    /// of no rows shows them. Any other error, as of a read-only server, has a check of its own.
    async fn denial(&self, write: Write, table: &str, column: &str) -> Option<String> {
        let (grant, sql) = match write {
            Insert => (
                "INSERT",
                format!("INTO `{table}` ({column}) SELECT 0 FROM (SELECT 1) t"),
            ),
            Update => ("UPDATE", format!("`{table}` SET {column} = {column}")),
            Delete => ("DELETE", format!("FROM `{table}`")),
        };
        let sql = format!("{grant} {sql} WHERE 1 = 0");
        let outcome = self.driver.execute(Control, &sql, &[]).await;
        matches!(outcome, Err(DriverError::Denied(_))).then(|| format!("{grant} on {table}"))
    }

    async fn examine_leaf_table(&self, found: &mut Examination) -> StoreResult<()> {
        let has_store = found.has_store();
        let leaf = &mut found.leaf;
        if leaf.is_missing {
            return Ok(());
        }
        match self
            .leaf_tags(&leaf.table, if has_store { 0 } else { MAX_LEAF_TAGS })
            .await
        {
            Err(StoreError::Unfit(fault)) => leaf.fault = Some(fault),
            tags => leaf.tags = Some(tags?).filter(|_| !has_store),
        }
        for column in self.leaf_columns(&leaf.table).await? {
            if column.blocks_inserts() {
                leaf.required_columns.push(column.name);
            } else if column.is("max_id") {
                leaf.counter_type = Some(column.kind);
            }
        }
        let mut keys = BTreeMap::<String, Vec<String>>::new();
        for row in self
            .query(Control, D::UNIQUE_KEYS, &[leaf.table.name().into()])
            .await?
        {
            keys.entry(row.text(0))
                .or_default()
                .push(row.text(1).to_lowercase());
        }
        leaf.lacks_unique_key =
            !leaf.is_view && !keys.values().any(|columns| columns == &["biz_tag"]);
        Ok(())
    }

    /// Up to `limit` tags of a table with Leaf's columns, in the order of their names.
    async fn leaf_tags(&self, table: &LeafTable, limit: u32) -> StoreResult<Vec<TagRow>> {
        let table = table.in_sql();
        let sql = format!("SELECT {NEEDED_COLUMNS} FROM {table} leaf_alloc LIMIT {limit}");
        let mut tags: Vec<_> = self.ask(&sql).await?.iter().map(leaf_row).collect();
        tags.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tags)
    }

    async fn find_lookalikes(&self, survey: &Survey, found: &mut Examination) -> StoreResult<()> {
        const LEAF_LIKE_COLUMNS: usize = 3;
        if self.wanted_table.is_some() || !found.leaf.table.is_usual() {
            return Ok(());
        }
        let mut counts = BTreeMap::<String, usize>::new();
        for row in self.ask(D::LEAF_LIKE_COLUMNS).await? {
            *counts.entry(row.text(0)).or_default() += 1;
        }
        for (name, count) in counts {
            let is_other = !survey.is_same_table(&name, found.leaf.table.name());
            if count == LEAF_LIKE_COLUMNS && is_other && !self.is_older_copy(&name, found).await {
                found.leaf.lookalikes.push(name);
            }
        }
        Ok(())
    }

    /// Whether Leaf's table is known to have each tag of this other one, with a counter as high.
    async fn is_older_copy(&self, name: &str, found: &Examination) -> bool {
        let (Ok(table), Some(ours)) = (LeafTable::new(name), &found.leaf.tags) else {
            return false;
        };
        let is_covered = |theirs: &TagRow| {
            let at = ours.binary_search_by(|tag| tag.name.cmp(&theirs.name));
            at.is_ok_and(|at| ours[at].counter() >= theirs.counter())
        };
        let tags = self.leaf_tags(&table, MAX_LEAF_TAGS).await;
        tags.is_ok_and(|tags| tags.iter().all(is_covered))
    }
}
