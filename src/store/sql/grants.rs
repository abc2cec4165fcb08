//! The statements that give a node IDs, or a lease on them.

use async_trait::async_trait;

use super::columns::{in_section, in_tag};
use super::sections::{held_section, high_above};
use super::workers::held_slot;
use super::{LeafTable, SqlStore};
use crate::store::driver::Condition::AtMost;
use crate::store::driver::Priority::{Control, Normal};
use crate::store::driver::{Driver, RowUpdate};
use crate::store::{
    Basis, Companion, GrantStore, LedgerStore, Member, NumberRow, PeriodRow, SectionRow, Slot,
    StoreResult, TagRow,
};

#[async_trait]
impl<D: Driver> GrantStore for SqlStore<D> {
    async fn reserve_leaf(&self, seen: &TagRow, end: i64) -> StoreResult<bool> {
        match leaf_reservation(self.leaf_table().await?, seen, end) {
            Some(rows) => self.race(Normal, rows).await,
            None => Ok(false),
        }
    }

    async fn reserve_own(&self, seen: &TagRow, end: i64) -> StoreResult<bool> {
        match own_reservation(seen, end) {
            Some(rows) => self.race(Normal, rows).await,
            None => Ok(false),
        }
    }

    async fn reserve_leaves(&self, tags: &[(&TagRow, i64)]) -> StoreResult<bool> {
        let table = self.leaf_table().await?;
        let tags = tags
            .iter()
            .map(|&(seen, end)| leaf_reservation(table, seen, end));
        match tags.collect() {
            Some(tags) => self.race_tags(None, tags).await,
            None => Ok(false),
        }
    }

    async fn reserve_owns(&self, tags: &[(&TagRow, i64)]) -> StoreResult<bool> {
        let tags = tags.iter().map(|&(seen, end)| own_reservation(seen, end));
        match tags.collect() {
            Some(tags) => self.race_tags(None, tags).await,
            None => Ok(false),
        }
    }

    async fn reserve_period(
        &self,
        seen: &TagRow,
        from: &PeriodRow,
        to: &PeriodRow,
    ) -> StoreResult<bool> {
        let Some(companion) = &seen.companion else {
            return Ok(false);
        };
        assert!(to.ceiling > from.ceiling, "a counter only rises");
        if from.ceiling == 0 {
            self.insert_period(&seen.name, from.period).await?;
        }
        let tag = same_definition(&seen.name, companion);
        let row = in_section(&seen.name, from.period)
            .with("ceiling", from.ceiling)
            .with("term", from.skipped)
            .set("ceiling", to.ceiling)
            .raise("term", to.skipped);
        self.race(Normal, vec![tag, row]).await
    }

    async fn claim_numbers(&self, basis: &Basis, rows: &[NumberRow]) -> StoreResult<bool> {
        self.insert_numbers(basis, rows).await
    }

    async fn claim_slot(&self, seen: Option<&Slot>, slot: &Slot) -> StoreResult<bool> {
        self.write_slot(seen, slot).await
    }

    async fn extend_slot(&self, slot: &Slot) -> StoreResult<bool> {
        // Raised, not set: an older extension that timed out may still arrive.
        let row = held_slot(slot).raise("reserved_until", slot.reserved_until_ms);
        Ok(self.update(Control, vec![row]).await?)
    }

    async fn insert_member(&self, member: &Member) -> StoreResult<bool> {
        let into = "idmint_owner (token, url, lease_ms, heartbeat)";
        let values = values![
            &member.token,
            &member.url,
            member.lease_ms,
            member.heartbeat
        ];
        self.insert(Control, into, &values).await
    }

    async fn renew_member(&self, token: &str, heartbeat: i64) -> StoreResult<bool> {
        let row = RowUpdate::of("idmint_owner")
            .with("token", token)
            .when("heartbeat", AtMost, heartbeat)
            .set("heartbeat", heartbeat);
        Ok(self.update(Control, vec![row]).await?)
    }

    async fn claim_section(
        &self,
        tag: &str,
        seen: &SectionRow,
        owner: &str,
        ceiling: i64,
    ) -> StoreResult<bool> {
        self.hand_section(tag, seen, owner, ceiling).await
    }

    async fn raise_section(&self, tag: &str, to: &SectionRow) -> StoreResult<bool> {
        let row = held_section(tag, to).raise("ceiling", to.ceiling);
        let high = high_above(tag, to.ceiling);
        Ok(self.update(Normal, vec![high, row]).await?)
    }
}

/// `None` if one of the tag's two rows was missing.
fn leaf_reservation<'a>(
    table: &'a LeafTable,
    seen: &'a TagRow,
    end: i64,
) -> Option<Vec<RowUpdate<'a>>> {
    let (companion, leaf) = seen.companion.as_ref().zip(seen.leaf.as_ref())?;
    assert!(end > seen.counter(), "a counter only rises");
    let tag = in_tag(&seen.name)
        .with("high", companion.high)
        .with("revision", companion.revision)
        .set("high", end);
    let leaf = table
        .row(&seen.name)
        .with("max_id", leaf.max_id)
        .set("max_id", end);
    Some(vec![tag, leaf])
}

/// `None` if the companion was missing.
fn own_reservation(seen: &TagRow, end: i64) -> Option<Vec<RowUpdate<'_>>> {
    let companion = seen.companion.as_ref()?;
    assert!(end > seen.counter(), "a counter only rises");
    let tag = same_definition(&seen.name, companion)
        .with("high", companion.high)
        .set("high", end);
    Some(vec![tag])
}

/// A revision alone would not do: a tag that is lost and registered again can get the same one.
fn same_definition<'a>(name: &'a str, companion: &'a Companion) -> RowUpdate<'a> {
    in_tag(name)
        .with("revision", companion.revision)
        .with("options", &companion.options)
}
