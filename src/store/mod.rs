//! The store: the database that gives out ranges. All SQL is in this folder.
//!
//! A store offers reads and single atomic writes, and decides nothing. A write that returns an error
//! may still have happened, so its caller must throw away what it tried to reserve.
//!
//! | Part | Job |
//! |---|---|
//! | `traits` | what a store can do, in one narrow trait for each job |
//! | `ledger` | the same for exact sequences, with their rows |
//! | `sql` | the statements behind those traits, shared by every database |
//! | `driver` | what differs between databases |
//! | `memory` | a store without a database, for the simulation |
//! | `contract` | the tests that every store must pass |

#[cfg(test)]
mod contract;
mod driver;
mod error;
mod examination;
mod fence;
mod ledger;
mod location;
#[cfg(test)]
pub(crate) mod memory;
mod migrations;
mod page;
mod rows;
mod share;
mod sql;
mod stamp;
mod traits;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use error::{Retry, StoreError, StoreResult};
pub(crate) use examination::{Examination, Scope};
pub(crate) use ledger::{Basis, Batch, Found, LedgerStore, NumberRow, Record, Series};
use location::Kind;
pub(crate) use location::Location;
pub(crate) use page::{Cursor, PAGE, Page, every_tag};
pub(crate) use rows::{
    Companion, Entry, EntryRow, History, LaneRow, Leaf, Member, NewCompanion, NodeRow, OwedSkips,
    PeriodRow, Sample, SectionRow, Slot, Step, StoreInfo, TagChange, TagRead, TagRow,
};
pub(crate) use share::Share;
pub(crate) use sql::LeafTable;
use sql::SqlStore;
use stamp::{LANE_FORMAT, PLAIN_FORMAT};
pub(crate) use stamp::{Pairing, Part, Stamp};
pub(crate) use traits::{
    CounterStore, GrantStore, HistoryStore, LaneStore, NodeStore, Opening, RecordStore,
    SectionStore, SetupStore, Store, TagStore, WorkerStore,
};

/// The two ways into one store. A lane shares the first, and gives the second to its guard alone.
pub(crate) struct Access {
    pub store: Arc<dyn Store>,
    pub grants: Arc<dyn GrantStore>,
}

impl Access {
    /// The store at `location`, with the setting `leaf_table`. Nothing connects before its first call.
    pub fn at(
        location: &Location,
        leaf_table: Option<LeafTable>,
        connections: usize,
        timeout: Duration,
    ) -> Self {
        match &location.kind {
            #[cfg(feature = "mysql")]
            Kind::MySql(urls) => {
                let driver = driver::MySql::new(urls.clone(), connections, timeout);
                Self::to(SqlStore::new(driver, leaf_table))
            }
            #[cfg(feature = "postgres")]
            Kind::Postgres(urls, schemas) => {
                let driver =
                    driver::Postgres::new(urls.clone(), schemas.clone(), connections, timeout);
                Self::to(SqlStore::new(driver, leaf_table))
            }
            #[cfg(feature = "sqlite")]
            Kind::Sqlite(path) => {
                // SQLite has one writer at a time.
                let _ = connections;
                Self::to(SqlStore::new(
                    driver::Sqlite::new(path, timeout),
                    leaf_table,
                ))
            }
        }
    }

    fn to(store: impl Store + GrantStore + 'static) -> Self {
        Self::shared(Arc::new(store))
    }

    /// Both ways into `store`.
    pub fn shared(store: Arc<impl Store + GrantStore + 'static>) -> Self {
        Self {
            grants: store.clone(),
            store,
        }
    }
}
