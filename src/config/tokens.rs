//! The entries under `[[tokens]]`. No error repeats a value, which may be a secret.

use serde_json::Value;
use sha2::{Digest as _, Sha256};

use super::Tokens;
use crate::tag::Patterns;
use crate::text::quoted;
use crate::value::{self, boolean, choice, integer, string};

const MAX_NAME_CHARS: usize = 64;
/// The history and the metrics show the tokens of these settings under the settings' names.
const RESERVED_NAMES: [&str; 3] = ["admin_token", "api_token", "metrics_token"];

/// The SHA-256 of a secret.
pub(crate) type Digest = [u8; 32];

#[inline]
pub(crate) fn digest(secret: &[u8]) -> Digest {
    Sha256::digest(secret).into()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TokenRole {
    /// Takes IDs.
    Issue,
    /// Sees tags and nodes.
    Read,
    /// Sees them, and changes tags.
    Admin,
}

impl TokenRole {
    const NAMES: [(&str, Self); 3] = [
        ("issue", Self::Issue),
        ("read", Self::Read),
        ("admin", Self::Admin),
    ];

    pub fn name(self) -> &'static str {
        let (name, _) = Self::NAMES[self as usize];
        name
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct TokenSpec {
    pub name: String,
    pub digests: Vec<Digest>,
    /// Whether it stands for the requests that have no token.
    pub anonymous: bool,
    /// It is set in any entry that has been checked.
    pub role: Option<TokenRole>,
    pub tags: Patterns,
    snowflake: Option<bool>,
    pub ids_per_minute: Option<u64>,
}

impl TokenSpec {
    pub(super) const KEYS: [&str; 8] = [
        "name",
        "secret",
        "sha256",
        "anonymous",
        "role",
        "tags",
        "snowflake",
        "ids_per_minute",
    ];

    /// Every tag, and no quota.
    pub fn unlimited(name: &str, role: TokenRole) -> Self {
        Self {
            name: name.into(),
            role: Some(role),
            ..Self::default()
        }
    }

    /// Whether it may take snowflakes that have no tag.
    pub fn has_snowflakes(&self) -> bool {
        self.snowflake.unwrap_or(self.tags.is_all())
    }

    pub fn set(&mut self, key: &str, given: &Value) -> Result<(), String> {
        let done = match key {
            "name" => string(given).map(|name| self.name = name.into()),
            "secret" => texts(given).and_then(|secrets| {
                Tokens::checked(&secrets)?;
                let digests = secrets
                    .iter()
                    .map(|secret| digest(secret.trim().as_bytes()));
                self.digests.extend(digests);
                Ok(())
            }),
            "sha256" => texts(given).and_then(|digests| {
                for text in digests {
                    self.digests.push(digest_in(text)?);
                }
                Ok(())
            }),
            "anonymous" => boolean(given).map(|flag| self.anonymous = flag),
            "role" => choice(given, &TokenRole::NAMES).map(|role| self.role = Some(role)),
            "tags" => texts(given).map(|patterns| self.tags = Patterns::new(&patterns)),
            "snowflake" => boolean(given).map(|flag| self.snowflake = Some(flag)),
            "ids_per_minute" => integer(given, 1..=i64::MAX)
                .map(|quota| self.ids_per_minute = Some(quota.unsigned_abs())),
            _ => return Err(value::unknown_key("key of a token", key, &Self::KEYS)),
        };
        done.map_err(|fault| format!("{key} {fault}"))
    }

    /// Checks an entry whose keys have all been set, beside the `earlier` entries.
    pub fn check(&self, earlier: &[Self]) -> Result<(), String> {
        let is_plain = |c: char| c.is_alphanumeric() || "._-".contains(c);
        let length = self.name.chars().count();
        if !(1..=MAX_NAME_CHARS).contains(&length) || !self.name.chars().all(is_plain) {
            return Err(format!(
                "each token needs a name of 1 to {MAX_NAME_CHARS} letters, digits, . _ and -"
            ));
        }
        let issues = self.role == Some(TokenRole::Issue);
        let shares_a_secret = |other: &Self| {
            (self.anonymous && other.anonymous)
                || other.digests.iter().any(|it| self.digests.contains(it))
        };
        let fault = if RESERVED_NAMES.contains(&&*self.name) {
            "has the name of a setting; choose another"
        } else if self.role.is_none() {
            "needs a role: issue, read or admin"
        } else if self.anonymous != self.digests.is_empty() {
            "needs either a secret or a sha256, or else anonymous = true"
        } else if !issues
            && (self.anonymous || self.ids_per_minute.is_some() || self.snowflake == Some(true))
        {
            "takes no IDs; anonymous, snowflake and ids_per_minute go only with the role issue"
        } else if earlier.iter().any(|other| other.name == self.name) {
            "is there twice; to rotate a secret, give one entry a list of them"
        } else if earlier.iter().any(shares_a_secret) {
            "has the same secret as another, or both are anonymous"
        } else {
            return Ok(());
        };
        Err(format!("the token {} {fault}", quoted(&self.name)))
    }
}

/// A string, or a list of them.
fn texts(given: &Value) -> Result<Vec<&str>, String> {
    match given {
        Value::Array(items) => items.iter().map(string).collect(),
        one => string(one).map(|text| vec![text]),
    }
    .map_err(|_| "must be a string, or a list of strings".into())
}

fn digest_in(text: &str) -> Result<Digest, String> {
    let mut bytes = Digest::default();
    hex::decode_to_slice(text.trim(), &mut bytes).map_err(|_| "must have 64 hex digits")?;
    if bytes == digest(b"") {
        return Err("is that of an empty secret".into());
    }
    Ok(bytes)
}
