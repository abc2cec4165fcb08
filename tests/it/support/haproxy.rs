//! HAProxy on loopback.

use std::process::Command;

use tempfile::TempDir;

use super::{Port, Process, find_program, until};

pub struct Haproxy {
    _process: Process,
    pub port: Port,
    pub folder: TempDir,
}

impl Haproxy {
    /// `bind` follows the address, and `rest` is the body of the one `listen` section. Its
    /// statistics are on the socket `stats` in its folder.
    pub fn start(bind: &str, rest: &str) -> Self {
        let (port, folder) = (Port::new(), tempfile::tempdir().unwrap());
        let config = format!(
            "global\n  maxconn 200\n  nbthread 1\n  stats socket {}\n\
             listen ids\n  bind {} {bind}\n  timeout connect 30s\n  timeout client 60s\n  \
             timeout server 60s\n{rest}\n",
            folder.path().join("stats").display(),
            port.address()
        );
        std::fs::write(folder.path().join("config"), config).unwrap();
        let mut haproxy = Command::new(find_program(&["haproxy"]));
        haproxy
            .args(["-db", "-f"])
            .arg(folder.path().join("config"));
        let _process = Process::spawn(&mut haproxy, &folder.path().join("log"));
        until("HAProxy listens", || {
            std::net::TcpStream::connect(port.address()).is_ok()
        });
        Self {
            _process,
            port,
            folder,
        }
    }
}
