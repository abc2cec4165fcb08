//! The flags that every command takes, and the way from them to a store.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;

use crate::config::{LeafSettings, bad_config};
use crate::node::Node;
use crate::role::{IfMissing, Role};
use crate::{Config, Result};

#[derive(clap::Args)]
pub(super) struct Flags {
    /// A TOML file of settings [env: IDMINT_CONFIG]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The store: mysql://…, postgres://… or sqlite://PATH [env: IDMINT_DATABASE_URL]
    /// [default: sqlite://idmint.db]
    #[arg(long, global = true, value_name = "URL")]
    database: Option<String>,
    /// The store's witness, a URL of the same kinds [env: IDMINT_WITNESS_URL]
    #[arg(long, global = true, value_name = "URL")]
    witness: Option<String>,
    /// Take the store from the settings of Meituan Leaf
    #[arg(long, global = true, value_name = "FILE", conflicts_with = "database")]
    leaf_properties: Option<PathBuf>,
    /// The authorities to trust for nodes' certificates, as a PEM file [env: IDMINT_TLS_CA]
    #[arg(long, global = true, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
}

impl Flags {
    pub fn load(&self) -> Result<(Config, Option<LeafSettings>)> {
        let from_env = std::env::var_os("IDMINT_CONFIG").filter(|path| !path.is_empty());
        let config = match self.config.clone().or(from_env.map(PathBuf::from)) {
            Some(path) => Config::from_file(path)?,
            None => Config::defaults(),
        };
        let mut config = config.with_env(std::env::vars_os())?;
        if let Some(url) = &self.database {
            config = config.set("database_url", url)?;
        }
        if let Some(url) = &self.witness {
            config = config.set("witness_url", url)?;
        }
        config.server.tls_ca = self.tls_ca.clone().or(config.server.tls_ca);
        let leaf = self.leaf_properties.as_ref();
        let leaf = leaf
            .map(|path| LeafSettings::read_into(&mut config, path))
            .transpose()?;
        Ok((config, leaf))
    }
}

/// The address in `listen`.
pub(super) fn listen_address(config: &Config) -> Result<SocketAddr> {
    address_in("listen", &config.server.listen)
}

/// The address in `redis_listen`, if that is set.
pub(super) fn redis_address(config: &Config) -> Result<Option<SocketAddr>> {
    let listen = config.server.redis_listen.as_deref();
    listen
        .map(|listen| address_in("redis_listen", listen))
        .transpose()
}

/// A name that has both kinds of address, such as `localhost`, gives its IPv4 one.
fn address_in(setting: &str, listen: &str) -> Result<SocketAddr> {
    let addresses = listen.to_socket_addrs().map_err(|error| error.to_string());
    let first =
        addresses.and_then(|all| all.min_by_key(SocketAddr::is_ipv6).ok_or_else(String::new));
    first.map_err(|cause| {
        bad_config(format!(
            "{setting} must be HOST:PORT, such as 127.0.0.1:8080, not {listen:?}: {cause}"
        ))
    })
}

/// Several reachable nodes, each on a SQLite file of its own, would all hand out the same IDs.
pub(super) fn check_default_store(config: &Config) -> Result<()> {
    if config.names_a_store() {
        return Ok(());
    }
    let mut addresses = [listen_address(config)?]
        .into_iter()
        .chain(redis_address(config)?);
    let Some(address) = addresses.find(|address| !address.ip().is_loopback()) else {
        return Ok(());
    };
    Err(bad_config(format!(
        "no database is set, and the SQLite default applies only on a loopback address, not on {address}; \
         give --database or IDMINT_DATABASE_URL (sqlite://idmint.db suits a single node)"
    )))
}

/// Runs one command on the store, given how many migrations it lacked, and leaves the store.
pub(super) async fn with_store(
    config: Config,
    if_missing: IfMissing,
    command: impl AsyncFnOnce(&Arc<Node>, usize) -> Result<()>,
) -> Result<()> {
    check_default_store(&config)?;
    let (node, _running) = Node::new(config, Role::Tool(if_missing))?;
    let migrated = node.on_background(Node::start).await?;
    let outcome = command(&node, migrated).await;
    if let Err(error) = node.on_background(Node::stop).await {
        tracing::warn!(%error, "cannot leave the store cleanly");
    }
    outcome
}
