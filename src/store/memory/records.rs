//! The history of the tags and the samples of their counters, in memory.

use super::*;

#[async_trait]
impl RecordStore for MemoryStore {
    async fn entries(
        &self,
        tag: &str,
        before: (i64, i64),
        limit: u32,
    ) -> StoreResult<Vec<EntryRow>> {
        statement!(self.unfenced(tag), |t| {
            let mut rows = t.entries.clone();
            rows.retain(|row| row.tag == tag && row.place() < before);
            rows.sort_by_key(EntryRow::place);
            rows.into_iter().rev().take(limit as usize).collect()
        })
    }

    async fn insert_entries(&self, rows: &[EntryRow]) -> StoreResult<()> {
        statement!(self.unfenced(rows), |t| t.entries.extend(rows))
    }

    async fn samples(&self, tags: &[&str]) -> StoreResult<Vec<Sample>> {
        let tags: Vec<String> = tags.iter().map(|&tag| tag.into()).collect();
        statement!(self.unfenced(), |t| {
            let mut rows = t.samples.clone();
            rows.retain(|row| tags.contains(&row.tag));
            rows.sort_by_key(|row| row.at_ms);
            rows
        })
    }

    async fn insert_samples(&self, rows: &[Sample], keep_from_ms: i64) -> StoreResult<()> {
        statement!(self.unfenced(rows), |t| {
            let is_sampled = |tag: &str| rows.iter().any(|row| row.tag == tag);
            t.samples
                .retain(|row| row.at_ms >= keep_from_ms || !is_sampled(&row.tag));
            t.samples.extend(rows);
        })
    }
}
