//! What a connection remembers between its commands, and the way from a command to its code.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::time::Instant;

use super::handshake::Handshake;
use super::ids::{self, Wish};
use super::reply::Replies;
use super::request;
use crate::listener::{OWN_BYTES, Place};
use crate::service::{Caller, Credentials, Service};
use crate::text::quoted;
use crate::{Error, ErrorKind, Result};

/// A connection's token is checked again after this long, so that revoking it ends its use.
const CHECK_PERIOD: Duration = Duration::from_millis(500);
/// The part of a connection's own memory that is for replies. The rest is for its input.
const OWN_REPLY_BYTES: usize = OWN_BYTES - request::MAX_BYTES;
/// The most that one connection may hold of replies and of the commands of a `MULTI`.
const MAX_HELD_BYTES: usize = 16 << 20;
/// Memory is asked for in steps of this, and not for each reply.
const ROOM_STEP: usize = 64 << 10;

pub(super) struct Session<'a> {
    pub service: &'a Service,
    pub client: SocketAddr,
    /// `None` for a connection over the limit.
    pub place: Option<&'a Place>,
    pub replies: Replies,
    /// Whether it answers nothing more, and closes once its replies have left.
    pub is_ending: bool,
    pub name: Option<Vec<u8>>,
    token: Option<Vec<u8>>,
    /// What the token allowed when it was last checked.
    caller: Result<Caller<'static>>,
    checked_at: Instant,
    /// `Some` between `MULTI` and `EXEC`.
    queue: Option<Queue>,
    /// How many bytes it may hold without asking the budget.
    room: usize,
}

#[derive(Default)]
struct Queue {
    /// The commands as they came.
    frames: Vec<u8>,
    count: u64,
    /// Whether a command was refused. `EXEC` then runs none.
    has_failed: bool,
}

/// A command whose arguments have been checked.
enum Command<'a> {
    Ids(Wish<'a>),
    Handshake(Handshake<'a>),
    Multi,
    Exec,
    Discard,
}

impl<'a> Command<'a> {
    fn of(name: &[u8], rest: &'a [&'a [u8]]) -> Result<Self> {
        let name = String::from_utf8_lossy(name).to_ascii_uppercase();
        if let Some(wish) = Wish::of(&name, rest) {
            return wish.map(Self::Ids);
        }
        if let Some(handshake) = Handshake::of(&name, rest) {
            return handshake.map(Self::Handshake);
        }
        match (&*name, rest) {
            ("MULTI", []) => Ok(Self::Multi),
            ("EXEC", []) => Ok(Self::Exec),
            ("DISCARD", []) => Ok(Self::Discard),
            _ => Err(bad(format!(
                "unknown command {}; this is idmint, which only gives IDs, by INCR, INCRBY, HINCRBY and IDMINT.NEXT",
                quoted(&name)
            ))),
        }
    }
}

pub(super) fn bad(detail: impl Into<std::sync::Arc<str>>) -> Error {
    ErrorKind::BadRequest.with(detail)
}

pub(super) fn no_memory() -> Error {
    ErrorKind::Overloaded.with(
        "there is no memory for so many commands or replies at once; try again, or ask for less",
    )
}

fn authenticate(service: &Service, token: Option<&[u8]>) -> Result<Caller<'static>> {
    let credentials = Credentials {
        token,
        forwarded_from: None,
        lease: None,
    };
    match service.authenticate(credentials) {
        Err(error) if error.kind() == ErrorKind::Unauthorized => Err(error
            .kind()
            .with("send AUTH with a token that may take IDs")),
        caller => caller.map(Caller::into_owned),
    }
}

impl<'a> Session<'a> {
    pub fn new(service: &'a Service, client: SocketAddr, place: Option<&'a Place>) -> Self {
        Self {
            service,
            client,
            place,
            replies: Replies::default(),
            is_ending: false,
            name: None,
            token: None,
            caller: authenticate(service, None),
            checked_at: Instant::now(),
            queue: None,
            room: OWN_REPLY_BYTES,
        }
    }

    #[inline]
    pub fn check_token(&mut self, now: Instant) {
        if now - self.checked_at >= CHECK_PERIOD {
            self.caller = authenticate(self.service, self.token.as_deref());
            self.checked_at = now;
        }
    }

    /// After a failure, the connection keeps the token that it had.
    pub fn sign_in(&mut self, token: &[u8]) -> Result<()> {
        self.caller = Ok(authenticate(self.service, Some(token))?);
        self.token = Some(token.into());
        Ok(())
    }

    pub fn require_token(&self) -> Result<()> {
        self.caller.as_ref().map(drop).map_err(Error::clone)
    }

    /// Whether it may hold this many bytes more. With 0 it is true if no reply waits.
    #[inline]
    pub fn has_room(&mut self, more: usize) -> bool {
        let queued = self.queue.as_ref().map_or(0, |queue| queue.frames.len());
        let needed = (self.replies.len() + queued).saturating_add(more);
        needed <= self.room || self.grow(needed) || self.replies.len() + more == 0
    }

