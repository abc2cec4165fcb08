//! A handle on one tag of a [`Mint`].

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::entry::{Entry, Serving};
use super::{Mint, Target};
use crate::Result;
use crate::background::block_on;
use crate::segment::Segment;

/// Takes IDs of one tag. For a segment tag, an ID costs one atomic add.
///
/// Give each thread or task its own clone. All handles on a tag draw on the same buffer, so their
/// IDs rise together, and a dropped handle wastes none.
#[derive(Clone)]
pub struct Handle {
    mint: Mint,
    tag: Arc<str>,
    /// The buffer drains a segment before it replaces it, so a stale one is found empty.
    segment: Arc<Segment>,
    /// Kept for a snowflake tag, to spare each ID the search.
    entry: Option<Arc<Entry>>,
}

impl Handle {
    pub(super) fn new(mint: Mint, tag: &str) -> Self {
        Self {
            mint,
            tag: tag.into(),
            segment: Arc::new(Segment::empty()),
            entry: None,
        }
    }

    /// The tag's next ID. It waits only if the buffer is empty, for `request_timeout` at most.
    #[inline]
    pub async fn next(&mut self) -> Result<i64> {
        match self.try_next() {
            Some(id) => Ok(id),
            None => Box::pin(self.wait()).await,
        }
    }

    /// [`Self::next`], for a program that is not async.
    #[inline]
    pub fn next_blocking(&mut self) -> Result<i64> {
        match self.try_next() {
            Some(id) => Ok(id),
            None => self.wait_blocking(),
        }
    }

    /// Exactly `count` IDs, in rising order, or an error and none.
    pub async fn batch(&mut self, count: usize) -> Result<Vec<i64>> {
        self.mint.batch(&self.tag, count).await
    }

    /// [`Self::batch`], for a program that is not async.
    pub fn batch_blocking(&mut self, count: usize) -> Result<Vec<i64>> {
        block_on(self.batch(count))
    }

    #[inline]
    fn try_next(&mut self) -> Option<i64> {
        if let Some(entry) = self
            .entry
            .as_ref()
            .filter(|entry| !entry.is_replaced.load(Relaxed))
        {
            return entry.try_one();
        }
        match self.segment.take_one() {
            Some((id, false)) => Some(id),
            marked_or_empty => self.through_catalog(marked_or_empty.map(|(id, _)| id)),
        }
    }

    #[inline(never)]
    fn through_catalog(&mut self, marked: Option<i64>) -> Option<i64> {
        let Some(entry) = self.mint.node.catalog.get(&self.tag) else {
            return marked;
        };
        if let Some(buffer) = entry.plain_buffer() {
            self.segment = buffer.segment();
            if marked.is_some() {
                buffer.refill_if_due();
            }
        }
        let id = marked.or_else(|| entry.try_one());
        self.entry = matches!(entry.serving, Serving::Snowflake(_)).then_some(entry);
        id
    }

    async fn wait(&self) -> Result<i64> {
        self.mint.node.one(Target::Tag(&self.tag)).await
    }

    #[cold]
    fn wait_blocking(&self) -> Result<i64> {
        block_on(self.wait())
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle")
            .field("tag", &self.tag)
            .finish_non_exhaustive()
    }
}
