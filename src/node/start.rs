//! How a node joins its stores.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Node;
use super::heartbeat::{Duty, Heartbeat};
use crate::counter;
use crate::lane::Lane;
use crate::machine::host_name;
use crate::replication::Copier;
use crate::role::{IfMissing, Role};
use crate::store::{NodeRow, Scope, StoreResult};
use crate::tag::DEFAULT_LAYOUT;
use crate::{ErrorKind, Result};

/// A node that has been silent this long is dropped from the listing.
const FORGET_NODES_MS: i64 = 24 * 3_600_000;
/// How long a command waits for a recovery, besides the lease that the store must wait out.
const RECOVERY_PATIENCE: Duration = Duration::from_secs(20);
/// The pause between two attempts to join a lane other than the first.
const LANE_RETRY: Duration = Duration::from_secs(1);
/// How long the copy of Leaf's counters may make a start last. A longer copy goes on beside serving.
const COPY_PATIENCE: Duration = Duration::from_millis(1_500);

impl Node {
    /// One attempt, which may be repeated after a `store_unavailable`. Returns how many migrations
    /// the store lacked.
    pub async fn start(self: Arc<Self>) -> Result<usize> {
        self.try_start().await.map_err(|error| {
            if error.is_lasting {
                return ErrorKind::BadConfig.with(error.to_string());
            }
            error
        })
    }

    async fn try_start(self: Arc<Self>) -> Result<usize> {
        let first = &self.lanes.first;
        let opened = self.open_first_lane().await;
        let opened = opened.map_err(|error| first.cannot_use(error));
        if let Err(error) = &opened
            && error.kind().is_transient()
            && self.role.is_server()
        {
            first.health.report(Some(error.clone()));
            self.start_other_lanes();
        }
        let migrated = opened?;
        if self.role.is_tool() {
            self.waits.set_started();
            return Ok(migrated);
        }
        self.advertise().await;
        self.start_other_lanes();
        for generator in self.generators.iter().filter(|g| !g.setup.built_in) {
            generator.check_record().await?;
        }
        let copy_deadline = Instant::now() + COPY_PATIENCE;
        let heartbeat = self.join(first, Duty::Follow).await;
        let heartbeat = heartbeat.map_err(|error| first.cannot_use(error))?;
        for spec in &self.config.tags {
            self.admin.ensure_at_start(spec).await?;
        }
        first.health.report(None);
        self.background.spawn(heartbeat.run());
        self.background.spawn(self.admin.clone().keep_forecasting());
        self.background.spawn(self.ledger.clone().keep_clearing());
        // An outage from here on leaves the node ready, as it would a moment later.
        let (copied, is_copied) = oneshot::channel();
        self.background
            .spawn(self.clone().keep_copying_counters(copied));
        let copy = tokio::time::timeout_at(copy_deadline, is_copied);
        let _ = first.health.unless_down(join(self.prepare(), copy)).await;
        self.waits.set_started();
        Ok(migrated)
    }

    /// Gives a command the heartbeat that it needs to take IDs, and waits out a recovery.
    pub async fn start_heartbeat(self: Arc<Self>) -> Result<()> {
        let first = &self.lanes.first;
        let fitness = first.require_fitness(Scope::Command).await;
        fitness.map_err(|error| first.cannot_use(error))?;
        self.start_heartbeat_on(first).await
    }

    /// Copies Leaf's counters into the companions, so that they survive a reset of its table. A
    /// repair does that for a store with a witness.
    pub async fn copy_counters(self: Arc<Self>) -> Result<()> {
        let first = &self.lanes.first;
        if !first.is_witnessed() {
            counter::copy_leaf_counters(&*first.store).await?;
        }
        Ok(())
    }

    /// Tries until the counters have been copied once.
    async fn keep_copying_counters(self: Arc<Self>, copied: oneshot::Sender<()>) {
        const PAUSE: Duration = Duration::from_secs(10);
        let first = &self.lanes.first;
        while let Err(error) = self.clone().copy_counters().await {
            tracing::warn!(%error, "cannot copy Leaf's counters yet");
            tokio::time::sleep(PAUSE).await;
            first.guard.until_trusted().await;
        }
        let _ = copied.send(());
    }

    pub(super) async fn start_heartbeat_on(&self, lane: &Arc<Lane>) -> Result<()> {
        let heartbeat = self.heartbeat(lane, Duty::Nothing);
        // After any other failure, the task goes on trying.
        if let Err(error) = heartbeat.beat().await
            && !error.is_transient()
        {
            return Err(lane.cannot_use(error));
        }
        self.background.spawn(heartbeat.run());
        let patience = self.config.lease + RECOVERY_PATIENCE;
        let trusted = tokio::time::timeout(patience, lane.guard.until_trusted()).await;
        let slow = || ErrorKind::StoreUnavailable.with("the store is slow");
        trusted.map_err(|_| lane.health.last_error().unwrap_or_else(slow))?;
        Ok(())
    }

