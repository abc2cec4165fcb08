//! From orders to the rows that hold their numbers, and to their answers. No I/O and no clock.

use foldhash::HashMap;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::heads::Head;
use super::{Numbers, Order, Terms};
use crate::run::Run;
use crate::store::{Batch, NumberRow, Record, Series};
use crate::text::quoted;
use crate::{ErrorKind, Result};

/// Where a new order's numbers belong: the time that they show, and the series of each key.
pub(super) type Placing = Result<(DateTime, Vec<Series>)>;

pub(super) fn place(terms: &Terms, order: &Order, now_ms: i64) -> Placing {
    let local = terms.local(order.date, now_ms)?;
    if let Some(date) = order.date {
        terms.check_window(date, now_ms)?;
    }
    let series = order.keys.iter().map(|key| terms.series(key, local));
    Ok((local, series.collect::<Result<_>>()?))
}

/// One insert, as it is being put together.
pub(super) struct Plan<'a> {
    terms: &'a Terms,
    batch: Batch,
    /// Where each series stands after the rows so far. One that is missing has not begun.
    heads: HashMap<Series, Head>,
    /// The rows of each request, stored or planned.
    records: HashMap<String, Vec<NumberRow>>,
    pub rows: Vec<NumberRow>,
}

impl<'a> Plan<'a> {
    pub fn new(
        terms: &'a Terms,
        batch: Batch,
        heads: HashMap<Series, Head>,
        mut stored: Vec<NumberRow>,
    ) -> Self {
        let mut records = HashMap::<_, Vec<_>>::default();
        stored.sort_by_key(|row| row.record.as_ref().map(|record| record.part));
        for row in stored {
            if let Some(record) = &row.record {
                records.entry(record.request.clone()).or_default().push(row);
            }
        }
        Self {
            terms,
            batch,
            heads,
            records,
            rows: Vec::new(),
        }
    }

    /// The answer that holds once the rows are stored, and the batch that has its numbers. An order
    /// that is refused adds no row.
    pub fn add(&mut self, order: &Order, placing: Placing) -> Result<(Numbers, Batch)> {
        if order.needs_integers && self.terms.tag.numbering.is_some() {
            let name = quoted(&self.terms.name);
            return Err(ErrorKind::WrongMode
                .with(format!("the numbers of {name} are text, and no integers")));
        }
        let request = order.request.as_deref().unwrap_or_default();
        if let Some(rows) = self.records.get(request) {
            check_same(order, rows)?;
            return Ok((self.numbers(rows, true), rows[0].batch));
        }
        order.refusal.clone().map_or(Ok(()), Err)?;
        let rows = self.new_rows(order, request, placing)?;
        self.heads
            .extend(rows.iter().map(|row| (row.series.clone(), Head::of(row))));
        let numbers = self.numbers(&rows, false);
        self.rows.extend_from_slice(&rows);
        self.records.insert(request.into(), rows);
        Ok((numbers, self.batch))
    }

    fn new_rows(&self, order: &Order, request: &str, placing: Placing) -> Result<Vec<NumberRow>> {
        let (local, all_series) = placing?;
        let terms = self.terms;
        let mut rows: Vec<NumberRow> = Vec::new();
        for (series, part) in all_series.iter().zip(0..) {
            let own = rows.iter().rfind(|row| row.series == *series).map(Head::of);
            let head = own.or(self.heads.get(series).copied()).unwrap_or_default();
            let first = terms.next(series, head);
            let last = first.saturating_add_unsigned(order.count - 1);
            let limit = terms.tag.options.limit();
            if last > limit {
                let (key, name) = (quoted(&series.key), quoted(&terms.name));
                return Err(ErrorKind::Exhausted.with(format!(
                    "the key {key} of {name} would pass the limit, {limit}"
                )));
            }
            let record = Record {
                request: request.into(),
                part,
                local_time: Offset::UTC
                    .to_timestamp(local)
                    .map_or(0, Timestamp::as_second),
                is_dated: order.date.is_some(),
            };
            rows.push(NumberRow {
                record: Some(record),
                ..terms.row(series, head, first, last, self.batch)
            });
        }
        Ok(rows)
    }

    fn numbers(&self, rows: &[NumberRow], is_replay: bool) -> Numbers {
        let texts = self.terms.tag.numbering.as_ref().map(|numbering| {
            let mut texts = Vec::new();
            for row in rows {
                let print = |value| numbering.text_for(&row.series.key, value, local_time(row));
                texts.extend((row.first..=row.last).map(print));
            }
            texts
        });
        let runs = rows
            .iter()
            .map(|row| Run::new(row.first, count(row)))
            .collect();
        Numbers {
            runs,
            texts,
            is_replay,
        }
    }
}

fn count(row: &NumberRow) -> u64 {
    row.last.abs_diff(row.first) + 1
}

fn local_time(row: &NumberRow) -> DateTime {
    let seconds = row.record.as_ref().map_or(0, |record| record.local_time);
    Offset::UTC.to_datetime(Timestamp::from_second(seconds).unwrap_or_default())
}

/// Fails unless `order` asks for what these rows were made for.
fn check_same(order: &Order, rows: &[NumberRow]) -> Result<()> {
    let first = &rows[0];
    let is_dated = first.record.as_ref().is_some_and(|record| record.is_dated);
    let difference = if !rows.iter().map(|row| &row.series.key).eq(&order.keys) {
        "key"
    } else if count(first) != order.count {
        "count"
    } else if is_dated.then(|| local_time(first).date()) != order.date {
        "date"
    } else {
        return Ok(());
    };
    let request = quoted(order.request.as_deref().unwrap_or_default());
    Err(ErrorKind::IdempotencyConflict.with(format!(
        "the idempotency key {request} has been used for a request with another {difference}"
    )))
}
