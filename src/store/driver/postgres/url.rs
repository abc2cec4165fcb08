//! A URL of PostgreSQL, as libpq and hosted services write it. No message here repeats it, since it
//! may hold a password.
//!
//! It may list several hosts, or have a user and no host. Neither is valid in other URLs, so the
//! crate `url` cannot split it.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use crate::store::driver::urls::{ENCODE_PASSWORD, Endpoint, check_file};
use crate::text::quoted;

/// The parameters that sqlx reads as libpq does.
const PASSED_ON: [&str; 8] = [
    "user",
    "password",
    "dbname",
    "application_name",
    "options",
    "sslrootcert",
    "sslcert",
    "sslkey",
];
const READ_HERE: [&str; 9] = [
    "host",
    "hostaddr",
    "port",
    "schema",
    "sslmode",
    "ssl",
    "channel_binding",
    "gssencmode",
    "target_session_attrs",
];
/// These tune another client's timeouts, pool or handshake. None of them bears on safety.
const IGNORED: [&str; 22] = [
    "client_encoding",
    "connect_timeout",
    "connection_limit",
    "default_query_exec_mode",
    "fallback_application_name",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "load_balance_hosts",
    "pgbouncer",
    "pool_max_conns",
    "pool_timeout",
    "preparethreshold",
    "socket_timeout",
    "sslcompression",
    "sslnegotiation",
    "sslsni",
    "statement_cache_size",
    "supa",
    "tcp_user_timeout",
    "uselibpqcompat",
];

/// The search path that a URL gives. If it is empty, the user's own applies.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(in crate::store) struct Schemas(pub(super) Vec<String>);

/// How to log in to one server.
pub(super) struct Login {
    pub options: PgConnectOptions,
    pub schemas: Schemas,
}

/// The parts of a URL, by the names that libpq has for them.
#[derive(Default)]
struct Parameters(BTreeMap<String, String>);

impl Endpoint for Login {
    const SCHEMES: [&'static str; 2] = ["postgres://", "postgresql://"];

    fn parse(url: &str, password: Option<&str>) -> Result<Vec<Self>, String> {
        let mut given = Parameters::of(url)?;
        given.set("password", password.unwrap_or_default());
        given.check_wishes()?;
        // libpq would take the name of whoever runs the process, and so find another store for each.
        if given.get("dbname").is_empty() && given.get("user").is_empty() {
            return Err(
                "the database URL needs a database: postgres://USER:PASSWORD@HOST:PORT/DATABASE"
                    .into(),
            );
        }
        let schemas = given.take_schemas()?;
        let tls = given.take_tls_mode()?;
        let [hosts, addresses, ports] = ["host", "hostaddr", "port"].map(|key| given.list(key));
        let count = hosts.len().max(addresses.len());
        if ![1, count].contains(&ports.len()) {
            return Err("the database URL needs one port, or one for each host".into());
        }
        let login = |index: usize| {
            let port = ports[index % ports.len()];
            let [host, address] = [&hosts, &addresses].map(|list| list.get(index).copied());
            let (host, address) = (host.unwrap_or_default(), address.unwrap_or_default());
            let mut options = given.options(host, address, port)?;
            // libpq never uses TLS on a socket.
            if is_socket(&options) {
                options = options.ssl_mode(PgSslMode::Disable);
            } else if let Some(mode) = tls {
                options = options.ssl_mode(mode);
            }
            let schemas = schemas.clone();
            Ok(Self { options, schemas })
        };
        (0..count).map(login).collect()
    }

    fn shown(&self) -> String {
        let options = &self.options;
        let host = match options.get_socket() {
            Some(folder) => folder.display().to_string(),
            None => options.get_host().into(),
        };
        let (user, port) = (options.get_username(), options.get_port());
        let database = options.get_database().unwrap_or(user);
        let host = host.replace('/', "%2F");
        let mut shown = format!("postgres://{user}@{host}:{port}/{database}");
        if !self.schemas.0.is_empty() {
            shown += &format!("?schema={}", self.schemas.0.join(","));
        }
        shown
    }

    fn host(&self) -> Option<(&str, u16)> {
        let options = &self.options;
        (!is_socket(options)).then_some((options.get_host(), options.get_port()))
    }
}

fn is_socket(options: &PgConnectOptions) -> bool {
    options.get_socket().is_some() || options.get_host().starts_with('/')
}

impl Parameters {
    fn of(url: &str) -> Result<Self, String> {
        let (_, rest) = url.split_once("://").unwrap_or_default();
        // As in libpq, the credentials end before the first slash, and may hold a `?` or a `#`.
        let head = &rest[..rest.find('/').unwrap_or(rest.len())];
        let (credentials, _) = head.rsplit_once('@').unwrap_or_default();
        let rest = &rest[head.rfind('@').map_or(0, |at| at + 1)..];
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
        if database.contains(['@', '#']) {
            return Err(stray());
        }
        let mut given = Self::default();
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
        for (key, value) in [
            ("user", user),
            ("password", password),
            ("host", &hosts.join(",")),
            ("port", &ports.join(",")),
            ("dbname", database),
        ] {
            given.set(key, &decoded(value)?);
        }
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let key = match &*key.to_ascii_lowercase() {
                "currentschema" | "search_path" => "schema".into(),
                "applicationname" => "application_name".into(),
                key => key.to_owned(),
            };
            if key == "options" {
                // Most programs that write URLs turn a space into a plus.
                given.set(&key, &decoded(&value.replace('+', " "))?);
            } else if PASSED_ON.contains(&&*key) || READ_HERE.contains(&&*key) {
                given.set(&key, &decoded(value)?);
            } else if !IGNORED.contains(&&*key) {
                return Err(if query.contains('@') {
                    stray()
                } else {
                    unknown(&key)
                });
            }
        }
        Ok(given)
    }

