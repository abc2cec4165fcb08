//! Issuing IDs: from a name to the buffer or generator behind it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Node;
use super::entry::{Entry, Fallback, Serving, needs_a_server};
use crate::run::{MAX_RANGE, Run, check_count};
use crate::segment::{Reserver, Want};
use crate::sequence::Sequence;
use crate::tag::{Definition, Mode};
use crate::text::quoted;
use crate::{ErrorKind, Result};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Target<'a> {
    /// A tag of any mode.
    Tag(&'a str),
    /// A tag that must be in snowflake mode.
    SnowflakeTag(&'a str),
    Layout(&'a str),
}

#[derive(Debug)]
pub(crate) struct Issued {
    pub runs: Vec<Run>,
    /// Whether these are snowflakes that stand in for a segment tag's IDs.
    pub fallback: bool,
}

impl Issued {
    pub fn plain(runs: Vec<Run>) -> Self {
        let fallback = false;
        Self { runs, fallback }
    }

    pub fn ids(&self) -> impl Iterator<Item = i64> {
        self.runs.iter().flat_map(|run| run.ids())
    }
}

#[inline]
fn counted<T>(id: Option<T>, tally: &AtomicU64) -> Option<T> {
    id.inspect(|_| _ = tally.fetch_add(1, Relaxed))
}

impl Node {
    /// One ID, if that needs no wait and no fallback.
    #[inline]
    pub fn try_one(&self, target: Target<'_>) -> Option<i64> {
        match target {
            Target::Tag(name) => self
                .catalog
                .peek(name, |entry| counted(entry.try_one(), &entry.issued)),
            Target::SnowflakeTag(name) => self.catalog.peek(name, |entry| match &entry.serving {
                Serving::Snowflake(generator) => counted(generator.try_one(), &entry.issued),
                _ => None,
            }),
            Target::Layout(name) => counted(
                self.generators.get(name).ok()?.try_one(),
                &self.tallies.untagged,
            ),
        }
    }

    pub async fn one(self: &Arc<Self>, target: Target<'_>) -> Result<i64> {
        match self.try_one(target) {
            Some(id) => Ok(id),
            None => Ok(self.issue(target, 1).await?.runs[0].start),
        }
    }

    /// Exactly `count` IDs, or an error and none.
    pub async fn issue(self: &Arc<Self>, target: Target<'_>, count: u64) -> Result<Issued> {
        check_count(count, self.config.max_batch)?;
        match target {
            Target::Tag(name) | Target::SnowflakeTag(name) => {
                let issue = |entry: Arc<Entry>| async move {
                    let issued = Self::issue_from(&entry, target, count).await?;
                    entry.issued.fetch_add(count, Relaxed);
                    if issued.fallback {
                        self.tallies.fallbacks.fetch_add(count, Relaxed);
                    }
                    Ok(issued)
                };
                self.with_entry(name, issue).await
            }
            Target::Layout(name) => {
                let generator = self.generators.get(name)?;
                self.until_started().await?;
                let runs = generator.take(count).await?;
                self.tallies.untagged.fetch_add(count, Relaxed);
                Ok(Issued::plain(runs))
            }
        }
    }

    async fn issue_from(entry: &Entry, target: Target<'_>, count: u64) -> Result<Issued> {
        match (&entry.serving, target) {
            (Serving::Refused(error), _) => Err(error.clone()),
            (Serving::Snowflake(generator), _) => generator.take(count).await.map(Issued::plain),
            (Serving::Sequence(_), _) => Err(needs_a_server(&entry.name)),
            (Serving::Segment(..), Target::SnowflakeTag(name)) => {
                let detail = format!("{} is a segment tag; ask /segment for it", quoted(name));
                Err(ErrorKind::WrongMode.with(detail))
            }
            (Serving::Segment(buffer, fallback), _) => {
                match (buffer.take(Want::Exactly(count)).await, fallback) {
                    (Err(error), Some(fallback)) if error.kind() == ErrorKind::StoreUnavailable => {
                        fallback.stand_in(count).await.ok_or(error)
                    }
                    (taken, _) => taken.map(Issued::plain),
                }
            }
        }
    }

    /// Up to `count` evenly spaced IDs of a segment tag. It never falls back.
    pub async fn range(self: &Arc<Self>, name: &str, count: u64) -> Result<Run> {
        check_count(count, MAX_RANGE)?;
        let take = |entry: Arc<Entry>| async move {
            match &entry.serving {
                Serving::Segment(buffer, _) => {
                    let run = buffer.take(Want::UpTo(count)).await?[0];
                    entry.issued.fetch_add(run.count, Relaxed);
                    Ok(run)
                }
                Serving::Sequence(_) => Err(needs_a_server(name)),
                Serving::Snowflake(_) => Err(ErrorKind::WrongMode.with(format!(
                    "{} is a snowflake tag, and has no ranges; ask /segment for a batch",
                    quoted(name)
                ))),
                Serving::Refused(error) => Err(error.clone()),
            }
        };
        self.with_entry(name, take).await
    }

    /// Looks at a sequence tag that the catalog has.
    #[inline]
    pub fn peek_sequence<T>(
        &self,
        name: &str,
        look: impl FnOnce(&Arc<Sequence>) -> Option<T>,
    ) -> Option<T> {
        self.catalog.peek(name, |entry| match &entry.serving {
            Serving::Sequence(sequence) => look(sequence),
            _ => None,
        })
    }

    pub async fn sequence(self: &Arc<Self>, name: &str) -> Result<Arc<Sequence>> {
        let find = |entry: Arc<Entry>| async move {
            match &entry.serving {
                Serving::Sequence(sequence) => Ok(sequence.clone()),
                Serving::Refused(error) => Err(error.clone()),
                _ => Err(ErrorKind::WrongMode.with(format!(
                    "{} is not a sequence tag, and has no keys; ask /segment for it",
                    quoted(name)
                ))),
            }
        };
        self.with_entry(name, find).await
    }

    /// Like [`Self::issue`], for a process that ends at once: it reserves no more than `count`.
    pub async fn issue_once(self: &Arc<Self>, name: &str, count: u64) -> Result<Issued> {
        check_count(count, self.config.max_batch)?;
        let tag = Definition::live(&self.read_tag(name).await?)?;
        if tag.mode != Mode::Sequence {
            self.on_background(Self::begin_pulse).await?;
        }
        let runs = match tag.mode {
            Mode::Snowflake => {
                self.generators
                    .get(tag.options.layout())?
                    .take(count)
                    .await?
            }
            Mode::Sequence => return Err(needs_a_server(name)),
            Mode::Segment => {
                let reserver = Reserver::new(name.into(), self.reserving.clone());
                vec![self.background.run(reserver.exactly(count)).await?]
            }
        };
        Ok(Issued::plain(runs))
    }
}

impl Fallback {
    async fn stand_in(&self, count: u64) -> Option<Issued> {
        // Without a lease the caller, who may have waited once already, would wait again.
        self.generator.held()?;
        let runs = self.generator.take(count).await.ok()?;
        let fallback = true;
        (runs[0].start >= self.bound).then_some(Issued { runs, fallback })
    }
}
