//! A store in memory, for the simulation. It passes the same contract as the real ones.

/// Runs a statement at the database, with its own copies of the named arguments.
///
/// A `fenced` statement gives `false` if the fence refuses it. A `checked` one fails instead.
macro_rules! statement {
    ($store:ident.$kind:ident($($argument:ident),*), |$tables:ident| $body:expr) => {{
        $(let $argument = $argument.to_owned();)*
        $store.$kind(move |$tables| $body).await
    }};
}

mod leases;
mod ledger;
mod records;
mod tables;
mod tags;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

pub(crate) use tables::Tables;
use tables::{insert, raise};

use super::fence::Fence;
use super::*;

/// Eight seconds before midnight in Los Angeles.
const START_MS: i64 = 1_799_999_992_000;

/// A database server.
pub(crate) struct Database {
    pub tables: Mutex<Tables>,
    /// Its identity, which a failover changes.
    pub server: AtomicU64,
    pub began: Instant,
}

impl Database {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            tables: Mutex::default(),
            server: AtomicU64::new(1),
            began: Instant::now(),
        })
    }

    /// Another server, which has these tables.
    pub fn copy_with(&self, tables: Tables) -> Arc<Self> {
        Arc::new(Self {
            tables: Mutex::new(tables),
            server: AtomicU64::new(self.server.load(Relaxed) + fastrand::u64(..2)),
            began: self.began,
        })
    }

    pub fn now_ms(&self) -> i64 {
        START_MS + self.began.elapsed().as_millis() as i64
    }

    fn info(&self, tables: &Tables) -> StoreInfo {
        StoreInfo {
            id: tables.id.clone().unwrap_or_default(),
            revision: tables.revision,
            now_ms: Some(self.now_ms()),
        }
    }
}

/// One process's way into a database.
pub(crate) fn access(network: Arc<dyn Network>) -> Access {
    Access::to(MemoryStore {
        network,
        fence: Fence::default(),
        closes: AtomicU64::new(0),
    })
}

/// A statement on its way to the database, which calls it.
pub(crate) type Statement = Box<dyn FnOnce() + Send>;

/// What lies between a process and the database.
#[async_trait]
pub(crate) trait Network: Send + Sync {
    /// Where it leads at this moment.
    fn database(&self) -> Arc<Database>;
    /// Carries a statement there, and its reply back. After an error it may have run, or may yet.
    async fn carry(&self, statement: Statement) -> StoreResult<()>;
    /// Counts the connections that have broken.
    fn breaks(&self) -> u64;
}

struct MemoryStore {
    network: Arc<dyn Network>,
    fence: Fence,
    closes: AtomicU64,
}

impl Store for MemoryStore {}

impl MemoryStore {
    async fn unfenced<T: Send + 'static>(
        &self,
        statement: impl FnOnce(&mut Tables) -> T + Send + 'static,
    ) -> StoreResult<T> {
        let (reply, output) = oneshot::channel();
        let database = self.network.database();
        let run = move || drop(reply.send(statement(&mut database.tables.lock())));
        self.network.carry(Box::new(run)).await?;
        Ok(output.await.expect("a statement that was carried has run"))
    }

    async fn fenced(
        &self,
        statement: impl FnOnce(&mut Tables) -> bool + Send + 'static,
    ) -> StoreResult<bool> {
        let id = self.fence.id().to_owned();
        let formats = self.fence.formats();
        self.unfenced(move |t| t.id == Some(id) && formats.contains(&t.min_format) && statement(t))
            .await
    }

    async fn checked<T: Send + 'static>(
        &self,
        statement: impl FnOnce(&mut Tables) -> T + Send + 'static,
    ) -> StoreResult<T> {
        let fence = self.fence.clone();
        self.unfenced(move |t| {
            fence.check(&t.stamp().ok_or_else(StoreError::no_store)?)?;
            Ok(statement(t))
        })
        .await?
    }
}

#[async_trait]
impl SetupStore for MemoryStore {
    async fn open(&self, opening: Opening<'_>) -> StoreResult<usize> {
        self.fence.choose_format(opening);
        let found = self.unfenced(|t| t.id.clone()).await?;
        Fence::check_opening(opening, found.as_deref())?;
        if found.is_none() && opening.create {
            self.create().await?;
        }
        self.fence.bind(self.info().await?.id);
        Ok(found.is_none().into())
    }

    async fn info(&self) -> StoreResult<StoreInfo> {
        let database = self.network.database();
        statement!(self.checked(database), |t| database.info(t))
    }

    async fn close(&self) {
        self.closes.fetch_add(1, Relaxed);
    }

    async fn examine(&self, _: Scope) -> StoreResult<Examination> {
        statement!(self.unfenced(), |t| Examination {
            missing_migrations: t.id.as_ref().map(|_| 0),

            ..Examination::default()
        })
    }

