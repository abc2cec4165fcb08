//! A node's metrics, read from memory at each scrape. `docs/monitoring.md` lists them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::seconds;
use crate::catalog::ServedTag;
use crate::lane::Lane;
use crate::node::Node;
use crate::witness::Pair;

/// No registered name has a slash, so these cannot be mistaken for tags.
const OTHER: &str = "/other";
const UNTAGGED: &str = "/snowflake";

type Labels = Vec<(&'static str, String)>;

/// What one scrape leaves for the next.
#[derive(Default)]
pub(crate) struct Metrics {
    /// The tags with series of their own. A tag never leaves, and none joins once one has had to
    /// stay out. So the total of the others only rises, as a counter must.
    named: Mutex<HashSet<Arc<str>>>,
}

/// The figures of one tag, or the sum and the worst of several.
#[derive(Default)]
struct Series {
    issued: u64,
    seconds_left: Option<f64>,
    used: Option<f64>,
}

impl Series {
    fn add(&mut self, tag: &ServedTag, node: &Node, now_ms: i64) {
        self.issued += tag.issued.load(Relaxed);
        if let Some(left) = tag.level(now_ms).and_then(|level| level.seconds_left()) {
            self.seconds_left = Some(left.min(self.seconds_left.unwrap_or(left)));
        }
        if tag.has_counter() {
            let by_all = node.admin.forecasts.lock().get(&tag.name).map(|it| it.used);
            let used = tag
                .used(tag.known_counter(now_ms))
                .max(by_all.unwrap_or(0.0));
            self.used = Some(used.max(self.used.unwrap_or(used)));
        }
    }
}

/// Adds a family of gauges that have these values.
pub(crate) fn gauges<V>(to: &mut Registry, name: &str, help: &str, values: V)
where
    V: IntoIterator<Item = (Labels, f64)>,
{
    let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
    for (labels, value) in values {
        family.get_or_create(&labels).set(value);
    }
    to.register(name, help, family);
}

/// Adds a family of counters that have these values.
pub(crate) fn counters<V>(to: &mut Registry, name: &str, help: &str, values: V)
where
    V: IntoIterator<Item = (Labels, u64)>,
{
    let family = Family::<Labels, Counter>::default();
    for (labels, value) in values {
        family.get_or_create(&labels).inc_by(value);
    }
    to.register(name, help, family);
}

fn label(name: &'static str, value: impl ToString) -> Labels {
    vec![(name, value.to_string())]
}

impl Metrics {
    /// This visits every tag.
    pub fn read(&self, node: &Node) -> Registry {
        let mut registry = Registry::with_prefix("idmint");
        tag_metrics(node, &self.series(node), &mut registry);
        forecast_metrics(node, &mut registry);
        store_metrics(node, &mut registry);
        witness_metrics(node, &mut registry);
        lease_metrics(node, &mut registry);
        let version = label("version", env!("CARGO_PKG_VERSION"));
        gauges(&mut registry, "build_info", "The release", [(version, 1.0)]);
        registry
    }

    fn series(&self, node: &Node) -> BTreeMap<Arc<str>, Series> {
        let most = node.config.server.metrics_tags;
        let mut named = self.named.lock();
        if named.len() < most {
            name_the_busiest(node, &mut named, most);
        }
        let mut series = BTreeMap::<_, Series>::new();
        let mut others = Series::default();
        let now_ms = node.clock.wall_ms();
        for tag in node.catalog.tags() {
            if named.contains(&tag.name) {
                let own = series.entry(tag.name.clone()).or_default();
                own.add(&tag, node, now_ms);
            } else {
                others.add(&tag, node, now_ms);
            }
        }
        // While there is room, a tag that has issued since it was looked at is named next time.
        if named.len() < most {
            others.issued = 0;
        }
        let untagged = Series {
            issued: node.issuer.untagged_ids.load(Relaxed),
            ..Series::default()
        };
        series.extend([(OTHER.into(), others), (UNTAGGED.into(), untagged)]);
        series
    }
}

/// Adds the tags that have issued the most to `named`, until that has `most`.
fn name_the_busiest(node: &Node, named: &mut HashSet<Arc<str>>, most: usize) {
    let mut waiting = Vec::new();
    for tag in node.catalog.tags() {
        let issued = tag.issued.load(Relaxed);
        if issued > 0 && !tag.name.starts_with('/') && !named.contains(&tag.name) {
            waiting.push((issued, tag.name.clone()));
        }
    }
    waiting.sort_unstable();
    let busiest = waiting.into_iter().rev().take(most - named.len());
    named.extend(busiest.map(|(_, name)| name));
}

fn tag_metrics(node: &Node, series: &BTreeMap<Arc<str>, Series>, to: &mut Registry) {
    let tags = || series.iter().map(|(name, one)| (label("tag", name), one));
    let issued = tags().map(|(tag, series)| (tag, series.issued));
    counters(to, "ids_issued", "IDs that this node has issued", issued);

    let help = "How long the buffer lasts at the current rate";
    let left = tags().filter_map(|(tag, series)| Some((tag, series.seconds_left?)));
    gauges(to, "buffer_seconds_left", help, left);

    let help = "The share of the tag's IDs that is not reserved yet";
    let headroom = tags().filter_map(|(tag, series)| Some((tag, 1.0 - series.used?)));
    gauges(to, "headroom_ratio", help, headroom);

    let help = "Snowflakes that stood in for segment IDs";
    let fallbacks = node.issuer.fallback_ids.load(Relaxed);
    counters(to, "fallback_ids", help, [(Labels::new(), fallbacks)]);
}

/// The tags that end soonest have series of their own, whichever nodes serve them.
fn forecast_metrics(node: &Node, to: &mut Registry) {
    let now_ms = node.clock.store_ms();
    let mut tags = Vec::new();
    for (name, forecast) in node.admin.forecasts.lock().iter() {
        let ids_left: u64 = forecast.ids_left.parse().unwrap_or(0);
        let left_ms = forecast.runs_out_ms.map(|end_ms| (end_ms - now_ms).max(0));
        tags.push((left_ms.unwrap_or(i64::MAX), ids_left, name.clone(), left_ms));
    }
    tags.sort_unstable();
    // The worst of the rest stands for them all.
    let most = node.config.server.metrics_tags;
    tags.truncate(most + 1);
    if let Some((_, _, name, _)) = tags.get_mut(most) {
        *name = OTHER.into();
    }
    let ids = tags
        .iter()
        .map(|(_, ids_left, name, _)| (label("tag", name), *ids_left as f64));
    gauges(
        to,
        "tag_ids_left",
        "The IDs up to the tag's limit that no node has reserved",
        ids,
    );
    let times = tags
        .iter()
        .filter_map(|(_, _, name, left_ms)| Some((label("tag", name), seconds((*left_ms)?))));
    gauges(
        to,
        "tag_seconds_left",
        "The time until the tag runs out, at the use of all nodes",
        times,
    );
}

fn store_metrics(node: &Node, to: &mut Registry) {
    let labels = |lane: &Lane| label("lane", lane.share.offset);
    let lanes = || node.lanes.iter().map(|lane| (labels(lane), lane));
    let up = lanes().map(|(labels, lane)| (labels, f64::from(lane.is_store_up())));
    let help = "Whether the store can give this node ranges";
    gauges(to, "store_up", help, up);

    let help = "Times that the store may have lost writes";
    let known = lanes().filter(|(_, lane)| lane.guard.has_read_history());
    let rewinds = known.map(|(labels, lane)| (labels, lane.guard.rewinds().count.unsigned_abs()));
    counters(to, "rewinds", help, rewinds);

    let help = "This node's wall clock minus the store's";
    let skew = seconds(node.clock.skew_ms());
    gauges(to, "clock_skew_seconds", help, [(Labels::new(), skew)]);

    let reserving = &node.reserving;
    let help = "The time to reserve a segment";
    to.register("refill_duration_seconds", help, reserving.refills.clone());
    let help = "Attempts at a segment that failed";
    to.register("refill_failures", help, reserving.failed_refills.clone());
    let help = "The waits of callers who found a buffer empty";
    to.register("wait_duration_seconds", help, reserving.waits.clone());
}

fn witness_metrics(node: &Node, to: &mut Registry) {
    let mut pairs = Vec::new();
    let mut mends = Vec::new();
    for lane in node.lanes.iter() {
        let Some(pair) = &lane.pair else { continue };
        let labels = label("lane", lane.share.offset);
        for side in pair.sides() {
            mends.push((
                [labels.clone(), label("side", side.name())].concat(),
                side.mends(),
            ));
        }
        pairs.push((labels, pair));
    }
    let mut flags = |name, help, read: fn(&Pair) -> bool| {
        let values = pairs
            .iter()
            .map(|(labels, pair)| (labels.clone(), f64::from(read(pair))));
        gauges(to, name, help, values);
    };
    flags(
        "witness_up",
        "Whether the witness answers this node",
        |pair| pair.witness.fault().is_none(),
    );
    flags(
        "witness_paired",
        "Whether the witness takes part",
        Pair::is_paired,
    );
    flags(
        "witness_repairing",
        "Whether this node is repairing the two sides",
        Pair::is_repairing,
    );
    counters(
        to,
        "witness_repairs",
        "Writes that brought a side up to the other",
        mends,
    );
}

fn lease_metrics(node: &Node, to: &mut Registry) {
    let now_ms = node.clock.now_ms();
    let until = |until_ms: i64| seconds((until_ms - now_ms).max(0));
    let mut leases = Vec::new();
    let mut ends = Vec::new();
    for generator in node.generators.in_use() {
        let layout = &generator.setup.layout;
        let left = generator.held().map_or(0.0, |held| until(held.until_ms));
        leases.push((label("layout", &layout.name), left));
        ends.push((label("layout", &layout.name), until(layout.end_ms())));
    }
    let help = "How long snowflakes would outlast the store";
    gauges(to, "worker_lease_seconds_left", help, leases);
    let help = "The time until the layout's last tick";
    gauges(to, "layout_seconds_left", help, ends);

    let help = "How long sequences would outlast the store";
    let has_sequences = !node.sequences.all().is_empty();
    let left = seconds(node.sequences.lease_left_ms().unwrap_or(0));
    let lease = has_sequences.then_some((Labels::new(), left));
    gauges(to, "section_lease_seconds_left", help, lease);
    let keys = [(
        Labels::new(),
        (node.sequences.keys() + node.ledger.keys()) as f64,
    )];
    gauges(to, "sequence_keys", "The keys of sequences in memory", keys);
}
