//! Business numbers: from a counter's value and a time to text, and back. No I/O and no clock.
//!
//! A counter gives each value once. The texts are unique too, because each step here is one to one:
//! the scramble, the digits and the template. A template has only one reading. If the
//! tag has periods, the template must also show which period the counter belongs to.

mod dates;
mod digits;
mod period;
mod scramble;
mod stencil;
mod template;
#[cfg(test)]
mod tests;

use std::fmt;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{TimeZone, TimeZoneDatabase};

pub use period::Reset;
pub(crate) use period::{Period, YearStart};
use scramble::DIGITS;
pub(crate) use scramble::Key;
use scramble::Scramble;
use stencil::Stencil;
use template::Template;

use crate::text::quoted;

/// The fields of a tag that say how its numbers look. None of them can change.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Style {
    pub format: Option<String>,
    pub reset: Option<Reset>,
    pub timezone: Option<String>,
    pub year_starts: Option<String>,
    pub digits: Option<u32>,
}

impl Style {
    pub fn is_plain(&self) -> bool {
        *self == Self::default()
    }
}

/// A [`Style`] that has been checked, with its key.
pub(crate) struct Numbering {
    /// Its time zone has the usual spelling, and is set only if the format has a date.
    pub style: Style,
    template: Template,
    zone: TimeZone,
    year_start: YearStart,
    scramble: Option<(Key, Scramble)>,
}

/// What [`Numbering::print_next`] keeps from one number of a batch to the next.
#[derive(Default)]
pub(crate) struct Batch(Option<(DateTime, Stencil)>);

/// What a number says.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Reading {
    /// The number as it was issued.
    pub text: String,
    /// Empty if the format has none.
    pub key: String,
    pub counter: i64,
    pub period: Option<Period>,
}

impl Numbering {
    /// Checks a style. The error names the field that is wrong, and says why.
    pub fn new(style: &Style, key: Key) -> Result<Self, String> {
        let format = style.format.as_deref().unwrap_or("{id}");
        let year_start = style
            .year_starts
            .as_deref()
            .map_or(Ok(YearStart::JANUARY_FIRST), YearStart::new)?;
        let template =
            Template::new(format, year_start).map_err(|fault| format!("format {fault}"))?;
        let is_fiscal = year_start != YearStart::JANUARY_FIRST;
        if is_fiscal && style.reset != Some(Reset::Year) {
            return Err("year_starts applies only with reset = year".into());
        }
        if let Some(reset) = style.reset
            && !template.shows(reset)
        {
            return Err(format!(
                "with reset, format must show the whole {0}, as in \"{{date:{1}}}-{{id:06}}\", or \
                 the numbers of one {0} would come again in another",
                reset.name(),
                reset.pattern()
            ));
        }
        if let Some(digits) = style.digits {
            if !DIGITS.contains(&digits) {
                return Err("scramble must have 6 to 18 digits".into());
            }
            if template.capacity() < 10_i64.pow(digits) - 1 {
                return Err(format!(
                    "format's {{id}} is too narrow for the {digits} digits of scramble"
                ));
            }
        }
        if style.timezone.is_some() && !template.has_date() {
            return Err("timezone applies only to a format with {date}".into());
        }
        let (name, zone) = time_zone(style.timezone.as_deref().unwrap_or("UTC").trim())?;
        let timezone = template.has_date().then_some(name);
        Ok(Self {
            style: Style {
                timezone,
                year_starts: is_fiscal.then(|| year_start.to_string()),
                ..style.clone()
            },
            scramble: style.digits.map(|digits| (key, Scramble::new(key, digits))),
            template,
            zone,
            year_start,
        })
    }

    /// Whether its numbers show the key of a sequence.
    pub fn has_key(&self) -> bool {
        self.template.has_key()
    }

    pub fn has_date(&self) -> bool {
        self.template.has_date()
    }

    /// The largest value of a counter that has a number.
    pub fn capacity(&self) -> i64 {
        match &self.scramble {
            Some((_, scramble)) => scramble.capacity(),
            None => self.template.capacity(),
        }
    }

