//! The nodes, as the source of one tag's ranges.

use std::sync::Arc;

use hyper::HeaderMap;

use super::answers;
use super::failures::Failures;
use super::nodes::{Call, Nodes};
use crate::run::MAX_RANGE;
use crate::segment::{Failure, Grant, Order, Pace, Source};
use crate::{Error, text};

pub(super) struct Ranges {
    nodes: Arc<Nodes>,
    path: String,
    /// Those of the refill that is under way.
    failures: Failures,
}

impl Ranges {
    pub fn new(nodes: Arc<Nodes>, tag: &str) -> Self {
        Self {
            nodes,
            path: format!("/range/{}", text::path_segment(tag)),
            failures: Failures::default(),
        }
    }
}

impl Source for Ranges {
    const FAILS_FAST: bool = false;

    fn pace(&self) -> &Pace {
        &self.nodes.pace
    }

    async fn fetch(&self, order: &Order, failures: u32) -> Result<Grant, Failure> {
        let step = self.nodes.step;
        let count = order.size(step, MAX_RANGE).min(MAX_RANGE);
        let call = Call::to(format!("{}?count={count}", self.path));
        let read = |_: &HeaderMap, body: &[u8]| answers::range(body, count);
        if let Some(answer) = self.nodes.round(&call, &read, &self.failures, None).await {
            self.failures.clear();
            return answer
                .map(|run| Grant { run, step })
                .map_err(Failure::Refused);
        }
        if failures == 0 {
            tracing::warn!(path = self.path, "{}", self.late());
        }
        if self.failures.rest(&self.nodes.urls) > self.pace().timeout {
            return Err(Failure::Down(self.late()));
        }
        Err(Failure::Retry)
    }

    async fn pause(&self, failures: u32, down: bool) -> bool {
        let pause = self.failures.pause(&self.nodes.urls, failures);
        if down {
            // Callers wait again once the rest will end within their timeout.
            tokio::time::sleep(pause.saturating_sub(self.pace().timeout)).await;
        } else {
            tokio::time::sleep(pause).await;
        }
        down
    }

    fn late(&self) -> Error {
        self.failures.error(&self.nodes.urls)
    }
}
