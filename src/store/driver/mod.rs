//! What the statements in `sql` need from a database, and one driver for each kind.

#[cfg(feature = "_servers")]
mod connector;
#[cfg(feature = "_servers")]
mod lock_memory;
#[cfg(feature = "mysql")]
mod mysql;
mod pool;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;
mod survey;
#[cfg(feature = "_servers")]
mod urls;

use std::io::ErrorKind::{InvalidData, UnexpectedEof};

use async_trait::async_trait;

#[cfg(feature = "mysql")]
pub(super) use mysql::MySql;
#[cfg(feature = "postgres")]
pub(super) use postgres::{Postgres, Schemas};
#[cfg(feature = "sqlite")]
pub(super) use sqlite::Sqlite;
pub(super) use survey::{Survey, TableEngine};
#[cfg(feature = "_servers")]
pub(super) use urls::Urls;

use super::examination::ServerFacts;
use super::migrations::Scripts;
use super::{Examination, StoreError};
use Assignment::{Raise, Set};

pub(super) type DriverResult<T> = Result<T, DriverError>;
/// The name of a column. It is never a user's text.
type Column = &'static str;

#[derive(Debug)]
pub(super) enum DriverError {
    /// A unique key already has this value.
    Duplicate,
    /// A column that takes no NULL was given one, or no value.
    Null(String),
    /// The database undid the statement in favour of another.
    Conflict,
    /// A table is missing. For a moment, that is usual during a restore.
    NoTable(String),
    /// A table has been missing for longer than a restore takes to make it again.
    LostTable(String),
    /// This user lacks a right that the statement needs.
    Denied(String),
    /// Text was compared with a column whose character set lacks some of it.
    Charset(String),
    /// The server takes no more connections just now. Those that are open are sound.
    Full(String),
    /// Another client holds a lock that the statement needs. The connection is sound.
    Locked(String),
    /// The connection is broken, or may be.
    Connection(String),
    Other(StoreError),
}

impl From<DriverError> for StoreError {
    fn from(error: DriverError) -> Self {
        match error {
            DriverError::Duplicate | DriverError::Conflict => {
                Self::Unavailable("the statement clashed with another".into())
            }
            DriverError::Null(reason) => {
                Self::Unfit(format!("{reason}; give that column a default"))
            }
            DriverError::NoTable(reason) => Self::Refused(reason),
            DriverError::Denied(reason) => Self::Denied(reason),
            DriverError::LostTable(reason) | DriverError::Charset(reason) => Self::Unfit(reason),
            DriverError::Connection(reason)
            | DriverError::Full(reason)
            | DriverError::Locked(reason) => Self::Unavailable(reason),
            DriverError::Other(error) => error,
        }
    }
}

impl DriverError {
    fn refused(reason: String) -> Self {
        Self::Other(StoreError::Refused(reason))
    }

    fn tls(reason: String) -> Self {
        Self::Other(StoreError::Tls(reason))
    }

    /// For an error that is not a server's answer.
    fn of_connection(error: &sqlx::Error) -> Self {
        match error {
            sqlx::Error::Tls(_) => Self::tls(error.to_string()),
            sqlx::Error::Configuration(_) => Self::refused(error.to_string()),
            // How rustls reports a handshake or a certificate that it does not accept.
            sqlx::Error::Io(io) if io.kind() == InvalidData => {
                Self::tls(format!("TLS failed: {io}"))
            }
            sqlx::Error::Io(io) if io.kind() == UnexpectedEof => {
                Self::Connection("the server closed the connection".into())
            }
            sqlx::Error::Io(io) => Self::Connection(io.to_string()),
            _ => Self::Connection(error.to_string()),
        }
    }

    pub fn is_no_table(&self) -> bool {
        matches!(self, Self::NoTable(_) | Self::LostTable(_))
    }
}

/// Heartbeats, leases and catalog reads have connections that no number of refills can take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Priority {
    Control,
    Normal,
}

