//! Registering, changing and listing tags.

use std::sync::Arc;

use serde_json::json;

use super::view::show_periods;
use super::{Admin, Revised, View, views};
use crate::Result;
use crate::machine::own_actor;
use crate::store::{Cursor, Page, TagRow, every_tag};
use crate::tag::{self, Edit, Goal, Intent, Knowledge, Patterns, Registry, TagSpec};

/// A change to a tag that exists.
pub(crate) enum Change {
    Patch(Edit),
    Advance(i64),
    Retire,
}

impl Knowledge for Admin {
    fn check_layout(&self, layout: &str) -> Result<()> {
        match self.generators.get(layout)?.tick() {
            // A wrong clock is this node's problem, not the tag's.
            Err(error) if !error.kind().is_transient() => Err(error),
            _ => Ok(()),
        }
    }

    fn fallback_bound(&self, layout: &str) -> Result<i64> {
        self.generators.get(layout)?.lower_bound()
    }

    fn near(&self, name: &str) -> Option<String> {
        self.catalog.near(name)
    }

    fn now_ms(&self) -> i64 {
        self.clock.wall_ms()
    }

    fn store_ms(&self) -> i64 {
        self.clock.store_ms()
    }
}

impl Admin {
    /// The way to change tags in the name of `actor`.
    pub(super) fn registry<'a>(&'a self, actor: &'a str) -> Registry<'a> {
        Registry {
            store: self.store(),
            node: self,
            actor,
        }
    }

