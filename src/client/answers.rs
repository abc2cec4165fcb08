//! Reading a node's answer. `None` means that it is not one that a node would give.

use hyper::HeaderMap;
use serde::Deserialize;

use crate::run::Run;
use crate::transport::{self, NUMBERS};

/// A range of at most `asked` IDs.
pub(super) fn range(body: &[u8], asked: u64) -> Option<Run> {
    #[derive(Deserialize)]
    struct Range {
        start: String,
        count: u64,
        stride: i64,
    }
    let Range {
        start,
        count,
        stride,
    } = serde_json::from_slice(body).ok()?;
    let start: i64 = start.parse().ok()?;
    if start < 1 || stride < 1 || !(1..=asked).contains(&count) {
        return None;
    }
    // The last ID must fit an `i64`.
    start.checked_add(stride.checked_mul(count as i64 - 1)?)?;
    Some(Run {
        start,
        count,
        stride,
    })
}

/// The IDs for a request with `?count=`. Each ends in a newline, so that one that was cut short is not
/// taken for another.
pub(super) fn ids(body: &[u8], count: usize) -> Option<Vec<i64>> {
    transport::numbers(body, count).filter(|_| body.ends_with(b"\n"))
}

/// The same, as they are printed.
pub(super) fn texts(headers: &HeaderMap, body: &[u8], count: usize) -> Option<Vec<String>> {
    if !headers.contains_key(NUMBERS) {
        ids(body, count)?;
    }
    let lines = str::from_utf8(body).ok()?.strip_suffix('\n')?.split('\n');
    let texts: Vec<_> = lines.map(String::from).collect();
    (texts.len() == count).then_some(texts)
}
