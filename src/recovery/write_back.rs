//! Writing back what this node knows and a store has lost: lanes, workers, tags, counters and series.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::Recovery;
use crate::catalog::ServedTag;
use crate::counter::{self, Known, Margin};
use crate::lane::Lane;
use crate::store::{Companion, Store, StoreResult, TagRow};
use crate::tag::{self, Definition};

const TAGS_PER_READ: usize = 2_500;

/// What a store has lost of one tag.
struct Loss<'a> {
    tag: &'a ServedTag,
    /// What the store has of it.
    row: TagRow,
    /// `None` if this node has never understood the tag, and so cannot tell what its counter means.
    known: Option<Known>,
    lost_change: Option<Companion>,
}

impl Recovery {
    pub(super) async fn write_back(&self, lane: &Lane) -> StoreResult<()> {
        lane.restore_records().await?;
        if lane.is_first {
            for generator in self.generators.iter() {
                generator.reclaim().await?;
            }
        }
        let mut tags: Vec<_> = self.catalog.tags().collect();
        tags.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        for (number, part) in tags.chunks(TAGS_PER_READ).enumerate() {
            if number > 0 {
                let done = number * TAGS_PER_READ;
                tracing::info!(done, of = tags.len(), "comparing the tags with the store");
            }
            self.mend_all(lane, find_losses(lane, part).await?).await?;
        }
        if lane.is_first {
            self.ledger.write_back().await?;
        }
        Ok(())
    }

    async fn mend_all(&self, lane: &Lane, losses: Vec<Loss<'_>>) -> StoreResult<()> {
        let margin = if self.gap == 0 {
            Margin::None
        } else {
            Margin::FourRanges
        };
        let mut counters = Vec::new();
        let mut of_counters = Vec::new();
        let mut left = Vec::new();
        for loss in &losses {
            match (&loss.known, &loss.lost_change) {
                (Some(known), None) if loss.row.companion.is_some() => {
                    counters.push((&loss.row, known));
                    of_counters.push(loss);
                }
                _ => left.push(loss),
            }
        }
        let written = counter::write_back_together(lane, &counters, margin).await;
        for (loss, is_written) in of_counters.into_iter().zip(written) {
            if !is_written {
                left.push(loss);
            }
        }
        let writes: Vec<_> = left
            .iter()
            .map(|loss| loss.mend(&*lane.store, margin))
            .collect();
        let writes = stream::iter(writes).buffer_unordered(lane.connections);
        writes.try_collect().await
    }
}

async fn find_losses<'a>(lane: &Lane, tags: &'a [Arc<ServedTag>]) -> StoreResult<Vec<Loss<'a>>> {
    let names: Vec<_> = tags.iter().map(|tag| &*tag.name).collect();
    let rows = lane.store.find_tags(&names).await?;
    let mut rows: HashMap<_, _> = rows
        .into_iter()
        .map(|row| (row.name.clone(), row))
        .collect();
    let mut reads = Vec::new();
    for tag in tags {
        let row = rows.remove(&*tag.name);
        let row = row.unwrap_or_else(|| TagRow::empty(tag.name.to_string()));
        reads.push(Loss::find(lane, tag, row));
    }
    let reads = stream::iter(reads).buffered(lane.connections);
    let losses: Vec<_> = reads.try_collect().await?;
    Ok(losses.into_iter().flatten().collect())
}

impl<'a> Loss<'a> {
    /// `row` is what the store has of the tag. Returns `None` if it has lost nothing of it.
    async fn find(lane: &Lane, tag: &'a ServedTag, row: TagRow) -> StoreResult<Option<Self>> {
        let store = &*lane.store;
        let known = Known::of(tag.understood_row(), tag.given_or_read());
        // Another lane copies its tags from the first again, in their order, and with its counters.
        let lost_change = if lane.is_first {
            lost_change(store, tag, row.companion.as_ref()).await?
        } else {
            None
        };
        let is_behind = match &known {
            Some(known) => counter::is_behind(store, &row, known).await?,
            None => false,
        };
        if lost_change.is_none() && !is_behind {
            return Ok(None);
        }
        tracing::warn!(
            tag = &*tag.name,
            highest = tag.given_or_read().own.highest,
            stored = row.counter(),
            "writing back what the store has lost"
        );
        Ok(Some(Self {
            tag,
            row,
            known,
            lost_change,
        }))
    }

    async fn mend(&self, store: &dyn Store, margin: Margin) -> StoreResult<()> {
        let Self {
            tag, row, known, ..
        } = self;
        let name = &*tag.name;
        if row.companion.is_none() {
            let is_plain =
                Definition::of(name, tag.companion.as_ref()).is_ok_and(|tag| tag.has_leaf());
            match &tag.companion {
                // With its options, so that a skip is capped by the limit of its numbers.
                Some(ours) if !is_plain => tag::insert_copy(store, name, ours).await?,
                _ => tag::adopt(store, name).await?,
            }
        }
        if let Some(companion) = &self.lost_change {
            // At revision 0, the step and description in `leaf_alloc` were not written by idmint.
            let has_our_leaf = row.leaf.is_some() && companion.revision > 0;
            let leaf = known.iter().find_map(Known::leaf).filter(|_| has_our_leaf);
            store.restore_tag(name, companion, leaf.as_ref()).await?;
        }
        match known {
            Some(known) => counter::write_back(store, name, known, margin).await,
            None => Ok(()),
        }
    }
}

/// The companion to write back, if the store has lost a change, or has another tag in its place.
async fn lost_change(
    store: &dyn Store,
    tag: &ServedTag,
    stored: Option<&Companion>,
) -> StoreResult<Option<Companion>> {
    let (Some(ours), Some(stored)) = (&tag.companion, stored) else {
        return Ok(tag.companion.clone());
    };
    let revision = match tag::prevails(&tag.name, ours, stored) {
        // As a new change, which the nodes and lanes that have the other tag will follow.
        Some(true) => {
            let latest = store.info().await?.revision;
            latest.max(stored.revision).max(ours.revision) + 1
        }
        None if ours.revision > stored.revision => ours.revision,
        None | Some(false) => return Ok(None),
    };
    Ok(Some(Companion {
        revision,
        ..ours.clone()
    }))
}
