//! A tag's history, as the admin API and the commands show it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Admin;
use crate::store::EntryRow;
use crate::{ErrorKind, Result, text};

/// A page of a tag's changes, newest first.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub(crate) struct TagHistory {
    pub changes: Vec<PastChange>,
    /// The cursor for the older changes. Null if there are none.
    pub next: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub(crate) struct PastChange {
    pub time: String,
    /// A token's name, or the `user@host` of a process.
    pub actor: String,
    /// `register`, `change`, `advance`, `retire`, `revive` or `recover`.
    pub action: String,
    /// The fields that differ, where null is a default. `old` itself is null for a new tag.
    pub old: Value,
    pub new: Value,
}

impl Admin {
    /// The history of a tag, even a retired one. An empty `cursor` begins at the newest change.
    pub async fn history(
        self: &Arc<Self>,
        name: &str,
        cursor: &str,
        limit: u32,
    ) -> Result<TagHistory> {
        let bad = || ErrorKind::BadRequest.with("cursor must be the next of a history");
        let before = place_of(cursor).ok_or_else(bad)?;
        let name = name.to_owned();
        self.run(|admin| async move {
            admin.reader().read(&name).await?;
            let mut rows = admin.store().entries(&name, before, limit + 1).await?;
            let has_more = rows.len() > limit as usize;
            rows.truncate(limit as usize);
            let last = rows.last().filter(|_| has_more).map(EntryRow::place);
            Ok(TagHistory {
                next: last.map(|(revision, at_us)| format!("{revision}-{at_us}")),
                changes: rows.into_iter().map(shown).collect(),
            })
        })
        .await
    }
}

fn place_of(cursor: &str) -> Option<(i64, i64)> {
    if cursor.is_empty() {
        return Some((i64::MAX, i64::MAX));
    }
    let (revision, at_us) = cursor.split_once('-')?;
    revision.parse().ok().zip(at_us.parse().ok())
}

fn shown(EntryRow { entry, .. }: EntryRow) -> PastChange {
    let fields = |json: String| serde_json::from_str(&json).unwrap_or(Value::String(json));
    PastChange {
        time: text::time(entry.at_us / 1_000),
        actor: entry.actor,
        action: entry.action,
        old: fields(entry.old),
        new: fields(entry.new),
    }
}
