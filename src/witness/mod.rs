//! The witness: a second database that must accept every range too. `docs/witness.md` has the
//! promise and the protocol, and `tests/model` checks that protocol.
//!
//! A [`Pair`] is a store and its witness, which the rest of a node uses as one store. A write that
//! grants IDs is the same compare-and-set on both sides. A read first raises whichever side is
//! behind. Until the two have been paired, every call goes to the store alone.
//!
//! | Part | Job |
//! |---|---|
//! | `pairing` | whether the two databases belong together |
//! | `grants` | the writes that need both sides |
//! | `agree` | the read that brings the sides together |
//! | `tags`, `periods`, `workers`, `sections` | each kind of row |
//! | `ledger`, `ledger_mends` | the numbers of exact sequences, which are copied and never wasted |
//! | `evidence`, `repair` | noticing lost writes, and mending the rows that nobody reads |
//! | `commands` | what operators do to a pairing |

mod agree;
mod commands;
mod evidence;
mod grants;
mod ledger;
mod ledger_mends;
mod pairing;
mod periods;
mod records;
mod repair;
mod sections;
mod side;
mod tag_mends;
mod tags;
mod workers;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

pub(crate) use commands::{detach, forget_witness};
pub(crate) use pairing::Bond;
pub(crate) use side::Side;

use crate::machine::Machine;
use crate::signal::Signal;
use crate::store::{Pairing, Store, StoreResult};

/// A store and its witness.
pub(crate) struct Pair {
    pub store: Side,
    pub witness: Side,
    /// Whether this process keeps to a share of the IDs.
    is_lane: bool,
    machine: Arc<dyn Machine>,
    /// What the two stamps said when they were last read.
    standing: Mutex<Standing>,
    /// The id of the store, once this process has found it paired.
    paired_id: OnceLock<String>,
    /// Held from reading the stamps until following them, so that an older read never follows a newer.
    reconciling: tokio::sync::Mutex<()>,
    /// The end of each of this node's leases that both sides have confirmed, by layout and worker.
    lease_ends: Mutex<BTreeMap<(String, i64), i64>>,
    /// The uptime at which this node last extended a lease over a row that did not name it.
    overwrite_ms: Mutex<Option<i64>>,
    repairs: Signal<repair::Repairs>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Standing {
    Unknown,
    Unpaired,
    Paired(Pairing),
}

impl Store for Pair {}

impl Pair {
    /// Nothing connects before the first call.
    pub fn new(store: Side, witness: Side, is_lane: bool, machine: Arc<dyn Machine>) -> Arc<Self> {
        // With a witness, two writable copies of one side repeat no ID, so they need not stop a node.
        store.store.allow_rivals(true);
        witness.store.allow_rivals(true);
        Arc::new(Self {
            store,
            witness,
            is_lane,
            machine,
            standing: Mutex::new(Standing::Unknown),
            paired_id: OnceLock::new(),
            reconciling: tokio::sync::Mutex::default(),
            lease_ends: Mutex::default(),
            overwrite_ms: Mutex::default(),
            repairs: Signal::default(),
        })
    }

    /// Whether the witness takes part. It does not until `idmint migrate` has paired the two.
    pub fn is_paired(&self) -> bool {
        matches!(*self.standing.lock(), Standing::Paired(_))
    }

    /// The store, and then the witness.
    pub fn sides(&self) -> [&Side; 2] {
        [&self.store, &self.witness]
    }

    /// Makes the same call on both sides at once. Returns the store's answer, and the witness's.
    async fn on_both<'a, T>(
        &'a self,
        call: impl Fn(&'a Side) -> BoxFuture<'a, StoreResult<T>>,
    ) -> StoreResult<(T, T)> {
        let (store, witness) = tokio::join!(biased; call(&self.store), call(&self.witness));
        Ok((store?, self.witness.named(witness)?))
    }

    /// Writes to the store and, if that accepts, to the witness. Returns whether both accepted.
    async fn write_both<'a>(
        &'a self,
        write: impl Fn(&'a Side) -> BoxFuture<'a, StoreResult<bool>>,
    ) -> StoreResult<bool> {
        let was_paired = self.is_paired();
        let is_accepted = write(&self.store).await?;
        if !is_accepted || !(was_paired || self.is_paired()) {
            return Ok(is_accepted);
        }
        self.witness.named(write(&self.witness).await)
    }

    /// Makes a call on the store, and on the witness too if that takes part.
    async fn on_each<'a, T>(
        &'a self,
        call: impl Fn(&'a Side) -> BoxFuture<'a, StoreResult<T>>,
    ) -> StoreResult<T> {
        if !self.is_paired() {
            return call(&self.store).await;
        }
        Ok(self.on_both(call).await?.0)
    }
}
