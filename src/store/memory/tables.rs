//! A store's content, as plain data that can be copied and put back.

use std::collections::BTreeMap;

use crate::store::{
    Companion, EntryRow, LaneRow, Leaf, Member, NodeRow, NumberRow, PLAIN_FORMAT, Sample,
    SectionRow, Series, Slot, Stamp, TagRow,
};

/// The tables of `migrations/`, each by its primary key.
#[derive(Debug, Clone, Default)]
pub(crate) struct Tables {
    /// `None` until the store has been set up.
    pub id: Option<String>,
    pub min_format: i64,
    pub revision: i64,
    pub lanes: BTreeMap<i64, LaneRow>,
    pub layouts: BTreeMap<String, String>,
    pub nodes: BTreeMap<String, NodeRow>,
    pub members: BTreeMap<String, Member>,
    pub recovery: Recovery,
    pub sections: BTreeMap<(String, i64), SectionRow>,
    pub companions: BTreeMap<String, Companion>,
    /// The tag that holds each folded name.
    pub folded: BTreeMap<String, String>,
    pub slots: BTreeMap<(String, i64), Slot>,
    pub leaves: BTreeMap<String, Leaf>,
    pub numbers: BTreeMap<(String, Series, i64), NumberRow>,
    pub horizon_ms: i64,
    pub entries: Vec<EntryRow>,
    pub samples: Vec<Sample>,
    /// The epoch in the tables of sections, tags and slots.
    pub epochs: [i64; 3],
    /// When the server made the table of tags, and the record of that in the table of sections.
    pub created: i64,
    pub recorded_created: i64,
}

/// The row of `idmint_recovery`.
#[derive(Debug, Clone, Default)]
pub(crate) struct Recovery {
    pub epoch: i64,
    pub settling: bool,
    pub progress: i64,
    pub server: String,
    pub rewinds: i64,
    pub ended_ms: i64,
}

impl Tables {
    /// In how many stages a dump is restored.
    pub const STAGES: usize = 5;
    pub const STAGE_OF_TAGS: usize = 3;

    pub(super) fn set_up(&mut self) {
        if self.id.is_none() {
            self.id = Some(format!("{:032x}", fastrand::u128(..)));
            self.min_format = PLAIN_FORMAT;
            self.created = 1;
        }
    }

    pub(super) fn stamp(&self) -> Option<Stamp> {
        Some(Stamp {
            id: self.id.clone()?,
            min_format: self.min_format,
        })
    }

    pub(super) fn row(&self, name: &str) -> TagRow {
        TagRow {
            name: name.into(),
            companion: self.companions.get(name).cloned(),
            leaf: self.leaves.get(name).cloned(),
        }
    }

    /// The row of a section, a period or the owed skips. It is made unused if it is missing.
    pub(super) fn section(&mut self, tag: &str, section: i64) -> &mut SectionRow {
        let unused = SectionRow {
            section,
            owner: String::new(),
            term: 0,
            ceiling: 0,
        };
        self.sections.entry((tag.into(), section)).or_insert(unused)
    }

    /// Returns whether the tag has a companion.
    pub(super) fn raise_high(&mut self, name: &str, high: i64) -> bool {
        let companion = self.companions.get_mut(name);
        companion
            .map(|stored| raise(&mut stored.high, high))
            .is_some()
    }

    /// One stage of a restore. The stages follow the order in which a dump has the tables.
    pub fn restore(&mut self, dump: &Self, stage: usize) {
        let dump = dump.clone();
        match stage {
            0 => {
                self.revision = dump.revision;
                self.lanes = dump.lanes;
                self.layouts = dump.layouts;
                self.nodes = dump.nodes;
            }
            1 => {
                self.numbers = dump.numbers;
                self.horizon_ms = dump.horizon_ms;
                self.members = dump.members;
                self.recovery = dump.recovery;
            }
            2 => {
                self.sections = dump.sections;
                self.epochs[0] = dump.epochs[0];
                self.recorded_created = dump.recorded_created;
                self.min_format = dump.min_format;
            }
            Self::STAGE_OF_TAGS => {
                self.companions = dump.companions;
                self.folded = dump.folded;
                self.epochs[1] = dump.epochs[1];
            }
            _ => {
                self.slots = dump.slots;
                self.epochs[2] = dump.epochs[2];
                self.leaves = dump.leaves;
            }
        }
    }
}

pub(super) fn raise(number: &mut i64, to: i64) {
    *number = to.max(*number);
}

/// Inserts a row, unless its key is taken.
pub(super) fn insert<K: Ord, V>(table: &mut BTreeMap<K, V>, key: K, value: V) -> bool {
    !table.contains_key(&key) && table.insert(key, value).is_none()
}
