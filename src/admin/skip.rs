//! Skipping counters by hand, after a restore with every node down.

use std::sync::Arc;

use serde_json::json;

use super::Admin;
use crate::counter::{Skip, Skipped};
use crate::machine::own_actor;
use crate::recovery::{Outcome, Skipper};
use crate::role::IfMissing;
use crate::store::{EntryRow, Step};
use crate::text::quoted;
use crate::{ErrorKind, Result};

const ENTRIES_PER_INSERT: usize = 500;

/// Some tags by name: those in `only`, or all if that is empty, but not those in `except`.
pub(crate) struct Choice {
    pub only: Vec<String>,
    pub except: Vec<String>,
}

impl Choice {
    fn has(&self, name: &str) -> bool {
        let is_among = |names: &[String]| names.iter().any(|other| other == name);
        (self.only.is_empty() || is_among(&self.only)) && !is_among(&self.except)
    }
}

impl Admin {
    /// Raises the chosen tags' counters by `gap`, as far as their limits allow, and returns them
    /// lane by lane. Every tag is checked before any is changed.
    pub async fn skip(
        self: &Arc<Self>,
        gap: u64,
        choice: Choice,
        dry_run: bool,
    ) -> Result<Vec<Vec<Skipped>>> {
        let admin = self.clone();
        let skip = async move {
            admin.check(&choice).await?;
            let mut skipper = Skipper {
                skip: Skip::by_hand(gap),
                is_chosen: &|name| choice.has(name),
                dry_run: true,
                clock: &admin.clock,
            };
            let planned = admin.skip_lanes(&skipper).await?;
            if dry_run {
                return Ok(planned);
            }
            let used_up = planned.iter().flatten().find(|tag| tag.is_final);
            if let Some(tag) = used_up.filter(|_| choice.only.is_empty()) {
                return Err(ErrorKind::Exhausted.with(format!(
                    "nothing was changed: this would take every number of {}, whose width cannot be \
                     raised; give it a smaller --skip with --tag, and leave it out here with --except",
                    quoted(&tag.name)
                )));
            }
            skipper.dry_run = false;
            let skipped = admin.skip_lanes(&skipper).await?;
            admin.accept_tables().await?;
            admin.record_skips(&skipped[0]).await?;
            Ok(skipped)
        };
        self.background.run(skip).await
    }

    /// Adds each skip of the first lane to its tag's history.
    async fn record_skips(&self, skipped: &[Skipped]) -> Result<()> {
        let actor = own_actor();
        let registry = self.registry(&actor);
        let revision = self.store().info().await?.revision;
        let counter = |value: i64| json!({ "counter": value.to_string() });
        let row = |tag: &Skipped| EntryRow {
            tag: tag.name.clone(),
            revision,
            entry: registry
                .author()
                .entry("recover", &counter(tag.from), &counter(tag.to)),
        };
        for tags in skipped.chunks(ENTRIES_PER_INSERT) {
            let rows: Vec<_> = tags.iter().map(row).collect();
            self.store().insert_entries(&rows).await?;
        }
        Ok(())
    }

    /// Records the restored tables as the store's own. The operator knows of the restore, and has
    /// chosen each tag's skip, so the first node must not add its own.
    async fn accept_tables(&self) -> Result<()> {
        for lane in self.lanes.iter() {
            let history = lane.store.history().await?;
            lane.store.record(&history, Step::Created).await?;
        }
        Ok(())
    }

    /// Fails on a lane that cannot be opened, and on a misspelt name.
    async fn check(&self, choice: &Choice) -> Result<()> {
        for lane in &self.lanes.others {
            let opened = self.lanes.open(lane, IfMissing::Refuse).await;
            opened.map_err(|error| lane.cannot_use(error))?;
        }
        for name in choice.only.iter().chain(&choice.except) {
            self.reader().read(name).await?;
        }
        Ok(())
    }

    async fn skip_lanes(&self, skipper: &Skipper<'_>) -> Result<Vec<Vec<Skipped>>> {
        let mut skipped = Vec::new();
        for lane in self.lanes.iter() {
            skipped.push(all_understood(skipper.run(lane).await?)?);
        }
        Ok(skipped)
    }
}

fn all_understood(outcome: Outcome) -> Result<Vec<Skipped>> {
    match outcome.not_understood.first() {
        None => Ok(outcome.skipped),
        Some((_, error)) => Err(error.kind().with(format!(
            "{error}; run `recover` of that release, or leave the tag out with --except"
        ))),
    }
}
