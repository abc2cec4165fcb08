//! A tag as a user describes it.

use serde_json::{Map, Value, json};

use super::stored::{MAX_LIMIT, Mode};
use crate::number::{Reset, Style};
use crate::{ErrorKind, Result, value};

/// The fields that a user may set.
pub(crate) const FIELDS: [&str; 18] = [
    "name",
    "mode",
    "description",
    "start",
    "limit",
    "step",
    "max_step",
    "max_count",
    "warm",
    "layout",
    "fallback",
    "sections",
    "format",
    "reset",
    "timezone",
    "scramble",
    "year_starts",
    "exact",
];
/// Fields that only a shown tag has. An edit ignores them, so that a shown tag can be sent back.
pub(crate) const READ_ONLY: [&str; 4] = ["counter", "forecast", "period", "retired"];

/// A tag to register with [`Mint::ensure_tag`](crate::Mint::ensure_tag). What is not set has its
/// default.
///
/// ```
/// let invoices = idmint::TagSpec::segment("invoice").start(10_000).step(100);
/// let events = idmint::TagSpec::snowflake("event").layout("js-safe");
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TagSpec {
    pub(crate) name: String,
    pub(crate) mode: Mode,
    pub(crate) description: String,
    pub(crate) start: Option<i64>,
    pub(crate) limit: Option<i64>,
    pub(crate) step: Option<i64>,
    pub(crate) max_step: Option<i64>,
    pub(crate) max_count: Option<i64>,
    pub(crate) warm: bool,
    pub(crate) layout: Option<String>,
    pub(crate) fallback: Option<String>,
    pub(crate) sections: Option<i64>,
    pub(crate) exact: bool,
    pub(crate) style: Style,
}

impl TagSpec {
    /// A tag whose IDs count up from ranges reserved in the store.
    pub fn segment(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// A tag whose IDs carry the time.
    pub fn snowflake(name: impl Into<String>) -> Self {
        Self {
            mode: Mode::Snowflake,
            ..Self::segment(name)
        }
    }

    /// A tag with a strictly rising counter for each key. Only servers issue from it.
    pub fn sequence(name: impl Into<String>) -> Self {
        Self {
            mode: Mode::Sequence,
            ..Self::segment(name)
        }
    }

    /// Into how many parts the keys of a sequence tag are divided among nodes. The default is 64.
    #[must_use]
    pub fn sections(mut self, sections: i64) -> Self {
        self.sections = Some(sections);
        self
    }

    /// Makes a sequence tag store each number before it answers, so that its keys rise by exactly 1.
    #[must_use]
    pub fn exact(mut self, exact: bool) -> Self {
        self.exact = exact;
        self
    }

    /// Up to 256 characters, for people.
    #[must_use]
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.description = description.into();
        self
    }

    /// The first ID of a segment or sequence tag. The default is 1.
    #[must_use]
    pub fn start(mut self, start: i64) -> Self {
        self.start = Some(start);
        self
    }

    /// The largest ID of a segment or sequence tag. The default is 2^63 − 2.
    #[must_use]
    pub fn limit(mut self, limit: i64) -> Self {
        self.limit = Some(limit);
        self
    }

    /// The smallest reservation. The default is 1,000, and for a sequence tag 10,000.
    #[must_use]
    pub fn step(mut self, step: i64) -> Self {
        self.step = Some(step);
        self
    }

    /// The largest reservation to which demand may raise the step.
    #[must_use]
    pub fn max_step(mut self, max_step: i64) -> Self {
        self.max_step = Some(max_step);
        self
    }

    /// The most IDs that one call may take. A larger batch is refused, and a larger range is cut.
    #[must_use]
    pub fn max_count(mut self, max_count: i64) -> Self {
        self.max_count = Some(max_count);
        self
    }

    /// Whether nodes fill this tag's buffer at start-up instead of at first use.
    #[must_use]
    pub fn warm(mut self, warm: bool) -> Self {
        self.warm = warm;
        self
    }

    /// The layout of a snowflake tag. The default is `twitter`.
    #[must_use]
    pub fn layout(mut self, layout: impl Into<String>) -> Self {
        self.layout = Some(layout.into());
        self
    }

    /// The layout whose IDs a segment tag serves while its buffer is empty and the store is down.
    #[must_use]
    pub fn fallback(mut self, layout: impl Into<String>) -> Self {
        self.fallback = Some(layout.into());
        self
    }

    /// A template for the tag's numbers, such as `ORD-{date:%Y%m%d}-{id:06}`. Take them with
    /// [`Mint::next_text`](crate::Mint::next_text).
    #[must_use]
    pub fn format(mut self, format: impl Into<String>) -> Self {
        self.style.format = Some(format.into());
        self
    }

    /// Starts the counter of a segment tag or an exact sequence again in each period,
    /// which its format must show.
    #[must_use]
    pub fn reset(mut self, reset: Reset) -> Self {
        self.style.reset = Some(reset);
        self
    }

