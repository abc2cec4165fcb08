//! What an operator does to a database with the server's own tools: scripts, dumps and snapshots.

use std::path::Path;
use std::process::Command;

use tempfile::{NamedTempFile, TempDir};

use super::{Database, Postgres, Signal, find_program, ran};

impl Database {
    /// `mysql` are the names of MySQL's tool, and `postgres` is PostgreSQL's, with its flags.
    fn tool(&self, mysql: &[&str], postgres: &[&str]) -> Command {
        if let Self::Postgres(server, name) = self {
            let mut command = Command::new(Postgres::program(postgres[0]));
            command
                .args(server.superuser_flags())
                .args(["--dbname", name]);
            command.args(&postgres[1..]);
            return command;
        }
        let mut command = Command::new(find_program(mysql));
        command.args(["--no-defaults", "--user=root", "--socket"]);
        command.arg(self.mysql_server().socket()).arg(self.name());
        command
    }

    /// The command-line client. It stops at the first error.
    fn client(&self) -> Command {
        self.tool(
            &["mariadb", "mysql"],
            &["psql", "-XqtA", "-F ", "-vON_ERROR_STOP=1"],
        )
    }

    /// Runs a script in the command-line client, which alone knows DELIMITER, and returns its rows.
    #[track_caller]
    pub fn script(&self, sql: &str) -> String {
        let mut client = self.client();
        if let Self::MySql(..) = self {
            client.arg("--skip-column-names");
        }
        ran(&mut client, sql.as_bytes()).out().into()
    }

    pub fn dump(&self) -> NamedTempFile {
        self.dump_of(&[])
    }

    /// Two dumps: that of the tags and their counters, and that of all other tables.
    pub fn dump_in_halves(&self) -> [NamedTempFile; 2] {
        let tables = self.tables();
        let tables = tables.iter().map(String::as_str);
        let (first, second): (Vec<_>, Vec<_>) =
            tables.partition(|table| ["idmint_tag", "leaf_alloc"].contains(table));
        [self.dump_of(&first), self.dump_of(&second)]
    }

    pub fn dump_of(&self, tables: &[&str]) -> NamedTempFile {
        let file = NamedTempFile::new().unwrap();
        let mut dump = self.tool(
            &["mariadb-dump", "mysqldump"],
            &["pg_dump", "--clean", "--if-exists"],
        );
        match self {
            Self::Postgres(..) => dump.args(tables.iter().map(|name| format!("--table={name}"))),
            _ => dump
                .args(["--single-transaction", "--hex-blob"])
                .args(tables),
        };
        assert!(
            dump.stdout(file.reopen().unwrap())
                .status()
                .unwrap()
                .success()
        );
        file
    }

    /// One statement at a time, so that nodes meet each state between.
    pub fn restore(&self, dump: &NamedTempFile) {
        let output = self
            .client()
            .stdin(dump.reopen().unwrap())
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    /// Leaves the database empty.
    pub fn wipe(&self) {
        let (server, name) = (self.server(), self.name());
        match self {
            Self::Postgres(..) => server.sql("", &format!("DROP DATABASE {name} (FORCE)")),
            _ => server.sql("", &format!("DROP DATABASE {name}")),
        };
        server.create(name);
    }

    /// A copy of the server's files, as a snapshot of its disk would be.
    pub fn snapshot(&self) -> TempDir {
        let snapshot = tempfile::tempdir().unwrap();
        self.server().signal(Signal::STOP);
        copy_folder(&self.server().data_folder(), &snapshot.path().join("data"));
        self.server().signal(Signal::CONT);
        snapshot
    }

    /// Kills the server, and starts it on the files of a snapshot.
    pub fn roll_back(&self, snapshot: &TempDir) {
        self.server().kill();
        std::fs::remove_dir_all(self.server().data_folder()).unwrap();
        copy_folder(&snapshot.path().join("data"), &self.server().data_folder());
        self.server().start();
    }
}

fn copy_folder(from: &Path, to: &Path) {
    let status = Command::new("cp").arg("-a").args([from, to]).status();
    assert!(status.unwrap().success());
}
