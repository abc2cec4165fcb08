//! Throw-away database servers on loopback. The library's own contract tests use this too.

mod mysql;
mod port;
mod process;

use std::time::{Duration, Instant};

pub use mysql::{Certificates, MySql};
pub use port::Port;
pub use process::{Process, find_program};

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
