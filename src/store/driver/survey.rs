//! What a server says of itself. Each driver asks in its own way, and judges the answers.

use std::collections::BTreeMap;

/// The answers to a driver's `SETTINGS` and `TABLE_ENGINES`.
#[derive(Debug, Default)]
pub(in crate::store) struct Survey {
    /// By their names in lower case.
    pub settings: BTreeMap<String, String>,
    /// Those of idmint's tables and Leaf's that exist. Views are left out.
    pub tables: Vec<TableEngine>,
}

/// How a server keeps one table.
#[derive(Debug)]
pub(in crate::store) struct TableEngine {
    pub table: String,
    pub engine: String,
    /// Whether a write to it may not be atomic, or not survive a crash.
    pub is_unsafe: bool,
}

impl Survey {
    /// Empty if the server has no such setting.
    pub fn setting(&self, name: &str) -> &str {
        self.settings.get(name).map_or("", String::as_str)
    }

    pub fn is_on(&self, name: &str) -> bool {
        !matches!(self.setting(name), "" | "0" | "OFF" | "off")
    }

    /// Whether the database takes these two names for one table.
    pub fn is_same_table(&self, a: &str, b: &str) -> bool {
        a == b || (self.is_on("lower_case_table_names") && a.to_lowercase() == b.to_lowercase())
    }

    /// A survey with these settings, each as `name=value`.
    #[cfg(test)]
    pub fn of(settings: &str) -> Self {
        let pairs = settings.split(' ').filter_map(|pair| pair.split_once('='));
        Self {
            settings: pairs
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            tables: Vec::new(),
        }
    }
}
