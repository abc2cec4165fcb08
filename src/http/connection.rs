//! One client's connection, and the deadlines that end it.
//!
//! hyper's own header timeout would close idle connections after the same time, and costs a timer
//! for each request. Here one timer for each connection is moved only when it is too late or fires.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, Request};
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::Instant;
use tower_service::Service;

use super::reply::CHUNK_BYTES;
use super::shortcut::KeyRequest;
use super::socket::{
    HANDLING, IDLE, MAX_HEAD_BYTES, Progress, READING_BODY, READING_HEAD, REFUSED, SILENT, Socket,
    WRITING, no_memory,
};
use super::{App, shortcut, tls};
use crate::listener::{Accepted, Activity, GRACE, Need, Place, READ_TIMEOUT, WRITE_TIMEOUT, Wait};
use crate::transport::ECHO;
use crate::{Error, ErrorKind};

/// A new connection that must give way has this long for a request that is on its way.
const LAST_CHANCE: Duration = Duration::from_millis(100);
/// The most of a batch that waits to be written: hyper's full buffer, and one more chunk.
const MAX_UNWRITTEN: usize = MAX_HEAD_BYTES + CHUNK_BYTES;
/// Room for an answer's head, and for what passes the end of a chunk.
const ANSWER_MARGIN: usize = 1 << 10;
/// A longer `Idmint-Echo` is not sent back, so that the head stays within that room.
const MAX_ECHO_BYTES: usize = 64;

/// What the connections of a server share.
pub(super) struct Common {
    pub app: Arc<App>,
    pub router: Router,
}

struct Connection {
    common: Arc<Common>,
    activity: Arc<Activity>,
    progress: Arc<Progress>,
    client: SocketAddr,
}

impl Connection {
    /// Counts the response if it was made from an error.
    fn counted(&self, response: Response) -> Response {
        if let Some(error) = response.extensions().get::<Error>() {
            self.common.app.service.note_failure(error, self.client);
        }
        response
    }

    /// A body of unknown length pauses between its pieces, and must not pass for finished then.
    fn watched(&self, body: Body) -> Body {
        if body.size_hint().exact().is_some() {
            return body;
        }
        self.progress.is_streaming.store(true, Relaxed);
        let streaming = Streaming(self.progress.clone());
        Body::new(body.map_frame(move |frame| {
            // The body owns it, and so drops it at its own end.
            let _streaming = &streaming;
            frame
        }))
    }

    /// A request's body, which notes when it has been read to its end.
    fn noting_its_end(&self, body: Incoming) -> Body {
        if body.is_end_stream() {
            return Body::empty();
        }
        let progress = self.progress.clone();
        Body::new(body.with_trailers(async move {
            progress.is_body_unread.store(false, Relaxed);
            None
        }))
    }

    /// The response, or a refusal if there is no memory to send it.
    fn fitted(&self, response: Response) -> Response {
        let length = response.body().size_hint().exact().unwrap_or(u64::MAX);
        let unwritten = length.min(MAX_UNWRITTEN as u64) as usize + ANSWER_MARGIN;
        if self.progress.has_room_to_write(unwritten) {
            return response.map(|body| self.watched(body));
        }
        no_memory().into_response()
    }

