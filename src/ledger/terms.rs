//! All that a tag's next numbers depend on, but the series themselves. No I/O and no clock.

use std::sync::Arc;

use jiff::civil::{Date, DateTime};

use super::heads::Head;
use crate::counter::{DAYS_AHEAD, LedgerGaps};
use crate::store::{Basis, Batch, NumberRow, Series};
use crate::tag::Definition;
use crate::text::{self, quoted};
use crate::{Error, ErrorKind, Result, key};

/// How many days before today a caller may date a number.
const DAYS_BACK: i64 = 366;

pub(super) struct Terms {
    pub name: Arc<str>,
    pub tag: Definition,
    pub gaps: LedgerGaps,
    pub basis: Basis,
}

fn bad(fault: String) -> Error {
    ErrorKind::BadRequest.with(fault)
}

impl Terms {
    /// The time that a number shows: the present one in the tag's zone, on `date` if there is one.
    pub fn local(&self, date: Option<Date>, now_ms: i64) -> Result<DateTime> {
        let name = quoted(&self.name);
        let Some(numbering) = self.tag.numbering.as_ref().filter(|it| it.has_date()) else {
            let refusal = || {
                bad(format!(
                    "date does not apply to {name}, whose numbers show no date"
                ))
            };
            return date.map_or(Ok(DateTime::default()), |_| Err(refusal()));
        };
        let now = numbering.local(now_ms);
        let local = date.map_or(now, |date| date.to_datetime(now.time()));
        match date {
            _ if local.year() > 0
                && (numbering.style.reset.is_none() || numbering.can_print(local)) =>
            {
                Ok(local)
            }
            Some(date) => Err(bad(format!(
                "the format of {name} cannot show the year of {date}"
            ))),
            None => Err(ErrorKind::Clock.with(format!(
                "this node's clock reads {local}, and %y stands for 2000 to 2099; set the clock"
            ))),
        }
    }

    /// Fails unless a caller may take a new number under this date.
    pub fn check_window(&self, date: Date, now_ms: i64) -> Result<()> {
        let today = self.local(None, now_ms)?.date();
        if (-DAYS_BACK..=DAYS_AHEAD).contains(&(date - today).get_days().into()) {
            return Ok(());
        }
        Err(bad(format!(
            "date must be at most {DAYS_BACK} days before today and {DAYS_AHEAD} after; in the tag's zone it is {today}"
        )))
    }

    /// The series of a key at this time. It fails if the key's numbers could be taken for another's.
    pub fn series(&self, key: &str, local: DateTime) -> Result<Series> {
        let name = quoted(&self.name);
        let numbering = self.tag.numbering.as_ref();
        match numbering.map(|numbering| numbering.has_key()) {
            Some(true) if key.is_empty() => {
                return Err(bad(format!(
                    "the format of {name} shows a key, and none was given; over HTTP, ask for /sequence/{{tag}}/{{key}}"
                )));
            }
            Some(false) if !key.is_empty() => {
                return Err(bad(format!(
                    "the format of {name} has no {{key}}, so two keys would get the same numbers; \
                     ask /segment for its one series"
                )));
            }
            _ if !key.is_empty() => key::check(key)?,
            _ => {}
        }
        if key.contains(text::is_invisible) || key.trim() != key {
            return Err(bad(format!(
                "the key {} has a control character, an invisible one, or a space at one end",
                quoted(key)
            )));
        }
        Ok(Series {
            key: key.into(),
            period: numbering.and_then(|it| it.period(local)).unwrap_or(0),
        })
    }

    /// The value that a series gives next.
    pub fn next(&self, series: &Series, head: Head) -> i64 {
        let floor = self.tag.floor.max(self.tag.floors().of(series.period));
        let unskipped = (self.gaps.of(&self.name, series.period) - head.skipped).max(0);
        head.last
            .saturating_add(1)
            .max(floor)
            .saturating_add(unskipped)
    }

    /// The row that takes a series from `head` through the values from `first` to `last`.
    pub fn row(
        &self,
        series: &Series,
        head: Head,
        first: i64,
        last: i64,
        batch: Batch,
    ) -> NumberRow {
        NumberRow {
            tag: self.name.to_string(),
            series: series.clone(),
            after: head.last,
            first,
            last,
            skipped: head.skipped.max(self.gaps.of(&self.name, series.period)),
            batch,
            record: None,
        }
    }

    /// A period for people. `None` for a tag without `reset`.
    pub fn show(&self, series: &Series) -> Option<String> {
        self.tag
            .options
            .reset
            .map(|reset| reset.show(series.period))
    }
}
