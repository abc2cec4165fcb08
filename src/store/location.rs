//! Where a store is. No message here repeats a URL, since it may hold a password.

use std::fmt;
use std::net::SocketAddr;
#[cfg(feature = "sqlite")]
use std::path::PathBuf;

use secrecy::ExposeSecret;

use super::{StoreError, driver};
use crate::secret::Secret;

/// The schemes of each kind of database, and the Cargo feature that brings its driver.
const FEATURES: [(&[&str], &str); 3] = [
    (&["mysql", "mariadb"], "mysql"),
    (&["postgres", "postgresql"], "postgres"),
    (&["sqlite"], "sqlite"),
];

/// Where a store is. It displays without credentials.
#[derive(Debug, Clone)]
pub(crate) struct Location {
    pub(super) kind: Kind,
}

#[derive(Debug, Clone)]
pub(super) enum Kind {
    #[cfg(feature = "mysql")]
    MySql(driver::Urls),
    #[cfg(feature = "postgres")]
    Postgres(driver::Urls, driver::Schemas),
    #[cfg(feature = "sqlite")]
    Sqlite(PathBuf),
}

impl Location {
    /// Checks a database URL. `password` overrides the one in the URL.
    #[cfg_attr(not(feature = "_servers"), expect(unused_variables))]
    pub fn parse(url: &Secret, password: Option<&Secret>) -> Result<Self, String> {
        let text = url.read()?;
        let text = text.expose_secret().trim();
        let scheme = text.split_once("://").unwrap_or_default().0;
        let lower = scheme.to_ascii_lowercase();
        let known = FEATURES
            .iter()
            .find(|(schemes, _)| schemes.contains(&&*lower));
        let kind = match known.map(|&(_, feature)| feature) {
            #[cfg(feature = "mysql")]
            Some("mysql") => Kind::MySql(driver::MySql::urls(url, password)?),
            #[cfg(feature = "postgres")]
            Some("postgres") => {
                let (urls, schemas) = driver::Postgres::urls(url, password)?;
                Kind::Postgres(urls, schemas)
            }
            #[cfg(feature = "sqlite")]
            Some("sqlite") => Kind::Sqlite(driver::Sqlite::path(&text["sqlite://".len()..])?),
            Some(feature) => {
                return Err(format!(
                    "this program has no driver for {lower}://; build it with idmint's feature `{feature}`"
                ));
            }
            None => {
                return Err(
                    "the database URL must look like mysql://USER:PASSWORD@HOST:PORT/DATABASE \
                            (or mariadb://, or postgres://) or sqlite://PATH"
                        .into(),
                );
            }
        };
        Ok(Self { kind })
    }

    /// The same, with a remedy that any failure of TLS names. Only Leaf's settings have one.
    #[cfg_attr(not(feature = "mysql"), expect(unused_variables, unused_mut))]
    #[allow(irrefutable_let_patterns, reason = "a build may have one driver")]
    pub fn with_tls_remedy(mut self, remedy: Option<&'static str>) -> Self {
        #[cfg(feature = "mysql")]
        if let Kind::MySql(urls) = &mut self.kind {
            urls.tls_remedy = remedy;
        }
        self
    }

    /// Whether the store is a file, so that all of its nodes are on this machine.
    pub fn is_file(&self) -> bool {
        match &self.kind {
            #[cfg(feature = "sqlite")]
            Kind::Sqlite(_) => true,
            #[cfg(feature = "_servers")]
            _ => false,
        }
    }

    /// Where the first of its servers is, unless it is reached through a file.
    pub async fn address(&self) -> Option<SocketAddr> {
        let first: Option<(String, u16)> = match &self.kind {
            #[cfg(feature = "mysql")]
            Kind::MySql(urls) => urls.first_host.clone(),
            #[cfg(feature = "postgres")]
            Kind::Postgres(urls, _) => urls.first_host.clone(),
            #[cfg(feature = "sqlite")]
            Kind::Sqlite(_) => None,
        };
        let (host, port) = first?;
        let addresses = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await;
        addresses.ok()?.next()
    }

