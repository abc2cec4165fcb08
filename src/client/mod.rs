//! A client of running `idmint` nodes, which keeps a buffer of IDs of its own.
//!
//! It asks a node for ranges ahead of need, and another node when that one fails. So an ID costs no
//! network call, and a program goes on without any node for as long as its buffer lasts.
//!
//! Only segment tags are buffered. Their IDs rise for as long as the client stays with one node.
//! Each call for a [snowflake](Client::snowflake), a [business number](Client::next_text), a
//! [sequence](Client::sequence) or an [exact sequence](Client::number) is a request.
//!
//! ```no_run
//! # fn main() -> idmint::Result<()> {
//! let client = idmint::client::Client::builder(["http://ids-1:8080", "http://ids-2:8080"]).build()?;
//! let id = client.handle("order").next_blocking()?;
//! # Ok(())
//! # }
//! ```

mod answers;
mod exact;
mod failures;
mod handle;
mod keys;
mod nodes;
mod ranges;
mod sequence;
mod unbuffered;

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use secrecy::SecretString;

pub use exact::NumberRequest;
pub use handle::Handle;
pub use keys::{Imported, KeyPage, KeyState, Keys};
use nodes::Nodes;
use ranges::Ranges;

use crate::Result;
use crate::background::{Background, Running, block_on};
use crate::segment::{Buffer, Pace};

/// Once a client has this many buffers, those that no handle uses are dropped.
const MAX_TAGS: usize = 100_000;

/// The settings of a [`Client`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Builder {
    urls: Vec<String>,
    token: Option<SecretString>,
    tls_ca: Option<PathBuf>,
    step: u64,
    buffer_window: Duration,
    timeout: Duration,
    node_timeout: Duration,
}

impl Builder {
    /// A token of the nodes' `api_token` setting, or one of their `[[tokens]]` with the role `issue`.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = Some(token.into().into());
        self
    }

    /// A PEM file of certificate authorities, to trust in place of the system's.
    pub fn tls_ca(mut self, path: impl Into<PathBuf>) -> Self {
        self.tls_ca = Some(path.into());
        self
    }

    /// The smallest range to ask for, from 1 to 10,000,000. The default is 1,000.
    pub fn step(mut self, step: u64) -> Self {
        self.step = step;
        self
    }

    /// How long a range should last at the current demand. The default is 10 minutes.
    pub fn buffer_window(mut self, window: Duration) -> Self {
        self.buffer_window = window;
        self
    }

    /// How long a call may take, with all its retries. The default is 5 seconds. With zero, a call
    /// never waits, and so gets only IDs that are already in the buffer.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// How long one node may take before the next is asked. The default is 1 second.
    pub fn node_timeout(mut self, timeout: Duration) -> Self {
        self.node_timeout = timeout;
        self
    }

    /// Checks the settings and starts the client's thread. Nothing connects until an ID is needed.
    pub fn build(self) -> Result<Client> {
        const DAY: Duration = Duration::from_secs(24 * 3600);
        let (background, _running) = Background::start("idmint-client")?;
        let pace = Pace {
            background,
            window: self.buffer_window,
            timeout: self.timeout.min(DAY),
        };
        Ok(Client(Arc::new(Shared {
            nodes: Arc::new(Nodes::new(&self, pace)?),
            buffers: Mutex::default(),
            tables: Arc::default(),
            _running,
        })))
    }
}

/// Takes IDs from a list of nodes that share one store.
///
/// It refills on a thread of its own, so it works under any async runtime, or none. Clones share
/// their buffers. Dropping the last clone and handle closes it.
///
/// Do not use it in a child of `fork`: both processes would hold the same ranges.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    nodes: Arc<Nodes>,
    buffers: Mutex<HashMap<String, Arc<Buffer<Ranges>>>>,
    tables: Arc<sequence::Tables>,
    _running: Running,
}

impl Client {
    /// Begins a client of the nodes at these `http://` or `https://` URLs. Certificates are checked
    /// against the system's authorities, or those of [`Builder::tls_ca`].
    pub fn builder(urls: impl IntoIterator<Item = impl Into<String>>) -> Builder {
        Builder {
            urls: urls.into_iter().map(Into::into).collect(),
            token: None,
            tls_ca: None,
            step: 1_000,
            buffer_window: Duration::from_secs(600),
            timeout: Duration::from_secs(5),
            node_timeout: Duration::from_secs(1),
        }
    }

    /// The tag's next ID. In a loop, a [`Handle`] is faster.
    pub async fn next(&self, tag: &str) -> Result<i64> {
        self.handle(tag).next().await
    }

    /// The next value of a key of a sequence tag. Each call is one request, straight to the key's
    /// owner once the client has learnt the routes, and otherwise through any node.
    pub async fn sequence(&self, tag: &str, key: &str) -> Result<i64> {
        let Shared { nodes, tables, .. } = &*self.0;
        let next = tables.clone().next(nodes.clone(), tag.into(), key.into());
        nodes.pace.background.run(next).await
    }

    /// [`Self::sequence`], for a program that is not async.
    pub fn sequence_blocking(&self, tag: &str, key: &str) -> Result<i64> {
        block_on(self.sequence(tag, key))
    }

    /// Begins a request for the next number of a key of an exact sequence. The key is empty for a tag
    /// whose format shows none.
    pub fn number(&self, tag: &str, key: &str) -> NumberRequest {
        NumberRequest::new(self.clone(), tag, key)
    }

    /// The keys of an exact sequence. Their calls need a token with the role `read` or `admin`.
    pub fn keys(&self, tag: &str) -> Keys {
        Keys::new(self.clone(), tag)
    }

    /// A handle on one tag. An unknown tag is reported when the handle is used.
    pub fn handle(&self, tag: &str) -> Handle {
        let mut buffers = self.0.buffers.lock();
        if let Some(buffer) = buffers.get(tag) {
            return Handle::new(self.clone(), buffer.clone());
        }
        if buffers.len() >= MAX_TAGS {
            buffers.retain(|_, buffer| Arc::strong_count(buffer) > 1);
        }
        let buffer = Buffer::new(Ranges::new(self.0.nodes.clone(), tag));
        buffers.insert(tag.into(), buffer.clone());
        Handle::new(self.clone(), buffer)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let urls = &self.0.nodes.urls;
        f.debug_struct("Client")
            .field("urls", urls)
            .finish_non_exhaustive()
    }
}
