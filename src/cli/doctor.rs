//! `idmint doctor`.

use super::{output, settings};
use crate::doctor::{self, Diagnosis};
use crate::findings::Verdict;
use crate::node::Node;
use crate::role::{IfMissing, Role};
use crate::{Config, Result};

#[derive(clap::Args)]
pub(super) struct Doctor {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Doctor {
    /// Returns whether no check failed. A warning is no failure.
    pub async fn run(self, config: Config, workers: Result<()>) -> Result<bool> {
        settings::check_default_store(&config)?;
        let (node, _running) = Node::new(config, Role::Tool(IfMissing::Refuse))?;
        let worker_fault = workers.err().map(|error| error.to_string());
        let stores = node
            .on_background(|node| doctor::diagnose(node, worker_fault))
            .await;
        let mut findings = stores.iter().flat_map(|store| &store.checks);
        let passed = findings.all(|finding| finding.status != Verdict::Fail);
        if self.json {
            output::json(&serde_json::json!({ "passed": passed, "stores": stores }))?;
        } else {
            output::lines(stores.iter().flat_map(lines))?;
        }
        Ok(passed)
    }
}

fn lines(store: &Diagnosis) -> Vec<String> {
    let mut lines = vec![store.url.clone()];
    for finding in &store.checks {
        let status = match finding.status {
            Verdict::Fail => "FAIL",
            Verdict::Warn => "WARN",
            Verdict::Ok => "ok",
        };
        lines.push(format!(
            "{status:<6}{:<13}{}",
            finding.check, finding.detail
        ));
        if let Some(remedy) = &finding.remedy {
            lines.push(format!("{:<6}{:<13}{remedy}", "", "  remedy:"));
        }
    }
    lines
}
