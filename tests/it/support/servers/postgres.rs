//! A PostgreSQL server in a temporary folder. `TEST_POSTGRES` names the folder of its programs.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use rustix::process::{Pid, Signal, kill_process};
use sqlx::postgres::{PgConnectOptions, PgRow, PgSslMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, Row};
use tempfile::TempDir;

use super::process::at_exit;
use super::{Certificates, Port, Process, Server, block_on, find_program, until};

/// PostgreSQL and pgbouncer refuse to run as root. This is the user and the group `nobody`.
const NOBODY: u32 = 65_534;

pub struct Postgres {
    process: Mutex<Option<Process>>,
    pub port: Port,
    pub certificates: Certificates,
    settings: Vec<String>,
    databases: AtomicU32,
    folder: TempDir,
    /// Removes the folder of a server that is never dropped.
    cleaner: Child,
}

/// A command that may write only to `folder`, if the tests run as root.
pub fn unprivileged(program: &Path, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).env_clear();
    if rustix::process::geteuid().is_root() {
        let mut chown = Command::new("chown");
        chown.args(["-R", &NOBODY.to_string()]).arg(folder);
        chown.output().unwrap();
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

impl Postgres {
    /// One server for all the tests that neither stop nor reconfigure it.
    pub fn shared() -> Arc<Self> {
        static SHARED: OnceLock<Arc<Postgres>> = OnceLock::new();
        SHARED.get_or_init(|| Self::own(&[])).clone()
    }

    /// A server for one test, with these settings besides the usual.
    pub fn own(settings: &[&str]) -> Arc<Self> {
        let server = Self::without_data(settings);
        let options = "--no-sync --username=postgres --encoding=UTF8 --locale=C \
                       --auth-local=trust --auth-host=scram-sha-256 --pgdata=data";
        server.run(server.command("initdb").args(options.split(' ')));
        server.start();
        server.sql("", "CREATE USER app PASSWORD 'p@ss/w0rd'");
        Arc::new(server)
    }

    /// A server that follows this one.
    pub fn standby(&self) -> Arc<Self> {
        let standby = Self::without_data(&[]);
        let mut backup = standby.backup_of(self);
        standby.run(backup.args(["--pgdata=data", "--write-recovery-conf"]));
        standby.start();
        Arc::new(standby)
    }

    /// Takes a backup, and returns what takes this server back to the present moment. That recovers
    /// from the backup, with the WAL that the server has written since.
    pub fn point_in_time(&self) -> impl Fn() {
        self.run(self.backup_of(self).arg("--pgdata=backup"));
        self.sql("", "SELECT pg_create_restore_point('then')");
        move || {
            self.sql("", "SELECT pg_switch_wal()");
            self.kill();
            let script = "rm -rf archive; mv data/pg_wal archive; rm -r data; cp -a backup data; \
                touch data/recovery.signal; cat >>data/postgresql.auto.conf <<END
                restore_command = 'cp ../archive/%f %p'
                recovery_target_name = 'then'
                recovery_target_action = 'promote'\nEND";
            let mut shell = unprivileged(&find_program(&["sh"]), self.folder.path());
            self.run(shell.args(["-ec", script]));
            self.start();
            until("the recovery has ended", || {
                self.sql("", "SELECT pg_is_in_recovery()") == ["f"]
            });
        }
    }

    fn backup_of(&self, source: &Self) -> Command {
        let mut backup = self.command("pg_basebackup");
        backup.args(["--checkpoint=fast", "--no-sync"]);
        backup.args(source.superuser_flags());
        backup
    }

    fn without_data(settings: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let certificates = Certificates::new(folder.path());
        std::fs::set_permissions(&certificates.key, PermissionsExt::from_mode(0o600)).unwrap();
        Self {
            process: Mutex::new(None),
            port: Port::new(),
            certificates,
            settings: settings.iter().map(|&setting| setting.into()).collect(),
            databases: AtomicU32::new(0),
            cleaner: at_exit(r#"sleep 1; rm -rf "$1""#, folder.path().to_str().unwrap()),
            folder,
        }
    }

    /// One of PostgreSQL's programs. Debian keeps those of each version off the path.
    pub fn program(name: &str) -> PathBuf {
        let versions = std::fs::read_dir("/usr/lib/postgresql")
            .into_iter()
            .flatten();
        let debian = versions.map(|version| version.unwrap().path().join("bin"));
        let debian = debian
            .filter(|folder| folder.join("initdb").is_file())
            .max();
        let named = std::env::var_os("TEST_POSTGRES").map(PathBuf::from);
        match named.or(debian) {
            Some(folder) => folder.join(name),
            None => find_program(&[name]),
        }
    }

    fn command(&self, program: &str) -> Command {
        unprivileged(&Self::program(program), self.folder.path())
    }

    #[track_caller]
    fn run(&self, command: &mut Command) {
        let status = Process::spawn(command, &self.path("log")).wait();
        assert!(status.success(), "{command:?} failed:\n{}", self.log());
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    /// The folder of its socket.
    pub fn socket(&self) -> &Path {
        self.folder.path()
    }

    /// How PostgreSQL's own programs connect as the superuser.
    pub fn superuser_flags(&self) -> [String; 3] {
        [
            format!("--host={}", self.socket().display()),
            format!("--port={}", self.port.number),
            "--username=postgres".into(),
        ]
    }

    /// How the superuser connects.
    pub fn as_root(&self, database: &str) -> PgConnectOptions {
        let database = Some(database).filter(|name| !name.is_empty());
        PgConnectOptions::new_without_pgpass()
            .socket(self.socket())
            .port(self.port.number)
            .username("postgres")
            .database(database.unwrap_or("postgres"))
            .ssl_mode(PgSslMode::Disable)
    }

    /// Changes a setting for the whole server, and waits until new sessions have it.
    pub fn set(&self, name: &str, value: &str) {
        let alter = format!("ALTER SYSTEM SET {name} = '{value}'");
        let options = self
            .as_root("")
            .options([("default_transaction_read_only", "off")]);
        block_on(async {
            let mut connection = options.connect().await.unwrap();
            connection.execute(AssertSqlSafe(alter)).await.unwrap();
        });
        self.sql("", "SELECT pg_reload_conf()");
        let context = format!("SELECT context FROM pg_settings WHERE name = '{name}'");
        if self.sql("", &context) == ["postmaster"] {
            self.kill();
            self.start();
        }
        until("the setting applies", || {
            self.sql("", &format!("SHOW {name}")) == [value]
        });
    }

    /// The same as [`Server::url`], with the server's certificate checked against `authority`.
    pub fn tls_url(&self, database: &str, authority: &Path) -> String {
        let tls = format!("verify-full&sslrootcert={}", authority.display());
        self.url(database).replace("disable", &tls)
    }

    /// The processes that the server has started. Each is in a process group of its own.
    fn children(server: &Process) -> Vec<Pid> {
        let id = server.id();
        let list = std::fs::read_to_string(format!("/proc/{id}/task/{id}/children"));
        let list = list.unwrap_or_default();
        let ids = list.split_whitespace().map(|id| id.parse().unwrap());
        ids.filter_map(Pid::from_raw).collect()
    }
}

impl Server for Postgres {
    fn port(&self) -> &Port {
        &self.port
    }

    fn data_folder(&self) -> PathBuf {
        self.path("data")
    }

    fn start(&self) {
        // After a kill, these name a process that may be another's by now.
        for lock in [
            "data/postmaster.pid",
            &format!(".s.PGSQL.{}.lock", self.port.number),
        ] {
            let _ = std::fs::remove_file(self.path(lock));
        }
        let version = std::fs::read_to_string(self.path("data/PG_VERSION")).unwrap();
        let keep_wal = if version.trim() == "12" {
            "wal_keep_segments=16"
        } else {
            "wal_keep_size=256MB"
        };
        let usual = [
            keep_wal.into(),
            format!("port={}", self.port.number),
            format!("unix_socket_directories={}", self.socket().display()),
            format!("ssl_cert_file={}", self.certificates.certificate.display()),
            format!("ssl_key_file={}", self.certificates.key.display()),
        ];
        let fixed = "listen_addresses=127.0.0.1 ssl=on max_connections=300 shared_buffers=32MB \
                     dynamic_shared_memory_type=mmap";
        let settings = usual.iter().map(String::as_str).chain(fixed.split(' '));
        let settings = settings.chain(self.settings.iter().map(String::as_str));
        let mut command = self.command("postgres");
        command.args(["-D", "data"]);
        command.args(settings.map(|setting| format!("--{setting}")));
        let mut process = Process::spawn(&mut command, &self.path("log"));
        until("the database answers", || {
            assert!(
                process.exited().is_none(),
                "the server stopped:\n{}",
                self.log()
            );
            self.try_sql("", "SELECT 1").is_ok()
        });
        *self.process.lock().unwrap() = Some(process);
    }

    fn kill(&self) {
        let Some(server) = self.process.lock().unwrap().take() else {
            return;
        };
        server.signal(Signal::STOP);
        let children = Self::children(&server);
        for &child in &children {
            let _ = kill_process(child, Signal::KILL);
        }
        // While the server is stopped, each stays a zombie, and its id is nobody else's.
        let is_dead = |child: &Pid| {
            let status = std::fs::read_to_string(format!("/proc/{}/stat", child.as_raw_pid()));
            status.map_or(true, |status| status.contains(") Z "))
        };
        until("the server's processes are dead", || {
            children.iter().all(is_dead)
        });
    }

    fn signal(&self, signal: Signal) {
        let process = self.process.lock().unwrap();
        let server = process.as_ref().unwrap();
        server.signal(signal);
        for child in Self::children(server) {
            let _ = kill_process(child, signal);
        }
    }

    fn database(&self) -> String {
        let name = format!("ids{}", self.databases.fetch_add(1, Relaxed));
        self.create(&name);
        name
    }

    /// It sorts text as English does, like most databases, and not by bytes.
    fn create(&self, name: &str) {
        let english = "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'";
        let version: u32 = self.sql("", "SHOW server_version_num")[0].parse().unwrap();
        let locale = if version >= 150_000 { english } else { "" };
        self.sql("", &format!("CREATE DATABASE {name} OWNER app {locale}"));
    }

    fn url_through(&self, port: u16, database: &str) -> String {
        format!("postgres://app:p%40ss%2Fw0rd@127.0.0.1:{port}/{database}?sslmode=disable")
    }

    fn try_sql(&self, database: &str, sql: &str) -> sqlx::Result<Vec<String>> {
        block_on(async {
            let mut connection = self.as_root(database).connect().await?;
            let rows = connection.fetch_all(AssertSqlSafe(sql)).await?;
            connection.close().await?;
            let first = |row: &PgRow| {
                let text: Option<String> = row.try_get_unchecked(0)?;
                Ok(text.unwrap_or_default())
            };
            rows.iter().map(first).collect()
        })
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Only a server that ends by itself frees its shared memory.
        if self.process.get_mut().unwrap().is_some() {
            self.signal(Signal::CONT);
            let mut server = self.process.get_mut().unwrap().take().unwrap();
            server.signal(Signal::QUIT);
            server.wait();
        }
        let _ = self.cleaner.kill();
        let _ = self.cleaner.wait();
    }
}
