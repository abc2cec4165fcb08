//! What the `tag` and `key` commands work on: the store itself, or a running node.

use std::fmt::Display;

use hyper::Method;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::remote::{Remote, TokenFlags};
use super::{output, settings};
use crate::admin::{Change, Parsed, Revised, TagHistory, View};
use crate::machine::own_actor;
use crate::node::Node;
use crate::role::IfMissing;
use crate::tag::{Edit, Goal, Intent};
use crate::text::path_segment;
use crate::{Config, ErrorKind, Result, TagSpec};

/// One statement locks the rows of this many tags at most.
const TAGS_PER_SET: usize = 250;
/// With a witness, the tags of a set are changed one by one, and a set must end within its deadline.
const TAGS_PER_WITNESSED_SET: usize = 10;
/// A request's body has room for this many definitions.
const TAGS_PER_REQUEST: usize = 100;

#[derive(clap::Args, Default)]
pub(super) struct ServerFlags {
    /// Work through this node's admin API, and not on the database
    #[arg(long, global = true, value_name = "URL")]
    server: Option<String>,
    #[command(flatten)]
    token: TokenFlags,
}

pub(super) enum Backend<'a> {
    Store(&'a Node),
    Server(Box<Remote>),
}

impl ServerFlags {
    pub fn is_set(&self) -> bool {
        self.server.is_some()
    }

    /// Runs one command on the node that the flags name, or else on the store.
    pub async fn with_backend(
        &self,
        config: Config,
        if_missing: IfMissing,
        command: impl AsyncFnOnce(&Backend<'_>) -> Result<()>,
    ) -> Result<()> {
        if let Some(url) = &self.server {
            let remote = Remote::new(url, &self.token, &config)?;
            return command(&Backend::Server(Box::new(remote))).await;
        }
        let on_store = async |node: &std::sync::Arc<Node>, _| command(&Backend::Store(node)).await;
        settings::with_store(config, if_missing, on_store).await
    }
}

pub(super) fn path_of(name: &str) -> String {
    format!("/tags/{}", path_segment(name))
}

fn revised(old: Option<View>, new: View) -> Revised {
    let irreversible = Vec::new();
    Revised {
        old,
        new,
        irreversible,
    }
}

impl Backend<'_> {
    /// Says what a command changed, and where.
    pub fn say_changed(&self, what: impl Display) {
        match self {
            Self::Store(node) => output::changed(node, what),
            Self::Server(remote) => output::note(format_args!("{what} through {}", remote.url)),
        }
    }

    pub async fn create(&self, fields: Edit) -> Result<Revised> {
        match self {
            Self::Store(node) => node.admin.create(fields, own_actor()).await,
            Self::Server(remote) => {
                let new = remote.call(Method::POST, "/tags", Some(fields.0.into()));
                Ok(revised(None, new.await?))
            }
        }
    }

    pub async fn change(&self, name: &str, change: Change) -> Result<Revised> {
        let remote = match self {
            Self::Store(node) => return node.admin.change(name, change, own_actor()).await,
            Self::Server(remote) => remote,
        };
        let path = path_of(name);
        let old: View = remote.get(&path).await?;
        let new = match change {
            Change::Patch(edit) => {
                remote
                    .call(Method::PATCH, &path, Some(edit.0.into()))
                    .await?
            }
            Change::Advance(to) => {
                let path = format!("{path}/advance");
                remote
                    .call(Method::POST, &path, Some(json!({ "to": to })))
                    .await?
            }
            Change::Retire => {
                remote.call::<()>(Method::DELETE, &path, None).await?;
                old.as_retired()
            }
        };
        Ok(revised(Some(old), new))
    }

    /// Brings one tag to its definition, or only says what that would do.
    pub async fn put(&self, spec: TagSpec, dry_run: bool) -> Result<Revised> {
        match self {
            Self::Store(node) if dry_run => node.admin.plan(spec).await,
            Self::Store(node) => node.admin.register(spec, Intent::Put, own_actor()).await,
            Self::Server(remote) => Ok(apply(remote, &[&spec], dry_run).await?.remove(0)),
        }
    }