    /// What the clocks of the tag's zone show at this time.
    #[inline]
    pub fn local(&self, unix_ms: i64) -> DateTime {
        let time = Timestamp::from_millisecond(unix_ms.max(0));
        self.zone.to_datetime(time.unwrap_or(Timestamp::MAX))
    }

    /// The period that holds this local time, or `None` for a tag without `reset`.
    #[inline]
    pub fn period(&self, local: DateTime) -> Option<Period> {
        self.style
            .reset
            .map(|reset| reset.period(local.date(), self.year_start))
    }

    /// The period at this time, or 0 for a tag without `reset`.
    pub fn period_at(&self, unix_ms: i64) -> Period {
        self.period(self.local(unix_ms)).unwrap_or(0)
    }

    /// Whether this date prints unlike that of any other period. A year of two digits does so only
    /// from 2000 to 2099.
    pub fn can_print(&self, local: DateTime) -> bool {
        self.template.has_whole_year()
            || dates::CENTURY.contains(&self.year_start.year_of(local.date()))
    }

    /// Appends the number of `counter`, which must be from 1 to the capacity.
    #[inline]
    pub fn print(&self, counter: i64, local: DateTime, to: &mut String) {
        self.template.print("", self.id(counter, local), local, to);
    }

    /// Like [`Self::print`], but faster for each number of a batch after the first.
    #[inline]
    pub fn print_next(&self, batch: &mut Batch, counter: i64, local: DateTime, to: &mut Vec<u8>) {
        let id = self.id(counter, local);
        match &batch.0 {
            Some((time, stencil)) if *time == local && stencil.fits(id) => stencil.print(id, to),
            _ => {
                let (_, stencil) = batch.0.insert((local, self.template.stencil(id, local)));
                stencil.print(id, to);
            }
        }
    }

    /// The ID that a number shows for `counter`.
    #[inline]
    fn id(&self, counter: i64, local: DateTime) -> i64 {
        assert!(
            (1..=self.capacity()).contains(&counter),
            "a limit keeps a counter within its width"
        );
        match &self.scramble {
            Some((_, scramble)) => scramble.number(counter, self.period(local)),
            None => counter,
        }
    }

    /// What [`Self::print`] appends.
    #[inline]
    pub fn text(&self, counter: i64, local: DateTime) -> String {
        let mut text = String::with_capacity(32);
        self.print(counter, local, &mut text);
        text
    }

    /// The number of a key of an exact sequence.
    pub fn text_for(&self, key: &str, counter: i64, local: DateTime) -> String {
        let mut text = String::new();
        self.template
            .print(key, self.id(counter, local), local, &mut text);
        text
    }

    /// Reads a number back. The error says why `typed` is not a number of this tag.
    pub fn read(&self, typed: &str) -> Result<Reading, String> {
        let (key, id, local) = self.template.read(typed)?;
        let period = self.period(local);
        let counter = match &self.scramble {
            Some((_, scramble)) => scramble.counter(id, period),
            None => (id > 0).then_some(id),
        };
        let counter = counter.filter(|&counter| counter <= self.capacity());
        let counter = counter.ok_or("its ID is one that this tag never gives")?;
        Ok(Reading {
            text: self.text_for(&key, counter, local),
            key,
            counter,
            period,
        })
    }
}

/// Finds a time zone and the usual spelling of its name. The name must be in the bundled database,
/// so that every node knows it. The system's rules are preferred, since they are kept up to date.
fn time_zone(name: &str) -> Result<(String, TimeZone), String> {
    let bundled = TimeZoneDatabase::bundled().get(name).ok();
    let named = bundled.and_then(|zone| Some((zone.iana_name()?.to_owned(), zone)));
    let (name, zone) = named.ok_or_else(|| {
        format!(
            "timezone must be an IANA name, such as Asia/Shanghai or UTC, not {}",
            quoted(name)
        )
    })?;
    let zone = TimeZone::get(&name).unwrap_or(zone);
    Ok((name, zone))
}

impl PartialEq for Numbering {
    /// Whether both give every counter the same number.
    fn eq(&self, other: &Self) -> bool {
        let key = |numbering: &Self| numbering.scramble.as_ref().map(|(key, _)| *key);
        self.style == other.style && key(self) == key(other)
    }
}

impl fmt::Debug for Numbering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.style.fmt(f)
    }
}
