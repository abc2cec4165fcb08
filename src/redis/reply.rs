//! The replies that wait to be sent. Only a few differ between RESP2 and RESP3.

use crate::{Error, ErrorKind};

#[derive(Default)]
pub(super) struct Replies {
    bytes: Vec<u8>,
    /// How many of the bytes have left.
    sent: usize,
    pub is_resp3: bool,
}

impl Replies {
    pub fn unsent(&self) -> &[u8] {
        &self.bytes[self.sent..]
    }

    /// The bytes that it holds, sent or not.
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn note_sent(&mut self, count: usize) {
        self.sent += count;
        if self.sent == self.bytes.len() {
            self.bytes.clear();
            self.sent = 0;
        }
    }

    /// Frees the memory above `most` bytes.
    pub fn shrink_to(&mut self, most: usize) {
        self.bytes.shrink_to(most);
    }

    #[inline]
    fn line(&mut self, sign: u8, text: &[u8]) {
        self.bytes.reserve(text.len() + 3);
        self.bytes.push(sign);
        self.bytes.extend_from_slice(text);
        self.bytes.extend_from_slice(b"\r\n");
    }

    #[inline]
    fn number(&mut self, sign: u8, number: impl itoa::Integer) {
        self.line(sign, itoa::Buffer::new().format(number).as_bytes());
    }

    #[inline]
    pub fn integer(&mut self, number: i64) {
        self.number(b':', number);
    }

    pub fn status(&mut self, text: &'static str) {
        self.line(b'+', text.as_bytes());
    }

    pub fn string(&mut self, text: impl AsRef<[u8]>) {
        self.number(b'$', text.as_ref().len());
        self.bytes.extend_from_slice(text.as_ref());
        self.bytes.extend_from_slice(b"\r\n");
    }

    pub fn null(&mut self) {
        if self.is_resp3 {
            self.line(b'_', b"")
        } else {
            self.number(b'$', -1)
        }
    }

    /// The next `count` replies are its items.
    pub fn list(&mut self, count: u64) {
        self.number(b'*', count);
    }

    /// The next `2 * count` replies are its names and values.
    pub fn map(&mut self, count: u64) {
        if self.is_resp3 {
            self.number(b'%', count)
        } else {
            self.list(2 * count)
        }
    }

    pub fn error(&mut self, error: &Error) {
        match error.kind() {
            ErrorKind::Unauthorized => self.error_as("NOAUTH", error),
            _ => self.error_as("ERR", error),
        }
    }

    /// `prefix` is the word by which Redis's clients know the error.
    pub fn error_as(&mut self, prefix: &str, error: &Error) {
        let wait = error
            .retry_after()
            .map(|wait| format!("; try again in {} s", wait.as_secs() + 1));
        let text = format!(
            "{prefix} {} {error}{}",
            error.kind().code(),
            wait.unwrap_or_default()
        );
        self.line(b'-', text.replace(['\r', '\n'], " ").as_bytes());
    }
}
