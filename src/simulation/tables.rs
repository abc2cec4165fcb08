//! The store's content, as plain data that can be copied and put back.

use std::collections::BTreeMap;

use crate::store::{Companion, Leaf, Member, SectionRow, Slot, TagRow};

#[derive(Debug, Clone, Default)]
pub struct Tables {
    pub revision: i64,
    pub layouts: BTreeMap<String, String>,
    pub heartbeats: BTreeMap<String, i64>,
    pub members: BTreeMap<String, Member>,
    pub recovery: Recovery,
    pub sections: BTreeMap<(String, i64), SectionRow>,
    pub companions: BTreeMap<String, Companion>,
    pub slots: BTreeMap<(String, i64), Slot>,
    pub leaves: BTreeMap<String, Leaf>,
    /// The epoch in the tables of sections, tags and slots.
    pub stamps: [i64; 3],
}

#[derive(Debug, Clone, Default)]
pub struct Recovery {
    pub epoch: i64,
    pub settling: bool,
    pub progress: i64,
    pub server: String,
    pub rewinds: i64,
    pub ended_ms: i64,
}

impl Tables {
    pub const STAGES: usize = 5;

    pub fn row(&self, name: &str) -> TagRow {
        TagRow {
            name: name.into(),
            companion: self.companions.get(name).cloned(),
            leaf: self.leaves.get(name).cloned(),
        }
    }

    pub fn rows_after(&self, after: &str) -> Vec<TagRow> {
        let names = self.companions.keys().chain(self.leaves.keys());
        let names: std::collections::BTreeSet<_> =
            names.filter(|name| name.as_str() > after).collect();
        names.into_iter().map(|name| self.row(name)).collect()
    }

    pub fn raise_high(&mut self, name: &str, high: i64) {
        if let Some(companion) = self.companions.get_mut(name) {
            companion.high = companion.high.max(high);
        }
    }

    /// One part of a restore, in the order in which a dump has the tables.
    pub fn restore(&mut self, dump: &Self, stage: usize) {
        let dump = dump.clone();
        match stage {
            0 => {
                (self.revision, self.layouts, self.heartbeats) =
                    (dump.revision, dump.layouts, dump.heartbeats)
            }
            1 => (self.members, self.recovery) = (dump.members, dump.recovery),
            2 => (self.sections, self.stamps[0]) = (dump.sections, dump.stamps[0]),
            3 => (self.companions, self.stamps[1]) = (dump.companions, dump.stamps[1]),
            _ => {
                (self.slots, self.stamps[2], self.leaves) =
                    (dump.slots, dump.stamps[2], dump.leaves)
            }
        }
    }
}
