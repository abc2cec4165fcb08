//! Opening a store.

use async_trait::async_trait;

use super::columns::{INFO, INFO_TABLES, info};
use super::{LeafTable, SqlStore};
use crate::store::driver::Priority::Control;
use crate::store::driver::{Driver, DriverError, DriverResult, Row, RowUpdate};
use crate::store::fence::Fence;
use crate::store::stamp::with_table;
use crate::store::{
    Examination, HistoryStore, Opening, PLAIN_FORMAT, Scope, SetupStore, Stamp, Step, StoreError,
    StoreInfo, StoreResult, migrations,
};

#[async_trait]
impl<D: Driver> SetupStore for SqlStore<D> {
    async fn open(&self, opening: Opening<'_>) -> StoreResult<usize> {
        self.fence.choose_format(opening);
        let history = self.applied_migrations().await.map_err(with_hint)?;
        let mut found = None;
        if opening.expect_id.is_some() && history.is_empty() {
            found = self.stamp().await?.map(|stamp| stamp.id);
        } else if opening.expect_id.is_some() {
            found = Some(self.info().await?.id);
        }
        Fence::check_opening(opening, found.as_deref())?;
        if history.is_empty() && !opening.create {
            return Err(StoreError::no_store());
        }
        let missing = migrations::missing(&history).count();
        if missing > 0 {
            self.create().await?;
        }
        self.leaf_table().await?;
        self.fence.bind(self.info().await?.id);
        if history.is_empty() {
            // From the start, so that even the earliest dump shows when it has been restored. If
            // this fails, the first heartbeat does it.
            if let Ok(seen) = self.history().await {
                let _ = self.record(&seen, Step::Created).await;
            }
        }
        Ok(missing)
    }

    async fn info(&self) -> StoreResult<StoreInfo> {
        let sql = format!("SELECT {INFO}, {} FROM {INFO_TABLES}", D::NOW_MS);
        let rows = self.query(Control, &sql, &[]).await?;
        info(self.checked(&rows)?)
    }

    async fn close(&self) {
        self.driver.close().await;
    }

    async fn examine(&self, scope: Scope) -> StoreResult<Examination> {
        self.run_examination(scope).await
    }

    async fn mend(&self, stamp: &Stamp) -> StoreResult<Vec<&'static str>> {
        self.insert_own_rows(stamp).await
    }

    async fn create(&self) -> StoreResult<()> {
        let history = self.applied_migrations().await.map_err(with_hint)?;
        let mut statements = Vec::new();
        for migration in migrations::missing(&history) {
            let mut own = migration.statements::<D>();
            if migration.version == migrations::FIRST {
                own = self.on_chosen_table(own).await?;
            }
            statements.extend(own);
            statements.push(migration.entry());
        }
        self.driver.migrate(&statements).await.map_err(with_hint)
    }

    async fn stamp(&self) -> StoreResult<Option<Stamp>> {
        match self.driver.find_table("idmint_store").await {
            Err(error) if error.is_no_table() => return Ok(None),
            found => found.map_err(with_hint)?,
        }
        let sql = "SELECT store_id, min_format FROM idmint_store";
        Ok(self
            .select(Control, sql, &[], |row| self.stamp_in(row))
            .await?
            .pop())
    }

    async fn restamp(&self, seen: &Stamp, to: &Stamp) -> StoreResult<bool> {
        let row = RowUpdate::of("idmint_store")
            .with("singleton", 1)
            .with("store_id", &seen.id)
            .with("min_format", self.stored(seen.min_format))
            .set("store_id", &to.id)
            .set("min_format", self.stored(to.min_format));
        Ok(self.driver.update(Control, &[row]).await?)
    }

    fn assume(&self, stamp: &Stamp) {
        self.fence.assume(stamp);
    }

    fn allow_rivals(&self, are_allowed: bool) {
        self.driver.allow_rivals(are_allowed);
    }
}

impl<D: Driver> SqlStore<D> {
    /// The rows of `idmint_migration`. A database without that table has none.
    pub(super) async fn applied_migrations(&self) -> DriverResult<Vec<Row>> {
        match self.driver.find_table(migrations::TABLE).await {
            Ok(()) => self.query(Control, migrations::HISTORY, &[]).await,
            Err(error) if error.is_no_table() => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    /// The statements of the first migration, for whichever table this store has as Leaf's.
    async fn on_chosen_table(&self, statements: Vec<String>) -> StoreResult<Vec<String>> {
        let mut recording = Vec::new();
        if let Some(wanted) = self.wanted_table.as_ref().filter(|table| !table.is_usual())
            && self.stamp().await?.is_none()
        {
            recording.extend(Self::recording(wanted));
        }
        // With nothing to record, this still makes a SQLite file, which the next step reads.
        self.driver.migrate(&recording).await.map_err(with_hint)?;
        let Some(table) = self.recorded_table().await? else {
            return Ok(statements);
        };
        // With the space, the name of SQLite's trigger stays as it is.
        let [usual, chosen] = [&LeafTable::default(), &table].map(|it| format!(" {}", it.in_sql()));
        let renamed = statements.iter().map(|sql| sql.replace(&usual, &chosen));
        let format = with_table(PLAIN_FORMAT);
        let fence = format!(
            "UPDATE idmint_store SET min_format = {format} WHERE min_format = {PLAIN_FORMAT}"
        );
        Ok(renamed.chain([fence]).collect())
    }
}

fn with_hint(error: DriverError) -> StoreError {
    const HINT: &str =
        "run `idmint migrate` once as a user who may create tables, and see `idmint doctor`";
    match error {
        DriverError::Denied(reason) => StoreError::Denied(format!("{reason}; {HINT}")),
        other => other.into(),
    }
}
