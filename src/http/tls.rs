//! The handshake of a connection that uses TLS.
//!
//! TLS lies above the [`Socket`], so the bytes of a handshake count as those of a request do.

use std::pin::pin;
use std::task::Poll;

use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::problem;
use super::socket::{MAX_HEAD_BYTES, REFUSED, SILENT, Socket};
use crate::ErrorKind;
use crate::listener::{GRACE, Need, READ_TIMEOUT, Wait, tls};

/// `None` if the handshake fails or takes too long, or if the connection must give way meanwhile.
pub(super) async fn shake_hands(
    acceptor: TlsAcceptor,
    socket: Socket,
) -> Option<TlsStream<Socket>> {
    let progress = socket.progress.clone();
    let place = progress.place.as_ref();
    let since = Instant::now();
    let timeout = if place.is_some() { READ_TIMEOUT } else { GRACE };
    let mut handshake = pin!(tokio::time::timeout(timeout, accept(acceptor, socket)));
    let stream = std::future::poll_fn(|context| {
        if let Poll::Ready(stream) = handshake.as_mut().poll(context) {
            return Poll::Ready(stream.ok().flatten());
        }
        if let Some(place) = place {
            let is_silent = progress.phase() == SILENT;
            let need = if is_silent {
                Need::FirstRequest
            } else {
                Need::Progress
            };
            place.report(Some(Wait { need, since }), context.waker());
        }
        if progress.phase() == REFUSED || place.is_some_and(|place| place.must_leave()) {
            return Poll::Ready(None);
        }
        Poll::Pending
    });
    let stream = stream.await?;
    progress.start_over();
    Some(stream)
}

async fn accept(acceptor: TlsAcceptor, socket: Socket) -> Option<TlsStream<Socket>> {
    let refusal =
        || problem::as_bytes(&ErrorKind::BadRequest.with("this node uses TLS; ask it by https://"));
    tls::expect_handshake(&socket.stream, MAX_HEAD_BYTES, refusal).await?;
    tls::accept(acceptor, socket).await
}
