//! What a token with the role `read` or `admin` can do to its tags.

use std::sync::Arc;

use jiff::civil::Date;

use super::Rights;
use crate::Result;
use crate::admin::{Change, Imported, KeyPage, Parsed, Revised, TagHistory, View};
use crate::config::TokenRole;
use crate::ledger::{KeyState, Raise};
use crate::node::Node;
use crate::store::{Cursor, Page};
use crate::tag::{Edit, Goal, Intent, TagSpec};
use crate::text::quoted;

/// Proof that a request may use the admin routes. Each call checks the token's role and its tags.
pub(crate) struct Operator {
    /// For what is about the node, and about no tag.
    pub node: Arc<Node>,
    pub rights: Arc<Rights>,
}

impl Operator {
    /// Runs a call about one tag, if the token has that tag and this role.
    async fn on<T>(
        &self,
        name: &str,
        role: TokenRole,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.rights.require_role(role)?;
        self.rights.require_tag(name)?;
        call.await.map_err(|error| self.rights.screen(error))
    }

    fn actor(&self) -> Arc<str> {
        self.rights.name.clone()
    }

    pub async fn create(&self, fields: Edit) -> Result<Revised> {
        let name = fields.applied_to(TagSpec::default())?.name;
        let create = self.node.admin.create(fields, self.actor());
        self.on(&name, TokenRole::Admin, create).await
    }

    pub async fn put(&self, spec: TagSpec) -> Result<Revised> {
        let name = spec.name.clone();
        let put = self.node.admin.register(spec, Intent::Put, self.actor());
        self.on(&name, TokenRole::Admin, put).await
    }

    pub async fn change(&self, name: &str, change: Change) -> Result<Revised> {
        let change = self.node.admin.change(name, change, self.actor());
        self.on(name, TokenRole::Admin, change).await
    }

    /// Brings each tag to its definition, or only says what that would do. After an error, some of
    /// the tags may have changed.
    pub async fn apply(&self, specs: Vec<TagSpec>, dry_run: bool) -> Result<Vec<Revised>> {
        let admin = &self.node.admin;
        let role = if dry_run {
            TokenRole::Read
        } else {
            TokenRole::Admin
        };
        self.rights.require_role(role)?;
        specs
            .iter()
            .try_for_each(|spec| self.rights.require_tag(&spec.name))?;
        let goals = specs.iter().map(|spec| Goal::Put(Box::new(spec.clone())));
        let outcomes = admin
            .together(goals.collect(), dry_run, self.actor())
            .await?;
        let mut tags = Vec::new();
        for (spec, outcome) in specs.into_iter().zip(outcomes) {
            let name = spec.name.clone();
            let tag = match outcome {
                Some(tag) => Ok(tag),
                None if dry_run => self.on(&name, role, admin.plan(spec)).await,
                None => self.put(spec).await,
            };
            tags.push(
                tag.map_err(|error| error.kind().with(format!("{}: {error}", quoted(&name))))?,
            );
        }
        Ok(tags)
    }

    pub async fn show(&self, name: &str) -> Result<View> {
        self.on(name, TokenRole::Read, self.node.admin.show_tag(name))
            .await
    }

    pub async fn history(&self, name: &str, cursor: &str, limit: u32) -> Result<TagHistory> {
        let history = self.node.admin.history(name, cursor, limit);
        self.on(name, TokenRole::Read, history).await
    }

    pub async fn parse(&self, name: &str, text: &str) -> Result<Parsed> {
        self.on(name, TokenRole::Read, self.node.admin.parse(name, text))
            .await
    }

    pub async fn read_key(&self, name: &str, key: &str, date: Option<Date>) -> Result<KeyState> {
        self.on(
            name,
            TokenRole::Read,
            self.node.admin.read_key(name, key, date),
        )
        .await
    }

    pub async fn list_keys(&self, name: &str, cursor: &str, limit: u32) -> Result<KeyPage> {
        self.on(
            name,
            TokenRole::Read,
            self.node.admin.list_keys(name, cursor, limit),
        )
        .await
    }

    pub async fn advance_key(&self, name: &str, raise: Raise) -> Result<KeyState> {
        self.on(
            name,
            TokenRole::Admin,
            self.node.admin.advance_key(name, raise, self.actor()),
        )
        .await
    }

    pub async fn import_keys(
        &self,
        name: &str,
        raises: Vec<Raise>,
        dry_run: bool,
    ) -> Result<Imported> {
        let import = self
            .node
            .admin
            .import_keys(name, raises, dry_run, self.actor());
        self.on(name, TokenRole::Admin, import).await
    }

    /// A page of the token's tags.
    pub async fn list(&self, after: Cursor, limit: u32, with_retired: bool) -> Result<Page<View>> {
        let (admin, tags) = (&self.node.admin, &self.rights.tags);
        if tags.is_all() {
            return admin.list_tags(after, limit, with_retired).await;
        }
        admin
            .list_matching(tags.clone(), after, limit, with_retired)
            .await
    }
}
