//! An empty database for one test.
//!
//! Most tests that need a server take whichever kind the run is for: MySQL, or PostgreSQL if
//! `TEST_SERVER=postgres` is set. A test of what only one kind does names that kind.

use std::sync::Arc;

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, Row};
use tempfile::TempDir;

use super::{MySql, Postgres, Proxy, Server, Setup, block_on, until};

pub enum Database {
    Sqlite(TempDir),
    MySql(Arc<MySql>, String),
    Postgres(Arc<Postgres>, String),
}

fn is_run_for_postgres() -> bool {
    match std::env::var("TEST_SERVER").as_deref() {
        Ok("postgres") => true,
        Ok("mysql") | Err(_) => false,
        Ok(other) => panic!("TEST_SERVER must be mysql or postgres, and not {other}"),
    }
}

impl Database {
    pub fn sqlite() -> Self {
        Self::Sqlite(tempfile::tempdir().unwrap())
    }

    pub fn mysql() -> Self {
        Self::on(MySql::shared())
    }

    pub fn postgres() -> Self {
        Self::on_postgres(Postgres::shared())
    }

    /// On a server that other tests use too.
    pub fn shared() -> Self {
        match is_run_for_postgres() {
            true => Self::postgres(),
            false => Self::mysql(),
        }
    }

    /// On a server that this test may kill or freeze.
    pub fn own() -> Self {
        match is_run_for_postgres() {
            true => Self::on_postgres(Postgres::own(&[])),
            false => Self::own_mysql(),
        }
    }

    pub fn own_mysql() -> Self {
        Self::on(MySql::own(&[]))
    }

    pub fn on(server: Arc<MySql>) -> Self {
        let name = server.database();
        Self::MySql(server, name)
    }

    pub fn on_postgres(server: Arc<Postgres>) -> Self {
        let name = server.database();
        Self::Postgres(server, name)
    }

    /// A primary, and a read-only replica of it. Each has a server of its own.
    pub fn replicated() -> [Self; 2] {
        match is_run_for_postgres() {
            true => Self::replicated_postgres(),
            false => Self::replicated_mysql(),
        }
    }

    pub fn replicated_postgres() -> [Self; 2] {
        let primary = Self::on_postgres(Postgres::own(&[]));
        let standby = primary.postgres_server().standby();
        let standby = Self::Postgres(standby, primary.name().into());
        [primary, standby]
    }

    pub fn replicated_mysql() -> [Self; 2] {
        let primary = Self::on(MySql::own(&["--server-id=1", "--log-bin=log"]));
        let replica = MySql::own(&["--server-id=2", "--read-only"]);
        replica.sql("", "DROP USER app@'%'");
        primary.sql("GRANT REPLICATION SLAVE ON *.* TO app@'%'");
        let port = primary.server().port().number;
        let follow = format!(
            "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port}, MASTER_USER = 'app', \
             MASTER_PASSWORD = 'p@ss/w0rd'; START SLAVE"
        );
        replica.sql("", &follow);
        let replica = Self::MySql(replica, primary.name().into());
        [primary, replica]
    }

    /// Lets this replica catch up with `primary`, and then has it miss all that follows.
    pub fn lag_behind(&self, primary: &Self) {
        if let Self::Postgres(standby, _) = self {
            let position = &primary.sql("SELECT pg_current_wal_flush_lsn()")[0];
            let has_it = format!("SELECT pg_last_wal_replay_lsn() >= '{position}'");
            until("the standby has caught up", || {
                standby.sql("", &has_it) == ["t"]
            });
            standby.set("primary_conninfo", "");
            return until("the standby has stopped following", || {
                standby
                    .sql("", "SELECT pid FROM pg_stat_wal_receiver")
                    .is_empty()
            });
        }
        let position = &primary.sql("SELECT @@gtid_binlog_pos")[0];
        let wait = format!("SELECT MASTER_GTID_WAIT('{position}', 90); STOP SLAVE");
        assert_eq!(self.server().sql("", &wait), ["0"]);
    }

    pub fn promote(&self) {
        match self {
            Self::Postgres(..) => assert_eq!(self.sql("SELECT pg_promote()"), ["t"]),
            _ => self.set_read_only(false),
        }
    }

    /// Connections that are open stay so.
    pub fn set_read_only(&self, is_on: bool) {
        let value = if is_on { "on" } else { "off" };
        match self {
            Self::Postgres(server, _) => server.set("default_transaction_read_only", value),
            _ => drop(
                self.server()
                    .sql("", &format!("SET GLOBAL read_only = {value}")),
            ),
        }
    }

    /// SQLite, and a server.
    pub fn both() -> [Self; 2] {
        [Self::sqlite(), Self::shared()]
    }

    pub fn server(&self) -> &dyn Server {
        self.parts().0
    }

