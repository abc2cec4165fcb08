//! What the protocols share below their requests: the accept loop, the threads that serve, the
//! connections' budget, and the way that all of it stops.

mod budget;
pub(crate) mod tls;

use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use budget::Budget;
pub(crate) use budget::{GRACE, Need, OWN_BYTES, Place, Wait};

use crate::background::{Background, Running};
use crate::{Config, Result};

/// How long a client may take for the head of a request, or for a handshake.
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a client may leave its answer unread.
pub(crate) const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

/// Connections over the limit: those that are giving way, and those that are told that there is no
/// place. Any more wait in the listener's queue.
const MAX_EXCESS: usize = 128;
/// Files that the store, the logs, the runtimes and forwarded requests need.
const OTHER_FILES: usize = 512;
const FILES_PER_THREAD: usize = 4;
const MAX_DEFAULT_THREADS: usize = 8;
/// The pause after a connection could not be accepted, as when no files are left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// A server is quiet once this many checks in a row have found no request in flight.
const QUIET_CHECKS: u32 = 5;
const QUIET_POLL: Duration = Duration::from_millis(20);

/// A new connection.
pub(crate) struct Accepted {
    pub stream: TcpStream,
    pub client: SocketAddr,
    /// `None` for one over the limit, which is only to be told so.
    pub place: Option<Place>,
    pub activity: Arc<Activity>,
}

/// What a server and its connections tell each other as it stops.
#[derive(Default)]
pub(crate) struct Activity {
    /// The connections that are in the middle of a request.
    busy: AtomicUsize,
    is_closing: AtomicBool,
}

impl Activity {
    /// Counts a connection as busy, for as long as the returned value lives.
    pub fn begin(&self) -> Busy<'_> {
        self.busy.fetch_add(1, Relaxed);
        Busy(&self.busy)
    }

    /// Whether the server accepts no more, and waits only for the requests in flight.
    pub fn is_closing(&self) -> bool {
        self.is_closing.load(Relaxed)
    }
}

pub(crate) struct Busy<'a>(&'a AtomicUsize);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// Each connection stays on one thread, with that thread's own event loop.
pub(crate) struct Server {
    activity: Arc<Activity>,
    threads: Vec<(Background, Running)>,
    budget: Arc<Budget>,
    /// One permit for each connection that may be open, with a place or without.
    sockets: Arc<Semaphore>,
    max_sockets: usize,
}

impl Server {
    pub fn new(config: &Config) -> Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let default_threads = (cores / 2).clamp(1, MAX_DEFAULT_THREADS);
        let threads = config.server.threads.unwrap_or(default_threads);
        let reserved =
            MAX_EXCESS + OTHER_FILES + config.store_connections + FILES_PER_THREAD * threads;
        let threads = (0..threads).map(|_| Background::start("idmint-http"));
        let max_connections = fit_open_files(config.server.max_connections, reserved);
        let max_sockets = max_connections + MAX_EXCESS;
        Ok(Self {
            budget: Budget::new(max_connections),
            sockets: Arc::new(Semaphore::new(max_sockets)),
            max_sockets,
            threads: threads.collect::<Result<_>>()?,
            activity: Arc::default(),
        })
    }

    /// Accepts until it is dropped. `serve` speaks the listener's protocol.
    pub async fn accept<F>(&self, listener: TcpListener, serve: impl Fn(Accepted) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        for (thread, _) in self.threads.iter().cycle() {
            let permit = self.sockets.clone().acquire_owned().await;
            let accepted = listener.accept().await;
            let (stream, client) =
                match accepted.and_then(|(s, client)| Ok((s.into_std()?, client))) {
                    Ok(accepted) => accepted,
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        tokio::time::sleep(ACCEPT_PAUSE).await;
                        continue;
                    }
                };
            let _ = stream.set_nodelay(true);
            #[cfg(target_os = "linux")]
            let _ = bound_unsent(&stream);
            let connection = serve(Accepted {
                stream,
                client,
                place: self.budget.admit(),
                activity: self.activity.clone(),
            });
            thread.spawn(async move {
                connection.await;
                drop(permit);
            });
        }
    }

    /// Returns once no request has been in flight for a moment, which covers those on the wire.
    pub async fn until_quiet(&self) {
        self.activity.is_closing.store(true, Relaxed);
        let mut quiet = 0;
        while quiet < QUIET_CHECKS && self.sockets.available_permits() < self.max_sockets {
            tokio::time::sleep(QUIET_POLL).await;
            quiet = if self.activity.busy.load(Relaxed) == 0 {
                quiet + 1
            } else {
                0
            };
        }
    }
}

/// Bounds how much of an answer the kernel holds for a client that does not read, and for how long.
#[cfg(target_os = "linux")]
fn bound_unsent(stream: &TcpStream) -> std::io::Result<()> {
    const MAX_UNSENT_BYTES: u32 = 64 << 10;
    let socket = socket2::SockRef::from(stream);
    socket.set_tcp_notsent_lowat(MAX_UNSENT_BYTES)?;
    // This also holds after the socket has been closed.
    socket.set_tcp_user_timeout(Some(WRITE_TIMEOUT))
}

/// Raises the limit on open files, and returns how many connections it allows. Clients must not
/// take the descriptors that the store's connections need.
fn fit_open_files(wanted: usize, reserved: usize) -> usize {
    let mut limit = getrlimit(Resource::Nofile);
    let needed = (wanted + reserved) as u64;
    if limit.current.is_some_and(|current| current < needed) {
        limit.current = Some(limit.maximum.unwrap_or(needed).min(needed));
        let _ = setrlimit(Resource::Nofile, limit);
    }
    let limit = getrlimit(Resource::Nofile).current;
    let files = limit.unwrap_or(needed).min(needed);
    let allowed = (files as usize)
        .saturating_sub(reserved)
        .max(files as usize / 4)
        .min(wanted);
    if allowed < wanted {
        tracing::warn!(
            files,
            allowed,
            "the limit on open files is too low for max_connections"
        );
    }
    allowed
}
