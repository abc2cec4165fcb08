//! Leaf's table: what it is called in one store, and what its columns can hold.
//!
//! It is `leaf_alloc`, unless the store has `idmint_leaf_table`, whose one row names another. Such a
//! store is in format 4. Statements call the table `leaf_alloc` in any case, by an alias.

use std::sync::atomic::Ordering::Relaxed;

use super::SqlStore;
use crate::store::driver::Priority::{self, Control, Normal};
use crate::store::driver::{Condition, Driver, DriverError, DriverResult, Row, RowUpdate, Value};
use crate::store::{StoreError, StoreResult};
use crate::text::quoted;

const USUAL_NAME: &str = "leaf_alloc";
pub(super) const RECORD: &str = "idmint_leaf_table";
/// The columns that Leaf itself needs. Its table may lack `description`.
pub(super) const NEEDED_COLUMNS: &str = "leaf_alloc.biz_tag, leaf_alloc.max_id, leaf_alloc.step";

/// The name of Leaf's table. It is safe to write into a statement.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct LeafTable {
    name: String,
    in_sql: String,
}

impl Default for LeafTable {
    fn default() -> Self {
        Self {
            name: USUAL_NAME.into(),
            in_sql: USUAL_NAME.into(),
        }
    }
}

impl LeafTable {
    const MAX_BYTES: usize = 64;