    /// Whether the connection ends with its present request.
    fn is_leaving(&self) -> bool {
        self.progress.place.as_ref().is_none_or(Place::must_leave)
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Response, Infallible> {
        let Common { app, router, .. } = &*self.common;
        let place = self.progress.place.as_ref();
        self.progress.enter(HANDLING);
        let is_probe = matches!(request.uri().path(), "/healthz" | "/readyz");
        let has_body = !request.body().is_end_stream();
        self.progress.is_body_unread.store(has_body, Relaxed);
        let echo = request.headers().get(ECHO);
        let echo = echo.filter(|echo| echo.len() <= MAX_ECHO_BYTES).cloned();
        let has_room = self
            .progress
            .has_room_to_handle(request.headers().len(), has_body);
        let mut response = if !has_room {
            self.counted(no_memory().into_response())
        } else if place.is_none() && !is_probe {
            let detail = "this node has as many connections as max_connections allows";
            self.counted(ErrorKind::Overloaded.with(detail).into_response())
        } else if let Some(response) = shortcut::answer(app, &request) {
            response
        } else if let Some(for_key) = KeyRequest::of(app, &request) {
            let answer = Box::pin(for_key.answer(app)).await;
            self.counted(answer.into_response())
        } else {
            let request = request.map(|body| self.noting_its_end(body));
            let response = self.fitted(Box::pin(router.clone().call(request)).await?);
            // A probe that finds the node starting or stopping is no failed request.
            if is_probe {
                response
            } else {
                self.counted(response)
            }
        };
        if let Some(echo) = echo {
            response.headers_mut().insert(ECHO, echo);
        }
        // hyper hangs up if the rest of an unread body has not arrived yet. The client must be told,
        // or its next request would fail.
        if !has_room
            || self.progress.is_body_unread.load(Relaxed)
            || self.is_leaving()
            || place.is_some_and(Place::should_make_room)
            || app.service.draining.load(Relaxed)
        {
            response
                .headers_mut()
                .insert(CONNECTION, HeaderValue::from_static("close"));
        }
        self.progress.enter(WRITING);
        Ok(response)
    }

    /// How long the connection may wait for its client in this phase. `None` if a handler is running,
    /// which keeps its own deadlines.
    fn timeout(&self, phase: u8) -> Option<Duration> {
        if self.is_leaving() {
            return match phase {
                HANDLING => None,
                SILENT if self.progress.place.is_some() => Some(LAST_CHANCE),
                _ => Some(GRACE),
            };
        }
        match phase {
            SILENT | IDLE => Some(self.common.app.node().config.server.idle_timeout),
            READING_HEAD => Some(READ_TIMEOUT),
            WRITING => Some(WRITE_TIMEOUT),
            _ => None,
        }
    }
}

/// What a connection in this phase needs from its client.
fn need(phase: u8) -> Option<Need> {
    match phase {
        SILENT => Some(Need::FirstRequest),
        IDLE => Some(Need::NextRequest),
        READING_HEAD | READING_BODY | WRITING => Some(Need::Progress),
        _ => None,
    }
}

/// Lives as long as a body of unknown length.
struct Streaming(Arc<Progress>);

impl Drop for Streaming {
    fn drop(&mut self) {
        self.0.is_streaming.store(false, Relaxed);
    }
}

/// Serves a connection. One without a place gets only a probe's answer, or an error.
pub(super) async fn serve(accepted: Accepted, common: Arc<Common>) {
    let Accepted {
        stream,
        client,
        place,
        activity,
    } = accepted;
    let Ok(stream) = TcpStream::from_std(stream) else {
        return;
    };
    let acceptor = common.app.service.tls.acceptor();
    let connection = Connection {
        common,
        activity,
        progress: Arc::new(Progress::new(place)),
        client,
    };
    let socket = Socket {
        stream,
        progress: connection.progress.clone(),
        is_plain: acceptor.is_none(),
    };
    let Some(acceptor) = acceptor else {
        return exchange(&connection, socket).await;
    };
    let encrypted = async {
        if let Some(stream) = tls::shake_hands(acceptor, socket).await {
            exchange(&connection, stream).await;
        }
    };
    // Boxed, so that a connection without TLS does not carry its state.
    Box::pin(encrypted).await;
}

/// Answers requests until the client leaves, or a deadline passes.
async fn exchange(connection: &Connection, socket: impl AsyncRead + AsyncWrite + Unpin) {
    let Connection {
        common, progress, ..
    } = connection;
    let socket = TokioIo::new(socket);
    let service = service_fn(|request| connection.answer(request));
    let mut builder = http1::Builder::new();
    builder
        .max_buf_size(MAX_HEAD_BYTES)
        .header_read_timeout(None)
        // A client may close its own half after the request, and still wait for the answer.
        .half_close(true)
        .writev(false);
    let mut http = pin!(builder.serve_connection(socket, service));

    let mut since = Instant::now();
    let mut busy = None;
    let mut timer = pin!(tokio::time::sleep(READ_TIMEOUT));
    std::future::poll_fn(|context| {
        let is_done = http.as_mut().poll(context).is_ready();
        let phase = progress.phase();
        if phase == REFUSED {
            common.app.service.errors.count(ErrorKind::Overloaded);
            return Poll::Ready(());
        }
        if is_done {
            // hyper has written all that it will, and the kernel has to deliver that.
            progress.enter(IDLE);
            return Poll::Ready(());
        }
        if progress.take_progress() {
            since = Instant::now();
        }
        let is_busy = !matches!(phase, SILENT | IDLE);
        if is_busy != busy.is_some() {
            busy = is_busy.then(|| connection.activity.begin());
        }
        if let Some(place) = &progress.place {
            let wait = need(phase).map(|need| Wait { need, since });
            place.report(wait, context.waker());
        }
        let Some(timeout) = connection.timeout(phase) else {
            return Poll::Pending;
        };
        let deadline = since + timeout;
        if deadline < timer.deadline() {
            timer.as_mut().reset(deadline);
        }
        while timer.as_mut().poll(context).is_ready() {
            if deadline <= timer.deadline() {
                return Poll::Ready(());
            }
            timer.as_mut().reset(deadline);
        }
        Poll::Pending
    })
    .await;
}
