//! `idmint recover`.

use super::{output, settings};
use crate::{Config, Result};

#[derive(clap::Args)]
pub(super) struct Recover {
    /// How far to raise each counter: more than any tag can have reserved since the backup
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    skip: u64,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Recover {
    pub async fn run(self, config: Config) -> Result<()> {
        settings::with_store(config, false, async |node, _| {
            let tags = node.skip_all(self.skip, self.dry_run).await?;
            let done = if self.dry_run {
                "would raise"
            } else {
                "raised"
            };
            output::changed(node, format_args!("{done} {} counters", tags.len()));
            let rows = tags
                .into_iter()
                .map(|(name, from, to)| [name, from.to_string(), to.to_string()]);
            if !self.json {
                return output::table(["NAME", "FROM", "TO"], rows);
            }
            let tags = rows
                .map(|[name, from, to]| serde_json::json!({"name": name, "from": from, "to": to}));
            output::json(&serde_json::json!({ "tags": tags.collect::<Vec<_>>() }))
        })
        .await
    }
}
