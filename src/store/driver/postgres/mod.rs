//! PostgreSQL.
//!
//! Each call is one message, which holds its own settings and its statement. The server runs that as
//! one transaction, and commits without waiting for the node. So a paused node holds no lock on a row,
//! and nothing depends on a session, which a pooler such as pgbouncer does not keep.

mod checks;
mod errors;
mod session;
mod text;
mod url;

use std::time::Duration;

use async_trait::async_trait;
use sqlx::PgConnection;

use super::connector::{Connector, MIGRATION_TIMEOUT};
use super::lock_memory::LockMemory;
use super::pool::{CONTROL_CONNECTIONS, Pool};
use super::{Driver, DriverError, DriverResult, Priority, Row, RowUpdate, Survey, Urls, Value};
use crate::secret::Secret;
use crate::store::Examination;
use crate::store::examination::ServerFacts;
use crate::store::migrations::{Scripts, scripts};
use session::{Answer, Settings, identity, send};
use text::{render, require_key, update};
use url::Login;
pub(in crate::store) use url::Schemas;

/// Under the usual `deadlock_timeout`. So a node gives way to a restore, and does not get it cancelled.
const LOCK_WAIT: Duration = Duration::from_millis(800);
/// Long enough for another node's commit.
const SHORT_LOCK_WAIT: Duration = Duration::from_millis(20);
const MIGRATION_LOCK_WAIT: Duration = Duration::from_secs(30);
/// Two processes cannot make one table at once, even with `IF NOT EXISTS`. The key spells "idmint".
const MIGRATION_LOCK: &str = "SELECT pg_advisory_xact_lock(115880053272180)";

pub(in crate::store) struct Postgres {
    connector: Connector<Login>,
    pool: Pool<PgConnection>,
    locks: LockMemory,
    schemas: Schemas,
    timeout: Duration,
}

impl Postgres {
    /// Checks the URLs of a store.
    pub fn urls(text: &Secret, password: Option<&Secret>) -> Result<(Urls, Schemas), String> {
        let (urls, logins) = Urls::new::<Login>(text, password)?;
        let schemas = &logins[0].schemas;
        if logins.iter().any(|login| login.schemas != *schemas) {
            return Err("the URLs of one store must name the same schema".into());
        }
        Ok((urls, schemas.clone()))
    }

    pub fn new(urls: Urls, schemas: Schemas, connections: usize, timeout: Duration) -> Self {
        Self {
            connector: Connector::new(urls, identity::TIMELINE, timeout),
            pool: Pool::new(connections, connections + CONTROL_CONNECTIONS, timeout),
            locks: LockMemory::default(),
            schemas,
            timeout,
        }
    }

    fn settings(&self, timeout: Duration) -> Settings {
        Settings::new(&self.schemas, timeout)
    }

    async fn run(&self, by: Priority, sql: String) -> DriverResult<Answer> {
        let message = self.settings(self.timeout).before(&sql, LOCK_WAIT);
        let connect = || self.connector.connect();
        self.pool
            .run(by, connect, |c| Box::pin(send(c, message)))
            .await
    }

    /// Like [`Self::run`], but while rows are being held locked, it hardly waits for a lock.
    async fn run_unless_locked(&self, sql: String) -> DriverResult<Answer> {
        let (locks, settings) = (self.locks.clone(), self.settings(self.timeout));
        let connect = || self.connector.connect();
        let run = self.pool.run(Priority::Normal, connect, |connection| {
            Box::pin(async move {
                if locks.is_fresh() {
                    return send(connection, settings.before(&sql, SHORT_LOCK_WAIT)).await;
                }
                let answer = send(connection, settings.before(&sql, LOCK_WAIT)).await;
                locks.note(&answer);
                answer
            })
        });
        run.await
    }
}