    pub fn new(name: &str) -> Result<Self, String> {
        let is_plain = |c: char| c.is_alphanumeric() || "_$-".contains(c);
        if !(1..=Self::MAX_BYTES).contains(&name.len()) || !name.chars().all(is_plain) {
            return Err("must be a table's name, without its database: letters, digits, _ $ and -, in at most 64 bytes".into());
        }
        if name.to_ascii_lowercase().starts_with("idmint_") {
            return Err("must not begin with idmint_, as idmint's own tables do".into());
        }
        Ok(if name == USUAL_NAME {
            Self::default()
        } else {
            Self {
                name: name.into(),
                in_sql: format!("`{name}`"),
            }
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its name, as a statement has it.
    pub fn in_sql(&self) -> &str {
        &self.in_sql
    }

    pub fn is_usual(&self) -> bool {
        self.name == USUAL_NAME
    }

    /// A tag's row.
    pub(super) fn row<'a>(&'a self, tag: &'a str) -> RowUpdate<'a> {
        RowUpdate::of(&self.in_sql).when("biz_tag", Condition::Exact, tag)
    }

    /// Why a process with this table in its settings may not use a store that has `recorded`.
    pub(super) fn clash(&self, recorded: &Self) -> Option<String> {
        let (wanted, recorded) = (&self.name, &recorded.name);
        (wanted != recorded)
            .then(|| format!("leaf_table is {wanted}, but this store was set up on {recorded}"))
    }
}

/// A column of Leaf's table.
pub(super) struct LeafColumn {
    pub name: String,
    pub kind: String,
    needs_value: bool,
    max_length: Option<usize>,
    charset: String,
}

impl LeafColumn {
    /// Whether it keeps idmint from inserting rows.
    pub fn blocks_inserts(&self) -> bool {
        self.needs_value
            && !["biz_tag", "max_id", "step", "description"]
                .iter()
                .any(|name| self.is(name))
    }

    pub fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }
}

impl<D: Driver> SqlStore<D> {
    /// The table of a store that has been set up. It fails if the settings name another.
    pub(super) async fn leaf_table(&self) -> StoreResult<&LeafTable> {
        let find = async || {
            let table = self.recorded_table().await?.unwrap_or_default();
            match self
                .wanted_table
                .as_ref()
                .and_then(|wanted| wanted.clash(&table))
            {
                Some(clash) => Err(StoreError::Refused(clash)),
                None => Ok(table),
            }
        };
        self.table.get_or_try_init(find).await
    }

    /// `None` if the store names no table.
    pub(super) async fn recorded_table(&self) -> StoreResult<Option<LeafTable>> {
        // `TABLE_ENGINES` lists only what this user has a grant on, so it needs none on this table.
        if self
            .query(Control, D::TABLE_ENGINES, &[RECORD.into()])
            .await?
            .is_empty()
        {
            return Ok(None);
        }
        let rows = self
            .query(Control, &format!("SELECT name FROM {RECORD}"), &[])
            .await?;
        let unfit = |fault| StoreError::Unfit(format!("the name in {RECORD} {fault}"));
        rows.first()
            .map(|row| LeafTable::new(&row.text(0)).map_err(unfit))
            .transpose()
    }

    /// The statements that record the table. Of two processes that run them, the first decides.
    pub(super) fn recording(table: &LeafTable) -> [String; 2] {
        let name = table.name();
        [
            format!("CREATE TABLE IF NOT EXISTS {RECORD} {}", D::LEAF_RECORD),
            format!("INSERT INTO {RECORD} (singleton, name) VALUES (1, '{name}')"),
        ]
    }

    /// Runs a query that is made from a tag's four columns and the table. If the table has no
    /// `description`, that comes from the companion.
    pub(super) async fn query_leaves(
        &self,
        by: Priority,
        sql: impl Fn(&str, &str) -> String,
        values: &[Value<'_>],
    ) -> DriverResult<Vec<Row>> {
        let table = self.leaf_table().await.map_err(DriverError::Other)?;
        let table = format!("{} leaf_alloc", table.in_sql());
        if self.has_descriptions.load(Relaxed) {
            let columns = format!("{NEEDED_COLUMNS}, leaf_alloc.description");
            match self.query(by, &sql(&columns, &table), values).await {
                Err(DriverError::Other(StoreError::Unfit(_))) => {}
                rows => return rows,
            }
        }
        let columns = format!(
            "{NEEDED_COLUMNS}, (SELECT own.description FROM idmint_tag own WHERE own.name = {})",
            D::LEAF_NAME_BYTES
        );
        let rows = self.query(by, &sql(&columns, &table), values).await?;
        self.has_descriptions.store(false, Relaxed);
        Ok(rows)
    }

    pub(super) async fn leaf_columns(&self, table: &LeafTable) -> StoreResult<Vec<LeafColumn>> {
        let decode = |row: &Row| {
            Ok(LeafColumn {
                name: row.text(0),
                kind: row.text(1).to_lowercase(),
                needs_value: row.text(2) == "1",
                max_length: row.text(3).parse().ok(),
                charset: row
                    .text(4)
                    .replace(|c: char| !c.is_ascii_alphanumeric(), ""),
            })
        };
        self.select(Normal, D::COLUMNS, &[table.name().into()], decode)
            .await
    }

    /// See [`TagStore::misfit`](crate::store::TagStore::misfit).
    pub(super) async fn find_misfit(
        &self,
        column: &str,
        texts: &[&str],
    ) -> StoreResult<Option<String>> {
        let text = &*texts.concat();
        if text.is_empty() {
            return Ok(None);
        }
        let table = self.leaf_table().await?;
        let columns = self.leaf_columns(table).await?;
        let table = table.name();
        if column == "biz_tag"
            && let Some(blocker) = columns.iter().find(|other| other.blocks_inserts())
        {
            return Err(StoreError::Unfit(format!(
                "a new row of {table} needs a value for the column {}; give that column a default, \
                 or insert the row by SQL",
                quoted(&blocker.name)
            )));
        }
        let Some(LeafColumn {
            max_length,
            charset,
            ..
        }) = columns.iter().find(|it| it.is(column))
        else {
            return Ok(None);
        };
        let longest = texts.iter().map(|text| text.chars().count()).max();
        if let Some(most) = max_length.filter(|&most| longest > Some(most)) {
            return Ok(Some(format!(
                "is longer than the {most} characters of {table}.{column}"
            )));
        }
        if text.is_ascii() || charset.is_empty() {
            return Ok(None);
        }
        let sql = format!("SELECT CONVERT(CONVERT(? USING {charset}) USING utf8mb4)");
        let kept = self.query(Normal, &sql, &[text.into()]).await?;
        Ok(kept.iter().any(|row| row.text(0) != text).then(|| {
            format!(
                "has characters that {table}.{column} cannot store in its character set, {charset}"
            )
        }))
    }
}
