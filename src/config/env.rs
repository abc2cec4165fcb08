//! Settings from the environment: `IDMINT_` and the setting's name.

use std::ffi::OsString;

use super::keys::{KEYS, check_twins};
use super::{Config, bad_config};
use crate::Result;

const PREFIX: &str = "IDMINT_";

impl Config {
    /// Applies the settings in `variables`. A misspelt or empty variable is an error, because a
    /// node that ignored it could use the wrong store.
    pub(crate) fn with_env(
        mut self,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Self> {
        let mut keys = Vec::new();
        for (name, value) in variables {
            let name = name.to_string_lossy();
            let Some(suffix) = name
                .to_uppercase()
                .strip_prefix(PREFIX)
                .map(str::to_lowercase)
            else {
                continue;
            };
            let fail = |fault: String| bad_config(format!("the variable {name}: {fault}"));
            let Some(key) = meant(&suffix) else {
                continue;
            };
            let exact = format!("{PREFIX}{}", key.to_uppercase());
            if exact != name {
                return Err(fail(format!(
                    "there is no such setting; did you mean {exact}?"
                )));
            }
            match value.to_str() {
                Some("") | None => return Err(fail("it is empty or not UTF-8".into())),
                Some(_) if key == "config" => {}
                Some(value) => self.set_key(key, &value.into()).map_err(fail)?,
            }
            keys.push(key);
        }
        let in_env = |fault| bad_config(format!("in the environment, {fault}"));
        check_twins(&keys).map_err(in_env)?;
        Ok(self)
    }
}

/// The setting that `name` stands for, even if it is misspelt. `None` means that it is unrelated.
fn meant(name: &str) -> Option<&'static str> {
    let known = || KEYS.into_iter().chain(["config"]);
    // These give the token of a command.
    if ["token", "token_file"].contains(&name) {
        return None;
    }
    // Kubernetes injects such variables for each service whose name begins with "idmint".
    let words: Vec<_> = name.split('_').collect();
    if words.contains(&"port") || name.ends_with("service_host") {
        return None;
    }
    let distance = |key: &str| strsim::damerau_levenshtein(name, key);
    let closest = known().min_by_key(|key| distance(key))?;
    let allowed_typos = (closest.len() / 4).clamp(1, 3);
    if distance(closest) <= allowed_typos {
        return Some(closest);
    }
    if words[0] == "witness" {
        let is_password = words.contains(&"password");
        return Some(if is_password {
            "witness_password_file"
        } else {
            "witness_url"
        });
    }
    let is_store = ["database", "db", "dsn", "mysql", "postgres", "url"].contains(&words[0]);
    match words.last() {
        Some(&"password") if is_store => Some("database_password_file"),
        _ if is_store => Some("database_url"),
        _ => known().find(|key| name.starts_with(key) || key.starts_with(&format!("{name}_"))),
    }
}
