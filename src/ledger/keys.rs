//! What operators do to the keys of an exact sequence: reading, listing and raising them.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::heads::Head;
use super::{Ledger, Terms};
use crate::store::{Retry, Series};
use crate::text::quoted;
use crate::{ErrorKind, Result};

const SERIES_PER_INSERT: usize = 200;

/// Where one key stands in one period.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub(crate) struct KeyState {
    pub key: String,
    /// Null for a tag without `reset`.
    pub period: Option<String>,
    /// The last value that was given or skipped. Null if there is none.
    pub last: Option<String>,
    /// The value that it gives next. Null if it has reached the limit.
    pub next: Option<String>,
}

/// That a key gives nothing below `to`, in the period of `date` or else in the present one.
#[derive(Debug, Clone)]
pub(crate) struct Raise {
    pub key: String,
    pub to: i64,
    pub date: Option<Date>,
}

impl Terms {
    fn state(&self, series: &Series, head: Head) -> KeyState {
        let next = self.next(series, head);
        KeyState {
            key: series.key.clone(),
            period: self.show(series),
            last: (head.last > 0).then(|| head.last.to_string()),
            next: (next <= self.tag.options.limit()).then(|| next.to_string()),
        }
    }

    /// Operators may name any date, so that past periods can move in too.
    fn series_on(&self, key: &str, date: Option<Date>, now_ms: i64) -> Result<Series> {
        self.series(key, self.local(date, now_ms)?)
    }
}

impl Ledger {
    async fn heads_of(&self, tag: &str, series: &[Series]) -> Result<Vec<Head>> {
        let found = self.node.lane.store.find_numbers(tag, series, &[]).await?;
        let heads: BTreeMap<_, _> = found
            .heads
            .iter()
            .map(|row| (&row.series, Head::of(row)))
            .collect();
        Ok(series
            .iter()
            .map(|series| heads.get(series).copied().unwrap_or_default())
            .collect())
    }

    /// Consumes nothing. A key that has never been used stands at its start.
    pub async fn read_key(
        &self,
        tag: &Arc<str>,
        key: &str,
        date: Option<Date>,
    ) -> Result<KeyState> {
        let terms = self.read_terms(tag).await??;
        let series = [terms.series_on(key, date, self.node.clock.wall_ms())?];
        Ok(terms.state(&series[0], self.heads_of(tag, &series).await?[0]))
    }

    /// The series that follow `after`, in the order of their keys' bytes and then of their periods.
    pub async fn list_keys(
        &self,
        tag: &Arc<str>,
        after: Option<&Series>,
        limit: u32,
    ) -> Result<Vec<(Series, KeyState)>> {
        let terms = self.read_terms(tag).await??;
        let listed = self.node.lane.store.list_series(tag, after, limit).await?;
        let series: Vec<_> = listed.into_iter().map(|(series, _)| series).collect();
        let heads = self.heads_of(tag, &series).await?;
        let with_state = |(series, head)| {
            let state = terms.state(&series, head);
            (series, state)
        };
        Ok(series.into_iter().zip(heads).map(with_state).collect())
    }

    /// Checks every raise, and then makes them. None lowers a key, so they can be made again. Returns
    /// the earlier state of each key that has risen, or with `dry_run` would.
    pub async fn raise_keys(
        &self,
        tag: &Arc<str>,
        raises: &[Raise],
        dry_run: bool,
    ) -> Result<Vec<KeyState>> {
        let targets = targets(
            &self.read_terms(tag).await??,
            raises,
            self.node.clock.wall_ms(),
        )?;
        let mut raised = Vec::new();
        for targets in targets.chunks(SERIES_PER_INSERT) {
            let mut retry = Retry::default();
            loop {
                if let Some(states) = self.try_raise(tag, targets, dry_run).await? {
                    raised.extend(states);
                    break;
                }
                retry.pause().await?;
            }
        }
        Ok(raised)
    }

    /// `None` if another insert got in between.
    async fn try_raise(
        &self,
        tag: &Arc<str>,
        targets: &[(Series, i64)],
        dry_run: bool,
    ) -> Result<Option<Vec<KeyState>>> {
        let terms = self.read_terms(tag).await??;
        let series: Vec<_> = targets.iter().map(|(series, _)| series.clone()).collect();
        let batch = terms.basis.new_batch(self.node.clock.store_ms());
        let mut rows = Vec::new();
        let mut states = Vec::new();
        for ((series, to), head) in targets.iter().zip(self.heads_of(tag, &series).await?) {
            if *to > terms.next(series, head) {
                rows.push(terms.row(series, head, to - 1, to - 1, batch));
                states.push(terms.state(series, head));
            }
        }
        if !dry_run && !rows.is_empty() {
            if !self
                .node
                .lane
                .store
                .insert_numbers(&terms.basis, &rows)
                .await?
            {
                return Ok(None);
            }
            let mut heads = self.heads.lock();
            rows.iter()
                .for_each(|row| heads.note(tag, row, &terms.basis));
        }
        Ok(Some(states))
    }
}

/// The series of each raise, in their order. A series may be raised to just past the limit.
fn targets(terms: &Terms, raises: &[Raise], now_ms: i64) -> Result<Vec<(Series, i64)>> {
    let limit = terms.tag.options.limit();
    let mut targets = BTreeMap::new();
    for Raise { key, to, date } in raises {
        let bad =
            |fault: &str| ErrorKind::BadRequest.with(format!("the key {} {fault}", quoted(key)));
        if to - 1 > limit {
            return Err(bad(&format!("would pass the tag's limit, {limit}")));
        }
        let earlier = targets.insert(terms.series_on(key, *date, now_ms)?, *to);
        if earlier.is_some_and(|earlier| earlier != *to) {
            return Err(bad("is there twice for one period, with different values"));
        }
    }
    Ok(targets.into_iter().collect())
}
