//! What a store can do, in one trait for each job. `contract` tests every method.
//!
//! A write that returns a `bool` says whether it happened. `false` means that what the caller had
//! read is stale, or that the fence has refused the write.

use std::ops::Range;

use async_trait::async_trait;

use super::{
    Basis, Companion, Cursor, EntryRow, Examination, History, LaneRow, Leaf, LedgerStore, Member,
    NewCompanion, NodeRow, NumberRow, OwedSkips, Page, PeriodRow, Sample, Scope, SectionRow, Slot,
    Stamp, Step, StoreInfo, StoreResult, TagChange, TagRead, TagRow,
};

/// Everything that a store can do, apart from the writes of [`GrantStore`].
pub(crate) trait Store:
    SetupStore
    + TagStore
    + CounterStore
    + WorkerStore
    + SectionStore
    + NodeStore
    + HistoryStore
    + LaneStore
    + RecordStore
    + LedgerStore
{
}

/// What [`SetupStore::open`] may do to a store, and what it requires of it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Opening<'a> {
    /// Whether to set up a store that has none of idmint's tables.
    pub create: bool,
    pub expect_id: Option<&'a str>,
    /// Whether this process keeps to its share of the IDs.
    pub as_lane: bool,
}

/// The store as a whole.
#[async_trait]
pub(crate) trait SetupStore: Send + Sync {
    /// Migrates if needed, and returns how many migrations were missing. From then on, updates are
    /// fenced: they apply only while the store has this id and accepts this process's format.
    async fn open(&self, opening: Opening<'_>) -> StoreResult<usize>;
    /// Fails if the store is not the one that was opened, or no longer accepts this process.
    async fn info(&self) -> StoreResult<StoreInfo>;
    /// Ends the idle connections politely, and the others when their calls end.
    async fn close(&self);
    /// Looks at a store that need not be open, or even set up, and changes nothing.
    async fn examine(&self, scope: Scope) -> StoreResult<Examination>;
    /// Gives each table that was emptied the row that every store has in it, and returns those
    /// tables. `stamp` is for `idmint_store`. Nodes then find that the store has lost writes.
    async fn mend(&self, stamp: &Stamp) -> StoreResult<Vec<&'static str>>;

    /// Sets up the tables that are missing, and does not open the store.
    async fn create(&self) -> StoreResult<()>;
    /// The stamp of a database that need not be open. `None` if it has not been set up.
    async fn stamp(&self) -> StoreResult<Option<Stamp>>;
    /// Changes the stamp, if it is still as `seen`.
    async fn restamp(&self, seen: &Stamp, to: &Stamp) -> StoreResult<bool>;
    /// Fences later updates by this stamp's id, and by its pairing if it has one.
    fn assume(&self, stamp: &Stamp);
    /// Whether a connection may be made while several of the listed servers take writes.
    fn allow_rivals(&self, are_allowed: bool);
}

/// The writes that give a node IDs, or a lease on them.
///
/// What they give is safe only if the store does not forget it. So a lane's guard is the only holder
/// of this trait, and lends it to a call that it then confirms.
#[async_trait]
pub(crate) trait GrantStore: Send + Sync {
    /// Moves both `max_id` and `high` to `end`, if the tag's rows are still as `seen`.
    async fn reserve_leaf(&self, seen: &TagRow, end: i64) -> StoreResult<bool>;
    /// Moves the companion's `high` to `end`, if the companion is still as `seen`.
    async fn reserve_own(&self, seen: &TagRow, end: i64) -> StoreResult<bool>;
    /// Like [`Self::reserve_leaf`], for one or more tags at once. After `false`, some may have moved.
    async fn reserve_leaves(&self, tags: &[(&TagRow, i64)]) -> StoreResult<bool>;
    /// Like [`Self::reserve_own`], for one or more tags at once. After `false`, some may have moved.
    async fn reserve_owns(&self, tags: &[(&TagRow, i64)]) -> StoreResult<bool>;
    /// Moves a period's row, if it is still `from` and the tag's definition is still as `seen`.
    async fn reserve_period(
        &self,
        seen: &TagRow,
        from: &PeriodRow,
        to: &PeriodRow,
    ) -> StoreResult<bool>;

