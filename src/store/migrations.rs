//! The list of migrations. One that has been released is never edited.
//!
//! sqlx's migrator is not used: its lock does not hold on MariaDB or SQLite, it needs DDL rights on
//! every start, and its history table may belong to an application that shares the database.
//!
//! Several processes may run a migration at once, and one may stop halfway. So each statement must do
//! no harm if it runs again.

use super::driver::{Driver, Row};
use crate::secret::random_token;

/// How many there are. Their versions count from 1.
const COUNT: usize = 7;
/// The script of each migration, for one kind of database.
pub(super) type Scripts = [&'static str; COUNT];

/// The [`Scripts`] in one folder of `migrations/`.
macro_rules! scripts {
    ($folder:literal) => {
        scripts!($folder: "0001_first", "0002_sequences", "0003_recovery", "0004_lanes", "0005_secret", "0006_records", "0007_ledger")
    };
    ($folder:literal: $($file:literal),*) => {
        [$(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/migrations/", $folder, "/", $file, ".sql"))),*]
    };
}
pub(super) use scripts;

pub(super) struct Migration {
    pub version: i64,
}

/// The first migration, which makes the row of `idmint_store`.
pub(super) const FIRST: i64 = 1;
pub(super) const TABLE: &str = "idmint_migration";
pub(super) const HISTORY: &str = "SELECT version FROM idmint_migration";

/// The migrations that `history` lacks. Later versions in it are no obstacle: each migration suits
/// the release before it, and `min_format` fences the releases that it does not suit.
pub(super) fn missing(history: &[Row]) -> impl Iterator<Item = Migration> + use<> {
    let applied: Vec<_> = history.iter().filter_map(|row| row.int(0).ok()).collect();
    let missing = (FIRST..=COUNT as i64).filter(move |version| !applied.contains(version));
    missing.map(|version| Migration { version })
}

impl Migration {
    pub fn statements<D: Driver>(&self) -> Vec<String> {
        let script = D::MIGRATIONS[(self.version - FIRST) as usize]
            .replace("{store_id}", &random_token())
            .replace("{secret}", &random_token());
        D::statements(script)
    }

    /// The statement that enters it in the history.
    pub fn entry(&self) -> String {
        format!(
            "INSERT INTO idmint_migration (version) VALUES ({})",
            self.version
        )
    }
}