    /// Its tables cannot be emptied.
    async fn mend(&self, _: &Stamp) -> StoreResult<Vec<&'static str>> {
        Ok(Vec::new())
    }

    async fn create(&self) -> StoreResult<()> {
        self.unfenced(Tables::set_up).await
    }

    async fn stamp(&self) -> StoreResult<Option<Stamp>> {
        self.unfenced(|t| t.stamp()).await
    }

    async fn restamp(&self, seen: &Stamp, to: &Stamp) -> StoreResult<bool> {
        statement!(self.unfenced(seen, to), |t| {
            let is_current = t.stamp() == Some(seen);
            if is_current {
                t.id = Some(to.id);
                t.min_format = to.min_format;
            }
            is_current
        })
    }

    fn assume(&self, stamp: &Stamp) {
        self.fence.assume(stamp);
    }

    fn allow_rivals(&self, _: bool) {}
}

#[async_trait]
impl NodeStore for MemoryStore {
    async fn heartbeat(&self, node: &NodeRow) -> StoreResult<()> {
        statement!(self.unfenced(node), |t| {
            let stored = t.nodes.entry(node.token.clone()).or_insert(node.clone());
            raise(&mut stored.heartbeat, node.heartbeat);
            stored.seen_ms = node.seen_ms;
        })
    }

    async fn renew_node(&self, node: &NodeRow, at_least: i64) -> StoreResult<bool> {
        statement!(
            self.unfenced(node),
            |t| match t.nodes.get_mut(&node.token) {
                Some(stored) if stored.heartbeat >= at_least => {
                    raise(&mut stored.heartbeat, node.heartbeat);
                    stored.seen_ms = node.seen_ms;
                    true
                }
                _ => false,
            }
        )
    }

    async fn nodes(&self) -> StoreResult<Vec<NodeRow>> {
        let mut nodes: Vec<_> = self
            .unfenced(|t| t.nodes.values().cloned().collect())
            .await?;
        nodes.sort_by_key(|node: &NodeRow| node.started_ms);
        Ok(nodes)
    }

    async fn remove_node(&self, token: &str) -> StoreResult<()> {
        statement!(self.unfenced(token), |t| drop(t.nodes.remove(&token)))
    }

    async fn remove_nodes_unseen_since(&self, unix_ms: i64) -> StoreResult<()> {
        self.unfenced(move |t| t.nodes.retain(|_, node| node.seen_ms >= unix_ms))
            .await
    }
}

#[async_trait]
impl HistoryStore for MemoryStore {
    async fn history(&self) -> StoreResult<History> {
        let database = self.network.database();
        statement!(self.checked(database), |t| History {
            info: database.info(t),
            server: database.server.load(Relaxed).to_string(),
            recorded_server: t.recovery.server.clone(),
            epoch: t.recovery.epoch,
            settling: t.recovery.settling,
            progress: t.recovery.progress,
            rewinds: t.recovery.rewinds,
            ended_ms: t.recovery.ended_ms,
            is_whole: t.epochs == [t.recovery.epoch; 3],
            created: t.created,
            recorded_created: t.recorded_created,
            is_witnessed: false,
        })
    }

    fn breaks(&self) -> u64 {
        self.network.breaks() + self.closes.load(Relaxed)
    }

    async fn record(&self, seen: &History, step: Step) -> StoreResult<bool> {
        statement!(self.fenced(seen), |t| {
            let row = &mut t.recovery;
            match step {
                _ if row.epoch != seen.epoch => return false,
                Step::FirstServer if row.server.is_empty() => row.server = seen.server,
                Step::Progress if row.progress == seen.progress => row.progress += 1,
                Step::FirstServer | Step::Progress => return false,
                Step::Created => t.recorded_created = seen.created,
                Step::Mark { epoch } => {
                    row.epoch = epoch;
                    row.settling = false;
                    row.server = seen.server;
                    t.epochs = [epoch; 3];
                    t.recorded_created = seen.created;
                }
                Step::Alarm { epoch } => {
                    row.epoch = epoch;
                    row.settling = true;
                    row.server = seen.server;
                    row.rewinds = seen.rewinds + i64::from(!seen.settling);
                    t.epochs = [epoch; 3];
                    t.recorded_created = seen.created;
                }
                Step::Finish { ended_ms } => {
                    row.settling = false;
                    row.ended_ms = ended_ms;
                }
            }
            true
        })
    }
}

#[async_trait]
impl LaneStore for MemoryStore {
    async fn lanes(&self) -> StoreResult<Vec<LaneRow>> {
        self.unfenced(|t| t.lanes.values().cloned().collect()).await
    }

    async fn insert_lane(&self, lane: &LaneRow) -> StoreResult<bool> {
        statement!(self.unfenced(lane), |t| insert(
            &mut t.lanes,
            lane.share.offset,
            lane
        ))
    }

    async fn fence_as_lane(&self) -> StoreResult<()> {
        self.checked(|t| raise(&mut t.min_format, LANE_FORMAT))
            .await
    }
}
