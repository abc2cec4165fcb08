//! The calls behind the admin routes and the commands, apart from registration.

use std::sync::Arc;

use super::Node;
use super::lanes::cannot_use;
use crate::Result;
use crate::store::TagRow;
use crate::tag::{self, Edit, Revised, View};

/// A change to a tag that exists.
pub(crate) enum Change {
    Patch(Edit),
    Advance(i64),
    Retire,
}

impl Node {
    pub async fn change(self: &Arc<Self>, name: &str, change: Change) -> Result<Revised> {
        let name = name.to_owned();
        let call = |node: Arc<Self>| async move {
            let (_turn, tags) = (node.admin_turn.lock().await, node.registry());
            let (tag, action) = match change {
                Change::Patch(edit) => (tags.patch(&name, &edit).await?, "changed a tag"),
                Change::Advance(to) => (tags.advance(&name, to).await?, "advanced a tag"),
                Change::Retire => (tags.retire(&name).await?, "retired a tag"),
            };
            node.publish(tag, Some(action)).await
        };
        self.administer(call).await
    }

    pub async fn read_tag(self: &Arc<Self>, name: &str) -> Result<TagRow> {
        let name = name.to_owned();
        let call = |node: Arc<Self>| async move { node.registry().read(&name).await };
        Ok(self.administer(call).await?.row)
    }

    pub async fn show_tag(self: &Arc<Self>, name: &str) -> Result<View> {
        match View::of(&self.read_tag(name).await?).unwrap_or_default() {
            view if view.retired => Err(tag::retired(name)),
            view => Ok(view),
        }
    }

    /// The tags among the next `limit` names above `after`, and where the next page begins.
    pub async fn list_tags(
        self: &Arc<Self>,
        after: String,
        limit: u32,
        with_retired: bool,
    ) -> Result<(Vec<View>, Option<String>)> {
        let call =
            |node: Arc<Self>| async move { Ok(node.store.list_tags(&after, limit + 1).await?) };
        let mut rows = self.administer(call).await?;
        let more = rows.len() > limit as usize;
        rows.truncate(limit as usize);
        let views = rows.iter().filter_map(View::of);
        let views = views.filter(|view| with_retired || !view.retired).collect();
        Ok((views, rows.pop().filter(|_| more).map(|row| row.name)))
    }

    pub async fn all_tags(self: &Arc<Self>, with_retired: bool) -> Result<Vec<View>> {
        let (mut tags, mut next) = (Vec::new(), Some(String::new()));
        while let Some(after) = next {
            let page = self.list_tags(after, 10_000, with_retired).await?;
            tags.extend(page.0);
            next = page.1;
        }
        Ok(tags)
    }

    /// Raises every counter by `gap`, as far as its limit allows. Returns each before and after, by
    /// lane.
    pub async fn skip_all(
        self: &Arc<Self>,
        gap: u64,
        dry_run: bool,
    ) -> Result<Vec<Vec<(String, i64, i64)>>> {
        let skip = move |node: Arc<Self>| async move {
            for lane in &node.lanes[1..] {
                node.open_lane(lane, false)
                    .await
                    .map_err(|error| cannot_use(lane, error))?;
            }
            let mut skipped = Vec::new();
            for lane in &node.lanes {
                skipped.push(node.skip(lane, gap, 1, dry_run).await?);
            }
            Ok(skipped)
        };
        self.on_background(skip).await
    }
}
