//! Each scalar setting, and how its value is read from any source.

use std::path::PathBuf;
use std::time::Duration;

use secrecy::SecretString;
use serde_json::Value;
use tracing::Level;

use super::lanes::MAX_STRIDE;
use super::{Config, Tokens};
use crate::secret::Secret;
use crate::snowflake;
use crate::store::LeafTable;
use crate::value::{self, boolean, choice, duration, integer, string};

pub(super) const KEYS: [&str; 44] = [
    "database_url",
    "database_url_file",
    "database_password_file",
    "witness_url",
    "witness_url_file",
    "witness_password_file",
    "expect_store",
    "leaf_table",
    "store_timeout",
    "store_connections",
    "rewind_skip",
    "stride",
    "listen",
    "redis_listen",
    "advertise",
    "admin_token",
    "admin_token_file",
    "api_token",
    "api_token_file",
    "metrics_token",
    "metrics_token_file",
    "tokens_file",
    "tls_cert",
    "tls_key",
    "tls_ca",
    "metrics_tags",
    "request_timeout",
    "max_batch",
    "max_connections",
    "idle_timeout",
    "drain_delay",
    "stop_timeout",
    "threads",
    "buffer_window",
    "warm",
    "workers",
    "datacenter",
    "horizon",
    "borrow",
    "max_clock_skew",
    "lease",
    "max_keys",
    "log_format",
    "log_level",
];

/// The least value of most settings that are durations.
const MIN_DURATION: Duration = Duration::from_millis(10);
const LEVELS: [(&str, Level); 4] = [
    ("error", Level::ERROR),
    ("warn", Level::WARN),
    ("info", Level::INFO),
    ("debug", Level::DEBUG),
];

impl Config {
    /// Changes one setting. No error repeats the value, which may be a secret.
    pub(crate) fn set_key(&mut self, key: &str, v: &Value) -> Result<(), String> {
        let second = Duration::from_secs(1);
        let server = &mut self.server;
        let count = |most| integer(v, 1..=most).map(|count| count as usize);
        let file = || string(v).map(PathBuf::from);
        let done = match key {
            "database_url" => {
                urls(v).map(|urls| self.database_url = Some(Secret::Inline(urls.into())))
            }
            "database_url_file" => file().map(|f| self.database_url = Some(Secret::File(f))),
            "database_password_file" => {
                file().map(|f| self.database_password = Some(Secret::File(f)))
            }
            "witness_url" | "witness_url_file" | "witness_password_file" => {
                self.witness.set(key, v)
            }
            "expect_store" => string(v).map(|id| self.expect_store = Some(id.trim().into())),
            "leaf_table" => string(v)
                .and_then(|name| LeafTable::new(name.trim()))
                .map(|table| self.leaf_table = Some(table)),
            "store_timeout" => duration(v, MIN_DURATION).map(|d| self.store_timeout = d),
            "store_connections" => count(1_000).map(|n| self.store_connections = n),
            "listen" => string(v).map(|address| server.listen = address.trim().into()),
            "redis_listen" => {
                string(v).map(|address| server.redis_listen = Some(address.trim().into()))
            }
            "admin_token" => tokens(v).map(|tokens| server.admin_token = Some(tokens)),
            "admin_token_file" => file().map(|f| server.admin_token = Some(Tokens::File(f))),
            "api_token" => tokens(v).map(|tokens| server.api_token = Some(tokens)),
            "api_token_file" => file().map(|f| server.api_token = Some(Tokens::File(f))),
            "metrics_token" => tokens(v).map(|tokens| server.metrics_token = Some(tokens)),
            "metrics_token_file" => file().map(|f| server.metrics_token = Some(Tokens::File(f))),
            "tokens_file" => file().map(|f| server.tokens_file = Some(f)),
            "tls_cert" => file().map(|f| server.tls_cert = Some(f)),
            "tls_key" => file().map(|f| server.tls_key = Some(f)),
            "tls_ca" => file().map(|f| server.tls_ca = Some(f)),
            "metrics_tags" => integer(v, 0..=100_000).map(|n| server.metrics_tags = n as usize),
            "request_timeout" => duration(v, MIN_DURATION).map(|d| self.request_timeout = d),
            "max_batch" => count(10_000_000).map(|n| self.max_batch = n as u64),
            "max_connections" => count(1_000_000).map(|n| server.max_connections = n),
            "idle_timeout" => duration(v, second).map(|d| server.idle_timeout = d),
            "drain_delay" => duration(v, Duration::ZERO).map(|d| server.drain_delay = Some(d)),
            "stop_timeout" => duration(v, MIN_DURATION).map(|d| server.stop_timeout = d),
            "threads" => count(1_024).map(|n| server.threads = Some(n)),
            "buffer_window" => duration(v, MIN_DURATION).map(|d| self.buffer_window = d),
            "warm" => boolean(v).map(|warm| self.warm = warm),
            "workers" => snowflake::workers(v).map(|pool| self.workers = Some(pool)),
            "datacenter" => integer(v, 0..=31).map(|d| self.datacenter = Some(d)),
            "horizon" | "borrow" => return self.layout_defaults.set(key, v),
            "max_clock_skew" => duration(v, MIN_DURATION).map(|d| self.max_clock_skew = d),
            "stride" => integer(v, 2..=MAX_STRIDE).map(|n| self.stride = Some(n)),
            "rewind_skip" => integer(v, 0..=i64::MAX).map(|n| self.rewind_skip = n.unsigned_abs()),
            "lease" => duration(v, second).map(|d| self.lease = d),
            "max_keys" => count(1 << 40).map(|n| self.max_keys = n),
            "advertise" => string(v).map(|url| server.advertise = Some(url.into())),
            "log_format" => {
                choice(v, &[("text", false), ("json", true)]).map(|json| server.log_json = json)
            }
            "log_level" => choice(v, &LEVELS).map(|level| server.log_level = level),
            _ => {
                let known = [&KEYS[..], &["tags", "layouts", "lanes", "tokens"]].concat();
                return Err(value::unknown_key("setting", key, &known));
            }
        };
        done.map_err(|fault| format!("{key} {fault}"))
    }
}

