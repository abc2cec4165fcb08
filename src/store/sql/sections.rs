//! The statements behind sequences: members and sections.

use async_trait::async_trait;

use super::columns::{in_section, in_tag};
use super::{SqlStore, unless_clashed};
use crate::store::driver::Condition::AtMost;
use crate::store::driver::Priority::{Control, Normal};
use crate::store::driver::{Driver, Row, RowUpdate};
use crate::store::{CounterStore, Member, PeriodRow, SectionRow, SectionStore, StoreResult};

#[async_trait]
impl<D: Driver> SectionStore for SqlStore<D> {
    async fn members(&self) -> StoreResult<Vec<Member>> {
        let sql = "SELECT token, url, lease_ms, heartbeat FROM idmint_owner ORDER BY token";
        let decode = |row: &Row| {
            Ok(Member {
                token: row.text(0),
                url: row.text(1),
                lease_ms: row.int(2)?,
                heartbeat: row.int(3)?,
                is_ending: false,
            })
        };
        self.select(Control, sql, &[], decode).await
    }

    async fn end_member(&self, token: &str, heartbeat: Option<i64>) -> StoreResult<()> {
        let sql = "DELETE FROM idmint_owner WHERE token = ? AND heartbeat <= ?";
        let values = values![token, heartbeat.unwrap_or(i64::MAX)];
        self.driver.execute(Control, sql, &values).await?;
        Ok(())
    }

    async fn sections(&self, tag: &str) -> StoreResult<Vec<SectionRow>> {
        let sql = "SELECT section, owner, term, ceiling FROM idmint_section \
                   WHERE tag = ? AND section >= 0 ORDER BY section";
        let decode = |row: &Row| {
            Ok(SectionRow {
                section: row.int(0)?,
                owner: row.text(1),
                term: row.int(2)?,
                ceiling: row.int(3)?,
            })
        };
        self.select(Control, sql, &[tag.into()], decode).await
    }

    async fn insert_sections(
        &self,
        tag: &str,
        seen: &[SectionRow],
        count: i64,
    ) -> StoreResult<bool> {
        let missing = (0..count).filter(|&n| !seen.iter().any(|row| row.section == n));
        let values: Vec<_> = missing.flat_map(|n| values![tag, n, tag]).collect();
        if values.is_empty() {
            return Ok(false);
        }
        // A row that someone has deleted comes back above every ceiling that the tag has had.
        let high =
            "(SELECT COALESCE(MAX(high), 1) - 1 FROM idmint_tag WHERE name = ? AND high > 0)";
        let rows = vec![format!("(?, ?, '', 0, {high})"); values.len() / 3].join(", ");
        let rest = format!("idmint_section (tag, section, owner, term, ceiling) VALUES {rows}");
        unless_clashed(self.insert_into(Normal, &rest, &values).await)
    }

    async fn free_section(&self, tag: &str, seen: &SectionRow) -> StoreResult<bool> {
        self.hand_section(tag, seen, "", seen.ceiling).await
    }

    async fn restore_section(&self, tag: &str, to: &SectionRow) -> StoreResult<()> {
        // The ceiling comes first, so that the row never has the later term with a lower ceiling.
        self.raise_period(&PeriodRow::new(tag, to.section, to.ceiling, 0))
            .await?;
        let row = in_section(tag, to.section)
            .when("term", AtMost, to.term - 1)
            .set("owner", &to.owner)
            .set("term", to.term);
        self.repair(vec![row]).await.map(drop)
    }
}

impl<D: Driver> SqlStore<D> {
    /// Gives the section an owner, the next term and a ceiling, if it is still as `seen`.
    pub(super) async fn hand_section(
        &self,
        tag: &str,
        seen: &SectionRow,
        owner: &str,
        ceiling: i64,
    ) -> StoreResult<bool> {
        let row = held_section(tag, seen)
            .with("ceiling", seen.ceiling)
            .set("owner", owner)
            .set("term", seen.term + 1)
            .raise("ceiling", ceiling);
        self.race(Normal, vec![high_above(tag, ceiling), row]).await
    }
}

/// The section's row, if it still has this owner and term.
pub(super) fn held_section<'a>(tag: &'a str, held: &'a SectionRow) -> RowUpdate<'a> {
    in_section(tag, held.section)
        .with("owner", &held.owner)
        .with("term", held.term)
}

/// Keeps the tag's own counter above all its ceilings.
pub(super) fn high_above(tag: &str, ceiling: i64) -> RowUpdate<'_> {
    in_tag(tag).raise("high", ceiling.saturating_add(1))
}
