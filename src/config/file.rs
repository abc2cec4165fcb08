//! Settings from a TOML file. An error gives the line's number but not its text, which may hold a
//! secret.

use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::keys::{KEYS, check_twins};
use super::lanes::LaneSpec;
use super::{Config, TokenSpec, bad_config};
use crate::snowflake::LayoutSpec;
use crate::tag::FIELDS;
use crate::{Result, TagSpec, text};

/// A byte offset in the file, and what is wrong there.
type Fault = (usize, String);

impl Config {
    /// Applies the settings in `toml`. Errors call that text `source`.
    pub(crate) fn with_toml(mut self, source: &str, toml: &str) -> Result<Self> {
        read_toml(source, toml, |table| self.read_table(table)).map_err(bad_config)?;
        Ok(self)
    }

    fn read_table(&mut self, table: &DeTable<'_>) -> Result<(), Fault> {
        for (key, value) in table {
            let at = key.span().start;
            match (&**key.get_ref(), value.get_ref()) {
                ("tags", DeValue::Array(tags)) => self.read_tags(tags)?,
                ("lanes", DeValue::Array(lanes)) => self.read_lanes(lanes)?,
                ("layouts", DeValue::Table(layouts)) => self.read_layouts(layouts)?,
                ("tokens", DeValue::Array(tokens)) => read_tokens(tokens, &mut self.server.tokens)?,
                ("tokens", _) => return Err((at, "write each token under [[tokens]]".into())),
                ("lanes", _) => return Err((at, "write each lane under [[lanes]]".into())),
                ("tags", _) => return Err((at, "write each tag under [[tags]]".into())),
                ("layouts", _) => {
                    return Err((at, "write each layout under [layouts.NAME]".into()));
                }
                (name, value) => {
                    self.set_key(name, &plain(value))
                        .map_err(|fault| (at, fault))?;
                    let keys = table.keys().map(|key| &**key.get_ref());
                    let related: Vec<_> = keys.filter(|key| key.starts_with(name)).collect();
                    check_twins(&related).map_err(|fault| (at, fault))?;
                }
            }
        }
        Ok(())
    }

    fn read_lanes(&mut self, tables: &[Spanned<DeValue<'_>>]) -> Result<(), Fault> {
        for table in tables {
            let mut spec = LaneSpec::default();
            read_section(table, "[[lanes]]", &LaneSpec::KEYS, |k, v| spec.set(k, v))?;
            self.lanes.push(spec);
        }
        Ok(())
    }

    fn read_layouts(&mut self, tables: &DeTable<'_>) -> Result<(), Fault> {
        for (name, table) in tables {
            let mut spec = LayoutSpec::default();
            let set = |key: &str, value: &Value| spec.set(key, value);
            read_section(table, "[layouts.NAME]", &LayoutSpec::KEYS, set)?;
            self.layouts.insert(name.get_ref().to_string(), spec);
        }
        Ok(())
    }

    fn read_tags(&mut self, tables: &[Spanned<DeValue<'_>>]) -> Result<(), Fault> {
        let mut names = std::collections::HashSet::new();
        for table in tables {
            let at = table.span().start;
            let mut spec = TagSpec::default();
            read_section(table, "[[tags]]", &FIELDS, |k, v| spec.set(k, v))?;
            spec.check_new().map_err(|fault| (at, fault))?;
            if !names.insert(spec.name.clone()) {
                let name = text::quoted(&spec.name);
                return Err((at, format!("the tag {name} is here twice")));
            }
            self.tags.push(spec);
        }
        Ok(())
    }
}

impl TokenSpec {
    /// Adds the entries of a `tokens_file` to `tokens`. Errors call its text `source`.
    pub(crate) fn read_all(source: &str, toml: &str, tokens: &mut Vec<Self>) -> Result<(), String> {
        read_toml(source, toml, |table| {
            table
                .iter()
                .try_for_each(|(key, value)| match (&**key.get_ref(), value.get_ref()) {
                    ("tokens", DeValue::Array(tables)) => read_tokens(tables, tokens),
                    _ => Err((key.span().start, "this file takes only [[tokens]]".into())),
                })
        })
    }
}

fn read_toml(
    source: &str,
    toml: &str,
    read: impl FnOnce(&DeTable<'_>) -> Result<(), Fault>,
) -> Result<(), String> {
    let syntax = |error: toml::de::Error| {
        let offset = error.span().map_or(0, |span| span.start);
        (offset, format!("not valid TOML: {}", error.message()))
    };
    let table = DeTable::parse(toml).map_err(syntax);
    table
        .and_then(|table| read(table.get_ref()))
        .map_err(|(offset, fault)| {
            let line = toml.bytes().take(offset).filter(|&b| b == b'\n').count() + 1;
            format!("{source}, line {line}: {fault}")
        })
}

fn read_tokens(tables: &[Spanned<DeValue<'_>>], tokens: &mut Vec<TokenSpec>) -> Result<(), Fault> {
    for table in tables {
        let mut spec = TokenSpec::default();
        read_section(table, "[[tokens]]", &TokenSpec::KEYS, |k, v| spec.set(k, v))?;
        spec.check(tokens)
            .map_err(|fault| (table.span().start, fault))?;
        tokens.push(spec);
    }
    Ok(())
}

/// Passes each key of the table under `header` to `set`, which takes the keys in `known`.
fn read_section(
    section: &Spanned<DeValue<'_>>,
    header: &str,
    known: &[&str],
    mut set: impl FnMut(&str, &Value) -> Result<(), String>,
) -> Result<(), Fault> {
    let DeValue::Table(table) = section.get_ref() else {
        let fault = format!("write this as a table, under {header}");
        return Err((section.span().start, fault));
    };
    for (key, value) in table {
        let name = &**key.get_ref();
        let at = key.span().start;
        if KEYS.contains(&name) && !known.contains(&name) {
            let fault = format!("{name} is under {header}; move it above the first table");
            return Err((at, fault));
        }
        set(name, &plain(value.get_ref())).map_err(|fault| (at, fault))?;
    }
    Ok(())
}

/// Converts a TOML value to JSON, the form in which settings from every source are read.
fn plain(value: &DeValue<'_>) -> Value {
    match value {
        DeValue::String(text) => (&**text).into(),
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .map_or_else(|_| f64::MAX.into(), Value::from),
        // No setting takes a fraction, so its value does not matter.
        DeValue::Float(_) => 0.5.into(),
        DeValue::Boolean(flag) => (*flag).into(),
        DeValue::Datetime(time) => time.to_string().into(),
        DeValue::Array(items) => items.iter().map(|item| plain(item.get_ref())).collect(),
        DeValue::Table(table) => table
            .iter()
            .map(|(key, value)| (key.get_ref().to_string(), plain(value.get_ref())))
            .collect(),
    }
}
