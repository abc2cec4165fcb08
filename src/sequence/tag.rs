//! One sequence tag: the callers' side of its sections.

use std::hash::{DefaultHasher, Hasher};
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::{Notify, Semaphore};
use tokio::time::Instant;

use super::Sequences;
use super::section::{Claim, Rules, Section, Taken};
use crate::background::backoff;
use crate::text::quoted;
use crate::{Error, ErrorKind, Result, key};

/// Requests on their way to one other node. It bounds the connections that forwarding opens.
const FORWARDS_AT_ONCE: usize = 256;

/// A node that owns sections.
#[derive(Debug)]
pub(crate) struct Peer {
    pub url: String,
    pub forwards: Semaphore,
}

impl Peer {
    pub(super) fn new(url: &str) -> Arc<Self> {
        let (url, forwards) = (url.into(), Semaphore::new(FORWARDS_AT_ONCE));
        Arc::new(Self { url, forwards })
    }
}

/// Who answers for each section, as far as this node knows. A stale table costs only a retry.
#[derive(Debug, Default)]
pub(crate) struct Routes {
    /// Rises whenever a section changes hands.
    pub version: i64,
    pub owners: Vec<Option<Arc<Peer>>>,
    pub(super) me: Option<Arc<Peer>>,
}

#[derive(Debug)]
pub(crate) enum Outcome {
    /// The first of the consecutive values.
    Values(i64),
    Elsewhere(Arc<Peer>),
}

pub(crate) struct Sequence {
    pub name: Arc<str>,
    pub(super) sections: Box<[Section]>,
    pub(super) node: Weak<Sequences>,
    /// Whether the arbiter should read this tag's sections in its next round.
    pub(super) unsettled: AtomicBool,
    pub routes: ArcSwap<Routes>,
    rules: ArcSwap<Rules>,
    /// The highest ceiling that this node has been given, in any section.
    pub highest: AtomicI64,
    issued: Arc<AtomicU64>,
    /// Fed with a secret, so that nobody can choose keys that share a counter.
    hasher: DefaultHasher,
    /// Wakes the waiting callers after any change to the routes, the owners or the ceilings.
    changed: Notify,
    closed: AtomicBool,
}

impl Sequence {
    pub(super) fn new(
        name: Arc<str>,
        sections: usize,
        rules: Rules,
        issued: Arc<AtomicU64>,
        node: &Arc<Sequences>,
    ) -> Arc<Self> {
        let mut hasher = DefaultHasher::new();
        hasher.write(node.node.machine.token().as_bytes());
        Arc::new(Self {
            name,
            sections: (0..sections)
                .map(|_| Section::new(node.keys.clone()))
                .collect(),
            node: Arc::downgrade(node),
            unsettled: AtomicBool::new(true),
            routes: ArcSwap::default(),
            rules: ArcSwap::from_pointee(rules),
            highest: AtomicI64::new(0),
            issued,
            hasher,
            changed: Notify::new(),
            closed: AtomicBool::new(false),
        })
    }

    /// The key's next value, if this node owns it and that needs no wait.
    #[inline]
    pub fn try_one(self: &Arc<Self>, node: &Sequences, key: &str) -> Option<i64> {
        match self.attempt(node, key, 1).0 {
            Taken::Values(value) => Some(value),
            _ => None,
        }
    }

    /// `count` consecutive values of a key, or the node to ask for them.
    pub async fn take(
        self: &Arc<Self>,
        key: &str,
        count: u64,
        deadline: Instant,
    ) -> Result<Outcome> {
        let node = self
            .node
            .upgrade()
            .ok_or_else(|| self.no_owner("this node has stopped"))?;
        loop {
            let changed = pin!(self.changed.notified());
            let (taken, index) = self.attempt(&node, key, count as i64);
            let late = match taken {
                Taken::Values(first) => return Ok(Outcome::Values(first)),
                Taken::Exhausted => return Err(self.exhausted()),
                Taken::Later => ErrorKind::StoreUnavailable,
                Taken::NotOwned => match self.other_owner(index) {
                    Some(peer) => return Ok(Outcome::Elsewhere(peer)),
                    None if self.closed.load(Relaxed) => {
                        return Err(self.no_owner("it has changed"));
                    }
                    None => {
                        self.doubt_routes(&node);
                        ErrorKind::NoOwner
                    }
                },
            };
            let wait = node.node.health.unless_down(changed);
            match node.node.background.before(deadline, wait).await {
                Some(woken) => woken?,
                None if late == ErrorKind::NoOwner => {
                    return Err(self.no_owner("it is changing hands"));
                }
                None => return Err(late.with("the store did not raise the ceiling in time")),
            }
        }
    }

