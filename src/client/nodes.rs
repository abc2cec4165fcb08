//! Asking nodes, one after another.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hyper::body::Bytes;
use hyper::header::{AUTHORIZATION, HeaderValue};
use hyper::{HeaderMap, Method};
use secrecy::ExposeSecret;
use serde::Deserialize;
use tokio::time::Instant;

use super::Builder;
use crate::background::backoff;
use crate::run::{MAX_RANGE, Run};
use crate::segment::{Failure, Grant, Order, Pace, Source};
use crate::transport::{self, Authorities, IDEMPOTENCY_KEY, Transport, Verdict};
use crate::{Error, ErrorKind, Result, text};

/// The first and the longest pause between attempts to fetch a range.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const MAX_PAUSE: Duration = Duration::from_secs(1);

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

/// The nodes that a client was given, and the means to call them.
pub(super) struct Nodes {
    pub urls: Vec<String>,
    pub uses_tls: bool,
    pub pace: Pace,
    /// The node that answered last. Staying with it keeps the IDs rising.
    current: AtomicUsize,
    headers: HeaderMap,
    transport: Transport,
    step: u64,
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
    pub async fn ask<T>(&self, url: &str, call: &Call, read: Reader<'_, T>) -> Verdict<T> {
        let url = [url, &call.path].concat();
        let timeout = call.timeout.unwrap_or(self.node_timeout);
        let mut headers = self.headers.clone();
        if let Some(key) = &call.idempotency_key {
            headers.insert(IDEMPOTENCY_KEY, key.clone());
        }
        let send = self
            .transport
            .send(call.method.clone(), url, headers, call.body.clone());
        let answer = tokio::time::timeout(timeout, send).await;
        match answer.map_err(|_| format!("no answer within {timeout:?}"))?? {
            Ok((headers, body)) => read(&headers, &body)
                .map(Ok)
                .ok_or_else(|| "its answer makes no sense".into()),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    /// The answer of the first node that has one.
    pub async fn ask_any<T>(&self, call: &Call, read: Reader<'_, T>) -> Result<T, Failure> {
        let first = self.current.load(Relaxed);
        let mut causes = Vec::new();
        let mut refusal = None;
        for index in (first..self.urls.len()).chain(0..first) {
            match self.ask(&self.urls[index], call, read).await {
                Ok(Ok(answer)) => {
                    self.current.store(index, Relaxed);
                    return Ok(answer);
                }
                // Another node may have a newer token or release, or the tag's last IDs.
                Ok(Err(error)) => refusal = refusal.or(Some(error)),
                Err(cause) => causes.push(format!("{}: {cause}", self.urls[index])),
            }
        }
        if let Some(refusal) = refusal {
            return Err(Failure::Refused(refusal));
        }
        let detail = format!("no node answered: {}", causes.join("; "));
        Err(Failure::Down(ErrorKind::StoreUnavailable.with(detail)))
    }

    /// Asks the nodes round after round, until one answers or refuses, or the deadline comes.
    pub async fn ask_until<T>(
        &self,
        deadline: Instant,
        call: &Call,
        read: Reader<'_, T>,
    ) -> Result<T> {
        let mut last_failure = ErrorKind::StoreUnavailable.with("no node answered in time");
        let rounds = async {
            for failures in 0.. {
                match self.ask_any(call, read).await {
                    Ok(answer) => return Ok(answer),
                    Err(Failure::Down(error)) => last_failure = error,
                    Err(Failure::Refused(error)) => return Err(error),
                    Err(_) => {}
                }
                tokio::time::sleep(backoff(failures, FIRST_PAUSE, MAX_PAUSE / 2)).await;
            }
            unreachable!("the deadline comes first")
        };
        let outcome = tokio::time::timeout_at(deadline, rounds).await;
        outcome.unwrap_or(Err(last_failure))
    }
}

/// The range in an answer, if it is one that a node could give for `asked`.
fn range(body: &[u8], asked: u64) -> Option<Run> {
    #[derive(Deserialize)]
    struct Range {
        start: String,
        count: u64,
        stride: i64,
    }
    let Range {
        start,
        count,
        stride,
    } = serde_json::from_slice(body).ok()?;
    let start: i64 = start.parse().ok()?;
    if start < 1 || stride < 1 || !(1..=asked).contains(&count) {
        return None;
    }
    // The last ID must fit an `i64`.
    start.checked_add(stride.checked_mul(count as i64 - 1)?)?;
    Some(Run {
        start,
        count,
        stride,
    })
}

/// The nodes, as the source of one tag's ranges.
pub(super) struct Ranges {
    nodes: Arc<Nodes>,
    path: String,
}

impl Ranges {
    pub fn new(nodes: Arc<Nodes>, tag: &str) -> Self {
        let path = format!("/range/{}", text::path_segment(tag));
        Self { nodes, path }
    }
}

impl Source for Ranges {
    fn pace(&self) -> &Pace {
        &self.nodes.pace
    }

    async fn fetch(&self, order: &Order, failures: u32) -> Result<Grant, Failure> {
        let step = self.nodes.step;
        let count = order.size(step, MAX_RANGE).min(MAX_RANGE);
        let call = Call::to(format!("{}?count={count}", self.path));
        let read = |_: &HeaderMap, body: &[u8]| range(body, count);
        match self.nodes.ask_any(&call, &read).await {
            // A kept connection may have been closed just as it was used.
            Err(Failure::Down(_)) if failures == 0 => Err(Failure::Retry),
            Err(Failure::Down(error)) if failures == 1 => {
                tracing::warn!(path = self.path, "{error}");
                Err(Failure::Down(error))
            }
            answer => answer.map(|run| Grant { run, step }),
        }
    }

    async fn pause(&self, failures: u32, _: bool) -> bool {
        tokio::time::sleep(backoff(failures, FIRST_PAUSE, MAX_PAUSE)).await;
        false
    }

    fn late(&self) -> Error {
        let urls = self.nodes.urls.join(", ");
        let timeout = self.nodes.pace.timeout;
        ErrorKind::StoreUnavailable.with(format!("no range came from {urls} within {timeout:?}"))
    }
}
