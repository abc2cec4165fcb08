//! Reading counters from a store, and applying their plans to it.

use std::collections::BTreeMap;

use super::{
    Counter, Known, Margin, PeriodCounter, Raise, Reservation, Skip, SkipPlan, Storage, calendar,
};
use crate::clock::Clock;
use crate::lane::Grants;
use crate::number::Period;
use crate::store::{OwedSkips, Retry, Store, StoreResult, TagRow};
use crate::tag::{self, Definition};

/// Before every period.
pub(super) const BEGINNING: Period = 0;
const TAGS_PER_READ: usize = 500;

/// The counter in `row`, with its periods from `first_period` on. Returns `None` for a snowflake tag.
pub(super) async fn read(
    store: &dyn Store,
    row: TagRow,
    tag: Definition,
    first_period: Option<Period>,
) -> StoreResult<Option<Counter>> {
    let periods = match first_period {
        Some(period) => store.periods(&[&row.name], period).await?,
        None => Vec::new(),
    };
    Ok(Counter::of(row, tag, periods))
}

async fn write(store: &dyn Store, name: &str, raises: &[Raise]) -> StoreResult<()> {
    for raise in raises {
        match raise {
            Raise::Adopt => tag::adopt(store, name).await?,
            Raise::InsertLeaf(leaf) => tag::write_back_leaves(store, &[(name, leaf)]).await?,
            Raise::MaxId(to) => {
                // Only Leaf nodes depend on `max_id`, and one that is stuck may have it locked.
                // `High` follows, and fails if the whole store refuses.
                if let Err(error) = store.raise_max_id(name, *to).await {
                    tracing::warn!(tag = name, %error, "cannot raise max_id");
                }
            }
            Raise::High(to) => store.raise_high(name, *to).await?,
            Raise::Ceilings(to) => store.raise_ceilings(name, *to).await?,
            Raise::Period(row) => store.raise_period(row).await?,
        }
    }
    Ok(())
}

impl Reservation<'_> {
    /// Returns whether the range is now this node's.
    pub(super) async fn write(self, grants: &Grants<'_>) -> StoreResult<bool> {
        match self {
            Self::Leaf { seen, end } => grants.reserve_leaf(seen, end).await,
            Self::Own { seen, end } => grants.reserve_own(seen, end).await,
            Self::Period { seen, from, to } => grants.reserve_period(seen, &from, &to).await,
        }
    }
}

/// For each tag that has periods, the present period and its next value. The others get `None`.
pub(crate) async fn present_values(
    store: &dyn Store,
    tags: &[(&str, &Definition)],
    now_ms: i64,
) -> StoreResult<Vec<Option<(Period, i64)>>> {
    let mut places_by_period = BTreeMap::<Period, Vec<usize>>::new();
    for (place, (_, tag)) in tags.iter().enumerate() {
        if let Some(calendar) = calendar(tag) {
            let places = places_by_period.entry(calendar.period_at(now_ms));
            places.or_default().push(place);
        }
    }
    let mut values = vec![None; tags.len()];
    for (period, places) in places_by_period {
        for places in places.chunks(TAGS_PER_READ) {
            let names: Vec<_> = places.iter().map(|&place| tags[place].0).collect();
            let rows = store.periods(&names, period).await?;
            for &place in places {
                let (name, tag) = tags[place];
                let next = PeriodCounter::among(&rows, name, period).next(tag.floors().of(period));
                values[place] = Some((period, next));
            }
        }
    }
    Ok(values)
}

/// Plans a skip, and writes nothing. Returns `None` for a snowflake tag.
pub(crate) async fn plan_skip(
    store: &dyn Store,
    row: TagRow,
    tag: Definition,
    skip: Skip,
    clock: &Clock,
) -> StoreResult<Option<SkipPlan>> {
    let now = clock.clocks();
    let first_period = calendar(&tag).and_then(|c| skip.near_periods(c, now).pop_first());
    let first_period = first_period.or(tag.options.exact.then_some(BEGINNING));
    let counter = read(store, row, tag, first_period).await?;
    Ok(counter.map(|counter| counter.plan_skip(skip, now)))
}