    /// The same, for a call that changes nothing.
    pub(super) fn reader(&self) -> Registry<'_> {
        self.registry("")
    }

    /// Registers a new tag with these fields, or revives a retired one.
    pub async fn create(self: &Arc<Self>, fields: Edit, actor: Arc<str>) -> Result<Revised> {
        self.run(move |admin| async move {
            let _turn = admin.turn.lock().await;
            let rows = admin.registry(&actor).create(&fields).await?;
            admin
                .publish_registration(rows.into(), Intent::Create, &actor)
                .await
        })
        .await
    }

    /// Registers a tag. `intent` says what happens to one that exists.
    pub async fn register(
        self: &Arc<Self>,
        spec: TagSpec,
        intent: Intent,
        actor: Arc<str>,
    ) -> Result<Revised> {
        self.run(move |admin| async move {
            let _turn = admin.turn.lock().await;
            admin.register_now(&spec, intent, &actor).await
        })
        .await
    }

    /// Registers a tag of the settings if it is missing. It does not wait for the node's start.
    pub async fn ensure_at_start(&self, spec: &TagSpec) -> Result<()> {
        let tag = self
            .register_now(spec, Intent::Ensure, &own_actor())
            .await?;
        let differences = tag.new.differences_from(spec);
        if !tag.is_created() && !differences.is_empty() {
            tracing::warn!(
                tag = spec.name,
                differences = differences.join("; "),
                "the tag exists, so its fields in the settings are ignored; `idmint tag apply` would set them"
            );
        }
        Ok(())
    }

    async fn register_now(&self, spec: &TagSpec, intent: Intent, actor: &str) -> Result<Revised> {
        let rows = self.registry(actor).register(spec, intent).await?;
        self.publish_registration(rows.into(), intent, actor).await
    }

    async fn publish_registration(
        &self,
        tag: Revised,
        intent: Intent,
        actor: &str,
    ) -> Result<Revised> {
        let changed = (intent != Intent::Ensure).then_some("changed a tag");
        let action = tag.is_created().then_some("registered a tag").or(changed);
        self.publish(tag, action, actor).await
    }

    /// What registering with [`Intent::Put`] would do.
    pub async fn plan(self: &Arc<Self>, spec: TagSpec) -> Result<Revised> {
        let plan = self.run(|admin| async move { admin.reader().plan(&spec).await });
        plan.await.map(Revised::from)
    }

    /// Plans or reaches many goals with a few statements. Each that is left as `None`
    /// has to be taken by itself, which also gives its error.
    pub async fn together(
        self: &Arc<Self>,
        goals: Vec<Goal>,
        dry_run: bool,
        actor: Arc<str>,
    ) -> Result<Vec<Option<Revised>>> {
        self.run(move |admin| async move {
            let rows = admin.registry(&actor).together(&goals, dry_run).await;
            let mut tags: Vec<_> = rows
                .into_iter()
                .map(|rows| rows.map(Revised::from))
                .collect();
            if !dry_run {
                let changed = tags.iter_mut().flatten();
                let views = changed.flat_map(|tag| tag.old.iter_mut().chain([&mut tag.new]));
                let views: Vec<_> = views.collect();
                show_periods(admin.store(), views, admin.clock.wall_ms()).await?;
                tags.iter().flatten().for_each(warn_of_fallback);
                let tags: Vec<_> = tags.iter().flatten().collect();
                admin.announce(&tags, Some("changed a tag"), &actor).await?;
            }
            Ok(tags)
        })
        .await
    }

    pub async fn change(
        self: &Arc<Self>,
        name: &str,
        change: Change,
        actor: Arc<str>,
    ) -> Result<Revised> {
        let name = name.to_owned();
        self.run(|admin| async move {
            let _turn = admin.turn.lock().await;
            let tags = admin.registry(&actor);
            let (rows, action) = match change {
                Change::Patch(edit) => (tags.patch(&name, &edit).await?, "changed a tag"),
                Change::Advance(to) => (tags.advance(&name, to).await?, "advanced a tag"),
                Change::Retire => (tags.retire(&name).await?, "retired a tag"),
            };
            admin.publish(rows.into(), Some(action), &actor).await
        })
        .await
    }

    async fn publish(
        &self,
        mut tag: Revised,
        action: Option<&str>,
        actor: &str,
    ) -> Result<Revised> {
        let views = tag.old.iter_mut().chain([&mut tag.new]).collect();
        // A change that has been made is logged, even if its counters cannot be read.
        let shown = show_periods(self.store(), views, self.clock.wall_ms()).await;
        warn_of_fallback(&tag);
        self.announce(&[&tag], action, actor).await?;
        shown?;
        if action.is_some() {
            // So that its forecast counts its use from now on. If this fails, a node soon does it.
            let _ = self.sample(&mut [tag.new.clone()]).await;
        }
        Ok(tag)
    }

    /// Logs changes, and makes them usable on this node before their caller hears of them.
    async fn announce(&self, tags: &[&Revised], action: Option<&str>, actor: &str) -> Result<()> {
        if self.role.is_tool() || tags.is_empty() {
            return Ok(());
        }
        if let Some(action) = action {
            tags.iter().for_each(|tag| log(tag, action, actor));
        }
        let names: Vec<_> = tags.iter().map(|tag| &*tag.new.name).collect();
        Ok(self.catalog.refresh(&names).await?)
    }

    /// The rows of a tag that exists, even one that is retired or of a later release.
    pub async fn read_tag(self: &Arc<Self>, name: &str) -> Result<TagRow> {
        let name = name.to_owned();
        let read = self.run(|admin| async move { admin.reader().read(&name).await });
        Ok(read.await?.row)
    }

    /// A tag that is not retired, with its stored counter.
    pub async fn show_tag(self: &Arc<Self>, name: &str) -> Result<View> {
        let name = name.to_owned();
        self.run(|admin| async move {
            let row = admin.reader().read(&name).await?.row;
            let view = admin.views(&[row]).await?.pop().unwrap_or_default();
            if view.retired {
                return Err(tag::retired(&name));
            }
            Ok(view)
        })
        .await
    }

    /// Those of `names` that are tags, with their stored counters.
    pub async fn find_tags(self: &Arc<Self>, names: Vec<Arc<str>>) -> Result<Vec<View>> {
        self.run(|admin| async move { admin.views_of(&names).await })
            .await
    }

    /// The tags among the next `limit` names. The page is shorter if some of those are left out.
    pub async fn list_tags(
        self: &Arc<Self>,
        after: Cursor,
        limit: u32,
        with_retired: bool,
    ) -> Result<Page<View>> {
        self.run(move |admin| async move {
            let Page { items, next } = admin.store().list_tags(&after, limit).await?;
            let mut items = admin.views(&items).await?;
            items.retain(|view| with_retired || !view.retired);
            Ok(Page { items, next })
        })
        .await
    }

    /// Like [`Self::list_tags`], for some of the tags. No other tag's name gets into a cursor, so
    /// this goes by the catalog.
    pub async fn list_matching(
        self: &Arc<Self>,
        patterns: Patterns,
        after: Cursor,
        limit: u32,
        with_retired: bool,
    ) -> Result<Page<View>> {
        self.run(move |admin| async move {
            admin
                .catalog
                .catch_up(admin.store().info().await?.revision)
                .await?;
            let names = admin.catalog.tags().map(|tag| tag.name.clone());
            let mut names: Vec<_> = names
                .filter(|name| name.as_bytes() > &after.0[..] && patterns.has(name))
                .collect();
            names.sort_unstable();
            let has_more = names.len() > limit as usize;
            names.truncate(limit as usize);
            let last = names.last().filter(|_| has_more);
            let next = last.map(|name| Cursor(name.as_bytes().into()));
            let mut items = admin.views_of(&names).await?;
            items.retain(|view| with_retired || !view.retired);
            Ok(Page { items, next })
        })
        .await
    }

    /// For a command. Each of its statements has a deadline, but the whole has none.
    pub async fn all_tags(self: &Arc<Self>, with_retired: bool) -> Result<Vec<View>> {
        let admin = self.clone();
        let read = async move { admin.views(&every_tag(admin.store()).await?).await };
        let mut tags = self.background.run(read).await?;
        tags.retain(|view| with_retired || !view.retired);
        Ok(tags)
    }

    async fn views_of(&self, names: &[Arc<str>]) -> Result<Vec<View>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let names: Vec<_> = names.iter().map(|name| &**name).collect();
        self.views(&self.store().find_tags(&names).await?).await
    }

    async fn views(&self, rows: &[TagRow]) -> Result<Vec<View>> {
        let mut views = views(self.store(), rows, self.clock.wall_ms()).await?;
        self.forecast(&mut views).await?;
        Ok(views)
    }
}

fn log(tag: &Revised, action: &str, actor: &str) {
    let (old, new) = tag.differences();
    tracing::info!(
        tag = tag.new.name,
        old = json!(old).to_string(),
        new = json!(new).to_string(),
        now = json!(tag.new).to_string(),
        actor,
        "{action}"
    );
}

fn warn_of_fallback(tag: &Revised) {
    let definition = tag.new.definition.as_ref().filter(|_| !tag.new.retired);
    if let Some(fault) = definition.and_then(|definition| definition.options.fallback_fault()) {
        tracing::warn!(tag = tag.new.name, "{fault}");
    }
}