    /// What to do if the store cannot even be examined.
    pub fn remedy(&self, error: &StoreError) -> &'static str {
        match (&self.kind, error) {
            #[cfg(feature = "sqlite")]
            (Kind::Sqlite(_), _) => "check the path; `idmint migrate` sets up a new store",
            #[cfg(feature = "mysql")]
            (Kind::MySql(_), StoreError::Tls(_)) => {
                "make ssl-mode, or useSSL for Leaf's settings, agree with the server and its certificate"
            }
            #[cfg(feature = "mysql")]
            (Kind::MySql(_), StoreError::Rivals(_)) => {
                "set read_only = 1 on each server but the primary"
            }
            #[cfg(feature = "postgres")]
            (Kind::Postgres(..), StoreError::Tls(_)) => {
                "make sslmode and sslrootcert agree with the server and its certificate"
            }
            #[cfg(feature = "postgres")]
            (Kind::Postgres(..), StoreError::Rivals(_)) => {
                "stop each server but the primary, and make it a standby again"
            }
            #[cfg(feature = "_servers")]
            (_, StoreError::Unfit(_)) => "mend what the error names",
            #[cfg(feature = "_servers")]
            (_, StoreError::Refused(_) | StoreError::Denied(_)) => {
                "check the user, the password and the database in the URL"
            }
            #[cfg(feature = "_servers")]
            _ => "check that the server runs, and that this machine reaches its host and port",
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            #[cfg(feature = "mysql")]
            Kind::MySql(urls) => f.write_str(&urls.shown),
            #[cfg(feature = "postgres")]
            Kind::Postgres(urls, _) => f.write_str(&urls.shown),
            #[cfg(feature = "sqlite")]
            Kind::Sqlite(path) => write!(f, "sqlite://{}", path.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Location, String> {
        Location::parse(&Secret::Inline(url.into()), None)
    }

    #[test]
    fn a_location_displays_without_its_password() {
        let location = parse(" MariaDB://app:hunter2@db/ids?ssl-mode=REQUIRED\n").unwrap();
        assert_eq!(location.to_string(), "mysql://app@db:3306/ids");
        assert!(!format!("{location:?}").contains("hunter2"));
    }

    #[test]
    fn a_store_may_have_several_servers() {
        let location =
            parse("mysql://app:a,b@one/ids, mariadb://app@two:1/ids\nmysql://app@three/ids")
                .unwrap();
        assert_eq!(
            location.to_string(),
            "mysql://app@one:3306/ids mysql://app@two:1/ids mysql://app@three:3306/ids"
        );
    }

    #[test]
    fn a_wrong_url_is_explained_without_its_password() {
        for (url, cause) in [
            ("oracle://app:hunter2@db/ids", "must look like"),
            ("mysql://one/ids postgres://app:hunter2@two/ids", "one kind"),
            ("postgres://one/ids,mysql://app:hunter2@two/ids", "one kind"),
            ("jdbc:mysql://db/ids?password=hunter2", "must look like"),
            ("mysql://app:hunter2@db", "needs a host and a database"),
            ("mysql://app:a/hunter2@db/ids", "%2F"),
            ("mysql://app:12/hunter2@db/ids", "%2F"),
            ("mysql://app:12?hunter2@db/ids", "%3F"),
            ("mysql://app:12#hunter2@db/ids", "%23"),
            ("mysql://app:hunter2@db/ids?ssl_mode=required", "ssl_mode"),
            ("mysql://app:hunter2@db/ids?ssl-mode=on", "verify_ca"),
            ("mysql://app:hunter2@db/ids?ssl-ca=/absent", "/absent"),
            (
                "mysql://app:hunter2@db/ids?enable-cleartext-plugin",
                "needs TLS",
            ),
            (
                "mysql://app:hunter2@db/ids?enable-cleartext-plugin=maybe",
                "true or false",
            ),
            ("sqlite://:memory:", "in-memory"),
            ("sqlite://ids.db?mode=memory", "no parameters"),
            ("sqlite://", "names no file"),
        ] {
            let error = parse(url).unwrap_err();
            assert!(error.contains(cause), "{url}: {error}");
            assert!(!error.contains("hunter2"), "{url}: {error}");
        }
    }
}
