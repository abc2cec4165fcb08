//! The nodes, their databases, and what happens to them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tracing::Instrument;

use super::audit::{Audit, Summary};
use super::losses::Damage;
use super::process::{MODES, Process};
use super::{SECOND, millis};
use crate::config::Config;
use crate::number::Reset;
use crate::role::{IfMissing, Role};
use crate::store::memory::{Database, Tables};
use crate::tag::{Intent, Mode, TagSpec};

/// Small steps, pools and leases, so that everything changes hands often. Each tick of the layout
/// holds four IDs, so two nodes on one worker soon meet.
const SETTINGS: &str = r#"
lease = "2s"
max_keys = 3
tags = [
    { name = "order", step = 5, max_step = 40 },
    { name = "spare", step = 5, max_step = 40 },
    { name = "inbox", mode = "sequence", sections = 2, step = 4, max_step = 8 },
    { name = "bill", mode = "sequence", exact = true },
    { name = "daily", step = 5, max_step = 40, reset = "day", format = "{date}{id:09}", timezone = "America/Los_Angeles" },
    { name = "coded", step = 5, max_step = 40, format = "7{id:09}" },
    { name = "event", mode = "snowflake", layout = "dense" },
]
[layouts.dense]
fields = "time:40 worker:2 sequence:2"
epoch = 0
tick = "500ms"
horizon = "2s"
borrow = "1s"
"#;
const ONE_STORE: &str = r#"database_url = "sqlite://simulated""#;
const TWO_LANES: &str =
    r#"lanes = [{ url = "sqlite://odd", offset = 1 }, { url = "sqlite://even", offset = 0 }]"#;
const WITNESSED_STORE: &str = r#"
database_url = "sqlite://simulated"
witness_url = "sqlite://witness"
"#;
const WITNESSED_LANES: &str = r#"
lanes = [
    { url = "sqlite://odd", witness_url = "sqlite://odd-witness", offset = 1 },
    { url = "sqlite://even", witness_url = "sqlite://even-witness", offset = 0 },
]
"#;
const MAX_REWINDS: usize = 2;
const LONGEST_FAULT_MS: u64 = 9_000;

/// A rewind is survived by a witness, by nodes that reach the store in time, or by the gap. Each plot
/// stays within one of those promises.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Plot {
    /// Every fault but rewinds.
    Faults,
    /// Nodes die unheard, so that only the gap protects what they issued.
    RewindsWithDeaths,
    /// No node dies and there is no gap, so that only the nodes' high-water marks do.
    RewindsWithoutGap,
    /// Every fault, and no gap. The store and its witness both forget and fork, one at a time.
    Witness,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Rewind {
    /// Another server takes over, and lacks the last moment.
    Failover,
    /// A dump from some seconds ago is restored, one table at a time.
    Restore,
    /// The same server comes back without its last moment.
    Crash,
}

pub struct World {
    plot: Plot,
    /// Each lane's store, followed by its witness if it has one.
    pub(super) databases: Vec<Arc<Database>>,
    pub(super) processes: Vec<Process>,
    started: usize,
    pub(super) audit: Arc<Mutex<Audit>>,
    pub(super) damage: Damage,
    rewinds: usize,
}

impl World {
    /// Some nodes on one database, which have had time to start.
    pub async fn new(plot: Plot) -> Self {
        let mut world = Self {
            plot,
            databases: Vec::new(),
            damage: Damage::default(),
            processes: Vec::new(),
            started: 0,
            audit: Arc::default(),
            rewinds: 0,
        };
        world.audit.lock().invoices.may_skip = !matches!(plot, Plot::Faults | Plot::Witness);
        world.add_databases();
        if plot == Plot::Witness {
            let node = world.tool().node;
            node.create_witnessed_stores().await.unwrap();
        }
        world.start_some().await;
        if plot == Plot::Witness {
            sleep(millis(3_000)).await;
            world.pair().await;
        }
        world
    }

    /// The empty databases of one more lane.
    fn add_databases(&mut self) {
        self.databases.push(Database::new());
        if self.plot == Plot::Witness {
            self.databases.push(Database::new());
        }
    }

    /// The process of an operator's command.
    pub(super) fn tool(&self) -> Process {
        let role = Role::Tool(IfMissing::Create);
        Process::new(0, self.config(), role, &self.databases)
    }

    /// Gives each lane its witness, as `idmint migrate` does.
    async fn pair(&self) {
        let Process { node, host, .. } = self.tool();
        node.clone().pair_witnesses().await.unwrap();
        let _ = node.stop().await;
        host.dead.store(true, Relaxed);
    }

