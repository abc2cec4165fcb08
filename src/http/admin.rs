//! The admin routes.

use axum::body::Body;
use axum::http::header::LOCATION;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::auth::{Admin, Reader};
use super::request::{self, Name, bad, flag};
use super::shapes::{Advance, Definitions, IdPath, Layout, NewTag, TagFields, TagPath};
use super::{aside, ids, reply};
use crate::admin::{self, Change, Nodes, Parsed, Preview, Revised, TagHistory, View};
use crate::report::{self, Overview, Search, Status};
use crate::service::Operator;
use crate::snowflake::Decoded;
use crate::store::Cursor;
use crate::tag::{Edit, TagSpec, could_exist, fold};
use crate::{Result, text, value};

const PAGE: u64 = 1_000;
const MAX_PAGE: u64 = 10_000;
const HISTORY: u64 = 100;
const MAX_HISTORY: u64 = 500;
const MAX_APPLIED: usize = 100;
const MAX_STATUS: u64 = 1_000_000;
const OVERVIEW: u64 = 50;
const MAX_OVERVIEW: u64 = 500;

async fn fields(body: Body) -> Result<Edit> {
    match request::json(body).await? {
        Value::Object(fields) => Ok(Edit(fields)),
        _ => Err(bad("the body must be a JSON object")),
    }
}

fn registered(revised: &Revised) -> Response {
    let tag = &revised.new;
    if !revised.is_created() {
        return reply::json(&tag);
    }
    let location = format!("/admin/tags/{}", text::path_segment(&tag.name));
    let headers = [(LOCATION, location)];
    (StatusCode::CREATED, headers, reply::json(&tag)).into_response()
}

/// Register a tag, or revive a retired one, which keeps each field that is left out
#[utoipa::path(
    post, path = "/admin/tags", tag = "admin", request_body = NewTag,
    responses((status = 201, description = "The tag", body = View)),
)]
pub(super) async fn create(Admin(operator): Admin, body: Body) -> Result<Response> {
    Ok(registered(&operator.create(fields(body).await?).await?))
}

/// Register a tag, or bring it to this definition
#[utoipa::path(
    put, path = "/admin/tags/{tag}", tag = "admin", params(TagPath), request_body = TagFields,
    responses(
        (status = 200, description = "It existed", body = View),
        (status = 201, description = "It is new", body = View),
    ),
)]
pub(super) async fn put(Admin(operator): Admin, Name(name): Name, body: Body) -> Result<Response> {
    let spec = fields(body).await?.applied_to(TagSpec::segment(&name))?;
    if spec.name != name {
        return Err(bad("name in the body differs from the name in the path"));
    }
    Ok(registered(&operator.put(spec).await?))
}

/// Change the fields given; null restores a default
#[utoipa::path(
    patch, path = "/admin/tags/{tag}", tag = "admin", params(TagPath), request_body = TagFields,
    responses((status = 200, description = "The tag", body = View)),
)]
pub(super) async fn patch(
    Admin(operator): Admin,
    Name(name): Name,
    body: Body,
) -> Result<Response> {
    let change = Change::Patch(fields(body).await?);
    Ok(reply::json(&operator.change(&name, change).await?.new))
}

/// Raise the counter; it is never lowered
#[utoipa::path(
    post, path = "/admin/tags/{tag}/advance", tag = "admin", params(TagPath), request_body = Advance,
    responses((status = 200, description = "The tag", body = View)),
)]
pub(super) async fn advance(
    Admin(operator): Admin,
    Name(name): Name,
    body: Body,
) -> Result<Response> {
    let change = Change::Advance(target_in(body).await?);
    Ok(reply::json(&operator.change(&name, change).await?.new))
}

/// The value in the body of an advance.
pub(super) async fn target_in(body: Body) -> Result<i64> {
    let Edit(fields) = fields(body).await?;
    if let Some(other) = fields.keys().find(|key| *key != "to") {
        return Err(bad(value::unknown_key("field", other, &["to"])));
    }
    let to = value::integer(fields.get("to").unwrap_or(&Value::Null), 1..=i64::MAX);
    to.map_err(|fault| bad(format!("to {fault}")))
}

/// Retire a tag; its counter is kept
#[utoipa::path(
    delete, path = "/admin/tags/{tag}", tag = "admin", params(TagPath),
    responses((status = 204, description = "It is retired")),
)]
pub(super) async fn retire(Admin(operator): Admin, Name(name): Name) -> Result<StatusCode> {
    operator.change(&name, Change::Retire).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// One tag, with its stored counter
#[utoipa::path(
    get, path = "/admin/tags/{tag}", tag = "admin", params(TagPath),
    responses((status = 200, description = "The tag", body = View)),
)]
pub(super) async fn show(Reader(operator): Reader, Name(name): Name) -> Result<Response> {
    Ok(reply::json(&operator.show(&name).await?))
}

