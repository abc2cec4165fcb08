//! The numbers of an exact sequence.

use hyper::HeaderMap;
use hyper::header::HeaderValue;

use super::nodes::Call;
use super::{Client, answers};
use crate::background::block_on;
use crate::text::{path_segment, quoted};
use crate::transport::REPLAYED;
use crate::{ErrorKind, Result};

/// A request for one number of an exact sequence. [`Client::number`] begins one.
///
/// ```no_run
/// # async fn run(client: idmint::client::Client) -> idmint::Result<()> {
/// let number = client.number("invoice", "acme").idempotency_key("order-81723").send().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct NumberRequest {
    client: Client,
    tag: String,
    key: String,
    idempotency_key: Option<String>,
    date: Option<String>,
}

impl NumberRequest {
    pub(super) fn new(client: Client, tag: &str, key: &str) -> Self {
        Self {
            client,
            tag: tag.into(),
            key: key.into(),
            idempotency_key: None,
            date: None,
        }
    }

    /// A name for the document, such as its order's ID. Each request under it gets the same number,
    /// also from another process. Without one, only this request's own retries do.
    pub fn idempotency_key(mut self, key: impl Into<String>) -> Self {
        self.idempotency_key = Some(key.into());
        self
    }

    /// The document's date, such as `2026-03-31`, if that is not today.
    pub fn date(mut self, date: impl Into<String>) -> Self {
        self.date = Some(date.into());
        self
    }

    /// Gets the number, as it is printed. It tries the nodes in turn until the client's timeout. After
    /// a [transient](ErrorKind::is_transient) error, send it again under the same idempotency key.
    pub async fn send(&self) -> Result<String> {
        let (tag, key) = (path_segment(&self.tag), path_segment(&self.key));
        let mut path = if self.key.is_empty() {
            format!("/segment/{tag}?count=1")
        } else {
            format!("/sequence/{tag}/{key}?count=1")
        };
        path.extend(
            self.date
                .iter()
                .map(|date| format!("&date={}", path_segment(date))),
        );
        let mut call = Call::repeatable(path);
        if let Some(key) = &self.idempotency_key {
            let value = HeaderValue::from_bytes(format!("\"{key}\"").as_bytes());
            let bad = |_| ErrorKind::BadRequest.with("the idempotency key has a control character");
            call.idempotency_key = Some(value.map_err(bad)?);
        }
        let read = |headers: &HeaderMap, body: &[u8]| {
            let is_exact = headers.contains_key(REPLAYED);
            Some((is_exact, answers::texts(headers, body, 1)?.remove(0)))
        };
        match self.client.0.nodes.call(call, read).await? {
            (true, number) => Ok(number),
            (false, _) => Err(ErrorKind::WrongMode
                .with(format!("{} is not an exact sequence", quoted(&self.tag)))),
        }
    }

    /// [`Self::send`], for a program that is not async.
    pub fn send_blocking(&self) -> Result<String> {
        block_on(self.send())
    }
}
