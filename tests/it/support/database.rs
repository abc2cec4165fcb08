//! An empty database for one test.

use std::process::Command;
use std::sync::Arc;

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, Row};
use tempfile::{NamedTempFile, TempDir};

use super::{MySql, Proxy, Setup, block_on, find_program};

pub enum Database {
    Sqlite(TempDir),
    MySql(Arc<MySql>, String),
}

impl Database {
    pub fn sqlite() -> Self {
        Self::Sqlite(tempfile::tempdir().unwrap())
    }

    pub fn mysql() -> Self {
        Self::on(MySql::shared())
    }

    /// On a server that this test may kill or freeze.
    pub fn own_mysql() -> Self {
        Self::on(MySql::own(&[]))
    }

    pub fn on(server: Arc<MySql>) -> Self {
        let name = server.database();
        Self::MySql(server, name)
    }

    pub fn both() -> [Self; 2] {
        [Self::sqlite(), Self::mysql()]
    }

    pub fn server(&self) -> &MySql {
        self.parts().0
    }

    pub fn name(&self) -> &str {
        self.parts().1
    }

    fn parts(&self) -> (&MySql, &str) {
        match self {
            Self::MySql(server, name) => (server, name),
            Self::Sqlite(_) => panic!("SQLite has no server"),
        }
    }

    pub fn url(&self) -> String {
        match self {
            Self::Sqlite(folder) => format!("sqlite://{}/ids.db", folder.path().display()),
            Self::MySql(server, name) => server.url(name),
        }
    }

    pub fn node(&self) -> Setup {
        Setup::new(&self.url())
    }

    /// A node that reaches this database through a proxy of its own.
    pub fn proxied_node(&self) -> (Setup, Proxy) {
        let proxy = Proxy::to(self.server().port.number);
        (
            Setup::new(&MySql::url_through(proxy.port(), self.name())),
            proxy,
        )
    }

    /// Runs statements as an operator would, and returns the first column of their rows.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> Vec<String> {
        let folder = match self {
            Self::MySql(server, name) => return server.sql(name, sql),
            Self::Sqlite(folder) => folder.path(),
        };
        block_on(async {
            let options = SqliteConnectOptions::new().filename(folder.join("ids.db"));
            let mut connection = options.create_if_missing(true).connect().await.unwrap();
            let rows = connection.fetch_all(AssertSqlSafe(sql)).await.unwrap();
            rows.iter().map(|row| row.get_unchecked(0)).collect()
        })
    }

    fn tool(&self, names: &[&str]) -> Command {
        let mut command = Command::new(find_program(names));
        command
            .args(["--no-defaults", "--user=root", "--socket"])
            .arg(self.server().socket());
        command.arg(self.name());
        command
    }

    pub fn dump(&self) -> NamedTempFile {
        let file = NamedTempFile::new().unwrap();
        let mut dump = self.tool(&["mariadb-dump", "mysqldump"]);
        dump.args(["--single-transaction", "--hex-blob"])
            .stdout(file.reopen().unwrap());
        assert!(dump.status().unwrap().success());
        file
    }

    pub fn restore(&self, dump: &NamedTempFile) {
        let mut client = self.tool(&["mariadb", "mysql"]);
        assert!(
            client
                .stdin(dump.reopen().unwrap())
                .status()
                .unwrap()
                .success()
        );
    }

    #[track_caller]
    pub fn number(&self, sql: &str) -> i64 {
        self.sql(sql)[0].parse().unwrap()
    }

    #[track_caller]
    pub fn max_id(&self, tag: &str) -> i64 {
        self.number(&format!(
            "SELECT max_id FROM leaf_alloc WHERE biz_tag = '{tag}'"
        ))
    }
}
