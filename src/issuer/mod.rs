//! Issuing IDs: from a name to the buffer or generator behind it. It knows no protocol and no tokens.

mod issued;
mod numbers;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use issued::Date;
pub(crate) use issued::{Issued, Printer};
use numbers::not_integers;

use crate::catalog::{Catalog, Fallback, ServedTag, Serving, needs_a_server};
use crate::clock::Clock;
use crate::counter::{Reserver, Reserving};
use crate::lane::Waits;
use crate::ledger::{Ledger, Numbers, Order};
use crate::run::{MAX_RANGE, Run, check_count};
use crate::segment::Want;
use crate::sequence::Sequence;
use crate::snowflake::Generators;
use crate::tag::{Definition, Mode};
use crate::text::quoted;
use crate::{Error, ErrorKind, Result};

/// What a caller asks for.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Target<'a> {
    /// A tag of any mode, for a caller who can take only integers.
    Tag(&'a str),
    /// The same, for one who takes business numbers too.
    AnyTag(&'a str),
    /// A tag that must be in snowflake mode. It may have business numbers.
    SnowflakeTag(&'a str),
    Layout(&'a str),
}

impl Target<'_> {
    #[inline]
    fn admits(self, tag: &ServedTag) -> bool {
        !matches!(self, Self::SnowflakeTag(_)) || tag.generator().is_some()
    }
}

pub(crate) struct Issuer {
    pub catalog: Arc<Catalog>,
    pub generators: Arc<Generators>,
    pub reserving: Arc<Reserving>,
    pub ledger: Arc<Ledger>,
    pub clock: Arc<Clock>,
    pub waits: Arc<Waits>,
    pub max_batch: u64,
    /// Whether its IDs are a stride apart.
    pub has_lanes: bool,
    /// How many snowflakes were asked for by layout, and how many stood in for segment IDs.
    pub untagged_ids: AtomicU64,
    pub fallback_ids: AtomicU64,
}

/// Adds one to `tally` if there is an ID.
#[inline]
fn tallied<T>(id: Option<T>, tally: &AtomicU64) -> Option<T> {
    id.inspect(|_| _ = tally.fetch_add(1, Relaxed))
}

fn wrong_mode(name: &str, fault: &str) -> Error {
    ErrorKind::WrongMode.with(format!("{} {fault}", quoted(name)))
}

impl Issuer {
    /// One integer, if that needs no wait and no fallback. It takes no lock and allocates nothing.
    #[inline]
    pub fn try_one(&self, target: Target<'_>) -> Option<i64> {
        match target {
            Target::Tag(name) | Target::AnyTag(name) | Target::SnowflakeTag(name) => {
                self.catalog.peek(name, |tag| {
                    let id = target.admits(tag).then(|| tag.try_one());
                    tallied(id.flatten(), &tag.issued)
                })
            }
            Target::Layout(name) => {
                let id = self.generators.get(name).ok()?.try_one();
                tallied(id, &self.untagged_ids)
            }
        }
    }

    /// One business number, if that needs no wait.
    #[inline]
    pub fn try_number(&self, target: Target<'_>) -> Option<String> {
        let (Target::AnyTag(name) | Target::SnowflakeTag(name)) = target else {
            return None;
        };
        self.catalog.peek(name, |tag| match &tag.serving {
            Serving::Numbered(numbered) if target.admits(tag) => {
                tallied(numbers::try_one(numbered, &self.clock), &tag.issued)
            }
            _ => None,
        })
    }

    /// One integer, so `target` must be a layout or [`Target::Tag`].
    pub async fn one(&self, target: Target<'_>) -> Result<i64> {
        if let Some(id) = self.try_one(target) {
            return Ok(id);
        }
        let issued = self.issue(target, 1).await?;
        assert!(issued.printer.is_none(), "a bare counter never leaves");
        Ok(issued.runs[0].start)
    }

    /// Exactly `count` IDs, or an error and none.
    pub async fn issue(&self, target: Target<'_>, count: u64) -> Result<Issued> {
        check_count(count, self.max_batch)?;
        match target {
            Target::Tag(name) | Target::AnyTag(name) | Target::SnowflakeTag(name) => {
                let issue = |tag: Arc<ServedTag>| async move {
                    let issued = self.issue_from(&tag, target, count).await?;
                    tag.issued.fetch_add(count, Relaxed);
                    if issued.fallback {
                        self.fallback_ids.fetch_add(count, Relaxed);
                    }
                    Ok(issued)
                };
                self.catalog.with_tag(name, issue).await
            }
            Target::Layout(name) => {
                let generator = self.generators.get(name)?;
                self.waits.until_started().await?;
                let runs = generator.take(count).await?;
                self.untagged_ids.fetch_add(count, Relaxed);
                Ok(Issued::plain(runs))
            }
        }
    }

    async fn issue_from(&self, tag: &ServedTag, target: Target<'_>, count: u64) -> Result<Issued> {
        let name = &tag.name;
        if tag.mode().is_some() {
            check_batch(name, count, tag.max_count)?;
        }
        match &tag.serving {
            Serving::Refused(error) => Err(error.clone()),
            Serving::Snowflake(generator) => generator.take(count).await.map(Issued::plain),
            Serving::Sequence(_) | Serving::Exact => Err(needs_a_server(name)),
            _ if !target.admits(tag) => {
                Err(wrong_mode(name, "is a segment tag; ask /segment for it"))
            }
            Serving::Numbered(_) if matches!(target, Target::Tag(_)) => Err(not_integers(name)),
            Serving::Numbered(numbered) => numbers::take(numbered, name, count, &self.clock).await,
            Serving::Segment(buffer, fallback) => {
                match (buffer.take(Want::Exactly(count)).await, fallback) {
                    (Err(error), Some(fallback)) if is_stores_fault(&error) => {
                        stand_in(fallback, count).await.ok_or(error)
                    }
                    (taken, _) => taken.map(Issued::plain),
                }
            }
        }
    }

    /// Up to `count` evenly spaced IDs of a segment tag. It never falls back.
    pub async fn range(&self, name: &str, count: u64) -> Result<Run> {
        check_count(count, MAX_RANGE)?;
        let take = |tag: Arc<ServedTag>| async move {
            match &tag.serving {
                Serving::Segment(buffer, _) => {
                    let run = buffer.take(Want::UpTo(count.min(tag.max_count))).await?[0];
                    tag.issued.fetch_add(run.count, Relaxed);
                    Ok(run)
                }
                Serving::Sequence(_) | Serving::Exact => Err(needs_a_server(name)),
                Serving::Numbered(_) => Err(not_integers(name)),
                Serving::Snowflake(_) => {
                    let fault = "is a snowflake tag, and has no ranges; ask for snowflakes of it";
                    Err(wrong_mode(name, fault))
                }
                Serving::Refused(error) => Err(error.clone()),
            }
        };
        self.catalog.with_tag(name, take).await
    }

    /// Exactly `count` consecutive IDs of a segment tag. It never falls back.
    pub async fn block(&self, name: &str, count: u64) -> Result<Run> {
        check_count(count, MAX_RANGE)?;
        let holes = |why: &str| {
            wrong_mode(
                name,
                &format!("has no consecutive IDs, because {why}; ask for a list of IDs"),
            )
        };
        let take = |tag: Arc<ServedTag>| async move {
            match &tag.serving {
                Serving::Segment(..) if self.has_lanes => Err(holes("the lanes share them out")),
                Serving::Segment(buffer, _) => {
                    check_batch(name, count, tag.max_count)?;
                    let run = buffer.take(Want::Block(count)).await?[0];
                    assert_eq!(run, Run::new(run.start, count), "a block has no holes");
                    tag.issued.fetch_add(count, Relaxed);
                    Ok(run)
                }
                Serving::Snowflake(_) => Err(holes("it is a snowflake tag")),
                Serving::Numbered(_) => Err(not_integers(name)),
                Serving::Sequence(_) | Serving::Exact => Err(needs_a_server(name)),
                Serving::Refused(error) => Err(error.clone()),
            }
        };
        self.catalog.with_tag(name, take).await
    }

    /// The sequence behind a tag, from which a caller takes the values of keys, and its `max_count`.
    pub async fn sequence(&self, name: &str) -> Result<(Arc<Sequence>, u64)> {
        let find = |tag: Arc<ServedTag>| async move {
            match &tag.serving {
                Serving::Sequence(sequence) => Ok((sequence.clone(), tag.max_count)),
                Serving::Refused(error) => Err(error.clone()),
                Serving::Exact => Err(wrong_mode(
                    name,
                    "is an exact sequence, whose keys have no owner",
                )),
                _ => {
                    let fault = "is not a sequence tag, and has no keys; ask /segment for it";
                    Err(wrong_mode(name, fault))
                }
            }
        };
        self.catalog.with_tag(name, find).await
    }

    /// The tag, if it is an exact sequence.
    pub async fn exact(&self, name: &str) -> Result<Option<Arc<ServedTag>>> {
        let find = |tag: Arc<ServedTag>| async move {
            match &tag.serving {
                Serving::Refused(error) => Err(error.clone()),
                serving => Ok(matches!(serving, Serving::Exact).then(|| tag.clone())),
            }
        };
        self.catalog.with_tag(name, find).await
    }

    /// The numbers of an order, from a tag that [`Self::exact`] has given.
    pub async fn numbers(&self, tag: &ServedTag, mut order: Order) -> Result<Numbers> {
        let count = order.total();
        order.refusal = order
            .refusal
            .or(check_batch(&tag.name, count, tag.max_count).err());
        let numbers = self.ledger.take(&tag.name, order).await?;
        if !numbers.is_replay {
            tag.issued.fetch_add(count, Relaxed);
        }
        Ok(numbers)
    }

    /// Like [`Self::issue`], for a command. That has no catalog, and reserves no more than `count`.
    pub async fn issue_once(&self, name: &str, tag: &Definition, count: u64) -> Result<Issued> {
        check_batch(name, count, tag.options.max_count())?;
        let reserve = async |period| {
            let numbering = tag.numbering.clone();
            let reserver = Reserver::new(&name.into(), numbering, period, &self.reserving);
            let run = self.reserving.pace.background.run(reserver.exactly(count));
            run.await.map(|run| vec![run])
        };
        let generator = || self.generators.get(tag.options.layout());
        match (tag.mode, &tag.numbering) {
            (Mode::Sequence, _) => Err(needs_a_server(name)),
            (Mode::Snowflake, None) => generator()?.take(count).await.map(Issued::plain),
            (Mode::Snowflake, Some(numbering)) => {
                numbers::take_snowflakes(numbering, generator()?, name, count).await
            }
            (Mode::Segment, None) => reserve(None).await.map(Issued::plain),
            (Mode::Segment, Some(numbering)) => {
                let local = numbers::local_time(numbering, &self.clock)?;
                let runs = reserve(numbering.period(local)).await?;
                Ok(Issued::printed(runs, numbering, Date::At(local)))
            }
        }
    }
}

/// Fails if a batch is larger than its tag's `max_count`.
pub(crate) fn check_batch(name: &str, count: u64, max_count: u64) -> Result<()> {
    if count <= max_count {
        return Ok(());
    }
    let name = quoted(name);
    Err(ErrorKind::BadRequest.with(format!(
        "count must be at most {max_count}, the max_count of {name}"
    )))
}

/// Whether a buffer failed because its store is down or unfit, and not because of its tag.
fn is_stores_fault(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::StoreUnavailable | ErrorKind::BadConfig
    )
}

/// Snowflakes in the place of a segment tag's IDs, if they can be had at once.
async fn stand_in(fallback: &Fallback, count: u64) -> Option<Issued> {
    // Without a lease the caller, who may have waited once already, would wait again.
    fallback.generator.held()?;
    let runs = fallback.generator.take(count).await.ok()?;
    (runs[0].start >= fallback.bound).then(|| Issued {
        fallback: true,
        ..Issued::plain(runs)
    })
}
