//! The one mapping from errors to responses: RFC 9457 problems.

use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use super::reply;
use crate::{Error, ErrorKind};

const PROBLEM: &str = "application/problem+json";

/// An error, as in RFC 9457.
#[derive(Serialize, utoipa::ToSchema)]
pub(super) struct Problem {
    r#type: &'static str,
    title: &'static str,
    status: u16,
    /// Stable, for programs to act on. Later releases may add codes.
    code: &'static str,
    /// The cause and the remedy. Its wording may change.
    detail: String,
}

pub(super) fn status(kind: ErrorKind) -> StatusCode {
    use ErrorKind::*;
    match kind {
        BadRequest => StatusCode::BAD_REQUEST,
        Unauthorized => StatusCode::UNAUTHORIZED,
        AdminDisabled | Forbidden => StatusCode::FORBIDDEN,
        UnknownTag | UnknownLayout | NotFound => StatusCode::NOT_FOUND,
        MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        TagExists | WrongMode | Exhausted | TagInvalid | BadConfig => StatusCode::CONFLICT,
        IdempotencyConflict => StatusCode::UNPROCESSABLE_ENTITY,
        TagRetired => StatusCode::GONE,
        Quota => StatusCode::TOO_MANY_REQUESTS,
        TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        StoreUnavailable | NoWorker | Clock | NoOwner | Overloaded => {
            StatusCode::SERVICE_UNAVAILABLE
        }
    }
}

impl From<&Error> for Problem {
    fn from(error: &Error) -> Self {
        let status = status(error.kind());
        Self {
            r#type: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            code: error.kind().code(),
            detail: error.to_string(),
        }
    }
}

/// The whole answer for an error, as the last that a connection sends.
pub(super) fn as_bytes(error: &Error) -> Vec<u8> {
    let body = serde_json::to_string(&Problem::from(error)).expect("a problem is plain data");
    let retry = if error.kind().is_transient() {
        "retry-after: 1\r\n"
    } else {
        ""
    };
    let answer = format!(
        "HTTP/1.1 {}\r\ncontent-type: {PROBLEM}\r\ncontent-length: {}\r\ncache-control: no-store\r\n\
         {retry}connection: close\r\n\r\n{body}",
        status(error.kind()),
        body.len()
    );
    answer.into()
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let kind = self.kind();
        let mut response = reply::serialized(PROBLEM, &Problem::from(&self));
        *response.status_mut() = status(kind);
        let headers = response.headers_mut();
        if kind.is_transient() {
            let wait = self.retry_after().unwrap_or_default();
            let seconds = wait.as_secs_f64().ceil().max(1.0) as u64;
            headers.insert(RETRY_AFTER, seconds.into());
        } else if kind == ErrorKind::Unauthorized {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response.extensions_mut().insert(self);
        response
    }
}
