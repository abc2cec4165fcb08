//! Calls from a client to a node, or from one node to another, over kept connections.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::header::{CONTENT_LENGTH, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use hyper::{Method, Request, StatusCode, Uri};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use serde::Deserialize;

use crate::{ErrorKind, Result, text};

/// Room for a batch of 100,000 business numbers.
const MAX_ANSWER_BYTES: usize = 32 << 20;

/// The headers of an answer for a sequence: its owner's URL, and the version of the routes.
pub(crate) const OWNER: &str = "idmint-owner";
pub(crate) const ROUTES: &str = "idmint-routes";
/// Marks an answer whose IDs are business numbers, which need not be integers or rise.
pub(crate) const NUMBERS: &str = "idmint-business-numbers";

/// The header under which a request to an exact sequence can be repeated.
pub(crate) const IDEMPOTENCY_KEY: &str = "idempotency-key";
/// Says whether an earlier request has consumed the numbers. Every answer of an exact sequence has it.
pub(crate) const REPLAYED: &str = "idmint-replayed";

/// A node sends this header back, which shows that its answer is to this request and no other.
pub(crate) const ECHO: HeaderName = HeaderName::from_static("idmint-echo");

/// Under the idle timeouts of usual proxies.
const IDLE_TIMEOUT: Duration = Duration::from_secs(50);
const MAX_IDLE_PER_NODE: usize = 256;

pub(crate) struct Transport(legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>);

/// A node's success or its own refusal, or else why it gave neither.
pub(crate) type Verdict<T> = Result<Result<T>, String>;

/// The certificate authorities whose word counts for a node's certificate.
#[derive(Clone)]
pub(crate) struct Authorities(ClientConfig);

/// Named, because the program around us may have built rustls with a second provider.
pub(crate) fn crypto() -> Arc<CryptoProvider> {
    #[allow(
        deprecated,
        reason = "sqlx uses ring too, and one provider keeps the binary small"
    )]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// The certificates in the text of a PEM file, of which there must be one at least.
pub(crate) fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(chain) if chain.is_empty() => Err("has no certificate in PEM".into()),
        chain => chain.map_err(|error| format!("is not valid PEM: {error}")),
    }
}

impl Authorities {
    /// Those in `file` alone if there is one, and otherwise the system's, if they are needed.
    pub fn new(file: Option<&Path>, is_needed: bool) -> Result<Self> {
        let bad_config = |detail: String| ErrorKind::BadConfig.with(detail);
        match file {
            Some(path) => {
                let pem = text::read_file(path)
                    .map_err(|fault| bad_config(format!("tls_ca: {fault}")))?;
                Self::in_pem(&pem)
                    .map_err(|fault| bad_config(format!("tls_ca: {} {fault}", path.display())))
            }
            None if is_needed => match Self::builder().with_native_roots() {
                Ok(builder) => Ok(Self(builder.with_no_client_auth())),
                Err(error) => Err(bad_config(format!(
                    "cannot load certificates for https: {error}"
                ))),
            },
            None => Ok(Self::of(RootCertStore::empty())),
        }
    }

    /// Those in the text of a PEM file. The error is worded to follow the file's name.
    pub fn in_pem(pem: &str) -> Result<Self, String> {
        let mut roots = RootCertStore::empty();
        for certificate in certificates(pem)? {
            let added = roots.add(certificate);
            added.map_err(|error| format!("has a certificate that cannot be used: {error}"))?;
        }
        Ok(Self::of(roots))
    }

    fn of(roots: RootCertStore) -> Self {
        Self(
            Self::builder()
                .with_root_certificates(roots)
                .with_no_client_auth(),
        )
    }

    fn builder() -> ConfigBuilder<ClientConfig, WantsVerifier> {
        let builder = ClientConfig::builder_with_provider(crypto());
        let builder = builder.with_safe_default_protocol_versions();
        builder.expect("ring has every default version")
    }
}

impl Transport {
    pub fn new(authorities: &Authorities) -> Self {
        let tls = HttpsConnectorBuilder::new().with_tls_config(authorities.0.clone());
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.enforce_http(false);
        let client = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(MAX_IDLE_PER_NODE)
            .build(tls.https_or_http().enable_http1().wrap_connector(tcp));
        Self(client)
    }

