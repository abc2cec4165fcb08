//! The admin API of a running node, as a command calls it.

use std::path::PathBuf;
use std::time::Duration;

use hyper::Method;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::config::{TokenRole, Tokens, bad_config};
use crate::service::Keyring;
use crate::transport::{self, Authorities, Transport};
use crate::{Config, ErrorKind, Result};

/// A node answers within its `request_timeout`. This is for one that has stopped.
const TIMEOUT: Duration = Duration::from_secs(60);
/// So that a page of the longest descriptions fits an answer.
const TAGS_PER_PAGE: u32 = 500;

#[derive(clap::Args, Default)]
pub(super) struct TokenFlags {
    /// The token to send. Other users of this machine can see a flag [env: IDMINT_TOKEN]
    #[arg(
        long,
        global = true,
        value_name = "SECRET",
        conflicts_with = "token_file"
    )]
    token: Option<String>,
    /// A file with that token [env: IDMINT_TOKEN_FILE]
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl TokenFlags {
    /// The `Authorization` header. Without a flag or a variable, it has the first token of `setting`.
    pub fn secret(
        &self,
        setting: &str,
        of_setting: Option<&Tokens>,
    ) -> Result<Option<HeaderValue>> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let inline = |token: String| Tokens::Inline(vec![token.trim().into()]);
        let given = (self.token.clone().map(inline))
            .or(self.token_file.clone().map(Tokens::File))
            .or(variable("IDMINT_TOKEN").map(inline))
            .or(variable("IDMINT_TOKEN_FILE").map(|path| Tokens::File(path.into())));
        let (name, tokens) = match &given {
            Some(tokens) => ("token", Some(tokens)),
            None => (setting, of_setting),
        };
        let keyring = tokens.map(|tokens| Keyring::new(name, TokenRole::Read, tokens));
        let header = |token: secrecy::SecretString| {
            transport::bearer(token.expose_secret().as_bytes()).ok_or_else(|| {
                bad_config("the token has characters that a header cannot carry".into())
            })
        };
        keyring
            .transpose()?
            .and_then(|it| it.first())
            .map(header)
            .transpose()
    }
}

pub(super) struct Remote {
    pub url: String,
    headers: HeaderMap,
    transport: Transport,
}

impl Remote {
    pub fn new(url: &str, token: &TokenFlags, config: &Config) -> Result<Self> {
        let url = transport::base(url).map_err(|fault| bad_config(format!("--server {fault}")))?;
        let token = token.secret("admin_token", config.server.admin_token.as_ref())?;
        let no_token =
            || bad_config("--server needs a token: set IDMINT_TOKEN, or give --token-file".into());
        let authorities =
            Authorities::new(config.server.tls_ca.as_deref(), url.starts_with("https"))?;
        Ok(Self {
            headers: HeaderMap::from_iter([(AUTHORIZATION, token.ok_or_else(no_token)?)]),
            transport: Transport::new(&authorities),
            url,
        })
    }

    /// Calls a route under `/admin`. An answer without a body reads as null.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<T> {
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        self.send(method, path, body.into()).await
    }

    /// The same, with any body.
    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Vec<u8>,
    ) -> Result<T> {
        let doubt = if method == Method::GET {
            ""
        } else {
            "; a change may still have been made"
        };
        let failed = |cause: String| {
            ErrorKind::StoreUnavailable.with(format!("{}: {cause}{doubt}", self.url))
        };
        let url = format!("{}/admin{path}", self.url);
        let send = self
            .transport
            .send(method, url, self.headers.clone(), body.into());
        let answer = tokio::time::timeout(TIMEOUT, send).await;
        let answer = answer.unwrap_or_else(|_| Err(format!("no answer within {TIMEOUT:?}")));
        let (_, body) = answer.map_err(failed)??;
        let body = if body.is_empty() { &b"null"[..] } else { &body };
        serde_json::from_slice(body)
            .map_err(|error| failed(format!("its answer is not idmint's ({error})")))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(Method::GET, path, None).await
    }

    /// The tags on every page of a listing. `path` ends in `?` or `&`.
    pub async fn pages<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        #[derive(Deserialize)]
        struct Page<T> {
            tags: Vec<T>,
            next: Option<String>,
        }
        let mut tags = Vec::new();
        let mut next = Some(String::new());
        while let Some(cursor) = next {
            let page: Page<T> = self
                .get(&format!("{path}limit={TAGS_PER_PAGE}&cursor={cursor}"))
                .await?;
            tags.extend(page.tags);
            next = page.next;
        }
        Ok(tags)
    }
}
