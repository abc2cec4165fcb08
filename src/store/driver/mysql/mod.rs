//! MySQL and MariaDB.
//!
//! Statements go by the text protocol. That leaves no prepared statements for a proxy to track.

mod checks;
mod errors;
mod session;
mod text;
mod url;

use std::time::Duration;

use async_trait::async_trait;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection};

use super::connector::Connector;
use super::lock_memory::LockMemory;
use super::pool::{CONTROL_CONNECTIONS, Pool};
use super::{
    Driver, DriverError, DriverResult, Priority, Row, RowUpdate, Survey, Urls, Value, render,
};
use crate::secret::Secret;
use crate::store::examination::ServerFacts;
use crate::store::migrations::{Scripts, scripts};
use crate::store::{Examination, Retry};
use session::{identity, read, write};
use text::{Update, literal, lock_test};

pub(in crate::store) struct MySql {
    connector: Connector<MySqlConnectOptions>,
    pool: Pool<MySqlConnection>,
    locks: LockMemory,
}

impl MySql {
    /// Checks the URLs of a store.
    pub fn urls(text: &Secret, password: Option<&Secret>) -> Result<Urls, String> {
        Ok(Urls::new::<MySqlConnectOptions>(text, password)?.0)
    }

    pub fn new(urls: Urls, connections: usize, timeout: Duration) -> Self {
        Self {
            connector: Connector::new(urls, identity::MARIADB, timeout),
            pool: Pool::new(connections, connections + CONTROL_CONNECTIONS, timeout),
            locks: LockMemory::default(),
        }
    }

    async fn fetch(&self, by: Priority, sql: String) -> DriverResult<Vec<Row>> {
        let connect = || self.connector.connect();
        self.pool
            .run(by, connect, |c| {
                Box::pin(async move { read(c, &sql).await })
            })
            .await
    }

    /// Returns how many rows matched, whether or not they changed.
    async fn write(&self, by: Priority, sql: String) -> DriverResult<u64> {
        let connect = || self.connector.connect();
        self.pool
            .run(by, connect, |c| {
                Box::pin(async move { write(c, &sql).await })
            })
            .await
    }

    /// Like [`Self::write`], but while rows are being held locked, it fails at once if one of `rows` is.
    ///
    /// That takes a statement of its own, because MySQL has no shorter limit for a write than a second.
    async fn write_unless_locked(&self, sql: String, rows: &[RowUpdate<'_>]) -> DriverResult<u64> {
        let locks = self.locks.clone();
        let test = lock_test(rows);
        let connect = || self.connector.connect();
        let run = self.pool.run(Priority::Normal, connect, |connection| {
            Box::pin(async move {
                if locks.is_fresh() {
                    let tested = write(connection, &test).await;
                    // A server that refuses the test for any other reason may still take the write.
                    if matches!(
                        tested,
                        Err(DriverError::Locked(_) | DriverError::Connection(_))
                    ) {
                        return tested;
                    }
                }
                let matched = write(connection, &sql).await;
                locks.note(&matched);
                matched
            })
        });
        run.await
    }
}

/// It takes no lock: some clusters forbid `GET_LOCK`, and a proxy may send it to a replica.
async fn run_migration(
    connection: &mut MySqlConnection,
    statements: Vec<String>,
) -> DriverResult<()> {
    write(connection, "SET lock_wait_timeout = 30").await?;
    for statement in statements {
        let mut retry = Retry::default();
        loop {
            match write(connection, &statement).await {
                Ok(_) | Err(DriverError::Duplicate) => break,
                Err(DriverError::Conflict) => retry.pause().await.map_err(DriverError::Other)?,
                Err(error) => return Err(error),
            }
        }
    }
    Ok(())
}

#[async_trait]
impl Driver for MySql {
    const MIGRATIONS: Scripts = scripts!("mysql");
    const NOW_MS: &'static str = "CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS SIGNED)";
    const LEAF_NAME_BYTES: &'static str =
        "CAST(CONVERT(leaf_alloc.biz_tag USING utf8mb4) AS BINARY)";
    const READ_ONLY: &'static str = "CONCAT(@@read_only) NOT IN ('0', 'OFF')";
    const SETTINGS: &'static [&'static str] = &[
        "SHOW VARIABLES",
        "SHOW GLOBAL STATUS WHERE Variable_name LIKE 'Rpl_semi_sync%status' \
         OR Variable_name IN ('Slaves_connected', 'wsrep_cluster_status')",
    ];
    const TABLE_ENGINES: &'static str = "SELECT table_name, engine, \
            engine IN (SELECT engine FROM information_schema.engines WHERE transactions = 'NO') \
        FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name IN (?)";
    const COLUMNS: &'static str = "SELECT column_name, data_type, \
            is_nullable = 'NO' AND column_default IS NULL AND data_type <> 'enum' \
                AND LOWER(extra) NOT LIKE '%auto_increment%' AND LOWER(extra) NOT LIKE '%generated%', \
            character_maximum_length, character_set_name \
        FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ?";
    const UNIQUE_KEYS: &'static str = "SELECT index_name, column_name FROM information_schema.statistics \
        WHERE table_schema = DATABASE() AND table_name = ? AND non_unique = 0";
    const LEAF_LIKE_COLUMNS: &'static str = "SELECT table_name FROM information_schema.columns \
        WHERE table_schema = DATABASE() AND LOWER(column_name) IN ('biz_tag', 'max_id', 'step')";
    const LEAF_RECORD: &'static str =
        "(singleton INT NOT NULL PRIMARY KEY, name VARBINARY(64) NOT NULL) ENGINE = InnoDB";

