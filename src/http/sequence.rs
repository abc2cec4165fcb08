//! The routes of sequence tags.

use axum::body::{Body, HttpBody};
use axum::http::{HeaderName, HeaderValue};
use axum::response::Response;
use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::auth::IdRequest;
use super::reply::{self, Format};
use super::request::{self, Name, bad};
use super::shapes::{Count, ExactHeader, ExactQuery, Ids, Keys, ManyIds, TagPath};
use super::{App, exact};
use crate::issuer::Issued;
use crate::run::Run;
use crate::service::SequenceCall;
use crate::transport::{OWNER, ROUTES};
use crate::{Result, key, value};

const MAX_KEYS: usize = 1_000;

/// The key's next value
#[utoipa::path(
    method(get, post), path = "/sequence/{tag}/{key}", tag = "ids",
    params(TagPath, ("key" = String, Path, min_length = 1, max_length = 256), Count, ExactQuery, ExactHeader), responses(Ids),
)]
pub(super) async fn one_key(
    from: IdRequest,
    Name((tag, key)): Name<(String, String)>,
    body: Body,
) -> Result<Response> {
    key::check(&key)?;
    let count = from.count()?;
    request::discard(body).await?;
    if let Some(tag) = from.app.service.exact(&from.caller, &tag).await? {
        return exact::one_key(&from, &tag, key).await;
    }
    from.refuse_date()?;
    let call = from.sequence(&tag).await?;
    values(&from.app, &call, &key, count, from.format).await
}

/// The next value of a key or, with a count, so many.
pub(super) async fn values(
    app: &App,
    call: &SequenceCall<'_>,
    key: &str,
    count: Option<u64>,
    format: Format,
) -> Result<Response> {
    let (first, owner) = call.one_key(key, count.unwrap_or(1)).await?;
    let issued = Issued::plain(vec![Run::new(first, count.unwrap_or(1))]);
    let owner = match owner {
        Some(peer) => HeaderValue::from_str(&peer.url).ok(),
        None => app.own_url(),
    };
    // Another node needs only the first, since the others follow from it.
    let as_list = count.is_some() && !call.caller.is_forwarded();
    let response = reply::issued(format, issued, as_list);
    Ok(routed(response, call.tag.routes.load().version, owner))
}

/// Adds the headers from which a client learns the routes.
pub(super) fn routed(mut response: Response, version: i64, owner: Option<HeaderValue>) -> Response {
    let headers = response.headers_mut();
    headers.insert(const { HeaderName::from_static(ROUTES) }, version.into());
    if let Some(owner) = owner {
        headers.insert(const { HeaderName::from_static(OWNER) }, owner);
    }
    response
}

/// The next value of each key, in their order
#[utoipa::path(
    post, path = "/sequence/{tag}", tag = "ids", params(TagPath, ExactQuery, ExactHeader), request_body = Keys,
    responses((status = 200, description = "The values", body = ManyIds)),
)]
pub(super) async fn many_keys(from: IdRequest, Name(tag): Name, body: Body) -> Result<Response> {
    let keys = keys_in(body).await?;
    if let Some(tag) = from.app.service.exact(&from.caller, &tag).await? {
        return exact::many_keys(&from, &tag, keys).await;
    }
    from.refuse_date()?;
    let call = from.sequence(&tag).await?;
    let values = call.many_keys(&keys).await?;
    let issued = Issued::plain(values.into_iter().map(|value| Run::new(value, 1)).collect());
    let format = if from.caller.is_forwarded() {
        Format::Text
    } else {
        Format::Json
    };
    let response = reply::issued(format, issued, true);
    Ok(routed(response, call.tag.routes.load().version, None))
}

async fn keys_in(body: Body) -> Result<Vec<String>> {
    let usage = format!(
        r#"POST {{"keys":[…]}} with 1 to {MAX_KEYS} keys, or ask for /sequence/{{tag}}/{{key}}"#
    );
    if body.is_end_stream() {
        return Err(bad(format!("the key is missing: {usage}")));
    }
    let body = request::json(body).await;
    let body = body.map_err(|error| error.kind().with(format!("{error}; {usage}")))?;
    let mut fields = body.as_object().into_iter().flat_map(Map::keys);
    if let Some(other) = fields.find(|field| *field != "keys") {
        return Err(bad(value::unknown_key("field", other, &["keys"])));
    }
    let keys = body["keys"].as_array();
    let keys = keys.filter(|keys| (1..=MAX_KEYS).contains(&keys.len()));
    let text = |key: &Value| match key {
        Value::String(text) => key::check(text).map(|()| text.clone()),
        // A user's number is the same key as its digits in a path.
        Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
        _ => Err(bad("keys must be strings or whole numbers")),
    };
    keys.ok_or_else(|| bad(usage))?.iter().map(text).collect()
}

#[derive(Serialize, ToSchema)]
struct Routes<'a> {
    tag: &'a str,
    version: i64,
    hash: &'static str,
    sections: usize,
    owners: Vec<Option<String>>,
}

/// Which node owns each section of a sequence tag
#[utoipa::path(
    method(get, post), path = "/routes/{tag}", tag = "ids", params(TagPath),
    responses((status = 200, description = "The table", body = Routes)),
)]
pub(super) async fn routes(from: IdRequest, Name(tag): Name) -> Result<Response> {
    if from.app.service.exact(&from.caller, &tag).await?.is_some() {
        // Every node answers for every key.
        return Ok(reply::json(&Routes {
            tag: &tag,
            version: 0,
            hash: "crc32",
            sections: 1,
            owners: vec![None],
        }));
    }
    let tag = from.sequence(&tag).await?.tag;
    let routes = tag.routes.load();
    Ok(reply::json(&Routes {
        tag: &tag.name,
        version: routes.version,
        hash: "crc32",
        sections: tag.section_count(),
        owners: tag.owner_urls(&routes),
    }))
}
