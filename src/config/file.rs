//! The TOML file. An error names the line, and never shows it: it may hold a secret.

use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::keys::{KEYS, check_twins};
use super::lanes::LaneSpec;
use super::{Config, bad_config};
use crate::snowflake::LayoutSpec;
use crate::{Result, TagSpec, text};

/// A byte offset in the file, and what is wrong there.
type Fault = (usize, String);

impl Config {
    pub(crate) fn with_toml(mut self, source: &str, toml: &str) -> Result<Self> {
        let syntax = |error: toml::de::Error| {
            let offset = error.span().map_or(0, |span| span.start);
            (offset, format!("not valid TOML: {}", error.message()))
        };
        let table = DeTable::parse(toml).map_err(syntax);
        let Err((offset, fault)) = table.and_then(|table| self.read_table(table.get_ref())) else {
            return Ok(self);
        };
        let line = toml.bytes().take(offset).filter(|&b| b == b'\n').count() + 1;
        Err(bad_config(format!("{source}, line {line}: {fault}")))
    }

    fn read_table(&mut self, table: &DeTable<'_>) -> Result<(), Fault> {
        for (key, value) in table {
            let at = key.span().start;
            match (&**key.get_ref(), value.get_ref()) {
                ("tags", DeValue::Array(tags)) => self.read_tags(tags)?,
                ("lanes", DeValue::Array(lanes)) => {
                    for table in lanes {
                        let mut spec = LaneSpec::default();
                        read_section(table, "[[lanes]]", |key, v| spec.set(key, v))?;
                        self.lanes.push(spec);
                    }
                }
                ("lanes", _) => return Err((at, "write each lane under [[lanes]]".into())),
                ("tags", _) => return Err((at, "write each tag under [[tags]]".into())),
                ("layouts", DeValue::Table(layouts)) => {
                    for (name, table) in layouts {
                        let mut spec = LayoutSpec::default();
                        read_section(table, "[layouts.NAME]", |key, v| spec.set(key, v))?;
                        self.layouts.insert(name.get_ref().to_string(), spec);
                    }
                }
                ("layouts", _) => {
                    return Err((at, "write each layout under [layouts.NAME]".into()));
                }
                (name, value) => {
                    self.set_key(name, &plain(value))
                        .map_err(|fault| (at, fault))?;
                    let keys = table.keys().map(|key| &**key.get_ref());
                    let related = keys.filter(|key| key.starts_with(name));
                    check_twins(related.collect::<Vec<_>>().into_iter()).map_err(|f| (at, f))?;
                }
            }
        }
        Ok(())
    }

    fn read_tags(&mut self, tables: &[Spanned<DeValue<'_>>]) -> Result<(), Fault> {
        let mut names = std::collections::HashSet::new();
        for table in tables {
            let (mut spec, at) = (TagSpec::default(), table.span().start);
            read_section(table, "[[tags]]", |key, value| spec.set(key, value))?;
            spec.check_new().map_err(|fault| (at, fault))?;
            if !names.insert(spec.name.clone()) {
                return Err((
                    at,
                    format!("the tag {} is here twice", text::quoted(&spec.name)),
                ));
            }
            self.tags.push(spec);
        }
        Ok(())
    }
}

fn read_section(
    section: &Spanned<DeValue<'_>>,
    header: &str,
    mut set: impl FnMut(&str, &Value) -> Result<(), String>,
) -> Result<(), Fault> {
    let DeValue::Table(table) = section.get_ref() else {
        return Err((
            section.span().start,
            format!("write this as a table, under {header}"),
        ));
    };
    for (key, value) in table {
        let name = &**key.get_ref();
        set(name, &plain(value.get_ref())).map_err(|fault| {
            let fault = match fault.starts_with("unknown") && KEYS.contains(&name) {
                true => format!("{name} is under {header}; move it above the first table"),
                false => fault,
            };
            (key.span().start, fault)
        })?;
    }
    Ok(())
}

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