    /// Goes from one database to two lanes as an operator would, while the old nodes still run.
    pub async fn add_lane(&mut self) {
        sleep(millis(3_000)).await;
        self.add_databases();
        let migrate = self.tool().node;
        migrate.clone().create_witnessed_stores().await.unwrap();
        migrate.set_up_lanes().await.unwrap();
        if self.plot == Plot::Witness {
            self.pair().await;
        }
        sleep(millis(1_000)).await;
        for old in self.processes.drain(..) {
            old.host.dead.store(true, Relaxed);
        }
        self.start_some().await;
        // This waits out the old nodes' leases. A rewind must not meet those of nodes that have died.
        self.expect_answers(12 * SECOND, "on the new lanes").await;
    }

    fn config(&self) -> Config {
        let stores = match (self.plot, self.databases.len()) {
            (Plot::Witness, 2) => WITNESSED_STORE,
            (Plot::Witness, _) => WITNESSED_LANES,
            (_, 1) => ONE_STORE,
            _ => TWO_LANES,
        };
        let mut config = Config::from_toml(&format!("{stores}\n{SETTINGS}")).unwrap();
        match self.plot {
            Plot::Faults => {}
            // Time cannot be skipped, so a dead node's snowflakes are safe only if they are past.
            Plot::RewindsWithDeaths => config.layouts.get_mut("dense").unwrap().borrow = None,
            Plot::RewindsWithoutGap | Plot::Witness => config.rewind_skip = 0,
        }
        config
    }

    async fn start_some(&mut self) {
        for _ in 0..fastrand::u32(2..4) {
            self.start();
        }
        sleep(2 * SECOND).await;
    }

    pub(super) fn start(&mut self) {
        self.started += 1;
        let number = self.started;
        let role = Role::Server(([127, 0, 0, 1], number as u16).into());
        let mut config = self.config();
        config.warm = number.is_multiple_of(2);
        let process = Process::new(number, config, role, &self.databases);
        if self.plot == Plot::RewindsWithDeaths {
            process.host.clock_error_ms.store(0, Relaxed);
        }
        self.damage.split(&process);
        let life = process.clone().live(self.audit.clone());
        tokio::spawn(life.instrument(tracing::info_span!("node", number)));
        self.processes.push(process);
    }

    /// One fault, at random.
    pub async fn disturb(&mut self) {
        if self.plot == Plot::Witness && fastrand::bool() {
            return self.lose_writes().await;
        }
        let index = fastrand::usize(..self.processes.len());
        let database = fastrand::usize(..self.databases.len());
        let Process {
            number,
            host,
            links,
            ..
        } = self.processes[index].clone();
        let fault = fastrand::u8(..9);
        let until = Instant::now() + millis(LONGEST_FAULT_MS);
        tracing::info!(fault, number, database, at = ?self.databases[0].began.elapsed(), "disturbing");
        let has_every_fault = matches!(self.plot, Plot::Faults | Plot::Witness);
        let has_deaths = self.plot != Plot::RewindsWithoutGap;
        match fault {
            0 if has_deaths => self.crash(index),
            1 if has_deaths => self.restart(index),
            _ if !has_every_fault => self.rewind(database).await,
            2 => *links[database].cut_until.lock() = until,
            3 | 4 => *host.paused_until.lock() = until,
            5 => {
                let error_ms = fastrand::choice([-3_600_000, -4_000, 4_000, 1 << 36]);
                host.clock_error_ms.store(error_ms.unwrap(), Relaxed);
            }
            6 => self.take_down(database, until),
            _ => links[database].loss.store(fastrand::u64(..25), Relaxed),
        }
    }

    pub(super) fn take_down(&self, database: usize, until: Instant) {
        for process in &self.processes {
            *process.links[database].cut_until.lock() = until;
        }
    }

    pub(super) fn crash(&mut self, index: usize) {
        self.processes.remove(index).host.dead.store(true, Relaxed);
        self.start();
    }

    fn restart(&mut self, index: usize) {
        let Process { node, host, .. } = self.processes.remove(index);
        tokio::spawn(async move {
            let _ = node.stop().await;
            host.dead.store(true, Relaxed);
        });
        self.start();
    }

