//! `idmint tag`.

use serde::Serialize;
use serde_json::Value;

use super::apply::{self, Apply};
use super::backend::{Backend, ServerFlags};
use super::history::History;
use super::numbers::{Parse, Preview};
use super::output;
use crate::admin::{Change, Forecast, Revised, View};
use crate::role::IfMissing;
use crate::tag::Edit;
use crate::{Config, Result, text};

#[derive(clap::Args)]
pub(super) struct TagCommand {
    #[command(flatten)]
    server: ServerFlags,
    #[command(subcommand)]
    tag: Tag,
}

#[derive(clap::Subcommand)]
enum Tag {
    /// Register a tag, or revive a retired one, which keeps each field that is left out
    Add {
        #[command(flatten)]
        tag: Named,
        #[command(flatten)]
        fixed: Fixed,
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
        /// Print a file for `tag apply`
        #[arg(long, conflicts_with_all = ["json", "retired"])]
        toml: bool,
    },
    /// Show one tag, with its stored counter
    Show(Named),
    /// Show who has changed a tag, when and how
    History(History),
    /// Change some of a tag's fields
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true).args([
        "description", "start", "limit", "step", "max_step", "max_count", "warm", "fallback", "unset"
    ]))]
    Set {
        #[command(flatten)]
        tag: Named,
        #[command(flatten)]
        fields: Fields,
        /// Give a field its default again
        #[arg(long, value_name = "FIELD")]
        #[arg(value_parser = ["description", "start", "limit", "step", "max_step", "max-step", "max_count", "max-count", "warm", "fallback"])]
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
    /// Register or change tags until the store matches the [[tags]] of TOML files
    Apply(Apply),
    /// Show the numbers that a tag, or one with these fields, would give; consumes nothing
    Preview(Preview),
    /// Turn a business number back into its counter and period
    Parse(Parse),
}

#[derive(clap::Args)]
pub(super) struct Named {
    /// The tag's name
    name: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The fields that can never change.
#[derive(clap::Args, Serialize)]
pub(super) struct Fixed {
    /// How its IDs are made; this can never change [default: segment]
    #[arg(long, value_parser = ["segment", "snowflake", "sequence"], ignore_case = true)]
    mode: Option<String>,
    /// The layout of a snowflake tag; this can never change [default: twitter]
    #[arg(long, value_name = "NAME")]
    layout: Option<String>,
    /// The parts of a sequence tag; this can never change [default: 64]
    #[arg(long, value_name = "N")]
    sections: Option<i64>,
    /// A template for its numbers, such as 'ORD-{date:%Y%m%d}-{id:06}'; this can never change
    #[arg(long, value_name = "TEMPLATE", allow_hyphen_values = true)]
    format: Option<String>,
    /// Start the counter again in each period; this can never change
    #[arg(long, value_parser = ["day", "month", "year"], ignore_case = true)]
    reset: Option<String>,
    /// The IANA zone of its dates and periods; this can never change [default: UTC]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// With --reset year, the day on which a year begins, such as 04-01; this can never change
    #[arg(long, value_name = "MM-DD")]
    year_starts: Option<String>,
    /// Store each number of a sequence before it is answered, so that none is missing; this can never change
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    exact: Option<bool>,
    /// Give numbers of exactly 6 to 18 digits that look random; this can never change
    #[arg(long, value_name = "DIGITS")]
    scramble: Option<i64>,
}

#[derive(clap::Args, Serialize)]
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
    /// The smallest reservation [default: 1000, or less among few numbers; 10000 for a sequence]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    step: Option<i64>,
    /// The largest reservation that demand may lead to
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max_step: Option<i64>,
    /// The most IDs that one request may take
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max_count: Option<i64>,
    /// Fill its buffer when a node starts
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    warm: Option<bool>,
    /// Serve snowflakes of this layout while the buffer is empty and the store is down
    #[arg(long, value_name = "LAYOUT")]
    fallback: Option<String>,
}

/// The flags that were given.
pub(super) fn given(flags: &impl Serialize) -> Edit {
    let Value::Object(mut fields) = serde_json::json!(flags) else {
        unreachable!("a struct is a JSON object");
    };
    fields.retain(|_, value| !value.is_null());
    Edit(fields)
}

impl TagCommand {
    /// Returns `false` if `tag apply --check` has found a difference.
    pub async fn run(self, config: Config) -> Result<bool> {
        let Self { server, tag } = self;
        let if_missing = match tag {
            Tag::Apply(apply) => return apply.run(config, &server).await,
            Tag::Preview(preview) => return preview.run(config, &server).await.map(|()| true),
            Tag::Add { .. } => IfMissing::Create,
            _ => IfMissing::Refuse,
        };
        let run = async |backend: &Backend<'_>| tag.on(backend).await;
        server
            .with_backend(config, if_missing, run)
            .await
            .map(|()| true)
    }
}