    async fn open_first_lane(&self) -> StoreResult<usize> {
        let first = &self.lanes.first;
        let if_missing = match self.role {
            Role::Tool(if_missing) => if_missing,
            Role::Server(_) | Role::Embedded => IfMissing::Create,
        };
        match self.role {
            Role::Tool(IfMissing::Refuse) => {}
            Role::Tool(IfMissing::Create) => first.require_fitness(Scope::Command).await?,
            Role::Server(_) | Role::Embedded => first.require_fitness(Scope::Node).await?,
        }
        let migrated = self.lanes.open(first, if_missing).await?;
        let began = Instant::now();
        self.clock.observe(first.store.info().await?.now_ms, began);
        Ok(migrated)
    }

    /// Each lane but the first joins when it can, and is down until then.
    fn start_other_lanes(self: &Arc<Self>) {
        if self.has_started_other_lanes.swap(true, Relaxed) {
            return;
        }
        for copier in &self.copiers {
            let opening = ErrorKind::StoreUnavailable.with("this lane is being opened");
            copier.lane.health.report(Some(opening));
            self.background
                .spawn(self.clone().start_other_lane(copier.clone()));
        }
    }

    async fn start_other_lane(self: Arc<Self>, copier: Arc<Copier>) {
        let lane = &copier.lane;
        let join = async || {
            self.lanes.open(lane, IfMissing::Refuse).await?;
            lane.require_fitness(Scope::Node).await?;
            self.advertise().await;
            self.join(lane, Duty::Copy(copier.clone())).await
        };
        let mut last_error = None;
        let heartbeat = loop {
            if lane.guard.is_closed() {
                return;
            }
            let error = match join().await {
                Ok(heartbeat) => break heartbeat,
                Err(error) => error,
            };
            if last_error.as_ref() != Some(&error) {
                tracing::error!(store = %lane.location, %error, "a lane is closed");
            }
            lane.health.report(Some(lane.cannot_use(error.clone())));
            last_error = Some(error);
            tokio::time::sleep(LANE_RETRY).await;
        };
        lane.health.report(None);
        self.background.spawn(heartbeat.run());
        // With the first lane down, this one's copy of the tags is enough to serve segments.
        let started = self.lanes.first.health.unless_down(self.waits.start());
        if started.await.is_err() {
            self.waits.set_started();
        }
    }

    /// Writes the node's row in a lane, and loads the lane's tags.
    async fn join(&self, lane: &Arc<Lane>, duty: Duty) -> StoreResult<Heartbeat> {
        let heartbeat = self.heartbeat(lane, duty);
        heartbeat.beat().await?;
        let long_ago_ms = self.clock.store_ms() - FORGET_NODES_MS;
        lane.store.remove_nodes_unseen_since(long_ago_ms).await?;
        self.catalog.load(lane).await?;
        Ok(heartbeat)
    }

    fn heartbeat(&self, lane: &Arc<Lane>, duty: Duty) -> Heartbeat {
        lane.guard.join(self.row());
        Heartbeat {
            lane: lane.clone(),
            duty,
            clock: self.clock.clone(),
            catalog: self.catalog.clone(),
            reserving: self.reserving.clone(),
            recovery: self.recovery.clone(),
        }
    }

    /// How this node is listed in a store.
    fn row(&self) -> NodeRow {
        let address = self.sequences.url.get().and_then(|url| {
            let url = url::Url::parse(url).ok()?;
            let host = url.host_str()?.trim_matches(['[', ']']);
            Some((host.into(), url.port_or_known_default()?.into()))
        });
        let (host, port) = address.unwrap_or_else(|| (host_name(), 0));
        NodeRow {
            token: self.token.clone(),
            host,
            port,
            version: env!("CARGO_PKG_VERSION").into(),
            heartbeat: 0,
            started_ms: self.started_ms,
            seen_ms: self.clock.store_ms(),
        }
    }

    /// Leases the workers and fills the buffers that should not wait for a first caller.
    async fn prepare(&self) {
        if self.role.is_server()
            && let Ok(generator) = self.generators.get(DEFAULT_LAYOUT)
        {
            generator.settle().await;
        }
        let mut warm = Vec::new();
        for tag in self.catalog.tags() {
            if let Some(generator) = tag.generator_to_lease(self.role) {
                generator.settle().await;
            }
            warm.extend(tag.buffer_to_warm(self.clock.wall_ms()));
        }
        counter::warm_all(&self.lanes.first, warm).await;
    }
}
