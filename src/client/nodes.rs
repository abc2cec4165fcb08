//! Asking nodes, one after another.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hyper::body::Bytes;
use hyper::header::{AUTHORIZATION, HeaderValue};
use hyper::{HeaderMap, Method};
use secrecy::ExposeSecret;
use tokio::time::Instant;

use super::Builder;
use super::failures::{Failure, Failures};
use crate::run::MAX_RANGE;
use crate::segment::Pace;
use crate::transport::{self, Authorities, IDEMPOTENCY_KEY, Transport};
use crate::{Error, ErrorKind, Result};

/// Reads a node's answer. `None` means that it is not an answer that idmint gives.
pub(super) type Reader<'a, T> = &'a (dyn Fn(&HeaderMap, &[u8]) -> Option<T> + Sync);

/// One request, which may be sent to several nodes.
pub(super) struct Call {
    pub method: Method,
    pub path: String,
    pub idempotency_key: Option<HeaderValue>,
    pub body: Bytes,
    /// How long a node may take, if that is not the client's `node_timeout`.
    pub timeout: Option<Duration>,
}

impl Call {
    /// A POST, so that no cache on the way can give one answer twice.
    pub fn to(path: String) -> Self {
        Self {
            method: Method::POST,
            path,
            idempotency_key: None,
            body: Bytes::new(),
            timeout: None,
        }
    }

    /// The same, under an idempotency key that no other call has.
    pub fn repeatable(path: String) -> Self {
        let mut bytes = [0; 16];
        // Not `fastrand`, whose seeds two processes could share.
        transport::crypto()
            .secure_random
            .fill(&mut bytes)
            .expect("the system has random numbers");
        let key = format!("{:032x}", u128::from_le_bytes(bytes));
        Self {
            idempotency_key: key.try_into().ok(),
            ..Self::to(path)
        }
    }
}

/// What came of asking one node.
pub(super) enum Outcome<T> {
    Answered(T),
    /// The node would give the same error again.
    Refused(Error),
    Failed(Failure),
    Late,
}

/// The nodes that a client was given, and the means to call them.
pub(super) struct Nodes {
    pub urls: Vec<String>,
    pub uses_tls: bool,
    pub pace: Pace,
    pub step: u64,
    /// The node to ask first. Staying with one keeps the IDs rising.
    current: AtomicUsize,
    headers: HeaderMap,
    transport: Transport,
    node_timeout: Duration,
}

fn bad_config(detail: impl Into<Arc<str>>) -> Error {
    ErrorKind::BadConfig.with(detail)
}

impl Nodes {
    pub fn new(settings: &Builder, pace: Pace) -> Result<Self> {
        let urls = settings.urls.iter().map(|url| transport::base(url));
        let urls: Result<Vec<_>, _> = urls.collect();
        let urls = urls.map_err(|fault| bad_config(format!("a node's URL {fault}")))?;
        if urls.is_empty() {
            return Err(bad_config("a client needs the URL of at least one node"));
        }
        if !(1..=MAX_RANGE).contains(&settings.step) {
            return Err(bad_config(format!("step must be from 1 to {MAX_RANGE}")));
        }
        if settings.node_timeout.is_zero() {
            return Err(bad_config("node_timeout must be more than zero"));
        }
        let mut headers = HeaderMap::new();
        if let Some(token) = &settings.token {
            let value = transport::bearer(token.expose_secret().trim().as_bytes())
                .ok_or_else(|| bad_config("the token has characters that a header cannot carry"))?;
            headers.insert(AUTHORIZATION, value);
        }
        let uses_tls = urls.iter().any(|url| url.starts_with("https"));
        Ok(Self {
            current: AtomicUsize::new(fastrand::usize(..urls.len())),
            transport: Transport::new(&Authorities::new(settings.tls_ca.as_deref(), uses_tls)?),
            step: settings.step,
            node_timeout: settings.node_timeout,
            urls,
            uses_tls,
            pace,
            headers,
        })
    }

