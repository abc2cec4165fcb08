//! The tokens of `api_token`, `admin_token` or `metrics_token`, and the file that they may be in.

use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwap;
use secrecy::{ExposeSecret, SecretString};
use subtle::{Choice, ConstantTimeEq};

use super::Rights;
use crate::config::{TokenRole, TokenSpec, Tokens, bad_config};
use crate::secret::Secret;
use crate::{ErrorKind, Result};

/// The tokens of one setting. Any of them will do, so they can be rotated one by one.
pub(crate) struct Keyring {
    pub(super) rights: Arc<Rights>,
    tokens: ArcSwap<Vec<SecretString>>,
    file: Option<PathBuf>,
}

impl Keyring {
    /// `setting` is the name of the setting that `source` came from.
    pub fn new(setting: &str, role: TokenRole, source: &Tokens) -> Result<Self> {
        let (tokens, file) = match source {
            Tokens::Inline(tokens) => (tokens.clone(), None),
            Tokens::File(path) => (Vec::new(), Some(path.clone())),
        };
        let keyring = Self {
            rights: Rights::new(&TokenSpec::unlimited(setting, role), None),
            tokens: ArcSwap::from_pointee(tokens),
            file,
        };
        keyring.reload().transpose().map_err(bad_config)?;
        Ok(keyring)
    }

    /// `None` if there is no file. After a fault, the tokens stay as they were.
    pub(super) fn reload(&self) -> Option<Result<(), String>> {
        let path = self.file.as_ref()?;
        let read = || {
            let content = Secret::File(path.into()).read();
            let content = content.map_err(|fault| format!("{}_file: {fault}", self.rights.name))?;
            let tokens = tokens_in(content.expose_secret());
            self.replace(tokens.map_err(|fault| format!("{} {fault}", path.display()))?);
            Ok(())
        };
        Some(read())
    }

    fn replace(&self, tokens: Vec<SecretString>) {
        let has_hash =
            |tokens: &[SecretString]| tokens.iter().any(|it| it.expose_secret().starts_with('#'));
        let earlier = self.tokens.swap(Arc::new(tokens));
        if has_hash(&self.tokens.load()) && !has_hash(&earlier) {
            tracing::warn!(
                setting = format!("{}_file", self.rights.name),
                "a line that begins with # is a valid token; for a comment, put a space after the #"
            );
        }
    }

    /// The token that this process shows when it is the caller.
    pub fn first(&self) -> Option<SecretString> {
        self.tokens.load().first().cloned()
    }

    /// It takes as long whichever token matches, and however much of one does.
    pub(super) fn check(&self, given: Option<&[u8]>) -> Result<Arc<Rights>> {
        let given = given.unwrap_or_default();
        let mut is_known = Choice::from(0);
        for token in self.tokens.load().iter() {
            is_known |= token.expose_secret().as_bytes().ct_eq(given);
        }
        if is_known.into() {
            return Ok(self.rights.clone());
        }
        Err(ErrorKind::Unauthorized.with(format!(
            "send the header \"Authorization: Bearer TOKEN\" with a token of the setting {}",
            self.rights.name
        )))
    }
}

/// One token on each line. A file of nothing but comments has none, and so admits nobody.
fn tokens_in(text: &str) -> Result<Vec<SecretString>, String> {
    let mut tokens = Vec::new();
    for line in text.lines() {
        let words: Vec<_> = line
            .split_whitespace()
            .take_while(|&word| word != "#")
            .collect();
        match words[..] {
            [] => {}
            [token] => tokens.push(token),
            // No token has a space, so this can only be a comment.
            [first, ..] if first.starts_with('#') => {}
            _ => tokens.push(line),
        }
    }
    // Nor does a token have any character that is not ASCII.
    tokens.retain(|token| token.is_ascii() || !token.starts_with('#'));
    if tokens.is_empty() && text.contains('#') {
        return Ok(Vec::new());
    }
    Tokens::checked(&tokens)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_alone_or_before_a_space_begins_a_comment() {
        let read = |text| {
            let tokens = tokens_in(text).ok()?;
            let tokens: Vec<_> = tokens.iter().map(ExposeSecret::expose_secret).collect();
            Some(tokens.join(" "))
        };
        let text = "# rotated today\r\n#\n a#b \t# old\n#payments\n#not a token\n#旧的\n";
        assert_eq!(read(text).unwrap(), "a#b #payments");
        assert_eq!(read("# all revoked").unwrap(), "");
        assert_eq!(read("two words"), None);
        assert_eq!(read(" \n"), None);
    }
}
