//! A way round the router for the plain request for one ID, which is nearly every request.
//!
//! [`answer`] only ever succeeds. Whatever it does not recognise, may not serve, or would have to wait
//! for goes to the router, so every error comes from one place. The exception is a key that another
//! node owns, which is too usual for that: [`KeyRequest`] calls the route's own code.

use axum::http::Request;
use axum::response::Response;
use hyper::body::Body;

use super::reply::Format;
use super::{App, auth, leaf, numbers, reply, request, sequence};
use crate::catalog::{ServedTag, Serving};
use crate::issuer::Target;
use crate::service::{Caller, Service};
use crate::tag::DEFAULT_LAYOUT;
use crate::{Result, key};

#[inline]
pub(super) fn answer(app: &App, request: &Request<impl Body>) -> Option<Response> {
    let service = &app.service;
    let path = request.uri().path();
    let caller = plain_caller(app, request)?;
    let format = request::format(request.headers());
    if let Some(target) = leaf::target(path) {
        // A business number goes to the router if its caller asks for JSON.
        let response = match format {
            Format::Text => one(service, &caller, target, format)?,
            _ => reply::one(Format::Text, service.try_one(&caller, target)?),
        };
        return Some(leaf::typed(response, format));
    }
    let Some((tag, key)) = tag_and_key(path) else {
        return one(service, &caller, target(path)?, format);
    };
    let (value, version) = service.try_key(&caller, tag, key)?;
    let response = reply::one(format, value);
    Some(sequence::routed(response, version, app.own_url()))
}

/// The caller of a request that has no query and no body, and may take IDs.
#[inline]
fn plain_caller<'a>(app: &App, request: &'a Request<impl Body>) -> Option<Caller<'a>> {
    let is_plain = request.uri().query().is_none() && request.body().is_end_stream();
    if !is_plain || !auth::takes_ids(request.method()) {
        return None;
    }
    let credentials = auth::credentials(request.headers());
    app.service.authenticate(credentials).ok()
}

#[inline]
fn tag_and_key(path: &str) -> Option<(&str, &str)> {
    let rest = path.strip_prefix("/sequence/")?;
    rest.split_once('/').filter(|_| !rest.contains('%'))
}

/// A plain request for one value of a key, which [`answer`] could not serve at once.
pub(super) struct KeyRequest<'a> {
    caller: Caller<'a>,
    tag: &'a str,
    key: &'a str,
    format: Format,
}

impl<'a> KeyRequest<'a> {
    pub fn of(app: &App, request: &'a Request<impl Body>) -> Option<Self> {
        let (tag, key) = tag_and_key(request.uri().path())?;
        key::check(key).ok().filter(|()| !tag.is_empty())?;
        let has_owners =
            |tag: &ServedTag| matches!(tag.serving, Serving::Sequence(_)).then_some(());
        app.node().catalog.peek(tag, has_owners)?;
        Some(Self {
            caller: plain_caller(app, request)?,
            tag,
            key,
            format: request::format(request.headers()),
        })
    }

    pub async fn answer(self, app: &App) -> Result<Response> {
        let call = app.service.sequence(&self.caller, self.tag).await?;
        sequence::values(app, &call, self.key, None, self.format).await
    }
}

#[inline]
fn one(
    service: &Service,
    caller: &Caller<'_>,
    target: Target<'_>,
    format: Format,
) -> Option<Response> {
    match service.try_one(caller, target) {
        Some(id) => Some(reply::one(format, id)),
        None => Some(numbers::one(format, service.try_number(caller, target)?)),
    }
}

/// Whether this part of a path is one name, and needs no decoding.
pub(super) fn literal(name: &&str) -> bool {
    !name.is_empty() && !name.bytes().any(|byte| matches!(byte, b'%' | b'/'))
}

fn target(path: &str) -> Option<Target<'_>> {
    if let Some(name) = path.strip_prefix("/segment/") {
        return Some(name).filter(literal).map(Target::AnyTag);
    }
    if let Some(name) = path.strip_prefix("/snowflake/") {
        return Some(name).filter(literal).map(Target::SnowflakeTag);
    }
    (path == "/snowflake").then_some(Target::Layout(DEFAULT_LAYOUT))
}
