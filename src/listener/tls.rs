//! The steps of a TLS handshake that do not depend on the protocol above it.

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

/// The first byte of every handshake.
const HANDSHAKE: u8 = 0x16;
/// The most of an answer that waits in encrypted form: one record.
const MAX_ENCRYPTED_BYTES: usize = 16 << 10;

/// Waits for the client's first byte. If that begins no handshake, this reads up to `request_bytes`,
/// sends `refusal`, and returns `None`.
pub(crate) async fn expect_handshake(
    stream: &TcpStream,
    request_bytes: usize,
    refusal: impl FnOnce() -> Vec<u8>,
) -> Option<()> {
    let mut first = [0];
    if stream.peek(&mut first).await.ok()? > 0 && first[0] != HANDSHAKE {
        // What is left unread would make the kernel reset the connection, and lose the answer.
        let _ = stream.try_read(&mut vec![0; request_bytes]);
        let _ = stream.try_write(&refusal());
        return None;
    }
    Some(())
}

/// `None` if the handshake fails.
pub(crate) async fn accept<S: AsyncRead + AsyncWrite + Unpin>(
    acceptor: TlsAcceptor,
    stream: S,
) -> Option<TlsStream<S>> {
    let limit = |session: &mut rustls::ServerConnection| {
        session.set_buffer_limit(Some(MAX_ENCRYPTED_BYTES))
    };
    acceptor.accept_with(stream, limit).await.ok()
}
