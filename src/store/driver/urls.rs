//! The URLs of a store's servers. No message here repeats one, since it may hold a password.

use std::sync::Arc;

use secrecy::ExposeSecret;

use crate::background::Aside;
use crate::secret::Secret;

const SCHEMES: [&str; 5] = [
    "mysql://",
    "mariadb://",
    "postgres://",
    "postgresql://",
    "sqlite://",
];
pub(super) const ENCODE_PASSWORD: &str = "in a password, write / ? # as %2F %3F %23";

/// One server, and how to log in to it.
pub(super) trait Endpoint: Sized + Send + Sync + 'static {
    /// The beginnings of its URLs.
    const SCHEMES: [&'static str; 2];

    /// The servers that one URL names. `password` overrides the one in it.
    fn parse(url: &str, password: Option<&str>) -> Result<Vec<Self>, String>;
    /// Its URL, without a password.
    fn shown(&self) -> String;
    /// Its host and port, unless it is reached through a file.
    fn host(&self) -> Option<(&str, u16)>;
}

/// How to reach a store that has one or more servers.
#[derive(Debug, Clone)]
pub(in crate::store) struct Urls {
    text: Secret,
    password: Option<Secret>,
    pub shown: String,
    pub first_host: Option<(String, u16)>,
    /// What to do if TLS fails, where that is not to change the URL.
    pub tls_remedy: Option<&'static str>,
    /// Reads the files of the secrets.
    files: Arc<Aside>,
}

impl Urls {
    /// Checks the URLs. It also returns the servers that they name now.
    pub(super) fn new<E: Endpoint>(
        text: &Secret,
        password: Option<&Secret>,
    ) -> Result<(Self, Vec<E>), String> {
        let servers: Vec<E> = read(text, password)?;
        let shown: Vec<_> = servers.iter().map(E::shown).collect();
        let first_host = servers.iter().find_map(E::host);
        let urls = Self {
            text: text.clone(),
            password: password.cloned(),
            shown: shown.join(" "),
            first_host: first_host.map(|(host, port)| (host.into(), port)),
            tls_remedy: None,
            files: Arc::default(),
        };
        Ok((urls, servers))
    }

    /// It reads the secrets again, so that a rotated password is used.
    pub(super) async fn servers<E: Endpoint>(&self) -> Result<Vec<E>, String> {
        let (text, password) = (self.text.clone(), self.password.clone());
        self.files.run(move || read(&text, password.as_ref())).await
    }
}

fn read<E: Endpoint>(text: &Secret, password: Option<&Secret>) -> Result<Vec<E>, String> {
    let text = text.read()?;
    let password = password.map(Secret::read).transpose()?;
    let password = password.as_ref().map(ExposeSecret::expose_secret);
    let mut servers = Vec::new();
    for url in split(text.expose_secret()) {
        let lower = url.to_ascii_lowercase();
        if !E::SCHEMES.iter().any(|scheme| lower.starts_with(scheme)) {
            return Err(format!(
                "the URLs of one store must be of one kind, and this one's is {}",
                E::SCHEMES[0]
            ));
        }
        servers.extend(E::parse(url, password)?);
    }
    if servers.is_empty() {
        let scheme = E::SCHEMES[0];
        return Err(format!("the database URL no longer begins with {scheme}"));
    }
    Ok(servers)
}

/// Splits a list of URLs. A password may contain spaces and commas, so a new URL begins only where
/// a scheme follows one of them.
fn split(text: &str) -> Vec<&str> {
    let is_separator = |c: char| c == ',' || c.is_whitespace();
    let lower = text.to_ascii_lowercase();
    let mut starts: Vec<_> = SCHEMES
        .into_iter()
        .flat_map(|scheme| lower.match_indices(scheme))
        .map(|(at, _)| at)
        .filter(|&at| at == 0 || text[..at].ends_with(is_separator))
        .collect();
    starts.sort_unstable();
    starts.push(text.len());
    let urls = starts.windows(2).map(|at| &text[at[0]..at[1]]);
    urls.map(|url| url.trim_matches(is_separator)).collect()
}

/// Fails if a file that the parameter `key` names cannot be read.
pub(super) fn check_file(key: &str, path: &str) -> Result<(), String> {
    let opened = std::fs::File::open(path).map(drop);
    opened.map_err(|error| format!("cannot read the {key} file {path}: {error}"))
}
