//! `idmint recover`.

use super::{output, settings};
use crate::{Config, Result};

#[derive(clap::Args)]
pub(super) struct Recover {
    /// How far to raise each counter: more than any tag can have reserved since the backup
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    skip: u64,
    /// Only this tag; may be repeated
    #[arg(long, value_name = "NAME")]
    tag: Vec<String>,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(serde::Serialize)]
struct Row {
    name: String,
    from: String,
    to: String,
    /// The offset of the lane, if there are lanes.
    lane: Option<i64>,
}

impl Recover {
    pub async fn run(self, config: Config) -> Result<()> {
        settings::with_store(config, false, async |node, _| {
            let (skipped, mut rows) = (
                node.skip_all(self.skip, self.tag, self.dry_run).await?,
                Vec::new(),
            );
            for (lane, tags) in node.lanes.iter().zip(skipped) {
                let done = if self.dry_run {
                    "would raise"
                } else {
                    "raised"
                };
                let raised = tags.iter().filter(|(_, from, to)| to > from).count();
                output::note(format_args!(
                    "{done} {raised} of {} counters in {}",
                    tags.len(),
                    lane.location
                ));
                let offset = (lane.share.stride > 1).then_some(lane.share.offset);
                rows.extend(tags.into_iter().map(|(name, from, to)| Row {
                    name,
                    from: from.to_string(),
                    to: to.to_string(),
                    lane: offset,
                }));
            }
            if self.json {
                return output::json(&serde_json::json!({ "tags": rows }));
            }
            let cells = |row: Row| {
                [
                    row.name,
                    row.from,
                    row.to,
                    row.lane
                        .map(|offset| offset.to_string())
                        .unwrap_or_default(),
                ]
            };
            output::table(["NAME", "FROM", "TO", "LANE"], rows.into_iter().map(cells))
        })
        .await
    }
}