#[derive(Serialize, ToSchema)]
struct Page {
    tags: Vec<View>,
    next: Option<String>,
}

/// A page of the stored tags
#[utoipa::path(
    get, path = "/admin/tags", tag = "admin",
    params(
        ("cursor" = Option<String>, Query, description = "The `next` of the page before", pattern = "^([0-9a-f]{2})*$"),
        ("limit" = Option<u64>, Query, minimum = 1, maximum = 10000),
        ("retired" = Option<bool>, Query),
    ),
    responses((status = 200, description = "The page", body = Page)),
)]
pub(super) async fn list(Reader(operator): Reader, uri: Uri) -> Result<Response> {
    Ok(reply::json(&page(&operator, &uri).await?))
}

async fn page(operator: &Operator, uri: &Uri) -> Result<Page> {
    let limit = request::count(uri, "limit", MAX_PAGE)?.unwrap_or(PAGE);
    let cursor = request::parameter(uri, "cursor")?.unwrap_or_default();
    // A cursor is in hex, so that it needs no escaping in a URL.
    let after = hex::decode(&*cursor).map_err(|_| bad("cursor must be the next of a listing"))?;
    let page = operator
        .list(Cursor(after), limit as u32, flag(uri, "retired")?)
        .await?;
    Ok(Page {
        tags: page.items,
        next: page.next.map(|Cursor(name)| hex::encode(name)),
    })
}

/// A page of the tags, each with only the fields that would register it as it is
#[utoipa::path(
    get, path = "/admin/definitions", tag = "admin",
    params(
        ("cursor" = Option<String>, Query, description = "The `next` of the page before", pattern = "^([0-9a-f]{2})*$"),
        ("limit" = Option<u64>, Query, minimum = 1, maximum = 10000),
    ),
    responses((status = 200, description = "The page", body = Definitions)),
)]
pub(super) async fn definitions(Reader(operator): Reader, uri: Uri) -> Result<Response> {
    let Page { tags, next } = page(&operator, &uri).await?;
    let tags: Result<Vec<_>> = tags
        .iter()
        .map(|tag| Ok(Edit::of(tag.known_spec()?).0))
        .collect();
    Ok(reply::json(
        &serde_json::json!({ "tags": tags?, "next": next }),
    ))
}

#[derive(Serialize, ToSchema)]
struct Applied {
    tags: Vec<Revised>,
}

/// Bring up to 100 tags to these definitions, or only say what that would do
#[utoipa::path(
    post, path = "/admin/apply", tag = "admin", request_body = Definitions,
    params(("dry_run" = Option<bool>, Query, description = "Changes nothing, and needs only the role read")),
    responses((status = 200, description = "Each tag, before and after", body = Applied)),
)]
pub(super) async fn apply(Reader(operator): Reader, uri: Uri, body: Body) -> Result<Response> {
    let dry_run = flag(&uri, "dry_run")?;
    let Edit(fields) = fields(body).await?;
    if let Some(other) = fields.keys().find(|key| *key != "tags") {
        return Err(bad(value::unknown_key("field", other, &["tags"])));
    }
    let usage = || bad(format!("tags must be a list of 1 to {MAX_APPLIED} objects"));
    let tags = fields.get("tags").and_then(Value::as_array);
    let tags = tags.filter(|tags| (1..=MAX_APPLIED).contains(&tags.len()));
    let mut specs: Vec<TagSpec> = Vec::new();
    for tag in tags.ok_or_else(usage)? {
        let spec =
            Edit(tag.as_object().ok_or_else(usage)?.clone()).applied_to(TagSpec::default())?;
        if !could_exist(&spec.name)
            || specs
                .iter()
                .any(|other| fold(&other.name) == fold(&spec.name))
        {
            return Err(bad(
                "each of the tags needs a name, which no other has in any letter case",
            ));
        }
        specs.push(spec);
    }
    let tags = operator.apply(specs, dry_run).await?;
    Ok(reply::json(&Applied { tags }))
}