    /// The IANA name of the time zone of the tag's dates and periods. The default is `UTC`.
    #[must_use]
    pub fn timezone(mut self, timezone: impl Into<String>) -> Self {
        self.style.timezone = Some(timezone.into());
        self
    }

    /// The month and the day on which a year begins, such as `04-01`, for a tag that resets each year.
    #[must_use]
    pub fn year_starts(mut self, month_and_day: impl Into<String>) -> Self {
        self.style.year_starts = Some(month_and_day.into());
        self
    }

    /// Makes a segment tag's numbers look random, with exactly this many digits, from 6 to 18.
    #[must_use]
    pub fn scramble(mut self, digits: u32) -> Self {
        self.style.digits = Some(digits);
        self
    }

    /// The fields that are not at their defaults, as [`Self::set`] reads them.
    pub(crate) fn fields(&self) -> impl Iterator<Item = (&'static str, Value)> {
        let values: [Value; FIELDS.len()] = [
            json!(self.name),
            json!((self.mode != Mode::Segment).then_some(self.mode.name())),
            json!(Some(&self.description).filter(|text| !text.is_empty())),
            json!(self.start),
            json!(self.limit),
            json!(self.step),
            json!(self.max_step),
            json!(self.max_count),
            json!(self.warm.then_some(true)),
            json!(self.layout),
            json!(self.fallback),
            json!(self.sections),
            json!(self.style.format),
            json!(self.style.reset),
            json!(self.style.timezone),
            json!(self.style.digits),
            json!(self.style.year_starts),
            json!(self.exact.then_some(true)),
        ];
        FIELDS
            .into_iter()
            .zip(values)
            .filter(|(_, value)| !value.is_null())
    }

    /// Sets one field as written in JSON or TOML. Null gives it its default.
    pub(crate) fn set(&mut self, field: &str, given: &Value) -> Result<(), String> {
        let given = Some(given).filter(|value| !value.is_null());
        let id = || given.map(|v| value::integer(v, 1..=MAX_LIMIT)).transpose();
        let text = || {
            given
                .map(|v| value::string(v).map(String::from))
                .transpose()
        };
        let done = match field {
            "name" => text().map(|name| self.name = name.unwrap_or_default()),
            "mode" => given
                .map_or(Ok(Mode::Segment), |v| value::choice(v, &Mode::NAMES))
                .map(|mode| self.mode = mode),
            "description" => text().map(|text| self.description = text.unwrap_or_default()),
            "start" => id().map(|start| self.start = start),
            "limit" => id().map(|limit| self.limit = limit),
            "step" => id().map(|step| self.step = step),
            "max_step" => id().map(|max_step| self.max_step = max_step),
            "max_count" => id().map(|max_count| self.max_count = max_count),
            "warm" => given
                .map_or(Ok(false), value::boolean)
                .map(|w| self.warm = w),
            "layout" => text().map(|layout| self.layout = layout),
            "fallback" => text().map(|layout| self.fallback = layout),
            "sections" => id().map(|sections| self.sections = sections),
            "format" => text().map(|format| self.style.format = format),
            "reset" => given
                .map(|v| value::choice(v, &Reset::NAMES))
                .transpose()
                .map(|reset| self.style.reset = reset),
            "timezone" => text().map(|zone| self.style.timezone = zone),
            "year_starts" => text().map(|day| self.style.year_starts = day),
            "exact" => given
                .map_or(Ok(false), value::boolean)
                .map(|exact| self.exact = exact),
            "scramble" => given
                .map(digits)
                .transpose()
                .map(|digits| self.style.digits = digits),
            _ => return Err(value::unknown_key("field", field, &FIELDS)),
        };
        done.map_err(|fault| format!("{field} {fault}"))
    }
}

/// Reads the field `scramble`, which is `{"digits": 10}` or the number alone.
fn digits(scramble: &Value) -> Result<u32, String> {
    let only_field = scramble.as_object().filter(|fields| fields.len() == 1);
    let digits = only_field
        .and_then(|fields| fields.get("digits"))
        .unwrap_or(scramble);
    let digits = value::integer(digits, 6..=18).map(|digits| digits as u32);
    digits.map_err(|_| r#"must be {"digits": N}, with N from 6 to 18"#.into())
}

/// Some of a tag's fields, to set on top of the others.
#[derive(Debug, Clone, Default)]
pub(crate) struct Edit(pub Map<String, Value>);

impl Edit {
    /// Every field of `spec` that is not at its default.
    pub fn of(spec: &TagSpec) -> Self {
        Self(
            spec.fields()
                .map(|(field, value)| (field.into(), value))
                .collect(),
        )
    }

    pub fn applied_to(&self, mut spec: TagSpec) -> Result<TagSpec> {
        for (field, value) in &self.0 {
            if !READ_ONLY.contains(&field.as_str()) {
                let set = spec.set(field, value);
                set.map_err(|fault| ErrorKind::BadRequest.with(fault))?;
            }
        }
        Ok(spec)
    }
}
