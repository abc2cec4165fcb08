//! What was found in a database, as plain data. `src/fitness` judges it.

use std::time::Duration;

use super::{LeafTable, TagRow};
use crate::findings::Report;

/// How much an examination looks at. Each scope includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    /// The tables and the server. A command needs only the grants that it uses.
    Command,
    /// This user's grants.
    Node,
    /// What can give only a warning, and may be slow.
    Doctor,
}

/// What was found in a database, which need not hold a store.
#[derive(Debug, Default)]
pub(crate) struct Examination {
    pub server: ServerFacts,
    pub missing_tables: Vec<String>,
    /// The tables that have lost the row which every store has in them.
    pub emptied_tables: Vec<&'static str>,
    /// `None` if there is no store yet.
    pub missing_migrations: Option<usize>,
    /// What this user may not do, such as `UPDATE on leaf_alloc`.
    pub denied: Vec<String>,
    /// Whether there is a table that this user may not even read.
    pub is_unreadable: bool,
    /// Whether there is no store yet, and this user may not create its tables.
    pub cannot_create: bool,
    pub leaf: LeafExamination,
    /// The server's clock, if it has one, read last of all; and how long that took.
    pub now_ms: Option<i64>,
    pub round_trip: Duration,
}

/// What a driver makes of its server, so that no other code need know the kind of database.
#[derive(Debug, Default)]
pub(crate) struct ServerFacts {
    pub version: String,
    /// Why it takes no writes just now, if it does not.
    pub outage: Option<String>,
    /// The same for two databases on one server. A file has none.
    pub fingerprint: Option<Vec<String>>,
    /// The verdicts on its settings, and on how it keeps the tables.
    pub report: Report,
    pub remedies: Remedies,
}

/// What an operator can do about a fault, in the words of one kind of database.
#[derive(Debug, Default)]
pub(crate) struct Remedies {
    /// For a user who lacks a right.
    pub grant: String,
    /// For a user who may not create tables.
    pub create: Option<String>,
    /// The statement that gives Leaf's table a unique key on `biz_tag`.
    pub add_unique_key: String,
    /// The statement that makes `max_id` a 64-bit integer.
    pub widen_counter: String,
}

/// What was found of Leaf's table.
#[derive(Debug, Default)]
pub(crate) struct LeafExamination {
    /// The one that the store records, or else the one that a new store would get.
    pub table: LeafTable,
    /// Why the setting `leaf_table` does not suit this store.
    pub clash: Option<String>,
    pub is_missing: bool,
    pub is_view: bool,
    /// Why Leaf's columns cannot be read from it.
    pub fault: Option<String>,
    /// The type of `max_id`.
    pub counter_type: Option<String>,
    pub lacks_unique_key: bool,
    /// Other columns without which no row can be inserted.
    pub required_columns: Vec<String>,
    /// Its tags, if there is no store to list them yet.
    pub tags: Option<Vec<TagRow>>,
    /// Other tables with Leaf's columns, if nobody has said which is Leaf's. Before there is a
    /// store, one that is only an older copy of this table is left out.
    pub lookalikes: Vec<String>,
}

impl Examination {
    pub fn has_store(&self) -> bool {
        self.missing_migrations.is_some()
    }
}