    /// An empty value changes nothing.
    fn set(&mut self, key: &str, value: &str) {
        if !value.is_empty() {
            self.0.insert(key.into(), value.into());
        }
    }

    fn get(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }

    fn list(&self, key: &str) -> Vec<&str> {
        self.get(key).split(',').map(str::trim).collect()
    }

    /// Refuses a wish that a node cannot meet, where to ignore it would be unsafe or misleading.
    fn check_wishes(&self) -> Result<(), String> {
        for (key, allowed) in [
            (
                "target_session_attrs",
                &["any", "read-write", "primary"][..],
            ),
            ("gssencmode", &["disable", "prefer"]),
            ("channel_binding", &["disable", "prefer", "require"]),
            ("ssl", &["true", "1", "false", "0"]),
        ] {
            let value = self.get(key);
            if !value.is_empty() && !allowed.contains(&&*value.to_ascii_lowercase()) {
                let (value, allowed) = (quoted(value), allowed.join(", "));
                return Err(format!("{key} cannot be {value}: use one of {allowed}"));
            }
        }
        Ok(())
    }

    /// Takes the search path out of `options`, which a pooler would refuse or drop. Each message sets it.
    fn take_schemas(&mut self) -> Result<Schemas, String> {
        let options = self.0.remove("options").unwrap_or_default();
        // A backslash keeps a space within its word.
        let options = options.replace("\\ ", "\0");
        let mut words = options.split_whitespace();
        let mut kept = Vec::new();
        while let Some(word) = words.next() {
            let word = match word {
                "-c" => format!("-c{}", words.next().unwrap_or_default()),
                word => word.into(),
            };
            let setting = word.strip_prefix("-c").or(word.strip_prefix("--"));
            match setting.and_then(|setting| setting.split_once('=')) {
                Some((name, path))
                    if name.replace('-', "_").eq_ignore_ascii_case("search_path") =>
                {
                    let path = path.replace('\0', " ");
                    if !["", &path].contains(&self.get("schema")) {
                        return Err("the database URL names its schema twice; keep one".into());
                    }
                    // The server reads a name without quotes as lower case.
                    let folded = path.split(',').map(|name| match name.trim() {
                        name if name.starts_with('"') => name.into(),
                        name => name.to_ascii_lowercase(),
                    });
                    self.set("schema", &folded.collect::<Vec<_>>().join(","));
                }
                _ => kept.push(word.replace('\0', "\\ ")),
            }
        }
        self.set("options", &kept.join(" "));
        let names = self
            .list("schema")
            .into_iter()
            .map(|name| name.trim_matches('"'));
        let names = names.filter(|name| !name.is_empty());
        Ok(Schemas(names.map(String::from).collect()))
    }