impl SkipPlan {
    /// Writes the plan. It tries again by itself, because its caller could only start the whole skip
    /// again, which would add another gap to every other tag.
    pub async fn write(&self, store: &dyn Store) -> StoreResult<()> {
        let mut retry = Retry::default();
        while let Err(error) = write(store, &self.outcome.name, &self.raises).await {
            retry.pause().await.map_err(|_| error)?;
        }
        Ok(())
    }
}

async fn skip_after_rewind(
    store: &dyn Store,
    row: TagRow,
    tag: Definition,
    gap: u64,
    clock: &Clock,
) -> StoreResult<()> {
    match plan_skip(store, row, tag, Skip::after_rewind(gap), clock).await? {
        Some(plan) => plan.write(store).await,
        None => Ok(()),
    }
}

/// Records that a tag which this release does not understand is owed a skip by `gap`.
pub(crate) async fn owe_skip(store: &dyn Store, name: &str, gap: u64) -> StoreResult<()> {
    let skips = store.read_tag(name).await?.skips;
    let owed = skips.owed.saturating_add_unsigned(gap);
    store.raise_skips(name, OwedSkips { owed, ..skips }).await
}

/// Reads a tag's rows. If an earlier release has left a skip to this one, it makes that skip first.
///
/// Whoever takes a range, or copies a counter, must read the tag through this. The exception is
/// `warm`, which leaves out each tag that is owed a skip.
pub(crate) async fn read_tag_after_skips(
    store: &dyn Store,
    name: &str,
    clock: &Clock,
) -> StoreResult<TagRow> {
    let read = store.read_tag(name).await?;
    let OwedSkips { owed, made } = read.skips;
    if owed <= made {
        return Ok(read.row);
    }
    let Ok(tag) = Definition::of(name, read.row.companion.as_ref()) else {
        return Ok(read.row);
    };
    let gap = owed.abs_diff(made);
    skip_after_rewind(store, read.row, tag, gap, clock).await?;
    let settled = OwedSkips { owed, made: owed };
    store.raise_skips(name, settled).await?;
    tracing::warn!(tag = name, gap, "made the skip that an older node had left");
    Ok(store.read_tag(name).await?.row)
}

async fn read_known(store: &dyn Store, row: TagRow, known: &Known) -> StoreResult<Option<Counter>> {
    let first_period = known.given.periods.first().map(|(period, _)| *period);
    read(store, row, known.tag.clone(), first_period).await
}

/// Whether the store, which has `row`, may offer again what this node has been given.
pub(crate) async fn is_behind(store: &dyn Store, row: &TagRow, known: &Known) -> StoreResult<bool> {
    let counter = read_known(store, row.clone(), known).await?;
    Ok(counter.is_some_and(|counter| counter.is_behind(&known.given)))
}

/// Raises the stored counter above what this node has been given.
pub(crate) async fn write_back(
    store: &dyn Store,
    name: &str,
    known: &Known,
    margin: Margin,
) -> StoreResult<()> {
    let row = store.read_tag(name).await?.row;
    match read_known(store, row, known).await? {
        Some(counter) => write(store, name, &counter.plan_write_back(known, margin)).await,
        None => Ok(()),
    }
}

/// Raises the counter in another lane to the one in the first, which has `row`.
///
/// The other lane must have a companion for the tag. `gap` is 0 unless that lane has lost writes.
pub(crate) async fn copy(
    first: &dyn Store,
    other: &dyn Store,
    row: &TagRow,
    tag: Definition,
    gap: u64,
    clock: &Clock,
) -> StoreResult<()> {
    let name = &row.name;
    let first_period = calendar(&tag).map(|_| BEGINNING);
    let Some(counter) = read(first, row.clone(), tag, first_period).await? else {
        return Ok(());
    };
    let copied_periods = match counter.storage {
        Storage::Periods => other.periods(&[name], BEGINNING).await?,
        _ => Vec::new(),
    };
    write(other, name, &counter.plan_copy(&copied_periods, gap)).await?;
    if gap == 0 {
        return Ok(());
    }
    let copy = other.read_tag(name).await?.row.companion;
    let Some(copy) = copy.filter(|copy| counter.is_news_to(copy)) else {
        return Ok(());
    };
    // Skip from the higher of the two lanes' counters, and by the first lane's definition.
    let mut row = counter.row;
    if let Some(companion) = &mut row.companion {
        companion.high = companion.high.max(copy.high);
    }
    skip_after_rewind(other, row, counter.tag, gap, clock).await
}
