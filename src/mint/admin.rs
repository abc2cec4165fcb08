//! Registering tags, and how any call that changes the store is run.

use std::sync::Arc;

use super::{Node, Role};
use crate::store::TagRow;
use crate::tag::{Intent, Knowledge, Registry, View};
use crate::{Result, TagSpec};

impl Knowledge for Node {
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
}

impl Node {
    pub(super) fn registry(&self) -> Registry<'_> {
        Registry {
            store: &*self.store,
            node: self,
        }
    }

    /// Returns the tag, and whether this call made it live.
    pub async fn register(self: &Arc<Self>, spec: TagSpec, intent: Intent) -> Result<(View, bool)> {
        let call = move |node: Arc<Self>| async move {
            let _turn = node.admin_turn.lock().await;
            let (row, created) = node.registry().register(&spec, intent).await?;
            let changed = created || intent != Intent::Ensure;
            let action = if created {
                "registered a tag"
            } else {
                "changed a tag"
            };
            Ok((
                node.publish(&row, changed.then_some(action)).await?,
                created,
            ))
        };
        self.administer(call).await
    }

    /// Makes a change usable on this node before its caller hears of it.
    pub(super) async fn publish(&self, row: &TagRow, action: Option<&str>) -> Result<View> {
        let view = View::of(row).unwrap_or_default();
        if !matches!(self.role, Role::Tool { .. }) {
            if let Some(action) = action {
                let now = serde_json::to_string(&view).unwrap_or_default();
                tracing::info!(tag = row.name, now, "{action}");
            }
            self.refresh(&[&row.name]).await?;
        }
        Ok(view)
    }

    /// Runs a call on the store. It goes on to its end if the caller leaves or its deadline passes.
    pub(super) async fn administer<T, F>(
        self: &Arc<Self>,
        call: impl FnOnce(Arc<Self>) -> F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.until_started().await?;
        let (node, call) = (self.clone(), call(self.clone()));
        // A call that nobody waits for still ends, so that such calls cannot pile up.
        let bounded = async move {
            let limit = 4 * node.config.store_timeout;
            node.within(limit, &node.health, "the call", call)
                .await
                .flatten()
        };
        match self.role {
            Role::Server(_) => {
                self.patiently("the call", self.background.run(bounded))
                    .await?
            }
            _ => self.background.run(bounded).await,
        }
    }
}