    /// Asks one node. If its answer is lost, the IDs in it are wasted.
    pub async fn ask<T>(
        &self,
        url: &str,
        call: &Call,
        read: Reader<'_, T>,
        deadline: Option<Instant>,
    ) -> Outcome<T> {
        // A new URL, for the caches that keep even the answer to a POST.
        let separator = if call.path.contains('?') { '&' } else { '?' };
        let url = format!("{url}{}{separator}_={:x}", call.path, fastrand::u64(..));
        let mut headers = self.headers.clone();
        if let Some(key) = &call.idempotency_key {
            headers.insert(IDEMPOTENCY_KEY, key.clone());
        }
        let exchange =
            self.transport
                .exchange(call.method.clone(), url, headers, call.body.clone());
        let timeout = call.timeout.unwrap_or(self.node_timeout);
        let left = deadline.map_or(timeout, |deadline| deadline - Instant::now());
        let answer = match tokio::time::timeout(timeout.min(left), exchange).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(cause)) => return Outcome::Failed(Failure::new(cause, None)),
            Err(_) => return Outcome::Late,
        };
        let retry_after = answer.retry_after();
        match answer.verdict() {
            Ok(Ok((headers, body))) => match read(&headers, &body) {
                Some(result) => Outcome::Answered(result),
                None => Outcome::Failed(Failure::new("its answer makes no sense".into(), None)),
            },
            Ok(Err(error)) if error.kind() == ErrorKind::Quota => {
                Outcome::Failed(Failure::quota(error.to_string(), retry_after))
            }
            Ok(Err(refusal)) => Outcome::Refused(refusal),
            Err(cause) => Outcome::Failed(Failure::new(cause, retry_after)),
        }
    }

    /// Asks each node once, until one answers. `None` means that none answered or refused.
    pub async fn round<T>(
        &self,
        call: &Call,
        read: Reader<'_, T>,
        failures: &Failures,
        deadline: Option<Instant>,
    ) -> Option<Result<T>> {
        let first = self.current.load(Relaxed);
        let mut refusal = None;
        for index in (first..self.urls.len()).chain(0..first) {
            let is_too_late = deadline.is_some_and(|deadline| Instant::now() >= deadline);
            if is_too_late || !failures.rest_of(index).is_zero() {
                continue;
            }
            match self.ask(&self.urls[index], call, read, deadline).await {
                Outcome::Answered(result) => {
                    self.current.store(index, Relaxed);
                    return Some(Ok(result));
                }
                // Another node may have a newer token or release, or the tag's last IDs.
                Outcome::Refused(error) => {
                    refusal.get_or_insert(error);
                    continue;
                }
                Outcome::Failed(failure) => failures.note(index, failure),
                // An earlier cause says more.
                Outcome::Late => {}
            }
            let next = (index + 1) % self.urls.len();
            let _ = self.current.compare_exchange(index, next, Relaxed, Relaxed);
        }
        refusal.map(Err)
    }

    /// Asks the nodes round after round, until one answers or refuses, or the deadline comes.
    pub async fn ask_until<T>(
        &self,
        deadline: Instant,
        call: &Call,
        read: Reader<'_, T>,
    ) -> Result<T> {
        let failures = Failures::default();
        for rounds in 0.. {
            if let Some(result) = self.round(call, read, &failures, Some(deadline)).await {
                return result;
            }
            let left = deadline - Instant::now();
            if failures.rest(&self.urls) >= left {
                break;
            }
            tokio::time::sleep(failures.pause(&self.urls, rounds).min(left)).await;
        }
        Err(failures.error(&self.urls))
    }

    /// [`Self::ask_until`] the client's timeout, on the client's thread.
    pub async fn call<T: Send + 'static>(
        self: &Arc<Self>,
        call: Call,
        read: impl Fn(&HeaderMap, &[u8]) -> Option<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let nodes = self.clone();
        let deadline = Instant::now() + self.pace.timeout.max(call.timeout.unwrap_or_default());
        let ask = async move { nodes.ask_until(deadline, &call, &read).await };
        self.pace.background.run(ask).await
    }
}
