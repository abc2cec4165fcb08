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

use super::section::{Claim, Rules, Section, Taken};
use super::{Sequences, Settings};
use crate::background::backoff;
use crate::store::SectionRow;
use crate::text::quoted;
use crate::{Error, ErrorKind, Result, key};

/// Requests on their way to one other node. It bounds the connections that forwarding opens.
const FORWARDS_AT_ONCE: usize = 256;

/// While the store is down the routes cannot change, so a forward is tried again after this long.
const OUTAGE_PAUSE: Duration = Duration::from_millis(50);
const FIRST_RAISE_PAUSE: Duration = Duration::from_millis(20);

/// A node that owns sections.
#[derive(Debug)]
pub(crate) struct Peer {
    pub url: String,
    /// The token of its lease. Only a process that can read the store knows it.
    pub lease: String,
    pub forwards: Semaphore,
}

impl Peer {
    pub(super) fn new(url: &str, lease: &str) -> Arc<Self> {
        Arc::new(Self {
            lease: lease.into(),
            url: url.into(),
            forwards: Semaphore::new(FORWARDS_AT_ONCE),
        })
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
    pub(super) sequences: Weak<Sequences>,
    /// Whether the arbiter should read this tag's sections in its next round.
    pub(super) unsettled: AtomicBool,
    pub routes: ArcSwap<Routes>,
    rules: ArcSwap<Rules>,
    /// The highest ceiling that this node has been given or has read, in any section.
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
        sequences: &Arc<Sequences>,
    ) -> Arc<Self> {
        let mut hasher = DefaultHasher::new();
        hasher.write(sequences.settings.machine.token().as_bytes());
        let section = |_| Section::new(sequences.keys.clone());
        Arc::new(Self {
            name,
            sections: (0..sections).map(section).collect(),
            sequences: Arc::downgrade(sequences),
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

    /// How many of its keys are in memory.
    pub fn keys(&self) -> usize {
        self.sections.iter().map(Section::keys).sum()
    }

    /// The key's next value, if this node owns it and that needs no wait.
    #[inline]
    pub fn try_one(self: &Arc<Self>, sequences: &Sequences, key: &str) -> Option<i64> {
        match self.attempt(sequences, key, 1).0 {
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
        let stopped = || self.no_owner("this node has stopped");
        let sequences = self.sequences.upgrade().ok_or_else(stopped)?;
        loop {
            let changed = pin!(self.changed.notified());
            let (taken, index) = self.attempt(&sequences, key, count as i64);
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
                        self.doubt_routes(&sequences);
                        ErrorKind::NoOwner
                    }
                },
            };
            let wait = sequences.settings.lane.health.unless_down(changed);
            match sequences.settings.background.before(deadline, wait).await {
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
        let Some(sequences) = self.sequences.upgrade() else {
            return;
        };
        let background = &sequences.settings.background;
        let health = &sequences.settings.lane.health;
        let changed = health.unless_down(self.changed.notified());
        self.doubt_routes(&sequences);
        if let Some(Err(_)) = background.before(deadline, changed).await {
            let pause = Instant::now() + OUTAGE_PAUSE;
            background.sleep_until(pause.min(deadline)).await;
        }
    }

    /// Ends once the routes no longer name `peer` at all.
    pub async fn until_gone(&self, peer: &Arc<Peer>) {
        loop {
            let changed = self.changed.notified();
            let is_peer = |owner: &Arc<Peer>| Arc::ptr_eq(owner, peer);
            if !self.routes.load().owners.iter().flatten().any(is_peer) {
                return;
            }
            changed.await;
        }
    }

    pub fn no_owner(&self, why: &str) -> Error {
        let name = quoted(&self.name);
        ErrorKind::NoOwner.with(format!("no node answers for this key of {name} yet: {why}"))
    }

    pub fn section_count(&self) -> usize {
        self.sections.len()
    }

    /// How many of the sections this node owns.
    pub fn owned_count(&self) -> usize {
        self.sections.iter().filter_map(Section::claim).count()
    }

    /// The URL of each section's owner, if it is known.
    pub fn owner_urls(&self, routes: &Routes) -> Vec<Option<String>> {
        let url = |section: usize| Some(routes.owners.get(section)?.as_ref()?.url.clone());
        (0..self.sections.len()).map(url).collect()
    }

    /// Takes values without waiting. It also returns the key's section.
    #[inline]
    fn attempt(self: &Arc<Self>, sequences: &Sequences, key: &str, count: i64) -> (Taken, usize) {
        let mut hasher = self.hasher.clone();
        hasher.write(key.as_bytes());
        let index = key::section_of(key, self.sections.len());
        let uptime_ms = || sequences.settings.machine.uptime_ms();
        let (taken, raise) =
            self.sections[index].take(hasher.finish(), count, &self.rules.load(), uptime_ms);
        if matches!(taken, Taken::Values(_)) {
            self.issued.fetch_add(count.unsigned_abs(), Relaxed);
        }
        if let Some(claim) = raise {
            let raise = self.clone().raise(index, claim);
            sequences.settings.background.spawn(raise);
        }
        if sequences.keys() > sequences.settings.max_keys {
            sequences.evict();
        }
        (taken, index)
    }

    /// The task that keeps one section's ceiling ahead of need.
    async fn raise(self: Arc<Self>, index: usize, Claim { lease, term }: Claim) {
        let Some(sequences) = self.sequences.upgrade() else {
            return;
        };
        let Settings { lane, machine, .. } = &sequences.settings;
        let tag = &*self.name;
        let section = &self.sections[index];
        let mut failures = 0;
        while let Some(ceiling) = section.next_ceiling(term, &self.rules(), machine.uptime_ms()) {
            let to = SectionRow {
                section: index as i64,
                owner: lease.token.clone(),
                term,
                ceiling,
            };
            match lane.grant(|grants| grants.raise_section(tag, &to)).await {
                Ok(true) => {
                    tracing::info!(tag, section = index, ceiling, "raised a ceiling");
                    self.highest.fetch_max(ceiling, Relaxed);
                    section.raised(term, ceiling, machine.uptime_ms());
                }
                Ok(false) => section.disown(|claim| claim.term == term),
                Err(error) => {
                    tracing::warn!(tag, section = index, %error, "cannot raise a ceiling");
                    let pause = backoff(failures, FIRST_RAISE_PAUSE, sequences.settings.lease);
                    tokio::time::sleep(pause).await;
                    failures += 1;
                    lane.health.until_up().await;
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

    fn doubt_routes(&self, sequences: &Sequences) {
        self.unsettled.store(true, Relaxed);
        sequences.look_again.notify_one();
    }

    fn exhausted(&self) -> Error {
        let name = quoted(&self.name);
        let limit = self.rules().limit;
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
        // Check after owning, so that a claim which was on its way cannot outlive `close`.
        self.sections[index].disown(|_| self.closed.load(Relaxed));
        self.changed.notify_waiters();
    }

    pub(super) fn close(&self) {
        self.closed.store(true, Relaxed);
        for section in &self.sections {
            section.disown(|_| true);
        }
        self.publish(Routes::default());
    }
}
