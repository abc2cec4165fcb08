//! Asking nodes, one after another.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hyper::HeaderMap;
use hyper::body::Bytes;
use hyper::header::{AUTHORIZATION, HeaderValue};
use secrecy::ExposeSecret;
use serde::Deserialize;

use super::Builder;
use crate::background::backoff;
use crate::run::{MAX_RANGE, Run};
use crate::segment::{Failure, Grant, Order, Pace, Source};
use crate::transport::{self, Transport, Verdict};
use crate::{Error, ErrorKind, Result, text};

/// Reads a node's answer. `None` means that no node would have given it.
type Reader<'a, T> = &'a (dyn Fn(&HeaderMap, &[u8]) -> Option<T> + Sync);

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
        let urls: Result<Vec<_>, _> = settings
            .urls
            .iter()
            .map(|url| transport::base(url))
            .collect();
        let urls = urls.map_err(|fault| bad_config(format!("a node's URL {fault}")))?;
        if urls.is_empty() {
            return Err(bad_config("a client needs the URL of at least one node"));
        }
        if !(1..=MAX_RANGE).contains(&settings.step) {
            return Err(bad_config(format!("step must be from 1 to {MAX_RANGE}")));
        }
        let mut headers = HeaderMap::new();
        if let Some(token) = &settings.token {
            let mut value =
                HeaderValue::try_from(format!("Bearer {}", token.expose_secret().trim())).map_err(
                    |_| bad_config("the token has characters that a header cannot carry"),
                )?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        let uses_tls = urls.iter().any(|url| url.starts_with("https"));
        Ok(Self {
            current: AtomicUsize::new(fastrand::usize(..urls.len())),
            transport: Transport::new(uses_tls)?,
            step: settings.step,
            node_timeout: settings.node_timeout,
            urls,
            uses_tls,
            pace,
            headers,
        })
    }

    /// IDs whose answer is lost are wasted.
    pub async fn ask<T>(&self, url: &str, path: &str, read: Reader<'_, T>) -> Verdict<T> {
        let (url, timeout) = ([url, path].concat(), self.node_timeout);
        let post = self.transport.post(url, self.headers.clone(), Bytes::new());
        let answer = tokio::time::timeout(timeout, post).await;
        match answer.map_err(|_| format!("no answer within {timeout:?}"))?? {
            Ok((headers, body)) => read(&headers, &body)
                .map(Ok)
                .ok_or_else(|| "its answer makes no sense".into()),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    /// The answer of the first node that has one.
    pub async fn ask_any<T>(&self, path: &str, read: Reader<'_, T>) -> Result<T, Failure> {
        let (first, mut causes, mut refusal) = (self.current.load(Relaxed), Vec::new(), None);
        for index in (first..self.urls.len()).chain(0..first) {
            match self.ask(&self.urls[index], path, read).await {
                Ok(Ok(answer)) => {
                    self.current.store(index, Relaxed);
                    return Ok(answer);
                }
                // Another node may have a newer token or release, or the tag's last IDs.
                Ok(Err(error)) => refusal = refusal.or(Some(error)),
                Err(cause) => causes.push(format!("{}: {cause}", self.urls[index])),
            }
        }
        let detail = format!("no node answered: {}", causes.join("; "));
        Err(refusal.map_or(
            Failure::Down(ErrorKind::StoreUnavailable.with(detail)),
            Failure::Refused,
        ))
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
        let path = format!("{}?count={count}", self.path);
        match self
            .nodes
            .ask_any(&path, &|_, body| range(body, count))
            .await
        {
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
        let (first, most) = (Duration::from_millis(10), Duration::from_secs(1));
        tokio::time::sleep(backoff(failures, first, most)).await;
        false
    }

    fn late(&self) -> Error {
        let (urls, timeout) = (self.nodes.urls.join(", "), self.nodes.pace.timeout);
        ErrorKind::StoreUnavailable.with(format!("no range came from {urls} within {timeout:?}"))
    }
}
