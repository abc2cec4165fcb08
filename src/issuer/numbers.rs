//! Issuing business numbers. One reading of the clock both chooses the period and gives the date.

use std::sync::Arc;

use jiff::civil::DateTime;

use super::{Date, Issued};
use crate::catalog::{Numbered, Origin};
use crate::clock::Clock;
use crate::number::Numbering;
use crate::run::Run;
use crate::segment::Want;
use crate::snowflake::Generator;
use crate::text::quoted;
use crate::{Error, ErrorKind, Result};

pub(super) fn not_integers(name: &str) -> Error {
    ErrorKind::WrongMode.with(format!(
        "the numbers of {} are text; ask /segment for them, or IDMINT.NEXT, or a library's call \
         for text, such as `next_text`",
        quoted(name)
    ))
}

/// The time that a segment tag's next numbers carry.
#[inline]
pub(super) fn local_time(numbering: &Numbering, clock: &Clock) -> Result<DateTime> {
    let local = numbering.local(clock.wall_ms());
    if numbering.style.reset.is_none() || numbering.can_print(local) {
        return Ok(local);
    }
    Err(ErrorKind::Clock.with(format!(
        "this node's clock reads {local}, and %y stands for 2000 to 2099; set the clock"
    )))
}

/// One number, if that needs no wait.
#[inline]
pub(super) fn try_one(Numbered { numbering, origin }: &Numbered, clock: &Clock) -> Option<String> {
    match origin {
        Origin::Counter(buffers) => {
            let local = local_time(numbering, clock).ok()?;
            let id = buffers.enter(numbering.period(local)).try_one()?;
            Some(numbering.text(id, local))
        }
        Origin::Snowflake(generator) => {
            let id = generator.try_one()?;
            let local = numbering.local(generator.setup.layout.time_of(id));
            (id <= numbering.capacity()).then(|| numbering.text(id, local))
        }
    }
}

pub(super) async fn take(
    Numbered { numbering, origin }: &Numbered,
    name: &str,
    count: u64,
    clock: &Clock,
) -> Result<Issued> {
    match origin {
        Origin::Counter(buffers) => {
            let local = local_time(numbering, clock)?;
            let buffer = buffers.enter(numbering.period(local));
            let runs = buffer.take(Want::Exactly(count)).await?;
            Ok(Issued::printed(runs, numbering, Date::At(local)))
        }
        Origin::Snowflake(generator) => take_snowflakes(numbering, generator, name, count).await,
    }
}

pub(super) async fn take_snowflakes(
    numbering: &Arc<Numbering>,
    generator: &Arc<Generator>,
    name: &str,
    count: u64,
) -> Result<Issued> {
    let runs = generator.take(count).await?;
    if runs.last().and_then(Run::last) > Some(numbering.capacity()) {
        let name = quoted(name);
        return Err(ErrorKind::Exhausted.with(format!(
            "the IDs of {name} have outgrown the width in its format; use a new tag with a wider \
             one, whose numbers cannot be taken for these"
        )));
    }
    let date = Date::Within(generator.clone());
    Ok(Issued::printed(runs, numbering, date))
}
