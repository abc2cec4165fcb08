//! The statements behind tags.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;

use super::columns::{
    COMPANION, INFO, INFO_TABLES, companion, companion_row, in_tag, leaf, leaf_row,
};
use super::counters::OWED_SKIPS;
use super::listings::{KEY_AT, merged};
use super::records::mark_done;
use super::{SqlStore, list_of, unless_clashed};
use crate::store::driver::Condition::AtMost;
use crate::store::driver::Priority::{Control, Normal};
use crate::store::driver::{Driver, DriverError, DriverResult, Row, RowUpdate, Value};
use crate::store::{
    Companion, Cursor, Leaf, NewCompanion, OwedSkips, Page, SetupStore, StoreError, StoreResult,
    TagChange, TagRead, TagRow, TagStore,
};

#[async_trait]
impl<D: Driver> TagStore for SqlStore<D> {
    async fn read_tag(&self, name: &str) -> StoreResult<TagRead> {
        // The columns at which the parts of the row begin.
        const REVISION_AT: usize = 2;
        const COMPANION_AT: usize = 3;
        const LEAF_AT: usize = 11;
        const SKIPS_AT: usize = 15;
        let sql = |leaf: &str, table: &str| {
            format!(
                "SELECT {INFO}, {COMPANION}, {leaf}, skips.ceiling, skips.term FROM {INFO_TABLES} \
             LEFT JOIN idmint_section skips ON skips.tag = ? AND skips.section = {OWED_SKIPS} \
             LEFT JOIN idmint_tag ON idmint_tag.name = ? \
             LEFT JOIN {table} ON leaf_alloc.biz_tag = ?"
            )
        };
        let rows = match self.query_leaves(Normal, sql, &[name.into(); 3]).await {
            // `leaf_alloc` cannot hold this name, so it has no such row.
            Err(DriverError::Charset(_)) => {
                self.query_leaves(Normal, sql, &values![name, name, Value::Null])
                    .await
            }
            rows => rows,
        }?;
        let row = self.checked(&rows)?;
        let mut read = TagRead {
            row: TagRow::empty(name.into()),
            store_revision: row.int(REVISION_AT)?,
            lookalike: None,
            was_lost: false,
            skips: OwedSkips {
                owed: row.int(SKIPS_AT).unwrap_or(0),
                made: row.int(SKIPS_AT + 1).unwrap_or(0),
            },
        };
        if row.get(COMPANION_AT).is_some() {
            read.row.companion = Some(companion(row, COMPANION_AT)?);
        }
        match row.get(LEAF_AT) {
            Some(found) if found == name.as_bytes() => read.row.leaf = Some(leaf(row, LEAF_AT)),
            Some(_) => read.lookalike = Some(row.text(LEAF_AT)),
            None => {}
        }
        Ok(read)
    }

    async fn read_tags(&self, names: &[&str]) -> StoreResult<Vec<TagRead>> {
        let store_revision = self.info().await?.revision;
        let rows = self.find_tags(names).await?;
        let mut rows: HashMap<_, _> = rows
            .into_iter()
            .map(|row| (row.name.clone(), row))
            .collect();
        let mut skips = self.owed_skips(names).await?;
        let mut without_leaf = names.to_vec();
        without_leaf.retain(|&name| rows.get(name).is_none_or(|row| row.leaf.is_none()));
        let has_lookalikes = self.may_have_leaves(&without_leaf).await?;
        let mut reads = Vec::new();
        for &name in names {
            let row = rows.remove(name);
            let row = row.unwrap_or_else(|| TagRow::empty(name.into()));
            // Only the database knows which name a lookalike is like.
            if has_lookalikes && row.leaf.is_none() {
                reads.push(self.read_tag(name).await?);
                continue;
            }
            reads.push(TagRead {
                row,
                store_revision,
                lookalike: None,
                was_lost: false,
                skips: skips.remove(name).unwrap_or_default(),
            });
        }
        Ok(reads)
    }

    async fn find_tags(&self, names: &[&str]) -> StoreResult<Vec<TagRow>> {
        let leaves = match self.leaves_among("biz_tag", names).await {
            // One name that the table cannot hold must not hide the others.
            Err(DriverError::Charset(_)) => self.leaves_among(D::LEAF_NAME_BYTES, names).await,
            leaves => leaves,
        }?;
        // A tag's companion is written first, so read it last. Then no tag is seen without it.
        let (list, values) = list_of(names);
        let named = format!("name IN ({list})");
        let companions = self.companions_where(&named, &values).await?;
        let rows = merged(&companions, &leaves, 0)?.map(|(_, row)| row);
        let names: HashSet<&str> = names.iter().copied().collect();
        Ok(rows.filter(|row| names.contains(&*row.name)).collect())
    }

