//! A node: it builds its parts, starts them and stops them. All else is the parts' own work.

mod advertise;
mod heartbeat;
mod set_up;
mod start;
mod stop;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::Result;
use crate::admin::Admin;
use crate::background::{Background, Running};
use crate::catalog::{Catalog, Sources};
use crate::clock::Clock;
use crate::config::Config;
use crate::counter::Reserving;
use crate::issuer::Issuer;
use crate::lane::{Lanes, Waits};
use crate::ledger::{self, Ledger};
use crate::machine::{Host, Machine};
use crate::recovery::Recovery;
use crate::replication::Copier;
use crate::role::Role;
use crate::segment::Pace;
use crate::sequence::{self, Sequences};
use crate::snowflake::{Generators, Leasing};
use crate::store::{Access, LeafTable, Location};

/// One process's parts. None of them knows the node, or its settings as a whole.
pub(crate) struct Node {
    pub config: Config,
    role: Role,
    /// A name that no other node has had.
    pub token: String,
    started_ms: i64,

    pub background: Background,
    pub clock: Arc<Clock>,
    pub lanes: Arc<Lanes>,
    pub waits: Arc<Waits>,
    pub reserving: Arc<Reserving>,
    pub generators: Arc<Generators>,
    pub sequences: Arc<Sequences>,
    pub ledger: Arc<Ledger>,
    pub catalog: Arc<Catalog>,
    pub issuer: Issuer,
    pub admin: Arc<Admin>,
    recovery: Arc<Recovery>,
    /// One for each lane but the first.
    copiers: Vec<Arc<Copier>>,

    has_started_other_lanes: AtomicBool,
    has_stopped: AtomicBool,
}

impl Node {
    /// A node that has not touched its stores yet. Its tasks end when `Running` is dropped.
    pub fn new(config: Config, role: Role) -> Result<(Arc<Self>, Running)> {
        for fault in config.lane_faults() {
            tracing::warn!("{fault}; remove one");
        }
        let (background, running) = Background::start("idmint-refill")?;
        let connections = config.store_connections;
        let timeout = config.store_timeout;
        let access = |location: &Location, table| Access::at(location, table, connections, timeout);
        let node = Self::on(config, role, access, Arc::new(Host), background)?;
        Ok((node, running))
    }

    /// A node on the given stores, machine and runtime, which may be simulated ones.
    pub fn on(
        config: Config,
        role: Role,
        access: impl FnMut(&Location, Option<LeafTable>) -> Access,
        machine: Arc<dyn Machine>,
        background: Background,
    ) -> Result<Arc<Self>> {
        let token = machine.token();
        let clock = Arc::new(Clock::new(machine.clone(), config.max_clock_skew));
        let stores = config.stores()?;
        let expected_id = config.expect_store.clone();
        let connections = config.store_connections;
        let lanes = Lanes::new(stores, access, expected_id, connections, &machine);
        let lanes = Arc::new(lanes);
        let first = &lanes.first;
        let timeout = config.request_timeout;
        let waits = Waits::new(first.clone(), background.clone(), timeout);

        // The three modes.
        let pace = Pace {
            background: background.clone(),
            window: config.buffer_window,
            timeout,
        };
        let reserving = Reserving::new(lanes.clone(), clock.clone(), pace);
        let leasing = Leasing {
            lane: first.clone(),
            clock: clock.clone(),
            background: background.clone(),
            token: token.clone(),
            timeout,
        };
        let generators = Generators::new(config.setups()?, leasing);
        let sequences = Sequences::new(sequence::Settings {
            lane: first.clone(),
            background: background.clone(),
            machine,
            clock: clock.clone(),
            lease: config.lease,
            max_keys: config.max_keys,
        });
        let ledger = Ledger::new(ledger::Settings {
            lane: first.clone(),
            clock: clock.clone(),
            waits: waits.clone(),
            background: background.clone(),
            token: token.clone(),
            max_keys: config.max_keys,
        });

        // The tags, and the parts that work on them.
        let sources = Sources {
            ledger: ledger.clone(),
            reserving: reserving.clone(),
            generators: generators.clone(),
            sequences: sequences.clone(),
            clock: clock.clone(),
            role,
            warm: config.warm,
        };
        let catalog = Catalog::new(lanes.clone(), waits.clone(), sources);
        let issuer = Issuer {
            ledger: ledger.clone(),
            catalog: catalog.clone(),
            generators: generators.clone(),
            reserving: reserving.clone(),
            clock: clock.clone(),
            waits: waits.clone(),
            max_batch: config.max_batch,
            has_lanes: first.offset().is_some(),
            untagged_ids: Default::default(),
            fallback_ids: Default::default(),
        };
        let admin = Arc::new(Admin {
            ledger: ledger.clone(),
            lanes: lanes.clone(),
            catalog: catalog.clone(),
            generators: generators.clone(),
            clock: clock.clone(),
            waits: waits.clone(),
            background: background.clone(),
            role,
            store_timeout: config.store_timeout,
            turn: Default::default(),
            forecasts: Default::default(),
        });
        let recovery = Arc::new(Recovery {
            ledger: ledger.clone(),
            catalog: catalog.clone(),
            generators: generators.clone(),
            sequences: sequences.clone(),
            clock: clock.clone(),
            lease: config.lease,
            gap: config.rewind_skip,
        });
        let copier = |lane| Copier::new(lane, first, &catalog, &clock, config.rewind_skip);
        Ok(Arc::new(Self {
            copiers: lanes.others.iter().map(copier).collect(),
            started_ms: clock.wall_ms(),
            config,
            role,
            token,
            background,
            clock,
            lanes,
            waits,
            reserving,
            generators,
            sequences,
            ledger,
            catalog,
            issuer,
            admin,
            recovery,
            has_started_other_lanes: AtomicBool::new(false),
            has_stopped: AtomicBool::new(false),
        }))
    }

    /// Runs a task to its end on the thread that owns the store's connections.
    pub async fn on_background<F>(self: &Arc<Self>, task: impl FnOnce(Arc<Self>) -> F) -> F::Output
    where
        F: Future<Output: Send> + Send + 'static,
    {
        self.background.run(task(self.clone())).await
    }
}
