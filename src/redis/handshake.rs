//! The commands that clients send around those for IDs.

use std::sync::atomic::Ordering::Relaxed;

use super::session::{Session, bad};
use crate::text::quoted;
use crate::{Error, ErrorKind, Result};

/// Clients choose what they send by this. It is the first with all that this file answers.
const REDIS_VERSION: &str = "7.2.0";
const MAX_NAME_BYTES: usize = 256;

pub(super) enum Handshake<'a> {
    Hello {
        version: Option<&'a [u8]>,
        token: Option<&'a [u8]>,
        name: Option<&'a [u8]>,
    },
    Auth(&'a [u8]),
    Ping,
    /// Also `PING` with a text.
    Echo(&'a [u8]),
    Info,
    Select,
    SetName(&'a [u8]),
    GetName,
    Quit,
}

impl<'a> Handshake<'a> {
    /// `None` if `name`, which is in capitals, is none of these commands.
    pub fn of(name: &str, rest: &[&'a [u8]]) -> Option<Result<Self>> {
        let is = |word: &[u8], wanted: &str| word.eq_ignore_ascii_case(wanted.as_bytes());
        Some(match (name, rest) {
            ("HELLO", _) => Self::hello(rest),
            // A token has no user, so any will do.
            ("AUTH", [token] | [_, token]) => Ok(Self::Auth(token)),
            ("PING", []) => Ok(Self::Ping),
            ("PING" | "ECHO", [text]) => Ok(Self::Echo(text)),
            ("INFO", _) => Ok(Self::Info),
            ("SELECT", [b"0"]) => Ok(Self::Select),
            ("SELECT", _) => Err(bad("there is only the database 0")),
            ("CLIENT", [part, name]) if is(part, "SETNAME") => {
                checked_name(name).map(Self::SetName)
            }
            ("CLIENT", [part]) if is(part, "GETNAME") => Ok(Self::GetName),
            ("CLIENT", [part, ..]) => Err(bad(format!(
                "unknown subcommand {}",
                quoted(&String::from_utf8_lossy(part))
            ))),
            ("QUIT", _) => Ok(Self::Quit),
            ("AUTH" | "PING" | "ECHO" | "CLIENT", _) => {
                Err(bad(format!("wrong number of arguments for {name}")))
            }
            _ => return None,
        })
    }

    fn hello(rest: &[&'a [u8]]) -> Result<Self> {
        let (mut token, mut name) = (None, None);
        let mut options = rest.get(1..).unwrap_or_default();
        while !options.is_empty() {
            options = match options {
                [word, _, given, more @ ..] if word.eq_ignore_ascii_case(b"AUTH") => {
                    token = Some(*given);
                    more
                }
                [word, given, more @ ..] if word.eq_ignore_ascii_case(b"SETNAME") => {
                    name = Some(checked_name(given)?);
                    more
                }
                _ => return Err(bad("write HELLO VERSION [AUTH USER TOKEN] [SETNAME NAME]")),
            };
        }
        Ok(Self::Hello {
            version: rest.first().copied(),
            token,
            name,
        })
    }
}

fn checked_name(name: &[u8]) -> Result<&[u8]> {
    let too_long = || {
        bad(format!(
            "a connection's name may have at most {MAX_NAME_BYTES} bytes"
        ))
    };
    Some(name)
        .filter(|name| name.len() <= MAX_NAME_BYTES)
        .ok_or_else(too_long)
}

impl Session<'_> {
    pub fn shake_hands(&mut self, command: Handshake<'_>) {
        if let Handshake::Hello {
            version: Some(version),
            ..
        } = command
            && !matches!(version, b"2" | b"3")
        {
            return self
                .replies
                .error_as("NOPROTO", &bad("the protocol's version must be 2 or 3"));
        }
        if let Handshake::Auth(token)
        | Handshake::Hello {
            token: Some(token), ..
        } = command
            && let Err(error) = self.sign_in(token)
        {
            self.service.note_failure(&error, self.client);
            return self.replies.error_as("WRONGPASS", &error);
        }
        if !matches!(command, Handshake::Quit)
            && let Err(error) = self.require_token()
        {
            return self.fail(&error);
        }
        match command {
            Handshake::Hello { version, name, .. } => {
                self.replies.is_resp3 =
                    version.map_or(self.replies.is_resp3, |version| version == b"3");
                self.name = name.map(Vec::from).or(self.name.take());
                self.describe_server();
            }
            Handshake::Auth(_) | Handshake::Select => self.replies.status("OK"),
            Handshake::Ping => match self.unreadiness() {
                Some(error) => self.replies.error(&error),
                None => self.replies.status("PONG"),
            },
            Handshake::Echo(text) => self.replies.string(text),
            Handshake::Info => {
                let loading = u8::from(!self.service.node.waits.is_started());
                self.replies.string(format!(
                    "# Server\r\nredis_version:{REDIS_VERSION}\r\nredis_mode:standalone\r\nidmint_version:{}\r\n\r\n\
                     # Persistence\r\nloading:{loading}\r\n\r\n# Replication\r\nrole:master\r\n",
                    env!("CARGO_PKG_VERSION")
                ));
            }
            Handshake::SetName(name) => {
                self.name = Some(name.into());
                self.replies.status("OK");
            }
            Handshake::GetName => match &self.name {
                Some(name) => self.replies.string(name),
                None => self.replies.null(),
            },
            Handshake::Quit => {
                self.replies.status("OK");
                self.is_ending = true;
            }
        }
    }

    /// `PING` is this protocol's `/readyz`.
    fn unreadiness(&self) -> Option<Error> {
        let state = if self.service.draining.load(Relaxed) {
            "stopping"
        } else if self.service.node.waits.is_started() {
            return None;
        } else {
            "starting"
        };
        Some(ErrorKind::StoreUnavailable.with(format!("this node is {state}")))
    }

    fn describe_server(&mut self) {
        let replies = &mut self.replies;
        replies.map(7);
        for (name, text) in [("server", "redis"), ("version", REDIS_VERSION)] {
            replies.string(name);
            replies.string(text);
        }
        for (name, number) in [
            ("proto", 2 + i64::from(replies.is_resp3)),
            ("id", self.client.port().into()),
        ] {
            replies.string(name);
            replies.integer(number);
        }
        for text in ["mode", "standalone", "role", "master", "modules"] {
            replies.string(text);
        }
        replies.list(0);
    }
}
