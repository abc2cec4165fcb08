//! What a server does for its callers, whatever protocol they speak: it checks their tokens, issues
//! IDs, and forwards a key to its owner.
//!
//! Each call that gives IDs takes a [`Caller`], which only [`Service::authenticate`] makes. So no
//! protocol can leave the check out.

mod forward;
mod forward_batch;
mod key_file;
mod keyring;
mod operator;
mod refusals;
mod rights;
mod scoped;
mod tls;
mod tokens;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use parking_lot::Mutex;
use subtle::ConstantTimeEq;

pub(crate) use forward::{Forward, Keys, PeerAnswer, Peers, SequenceCall};
pub(crate) use key_file::raises_in;
pub(crate) use keyring::Keyring;
pub(crate) use operator::Operator;
pub(crate) use refusals::{Errors, Refusals};
use rights::Charge;
pub(crate) use rights::Rights;
pub(crate) use tls::Tls;
pub(crate) use tokens::Keyrings;

use crate::catalog::{ServedTag, Serving};
use crate::config::TokenRole;
use crate::issuer::{Issued, Target};
use crate::ledger::{Numbers, Order};
use crate::node::Node;
use crate::run::Run;
use crate::tag::Mode;
use crate::{Error, Result, key};

pub(crate) struct Service {
    pub node: Arc<Node>,
    pub keyrings: Keyrings,
    pub tls: Arc<Tls>,
    pub errors: Errors,
    pub refusals: Refusals,
    /// Set when the node begins to stop.
    pub draining: AtomicBool,
    /// For each setting that names a file, why the last reload failed, if it did.
    pub file_faults: Mutex<BTreeMap<&'static str, Option<String>>>,
    /// The way to the other nodes.
    pub peers: Box<dyn Peers>,
}

/// What a request shows of who sent it.
#[derive(Clone, Copy)]
pub(crate) struct Credentials<'a> {
    pub token: Option<&'a [u8]>,
    /// The id of the sender's store, if the sender is a node that forwards the request.
    pub forwarded_from: Option<&'a [u8]>,
    /// The token of this node's lease on its sections, as such a node has read it from the store.
    pub lease: Option<&'a [u8]>,
}

/// Proof that a request may take IDs.
#[derive(Clone)]
pub(crate) struct Caller<'a> {
    /// A forward carries it on to the key's owner.
    token: Option<Cow<'a, [u8]>>,
    origin: Origin,
    /// `None` if the node lets anyone take IDs.
    rights: Option<Arc<Rights>>,
    /// Whether the node that forwards it has proved to be one, and so has counted it already.
    is_counted: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Origin {
    Client,
    /// Another node of this store.
    Peer,
    /// A node of another store, whose key's owner once had this node's address.
    OtherStore,
}

impl Caller<'_> {
    /// Whether another node sent the request.
    pub fn is_forwarded(&self) -> bool {
        self.origin != Origin::Client
    }

    /// The same caller, with its own copy of the token.
    pub fn into_owned(self) -> Caller<'static> {
        Caller {
            token: self.token.map(|token| token.into_owned().into()),
            origin: self.origin,
            rights: self.rights,
            is_counted: self.is_counted,
        }
    }

    #[inline]
    fn require(&self, target: Target<'_>) -> Result<()> {
        let rights = self.rights.as_ref();
        rights.map_or(Ok(()), |rights| rights.require_target(target))
    }

    /// Counts from `least` to `most` IDs against the token's quota.
    #[inline]
    fn charge(&self, least: u64, most: u64) -> Result<Charge<'_>> {
        match &self.rights {
            Some(rights) if !self.is_counted => rights.charge(least, most, Instant::now),
            _ => Ok(Charge::free(most)),
        }
    }

    fn screen(&self, error: Error) -> Error {
        match &self.rights {
            Some(rights) => rights.screen(error),
            None => error,
        }
    }

    /// One ID from `take`, if the caller may have it.
    #[inline]
    fn try_take<T>(&self, target: Target<'_>, take: impl FnOnce() -> Option<T>) -> Option<T> {
        if self.rights.is_none() {
            return take();
        }
        self.require(target).ok()?;
        let charge = self.charge(1, 1).ok()?;
        let id = take();
        charge.settle(id.is_some().into());
        id
    }
}

impl Service {
    pub fn new(node: Arc<Node>, keyrings: Keyrings, tls: Arc<Tls>, peers: Box<dyn Peers>) -> Self {
        let service = Self {
            node,
            keyrings,
            tls,
            errors: Errors::default(),
            refusals: Refusals::default(),
            draining: AtomicBool::new(false),
            file_faults: Mutex::default(),
            peers,
        };
        service.reload_files();
        service
    }

    /// Reads the files of the tokens and of TLS again. It may block.
    pub fn reload_files(&self) {
        for (setting, outcome) in self.keyrings.reload().into_iter().chain(self.tls.reload()) {
            let fault = outcome.err();
            let earlier = self.file_faults.lock().insert(setting, fault.clone());
            if fault.is_some() && fault != earlier.flatten() {
                let what = if setting.starts_with("tls") {
                    "certificates"
                } else {
                    "tokens"
                };
                tracing::warn!(fault, "keeping the {what} that were read before");
            }
        }
    }

    /// Counts a request that has failed.
    pub fn note_failure(&self, error: &Error, client: SocketAddr) {
        self.errors.count(error.kind());
        self.refusals.note(error, client);
    }