/// Fails if one source gives a setting both directly and as a file.
pub(super) fn check_twins(keys: &[&str]) -> Result<(), String> {
    let mut in_files = keys.iter().filter_map(|key| key.strip_suffix("_file"));
    match in_files.find(|key| keys.contains(key)) {
        Some(key) => Err(format!("both {key} and {key}_file are set; keep one")),
        None => Ok(()),
    }
}

/// Reads one URL, or a list with the URLs of one store's servers, which it joins with spaces.
pub(super) fn urls(given: &Value) -> Result<String, String> {
    match given {
        Value::Array(urls) => {
            let urls: Result<Vec<_>, _> = urls.iter().map(string).collect();
            Ok(urls?.join(" "))
        }
        url => string(url).map(String::from),
    }
}

/// A list of tokens, or one string with commas between them.
fn tokens(given: &Value) -> Result<Tokens, String> {
    let tokens = match given {
        Value::Array(tokens) => tokens.iter().map(string).collect::<Result<_, _>>()?,
        tokens => string(tokens)?.split(',').collect::<Vec<_>>(),
    };
    Tokens::checked(&tokens).map(Tokens::Inline)
}

impl Tokens {
    /// An empty list is an error, so that a lost secret never opens a route.
    pub(crate) fn checked(tokens: &[&str]) -> Result<Vec<SecretString>, String> {
        let fits = |token: &str| !token.is_empty() && token.bytes().all(|b| b.is_ascii_graphic());
        if tokens.is_empty() || !tokens.iter().all(|token| fits(token.trim())) {
            return Err("must hold one or more tokens, in ASCII and without spaces".into());
        }
        Ok(tokens.iter().map(|token| token.trim().into()).collect())
    }
}
