//! `idmint next`.

use super::{output, settings};
use crate::{Config, Result, text};

#[derive(clap::Args)]
pub(super) struct Next {
    /// A tag of any mode
    tag: String,
    /// How many IDs to take
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    count: u64,
}

impl Next {
    pub async fn run(self, config: Config) -> Result<()> {
        settings::with_store(config, false, async |node, _| {
            let issued = node.issue_once(&self.tag, self.count).await?;
            output::changed(
                node,
                format_args!("took {} from {}", self.count, text::quoted(&self.tag)),
            );
            output::lines(issued.texts())
        })
        .await
    }
}
