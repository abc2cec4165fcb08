//! Records for people. Only the store has them.

use async_trait::async_trait;

use super::Pair;
use crate::store::{EntryRow, RecordStore, Sample, StoreResult};

#[async_trait]
impl RecordStore for Pair {
    async fn entries(
        &self,
        tag: &str,
        before: (i64, i64),
        limit: u32,
    ) -> StoreResult<Vec<EntryRow>> {
        self.store.store.entries(tag, before, limit).await
    }

    async fn insert_entries(&self, rows: &[EntryRow]) -> StoreResult<()> {
        self.store.store.insert_entries(rows).await
    }

    async fn samples(&self, tags: &[&str]) -> StoreResult<Vec<Sample>> {
        self.store.store.samples(tags).await
    }

    async fn insert_samples(&self, rows: &[Sample], keep_from_ms: i64) -> StoreResult<()> {
        self.store.store.insert_samples(rows, keep_from_ms).await
    }
}
