//! A page of tags for the console: from memory, and with the stored counters if the store gives them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use super::rounded;
use crate::admin::{Forecast, View};
use crate::catalog::{ServedTag, Serving};
use crate::node::Node;
use crate::tag::{self, Definition, Mode, Patterns};
use crate::{ErrorKind, Result, text};

/// A page is asked for every few seconds, so it does not wait long for a slow store.
const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Search {
    /// A part of the name or the description, in any letter case.
    pub text: String,
    pub among: Patterns,
    pub offset: usize,
    pub limit: usize,
    pub with_retired: bool,
}

/// How many tags match a search, and those of its page.
pub(crate) struct Found {
    total: usize,
    page: Vec<Arc<ServedTag>>,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Overview {
    /// How many tags match, on all pages.
    total: usize,
    /// Whether the counters are the store's. Otherwise each is the highest that this node knows.
    stored: bool,
    tags: Vec<TagOverview>,
}

#[derive(Debug, Serialize, ToSchema)]
struct TagOverview {
    name: String,
    mode: String,
    description: String,
    retired: bool,
    /// Whether it is an exact sequence.
    exact: bool,
    /// Why this node cannot serve a tag that is not retired.
    error: Option<String>,
    /// The code of the error that this node's callers of the tag would get just now.
    refuses: Option<&'static str>,
    /// While the store is down, it is the last that this node made.
    forecast: Option<Forecast>,
    counter: Option<String>,
    limit: Option<String>,
    /// Set if the counter starts again in each such period.
    reset: Option<String>,
    format: Option<String>,
    /// The share of the IDs up to `limit` that is used or, for a snowflake tag, of its layout's time.
    used: Option<f64>,
    /// When a snowflake tag's layout runs out.
    ends: Option<String>,
    /// The IDs that this node has issued since it started.
    issued: u64,
    /// Null unless it is a segment tag that this node has used.
    buffer: Option<BufferOverview>,
}

#[derive(Debug, Serialize, ToSchema)]
struct BufferOverview {
    /// The ID that this node's next caller gets.
    next_id: Option<String>,
    current: u64,
    current_size: u64,
    next: u64,
    ids_per_second: f64,
    seconds_left: Option<f64>,
}

/// The outcome of a call to the store, if it succeeds soon.
async fn briefly<T>(node: &Node, call: impl Future<Output = Result<T>>) -> Option<T> {
    let first = &node.lanes.first;
    let outcome = node.waits.within(PATIENCE, first, "the call", call).await;
    outcome.flatten().ok()
}

/// Looks for a tag of exactly this name, which may have come by SQL since this node started.
pub(crate) async fn discover(node: &Node, name: &str) {
    let look_up = node.catalog.with_tag(name, |_| async { Ok(()) });
    briefly(node, look_up).await;
}

/// This visits every tag.
pub(crate) fn search(node: &Node, search: &Search) -> Found {
    let wanted = tag::fold(&search.text);
    // An exact match comes first, then the other names, and then the descriptions.
    let rank = |tag: &ServedTag| {
        if wanted.is_empty() {
            return Some(0);
        }
        let name = tag::fold(&tag.name);
        let description = tag.companion.as_ref().map_or("", |row| &row.description);
        [name == wanted, name.contains(&wanted)]
            .into_iter()
            .chain(std::iter::once_with(|| {
                tag::fold(description).contains(&wanted)
            }))
            .position(|is_match| is_match)
    };
    let mut tags: Vec<_> = node
        .catalog
        .tags()
        .filter(|tag| search.among.has(&tag.name) && (search.with_retired || !tag.is_retired()))
        .filter_map(|tag| Some((rank(&tag)?, tag)))
        .collect();
    let total = tags.len();
    let end = search.offset + search.limit;
    let order = |a: &(usize, Arc<ServedTag>), b: &(usize, Arc<ServedTag>)| {
        (a.0, &a.1.name).cmp(&(b.0, &b.1.name))
    };
    if end < total {
        tags.select_nth_unstable_by(end, order);
        tags.truncate(end);
    }
    tags.sort_unstable_by(order);
    let page = tags
        .into_iter()
        .skip(search.offset)
        .map(|(_, tag)| tag)
        .collect();
    Found { total, page }
}

/// The page that a search has found.
pub(crate) async fn overview(node: &Node, found: Found) -> Overview {
    let names = found.page.iter().map(|tag| tag.name.clone()).collect();
    let views = briefly(node, node.admin.find_tags(names)).await;
    let show = |tag: &Arc<ServedTag>| {
        let stored = views.iter().flatten().find(|view| *view.name == *tag.name);
        let remembered = || View {
            forecast: node.admin.forecasts.lock().get(&tag.name).cloned(),
            ..remembered(tag, node.clock.wall_ms())
        };
        show(node, tag, stored.cloned().unwrap_or_else(remembered))
    };
    Overview {
        total: found.total,
        stored: views.is_some(),
        tags: found.page.iter().map(show).collect(),
    }
}

fn show(node: &Node, tag: &ServedTag, view: View) -> TagOverview {
    let layout = tag.generator().map(|generator| &generator.setup.layout);
    TagOverview {
        error: match &tag.serving {
            Serving::Refused(error) if !tag.is_retired() => Some(error.to_string()),
            _ => None,
        },
        refuses: refusal(node, tag, &view).map(ErrorKind::code),
        used: match (layout, &view.forecast) {
            (Some(layout), _) => Some(layout.used(node.clock.now_ms())),
            // A forecast knows of the other lanes, but may be older than the counter.
            (None, forecast) => view.counter_value().map(|counter| {
                tag.used(counter)
                    .max(forecast.as_ref().map_or(0.0, |it| it.used))
            }),
        },
        ends: layout.and_then(|layout| text::rfc3339(layout.end_ms())),
        issued: tag.issued.load(Relaxed),
        buffer: tag.level(node.clock.wall_ms()).map(|level| BufferOverview {
            next_id: level.current.ids().next().map(|id| id.to_string()),
            current: level.current.count,
            current_size: level.current_size,
            next: level.next,
            ids_per_second: rounded(level.per_second),
            seconds_left: level.seconds_left().map(rounded),
        }),
        forecast: view.forecast,
        name: view.name,
        mode: view.mode,
        description: view.description,
        retired: view.retired,
        exact: view.exact,
        counter: view.counter,
        limit: view.limit,
        reset: view.reset,
        format: view.format,
    }
}

/// Why a caller who asked for one ID now would get none.
fn refusal(node: &Node, tag: &ServedTag, view: &View) -> Option<ErrorKind> {
    let level = tag.level(node.clock.wall_ms());
    let is_empty = level.is_none_or(|level| level.current.count + level.next == 0);
    let is_cut_off = node.lanes.usable().next().is_none();
    match (&tag.serving, tag.generator()) {
        (Serving::Refused(error), _) => (!tag.is_retired()).then(|| error.kind()),
        (Serving::Sequence(_), _) => {
            super::have_sequences_stopped(node).then_some(ErrorKind::StoreUnavailable)
        }
        (Serving::Exact, _) => node
            .lanes
            .first
            .health
            .is_down()
            .then_some(ErrorKind::StoreUnavailable),
        (_, Some(generator)) if generator.held().is_some() => None,
        (_, Some(generator)) => generator.failure().map(|error| error.kind()),
        _ if !is_empty => None,
        _ if view.counter_value() > Some(tag.limit()) => Some(ErrorKind::Exhausted),
        (Serving::Segment(_, Some(fallback)), _) if fallback.generator.held().is_some() => None,
        _ => is_cut_off.then_some(ErrorKind::StoreUnavailable),
    }
}

/// The tag as this node knows it, without the store.
fn remembered(tag: &ServedTag, now_ms: i64) -> View {
    let row = tag.row();
    let Ok(definition) = Definition::of(&row.name, row.companion.as_ref()) else {
        return View::of(&row).unwrap_or_default();
    };
    // Of a row that came by SQL, a node knows no counter before its first reservation.
    let is_known = row.companion.is_some() || tag.given().own.highest > 0;
    let counts = definition.mode != Mode::Snowflake && !definition.options.exact && is_known;
    View {
        counter: counts.then(|| tag.known_counter(now_ms).to_string()),
        ..View::defined(&row, &definition)
    }
}
