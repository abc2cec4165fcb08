//! One client's bytes, and the deadlines that end its connection.
//!
//! Many clients send a whole pipeline before they read. So this goes on reading while replies wait, for
//! as long as there is memory for those.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::{Instant, Sleep, sleep, timeout};

use super::request::{self, Fault, MAX_BYTES};
use super::session::Session;
use crate::ErrorKind;
use crate::listener::{Activity, GRACE, Need, Place, READ_TIMEOUT, WRITE_TIMEOUT, Wait};

/// While it works through slow commands, a connection sends the replies that it has this often.
const SEND_PERIOD: Duration = Duration::from_millis(20);

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for S {}

struct Connection<'a, S> {
    stream: S,
    session: Session<'a>,
    /// The first `filled` bytes have been read, and not yet answered.
    input: Box<[u8]>,
    filled: usize,
    /// Whether the input may have whole requests, for whose replies there was no room.
    is_held_up: bool,
    /// Whether the stream itself still holds replies, as TLS may.
    is_flushing: bool,
    has_had_request: bool,
    /// When a request was last answered or began to arrive, or a reply last left.
    since: Instant,
}

/// Answers requests until the client leaves, or a deadline passes.
pub(super) async fn exchange(stream: impl Stream, session: Session<'_>, activity: &Activity) {
    let mut connection = Connection {
        stream,
        session,
        input: vec![0; MAX_BYTES].into(),
        filled: 0,
        is_held_up: false,
        is_flushing: false,
        has_had_request: false,
        since: Instant::now(),
    };
    let mut timer = pin!(sleep(READ_TIMEOUT));
    let mut busy = None;
    loop {
        let has_input = std::future::poll_fn(|context| {
            let has_input = connection.poll_input(context, timer.as_mut());
            busy.take_if(|_| has_input.is_pending() && connection.is_idle());
            has_input
        });
        if !has_input.await {
            break;
        }
        busy.get_or_insert_with(|| activity.begin());
        connection.answer().await;
        connection.session.is_ending |= activity.is_closing() && connection.filled == 0;
    }
    // A client takes a close for an error if it has sent more. This way it gets the replies first.
    let _ = timeout(GRACE, connection.stream.shutdown()).await;
}

impl<S: Stream> Connection<'_, S> {
    fn has_unsent(&self) -> bool {
        self.is_flushing || !self.session.replies.unsent().is_empty()
    }

    fn is_idle(&self) -> bool {
        self.filled == 0 && !self.has_unsent()
    }

    /// Answers the whole requests that have been read, as far as there is room for their replies.
    async fn answer(&mut self) {
        let Self {
            stream,
            session,
            input,
            ..
        } = self;
        let now = Instant::now();
        session.check_token(now);
        let mut sent_at = now;
        let mut rest = &input[..self.filled];
        let mut arguments = Vec::with_capacity(4);
        self.is_held_up = false;
        while !rest.is_empty() && !session.is_ending {
            if !session.has_room(0) {
                self.is_held_up = true;
                break;
            }
            let (frame, after) = match request::read(rest, &mut arguments) {
                Ok(length) => rest.split_at(length),
                Err(Fault::Incomplete) => break,
                Err(Fault::Invalid(fault)) => {
                    session
                        .end_with(&ErrorKind::BadRequest.with(format!("Protocol error: {fault}")));
                    break;
                }
            };
            rest = after;
            if session.try_answer(&arguments) {
                continue;
            }
            // The node has work to do for it now, so it need not give way to another.
            std::future::poll_fn(|context| {
                Poll::Ready(
                    session
                        .place
                        .inspect(|place| place.report(None, context.waker())),
                )
            })
            .await;
            Box::pin(session.answer(frame, &arguments)).await;
            if sent_at.elapsed() > SEND_PERIOD {
                // What cannot be sent at once stays, and an error shows again later.
                let _ = std::future::poll_fn(|context| Poll::Ready(send(stream, session, context)))
                    .await;
                self.is_flushing = true;
                sent_at = Instant::now();
            }
        }
        let left = rest.len();
        if left < self.filled {
            self.has_had_request = true;
            self.since = sent_at;
            self.input.copy_within(self.filled - left..self.filled, 0);
            self.filled = left;
        }
    }

    /// Sends replies until there is input to answer. `false` ends the connection.
    fn poll_input(&mut self, context: &mut Context<'_>, timer: Pin<&mut Sleep>) -> Poll<bool> {
        if self.has_unsent() {
            let before = self.session.replies.unsent().len();
            match send(&mut self.stream, &mut self.session, context) {
                Poll::Ready(Ok(())) => {
                    self.is_flushing = false;
                    self.session.release_room();
                }
                Poll::Ready(Err(_)) => return Poll::Ready(false),
                Poll::Pending => {
                    self.is_flushing = true;
                    if self.session.replies.unsent().len() < before {
                        self.since = Instant::now();
                    }
                }
            }
        }
        if self.session.is_ending {
            if !self.has_unsent() {
                return Poll::Ready(false);
            }
        } else if self.is_held_up {
            if !self.has_unsent() {
                return Poll::Ready(true);
            }
        } else {
            let mut buffer = ReadBuf::new(&mut self.input[self.filled..]);
            if let Poll::Ready(read) = Pin::new(&mut self.stream).poll_read(context, &mut buffer) {
                let count = buffer.filled().len();
                if self.filled == 0 {
                    self.since = Instant::now();
                }
                self.filled += count;
                // A client may close its own half after its requests, and still wait for the replies.
                self.session.is_ending = count == 0;
                return Poll::Ready(read.is_ok());
            }
        }
        self.poll_deadline(context, timer).map(|()| false)
    }

    /// Ready once the connection has waited too long for its client, or must give way to another.
    fn poll_deadline(&self, context: &mut Context<'_>, mut timer: Pin<&mut Sleep>) -> Poll<()> {
        let idle_timeout = self.session.service.node.config.server.idle_timeout;
        let (need, patience) = match self.filled {
            _ if self.has_unsent() => (Need::Progress, WRITE_TIMEOUT),
            1.. => (Need::Progress, READ_TIMEOUT),
            0 if self.has_had_request => (Need::NextRequest, idle_timeout),
            0 => (Need::FirstRequest, idle_timeout),
        };
        let place = self.session.place;
        place.inspect(|place| {
            place.report(
                Some(Wait {
                    need,
                    since: self.since,
                }),
                context.waker(),
            )
        });
        if place.is_some_and(Place::must_leave) {
            return Poll::Ready(());
        }
        // The timer is moved only when it is too late or has fired, and so not for each request.
        let deadline = self.since + if place.is_some() { patience } else { GRACE };
        if deadline < timer.deadline() {
            timer.as_mut().reset(deadline);
        }
        loop {
            ready!(timer.as_mut().poll(context));
            if deadline <= timer.deadline() {
                return Poll::Ready(());
            }
            timer.as_mut().reset(deadline);
        }
    }
}

/// Ready once every reply has left.
fn send(
    stream: &mut impl Stream,
    session: &mut Session<'_>,
    context: &mut Context<'_>,
) -> Poll<std::io::Result<()>> {
    while !session.replies.unsent().is_empty() {
        match ready!(Pin::new(&mut *stream).poll_write(context, session.replies.unsent()))? {
            0 => return Poll::Ready(Err(std::io::ErrorKind::WriteZero.into())),
            count => session.replies.note_sent(count),
        }
    }
    Pin::new(stream).poll_flush(context)
}
