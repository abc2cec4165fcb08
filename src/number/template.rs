//! A tag's `format`. A text has only one reading, because every part but the ID and the key has a
//! fixed length. If both of those vary, a literal that no ID can have stands between them.

use std::ops::Range;

use jiff::civil::DateTime;

use super::dates::{self, NEXT_YEAR, NEXT_YEAR_SHORT};
use super::digits::{Alphabet, MAX_WIDTH};
use super::stencil::Stencil;
use super::{Reset, YearStart};
use crate::text::{self, quoted};

const MAX_CHARS: usize = 128;
/// How far the full-width forms of ASCII lie above ASCII itself.
const FULL_WIDTH_OFFSET: u32 = 0xfee0;
/// Each field of a date: its letter after `%`, and its count of digits.
const DATE_FIELDS: [(char, usize); 8] = [
    ('Y', 4),
    ('y', 2),
    ('m', 2),
    ('d', 2),
    ('j', 3),
    ('H', 2),
    ('M', 2),
    ('S', 2),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Part {
    Literal(char),
    /// One of [`DATE_FIELDS`], or the next year.
    Date(char, usize),
    Key,
    Id,
    Check,
}

#[derive(Debug)]
pub(super) struct Template {
    parts: Vec<Part>,
    alphabet: Alphabet,
    width: Option<usize>,
    capacity: i64,
    year_start: YearStart,
}

/// A typed number, taken apart but not yet checked.
#[derive(Default)]
struct Scan {
    /// The number as it would be printed, without its check digit.
    text: String,
    key: String,
    id: u64,
    /// Where the ID is in `text`.
    id_at: Range<usize>,
    check: Option<char>,
    date_fields: Vec<(char, u64)>,
}

impl Template {
    /// Parses a format. The error is worded to follow the word "format".
    pub fn new(format: &str, year_start: YearStart) -> Result<Self, String> {
        if format.chars().count() > MAX_CHARS || format.chars().any(text::is_invisible) {
            return Err(format!(
                "may have at most {MAX_CHARS} characters, and no control characters or invisible ones"
            ));
        }
        let mut template = Self {
            parts: Vec::new(),
            alphabet: Alphabet::Decimal,
            width: None,
            capacity: i64::MAX,
            year_start,
        };
        let mut rest = format;
        while let Some(next) = rest.chars().next() {
            rest = &rest[next.len_utf8()..];
            match next {
                '{' | '}' if rest.starts_with(next) => {
                    template.parts.push(Part::Literal(next));
                    rest = &rest[1..];
                }
                '{' if let Some((field, after)) = rest.split_once('}') => {
                    template.add_field(field)?;
                    rest = after;
                }
                '{' | '}' => {
                    return Err(format!(
                        "has a lone {next}; write {next}{next} for the brace itself"
                    ));
                }
                _ => template.parts.push(Part::Literal(next)),
            }
        }
        template.checked()
    }

    fn add_field(&mut self, field: &str) -> Result<(), String> {
        let (name, rest) = field.split_once(':').unzip();
        match (&*name.unwrap_or(field).trim().to_lowercase(), rest) {
            ("id", options) => {
                self.parts.push(Part::Id);
                if let Some(options) = options {
                    for option in options.split(':') {
                        self.add_option(option)?;
                    }
                }
                Ok(())
            }
            ("date", pattern) => self.add_date(pattern.unwrap_or("%Y%m%d")),
            ("key", None) => {
                self.parts.push(Part::Key);
                Ok(())
            }
            ("next_year", None | Some("%Y")) => {
                self.parts.push(Part::Date(NEXT_YEAR, 4));
                Ok(())
            }
            ("next_year", Some("%y")) => {
                self.parts.push(Part::Date(NEXT_YEAR_SHORT, 2));
                Ok(())
            }
            ("check", None) => {
                self.parts.push(Part::Check);
                Ok(())
            }
            _ => Err(format!(
                "has the unknown field {}; it takes {{id}}, {{date}}, {{check}}, {{key}}, {{next_year}} and {{next_year:%y}}",
                quoted(field)
            )),
        }
    }

    fn add_option(&mut self, option: &str) -> Result<(), String> {
        match (&*option.trim().to_lowercase(), self.alphabet, self.width) {
            ("base32", Alphabet::Decimal, _) => self.alphabet = Alphabet::Base32,
            ("base62", Alphabet::Decimal, _) => self.alphabet = Alphabet::Base62,
            (digits, _, None) if let Ok(width @ 1..=MAX_WIDTH) = digits.parse() => {
                self.width = Some(width)
            }
            _ => {
                return Err(format!(
                    "has {} in its {{id}}, which takes base32 or base62 and a width from 1 to \
                     {MAX_WIDTH}, as in {{id:06}} or {{id:base32:8}}",
                    quoted(option)
                ));
            }
        }
        Ok(())
    }

    fn add_date(&mut self, pattern: &str) -> Result<(), String> {
        let before = self.parts.len();
        let mut chars = pattern.chars();
        while let Some(next) = chars.next() {
            if next != '%' {
                self.parts.push(Part::Literal(next));
                continue;
            }
            match chars.next().unwrap_or(' ') {
                '%' => self.parts.push(Part::Literal('%')),
                'F' => self.add_date("%Y-%m-%d")?,
                letter => self.parts.push(Part::date(letter)?),
            }
        }
        if !self.parts[before..].iter().any(Part::is_date) {
            return Err(format!(
                "has {} in its {{date}}; write a date as in {{date:%Y%m%d}}",
                quoted(pattern)
            ));
        }
        Ok(())
    }

    /// Checks the parts as a whole, and works out the capacity.
    fn checked(mut self) -> Result<Self, String> {
        let count = |wanted| self.parts.iter().filter(|&&part| part == wanted).count();
        let is_space =
            |part: Option<&Part>| matches!(part, Some(Part::Literal(c)) if c.is_whitespace());
        if count(Part::Id) == 0 {
            return Err("has no {id}, so every ID would have the same text".into());
        }
        if count(Part::Id) > 1 || count(Part::Check) > 1 {
            return Err("may have {id} and {check} only once".into());
        }
        if count(Part::Key) > 1 {
            return Err("may have {key} only once".into());
        }
        if self.has_key() && self.width.is_none() && self.separator().is_none() {
            return Err(
                "must give {id} a width, or have a sign such as - between {key} and {id}; \
                        otherwise the key a1 with the ID 2 would read as the key a with the ID 12"
                    .into(),
            );
        }
        if is_space(self.parts.first()) || is_space(self.parts.last()) {
            return Err("may not begin or end with a space".into());
        }
        if self.has("M") && !self.has("H") {
            return Err("has %M, the minute, without %H; the month is %m".into());
        }
        let values = self
            .width
            .and_then(|width| (self.alphabet.radix() as i64).checked_pow(width as u32));
        self.capacity = values.map_or(i64::MAX, |values| values - 1);
        Ok(self)
    }

    /// The largest ID that fits.
    pub fn capacity(&self) -> i64 {
        self.capacity
    }

    /// Whether the format has a date field with any of these letters.
    fn has(&self, letters: &str) -> bool {
        self.parts
            .iter()
            .any(|part| matches!(part, Part::Date(letter, _) if letters.contains(*letter)))
    }

    pub fn has_key(&self) -> bool {
        self.parts.contains(&Part::Key)
    }

    fn place_of(&self, wanted: Part) -> Option<usize> {
        self.parts.iter().position(|&part| part == wanted)
    }

    /// Whether a reader could take this character for part of an ID.
    fn is_symbol(&self, c: char) -> bool {
        self.alphabet.value(narrow(c)).is_some()
    }

    /// The place of the literal between the key and the ID that shows where the ID ends.
    fn separator(&self) -> Option<usize> {
        let (key, id) = (self.place_of(Part::Key)?, self.place_of(Part::Id)?);
        let between = key.min(id)..key.max(id);
        let separators = between
            .filter(|&place| matches!(self.parts[place], Part::Literal(c) if !self.is_symbol(c)));
        separators.min_by_key(|place| place.abs_diff(id))
    }

    pub fn has_date(&self) -> bool {
        self.parts.iter().any(Part::is_date)
    }

    pub fn has_whole_year(&self) -> bool {
        self.has("Y")
    }

    /// Whether a text tells which period it is from.
    pub fn shows(&self, reset: Reset) -> bool {
        self.has("Yy")
            && match reset {
                Reset::Day => self.has("j") || (self.has("m") && self.has("d")),
                Reset::Month => self.has("mj"),
                Reset::Year => true,
            }
    }

    #[inline]
    pub fn print(&self, key: &str, id: i64, local: DateTime, to: &mut String) {
        let start = to.len();
        let (id_at, check_at) = self.lay_out(key, id, local, to);
        if let Some(at) = check_at {
            to.insert(start + at, self.check_digit(&to[start..], id_at));
        }
    }

    /// The stencil for this ID and time.
    pub fn stencil(&self, id: i64, local: DateTime) -> Stencil {
        let mut text = String::new();
        let (mut id_at, check_at) = self.lay_out("", id, local, &mut text);
        text.replace_range(id_at.clone(), &"0".repeat(id_at.len()));
        if let Some(at) = check_at {
            text.insert(at, self.check_digit(&text, id_at.clone()));
            if at <= id_at.start {
                id_at = id_at.start + 1..id_at.end + 1;
            }
        }
        Stencil::new(text, self.alphabet, id_at, self.width.is_some(), check_at)
    }

    /// Appends a number without its check digit. Returns where in it the ID is, and that digit goes.
    #[inline]
    fn lay_out(
        &self,
        key: &str,
        id: i64,
        local: DateTime,
        to: &mut String,
    ) -> (Range<usize>, Option<usize>) {
        let start = to.len();
        let mut id_at = 0..0;
        let mut check_at = None;
        for part in &self.parts {
            match *part {
                Part::Literal(c) => to.push(c),
                Part::Date(letter, width) => {
                    Alphabet::Decimal.print(dates::field(letter, local, self.year_start), width, to)
                }
                Part::Key => to.push_str(key),
                Part::Id => {
                    id_at.start = to.len() - start;
                    self.alphabet
                        .print(id.unsigned_abs(), self.width.unwrap_or(1), to);
                    id_at.end = to.len() - start;
                }
                Part::Check => check_at = Some(to.len() - start),
            }
        }
        (id_at, check_at)
    }

    /// The check digit covers the symbols of the ID, and all decimal digits elsewhere in the text.
    fn check_digit(&self, text: &str, id_at: Range<usize>) -> char {
        let counts = |&(at, c): &(usize, char)| id_at.contains(&at) || c.is_ascii_digit();
        let values = text
            .char_indices()
            .filter(counts)
            .filter_map(|(_, c)| self.alphabet.value(c));
        self.alphabet.symbol(self.alphabet.check(values))
    }

    /// Reads a typed number. Returns its key, its ID, and a time with its date.
    pub fn read(&self, typed: &str) -> Result<(String, i64, DateTime), String> {
        let typed = typed.trim_matches(|c: char| c.is_whitespace() || text::is_invisible(c));
        let typed: Vec<_> = typed.chars().collect();
        let scan = self.scan(&typed)?;
        if let Some(given) = scan.check {
            let right = self.check_digit(&scan.text, scan.id_at.clone());
            if given != right {
                return Err(format!(
                    "its check digit is {given}, and the rest gives {right}; a character is mistyped"
                ));
            }
        }
        if self.width.is_none() && scan.text[scan.id_at].starts_with('0') {
            return Err("its ID begins with 0".into());
        }
        let local =
            dates::time_of(&scan.date_fields, self.year_start).ok_or("its date does not exist")?;
        Ok((scan.key, scan.id as i64, local))
    }

    fn scan(&self, typed: &[char]) -> Result<Scan, String> {
        let (id_length, key_length) = self.lengths(typed)?;
        let mut scan = Scan::default();
        let mut rest = typed;
        for part in &self.parts {
            let position = typed.len() - rest.len() + 1;
            let varying = if *part == Part::Key {
                key_length
            } else {
                id_length
            };
            let as_typed = rest
                .split_off(..part.length().unwrap_or(varying))
                .unwrap_or_default();
            let piece: &[char] = &as_typed.iter().copied().map(narrow).collect::<Vec<_>>();
            match *part {
                // Keys are matched exactly.
                Part::Key => {
                    scan.key = as_typed.iter().collect();
                    scan.text.push_str(&scan.key);
                }
                Part::Literal(c) => {
                    if !narrow(c).to_lowercase().eq(piece[0].to_lowercase()) {
                        return Err(format!("its character {position} should be {c:?}"));
                    }
                    scan.text.push(c);
                }
                Part::Date(letter, width) => {
                    let value = number(piece, position, Alphabet::Decimal)?;
                    Alphabet::Decimal.print(value, width, &mut scan.text);
                    scan.date_fields.push((letter, value));
                }
                Part::Id => {
                    scan.id = number(piece, position, self.alphabet)?;
                    scan.id_at = scan.text.len()..scan.text.len() + id_length;
                    self.alphabet.print(scan.id, id_length, &mut scan.text);
                }
                Part::Check => {
                    let value = number(piece, position, self.alphabet)?;
                    scan.check = Some(self.alphabet.symbol(value));
                }
            }
        }
        Ok(scan)
    }

    /// How many characters the ID and the key have in this text.
    fn lengths(&self, typed: &[char]) -> Result<(usize, usize), String> {
        if !self.has_key() {
            return Ok((self.id_length(typed.len())?, 0));
        }
        let id_length = self.width.or_else(|| self.length_up_to_separator(typed));
        let id_length = id_length.filter(|length| (1..=MAX_WIDTH).contains(length));
        let id_length = id_length.ok_or("it has no ID where its format has one")?;
        match typed
            .len()
            .checked_sub(fixed_length(&self.parts) + id_length)
        {
            None | Some(0) => Err("it is too short to have a key".into()),
            Some(key_length) => Ok((id_length, key_length)),
        }
    }

    /// Measures the ID from the end of the text that is away from the key.
    fn length_up_to_separator(&self, typed: &[char]) -> Option<usize> {
        let (id, separator) = (self.place_of(Part::Id)?, self.separator()?);
        let is_symbol = |c: &&char| self.is_symbol(**c);
        let (symbols, between) = if separator < id {
            let from_id = typed.iter().rev().skip(fixed_length(&self.parts[id..]));
            (from_id.take_while(is_symbol).count(), separator + 1..id)
        } else {
            let from_id = typed.iter().skip(fixed_length(&self.parts[..id]));
            (from_id.take_while(is_symbol).count(), id..separator)
        };
        symbols.checked_sub(fixed_length(&self.parts[between]))
    }

    /// How many characters the ID has in a text of `whole` characters that has no key.
    fn id_length(&self, whole: usize) -> Result<usize, String> {
        let others = fixed_length(&self.parts);
        let least = others + self.width.unwrap_or(1);
        let most = others + self.width.unwrap_or(MAX_WIDTH);
        if (least..=most).contains(&whole) {
            Ok(whole - others)
        } else if least == most {
            Err(format!("it has {whole} characters, not {least}"))
        } else {
            Err(format!("it has {whole} characters, not {least} to {most}"))
        }
    }
}

impl Part {
    fn date(letter: char) -> Result<Self, String> {
        let Some(&(_, width)) = DATE_FIELDS.iter().find(|(known, _)| *known == letter) else {
            return Err(format!(
                "has %{letter} in its {{date}}, which takes %Y %y %m %d %j %F %H %M and %S, the \
                 fields of a fixed count of digits; one of varying length could give two IDs the \
                 same text"
            ));
        };
        Ok(Self::Date(letter, width))
    }

    fn is_date(&self) -> bool {
        matches!(self, Self::Date(..))
    }

    /// The length in characters, or `None` for the ID and the key, whose lengths may vary.
    fn length(&self) -> Option<usize> {
        match *self {
            Self::Literal(_) | Self::Check => Some(1),
            Self::Date(_, width) => Some(width),
            Self::Id | Self::Key => None,
        }
    }
}

fn fixed_length(parts: &[Part]) -> usize {
    parts.iter().filter_map(Part::length).sum()
}

/// Maps the full-width forms that Chinese and Japanese keyboards type, and any space, to ASCII.
fn narrow(c: char) -> char {
    match c {
        '\u{ff01}'..='\u{ff5e}' => char::from((c as u32 - FULL_WIDTH_OFFSET) as u8),
        _ if c.is_whitespace() => ' ',
        _ => c,
    }
}

/// The value of `symbols`. `position` says where they begin in the text, for the error.
fn number(symbols: &[char], position: usize, alphabet: Alphabet) -> Result<u64, String> {
    let mut sum = 0_i64;
    for (&symbol, position) in symbols.iter().zip(position..) {
        let value = alphabet.value(symbol);
        let value =
            value.ok_or_else(|| format!("its character {position} cannot be {symbol:?}"))?;
        sum = sum
            .checked_mul(alphabet.radix() as i64)
            .and_then(|sum| sum.checked_add_unsigned(value))
            .ok_or("its ID is too large")?;
    }
    Ok(sum.unsigned_abs())
}
