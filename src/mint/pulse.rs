//! The node's one periodic task: its heartbeat, the store's health, the clock and the catalog.
//!
//! Each beat is one read and one write, however many tags there are.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;

use super::{Node, Role};
use crate::machine::host_name;
use crate::snowflake::Reading;
use crate::store::{History, NodeRow, StoreError, StoreInfo, StoreResult};

const PERIOD: Duration = Duration::from_millis(500);

impl Node {
    pub(super) async fn pulse(self: Arc<Self>) {
        let (mut pause, mut recovery, mut reload) = (PERIOD, None, false);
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
            if self.witness.take_missed() {
                self.catalog
                    .entries()
                    .for_each(|entry| entry.drop_buffered());
            }
            let settling = || StoreError::Unavailable("it has lost writes, and is settling".into());
            let failure = beat
                .as_ref()
                .map_or_else(|e| Some(e.clone()), |h| h.settling.then(settling));
            pause = if failure.is_none() {
                PERIOD
            } else {
                PERIOD / 2
            };
            if self.health.report(failure.clone().map(Into::into)) {
                match failure {
                    None => tracing::info!("the store is back"),
                    Some(error) => tracing::error!(%error, "the store is down"),
                }
            }
            let followed = match beat {
                Ok(history) if history.settling => {
                    reload = true;
                    self.recover(&mut recovery, &history).await
                }
                Ok(history) => {
                    recovery = None;
                    self.follow(history.info.revision, &mut reload).await
                }
                Err(_) => Ok(()),
            };
            if let Err(error) = followed {
                tracing::warn!(%error, "cannot keep up with the store");
            }
        }
    }

    async fn follow(&self, revision: i64, reload: &mut bool) -> StoreResult<()> {
        if matches!(self.role, Role::Tool { .. }) {
            return Ok(());
        }
        // Tags that were written back keep their revisions, which may be below the catalog's.
        if *reload {
            self.load(&mut *self.revision.lock().await).await?;
            *reload = false;
        }
        self.catch_up(revision).await
    }

    pub(super) async fn beat(&self) -> StoreResult<History> {
        let began = Instant::now();
        self.witness.row.get_or_init(|| self.row());
        let history = self.witness.beat().await?;
        self.observe_clock(&history.info, began);
        Ok(history)
    }

    pub(super) fn observe_clock(&self, info: &StoreInfo, asked: Instant) {
        self.clock.observe(Reading {
            wall_us: self.machine.wall_us(),
            store_ms: info.now_ms,
            round_trip: asked.elapsed(),
            uptime_ms: self.machine.uptime_ms(),
        });
    }

    fn row(&self) -> NodeRow {
        let url = self
            .sequences
            .url
            .get()
            .and_then(|url| url::Url::parse(url).ok());
        let address = url.and_then(|url| {
            let host = url.host_str()?.trim_matches(['[', ']']);
            Some((host.into(), url.port_or_known_default()?.into()))
        });
        let (host, port) = address.unwrap_or_else(|| (host_name(), 0));
        NodeRow {
            token: self.token.clone(),
            host,
            port,
            version: env!("CARGO_PKG_VERSION").into(),
            heartbeat: 0,
            started_ms: self.started_ms,
            seen_ms: self.clock.store_ms(),
        }
    }
}
