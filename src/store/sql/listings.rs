//! Pages of tags, from the companions and from Leaf's table.
//!
//! Companions sort by the bytes of their names. Leaf's table sorts by its collation, and no index
//! gives it another order. So a listing of both keeps one place in each.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};

use super::SqlStore;
use super::columns::{COMPANION, companion_row, leaf, leaf_row};
use crate::store::driver::Priority::{Control, Normal};
use crate::store::driver::{Driver, DriverResult, Row, Value};
use crate::store::{Cursor, Page, StoreResult, TagRow, TagStore};

/// The column in which [`SqlStore::leaves_after`] gives the key.
pub(super) const KEY_AT: usize = 4;
/// Stands between two places in one cursor. No text has these bytes.
const SEPARATOR: &[u8] = b"\0\xff";

/// How far a listing has come in each table.
struct Places {
    companions: Cursor,
    leaves: Cursor,
}

impl Places {
    fn of(cursor: &Cursor) -> Self {
        let bytes = &cursor.0[..];
        let mut windows = bytes.windows(SEPARATOR.len());
        let (companions, leaves) = match windows.position(|window| window == SEPARATOR) {
            Some(at) => (&bytes[..at], &bytes[at + SEPARATOR.len()..]),
            None => (bytes, bytes),
        };
        Self {
            companions: Cursor(companions.into()),
            leaves: Cursor(leaves.into()),
        }
    }

    fn cursor(self) -> Cursor {
        if self.companions == self.leaves {
            return self.leaves;
        }
        Cursor([&self.companions.0, SEPARATOR, &self.leaves.0].concat())
    }
}

impl<D: Driver> SqlStore<D> {
    /// See [`TagStore::list_tags`]. A tag with a row in Leaf's table is listed when that row is reached.
    pub(super) async fn page_of_both_tables(
        &self,
        after: &Cursor,
        limit: u32,
    ) -> StoreResult<Page<TagRow>> {
        let mut places = Places::of(after);
        let leaves = self.leaves_after("biz_tag", &places.leaves, limit).await?;
        let companions = self.companions_after(&places.companions, limit).await?;
        let mut leaves = leaves.iter().peekable();
        let mut companions = companions.iter().peekable();
        let mut items = Vec::new();
        for _ in 0..limit {
            let order = match (leaves.peek(), companions.peek()) {
                (Some(leaf), Some(companion)) => leaf.get(0).cmp(&companion.get(0)),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (None, None) => break,
            };
            let mut item = TagRow::empty(String::new());
            if let Some(row) = companions.next_if(|_| order.is_ge()) {
                item = companion_row(row)?;
                places.companions = Cursor(row.bytes(0));
            }
            if let Some(row) = leaves.next_if(|_| order.is_le()) {
                item.name = row.text(0);
                item.leaf = Some(leaf(row, 0));
                places.leaves = Cursor(row.bytes(0));
                // No companion that is still to come sorts before this name.
                places.companions.0 = places.companions.0.max(row.bytes(0));
            }
            items.push(item);
        }
        let has_more = leaves.next().or(companions.next()).is_some();
        Ok(Page {
            items: self.completed(items).await?,
            next: has_more.then(|| places.cursor()),
        })
    }

    /// Looks for the other row of each tag that has only one. A companion whose row in Leaf's table
    /// is elsewhere in the listing is left out.
    async fn completed(&self, mut tags: Vec<TagRow>) -> StoreResult<Vec<TagRow>> {
        let halves = tags
            .iter()
            .filter(|tag| tag.leaf.is_none() || tag.companion.is_none());
        let names: Vec<_> = halves.map(|tag| &*tag.name).collect();
        if !names.is_empty() {
            let found = self.find_tags(&names).await?;
            let found: HashMap<_, _> = found.iter().map(|tag| (&tag.name, tag)).collect();
            tags.retain_mut(|tag| {
                let Some(whole) = found.get(&tag.name) else {
                    return true;
                };
                tag.companion.clone_from(&whole.companion);
                tag.leaf.is_some() || whole.leaf.is_none()
            });
        }
        tags.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tags)
    }

    /// The rows of Leaf's table for one page, in the order of `key`.
    pub(super) async fn leaves_after(
        &self,
        key: &str,
        after: &Cursor,
        limit: u32,
    ) -> DriverResult<Vec<Row>> {
        let page = page_of::<D>(key);
        let sql =
            |leaf: &str, table: &str| format!("SELECT {leaf}, {key} FROM {table} WHERE {page}");
        self.query_leaves(Normal, sql, &page_values(after, limit))
            .await
    }

    pub(super) async fn companions_where(
        &self,
        rest: &str,
        values: &[Value<'_>],
    ) -> DriverResult<Vec<Row>> {
        let sql = format!("SELECT {COMPANION} FROM idmint_tag WHERE {rest}");
        self.query(Control, &sql, values).await
    }

    pub(super) async fn companions_after(
        &self,
        after: &Cursor,
        limit: u32,
    ) -> DriverResult<Vec<Row>> {
        let values = page_values(after, limit);
        self.companions_where(&page_of::<D>("name"), &values).await
    }
}

/// The end of a query for one page, by the names in `key`. It takes the [`page_values`].
fn page_of<D: Driver>(key: &str) -> String {
    format!("{} ORDER BY {key} LIMIT ?", D::is_after(key))
}

/// It asks for one row more than `limit`, which shows whether another page follows.
fn page_values(after: &Cursor, limit: u32) -> [Value<'_>; 2] {
    let text = str::from_utf8(&after.0).ok();
    let text = text.filter(|text| !text.contains('\0'));
    let name = text.map_or(Value::Bytes(&after.0), Value::Text);
    [name, (i64::from(limit) + 1).into()]
}

/// Pairs [`COMPANION`] rows with rows of Leaf's table by exact name. Each tag comes with the bytes by which
/// the database sorts it, and in their order. A leaf has those in the column `key_at`.
pub(super) fn merged(
    companions: &[Row],
    leaves: &[Row],
    key_at: usize,
) -> StoreResult<impl Iterator<Item = (Vec<u8>, TagRow)> + use<>> {
    let mut tags = BTreeMap::new();
    for row in companions {
        tags.insert((row.bytes(0), row.bytes(0)), companion_row(row)?);
    }
    for row in leaves {
        let tag = tags.entry((row.bytes(key_at), row.bytes(0)));
        tag.and_modify(|tag| tag.leaf = Some(leaf(row, 0)))
            .or_insert_with(|| leaf_row(row));
    }
    Ok(tags.into_iter().map(|((key, _), tag)| (key, tag)))
}