    /// `None` if the URL says nothing of TLS.
    fn take_tls_mode(&mut self) -> Result<Option<PgSslMode>, String> {
        use PgSslMode::{Disable, Prefer, Require, VerifyCa, VerifyFull};
        let lower = |key| self.get(key).to_ascii_lowercase();
        let has_authority = !self.get("sslrootcert").is_empty();
        let mut mode = match &*lower("sslmode") {
            "" if matches!(&*lower("ssl"), "true" | "1") => Some(Require),
            "" => None,
            "disable" => Some(Disable),
            "allow" | "prefer" => Some(Prefer),
            "require" | "no-verify" => Some(Require),
            "verify-ca" => Some(VerifyCa),
            "verify-full" => Some(VerifyFull),
            mode => {
                return Err(format!(
                    "sslmode cannot be {}: use disable, allow, prefer, require, verify-ca or verify-full",
                    quoted(mode)
                ));
            }
        };
        // libpq does the same. sqlx would load the certificate and check nothing.
        if has_authority && matches!(mode, None | Some(Require)) {
            mode = Some(VerifyCa);
        }
        // sqlx has no channel binding. A check of the server's name keeps out the same impostors.
        let needs_binding = lower("channel_binding") == "require";
        if self.get("sslrootcert") == "system" {
            self.0.remove("sslrootcert");
            mode = Some(VerifyFull);
        } else if needs_binding {
            mode = Some(VerifyFull);
        }
        for key in ["sslrootcert", "sslcert", "sslkey"] {
            self.0
                .get(key)
                .map_or(Ok(()), |path| check_file(key, path))?;
        }
        Ok(mode)
    }

    /// The options for one host. What is empty comes from libpq's variables and its password file.
    fn options(&self, host: &str, address: &str, port: &str) -> Result<PgConnectOptions, String> {
        if !port.is_empty() && port.parse::<u16>().is_err() {
            return Err(format!(
                "the database URL has a port that is not a number; {ENCODE_PASSWORD}"
            ));
        }
        let host = if host.is_empty() { address } else { host };
        let server = [("host", host), ("hostaddr", address), ("port", port)];
        let pairs = PASSED_ON
            .map(|key| (key, self.get(key)))
            .into_iter()
            .chain(server);
        let url = Url::parse_with_params("postgres://", pairs.filter(|pair| !pair.1.is_empty()));
        let options = PgConnectOptions::from_url(&url.expect("the base is a valid URL"))
            .map_err(|error| format!("the database URL is not valid: {error}"))?;
        // pgbouncer refuses a login that sets this.
        let options = options.extra_float_digits(None);
        Ok(match options.get_application_name() {
            Some(_) => options,
            None => options.application_name("idmint"),
        })
    }
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.rsplit_once(':') {
        Some((host, port)) if !port.contains(']') => (host, port),
        _ => (server, ""),
    }
}

fn decoded(text: &str) -> Result<String, String> {
    let decoded = percent_decode_str(text).decode_utf8().ok();
    let decoded = decoded.filter(|text| !text.contains('\0'));
    let fault = "the database URL has a % that gives no text; write % itself as %25";
    Ok(decoded.ok_or(fault)?.into())
}

/// Part of an unescaped password has ended up in the path or the query.
fn stray() -> String {
    format!("the database URL has a stray # or @; {ENCODE_PASSWORD}")
}

