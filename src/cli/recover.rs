//! `idmint recover`.

use super::{output, settings};
use crate::mint::Choice;
use crate::text::quoted;
use crate::{Config, Error, ErrorKind, Result};

#[derive(clap::Args)]
pub(super) struct Recover {
    /// How far to raise each counter: more than any tag can have reserved since the backup
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    skip: u64,
    /// Only this tag; may be repeated
    #[arg(long, value_name = "NAME")]
    tag: Vec<String>,
    /// Not this tag; may be repeated
    #[arg(long, value_name = "NAME", conflicts_with = "tag")]
    except: Vec<String>,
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
            let choice = Choice {
                only: self.tag.clone(),
                except: self.except.clone(),
            };
            let mut skipped = node.skip_all(self.skip, choice.clone(), true).await?;
            let lost = skipped
                .iter()
                .flatten()
                .find(|tag| tag.is_final && self.tag.is_empty());
            if let Some(tag) = lost.filter(|_| !self.dry_run) {
                return Err(would_use_up(&tag.name));
            }
            if !self.dry_run {
                skipped = node.skip_all(self.skip, choice, false).await?;
            }
            let mut rows = Vec::new();
            for (lane, tags) in node.lanes.iter().zip(skipped) {
                let done = if self.dry_run {
                    "would raise"
                } else {
                    "raised"
                };
                let raised = tags.iter().filter(|tag| tag.to > tag.from).count();
                output::note(format_args!(
                    "{done} {raised} of {} counters in {}",
                    tags.len(),
                    lane.location
                ));
                for tag in tags.iter().filter(|tag| tag.exhausts) {
                    output::note(format_args!("that leaves {} exhausted", quoted(&tag.name)));
                }
                let offset = (lane.share.stride > 1).then_some(lane.share.offset);
                rows.extend(tags.into_iter().map(|tag| Row {
                    name: tag.name,
                    from: tag.from.to_string(),
                    to: tag.to.to_string(),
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

fn would_use_up(name: &str) -> Error {
    ErrorKind::Exhausted.with(format!(
        "nothing was changed: this would take every number of {}, whose width cannot be raised; \
         give it a smaller --skip with --tag, and leave it out here with --except",
        quoted(name)
    ))
}
