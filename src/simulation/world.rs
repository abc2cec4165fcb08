//! The nodes, their callers, and what happens to them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::Instrument;

use super::audit::Audit;
use super::link::{Database, Link};
use super::tables::Tables;
use crate::background::Background;
use crate::mint::{Node, Role, Target};
use crate::sequence::Outcome;
use crate::tag::Intent;
use crate::{Config, Reset, TagSpec};

/// Small steps, pools and leases, so that everything changes hands often. Each tick of the layout
/// holds four IDs, so two nodes on one worker soon meet.
const SETTINGS: &str = r#"
database_url = "sqlite://simulated"
lease = "2s"
max_keys = 3
tags = [
    { name = "order", step = 5, max_step = 40 },
    { name = "inbox", mode = "sequence", sections = 2, step = 4, max_step = 8 },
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
const SECOND: Duration = Duration::from_secs(1);

/// A rewind is survived only by nodes that reach the store in time, or by the gap. Each plot stays
/// within one of those promises.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Plot {
    /// Every fault but rewinds.
    Faults,
    /// Nodes die unheard, so that only the gap protects what they issued.
    RewindsWithDeaths,
    /// No node dies and there is no gap, so that only the nodes' marks do.
    RewindsWithoutGap,
}

#[derive(Clone)]
struct Process {
    number: usize,
    node: Arc<Node>,
    link: Arc<Link>,
}

pub struct World {
    plot: Plot,
    database: Arc<Database>,
    processes: Vec<Process>,
    started: usize,
    audit: Arc<Mutex<Audit>>,
    rewinds: usize,
}

fn millis(most: u64) -> Duration {
    Duration::from_millis(fastrand::u64(..most))
}

impl World {
    pub async fn new(plot: Plot) -> Self {
        let database = Database::new();
        let mut world = Self {
            plot,
            database,
            processes: Vec::new(),
            started: 0,
            audit: Arc::default(),
            rewinds: 0,
        };
        (0..fastrand::u32(2..4)).for_each(|_| world.start());
        sleep(2 * SECOND).await;
        world
    }

    fn start(&mut self) {
        let gap = if self.plot == Plot::RewindsWithoutGap {
            "0"
        } else {
            "1000000"
        };
        let mut config = Config::from_toml(SETTINGS)
            .unwrap()
            .set("rewind_skip", gap)
            .unwrap();
        let link = Link::new(self.database.clone());
        if self.plot == Plot::RewindsWithDeaths {
            // Time cannot be skipped, so a dead node's snowflakes are safe only if they are past.
            config.layouts.get_mut("dense").unwrap().borrow = None;
            link.clock_error_ms.store(0, Relaxed);
        }
        self.started += 1;
        let role = Role::Server(([127, 0, 0, 1], self.started as u16).into());
        let node = Node::on(
            config,
            role,
            vec![link.clone()],
            link.clone(),
            Background::current(),
        )
        .unwrap();
        let process = Process {
            number: self.started,
            node,
            link,
        };
        let (run, audit) = (process.clone(), self.audit.clone());
        let life = async move {
            while run.node.clone().start().await.is_err() {
                sleep(millis(500)).await;
            }
            while !run.link.dead.load(Relaxed) {
                sleep(millis(160)).await;
                if run.link.is_running() {
                    tokio::spawn(run.clone().call(fastrand::usize(..3), audit.clone()));
                }
            }
        };
        tokio::spawn(life.instrument(tracing::info_span!("node", number = self.started)));
        self.processes.push(process);
    }

    /// One fault, at random.
    pub async fn disturb(&mut self) {
        let index = fastrand::usize(..self.processes.len());
        let Process { link, node, number } = self.processes[index].clone();
        let (fault, faults) = (fastrand::u8(..8), self.plot == Plot::Faults);
        tracing::info!(fault, number, at = ?self.database.began.elapsed(), "disturbing");
        match fault {
            0 if self.plot != Plot::RewindsWithoutGap => self.crash(index),
            1 if self.plot != Plot::RewindsWithoutGap => {
                self.processes.remove(index);
                tokio::spawn(async move {
                    let _ = node.stop().await;
                    link.dead.store(true, Relaxed);
                });
                self.start();
            }
            2 if faults => *link.cut_until.lock().unwrap() = Instant::now() + millis(9_000),
            3 | 4 if faults => *link.paused_until.lock().unwrap() = Instant::now() + millis(9_000),
            5 if faults => link.clock_error_ms.store(
                fastrand::choice([-3_600_000, -4_000, 4_000, 1 << 36]).unwrap(),
                Relaxed,
            ),
            _ if faults => link.loss.store(fastrand::u64(..25), Relaxed),
            _ if self.rewinds < 2 => self.rewind().await,
            _ => {}
        }
    }

    fn crash(&mut self, index: usize) {
        self.processes.remove(index).link.dead.store(true, Relaxed);
        self.start();
    }

