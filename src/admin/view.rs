//! A tag as the admin API and the commands show it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Forecast;
use crate::counter;
use crate::store::{Store, StoreResult, TagRow};
use crate::tag::{Definition, Mode, RevisedRows, TagSpec};
use crate::text::quoted;
use crate::{ErrorKind, Result};

/// Fields that do not apply to the tag's mode are null, and those of business numbers are left
/// out unless they are set. IDs are strings.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema), schema(as = Tag))]
pub(crate) struct View {
    pub name: String,
    pub mode: String,
    pub description: String,
    pub start: Option<String>,
    pub limit: Option<String>,
    pub step: Option<i64>,
    pub max_step: Option<i64>,
    pub warm: bool,
    pub layout: Option<String>,
    pub fallback: Option<String>,
    pub sections: Option<i64>,
    /// The first ID that has not been reserved.
    pub counter: Option<String>,
    pub retired: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_count: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reset: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scramble: Option<Scrambled>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub year_starts: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
    /// The present period, which `counter` is that of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub period: Option<String>,
    /// Left out for a tag that has no limit within reach, and in the answer to a change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forecast: Option<Forecast>,
    /// The fields that would register it as it is.
    #[serde(skip)]
    pub spec: TagSpec,
    /// `None` for a tag of a later release.
    #[serde(skip)]
    pub definition: Option<Definition>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub(crate) struct Scrambled {
    pub digits: u32,
}

impl View {
    /// `None` if there is no such tag. A tag of a later release shows what this one can read.
    pub fn of(row: &TagRow) -> Option<Self> {
        let Ok(definition) = Definition::existing(row) else {
            return row.companion.as_ref().map(|companion| Self {
                name: row.name.clone(),
                mode: companion.mode.clone(),
                description: companion.description.clone(),
                retired: companion.retired,
                ..Self::default()
            });
        };
        Some(Self::defined(row, &definition?))
    }

    /// A tag with periods shows no counter yet. [`views`] reads that too.
    pub fn defined(row: &TagRow, definition: &Definition) -> Self {
        let spec = definition.spec(row);
        let options = &definition.options;
        let counts = definition.mode != Mode::Snowflake;
        let id = |id: i64| counts.then(|| id.to_string());
        Self {
            spec: spec.clone(),
            name: spec.name,
            mode: spec.mode.name().into(),
            description: spec.description,
            start: id(options.start()),
            limit: id(options.limit()),
            step: spec.step,
            max_step: spec.step.map(|step| options.max_step(step)),
            warm: spec.warm,
            layout: spec.layout,
            fallback: spec.fallback,
            sections: spec.sections,
            counter: counter::value_in(row, definition).map(|next| next.to_string()),
            retired: definition.retired,
            format: spec.style.format,
            reset: spec.style.reset.map(|reset| reset.name().into()),
            timezone: spec.style.timezone,
            scramble: spec.style.digits.map(|digits| Scrambled { digits }),
            year_starts: spec.style.year_starts,
            exact: spec.exact,
            max_count: spec.max_count,
            period: None,
            forecast: None,
            definition: Some(definition.clone()),
        }
    }

    /// Describes each field that `wanted` sets, and that this tag has otherwise.
    pub fn differences_from(&self, wanted: &TagSpec) -> Vec<String> {
        let own = serde_json::json!(self);
        let stored: BTreeMap<_, _> = self.spec.fields().collect();
        let is_as_wanted = |field: &str, value: &Value| match field {
            // A counter that has passed the start has done what that asks for.
            "start" if self.counter_value() >= value.as_i64() => true,
            _ => stored.get(field) == Some(value) || own[field] == *value,
        };
        let fields = wanted
            .fields()
            .filter(|(field, value)| !is_as_wanted(field, value));
        let describe = |(field, value): (&str, Value)| match (field, &self.counter) {
            ("start", Some(counter)) => {
                format!("start is {value} there, but the tag stands at {counter}")
            }
            _ => format!("{field} is {value} there, and {} in the store", own[field]),
        };
        fields.map(describe).collect()
    }

