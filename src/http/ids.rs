//! The routes that hand out IDs.

use std::borrow::Cow;

use axum::body::Body;
use axum::http::Uri;
use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;

use super::auth::IdRequest;
use super::request::{self, Name, bad};
use super::shapes::{Count, ExactHeader, ExactQuery, IdPath, Ids, Layout, TagPath};
use super::{exact, reply, sequence};
use crate::issuer::Target;
use crate::node::Node;
use crate::run::MAX_RANGE;
use crate::snowflake::{Decoded, LayoutView};
use crate::tag::DEFAULT_LAYOUT;
use crate::{ErrorKind, Result};

/// The tag's next ID, whatever its mode
#[utoipa::path(
    method(get, post),
    path = "/segment/{tag}",
    tag = "ids",
    params(TagPath, Count, ExactQuery, ExactHeader),
    responses(Ids)
)]
pub(super) async fn segment(from: IdRequest, Name(tag): Name, body: Body) -> Result<Response> {
    refuse_layout(&from.uri)?;
    request::discard(body).await?;
    let has_date = from.refuse_date().is_err();
    match issue(&from, Target::AnyTag(&tag), Body::empty()).await {
        // A sequence tag's own sequence is that of the empty key, and may be another node's.
        Err(error) if error.kind() == ErrorKind::WrongMode || has_date => {
            if let Some(tag) = from.app.service.exact(&from.caller, &tag).await? {
                return exact::one_key(&from, &tag, String::new()).await;
            }
            from.refuse_date()?;
            let call = from.sequence(&tag).await.map_err(|_| error)?;
            sequence::values(&from.app, &call, "", from.count()?, from.format).await
        }
        answer => answer,
    }
}

/// The next ID of a snowflake tag
#[utoipa::path(
    method(get, post),
    path = "/snowflake/{tag}",
    tag = "ids",
    params(TagPath, Count),
    responses(Ids)
)]
pub(super) async fn snowflake_tag(
    from: IdRequest,
    Name(tag): Name,
    body: Body,
) -> Result<Response> {
    refuse_layout(&from.uri)?;
    issue(&from, Target::SnowflakeTag(&tag), body).await
}

/// A snowflake, which needs no tag
#[utoipa::path(
    method(get, post),
    path = "/snowflake",
    tag = "ids",
    params(Layout, Count),
    responses(Ids)
)]
pub(super) async fn snowflake(from: IdRequest, body: Body) -> Result<Response> {
    issue(&from, Target::Layout(&layout(&from.uri)?), body).await
}

async fn issue(from: &IdRequest, target: Target<'_>, body: Body) -> Result<Response> {
    let count = from.count()?;
    from.refuse_date()?;
    request::discard(body).await?;
    let issued = from.issue(target, count.unwrap_or(1)).await?;
    Ok(reply::issued(from.format, issued, count.is_some()))
}

fn layout(uri: &Uri) -> Result<Cow<'_, str>> {
    Ok(request::parameter(uri, "layout")?.unwrap_or(DEFAULT_LAYOUT.into()))
}

/// Ignoring it would hand out IDs of another layout than the caller believes.
fn refuse_layout(uri: &Uri) -> Result<()> {
    let fault = "layout is fixed when a tag is registered; leave it out here";
    request::parameter(uri, "layout")?.map_or(Ok(()), |_| Err(bad(fault)))
}

/// The IDs `start`, `start + stride` and so on, `count` in all.
#[derive(Serialize, ToSchema)]
struct Range {
    start: String,
    count: u64,
    stride: i64,
}

/// Up to `count` IDs of a segment tag, for the caller to hand out
#[utoipa::path(
    method(get, post), path = "/range/{tag}", tag = "ids",
    params(TagPath, ("count" = u64, Query, minimum = 1, maximum = 10000000)),
    responses((status = 200, description = "The range", body = Range)),
)]
pub(super) async fn range(from: IdRequest, Name(tag): Name, body: Body) -> Result<Response> {
    let count = request::count(&from.uri, "count", MAX_RANGE)?;
    let count = count.ok_or_else(|| bad("count is missing: ask for /range/{tag}?count=1000"))?;
    from.refuse_date()?;
    request::discard(body).await?;
    let run = from.app.service.range(&from.caller, &tag, count).await?;
    Ok(reply::json(&Range {
        start: run.start.to_string(),
        count: run.count,
        stride: run.stride,
    }))
}

/// The time and the fields in a snowflake
#[utoipa::path(
    method(get, post), path = "/decode/{id}", tag = "ids", params(IdPath, Layout),
    responses((status = 200, description = "What the ID says", body = Decoded)),
)]
pub(super) async fn decode(from: IdRequest, Name(id): Name) -> Result<Response> {
    decoded(from.app.node(), &id, &from.uri)
}

#[derive(Serialize, ToSchema)]
struct Layouts {
    layouts: Vec<LayoutView>,
}

/// The exact definition of each layout that this node knows
#[utoipa::path(
    method(get, post), path = "/layouts", tag = "ids",
    responses((status = 200, description = "The layouts", body = Layouts)),
)]
pub(super) async fn layouts(from: IdRequest) -> Response {
    let setups = from.app.node().generators.setups.iter();
    reply::json(&Layouts {
        layouts: setups.map(|setup| setup.layout.view()).collect(),
    })
}

pub(super) fn decoded(node: &Node, id: &str, uri: &Uri) -> Result<Response> {
    let generator = node.generators.get(&layout(uri)?)?;
    Ok(reply::json(&generator.setup.layout.decode(id)?))
}
