//! A node that speaks the Redis protocol, and a bare connection to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::ops::Deref;
use std::time::Duration;

use super::{Node, Port, Setup};

pub struct RedisNode {
    pub node: Node,
    pub port: Port,
}

impl Deref for RedisNode {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}

impl RedisNode {
    #[track_caller]
    pub fn start(setup: Setup) -> Self {
        let port = Port::new();
        Self {
            node: setup.set("redis_listen", &port.address()).start(),
            port,
        }
    }

    pub fn connect(&self) -> Redis {
        let stream = TcpStream::connect(self.port.address()).unwrap();
        let patience = Some(Duration::from_secs(90));
        stream
            .set_read_timeout(patience)
            .and(stream.set_write_timeout(patience))
            .unwrap();
        Redis(BufReader::new(stream))
    }
}

pub struct Redis(pub BufReader<TcpStream>);

/// A command, given with spaces between its arguments, as clients send it.
pub fn frame(command: &str) -> String {
    let arguments = command
        .split(' ')
        .map(|argument| format!("${}\r\n{argument}\r\n", argument.len()));
    format!(
        "*{}\r\n{}",
        command.split(' ').count(),
        arguments.collect::<String>()
    )
}

impl Redis {
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    /// The next reply. A string is in quotes, a list in `[]` and a map in `{}`; any other is its line.
    /// It is empty if the node has closed the connection.
    pub fn reply(&mut self) -> String {
        let mut line = String::new();
        if let Err(error) = self.0.read_line(&mut line) {
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
        }
        let line = line.trim_end();
        let mut items = |count: usize| {
            (0..count)
                .map(|_| self.reply())
                .collect::<Vec<_>>()
                .join(" ")
        };
        match line
            .split_at_checked(1)
            .map(|(sign, rest)| (sign, rest.parse::<usize>()))
        {
            Some(("*", Ok(count))) => format!("[{}]", items(count)),
            Some(("%", Ok(count))) => format!("{{{}}}", items(2 * count)),
            Some(("$", Ok(length))) => {
                let mut text = vec![0; length + 2];
                self.0.read_exact(&mut text).unwrap();
                format!("'{}'", str::from_utf8(&text[..length]).unwrap())
            }
            _ => line.into(),
        }
    }

    pub fn ask(&mut self, command: &str) -> String {
        self.write(frame(command));
        self.reply()
    }

    #[track_caller]
    pub fn integer(&mut self, command: &str) -> i64 {
        let reply = self.ask(command);
        reply.strip_prefix(':').expect(&reply).parse().unwrap()
    }

    /// Checks each command's reply. Of an error, only the start need be given.
    #[track_caller]
    pub fn expect(&mut self, dialogue: &[(&str, &str)]) {
        for (command, expected) in dialogue {
            let reply = self.ask(command);
            let is_met =
                reply == *expected || (expected.starts_with('-') && reply.starts_with(expected));
            assert!(is_met, "{command}: expected {expected}, got {reply}");
        }
    }
}