    #[cold]
    fn grow(&mut self, needed: usize) -> bool {
        if needed > MAX_HELD_BYTES {
            return false;
        }
        let room = needed.next_multiple_of(ROOM_STEP);
        // A buffer grows by doubling.
        let has_grown = self
            .place
            .is_some_and(|place| place.grow_to(OWN_BYTES + 2 * room));
        if has_grown {
            self.room = room;
        }
        has_grown
    }

    /// Call this once every reply has left.
    #[inline]
    pub fn release_room(&mut self) {
        if self.room > OWN_REPLY_BYTES && self.queue.is_none() {
            self.replies.shrink_to(OWN_REPLY_BYTES);
            self.room = OWN_REPLY_BYTES;
            self.place.inspect(|place| place.shrink());
        }
    }

    /// Replies with an error, and counts it.
    pub fn fail(&mut self, error: &Error) {
        self.service.note_failure(error, self.client);
        self.replies.error(error);
    }

    pub fn end_with(&mut self, error: &Error) {
        self.fail(error);
        self.is_ending = true;
    }

    /// Answers the usual command for one ID, if that needs no wait. It only ever succeeds, so that
    /// every error comes from one place.
    #[inline]
    pub fn try_answer(&mut self, arguments: &[&[u8]]) -> bool {
        let (Ok(caller), None, Some(_)) = (&self.caller, &self.queue, self.place) else {
            return false;
        };
        ids::try_one(self.service, caller, arguments, &mut self.replies)
    }

    /// Answers any command. `frame` is the request that has these arguments.
    pub async fn answer(&mut self, frame: &[u8], arguments: &[&[u8]]) {
        let Some((name, rest)) = arguments.split_first() else {
            return;
        };
        if self.place.is_none() {
            let detail = "this node has as many connections as max_connections allows";
            return self.end_with(&ErrorKind::Overloaded.with(detail));
        }
        match (Command::of(name, rest), self.queue.is_some()) {
            (Ok(Command::Handshake(Handshake::Quit)), _) => self.shake_hands(Handshake::Quit),
            (Ok(Command::Multi), false) => match self.require_token() {
                Ok(()) => {
                    self.queue = Some(Queue::default());
                    self.replies.status("OK");
                }
                Err(error) => self.fail(&error),
            },
            (Ok(Command::Multi), true) => self.fail(&bad("MULTI cannot be nested")),
            (Ok(Command::Exec | Command::Discard), false) => {
                self.fail(&bad("there is no MULTI to end"))
            }
            (Ok(Command::Exec), true) => self.run_queue().await,
            (Ok(Command::Discard), true) => {
                self.queue = None;
                self.replies.status("OK");
            }
            (command, true) => self.enqueue(frame, command.err()),
            (command, false) => self.run(command).await,
        }
    }

    async fn run(&mut self, command: Result<Command<'_>>) {
        match command {
            Ok(Command::Ids(wish)) => {
                let given = match self.caller.clone() {
                    Ok(caller) => ids::give(self, &caller, wish).await,
                    Err(error) => Err(error),
                };
                if let Err(error) = given {
                    self.fail(&error);
                }
            }
            Ok(Command::Handshake(handshake)) => self.shake_hands(handshake),
            Ok(Command::Multi | Command::Exec | Command::Discard) => {
                unreachable!("these are never queued")
            }
            // Not counted, because many clients try commands that they can do without.
            Err(error) => self.replies.error(&error),
        }
    }

    fn enqueue(&mut self, frame: &[u8], fault: Option<Error>) {
        // Its reply is counted too, so that `EXEC` has the room for it.
        let has_room = self.has_room(self.queued() as usize * ids::MAX_ID_BYTES + frame.len());
        let fault = fault.or_else(|| (!has_room).then(no_memory));
        let queue = self.queue.get_or_insert_default();
        queue.has_failed |= fault.is_some();
        if !queue.has_failed {
            queue.frames.extend_from_slice(frame);
            queue.count += 1;
        }
        match fault {
            Some(error) => self.fail(&error),
            None => self.replies.status("QUEUED"),
        }
    }

    fn queued(&self) -> u64 {
        self.queue.as_ref().map_or(0, |queue| queue.count)
    }

    /// Runs the commands in their order. Other connections' commands may come between them.
    async fn run_queue(&mut self) {
        let queue = self.queue.take().unwrap_or_default();
        if queue.has_failed {
            return self.replies.error_as(
                "EXECABORT",
                &bad("nothing was done, because a command was refused"),
            );
        }
        self.replies.list(queue.count);
        let mut rest = &queue.frames[..];
        let mut arguments = Vec::new();
        while let Ok(length) = request::read(rest, &mut arguments) {
            rest = &rest[length..];
            // Errors are far longer than IDs, and a list cannot be left unfinished.
            if !self.has_room(0) {
                self.is_ending = true;
                return;
            }
            if !self.try_answer(&arguments) {
                self.check_token(Instant::now());
                self.run(Command::of(arguments[0], &arguments[1..])).await;
            }
            tokio::task::coop::consume_budget().await;
        }
    }
}
