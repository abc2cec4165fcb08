//! Who sent a request: from its headers to the service's verdict.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::{ALLOW, AUTHORIZATION};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, Uri};
use axum::response::{IntoResponse, Response};

use super::peers::{FORWARDED, LEASE};
use super::reply::Format;
use super::{App, request};
use crate::config::TokenRole;
use crate::issuer::{Issued, Target};
use crate::service::{Caller, Credentials, Operator, SequenceCall};
use crate::transport::IDEMPOTENCY_KEY;
use crate::{Error, ErrorKind, Result};

#[inline]
pub(super) fn credentials(headers: &HeaderMap) -> Credentials<'_> {
    let forwarded_from = headers.get(FORWARDED).map(HeaderValue::as_bytes);
    Credentials {
        token: headers.get(AUTHORIZATION).and_then(bearer_token),
        forwarded_from,
        lease: forwarded_from
            .and_then(|_| headers.get(LEASE))
            .map(HeaderValue::as_bytes),
    }
}

fn bearer_token(header: &HeaderValue) -> Option<&[u8]> {
    const SCHEME: &[u8] = b"bearer ";
    let (scheme, token) = header.as_bytes().split_at_checked(SCHEME.len())?;
    scheme
        .eq_ignore_ascii_case(SCHEME)
        .then(|| token.trim_ascii())
}

/// HEAD is not among them, since it would use up IDs that nobody sees.
pub(super) fn takes_ids(method: &Method) -> bool {
    method == Method::GET || method == Method::POST
}

/// A request that may take IDs, and the form in which it wants them.
pub(super) struct IdRequest {
    pub app: Arc<App>,
    pub caller: Caller<'static>,
    pub format: Format,
    pub uri: Uri,
    /// Each value of the header `Idempotency-Key`.
    pub idempotency_keys: Vec<HeaderValue>,
}

impl IdRequest {
    /// The size of the batch, if the request asks for one.
    pub fn count(&self) -> Result<Option<u64>> {
        request::count(&self.uri, "count", self.app.node().config.max_batch)
    }

    /// Fails if the request names a date. Ignoring it would number a document in the wrong period.
    pub fn refuse_date(&self) -> Result<()> {
        let fault =
            "date applies only to an exact sequence whose numbers show a date; leave it out here";
        request::parameter(&self.uri, "date")?.map_or(Ok(()), |_| Err(request::bad(fault)))
    }

    pub async fn issue(&self, target: Target<'_>, count: u64) -> Result<Issued> {
        self.app.service.issue(&self.caller, target, count).await
    }

    pub async fn sequence(&self, tag: &str) -> Result<SequenceCall<'_>> {
        self.app.service.sequence(&self.caller, tag).await
    }
}

impl FromRequestParts<Arc<App>> for IdRequest {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Response> {
        if !takes_ids(&parts.method) {
            let error = ErrorKind::MethodNotAllowed.with("this route takes GET or POST");
            return Err(([(ALLOW, "GET, POST")], error).into_response());
        }
        let caller = app.service.authenticate(credentials(&parts.headers));
        Ok(Self {
            app: app.clone(),
            caller: caller.map_err(Error::into_response)?.into_owned(),
            format: request::format(&parts.headers),
            uri: parts.uri.clone(),
            idempotency_keys: parts
                .headers
                .get_all(IDEMPOTENCY_KEY)
                .iter()
                .cloned()
                .collect(),
        })
    }
}

/// A request whose token has the role `admin`.
pub(super) struct Admin(pub Operator);

impl FromRequestParts<Arc<App>> for Admin {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let credentials = credentials(&parts.headers);
        app.service
            .operator(credentials, TokenRole::Admin)
            .map(Self)
    }
}

/// A request whose token has the role `read` or `admin`.
pub(super) struct Reader(pub Operator);

impl FromRequestParts<Arc<App>> for Reader {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let credentials = credentials(&parts.headers);
        app.service.operator(credentials, TokenRole::Read).map(Self)
    }
}
