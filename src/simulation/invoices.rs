//! The callers of an exact sequence, who retry on any node until they have their numbers.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;

use super::audit::Audit;
use super::process::Process;
use crate::ledger::Order;

const KEYS: [&str; 3] = ["x", "y", "z"];

struct Request {
    key: &'static str,
    count: u64,
    /// The highest value that the key had given when the request was first sent.
    floor: i64,
    first: Option<i64>,
}

#[derive(Default)]
pub struct Invoices {
    /// Each one's place is its idempotency key.
    requests: Vec<Request>,
    /// Which request has got each value.
    given: BTreeMap<(&'static str, i64), usize>,
    /// Whether lost writes may skip numbers, and lose records.
    pub may_skip: bool,
    /// Whether callers make no new requests.
    pub is_closed: bool,
}

impl Invoices {
    pub fn unanswered(&self) -> Vec<usize> {
        let places = 0..self.requests.len();
        places
            .filter(|&place| self.requests[place].first.is_none())
            .collect()
    }

    /// A request that has failed or is under way elsewhere, one that has been answered, or a new one.
    pub fn pick(&mut self) -> usize {
        let earlier = match fastrand::u8(..5) {
            0 | 1 => fastrand::choice(self.unanswered()),
            2 => fastrand::choice(0..self.requests.len()),
            _ => None,
        };
        let earlier = earlier.or(self
            .requests
            .len()
            .checked_sub(1)
            .filter(|_| self.is_closed));
        earlier.unwrap_or_else(|| {
            let key = fastrand::choice(KEYS).unwrap();
            let highest = self.given.range((key, 0)..(key, i64::MAX)).next_back();
            let floor = highest.map_or(0, |((_, value), _)| *value);
            self.requests.push(Request {
                key,
                count: fastrand::u64(1..4),
                floor,
                first: None,
            });
            self.requests.len() - 1
        })
    }

    fn record(&mut self, place: usize, first: i64) -> Result<(), String> {
        let request = &mut self.requests[place];
        let (key, earlier) = (request.key, request.first.replace(first));
        for value in first..first + request.count as i64 {
            if self
                .given
                .insert((key, value), place)
                .is_some_and(|other| other != place)
            {
                return Err(format!("a repeat: the exact key {key} gave {value} twice"));
            }
        }
        if first <= request.floor {
            return Err(format!(
                "out of order: the exact key {key} gave {first} after {}",
                request.floor
            ));
        }
        match earlier {
            Some(earlier) if earlier != first && !self.may_skip => {
                Err(format!("request {place} got {earlier}, and then {first}"))
            }
            _ => Ok(()),
        }
    }

    /// Call this once every request has been answered.
    pub fn check_no_gap(&self) -> Result<(), String> {
        let values: BTreeSet<_> = self.given.keys().copied().collect();
        match values
            .iter()
            .find(|&&(key, value)| value > 1 && !values.contains(&(key, value - 1)))
        {
            Some((key, value)) if !self.may_skip => {
                Err(format!("a gap: the exact key {key} lacks {}", value - 1))
            }
            _ => Ok(()),
        }
    }

    pub fn numbers(&self) -> usize {
        self.given.len()
    }
}

impl Process {
    /// Sends one request. Returns whether it got its numbers.
    pub async fn invoice(&self, place: usize, audit: &Mutex<Audit>) -> bool {
        let order = {
            let request = &audit.lock().invoices.requests[place];
            Order {
                keys: vec![request.key.into()],
                count: request.count,
                request: Some(place.to_string()),
                ..Order::default()
            }
        };
        let Ok(numbers) = self.node.ledger.take(&"bill".into(), order).await else {
            return false;
        };
        // Some answers are lost on their way to the caller.
        if !self.host.is_running() || fastrand::u8(..8) == 0 {
            return false;
        }
        tracing::info!(number = self.number, place, ?numbers);
        let mut audit = audit.lock();
        if let Err(fault) = audit.invoices.record(place, numbers.runs[0].start) {
            audit.fail(fault);
        }
        true
    }
}
