//! The routes that a load balancer or an orchestrator probes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use axum::extract::State;
use parking_lot::Mutex;

use super::Shared;
use super::problem::Problem;
use crate::background::Background;
use crate::{ErrorKind, Result};

const PULSE_PERIOD: Duration = Duration::from_secs(1);
/// No piece of work keeps the background thread for anything like this long.
const MAX_STILLNESS: Duration = Duration::from_secs(10);

/// When the background thread last ran a task that waits for nothing but time.
pub(super) struct Pulse(Arc<Mutex<Instant>>);

impl Pulse {
    pub fn of(background: &Background) -> Self {
        let last = Arc::new(Mutex::new(Instant::now()));
        let pulse = Self(last.clone());
        background.spawn(async move {
            loop {
                tokio::time::sleep(PULSE_PERIOD).await;
                *last.lock() = Instant::now();
            }
        });
        pulse
    }

    fn check(&self) -> Result<()> {
        let stillness = self.0.lock().elapsed();
        if stillness <= MAX_STILLNESS {
            return Ok(());
        }
        Err(ErrorKind::Overloaded.with(format!(
            "this node has run no refill or heartbeat for {} s; restart it",
            stillness.as_secs()
        )))
    }
}

/// Whether the process lives, and its background work runs
///
/// A store that is down or slow never fails this, because a restart would lose the node's buffers.
#[utoipa::path(
    get, path = "/healthz", tag = "operations",
    responses(
        (status = 200, description = "It lives", body = String),
        (status = 503, description = "Its background work has stopped", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub(super) async fn alive(State(app): Shared) -> Result<&'static str> {
    app.pulse.check().map(|()| "ok")
}

/// Whether the node has started, and is not stopping
///
/// A store outage alone does not fail this, or every node would leave the load balancer at once,
/// with full buffers.
#[utoipa::path(
    get, path = "/readyz", tag = "operations",
    responses(
        (status = 200, description = "It is ready", body = String),
        (status = 503, description = "It is not", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub(super) async fn ready(State(app): Shared) -> Result<&'static str> {
    if app.service.draining.load(Relaxed) {
        return Err(ErrorKind::Overloaded.with("this node is stopping; use another"));
    }
    if !app.node().waits.is_started() {
        let starting = || ErrorKind::StoreUnavailable.with("this node is starting");
        let outage = app.node().lanes.first.health.outage();
        return Err(outage.unwrap_or_else(starting));
    }
    app.pulse.check().map(|()| "ready")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;
    use crate::http::App;
    use crate::node::Node;
    use crate::role::Role;
    use crate::service::{Keyrings, Tls};

    /// Nothing that a user can do stops the thread, so this test does it from within.
    #[tokio::test]
    async fn both_probes_fail_while_the_background_thread_stands_still() {
        let config = Config::new("sqlite://never-opened.db");
        let (node, _running) = Node::new(config, Role::Embedded).unwrap();
        node.waits.set_started();
        let app = State(Arc::new(App::new(
            node.clone(),
            Keyrings::default(),
            Tls::default(),
            || 0,
        )));
        let until_both_are = async |is_ok: bool| {
            let wait = async {
                while alive(app.clone()).await.is_ok() != is_ok
                    || ready(app.clone()).await.is_ok() != is_ok
                {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
            };
            tokio::time::timeout(MAX_STILLNESS * 9, wait).await.unwrap();
        };
        until_both_are(true).await;

        let (release, blocked) = std::sync::mpsc::channel::<()>();
        node.background.spawn(async move { _ = blocked.recv() });
        until_both_are(false).await;
        drop(release);
        until_both_are(true).await;
    }
}
