//! The shapes of what the handlers read or write by hand. Only the OpenAPI document uses them.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use utoipa::openapi::{Ref, RefOr, Response};
use utoipa::{IntoParams, IntoResponses, ToSchema};

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "only its schema is used")]
pub(super) struct TagPath {
    /// Matched exactly.
    #[param(min_length = 1, max_length = 128, example = "order")]
    tag: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "only its schema is used")]
pub(super) struct IdPath {
    #[param(pattern = "^[0-9]{1,20}$", example = "1256557484213448722")]
    id: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "only its schema is used")]
pub(super) struct Count {
    /// Asks for a list of exactly this many, up to the setting `max_batch`.
    #[param(minimum = 1)]
    count: Option<u64>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "only its schema is used")]
pub(super) struct Layout {
    /// A built-in layout, or one from the settings.
    #[param(default = "twitter")]
    layout: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "only its schema is used")]
pub(super) struct KeyQuery {
    /// Empty for a tag whose format shows no key.
    #[param(max_length = 256)]
    key: String,
    /// Any day of the period. The default is today.
    #[param(format = Date)]
    date: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "only its schema is used")]
pub(super) struct ExactQuery {
    /// For an exact sequence whose numbers show a date: the document's date.
    #[param(format = Date)]
    date: Option<String>,
    /// For an exact sequence: refuse, and consume nothing, if its numbers are text.
    integers: Option<bool>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "only its schema is used")]
pub(super) struct ExactHeader {
    /// For an exact sequence: a request that is repeated under this key gets the same answer.
    #[param(
        rename = "Idempotency-Key",
        min_length = 1,
        max_length = 200,
        nullable = false
    )]
    key: Option<String>,
}

/// The answer of a route that gives one ID or a batch.
pub(super) struct Ids;

impl IntoResponses for Ids {
    fn responses() -> BTreeMap<String, RefOr<Response>> {
        BTreeMap::from([("200".into(), Ref::from_response_name("Ids").into())])
    }
}

pub(super) fn ids_response() -> Value {
    let one =
        json!({"type": "object", "required": ["id"], "properties": {"id": {"type": "string"}}});
    json!({
        "description": "One ID or, with a count, a list: as lines, or as JSON if `Accept` prefers it",
        "content": {
            "text/plain": {"schema": {"type": "string"}},
            "application/json": {"schema": {"oneOf": [one, {"$ref": "#/components/schemas/ManyIds"}]}},
        },
    })
}

/// Defines an empty type for each name, and keeps its schema as JSON. Converting that JSON to
/// utoipa's own schema types would make the binary much larger.
macro_rules! schemas {
    ($($name:ident = $json:expr;)*) => {
        $(
            #[derive(ToSchema)]
            pub(super) struct $name;
        )*

        pub(super) fn schemas() -> impl IntoIterator<Item = (&'static str, Value)> {
            [$((stringify!($name), $json)),*]
        }
    };
}

schemas! {
    ManyIds = json!({"type": "object", "required": ["ids"], "properties": {"ids": {"type": "array", "items": {"type": "string"}}}});
    Keys = object(&["keys"], json!({"keys": {
        "type": "array",
        "minItems": 1,
        "maxItems": 1_000,
        "items": {"type": ["string", "integer"], "format": "int64", "minLength": 1, "maxLength": 256},
    }}));
    BatchSize = whole(&["integer", "string"], "From 1 to the setting `max_batch`");
    Advance = object(&["to"], json!({"to": whole(&["integer", "string"], "The least ID from now on")}));
    NewTag = object(&["name"], tag_fields());
    Definitions = object(&["tags"], json!({
        "tags": {"type": "array", "items": object(&["name"], tag_fields())},
        "next": {"type": ["string", "null"], "readOnly": true},
    }));
    TagFields = object(&[], tag_fields());
}

fn object(required: &[&str], properties: Value) -> Value {
    json!({"type": "object", "required": required, "properties": properties, "additionalProperties": false})
}

/// A whole number from 1, or its digits as a string.
fn whole(types: &[&str], description: &str) -> Value {
    json!({"type": types, "minimum": 1, "maximum": i64::MAX - 1, "pattern": "^[1-9][0-9]{0,18}$", "description": description})
}

fn tag_fields() -> Value {
    let number = |description| whole(&["integer", "string", "null"], description);
    let text = |description: &str| json!({"type": ["string", "null"], "description": description});
    let ignored = json!({"description": "Ignored, so that a shown tag can be sent back", "type": ["string", "boolean", "integer", "number", "object", "null"]});
    json!({
        "name": {"type": "string", "minLength": 1, "maxLength": 128},
        "mode": {"type": ["string", "null"], "enum": ["segment", "snowflake", "sequence", null]},
        "description": {"type": ["string", "null"], "maxLength": 256},
        "start": number("The first ID"),
        "limit": number("The largest ID"),
        "step": number("The smallest reservation"),
        "max_step": number("The largest reservation that demand leads to"),
        "max_count": number("The most IDs that one request may take"),
        "warm": {"type": ["boolean", "null"], "description": "Fill its buffer at start-up"},
        "layout": text("The layout of a snowflake tag"),
        "fallback": text("The layout that stands in for a segment tag during an outage"),
        "sections": number("The parts of a sequence tag"),
        "format": {"type": ["string", "null"], "maxLength": 128, "examples": ["ORD-{date:%Y%m%d}-{id:06}"]},
        "reset": {"type": ["string", "null"], "enum": ["day", "month", "year", null]},
        "timezone": text("The IANA name of the zone of its dates"),
        "scramble": {
            "type": ["object", "integer", "null"],
            "minimum": 6,
            "maximum": 18,
            "required": ["digits"],
            "properties": {"digits": {"type": "integer", "minimum": 6, "maximum": 18}},
            "additionalProperties": false,
        },
        "year_starts": {"type": ["string", "null"], "description": "The day on which a year begins", "examples": ["04-01"]},
        "exact": {"type": ["boolean", "null"], "description": "Store each number of a sequence before it is answered"},
        "period": ignored,
        "counter": ignored,
        "forecast": ignored,
        "retired": ignored,
    })
}

#[cfg(test)]
mod tests {
    use crate::tag::{FIELDS, READ_ONLY};

    #[test]
    fn the_documented_fields_of_a_tag_are_those_that_are_read() {
        let mut read = [&FIELDS[..], &READ_ONLY].concat();
        read.sort_unstable();
        assert!(super::tag_fields().as_object().unwrap().keys().eq(read));
    }
}
