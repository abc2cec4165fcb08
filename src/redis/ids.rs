//! The commands that give IDs.

use jiff::civil::Date;

use super::reply::Replies;
use super::session::{Session, bad, no_memory};
use crate::issuer::{Issued, Target};
use crate::ledger::{Order, date_in, request_in};
use crate::run::{Run, check_count};
use crate::service::{Caller, Service};
use crate::text::quoted;
use crate::{ErrorKind, Result, key};

/// The most that one integer adds to a reply.
pub(super) const MAX_ID_BYTES: usize = 26;
/// What a string adds to a reply besides its text.
const MAX_FRAMING_BYTES: usize = 7;
const NEXT_USAGE: &str =
    "write IDMINT.NEXT TAG [KEY key] [COUNT n] [IDEMPOTENCY-KEY text] [DATE 2026-03-31]";

/// What a command asks for.
#[derive(Default)]
pub(super) struct Wish<'a> {
    tag: &'a str,
    key: Option<&'a str>,
    /// `None` for an `IDMINT.NEXT` of one ID, whose reply is no list.
    count: Option<u64>,
    /// Whether the reply is one integer: the last of `count` consecutive IDs.
    is_increment: bool,
    request: Option<&'a str>,
    date: Option<Date>,
}

fn text(argument: &[u8]) -> Result<&str> {
    str::from_utf8(argument).map_err(|_| {
        bad("an argument is not UTF-8; have the client send its keys as plain strings")
    })
}

fn count(argument: &[u8]) -> Result<u64> {
    let digits = text(argument)?;
    let fault = || {
        bad(format!(
            "the count must be a whole number from 1, not {}; no counter can be read or lowered",
            quoted(digits)
        ))
    };
    digits
        .parse()
        .ok()
        .filter(|&count| count > 0)
        .ok_or_else(fault)
}

impl<'a> Wish<'a> {
    /// `None` if `name`, which is in capitals, is none of these commands.
    pub fn of(name: &str, rest: &[&'a [u8]]) -> Option<Result<Self>> {
        Some(match (name, rest) {
            ("INCR", [tag]) => Self::increment(tag, None, b"1"),
            ("INCRBY", [tag, by]) => Self::increment(tag, None, by),
            ("HINCRBY", [tag, key, by]) => Self::increment(tag, Some(key), by),
            ("IDMINT.NEXT", [tag, options @ ..]) => Self::next(tag, options),
            ("INCR" | "INCRBY" | "HINCRBY" | "IDMINT.NEXT", _) => {
                Err(bad(format!("wrong number of arguments for {name}")))
            }
            _ => return None,
        })
    }

    fn increment(tag: &'a [u8], key: Option<&'a [u8]>, by: &[u8]) -> Result<Self> {
        Ok(Self {
            tag: text(tag)?,
            key: key.map(text).transpose()?,
            count: Some(count(by)?),
            is_increment: true,
            ..Self::default()
        })
    }

    fn next(tag: &'a [u8], options: &[&'a [u8]]) -> Result<Self> {
        let mut wish = Self {
            tag: text(tag)?,
            ..Self::default()
        };
        for option in options.chunks(2) {
            let was_set = match (&option[0].to_ascii_uppercase()[..], option) {
                (b"KEY", [_, key]) => wish.key.replace(text(key)?).is_some(),
                (b"COUNT", [_, digits]) => wish.count.replace(count(digits)?).is_some(),
                (b"IDEMPOTENCY-KEY", [_, request]) => {
                    wish.request.replace(text(request)?).is_some()
                }
                (b"DATE", [_, date]) => wish.date.replace(date_in(text(date)?)?).is_some(),
                _ => return Err(bad(NEXT_USAGE)),
            };
            if was_set {
                return Err(bad(NEXT_USAGE));
            }
        }
        Ok(wish)
    }
}

/// Answers a plain command for one ID, if that needs no wait. This is the hot path.
#[inline]
pub(super) fn try_one(
    service: &Service,
    caller: &Caller<'_>,
    arguments: &[&[u8]],
    replies: &mut Replies,
) -> bool {
    let of_tag = |tag| service.try_one(caller, Target::Tag(str::from_utf8(tag).ok()?));
    let of_key = |tag, key| {
        Some(
            service
                .try_key(caller, str::from_utf8(tag).ok()?, str::from_utf8(key).ok()?)?
                .0,
        )
    };
    let id = match *arguments {
        [name, tag] if name.eq_ignore_ascii_case(b"INCR") => of_tag(tag),
        [name, tag, b"1"] if name.eq_ignore_ascii_case(b"INCRBY") => of_tag(tag),
        [name, tag, key, b"1"] if name.eq_ignore_ascii_case(b"HINCRBY") => of_key(tag, key),
        _ => None,
    };
    id.inspect(|&id| replies.integer(id)).is_some()
}

/// Replies with all of the IDs, or fails and replies nothing.
pub(super) async fn give(
    session: &mut Session<'_>,
    caller: &Caller<'_>,
    wish: Wish<'_>,
) -> Result<()> {
    let (service, tag, count) = (session.service, wish.tag, wish.count.unwrap_or(1));
    wish.key.map_or(Ok(()), key::check)?;
    if !wish.is_increment {
        check_count(count, service.node.config.max_batch)?;
        if !session.has_room(count as usize * MAX_ID_BYTES) {
            return Err(no_memory());
        }
    }
    let issued = if let Some(exact) = service.exact(caller, tag).await? {
        let order = Order {
            keys: vec![wish.key.unwrap_or_default().into()],
            count,
            request: wish.request.map(request_in),
            date: wish.date,
            needs_integers: wish.is_increment,
            refusal: None,
        };
        let numbers = service.numbers(caller, &exact, order).await?;
        if let Some(texts) = numbers.texts {
            return reply_with(session, &wish, texts.into_iter());
        }
        Issued::plain(numbers.runs)
    } else if wish.request.is_some() || wish.date.is_some() {
        return Err(bad(
            "IDEMPOTENCY-KEY and DATE apply only to an exact sequence",
        ));
    } else if service.has_keys(caller, tag).await? {
        check_count(count, service.node.config.max_batch)?;
        let call = service.sequence(caller, tag).await?;
        let (first, _) = call.one_key(wish.key.unwrap_or_default(), count).await?;
        Issued::plain(vec![Run::new(first, count)])
    } else if wish.key.is_some() {
        return Err(ErrorKind::WrongMode.with(format!(
            "{} is not a sequence tag, and has no keys",
            quoted(tag)
        )));
    } else if !wish.is_increment {
        service.issue(caller, Target::AnyTag(tag), count).await?
    } else if count == 1 {
        service.issue(caller, Target::Tag(tag), 1).await?
    } else {
        Issued::plain(vec![service.block(caller, tag, count).await?])
    };
    if wish.is_increment {
        session.replies.integer(issued.runs[0].at(count - 1));
        return Ok(());
    }
    reply_with(session, &wish, issued.texts())
}

fn reply_with(
    session: &mut Session<'_>,
    wish: &Wish<'_>,
    texts: impl Iterator<Item = String>,
) -> Result<()> {
    let mut texts = texts.peekable();
    // Business numbers are longer than IDs. Without room for them, they are wasted.
    let length = texts.peek().map_or(0, String::len);
    if !session.has_room(wish.count.unwrap_or(1) as usize * (length + MAX_FRAMING_BYTES)) {
        return Err(no_memory());
    }
    if let Some(count) = wish.count {
        session.replies.list(count);
    }
    texts.for_each(|text| session.replies.string(text));
    Ok(())
}
