//! Ports that stay a test's own while its server is down.

use std::fs::File;
use std::net::TcpListener;

/// Below the ephemeral range, so no outgoing connection takes it; locked, so no other test does.
pub struct Port {
    pub number: u16,
    _lock: File,
}

impl Port {
    pub fn new() -> Self {
        let folder = std::env::temp_dir().join(format!(
            "idmint-test-ports-{}",
            rustix::process::getuid().as_raw()
        ));
        std::fs::create_dir_all(&folder).unwrap();
        let free = |number: u16| {
            let _lock = File::create(folder.join(number.to_string())).unwrap();
            _lock.try_lock().ok()?;
            TcpListener::bind(("127.0.0.1", number)).ok()?;
            Some(Self { number, _lock })
        };
        // A child that another thread forks can hold the probe's socket until it execs.
        let port = (0..1_000).find_map(|_| free(fastrand::u16(20_000..30_000)));
        std::thread::sleep(std::time::Duration::from_millis(5));
        port.expect("a free port")
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.number)
    }
}
