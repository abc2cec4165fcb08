//! `idmint tag`.

use std::sync::Arc;

use serde_json::Value;

use super::apply::Apply;
use super::{output, settings};
use crate::mint::{Change, Node};
use crate::tag::{Edit, Intent, Revised, View};
use crate::{Config, Result, TagSpec, text};

#[derive(clap::Subcommand)]
pub(super) enum Tag {
    /// Register a tag, or revive a retired one
    Add {
        #[command(flatten)]
        tag: Named,
        /// How its IDs are made; this can never change [default: segment]
        #[arg(long, value_parser = ["segment", "snowflake", "sequence"], ignore_case = true)]
        mode: Option<String>,
        /// The layout of a snowflake tag; this can never change [default: twitter]
        #[arg(long, value_name = "NAME")]
        layout: Option<String>,
        /// The parts of a sequence tag; this can never change [default: 64]
        #[arg(long, value_name = "N")]
        sections: Option<i64>,
        #[command(flatten)]
        fields: Fields,
    },
    /// List the tags
    List {
        /// Include retired tags
        #[arg(long)]
        retired: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show one tag, with its stored counter
    Show(Named),
    /// Change some of a tag's fields
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true).args([
        "description", "start", "limit", "step", "max_step", "warm", "fallback", "unset"
    ]))]
    Set {
        #[command(flatten)]
        tag: Named,
        #[command(flatten)]
        fields: Fields,
        /// Give a field its default again
        #[arg(long, value_name = "FIELD")]
        #[arg(value_parser = ["description", "start", "limit", "step", "max_step", "max-step", "warm", "fallback"])]
        unset: Vec<String>,
    },
    /// Raise a tag's counter, so that within 2 s no node issues less; never lowers it
    Advance {
        #[command(flatten)]
        tag: Named,
        /// The least ID to issue from now on
        #[arg(
            value_name = "ID",
            required_unless_present = "to",
            conflicts_with = "to"
        )]
        id: Option<i64>,
        /// The same as ID
        #[arg(long, value_name = "ID")]
        to: Option<i64>,
    },
    /// Stop serving a tag; its counter is kept
    Retire(Named),
    /// Register or change tags until the store matches the [[tags]] of a TOML file
    Apply(Apply),
}

#[derive(clap::Args)]
pub(super) struct Named {
    /// The tag's name
    name: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args, serde::Serialize)]
pub(super) struct Fields {
    /// Up to 256 characters, for people
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// The first ID [default: 1]
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    start: Option<i64>,
    /// The largest ID [default: 2^63 - 2]
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    limit: Option<i64>,
    /// The smallest reservation [default: 1000]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    step: Option<i64>,
    /// The largest reservation that demand may lead to
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max_step: Option<i64>,
    /// Fill its buffer when a node starts
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    warm: Option<bool>,
    /// Serve snowflakes of this layout while the buffer is empty and the store is down
    #[arg(long, value_name = "LAYOUT")]
    fallback: Option<String>,
}

impl Fields {
    /// The fields that were given, and the `others`.
    fn edit(&self, others: impl IntoIterator<Item = (String, Value)>) -> Edit {
        let Ok(Value::Object(mut fields)) = serde_json::to_value(self) else {
            unreachable!("a struct is a JSON object");
        };
        fields.retain(|_, value| !value.is_null());
        fields.extend(others);
        Edit(fields)
    }
}

impl Tag {
    pub async fn run(self, config: Config) -> Result<()> {
        if let Self::Apply(apply) = self {
            return apply.run(config).await;
        }
        let create = matches!(self, Self::Add { .. });
        settings::with_store(config, create, async |node, _| self.on(node).await).await
    }

    async fn on(self, node: &Arc<Node>) -> Result<()> {
        let (tag, done, change) = match self {
            Self::List { retired, json } => return list(node, retired, json).await,
            Self::Apply(_) => unreachable!("it opens the store itself"),
            Self::Show(tag) => return tag.print(&node.show_tag(&tag.name).await?),
            Self::Add {
                tag,
                mode,
                layout,
                sections,
                fields,
            } => {
                let fixed = [
                    ("mode".into(), mode.into()),
                    ("layout".into(), layout.into()),
                    ("sections".into(), sections.into()),
                ];
                let spec = fields.edit(fixed).applied_to(TagSpec::segment(&tag.name))?;
                let revised = node.register(spec, Intent::Create).await?;
                return tag.report(node, "registered", &revised);
            }
            Self::Set { tag, fields, unset } => {
                let unset = unset
                    .iter()
                    .map(|field| (field.replace('-', "_"), Value::Null));
                (tag, "changed", Change::Patch(fields.edit(unset)))
            }
            Self::Advance { tag, id, to } => (
                tag,
                "advanced",
                Change::Advance(id.or(to).unwrap_or_default()),
            ),
            Self::Retire(tag) => (tag, "retired", Change::Retire),
        };
        tag.report(node, done, &node.change(&tag.name, change).await?)
    }
}

impl Named {
    fn report(&self, node: &Node, done: &str, tag: &Revised) -> Result<()> {
        output::changed(node, format_args!("{done} {}", text::quoted(&self.name)));
        if tag.old.is_some() {
            output::differences(tag).for_each(output::note);
        }
        self.print(&tag.new)
    }

    fn print(&self, view: &View) -> Result<()> {
        if self.json {
            return output::json(view);
        }
        let number = |number: Option<i64>| number.map(|number| number.to_string());
        let fields = [
            ("name", Some(view.name.clone())),
            ("mode", Some(view.mode.clone())),
            ("description", Some(view.description.clone())),
            ("counter", view.counter.clone()),
            ("start", view.start.clone()),
            ("limit", view.limit.clone()),
            ("step", number(view.step)),
            ("max_step", number(view.max_step)),
            ("warm", Some(view.warm.to_string())),
            ("layout", view.layout.clone()),
            ("fallback", view.fallback.clone()),
            ("sections", number(view.sections)),
            ("retired", view.retired.then(|| "true".into())),
        ];
        let rows = fields
            .into_iter()
            .filter_map(|(name, value)| Some([name.into(), value?]));
        output::table(["FIELD", "VALUE"], rows)
    }
}

async fn list(node: &Arc<Node>, retired: bool, json: bool) -> Result<()> {
    let tags = node.all_tags(retired).await?;
    if json {
        #[derive(serde::Serialize)]
        struct Listing {
            tags: Vec<View>,
        }
        return output::json(&Listing { tags });
    }
    let row = |tag: View| {
        let mode = if tag.retired {
            format!("{} (retired)", tag.mode)
        } else {
            tag.mode
        };
        let step = tag.step.map(|step| step.to_string());
        let [counter, step, layout] =
            [tag.counter, step, tag.layout].map(Option::unwrap_or_default);
        [tag.name, mode, counter, step, layout, tag.description]
    };
    let header = ["NAME", "MODE", "COUNTER", "STEP", "LAYOUT", "DESCRIPTION"];
    output::table(header, tags.into_iter().map(row))
}
