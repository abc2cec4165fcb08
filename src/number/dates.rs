//! The fields of a date in a format, each known by its letter.

use std::ops::RangeInclusive;

use jiff::civil::{Date, DateTime, Time};

use super::YearStart;

/// The years that `%y` stands for.
pub(super) const CENTURY: RangeInclusive<i16> = 2000..=2099;
/// The letters of `{next_year}` and `{next_year:%y}`. No format can name them after a `%`.
pub(super) const NEXT_YEAR: char = 'N';
pub(super) const NEXT_YEAR_SHORT: char = 'n';

#[inline]
pub(super) fn field(letter: char, local: DateTime, start: YearStart) -> u64 {
    let year = || start.year_of(local.date());
    let value = match letter {
        'Y' => year(),
        'y' => year() % 100,
        NEXT_YEAR => (year() + 1) % 10_000,
        NEXT_YEAR_SHORT => (year() + 1) % 100,
        'm' => local.month().into(),
        'd' => local.day().into(),
        'j' => local.day_of_year(),
        'H' => local.hour().into(),
        'M' => local.minute().into(),
        _ => local.second().into(),
    };
    value.unsigned_abs().into()
}

/// A time that has all of these fields, if there is one.
pub(super) fn time_of(fields: &[(char, u64)], start: YearStart) -> Option<DateTime> {
    let given = |letter| {
        let (_, value) = fields.iter().find(|(known, _)| *known == letter)?;
        Some(*value as i16)
    };
    let small = |letter, default| given(letter).map_or(default, |value| value as i8);
    let year = given('Y')
        .or(given('y').map(|year| CENTURY.start() + year))
        .or(given(NEXT_YEAR).map(|next| next - 1))
        .or(given(NEXT_YEAR_SHORT).map(|next| CENTURY.start() + next - 1));
    let time = Time::new(small('H', 0), small('M', 0), small('S', 0), 0).ok()?;
    let in_year = |year: i16, day: i8| {
        let date = match given('j') {
            Some(day) => Date::new(year, 1, 1).ok()?.with().day_of_year(day).build(),
            None => Date::new(year, small('m', 1), small('d', day)),
        };
        let local = date.ok()?.to_datetime(time);
        let has = |&(letter, value): &(char, u64)| field(letter, local, start) == value;
        fields.iter().all(has).then_some(local)
    };
    // A year that begins late reaches into the next. And if the text has no year, these two are a leap
    // year and a common one, so any real date is in one of them.
    let year = year.unwrap_or(2000);
    in_year(year, 1)
        .or_else(|| in_year(year + 1, 1))
        .or_else(|| in_year(year, start.day))
}
