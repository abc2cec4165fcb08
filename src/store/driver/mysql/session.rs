//! One connection to MySQL: logging in, a safe session, and statements that reach the primary.
//!
//! A proxy may send a plain `SELECT` to a replica, but it keeps a transaction on the primary. So each
//! read is a transaction. A write is one autocommitted statement, so a paused node holds no row lock.
//! No packet has two statements, because some proxies fail on those.

use std::collections::BTreeMap;

use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlSslMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, Row as _};

use super::errors::{classify, classify_login};
use crate::store::StoreError;
use crate::store::driver::connector::{Opened, Server};
use crate::store::driver::{DriverError, DriverResult, Row};

/// A server's defaults may leave a reservation uncommitted, or cut a name or a result in silence.
const SESSION: [&str; 3] = [
    "SET NAMES utf8mb4",
    // `wait_timeout` ends the read of a paused node, which would hold up an `ALTER` or a restore.
    "SET autocommit = 1, time_zone = '+00:00', \
     sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', \
     innodb_lock_wait_timeout = 1, lock_wait_timeout = 2, wait_timeout = 30, \
     sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_safe_updates = 0",
    // Its reads take no locks and see only commits, and it works with every binlog format.
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
];

/// Alibaba's proxy and ShardingSphere can send even a transaction's reads to a replica, unless told.
const ON_PRIMARY: &str = "/*FORCE_MASTER*/ /* SHARDINGSPHERE_HINT: WRITE_ROUTE_ONLY=true */";
/// A server takes no writes if any of these is on. An Aurora reader may have only the second.
pub(super) const READ_ONLY_FLAGS: [&str; 4] = [
    "read_only",
    "innodb_read_only",
    "transaction_read_only",
    "tx_read_only",
];
/// These are the same for two URLs that lead to one server.
const FINGERPRINT: [&str; 5] = ["server_uuid", "server_id", "hostname", "port", "datadir"];

/// What tells one server from another. Each of these survives a plain restart.
pub(super) mod identity {
    /// Replication demands that each server has its own.
    pub const MARIADB: &str = "@@server_id";
    pub const MYSQL: &str = "@@server_uuid";
    /// Every member has every commit, so the whole cluster counts as one server.
    pub const GALERA: &str = "CONCAT('galera ', @@wsrep_cluster_name)";
}

impl Server for MySqlConnectOptions {
    type Connection = MySqlConnection;
    const REQUIRE_TLS: &'static str = "ssl-mode=required";

    async fn open(&self) -> DriverResult<Opened<MySqlConnection>> {
        // sqlx's own changes to the session upset ProxySQL and Vitess.
        let options = self
            .clone()
            .pipes_as_concat(false)
            .no_engine_substitution(false)
            .set_names(false)
            .timezone(None)
            .disable_statement_logging();
        prepare(options.connect().await.map_err(classify_login)?).await
    }

    fn without_tls(&self) -> Option<Self> {
        let is_optional = matches!(self.get_ssl_mode(), MySqlSslMode::Preferred);
        is_optional.then(|| self.clone().ssl_mode(MySqlSslMode::Disabled))
    }
}

async fn prepare(mut connection: MySqlConnection) -> DriverResult<Opened<MySqlConnection>> {
    for statement in SESSION {
        write(&mut connection, statement).await?;
    }
    let facts = read_facts(&mut connection).await?;
    let fact = |name: &str| facts.get(name).cloned().unwrap_or_default();
    let is_on = |name: &str| !matches!(&*fact(name), "" | "0" | "OFF");
    let mut fingerprint = FINGERPRINT.map(fact).to_vec();
    let identity = if is_on("wsrep_on") {
        // A member may not have applied what another has committed.
        write(&mut connection, "SET wsrep_sync_wait = 7").await?;
        let cluster = read(
            &mut connection,
            "SHOW STATUS LIKE 'wsrep_cluster_state_uuid'",
        )
        .await?;
        fingerprint = cluster.iter().map(|row| row.text(1)).collect();
        identity::GALERA
    } else if is_on("server_uuid") {
        identity::MYSQL
    } else {
        identity::MARIADB
    };
    Ok(Opened {
        connection,
        is_read_only: READ_ONLY_FLAGS.into_iter().any(is_on),
        identity,
        fingerprint,
    })
}

/// Reads the server's variables, in the session's first transaction.
async fn read_facts(connection: &mut MySqlConnection) -> DriverResult<BTreeMap<String, String>> {
    let names = [
        &["wsrep_on", "completion_type"][..],
        &READ_ONLY_FLAGS,
        &FINGERPRINT,
    ]
    .concat();
    let sql = format!(
        "SHOW VARIABLES WHERE Variable_name IN ('{}')",
        names.join("', '")
    );
    write(connection, "BEGIN").await?;
    let rows = fetch(connection, &sql).await?;
    let facts: BTreeMap<_, _> = rows.iter().map(|row| (row.text(0), row.text(1))).collect();
    // Otherwise each `COMMIT` would begin a transaction, and the next write would not be committed.
    // Not every server has this variable, so it is set only where it has to be.
    if facts
        .get("completion_type")
        .is_some_and(|value| value != "NO_CHAIN")
    {
        write(connection, "SET completion_type = 0").await?;
    }
    write(connection, "COMMIT").await?;
    Ok(facts)
}

/// Reads from the primary.
pub(super) async fn read(connection: &mut MySqlConnection, sql: &str) -> DriverResult<Vec<Row>> {
    write(connection, "BEGIN").await?;
    let rows = fetch(connection, sql).await;
    if matches!(rows, Err(DriverError::Connection(_))) {
        return rows;
    }
    // Any error here ends the connection, so that no later write finds the transaction open.
    let broken = |error| DriverError::Connection(StoreError::from(error).to_string());
    write(connection, "COMMIT").await.map_err(broken)?;
    rows
}

async fn fetch(connection: &mut MySqlConnection, sql: &str) -> DriverResult<Vec<Row>> {
    let rows = connection
        .fetch_all(AssertSqlSafe(format!("{ON_PRIMARY} {sql}")))
        .await;
    let decode = |row: sqlx::mysql::MySqlRow| {
        let cell = |column| row.try_get_unchecked(column).map_err(classify);
        (0..row.len()).map(cell).collect::<Result<_, _>>().map(Row)
    };
    rows.map_err(classify)?.into_iter().map(decode).collect()
}

/// Returns how many rows matched, whether or not they changed.
pub(super) async fn write(connection: &mut MySqlConnection, sql: &str) -> DriverResult<u64> {
    let done = connection.execute(AssertSqlSafe(sql)).await;
    Ok(done.map_err(classify)?.rows_affected())
}
