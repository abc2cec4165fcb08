//! What the store holds, as plain data. `migrations/mysql` explains the columns.

/// The store as a whole.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct StoreInfo {
    pub id: String,
    pub revision: i64,
    /// The database server's clock. SQLite has none of its own.
    pub now_ms: Option<i64>,
}

/// A row of `idmint_tag`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Companion {
    pub mode: String,
    pub retired: bool,
    pub options: String,
    pub description: String,
    pub high: i64,
    pub floor: i64,
    pub revision: i64,
}

impl Companion {
    /// The first ID that nobody can have been given, as far as this row knows.
    pub fn counter(&self) -> i64 {
        self.high.max(self.floor)
    }
}

/// A companion to insert.
#[derive(Debug, Clone, Copy)]
pub(crate) struct NewCompanion<'a> {
    pub name: &'a str,
    /// The name without case, if this tag is to hold that.
    pub folded: Option<&'a str>,
    pub companion: &'a Companion,
}

/// A row of `leaf_alloc`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Leaf {
    pub max_id: i64,
    pub step: i64,
    pub description: String,
}

/// Whichever of its two rows a name has.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct TagRow {
    pub name: String,
    pub companion: Option<Companion>,
    pub leaf: Option<Leaf>,
}

impl TagRow {
    pub fn empty(name: String) -> Self {
        Self {
            name,
            companion: None,
            leaf: None,
        }
    }

    /// The store's revision at the tag's last change. It is 0 for a row that came by SQL.
    pub fn revision(&self) -> i64 {
        self.companion.as_ref().map_or(0, |row| row.revision)
    }

    /// The first ID that nobody can have been given: the greatest of the stored counters.
    pub fn counter(&self) -> i64 {
        let ours = self.companion.as_ref().map_or(1, Companion::counter);
        let leafs = self.leaf.as_ref().map_or(1, |leaf| leaf.max_id);
        ours.max(leafs).max(1)
    }
}

/// One tag, and what is needed to change it.
#[derive(Debug, Clone)]
pub(crate) struct TagRead {
    pub row: TagRow,
    pub store_revision: i64,
    /// Another name in `leaf_alloc` that the table's collation cannot tell from this one.
    pub lookalike: Option<String>,
    pub skips: OwedSkips,
    /// Whether the store had lost the tag, and its witness has just given it back.
    pub was_lost: bool,
}

/// The skips that nodes have left to a later release, because they did not understand the tag.
///
/// Each number is a sum of gaps, and only rises. While `owed` is above `made`, the tag waits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct OwedSkips {
    pub owed: i64,
    pub made: i64,
}

impl TagRead {
    /// The revision that a change on top of this read gets.
    pub fn next_revision(&self) -> i64 {
        let latest = self.store_revision.max(self.row.revision());
        latest.saturating_add(1)
    }

    /// The row that `change` adds to the tag's history.
    pub fn entry_row(&self, change: &TagChange) -> Option<EntryRow> {
        Some(EntryRow {
            entry: change.entry.clone()?,
            tag: self.row.name.clone(),
            revision: self.next_revision(),
        })
    }

    /// The rows as `change` leaves them.
    pub fn after(&self, change: &TagChange) -> TagRow {
        let mut row = self.row.clone();
        if let Some(companion) = &mut row.companion {
            companion.retired = change.retired;
            companion.options.clone_from(&change.options);
            companion.description.clone_from(&change.description);
            companion.floor = companion.floor.max(change.floor);
            companion.revision = self.next_revision();
        }
        if let (Some(leaf), Some(step)) = (&mut row.leaf, change.step) {
            leaf.step = step;
            leaf.description.clone_from(&change.description);
            leaf.max_id = leaf.max_id.max(change.floor);
        }
        row
    }
}

/// The new content of a tag's rows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct TagChange {
    pub retired: bool,
    pub options: String,
    pub description: String,
    /// Raises `floor`, and `max_id` along with `step`. Neither is ever lowered.
    pub floor: i64,
    /// With a step, the `leaf_alloc` row must exist and is written too.
    pub step: Option<i64>,
    /// The change fails if a reservation has taken a counter above this.
    pub counter_at_most: i64,
    /// The entry for the tag's history. It is stored if and only if the change is.
    pub entry: Option<Entry>,
}