impl Tag {
    async fn on(self, backend: &Backend<'_>) -> Result<()> {
        let (tag, done, change) = match self {
            Self::List { toml: true, .. } => return apply::export(&backend.definitions().await?),
            Self::List { retired, json, .. } => return list(backend, retired, json).await,
            Self::Apply(_) | Self::Preview(_) => unreachable!("these open the store themselves"),
            Self::Show(tag) => return tag.print(&backend.show(&tag.name).await?),
            Self::History(history) => return history.run(backend).await,
            Self::Parse(parse) => return parse.run(backend).await,
            Self::Add { tag, fixed, fields } => {
                let mut edit = given(&fixed);
                edit.0.extend(given(&fields).0);
                edit.0.insert("name".into(), tag.name.clone().into());
                return tag.report(backend, "registered", &backend.create(edit).await?);
            }
            Self::Set { tag, fields, unset } => {
                let unset = unset
                    .iter()
                    .map(|field| (field.replace('-', "_"), Value::Null));
                let mut edit = given(&fields);
                edit.0.extend(unset);
                (tag, "changed", Change::Patch(edit))
            }
            Self::Advance { tag, id, to } => {
                let to = id.or(to).unwrap_or_default();
                (tag, "advanced", Change::Advance(to))
            }
            Self::Retire(tag) => (tag, "retired", Change::Retire),
        };
        tag.report(backend, done, &backend.change(&tag.name, change).await?)
    }
}

impl Named {
    fn report(&self, backend: &Backend<'_>, done: &str, tag: &Revised) -> Result<()> {
        backend.say_changed(format_args!("{done} {}", text::quoted(&self.name)));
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
        let forecast = view.forecast.as_ref();
        let digits = view.scramble.map(|scramble| scramble.digits);
        let fields = [
            ("name", Some(view.name.clone())),
            ("mode", Some(view.mode.clone())),
            ("description", Some(view.description.clone())),
            ("counter", view.counter.clone()),
            ("start", view.start.clone()),
            ("limit", view.limit.clone()),
            ("step", number(view.step)),
            ("max_step", number(view.max_step)),
            ("max_count", number(view.max_count)),
            ("warm", Some(view.warm.to_string())),
            ("layout", view.layout.clone()),
            ("fallback", view.fallback.clone()),
            ("sections", number(view.sections)),
            ("format", view.format.clone()),
            ("reset", view.reset.clone()),
            ("timezone", view.timezone.clone()),
            ("year_starts", view.year_starts.clone()),
            ("exact", view.exact.then(|| "true".into())),
            ("period", view.period.clone()),
            ("scramble", digits.map(|digits| format!("{digits} digits"))),
            ("ids_left", forecast.map(|it| it.ids_left.clone())),
            ("runs_out", forecast.and_then(|it| it.runs_out.clone())),
            ("retired", view.retired.then(|| "true".into())),
        ];
        let rows = fields
            .into_iter()
            .filter_map(|(name, value)| Some([name.into(), value?]));
        output::table(["FIELD", "VALUE"], rows)
    }
}

async fn list(backend: &Backend<'_>, retired: bool, json: bool) -> Result<()> {
    let tags = backend.all_tags(retired).await?;
    if json {
        #[derive(Serialize)]
        struct Listing {
            tags: Vec<View>,
        }
        return output::json(&Listing { tags });
    }
    let row = |tag: View| {
        let mode = if tag.retired {
            format!("{} (retired)", tag.mode)
        } else if tag.exact {
            format!("{} (exact)", tag.mode)
        } else {
            tag.mode
        };
        let counter = tag.counter.unwrap_or_default();
        let step = tag.step.map(|step| step.to_string()).unwrap_or_default();
        let layout = tag.layout.unwrap_or_default();
        [tag.name, mode, counter, step, layout, tag.description]
    };
    if tags.iter().all(|tag| tag.forecast.is_none()) {
        let header = ["NAME", "MODE", "COUNTER", "STEP", "LAYOUT", "DESCRIPTION"];
        return output::table(header, tags.into_iter().map(row));
    }
    let with_forecast = |mut tag: View| {
        let [used, left, end] = tag.forecast.take().map(forecast_cells).unwrap_or_default();
        let [name, mode, counter, step, layout, description] = row(tag);
        [
            name,
            mode,
            counter,
            step,
            layout,
            description,
            used,
            left,
            end,
        ]
    };
    let header = [
        "NAME",
        "MODE",
        "COUNTER",
        "STEP",
        "LAYOUT",
        "DESCRIPTION",
        "USED",
        "LEFT",
        "RUNS_OUT",
    ];
    output::table(header, tags.into_iter().map(with_forecast))
}

fn forecast_cells(forecast: Forecast) -> [String; 3] {
    let time = forecast.runs_out.as_deref().unwrap_or_default();
    let day = time.split('T').next().unwrap_or_default().into();
    [format!("{}%", forecast.percent()), forecast.ids_left, day]
}
