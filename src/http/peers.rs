//! Forwarding a sequence's keys to their owner, over HTTP.

use std::cell::RefCell;
use std::sync::Arc;

use async_trait::async_trait;
use axum::body::Bytes;
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, HeaderName};
use serde_json::json;

use crate::service::{Forward, Keys, PeerAnswer, Peers, Tls};
use crate::text::path_segment;
use crate::transport::{self, Authorities, Transport};
use crate::{ErrorKind, Result};

/// Marks a forwarded request, and carries the id of the sender's store.
pub(super) const FORWARDED: HeaderName = HeaderName::from_static("idmint-forwarded");

/// Carries the token of the receiver's lease.
pub(super) const LEASE: HeaderName = HeaderName::from_static("idmint-lease");

pub(super) struct HttpPeers {
    pub tls: Arc<Tls>,
}

/// A thread's connections to the other nodes, and what they were made with.
struct Kept {
    transport: Arc<Transport>,
    own_authorities: Option<Arc<Authorities>>,
    is_for_https: bool,
}

impl HttpPeers {
    /// Each thread forwards on connections of its own, so that an answer wakes no other thread.
    fn transport(&self, url: &str) -> Result<Arc<Transport>> {
        thread_local! {
            static KEPT: RefCell<Option<Kept>> = const { RefCell::new(None) };
        }
        let own_authorities = self.tls.authorities();
        let is_for_https = url.starts_with("https");
        let address = |it: &Option<Arc<Authorities>>| it.as_ref().map(Arc::as_ptr);
        KEPT.with_borrow_mut(|kept| {
            if let Some(kept) = kept
                && address(&kept.own_authorities) == address(&own_authorities)
                && (kept.is_for_https || !is_for_https)
            {
                return Ok(kept.transport.clone());
            }
            let transport = Arc::new(match &own_authorities {
                Some(authorities) => Transport::new(authorities),
                None => Transport::new(&Authorities::new(None, is_for_https)?),
            });
            *kept = Some(Kept {
                transport: transport.clone(),
                own_authorities,
                is_for_https,
            });
            Ok(transport)
        })
    }
}

#[async_trait]
impl Peers for HttpPeers {
    async fn ask(&self, url: &str, forward: Forward<'_>) -> PeerAnswer {
        let transport = match self.transport(url) {
            Ok(transport) => transport,
            Err(error) => return PeerAnswer::Failed(error.to_string()),
        };
        let mut headers = HeaderMap::new();
        let bearer = forward.token.and_then(transport::bearer);
        headers.extend(bearer.map(|value| (AUTHORIZATION, value)));
        headers.extend(forward.store_id.parse().ok().map(|id| (FORWARDED, id)));
        headers.extend(forward.lease.parse().ok().map(|lease| (LEASE, lease)));
        let (body, expected) = match &forward.keys {
            Keys::One { .. } => (Bytes::new(), 1),
            Keys::Many(keys) => (json!({ "keys": keys }).to_string().into(), keys.len()),
        };
        match transport.post(address(url, &forward), headers, body).await {
            Ok(Ok((_, body))) => match transport::numbers(&body, expected) {
                Some(values) => PeerAnswer::Values(values),
                None => PeerAnswer::Failed("it is no idmint node".into()),
            },
            Ok(Err(error)) if error.kind() == ErrorKind::NotFound => {
                PeerAnswer::Failed(error.to_string())
            }
            Ok(Err(error)) => PeerAnswer::Refused(error),
            Err(cause) => PeerAnswer::Failed(cause),
        }
    }
}

fn address(url: &str, forward: &Forward<'_>) -> String {
    let tag = path_segment(forward.tag);
    let Keys::One { key, count } = forward.keys else {
        return format!("{url}/sequence/{tag}");
    };
    let query = (count != 1).then(|| format!("?count={count}"));
    let query = query.unwrap_or_default();
    match key {
        "" => format!("{url}/segment/{tag}{query}"),
        key => format!("{url}/sequence/{tag}/{}{query}", path_segment(key)),
    }
}
