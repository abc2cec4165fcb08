//! Tags that are unusable, or near their end.

use std::collections::HashMap;

use super::Report;
use crate::Result;
use crate::admin::{Forecast, views};
use crate::node::Node;
use crate::run::MAX_RANGE;
use crate::store::{PAGE, StoreResult, TagRow, every_tag};
use crate::tag::{Definition, Mode, ReserveRules};
use crate::text::quoted;

/// A tag is near its end once this share of its IDs is used, or it runs out within this time.
const NEAR_END: f64 = 0.8;
const SOON_MS: i64 = 90 * 24 * 3_600_000;
/// One caller makes this many requests within seconds.
const FEW_REQUESTS: u64 = 500;
const MAX_FINDINGS: usize = 100;

#[derive(Default)]
struct Survey {
    live: usize,
    faults: Report,
    layouts: Vec<String>,
    max_batch: u64,
    now_ms: i64,
}

/// Where a tag stands.
#[derive(Default)]
struct Standing {
    counter: Option<i64>,
    forecast: Option<Forecast>,
}

/// Returns the layouts that the tags use. A store that is not migrated has no samples to forecast from.
pub(super) async fn check(
    node: &Node,
    is_migrated: bool,
    report: &mut Report,
) -> StoreResult<Vec<String>> {
    let store = node.lanes.first.store_alone();
    let mut survey = Survey {
        max_batch: node.config.max_batch,
        now_ms: node.clock.wall_ms(),
        ..Survey::default()
    };
    for rows in every_tag(store).await?.chunks(PAGE as usize) {
        let mut views = views(store, rows, survey.now_ms).await?;
        if is_migrated {
            node.admin.forecast(&mut views).await?;
        }
        let mut standings = HashMap::new();
        for view in views {
            let counter = view.counter_value();
            let forecast = view.forecast;
            standings.insert(view.name, Standing { counter, forecast });
        }
        for row in rows {
            survey.add(row, &standings.remove(&row.name).unwrap_or_default());
        }
    }
    Ok(survey.end(report))
}

/// For a database that only Leaf has used.
pub(super) fn check_leafs(rows: &[TagRow], report: &mut Report) {
    let mut survey = Survey::default();
    for row in rows {
        let counter = Some(row.counter());
        survey.add(
            row,
            &Standing {
                counter,
                forecast: None,
            },
        );
    }
    survey.end(report);
}

impl Survey {
    fn add(&mut self, row: &TagRow, standing: &Standing) {
        if row.companion.as_ref().is_none_or(|c| !c.retired)
            && let Err(error) = self.examine(row, standing)
        {
            self.faults
                .fail("tags", error.to_string(), "mend its row, or retire it");
        }
    }

    fn examine(&mut self, row: &TagRow, standing: &Standing) -> Result<()> {
        let Some(tag) = Definition::existing(row)? else {
            return Ok(());
        };
        if tag.mode == Mode::Segment {
            ReserveRules::of(row)?;
        }
        self.live += 1;
        let name = quoted(&row.name);
        let options = &tag.options;
        let fallback = options.fallback().map(|fallback| fallback.layout.clone());
        self.layouts.extend(options.layout.clone().or(fallback));
        if row.leaf.is_some() && !tag.has_leaf() {
            let detail = format!(
                "{name} also has a row in leaf_alloc, from which Leaf would give other IDs"
            );
            let remedy = "delete that row, and send the tag's callers to idmint";
            self.faults.warn("tags", detail, remedy);
        }
        if let Some(fault) = options.fallback_fault() {
            self.faults.warn(
                "tags",
                format!("{name}: {fault}"),
                "raise its limit if its columns hold 64 bits, or unset fallback",
            );
        }
        if let Some(counter) = standing.counter {
            let forecast = standing.forecast.as_ref();
            if !self.check_end(&name, &tag, counter, forecast) {
                self.check_exposure(&name, &tag, counter);
            }
        }
        Ok(())
    }

    /// Returns whether the tag is near its end.
    fn check_end(
        &mut self,
        name: &str,
        tag: &Definition,
        counter: i64,
        forecast: Option<&Forecast>,
    ) -> bool {
        let limit = tag.options.limit();
        let used = forecast.map_or(tag.options.used(counter), |forecast| forecast.used);
        let end_ms = forecast.and_then(|forecast| forecast.runs_out_ms);
        if used < NEAR_END && end_ms.is_none_or(|end_ms| end_ms - self.now_ms > SOON_MS) {
            return false;
        }
        let is_exhausted = counter > limit;
        let percent = forecast.map_or((used * 100.0) as u8, Forecast::percent);
        let mut detail = format!("{name} has reserved {percent}% of its IDs, up to {limit}");
        if let Some(Forecast {
            ids_left, runs_out, ..
        }) = forecast.filter(|_| !is_exhausted)
        {
            detail += &format!("; {ids_left} are left");
            detail.extend(
                runs_out
                    .iter()
                    .map(|time| format!(", and it runs out at {time}")),
            );
        }
        let highest_limit = tag.options.capacity.unwrap_or(i64::MAX).min(i64::MAX - 1);
        let remedy = if limit >= highest_limit {
            "its limit cannot be raised, so move to a new tag whose format sets its numbers apart"
        } else {
            "raise its limit with `idmint tag set`, once its columns hold larger IDs"
        };
        if is_exhausted {
            self.faults.fail("tags", detail, remedy);
        } else {
            self.faults.warn("tags", detail, remedy);
        }
        true
    }

    fn check_exposure(&mut self, name: &str, tag: &Definition, counter: i64) {
        let usual = if tag.has_leaf() {
            MAX_RANGE
        } else {
            self.max_batch
        };
        let largest = usual.min(tag.options.max_count()).max(1);
        let left = (tag.options.limit() - counter + 1).max(0).unsigned_abs();
        let requests = left.div_ceil(largest);
        if largest > 1 && requests < FEW_REQUESTS {
            let detail =
                format!("a caller could use up {name} with {requests} of the largest requests");
            let remedy = "cap each request with `idmint tag set NAME --max-count N`, and give its callers tokens with a quota";
            self.faults.warn("max_count", detail, remedy);
        }
    }

    fn end(self, report: &mut Report) -> Vec<String> {
        let mut faults = self.faults.findings;
        faults.sort_by_key(|finding| (finding.status, finding.check != "tags"));
        let more = faults.len().saturating_sub(MAX_FINDINGS);
        faults.truncate(MAX_FINDINGS);
        report.findings.extend(faults);
        if more > 0 {
            let detail = format!("{more} more tags have faults");
            report.warn("tags", detail, "mend these first");
        }
        report.otherwise("tags", format!("none of {} is near its limit", self.live));
        self.layouts
    }
}
