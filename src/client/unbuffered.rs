//! Snowflakes and business numbers, which a client cannot fetch ahead.

use hyper::HeaderMap;

use super::nodes::Call;
use super::{Client, answers};
use crate::Result;
use crate::background::block_on;
use crate::run::check_count;
use crate::text::path_segment;

/// The most that a node gives for one request, by default.
const MAX_BATCH: u64 = 100_000;

impl Client {
    /// The next ID of a snowflake tag or, for `None`, of the layout `twitter`. It costs a request.
    pub async fn snowflake(&self, tag: Option<&str>) -> Result<i64> {
        Ok(self.snowflakes(tag, 1).await?[0])
    }

    /// [`Self::snowflake`], for a program that is not async.
    pub fn snowflake_blocking(&self, tag: Option<&str>) -> Result<i64> {
        block_on(self.snowflake(tag))
    }

    /// Exactly `count` snowflakes, from 1 to 100,000, by one request.
    pub async fn snowflakes(&self, tag: Option<&str>, count: usize) -> Result<Vec<i64>> {
        check_count(count as u64, MAX_BATCH)?;
        let path = match tag {
            Some(tag) => format!("/snowflake/{}?count={count}", path_segment(tag)),
            None => format!("/snowflake?count={count}"),
        };
        let read = move |_: &HeaderMap, body: &[u8]| answers::ids(body, count);
        self.0.nodes.call(Call::to(path), read).await
    }

    /// [`Self::snowflakes`], for a program that is not async.
    pub fn snowflakes_blocking(&self, tag: Option<&str>, count: usize) -> Result<Vec<i64>> {
        block_on(self.snowflakes(tag, count))
    }

    /// The tag's next ID as it is printed, such as a business number. It costs a request.
    pub async fn next_text(&self, tag: &str) -> Result<String> {
        Ok(self.batch_text(tag, 1).await?.remove(0))
    }

    /// [`Self::next_text`], for a program that is not async.
    pub fn next_text_blocking(&self, tag: &str) -> Result<String> {
        block_on(self.next_text(tag))
    }

    /// Exactly `count` IDs as they are printed, from 1 to 100,000, by one request.
    pub async fn batch_text(&self, tag: &str, count: usize) -> Result<Vec<String>> {
        check_count(count as u64, MAX_BATCH)?;
        let call = Call::repeatable(format!("/segment/{}?count={count}", path_segment(tag)));
        let read = move |headers: &HeaderMap, body: &[u8]| answers::texts(headers, body, count);
        self.0.nodes.call(call, read).await
    }

    /// [`Self::batch_text`], for a program that is not async.
    pub fn batch_text_blocking(&self, tag: &str, count: usize) -> Result<Vec<String>> {
        block_on(self.batch_text(tag, count))
    }
}