/// What a tag's history says of one change.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Entry {
    /// Unix microseconds. The last three digits are random, to tell racing changes apart.
    pub at_us: i64,
    pub actor: String,
    pub action: String,
    /// The fields that differ, as JSON.
    pub old: String,
    pub new: String,
}

/// A row of `idmint_change`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct EntryRow {
    pub tag: String,
    pub revision: i64,
    pub entry: Entry,
}

impl EntryRow {
    /// A tag's history is in the order of these.
    pub fn place(&self) -> (i64, i64) {
        (self.revision, self.entry.at_us)
    }
}

/// A row of `idmint_sample`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Sample {
    pub tag: String,
    pub at_ms: i64,
    /// 0 for a tag without periods.
    pub period: i64,
    pub counter: i64,
}

/// A row of `idmint_node`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct NodeRow {
    pub token: String,
    pub host: String,
    pub port: i64,
    pub version: String,
    pub heartbeat: i64,
    pub started_ms: i64,
    pub seen_ms: i64,
}

/// A row of `idmint_worker`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Slot {
    pub layout: String,
    pub worker: i64,
    /// A node's token, or empty after a clean stop.
    pub holder: String,
    pub reserved_until_ms: i64,
}

/// A row of `idmint_owner`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Member {
    pub token: String,
    pub url: String,
    pub lease_ms: i64,
    pub heartbeat: i64,
    /// Whether its lease can no longer be renewed. Only a store with a witness can tell.
    pub is_ending: bool,
}

/// A row of `idmint_section`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct SectionRow {
    pub section: i64,
    pub owner: String,
    pub term: i64,
    pub ceiling: i64,
}

/// A row of `idmint_section` that belongs to a counter with periods. `counter/periods.rs` explains it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct PeriodRow {
    pub tag: String,
    /// The column `section`. It is negative for a gap.
    pub period: i64,
    pub ceiling: i64,
    /// The column `term`.
    pub skipped: i64,
}

impl PeriodRow {
    pub fn new(tag: &str, period: i64, ceiling: i64, skipped: i64) -> Self {
        Self {
            tag: tag.into(),
            period,
            ceiling,
            skipped,
        }
    }
}

/// The row of `idmint_recovery`, and what it should be compared with.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct History {
    pub info: StoreInfo,
    /// The server or cluster that answered, and the one that the store last ran on.
    pub server: String,
    pub recorded_server: String,
    pub epoch: i64,
    pub settling: bool,
    pub progress: i64,
    pub rewinds: i64,
    pub ended_ms: i64,
    /// Whether every table with ranges carries the same epoch.
    pub is_whole: bool,
    /// What shows when the server made the table of tags, and the store's record of that. They differ
    /// after a dump has been restored, or the table rebuilt. Each is 0 if it is not known.
    pub created: i64,
    pub recorded_created: i64,
    /// Whether a witness must accept every range too.
    pub is_witnessed: bool,
}

impl History {
    /// Whether the store last ran on another server.
    pub fn has_moved(&self) -> bool {
        !self.recorded_server.is_empty() && self.recorded_server != self.server
    }

    /// The step that records the server or the time of the tables, if that has never been done.
    pub fn unrecorded(&self) -> Option<Step> {
        if self.recorded_server.is_empty() && !self.server.is_empty() {
            return Some(Step::FirstServer);
        }
        (self.recorded_created == 0 && self.created != 0).then_some(Step::Created)
    }

    /// Whether the table of tags has been made anew since the store recorded its time.
    pub fn is_recreated(&self) -> bool {
        self.created != 0 && self.recorded_created != 0 && self.created != self.recorded_created
    }
}

/// A change to the row of `idmint_recovery`.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Step {
    /// Records the server of a store that has none.
    FirstServer,
    /// Records when the table of tags was made.
    Created,
    /// Tells the nodes of a store with a witness to repair it, by a new epoch. Nothing settles.
    Mark { epoch: i64 },
    /// Begins a recovery under a new epoch.
    Alarm { epoch: i64 },
    /// Shows that a node is at work. Of the nodes that saw the same progress, one succeeds.
    Progress,
    /// Ends the recovery.
    Finish { ended_ms: i64 },
}

/// A row of `idmint_lane`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct LaneRow {
    pub share: super::Share,
    pub store_id: String,
    pub is_first: bool,
}
