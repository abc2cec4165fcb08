//! A connection pool in which a connection is reused only after a call that ended cleanly.
//!
//! sqlx's pool takes back a connection whose call was dropped, and pings it with no deadline, so a
//! silent server drains it. Here the call owns its connection: a timeout or a dropped future closes
//! the socket, and with it any half-read reply or open transaction.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use sqlx::Connection;
use tokio::sync::{Notify, Semaphore};
use tokio::time::Instant;

use super::{DriverError, DriverResult, Priority};
use crate::background::backoff;
use crate::store::StoreError;

/// Heartbeats, leases and reads of the catalog share these, and may use the others too.
pub(super) const CONTROL_CONNECTIONS: usize = 2;
/// Under the session's `wait_timeout`, and the idle timeouts of usual proxies and NAT gateways.
const MAX_IDLE: Duration = Duration::from_secs(25);
/// A node with little to do needs this many connections. It closes the others soon after a burst, so
/// that other nodes can have them.
const USUAL_CONNECTIONS: usize = 3;
const MAX_SPARE_IDLE: Duration = Duration::from_secs(2);
/// The pauses between attempts to connect to a server that has too many connections.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A restore drops each table and makes it again. One that is missing for this long is lost.
const RESTORE_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Pool<C> {
    /// Each with the end of its last call, and in that order.
    idle: Mutex<Vec<(C, Instant)>>,
    returned: Notify,
    /// Calls of normal priority queue here first, so that control calls can pass them.
    normal: Semaphore,
    all: Semaphore,
    timeout: Duration,
    breaks: AtomicU64,
    /// When the latest run of calls that missed a table began, and when its last call ended.
    misses: Mutex<Option<(Instant, Instant)>>,
}

impl<C: Connection + 'static> Pool<C> {
    pub fn new(normal: usize, all: usize, timeout: Duration) -> Self {
        Self {
            idle: Mutex::default(),
            returned: Notify::new(),
            normal: Semaphore::new(normal),
            all: Semaphore::new(all),
            breaks: AtomicU64::new(0),
            misses: Mutex::default(),
            timeout,
        }
    }

    /// Runs `call` on a connection. One deadline covers the queue, `connect` and the call.
    pub async fn run<T, F: Future<Output = DriverResult<C>>>(
        &self,
        priority: Priority,
        connect: impl Fn() -> F,
        call: impl FnOnce(&mut C) -> BoxFuture<'_, DriverResult<T>>,
    ) -> DriverResult<T> {
        let deadline = Instant::now() + self.timeout;
        let queue = async {
            let normal = match priority {
                Priority::Normal => Some(self.normal.acquire().await),
                Priority::Control => None,
            };
            (normal, self.all.acquire().await)
        };
        // A call that began just before its deadline would break its connection, and so all others.
        let patience = match priority {
            Priority::Normal => self.timeout / 2,
            Priority::Control => self.timeout,
        };
        let Ok(_permits) = tokio::time::timeout(patience, queue).await else {
            let reason = format!("every connection was busy for {patience:?}");
            return Err(DriverError::Other(StoreError::Unavailable(reason)));
        };
        let mut refusal = None;
        let work = async {
            let (mut connection, breaks) = self.take(connect, &mut refusal).await?;
            let result = call(&mut connection).await;
            // A session keeps the grants that it began with, so only a new one sees a new grant.
            let is_sound = !matches!(
                result,
                Err(DriverError::Connection(_) | DriverError::Denied(_))
            );
            // One that was in use when the others were dropped may lead to the old primary.
            if is_sound && breaks == self.breaks() {
                self.idle.lock().push((connection, Instant::now()));
                self.returned.notify_one();
            }
            result
        };
        let result = tokio::time::timeout_at(deadline, work).await;
        let silence = || DriverError::Connection(format!("no answer within {:?}", self.timeout));
        let result = result.unwrap_or_else(|_| Err(refusal.unwrap_or_else(silence)));
        if matches!(
            result,
            Err(DriverError::Connection(_) | DriverError::Other(StoreError::Rivals(_)))
        ) {
            // After a restart or a failover, the others are no better.
            self.breaks.fetch_add(1, Relaxed);
            self.idle.lock().clear();
        }
        match result {
            Err(DriverError::NoTable(reason)) if self.note_miss() >= RESTORE_PATIENCE => Err(
                DriverError::LostTable(format!("{reason}; see `idmint doctor`")),
            ),
            result => result,
        }
    }

    /// An idle connection or a new one, with the count of breaks from before it.
    ///
    /// If the server takes no more, this waits for one that is in use, or tries again. Meanwhile
    /// `refusal` has the server's answer.
    async fn take<F: Future<Output = DriverResult<C>>>(
        &self,
        connect: impl Fn() -> F,
        refusal: &mut Option<DriverError>,
    ) -> DriverResult<(C, u64)> {
        let mut refusals = 0;
        loop {
            let breaks = self.breaks();
            let connection = match self.take_idle() {
                Some(connection) => Ok(connection),
                None => Box::pin(connect()).await,
            };
            if !matches!(connection, Err(DriverError::Full(_))) {
                *refusal = None;
                return connection.map(|connection| (connection, breaks));
            }
            *refusal = connection.err();
            let retry_at = Instant::now() + backoff(refusals, FIRST_PAUSE, LONGEST_PAUSE);
            refusals += 1;
            while self.idle.lock().is_empty() && Instant::now() < retry_at {
                let _ = tokio::time::timeout_at(retry_at, self.returned.notified()).await;
            }
        }
    }

    /// Notes that a call has missed a table. Returns for how long calls have been doing that.
    fn note_miss(&self) -> Duration {
        let now = Instant::now();
        let mut misses = self.misses.lock();
        let ongoing = misses.filter(|&(_, last)| now - last < RESTORE_PATIENCE);
        let first = ongoing.map_or(now, |(first, _)| first);
        *misses = Some((first, now));
        now - first
    }

    pub fn breaks(&self) -> u64 {
        self.breaks.load(Relaxed)
    }

    pub async fn close(&self) {
        self.breaks.fetch_add(1, Relaxed);
        let idle = std::mem::take(&mut *self.idle.lock());
        for (connection, _) in idle {
            let _ = tokio::time::timeout(self.timeout, connection.close()).await;
        }
    }

    fn take_idle(&self) -> Option<C> {
        let mut idle = self.idle.lock();
        let idle_for = |limit| idle.partition_point(|(_, since)| since.elapsed() > limit);
        let spare = idle_for(MAX_SPARE_IDLE).min(idle.len().saturating_sub(USUAL_CONNECTIONS));
        let stale = idle_for(MAX_IDLE).max(spare);
        for (connection, _) in idle.drain(..stale) {
            // A polite end keeps "aborted connection" warnings out of the server's log.
            tokio::spawn(tokio::time::timeout(self.timeout, connection.close()));
        }
        idle.pop().map(|(connection, _)| connection)
    }
}
