//! The periods in which a counter starts again.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

/// A period's first day, as the number YYYYMMDD. This is part of the stored format.
pub(crate) type Period = i64;

/// How often a tag's counter starts again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Reset {
    /// At midnight.
    Day,
    /// On the first of each month.
    Month,
    /// On the first of January, or on the day that the tag's `year_starts` names.
    Year,
}

/// The day on which a tag's years begin. As text it is the month and the day, such as `04-01`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct YearStart {
    pub(super) month: i8,
    pub(super) day: i8,
}

impl YearStart {
    pub const JANUARY_FIRST: Self = Self { month: 1, day: 1 };

    pub fn new(text: &str) -> Result<Self, String> {
        let read = || {
            let (month, day) = text.trim().split_once('-')?;
            // In a common year, because every year must have the day.
            let date = Date::new(2001, month.parse().ok()?, day.parse().ok()?).ok()?;
            Some(Self {
                month: date.month(),
                day: date.day(),
            })
        };
        read().ok_or_else(|| {
            "year_starts must be a month and a day that every year has, such as 04-01".into()
        })
    }

    /// The calendar year in which the year that holds `date` began.
    #[inline]
    pub(super) fn year_of(self, date: Date) -> i16 {
        date.year() - i16::from((date.month(), date.day()) < (self.month, self.day))
    }
}

impl std::fmt::Display for YearStart {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:02}-{:02}", self.month, self.day)
    }
}

impl Reset {
    pub(crate) const NAMES: [(&str, Self); 3] = [
        ("day", Self::Day),
        ("month", Self::Month),
        ("year", Self::Year),
    ];

    pub(crate) fn name(self) -> &'static str {
        let (name, _) = Self::NAMES[self as usize];
        name
    }

    /// The shortest usual date that shows a whole period.
    pub(super) fn pattern(self) -> &'static str {
        match self {
            Self::Day => "%Y%m%d",
            Self::Month => "%Y%m",
            Self::Year => "%Y",
        }
    }

    #[inline]
    pub(super) fn period(self, date: Date, start: YearStart) -> Period {
        let (year, month, day) = match self {
            Self::Day => (date.year(), date.month(), date.day()),
            Self::Month => (date.year(), date.month(), 1),
            Self::Year => (start.year_of(date), start.month, start.day),
        };
        i64::from(year) * 10_000 + i64::from(month) * 100 + i64::from(day)
    }

    /// A period for people: 2026-12-25, 2026-12, 2026, or 2026-27 for a year that begins on another day.
    pub(crate) fn show(self, period: Period) -> String {
        let year = period / 10_000;
        let month = period / 100 % 100;
        let day = period % 100;
        match self {
            Self::Day => format!("{year:04}-{month:02}-{day:02}"),
            Self::Month => format!("{year:04}-{month:02}"),
            Self::Year if (month, day) == (1, 1) => format!("{year:04}"),
            Self::Year => format!("{year:04}-{:02}", (year + 1) % 100),
        }
    }
}
