//! SQLite, in WAL mode with `synchronous = FULL`, so that a reservation survives a power cut.

mod checks;

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use sqlx::sqlite::{SqliteArguments, SqliteConnectOptions, SqliteConnection, SqliteSynchronous};
use sqlx::{Arguments, AssertSqlSafe, ConnectOptions, Executor, Row as _};

use super::pool::Pool;
use super::{
    Assignment, Condition, Driver, DriverError, DriverResult, Priority, Row, RowUpdate, Survey,
    Value,
};
use crate::store::examination::ServerFacts;
use crate::store::migrations::{Scripts, scripts};
use crate::store::{Examination, Retry, StoreError};

const FIND_TABLE: &str = "SELECT 1 FROM sqlite_schema WHERE name = ? COLLATE NOCASE";

pub(in crate::store) struct Sqlite {
    path: PathBuf,
    options: SqliteConnectOptions,
    /// One connection: SQLite has one writer at a time, and a queue is fairer than its lock.
    pool: Pool<SqliteConnection>,
}

struct Statement {
    sql: String,
    arguments: SqliteArguments,
}

impl Statement {
    fn new<'a>(sql: &str, values: impl IntoIterator<Item = &'a Value<'a>>) -> Self {
        let mut arguments = SqliteArguments::default();
        for value in values {
            let added = match *value {
                Value::Int(number) => arguments.add(number),
                Value::Text(text) => arguments.add(text),
                Value::Bytes(bytes) => arguments.add(bytes),
                Value::Null => arguments.add(None::<i64>),
            };
            added.expect("SQLite encodes any integer or text");
        }
        let sql = sql.into();
        Self { sql, arguments }
    }

    /// A statement that returns one row if `row` met its conditions.
    fn for_row(row: &RowUpdate<'_>) -> Self {
        let conditions = row.conditions.iter().map(|(column, is, _)| match is {
            Condition::Equal | Condition::Exact => format!("{column} = ?"),
            Condition::AtMost => format!("{column} <= ?"),
            Condition::AtLeast => format!("{column} >= ?"),
        });
        let assignments = row.assignments.iter().map(|(column, to, _)| match to {
            Assignment::Set => format!("{column} = ?"),
            Assignment::Raise => format!("{column} = MAX({column}, ?)"),
        });
        let conditions = conditions.collect::<Vec<_>>().join(" AND ");
        let assignments = assignments.collect::<Vec<_>>().join(", ");
        let table = row.table;
        let sql = if assignments.is_empty() {
            format!("SELECT 1 FROM {table} WHERE {conditions}")
        } else {
            format!("UPDATE {table} SET {assignments} WHERE {conditions} RETURNING 1")
        };
        let assigned = row.assignments.iter().map(|(_, _, value)| value);
        let compared = row.conditions.iter().map(|(_, _, value)| value);
        Self::new(&sql, assigned.chain(compared))
    }

    async fn execute(self, connection: &mut SqliteConnection) -> DriverResult<u64> {
        let query = sqlx::query_with(AssertSqlSafe(self.sql), self.arguments);
        let done = query.execute(connection).await.map_err(classify)?;
        Ok(done.rows_affected())
    }

    async fn fetch(self, connection: &mut SqliteConnection) -> DriverResult<Vec<Row>> {
        let query = sqlx::query_with(AssertSqlSafe(self.sql), self.arguments);
        let decode = |row: sqlx::sqlite::SqliteRow| {
            let cell = |column| row.try_get_unchecked(column).map_err(classify);
            (0..row.len()).map(cell).collect::<Result<_, _>>().map(Row)
        };
        let rows = query.fetch_all(connection).await.map_err(classify)?;
        rows.into_iter().map(decode).collect()
    }
}

impl Sqlite {
    /// The file that a URL names, given what follows its `sqlite://`.
    pub fn path(path: &str) -> Result<PathBuf, String> {
        if path.contains(":memory:") {
            return Err(
                "an in-memory store would repeat its IDs after a restart; name a file".into(),
            );
        }
        if path.contains("://") {
            return Err("only the servers of one store can be listed together".into());
        }
        if path.contains('?') {
            return Err("a SQLite URL takes no parameters: write sqlite://PATH".into());
        }
        std::path::absolute(path)
            .map_err(|_| "the SQLite URL names no file: write sqlite://PATH".into())
    }

    pub fn new(path: &Path, timeout: Duration) -> Self {
        let options = SqliteConnectOptions::new()
            .filename(path)
            .synchronous(SqliteSynchronous::Full)
            .pragma("fullfsync", "ON")
            .busy_timeout(timeout / 2)
            .disable_statement_logging();
        Self {
            path: path.into(),
            options,
            pool: Pool::new(1, 1, timeout),
        }
    }

    /// Only a migration creates the file. A store that vanishes must not come back empty.
    async fn connect(&self) -> DriverResult<SqliteConnection> {
        if !self.path.exists() {
            return Err(DriverError::NoTable("the file does not exist".into()));
        }
        self.options.connect().await.map_err(classify)
    }
}

