//! `idmint nodes`.

use serde::Serialize;

use super::{output, settings};
use crate::store::{NodeRow, Slot};
use crate::{Config, Result, text};

#[derive(clap::Args)]
pub(super) struct Nodes {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Listed {
    token: String,
    host: String,
    /// Null for a process that does not serve.
    port: Option<i64>,
    version: String,
    started: String,
    heartbeats: i64,
    last_heartbeat: String,
    seconds_silent: i64,
    workers: Vec<Worker>,
}

#[derive(Serialize)]
struct Worker {
    layout: String,
    worker: i64,
    reserved_until: String,
}

impl Nodes {
    pub async fn run(self, config: Config) -> Result<()> {
        settings::with_store(config, false, async |node, _| {
            let (nodes, slots) = node.list_nodes().await?;
            let now_ms = node.clock.store_ms();
            let nodes: Vec<_> = nodes
                .into_iter()
                .map(|n| listed(n, &slots, now_ms))
                .collect();
            if self.json {
                return output::json(&serde_json::json!({ "nodes": nodes }));
            }
            let header = [
                "NODE",
                "ADDRESS",
                "VERSION",
                "STARTED",
                "HEARTBEAT",
                "WORKERS",
            ];
            output::table(header, nodes.into_iter().map(row))
        })
        .await
    }
}

fn listed(node: NodeRow, slots: &[Slot], now_ms: i64) -> Listed {
    let held = slots.iter().filter(|slot| slot.holder == node.token);
    let workers = held.map(|slot| Worker {
        layout: slot.layout.clone(),
        worker: slot.worker,
        reserved_until: text::time(slot.reserved_until_ms),
    });
    Listed {
        workers: workers.collect(),
        token: node.token,
        host: node.host,
        port: (node.port != 0).then_some(node.port),
        version: node.version,
        started: text::time(node.started_ms),
        heartbeats: node.heartbeat,
        last_heartbeat: text::time(node.seen_ms),
        seconds_silent: (now_ms - node.seen_ms).max(0) / 1_000,
    }
}

fn row(node: Listed) -> [String; 6] {
    let workers = node
        .workers
        .iter()
        .map(|w| format!("{}:{}", w.layout, w.worker));
    let address = match node.port {
        Some(port) if node.host.contains(':') => format!("[{}]:{port}", node.host),
        Some(port) => format!("{}:{port}", node.host),
        None => format!("{} (embedded)", node.host),
    };
    [
        node.token.chars().take(8).collect(),
        address,
        node.version,
        node.started,
        format!("{}s ago", node.seconds_silent),
        workers.collect::<Vec<_>>().join(" "),
    ]
}
