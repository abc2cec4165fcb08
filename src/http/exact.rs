//! The ID routes, for an exact sequence.

use axum::http::{HeaderName, HeaderValue};
use axum::response::Response;

use super::auth::IdRequest;
use super::reply::{self, Format};
use super::request::{self, bad};
use super::{numbers, sequence};
use crate::Result;
use crate::catalog::ServedTag;
use crate::issuer::Issued;
use crate::ledger::{Order, date_in, request_in};
use crate::transport::REPLAYED;

/// The next value of one key or, with a count, so many.
pub(super) async fn one_key(from: &IdRequest, tag: &ServedTag, key: String) -> Result<Response> {
    let count = from.count()?;
    answer(
        from,
        tag,
        vec![key],
        count.unwrap_or(1),
        from.format,
        count.is_some(),
    )
    .await
}

pub(super) async fn many_keys(
    from: &IdRequest,
    tag: &ServedTag,
    keys: Vec<String>,
) -> Result<Response> {
    answer(from, tag, keys, 1, Format::Json, true).await
}

async fn answer(
    from: &IdRequest,
    tag: &ServedTag,
    keys: Vec<String>,
    count: u64,
    format: Format,
    as_list: bool,
) -> Result<Response> {
    let order = Order {
        keys,
        count,
        request: idempotency_key(from)?,
        date: request::parameter(&from.uri, "date")?
            .map(|date| date_in(&date))
            .transpose()?,
        needs_integers: request::flag(&from.uri, "integers")?,
        refusal: None,
    };
    let taken = from.app.service.numbers(&from.caller, tag, order).await?;
    let mut response = match taken.texts {
        Some(texts) => numbers::printed(format, texts, as_list),
        None => reply::issued(format, Issued::plain(taken.runs), as_list),
    };
    let replayed = HeaderValue::from_static(if taken.is_replay { "true" } else { "false" });
    response
        .headers_mut()
        .insert(const { HeaderName::from_static(REPLAYED) }, replayed);
    // Clients of sequences expect the version of a routing table.
    Ok(sequence::routed(response, 0, None))
}

fn idempotency_key(from: &IdRequest) -> Result<Option<String>> {
    let value = match &from.idempotency_keys[..] {
        [] => return Ok(None),
        [value] => {
            str::from_utf8(value.as_bytes()).map_err(|_| bad("Idempotency-Key is not UTF-8"))?
        }
        _ => return Err(bad("Idempotency-Key is given twice")),
    };
    Ok(Some(request_in(value)))
}
