//! The task that ends silent members, claims and frees sections, and keeps the routes.
//!
//! While nothing changes, a round is one read of the members.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::Sequences;
use super::membership::Lease;
use super::plan::{Watch, assign};
use super::section::Claim;
use super::tag::{Peer, Routes, Sequence};
use crate::store::{Member, SectionRow, StoreResult};
use crate::tag::Definition;
use crate::{counter, key};

/// The least time between two rounds, however many callers ask for one.
const SPACING: Duration = Duration::from_millis(20);
const WRITES_AT_ONCE: usize = 4;

#[derive(Default)]
struct Arbiter {
    watch: Watch,
    /// The members of the last round, by token.
    peers: BTreeMap<String, Arc<Peer>>,
    /// Those among them whose leases cannot be renewed. They keep their sections until they have
    /// ended, and get no more.
    ending: BTreeSet<String>,
}

impl Sequences {
    pub(super) async fn arbitrate(self: Arc<Self>) {
        let mut arbiter = Arbiter::default();
        loop {
            self.settings.lane.health.until_up().await;
            if let Err(error) = self.round(&mut arbiter).await {
                tracing::warn!(%error, "cannot settle who owns which section");
                tokio::time::sleep(self.period()).await;
            }
            tokio::time::sleep(SPACING).await;
            let pause = self.period().saturating_sub(SPACING);
            let _ = tokio::time::timeout(pause, self.look_again.notified()).await;
        }
    }

    async fn round(&self, arbiter: &mut Arbiter) -> StoreResult<()> {
        let mut tables = Vec::new();
        for tag in self.all() {
            if tag.unsettled.load(Relaxed)
                && let Some(rows) = self.read_sections(&tag).await?
            {
                tables.push((tag, rows));
            }
        }
        // Read the members after the sections. An owner that is missing has then ended, and cannot
        // be one that has only just joined.
        self.follow_members(arbiter).await?;
        let mut writes = Vec::new();
        for (tag, rows) in &tables {
            for write in self.settle(tag, rows, arbiter) {
                writes.push(self.write(tag, write));
                self.look_again.notify_one();
            }
        }
        let writes = stream::iter(writes).buffer_unordered(WRITES_AT_ONCE);
        writes.collect::<()>().await;
        Ok(())
    }

    /// The rows of all of a tag's sections, if they may be claimed. If some are missing, it makes them
    /// for the next round.
    async fn read_sections(&self, tag: &Sequence) -> StoreResult<Option<Vec<SectionRow>>> {
        let store = &*self.settings.lane.store;
        let count = tag.sections.len() as i64;
        let row = counter::read_tag_after_skips(store, &tag.name, &self.settings.clock).await?;
        // A later release has changed it, so it may be owed a skip that this one cannot make.
        if Definition::of(&row.name, row.companion.as_ref()).is_err() {
            return Ok(None);
        }
        let mut rows = store.sections(&tag.name).await?;
        rows.retain(|row| row.section < count);
        let highest = rows.iter().map(|row| row.ceiling).max();
        tag.highest.fetch_max(highest.unwrap_or(0), Relaxed);
        if rows.len() == tag.sections.len() {
            return Ok(Some(rows));
        }
        if store.insert_sections(&tag.name, &rows, count).await? {
            self.look_again.notify_one();
        }
        Ok(None)
    }

    /// Reads the members, and ends those that are silent. If any has come or gone, every tag's
    /// sections must be shared out again.
    async fn follow_members(&self, arbiter: &mut Arbiter) -> StoreResult<()> {
        let store = &self.settings.lane.store;
        let members = store.members().await?;
        let uptime_ms = self.settings.machine.uptime_ms();
        for member in arbiter.watch.silent(&members, uptime_ms) {
            tracing::warn!(url = member.url, "ending a node whose lease has run out");
            store
                .end_member(&member.token, Some(member.heartbeat))
                .await?;
            self.look_again.notify_one();
        }
        let tokens = members.iter().map(|member| &member.token);
        let ending = members.iter().filter(|member| member.is_ending);
        let ending: BTreeSet<_> = ending.map(|member| member.token.clone()).collect();
        if arbiter.peers.keys().eq(tokens) && arbiter.ending == ending {
            return Ok(());
        }
        arbiter.ending = ending;
        let mut known = std::mem::take(&mut arbiter.peers);
        for Member { token, url, .. } in members {
            let peer = known
                .remove(&token)
                .unwrap_or_else(|| Peer::new(&url, &token));
            arbiter.peers.insert(token, peer);
        }
        for tag in self.all() {
            tag.unsettled.store(true, Relaxed);
        }
        self.look_again.notify_one();
        Ok(())
    }

