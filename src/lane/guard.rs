//! The guard against a store that forgets.
//!
//! Every write that gives a node a range is followed by a heartbeat before the range is used. A
//! store loses its latest writes first. So if it has lost that write, it has also lost a heartbeat
//! that it had confirmed. The node then raises an alarm, which stops every node from taking ranges.
//!
//! A store with a witness needs none of this: a range that it forgets is still refused by the witness.

use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::Mutex;

use super::trust::{Rewinds, Trust};
use crate::machine::Machine;
use crate::signal::Signal;
use crate::store::{GrantStore, History, NodeRow, Step, Store, StoreError, StoreResult};

/// After this long without a heartbeat, a node knows as little as a new one.
const MAX_SILENCE_MS: i64 = 4_000;

/// The writes that grant IDs, lent to one guarded call. The loan cannot outlive that call.
pub(crate) struct Grants<'a>(&'a (dyn GrantStore + 'static));

impl Deref for Grants<'_> {
    type Target = dyn GrantStore;

    fn deref(&self) -> &Self::Target {
        self.0
    }
}

/// One lane's heartbeats, and the only holder of its [`GrantStore`].
pub(crate) struct RewindGuard {
    store: Arc<dyn Store>,
    grants: Arc<dyn GrantStore>,
    machine: Arc<dyn Machine>,
    /// The node's row, set before its first heartbeat.
    row: OnceLock<NodeRow>,
    is_closed: AtomicBool,
    /// Held during each heartbeat, so that they are in order, and none follows the row's removal.
    beats: Mutex<Beats>,
    trust: Signal<Trust>,
}

#[derive(Default)]
struct Beats {
    sent: i64,
    /// The last that the store confirmed. `None` if the row has to be written anew.
    confirmed: Option<i64>,
    /// The count of broken connections and the uptime, at the last heartbeat.
    breaks: u64,
    last_ms: i64,
    /// The store's clock minus the uptime.
    store_offset_ms: Option<i64>,
}

fn has_left() -> StoreError {
    StoreError::Unavailable("this node has left".into())
}

impl RewindGuard {
    pub(super) fn new(
        store: Arc<dyn Store>,
        grants: Arc<dyn GrantStore>,
        machine: Arc<dyn Machine>,
    ) -> Self {
        Self {
            store,
            grants,
            machine,
            row: OnceLock::new(),
            is_closed: AtomicBool::new(false),
            beats: Mutex::default(),
            trust: Signal::default(),
        }
    }

