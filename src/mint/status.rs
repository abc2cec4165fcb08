//! What a node knows from memory, which it can tell during an outage too.

use serde::Serialize;

use super::Node;
use super::entry::{Entry, Serving};
use crate::segment::Level;
use crate::text;

#[derive(Debug, Serialize)]
pub(crate) struct Status {
    node: String,
    version: &'static str,
    store: StoreStatus,
    /// Empty, unless there are `[[lanes]]`.
    lanes: Vec<LaneStatus>,
    leases: Vec<LeaseStatus>,
    sequences: SequencesStatus,
    /// The live segment tags, emptiest first. Those that nobody asks for come last.
    tags: Vec<TagStatus>,
    /// How many more there are than the limit let in.
    more_tags: usize,
}

#[derive(Debug, Serialize)]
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
}

#[derive(Debug, Serialize)]
struct LaneStatus {
    url: String,
    offset: i64,
    stride: i64,
    up: bool,
    last_error: Option<String>,
    rewinds: i64,
}

#[derive(Debug, Serialize)]
struct LeaseStatus {
    layout: String,
    worker: Option<i64>,
    until: Option<String>,
    seconds_left: Option<f64>,
    error: Option<String>,
}

#[derive(Debug, Serialize)]
struct SequencesStatus {
    url: Option<String>,
    lease_seconds_left: Option<f64>,
    keys: usize,
    tags: Vec<SequenceStatus>,
}

#[derive(Debug, Serialize)]
struct SequenceStatus {
    name: String,
    sections: usize,
    owned: usize,
}

#[derive(Debug, Serialize)]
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

impl Node {
    pub fn status(&self, max_tags: usize) -> Status {
        let mut tags: Vec<_> = self.catalog.entries().filter_map(|e| tag(&e)).collect();
        let time_left = |tag: &TagStatus| tag.seconds_left.unwrap_or(f64::INFINITY);
        tags.sort_by(|a, b| {
            time_left(a)
                .total_cmp(&time_left(b))
                .then(a.name.cmp(&b.name))
        });
        let more_tags = tags.len().saturating_sub(max_tags);
        tags.truncate(max_tags);
        let (now_ms, (rewinds, ended_ms)) = (self.clock.now_ms(), self.witness.rewinds());
        let leases = self.generators.iter().filter_map(|generator| {
            let (held, failure) = (generator.held(), generator.failure());
            (held.is_some() || failure.is_some()).then(|| LeaseStatus {
                layout: generator.setup.layout.name.clone(),
                worker: held.map(|(worker, _)| worker),
                until: held.and_then(|(_, until_ms)| text::rfc3339(until_ms)),
                seconds_left: held.map(|(_, until_ms)| (until_ms - now_ms).max(0) as f64 / 1e3),
                error: failure.map(|error| error.to_string()),
            })
        });
        Status {
            node: self.token.clone(),
            version: env!("CARGO_PKG_VERSION"),
            store: StoreStatus {
                id: self.store_id.get().cloned(),
                url: self.location.to_string(),
                up: self.store_id.get().is_some() && self.health.outage().is_none(),
                last_error: self.health.last_error().map(|error| error.to_string()),
                rewinds,
                last_rewind: text::rfc3339(ended_ms).filter(|_| ended_ms > 0),
                clock_lead_ms: self.clock.store_ms() - now_ms,
            },
            lanes: self
                .lanes
                .iter()
                .filter(|lane| lane.share.stride > 1)
                .map(|lane| LaneStatus {
                    url: lane.location.to_string(),
                    offset: lane.share.offset,
                    stride: lane.share.stride,
                    up: lane.witness.row.get().is_some() && lane.health.outage().is_none(),
                    last_error: lane.health.last_error().map(|error| error.to_string()),
                    rewinds: lane.witness.rewinds().0,
                })
                .collect(),
            leases: leases.collect(),
            sequences: SequencesStatus {
                url: self.sequences.url.get().cloned(),
                lease_seconds_left: self.sequences.lease_left_ms().map(|ms| ms as f64 / 1e3),
                keys: self.sequences.keys(),
                tags: self
                    .sequences
                    .all()
                    .iter()
                    .take(max_tags)
                    .map(|tag| {
                        let (sections, owned) = tag.shares();
                        SequenceStatus {
                            name: tag.name.to_string(),
                            sections,
                            owned,
                        }
                    })
                    .collect(),
            },
            tags,
            more_tags,
        }
    }
}

fn tag(entry: &Entry) -> Option<TagStatus> {
    let Serving::Segment(buffer, fallback) = &entry.serving else {
        return None;
    };
    let (used, level) = buffer
        .level()
        .map_or((false, Level::EMPTY), |level| (true, level));
    let held = (level.current.count + level.next) as f64;
    let rounded = |number: f64| (number * 1e3).round() / 1e3;
    let seconds_left = if used && held == 0.0 {
        0.0
    } else {
        held / level.per_second
    };
    Some(TagStatus {
        name: entry.name.to_string(),
        next_id: level.current.ids().next().map(|id| id.to_string()),
        current: level.current.count,
        next: level.next,
        ids_per_second: rounded(level.per_second),
        seconds_left: seconds_left.is_finite().then(|| rounded(seconds_left)),
        fallback: fallback.is_some(),
    })
}