    fn statements(script: String) -> Vec<String> {
        let code = script.lines().filter_map(|line| line.split("--").next());
        let code = code.collect::<Vec<_>>().join("\n");
        let statements = code.split(';').map(str::trim).filter(|sql| !sql.is_empty());
        statements.map(String::from).collect()
    }

    fn judge(&self, survey: &Survey, found: &Examination) -> ServerFacts {
        checks::judge(survey, found)
    }

    fn is_after(key: &str) -> String {
        format!("{key} > ?")
    }

    fn server(&self) -> &'static str {
        self.connector.identity()
    }

    fn created(&self) -> &'static str {
        // Each member of a Galera cluster has made the table at a time of its own.
        if self.connector.identity() == identity::GALERA {
            return "NULL";
        }
        "(SELECT UNIX_TIMESTAMP(create_time) FROM information_schema.tables \
         WHERE table_schema = DATABASE() AND table_name = 'idmint_tag')"
    }

    fn allow_rivals(&self, are_allowed: bool) {
        self.connector.allow_rivals(are_allowed);
    }

    fn breaks(&self) -> u64 {
        self.pool.breaks()
    }

    async fn query(&self, by: Priority, sql: &str, values: &[Value<'_>]) -> DriverResult<Vec<Row>> {
        self.fetch(by, render(sql, values, literal)).await
    }

    async fn execute(&self, by: Priority, sql: &str, values: &[Value<'_>]) -> DriverResult<u64> {
        self.write(by, render(sql, values, literal)).await
    }

    async fn update(&self, by: Priority, rows: &[RowUpdate<'_>]) -> DriverResult<bool> {
        let update = Update::of(rows);
        let sql = update.sql();
        let matched = match by {
            Priority::Control => self.write(by, sql).await?,
            Priority::Normal => self.write_unless_locked(sql, rows).await?,
        };
        Ok(matched == update.rows_to_write)
    }

    async fn update_tags<'a>(
        &self,
        shared: Vec<RowUpdate<'a>>,
        tags: Vec<Vec<RowUpdate<'a>>>,
    ) -> DriverResult<bool> {
        let update = Update::of(&shared).and_tags(&tags);
        Ok(self.write(Priority::Normal, update.sql()).await? == update.rows_to_write)
    }

    async fn find_table(&self, table: &str) -> DriverResult<()> {
        let sql = format!("SELECT 1 FROM `{table}` WHERE 1 = 0");
        self.fetch(Priority::Control, sql).await.map(drop)
    }

    async fn migrate(&self, statements: &[String]) -> DriverResult<()> {
        let statements = statements.to_vec();
        self.connector
            .migrate(|c| Box::pin(run_migration(c, statements)))
            .await
    }

    async fn may_create(&self) -> bool {
        // A prepared statement ends with its connection.
        let probe = "PREPARE probe FROM 'CREATE TABLE idmint_probe (a INT)'";
        let prepared = self.write(Priority::Control, probe.into()).await;
        !matches!(prepared, Err(DriverError::Denied(_)))
    }

    async fn close(&self) {
        self.pool.close().await;
    }
}
