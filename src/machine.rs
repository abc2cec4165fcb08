//! What a node takes from the machine that it runs on. A simulation supplies its own.

use std::sync::{Arc, LazyLock};
use std::time::{SystemTime, UNIX_EPOCH};

pub(crate) trait Machine: Send + Sync {
    /// The wall clock, in Unix microseconds.
    fn wall_us(&self) -> i64;
    /// A clock that nobody sets, and that runs on while the machine is suspended.
    fn uptime_ms(&self) -> i64;
    /// A name that no other node has had.
    fn token(&self) -> String;

    /// A random epoch for a store's history.
    fn epoch(&self) -> i64 {
        /// This many hex digits always fit an `i64`.
        const DIGITS: usize = 15;
        i64::from_str_radix(&self.token()[..DIGITS], 16).unwrap_or(1)
    }
}

/// The real machine.
pub(crate) struct Host;

impl Machine for Host {
    fn wall_us(&self) -> i64 {
        let wall = SystemTime::now().duration_since(UNIX_EPOCH);
        wall.map_or(0, |wall| wall.as_micros() as i64)
    }

    fn uptime_ms(&self) -> i64 {
        #[cfg(target_os = "linux")]
        const UPTIME: rustix::time::ClockId = rustix::time::ClockId::Boottime;
        #[cfg(not(target_os = "linux"))]
        const UPTIME: rustix::time::ClockId = rustix::time::ClockId::Monotonic;
        let uptime = rustix::time::clock_gettime(UPTIME);
        uptime.tv_sec * 1_000 + uptime.tv_nsec / 1_000_000
    }

    fn token(&self) -> String {
        crate::secret::random_token()
    }
}

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// Who this process is, for the history of the tags that it changes: `user@host`.
pub(crate) fn own_actor() -> Arc<str> {
    static ACTOR: LazyLock<Arc<str>> = LazyLock::new(|| {
        let by_number = |_| rustix::process::getuid().as_raw().to_string();
        let user = whoami::username().unwrap_or_else(by_number);
        format!("{user}@{}", host_name()).into()
    });
    ACTOR.clone()
}
