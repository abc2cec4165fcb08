//! The checks of `idmint doctor`. They read, and never migrate or change anything.

mod snowflakes;
mod tags;
mod witness;

use std::sync::Arc;

use crate::findings::{Finding, Report};
use crate::fitness;
use crate::lane::Lane;
use crate::node::Node;
use crate::role::IfMissing;
use crate::store::{Scope, Share, StoreResult};
use crate::witness::Bond;

/// The findings for one database.
#[derive(serde::Serialize)]
pub(crate) struct Diagnosis {
    pub url: String,
    pub checks: Vec<Finding>,
}

/// Examines every lane. `worker_fault` says why Leaf's snowflake workers may clash with ours.
pub(crate) async fn diagnose(node: Arc<Node>, worker_fault: Option<String>) -> Vec<Diagnosis> {
    let mut diagnoses = Vec::new();
    for lane in node.lanes.iter() {
        let mut report = Report::default();
        if let Err(error) = check_lane(&node, lane, &mut report).await {
            report.fail(
                "connection",
                error.to_string(),
                lane.location.remedy(&error),
            );
        }
        let of_witness = match &lane.pair {
            Some(pair) => Some(witness::diagnose(pair).await),
            None => None,
        };
        lane.store.close().await;
        if lane.is_first {
            if let Some(remedy) = &worker_fault {
                let detail = "Leaf's snowflake workers are not set apart";
                report.fail("workers", detail, remedy);
            }
            let settings = &node.config.server;
            if settings.has_scoped_tokens() && settings.metrics_token.is_none() {
                let detail =
                    "/metrics is open, and shows every tag to callers whose tokens have only some";
                report.warn("settings", detail, "set metrics_token");
            }
            for fault in node.config.lane_faults() {
                report.fail("settings", fault, "remove one of the two");
            }
        }
        diagnoses.push(Diagnosis {
            url: lane.location.to_string(),
            checks: report.findings,
        });
        diagnoses.extend(of_witness);
    }
    diagnoses
}

async fn check_lane(node: &Node, lane: &Lane, report: &mut Report) -> StoreResult<()> {
    lane.store.allow_rivals(false);
    let found = lane.store.examine(Scope::Doctor).await?;
    let now = node.clock.clocks();
    fitness::check(&found, report);
    snowflakes::check_clock(&found, now, report);
    let is_whole =
        found.has_store() && found.missing_tables.is_empty() && found.emptied_tables.is_empty();
    if found.is_unreadable || !is_whole || found.leaf.fault.is_some() || found.leaf.clash.is_some()
    {
        if let Some(rows) = &found.leaf.tags {
            tags::check_leafs(rows, report);
        }
        return Ok(());
    }
    // Opening would stamp a store that has lost its pairing. The witness's own findings say why.
    if let Some(pair) = &lane.pair
        && !matches!(pair.inspect().await, Ok(Bond::Paired | Bond::Unpaired))
    {
        return Ok(());
    }
    // With nothing to migrate, opening only reads.
    if found.missing_migrations == Some(0) {
        if let Err(error) = open(node, lane).await {
            let remedy = "use the settings and the release that this store's nodes have";
            report.fail("store", error.to_string(), remedy);
            return Ok(());
        }
        check_open_store(lane, report).await?;
    }
    if lane.is_first {
        let layouts = tags::check(node, found.missing_migrations == Some(0), report).await?;
        snowflakes::check_layouts(node, layouts, report).await?;
    }
    Ok(())
}

/// With a witness, the check of a lane's records could write them back, so it is left out.
async fn open(node: &Node, lane: &Lane) -> StoreResult<usize> {
    match lane.pair {
        Some(_) => node.lanes.open_unchecked(lane, IfMissing::Refuse).await,
        None => node.lanes.open(lane, IfMissing::Refuse).await,
    }
}

async fn check_open_store(lane: &Lane, report: &mut Report) -> StoreResult<()> {
    let mut detail = format!("its id is {}", lane.store.info().await?.id);
    if lane.share != Share::WHOLE {
        let Share { stride, offset } = lane.share;
        detail += &format!(", and it is the lane {offset} of {stride}");
    }
    report.ok("store", detail);
    let (Ok(history), false) = (lane.store_alone().history().await, lane.is_witnessed()) else {
        return Ok(());
    };
    if history.is_recreated() {
        let detail = "its tables were made anew while no node ran, so it may have been restored";
        let remedy = "if it was, run `idmint recover` before any node starts; the first node skips only by rewind_skip";
        report.warn("store", detail, remedy);
    }
    if history.settling {
        let remedy = "wait some seconds; with no node running, start one to end the recovery";
        report.warn("store", "it is settling after lost writes", remedy);
    }
    Ok(())
}
