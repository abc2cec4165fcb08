//! What a tag's history says of a change. No I/O.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::stored::{Definition, Mode};
use crate::store::{Entry, TagRow};

type Fields = Map<String, Value>;

/// Who changes a tag, and when.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Author<'a> {
    pub actor: &'a str,
    pub now_ms: i64,
}

impl Author<'_> {
    /// An entry with these values.
    pub fn entry(self, action: &str, old: &Value, new: &Value) -> Entry {
        Entry {
            at_us: self.now_ms * 1_000 + fastrand::i64(0..1_000),
            actor: self.actor.into(),
            action: action.into(),
            old: old.to_string(),
            new: new.to_string(),
        }
    }

    /// The entry for the change from `old`, which is `None` for a new tag, to `new`. It also returns
    /// whether any field differs.
    pub(super) fn describe(self, old: Option<&TagRow>, new: &TagRow) -> (Entry, bool) {
        let registration = |fields| (self.entry("register", &Value::Null, &json!(fields)), true);
        let after = fields(new);
        let Some(old) = old else {
            return registration(after);
        };
        let before = fields(old);
        let mut names: BTreeSet<_> = before.keys().chain(after.keys()).cloned().collect();
        names.retain(|name| before.get(name) != after.get(name));
        // A registration that was cut short has left its rows, at revision 0, and no entry.
        if names.is_empty() && old.revision() == 0 {
            return registration(after);
        }
        let is_counter = |name: &String| matches!(&**name, "counter" | "advanced_to");
        let action = match (names.contains("retired"), after["retired"] == true) {
            (true, true) => "retire",
            (true, false) => "revive",
            _ if names.iter().all(is_counter) => "advance",
            _ => "change",
        };
        let part = |of: &Fields| {
            let value = |name: &String| (name.clone(), of.get(name).cloned().unwrap_or_default());
            Value::Object(names.iter().map(value).collect())
        };
        (
            self.entry(action, &part(&before), &part(&after)),
            !names.is_empty(),
        )
    }
}

/// The fields that are not at their defaults, and the counter. IDs are strings.
fn fields(row: &TagRow) -> Fields {
    let is_retired = row.companion.as_ref().is_some_and(|row| row.retired);
    let mut fields = Fields::from_iter([("retired".into(), is_retired.into())]);
    let Ok(tag) = Definition::of(&row.name, row.companion.as_ref()) else {
        return fields;
    };
    for (name, value) in tag.spec(row).fields() {
        let is_id = matches!(name, "start" | "limit");
        fields.insert(
            name.into(),
            if is_id {
                value.to_string().into()
            } else {
                value
            },
        );
    }
    fields.remove("name");
    fields.insert("mode".into(), tag.mode.name().into());
    if let Some(reset) = tag.options.reset {
        let advances = tag.options.advanced.iter();
        let advances = advances.map(|(&period, to)| (reset.show(period), to.to_string().into()));
        let advances = Some(advances.collect::<Fields>()).filter(|map| !map.is_empty());
        fields.extend(advances.map(|map| ("advanced_to".into(), map.into())));
    } else if tag.mode != Mode::Snowflake {
        fields.insert("counter".into(), row.counter().to_string().into());
        if tag.floor > tag.options.start() {
            fields.insert("advanced_to".into(), tag.floor.to_string().into());
        }
    }
    fields
}
