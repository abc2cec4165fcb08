//! A tag as the admin API and the commands show it.

use serde::Serialize;

use super::stored::{Definition, Mode};
use crate::store::TagRow;

/// Fields that do not apply to the tag's mode are null. IDs are strings.
#[derive(Debug, Clone, Default, Serialize)]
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

    pub fn defined(row: &TagRow, definition: &Definition) -> Self {
        let (spec, options) = (definition.spec(row), &definition.options);
        let counts = definition.mode != Mode::Snowflake;
        let id = |id: i64| counts.then(|| id.to_string());
        Self {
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
            counter: id(row.counter()),
            retired: definition.retired,
        }
    }
}
