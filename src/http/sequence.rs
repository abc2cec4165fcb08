//! The routes of sequence tags.

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Uri};
use axum::response::Response;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::forward::{self, Call};
use super::reply::{self, Format};
use super::request::{self, Caller, Name, bad};
use super::shapes::{Count, Ids, Keys, ManyIds, TagPath};
use super::{App, Shared};
use crate::mint::Issued;
use crate::run::Run;
use crate::sequence::Sequence;
use crate::transport::{OWNER, ROUTES};
use crate::{Result, key, value};

const MAX_KEYS: usize = 1_000;

/// The key's next value
#[utoipa::path(
    method(get, post), path = "/sequence/{tag}/{key}", tag = "ids",
    params(TagPath, ("key" = String, Path, min_length = 1, max_length = 256), Count), responses(Ids),
)]
pub(super) async fn one_key(
    State(app): Shared,
    caller: Caller,
    Name((tag, key)): Name<(String, String)>,
    (uri, headers): (Uri, HeaderMap),
    body: Body,
) -> Result<Response> {
    key::check(&key)?;
    let count = request::count(&uri, "count", app.node.config.max_batch)?;
    request::discard(body).await?;
    values(
        &app,
        caller,
        &app.node.sequence(&tag).await?,
        &key,
        count,
        &headers,
    )
    .await
}

/// The next value of a key or, with a count, so many.
pub(super) async fn values(
    app: &App,
    Caller(format): Caller,
    tag: &Arc<Sequence>,
    key: &str,
    count: Option<u64>,
    headers: &HeaderMap,
) -> Result<Response> {
    let call = Call::new(app, tag, headers)?;
    let (first, owner) = call.one_key(key, count.unwrap_or(1)).await?;
    let issued = Issued::plain(vec![Run::new(first, count.unwrap_or(1))]);
    let owner = match owner {
        Some(peer) => HeaderValue::from_str(&peer.url).ok(),
        None => app.own_url(),
    };
    // Another node needs only the first, since the others follow from it.
    let as_list = count.is_some() && !forward::is_forwarded(headers);
    Ok(routed(reply::issued(format, issued, as_list), tag, owner))
}

pub(super) fn routed(
    mut response: Response,
    tag: &Sequence,
    owner: Option<HeaderValue>,
) -> Response {
    let headers = response.headers_mut();
    headers.insert(
        const { HeaderName::from_static(ROUTES) },
        tag.routes.load().version.into(),
    );
    if let Some(owner) = owner {
        headers.insert(const { HeaderName::from_static(OWNER) }, owner);
    }
    response
}

/// The next value of each key, in their order
#[utoipa::path(
    post, path = "/sequence/{tag}", tag = "ids", params(TagPath), request_body = Keys,
    responses((status = 200, description = "The values", body = ManyIds)),
)]
pub(super) async fn many_keys(
    State(app): Shared,
    _: Caller,
    Name(tag): Name,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let usage = format!(
        r#"POST {{"keys":[…]}} with 1 to {MAX_KEYS} keys, or ask for /sequence/{{tag}}/{{key}}"#
    );
    if body.is_end_stream() {
        return Err(bad(format!("the key is missing: {usage}")));
    }
    let body = request::json(body)
        .await
        .map_err(|e| e.kind().with(format!("{e}; {usage}")))?;
    if let Some(other) = body
        .as_object()
        .into_iter()
        .flatten()
        .find(|field| field.0 != "keys")
    {
        return Err(bad(value::unknown_key("field", other.0, &["keys"])));
    }
    let keys = body["keys"]
        .as_array()
        .filter(|keys| (1..=MAX_KEYS).contains(&keys.len()));
    let text = |key: &Value| match key {
        Value::String(text) => key::check(text).map(|()| text.clone()),
        // A user's number is the same key as its digits in a path.
        Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
        _ => Err(bad("keys must be strings or whole numbers")),
    };
    let keys = keys
        .ok_or_else(|| bad(usage))?
        .iter()
        .map(text)
        .collect::<Result<Vec<_>>>()?;
    let tag = app.node.sequence(&tag).await?;
    let values = Call::new(&app, &tag, &headers)?.many_keys(&keys).await?;
    let issued = Issued::plain(values.into_iter().map(|value| Run::new(value, 1)).collect());
    let format = if forward::is_forwarded(&headers) {
        Format::Text
    } else {
        Format::Json
    };
    Ok(routed(reply::issued(format, issued, true), &tag, None))
}

#[derive(Serialize, ToSchema)]
struct Routes<'a> {
    tag: &'a str,
    version: i64,
    hash: &'static str,
    sections: usize,
    owners: Vec<Option<&'a str>>,
}

/// Which node owns each section of a sequence tag
#[utoipa::path(
    method(get, post), path = "/routes/{tag}", tag = "ids", params(TagPath),
    responses((status = 200, description = "The table", body = Routes)),
)]
pub(super) async fn routes(State(app): Shared, _: Caller, Name(tag): Name) -> Result<Response> {
    let tag = app.node.sequence(&tag).await?;
    let (routes, (sections, _)) = (tag.routes.load_full(), tag.shares());
    let owner = |section: usize| {
        Some(
            routes
                .owners
                .get(section)
                .and_then(Option::as_ref)?
                .url
                .as_str(),
        )
    };
    Ok(reply::json(&Routes {
        tag: &tag.name,
        version: routes.version,
        hash: "crc32",
        sections,
        owners: (0..sections).map(owner).collect(),
    }))
}
