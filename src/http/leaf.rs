//! Meituan Leaf's routes, with its bodies and statuses, so that its clients need no change.

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;

use super::auth::IdRequest;
use super::reply::{self, Format};
use super::request::{self, bad};
use super::shapes::TagPath;
use super::shortcut::literal;
use crate::issuer::Target;
use crate::tag::DEFAULT_LAYOUT;
use crate::{Error, ErrorKind, Result};

const JSON: &str = "application/json;charset=UTF-8";
const SNOWFLAKE: Target<'_> = Target::Layout(DEFAULT_LAYOUT);

/// What Leaf's `/cache` and `/db` show is in the console. A health probe needs its 200 all the same.
pub(super) fn page(path: &str) -> Response {
    // Relative where it can be, so that it also works under a proxy's prefix.
    let console = if path.rfind('/') == Some(0) {
        "admin"
    } else {
        "/admin"
    };
    let page = format!(
        "<!doctype html><meta charset=\"utf-8\"><meta http-equiv=\"refresh\" content=\"0; url={console}\">\
         <title>idmint</title><p>The tags and their buffers are in <a href=\"{console}\">the console</a>.</p>"
    );
    reply::response(
        HeaderValue::from_static("text/html; charset=utf-8"),
        page.into(),
    )
}

/// What a path asks for, if it is one of Leaf's and needs no decoding.
#[inline]
pub(super) fn target(path: &str) -> Option<Target<'_>> {
    let path = path.strip_prefix("/api/")?;
    let path = path.strip_suffix('/').unwrap_or(path);
    let is_plain =
        |name: &&str| literal(name) && !name.contains(';') && !matches!(*name, "." | "..");
    match path.strip_prefix("segment/get/") {
        Some(tag) => Some(tag).filter(is_plain).map(Target::AnyTag),
        None => is_plain(&path.strip_prefix("snowflake/get/")?).then_some(SNOWFLAKE),
    }
}

/// Gives a bare ID its type, as Leaf spells it. A client that wants a `Long` asks for JSON, and the
/// digits are JSON too. A business number is not, so it is always [`Format::Text`].
pub(super) fn typed(mut response: Response, format: Format) -> Response {
    let content_type = match format {
        Format::Text => const { HeaderValue::from_static("text/plain;charset=UTF-8") },
        Format::Json | Format::Numbers => const { HeaderValue::from_static(JSON) },
    };
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

/// Leaf's route for the tag's next ID
#[utoipa::path(
    method(get, post), path = "/api/segment/get/{tag}", tag = "compatibility", params(TagPath),
    responses(
        (status = 200, description = "The ID", content((String = "text/plain"), (i64 = "application/json"))),
        (status = 500, description = "No ID; the header Idmint-Error has the code", body = LeafFailure),
    ),
)]
pub(super) async fn segment(from: IdRequest, tag: &str, body: Body) -> Result<Response> {
    issue(&from, Target::AnyTag(tag), body).await
}

/// Leaf's route for a snowflake
#[utoipa::path(
    method(get, post), path = "/api/snowflake/get/{key}", tag = "compatibility",
    params(("key" = String, Path, description = "Ignored", min_length = 1)),
    responses(
        (status = 200, description = "The ID", content((String = "text/plain"), (i64 = "application/json"))),
        (status = 500, description = "No ID; the header Idmint-Error has the code", body = LeafFailure),
    ),
)]
pub(super) async fn snowflake(from: IdRequest, body: Body) -> Result<Response> {
    issue(&from, SNOWFLAKE, body).await
}

async fn issue(from: &IdRequest, target: Target<'_>, body: Body) -> Result<Response> {
    request::discard(body).await?;
    Ok(match from.issue(target, 1).await {
        Ok(issued) => {
            let format = if issued.printer.is_some() {
                Format::Text
            } else {
                from.format
            };
            typed(reply::issued(Format::Text, issued, false), format)
        }
        // Leaf has no tokens, and so no answer of its own for these.
        Err(error) if matches!(error.kind(), ErrorKind::Forbidden | ErrorKind::Quota) => {
            return Err(error);
        }
        Err(error) => failure(from, &error),
    })
}

/// Spring's error page, as Leaf answers any failure.
#[derive(Serialize, ToSchema)]
struct LeafFailure<'a> {
    timestamp: i64,
    status: u16,
    error: &'static str,
    exception: &'static str,
    message: &'static str,
    path: &'a str,
}

fn failure(from: &IdRequest, error: &Error) -> Response {
    let failure = LeafFailure {
        timestamp: from.app.node().clock.now_ms(),
        status: 500,
        error: "Internal Server Error",
        exception: "com.sankuai.inf.leaf.server.exception.LeafServerException",
        message: match error.kind() {
            ErrorKind::UnknownTag | ErrorKind::TagRetired | ErrorKind::WrongMode => {
                "Result{id=-2, status=EXCEPTION}"
            }
            _ => "Result{id=-3, status=EXCEPTION}",
        },
        path: from.uri.path(),
    };
    let mut response = reply::serialized(JSON, &failure);
    *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
    // Leaf's body has no room for the cause.
    let code = HeaderValue::from_static(error.kind().code());
    response.headers_mut().insert("idmint-error", code);
    response.extensions_mut().insert(error.clone());
    response
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum LeafDecoded {
    #[serde(rename_all = "camelCase")]
    Fields {
        worker_id: String,
        sequence_id: String,
        timestamp: String,
    },
    #[serde(rename_all = "camelCase")]
    Failure { error_msg: &'static str },
}

/// Leaf's route for the fields in a snowflake, with the time in the node's zone
#[utoipa::path(
    method(get, post), path = "/decodeSnowflakeId", tag = "compatibility",
    params(("snowflakeId" = String, Query)),
    responses((status = 200, description = "The fields, or why there are none", body = LeafDecoded)),
)]
pub(super) async fn decode(from: IdRequest, body: Body) -> Result<Response> {
    // Spring reads a parameter from a form too.
    let form = request::bytes(body).await?;
    let posted = url::form_urlencoded::parse(&form).find(|(key, _)| key == "snowflakeId");
    let id = request::parameter(&from.uri, "snowflakeId")?.or(posted.map(|(_, id)| id));
    let id = id.ok_or_else(|| bad("snowflakeId is missing"))?;
    let layout = &from.app.node().generators.get(DEFAULT_LAYOUT)?.setup.layout;
    let fields = layout.decode(&id).ok().and_then(|decoded| {
        let time = jiff::Timestamp::from_millisecond(decoded.unix_ms).ok()?;
        let local = jiff::tz::TimeZone::system().to_datetime(time);
        Some(LeafDecoded::Fields {
            worker_id: decoded.fields[0].1.to_string(),
            sequence_id: decoded.fields[1].1.to_string(),
            timestamp: format!("{}({})", decoded.unix_ms, local.strftime("%F %T%.3f")),
        })
    });
    let error_msg = "snowflakeId is not a snowflake ID";
    let answer = fields.unwrap_or(LeafDecoded::Failure { error_msg });
    Ok(reply::serialized(JSON, &answer))
}
