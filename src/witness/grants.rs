//! The writes that give a node IDs. Each needs both sides, within a short time.

use async_trait::async_trait;
use futures_util::future::BoxFuture;

use super::{Pair, Side};
use crate::store::{
    Basis, GrantStore, Member, NumberRow, PeriodRow, SectionRow, Slot, StoreError, StoreResult,
    TagRow,
};

/// A grant counts only if both sides confirm it within this time. A slower one could span a loss on
/// each side and the whole repair between them. It is no setting, because every node's repair must
/// outlast every other node's grant.
pub(super) const WINDOW_MS: i64 = 3_000;
/// After this, no grant that was under way counts. The tenth is for clocks that run at different rates.
pub(super) const WAIT_MS: i64 = WINDOW_MS * 11 / 10;

impl Pair {
    async fn grant<'a>(
        &'a self,
        write: impl Fn(&'a Side) -> BoxFuture<'a, StoreResult<bool>>,
    ) -> StoreResult<bool> {
        let sent_ms = self.machine.uptime_ms();
        let is_won = self.write_both(write).await?;
        let took_ms = self.machine.uptime_ms() - sent_ms;
        if is_won && self.is_paired() && took_ms > WINDOW_MS {
            return Err(StoreError::Unavailable(format!(
                "it and its witness took {took_ms} ms to confirm a range, and may take {WINDOW_MS}"
            )));
        }
        Ok(is_won)
    }

    /// A side that has lost writes, or has been repaired, no longer names the holder.
    async fn extend_on(&self, side: &Side, slot: &Slot, end_ms: i64) -> StoreResult<bool> {
        if side.grants.extend_slot(slot).await? {
            return Ok(true);
        }
        let seen = side.slot(&slot.layout, slot.worker).await?;
        *self.overwrite_ms.lock() = Some(self.machine.uptime_ms());
        side.take_slot(seen, slot, end_ms).await
    }

    /// Whether an extension may have hidden another node's claim that is still under way. A release
    /// would erase that claim from one side, and let it pass on the other.
    pub(super) fn may_hide_a_claim(&self) -> bool {
        let overwrite_ms = *self.overwrite_ms.lock();
        overwrite_ms.is_some_and(|then_ms| self.machine.uptime_ms() - then_ms <= WAIT_MS)
    }

    fn lease_end(&self, slot: &Slot) -> Option<i64> {
        self.lease_ends.lock().get(&key(slot)).copied()
    }

    /// Remembers the end of a lease that has been won, and forgets one that has been refused.
    fn note_lease(&self, slot: &Slot, is_won: bool) -> bool {
        let mut ends = self.lease_ends.lock();
        if is_won {
            let end = ends.entry(key(slot)).or_default();
            *end = slot.reserved_until_ms.max(*end);
        } else {
            ends.remove(&key(slot));
        }
        is_won
    }
}

fn key(slot: &Slot) -> (String, i64) {
    (slot.layout.clone(), slot.worker)
}

impl Side {
    /// Writes `slot` over `seen`, unless that has reserved the worker's time beyond `from_ms`.
    async fn take_slot(&self, seen: Option<Slot>, slot: &Slot, from_ms: i64) -> StoreResult<bool> {
        if seen
            .as_ref()
            .is_some_and(|seen| seen.reserved_until_ms > from_ms)
        {
            return Ok(false);
        }
        self.grants.claim_slot(seen.as_ref(), slot).await
    }

    async fn claim_slot_from(&self, slot: &Slot, from_ms: i64) -> StoreResult<bool> {
        let seen = self.slot(&slot.layout, slot.worker).await?;
        self.take_slot(seen, slot, from_ms).await
    }
}

#[async_trait]
impl GrantStore for Pair {
    /// A witness has no rows in `leaf_alloc`, so that Leaf cannot take it for the store.
    async fn reserve_leaf(&self, seen: &TagRow, end: i64) -> StoreResult<bool> {
        self.grant(|side| {
            if side.is_store() {
                side.grants.reserve_leaf(seen, end)
            } else {
                side.grants.reserve_own(seen, end)
            }
        })
        .await
    }

    async fn reserve_own(&self, seen: &TagRow, end: i64) -> StoreResult<bool> {
        self.grant(|side| side.grants.reserve_own(seen, end)).await
    }

    async fn reserve_leaves(&self, tags: &[(&TagRow, i64)]) -> StoreResult<bool> {
        self.grant(|side| {
            if side.is_store() {
                side.grants.reserve_leaves(tags)
            } else {
                side.grants.reserve_owns(tags)
            }
        })
        .await
    }

    async fn reserve_owns(&self, tags: &[(&TagRow, i64)]) -> StoreResult<bool> {
        self.grant(|side| side.grants.reserve_owns(tags)).await
    }

    async fn reserve_period(
        &self,
        seen: &TagRow,
        from: &PeriodRow,
        to: &PeriodRow,
    ) -> StoreResult<bool> {
        self.grant(|side| side.grants.reserve_period(seen, from, to))
            .await
    }

    async fn claim_numbers(&self, basis: &Basis, rows: &[NumberRow]) -> StoreResult<bool> {
        self.grant(|side| Box::pin(side.insert_numbers(basis, rows)))
            .await
    }

    async fn claim_slot(&self, seen: Option<&Slot>, slot: &Slot) -> StoreResult<bool> {
        self.note_lease(slot, false);
        let from_ms = seen.map_or(0, |seen| seen.reserved_until_ms);
        let is_won = if self.is_paired() {
            self.grant(|side| Box::pin(side.claim_slot_from(slot, from_ms)))
                .await?
        } else {
            self.grant(|side| side.grants.claim_slot(seen, slot))
                .await?
        };
        Ok(self.note_lease(slot, is_won))
    }

    /// A claim that was never confirmed cannot be extended. One side may never have seen it.
    async fn extend_slot(&self, slot: &Slot) -> StoreResult<bool> {
        let is_won = match self.lease_end(slot) {
            _ if !self.is_paired() => self.grant(|side| side.grants.extend_slot(slot)).await?,
            Some(end_ms) => {
                self.grant(|side| Box::pin(self.extend_on(side, slot, end_ms)))
                    .await?
            }
            None => false,
        };
        Ok(self.note_lease(slot, is_won))
    }

    async fn insert_member(&self, member: &Member) -> StoreResult<bool> {
        self.grant(|side| side.grants.insert_member(member)).await
    }

    async fn renew_member(&self, token: &str, heartbeat: i64) -> StoreResult<bool> {
        self.grant(|side| side.grants.renew_member(token, heartbeat))
            .await
    }

    async fn claim_section(
        &self,
        tag: &str,
        seen: &SectionRow,
        owner: &str,
        ceiling: i64,
    ) -> StoreResult<bool> {
        self.grant(|side| side.grants.claim_section(tag, seen, owner, ceiling))
            .await
    }

    async fn raise_section(&self, tag: &str, to: &SectionRow) -> StoreResult<bool> {
        self.grant(|side| side.grants.raise_section(tag, to)).await
    }
}
