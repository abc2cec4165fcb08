//! What a caller asks of an exact sequence, and what it gets.

use jiff::civil::Date;

use crate::run::Run;
use crate::text::quoted;
use crate::{Error, ErrorKind, Result};

/// The most numbers that one order may take.
const MAX_NUMBERS: u64 = 1_000;
const MAX_REQUEST_BYTES: usize = 200;

/// One request. It gets all of its numbers, or none.
#[derive(Debug, Clone, Default)]
pub(crate) struct Order {
    /// The empty key stands for the tag's own sequence.
    pub keys: Vec<String>,
    /// How many consecutive numbers each of the keys takes.
    pub count: u64,
    /// The idempotency key.
    pub request: Option<String>,
    /// The document's date, if that is not today.
    pub date: Option<Date>,
    /// Whether the caller can take only integers.
    pub needs_integers: bool,
    /// Why it may take no new numbers. It still gets those of an earlier request under its key.
    pub refusal: Option<Error>,
}

impl Order {
    /// How many numbers it takes in all.
    pub fn total(&self) -> u64 {
        self.count.saturating_mul(self.keys.len() as u64)
    }

    pub(super) fn check(&self) -> Result<()> {
        let bad = |fault: String| Err(ErrorKind::BadRequest.with(fault));
        if !(1..=MAX_NUMBERS).contains(&self.total()) {
            return bad(format!(
                "an exact sequence gives 1 to {MAX_NUMBERS} numbers at a time"
            ));
        }
        let is_valid = |request: &str| {
            (1..=MAX_REQUEST_BYTES).contains(&request.len())
                && !request.starts_with(' ')
                && !request.contains(char::is_control)
        };
        if !self.request.as_deref().is_none_or(is_valid) {
            return bad(format!(
                "an idempotency key has 1 to {MAX_REQUEST_BYTES} bytes, no control characters, and no space at its start"
            ));
        }
        Ok(())
    }
}

/// Reads an idempotency key. The header's standard wants it in quotes, and most clients send it without.
pub(crate) fn request_in(text: &str) -> String {
    let unquoted = text
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    unquoted.unwrap_or(text).into()
}

/// Reads a date as callers write it.
pub(crate) fn date_in(text: &str) -> Result<Date> {
    // Without the check of its length, a time would be read too, and its zone ignored.
    let date = Some(text.trim()).filter(|text| text.len() <= "2026-03-31".len());
    date.and_then(|text| text.parse().ok()).ok_or_else(|| {
        ErrorKind::BadRequest.with(format!(
            "date must be a day such as 2026-03-31, not {}",
            quoted(text)
        ))
    })
}

/// The answer to an order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Numbers {
    /// The values of each key.
    pub runs: Vec<Run>,
    /// The numbers as they are printed, if the tag has a format.
    pub texts: Option<Vec<String>>,
    /// Whether an earlier request has consumed them.
    pub is_replay: bool,
}
