//! Tags and their counters, in memory.

use std::collections::BTreeSet;

use super::*;

/// The row among the sections that holds a tag's owed skips.
const OWED_SKIPS: i64 = -1;

fn page<'a, T>(
    names: impl Iterator<Item = &'a String>,
    after: &Cursor,
    limit: u32,
    item: impl Fn(&str) -> T,
) -> Page<T> {
    let names: BTreeSet<_> = names
        .filter(|name| name.as_bytes() > &after.0[..])
        .collect();
    let named = names
        .into_iter()
        .map(|name| (name.clone().into_bytes(), item(name)));
    Page::of(named, limit)
}

/// Applies `write` to each row, and undoes them all if it fails for one.
fn all_or_none<T>(
    tables: &mut Tables,
    rows: Vec<T>,
    write: impl Fn(&mut Tables, T) -> bool,
) -> bool {
    let mut changed = tables.clone();
    let applies = rows.into_iter().all(|row| write(&mut changed, row));
    if applies {
        *tables = changed;
    }
    applies
}

fn companion_row(tables: &Tables, name: &str) -> TagRow {
    TagRow {
        leaf: None,
        ..tables.row(name)
    }
}

#[async_trait]
impl TagStore for MemoryStore {
    async fn read_tag(&self, name: &str) -> StoreResult<TagRead> {
        statement!(self.checked(name), |t| {
            let skips = t.sections.get(&(name.clone(), OWED_SKIPS));
            TagRead {
                row: t.row(&name),
                store_revision: t.revision,
                lookalike: None,
                was_lost: false,
                skips: OwedSkips {
                    owed: skips.map_or(0, |row| row.ceiling),
                    made: skips.map_or(0, |row| row.term),
                },
            }
        })
    }

    async fn read_tags(&self, names: &[&str]) -> StoreResult<Vec<TagRead>> {
        let mut reads = Vec::new();
        for name in names {
            reads.push(self.read_tag(name).await?);
        }
        Ok(reads)
    }

    async fn find_tags(&self, names: &[&str]) -> StoreResult<Vec<TagRow>> {
        let names: BTreeSet<String> = names.iter().map(|&name| name.into()).collect();
        statement!(self.unfenced(), |t| {
            let rows = names.iter().map(|name| t.row(name));
            rows.filter(|row| row.companion.is_some() || row.leaf.is_some())
                .collect()
        })
    }

    async fn list_tags(&self, after: &Cursor, limit: u32) -> StoreResult<Page<TagRow>> {
        self.sorted_tags(after, limit).await
    }

    async fn sorted_tags(&self, after: &Cursor, limit: u32) -> StoreResult<Page<TagRow>> {
        statement!(self.unfenced(after), |t| {
            let names = t.companions.keys().chain(t.leaves.keys());
            page(names, &after, limit, |name| t.row(name))
        })
    }

    async fn companions(&self, after: &Cursor, limit: u32) -> StoreResult<Page<TagRow>> {
        statement!(self.unfenced(after), |t| {
            page(t.companions.keys(), &after, limit, |name| {
                companion_row(t, name)
            })
        })
    }

    async fn leaves(&self, after: &Cursor, limit: u32) -> StoreResult<Page<TagRow>> {
        statement!(self.unfenced(after), |t| {
            page(t.leaves.keys(), &after, limit, |name| TagRow {
                companion: None,
                ..t.row(name)
            })
        })
    }

    async fn changed_tags(&self, revision: i64, limit: u32) -> StoreResult<Vec<TagRow>> {
        statement!(self.unfenced(), |t| {
            let all = t
                .companions
                .iter()
                .map(|(name, stored)| (stored.revision, name));
            let changed: BTreeSet<_> = all
                .filter(|(changed_at, _)| *changed_at > revision)
                .collect();
            let oldest = changed.into_iter().take(limit as usize);
            oldest.map(|(_, name)| companion_row(t, name)).collect()
        })
    }

    async fn folded_owner(&self, folded: &[&str]) -> StoreResult<Option<String>> {
        let folded: Vec<String> = folded.iter().map(|&name| name.into()).collect();
        statement!(self.unfenced(), |t| {
            folded.iter().find_map(|name| t.folded.get(name)).cloned()
        })
    }

    async fn misfit(&self, _: &'static str, _: &[&str]) -> StoreResult<Option<String>> {
        Ok(None)
    }

    async fn insert_companions(&self, rows: &[NewCompanion<'_>]) -> StoreResult<bool> {
        let owned = |row: &NewCompanion<'_>| {
            (
                row.name.to_owned(),
                row.folded.map(String::from),
                row.companion.clone(),
            )
        };
        let rows: Vec<_> = rows.iter().map(owned).collect();
        self.unfenced(|t| {
            all_or_none(t, rows, |t, (name, folded, row)| {
                folded.is_none_or(|folded| insert(&mut t.folded, folded, name.clone()))
                    && insert(&mut t.companions, name, row)
            })
        })
        .await
    }

