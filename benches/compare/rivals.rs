//! nginx returning a fixed string, and Redis counting in memory.

use std::net::TcpStream;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Certificates, Port, Process, Signal, find_program, until};
use crate::wrk::Load;

pub struct Rival {
    pub process: Process,
    pub port: Port,
    _folder: TempDir,
}

impl Rival {
    fn start(command: &mut Command, port: Port, folder: TempDir) -> Self {
        let process = Process::spawn(command.current_dir(&folder), &folder.path().join("log"));
        until("the rival listens", || {
            TcpStream::connect(port.address()).is_ok()
        });
        Self {
            process,
            port,
            _folder: folder,
        }
    }

    /// `workers` is a number, or `auto` for one on each core.
    pub fn nginx(workers: &str) -> Self {
        Self::nginx_with(workers, "")
    }

    pub fn nginx_over_tls(workers: &str, files: &Certificates) -> Self {
        let (certificate, key) = (files.certificate.display(), files.key.display());
        let tls = format!(
            "ssl; ssl_protocols TLSv1.3; ssl_certificate {certificate}; ssl_certificate_key {key}"
        );
        Self::nginx_with(workers, &tls)
    }

    /// `more` goes at the end of the directive `listen`.
    fn nginx_with(workers: &str, more: &str) -> Self {
        let (port, folder) = (Port::new(), tempfile::tempdir().unwrap());
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let temporary = temporary
            .map(|kind| format!("{kind}_temp_path .;"))
            .concat();
        let config = format!(
            "daemon off; pid pid; error_log stderr; worker_processes {workers};
             events {{ worker_connections 10000; }}
             http {{
                 access_log off; keepalive_requests 1000000000; {temporary}
                 server {{ listen {} backlog=4096 reuseport {more}; return 200 '1234567890'; }}
             }}",
            port.address()
        );
        std::fs::write(folder.path().join("config"), config).unwrap();
        let mut nginx = Command::new(find_program(&["nginx"]));
        nginx.args(["-c", "config", "-p"]).arg(folder.path());
        Self::start(&mut nginx, port, folder)
    }

    pub fn redis() -> Self {
        let (port, folder) = (Port::new(), tempfile::tempdir().unwrap());
        let mut redis = Command::new(find_program(&["redis-server"]));
        redis.args([
            "--bind",
            "127.0.0.1",
            "--save",
            "",
            "--port",
            &port.number.to_string(),
        ]);
        Self::start(&mut redis, port, folder)
    }

    pub fn url(&self) -> String {
        format!("http://{}/segment/order", self.port.address())
    }

    /// Unpipelined INCR under redis-benchmark, for about so many seconds. It reports no p99.9.
    pub fn incr(&self, connections: u32, seconds: u32) -> Load {
        let (port, requests) = (self.port.number, 80_000 * seconds);
        let arguments = format!("-p {port} -c {connections} -n {requests} -t incr --csv");
        let output = Command::new("redis-benchmark")
            .args(arguments.split(' '))
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&output.stdout).replace('"', "");
        let column = |name| {
            let mut lines = text.lines().map(|line| line.split(','));
            let mut cells = lines.next().unwrap().zip(lines.next().unwrap());
            cells
                .find(|cell| cell.0 == name)
                .expect(name)
                .1
                .parse::<f64>()
                .unwrap()
        };
        Load {
            per_second: column("rps"),
            p50_us: column("p50_latency_ms") * 1e3,
            p99_us: column("p99_latency_ms") * 1e3,
            p999_us: f64::NAN,
            errors: 0.0,
        }
    }
}

impl Drop for Rival {
    /// nginx's workers would outlive a killed master.
    fn drop(&mut self) {
        self.process.signal(Signal::TERM);
        self.process.wait();
    }
}
