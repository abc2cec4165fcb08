//! How a node joins its store, and how it leaves.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::Instant;

use super::{Node, Role};
use crate::config::bad_config;
use crate::snowflake::DEFAULT_LAYOUT;
use crate::store::{Opening, StoreError};
use crate::tag::Intent;
use crate::{Error, ErrorKind, Result};

/// A node that has been silent this long is dropped from the listing.
const FORGET_NODES_MS: i64 = 24 * 3_600_000;

impl Node {
    /// One attempt, which may be repeated after a `store_unavailable`. Returns how many migrations
    /// the store lacked.
    pub async fn start(self: Arc<Self>) -> Result<usize> {
        let migrated = self.open_store().await.map_err(|e| self.cannot_start(e))?;
        self.health.report(None);
        if matches!(self.role, Role::Tool { .. }) {
            self.started.set(true);
            return Ok(migrated);
        }
        if let Role::Server(address) = self.role {
            let url = self.own_url(address).await;
            self.sequences.url.get_or_init(|| url);
        }
        for generator in self.generators.iter().filter(|g| !g.setup.built_in) {
            generator.check_record().await?;
        }
        self.join().await.map_err(|e| self.cannot_start(e))?;
        for spec in &self.config.tags {
            self.registry().register(spec, Intent::Ensure).await?;
            self.refresh(&[&spec.name]).await?;
        }
        self.background.spawn(self.clone().pulse());
        // An outage from here on leaves the node ready, as it would a moment later.
        let _ = self.health.unless_down(self.prepare()).await;
        self.started.set(true);
        Ok(migrated)
    }

    /// Gives a command the heartbeat that it needs to take IDs, and waits out a recovery.
    pub(super) async fn begin_pulse(self: Arc<Self>) -> Result<()> {
        let patience = self.config.lease + Duration::from_secs(20);
        self.background.spawn(self.clone().pulse());
        let _ = self.beat().await;
        let trusted = self.witness.guard(async { Ok(()) });
        let late = || {
            self.health
                .last_error()
                .unwrap_or_else(|| ErrorKind::StoreUnavailable.with("the store is slow"))
        };
        tokio::time::timeout(patience, trusted)
            .await
            .map_err(|_| late())??;
        Ok(())
    }

    async fn open_store(&self) -> Result<usize, StoreError> {
        let opening = Opening {
            create: self.role != Role::Tool { create: false },
            expect_id: self.config.expect_store.as_deref(),
        };
        let migrated = self.store.open(opening).await?;
        let began = Instant::now();
        let info = self.store.info().await?;
        self.observe_clock(&info, began);
        self.store_id.get_or_init(|| info.id);
        Ok(migrated)
    }

    /// Where other nodes reach this one. A wildcard says nothing, but the way to the store does.
    async fn own_url(&self, mut address: SocketAddr) -> String {
        if let Some(url) = &self.config.server.advertise {
            return url.clone();
        }
        if address.ip().is_unspecified() {
            let reaches = |ip: &IpAddr| ip.is_ipv4() || address.is_ipv6();
            address.set_ip(
                self.location
                    .local_ip()
                    .await
                    .filter(reaches)
                    .unwrap_or(Ipv4Addr::LOCALHOST.into()),
            );
        }
        format!("http://{address}")
    }

    async fn join(&self) -> Result<(), StoreError> {
        self.beat().await?;
        let long_ago = self.clock.store_ms() - FORGET_NODES_MS;
        self.store.remove_nodes_unseen_since(long_ago).await?;
        self.load(&mut *self.revision.lock().await).await
    }

    fn cannot_start(&self, error: StoreError) -> Error {
        let detail = format!("cannot use the store {}: {error}", self.location);
        match error {
            StoreError::Unavailable(_) => ErrorKind::StoreUnavailable.with(detail),
            StoreError::Refused(_) => bad_config(detail),
        }
    }

    /// Leases the workers and fills the buffers that should not wait for a first caller.
    async fn prepare(&self) {
        let serves = matches!(self.role, Role::Server(_));
        if let Some(generator) = self.generators.get(DEFAULT_LAYOUT).ok().filter(|_| serves) {
            generator.settle().await;
        }
        let mut warming = JoinSet::new();
        for entry in self.catalog.entries() {
            if let Some(generator) = entry.lease_ahead(serves) {
                generator.settle().await;
            }
            let Some(buffer) = entry.live_buffer().filter(|_| entry.warm).cloned() else {
                continue;
            };
            if warming.len() >= self.config.store_connections {
                warming.join_next().await;
            }
            warming.spawn(async move {
                if let Err(error) = buffer.warm().await {
                    tracing::warn!(tag = &*entry.name, %error, "cannot warm the tag");
                }
            });
        }
        warming.join_all().await;
    }

    /// Frees the node's workers and removes its row. Buffers are wasted, not handed back.
    pub async fn stop(self: Arc<Self>) -> Result<()> {
        if self.stopped.swap(true, Relaxed) {
            return Ok(());
        }
        let leave = async {
            self.sequences.leave().await?;
            for generator in self.generators.iter() {
                generator.close().await?;
            }
            self.witness.leave().await?;
            self.store.close().await;
            Ok(())
        };
        let left = self.patiently("leaving the store", leave).await.flatten();
        let closed = ErrorKind::StoreUnavailable.with("this node has been closed");
        self.health.report(Some(closed));
        left
    }
}
