//! Sequences: each call goes to the key's owner, if the client knows it and can reach it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::Instant;

use super::failures::Failures;
use super::nodes::{Call, Nodes, Outcome};
use super::{MAX_TAGS, answers};
use crate::text::path_segment;
use crate::transport::ROUTES;
use crate::{Result, key};

/// How long to go through the configured nodes after an owner could not be reached.
const DETOUR: Duration = Duration::from_secs(5);
/// How long one caller has to fetch a table before another may try.
const FETCH_TIME: Duration = Duration::from_secs(1);

/// A tag's routing table: the URL of each section's owner.
#[derive(Debug, Default, Deserialize)]
struct Table {
    version: i64,
    hash: String,
    owners: Vec<Option<String>>,
    /// If set, this is an empty table, and no other is fetched before this time.
    #[serde(skip)]
    shelved_until: Option<Instant>,
}

/// The routing tables of the tags that a client has used.
#[derive(Default)]
pub(super) struct Tables(Mutex<HashMap<String, Arc<Table>>>);

impl Tables {
    /// Gets the key's next value. If the answer shows that the routes have changed, fetches them.
    pub async fn next(self: Arc<Self>, nodes: Arc<Nodes>, tag: String, key: String) -> Result<i64> {
        key::check(&key)?;
        let deadline = Instant::now() + nodes.pace.timeout;
        let mut call = Call::repeatable(format!(
            "/sequence/{}/{}?count=1",
            path_segment(&tag),
            path_segment(&key)
        ));
        let read = |headers: &hyper::HeaderMap, body: &[u8]| {
            let version = headers.get(ROUTES)?.to_str().ok()?.parse::<i64>().ok()?;
            Some((answers::ids(body, 1)?[0], version))
        };
        let table = self.0.lock().get(&tag).cloned().unwrap_or_default();
        let mut answer = None;
        if let Some(owner) = table.owner(&key, &nodes) {
            match nodes.ask(owner, &call, &read, Some(deadline)).await {
                Outcome::Answered(of_owner) => answer = Some(of_owner),
                _ => self.shelve(&tag, DETOUR),
            }
        }
        let (value, version) = match answer {
            Some(answer) => answer,
            None => {
                // It may be an exact sequence, which must not waste a number that is text.
                call.path.push_str("&integers=true");
                nodes.ask_until(deadline, &call, &read).await?
            }
        };
        if self.claim_fetch(&tag, version) {
            tokio::spawn(self.fetch(nodes, tag));
        }
        Ok(value)
    }

    /// Whether the caller must fetch a newer table. The others are then held off for `FETCH_TIME`.
    fn claim_fetch(&self, tag: &str, version: i64) -> bool {
        let is_stale = |table: &Arc<Table>| match table.shelved_until {
            Some(until) => Instant::now() >= until,
            None => table.version < version,
        };
        let is_stale = self.0.lock().get(tag).is_none_or(is_stale);
        if is_stale {
            self.shelve(tag, FETCH_TIME);
        }
        is_stale
    }

    async fn fetch(self: Arc<Self>, nodes: Arc<Nodes>, tag: String) {
        let call = Call::to(format!("/routes/{}", path_segment(&tag)));
        let read = |_: &hyper::HeaderMap, body: &[u8]| serde_json::from_slice::<Table>(body).ok();
        if let Some(Ok(table)) = nodes.round(&call, &read, &Failures::default(), None).await {
            self.put(&tag, table);
        }
    }

    /// Forgets the tag's routes, and fetches none for this long.
    fn shelve(&self, tag: &str, time: Duration) {
        let empty = Table {
            shelved_until: Some(Instant::now() + time),
            ..Table::default()
        };
        self.put(tag, empty);
    }

    fn put(&self, tag: &str, table: Table) {
        let mut tables = self.0.lock();
        if tables.len() >= MAX_TAGS {
            tables.clear();
        }
        tables.insert(tag.into(), Arc::new(table));
    }
}

impl Table {
    fn owner(&self, key: &str, nodes: &Nodes) -> Option<&str> {
        if self.owners.is_empty() || self.hash != "crc32" {
            return None;
        }
        let owner = self.owners[key::section_of(key, self.owners.len())].as_deref()?;
        // A client that was given TLS does not send its token in the clear.
        (owner.starts_with("https") == nodes.uses_tls).then_some(owner)
    }
}
