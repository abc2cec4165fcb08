//! Asking nodes for ranges, one node after another.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Bytes;
use hyper::header::{AUTHORIZATION, HeaderValue};
use hyper::{Request, Uri};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use secrecy::ExposeSecret;
use serde::Deserialize;

use super::Builder;
use crate::background::backoff;
use crate::run::{MAX_RANGE, Run};
use crate::segment::{Failure, Grant, Order, Pace, Source};
use crate::{Error, ErrorKind, Result, text};

const MAX_ANSWER_BYTES: usize = 64 << 10;

pub(super) struct Nodes {
    pub urls: Vec<String>,
    /// The node that answered last. Staying with it keeps the IDs rising.
    current: AtomicUsize,
    authorization: Option<HeaderValue>,
    http: legacy::Client<HttpsConnector<HttpConnector>, Empty<Bytes>>,
    step: u64,
    node_timeout: Duration,
    pace: Pace,
}

fn bad_config(detail: impl Into<Arc<str>>) -> Error {
    ErrorKind::BadConfig.with(detail)
}

impl Nodes {
    pub fn new(settings: &Builder, pace: Pace) -> Result<Self> {
        let urls: Vec<_> = settings
            .urls
            .iter()
            .map(|url| base(url))
            .collect::<Result<_>>()?;
        if urls.is_empty() {
            return Err(bad_config("a client needs the URL of at least one node"));
        }
        if !(1..=MAX_RANGE).contains(&settings.step) {
            return Err(bad_config(format!("step must be from 1 to {MAX_RANGE}")));
        }
        let bearer = |token: &secrecy::SecretString| {
            let mut value =
                HeaderValue::try_from(format!("Bearer {}", token.expose_secret().trim())).map_err(
                    |_| bad_config("the token has characters that a header cannot carry"),
                )?;
            value.set_sensitive(true);
            Ok::<_, Error>(value)
        };
        let connector = connector(urls.iter().any(|url| url.starts_with("https")))?;
        Ok(Self {
            current: AtomicUsize::new(fastrand::usize(..urls.len())),
            urls,
            authorization: settings.token.as_ref().map(bearer).transpose()?,
            http: legacy::Client::builder(TokioExecutor::new())
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(Duration::from_secs(50))
                .pool_max_idle_per_host(4)
                .build(connector),
            step: settings.step,
            node_timeout: settings.node_timeout,
            pace,
        })
    }

    /// A node's own verdict, or else why it gave none. A range whose answer is lost is wasted.
    async fn ask(&self, url: &str, path: &str, count: u64) -> Result<Result<Run>, String> {
        // POST, so that no cache on the way can answer twice with one range.
        let mut request = Request::post(format!("{url}{path}?count={count}"));
        if let Some(authorization) = &self.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        let request = request.header("content-length", 0).body(Empty::new());
        let response = self.http.request(request.map_err(|e| e.to_string())?).await;
        let (head, body) = response.map_err(|error| root_cause(&error))?.into_parts();
        let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await;
        let body = body.map_err(|error| root_cause(&*error))?.to_bytes();
        if head.status.is_success() {
            return range(&body, count)
                .map(Ok)
                .ok_or_else(|| "its answer is not a range".into());
        }
        #[derive(Deserialize)]
        struct Problem {
            code: String,
            detail: String,
        }
        let Ok(Problem { code, detail }) = serde_json::from_slice(&body) else {
            return Err(format!("it answered {}", head.status));
        };
        match ErrorKind::from_code(&code) {
            Some(kind) if head.status.is_client_error() => Ok(Err(kind.with(detail))),
            _ => Err(format!("{detail} [{code}]")),
        }
    }
}

/// A node's URL without a slash at its end. No error repeats it: it may hold a password.
fn base(url: &str) -> Result<String> {
    let checked = url.trim().parse::<Uri>().ok().and_then(|uri| {
        let scheme = uri.scheme_str().filter(|s| ["http", "https"].contains(s))?;
        let authority = uri.authority().filter(|a| !a.as_str().contains('@'))?;
        let path = uri.path().trim_end_matches('/');
        uri.query()
            .is_none()
            .then(|| format!("{scheme}://{authority}{path}"))
    });
    checked.ok_or_else(|| {
        bad_config("a node's URL must look like http://HOST:PORT, with no user and no query")
    })
}

fn connector(needs_roots: bool) -> Result<HttpsConnector<HttpConnector>> {
    // Named, because the program around us may have built rustls with a second provider.
    #[allow(
        deprecated,
        reason = "sqlx uses ring too, and one provider keeps the binary small"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = if needs_roots {
        HttpsConnectorBuilder::new()
            .with_provider_and_native_roots(provider)
            .map_err(|error| bad_config(format!("cannot load certificates for https: {error}")))?
    } else {
        let config = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| bad_config(error.to_string()))?
            .with_root_certificates(rustls::RootCertStore::empty());
        HttpsConnectorBuilder::new().with_tls_config(config.with_no_client_auth())
    };
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
    tcp.enforce_http(false);
    Ok(tls.https_or_http().enable_http1().wrap_connector(tcp))
}

fn root_cause(mut error: &(dyn std::error::Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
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
        let (nodes, step) = (&*self.nodes, self.nodes.step);
        let count = order.size(step, MAX_RANGE).min(MAX_RANGE);
        let (first, mut causes, mut refusal) = (nodes.current.load(Relaxed), Vec::new(), None);
        for index in (first..nodes.urls.len()).chain(0..first) {
            let (url, timeout) = (&nodes.urls[index], nodes.node_timeout);
            let answer = tokio::time::timeout(timeout, nodes.ask(url, &self.path, count)).await;
            match answer.unwrap_or_else(|_| Err(format!("no answer within {timeout:?}"))) {
                Ok(Ok(run)) => {
                    nodes.current.store(index, Relaxed);
                    return Ok(Grant { run, step });
                }
                // Another node may have a newer token or release, or the tag's last IDs.
                Ok(Err(error)) => refusal = refusal.or(Some(error)),
                Err(cause) => causes.push(format!("{url}: {cause}")),
            }
        }
        if let Some(error) = refusal {
            return Err(Failure::Refused(error));
        }
        let detail = format!("no node gave a range: {}", causes.join("; "));
        match failures {
            // A kept connection may have been closed just as it was used.
            0 => Err(Failure::Retry),
            1 => {
                tracing::warn!(path = self.path, "{detail}");
                Err(Failure::Down(ErrorKind::StoreUnavailable.with(detail)))
            }
            _ => Err(Failure::Down(ErrorKind::StoreUnavailable.with(detail))),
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