    pub fn mysql_server(&self) -> &MySql {
        match self {
            Self::MySql(server, _) => server,
            _ => panic!("this database is not on MySQL"),
        }
    }

    pub fn postgres_server(&self) -> &Postgres {
        match self {
            Self::Postgres(server, _) => server,
            _ => panic!("this database is not on PostgreSQL"),
        }
    }

    pub fn name(&self) -> &str {
        self.parts().1
    }

    fn parts(&self) -> (&dyn Server, &str) {
        match self {
            Self::MySql(server, name) => (&**server, name),
            Self::Postgres(server, name) => (&**server, name),
            Self::Sqlite(_) => panic!("SQLite has no server"),
        }
    }

    pub fn url(&self) -> String {
        match self {
            Self::Sqlite(folder) => format!("sqlite://{}/ids.db", folder.path().display()),
            _ => self.server().url(self.name()),
        }
    }

    /// Its URL, for a proxy on this port.
    pub fn url_through(&self, port: u16) -> String {
        self.server().url_through(port, self.name())
    }

    pub fn node(&self) -> Setup {
        Setup::new(&self.url())
    }

    pub fn node_with(&self, witness: &Self) -> Setup {
        self.node().set("witness_url", &witness.url())
    }

    /// Sets up a store here, with that witness.
    pub fn pair_with(&self, witness: &Self) {
        self.node_with(witness).run("migrate").out();
    }

    /// A node that reaches this database through a proxy of its own.
    pub fn proxied_node(&self) -> (Setup, Proxy) {
        let (url, proxy) = self.proxied_url();
        (Setup::new(&url), proxy)
    }

    pub fn proxied_url(&self) -> (String, Proxy) {
        let proxy = Proxy::to(self.server().port().number);
        (self.url_through(proxy.port()), proxy)
    }

    /// Runs statements as an operator would, and returns the first column of their rows.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> Vec<String> {
        let folder = match self {
            Self::Sqlite(folder) => folder.path(),
            _ => return self.server().sql(self.name(), sql),
        };
        block_on(async {
            let options = SqliteConnectOptions::new().filename(folder.join("ids.db"));
            let mut connection = options.create_if_missing(true).connect().await.unwrap();
            let rows = connection.fetch_all(AssertSqlSafe(sql)).await.unwrap();
            rows.iter().map(|row| row.get_unchecked(0)).collect()
        })
    }

    /// Runs statements in a transaction that stays open, with its locks, until `meanwhile` returns.
    pub fn while_locked<T>(&self, sql: &str, meanwhile: impl FnOnce() -> T) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let _session: Box<dyn Send> = runtime.as_ref().unwrap().block_on(async {
            if let Self::Postgres(server, name) = self {
                let mut session = server.as_root(name).connect().await.unwrap();
                session
                    .execute(AssertSqlSafe(format!("BEGIN; {sql}")))
                    .await
                    .unwrap();
                return Box::new(session) as Box<dyn Send>;
            }
            let options = self.mysql_server().as_root(self.name());
            let mut session = options.connect().await.unwrap();
            let sql = format!("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN; {sql}");
            session.execute(AssertSqlSafe(sql)).await.unwrap();
            Box::new(session)
        });
        meanwhile()
    }

    /// Words that only the statement which sets this column has.
    pub fn words_of_update(&self, table: &str, column: &str) -> String {
        match self {
            Self::Postgres(..) => format!("UPDATE {table} stored SET {column}"),
            _ => format!("SET {table}.{column}"),
        }
    }

    /// How a node's log shows that a wait for a lock has run out.
    pub fn lock_error(&self) -> &'static str {
        match self {
            Self::Postgres(..) => "(error 55P03)",
            _ => "(error 1205)",
        }
    }

    /// The names of its tables.
    pub fn tables(&self) -> Vec<String> {
        self.sql(match self {
            Self::Sqlite(_) => "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY 1",
            Self::MySql(..) => "SHOW TABLES",
            Self::Postgres(..) => "SELECT relname FROM pg_stat_user_tables ORDER BY 1",
        })
    }

    #[track_caller]
    pub fn number(&self, sql: &str) -> i64 {
        self.sql(sql)[0].parse().unwrap()
    }

    #[track_caller]
    /// The sum of MariaDB's status counters whose names match this regular expression.
    pub fn status(&self, counters: &str) -> i64 {
        let sql = "SELECT SUM(variable_value) FROM information_schema.global_status";
        self.number(&format!("{sql} WHERE variable_name RLIKE '^({counters})$'"))
    }

    pub fn max_id(&self, tag: &str) -> i64 {
        self.number(&format!(
            "SELECT max_id FROM leaf_alloc WHERE biz_tag = '{tag}'"
        ))
    }
}
