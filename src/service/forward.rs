//! Getting a sequence's values from whichever node owns them.
//!
//! A request is forwarded once at most: a node never passes on one that came from another node. If
//! the routes were stale, the first node reads them again and tries anew, until its deadline. A
//! forward whose answer is lost leaves a gap, and repeats nothing.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::time::{Instant, timeout_at};

use super::forward_batch::{self, Place};
use super::{Caller, Charge, Origin, Service};
use crate::Result;
use crate::issuer::check_batch;
use crate::sequence::{Outcome, Peer, Sequence};

/// The way to the other nodes. The server's protocol supplies it.
#[async_trait]
pub(crate) trait Peers: Send + Sync {
    /// Asks the node at `url`. It has no deadline of its own.
    async fn ask(&self, url: &str, forward: Forward<'_>) -> PeerAnswer;
}

/// A request to the owner of some keys.
pub(crate) struct Forward<'a> {
    pub tag: &'a str,
    pub keys: Keys<'a>,
    /// The token of the caller for whom this node asks.
    pub token: Option<&'a [u8]>,
    /// The id of this node's store. By now, the owner's address may belong to another cluster.
    pub store_id: &'a str,
    /// The token of the owner's lease. It shows the owner that this is a node, and no caller.
    pub lease: &'a str,
}

pub(crate) enum Keys<'a> {
    /// `count` consecutive values of one key. The answer is the first of them.
    One { key: &'a str, count: u64 },
    /// The next value of each key.
    Many(Vec<&'a str>),
}

pub(crate) enum PeerAnswer {
    /// One for each key that was asked for.
    Values(Vec<i64>),
    /// The owner's own refusal, which is for the caller.
    Refused(crate::Error),
    /// Why there is neither. Other routes may do better.
    Failed(String),
}

/// One request for values of a sequence tag.
pub(crate) struct SequenceCall<'a> {
    pub tag: Arc<Sequence>,
    service: &'a Service,
    pub caller: &'a Caller<'a>,
    max_count: u64,
    deadline: Instant,
}

/// The places in a list of keys that go to one owner.
struct Group {
    owner: Arc<Peer>,
    places: Vec<usize>,
}

impl<'a> SequenceCall<'a> {
    pub(super) fn new(
        service: &'a Service,
        caller: &'a Caller<'a>,
        tag: Arc<Sequence>,
        max_count: u64,
    ) -> Self {
        Self {
            max_count,
            tag,
            service,
            caller,
            deadline: Instant::now() + service.node.waits.request_timeout,
        }
    }

    /// The first of `count` consecutive values, and their owner unless that is this node.
    pub async fn one_key(&self, key: &str, count: u64) -> Result<(i64, Option<Arc<Peer>>)> {
        let charge = self.charge(count)?;
        let values = self.find_one_key(key, count).await;
        charge.settle(if values.is_ok() { count } else { 0 });
        values
    }

    /// The next value of each key. A key that is there twice gets two, in rising order.
    pub async fn many_keys(&self, keys: &[String]) -> Result<Vec<i64>> {
        let count = keys.len() as u64;
        let charge = self.charge(count)?;
        // After an error the charge stands, because the other keys may have moved on.
        let values = self.find_many_keys(keys).await?;
        charge.settle(count);
        Ok(values)
    }

