//! The admin routes for the keys of an exact sequence.

use axum::body::Body;
use axum::http::Uri;
use axum::response::Response;
use jiff::civil::Date;

use super::auth::{Admin, Reader};
use super::request::{self, Name, bad};
use super::shapes::{Advance, KeyQuery, TagPath};
use super::{admin, reply};
use crate::Result;
use crate::admin::{Imported, KeyPage};
use crate::ledger::{KeyState, Raise, date_in};
use crate::service::raises_in;

const PAGE: u64 = 100;
const MAX_PAGE: u64 = 1_000;

fn key_and_date(uri: &Uri) -> Result<(String, Option<Date>)> {
    let key = request::parameter(uri, "key")?
        .ok_or_else(|| bad("key is missing: ask for /key?key=acme"))?;
    let date = request::parameter(uri, "date")?.map(|date| date_in(&date));
    Ok((key.into(), date.transpose()?))
}

/// Where one key of an exact sequence stands; nothing is consumed
#[utoipa::path(
    get, path = "/admin/tags/{tag}/key", tag = "admin", params(TagPath, KeyQuery),
    responses((status = 200, description = "The key", body = KeyState)),
)]
pub(super) async fn show(Reader(operator): Reader, Name(tag): Name, uri: Uri) -> Result<Response> {
    let (key, date) = key_and_date(&uri)?;
    Ok(reply::json(&operator.read_key(&tag, &key, date).await?))
}

/// Raise one key of an exact sequence; it is never lowered
#[utoipa::path(
    post, path = "/admin/tags/{tag}/key", tag = "admin", params(TagPath, KeyQuery), request_body = Advance,
    responses((status = 200, description = "The key", body = KeyState)),
)]
pub(super) async fn advance(
    Admin(operator): Admin,
    Name(tag): Name,
    uri: Uri,
    body: Body,
) -> Result<Response> {
    let (key, date) = key_and_date(&uri)?;
    let to = admin::target_in(body).await?;
    Ok(reply::json(
        &operator.advance_key(&tag, Raise { key, to, date }).await?,
    ))
}

/// A page of the keys of an exact sequence, with an item for each period
#[utoipa::path(
    get, path = "/admin/tags/{tag}/keys", tag = "admin",
    params(
        TagPath,
        ("cursor" = Option<String>, Query, description = "The `next` of the page before", pattern = "^([0-9a-f]{2})*$"),
        ("limit" = Option<u64>, Query, minimum = 1, maximum = 1000),
    ),
    responses((status = 200, description = "The page", body = KeyPage)),
)]
pub(super) async fn list(Reader(operator): Reader, Name(tag): Name, uri: Uri) -> Result<Response> {
    let limit = request::count(&uri, "limit", MAX_PAGE)?.unwrap_or(PAGE);
    let cursor = request::parameter(&uri, "cursor")?.unwrap_or_default();
    Ok(reply::json(
        &operator.list_keys(&tag, &cursor, limit as u32).await?,
    ))
}

/// Let keys go on after their last numbers, from a file with the columns key, last and date
#[utoipa::path(
    post, path = "/admin/tags/{tag}/keys", tag = "admin",
    params(TagPath, ("dry_run" = Option<bool>, Query, description = "Changes nothing")),
    request_body(content = String, content_type = "text/csv"),
    responses((status = 200, description = "How many keys have risen", body = Imported)),
)]
pub(super) async fn import(
    Admin(operator): Admin,
    Name(tag): Name,
    uri: Uri,
    body: Body,
) -> Result<Response> {
    let dry_run = request::flag(&uri, "dry_run")?;
    let raises = raises_in(&request::bytes(body).await?)?;
    Ok(reply::json(
        &operator.import_keys(&tag, raises, dry_run).await?,
    ))
}
