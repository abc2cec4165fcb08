//! `idmint tag history`.

use serde_json::{Value, json};

use super::backend::Backend;
use super::output;
use crate::Result;
use crate::admin::PastChange;

const CHANGES_PER_PAGE: usize = 500;

#[derive(clap::Args)]
pub(super) struct History {
    /// The tag's name; it may be retired
    name: String,
    /// Show only this many of the newest changes
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl History {
    pub async fn run(self, backend: &Backend<'_>) -> Result<()> {
        let limit = self.limit.unwrap_or(usize::MAX);
        let mut changes = Vec::new();
        let mut next = Some(String::new());
        while let Some(cursor) = next.filter(|_| changes.len() < limit) {
            let wanted = CHANGES_PER_PAGE.min(limit - changes.len());
            let page = backend.history(&self.name, &cursor, wanted as u32).await?;
            changes.extend(page.changes);
            next = page.next;
        }
        if self.json {
            return output::json(&json!({ "changes": changes }));
        }
        output::table(
            ["TIME", "ACTOR", "ACTION", "CHANGE"],
            changes.into_iter().map(row),
        )
    }
}

fn row(change: PastChange) -> [String; 4] {
    let PastChange {
        time,
        actor,
        action,
        old,
        new,
    } = change;
    let shown = |value: &Value| match value {
        Value::Null => "default".into(),
        value => value.to_string(),
    };
    let fields = new.as_object().into_iter().flatten();
    let fields = fields.map(|(field, value)| match old.get(field) {
        Some(earlier) => format!("{field}: {} -> {}", shown(earlier), shown(value)),
        None => format!("{field}: {}", shown(value)),
    });
    [time, actor, action, fields.collect::<Vec<_>>().join(", ")]
}
