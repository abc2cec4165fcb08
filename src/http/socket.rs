//! A connection's socket, which notes how far an exchange has come and how much memory it takes.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::problem;
use super::request::MAX_BODY;
use crate::listener::Place;
use crate::{Error, ErrorKind};

pub(super) const MAX_HEAD_BYTES: usize = 64 << 10;
/// The memory for each byte of a request: a buffer that grows by doubling, and two parsed copies.
const COST_OF_REQUEST_BYTE: usize = 4;
/// The memory for each byte of an answer that waits to be written.
const COST_OF_ANSWER_BYTE: usize = 2;
/// The memory for each header's entry, however short its text is.
const COST_OF_HEADER: usize = 160;
/// The memory for a handler that waits for a body: its state, and a second buffer.
const COST_OF_BODY: usize = 16 << 10;

// What a connection is doing.
pub(super) const SILENT: u8 = 0;
pub(super) const IDLE: u8 = 1;
pub(super) const READING_HEAD: u8 = 2;
pub(super) const READING_BODY: u8 = 3;
pub(super) const HANDLING: u8 = 4;
pub(super) const WRITING: u8 = 5;
/// It has asked for more memory than there is, and must end at once.
pub(super) const REFUSED: u8 = 6;

pub(super) fn no_memory() -> Error {
    ErrorKind::Overloaded.with(
        "this node's memory for large requests and answers is in use; try again, or ask for less at once",
    )
}

/// The state of one connection. Only the connection's own task touches it.
#[derive(Default)]
pub(super) struct Progress {
    /// `None` for a connection over the limit.
    pub place: Option<Place>,
    phase: AtomicU8,
    /// Set by each request and each write, which put off the deadline.
    has_progressed: AtomicBool,
    /// Whether more of the answer is to come, once what there is has been written.
    pub is_streaming: AtomicBool,
    /// Whether the present request has a body that no handler has read to its end.
    pub is_body_unread: AtomicBool,
    /// How much of the present request has been read.
    request_bytes: AtomicUsize,
    /// The most that has been read of one request, and the most that has waited to be written.
    most_read: AtomicUsize,
    most_unwritten: AtomicUsize,
    /// The most that one request has needed besides its bytes.
    most_besides: AtomicUsize,
}

impl Progress {
    pub fn new(place: Option<Place>) -> Self {
        Self {
            place,
            ..Self::default()
        }
    }

    pub fn phase(&self) -> u8 {
        self.phase.load(Relaxed)
    }

    /// Changes the phase, and puts off the deadline.
    pub fn enter(&self, phase: u8) {
        self.continue_in(phase);
        self.has_progressed.store(true, Relaxed);
        if phase == WRITING {
            self.request_bytes.store(0, Relaxed);
        }
    }

    /// Begins to wait for the first request, after a handshake.
    pub fn start_over(&self) {
        self.request_bytes.store(0, Relaxed);
        self.enter(SILENT);
    }

    /// Changes the phase, and leaves the deadline as it is.
    fn continue_in(&self, phase: u8) {
        if self.phase() != REFUSED {
            self.phase.store(phase, Relaxed);
        }
    }

    /// Whether the deadline has been put off since the last call.
    pub fn take_progress(&self) -> bool {
        let has_progressed = self.has_progressed.load(Relaxed);
        self.has_progressed.store(false, Relaxed);
        has_progressed
    }

    /// Whether there is memory for this much of an answer.
    pub fn has_room_to_write(&self, bytes: usize) -> bool {
        self.has_room(0, bytes, 0)
    }

    /// Whether there is memory to handle a request with so many headers.
    pub fn has_room_to_handle(&self, headers: usize, has_body: bool) -> bool {
        let besides = headers * COST_OF_HEADER + usize::from(has_body) * COST_OF_BODY;
        besides <= self.most_besides.load(Relaxed) || self.has_room(0, 0, besides)
    }

    /// Whether there is memory for this much more of the request.
    fn has_room_for_read(&self, bytes: usize) -> bool {
        // What a request has beyond these limits is dropped as it comes.
        let read = (self.request_bytes.load(Relaxed) + bytes).min(MAX_HEAD_BYTES + MAX_BODY);
        self.request_bytes.store(read, Relaxed);
        self.has_room(read, 0, 0)
    }

    fn has_room(&self, read: usize, unwritten: usize, besides: usize) -> bool {
        let read = read.max(self.most_read.load(Relaxed));
        let unwritten = unwritten.max(self.most_unwritten.load(Relaxed));
        let besides = besides.max(self.most_besides.load(Relaxed));
        let bytes = read * COST_OF_REQUEST_BYTE + unwritten * COST_OF_ANSWER_BYTE + besides;
        // Connections without a place are few, and each lives for one request.
        let fits = self.place.as_ref().is_none_or(|place| place.grow_to(bytes));
        if fits {
            self.most_read.store(read, Relaxed);
            self.most_unwritten.store(unwritten, Relaxed);
            self.most_besides.store(besides, Relaxed);
        }
        fits
    }
}

pub(super) struct Socket {
    pub stream: TcpStream,
    pub progress: Arc<Progress>,
    /// Whether it carries HTTP itself, and not TLS.
    pub is_plain: bool,
}

impl Socket {
    /// Writes some of the `unwritten` bytes.
    fn write(
        &mut self,
        unwritten: usize,
        write: impl FnOnce(Pin<&mut TcpStream>) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        let progress = &self.progress;
        if progress.phase() == REFUSED || !progress.has_room_to_write(unwritten) {
            progress.continue_in(REFUSED);
            return Poll::Pending;
        }
        let written = write(Pin::new(&mut self.stream));
        // Before the answer, what leaves is a "100 Continue".
        if !matches!(progress.phase(), HANDLING | READING_BODY) {
            match written {
                Poll::Ready(_) if progress.is_streaming.load(Relaxed) => progress.enter(WRITING),
                Poll::Ready(_) => progress.enter(IDLE),
                Poll::Pending => progress.continue_in(WRITING),
            }
        }
        written
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // Otherwise the kernel would go on holding an answer that the client does not read.
        if self.progress.phase() == WRITING {
            let _ = self.stream.set_zero_linger();
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let phase = self.progress.phase();
        if phase == REFUSED {
            return Poll::Pending;
        }
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        let progress = &self.progress;
        if !progress.has_room_for_read(buffer.filled().len() - before) {
            // hyper cannot answer a request that it has not read, so this answer goes round it.
            if phase != WRITING && self.is_plain {
                let _ = self.stream.try_write(&problem::as_bytes(&no_memory()));
            }
            progress.continue_in(REFUSED);
            return Poll::Pending;
        }
        match (phase, &read) {
            (SILENT | IDLE, Poll::Ready(_)) => progress.enter(READING_HEAD),
            // While a request is being handled, hyper reads only for its body.
            (HANDLING, Poll::Pending) => progress.continue_in(READING_BODY),
            (READING_BODY, Poll::Ready(_)) => progress.continue_in(HANDLING),
            _ => {}
        }
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.write(bytes.len(), |stream| stream.poll_write(context, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let unwritten = slices.iter().map(|slice| slice.len()).sum();
        self.write(unwritten, |stream| {
            stream.poll_write_vectored(context, slices)
        })
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
