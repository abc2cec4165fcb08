//! Concurrent calls for sequences, and the check of what they were promised.

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread::{JoinHandle, sleep, spawn};
use std::time::{Duration, Instant};

use super::{Http, until};

#[derive(Debug, Clone, Copy)]
struct Call {
    key: usize,
    began: Instant,
    ended: Instant,
    value: i64,
}

/// Clients that keep asking for a few keys of the tag `inbox`, and record every call.
pub struct History {
    shared: Arc<Shared>,
    clients: Vec<JoinHandle<Vec<Call>>>,
}

#[derive(Default)]
struct Shared {
    stop: AtomicBool,
    by_key: [AtomicUsize; 24],
    failures: Mutex<Vec<String>>,
}

impl History {
    /// Three clients for each of `nodes`.
    pub fn record(nodes: &[&Http]) -> Self {
        let shared = Arc::<Shared>::default();
        let client = |(seed, http): (usize, &&Http)| {
            let (http, shared) = (http.fresh(), shared.clone());
            let mut rng = fastrand::Rng::with_seed(seed as u64);
            spawn(move || {
                let keys = std::iter::repeat_with(|| rng.usize(..shared.by_key.len()));
                let keys = keys.take_while(|_| !shared.stop.load(SeqCst));
                keys.filter_map(|key| shared.call(&http, key)).collect()
            })
        };
        let clients = nodes.repeat(3).iter().enumerate().map(client).collect();
        Self { shared, clients }
    }

    #[track_caller]
    pub fn until_every_key_has_more(&self, values: usize) {
        let counts = || self.shared.by_key.iter().map(|count| count.load(SeqCst));
        let before: Vec<_> = counts().collect();
        until("every key is answered", || {
            counts()
                .zip(&before)
                .all(|(now, then)| now >= then + values)
        });
    }

    /// Checks that no value came twice, and that a call which began after another had ended got a
    /// greater value. Returns the failures.
    #[track_caller]
    pub fn check(mut self) -> Vec<String> {
        self.shared.stop.store(true, SeqCst);
        let mut calls: Vec<_> = self
            .clients
            .drain(..)
            .flat_map(|c| c.join().unwrap())
            .collect();
        assert!(calls.len() > 100);
        calls.sort_by_key(|call| std::cmp::Reverse(call.value));
        // For each key, the call with the last value seen, and the earliest to end among the greater.
        let mut greater: HashMap<usize, (Call, Call)> = HashMap::new();
        for call in calls {
            let mut earliest = call;
            if let Some(&(last, first_ended)) = greater.get(&call.key) {
                assert!(last.value != call.value, "a repeat: {call:?} and {last:?}");
                assert!(
                    first_ended.ended >= call.began,
                    "out of order: {call:?} after {first_ended:?}"
                );
                earliest = std::cmp::min_by_key(call, first_ended, |call| call.ended);
            }
            greater.insert(call.key, (call, earliest));
        }
        self.shared.failures.lock().unwrap().clone()
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.shared.stop.store(true, SeqCst);
    }
}

impl Shared {
    fn call(&self, http: &Http, key: usize) -> Option<Call> {
        sleep(Duration::from_millis(2));
        let began = Instant::now();
        let failure = match http.try_get(&format!("/sequence/inbox/user{key}")) {
            Ok(answer) if answer.status == 200 => {
                self.by_key[key].fetch_add(1, SeqCst);
                let (ended, value) = (Instant::now(), answer.ids()[0]);
                return Some(Call {
                    key,
                    began,
                    ended,
                    value,
                });
            }
            Ok(answer) => answer.body,
            Err(error) => format!("no answer: {error}"),
        };
        self.failures.lock().unwrap().push(failure);
        None
    }
}