/// The value of a `?` in a statement.
#[derive(Debug, Clone, Copy)]
pub(super) enum Value<'a> {
    Int(i64),
    Text(&'a str),
    /// A name that is not UTF-8, or has a NUL. Only [`Driver::is_after`] takes one.
    Bytes(&'a [u8]),
    Null,
}

impl From<i64> for Value<'_> {
    fn from(value: i64) -> Self {
        Self::Int(value)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(value: &'a str) -> Self {
        Self::Text(value)
    }
}

impl<'a> From<&'a String> for Value<'a> {
    fn from(value: &'a String) -> Self {
        Self::Text(value)
    }
}

/// The statement, with a value in the place of each `?`.
fn render(sql: &str, values: &[Value<'_>], literal: fn(&Value<'_>) -> String) -> String {
    assert_eq!(sql.matches('?').count(), values.len(), "in {sql}");
    let mut pieces = sql.split('?');
    let mut text = String::from(pieces.next().unwrap_or_default());
    for (value, piece) in values.iter().zip(pieces) {
        text.extend([&*literal(value), piece]);
    }
    text
}

/// One row of a result. Numbers come as their digits.
#[derive(Debug)]
pub(super) struct Row(Vec<Option<Vec<u8>>>);

impl Row {
    /// Returns `None` for NULL.
    pub fn get(&self, column: usize) -> Option<&[u8]> {
        self.0.get(column)?.as_deref()
    }

    /// A column's bytes. NULL reads as empty.
    pub fn bytes(&self, column: usize) -> Vec<u8> {
        self.get(column).unwrap_or_default().into()
    }

    /// A column's text. NULL reads as empty.
    pub fn text(&self, column: usize) -> String {
        String::from_utf8_lossy(self.get(column).unwrap_or_default()).into()
    }

    pub fn int(&self, column: usize) -> Result<i64, StoreError> {
        let text = String::from_utf8_lossy(self.get(column).unwrap_or(b"NULL"));
        text.parse()
            .map_err(|_| StoreError::Unfit(format!("the store has {text:?} for a number")))
    }
}

