//! The node's one periodic task: its heartbeat, the store's health, the clock and the catalog.
//!
//! Each beat is one read and one write, however many tags there are.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;

use super::{Node, Role};
use crate::snowflake::Reading;
use crate::store::{NodeRow, StoreInfo, StoreResult};

const PERIOD: Duration = Duration::from_millis(500);

impl Node {
    pub(super) async fn pulse(self: Arc<Self>) {
        let mut pause = PERIOD;
        loop {
            tokio::time::sleep(pause).await;
            let began = Instant::now();
            let mut beat = self.beat().await;
            // A connection that a proxy has closed is no outage.
            if beat.is_err() && began.elapsed() < PERIOD {
                beat = self.beat().await;
            }
            if self.stopped.load(Relaxed) {
                return;
            }
            if self.health.report(beat.clone().err().map(Into::into)) {
                match &beat {
                    Ok(_) => tracing::info!("the store is back"),
                    Err(error) => tracing::error!(%error, "the store is down"),
                }
            }
            pause = if beat.is_ok() { PERIOD } else { PERIOD / 2 };
            if let Ok(info) = beat
                && let Err(error) = self.catch_up(info.revision).await
            {
                tracing::warn!(%error, "cannot read the changes to tags");
            }
        }
    }

    /// The write is part of the verdict: a store that is read-only gives no ranges.
    pub(super) async fn beat(&self) -> StoreResult<StoreInfo> {
        let mut heartbeats = self.heartbeats.lock().await;
        let info = self.read_clock().await?;
        if !self.stopped.load(Relaxed) {
            *heartbeats += 1;
            self.store.heartbeat(&self.row(*heartbeats)).await?;
        }
        Ok(info)
    }

    pub(super) async fn read_clock(&self) -> StoreResult<StoreInfo> {
        let began = Instant::now();
        let info = self.store.info().await?;
        self.clock
            .observe(Reading::now(info.now_ms, began.elapsed()));
        Ok(info)
    }

    fn row(&self, heartbeat: i64) -> NodeRow {
        let (host, port) = match &self.role {
            Role::Server { host, port } => (host.clone(), i64::from(*port)),
            _ => (host_name(), 0),
        };
        NodeRow {
            token: self.token.clone(),
            host,
            port,
            version: env!("CARGO_PKG_VERSION").into(),
            heartbeat,
            started_ms: self.started_ms,
            seen_ms: self.clock.store_ms(),
        }
    }
}

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}
