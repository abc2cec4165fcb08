//! This node's lease: one row and one heartbeat, however many sections it owns.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64};

use arc_swap::ArcSwapOption;
use tokio::sync::Mutex;

use super::Sequences;
use crate::store::{Member, StoreError, StoreResult};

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
    /// The token whose row this node may have in the store, and its last heartbeat. This is held
    /// during each write to that row.
    row: Mutex<Option<(String, i64)>>,
}

impl Sequences {
    pub(super) async fn keep_membership(self: Arc<Self>) {
        while !self.membership.leaving.load(SeqCst) {
            self.node.health.until_up().await;
            if let Err(error) = self.beat().await {
                tracing::debug!(%error, "cannot renew the lease on sections");
            }
            tokio::time::sleep(self.period()).await;
        }
    }

    async fn beat(&self) -> StoreResult<()> {
        let (node, mut row) = (&self.node, self.membership.row.lock().await);
        let lease_ms = node.lease.as_millis() as i64;
        if let Some((lease, (token, heartbeat))) =
            self.membership.lease.load_full().zip(row.as_mut())
        {
            let sent_ms = node.machine.uptime_ms();
            *heartbeat += 1;
            let renewed = self
                .vouched(node.store.renew_member(token, *heartbeat))
                .await;
            // A lease that has run out is never taken up again, whatever the store says of it.
            let holds = lease.holds_at(node.machine.uptime_ms());
            match renewed {
                Ok(true) if holds => {
                    let extend = |until_ms| (until_ms > sent_ms).then_some(sent_ms + lease_ms);
                    let _ = lease.until_ms.fetch_update(SeqCst, SeqCst, extend);
                    return Ok(());
                }
                Err(error) if holds => return Err(error),
                _ => tracing::warn!("this node's lease on its sections has ended"),
            }
            self.end_lease();
        }
        self.remove_row(&mut row).await?;
        let member = Member {
            token: node.machine.token(),
            url: self.url.get().cloned().unwrap_or_default(),
            lease_ms,
            heartbeat: 0,
        };

        *row = Some((member.token.clone(), 0));
        let join = async {
            let sent_ms = node.machine.uptime_ms();
            let joined =
                !self.membership.leaving.load(SeqCst) && node.store.insert_member(&member).await?;
            Ok(joined.then_some(sent_ms))
        };
        if let Some(sent_ms) = self.vouched(join).await? {
            let (token, until_ms) = (member.token, AtomicI64::new(sent_ms + lease_ms));
            self.membership
                .lease
                .store(Some(Arc::new(Lease { token, until_ms })));
            self.look_again.notify_one();
        }
        Ok(())
    }

    /// Runs a write that gives this node something. It fails unless the store is known to be sound.
    pub(super) async fn vouched<T>(
        &self,
        write: impl Future<Output = StoreResult<T>>,
    ) -> StoreResult<T> {
        let outcome = self
            .node
            .health
            .unless_down(self.node.witness.guard(write))
            .await;
        outcome.unwrap_or_else(|outage| Err(StoreError::Unavailable(outage.to_string())))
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
    async fn remove_row(&self, row: &mut Option<(String, i64)>) -> StoreResult<()> {
        if let Some((token, _)) = row {
            self.node.store.end_member(token, None).await?;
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

    /// The milliseconds for which this node may still issue.
    pub fn lease_left_ms(&self) -> Option<i64> {
        let until_ms = self.membership.lease.load().as_ref()?.until_ms.load(SeqCst);
        Some(
            until_ms
                .saturating_sub(self.node.machine.uptime_ms())
                .max(0),
        )
    }
}
