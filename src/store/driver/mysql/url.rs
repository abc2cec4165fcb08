//! A URL of MySQL. No message here repeats it, since it may hold a password.

use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use url::Url;

use crate::store::driver::urls::{ENCODE_PASSWORD, Endpoint, check_file};
use crate::text;

const PARAMETERS: [&str; 7] = [
    "ssl-mode",
    "ssl-ca",
    "ssl-cert",
    "ssl-key",
    "tls-sni-servername",
    "socket",
    CLEARTEXT,
];
/// The parameter that lets the server ask for the password itself, as IAM and PAM logins do.
const CLEARTEXT: &str = "enable-cleartext-plugin";

impl Endpoint for MySqlConnectOptions {
    const SCHEMES: [&'static str; 2] = ["mysql://", "mariadb://"];

    fn parse(url: &str, password: Option<&str>) -> Result<Vec<Self>, String> {
        let url = Url::parse(url).map_err(|error| {
            format!("the database URL is not valid ({error}); {ENCODE_PASSWORD}")
        })?;
        // Part of an unescaped password can end up in the path, query or fragment of a valid URL.
        let stray_at = url.path().contains('@') || url.query().is_some_and(|q| q.contains('@'));
        if url.fragment().is_some() || stray_at {
            return Err(format!(
                "the database URL has a stray # or @; {ENCODE_PASSWORD}"
            ));
        }
        if url.host_str().is_none_or(str::is_empty) || url.path().len() < 2 {
            return Err("the database URL needs a host and a database: \
                        mysql://USER:PASSWORD@HOST:PORT/DATABASE"
                .into());
        }
        for (key, value) in url.query_pairs() {
            check_parameter(&key, &value)?;
        }
        let mut options = MySqlConnectOptions::from_url(&url)
            .map_err(|error| format!("the database URL is not valid: {error}"))?;
        let has = |name| url.query_pairs().any(|(key, _)| key == name);
        if has("ssl-ca") && !has("ssl-mode") {
            // MySQL's own client does the same. sqlx would load the certificate and check nothing.
            options = options.ssl_mode(MySqlSslMode::VerifyCa);
        }
        if url
            .query_pairs()
            .any(|(key, value)| key == CLEARTEXT && flag(&value) == Some(true))
        {
            if matches!(
                options.get_ssl_mode(),
                MySqlSslMode::Disabled | MySqlSslMode::Preferred
            ) {
                return Err(format!(
                    "{CLEARTEXT} sends the password itself, so it needs TLS: add ssl-mode=verify_identity, verify_ca or required"
                ));
            }
            options = options.enable_cleartext_plugin(true);
        }
        if let Some(password) = password {
            options = options.password(password);
        }
        Ok(vec![options])
    }

    fn shown(&self) -> String {
        format!(
            "mysql://{}@{}:{}/{}",
            self.get_username(),
            self.get_host(),
            self.get_port(),
            self.get_database().unwrap_or_default()
        )
    }

    fn host(&self) -> Option<(&str, u16)> {
        let host = (self.get_host(), self.get_port());
        self.get_socket().is_none().then_some(host)
    }
}

/// A parameter that is on or off. It is on if it has no value.
fn flag(value: &str) -> Option<bool> {
    match &*value.to_ascii_lowercase() {
        "" | "1" | "true" | "on" => Some(true),
        "0" | "false" | "off" => Some(false),
        _ => None,
    }
}

/// sqlx ignores what it does not know, so a misspelt `ssl-mode` would silently check nothing.
fn check_parameter(key: &str, value: &str) -> Result<(), String> {
    match key {
        "ssl-mode" if value.parse::<MySqlSslMode>().is_err() => Err(format!(
            "ssl-mode cannot be {}: use disabled, preferred, required, verify_ca or \
             verify_identity",
            text::quoted(value)
        )),
        "ssl-ca" | "ssl-cert" | "ssl-key" => check_file(key, value),
        CLEARTEXT if flag(value).is_none() => Err(format!("{CLEARTEXT} must be true or false")),
        _ if PARAMETERS.contains(&key) => Ok(()),
        _ => Err(format!(
            "the database URL has the unknown parameter {}; it takes {}",
            text::quoted(key),
            PARAMETERS.join(", ")
        )),
    }
}