    fn charge(&self, count: u64) -> Result<Charge<'_>> {
        // A node may forward many callers' requests as one.
        if !self.caller.is_counted {
            check_batch(&self.tag.name, count, self.max_count)?;
        }
        self.caller.charge(count, count)
    }

    async fn find_one_key(&self, key: &str, count: u64) -> Result<(i64, Option<Arc<Peer>>)> {
        let mut failures = 0;
        loop {
            let owner = match self.take(key, count).await? {
                Outcome::Values(first) => return Ok((first, None)),
                Outcome::Elsewhere(owner) => owner,
            };
            if count == 1
                && failures == 0
                && let Some(value) = self.in_batch(&owner, key).await
            {
                return Ok((value, Some(owner)));
            }
            match self.ask(&owner, Keys::One { key, count }).await {
                PeerAnswer::Values(values) => return Ok((values[0], Some(owner))),
                PeerAnswer::Refused(error) => return Err(error),
                PeerAnswer::Failed(cause) => self.reroute(&mut failures, &cause).await?,
            }
        }
    }

    async fn find_many_keys(&self, keys: &[String]) -> Result<Vec<i64>> {
        let mut values = vec![None; keys.len()];
        let mut failures = 0;
        loop {
            let groups = self.take_own(keys, &mut values).await?;
            let answers = groups.iter().map(|group| {
                let keys = group.places.iter().map(|&place| keys[place].as_str());
                self.ask(&group.owner, Keys::Many(keys.collect()))
            });
            let mut failure = None;
            for (group, answer) in groups.iter().zip(join_all(answers).await) {
                match answer {
                    PeerAnswer::Values(given) => {
                        for (&place, value) in group.places.iter().zip(given) {
                            values[place] = Some(value);
                        }
                    }
                    PeerAnswer::Refused(error) => return Err(error),
                    PeerAnswer::Failed(cause) => failure = Some(cause),
                }
            }
            match failure {
                Some(cause) => self.reroute(&mut failures, &cause).await?,
                None => return Ok(values.into_iter().flatten().collect()),
            }
        }
    }

    /// Fills in the missing values of this node's own keys, and groups the others by their owners.
    async fn take_own(&self, keys: &[String], values: &mut [Option<i64>]) -> Result<Vec<Group>> {
        let mut groups: Vec<Group> = Vec::new();
        // All of one key's places go the same way, or a later one could get a lower value.
        let mut group_of_key = foldhash::HashMap::<&str, usize>::default();
        for (place, key) in keys.iter().enumerate() {
            if values[place].is_some() {
                continue;
            }
            if let Some(&group) = group_of_key.get(key.as_str()) {
                groups[group].places.push(place);
                continue;
            }
            match self.take(key, 1).await? {
                Outcome::Values(value) => values[place] = Some(value),
                Outcome::Elsewhere(owner) => {
                    let known = groups.iter().position(|g| Arc::ptr_eq(&g.owner, &owner));
                    let group = known.unwrap_or_else(|| {
                        let places = Vec::new();
                        groups.push(Group { owner, places });
                        groups.len() - 1
                    });
                    groups[group].places.push(place);
                    group_of_key.insert(key, group);
                }
            }
        }
        Ok(groups)
    }

    async fn take(&self, key: &str, count: u64) -> Result<Outcome> {
        if self.caller.origin == Origin::OtherStore {
            let why = "the node at its owner's address is on another store";
            return Err(self.tag.no_owner(why));
        }
        self.tag.take(key, count, self.deadline).await
    }

    /// Returns `None` if no other request joined the batch, or if the batch failed. The caller then
    /// asks alone, and so gets an error of its own.
    async fn in_batch(&self, owner: &Arc<Peer>, key: &str) -> Option<i64> {
        if key.is_empty() || self.caller.is_forwarded() {
            return None;
        }
        let token = self.caller.token.as_deref();
        let followers = match forward_batch::join(owner, &self.tag, token, key).await {
            Place::Follower(value) => return timeout_at(self.deadline, value).await.ok()?.ok(),
            Place::Leader(followers) if followers.is_empty() => return None,
            Place::Leader(followers) => followers,
        };
        let keys = followers.iter().map(|follower| follower.key.as_str());
        let keys = Keys::Many(keys.chain([key]).collect());
        let PeerAnswer::Values(mut values) = self.ask(owner, keys).await else {
            return None;
        };
        let own = values.pop();
        for (follower, value) in followers.into_iter().zip(values) {
            let _ = follower.value.send(value);
        }
        own
    }

    async fn ask(&self, owner: &Arc<Peer>, keys: Keys<'_>) -> PeerAnswer {
        if self.caller.is_forwarded() {
            return PeerAnswer::Failed("it has moved on from the node that was asked".into());
        }
        let forward = Forward {
            tag: &self.tag.name,
            keys,
            lease: &owner.lease,
            token: self.caller.token.as_deref(),
            store_id: self.service.node.lanes.store_id().unwrap_or_default(),
        };
        let ask = async {
            let _permit = owner.forwards.acquire().await;
            self.service.peers.ask(&owner.url, forward).await
        };
        let cause = tokio::select! {
            biased;
            answer = timeout_at(self.deadline, ask) => match answer {
                Ok(PeerAnswer::Failed(cause)) => cause,
                Ok(answer) => return answer,
                Err(_) => "no answer in time".into(),
            },
            () = self.tag.until_gone(owner) => "it has left".into(),
        };
        PeerAnswer::Failed(format!("{}: {cause}", owner.url))
    }

    /// Counts a failure, and waits for new routes or gives up.
    ///
    /// A forwarded request tries only once more. It may be what tells this node that a section has
    /// become its own.
    async fn reroute(&self, failures: &mut u32, cause: &str) -> Result<()> {
        *failures += 1;
        if *failures > 1 {
            if self.caller.is_forwarded() {
                return Err(self.tag.no_owner(cause));
            }
            if let Some(outage) = self.service.node.lanes.first.health.outage() {
                return Err(outage);
            }
        }
        self.tag.reroute(self.deadline).await;
        if Instant::now() >= self.deadline {
            return Err(self.tag.no_owner(cause));
        }
        Ok(())
    }
}
