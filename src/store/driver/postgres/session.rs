//! One connection to PostgreSQL: logging in, and messages that bring their own settings.

use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::postgres::{PgConnection, PgRow, PgSslMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Either, Executor, Row as _};

use super::errors::{classify, classify_login};
use super::text::quoted;
use super::url::{Login, Schemas};
use crate::store::StoreError;
use crate::store::driver::connector::{Opened, Server};
use crate::store::driver::{DriverError, DriverResult, Row};

/// The server's defaults for these, and a role's, could lose a commit or hide a row.
///
/// At READ COMMITTED, a write that has waited for a row checks its conditions again. Without
/// `jit = off`, a join of tables that have no statistics yet would be compiled at each heartbeat.
const SAFE: &str = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; \
    SET LOCAL synchronous_commit = on; SET LOCAL row_security = off; SET LOCAL jit = off";

/// What tells one server from another. Each of these survives a plain restart.
pub(super) mod identity {
    /// A standby has the system identifier of its primary. But a promotion begins a new timeline, and
    /// so does a recovery to a point in time. The name of any WAL file begins with the present one.
    pub const TIMELINE: &str = "(SELECT system_identifier || ' ' || CASE WHEN pg_is_in_recovery() \
        THEN 'standby' ELSE left(pg_walfile_name('0/1'), 8) END FROM pg_control_system())";
    /// For a server that has no WAL files, such as Aurora.
    pub const CLUSTER: &str = "(SELECT system_identifier FROM pg_control_system())";
}

/// The statements that begin each message.
pub(super) struct Settings(String);

impl Settings {
    /// After `timeout`, the node has given up on a statement, so the server may as well.
    pub fn new(schemas: &Schemas, timeout: Duration) -> Self {
        let timeout_ms = timeout.as_millis().min(i32::MAX as u128);
        let mut sql = format!("{SAFE}; SET LOCAL statement_timeout = {timeout_ms}");
        if !schemas.0.is_empty() {
            let path: Vec<_> = schemas.0.iter().map(|name| quoted(name)).collect();
            sql += &format!("; SET LOCAL search_path = {}", path.join(", "));
        }
        Self(sql)
    }

    /// The whole message for `sql`.
    pub fn before(&self, sql: &str, lock_wait: Duration) -> String {
        let wait_ms = lock_wait.as_millis();
        format!("{}; SET LOCAL lock_timeout = {wait_ms}; {sql}", self.0)
    }
}

/// The answer to a message, after its commit.
#[derive(Default)]
pub(super) struct Answer {
    pub rows: Vec<Row>,
    /// How many rows a write matched, whether or not they changed.
    pub matched: u64,
}

pub(super) async fn send(connection: &mut PgConnection, message: String) -> DriverResult<Answer> {
    let mut answer = Answer::default();
    let mut parts = connection.fetch_many(AssertSqlSafe(message));
    while let Some(part) = parts.try_next().await.map_err(classify)? {
        match part {
            Either::Left(done) => answer.matched += done.rows_affected(),
            Either::Right(row) => answer.rows.push(decode(&row)?),
        }
    }
    Ok(answer)
}

fn decode(row: &PgRow) -> DriverResult<Row> {
    let cell = |column| {
        let text: Option<String> = row.try_get_unchecked(column).map_err(classify)?;
        Ok(text.map(String::into_bytes))
    };
    (0..row.len()).map(cell).collect::<Result<_, _>>().map(Row)
}

impl Server for Login {
    type Connection = PgConnection;
    const REQUIRE_TLS: &'static str = "sslmode=require";

    async fn open(&self) -> DriverResult<Opened<PgConnection>> {
        const FACTS: &str = "SELECT current_setting('transaction_read_only'), \
            extract(epoch FROM pg_postmaster_start_time())";
        let options = self.options.clone().disable_statement_logging();
        let mut connection = options.connect().await.map_err(classify_login)?;
        let mut ask = async |identity| {
            let answer = send(&mut connection, format!("{FACTS}, {identity}")).await;
            answer.map(|answer| (identity, answer.rows))
        };
        let (identity, rows) = match ask(identity::TIMELINE).await {
            Err(DriverError::Other(StoreError::Unfit(_))) => ask(identity::CLUSTER).await,
            answer => answer,
        }?;
        let no_row = || DriverError::Connection("the server did not describe itself".into());
        let facts = rows.first().ok_or_else(no_row)?;
        Ok(Opened {
            connection,
            is_read_only: facts.text(0) == "on",
            identity,
            fingerprint: vec![facts.text(1), facts.text(2)],
        })
    }

    fn without_tls(&self) -> Option<Self> {
        let is_optional = matches!(self.options.get_ssl_mode(), PgSslMode::Prefer);
        is_optional.then(|| Self {
            options: self.options.clone().ssl_mode(PgSslMode::Disable),
            schemas: self.schemas.clone(),
        })
    }
}