#[async_trait]
impl Driver for Postgres {
    const MIGRATIONS: Scripts = scripts!("postgres");
    const NOW_MS: &'static str = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint";
    const LEAF_NAME_BYTES: &'static str = "leaf_alloc.biz_tag COLLATE \"C\"";
    const READ_ONLY: &'static str = "current_setting('transaction_read_only')::boolean::int";
    const HOLD_ROWS: &'static str = "FOR SHARE";
    const SETTINGS: &'static [&'static str] = &[checks::SETTINGS];
    const TABLE_ENGINES: &'static str = checks::TABLE_ENGINES;
    const COLUMNS: &'static str = "SELECT attname, \
            CASE typname WHEN 'int8' THEN 'bigint' WHEN 'int4' THEN 'int' WHEN 'int2' THEN 'smallint' \
                WHEN 'numeric' THEN 'decimal' ELSE typname::text END, \
            (attnotnull AND NOT atthasdef AND attidentity = '')::int, \
            CASE WHEN typname IN ('varchar', 'bpchar') AND atttypmod > 4 THEN atttypmod - 4 END, NULL \
        FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid \
        WHERE attrelid = to_regclass(quote_ident(?)) AND attnum > 0 AND NOT attisdropped";
    const UNIQUE_KEYS: &'static str = "SELECT indexrelid, attname \
        FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey) \
        WHERE indrelid = to_regclass(quote_ident(?)) AND indisunique AND indisvalid \
            AND indpred IS NULL AND indexprs IS NULL";
    const LEAF_LIKE_COLUMNS: &'static str = "SELECT relname \
        FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid \
        WHERE relkind IN ('r', 'p') AND attname IN ('biz_tag', 'max_id', 'step') \
            AND pg_table_is_visible(pg_class.oid)";
    const LEAF_RECORD: &'static str = "(singleton INT NOT NULL PRIMARY KEY, name TEXT NOT NULL)";

    fn judge(&self, survey: &Survey, found: &Examination) -> ServerFacts {
        let shows_timeline = self.server() == identity::TIMELINE;
        checks::judge(survey, found, &self.schemas, shows_timeline)
    }

    fn is_after(key: &str) -> String {
        format!("{key} > ?")
    }

    fn server(&self) -> &'static str {
        self.connector.identity()
    }

    /// A restore gives the table a new file, and a copy by `CREATE DATABASE` is in a new database.
    /// Each has a number of 32 bits. A standby has the same numbers as its primary.
    fn created(&self) -> &'static str {
        "(SELECT (oid::bigint << 31) # pg_relation_filenode('idmint_tag')::bigint \
         FROM pg_database WHERE datname = current_database())"
    }

    fn allow_rivals(&self, are_allowed: bool) {
        self.connector.allow_rivals(are_allowed);
    }

    fn breaks(&self) -> u64 {
        self.pool.breaks()
    }

    async fn query(&self, by: Priority, sql: &str, values: &[Value<'_>]) -> DriverResult<Vec<Row>> {
        Ok(self.run(by, render(sql, values)).await?.rows)
    }

    async fn execute(&self, by: Priority, sql: &str, values: &[Value<'_>]) -> DriverResult<u64> {
        Ok(self.run(by, render(sql, values)).await?.matched)
    }

    async fn insert(
        &self,
        by: Priority,
        table: &str,
        sql: &str,
        values: &[Value<'_>],
    ) -> DriverResult<()> {
        let sql = format!("{}; {}", render(sql, values), require_key(table));
        self.run(by, sql).await.map(drop)
    }

    async fn update(&self, by: Priority, rows: &[RowUpdate<'_>]) -> DriverResult<bool> {
        let sql = update(rows, &[]);
        let answer = match by {
            Priority::Control => self.run(by, sql).await?,
            Priority::Normal => self.run_unless_locked(sql).await?,
        };
        Ok(answer.rows.len() == 1)
    }

    async fn update_tags<'a>(
        &self,
        shared: Vec<RowUpdate<'a>>,
        tags: Vec<Vec<RowUpdate<'a>>>,
    ) -> DriverResult<bool> {
        let answer = self.run(Priority::Normal, update(&shared, &tags)).await?;
        Ok(answer.rows.len() == 1)
    }

    async fn find_table(&self, table: &str) -> DriverResult<()> {
        // A statement that fails would leave an error in the server's log at each start.
        let sql = "SELECT to_regclass(quote_ident(?))::text";
        let found = self.query(Priority::Control, sql, &[table.into()]).await?;
        if found.iter().all(|row| row.get(0).is_none()) {
            return Err(DriverError::NoTable(format!("there is no table {table}")));
        }
        let sql = format!("SELECT 1 FROM `{table}` WHERE 1 = 0");
        self.query(Priority::Control, &sql, &[]).await.map(drop)
    }

    async fn migrate(&self, statements: &[String]) -> DriverResult<()> {
        let settings = self.settings(MIGRATION_TIMEOUT);
        let locked = |sql: &String| {
            let sql = format!("{MIGRATION_LOCK}; {}", render(sql, &[]));
            settings.before(&sql, MIGRATION_LOCK_WAIT)
        };
        let messages: Vec<_> = statements.iter().map(locked).collect();
        let migration = self.connector.migrate(|connection| {
            Box::pin(async move {
                for message in messages {
                    match send(connection, message).await {
                        Ok(_) | Err(DriverError::Duplicate) => {}
                        Err(error) => return Err(error),
                    }
                }
                Ok(())
            })
        });
        migration.await
    }

    async fn may_create(&self) -> bool {
        let sql = "SELECT 1 WHERE has_schema_privilege(current_schema(), 'CREATE')";
        let found = self.query(Priority::Control, sql, &[]).await;
        !found.is_ok_and(|rows| rows.is_empty())
    }

    async fn close(&self) {
        self.pool.close().await;
    }
}
