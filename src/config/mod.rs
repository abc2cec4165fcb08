//! Settings. In order of precedence, they come from flags, the environment, the file and defaults.

mod env;
mod file;
mod jdbc;
mod keys;
mod lanes;
mod leaf;
mod properties;
mod tokens;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use secrecy::SecretString;

pub(crate) use leaf::LeafSettings;
pub(crate) use tokens::{Digest, TokenRole, TokenSpec, digest};

use crate::machine::{Host, Machine};
use crate::secret::Secret;
use crate::snowflake::{LayoutSpec, Setups};
use crate::store::LeafTable;
use crate::tag::DEFAULT_LAYOUT;

use crate::{Error, ErrorKind, Result, TagSpec, text};

const DEFAULT_DATABASE: &str = "sqlite://idmint.db";
const WORKERS_PER_DATACENTER: i64 = 32;

/// The settings of a [`Mint`](crate::Mint): the same ones that `idmint serve` reads from its file.
///
/// ```
/// let config = idmint::Config::new("sqlite://ids.db").set("buffer_window", "1m")?;
/// # Ok::<(), idmint::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Config {
    pub(crate) database_url: Option<Secret>,
    pub(crate) database_password: Option<Secret>,
    pub(crate) witness: lanes::WitnessSpec,
    pub(crate) lanes: Vec<lanes::LaneSpec>,
    pub(crate) stride: Option<i64>,
    pub(crate) expect_store: Option<String>,
    pub(crate) leaf_table: Option<LeafTable>,
    /// What to do if TLS to the store fails, where its URL was made from other settings.
    pub(crate) tls_remedy: Option<&'static str>,
    pub(crate) store_timeout: Duration,
    pub(crate) store_connections: usize,
    pub(crate) rewind_skip: u64,
    pub(crate) request_timeout: Duration,
    pub(crate) max_batch: u64,
    pub(crate) buffer_window: Duration,
    pub(crate) warm: bool,
    pub(crate) workers: Option<Range<i64>>,
    pub(crate) datacenter: Option<i64>,
    /// The horizon and the borrow of layouts that set none.
    pub(crate) layout_defaults: LayoutSpec,
    pub(crate) max_clock_skew: Duration,
    pub(crate) lease: Duration,
    pub(crate) max_keys: usize,
    pub(crate) layouts: BTreeMap<String, LayoutSpec>,
    pub(crate) tags: Vec<TagSpec>,
    pub(crate) server: Server,
}

/// The settings that only the binary reads.
#[derive(Debug, Clone)]
pub(crate) struct Server {
    pub listen: String,
    pub redis_listen: Option<String>,
    pub advertise: Option<String>,
    pub admin_token: Option<Tokens>,
    pub api_token: Option<Tokens>,
    pub metrics_token: Option<Tokens>,
    pub tokens: Vec<TokenSpec>,
    pub tokens_file: Option<PathBuf>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub tls_ca: Option<PathBuf>,
    pub metrics_tags: usize,
    pub max_connections: usize,
    pub idle_timeout: Duration,
    pub drain_delay: Option<Duration>,
    pub stop_timeout: Duration,
    pub threads: Option<usize>,
    pub log_json: bool,
    pub log_level: tracing::Level,
}

impl Server {
    pub fn has_scoped_tokens(&self) -> bool {
        !self.tokens.is_empty() || self.tokens_file.is_some()
    }
}

/// The tokens that open one group of routes.
#[derive(Debug, Clone)]
pub(crate) enum Tokens {
    Inline(Vec<SecretString>),
    /// One token on each line.
    File(PathBuf),
}

pub(crate) fn bad_config(detail: String) -> Error {
    ErrorKind::BadConfig.with(detail)
}

impl Config {
    /// The default settings for the store at `database_url`: `mysql://…`, `mariadb://…`,
    /// `postgres://…` or `sqlite://PATH`.
    pub fn new(database_url: &str) -> Self {
        Self {
            database_url: Some(Secret::Inline(database_url.into())),
            ..Self::defaults()
        }
    }

    /// Reads settings from TOML text.
    pub fn from_toml(toml: &str) -> Result<Self> {
        Self::defaults().with_toml("the settings", text::without_bom(toml))
    }

    /// Reads settings from a TOML file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let toml = text::read_file(path).map_err(bad_config)?;
        Self::defaults().with_toml(&path.display().to_string(), &toml)
    }

    /// Changes one setting. `value` is written as it would be in an environment variable.
    pub fn set(mut self, key: &str, value: &str) -> Result<Self> {
        self.set_key(key, &value.into()).map_err(bad_config)?;
        Ok(self)
    }

    pub(crate) fn defaults() -> Self {
        Self {
            database_url: None,
            database_password: None,
            witness: lanes::WitnessSpec::default(),
            lanes: Vec::new(),
            stride: None,
            expect_store: None,
            leaf_table: None,
            tls_remedy: None,
            store_timeout: Duration::from_secs(3),
            store_connections: 3,
            rewind_skip: 1_000_000,
            request_timeout: Duration::from_secs(2),
            max_batch: 100_000,
            buffer_window: Duration::from_secs(600),
            warm: false,
            workers: None,
            datacenter: None,
            layout_defaults: LayoutSpec::default(),
            max_clock_skew: Duration::from_secs(5),
            lease: Duration::from_secs(5),
            max_keys: 5_000_000,
            layouts: BTreeMap::new(),
            tags: Vec::new(),
            server: Server {
                listen: "127.0.0.1:8080".into(),
                redis_listen: None,
                advertise: None,
                admin_token: None,
                api_token: None,
                metrics_token: None,
                tokens: Vec::new(),
                tokens_file: None,
                tls_cert: None,
                tls_key: None,
                tls_ca: None,
                metrics_tags: 200,
                max_connections: 10_000,
                idle_timeout: Duration::from_secs(620),
                drain_delay: None,
                stop_timeout: Duration::from_secs(10),
                threads: None,
                log_json: false,
                log_level: tracing::Level::INFO,
            },
        }
    }

    /// Every layout, with its pool of workers.
    pub(crate) fn setups(&self) -> Result<Setups> {
        let mut specs = self.layouts.clone();
        let default = specs.entry(DEFAULT_LAYOUT.into()).or_default();
        let first_worker = self.datacenter.map(|n| n * WORKERS_PER_DATACENTER);
        let by_datacenter = first_worker.map(|first| first..first + WORKERS_PER_DATACENTER);
        let pools = [self.workers.clone(), by_datacenter, default.workers.take()];
        let mut pools = pools.into_iter().flatten();
        default.workers = pools.next();
        if pools.next().is_some() {
            let keys = "workers, datacenter and layouts.twitter.workers";
            return Err(bad_config(format!(
                "{keys} each choose the same pool; set only one"
            )));
        }
        Setups::new(&specs, &self.layout_defaults, Host.wall_us() / 1_000).map_err(bad_config)
    }
}

#[cfg(test)]
mod tests;