#[async_trait]
impl Driver for Sqlite {
    const MIGRATIONS: Scripts = scripts!("sqlite");
    const NOW_MS: &'static str = "NULL";
    const LEAF_NAME_BYTES: &'static str = "leaf_alloc.biz_tag";
    const READ_ONLY: &'static str = "0";
    const SETTINGS: &'static [&'static str] = &[
        "SELECT 'version', 'SQLite ' || sqlite_version()",
        "SELECT 'journal_mode', journal_mode FROM pragma_journal_mode",
        "SELECT 'lower_case_table_names', 1",
    ];
    const TABLE_ENGINES: &'static str =
        "SELECT name, type, 0 FROM sqlite_schema WHERE name COLLATE NOCASE IN (?)";
    const COLUMNS: &'static str = "SELECT name, 'bigint', \"notnull\" AND dflt_value IS NULL AND NOT pk, NULL, NULL \
        FROM pragma_table_info(?)";
    const UNIQUE_KEYS: &'static str = "SELECT list.name, info.name \
        FROM pragma_index_list(?) list, pragma_index_info(list.name) info \
        WHERE list.\"unique\" AND NOT list.partial";
    const LEAF_LIKE_COLUMNS: &'static str = "SELECT tables.name \
        FROM sqlite_schema tables, pragma_table_info(tables.name) info \
        WHERE tables.type = 'table' AND LOWER(info.name) IN ('biz_tag', 'max_id', 'step')";
    const LEAF_RECORD: &'static str = "(singleton INT NOT NULL PRIMARY KEY, name TEXT NOT NULL)";

    fn judge(&self, survey: &Survey, found: &Examination) -> ServerFacts {
        checks::judge(survey, found)
    }

    /// A name that was inserted as a blob is no tag, since no text equals it. Blobs sort after all
    /// text, so they would be after every cursor.
    fn is_after(key: &str) -> String {
        format!("{key} > CAST(? AS TEXT) AND {key} < X''")
    }

    fn server(&self) -> &'static str {
        "''"
    }

    fn created(&self) -> &'static str {
        "NULL"
    }

    /// A file has no rivals.
    fn allow_rivals(&self, _: bool) {}

    fn breaks(&self) -> u64 {
        self.pool.breaks()
    }

    async fn query(&self, by: Priority, sql: &str, values: &[Value<'_>]) -> DriverResult<Vec<Row>> {
        let statement = Statement::new(sql, values);
        let connect = || self.connect();
        self.pool
            .run(by, connect, |c| Box::pin(statement.fetch(c)))
            .await
    }

    async fn execute(&self, by: Priority, sql: &str, values: &[Value<'_>]) -> DriverResult<u64> {
        let statement = Statement::new(sql, values);
        let connect = || self.connect();
        self.pool
            .run(by, connect, |c| Box::pin(statement.execute(c)))
            .await
    }

    async fn update(&self, by: Priority, rows: &[RowUpdate<'_>]) -> DriverResult<bool> {
        let statements = rows.iter().map(Statement::for_row).collect();
        let connect = || self.connect();
        self.pool
            .run(by, connect, |c| Box::pin(all_or_none(c, statements)))
            .await
    }

    /// SQLite gives a missing table no error code of its own, so this asks its catalog.
    async fn find_table(&self, table: &str) -> DriverResult<()> {
        let name = [table.into()];
        let rows = self.query(Priority::Control, FIND_TABLE, &name).await?;
        if rows.is_empty() {
            return Err(DriverError::NoTable(format!("no such table: {table}")));
        }
        Ok(())
    }

    async fn migrate(&self, statements: &[String]) -> DriverResult<()> {
        let options = self.options.clone().create_if_missing(true);
        let mut connection = options.connect().await.map_err(classify)?;
        // Switching to WAL ignores the busy timeout.
        let mut retry = Retry::default();
        while let Err(error) = run(&mut connection, "PRAGMA journal_mode = WAL").await {
            if !matches!(error, DriverError::Connection(_)) || retry.pause().await.is_err() {
                return Err(error);
            }
        }
        run(&mut connection, "BEGIN IMMEDIATE").await?;
        for statement in statements {
            match run(&mut connection, statement).await {
                Err(DriverError::Duplicate) => {}
                done => done?,
            }
        }
        run(&mut connection, "COMMIT").await
    }

    async fn may_create(&self) -> bool {
        true
    }

    async fn close(&self) {
        self.pool.close().await;
    }
}

async fn run(connection: &mut SqliteConnection, sql: &str) -> DriverResult<()> {
    let done = connection.execute(AssertSqlSafe(sql)).await;
    done.map(drop).map_err(classify)
}

async fn all_or_none(
    connection: &mut SqliteConnection,
    statements: Vec<Statement>,
) -> DriverResult<bool> {
    let transaction = async {
        run(connection, "BEGIN IMMEDIATE").await?;
        for statement in statements {
            if statement.fetch(connection).await?.len() != 1 {
                return run(connection, "ROLLBACK").await.map(|()| false);
            }
        }
        run(connection, "COMMIT").await.map(|()| true)
    };
    // Any error ends the connection, so that no later call finds the transaction open.
    let broken = |error| DriverError::Connection(StoreError::from(error).to_string());
    transaction.await.map_err(broken)
}

fn classify(error: sqlx::Error) -> DriverError {
    let Some(answer) = error.as_database_error() else {
        return DriverError::Connection(error.to_string());
    };
    let reason = answer.message().to_owned();
    let code = answer.code().and_then(|code| code.parse::<u32>().ok());
    match code.map(|extended| extended & 0xff) {
        _ if answer.is_unique_violation() => DriverError::Duplicate,
        _ if answer.kind() == sqlx::error::ErrorKind::NotNullViolation => DriverError::Null(reason),
        // PERM, READONLY
        Some(3 | 8) => DriverError::Denied(reason),
        // ERROR, CORRUPT, NOTADB
        Some(1 | 11 | 26) => DriverError::Other(StoreError::Unfit(reason)),
        // CONSTRAINT
        Some(19) => DriverError::Other(StoreError::Unfit(reason)),
        // CANTOPEN
        Some(14) => DriverError::Other(StoreError::Refused(format!(
            "{reason}; check that its folder exists and is writable"
        ))),
        _ => DriverError::Connection(reason),
    }
}
