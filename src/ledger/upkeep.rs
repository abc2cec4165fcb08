//! Clearing old records, and giving a store back what it has lost.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::sleep;

use super::Ledger;
use super::heads::Head;
use crate::store::{Basis, NumberRow, Retry, Series, StoreResult};

/// How long a request can be repeated.
const KEEP_MS: i64 = 7 * 24 * 3_600_000;
/// The horizon moves this much at a time, because each move makes every node read its series again.
const HORIZON_STEP_MS: i64 = 3_600_000;
const FIRST_CLEARING: Duration = Duration::from_secs(2);
const CLEARING_PERIOD: Duration = Duration::from_secs(60);
const SERIES_PER_READ: usize = 200;

impl Ledger {
    /// The task that clears old records. It asks the store nothing while there is no exact sequence.
    pub async fn keep_clearing(self: Arc<Self>) {
        sleep(FIRST_CLEARING).await;
        loop {
            if self.is_in_use.load(Relaxed)
                && self.node.lane.is_up()
                && let Err(error) = self.clear().await
            {
                tracing::debug!(%error, "cannot clear old records yet");
            }
            sleep(CLEARING_PERIOD).await;
        }
    }

    async fn clear(&self) -> StoreResult<()> {
        let store = &self.node.lane.store;
        let horizon_ms = self.node.clock.store_ms() - KEEP_MS - Basis::MARGIN_MS;
        store
            .raise_horizon(horizon_ms - horizon_ms % HORIZON_STEP_MS)
            .await?;
        while store.clear_numbers(&store.open_ledger().await?).await? {}
        Ok(())
    }

    /// Raises the gaps and the series that this node knows, in a store that is settling.
    pub async fn write_back(&self) -> StoreResult<()> {
        if !self.is_in_use.load(Relaxed) {
            return Ok(());
        }
        let store = &*self.node.lane.store;
        // The store may have gone back to before it had the ledger's table, or its fence.
        if store.open_ledger().await.is_err() {
            store.create().await?;
            store.open_ledger().await?;
        }
        let doubtful = Vec::from_iter(self.doubtful.lock().iter().copied());
        if !doubtful.is_empty() {
            store.forget_requests(&doubtful).await?;
        }
        let mut gaps = Vec::from_iter(self.gaps.lock().clone());
        gaps.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        for (_, gaps) in gaps {
            gaps.write_back(store).await?;
        }
        let known = self.heads.lock().all();
        for of_tag in known.chunk_by(|a, b| a.0 == b.0) {
            for known in of_tag.chunks(SERIES_PER_READ) {
                let mut retry = Retry::default();
                while !self.try_write_back(known).await? {
                    retry.pause().await?;
                }
            }
        }
        Ok(())
    }

    /// `known` are series of one tag.
    async fn try_write_back(&self, known: &[(Arc<str>, Series, Head)]) -> StoreResult<bool> {
        let store = &self.node.lane.store;
        let basis = store.open_ledger().await?;
        let batch = basis.new_batch(self.node.clock.store_ms());
        let series: Vec<_> = known.iter().map(|(_, series, _)| series.clone()).collect();
        let stored = store.find_numbers(&known[0].0, &series, &[]).await?.heads;
        let mut rows = Vec::new();
        for (tag, series, head) in known {
            let after = stored
                .iter()
                .find(|row| row.series == *series)
                .map_or(0, |row| row.last);
            if after < head.last {
                rows.push(NumberRow {
                    tag: tag.to_string(),
                    series: series.clone(),
                    after,
                    first: head.last,
                    last: head.last,
                    skipped: head.skipped,
                    batch,
                    record: None,
                });
            }
        }
        Ok(rows.is_empty() || store.insert_numbers(&basis, &rows).await?)
    }
}
