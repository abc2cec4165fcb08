//! A node's certificate, and the authorities that it trusts, as their files have them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use tokio_rustls::TlsAcceptor;

use crate::config::{self, Digest, bad_config, digest};
use crate::transport::{self, Authorities};
use crate::{Result, text};

/// By default a node has neither.
#[derive(Default)]
pub(crate) struct Tls {
    certificate_and_key: Option<(PathBuf, PathBuf)>,
    authorities_file: Option<PathBuf>,
    server: Loaded<ServerConfig>,
    authorities: Loaded<Authorities>,
}

/// What was made from some files, with the digest of their texts.
struct Loaded<T>(ArcSwapOption<(Digest, Arc<T>)>);

impl<T> Default for Loaded<T> {
    fn default() -> Self {
        Self(ArcSwapOption::empty())
    }
}

impl<T> Loaded<T> {
    fn get(&self) -> Option<Arc<T>> {
        Some(self.0.load().as_ref()?.1.clone())
    }

    /// Makes it anew if the text has changed. After a fault it stays as it was.
    fn update(&self, text: &str, make: impl FnOnce() -> Result<T, String>) -> Result<(), String> {
        let version = digest(text.as_bytes());
        if self
            .0
            .load()
            .as_ref()
            .is_none_or(|loaded| loaded.0 != version)
        {
            self.0.store(Some(Arc::new((version, Arc::new(make()?)))));
        }
        Ok(())
    }
}

impl Tls {
    pub fn new(settings: &config::Server) -> Result<Self> {
        if settings.tls_cert.is_some() != settings.tls_key.is_some() {
            return Err(bad_config(
                "tls_cert and tls_key go together; set both".into(),
            ));
        }
        let tls = Self {
            certificate_and_key: settings.tls_cert.clone().zip(settings.tls_key.clone()),
            authorities_file: settings.tls_ca.clone(),
            ..Self::default()
        };
        for (_, outcome) in tls.reload() {
            outcome.map_err(bad_config)?;
        }
        Ok(tls)
    }

    /// What a new connection must shake hands with. `None` if the node does not use TLS.
    pub fn acceptor(&self) -> Option<TlsAcceptor> {
        self.server.get().map(TlsAcceptor::from)
    }

    /// `None` if the settings name none.
    pub fn authorities(&self) -> Option<Arc<Authorities>> {
        self.authorities.get()
    }

    /// Reads each file again. Returns its setting, and how that went.
    pub fn reload(&self) -> Vec<(&'static str, Result<(), String>)> {
        let mut outcomes = Vec::new();
        if let Some((certificate, key)) = &self.certificate_and_key {
            outcomes.push(("tls_cert", self.reload_certificate(certificate, key)));
        }
        if let Some(path) = &self.authorities_file {
            let outcome = read("tls_ca", path).and_then(|pem| {
                let parse = || Authorities::in_pem(&pem).map_err(about("tls_ca", path));
                self.authorities.update(&pem, parse)
            });
            outcomes.push(("tls_ca", outcome));
        }
        outcomes
    }

    fn reload_certificate(&self, chain_path: &Path, key_path: &Path) -> Result<(), String> {
        let (chain, key) = (read("tls_cert", chain_path)?, read("tls_key", key_path)?);
        self.server.update(&format!("{chain}{key}"), || {
            let chain = transport::certificates(&chain).map_err(about("tls_cert", chain_path))?;
            let no_key =
                |_| about("tls_key", key_path)("has no key in PEM, or has an encrypted one".into());
            let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(no_key)?;
            let mut config = ServerConfig::builder_with_provider(transport::crypto())
                .with_safe_default_protocol_versions()
                .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
                .map_err(|error| {
                    format!("tls_cert and tls_key cannot be used together: {error}")
                })?;
            config.send_tls13_tickets = 1;
            Ok(config)
        })
    }
}

fn read(setting: &str, path: &Path) -> Result<String, String> {
    text::read_file(path).map_err(|fault| format!("{setting}: {fault}"))
}

/// Puts the setting and its file before a fault.
fn about(setting: &str, path: &Path) -> impl Fn(String) -> String {
    move |fault| format!("{setting}: {} {fault}", path.display())
}
