//! Reading one request: a list of strings, or a line of words.
//!
//! A request has no nested parts, so any other kind of frame is an error. This file uses nothing else
//! of the crate, so that `tests/fuzz` can build it alone.

/// The longest request. A tag, a key and a token are far shorter.
pub const MAX_BYTES: usize = 8 << 10;
pub const MAX_ARGUMENTS: usize = 32;
/// `MAX_BYTES` has fewer digits than this.
const MAX_DIGITS: usize = 6;
const TOO_LARGE: &str = "a request may have at most 32 arguments and 8 KiB";

/// Why a request cannot be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// More of it has to come.
    Incomplete,
    /// It is no request, so there is no telling where the next begins.
    Invalid(&'static str),
}

/// Reads the request at the start of `input` into `arguments`, and returns its length. An empty line or
/// an empty list has no arguments.
#[inline]
pub fn read<'a>(input: &'a [u8], arguments: &mut Vec<&'a [u8]>) -> Result<usize, Fault> {
    arguments.clear();
    let allowed = &input[..input.len().min(MAX_BYTES)];
    let rest = match allowed.first() {
        Some(b'*') => read_list(allowed, arguments),
        _ => read_line(allowed, arguments),
    };
    match rest {
        Ok(rest) => Ok(allowed.len() - rest.len()),
        Err(Fault::Incomplete) if allowed.len() == MAX_BYTES => Err(Fault::Invalid(TOO_LARGE)),
        Err(fault) => Err(fault),
    }
}

#[inline]
fn read_list<'a>(input: &'a [u8], arguments: &mut Vec<&'a [u8]>) -> Result<&'a [u8], Fault> {
    let (count, mut rest) = read_length(input, b'*', MAX_ARGUMENTS)?;
    for _ in 0..count {
        let (length, after) = read_length(rest, b'$', MAX_BYTES)?;
        let (argument, after) = after.split_at_checked(length).ok_or(Fault::Incomplete)?;
        arguments.push(argument);
        rest = after_line_end(after)?;
    }
    Ok(rest)
}

/// Reads a line such as `$12`, and returns its number and what follows it.
#[inline]
fn read_length(input: &[u8], sign: u8, most: usize) -> Result<(usize, &[u8]), Fault> {
    let (&first, digits) = input.split_first().ok_or(Fault::Incomplete)?;
    if first != sign {
        return Err(Fault::Invalid(
            "each argument of a request must be a string",
        ));
    }
    let mut length = 0;
    for (place, &byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => length = length * 10 + usize::from(byte - b'0'),
            b'\r' if place > 0 => return Ok((length, after_line_end(&digits[place..])?)),
            _ => return Err(Fault::Invalid("a length must be a whole number")),
        }
        if length > most || place == MAX_DIGITS {
            return Err(Fault::Invalid(TOO_LARGE));
        }
    }
    Err(Fault::Incomplete)
}

#[inline]
fn after_line_end(input: &[u8]) -> Result<&[u8], Fault> {
    match input {
        [b'\r', b'\n', rest @ ..] => Ok(rest),
        [] | [b'\r'] => Err(Fault::Incomplete),
        _ => Err(Fault::Invalid("a string or a length must end in CRLF")),
    }
}

/// What people type into telnet, and what health checks send.
fn read_line<'a>(input: &'a [u8], arguments: &mut Vec<&'a [u8]>) -> Result<&'a [u8], Fault> {
    let is_end = |byte: &u8| byte.is_ascii_control() && !matches!(byte, b'\t' | b'\r');
    let end = input.iter().position(is_end).ok_or(Fault::Incomplete)?;
    if input[end] != b'\n' {
        return Err(Fault::Invalid(
            "this is not the Redis protocol; if it is TLS, this node has none",
        ));
    }
    let words = input[..end]
        .split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty());
    arguments.extend(words.take(MAX_ARGUMENTS + 1));
    if arguments.len() > MAX_ARGUMENTS {
        return Err(Fault::Invalid(TOO_LARGE));
    }
    // Otherwise a web page could make a browser send commands in the body of a request.
    if arguments.len() == 3 && arguments[2].starts_with(b"HTTP/") {
        return Err(Fault::Invalid(
            "this port speaks the Redis protocol, and no HTTP",
        ));
    }
    Ok(&input[end + 1..])
}
