//! Reading the parts of a request, with errors that name what is wrong.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequestParts, Path};
use axum::http::header::ACCEPT;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Uri};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::reply::Format;
use crate::{Error, ErrorKind, Result, text, value};

pub(super) const MAX_BODY: usize = 512 << 10;
/// An oversized body is read up to this length. A client that is still sending would otherwise see
/// its connection reset, and not the answer.
const MAX_DISCARDED: u64 = 16 * MAX_BODY as u64;
/// Once parsed, a small value takes up to a hundred times the memory of its text.
const MAX_JSON_VALUES: usize = 2_000;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn bad(detail: impl Into<Arc<str>>) -> Error {
    ErrorKind::BadRequest.with(detail)
}

/// The variable parts of a route's path, decoded.
pub(super) struct Name<T = String>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Name<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let name = Path::from_request_parts(parts, state).await;
        let name = name.map_err(|_| bad("the path is not percent-encoded UTF-8"))?;
        Ok(Self(name.0))
    }
}

/// How much a client wants a media type.
#[derive(Clone, Copy, Default)]
struct Liking {
    /// How exactly the closest range in `Accept` names it: 0 for `*/*`, up to [`NAMED`].
    exactness: usize,
    quality: f32,
}

const NAMED: usize = 2;

/// JSON if `Accept` ranks it above plain text, or names it and not plain text.
pub(super) fn format(headers: &HeaderMap) -> Format {
    let mut json = Liking::default();
    let mut plain = Liking::default();
    let values = headers.get_all(ACCEPT).iter();
    let values = values.filter_map(|value| value.to_str().ok());
    for range in values.flat_map(|value| value.split(',')) {
        let mut parts = range.split(';').map(str::trim);
        let media = parts.next().unwrap_or_default();
        let quality =
            parts.find_map(|p| p.strip_prefix(['q', 'Q'])?.strip_prefix('=')?.parse().ok());
        let quality = quality.unwrap_or(1.0);
        for (best, names) in [
            (&mut json, ["*/*", "application/*", "application/json"]),
            (&mut plain, ["*/*", "text/*", "text/plain"]),
        ] {
            let exactness = names.iter().position(|n| n.eq_ignore_ascii_case(media));
            if let Some(exactness) = exactness.filter(|&exactness| exactness >= best.exactness) {
                *best = Liking { exactness, quality };
            }
        }
    }
    let is_named_alone = json.exactness == NAMED && json.quality > 0.0 && plain.exactness < NAMED;
    if json.quality > plain.quality || is_named_alone {
        Format::Json
    } else {
        Format::Text
    }
}

/// A query parameter. Those that no route knows are ignored, since clients add cache busters.
pub(super) fn parameter<'a>(uri: &'a Uri, name: &str) -> Result<Option<Cow<'a, str>>> {
    let pairs = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let mut values = pairs.filter(|(key, _)| key.eq_ignore_ascii_case(name));
    match (values.next(), values.next()) {
        (first, None) => Ok(first.map(|(_, value)| value)),
        _ => Err(bad(format!("{name} is given twice"))),
    }
}

/// A query parameter that is true or false. It is false if it is missing.
pub(super) fn flag(uri: &Uri, name: &str) -> Result<bool> {
    let given = parameter(uri, name)?;
    let flag = given.map_or(Ok(false), |flag| value::boolean(&flag.into()));
    flag.map_err(|fault| bad(format!("{name} {fault}")))
}

/// A query parameter that is a number from 1 to `most`.
pub(super) fn count(uri: &Uri, name: &str, most: u64) -> Result<Option<u64>> {
    let Some(digits) = parameter(uri, name)? else {
        return Ok(None);
    };
    let count = digits.trim().parse().ok();
    let given = text::quoted(&digits);
    let fault = || format!("{name} must be a whole number from 1 to {most}, not {given}");
    let count = count.filter(|count| (1..=most).contains(count));
    count.map(Some).ok_or_else(|| bad(fault()))
}

/// Reads a body to its end, piece by piece.
async fn read(mut body: Body, mut keep: impl FnMut(&[u8])) -> Result<()> {
    let too_large = || ErrorKind::TooLarge.with("the body is larger than 512 KiB");
    if body.is_end_stream() {
        return Ok(());
    }
    let announced = body.size_hint().lower();
    let mut length = 0;
    let read = async {
        while announced.max(length) <= MAX_DISCARDED
            && let Some(frame) = body.frame().await
        {
            let frame = frame.map_err(|error| bad(format!("the body is broken: {error}")))?;
            let data = frame.data_ref().map_or(&[][..], |data| data);
            length += data.len() as u64;
            if length <= MAX_BODY as u64 {
                keep(data);
            }
        }
        Ok(())
    };
    let read = tokio::time::timeout(BODY_TIMEOUT, read).await;
    if announced.max(length) > MAX_BODY as u64 {
        return Err(too_large());
    }
    read.unwrap_or_else(|_| Err(bad("the body did not arrive within 10 s")))
}

/// Reads and drops a body that means nothing, so that the connection can be used again.
pub(super) async fn discard(body: Body) -> Result<()> {
    read(body, |_| {}).await
}

pub(super) async fn bytes(body: Body) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    read(body, |data| bytes.extend_from_slice(data)).await?;
    Ok(bytes)
}

/// A JSON body, whatever its content type says.
pub(super) async fn json(body: Body) -> Result<Value> {
    let bytes = bytes(body).await?;
    let text = str::from_utf8(&bytes)
        .ok()
        .filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| bad("the body is not UTF-8; send JSON as UTF-8"))?;
    let text = text::without_bom(text);
    let allowed = first_values(text, MAX_JSON_VALUES);
    serde_json::from_str(allowed).map_err(|error| {
        if error.is_eof() && allowed.len() < text.len() {
            return bad(format!(
                "the body has more than {MAX_JSON_VALUES} JSON values"
            ));
        }
        bad(format!("the body is not valid JSON: {error}"))
    })
}

/// A JSON text, cut after about `most` values. Each follows a comma, or begins a list or an object.
fn first_values(text: &str, most: usize) -> &str {
    let mut count = 0;
    let mut is_in_string = false;
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' | b'{' if !is_in_string => count += 1,
            _ => {}
        }
        if count > most {
            return &text[..=at];
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_in_a_string_counts_as_no_value() {
        let text = r#"{"keys":["a,b","\",[{","\\",1]}"#;
        assert_eq!(first_values(text, 5), text);
        assert_eq!(first_values(text, 4), text.strip_suffix("1]}").unwrap());
    }

    #[test]
    fn json_is_chosen_when_it_is_ranked_higher_or_named_alone() {
        for (accept, expected) in [
            ("*/*", Format::Text),
            ("application/json", Format::Json),
            ("Application/JSON; charset=utf-8", Format::Json),
            ("application/*", Format::Json),
            ("application/json, */*", Format::Json),
            ("application/json;q=0.2, */*", Format::Json),
            ("application/json;q=0", Format::Text),
            ("application/json, text/plain, */*", Format::Text),
            ("text/plain;q=0.9, application/json", Format::Json),
            ("text/plain, application/json;q=0.9", Format::Text),
            ("text/html,application/xml;q=0.9,*/*;q=0.8", Format::Text),
        ] {
            let headers = HeaderMap::from_iter([(ACCEPT, accept.parse().unwrap())]);
            assert_eq!(format(&headers), expected, "{accept}");
        }
    }
}
