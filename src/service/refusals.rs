//! The requests that have failed. Those that were refused for their tokens are also logged, at a
//! bounded rate.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{Error, ErrorKind};

/// At most this many lines for one token and one code, in each period.
const LINES: u32 = 5;
const PERIOD: Duration = Duration::from_secs(10);
/// Only an operator's own names get here, but a file can bring new ones for ever.
const MAX_TALLIES: usize = 10_000;
/// No token's name has a slash.
const UNKNOWN: &str = "/unknown";

/// How many requests have failed, by kind.
#[derive(Default)]
pub(crate) struct Errors([AtomicU64; ErrorKind::ALL.len()]);

impl Errors {
    pub fn count(&self, kind: ErrorKind) {
        self.0[kind as usize].fetch_add(1, Relaxed);
    }

    pub fn counts(&self) -> impl Iterator<Item = (ErrorKind, u64)> {
        let counts = self.0.iter().map(|count| count.load(Relaxed));
        ErrorKind::ALL.iter().copied().zip(counts)
    }
}

/// By the token's name and the error's code.
#[derive(Default)]
pub(crate) struct Refusals(Mutex<BTreeMap<(Arc<str>, &'static str), Tally>>);

struct Tally {
    count: u64,
    period_began: Instant,
    lines: u32,
    /// The refusals since the last line.
    unlogged: u64,
}

impl Refusals {
    /// Takes note of the error, if it refuses a token.
    pub fn note(&self, error: &Error, address: SocketAddr) {
        use ErrorKind::{Forbidden, Quota, Unauthorized};
        let token = error.particulars().and_then(|it| it.token.clone());
        if token.is_none() && !matches!(error.kind(), Unauthorized | Forbidden | Quota) {
            return;
        }
        let token = token.unwrap_or_else(|| UNKNOWN.into());
        let code = error.kind().code();
        if let Some(unlogged) = self.count((token.clone(), code), Instant::now()) {
            tracing::warn!(token = &*token, code, %address, %error, unlogged, "refused a request");
        }
    }

    /// If this refusal is to be logged, returns how many before it were not.
    fn count(&self, key: (Arc<str>, &'static str), now: Instant) -> Option<u64> {
        let mut tallies = self.0.lock();
        if tallies.len() >= MAX_TALLIES {
            tallies.clear();
        }
        let tally = tallies.entry(key).or_insert(Tally {
            count: 0,
            period_began: now,
            lines: 0,
            unlogged: 0,
        });
        tally.count += 1;
        if now - tally.period_began >= PERIOD {
            (tally.period_began, tally.lines) = (now, 0);
        }
        if tally.lines == LINES {
            tally.unlogged += 1;
            return None;
        }
        tally.lines += 1;
        Some(std::mem::take(&mut tally.unlogged))
    }

    /// How many there have been, by token and code.
    pub fn counts(&self) -> BTreeMap<(Arc<str>, &'static str), u64> {
        let tallies = self.0.lock();
        tallies
            .iter()
            .map(|(key, tally)| (key.clone(), tally.count))
            .collect()
    }
}
