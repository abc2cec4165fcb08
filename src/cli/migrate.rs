//! `idmint migrate`.

use super::{output, settings};
use crate::{Config, Result};

pub(super) async fn run(config: Config) -> Result<()> {
    settings::with_store(config, true, async |node, migrated| {
        match migrated {
            0 => output::changed(node, "nothing to migrate"),
            1 => output::changed(node, "applied 1 migration"),
            _ => output::changed(node, format_args!("applied {migrated} migrations")),
        }
        // For `expect_store`.
        output::lines(node.store_id.get())
    })
    .await
}
