//! The ledger on both sides. A row counts only once both have it.
//!
//! A batch goes to the store first. One that is left there is finished by whoever next reads it, and
//! `ledger_mends` does that.

use async_trait::async_trait;

use super::grants::WINDOW_MS;
use super::ledger_mends::Differences;
use super::{Pair, Side};
use crate::store::{Basis, Batch, Found, LedgerStore, NumberRow, Retry, Series, StoreResult};

impl Side {
    /// Its own part of a pair's basis. The witness has none in a basis from before the pairing.
    fn basis_in<'a>(&self, basis: &'a Basis) -> Option<&'a Basis> {
        if self.is_store() {
            Some(basis)
        } else {
            basis.witness.as_deref()
        }
    }

    pub(super) async fn insert_numbers(
        &self,
        basis: &Basis,
        rows: &[NumberRow],
    ) -> StoreResult<bool> {
        match self.basis_in(basis) {
            Some(basis) => self.store.insert_numbers(basis, rows).await,
            None => Ok(false),
        }
    }

    async fn clear_numbers(&self, basis: &Basis) -> StoreResult<bool> {
        match self.basis_in(basis) {
            Some(basis) => self.store.clear_numbers(basis).await,
            None => Ok(false),
        }
    }
}

/// A row that arrives late does harm, unlike a late range: it could displace one that has been
/// answered. So the server itself refuses it.
fn with_deadline(basis: Basis) -> Basis {
    Basis {
        deadline_ms: basis.now_ms.map(|now_ms| now_ms + WINDOW_MS),
        epoch: None,
        is_settling: false,
        ..basis
    }
}

#[async_trait]
impl LedgerStore for Pair {
    async fn open_ledger(&self) -> StoreResult<Basis> {
        if !self.is_paired() {
            return self.store.store.open_ledger().await;
        }
        let (store, witness) = self.on_both(|side| side.store.open_ledger()).await?;
        Ok(Basis {
            witness: Some(Box::new(with_deadline(witness))),
            ..with_deadline(store)
        })
    }

    async fn find_numbers(
        &self,
        tag: &str,
        series: &[Series],
        requests: &[&str],
    ) -> StoreResult<Found> {
        if !self.is_paired() {
            return self.store.store.find_numbers(tag, series, requests).await;
        }
        let find = || self.on_both(|side| side.store.find_numbers(tag, series, requests));
        let (mut store, mut witness) = find().await?;
        let mut retry = Retry::default();
        while !Differences::between(&store, &witness).is_empty() {
            // A mend must rest on rows that were read after its basis.
            let basis = self.open_ledger().await?;
            (store, witness) = find().await?;
            let differences = Differences::between(&store, &witness);
            if !differences.is_empty() {
                self.mend_differences(&basis, differences).await?;
                retry.pause().await?;
                (store, witness) = find().await?;
            }
        }
        Ok(store)
    }

    async fn list_series(
        &self,
        tag: &str,
        after: Option<&Series>,
        limit: u32,
    ) -> StoreResult<Vec<(Series, i64)>> {
        self.store.store.list_series(tag, after, limit).await
    }

    async fn insert_numbers(&self, basis: &Basis, rows: &[NumberRow]) -> StoreResult<bool> {
        self.write_both(|side| Box::pin(side.insert_numbers(basis, rows)))
            .await
    }

    async fn forget_requests(&self, batches: &[Batch]) -> StoreResult<()> {
        self.on_each(|side| side.store.forget_requests(batches))
            .await
    }

    async fn raise_horizon(&self, to_ms: i64) -> StoreResult<()> {
        self.on_each(|side| side.store.raise_horizon(to_ms)).await
    }

    async fn clear_numbers(&self, basis: &Basis) -> StoreResult<bool> {
        let (store, witness) = self
            .on_both(|side| Box::pin(side.clear_numbers(basis)))
            .await?;
        Ok(store || witness)
    }

    async fn list_batches(&self, after: Batch, limit: u32) -> StoreResult<Vec<(Batch, i64)>> {
        self.store.store.list_batches(after, limit).await
    }

    async fn rows_of_batches(&self, batches: &[Batch]) -> StoreResult<Vec<NumberRow>> {
        self.store.store.rows_of_batches(batches).await
    }

    async fn clashing_numbers(&self, rows: &[NumberRow]) -> StoreResult<Vec<NumberRow>> {
        self.store.store.clashing_numbers(rows).await
    }

    async fn remove_numbers(&self, rows: &[NumberRow]) -> StoreResult<()> {
        self.store.store.remove_numbers(rows).await
    }
}
