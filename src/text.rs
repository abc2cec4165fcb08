//! Small helpers for text that people write and read.

use std::io::Read;
use std::path::Path;

const MAX_FILE_BYTES: u64 = 32 << 20;
/// A little more than the longest name of a tag, so that a valid name is never cut.
const MAX_QUOTED_CHARS: usize = 130;

/// Reads a file of at most 32 MiB. The error names the file.
pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>, String> {
    let name = path.display();
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {name}: {error}"))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("{name} is larger than 32 MiB"));
    }
    Ok(bytes)
}

/// Reads a UTF-8 file, without its byte order mark. The error names the file.
pub(crate) fn read_file(path: &Path) -> Result<String, String> {
    let name = path.display();
    match std::str::from_utf8(&read_bytes(path)?) {
        Ok(text) if !text.contains('\0') => Ok(without_bom(text).to_owned()),
        _ => Err(format!("{name} is not UTF-8 text; save it as UTF-8")),
    }
}

pub(crate) fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// The candidate that is spelled most like `word`.
#[cfg(feature = "_mint")]
pub(crate) fn nearest<'a>(
    word: &str,
    candidates: impl Iterator<Item = &'a str>,
) -> Option<&'a str> {
    let word = word.to_lowercase();
    let likeness = |other: &str| strsim::jaro_winkler(&word, &other.to_lowercase());
    candidates.max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// A name as one segment of a URL's path.
pub(crate) fn path_segment(name: &str) -> impl std::fmt::Display {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'_')
        .remove(b'.')
        .remove(b':');
    utf8_percent_encode(name, ESCAPED)
}

/// Someone's text for a message: quoted, escaped, and cut if it is long.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}

/// An RFC 3339 time in UTC with milliseconds, if its year has four digits.
#[cfg(feature = "_mint")]
pub(crate) fn rfc3339(unix_ms: i64) -> Option<String> {
    let time = jiff::Timestamp::from_millisecond(unix_ms).ok()?;
    Some(format!("{time:.3}"))
}

/// A time for a message.
#[cfg(feature = "_mint")]
pub(crate) fn time(unix_ms: i64) -> String {
    rfc3339(unix_ms).unwrap_or_else(|| format!("Unix millisecond {unix_ms}"))
}

/// Whether `c` is a control character, a byte order mark, a zero-width space, a line separator or
/// an override of the text's direction.
pub(crate) fn is_invisible(c: char) -> bool {
    c.is_control() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{2028}'..='\u{202e}')
}
