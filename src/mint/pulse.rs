//! The node's one periodic task: its heartbeat, the store's health, the clock and the catalog.
//!
//! Each beat is one read and one write, however many tags there are.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;

use super::Node;
use crate::machine::host_name;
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
        self.clock.observe(Reading {
            wall_us: self.machine.wall_us(),
            store_ms: info.now_ms,
            round_trip: began.elapsed(),
            uptime_ms: self.machine.uptime_ms(),
        });
        Ok(info)
    }

    fn row(&self, heartbeat: i64) -> NodeRow {
        let url = self
            .sequences
            .url
            .get()
            .and_then(|url| url::Url::parse(url).ok());
        let address = url.and_then(|url| {
            Some((
                url.host_str()?.trim_matches(['[', ']']).into(),
                url.port_or_known_default()?.into(),
            ))
        });
        let (host, port) = address.unwrap_or_else(|| (host_name(), 0));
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