    /// Loses the writes of the last moment, or of the last several seconds.
    async fn rewind(&mut self) {
        self.rewinds += 1;
        let dump = self.database.tables.lock().unwrap().clone();
        let (kind, with_deaths) = (fastrand::u8(..3), self.plot == Plot::RewindsWithDeaths);
        let (is_failover, is_restore) = (kind == 0, kind == 1);
        let witness = self.processes[0].clone();
        let adds_tag = fastrand::bool();
        if adds_tag {
            // A tag that the store will not even have heard of.
            let late = |name| TagSpec::segment(name).step(5).max_step(5);
            let daily = late("late-daily").reset(Reset::Day).format("{date}{id:09}");
            for tag in [late("late"), daily.timezone("America/Los_Angeles")] {
                let _ = witness.node.register(tag, Intent::Ensure).await;
            }
        }
        sleep(if is_restore {
            SECOND + millis(5_000)
        } else {
            millis(1_500)
        })
        .await;
        if with_deaths && fastrand::bool() {
            // A new server shows by itself. Of a lost tag or a restore, someone must be left to tell.
            let victims = if is_failover && !adds_tag { 0 } else { 1 }..self.processes.len();
            victims
                .rev()
                .filter(|_| fastrand::bool())
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|at| self.crash(at));
        }
        if !is_failover && with_deaths {
            sleep(SECOND).await;
        }
        tracing::info!(kind, at = ?self.database.began.elapsed(), "rewinding");
        self.database.server.fetch_add(is_failover.into(), Relaxed);
        if !is_restore {
            for process in &self.processes {
                process.link.breaks.fetch_add(1, Relaxed);
            }
        }
        for stage in 0..Tables::STAGES {
            self.database.tables.lock().unwrap().restore(&dump, stage);
            if stage == 0 && self.processes.len() < 4 && fastrand::bool() {
                self.start();
            }
            if is_restore {
                sleep(if fastrand::u8(..12) == 0 {
                    9 * SECOND
                } else {
                    millis(100)
                })
                .await;
            }
        }
        self.expect_answers(12 * SECOND, "after a rewind").await;
    }

    /// With every fault gone, every node must give every mode again.
    pub async fn check_recovery(&self) {
        for Process { link, .. } in &self.processes {
            link.loss.store(0, Relaxed);
            link.clock_error_ms.store(0, Relaxed);
        }
        self.expect_answers(40 * SECOND, "once the faults had ended")
            .await;
        let rewinds = self.database.tables.lock().unwrap().recovery.rewinds;
        if self.plot == Plot::Faults && rewinds > 0 {
            self.audit.lock().unwrap().fail("a false alarm".into());
        }
    }

    async fn expect_answers(&self, within: Duration, when: &str) {
        let deadline = Instant::now() + within;
        sleep(SECOND).await;
        for mode in [0, 2, 1] {
            for process in &self.processes {
                let is_up = || {
                    process.link.is_running()
                        && process.node.is_started()
                        && process.node.health.outage().is_none()
                };
                while !(is_up() && process.clone().call(mode, self.audit.clone()).await) {
                    // A pool of four may be waiting for horizons.
                    if Instant::now()
                        > deadline
                            + if mode == 1 {
                                10 * SECOND
                            } else {
                                Duration::ZERO
                            }
                    {
                        let fault = format!(
                            "a stall: node {} gave nothing of mode {mode} {when}",
                            process.number
                        );
                        return self.audit.lock().unwrap().fail(fault);
                    }
                    sleep(SECOND / 4).await;
                }
            }
        }
    }

    pub fn verdict(&self) -> Result<(u64, [usize; 3]), String> {
        self.audit.lock().unwrap().verdict()
    }
}

impl Process {
    /// One request. Returns whether it got IDs, or the name of the node that has them.
    async fn call(self, mode: usize, audit: Arc<Mutex<Audit>>) -> bool {
        let name = match mode {
            0 => fastrand::choice([
                "order",
                "order",
                "late",
                "daily",
                "daily",
                "late-daily",
                "coded",
            ])
            .unwrap(),
            1 => "event",
            _ => fastrand::choice(["a", "b", "d", "e"]).unwrap(),
        };
        let (order, count) = (
            ((mode, name), (mode < 2).then_some(self.number)),
            fastrand::u64(1..4),
        );
        // A clock that steps back over midnight brings the day before back.
        let floor = if name.ends_with("daily") {
            0
        } else {
            audit.lock().unwrap().floor(order)
        };
        let ids: Vec<i64> = if mode < 2 {
            let Ok(issued) = self.node.issue(Target::AnyTag(name), count).await else {
                return false;
            };
            issued.texts().map(|text| text.parse().unwrap()).collect()
        } else {
            let Ok(inbox) = self.node.sequence("inbox").await else {
                return false;
            };
            match inbox.take(name, count, Instant::now() + 2 * SECOND).await {
                Ok(Outcome::Values(first)) => (first..first + count as i64).collect(),
                other => return other.is_ok(),
            }
        };
        // A dead process answers nobody.
        if !self.link.dead.load(Relaxed) {
            tracing::info!(number = self.number, name, ?ids);
            audit.lock().unwrap().record(order, floor, &ids);
        }
        true
    }
}
