//! A MariaDB or MySQL server in a temporary folder. `TEST_MYSQLD` names the binary to use.

use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use rustix::process::Signal;
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, Row};
use tempfile::TempDir;

use super::process::at_exit;
use super::{Certificates, Port, Process, Server, block_on, find_program, until};

/// `p@ss/w0rd`, as a URL has it.
const PASSWORD: &str = "p%40ss%2Fw0rd";

pub struct MySql {
    process: Mutex<Option<Process>>,
    pub port: Port,
    pub certificates: Certificates,
    binary: PathBuf,
    is_mariadb: bool,
    options: Vec<String>,
    databases: AtomicU32,
    folder: TempDir,
    /// Removes the folder of a server that is never dropped.
    cleaner: Child,
}

impl MySql {
    /// One server for all the tests that neither stop nor reconfigure it.
    pub fn shared() -> Arc<Self> {
        static SHARED: OnceLock<Arc<MySql>> = OnceLock::new();
        SHARED.get_or_init(|| Self::own(&[])).clone()
    }

    /// A server for one test, with these options besides the usual.
    pub fn own(options: &[&str]) -> Arc<Self> {
        let named = std::env::var_os("TEST_MYSQLD").map(PathBuf::from);
        let binary = named.unwrap_or_else(|| find_program(&["mariadbd", "mysqld"]));
        let version = Command::new(&binary).arg("--version").output();
        let version = version.unwrap_or_else(|e| panic!("cannot run {}: {e}", binary.display()));
        let folder = tempfile::tempdir().unwrap();
        let server = Self {
            process: Mutex::new(None),
            port: Port::new(),
            certificates: Certificates::new(folder.path()),
            is_mariadb: String::from_utf8_lossy(&version.stdout).contains("MariaDB"),
            binary,
            options: options.iter().map(|&option| option.into()).collect(),
            databases: AtomicU32::new(0),
            cleaner: at_exit(r#"sleep 1; rm -rf "$1""#, folder.path().to_str().unwrap()),
            folder,
        };
        server.install();
        server.start();
        // On MySQL 8 this user is on caching_sha2_password.
        server.sql(
            "",
            "CREATE USER IF NOT EXISTS app@'%' IDENTIFIED BY 'p@ss/w0rd'",
        );
        Arc::new(server)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.arg("--no-defaults");
        command.arg(format!("--datadir={}", self.path("data").display()));
        // Servers that share a folder for temporary tables delete each other's.
        command.arg(format!("--tmpdir={}", self.folder.path().display()));
        command.args(["--innodb-buffer-pool-size=64M", "--innodb-use-native-aio=0"]);
        command.arg(match self.is_mariadb {
            true => "--innodb-log-file-size=16M",
            false => "--loose-innodb-redo-log-capacity=16M",
        });
        if rustix::process::geteuid().is_root() {
            // Galera copies data by rsync, whose daemon cannot write when root starts it.
            let is_galera = self.options.iter().any(|option| option == "--wsrep-on=ON");
            let user = if is_galera { "mysql" } else { "root" };
            Command::new("chown")
                .args(["-R", user])
                .arg(self.folder.path())
                .status()
                .unwrap();
            command.arg(format!("--user={user}"));
        }
        command
    }

    fn install(&self) {
        let mut command = self.command(&self.binary);
        if self.is_mariadb {
            command = self.command(&find_program(&["mariadb-install-db", "mysql_install_db"]));
            command.args(["--auth-root-authentication-method=normal", "--skip-test-db"]);
        } else {
            command.arg("--initialize-insecure");
        }
        let status = Process::spawn(&mut command, &self.path("log")).wait();
        assert!(
            status.success(),
            "cannot set up the server:\n{}",
            self.log()
        );
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    /// Stops the server cleanly, and starts it with more options or variables.
    pub fn restart_with(&self, change: impl FnOnce(&mut Command) -> &mut Command) {
        self.signal(Signal::TERM);
        self.process.lock().unwrap().take().unwrap().wait();
        self.start_with(change);
    }

    fn start_with(&self, change: impl FnOnce(&mut Command) -> &mut Command) {
        let mut command = self.command(&self.binary);
        change(&mut command);
        command.args([
            format!("--port={}", self.port.number),
            format!("--socket={}", self.socket().display()),
            format!("--pid-file={}", self.path("pid").display()),
            format!("--ssl-cert={}", self.certificates.certificate.display()),
            format!("--ssl-key={}", self.certificates.key.display()),
        ]);
        command.args([
            "--bind-address=127.0.0.1",
            "--skip-name-resolve",
            "--max-connections=500",
        ]);
        if !self.is_mariadb {
            command.args([
                "--loose-mysqlx=OFF",
                "--performance-schema=OFF",
                "--skip-log-bin",
            ]);
        }
        let mut process = Process::spawn(command.args(&self.options), &self.path("log"));
        until("the database answers", || {
            assert!(
                process.exited().is_none(),
                "the server stopped:\n{}",
                self.log()
            );
            self.try_sql("", "SELECT COUNT(*) FROM mysql.db").is_ok()
        });
        *self.process.lock().unwrap() = Some(process);
    }

    /// The URL by which `app` reaches a database through `port`, without TLS.
    pub fn url_through(port: u16, database: &str) -> String {
        format!("mysql://app:{PASSWORD}@127.0.0.1:{port}/{database}?ssl-mode=disabled")
    }

    /// The same as [`Server::url`], with the server's certificate checked against `authority`.
    pub fn tls_url(&self, database: &str, authority: &Path) -> String {
        let tls = format!("verify_identity&ssl-ca={}", authority.display());
        self.url(database).replace("disabled", &tls)
    }

    pub fn socket(&self) -> PathBuf {
        self.path("socket")
    }

    /// How the superuser connects.
    pub fn as_root(&self, database: &str) -> MySqlConnectOptions {
        let options = MySqlConnectOptions::new()
            .socket(self.socket())
            .username("root");
        let options = options.ssl_mode(MySqlSslMode::Disabled);
        if database.is_empty() {
            options
        } else {
            options.database(database)
        }
    }
}

impl Server for MySql {
    fn port(&self) -> &Port {
        &self.port
    }

    fn data_folder(&self) -> PathBuf {
        self.path("data")
    }

    fn start(&self) {
        self.start_with(|command| command);
    }

    fn kill(&self) {
        self.process.lock().unwrap().take();
    }

    fn signal(&self, signal: Signal) {
        let process = self.process.lock().unwrap();
        process.as_ref().unwrap().signal(signal);
    }

    fn database(&self) -> String {
        let name = format!("ids{}", self.databases.fetch_add(1, Relaxed));
        self.create(&name);
        name
    }

    fn create(&self, name: &str) {
        self.sql(
            "",
            &format!("CREATE DATABASE {name}; GRANT ALL ON {name}.* TO app@'%'"),
        );
    }

    fn url_through(&self, port: u16, database: &str) -> String {
        Self::url_through(port, database)
    }

    fn try_sql(&self, database: &str, sql: &str) -> sqlx::Result<Vec<String>> {
        block_on(async {
            let mut connection = self.as_root(database).connect().await?;
            connection.execute("SET autocommit = 1").await?;
            let rows = connection.fetch_all(AssertSqlSafe(sql)).await?;
            connection.close().await?;
            let first = |row: &sqlx::mysql::MySqlRow| {
                Ok(row
                    .try_get_unchecked::<Option<String>, _>(0)?
                    .unwrap_or_default())
            };
            rows.iter().map(first).collect()
        })
    }
}

impl Drop for MySql {
    fn drop(&mut self) {
        self.kill();
        let _ = self.cleaner.kill();
        let _ = self.cleaner.wait();
    }
}
