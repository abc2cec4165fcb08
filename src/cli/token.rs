//! `idmint token`.

use serde_json::json;

use super::output;
use crate::config::{TokenSpec, digest};
use crate::secret::random_token;
use crate::{ErrorKind, Result};

#[derive(clap::Subcommand)]
pub(super) enum Token {
    /// Make a secret. Its entry for [[tokens]] goes to stdout, and the secret itself to stderr
    New {
        /// The name that the history and the metrics show
        #[arg(default_value = "unnamed")]
        name: String,
        /// What it may do
        #[arg(long, default_value = "issue", value_parser = ["issue", "read", "admin"], ignore_case = true)]
        role: String,
        /// Its tags, where * stands for any text; may be repeated [default: all]
        #[arg(long, alias = "tag", value_name = "PATTERN")]
        tags: Vec<String>,
        /// Let a token with --tags also take snowflakes that have no tag
        #[arg(long)]
        snowflake: bool,
        /// Its quota on each node
        #[arg(long, value_name = "N")]
        ids_per_minute: Option<i64>,
    },
}

impl Token {
    pub fn run(self) -> Result<()> {
        let Self::New {
            name,
            role,
            tags,
            snowflake,
            ids_per_minute,
        } = self;
        let secret = random_token() + &random_token();
        let mut fields = vec![
            ("name", json!(name)),
            ("sha256", json!(hex::encode(digest(secret.as_bytes())))),
            ("role", json!(role.to_lowercase())),
            ("tags", json!(Some(tags).filter(|tags| !tags.is_empty()))),
            ("snowflake", json!(snowflake.then_some(true))),
            ("ids_per_minute", json!(ids_per_minute)),
        ];
        fields.retain(|(_, value)| !value.is_null());
        let mut spec = TokenSpec::default();
        let checked = fields
            .iter()
            .try_for_each(|(key, value)| spec.set(key, value));
        let checked = checked.and_then(|()| spec.check(&[]));
        checked.map_err(|fault| ErrorKind::BadRequest.with(fault))?;
        output::lines([output::toml_table("tokens", fields)])?;
        output::note(format_args!(
            "its secret, which is stored nowhere: {secret}"
        ));
        Ok(())
    }
}