    /// Lets a request take IDs if its token has that role, or if the node has no such tokens.
    #[inline]
    pub fn authenticate<'a>(&self, credentials: Credentials<'a>) -> Result<Caller<'a>> {
        let rights = self.keyrings.for_ids(credentials.token)?;
        let origin = match credentials.forwarded_from {
            None => Origin::Client,
            Some(id) if self.node.lanes.store_id().map(str::as_bytes) == Some(id) => Origin::Peer,
            Some(_) => Origin::OtherStore,
        };
        let is_our_lease = |given: &[u8]| {
            let sequences = &self.node.sequences;
            sequences.has_lease(|own| own.as_bytes().ct_eq(given).into())
        };
        Ok(Caller {
            token: credentials.token.map(Cow::Borrowed),
            origin,
            rights,
            is_counted: credentials.lease.is_some_and(is_our_lease),
        })
    }

    /// Lets a request use the admin routes, if its token has this role.
    pub fn operator(&self, credentials: Credentials<'_>, role: TokenRole) -> Result<Operator> {
        Ok(Operator {
            rights: self.keyrings.for_admin(credentials.token, role)?,
            node: self.node.clone(),
        })
    }

    /// Fails unless the request may read the metrics.
    pub fn check_metrics(&self, credentials: Credentials<'_>) -> Result<()> {
        self.keyrings.for_metrics(credentials.token)
    }

    /// One integer, if that needs no wait. This is the hot path, and it allocates nothing.
    #[inline]
    pub fn try_one(&self, caller: &Caller<'_>, target: Target<'_>) -> Option<i64> {
        caller.try_take(target, || self.node.issuer.try_one(target))
    }

    /// One business number, if that needs no wait.
    #[inline]
    pub fn try_number(&self, caller: &Caller<'_>, target: Target<'_>) -> Option<String> {
        caller.try_take(target, || self.node.issuer.try_number(target))
    }

    /// A key's next value and the version of the tag's routes, if this node owns the key and that
    /// needs no wait.
    #[inline]
    pub fn try_key(&self, caller: &Caller<'_>, tag: &str, key: &str) -> Option<(i64, i64)> {
        if caller.origin == Origin::OtherStore || key::check(key).is_err() {
            return None;
        }
        caller.try_take(Target::Tag(tag), || {
            self.node.catalog.peek(tag, |tag| {
                let Serving::Sequence(sequence) = &tag.serving else {
                    return None;
                };
                let value = sequence.try_one(&self.node.sequences, key)?;
                Some((value, sequence.routes.load().version))
            })
        })
    }

    /// Exactly `count` IDs, or an error and none.
    pub async fn issue(
        &self,
        caller: &Caller<'_>,
        target: Target<'_>,
        count: u64,
    ) -> Result<Issued> {
        caller.require(target)?;
        let charge = caller.charge(count, count)?;
        let issued = self.node.issuer.issue(target, count).await;
        charge.settle(if issued.is_ok() { count } else { 0 });
        issued.map_err(|error| caller.screen(error))
    }

    /// Up to `count` evenly spaced IDs of a segment tag.
    pub async fn range(&self, caller: &Caller<'_>, tag: &str, count: u64) -> Result<Run> {
        caller.require(Target::Tag(tag))?;
        // Until it is settled, a charge keeps the token's other requests from that part of the quota.
        let most = self.node.catalog.peek(tag, |tag| Some(tag.max_count));
        let charge = caller.charge(1, count.min(most.unwrap_or(count)))?;
        let run = self.node.issuer.range(tag, charge.count).await;
        charge.settle(run.as_ref().map_or(0, |run| run.count));
        run.map_err(|error| caller.screen(error))
    }

    /// Exactly `count` IDs of a segment tag with no other between them, or an error and none.
    pub async fn block(&self, caller: &Caller<'_>, tag: &str, count: u64) -> Result<Run> {
        caller.require(Target::Tag(tag))?;
        let charge = caller.charge(count, count)?;
        let run = self.node.issuer.block(tag, count).await;
        charge.settle(if run.is_ok() { count } else { 0 });
        run.map_err(|error| caller.screen(error))
    }

    /// Whether the tag is a sequence, exact or not.
    pub async fn has_keys(&self, caller: &Caller<'_>, tag: &str) -> Result<bool> {
        caller.require(Target::Tag(tag))?;
        let has_keys = |tag: Arc<ServedTag>| async move { Ok(tag.mode() == Some(Mode::Sequence)) };
        let found = self.node.catalog.with_tag(tag, has_keys).await;
        found.map_err(|error| caller.screen(error))
    }

    /// The tag, if it is an exact sequence. Its numbers then come from [`Self::numbers`].
    pub async fn exact(&self, caller: &Caller<'_>, tag: &str) -> Result<Option<Arc<ServedTag>>> {
        caller.require(Target::Tag(tag))?;
        let found = self.node.issuer.exact(tag).await;
        found.map_err(|error| caller.screen(error))
    }

    /// All of the order's numbers, or an error and none. A repeated order counts against no quota.
    pub async fn numbers(
        &self,
        caller: &Caller<'_>,
        tag: &ServedTag,
        mut order: Order,
    ) -> Result<Numbers> {
        caller.require(Target::Tag(&tag.name))?;
        let count = order.total();
        let charge = caller.charge(count, count);
        order.refusal = charge.as_ref().err().cloned();
        let numbers = self.node.issuer.numbers(tag, order).await;
        let is_new = numbers.as_ref().is_ok_and(|numbers| !numbers.is_replay);
        if let Ok(charge) = charge {
            charge.settle(if is_new { count } else { 0 });
        }
        numbers
    }

    /// Begins a request for values of a sequence tag that is not exact.
    pub async fn sequence<'a>(
        &'a self,
        caller: &'a Caller<'a>,
        tag: &str,
    ) -> Result<SequenceCall<'a>> {
        caller.require(Target::Tag(tag))?;
        let found = self.node.issuer.sequence(tag).await;
        let (tag, max_count) = found.map_err(|error| caller.screen(error))?;
        Ok(SequenceCall::new(self, caller, tag, max_count))
    }
}