    /// How many goals [`Self::together`] takes, and how many such calls may run at once.
    pub fn set_limits(&self, dry_run: bool) -> (usize, usize) {
        match self {
            Self::Store(node) if dry_run => (TAGS_PER_SET, node.lanes.first.connections),
            Self::Store(node) if !node.lanes.first.is_witnessed() => (TAGS_PER_SET, 1),
            Self::Server(_) if dry_run => (TAGS_PER_REQUEST, 1),
            // The node may have a witness.
            _ => (TAGS_PER_WITNESSED_SET, 1),
        }
    }

    /// Plans or reaches many goals at once. Each that is left as `None` has to be taken by itself.
    pub async fn together(&self, goals: Vec<Goal>, dry_run: bool) -> Result<Vec<Option<Revised>>> {
        let remote = match self {
            Self::Store(node) => return node.admin.together(goals, dry_run, own_actor()).await,
            Self::Server(remote) => remote,
        };
        let specs: Vec<_> = goals.iter().filter_map(Goal::spec).collect();
        let mut tags = apply(remote, &specs, dry_run).await?.into_iter();
        Ok(goals
            .iter()
            .map(|goal| goal.spec().and_then(|_| tags.next()))
            .collect())
    }

    pub async fn show(&self, name: &str) -> Result<View> {
        match self {
            Self::Store(node) => node.admin.show_tag(name).await,
            Self::Server(remote) => remote.get(&path_of(name)).await,
        }
    }

    /// In the order of their names.
    pub async fn all_tags(&self, with_retired: bool) -> Result<Vec<View>> {
        let mut tags: Vec<View> = match self {
            Self::Store(node) => node.admin.all_tags(with_retired).await?,
            Self::Server(remote) => {
                remote
                    .pages(&format!("/tags?retired={with_retired}&"))
                    .await?
            }
        };
        tags.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tags)
    }

    /// The fields that would register each tag as it is, in the order of the names.
    pub async fn definitions(&self) -> Result<Vec<TagSpec>> {
        let Self::Server(remote) = self else {
            let tags = self.all_tags(false).await?;
            return tags.iter().map(|tag| tag.known_spec().cloned()).collect();
        };
        let tags: Vec<Map<String, Value>> = remote.pages("/definitions?").await?;
        let specs = tags
            .into_iter()
            .map(|fields| Edit(fields).applied_to(TagSpec::default()));
        let mut specs = specs.collect::<Result<Vec<_>>>()?;
        specs.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(specs)
    }

    pub async fn history(&self, name: &str, cursor: &str, limit: u32) -> Result<TagHistory> {
        match self {
            Self::Store(node) => node.admin.history(name, cursor, limit).await,
            Self::Server(remote) => {
                let path = format!("{}/history?limit={limit}&cursor={cursor}", path_of(name));
                remote.get(&path).await
            }
        }
    }

    pub async fn parse(&self, name: &str, text: &str) -> Result<Parsed> {
        match self {
            Self::Store(node) => node.admin.parse(name, text).await,
            Self::Server(remote) => {
                remote
                    .get(&format!("{}/parse/{}", path_of(name), path_segment(text)))
                    .await
            }
        }
    }
}

/// One outcome for each of the `specs`.
async fn apply(remote: &Remote, specs: &[&TagSpec], dry_run: bool) -> Result<Vec<Revised>> {
    #[derive(Deserialize)]
    struct Applied {
        tags: Vec<Revised>,
    }
    if specs.is_empty() {
        return Ok(Vec::new());
    }
    let tags: Vec<_> = specs.iter().map(|spec| Edit::of(spec).0).collect();
    let path = format!("/apply?dry_run={dry_run}");
    let Applied { tags } = remote
        .call(Method::POST, &path, Some(json!({ "tags": tags })))
        .await?;
    if tags.len() != specs.len() {
        return Err(
            ErrorKind::StoreUnavailable.with(format!("{}: its answer lacks some tags", remote.url))
        );
    }
    Ok(tags)
}
