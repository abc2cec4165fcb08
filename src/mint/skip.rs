//! Skipping counters ahead, past what nodes that cannot report may have taken.

use std::sync::Arc;

use super::Node;
use super::periods::periodic;
use super::sync::{PAGE, turn_page};
use crate::number::Reset;
use crate::segment::LEAD;
use crate::store::{Contest, Lane, PeriodRow, Store, StoreResult, TagRow};
use crate::tag::{self, Definition, Mode};

#[derive(Debug, Clone, Copy)]
pub(super) struct Skip {
    gap: u64,
    /// The gap takes at most what a tag's limit leaves, divided by this.
    share: u64,
    /// How long before its start a period may have been fetched by a node that still runs.
    ahead_ms: i64,
}

impl Skip {
    pub fn after_rewind(gap: u64) -> Self {
        let ahead_ms = LEAD.as_millis() as i64;
        Self {
            gap,
            share: 10,
            ahead_ms,
        }
    }

    /// With every node down, what they had fetched ahead is gone.
    pub fn by_hand(gap: u64) -> Self {
        Self {
            gap,
            share: 1,
            ahead_ms: 0,
        }
    }
}

/// A tag's counter before and after a skip. With `reset`, it is that of the present period.
#[derive(Debug)]
pub(crate) struct Skipped {
    pub name: String,
    pub from: i64,
    pub to: i64,
    /// Whether the skip takes the last of its IDs, and whether nothing can give it more by tomorrow.
    pub exhausts: bool,
    pub is_final: bool,
}

/// The skip of one tag on one store. Writing it twice skips once.
pub(super) struct Plan {
    store: Arc<dyn Store>,
    row: TagRow,
    from: i64,
    to: i64,
    /// What a tag with `reset` has in the place of its own counter.
    periods: Option<Vec<PeriodRow>>,
}

impl Plan {
    fn outcome(&self) -> Skipped {
        let Self { row, from, to, .. } = self;
        let options = Definition::of(&row.name, row.companion.as_ref())
            .unwrap_or_default()
            .options;
        let is_live = row.companion.as_ref().is_none_or(|c| !c.retired);
        let exhausts = is_live && to > from && *to > options.limit();
        Skipped {
            name: row.name.clone(),
            from: *from,
            to: *to,
            exhausts,
            is_final: exhausts
                && options.reset != Some(Reset::Day)
                && options.capacity == Some(options.limit()),
        }
    }

    pub async fn write(self) -> StoreResult<()> {
        // Starting the whole skip again would add another gap to every other tag.
        let mut contest = Contest::default();
        while let Err(error) = self.attempt().await {
            contest.lost().await.map_err(|_| error)?;
        }
        Ok(())
    }

    async fn attempt(&self) -> StoreResult<()> {
        let Self { store, row, .. } = self;
        match &self.periods {
            Some(periods) => {
                for period in periods.iter().filter(|period| period.ceiling > 0) {
                    store.raise_period(period).await?;
                }
            }
            None if self.to == self.from => {}
            None => {
                if row.companion.is_none() {
                    tag::adopt(&**store, &row.name).await?;
                }
                store.raise_counter(row, self.to).await?;
            }
        }
        Ok(())
    }
}

impl Node {
    /// Skips the tags whose names are chosen.
    pub(super) async fn skip(
        &self,
        lane: &Lane,
        skip: Skip,
        is_chosen: impl Fn(&str) -> bool,
        dry_run: bool,
    ) -> StoreResult<Vec<Skipped>> {
        let (mut skipped, mut after) = (Vec::new(), String::new());
        let is_wanted = |row: &TagRow| {
            let counts = row
                .companion
                .as_ref()
                .is_none_or(|c| c.mode != Mode::Snowflake.name());
            counts && is_chosen(&row.name)
        };
        loop {
            let rows = lane.store.list_tags(&after, PAGE).await?;
            let more = turn_page(&mut after, rows.len(), rows.last().map(|row| &row.name));
            let mut writes = Vec::new();
            for row in rows.into_iter().filter(is_wanted) {
                let plan = self.plan_skip(lane, row, skip).await?;
                skipped.push(plan.outcome());
                writes.extend((!dry_run).then(|| plan.write()));
            }
            self.each(writes).await?;
            if !more {
                return Ok(skipped);
            }
        }
    }

    pub(super) async fn plan_skip(
        &self,
        lane: &Lane,
        row: TagRow,
        skip: Skip,
    ) -> StoreResult<Plan> {
        let (store, past) = (lane.store.clone(), |counter| {
            beyond(&row, counter, skip.gap, skip.share)
        });
        let (periods, from, to) = match periodic(&row) {
            None => (None, row.counter(), past(row.counter())),
            Some(tag) => {
                let (writes, from, to) = self
                    .plan_periods(&*store, (&row.name, &tag), past, skip.ahead_ms)
                    .await?;
                (Some(writes), from, to)
            }
        };
        Ok(Plan {
            store,
            row,
            from,
            to,
            periods,
        })
    }
}

/// `counter` plus a gap, which takes at most one `share`th of what is left under the tag's limit.
pub(super) fn beyond(row: &TagRow, counter: i64, gap: u64, share: u64) -> i64 {
    let definition = Definition::of(&row.name, row.companion.as_ref());
    let limit = definition.unwrap_or_default().options.limit();
    let left = u64::try_from(limit - counter + 1).unwrap_or(0);
    counter + gap.min(left / share) as i64
}
