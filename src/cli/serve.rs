//! `idmint serve`.

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join;
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{sleep, timeout};

use super::log::Log;
use super::{output, settings};
use crate::background::{Aside, backoff};
use crate::config::{Tokens, bad_config};
use crate::http::App;
use crate::listener::Server;
use crate::node::Node;
use crate::role::Role;
use crate::secret::random_token;
use crate::service::{Keyrings, Tls};
use crate::{Config, ErrorKind, Result, TagSpec, redis, transport};

/// Long enough for a load balancer to see `/readyz` fail.
const DRAIN_DELAY: Duration = Duration::from_secs(5);
const BACKLOG: u32 = 4_096;
const RELOAD_PERIOD: Duration = Duration::from_secs(1);
/// The pauses between attempts to reach a store that is not up yet.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const FAILURES_PER_WARNING: u32 = 10;

#[derive(clap::Args)]
pub(super) struct Serve {
    /// The address to listen on [env: IDMINT_LISTEN] [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<String>,
    /// Also speak the Redis protocol, on this address [env: IDMINT_REDIS_LISTEN]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    redis_listen: Option<String>,
    /// Where other nodes reach this one, for sequences [env: IDMINT_ADVERTISE]
    #[arg(long, value_name = "URL")]
    advertise: Option<String>,
    /// Register this segment tag if it is missing; may be repeated
    #[arg(long, value_name = "NAME", value_parser = new_tag)]
    tag: Vec<TagSpec>,
}

fn address(text: &str) -> Result<String> {
    settings::listen_address(&Config::defaults().set("listen", text)?).map(|_| text.into())
}

fn new_tag(name: &str) -> Result<TagSpec, String> {
    let spec = TagSpec::segment(name);
    spec.check_new().map(|()| spec)
}

impl Serve {
    pub async fn run(self, mut config: Config, log: &Log) -> Result<()> {
        if let Some(listen) = &self.listen {
            config = config.set("listen", listen)?;
        }
        if let Some(listen) = &self.redis_listen {
            config = config.set("redis_listen", listen)?;
        }
        let advertise = self.advertise.or(config.server.advertise.take());
        let advertise = advertise.map(|url| transport::base(&url)).transpose();
        config.server.advertise =
            advertise.map_err(|fault| bad_config(format!("advertise {fault}")))?;
        config.tags.extend(self.tag);
        settings::check_default_store(&config)?;
        let mut signals = Signals::new().map_err(|error| bad_config(error.to_string()))?;
        let (listener, address) = listen(settings::listen_address(&config)?, "--listen")?;
        let for_redis =
            settings::redis_address(&config)?.map(|address| listen(address, "--redis-listen"));
        let (redis_listener, redis_address) = for_redis.transpose()?.unzip();
        let is_local = [address]
            .iter()
            .chain(&redis_address)
            .all(|it| it.ip().is_loopback());
        let default_delay = if is_local {
            Duration::ZERO
        } else {
            DRAIN_DELAY
        };
        let drain_delay = config.server.drain_delay.unwrap_or(default_delay);
        let stop_timeout = config.server.stop_timeout;

        let (node, running) = Node::new(config, Role::Server(address))?;
        let keyrings = keyrings(&node.config)?;
        let tls = Tls::new(&node.config.server)?;
        let app = Arc::new(App::new(node.clone(), keyrings, tls, log.dropped_lines()));
        let server = Server::new(&node.config)?;
        let store = node.lanes.first.location.to_string();
        tracing::info!(%address, store, version = env!("CARGO_PKG_VERSION"), "listening");
        let outcome = {
            let accept_redis = async {
                if let Some((listener, address)) = redis_listener.zip(redis_address) {
                    tracing::info!(%address, "speaking the Redis protocol");
                    let serve = |accepted| redis::serve(accepted, app.service.clone());
                    server.accept(listener, serve).await;
                }
            };
            let accept_http = server.accept(listener, app.clone().protocol());
            let mut accepting = pin!(join(accept_http, accept_redis).map(drop));
            let outcome = tokio::select! {
                () = &mut accepting => Ok(()),
                Err(error) = start(&node) => Err(error),
                () = reload_files(&app) => Ok(()),
                () = signals.next() => Ok(()),
            };
            app.service.draining.store(true, Relaxed);
            if outcome.is_ok() && node.waits.is_started() {
                tracing::info!(?drain_delay, "stopping");
                // First, so that the other nodes have taken over before this one stops forwarding.
                let sequences = node.sequences.clone();
                node.background
                    .spawn(async move { drop(sequences.leave().await) });
                // A second signal cuts the delay short.
                tokio::select! {
                    () = accepting => {}
                    () = sleep(drain_delay) => {}
                    () = signals.next() => {}
                }
            }
            outcome
        };
        if outcome.is_ok() && timeout(stop_timeout, server.until_quiet()).await.is_err() {
            tracing::warn!("some requests did not finish within stop_timeout");
        }
        match node.on_background(Node::stop).await {
            Err(error) if node.waits.is_started() => {
                tracing::warn!(%error, "stopped; this node's workers come free after their horizon");
            }
            _ if outcome.is_ok() => tracing::info!("stopped"),
            _ => {}
        }
        // A request that has outlived `stop_timeout` still uses the timers of the node's thread.
        std::mem::forget(running);
        outcome
    }
}

async fn reload_files(app: &Arc<App>) {
    let files = Aside::default();
    loop {
        sleep(RELOAD_PERIOD).await;
        let app = app.clone();
        files.run(move || app.service.reload_files()).await;
    }
}

/// A store that is not up yet is tried again. One that refuses us will not change its mind.
async fn start(node: &Arc<Node>) -> Result<()> {
    let mut failures = 0_u32;
    while let Err(error) = node.on_background(Node::start).await {
        if error.kind() != ErrorKind::StoreUnavailable {
            return Err(error);
        }
        if failures.is_multiple_of(FAILURES_PER_WARNING) {
            tracing::warn!(%error, "waiting for the store");
        }
        node.lanes.first.health.report(Some(error));
        sleep(backoff(failures, FIRST_PAUSE, LONGEST_PAUSE)).await;
        failures = failures.wrapping_add(1);
    }
    tracing::info!(store_id = node.lanes.store_id(), node = node.token, "ready");
    Ok(())
}

/// `flag` is the one that chooses the address.
fn listen(address: SocketAddr, flag: &str) -> Result<(TcpListener, SocketAddr)> {
    let bind = || -> io::Result<_> {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let listener = socket.listen(BACKLOG)?;
        let bound = listener.local_addr()?;
        Ok((listener, bound))
    };
    bind().map_err(|error| {
        bad_config(format!(
            "cannot listen on {address}: {error}; choose another with {flag}"
        ))
    })
}

/// On a terminal, a node with neither an admin token nor `[[tokens]]` makes one and prints it.
fn keyrings(config: &Config) -> Result<Keyrings> {
    let settings = &config.server;
    let for_this_run = || {
        let token = random_token();
        output::note(format_args!("admin token for this run: {token}"));
        Tokens::Inline(vec![token.into()])
    };
    let admin = settings.admin_token.clone();
    let needs_one = io::stderr().is_terminal() && !settings.has_scoped_tokens();
    Keyrings::new(
        settings,
        admin.or_else(|| needs_one.then(for_this_run)).as_ref(),
    )
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    fn new() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
