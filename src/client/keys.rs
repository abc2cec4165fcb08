//! What operators do to the keys of an exact sequence.

use std::time::Duration;

use hyper::{HeaderMap, Method};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};

use super::Client;
use super::nodes::Call;
use crate::Result;
use crate::text::path_segment;

/// A little longer than a node gives an import.
const IMPORT_TIMEOUT: Duration = Duration::from_secs(40);

/// The keys of one exact sequence. [`Client::keys`] gives them.
///
/// A `date`, such as `2026-03-31`, is any day of the period that a call is for. `None` is today.
#[derive(Debug, Clone)]
pub struct Keys {
    client: Client,
    path: String,
}

/// Where one key stands in one period.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct KeyState {
    /// The key.
    pub key: String,
    /// The period, such as `2026-27`. `None` for a tag without `reset`.
    pub period: Option<String>,
    /// The last value that was given or skipped, if there is one.
    #[serde(deserialize_with = "digits")]
    pub last: Option<i64>,
    /// The value that the key gives next. `None` if it has reached the tag's limit.
    #[serde(deserialize_with = "digits")]
    pub next: Option<i64>,
}

/// One page of [`Keys::list`].
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct KeyPage {
    /// One for each key and period, in the order of the keys' bytes.
    pub keys: Vec<KeyState>,
    /// The cursor of the next page, if there may be one.
    pub next: Option<String>,
}

/// What [`Keys::import`] has done.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Imported {
    /// How many rows the file has.
    pub rows: u64,
    /// How many keys were below their row's value.
    pub raised: u64,
}

fn digits<'de, D: Deserializer<'de>>(from: D) -> Result<Option<i64>, D::Error> {
    let digits = Option::<String>::deserialize(from)?;
    digits
        .map(|digits| digits.parse().map_err(D::Error::custom))
        .transpose()
}

impl Keys {
    pub(super) fn new(client: Client, tag: &str) -> Self {
        Self {
            client,
            path: format!("/admin/tags/{}", path_segment(tag)),
        }
    }

    /// Where a key stands. It consumes nothing.
    pub async fn read(&self, key: &str, date: Option<&str>) -> Result<KeyState> {
        self.ask(Call {
            method: Method::GET,
            ..self.about(key, date)
        })
        .await
    }

    /// Raises a key, so that it gives nothing below `to`. It never lowers one.
    pub async fn advance(&self, key: &str, to: i64, date: Option<&str>) -> Result<KeyState> {
        let body = serde_json::json!({ "to": to }).to_string().into();
        self.ask(Call {
            body,
            ..self.about(key, date)
        })
        .await
    }

    /// A page of the keys that have been used. `cursor` is the `next` of the page before.
    pub async fn list(&self, cursor: Option<&str>) -> Result<KeyPage> {
        let path = format!(
            "{}/keys?cursor={}",
            self.path,
            path_segment(cursor.unwrap_or_default())
        );
        self.ask(Call {
            method: Method::GET,
            ..Call::to(path)
        })
        .await
    }

    /// Lets keys go on after their last numbers. `file` is CSV of up to 512 KiB, with the columns `key`,
    /// `last` and optionally `date`.
    pub async fn import(&self, file: impl Into<Vec<u8>>) -> Result<Imported> {
        let call = Call::to(format!("{}/keys", self.path));
        self.ask(Call {
            body: file.into().into(),
            timeout: Some(IMPORT_TIMEOUT),
            ..call
        })
        .await
    }

    fn about(&self, key: &str, date: Option<&str>) -> Call {
        let date = date.map(|date| format!("&date={}", path_segment(date)));
        Call::to(format!(
            "{}/key?key={}{}",
            self.path,
            path_segment(key),
            date.unwrap_or_default()
        ))
    }

    /// Each of these calls can be repeated with the same result.
    async fn ask<T: DeserializeOwned + Send + 'static>(&self, call: Call) -> Result<T> {
        let read = |_: &HeaderMap, body: &[u8]| serde_json::from_slice(body).ok();
        self.client.0.nodes.call(call, read).await
    }
}
