//! A proxy that splits reads from writes, and is as strict as the strictest of the real ones.
//!
//! A `SELECT` or a `SHOW` outside a transaction goes to the replica, whatever its comments say. Two
//! statements in one packet, or `GET_LOCK`, end the session. It does not speak TLS.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::spawn;

use super::{Database, MySql};

const HEADER_BYTES: usize = 4;
const COM_QUERY: u8 = 3;
/// A login begins with the client's capabilities and its character set.
const LOGIN_PREFIX_BYTES: usize = 32;

pub struct Splitter {
    port: u16,
    database: String,
    strays: Arc<Mutex<Vec<String>>>,
}

impl Splitter {
    /// The replica must have the database already.
    pub fn between(primary: &Database, replica: &Database) -> Self {
        replica.sql("CREATE USER splitter@'%'; GRANT SELECT ON *.* TO splitter@'%'");
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let splitter = Self {
            port: listener.local_addr().unwrap().port(),
            database: primary.name().into(),
            strays: Arc::default(),
        };
        let ports = [primary, replica].map(|database| database.server().port().number);
        let (database, strays) = (splitter.database.clone(), splitter.strays.clone());
        spawn(move || {
            for client in listener.incoming().flatten() {
                let (database, strays) = (database.clone(), strays.clone());
                spawn(move || split(client, ports, &database, &strays));
            }
        });
        splitter
    }

    pub fn url(&self) -> String {
        MySql::url_through(self.port, &self.database)
    }

    /// The statements that have not reached the primary.
    pub fn strays(&self) -> Vec<String> {
        self.strays.lock().unwrap().clone()
    }
}

fn split(
    mut client: TcpStream,
    ports: [u16; 2],
    database: &str,
    strays: &Mutex<Vec<String>>,
) -> io::Result<()> {
    let mut primary = TcpStream::connect(("127.0.0.1", ports[0]))?;
    let mut replica = TcpStream::connect(("127.0.0.1", ports[1]))?;
    client.set_nodelay(true)?;
    pass_replies(&primary, &client)?;
    let login = read_packet(&mut client)?;
    log_in(&mut replica, &login, database)?;
    pass_replies(&replica, &client)?;
    primary.write_all(&login)?;

    let mut is_in_transaction = false;
    while let Ok(packet) = read_packet(&mut client) {
        let sql = statement(&packet);
        let verb = sql.split_whitespace().next().unwrap_or_default();
        match verb {
            "BEGIN" | "START" => is_in_transaction = true,
            "COMMIT" | "ROLLBACK" => is_in_transaction = false,
            _ => {}
        }
        let is_forbidden = sql.contains(';') || sql.contains("GET_LOCK");
        let is_for_replica = !is_in_transaction && matches!(verb, "SELECT" | "SHOW");
        if is_forbidden || is_for_replica {
            strays.lock().unwrap().push(sql.clone());
        }
        if is_forbidden {
            break;
        }
        let server = if is_for_replica {
            &mut replica
        } else {
            &mut primary
        };
        server.write_all(&packet)?;
    }
    [client, primary, replica]
        .iter()
        .try_for_each(|stream| stream.shutdown(Shutdown::Both))
}

/// A query's text, in capitals and without the comments before it. Any other packet has none.
fn statement(packet: &[u8]) -> String {
    let [_, _, _, 0, COM_QUERY, text @ ..] = packet else {
        return String::new();
    };
    let text = String::from_utf8_lossy(text).to_uppercase();
    text.rsplit("*/")
        .next()
        .unwrap()
        .trim()
        .trim_end_matches(';')
        .into()
}

fn read_packet(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut packet = vec![0; HEADER_BYTES];
    stream.read_exact(&mut packet)?;
    let length = u32::from_le_bytes([packet[0], packet[1], packet[2], 0]);
    stream.take(length.into()).read_to_end(&mut packet)?;
    Ok(packet)
}

/// Logs in as a user without a password, with the client's own capabilities.
fn log_in(replica: &mut TcpStream, clients_login: &[u8], database: &str) -> io::Result<()> {
    read_packet(replica)?;
    let rest = format!("splitter\0\0{database}\0mysql_native_password\0");
    let login = [
        &clients_login[HEADER_BYTES..][..LOGIN_PREFIX_BYTES],
        rest.as_bytes(),
    ]
    .concat();
    replica.write_all(&[&[login.len() as u8, 0, 0, 1][..], &login].concat())?;
    assert_eq!(
        read_packet(replica)?[HEADER_BYTES],
        0,
        "the replica refuses the login"
    );
    Ok(())
}

/// A client has one request under way at a time, so the two servers' replies never mix.
fn pass_replies(server: &TcpStream, client: &TcpStream) -> io::Result<()> {
    let (mut server, mut client) = (server.try_clone()?, client.try_clone()?);
    spawn(move || {
        let _ = io::copy(&mut server, &mut client);
        client.shutdown(Shutdown::Both)
    });
    Ok(())
}