    /// Has the routes read again, and waits for that: the node that they named did not answer.
    pub async fn reroute(&self, deadline: Instant) {
        if let Some(node) = self.node.upgrade() {
            let changed = node.node.health.unless_down(self.changed.notified());
            self.doubt_routes(&node);
            if let Some(Err(_)) = node.node.background.before(deadline, changed).await {
                let pause = Instant::now() + Duration::from_millis(50);
                node.node.background.sleep_until(pause.min(deadline)).await;
            }
        }
    }

    /// Ends once the routes no longer name `peer` at all.
    pub async fn until_gone(&self, peer: &Arc<Peer>) {
        loop {
            let changed = self.changed.notified();
            if !self
                .routes
                .load()
                .owners
                .iter()
                .flatten()
                .any(|owner| Arc::ptr_eq(owner, peer))
            {
                return;
            }
            changed.await;
        }
    }

    pub fn no_owner(&self, why: &str) -> Error {
        let name = quoted(&self.name);
        ErrorKind::NoOwner.with(format!("no node answers for this key of {name} yet: {why}"))
    }

    /// How many sections there are, and how many of them this node owns.
    pub fn shares(&self) -> (usize, usize) {
        let owned = self
            .sections
            .iter()
            .filter(|section| section.claim().is_some());
        (self.sections.len(), owned.count())
    }

    #[inline]
    fn attempt(self: &Arc<Self>, node: &Sequences, key: &str, count: i64) -> (Taken, usize) {
        let mut hasher = self.hasher.clone();
        hasher.write(key.as_bytes());
        let (index, key) = (key::section_of(key, self.sections.len()), hasher.finish());
        let uptime_ms = || node.node.machine.uptime_ms();
        let (taken, raise) = self.sections[index].take(key, count, &self.rules.load(), uptime_ms);
        if matches!(taken, Taken::Values(_)) {
            self.issued.fetch_add(count.unsigned_abs(), Relaxed);
        }
        if let Some(claim) = raise {
            node.node.background.spawn(self.clone().raise(index, claim));
        }
        if node.keys() > node.node.max_keys {
            node.evict();
        }
        (taken, index)
    }

    /// The task that keeps one section's ceiling ahead of need.
    async fn raise(self: Arc<Self>, index: usize, Claim { lease, term }: Claim) {
        let Some(sequences) = self.node.upgrade() else {
            return;
        };
        let (node, section, mut failures) = (&sequences.node, &self.sections[index], 0);
        while let Some(ceiling) =
            section.next_ceiling(term, &self.rules(), node.machine.uptime_ms())
        {
            let (tag, at) = (&*self.name, index as i64);
            match sequences
                .vouched(
                    node.store
                        .raise_section(tag, at, &lease.token, term, ceiling),
                )
                .await
            {
                Ok(true) => {
                    tracing::info!(tag, section = at, ceiling, "raised a ceiling");
                    self.highest.fetch_max(ceiling, Relaxed);
                    section.raised(term, ceiling, node.machine.uptime_ms());
                }
                Ok(false) => section.disown(|claim| claim.term == term),
                Err(error) => {
                    tracing::warn!(tag, section = at, %error, "cannot raise a ceiling");
                    tokio::time::sleep(backoff(failures, Duration::from_millis(20), node.lease))
                        .await;
                    failures += 1;
                    node.health.until_up().await;
                }
            }
            self.changed.notify_waiters();
        }
    }

    fn other_owner(&self, index: usize) -> Option<Arc<Peer>> {
        let routes = self.routes.load();
        let owner = routes.owners.get(index)?.as_ref()?;
        let is_me = routes.me.as_ref().is_some_and(|me| Arc::ptr_eq(me, owner));
        (!is_me).then(|| owner.clone())
    }

    fn doubt_routes(&self, node: &Sequences) {
        self.unsettled.store(true, Relaxed);
        node.look_again.notify_one();
    }

    fn exhausted(&self) -> Error {
        let (name, limit) = (quoted(&self.name), self.rules().limit);
        ErrorKind::Exhausted.with(format!(
            "this key of {name} would pass the limit of {limit}"
        ))
    }

    pub(super) fn rules(&self) -> Rules {
        **self.rules.load()
    }

    pub(super) fn set_rules(&self, rules: Rules) {
        self.rules.store(Arc::new(rules));
    }

    pub(super) fn publish(&self, routes: Routes) {
        self.routes.store(Arc::new(routes));
        self.changed.notify_waiters();
    }

    pub(super) fn own(&self, index: usize, claim: Claim, base: i64, ceiling: i64) {
        self.highest.fetch_max(ceiling, Relaxed);
        self.sections[index].own(claim, base, ceiling, &self.rules());
        // Checked after, so that a claim that was on its way cannot outlive `close`.
        self.sections[index].disown(|_| self.closed.load(Relaxed));
        self.changed.notify_waiters();
    }

    pub(super) fn close(&self) {
        self.closed.store(true, Relaxed);
        self.sections
            .iter()
            .for_each(|section| section.disown(|_| true));
        self.publish(Routes::default());
    }
}
