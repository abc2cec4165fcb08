//! What a node knows from memory, which it can tell during an outage too.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::{rounded, seconds};
use crate::catalog::{ServedTag, Serving};
use crate::lane::Lane;
use crate::node::Node;
use crate::run::Run;
use crate::sequence::Sequence;
use crate::snowflake::Generator;
use crate::tag::{Mode, Patterns};
use crate::text;

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Status {
    node: String,
    version: &'static str,
    /// The token of this request. Only its tags are listed.
    token: TokenStatus,
    store: StoreStatus,
    /// Empty, unless there are `[[lanes]]`.
    lanes: Vec<LaneStatus>,
    /// The layouts that this node has definitions of.
    layouts: Vec<String>,
    leases: Vec<LeaseStatus>,
    sequences: SequencesStatus,
    /// The live segment tags, emptiest first. Those that nobody asks for come last.
    tags: Vec<TagStatus>,
    /// How many more there are than the limit let in.
    more_tags: usize,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct TokenStatus {
    pub name: String,
    pub role: &'static str,
}

#[derive(Debug, Serialize, ToSchema)]
struct StoreStatus {
    id: Option<String>,
    url: String,
    up: bool,
    last_error: Option<String>,
    /// The store's clock minus this node's.
    clock_lead_ms: i64,
    /// How often the store has been found to have lost writes, and when it last resumed.
    rewinds: i64,
    last_rewind: Option<String>,
    /// Null unless the settings name one.
    witness: Option<WitnessStatus>,
}

#[derive(Debug, Serialize, ToSchema)]
struct WitnessStatus {
    url: String,
    /// Whether it takes part. It does not until `idmint migrate` has paired it with the store.
    paired: bool,
    up: bool,
    /// Why it is down.
    error: Option<String>,
    /// Whether this node has yet to make sure that each side has all that the other has.
    repairing: bool,
}

#[derive(Debug, Serialize, ToSchema)]
struct LaneStatus {
    url: String,
    offset: i64,
    stride: i64,
    up: bool,
    last_error: Option<String>,
    rewinds: i64,
    /// Null unless the settings name one.
    witness: Option<WitnessStatus>,
}

#[derive(Debug, Serialize, ToSchema)]
struct LeaseStatus {
    layout: String,
    worker: Option<i64>,
    until: Option<String>,
    seconds_left: Option<f64>,
    error: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
struct SequencesStatus {
    url: Option<String>,
    lease_seconds_left: Option<f64>,
    keys: usize,
    tags: Vec<SequenceStatus>,
}

#[derive(Debug, Serialize, ToSchema)]
struct SequenceStatus {
    name: String,
    sections: usize,
    owned: usize,
    owners: Vec<OwnerStatus>,
}

#[derive(Debug, Serialize, ToSchema)]
struct OwnerStatus {
    /// Null for the sections that nobody is known to own.
    url: Option<String>,
    sections: usize,
}

#[derive(Debug, Serialize, ToSchema)]
struct TagStatus {
    name: String,
    /// The ID that the next caller gets.
    next_id: Option<String>,
    /// The IDs left in the current segment, and those in the segments behind it.
    current: u64,
    next: u64,
    ids_per_second: f64,
    /// Null while nobody asks.
    seconds_left: Option<f64>,
    fallback: bool,
}

/// This visits every tag, and lists at most `max_tags` of each kind from `among`.
pub(crate) fn status(node: &Node, token: TokenStatus, among: &Patterns, max_tags: usize) -> Status {
    let wall_ms = node.clock.wall_ms();
    let served = node.catalog.tags().filter(|tag| among.has(&tag.name));
    let mut tags: Vec<_> = served.filter_map(|one| tag(&one, wall_ms)).collect();
    let time_left = |tag: &TagStatus| tag.seconds_left.unwrap_or(f64::INFINITY);
    tags.sort_by(|a, b| f64::total_cmp(&time_left(a), &time_left(b)).then(a.name.cmp(&b.name)));
    let more_tags = tags.len().saturating_sub(max_tags);
    tags.truncate(max_tags);
    let now_ms = node.clock.now_ms();
    let mut sequences = node.sequences.all();
    sequences.retain(|tag| among.has(&tag.name));
    let keys = sequences.iter().map(|tag| tag.keys()).sum();
    sequences.truncate(max_tags);
    let are_owned = !super::have_sequences_stopped(node);
    let layouts = node.generators.iter().map(|g| g.setup.layout.name.clone());
    Status {
        node: node.token.clone(),
        version: env!("CARGO_PKG_VERSION"),
        token,
        store: store(node),
        lanes: node.lanes.iter().filter_map(|each| lane(each)).collect(),
        layouts: layouts.collect(),
        leases: node.generators.in_use().map(|g| lease(g, now_ms)).collect(),
        sequences: SequencesStatus {
            url: node.sequences.url.get().cloned(),
            lease_seconds_left: node.sequences.lease_left_ms().map(seconds),
            keys,
            tags: sequences
                .iter()
                .map(|tag| sequence(tag, are_owned))
                .collect(),
        },
        tags,
        more_tags,
    }
}

fn store(node: &Node) -> StoreStatus {
    let first = &node.lanes.first;
    let id = node.lanes.store_id();
    let rewinds = first.guard.rewinds();
    StoreStatus {
        id: id.map(String::from),
        url: first.location.to_string(),
        up: (id.is_some() && !first.health.is_down()) || first.waits_for_witness(),
        last_error: first.health.last_error().map(|error| error.to_string()),
        clock_lead_ms: node.clock.store_ms() - node.clock.now_ms(),
        rewinds: rewinds.count,
        last_rewind: text::rfc3339(rewinds.ended_ms).filter(|_| rewinds.ended_ms > 0),
        witness: witness(first),
    }
}

/// `None` for a store that is no lane.
fn lane(lane: &Lane) -> Option<LaneStatus> {
    Some(LaneStatus {
        offset: lane.offset()?,
        url: lane.location.to_string(),
        stride: lane.share.stride,
        up: lane.is_store_up(),
        last_error: lane.health.last_error().map(|error| error.to_string()),
        rewinds: lane.guard.rewinds().count,
        witness: witness(lane),
    })
}

fn witness(lane: &Lane) -> Option<WitnessStatus> {
    let pair = lane.pair.as_ref()?;
    let error = pair.witness.fault().map(|error| error.to_string());
    Some(WitnessStatus {
        url: pair.witness.location.to_string(),
        paired: pair.is_paired(),
        up: error.is_none(),
        error,
        repairing: pair.is_repairing(),
    })
}

fn lease(generator: &Generator, now_ms: i64) -> LeaseStatus {
    let held = generator.held();
    LeaseStatus {
        layout: generator.setup.layout.name.clone(),
        worker: held.map(|held| held.worker),
        until: held.and_then(|held| text::rfc3339(held.until_ms)),
        seconds_left: held.map(|held| seconds((held.until_ms - now_ms).max(0))),
        error: generator.failure().map(|error| error.to_string()),
    }
}

fn sequence(tag: &Sequence, are_owned: bool) -> SequenceStatus {
    let mut sections_by_owner = BTreeMap::new();
    for url in tag.owner_urls(&tag.routes.load()) {
        *sections_by_owner
            .entry(url.filter(|_| are_owned))
            .or_default() += 1;
    }
    let owner = |(url, sections)| OwnerStatus { url, sections };
    SequenceStatus {
        name: tag.name.to_string(),
        sections: tag.section_count(),
        owned: if are_owned { tag.owned_count() } else { 0 },
        owners: sections_by_owner.into_iter().map(owner).collect(),
    }
}

/// `None` unless it is a segment tag that this node serves.
fn tag(tag: &ServedTag, now_ms: i64) -> Option<TagStatus> {
    if tag.mode() != Some(Mode::Segment) {
        return None;
    }
    let level = tag.level(now_ms);
    let current = level.map_or(Run::EMPTY, |level| level.current);
    Some(TagStatus {
        name: tag.name.to_string(),
        next_id: current.ids().next().map(|id| id.to_string()),
        current: current.count,
        next: level.map_or(0, |level| level.next),
        ids_per_second: level.map_or(0.0, |level| rounded(level.per_second)),
        seconds_left: level.and_then(|level| level.seconds_left()).map(rounded),
        fallback: matches!(tag.serving, Serving::Segment(_, Some(_))),
    })
}
