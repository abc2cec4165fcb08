//! `idmint tag preview` and `idmint tag parse`.

use super::backend::{Backend, ServerFlags};
use super::output;
use super::tag::{Fields, Fixed, given};
use crate::admin::{self, View};
use crate::machine::{Host, Machine};
use crate::role::IfMissing;
use crate::{Config, Result, TagSpec};

#[derive(clap::Args)]
pub(super) struct Preview {
    /// A tag in the store to start from. With none, no store is needed
    name: Option<String>,
    #[command(flatten)]
    fixed: Fixed,
    #[command(flatten)]
    fields: Fields,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Preview {
    pub async fn run(self, config: Config, server: &ServerFlags) -> Result<()> {
        let Some(name) = &self.name else {
            return self.print(TagSpec::default(), &config);
        };
        let preview = async |backend: &Backend<'_>| {
            self.print(from_its_counter(&backend.show(name).await?)?, &config)
        };
        server
            .with_backend(config.clone(), IfMissing::Refuse, preview)
            .await
    }

    fn print(&self, spec: TagSpec, config: &Config) -> Result<()> {
        let spec = given(&self.fields).applied_to(given(&self.fixed).applied_to(spec)?)?;
        let preview = admin::preview(&spec, &config.setups()?, Host.wall_us() / 1_000)?;
        if self.json {
            return output::json(&preview);
        }
        if let Some(limit) = &preview.limit {
            let each = spec
                .style
                .reset
                .map(|reset| format!(" in each {}", reset.name()));
            output::note(format_args!(
                "examples only; the counter can reach {limit}{}",
                each.unwrap_or_default()
            ));
        }
        if spec.style.digits.is_some() {
            output::note("the tag itself has another key");
        }
        output::lines(preview.examples)
    }
}

/// The fields of a tag that starts where this one stands.
fn from_its_counter(tag: &View) -> Result<TagSpec> {
    let mut spec = given(tag).applied_to(TagSpec::default())?;
    let next = tag
        .counter_value()
        .map(|next| next.min(spec.limit_or_default()));
    spec.start = next.or(spec.start);
    // A limit that only follows from the format must not outlast a change of that.
    let unlimited = TagSpec {
        limit: None,
        ..spec.clone()
    };
    Ok(if unlimited.limit_or_default() == spec.limit_or_default() {
        unlimited
    } else {
        spec
    })
}

#[derive(clap::Args)]
pub(super) struct Parse {
    /// A tag with a format, or a scrambled one
    name: String,
    /// One of its numbers
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Parse {
    pub async fn run(self, backend: &Backend<'_>) -> Result<()> {
        let parsed = backend.parse(&self.name, &self.text).await?;
        if self.json {
            return output::json(&parsed);
        }
        let (text, counter, period) = (
            parsed.text,
            parsed.counter,
            parsed.period.unwrap_or_default(),
        );
        match parsed.key {
            Some(key) => output::table(
                ["NUMBER", "COUNTER", "PERIOD", "KEY"],
                [[text, counter, period, key]],
            ),
            None => output::table(["NUMBER", "COUNTER", "PERIOD"], [[text, counter, period]]),
        }
    }
}
