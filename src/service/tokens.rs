//! All of a node's tokens: from the secret in a request to its rights.

use std::sync::Arc;

use super::scoped::Scoped;
use super::{Keyring, Rights};
use crate::config::{self, TokenRole, Tokens, bad_config};
use crate::{Error, ErrorKind, Result};

/// A node's tokens, by what they open. By default it has none.
#[derive(Default)]
pub(crate) struct Keyrings {
    api: Option<Keyring>,
    admin: Option<Keyring>,
    metrics: Option<Keyring>,
    scoped: Option<Scoped>,
}

fn unknown_token() -> Error {
    ErrorKind::Unauthorized.with(
        "send the header \"Authorization: Bearer TOKEN\" with a secret of the node's [[tokens]]",
    )
}

impl Keyrings {
    /// `admin_token` stands in for the setting of that name.
    pub fn new(settings: &config::Server, admin_token: Option<&Tokens>) -> Result<Self> {
        let keyring = |setting, role, tokens: Option<&Tokens>| {
            let keyring = tokens.map(|tokens| Keyring::new(setting, role, tokens));
            keyring.transpose()
        };
        let scoped = || Scoped::new(settings.tokens.clone(), settings.tokens_file.clone());
        let scoped = settings.has_scoped_tokens().then(scoped).transpose();
        Ok(Self {
            api: keyring("api_token", TokenRole::Issue, settings.api_token.as_ref())?,
            admin: keyring("admin_token", TokenRole::Admin, admin_token)?,
            metrics: keyring(
                "metrics_token",
                TokenRole::Read,
                settings.metrics_token.as_ref(),
            )?,
            scoped: scoped.map_err(bad_config)?,
        })
    }

    /// Reads each file again. Returns its setting, and how that went.
    pub fn reload(&self) -> Vec<(&'static str, Result<(), String>)> {
        let outcomes = [
            (
                "api_token_file",
                self.api.as_ref().and_then(Keyring::reload),
            ),
            (
                "admin_token_file",
                self.admin.as_ref().and_then(Keyring::reload),
            ),
            (
                "metrics_token_file",
                self.metrics.as_ref().and_then(Keyring::reload),
            ),
            ("tokens_file", self.scoped.as_ref().and_then(Scoped::reload)),
        ];
        let of_files = outcomes
            .into_iter()
            .filter_map(|(setting, outcome)| Some((setting, outcome?)));
        of_files.collect()
    }

    /// Each token that has a name of its own, and `api_token`.
    pub fn named(&self) -> Vec<Arc<Rights>> {
        let mut all = self.scoped.as_ref().map(Scoped::all).unwrap_or_default();
        all.extend(self.api.as_ref().map(|keyring| keyring.rights.clone()));
        all
    }

    #[inline]
    fn scoped(&self, token: Option<&[u8]>, role: TokenRole) -> Option<Result<Arc<Rights>>> {
        let rights = self.scoped.as_ref()?.find(token)?;
        Some(rights.require_role(role).map(|()| rights))
    }

    /// The rights of a request for IDs. `None` if the node lets anyone take them.
    #[inline]
    pub(super) fn for_ids(&self, token: Option<&[u8]>) -> Result<Option<Arc<Rights>>> {
        match (self.scoped(token, TokenRole::Issue), &self.api) {
            (Some(rights), _) => rights.map(Some),
            (None, Some(keyring)) => keyring.check(token).map(Some),
            (None, None) if self.scoped.is_some() => Err(unknown_token()),
            (None, None) => Ok(None),
        }
    }

    /// The rights of a request to the admin routes, which needs this role.
    pub(super) fn for_admin(&self, token: Option<&[u8]>, role: TokenRole) -> Result<Arc<Rights>> {
        // The anonymous entry is only for IDs. Here its callers are told to send a token.
        match (token.and_then(|_| self.scoped(token, role)), &self.admin) {
            (Some(rights), _) => rights,
            (None, Some(keyring)) => keyring.check(token),
            (None, None) if self.scoped.is_some() => Err(unknown_token()),
            (None, None) => Err(ErrorKind::AdminDisabled.with(
                "this node has no admin token; set admin_token or IDMINT_ADMIN_TOKEN and restart it",
            )),
        }
    }

    /// Fails if the node has a `metrics_token`, and the request has neither that nor a token that
    /// reads every tag.
    pub(super) fn for_metrics(&self, token: Option<&[u8]>) -> Result<()> {
        let Some(keyring) = &self.metrics else {
            return Ok(());
        };
        let Some(rights) = token
            .and_then(|_| self.scoped(token, TokenRole::Read))
            .transpose()?
        else {
            return keyring.check(token).map(drop);
        };
        if rights.tags.is_all() {
            return Ok(());
        }
        let fault = "has only some of the tags, and the metrics show all";
        Err(rights.refusal(ErrorKind::Forbidden, fault))
    }
}
