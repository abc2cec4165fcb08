//! A handle on one tag of a [`Client`].

use std::fmt;
use std::sync::Arc;

use super::Client;
use super::ranges::Ranges;
use crate::Result;
use crate::background::block_on;
use crate::run::{MAX_RANGE, check_count};
use crate::segment::{Buffer, KeptSegment, Want};

/// Takes IDs of one tag from its [`Client`]'s buffer. An ID costs one atomic add.
///
/// Give each thread or task its own clone. A dropped handle wastes no IDs.
#[derive(Clone)]
pub struct Handle {
    client: Client,
    buffer: Arc<Buffer<Ranges>>,
    /// This may be out of date. It is then empty, as the buffer drains a segment to replace it.
    segment: KeptSegment,
}

impl Handle {
    pub(super) fn new(client: Client, buffer: Arc<Buffer<Ranges>>) -> Self {
        Self {
            client,
            segment: buffer.segment(),
            buffer,
        }
    }

    /// The tag's next ID. It waits only if the buffer is empty.
    #[inline]
    pub async fn next(&mut self) -> Result<i64> {
        match self.try_next() {
            Some(id) => Ok(id),
            None => Box::pin(self.next_from_buffer()).await,
        }
    }

    /// [`Self::next`], for a program that is not async.
    #[inline]
    pub fn next_blocking(&mut self) -> Result<i64> {
        match self.try_next() {
            Some(id) => Ok(id),
            None => self.next_from_buffer_blocking(),
        }
    }

    /// Exactly `count` IDs, from 1 to 10,000,000, or an error and none.
    pub async fn batch(&mut self, count: usize) -> Result<Vec<i64>> {
        check_count(count as u64, MAX_RANGE)?;
        let runs = self.buffer.take(Want::Exactly(count as u64)).await?;
        Ok(runs.iter().flat_map(|run| run.ids()).collect())
    }

    /// [`Self::batch`], for a program that is not async.
    pub fn batch_blocking(&mut self, count: usize) -> Result<Vec<i64>> {
        block_on(self.batch(count))
    }

    #[inline]
    fn try_next(&self) -> Option<i64> {
        self.buffer.take_from(&self.segment)
    }

    async fn next_from_buffer(&mut self) -> Result<i64> {
        let runs = self.buffer.take(Want::Exactly(1)).await?;
        self.segment = self.buffer.segment();
        Ok(runs[0].start)
    }

    #[cold]
    fn next_from_buffer_blocking(&mut self) -> Result<i64> {
        block_on(self.next_from_buffer())
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle")
            .field("client", &self.client)
            .finish_non_exhaustive()
    }
}
