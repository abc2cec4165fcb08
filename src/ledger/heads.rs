//! The last value of each series that this node has lately seen.
//!
//! A stale one does no harm, because a row that follows it clashes with the one that is stored.

use std::sync::Arc;

use foldhash::HashMap;

use crate::store::{Basis, NumberRow, Series};

/// An entry takes about as much memory as this many keys of other sequences do.
const KEYS_PER_ENTRY: usize = 8;
const MIN_ENTRIES: usize = 64;

/// Where a series stands. By default it has not begun.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Head {
    pub last: i64,
    pub skipped: i64,
}

impl Head {
    pub fn of(row: &NumberRow) -> Self {
        Self {
            last: row.last,
            skipped: row.skipped,
        }
    }
}

#[derive(Clone, Copy)]
struct Entry {
    head: Head,
    /// The horizon and the epoch under which it was seen. No insert may rest on it under others.
    seen_under: (i64, Option<i64>),
}

type Entries = HashMap<(Arc<str>, Series), Entry>;

/// Once `recent` is full it replaces `earlier`. So the series that are used least are dropped.
pub(super) struct Heads {
    recent: Entries,
    earlier: Entries,
    most_recent: usize,
}

impl Heads {
    pub fn new(max_keys: usize) -> Self {
        Self {
            recent: Entries::default(),
            earlier: Entries::default(),
            most_recent: (max_keys / KEYS_PER_ENTRY).max(MIN_ENTRIES) / 2,
        }
    }

    pub fn len(&self) -> usize {
        self.recent.len() + self.earlier.len()
    }

    /// The head, and whether it was seen under this basis.
    pub fn get(&self, tag: &Arc<str>, series: &Series, basis: &Basis) -> Option<(Head, bool)> {
        let key = (tag.clone(), series.clone());
        let entry = self.recent.get(&key).or_else(|| self.earlier.get(&key))?;
        Some((
            entry.head,
            entry.seen_under == (basis.horizon_ms, basis.epoch),
        ))
    }

    /// Takes note of a row that the store has. With a witness, nothing is kept: both sides must be read.
    pub fn note(&mut self, tag: &Arc<str>, row: &NumberRow, basis: &Basis) {
        if basis.witness.is_some() {
            return;
        }
        let key = (tag.clone(), row.series.clone());
        let known = self
            .recent
            .remove(&key)
            .or_else(|| self.earlier.remove(&key));
        let seen = Entry {
            head: Head::of(row),
            seen_under: (basis.horizon_ms, basis.epoch),
        };
        if self.recent.len() >= self.most_recent {
            self.earlier = std::mem::take(&mut self.recent);
        }
        self.recent.insert(
            key,
            known
                .filter(|known| known.head.last > row.last)
                .unwrap_or(seen),
        );
    }

    /// In the order of the tags and their series.
    pub fn all(&self) -> Vec<(Arc<str>, Series, Head)> {
        let entries = self.recent.iter().chain(&self.earlier);
        let mut all: Vec<_> = entries
            .map(|((tag, series), entry)| (tag.clone(), series.clone(), entry.head))
            .collect();
        all.sort_unstable_by(|a, b| (&a.0, &a.1).cmp(&(&b.0, &b.1)));
        all
    }
}