    /// The fields that would register it as it is. It fails for a tag of a later release.
    pub fn known_spec(&self) -> Result<&TagSpec> {
        let unknown = || {
            let name = quoted(&self.name);
            ErrorKind::TagInvalid.with(format!(
                "{name} is a tag of a later release; upgrade idmint"
            ))
        };
        self.definition
            .as_ref()
            .map(|_| &self.spec)
            .ok_or_else(unknown)
    }

    /// The same tag once it has been retired.
    pub fn as_retired(&self) -> Self {
        Self {
            retired: true,
            forecast: None,
            ..self.clone()
        }
    }

    /// The counter, as a number.
    pub fn counter_value(&self) -> Option<i64> {
        self.counter.as_ref()?.parse().ok()
    }
}

/// Those of `rows` that are tags, as they are shown.
pub(crate) async fn views(
    store: &dyn Store,
    rows: &[TagRow],
    now_ms: i64,
) -> StoreResult<Vec<View>> {
    let mut views: Vec<_> = rows.iter().filter_map(View::of).collect();
    show_periods(store, views.iter_mut().collect(), now_ms).await?;
    Ok(views)
}

/// Gives each tag that has periods the counter of the present one.
pub(super) async fn show_periods(
    store: &dyn Store,
    mut views: Vec<&mut View>,
    now_ms: i64,
) -> StoreResult<()> {
    views.retain(|view| view.definition.is_some());
    let tags = views
        .iter()
        .filter_map(|view| Some((view.name.as_str(), view.definition.as_ref()?)));
    let tags: Vec<_> = tags.collect();
    let values = counter::present_values(store, &tags, now_ms).await?;
    for (view, value) in views.into_iter().zip(values) {
        if let Some((period, next)) = value {
            view.period = view.spec.style.reset.map(|reset| reset.show(period));
            view.counter = Some(next.to_string());
        }
    }
    Ok(())
}

/// A tag before and after a call that may have changed it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub(crate) struct Revised {
    /// Null if the call made the tag.
    pub old: Option<View>,
    pub new: View,
    /// What no later change can undo.
    pub irreversible: Vec<String>,
}

impl From<RevisedRows> for Revised {
    fn from(rows: RevisedRows) -> Self {
        let old = rows.old.as_ref().and_then(View::of);
        let new = View::of(&rows.new).unwrap_or_default();
        Self {
            irreversible: irreversible(old.as_ref(), &new),
            old,
            new,
        }
    }
}

fn irreversible(old: Option<&View>, new: &View) -> Vec<String> {
    let Some(tag) = &new.definition else {
        return Vec::new();
    };
    let before = old.and_then(|old| old.definition.as_ref());
    let mut effects = Vec::new();
    if tag.floor > before.map_or(1, |before| before.floor.max(1)) {
        effects.push(format!("IDs below {} are skipped for good", tag.floor));
    }
    if let Some(fallback) = &tag.options.fallback_bound
        && before.is_none_or(|before| before.options.fallback_bound.is_none())
    {
        effects.push(format!(
            "its own IDs must stay below those of {}, and no other layout can be its fallback",
            fallback.layout
        ));
    }
    if old.is_none() && !tag.has_leaf() {
        effects.push("its mode and the look of its IDs are fixed".into());
    }
    if old.is_none() && tag.options.exact {
        effects.push("releases without exact sequences can no longer use the store".into());
    }
    effects
}

impl Revised {
    /// Whether the call made the tag, or revived it.
    pub fn is_created(&self) -> bool {
        !self.new.retired && self.old.as_ref().is_none_or(|old| old.retired)
    }

    /// The fields that differ, as they were and as they are.
    pub fn differences(&self) -> (Map<String, Value>, Map<String, Value>) {
        let old = serde_json::json!(self.old);
        let new = serde_json::json!(self.new);
        let apart = |these: &Value, others: &Value| {
            let mut fields = these.as_object().cloned().unwrap_or_default();
            fields.retain(|field, value| others[field] != *value && field != "forecast");
            fields
        };
        let (old, mut new) = (apart(&old, &new), apart(&new, &old));
        // A field that is left out at its default.
        for field in old.keys() {
            new.entry(field).or_insert(Value::Null);
        }
        (old, new)
    }
}
