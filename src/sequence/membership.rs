//! This node's lease: one row and one heartbeat, however many sections it owns.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64};

use arc_swap::ArcSwapOption;
use tokio::sync::Mutex;

use super::{Sequences, Settings};
use crate::store::{Member, StoreResult};

/// The right to issue from the sections that `token` owns.
#[derive(Debug)]
pub(super) struct Lease {
    pub token: String,
    /// An uptime, counted from before the last heartbeat that succeeded was sent.
    until_ms: AtomicI64,
}

impl Lease {
    #[inline]
    pub fn holds_at(&self, uptime_ms: i64) -> bool {
        uptime_ms < self.until_ms.load(SeqCst)
    }
}

#[derive(Default)]
pub(super) struct Membership {
    pub lease: ArcSwapOption<Lease>,
    leaving: AtomicBool,
    /// The row that this node may have in the store. This is held during each write to that row.
    row: Mutex<Option<Member>>,
}

impl Sequences {
    /// The task that keeps this node a member.
    pub(super) async fn keep_membership(self: Arc<Self>) {
        while !self.membership.leaving.load(SeqCst) {
            self.settings.lane.health.until_up().await;
            if let Err(error) = self.beat().await {
                tracing::debug!(%error, "cannot renew the lease on sections");
            }
            tokio::time::sleep(self.period()).await;
        }
    }

    /// Renews the lease, or joins under a new token if there is none or it has ended.
    async fn beat(&self) -> StoreResult<()> {
        let mut row = self.membership.row.lock().await;
        if let Some((lease, member)) = self.membership.lease.load_full().zip(row.as_mut()) {
            if self.renew(&lease, member).await? {
                return Ok(());
            }
            tracing::warn!("this node's lease on its sections has ended");
            self.end_lease();
        }
        self.remove_row(&mut row).await?;
        let member = row.insert(Member {
            token: self.settings.machine.token(),
            url: self.url.get().cloned().unwrap_or_default(),
            lease_ms: self.settings.lease.as_millis() as i64,
            heartbeat: 0,
            is_ending: false,
        });
        self.join(member).await
    }

    /// Returns whether the lease goes on. After an error it does, until its time.
    async fn renew(&self, lease: &Lease, member: &mut Member) -> StoreResult<bool> {
        let Settings { lane, machine, .. } = &self.settings;
        let sent_ms = machine.uptime_ms();
        member.heartbeat += 1;
        let renewed = lane.grant(|grants| grants.renew_member(&member.token, member.heartbeat));
        let renewed = renewed.await;
        // A lease that has run out is never taken up again, whatever the store says of it.
        if !lease.holds_at(machine.uptime_ms()) || !renewed? {
            return Ok(false);
        }
        // This leaves alone a lease that `end_lease` has ended meanwhile.
        let extend = |until_ms| (until_ms > sent_ms).then_some(sent_ms + member.lease_ms);
        let _ = lease.until_ms.fetch_update(SeqCst, SeqCst, extend);
        Ok(true)
    }

    async fn join(&self, member: &Member) -> StoreResult<()> {
        let Settings { lane, machine, .. } = &self.settings;
        let joined = lane.grant(|grants| {
            Box::pin(async move {
                // Read here, because the guard may have waited.
                let sent_ms = machine.uptime_ms();
                let joined =
                    !self.membership.leaving.load(SeqCst) && grants.insert_member(member).await?;
                Ok(joined.then_some(sent_ms))
            })
        });
        if let Some(sent_ms) = joined.await? {
            let lease = Lease {
                token: member.token.clone(),
                until_ms: AtomicI64::new(sent_ms + member.lease_ms),
            };
            self.membership.lease.store(Some(Arc::new(lease)));
            self.look_again.notify_one();
        }
        Ok(())
    }

    /// Ceases to issue from every section. The next heartbeat joins under a new token.
    pub fn end_lease(&self) {
        if let Some(lease) = self.membership.lease.swap(None) {
            lease.until_ms.store(i64::MIN, SeqCst);
        }
        for section in self.all().iter().flat_map(|tag| &tag.sections) {
            section.disown(|_| true);
        }
    }

    /// Frees all of an ended lease's sections at once, so that their successors need not wait.
    async fn remove_row(&self, row: &mut Option<Member>) -> StoreResult<()> {
        let store = &self.settings.lane.store;
        if let Some(member) = row {
            store.end_member(&member.token, None).await?;
        }
        *row = None;
        Ok(())
    }

    /// Hands over every section for good. The node still knows where to forward.
    pub async fn leave(&self) -> StoreResult<()> {
        self.membership.leaving.store(true, SeqCst);
        let mut row = self.membership.row.lock().await;
        self.end_lease();
        self.remove_row(&mut row).await?;
        self.look_again.notify_one();
        Ok(())
    }

    /// Whether this node has a lease whose token passes `check`.
    pub fn has_lease(&self, check: impl FnOnce(&str) -> bool) -> bool {
        let lease = self.membership.lease.load();
        lease.as_ref().is_some_and(|lease| check(&lease.token))
    }

    /// The milliseconds for which this node may still issue.
    pub fn lease_left_ms(&self) -> Option<i64> {
        let until_ms = self.membership.lease.load().as_ref()?.until_ms.load(SeqCst);
        let uptime_ms = self.settings.machine.uptime_ms();
        Some(until_ms.saturating_sub(uptime_ms).max(0))
    }
}
