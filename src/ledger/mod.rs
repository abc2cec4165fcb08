//! Exact sequences: each number is stored before it is answered, so none is wasted.
//!
//! Any node appends to any series, and the ledger's primary key decides a race. So there are no owners
//! and no leases. The requests that wait for one tag are stored with one insert.
//!
//! | Part | Job |
//! |---|---|
//! | `order` | what a caller asks for, and gets |
//! | `terms`, `plan` | from orders to rows and answers, with no I/O |
//! | `batcher` | the task that reads, plans and inserts |
//! | `heads` | the last values that this node has seen, which save it most reads |
//! | `keys` | what operators do to keys |
//! | `upkeep` | clearing old records, and writing back after lost writes |

mod batcher;
mod heads;
mod keys;
mod order;
mod plan;
mod terms;
mod upkeep;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use batcher::{Desk, Waiter};
use heads::Heads;
pub(crate) use keys::{KeyState, Raise};
pub(crate) use order::{Numbers, Order, date_in, request_in};
use terms::Terms;

use crate::background::Background;
use crate::clock::Clock;
use crate::counter::{self, LedgerGaps};
use crate::lane::{Lane, Waits};
use crate::store::{Batch, StoreError, StoreResult, TagRow};
use crate::tag::Definition;
use crate::text::quoted;
use crate::{ErrorKind, Result};

/// The most callers that may wait for one tag.
const MAX_WAITING: usize = 10_000;

/// What a ledger is given.
pub(crate) struct Settings {
    pub lane: Arc<Lane>,
    pub clock: Arc<Clock>,
    pub waits: Arc<Waits>,
    pub background: Background,
    /// A name that no other process has had.
    pub token: String,
    pub max_keys: usize,
}

/// A node's exact sequences.
pub(crate) struct Ledger {
    node: Settings,
    desks: Mutex<HashMap<Arc<str>, Desk>>,
    heads: Mutex<Heads>,
    gaps: Mutex<HashMap<Arc<str>, LedgerGaps>>,
    /// The batches that were sent, and that no heartbeat has confirmed. Each may have reached a store
    /// that had just lost writes, and so may repeat numbers. The latest are at the back.
    doubtful: Mutex<VecDeque<Batch>>,
    /// Counts the orders that came without an idempotency key.
    unnamed: AtomicU64,
    is_in_use: AtomicBool,
}

impl Ledger {
    pub fn new(node: Settings) -> Arc<Self> {
        Arc::new(Self {
            heads: Mutex::new(Heads::new(node.max_keys)),
            node,
            desks: Mutex::default(),
            gaps: Mutex::default(),
            doubtful: Mutex::default(),
            unnamed: AtomicU64::new(0),
            is_in_use: AtomicBool::new(false),
        })
    }

    /// Notes that the store has an exact sequence. Until then, the ledger needs no upkeep.
    pub fn note_tag(&self) {
        self.is_in_use.store(true, Relaxed);
    }

    /// How many series this node has in memory.
    pub fn keys(&self) -> usize {
        self.heads.lock().len()
    }

    /// The order's numbers. After a transient error they may have been stored, and the same order
    /// then gets them.
    pub async fn take(self: &Arc<Self>, tag: &Arc<str>, mut order: Order) -> Result<Numbers> {
        if let (Some(refusal), None) = (&order.refusal, &order.request) {
            return Err(refusal.clone());
        }
        order.check()?;
        // With a key of its own, the order can be tried again here too. No caller's begins with a space.
        order.request.get_or_insert_with(|| {
            format!(
                " {}{:x}",
                self.node.token,
                self.unnamed.fetch_add(1, Relaxed)
            )
        });
        let (reply, answer) = oneshot::channel();
        {
            let mut desks = self.desks.lock();
            let desk = desks.entry(tag.clone()).or_default();
            if desk.waiting.len() >= MAX_WAITING {
                return Err(ErrorKind::Overloaded
                    .with(format!("too many callers are waiting for {}", quoted(tag))));
            }
            desk.waiting.push_back(Waiter::new(order, reply));
            if let Some(batcher) = desk.idle.take() {
                self.node
                    .background
                    .spawn(batcher.run(self.clone(), tag.clone()));
            }
        }
        let answer = self
            .node
            .waits
            .within_request_timeout("storing the number", answer)
            .await?;
        answer.unwrap_or_else(|_| Err(ErrorKind::StoreUnavailable.with("this node is stopping")))
    }

    /// Reads all that a tag's next numbers depend on, but its series. The inner error is the tag's.
    async fn read_terms(&self, name: &Arc<str>) -> StoreResult<Result<Terms>> {
        let store = &*self.node.lane.store;
        let row = counter::read_tag_after_skips(store, name, &self.node.clock).await?;
        // Before the ledger is opened, which fences earlier releases.
        let tag = match exact(&row) {
            Ok(tag) => tag,
            Err(error) => return Ok(Err(error)),
        };
        let basis = store.open_ledger().await?;
        if basis.is_settling {
            return Err(StoreError::Unavailable(
                "it has lost writes, and is settling".into(),
            ));
        }
        // After the basis, so that they have the skip of any recovery that it shows as ended.
        let gaps = LedgerGaps::read(store, name).await?;
        let mut known = self.gaps.lock();
        let known = known.entry(name.clone()).or_default();
        known.merge(gaps);
        Ok(Ok(Terms {
            name: name.clone(),
            tag,
            gaps: known.clone(),
            basis,
        }))
    }
}

/// The tag in `row`, if it is an exact sequence that can be used.
fn exact(row: &TagRow) -> Result<Definition> {
    let wrong_mode =
        || ErrorKind::WrongMode.with(format!("{} is not an exact sequence", quoted(&row.name)));
    Some(Definition::live(row)?)
        .filter(|tag| tag.options.exact)
        .ok_or_else(wrong_mode)
}
