//! Writing business numbers as responses.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::body::{Body, Bytes};
use axum::http::{HeaderName, HeaderValue};
use axum::response::Response;
use hyper::body::Frame;

use super::reply::{self, CHUNK_BYTES, Format};
use crate::issuer::Printer;
use crate::run::Run;
use crate::transport::NUMBERS;

const NUMBERS_HEADER: HeaderName = HeaderName::from_static(NUMBERS);
/// Printing a number is slower than writing an ID, so these chunks are smaller.
const NUMBER_CHUNK_BYTES: usize = CHUNK_BYTES / 2;

fn response(format: Format, body: Body) -> Response {
    let mut response = reply::response(format.content_type(), body);
    let yes = const { HeaderValue::from_static("true") };
    response.headers_mut().insert(NUMBERS_HEADER, yes);
    response
}

pub(super) fn one(format: Format, number: String) -> Response {
    if format == Format::Text {
        return response(format, number.into());
    }
    let json = serde_json::json!({ "id": number });
    response(format, json.to_string().into())
}

/// One business number or, for a request that gave a count, a list.
pub(super) fn issued(format: Format, printer: Printer, runs: Vec<Run>, as_list: bool) -> Response {
    if !as_list {
        return one(format, printer.text(runs[0].start));
    }
    let ids = Box::new(runs.into_iter().flat_map(Run::ids));
    let list = List {
        format,
        printer,
        ids: Some(ids),
        before: r#"{"ids":["#,
        yields: false,
    };
    response(format, Body::new(list))
}

/// The same, for numbers that are text already.
pub(super) fn printed(format: Format, mut texts: Vec<String>, as_list: bool) -> Response {
    let body = match format {
        _ if !as_list => return one(format, texts.swap_remove(0)),
        Format::Text => texts.join("\n") + "\n",
        Format::Json | Format::Numbers => serde_json::json!({ "ids": texts }).to_string(),
    };
    response(format, body.into())
}

/// A batch, printed as the client reads it.
struct List {
    format: Format,
    printer: Printer,
    /// `None` after the last chunk.
    ids: Option<Box<dyn Iterator<Item = i64> + Send>>,
    /// In JSON, what comes before the next number.
    before: &'static str,
    /// Whether the next poll gives way to other tasks.
    yields: bool,
}

impl List {
    fn chunk(&mut self) -> Option<Vec<u8>> {
        let mut ids = self.ids.take()?;
        let mut chunk = Vec::new();
        let mut number = Vec::new();
        for id in &mut ids {
            if self.format == Format::Text {
                self.printer.print(id, &mut chunk);
                chunk.push(b'\n');
            } else {
                number.clear();
                self.printer.print(id, &mut number);
                let number = str::from_utf8(&number).expect("a number is text");
                chunk.extend_from_slice(std::mem::replace(&mut self.before, ",").as_bytes());
                serde_json::to_writer(&mut chunk, number).expect("a vector takes any bytes");
            }
            if chunk.len() >= NUMBER_CHUNK_BYTES {
                self.ids = Some(ids);
                return Some(chunk);
            }
        }
        if self.format != Format::Text {
            chunk.extend_from_slice(b"]}");
        }
        Some(chunk)
    }
}

impl hyper::body::Body for List {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        // Printing takes time, so the thread's other connections get a turn after each chunk.
        if std::mem::take(&mut self.yields) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let chunk = self.chunk();
        self.yields = self.ids.is_some();
        Poll::Ready(chunk.map(|chunk| Ok(Frame::data(chunk.into()))))
    }
}
