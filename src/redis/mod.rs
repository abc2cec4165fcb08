//! The Redis protocol, over the same [`Service`] as HTTP. `docs/redis.md` has the commands.
//!
//! | Part | Job |
//! |---|---|
//! | `connection` | one client's bytes, and the deadlines that end it |
//! | `request`, `reply` | the frames |
//! | `session` | what a connection remembers: its token, and the commands of a `MULTI` |
//! | `ids` | the commands that give IDs |
//! | `handshake` | the commands that clients send around those |

mod connection;
mod handshake;
mod ids;
mod reply;
mod request;
#[cfg(test)]
mod request_properties;
mod session;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::task::Poll;

use tokio::io::{AsyncReadExt, join};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsAcceptor;

use connection::{Stream, exchange};
use reply::Replies;
use session::Session;

use crate::ErrorKind;
use crate::listener::{Accepted, GRACE, Need, OWN_BYTES, Place, READ_TIMEOUT, Wait, tls};
use crate::service::Service;

/// Serves a connection. One without a place gets only an error.
pub(crate) async fn serve(accepted: Accepted, service: Arc<Service>) {
    let Ok(stream) = TcpStream::from_std(accepted.stream) else {
        return;
    };
    let place = accepted.place.as_ref();
    let session = Session::new(&service, accepted.client, place);
    let Some(acceptor) = service.tls.acceptor() else {
        return exchange(stream, session, &accepted.activity).await;
    };
    // Boxed, so that a connection without TLS does not carry its state.
    Box::pin(async {
        if let Some(stream) = in_time(shake_hands(acceptor, stream), place).await {
            exchange(stream, session, &accepted.activity).await;
        }
    })
    .await;
}

async fn shake_hands(acceptor: TlsAcceptor, stream: TcpStream) -> Option<impl Stream> {
    let refusal = || {
        let mut replies = Replies::default();
        replies.error(&ErrorKind::BadRequest.with("this node uses TLS; ask it by rediss://"));
        replies.unsent().to_vec()
    };
    tls::expect_handshake(&stream, request::MAX_BYTES, refusal).await?;
    // A handshake must fit the memory that comes with a place.
    let (reader, writer) = stream.into_split();
    let limited = join(reader.take(OWN_BYTES as u64), writer);
    let mut stream = tls::accept(acceptor, limited).await?;
    stream.get_mut().0.reader_mut().set_limit(u64::MAX);
    Some(stream)
}

/// `None` if the handshake takes too long, or if the connection must give way meanwhile.
async fn in_time<T>(
    handshake: impl Future<Output = Option<T>>,
    place: Option<&Place>,
) -> Option<T> {
    let wait = Wait {
        need: Need::Progress,
        since: Instant::now(),
    };
    let must_leave = std::future::poll_fn(|context| {
        place.inspect(|place| place.report(Some(wait), context.waker()));
        if place.is_some_and(Place::must_leave) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    });
    let patience = if place.is_some() { READ_TIMEOUT } else { GRACE };
    tokio::select! {
        stream = timeout(patience, handshake) => stream.ok()?,
        () = must_leave => None,
    }
}