    async fn list_tags(&self, after: &Cursor, limit: u32) -> StoreResult<Page<TagRow>> {
        self.page_of_both_tables(after, limit).await
    }

    async fn sorted_tags(&self, after: &Cursor, limit: u32) -> StoreResult<Page<TagRow>> {
        let leaves = self.leaves_after(D::LEAF_NAME_BYTES, after, limit).await?;
        let companions = self.companions_after(after, limit).await?;
        Ok(Page::of(merged(&companions, &leaves, KEY_AT)?, limit))
    }

    async fn companions(&self, after: &Cursor, limit: u32) -> StoreResult<Page<TagRow>> {
        let companions = self.companions_after(after, limit).await?;
        Ok(Page::of(merged(&companions, &[], 0)?, limit))
    }

    async fn leaves(&self, after: &Cursor, limit: u32) -> StoreResult<Page<TagRow>> {
        let rows = self.leaves_after("biz_tag", after, limit).await?;
        let rows = rows.iter().map(|row| (row.bytes(0), leaf_row(row)));
        Ok(Page::of(rows, limit))
    }

    async fn changed_tags(&self, revision: i64, limit: u32) -> StoreResult<Vec<TagRow>> {
        let later = "revision > ? ORDER BY revision LIMIT ?";
        let values = values![revision, i64::from(limit)];
        let rows = self.companions_where(later, &values).await?;
        rows.iter().map(companion_row).collect()
    }

    async fn folded_owner(&self, folded: &[&str]) -> StoreResult<Option<String>> {
        let (list, values) = list_of(folded);
        let taken = format!("folded IN ({list})");
        let rows = self.companions_where(&taken, &values).await?;
        Ok(rows.first().map(|row| row.text(0)))
    }

    async fn misfit(&self, column: &'static str, texts: &[&str]) -> StoreResult<Option<String>> {
        self.find_misfit(column, texts).await
    }

