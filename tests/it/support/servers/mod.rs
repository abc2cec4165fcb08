//! Throw-away database servers on loopback. The library's own contract tests use this too.

mod certificates;
mod mysql;
mod pgbouncer;
mod port;
mod postgres;
mod process;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::process::Signal;

pub use certificates::Certificates;
pub use mysql::MySql;
pub use pgbouncer::Pgbouncer;
pub use port::Port;
pub use postgres::Postgres;
pub use process::{Process, at_exit, find_program};

/// A database server of either kind. It has the user `app`.
pub trait Server: Send + Sync {
    fn port(&self) -> &Port;
    fn data_folder(&self) -> PathBuf;
    /// Starts the server on the data that it has, and waits until it answers.
    fn start(&self);
    fn kill(&self);
    /// Signals each of its processes.
    fn signal(&self, signal: Signal);
    /// Makes an empty database on which `app` has every right, and returns its name.
    fn database(&self) -> String;
    /// The same, with this name.
    fn create(&self, name: &str);
    /// The URL by which `app` reaches a database through `port`, without TLS.
    fn url_through(&self, port: u16, database: &str) -> String;
    /// Runs statements as the superuser, and returns the first column of their rows.
    fn try_sql(&self, database: &str, sql: &str) -> sqlx::Result<Vec<String>>;

    fn url(&self, database: &str) -> String {
        self.url_through(self.port().number, database)
    }

    #[track_caller]
    fn sql(&self, database: &str, sql: &str) -> Vec<String> {
        self.try_sql(database, sql)
            .unwrap_or_else(|error| panic!("{error}, in {sql:.200}"))
    }
}

/// Polls until `check` gives a value. The deadline only turns a hang into a failure.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(15));
    }
}

#[track_caller]
pub fn until(what: &str, mut check: impl FnMut() -> bool) {
    eventually(what, || check().then_some(()));
}

/// Runs a future on a thread and a runtime of its own, so that async tests can call this too.
pub fn block_on<T: Send>(future: impl Future<Output = T> + Send) -> T {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        runtime.unwrap().block_on(future)
    };
    std::thread::scope(|scope| scope.spawn(run).join().unwrap())
}