    /// Publishes a tag's routes, and returns this node's part in bringing it to its plan.
    fn settle(&self, tag: &Sequence, rows: &[SectionRow], arbiter: &Arbiter) -> Vec<Write> {
        let staying = arbiter
            .peers
            .iter()
            .filter(|(token, _)| !arbiter.ending.contains(*token));
        let (tokens, peers): (Vec<_>, Vec<_>) = staying.unzip();
        // A member is known by its place among the tokens, which are sorted.
        let number = |token: &String| tokens.binary_search(&token).ok();
        let owners: Vec<_> = rows.iter().map(|row| number(&row.owner)).collect();
        let turn = key::section_of(&tag.name, usize::MAX);
        let plan = assign(&owners, tokens.len(), turn);
        let lease = self.membership.lease.load_full();
        let me = lease.as_ref().and_then(|lease| number(&lease.token));

        // A free section is routed to its next owner, whom the request will wake.
        let route = |(row, planned): (&SectionRow, &Option<usize>)| {
            let owner = arbiter.peers.get(&row.owner);
            owner.or(planned.map(|member| peers[member])).cloned()
        };
        tag.publish(Routes {
            version: rows.iter().map(|row| row.term).fold(0, i64::saturating_add),
            owners: rows.iter().zip(&plan).map(route).collect(),
            me: lease
                .as_ref()
                .and_then(|lease| arbiter.peers.get(&lease.token).cloned()),
        });
        let mut writes = Vec::new();
        for (index, row) in rows.iter().enumerate() {
            let section = &tag.sections[index];
            let owner = owners[index];
            let planned = plan[index];
            let mine = me.is_some() && owner == me;
            let is_free = !arbiter.peers.contains_key(&row.owner);
            section.disown(|claim| !mine || planned != me || claim.term != row.term);
            let Some(lease) = lease.clone().filter(|_| me.is_some()) else {
                continue;
            };
            if mine && planned != me {
                writes.push(Write::Free(row.clone()));
            } else if planned == me && (mine || is_free) && section.claim().is_none() {
                writes.push(Write::Claim(row.clone(), lease));
            }
        }
        tag.unsettled
            .store(owners != plan || !writes.is_empty(), Relaxed);
        writes
    }

    /// A write that fails is planned again in the next round.
    async fn write(&self, tag: &Sequence, write: Write) {
        let store = &self.settings.lane.store;
        let written = match write {
            Write::Free(seen) => store.free_section(&tag.name, &seen).await.map(drop),
            Write::Claim(seen, lease) => self.claim(tag, &seen, lease).await,
        };
        if let Err(error) = written {
            tracing::warn!(tag = &*tag.name, %error, "cannot move a section");
        }
    }

    /// Takes a section, whose keys then all start above its old ceiling.
    async fn claim(&self, tag: &Sequence, seen: &SectionRow, lease: Arc<Lease>) -> StoreResult<()> {
        let rules = tag.rules();
        let base = seen.ceiling.max(rules.floor - 1);
        let wanted = base.saturating_add(rules.step).min(rules.limit);
        let ceiling = wanted.max(seen.ceiling);
        let lane = &self.settings.lane;
        let won = lane.grant(|grants| grants.claim_section(&tag.name, seen, &lease.token, ceiling));
        if won.await? {
            let term = seen.term + 1;
            tag.own(seen.section as usize, Claim { lease, term }, base, ceiling);
        }
        Ok(())
    }
}

enum Write {
    /// A section that has no owner, or that is this node's in the store and not in memory.
    Claim(SectionRow, Arc<Lease>),
    /// A section from which this node has ceased to issue.
    Free(SectionRow),
}