    async fn insert_leaves(&self, rows: &[(&str, &Leaf)]) -> StoreResult<bool> {
        let rows: Vec<_> = rows
            .iter()
            .map(|&(name, row)| (name.to_owned(), row.clone()))
            .collect();
        self.unfenced(|t| all_or_none(t, rows, |t, (name, row)| insert(&mut t.leaves, name, row)))
            .await
    }

    async fn raise_revision(&self, to: i64) -> StoreResult<()> {
        self.checked(move |t| raise(&mut t.revision, to)).await
    }

    async fn change_tag(&self, seen: &TagRead, change: &TagChange) -> StoreResult<bool> {
        statement!(self.fenced(seen, change), |t| {
            let name = &seen.row.name;
            let row = t.row(name);
            let Some((stored, read)) = row.companion.as_ref().zip(seen.row.companion.as_ref())
            else {
                return false;
            };
            let is_within = |counter| counter <= change.counter_at_most;
            let has_leaf = row.leaf.as_ref().is_some_and(|leaf| is_within(leaf.max_id));
            let applies = t.revision == seen.store_revision
                && stored.revision == read.revision
                && is_within(stored.high)
                && (change.step.is_none() || has_leaf);
            if applies {
                let after = TagRead {
                    row,
                    ..seen.clone()
                }
                .after(&change);
                t.revision = seen.next_revision();
                t.entries.extend(seen.entry_row(&change));
                t.companions
                    .extend(after.companion.map(|row| (name.clone(), row)));
                t.leaves.extend(after.leaf.map(|row| (name.clone(), row)));
            }
            applies
        })
    }

    async fn change_tags(&self, tags: &[(&TagRead, &TagChange)]) -> StoreResult<bool> {
        for (seen, change) in tags {
            if !self.change_tag(seen, change).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn restore_tag(
        &self,
        name: &str,
        ours: &Companion,
        leaf: Option<&Leaf>,
    ) -> StoreResult<()> {
        let leaf = leaf.filter(|_| ours.mode == "segment").cloned();
        statement!(self.checked(name, ours), |t| {
            let stored = t.companions.get_mut(&name);
            let Some(stored) = stored.filter(|stored| stored.revision <= ours.revision) else {
                return;
            };
            match (leaf, t.leaves.get_mut(&name)) {
                (None, _) => {}
                (Some(_), None) => return,
                (Some(leaf), Some(stored)) => {
                    *stored = Leaf {
                        max_id: stored.max_id,
                        ..leaf
                    }
                }
            }
            raise(&mut t.revision, ours.revision);
            *stored = Companion {
                high: stored.high,
                floor: stored.floor.max(ours.floor),
                ..ours
            };
        })
    }
}

#[async_trait]
impl CounterStore for MemoryStore {
    async fn periods(&self, tags: &[&str], from: i64) -> StoreResult<Vec<PeriodRow>> {
        let tags: BTreeSet<String> = tags.iter().map(|&tag| tag.into()).collect();
        statement!(self.unfenced(), |t| {
            let mut rows = Vec::new();
            for ((tag, period), row) in &t.sections {
                if tags.contains(tag) && period.abs() >= from && *period != OWED_SKIPS {
                    rows.push(PeriodRow::new(tag, *period, row.ceiling, row.term));
                }
            }
            rows
        })
    }

    async fn raise_max_id(&self, tag: &str, to: i64) -> StoreResult<()> {
        statement!(self.checked(tag), |t| {
            t.leaves
                .entry(tag)
                .and_modify(|leaf| raise(&mut leaf.max_id, to));
        })
    }

    async fn raise_high(&self, tag: &str, to: i64) -> StoreResult<()> {
        let has_companion = statement!(self.checked(tag), |t| t.raise_high(&tag, to))?;
        has_companion.then_some(()).ok_or_else(StoreError::changed)
    }

    async fn raise_max_ids(&self, tags: &[(&str, i64)]) -> StoreResult<()> {
        for &(tag, to) in tags {
            self.raise_max_id(tag, to).await?;
        }
        Ok(())
    }

    async fn raise_highs(&self, tags: &[(&str, i64)]) -> StoreResult<()> {
        for &(tag, to) in tags {
            statement!(self.checked(tag), |t| t.raise_high(&tag, to))?;
        }
        Ok(())
    }

    async fn raise_ceilings(&self, tag: &str, to: i64) -> StoreResult<()> {
        statement!(self.checked(tag), |t| {
            for (_, row) in t.sections.range_mut((tag.clone(), 0)..(tag, i64::MAX)) {
                raise(&mut row.ceiling, to);
            }
        })
    }

    async fn raise_period(&self, to: &PeriodRow) -> StoreResult<()> {
        statement!(self.checked(to), |t| {
            let row = t.section(&to.tag, to.period);
            raise(&mut row.ceiling, to.ceiling);
            raise(&mut row.term, to.skipped);
        })
    }

    async fn raise_skips(&self, tag: &str, to: OwedSkips) -> StoreResult<()> {
        let row = PeriodRow::new(tag, OWED_SKIPS, to.owed, to.made);
        self.raise_period(&row).await
    }
}