/// One row's part in a compare-and-set: conditions that pick at most one row, and its new values.
#[derive(Debug)]
pub(super) struct RowUpdate<'a> {
    table: &'a str,
    conditions: Vec<(Column, Condition, Value<'a>)>,
    assignments: Vec<(Column, Assignment, Value<'a>)>,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Condition {
    Equal,
    /// Equal character for character, whatever the column's collation.
    Exact,
    AtMost,
    AtLeast,
}

#[derive(Debug, Clone, Copy)]
enum Assignment {
    Set,
    Raise,
}

impl<'a> RowUpdate<'a> {
    pub fn of(table: &'a str) -> Self {
        Self {
            table,
            conditions: Vec::new(),
            assignments: Vec::new(),
        }
    }

    /// Adds a condition.
    pub fn when(mut self, column: Column, is: Condition, value: impl Into<Value<'a>>) -> Self {
        self.conditions.push((column, is, value.into()));
        self
    }

    /// Adds the condition that the column has this value.
    pub fn with(self, column: Column, value: impl Into<Value<'a>>) -> Self {
        self.when(column, Condition::Equal, value)
    }

    pub fn set(mut self, column: Column, value: impl Into<Value<'a>>) -> Self {
        self.assignments.push((column, Set, value.into()));
        self
    }

    /// Sets the column, unless it is greater already.
    pub fn raise(mut self, column: Column, value: i64) -> Self {
        self.assignments.push((column, Raise, value.into()));
        self
    }
}

/// Every call is one autocommitted unit, ends within the store timeout, and may be dropped.
///
/// A statement has `?` for each value, and backticks around a name that needs quotes.
#[async_trait]
pub(super) trait Driver: Send + Sync {
    const MIGRATIONS: Scripts;
    /// An expression for the server's clock in Unix milliseconds, or NULL.
    const NOW_MS: &'static str;
    /// An expression for `leaf_alloc.biz_tag` that compares and sorts as UTF-8 bytes.
    const LEAF_NAME_BYTES: &'static str;

    /// An expression that is 0 unless the server is read-only.
    const READ_ONLY: &'static str;
    /// What ends a subquery of an `UPDATE`, so that its rows cannot change before the commit.
    const HOLD_ROWS: &'static str = "";

    /// Queries for the server's settings, by name and value.
    const SETTINGS: &'static [&'static str];
    /// A query for the tables in the list `?`: each one's name, its storage engine or NULL for a
    /// view, and 1 if a write to it may not be atomic or survive a crash.
    const TABLE_ENGINES: &'static str;
    /// A query for each column of the table `?`: its name, its type, 1 if an insert must give it, how
    /// many characters it holds, and its character set.
    const COLUMNS: &'static str;
    /// A query for each unique key of the table `?`, with one row for each of its columns.
    const UNIQUE_KEYS: &'static str;
    /// A query for the table of each column that is called `biz_tag`, `max_id` or `step`.
    const LEAF_LIKE_COLUMNS: &'static str;
    /// What follows the name in the `CREATE TABLE` of `idmint_leaf_table`.
    const LEAF_RECORD: &'static str;

    /// The statements of a migration's script. By default it is sent whole.
    fn statements(script: String) -> Vec<String> {
        vec![script]
    }
    /// The verdicts on the server, and on how it keeps the tables that were `found`.
    fn judge(&self, survey: &Survey, found: &Examination) -> ServerFacts;
    /// The condition that the name in `key` sorts after the one that a `?` gives.
    fn is_after(key: &str) -> String;
    /// An expression for the identity of the server, or of its cluster. It is right once connected.
    fn server(&self) -> &'static str;
    /// An expression for a positive number that changes when `idmint_tag` is made anew, or NULL if the
    /// database does not show that. It is right once connected.
    fn created(&self) -> &'static str;
    /// Whether a connection may be made while several of the listed servers take writes.
    fn allow_rivals(&self, are_allowed: bool);
    /// Counts the connections that have ended.
    fn breaks(&self) -> u64;
    async fn query(&self, by: Priority, sql: &str, values: &[Value<'_>]) -> DriverResult<Vec<Row>>;
    /// Returns how many rows matched.
    async fn execute(&self, by: Priority, sql: &str, values: &[Value<'_>]) -> DriverResult<u64>;
    /// Runs an `INSERT` into `table`.
    async fn insert(
        &self,
        by: Priority,
        _table: &str,
        sql: &str,
        values: &[Value<'_>],
    ) -> DriverResult<()> {
        self.execute(by, sql, values).await.map(drop)
    }
    /// Writes all of the rows if each meets its conditions, and otherwise none.
    async fn update(&self, by: Priority, rows: &[RowUpdate<'_>]) -> DriverResult<bool>;
    /// Like [`Self::update`], for the `shared` rows and those of many tags. Each tag has the same
    /// tables and columns, its companion first, and each of its rows begins with its name.
    ///
    /// Returns whether every tag was written. If not, some may have been: each wholly, and together
    /// with the shared rows.
    async fn update_tags<'a>(
        &self,
        mut shared: Vec<RowUpdate<'a>>,
        tags: Vec<Vec<RowUpdate<'a>>>,
    ) -> DriverResult<bool> {
        shared.extend(tags.into_iter().flatten());
        self.update(Priority::Normal, &shared).await
    }
    /// Fails if the table is missing; see [`DriverError::is_no_table`].
    async fn find_table(&self, table: &str) -> DriverResult<()>;
    /// Runs the statements that set up tables. Other processes may be running the same ones.
    async fn migrate(&self, statements: &[String]) -> DriverResult<()>;
    /// Whether this user may create tables. It creates none.
    async fn may_create(&self) -> bool;
    async fn close(&self);
}
