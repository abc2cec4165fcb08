//! `idmint migrate`.

use super::{output, settings};
use crate::mint::{Node, Role};
use crate::{Config, Mint, Result};

pub(super) async fn run(config: Config) -> Result<()> {
    if !config.lanes.is_empty() {
        let mint = Mint::new(config.clone(), Role::Tool { create: true })?;
        mint.node.on_background(Node::set_up_lanes).await?;
        for lane in &mint.node.lanes {
            output::note(format_args!(
                "the lane with offset {} is open in {}",
                lane.share.offset, lane.location
            ));
        }
    }
    settings::with_store(config, true, async |node, migrated| {
        match migrated {
            0 if node.lanes.len() > 1 => output::changed(node, "the lanes are recorded"),
            0 => output::changed(node, "nothing to migrate"),
            1 => output::changed(node, "applied 1 migration"),
            _ => output::changed(node, format_args!("applied {migrated} migrations")),
        }
        // For `expect_store`.
        output::lines(node.store_id.get())
    })
    .await
}