fn unknown(key: &str) -> String {
    format!(
        "the database URL has the unknown parameter {}; it takes {}, {}",
        quoted(key),
        READ_HERE.join(", "),
        PASSED_ON.join(", ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(url: &str) -> String {
        let logins = Login::parse(url, None).unwrap();
        let shown: Vec<_> = logins.iter().map(Login::shown).collect();
        shown.join(" ").replace("postgres://", "")
    }

    #[test]
    fn each_way_to_name_servers_and_a_schema_is_read() {
        for (url, wanted) in [
            ("app:p?#@ss@db/ids", "app@db:5432/ids"),
            ("app@db:1", "app@db:1/app"),
            (
                "app@a:1,b,[::1]:3/ids",
                "app@a:1/ids app@b:5432/ids app@[::1]:3/ids",
            ),
            (
                "/ids?host=a,b&port=7&user=me@corp",
                "me@corp@a:7/ids me@corp@b:7/ids",
            ),
            (
                "app@/ids?host=/cloudsql/p:r:i",
                "app@%2Fcloudsql%2Fp:r:i:5432/ids",
            ),
            ("app@%2Frun%2Fpg:6/ids", "app@%2Frun%2Fpg:6/ids"),
            ("app@/ids?hostaddr=127.0.0.9", "app@127.0.0.9:5432/ids"),
            (
                "app@db/ids?schema=Ids&pgbouncer=true",
                "app@db:5432/ids?schema=Ids",
            ),
            ("app@db/ids?currentSchema=a,b", "app@db:5432/ids?schema=a,b"),
            (
                "app@db/ids?options=-csearch_path%3DIds",
                "app@db:5432/ids?schema=ids",
            ),
            (
                "app@db/ids?options=-c+search_path=%22I%5C%20d%22,b",
                "app@db:5432/ids?schema=I d,b",
            ),
            (
                "app@db/ids?options=--search-path=%E5%8F%B7",
                "app@db:5432/ids?schema=号",
            ),
        ] {
            assert_eq!(shown(&format!("postgresql://{url}")), wanted);
        }
    }

    #[test]
    fn options_other_than_the_search_path_reach_the_server() {
        let url = "postgres://db/ids?options=endpoint%3Dep-1%20-c%20search_path%3Da%20-c%20work_mem%3D1MB";
        let login = Login::parse(url, None).unwrap().remove(0);
        assert_eq!(
            login.options.get_options(),
            Some("endpoint=ep-1 -cwork_mem=1MB")
        );
    }

    #[test]
    fn no_url_gets_a_weaker_check_of_tls_than_it_asks_for() {
        for (query, wanted) in [
            ("sslmode=allow", "Prefer"),
            ("sslmode=REQUIRE", "Require"),
            ("ssl=true", "Require"),
            ("sslrootcert=Cargo.toml", "VerifyCa"),
            ("sslmode=require&sslrootcert=Cargo.toml", "VerifyCa"),
            ("sslrootcert=system", "VerifyFull"),
            ("sslmode=require&channel_binding=require", "VerifyFull"),
            ("sslmode=require&host=/run", "Disable"),
        ] {
            let logins = Login::parse(&format!("postgres://db/ids?{query}"), None).unwrap();
            assert_eq!(
                format!("{:?}", logins[0].options.get_ssl_mode()),
                wanted,
                "{query}"
            );
        }
    }

    #[test]
    fn a_wrong_url_is_explained_without_its_password() {
        for (url, cause) in [
            ("app:a/hunter2@db/ids", "%2F"),
            ("app:12/a?hunter2@db/ids", "%2F"),
            ("app:hunter2/ids", "not a number"),
            ("db?password=hunter2", "needs a database"),
            ("app:hunter2%ff@db/ids", "%25"),
            ("app:hunter2@db/ids?ssl_mode=require", "ssl_mode"),
            ("app:hunter2@db/ids?sslmode=on", "verify-full"),
            ("app:hunter2@db/ids?sslrootcert=/absent", "/absent"),
            ("app:hunter2@db/ids?gssencmode=require", "disable, prefer"),
            ("app:hunter2@db/ids?target_session_attrs=standby", "primary"),
            ("app:hunter2@/ids?host=a,b,c&port=1,2", "one for each"),
            (
                "app:hunter2@db/ids?schema=a&options=-csearch_path=b",
                "twice",
            ),
        ] {
            let error = Login::parse(&format!("postgres://{url}"), None)
                .err()
                .unwrap();
            assert!(
                error.contains(cause) && !error.contains("hunter2"),
                "{url}: {error}"
            );
        }
    }
}
