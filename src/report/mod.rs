//! What a node tells operators of itself. Nothing here changes anything.

mod metrics;
mod overview;
mod status;

pub(crate) use metrics::{Metrics, counters, gauges};
pub(crate) use overview::{Overview, Search, discover, overview, search};
pub(crate) use status::{Status, TokenStatus, status};

use crate::node::Node;

/// Whether the store has been down for so long that this node's lease on its sections has ended.
fn have_sequences_stopped(node: &Node) -> bool {
    node.lanes.first.health.is_down() && node.sequences.lease_left_ms().unwrap_or(0) == 0
}

/// To three decimal places.
fn rounded(number: f64) -> f64 {
    (number * 1e3).round() / 1e3
}

fn seconds(ms: i64) -> f64 {
    ms as f64 / 1e3
}
