//! pgbouncer in transaction mode. It gives each transaction another connection to the server.

use std::net::TcpStream;

use tempfile::TempDir;

use super::postgres::unprivileged;
use super::{Port, Postgres, Process, find_program, until};

pub struct Pgbouncer {
    _process: Process,
    pub port: Port,
    _folder: TempDir,
}

impl Pgbouncer {
    pub fn before(server: &Postgres) -> Self {
        let (port, folder) = (Port::new(), tempfile::tempdir().unwrap());
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\nunix_socket_dir =\n\
             auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n\
             default_pool_size = 3\nserver_round_robin = 1\nserver_login_retry = 1\n\
             server_reset_query_always = 1\n",
            server.port.number, port.number
        );
        std::fs::write(folder.path().join("config"), config).unwrap();
        std::fs::write(folder.path().join("users"), "\"app\" \"p@ss/w0rd\"\n").unwrap();
        let mut command = unprivileged(&find_program(&["pgbouncer"]), folder.path());
        let process = Process::spawn(command.arg("config"), &folder.path().join("log"));
        until("pgbouncer listens", || {
            TcpStream::connect(port.address()).is_ok()
        });
        Self {
            _process: process,
            port,
            _folder: folder,
        }
    }
}
