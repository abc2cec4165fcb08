//! The keys of an exact sequence, for operators. Each raise is entered in the tag's history.

use std::sync::Arc;
use std::time::Duration;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Admin;
use crate::ledger::{KeyState, Raise};
use crate::store::{EntryRow, Series};
use crate::{ErrorKind, Result};

/// A node's import ends within this time. What it has raised by then stays so.
const IMPORT_TIMEOUT: Duration = Duration::from_secs(35);

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub(crate) struct KeyPage {
    pub keys: Vec<KeyState>,
    pub next: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub(crate) struct Imported {
    /// How many rows the file has.
    pub rows: usize,
    /// How many keys were below their row's value.
    pub raised: usize,
}

/// A cursor is in hex, so that it needs no escaping in a URL.
fn cursor_at(series: &Series) -> String {
    hex::encode(format!("{} {}", series.period, series.key))
}

fn series_at(cursor: &str) -> Option<Series> {
    let text = String::from_utf8(hex::decode(cursor).ok()?).ok()?;
    let (period, key) = text.split_once(' ').filter(|_| !text.contains('\0'))?;
    Some(Series {
        key: key.into(),
        period: period.parse().ok()?,
    })
}

impl Admin {
    pub async fn read_key(
        self: &Arc<Self>,
        tag: &str,
        key: &str,
        date: Option<Date>,
    ) -> Result<KeyState> {
        let (tag, key): (Arc<str>, String) = (tag.into(), key.into());
        self.run(move |admin| async move {
            admin.reader().read(&tag).await?;
            admin.ledger.read_key(&tag, &key, date).await
        })
        .await
    }

    /// An empty cursor is the start.
    pub async fn list_keys(
        self: &Arc<Self>,
        tag: &str,
        cursor: &str,
        limit: u32,
    ) -> Result<KeyPage> {
        let bad = || ErrorKind::BadRequest.with("cursor must be the next of a listing");
        let after = (!cursor.is_empty())
            .then(|| series_at(cursor).ok_or_else(bad))
            .transpose()?;
        let tag: Arc<str> = tag.into();
        self.run(move |admin| async move {
            admin.reader().read(&tag).await?;
            let listed = admin.ledger.list_keys(&tag, after.as_ref(), limit).await?;
            let next = listed
                .get(limit as usize - 1)
                .map(|(series, _)| cursor_at(series));
            Ok(KeyPage {
                keys: listed.into_iter().map(|(_, state)| state).collect(),
                next,
            })
        })
        .await
    }

    /// Raises one key, and returns where it stands.
    pub async fn advance_key(
        self: &Arc<Self>,
        tag: &str,
        raise: Raise,
        actor: Arc<str>,
    ) -> Result<KeyState> {
        let tag: Arc<str> = tag.into();
        self.run(move |admin| async move {
            admin.reader().read(&tag).await?;
            let ledger = &admin.ledger;
            for old in ledger
                .raise_keys(&tag, std::slice::from_ref(&raise), false)
                .await?
            {
                let new =
                    json!({"key": old.key, "period": old.period, "counter": raise.to.to_string()});
                admin
                    .enter(&tag, &actor, "advance", json!({"counter": old.next}), new)
                    .await?;
            }
            ledger.read_key(&tag, &raise.key, raise.date).await
        })
        .await
    }

    /// Raises many keys. It checks them all before it changes any.
    pub async fn import_keys(
        self: &Arc<Self>,
        tag: &str,
        raises: Vec<Raise>,
        dry_run: bool,
        actor: Arc<str>,
    ) -> Result<Imported> {
        self.read_tag(tag).await?;
        let (admin, tag): (_, Arc<str>) = (self.clone(), tag.into());
        self.background
            .run(async move {
                let raise = admin.ledger.raise_keys(&tag, &raises, dry_run);
                let raised = if admin.role.is_server() {
                    admin
                        .waits
                        .within(IMPORT_TIMEOUT, &admin.lanes.first, "the import", raise)
                        .await??
                } else {
                    raise.await?
                };
                let imported = Imported {
                    rows: raises.len(),
                    raised: raised.len(),
                };
                if !dry_run && imported.raised > 0 {
                    admin
                        .enter(&tag, &actor, "import", Value::Null, json!(imported))
                        .await?;
                }
                Ok(imported)
            })
            .await
    }

    async fn enter(
        &self,
        tag: &str,
        actor: &str,
        action: &str,
        old: Value,
        new: Value,
    ) -> Result<()> {
        if self.role.is_server() {
            tracing::info!(
                tag,
                actor,
                action,
                old = old.to_string(),
                new = new.to_string(),
                "raised keys"
            );
        }
        let row = EntryRow {
            tag: tag.into(),
            revision: self.store().info().await?.revision,
            entry: self.registry(actor).author().entry(action, &old, &new),
        };
        Ok(self.store().insert_entries(&[row]).await?)
    }
}
