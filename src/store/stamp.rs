//! The row of `idmint_store`: which store a database holds, and which processes may write to it.
//!
//! Its `min_format` is 1 for a store, and 2 for a lane. In format 3, that of a store with a witness,
//! it is the pairing's number followed by one digit:
//!
//! | Digit | The database is |
//! |---|---|
//! | 3, 4 | a store, or a lane |
//! | 5, 6 | the witness of a store, or of a lane |
//! | 7 | a witness that has been removed |
//!
//! So every statement that is fenced by the format is fenced by the pairing too, and releases that
//! know no witness refuse both databases.
//!
//! In format 4, a store names Leaf's table. Its `min_format` is then 41, or 42 for a lane. With a
//! witness, its digit is 8, or 9 for a lane. So no process can overlook the name and use `leaf_alloc`.
//! A [`Stamp`] has the number that the store would have without the name.
//!
//! In format 5, a store has exact sequences. Its `min_format` is any of the above, followed by the
//! digits 50, which every earlier release refuses. A [`Stamp`] has the number without them.

/// The version of the stored format of a store that has every ID.
pub(super) const PLAIN_FORMAT: i64 = 1;
/// The version of the stored format of a lane.
pub(super) const LANE_FORMAT: i64 = 2;
/// The version of the stored format of a store that names Leaf's table.
const NAMED_TABLE_FORMAT: i64 = 4;
/// The version of the stored format of a store that has exact sequences. It is the latest.
const LEDGER_FORMAT: i64 = 5;

/// The column `min_format` of a store that has exact sequences, given what it would be without.
pub(super) fn with_ledger(min_format: i64) -> i64 {
    min_format
        .saturating_mul(100)
        .saturating_add(LEDGER_FORMAT * 10)
}

/// The reverse of [`with_ledger`], if the column is that of such a store.
pub(super) fn without_ledger(stored: i64) -> Option<i64> {
    Some(stored / 100).filter(|&format| format > 0 && with_ledger(format) == stored)
}

/// The column `min_format` of a store that names Leaf's table, given its stamp's.
pub(super) fn with_table(min_format: i64) -> i64 {
    match min_format {
        0..=LANE_FORMAT => NAMED_TABLE_FORMAT * 10 + min_format,
        _ if is_pairing(min_format) && matches!(min_format % 10, 3 | 4) => min_format + 5,
        _ => min_format,
    }
}

/// A stamp's `min_format`, if the column's is that of a store that names Leaf's table.
pub(super) fn without_table(stored: i64) -> Option<i64> {
    let candidates = [PLAIN_FORMAT, LANE_FORMAT, stored.saturating_sub(5)];
    let is_it = |&format: &i64| format > 0 && with_table(format) == stored;
    candidates.into_iter().find(is_it)
}

fn is_pairing(min_format: i64) -> bool {
    min_format / 10 >= Pairing::LEAST_NUMBER
}

/// What a database is to a pairing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Store,
    Witness,
    FormerWitness,
}

/// The bond between a store and one witness.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Pairing {
    /// Each new witness of a store gets a higher number: the Unix millisecond, where that is higher.
    pub number: i64,
    pub is_lane: bool,
}

impl Pairing {
    /// Far above any version, so that neither can be taken for the other.
    pub const LEAST_NUMBER: i64 = 1_000_000_000_000;
}

/// The row of `idmint_store`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Stamp {
    /// A witness has the id of its store.
    pub id: String,
    pub min_format: i64,
}

impl Stamp {
    /// The stamp of a store that has no witness.
    pub fn alone(id: &str, is_lane: bool) -> Self {
        let min_format = if is_lane { LANE_FORMAT } else { PLAIN_FORMAT };
        let id = id.into();
        Self { id, min_format }
    }

    /// The stamp of one side of a pairing.
    pub fn paired(id: &str, part: Part, pairing: Pairing) -> Self {
        let digit = match part {
            Part::Store => 3 + i64::from(pairing.is_lane),
            Part::Witness => 5 + i64::from(pairing.is_lane),
            Part::FormerWitness => 7,
        };
        let min_format = pairing.number * 10 + digit;
        let id = id.into();
        Self { id, min_format }
    }

    /// `None` for a store that has no witness.
    pub fn pairing(&self) -> Option<(Part, Pairing)> {
        let number = self.min_format / 10;
        let (part, is_lane) = match self.min_format % 10 {
            _ if !is_pairing(self.min_format) => return None,
            3 => (Part::Store, false),
            4 => (Part::Store, true),
            5 => (Part::Witness, false),
            6 => (Part::Witness, true),
            7 => (Part::FormerWitness, false),
            _ => return None,
        };
        Some((part, Pairing { number, is_lane }))
    }

    pub fn is_lane(&self) -> bool {
        self.min_format == LANE_FORMAT || self.pairing().is_some_and(|(_, with)| with.is_lane)
    }

    /// Whether this release understands the format.
    pub fn is_known(&self) -> bool {
        self.min_format <= LANE_FORMAT || self.pairing().is_some()
    }

    /// Why a process may not use this database, if that process is no lane or has no witness.
    pub fn refusal(&self) -> String {
        match self.pairing() {
            Some((Part::Store, _)) => {
                "this store has a witness; give this process the setting witness_url".into()
            }
            Some(_) => format!(
                "this database is the witness of the store {}, and not a store itself",
                self.id
            ),
            None if self.is_lane() => {
                "the store is one of several lanes; list them all under [[lanes]]".into()
            }
            None => format!(
                "the store needs format {} and this release has {LEDGER_FORMAT}; upgrade idmint",
                self.min_format
            ),
        }
    }
}