    /// Has a lane lose the writes of the last moment, or of the last several seconds.
    async fn rewind(&mut self, lane: usize) {
        if self.rewinds == MAX_REWINDS {
            return;
        }
        self.rewinds += 1;
        let database = self.databases[lane].clone();
        let dump = database.tables.lock().clone();
        let kind = fastrand::choice([Rewind::Failover, Rewind::Restore, Rewind::Crash]).unwrap();
        let adds_tags = fastrand::bool();
        if adds_tags {
            self.add_tags().await;
        }
        let lost = match kind {
            Rewind::Restore => SECOND + millis(5_000),
            Rewind::Failover | Rewind::Crash => millis(1_500),
        };
        // Nodes use another lane only while the first is down.
        if lane > 0 {
            self.take_down(0, Instant::now() + lost);
        }
        sleep(lost).await;
        if self.plot == Plot::RewindsWithDeaths {
            // A new server shows by itself. Of a lost tag or a restore, someone must be left to tell.
            let survivors = usize::from(kind != Rewind::Failover || adds_tags);
            for index in (survivors..self.processes.len()).rev() {
                if fastrand::u8(..4) == 0 {
                    self.crash(index);
                }
            }
            if kind != Rewind::Failover {
                sleep(SECOND).await;
            }
        }
        tracing::info!(?kind, lane, at = ?database.began.elapsed(), "rewinding");
        if kind == Rewind::Failover {
            database.server.fetch_add(1, Relaxed);
        }
        if kind != Rewind::Restore {
            for process in &self.processes {
                process.links[lane].breaks.fetch_add(1, Relaxed);
            }
        }
        for stage in 0..Tables::STAGES {
            database.tables.lock().restore(&dump, stage);
            if stage == 0 && self.processes.len() < 4 && fastrand::bool() {
                self.start();
            }
            if kind == Rewind::Restore {
                let is_slow = fastrand::u8(..12) == 0;
                sleep(if is_slow { 9 * SECOND } else { millis(100) }).await;
            }
        }
        self.expect_answers(12 * SECOND, "after a rewind").await;
    }

    /// Registers tags that the rewound store will not even have heard of.
    pub(super) async fn add_tags(&self) {
        let late = |name| TagSpec::segment(name).step(5).max_step(5);
        let daily = late("late-daily").reset(Reset::Day).format("{date}{id:09}");
        let admin = &self.processes[0].node.admin;
        for tag in [late("late"), daily.timezone("America/Los_Angeles")] {
            let _ = admin
                .register(tag, Intent::Ensure, "simulation".into())
                .await;
        }
    }

    /// With every fault gone, every node must give every mode again.
    pub async fn check_recovery(&mut self) {
        self.end_fork();
        for Process { host, links, .. } in &self.processes {
            host.clock_error_ms.store(0, Relaxed);
            links.iter().for_each(|link| link.loss.store(0, Relaxed));
        }
        self.expect_answers(40 * SECOND, "once the faults had ended")
            .await;
        let has_alarmed = |database: &Arc<Database>| database.tables.lock().recovery.rewinds > 0;
        if matches!(self.plot, Plot::Faults | Plot::Witness)
            && self.databases.iter().any(has_alarmed)
        {
            self.audit.lock().fail("a false alarm".into());
        }
    }

    /// Stops the callers, lets each request be retried until it is answered, and looks for gaps.
    pub async fn check_invoices(&mut self) {
        self.audit.lock().invoices.is_closed = true;
        let deadline = Instant::now() + 30 * SECOND;
        loop {
            let unanswered = self.audit.lock().invoices.unanswered();
            if unanswered.is_empty() {
                break;
            }
            if Instant::now() > deadline {
                return self
                    .audit
                    .lock()
                    .fail("a stall: an exact sequence gave no number".into());
            }
            let process = &self.processes[fastrand::usize(..self.processes.len())];
            let retries = unanswered
                .iter()
                .map(|&place| process.invoice(place, &self.audit));
            futures_util::future::join_all(retries).await;
            sleep(millis(50)).await;
        }
        let mut audit = self.audit.lock();
        if let Err(fault) = audit.invoices.check_no_gap() {
            audit.fail(fault);
        }
    }

    async fn expect_answers(&self, within: Duration, when: &str) {
        let mut deadline = Instant::now() + within;
        sleep(SECOND).await;
        for mode in MODES {
            if mode == Mode::Snowflake {
                // A pool of four may be waiting for horizons.
                deadline += 10 * SECOND;
            }
            for process in &self.processes {
                while !(process.is_up() && process.clone().call(mode, self.audit.clone()).await) {
                    if Instant::now() > deadline {
                        let number = process.number;
                        let fault =
                            format!("a stall: node {number} gave no {} {when}", mode.name());
                        return self.audit.lock().fail(fault);
                    }
                    sleep(SECOND / 4).await;
                }
            }
        }
    }

    pub fn verdict(&self) -> Result<Summary, String> {
        self.audit.lock().verdict()
    }
}
