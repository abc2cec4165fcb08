//! [`Mint`]: a tag's name goes in, and IDs come out by the tag's mode.

mod handle;

use std::fmt;
use std::sync::Arc;

pub use handle::Handle;

use crate::Result;
use crate::background::{Running, block_on};
use crate::config::Config;
use crate::issuer::Target;
use crate::machine::own_actor;
use crate::node::Node;
use crate::role::Role;
use crate::tag::{DEFAULT_LAYOUT, Intent, TagSpec};

/// Takes IDs straight from a store, with no server. It is a node like any other, so it can share
/// its store with servers and with other programs.
///
/// It refills on a thread of its own, so it works under any async runtime, or none. Clones share
/// everything. Do not use it in a child of `fork`: both processes would hold the same ranges.
///
/// ```
/// use idmint::{Config, Mint, TagSpec};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let url = format!("sqlite://{}/ids.db", folder.path().display());
/// # pollster::block_on(async {
/// let mint = Mint::open(Config::new(&url)).await?;
/// mint.ensure_tag(TagSpec::segment("order")).await?;
/// assert_eq!(mint.next("order").await?, 1);
/// assert_eq!(mint.batch("order", 3).await?, [2, 3, 4]);
/// mint.close().await
/// # }).unwrap();
/// ```
#[derive(Clone)]
pub struct Mint {
    node: Arc<Node>,
    _running: Arc<Running>,
}

impl Mint {
    /// Connects, migrates the store if it has to, and registers the tags of `config` that are
    /// missing. It does not wait for a store that is down.
    pub async fn open(config: Config) -> Result<Self> {
        let (node, running) = Node::new(config, Role::Embedded)?;
        node.on_background(Node::start).await?;
        let _running = Arc::new(running);
        Ok(Self { node, _running })
    }

    /// [`Self::open`], for a program that is not async.
    pub fn open_blocking(config: Config) -> Result<Self> {
        block_on(Self::open(config))
    }

    /// Registers a tag if it is missing. One that exists is neither changed nor revived.
    pub async fn ensure_tag(&self, spec: TagSpec) -> Result<()> {
        self.node
            .admin
            .register(spec, Intent::Ensure, own_actor())
            .await?;
        Ok(())
    }

    /// [`Self::ensure_tag`], for a program that is not async.
    pub fn ensure_tag_blocking(&self, spec: TagSpec) -> Result<()> {
        block_on(self.ensure_tag(spec))
    }

    /// The tag's next ID, whatever its mode. In a loop, a [`Handle`] is faster.
    pub async fn next(&self, tag: &str) -> Result<i64> {
        self.node.issuer.one(Target::Tag(tag)).await
    }

    /// Exactly `count` IDs of the tag, in rising order, or an error and none. `count` is from 1 to
    /// the setting `max_batch`.
    pub async fn batch(&self, tag: &str, count: usize) -> Result<Vec<i64>> {
        let issued = self.node.issuer.issue(Target::Tag(tag), count as u64);
        Ok(issued.await?.ids().collect())
    }

    /// The tag's next ID as text. This is the way to the numbers of a tag with `format`, `reset` or
    /// `scramble`, for which the calls that give integers fail with `wrong_mode`.
    pub async fn next_text(&self, tag: &str) -> Result<String> {
        Ok(self.batch_text(tag, 1).await?.remove(0))
    }

    /// [`Self::next_text`], for a program that is not async.
    pub fn next_text_blocking(&self, tag: &str) -> Result<String> {
        block_on(self.next_text(tag))
    }

    /// Exactly `count` IDs of the tag as text, or an error and none.
    pub async fn batch_text(&self, tag: &str, count: usize) -> Result<Vec<String>> {
        let issued = self.node.issuer.issue(Target::AnyTag(tag), count as u64);
        Ok(issued.await?.texts().collect())
    }

    /// A snowflake ID in the default layout, which needs no tag.
    pub async fn snowflake(&self) -> Result<i64> {
        self.node.issuer.one(Target::Layout(DEFAULT_LAYOUT)).await
    }

    /// A handle on one tag. An unknown tag is reported when the handle is used.
    pub fn handle(&self, tag: &str) -> Handle {
        Handle::new(self.clone(), tag)
    }

    /// Frees this node's snowflake workers, for all clones, and leaves the store. Without it they
    /// come free after their horizon, as after a crash; nothing can repeat either way.
    pub async fn close(&self) -> Result<()> {
        self.node.on_background(Node::stop).await
    }

    /// [`Self::close`], for a program that is not async.
    pub fn close_blocking(&self) -> Result<()> {
        block_on(self.close())
    }
}

impl fmt::Debug for Mint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let store = self.node.lanes.first.location.to_string();
        f.debug_struct("Mint")
            .field("store", &store)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use sqlx::sqlite::SqliteConnectOptions;
    use sqlx::{ConnectOptions, Executor};

    use super::*;

    #[tokio::test]
    async fn reclaiming_a_worker_gives_up_on_a_store_that_refuses_the_write() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("ids.db");
        let config = Config::new(&format!("sqlite://{}", file.display()));
        let mint = Mint::open(config).await.unwrap();
        mint.snowflake().await.unwrap();
        let options = SqliteConnectOptions::new().filename(file);
        let mut operator = options.connect().await.unwrap();
        let forget = "DELETE FROM idmint_worker; UPDATE idmint_store SET min_format = 9";
        operator.execute(forget).await.unwrap();

        let generator = mint.node.generators.get(DEFAULT_LAYOUT).unwrap();
        let reclaimed = tokio::time::timeout(Duration::from_secs(30), generator.reclaim());
        assert!(reclaimed.await.expect("it ends").is_err());
    }
}
