//! One real node on a simulated machine, and the calls that it gets.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::audit::{Audit, Order};
use super::link::{Host, Link};
use super::{SECOND, millis};
use crate::background::Background;
use crate::config::Config;
use crate::issuer::Target;
use crate::node::Node;
use crate::role::Role;
use crate::sequence::Outcome;
use crate::store::Location;
use crate::store::memory::{self, Database};
use crate::tag::Mode;

pub const MODES: [Mode; 3] = [Mode::Segment, Mode::Sequence, Mode::Snowflake];
/// A tag that is here twice is asked for twice as often. Those named `late` may not exist.
const SEGMENT_TAGS: [&str; 8] = [
    "order",
    "order",
    "spare",
    "late",
    "daily",
    "daily",
    "late-daily",
    "coded",
];
/// Two in each section.
const KEYS: [&str; 4] = ["a", "b", "d", "e"];

#[derive(Clone)]
pub struct Process {
    pub number: usize,
    pub node: Arc<Node>,
    pub host: Arc<Host>,
    /// One for each database.
    pub links: Vec<Arc<Link>>,
}

impl Process {
    /// A process that has not started. `databases` must be those that `config` names, in order.
    pub fn new(number: usize, config: Config, role: Role, databases: &[Arc<Database>]) -> Self {
        let host = Host::new(databases[0].clone());
        let mut links = Vec::new();
        let access = |_: &Location, _| {
            let link = Link::new(host.clone(), databases[links.len()].clone());
            links.push(link.clone());
            memory::access(link)
        };
        let node = Node::on(config, role, access, host.clone(), Background::current()).unwrap();
        Self {
            number,
            node,
            host,
            links,
        }
    }

    /// Starts the node, and calls it until it dies.
    pub async fn live(self, audit: Arc<Mutex<Audit>>) {
        let node = self.node.clone();
        tokio::spawn(async move {
            while node.clone().start().await.is_err() {
                sleep(millis(500)).await;
            }
        });
        while !self.host.dead.load(Relaxed) {
            // Plots with a witness last longer, so they make fewer calls in a second.
            let has_witness = self.node.lanes.first.pair.is_some();
            sleep(millis(if has_witness { 400 } else { 160 })).await;
            if self.host.is_running() && self.node.waits.is_started() {
                let mode = fastrand::choice(MODES).unwrap();
                tokio::spawn(self.clone().call(mode, audit.clone()));
                // Several at once, so that they share a batch.
                for _ in 0..fastrand::i32(-14..4) {
                    let (process, audit) = (self.clone(), audit.clone());
                    let place = audit.lock().invoices.pick();
                    tokio::spawn(async move { process.invoice(place, &audit).await });
                }
            }
        }
    }

    /// Whether it has started, and finds every lane up.
    pub fn is_up(&self) -> bool {
        self.host.is_running()
            && self.node.waits.is_started()
            && self.node.lanes.iter().all(|lane| lane.is_up())
    }

    /// One request. Returns whether it got IDs, or the name of the node that has them.
    pub async fn call(self, mode: Mode, audit: Arc<Mutex<Audit>>) -> bool {
        let name = match mode {
            Mode::Segment => fastrand::choice(SEGMENT_TAGS).unwrap(),
            Mode::Snowflake => "event",
            Mode::Sequence => fastrand::choice(KEYS).unwrap(),
        };
        let order = Order {
            space: (mode as usize, name),
            node: (mode != Mode::Sequence).then_some(self.number),
        };
        // A clock that steps back over midnight brings the day before back.
        let floor = if name.ends_with("daily") {
            0
        } else {
            audit.lock().floor(order)
        };
        let count = fastrand::u64(1..4);
        let issuer = &self.node.issuer;
        let ids: Vec<i64> = if mode == Mode::Sequence {
            let Ok((inbox, _)) = issuer.sequence("inbox").await else {
                return false;
            };
            match inbox.take(name, count, Instant::now() + 2 * SECOND).await {
                Ok(Outcome::Values(first)) => (first..first + count as i64).collect(),
                other => return other.is_ok(),
            }
        } else {
            let Ok(issued) = issuer.issue(Target::AnyTag(name), count).await else {
                return false;
            };
            issued.texts().map(|text| text.parse().unwrap()).collect()
        };
        // A dead process answers nobody.
        if !self.host.dead.load(Relaxed) {
            tracing::info!(number = self.number, name, ?ids);
            audit.lock().record(order, floor, &ids);
        }
        true
    }
}