    /// Like [`LedgerStore::insert_numbers`], for numbers that callers are to get.
    async fn claim_numbers(&self, basis: &Basis, rows: &[NumberRow]) -> StoreResult<bool>;

    /// Writes `slot`, if its row is still as `seen`, or still missing.
    async fn claim_slot(&self, seen: Option<&Slot>, slot: &Slot) -> StoreResult<bool>;
    /// Raises `reserved_until`, if the slot still has this holder.
    async fn extend_slot(&self, slot: &Slot) -> StoreResult<bool>;

    /// Begins a lease on sections.
    async fn insert_member(&self, member: &Member) -> StoreResult<bool>;
    /// Raises the heartbeat, unless the member has ended or has a higher one.
    async fn renew_member(&self, token: &str, heartbeat: i64) -> StoreResult<bool>;
    /// Gives the section an owner, the next term and a ceiling, if it is still as `seen`.
    async fn claim_section(
        &self,
        tag: &str,
        seen: &SectionRow,
        owner: &str,
        ceiling: i64,
    ) -> StoreResult<bool>;
    /// Raises the section's ceiling to that in `to`, if it still has that owner and term.
    async fn raise_section(&self, tag: &str, to: &SectionRow) -> StoreResult<bool>;
}

/// Tags: their companions, and their rows in `leaf_alloc`.
#[async_trait]
pub(crate) trait TagStore: Send + Sync {
    /// Whichever rows the name has. It fails as [`SetupStore::info`] does.
    async fn read_tag(&self, name: &str) -> StoreResult<TagRead>;
    /// Like [`Self::read_tag`] for each of one or more names, but with a few statements for all.
    async fn read_tags(&self, names: &[&str]) -> StoreResult<Vec<TagRead>>;
    /// The rows of those `names` that exist, matched exactly.
    async fn find_tags(&self, names: &[&str]) -> StoreResult<Vec<TagRow>>;
    /// Every tag, with work in proportion to `limit`. A page may be short. The order is that of the
    /// names' bytes, except where `leaf_alloc` sorts them otherwise.
    async fn list_tags(&self, after: &Cursor, limit: u32) -> StoreResult<Page<TagRow>>;
    /// Every tag, strictly in the byte order of the names. Each page may read all of `leaf_alloc`.
    async fn sorted_tags(&self, after: &Cursor, limit: u32) -> StoreResult<Page<TagRow>>;
    /// The companions, in the byte order of the names.
    async fn companions(&self, after: &Cursor, limit: u32) -> StoreResult<Page<TagRow>>;
    /// The rows of `leaf_alloc`, in that table's own order.
    async fn leaves(&self, after: &Cursor, limit: u32) -> StoreResult<Page<TagRow>>;
    /// The companions that changed after `revision`, oldest first.
    async fn changed_tags(&self, revision: i64, limit: u32) -> StoreResult<Vec<TagRow>>;
    /// A tag that holds one of these folded names.
    async fn folded_owner(&self, folded: &[&str]) -> StoreResult<Option<String>>;
    /// Why a column of Leaf's table cannot store one of the texts, as the end of a sentence. For
    /// `biz_tag` it fails if the table takes no new row at all.
    async fn misfit(&self, column: &'static str, texts: &[&str]) -> StoreResult<Option<String>>;

    /// Inserts all of the companions, or none if a name or a folded name is taken.
    async fn insert_companions(&self, rows: &[NewCompanion<'_>]) -> StoreResult<bool>;
    /// Inserts all of the rows into `leaf_alloc`, or none if a name is taken.
    async fn insert_leaves(&self, rows: &[(&str, &Leaf)]) -> StoreResult<bool>;
    /// Inserts a companion, unless its name or its folded name is taken.
    async fn insert_companion(
        &self,
        name: &str,
        folded: Option<&str>,
        companion: &Companion,
    ) -> StoreResult<bool> {
        let row = NewCompanion {
            name,
            folded,
            companion,
        };
        self.insert_companions(&[row]).await
    }
    /// Inserts a row into `leaf_alloc`, unless its name is taken.
    async fn insert_leaf(&self, name: &str, leaf: &Leaf) -> StoreResult<bool> {
        self.insert_leaves(&[(name, leaf)]).await
    }
    /// Raises the store's revision, and fails if the fence refuses that.
    async fn raise_revision(&self, to: i64) -> StoreResult<()>;
    /// Changes a tag and raises the store's revision, at once.
    async fn change_tag(&self, seen: &TagRead, change: &TagChange) -> StoreResult<bool>;
    /// Like [`Self::change_tag`] for each of one or more tags in turn. So each read must have the store's
    /// revision that the change before it leaves. Either all changes have a step, or none has. The
    /// same holds for an entry.
    ///
    /// After `false`, some of the tags may have changed.
    async fn change_tags(&self, tags: &[(&TagRead, &TagChange)]) -> StoreResult<bool>;
    /// Writes a companion with its own revision, and the step and description of `leaf`. It writes
    /// nothing if the stored companion is newer, and fails if the fence refuses it.
    async fn restore_tag(
        &self,
        name: &str,
        companion: &Companion,
        leaf: Option<&Leaf>,
    ) -> StoreResult<()>;
}

/// Raising counters without giving anything to anyone. A raise never lowers, and fails if the fence
/// refuses it.
#[async_trait]
pub(crate) trait CounterStore: Send + Sync {
    /// The rows of these tags that bear on the periods from `from` on.
    async fn periods(&self, tags: &[&str], from: i64) -> StoreResult<Vec<PeriodRow>>;
    /// Raises the counter in `leaf_alloc`, if the tag has a row there.
    async fn raise_max_id(&self, tag: &str, to: i64) -> StoreResult<()>;
    /// Raises the counter in the companion, and fails if there is none.
    async fn raise_high(&self, tag: &str, to: i64) -> StoreResult<()>;
    /// Like [`Self::raise_max_id`], for many tags in one statement.
    async fn raise_max_ids(&self, tags: &[(&str, i64)]) -> StoreResult<()>;
    /// Raises the counters in those of the companions that exist, in one statement.
    async fn raise_highs(&self, tags: &[(&str, i64)]) -> StoreResult<()>;
    /// Raises the ceiling of each of the tag's sections.
    async fn raise_ceilings(&self, tag: &str, to: i64) -> StoreResult<()>;
    /// Raises both of a row's numbers, and makes the row if it is missing.
    async fn raise_period(&self, to: &PeriodRow) -> StoreResult<()>;
    /// Raises both sums, which [`TagStore::read_tag`] gives.
    async fn raise_skips(&self, tag: &str, to: OwedSkips) -> StoreResult<()>;
}

/// Snowflakes: their layouts, and the slots of their workers.
#[async_trait]
pub(crate) trait WorkerStore: Send + Sync {
    /// The definition that is recorded under this name.
    async fn layout(&self, name: &str) -> StoreResult<Option<String>>;
    /// The names of the layouts that are recorded.
    async fn layout_names(&self) -> StoreResult<Vec<String>>;
    /// Records a layout, unless its name is taken.
    async fn insert_layout(&self, name: &str, definition: &str) -> StoreResult<bool>;
    /// The highest slots of `pool` that have ever been leased, from the top down.
    async fn slots(&self, layout: &str, pool: Range<i64>, limit: u32) -> StoreResult<Vec<Slot>>;
    /// The slots of all layouts that name a holder.
    async fn held_slots(&self) -> StoreResult<Vec<Slot>>;
    /// Writes back a lease that the store has lost, if the row is still as `seen`. It gives the node
    /// no time that it did not have, so it needs no guard.
    async fn restore_slot(&self, seen: Option<&Slot>, slot: &Slot) -> StoreResult<bool>;
    /// Frees the slot and sets `reserved_until`, if it still has this holder.
    async fn release_slot(&self, slot: &Slot) -> StoreResult<bool>;
}

/// Sequences: their sections, and the members that may own them.
#[async_trait]
pub(crate) trait SectionStore: Send + Sync {
    /// In the order of their tokens.
    async fn members(&self) -> StoreResult<Vec<Member>>;
    /// Ends a member for good, unless its heartbeat has passed the given one.
    async fn end_member(&self, token: &str, heartbeat: Option<i64>) -> StoreResult<()>;
    /// In the order of their numbers.
    async fn sections(&self, tag: &str) -> StoreResult<Vec<SectionRow>>;
    /// Makes those of the first `count` sections that `seen` lacks.
    async fn insert_sections(
        &self,
        tag: &str,
        seen: &[SectionRow],
        count: i64,
    ) -> StoreResult<bool>;
    /// Gives the section no owner and the next term, if it is still as `seen`.
    async fn free_section(&self, tag: &str, seen: &SectionRow) -> StoreResult<bool>;
    /// Raises the section's ceiling, and writes the owner and the term if that term is later. It
    /// makes the row if it is missing, and fails if the fence refuses.
    async fn restore_section(&self, tag: &str, to: &SectionRow) -> StoreResult<()>;
}

/// The nodes and their heartbeats.
#[async_trait]
pub(crate) trait NodeStore: Send + Sync {
    /// Writes the node's row, and makes it if it is missing.
    async fn heartbeat(&self, node: &NodeRow) -> StoreResult<()>;
    /// Writes the node's heartbeat, if the stored one is `at_least` this.
    async fn renew_node(&self, node: &NodeRow, at_least: i64) -> StoreResult<bool>;
    /// In the order in which they started.
    async fn nodes(&self) -> StoreResult<Vec<NodeRow>>;
    async fn remove_node(&self, token: &str) -> StoreResult<()>;
    /// Removes some of the nodes that have been silent since then.
    async fn remove_nodes_unseen_since(&self, unix_ms: i64) -> StoreResult<()>;
}

/// The evidence of lost writes, and the progress of a recovery.
#[async_trait]
pub(crate) trait HistoryStore: Send + Sync {
    /// Fails as [`SetupStore::info`] does, and on a server that is read-only.
    async fn history(&self) -> StoreResult<History>;
    /// Counts the connections that have ended. The next may lead to another server.
    fn breaks(&self) -> u64;
    /// Takes a step, if the epoch is still as `seen`.
    async fn record(&self, seen: &History, step: Step) -> StoreResult<bool>;
}

/// What a store records of the lanes.
#[async_trait]
pub(crate) trait LaneStore: Send + Sync {
    async fn lanes(&self) -> StoreResult<Vec<LaneRow>>;
    /// Records a lane, unless its offset is taken.
    async fn insert_lane(&self, lane: &LaneRow) -> StoreResult<bool>;
    /// Stops every process that does not keep to a share of the IDs, for good.
    async fn fence_as_lane(&self) -> StoreResult<()>;
}

/// What a store records for people: the history of the tags, and samples of their counters. No ID
/// depends on either, so a witness has neither.
#[async_trait]
pub(crate) trait RecordStore: Send + Sync {
    /// A tag's entries from before a [place](EntryRow::place), newest first.
    async fn entries(
        &self,
        tag: &str,
        before: (i64, i64),
        limit: u32,
    ) -> StoreResult<Vec<EntryRow>>;
    /// Records changes that did not go through [`TagStore::change_tag`].
    async fn insert_entries(&self, rows: &[EntryRow]) -> StoreResult<()>;
    /// The samples of these tags, oldest first.
    async fn samples(&self, tags: &[&str]) -> StoreResult<Vec<Sample>>;
    /// Adds samples, and removes those of the same tags from before `keep_from_ms`.
    async fn insert_samples(&self, rows: &[Sample], keep_from_ms: i64) -> StoreResult<()>;
}