/// A tag's changes, newest first
#[utoipa::path(
    get, path = "/admin/tags/{tag}/history", tag = "admin",
    params(
        TagPath,
        ("cursor" = Option<String>, Query, description = "The `next` of the page before", pattern = "^([0-9]{1,18}-[0-9]{1,18})?$"),
        ("limit" = Option<u64>, Query, minimum = 1, maximum = 500),
    ),
    responses((status = 200, description = "The page", body = TagHistory)),
)]
pub(super) async fn history(
    Reader(operator): Reader,
    Name(name): Name,
    uri: Uri,
) -> Result<Response> {
    let limit = request::count(&uri, "limit", MAX_HISTORY)?.unwrap_or(HISTORY);
    let cursor = request::parameter(&uri, "cursor")?.unwrap_or_default();
    Ok(reply::json(
        &operator.history(&name, &cursor, limit as u32).await?,
    ))
}

/// What this node knows from memory, also during an outage
#[utoipa::path(
    get, path = "/admin/status", tag = "admin",
    params(("limit" = Option<u64>, Query, minimum = 1, maximum = 1000000)),
    responses((status = 200, description = "The status", body = Status)),
)]
pub(super) async fn status(Reader(operator): Reader, uri: Uri) -> Result<Response> {
    let limit = request::count(&uri, "limit", MAX_STATUS)?.unwrap_or(PAGE);
    let Operator { node, rights } = operator;
    let token = report::TokenStatus {
        name: rights.name.to_string(),
        role: rights.role.name(),
    };
    let status = move || report::status(&node, token, &rights.tags, limit as usize);
    Ok(aside(move || reply::json(&status())).await)
}

/// A page of the tags that this node knows, also during an outage
#[utoipa::path(
    get, path = "/admin/overview", tag = "admin",
    params(
        ("search" = Option<String>, Query, description = "A part of the name or the description"),
        ("offset" = Option<u32>, Query, maximum = 2147483647),
        ("limit" = Option<u64>, Query, minimum = 1, maximum = 500),
        ("retired" = Option<bool>, Query),
    ),
    responses((status = 200, description = "The page", body = Overview)),
)]
pub(super) async fn overview(Reader(operator): Reader, uri: Uri) -> Result<Response> {
    let offset = request::parameter(&uri, "offset")?;
    let offset = offset.map_or(Ok(0), |n| value::integer(&n.into(), 0..=i32::MAX.into()));
    let text = request::parameter(&uri, "search")?;
    let search = Search {
        text: text.unwrap_or_default().into(),
        offset: offset.map_err(|fault| bad(format!("offset {fault}")))? as usize,
        limit: request::count(&uri, "limit", MAX_OVERVIEW)?.unwrap_or(OVERVIEW) as usize,
        with_retired: flag(&uri, "retired")?,
        among: operator.rights.tags.clone(),
    };
    let node = operator.node;
    if search.among.has(search.text.trim()) {
        report::discover(&node, search.text.trim()).await;
    }
    let searched = node.clone();
    let found = aside(move || report::search(&searched, &search)).await;
    Ok(reply::json(&report::overview(&node, found).await))
}

/// The store's nodes, with their workers
#[utoipa::path(
    get, path = "/admin/nodes", tag = "admin",
    responses((status = 200, description = "The nodes", body = Nodes)),
)]
pub(super) async fn nodes(Reader(operator): Reader) -> Result<Response> {
    Ok(reply::json(&operator.node.admin.list_nodes().await?))
}

/// The same as `/decode`, for an admin token
#[utoipa::path(
    get, path = "/admin/decode/{id}", tag = "admin", params(IdPath, Layout),
    responses((status = 200, description = "What the ID says", body = Decoded)),
)]
pub(super) async fn decode(Reader(operator): Reader, Name(id): Name, uri: Uri) -> Result<Response> {
    ids::decoded(&operator.node, &id, &uri)
}

/// The counter and the period of a business number
#[utoipa::path(
    get, path = "/admin/tags/{tag}/parse/{text}", tag = "admin",
    params(TagPath, ("text" = String, Path, min_length = 1)),
    responses((status = 200, description = "What the number says", body = Parsed)),
)]
pub(super) async fn parse(
    Reader(operator): Reader,
    Name((tag, text)): Name<(String, String)>,
) -> Result<Response> {
    Ok(reply::json(&operator.parse(&tag, &text).await?))
}

/// The first numbers that a tag with these fields would give; nothing is registered or consumed
#[utoipa::path(
    post, path = "/admin/preview", tag = "admin", request_body = TagFields,
    responses((status = 200, description = "The examples", body = Preview)),
)]
pub(super) async fn preview(Reader(operator): Reader, body: Body) -> Result<Response> {
    let spec = fields(body).await?.applied_to(TagSpec::default())?;
    let node = operator.node;
    let preview = admin::preview(&spec, &node.generators.setups, node.clock.wall_ms())?;
    Ok(reply::json(&preview))
}