    async fn insert_companions(&self, rows: &[NewCompanion<'_>]) -> StoreResult<bool> {
        let into =
            "idmint_tag (name, folded, mode, retired, options, description, high, floor, revision)";
        let mut values = Vec::new();
        for &NewCompanion {
            name,
            folded,
            companion,
        } in rows
        {
            values.push(values![
                name,
                folded.map_or(Value::Null, Value::Text),
                &companion.mode,
                i64::from(companion.retired),
                &companion.options,
                &companion.description,
                companion.high,
                companion.floor,
                companion.revision
            ]);
        }
        self.insert_all(Normal, into, &values).await
    }

    async fn insert_leaves(&self, rows: &[(&str, &Leaf)]) -> StoreResult<bool> {
        let table = self.leaf_table().await?.in_sql();
        let is_inserted = if self.has_descriptions.load(Relaxed) {
            let into = format!("{table} (biz_tag, max_id, step, description)");
            let values = rows
                .iter()
                .map(|&(name, leaf)| values![name, leaf.max_id, leaf.step, &leaf.description]);
            self.try_insert(Normal, &into, &values.collect::<Vec<_>>())
                .await
        } else {
            let into = format!("{table} (biz_tag, max_id, step)");
            let values = rows
                .iter()
                .map(|&(name, leaf)| values![name, leaf.max_id, leaf.step]);
            self.try_insert(Normal, &into, &values.collect::<Vec<_>>())
                .await
        };
        if let (Err(DriverError::Duplicate), &[(name, _)]) = (&is_inserted, rows) {
            let sql = format!("SELECT 1 FROM {table} WHERE biz_tag = ?");
            if self.query(Normal, &sql, &[name.into()]).await?.is_empty() {
                return Err(StoreError::Unfit(format!(
                    "another unique key of {table} than that on biz_tag refuses the new row; insert it by SQL"
                )));
            }
        }
        unless_clashed(is_inserted)
    }

    async fn raise_revision(&self, to: i64) -> StoreResult<()> {
        let catalog = RowUpdate::of("idmint_catalog").with("singleton", 1);
        self.repair(vec![catalog.raise("revision", to)])
            .await
            .map(drop)
    }

    async fn change_tag(&self, seen: &TagRead, change: &TagChange) -> StoreResult<bool> {
        let Some(mut rows) = self.changed_rows(seen, change).await? else {
            return Ok(false);
        };
        rows.insert(0, revision_change(seen, seen));
        let entry = seen.entry_row(change);
        self.with_entries(entry.as_slice(), self.race(Normal, rows))
            .await
    }

    async fn change_tags(&self, tags: &[(&TagRead, &TagChange)]) -> StoreResult<bool> {
        let mut rows = Vec::new();
        for (seen, change) in tags {
            match self.changed_rows(seen, change).await? {
                Some(of_tag) => rows.push(of_tag),
                None => return Ok(false),
            }
        }
        let revision = revision_change(tags[0].0, tags[tags.len() - 1].0);
        let entries = tags
            .iter()
            .filter_map(|(seen, change)| seen.entry_row(change));
        let entries: Vec<_> = entries.collect();
        self.with_entries(&entries, self.race_tags(Some(revision), rows))
            .await
    }

    async fn restore_tag(
        &self,
        name: &str,
        companion: &Companion,
        leaf: Option<&Leaf>,
    ) -> StoreResult<()> {
        let tag = in_tag(name)
            .when("revision", AtMost, companion.revision)
            .set("revision", companion.revision)
            .set("mode", &companion.mode)
            .set("retired", i64::from(companion.retired))
            .set("options", &companion.options)
            .set("description", &companion.description)
            .raise("floor", companion.floor);
        let catalog = RowUpdate::of("idmint_catalog").with("singleton", 1);
        let mut rows = vec![catalog.raise("revision", companion.revision), tag];
        if let Some(leaf) = leaf.filter(|_| companion.mode == "segment") {
            rows.push(self.leaf_update(name, leaf.step, &leaf.description).await?);
        }
        self.repair(rows).await.map(drop)
    }
}

impl<D: Driver> SqlStore<D> {
    /// Sets a tag's step in Leaf's table, and its description if that table has them.
    async fn leaf_update<'a>(
        &'a self,
        name: &'a str,
        step: i64,
        description: &'a str,
    ) -> StoreResult<RowUpdate<'a>> {
        let row = self.leaf_table().await?.row(name).set("step", step);
        if !self.has_descriptions.load(Relaxed) {
            return Ok(row);
        }
        Ok(row.set("description", description))
    }

    /// A tag's own part in a change. `None` if it had no companion.
    async fn changed_rows<'a>(
        &'a self,
        seen: &'a TagRead,
        change: &'a TagChange,
    ) -> StoreResult<Option<Vec<RowUpdate<'a>>>> {
        let Some(companion) = &seen.row.companion else {
            return Ok(None);
        };
        let name = &seen.row.name;
        let tag = in_tag(name)
            .with("revision", companion.revision)
            .when("high", AtMost, change.counter_at_most)
            .set("revision", seen.next_revision())
            .set("retired", i64::from(change.retired))
            .set("options", &change.options)
            .set("description", &change.description)
            .raise("floor", change.floor);
        let mut rows = vec![tag];
        if let Some(step) = change.step {
            let leaf = self.leaf_update(name, step, &change.description).await?;
            let leaf = leaf.when("max_id", AtMost, change.counter_at_most);
            rows.push(leaf.raise("max_id", change.floor));
        }
        if let Some(entry) = &change.entry {
            rows.push(mark_done(name, seen.next_revision(), entry));
        }
        Ok(Some(rows))
    }

    /// The rows of Leaf's table whose `key` is one of the names.
    async fn leaves_among(&self, key: &str, names: &[&str]) -> DriverResult<Vec<Row>> {
        let (list, values) = list_of(names);
        let sql =
            |leaf: &str, table: &str| format!("SELECT {leaf} FROM {table} WHERE {key} IN ({list})");
        self.query_leaves(Control, sql, &values).await
    }

    /// `false` only if Leaf's table has no row that its collation takes for one of these names.
    async fn may_have_leaves(&self, names: &[&str]) -> DriverResult<bool> {
        if names.is_empty() {
            return Ok(false);
        }
        match self.leaves_among("biz_tag", names).await {
            Err(DriverError::Charset(_)) => Ok(true),
            leaves => Ok(!leaves?.is_empty()),
        }
    }

    async fn owed_skips(&self, names: &[&str]) -> StoreResult<HashMap<String, OwedSkips>> {
        let (list, values) = list_of(names);
        let sql = format!(
            "SELECT tag, ceiling, term FROM idmint_section \
             WHERE tag IN ({list}) AND section = {OWED_SKIPS}"
        );
        let decode = |row: &Row| {
            let skips = OwedSkips {
                owed: row.int(1)?,
                made: row.int(2)?,
            };
            Ok((row.text(0), skips))
        };
        let skips = self.select(Normal, &sql, &values, decode).await?;
        Ok(skips.into_iter().collect())
    }
}

/// Moves the store's revision past the changes of the tags from `first` to `last`.
fn revision_change(first: &TagRead, last: &TagRead) -> RowUpdate<'static> {
    RowUpdate::of("idmint_catalog")
        .with("singleton", 1)
        .with("revision", first.store_revision)
        .set("revision", last.next_revision())
}