    /// Waits until the store is trusted, runs `work`, and confirms it with a heartbeat.
    pub(super) async fn run<'a, T>(
        &'a self,
        work: impl for<'g> FnOnce(&'g Grants<'a>) -> BoxFuture<'g, StoreResult<T>>,
    ) -> StoreResult<T> {
        let generation = self.until_trusted().await;
        let is_still_trusted = || self.trust.read(|trust| trust.generation == generation);
        let outcome = work(&Grants(&*self.grants)).await?;
        if self.is_closed() {
            return Err(has_left());
        }
        let (begun, is_witnessed) = self.trust.read(|trust| (trust.begun, trust.is_witnessed));
        if !is_witnessed {
            let mut beats = self.beats.lock().await;
            // One heartbeat confirms all the work that ended before it began.
            let is_confirmed = self.trust.read(|trust| trust.ended > begun);
            if !is_confirmed && is_still_trusted() {
                self.beat_in_turn(&mut beats).await?;
            }
        }
        if !is_still_trusted() {
            let reason = "the store may have changed meanwhile";
            return Err(StoreError::Unavailable(reason.into()));
        }
        Ok(outcome)
    }

    /// Waits out a recovery and the probation. Returns the generation of the trust that follows.
    pub async fn until_trusted(&self) -> u64 {
        loop {
            let trusted = |trust: &Trust| Some((trust.from_ms?, trust.generation));
            let (from_ms, generation) = self.trust.until(trusted).await;
            match u64::try_from(from_ms - self.machine.uptime_ms()) {
                Ok(wait_ms @ 1..) => tokio::time::sleep(Duration::from_millis(wait_ms)).await,
                _ => return generation,
            }
        }
    }

    /// Gives the guard the row that its heartbeats write. Only the first call counts.
    pub fn join(&self, row: NodeRow) {
        self.row.get_or_init(|| row);
    }

    pub fn has_joined(&self) -> bool {
        self.row.get().is_some()
    }

    /// One heartbeat, and an alarm if it shows the need. Returns the store's history as it was read.
    pub async fn beat(&self) -> StoreResult<History> {
        self.beat_in_turn(&mut *self.beats.lock().await).await
    }

    async fn beat_in_turn(&self, beats: &mut Beats) -> StoreResult<History> {
        let mut number = 0;
        self.trust.update(|trust| {
            trust.begun += 1;
            number = trust.begun;
            false
        });
        let outcome = self.exchange(beats).await;
        let now_ms = self.machine.uptime_ms();
        let breaks = self.store.breaks();
        let is_unbroken = beats.breaks == breaks && now_ms - beats.last_ms <= MAX_SILENCE_MS;
        beats.breaks = breaks;
        beats.last_ms = now_ms;
        let mut alarm = None;
        self.trust.update(|trust| {
            trust.ended = number;
            trust.breaks = breaks;
            if outcome.is_err() || !is_unbroken {
                trust.lose();
            }
            if let Ok(history) = &outcome {
                alarm = trust.judge(history, now_ms);
            }
            true
        });
        let history = outcome?;
        if let Some(cause) = alarm {
            self.raise_alarm(&history, cause).await?;
            let reason = format!("it may have lost writes: {cause}");
            return Err(StoreError::Unavailable(reason));
        }
        let is_rebuilt = history.is_recreated() && self.trust.read(|trust| trust.knows_tables);
        if let Some(step) = history.unrecorded().or(is_rebuilt.then_some(Step::Created)) {
            self.store.record(&history, step).await?;
        }
        Ok(history)
    }

    /// Writes the heartbeat, and reads the history.
    async fn exchange(&self, beats: &mut Beats) -> StoreResult<History> {
        let Some(mut row) = self.row.get().filter(|_| !self.is_closed()).cloned() else {
            return Err(has_left());
        };
        beats.sent += 1;
        row.heartbeat = beats.sent;
        if let Some(offset_ms) = beats.store_offset_ms {
            row.seen_ms = self.machine.uptime_ms() + offset_ms;
        }
        let history = if let Some(confirmed) = beats.confirmed {
            let renew = self.store.renew_node(&row, confirmed);
            let (history, renewed) = tokio::join!(biased; self.store.history(), renew);
            let history = history?;
            if !renewed? {
                beats.confirmed = None;
                self.suspect("a heartbeat that it had confirmed is gone");
                return Ok(history);
            }
            history
        } else {
            // Read first: nothing is inserted into another store, or into a table being restored.
            let history = self.store.history().await?;
            self.store.heartbeat(&row).await?;
            history
        };
        beats.confirmed = Some(beats.sent);
        let wall_ms = self.machine.wall_us() / 1_000;
        let store_ms = history.info.now_ms.unwrap_or(wall_ms);
        beats.store_offset_ms = Some(store_ms - self.machine.uptime_ms());
        Ok(history)
    }

    async fn raise_alarm(&self, history: &History, cause: &str) -> StoreResult<()> {
        let epoch = self.machine.epoch();
        if self.store.record(history, Step::Alarm { epoch }).await? {
            tracing::error!(
                cause,
                "the store may have lost writes; taking no new ranges until it has settled"
            );
        }
        Ok(())
    }

    /// Whether a connection has broken since the last heartbeat, so that the store may be another.
    pub fn has_reconnected(&self) -> bool {
        self.trust.read(|trust| trust.breaks != self.store.breaks())
    }

    /// Has the next heartbeat raise an alarm.
    pub fn suspect(&self, cause: &'static str) {
        self.trust.update(|trust| {
            trust.suspect(cause);
            true
        });
    }

    /// Notes that the store has everything that this node was given, as of this epoch.
    pub fn written_back(&self, epoch: i64) {
        self.trust
            .update(|trust| trust.epoch.replace(epoch).is_none());
    }

    /// Whether a recovery has ended since the last call. What the node holds from before may have been
    /// given to another node too, in the moment before the alarm.
    pub fn take_ended_recovery(&self) -> bool {
        self.trust
            .update(|trust| std::mem::take(&mut trust.has_recovery_ended))
    }

    /// Whether [`Self::rewinds`] has been read from a store at rest.
    pub fn has_read_history(&self) -> bool {
        self.trust
            .read(|trust| trust.epoch.is_some() || trust.is_witnessed)
    }

    pub fn rewinds(&self) -> Rewinds {
        self.trust.read(|trust| trust.rewinds)
    }

    /// Sends no more heartbeats, and so confirms no more ranges.
    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    /// Closes the guard, and removes the node's row from the store.
    pub async fn leave(&self) -> StoreResult<()> {
        let _beats = self.beats.lock().await;
        self.close();
        match self.row.get() {
            Some(row) => self.store.remove_node(&row.token).await,
            None => Ok(()),
        }
    }
}
