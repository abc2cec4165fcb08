//! A way round the router for the plain request for one ID, which is nearly every request.
//!
//! It only ever succeeds. Whatever it does not recognise, may not serve, or would have to wait for
//! goes to the router, so every error comes from one place.

use axum::http::Request;
use axum::response::Response;
use hyper::body::Body;

use super::{App, reply, request};
use crate::mint::Target;
use crate::snowflake::DEFAULT_LAYOUT;

#[inline]
pub(super) fn answer(app: &App, request: &Request<impl Body>) -> Option<Response> {
    let (uri, headers) = (request.uri(), request.headers());
    let plain = uri.query().is_none() && request.body().is_end_stream();
    if !plain || !request::takes_ids(request.method()) {
        return None;
    }
    let target = target(uri.path())?;
    if app
        .api_tokens
        .as_ref()
        .is_some_and(|tokens| !tokens.admits(headers))
    {
        return None;
    }
    Some(reply::one(
        request::format(headers),
        app.node.try_one(target)?,
    ))
}

fn target(path: &str) -> Option<Target<'_>> {
    let literal = |name: &&str| !name.bytes().any(|byte| matches!(byte, b'%' | b'/'));
    if let Some(name) = path.strip_prefix("/segment/") {
        return Some(name).filter(literal).map(Target::Tag);
    }
    match path.strip_prefix("/snowflake")? {
        "" => Some(Target::Layout(DEFAULT_LAYOUT)),
        rest => rest
            .strip_prefix('/')
            .filter(literal)
            .map(Target::SnowflakeTag),
    }
}
