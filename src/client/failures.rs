//! How each node has failed one request so far.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::background::backoff;
use crate::{Error, ErrorKind};

/// The first and the longest pause between two rounds.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const MAX_PAUSE: Duration = Duration::from_millis(500);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

/// Why one node gave no IDs, though it may later.
pub(super) struct Failure {
    cause: String,
    is_quota: bool,
    /// The time before which the node has asked not to get this request again.
    rests_until: Instant,
}

impl Failure {
    pub fn new(cause: String, retry_after: Option<Duration>) -> Self {
        Self {
            cause,
            is_quota: false,
            rests_until: Instant::now() + retry_after.unwrap_or_default().min(MAX_RETRY_AFTER),
        }
    }

    pub fn quota(cause: String, retry_after: Option<Duration>) -> Self {
        Self {
            is_quota: true,
            ..Self::new(cause, retry_after)
        }
    }
}

/// The latest failure of each node, by its place in the client's URLs.
#[derive(Default)]
pub(super) struct Failures(Mutex<BTreeMap<usize, Failure>>);

impl Failures {
    pub fn note(&self, node: usize, failure: Failure) {
        self.0.lock().insert(node, failure);
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }

    /// How long this node may not be asked.
    pub fn rest_of(&self, node: usize) -> Duration {
        let until = self.0.lock().get(&node).map(|failure| failure.rests_until);
        until.map_or(Duration::ZERO, |until| until - Instant::now())
    }

    /// How long no node may be asked.
    pub fn rest(&self, urls: &[String]) -> Duration {
        let rests = (0..urls.len()).map(|node| self.rest_of(node));
        rests.min().unwrap_or_default()
    }

    /// The pause before the next round, after so many earlier pauses.
    pub fn pause(&self, urls: &[String], pauses: u32) -> Duration {
        backoff(pauses, FIRST_PAUSE, MAX_PAUSE).max(self.rest(urls))
    }

    /// The error for a caller who can wait no longer.
    pub fn error(&self, urls: &[String]) -> Error {
        let rest = Some(self.rest(urls)).filter(|rest| !rest.is_zero());
        let failures = self.0.lock();
        let cause = |node| {
            failures
                .get(&node)
                .map_or("no answer in time", |it| &it.cause)
        };
        let causes = urls.iter().enumerate();
        let causes: Vec<_> = causes
            .map(|(node, url)| format!("{url}: {}", cause(node)))
            .collect();
        let kind = if failures.values().any(|failure| failure.is_quota) {
            ErrorKind::Quota
        } else {
            ErrorKind::StoreUnavailable
        };
        let error = kind.with(format!("no node gave IDs: {}", causes.join("; ")));
        error.and(|it| it.retry_after = rest)
    }
}
