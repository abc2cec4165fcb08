//! Concurrent clients that keep asking, and record what they get.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread::{JoinHandle, sleep, spawn};
use std::time::Duration;

use super::{Http, until};

pub struct Load {
    shared: Arc<Shared>,
    clients: Vec<JoinHandle<Vec<i64>>>,
}

#[derive(Default)]
struct Shared {
    stop: AtomicBool,
    ids: AtomicUsize,
    fallbacks: AtomicUsize,
    failures: Mutex<Vec<String>>,
}

pub struct Outcome {
    /// Each client's IDs, in the order in which it got them.
    pub by_client: Vec<Vec<i64>>,
    pub failures: Vec<String>,
}

impl Load {
    /// One client for each of `nodes`, asking for each of `paths` in turn.
    pub fn start(nodes: &[&Http], paths: &[&str]) -> Self {
        let shared = Arc::<Shared>::default();
        let client = |http: &&Http| {
            let (http, shared) = (http.fresh(), shared.clone());
            let paths: Vec<String> = paths.iter().map(|&path| path.into()).collect();
            spawn(move || {
                let paths = paths
                    .iter()
                    .cycle()
                    .take_while(|_| !shared.stop.load(SeqCst));
                paths.flat_map(|path| shared.ask(&http, path)).collect()
            })
        };
        let clients = nodes.iter().map(client).collect();
        Self { shared, clients }
    }

    #[track_caller]
    pub fn until_more(&self, ids: usize) {
        let wanted = self.shared.ids.load(SeqCst) + ids;
        until("the clients get more IDs", || {
            self.shared.ids.load(SeqCst) >= wanted
        });
    }

    /// How many answers were marked as fallbacks.
    pub fn fallbacks(&self) -> usize {
        self.shared.fallbacks.load(SeqCst)
    }

    pub fn finish(mut self) -> Outcome {
        self.shared.stop.store(true, SeqCst);
        Outcome {
            by_client: self
                .clients
                .drain(..)
                .map(|client| client.join().unwrap())
                .collect(),
            failures: self.shared.failures.lock().unwrap().clone(),
        }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.shared.stop.store(true, SeqCst);
    }
}

impl Shared {
    fn ask(&self, http: &Http, path: &str) -> Vec<i64> {
        // Leaves the cores to the other tests.
        sleep(Duration::from_millis(1));
        let failure = match http.try_get(path) {
            Ok(answer) if answer.status == 200 => {
                let ids = answer.ids();
                self.ids.fetch_add(ids.len(), SeqCst);
                let marked = answer.header("idmint-fallback") == Some("true");
                self.fallbacks.fetch_add(marked.into(), SeqCst);
                return ids;
            }
            Ok(answer) => format!("{} {}", answer.status, answer.body),
            Err(error) => error.to_string(),
        };
        self.failures.lock().unwrap().push(failure);
        sleep(Duration::from_millis(10));
        Vec::new()
    }
}

impl Outcome {
    pub fn ids(&self) -> Vec<i64> {
        self.by_client.concat()
    }

    #[track_caller]
    pub fn assert_no_failure(&self) {
        assert_eq!(
            self.failures.first(),
            None,
            "{} failed",
            self.failures.len()
        );
    }
}
