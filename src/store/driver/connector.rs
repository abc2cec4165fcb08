//! New connections to whichever of a store's servers is writable.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use sqlx::Connection;
use tokio::time::Instant;

use super::urls::{Endpoint, Urls};
use super::{DriverError, DriverResult};
use crate::store::StoreError;

pub(super) const MIGRATION_TIMEOUT: Duration = Duration::from_secs(120);
/// How long the other listed servers have to say whether they take writes too. Where a login is slow,
/// they have twice as long as the chosen server took.
const RIVAL_PATIENCE: Duration = Duration::from_millis(500);

/// A server that a node can log in to.
pub(super) trait Server: Endpoint {
    type Connection: Connection;
    /// What a URL says to insist on TLS.
    const REQUIRE_TLS: &'static str;

    /// Logs in, and makes the session safe.
    fn open(&self) -> impl Future<Output = DriverResult<Opened<Self::Connection>>> + Send;
    /// The same server without TLS, if its URL only prefers that.
    fn without_tls(&self) -> Option<Self>;
}

/// A new connection, and what its server says of itself.
pub(super) struct Opened<C> {
    pub connection: C,
    pub is_read_only: bool,
    /// See [`Driver::server`](super::Driver::server).
    pub identity: &'static str,
    /// The same for two URLs that lead to one server, or to one cluster whose members all take writes.
    pub fingerprint: Vec<String>,
}

pub(super) struct Connector<S> {
    urls: Urls,
    timeout: Duration,
    /// The URL that worked last.
    current: AtomicUsize,
    identity: Mutex<&'static str>,
    allows_rivals: AtomicBool,
    has_warned_of_tls: AtomicBool,
    kind: PhantomData<S>,
}

impl<S: Server> Connector<S> {
    /// `identity` stands until a server has shown its own.
    pub fn new(urls: Urls, identity: &'static str, timeout: Duration) -> Self {
        Self {
            urls,
            kind: PhantomData,
            timeout,
            current: AtomicUsize::new(0),
            identity: Mutex::new(identity),
            allows_rivals: AtomicBool::new(false),
            has_warned_of_tls: AtomicBool::new(false),
        }
    }

    pub fn identity(&self) -> &'static str {
        *self.identity.lock()
    }

    pub fn allow_rivals(&self, are_allowed: bool) {
        self.allows_rivals.store(are_allowed, Relaxed);
    }

    pub async fn connect(&self) -> DriverResult<S::Connection> {
        match (self.find_primary().await, self.urls.tls_remedy) {
            (Err(DriverError::Other(StoreError::Tls(fault))), Some(remedy)) => {
                Err(DriverError::tls(format!("{fault}; {remedy}")))
            }
            (connection, _) => connection,
        }
    }

    /// Runs a migration on a connection of its own, since it may outlast the store timeout.
    pub async fn migrate(
        &self,
        run: impl FnOnce(&mut S::Connection) -> BoxFuture<'_, DriverResult<()>>,
    ) -> DriverResult<()> {
        let migration = async {
            let mut connection = self.connect().await?;
            run(&mut connection).await?;
            let _ = connection.close().await;
            Ok(())
        };
        let silence = || DriverError::Connection("the migration did not finish in time".into());
        let finished = tokio::time::timeout(MIGRATION_TIMEOUT, migration).await;
        finished.unwrap_or_else(|_| Err(silence()))
    }

    async fn find_primary(&self) -> DriverResult<S::Connection> {
        let servers: Vec<S> = self.urls.servers().await.map_err(DriverError::refused)?;
        if let [only] = &servers[..] {
            return Ok(self.adopt(self.open(only).await?));
        }
        // A silent server must leave time for the others.
        let patience = self.timeout / servers.len() as u32;
        let first = self.current.load(Relaxed) % servers.len();
        let mut causes = Vec::new();
        let mut lines = Vec::new();
        let mut is_current_full = false;
        for index in (first..servers.len()).chain(0..first) {
            let (server, began) = (&servers[index], Instant::now());
            let cause = match tokio::time::timeout(patience, self.open(server)).await {
                Ok(Ok(opened)) if !opened.is_read_only => {
                    if !self.allows_rivals.load(Relaxed) {
                        let patience = patience.min(RIVAL_PATIENCE.max(2 * began.elapsed()));
                        self.check_rivals(&servers, index, &opened.fingerprint, patience)
                            .await?;
                    }
                    self.current.store(index, Relaxed);
                    return Ok(self.adopt(opened));
                }
                Ok(Ok(_)) => StoreError::Unavailable("it is read-only".into()),
                Ok(Err(error)) => {
                    is_current_full |= index == first && matches!(error, DriverError::Full(_));
                    error.into()
                }
                Err(_) => StoreError::Unavailable(format!("no answer within {patience:?}")),
            };
            lines.push(format!("{}: {cause}", address(server)));
            causes.push(cause);
        }
        let reason = format!("no server is writable ({})", lines.join("; "));
        let is_tls = |cause: &StoreError| matches!(cause, StoreError::Tls(_));
        Err(if is_current_full {
            DriverError::Full(reason)
        } else if causes.iter().any(StoreError::is_transient) {
            DriverError::Connection(reason)
        } else if causes.iter().any(is_tls) {
            DriverError::tls(reason)
        } else {
            DriverError::refused(reason)
        })
    }

    fn adopt(&self, opened: Opened<S::Connection>) -> S::Connection {
        *self.identity.lock() = opened.identity;
        opened.connection
    }

    /// Where TLS is only preferred and it fails, this does without.
    async fn open(&self, server: &S) -> DriverResult<Opened<S::Connection>> {
        let (cause, plain) = match (server.open().await, server.without_tls()) {
            (Err(DriverError::Other(StoreError::Tls(cause))), Some(plain)) => (cause, plain),
            (opened, _) => return opened,
        };
        let opened = plain.open().await.map_err(|error| match error {
            DriverError::Other(error) => {
                DriverError::Other(error.of(format_args!("{cause}; and without TLS")))
            }
            error => error,
        })?;
        if !self.has_warned_of_tls.swap(true, Relaxed) {
            let (store, remedy) = (&self.urls.shown, S::REQUIRE_TLS);
            tracing::warn!(
                store,
                cause,
                "connected without TLS; {remedy} would refuse that"
            );
        }
        Ok(opened)
    }

    /// Fails if another server than the `chosen` one takes writes. Each of the two would give out the
    /// same IDs, and nothing says which is the store.
    async fn check_rivals(
        &self,
        servers: &[S],
        chosen: usize,
        fingerprint: &[String],
        patience: Duration,
    ) -> DriverResult<()> {
        let rival = async |index: usize| {
            let other = self.open(&servers[index]).await.ok()?;
            let _ = other.connection.close().await;
            (!other.is_read_only && other.fingerprint != fingerprint).then_some(index)
        };
        let others = (0..servers.len()).filter(|&index| index != chosen);
        let answers =
            join_all(others.map(|index| tokio::time::timeout(patience, rival(index)))).await;
        match answers.into_iter().flatten().flatten().next() {
            None => Ok(()),
            Some(index) => Err(DriverError::Other(StoreError::Rivals(format!(
                "both {} and {} take writes, so either could repeat the other's IDs",
                address(&servers[chosen]),
                address(&servers[index])
            )))),
        }
    }
}

fn address(server: &impl Endpoint) -> String {
    match server.host() {
        Some((host, port)) => format!("{host}:{port}"),
        None => server.shown(),
    }
}
