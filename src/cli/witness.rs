//! `idmint witness`.

use std::path::PathBuf;
use std::sync::Arc;

use super::apply::Apply;
use super::backend::ServerFlags;
use super::{output, settings};
use crate::config::bad_config;
use crate::lane::Lane;
use crate::node::Node;
use crate::role::{IfMissing, Role};
use crate::secret::random_token;
use crate::store::{Scope, StoreError, StoreResult};
use crate::witness::{self, Pair};
use crate::{Config, Result};

#[derive(clap::Args)]
pub(super) struct Witness {
    /// The offset of the lane, if the settings have lanes
    #[arg(long, global = true, value_name = "OFFSET")]
    lane: Option<i64>,
    #[command(subcommand)]
    action: Action,
}

#[derive(Clone, clap::Subcommand)]
enum Action {
    /// Make the empty database in witness_url the witness, in the place of one that is lost
    Replace,
    /// Fill the empty database in database_url from the witness, in the place of a store that is lost
    Rebuild {
        /// Then apply these tags, as `idmint tag apply` does
        file: Option<PathBuf>,
    },
    /// Go back to no witness
    Remove {
        /// The witness is lost for good, so do not compare the store with it first
        #[arg(long)]
        lost: bool,
    },
    /// Make a copy of a store a separate store, with a new id and no witness, as for staging
    Detach,
}

impl Witness {
    pub async fn run(self, config: Config) -> Result<()> {
        settings::check_default_store(&config)?;
        let mut tags = None;
        if let Action::Rebuild { file: Some(file) } = &self.action {
            let apply = tags.insert(Apply::of(file.clone()));
            // A mistake in the file must show before anything is changed.
            apply.read(&config, false)?;
        }
        let (node, _running) = Node::new(config.clone(), Role::Tool(IfMissing::Refuse))?;
        let lane = self.chosen_lane(&node)?;
        // The witness does not know the name of Leaf's table. This refuses to pass over one.
        let is_table_unknown =
            matches!(self.action, Action::Rebuild { .. }) && config.leaf_table.is_none();
        let expected_id = config.expect_store.clone().filter(|_| lane.is_first);
        let location = lane.location.clone();
        let act = async move {
            let done = async {
                if is_table_unknown {
                    lane.require_fitness(Scope::Command).await?;
                }
                self.action.on(&lane, expected_id.as_deref()).await
            };
            let done = done.await;
            lane.store.close().await;
            done.map_err(|error| lane.cannot_use(error))
        };
        let (done, id) = node.background.run(act).await?;
        output::note(format_args!("{done} in {location} (store {id})"));
        match tags {
            Some(tags) => tags.run(config, &ServerFlags::default()).await.map(drop),
            // For `expect_store`.
            None => output::lines([id]),
        }
    }

    fn chosen_lane(&self, node: &Node) -> Result<Arc<Lane>> {
        let lane = node.lanes.iter().find(|lane| lane.offset() == self.lane);
        lane.cloned().ok_or_else(|| {
            bad_config(match self.lane {
                Some(offset) => format!("the settings have no lane with offset {offset}"),
                None => "the settings have lanes; choose one with --lane OFFSET".into(),
            })
        })
    }
}

impl Action {
    /// Returns what it has done, and the store's id after that.
    async fn on(
        &self,
        lane: &Lane,
        expected_id: Option<&str>,
    ) -> StoreResult<(&'static str, String)> {
        let id = async || StoreResult::Ok(lane.store.stamp().await?.map(|stamp| stamp.id));
        let found = id().await?;
        if let Some((expected, found)) = expected_id.zip(found.as_deref())
            && !expected.eq_ignore_ascii_case(found)
        {
            let reason = format!("expect_store is {expected}, but this store's id is {found}");
            return Err(StoreError::Refused(reason));
        }
        let done = match self {
            Self::Replace => pair(lane)?.replace().await.map(|()| "replaced the witness"),
            Self::Rebuild { .. } => pair(lane)?.rebuild().await.map(|()| "rebuilt the store"),
            Self::Remove { lost: false } => {
                pair(lane)?.remove().await.map(|()| "removed the witness")
            }
            Self::Remove { lost: true } => witness::forget_witness(&*lane.store)
                .await
                .map(|()| "gave up the witness"),
            Self::Detach => detach(lane, found).await.map(|()| "made a separate store"),
        }?;
        Ok((done, id().await?.unwrap_or_default()))
    }
}

fn pair(lane: &Lane) -> StoreResult<&Pair> {
    let unset = || StoreError::Refused("this command needs the setting witness_url".into());
    lane.pair.as_deref().ok_or_else(unset)
}

async fn detach(lane: &Lane, id: Option<String>) -> StoreResult<()> {
    if let Some((pair, id)) = lane.pair.as_ref().zip(id)
        && pair.is_witness_of(&id).await?
    {
        return Err(StoreError::Refused(
            "these settings name its witness, as those of the original do; name only the copy"
                .into(),
        ));
    }
    witness::detach(&*lane.store, &random_token()).await
}