    /// Always POST, so that no cache on the way can give one answer twice. It has no deadline.
    pub async fn post(
        &self,
        url: String,
        headers: HeaderMap,
        body: Bytes,
    ) -> Verdict<(HeaderMap, Bytes)> {
        self.send(Method::POST, url, headers, body).await
    }

    /// It has no deadline.
    pub async fn send(
        &self,
        method: Method,
        url: String,
        headers: HeaderMap,
        body: Bytes,
    ) -> Verdict<(HeaderMap, Bytes)> {
        self.exchange(method, url, headers, body).await?.verdict()
    }

    /// The answer, whatever its status, or why there was none. It has no deadline.
    pub async fn exchange(
        &self,
        method: Method,
        url: String,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Answer, String> {
        let echo = HeaderValue::from(fastrand::u64(..));
        headers.insert(ECHO, echo.clone());
        headers.insert(CONTENT_LENGTH, body.len().into());
        let mut request = Request::new(Full::new(body));
        *request.method_mut() = method;
        *request.uri_mut() = Uri::try_from(url).map_err(|error| error.to_string())?;
        *request.headers_mut() = headers;
        let response = self.0.request(request).await;
        let (head, body) = response.map_err(|error| root_cause(&error))?.into_parts();
        if head.headers.get(ECHO).is_some_and(|echoed| echoed != echo) {
            return Err("its answer is to another request".into());
        }
        let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await;
        let body = body.map_err(|error| root_cause(&*error))?.to_bytes();
        Ok(Answer {
            status: head.status,
            headers: head.headers,
            body,
        })
    }
}

/// What a node, or a proxy in front of it, has answered.
pub(crate) struct Answer {
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
}

impl Answer {
    /// The header `Retry-After`, if it gives seconds.
    pub fn retry_after(&self) -> Option<Duration> {
        let seconds = self.headers.get(RETRY_AFTER)?.to_str().ok()?;
        seconds.parse().ok().map(Duration::from_secs)
    }

    pub fn verdict(self) -> Verdict<(HeaderMap, Bytes)> {
        if self.status.is_success() {
            return Ok(Ok((self.headers, self.body)));
        }
        #[derive(Deserialize)]
        struct Problem {
            code: String,
            detail: String,
        }
        let Ok(Problem { code, detail }) = serde_json::from_slice(&self.body) else {
            return Err(format!("it answered {}", self.status));
        };
        match ErrorKind::from_code(&code) {
            Some(kind) if self.status.is_client_error() => {
                let wait = self.retry_after();
                Ok(Err(kind.with(detail).and(|it| it.retry_after = wait)))
            }
            _ => Err(format!("{detail} [{code}]")),
        }
    }
}

/// A node's URL without a slash at its end. No error repeats it: it may hold a password.
pub(crate) fn base(url: &str) -> Result<String, &'static str> {
    let checked = url.trim().parse::<Uri>().ok().and_then(|uri| {
        let scheme = uri.scheme_str().filter(|s| ["http", "https"].contains(s))?;
        let authority = uri.authority().filter(|a| !a.as_str().contains('@'))?;
        let path = uri.path().trim_end_matches('/');
        (uri.query().is_none() && url.len() <= 1_000)
            .then(|| format!("{scheme}://{authority}{path}"))
    });
    checked.ok_or("must look like http://HOST:PORT, with no user and no query")
}

/// The value of the `Authorization` header that shows this token, if a header can carry it.
pub(crate) fn bearer(token: &[u8]) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from([b"Bearer ", token].concat()).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// The positive numbers on the lines of a text answer, if there are exactly `count`.
pub(crate) fn numbers(body: &[u8], count: usize) -> Option<Vec<i64>> {
    let number = |line: &str| line.parse().ok().filter(|&number| number > 0);
    let numbers: Option<Vec<_>> = str::from_utf8(body).ok()?.lines().map(number).collect();
    numbers.filter(|numbers| numbers.len() == count)
}

fn root_cause(mut error: &(dyn std::error::Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
