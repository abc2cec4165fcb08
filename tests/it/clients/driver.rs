//! A client in any language, run by commands.
//!
//! A command and its reply are each one line of fields, with tabs between them. An empty field is an
//! argument that is not given.
//!
//! | Command | Calls |
//! |---|---|
//! | `open URLS TOKEN TLS_CA STEP WINDOW_MS TIMEOUT_MS NODE_TIMEOUT_MS` | the constructor |
//! | `next TAG COUNT` | `next`, so many times |
//! | `batch`, `snowflakes` or `texts`, with `TAG COUNT` | that batch |
//! | `snowflake TAG`, `text TAG`, `sequence TAG KEY`, `number TAG KEY IDEMPOTENCY_KEY DATE` | that call |
//! | `race TAG THREADS TURNS` | nine `next` and a batch of three in each turn of each thread |
//! | `close` | `close` |
//!
//! The reply is `ok` and the values, or `error CODE IS_TRANSIENT RETRY_AFTER_MS DETAIL`. In a race, an ID
//! is negated if it is below one that a thread had got before the call began.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::installed::{self, SOURCES};
use super::rust_driver::RustDriver;
use crate::support::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Rust,
    Java,
    Go,
    Python,
    Asyncio,
}

/// A client's settings. By default, a busy machine does not look like a fault.
#[derive(Clone)]
pub struct Settings {
    pub urls: Vec<String>,
    pub token: &'static str,
    pub tls_ca: String,
    pub step: u32,
    pub window_ms: u32,
    pub timeout_ms: u32,
    pub node_timeout_ms: u32,
}

impl Settings {
    pub fn of(urls: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            urls: urls.into_iter().map(Into::into).collect(),
            token: "",
            tls_ca: String::new(),
            step: 1_000,
            window_ms: 600_000,
            timeout_ms: 60_000,
            node_timeout_ms: 30_000,
        }
    }
}

#[derive(Debug)]
pub struct Failure {
    pub code: String,
    pub is_transient: bool,
    pub retry_after: Duration,
    pub detail: String,
}

pub struct Driver {
    process: Option<Process>,
    /// Sends a command, and gives its reply.
    exchange: Box<dyn FnMut(&str) -> String>,
}

impl Driver {
    pub fn start(language: Language) -> Self {
        let script = Path::new(SOURCES).join("python/driver.py");
        match language {
            Language::Rust => {
                let mut driver = RustDriver::default();
                let exchange = Box::new(move |command: &str| driver.reply(command));
                Self {
                    process: None,
                    exchange,
                }
            }
            Language::Java => {
                let class_path = format!("{0}:{0}/client.jar", installed::java().display());
                Self::spawn(installed::jvm(&class_path).arg("Driver"))
            }
            Language::Go => Self::spawn(&mut Command::new(installed::go().join("driver"))),
            Language::Python => Self::spawn(installed::python().arg(script).arg("threads")),
            Language::Asyncio => Self::spawn(installed::python().arg(script).arg("asyncio")),
        }
    }

    fn spawn(program: &mut Command) -> Self {
        let (its_input, mut commands) = std::io::pipe().unwrap();
        let (replies, its_output) = std::io::pipe().unwrap();
        let process = Process::spawn_as_is(
            program
                .stdin(its_input)
                .stdout(its_output)
                .stderr(Stdio::null()),
        );
        // Or the pipe would stay open after the program had died.
        program.stdout(Stdio::null());
        let mut replies = BufReader::new(replies).lines();
        let exchange = move |command: &str| {
            writeln!(commands, "{command}").unwrap();
            replies.next().expect("the driver has died").unwrap()
        };
        Self {
            process: Some(process),
            exchange: Box::new(exchange),
        }
    }

    #[track_caller]
    pub fn opened(language: Language, settings: Settings) -> Self {
        let mut driver = Self::start(language);
        driver.open(settings).unwrap();
        driver
    }

    /// Replaces the client with a new one.
    pub fn open(&mut self, settings: Settings) -> Result<(), Failure> {
        let Settings {
            urls,
            token,
            tls_ca,
            step,
            window_ms,
            timeout_ms,
            node_timeout_ms,
        } = settings;
        let urls = urls.join(",");
        let times = format!("{window_ms}|{timeout_ms}|{node_timeout_ms}");
        self.call(&format!("open|{urls}|{token}|{tls_ca}|{step}|{times}"))
            .map(drop)
    }

    /// Runs a command, which has `|` between its fields.
    #[track_caller]
    pub fn call(&mut self, command: &str) -> Result<Vec<String>, Failure> {
        let reply = (self.exchange)(&command.replace('|', "\t"));
        match reply.split('\t').collect::<Vec<_>>()[..] {
            ["ok", ref values @ ..] => Ok(values.iter().map(|&value| value.into()).collect()),
            ["error", code, is_transient, retry_after_ms, detail] => Err(Failure {
                code: code.into(),
                is_transient: is_transient.parse().unwrap(),
                retry_after: Duration::from_millis(retry_after_ms.parse().unwrap()),
                detail: detail.into(),
            }),
            _ => panic!("{command}: {reply}"),
        }
    }

    #[track_caller]
    pub fn texts(&mut self, command: &str) -> Vec<String> {
        self.call(command).expect(command)
    }

    #[track_caller]
    pub fn ids(&mut self, command: &str) -> Vec<i64> {
        let texts = self.texts(command);
        texts.iter().map(|id| id.parse().unwrap()).collect()
    }

    /// The IDs of a command that takes all or none, once it succeeds.
    #[track_caller]
    pub fn eventual_ids(&mut self, command: &str) -> Vec<i64> {
        let texts = eventually(command, || self.call(command).ok());
        texts.iter().map(|id| id.parse().unwrap()).collect()
    }

    /// Checks that a command fails with this code, and with these words in its detail.
    #[track_caller]
    pub fn fails(&mut self, command: &str, code: &str, words: &str) -> Failure {
        let failure = self.call(command).expect_err(command);
        assert!(
            failure.code == code && failure.detail.contains(words),
            "{command}: {failure:?}"
        );
        assert_eq!(
            failure.is_transient,
            ["store_unavailable", "quota"].contains(&code)
        );
        failure
    }

    /// Closes the program's input, and checks that it ends by itself.
    pub fn finish(self) {
        drop(self.exchange);
        if let Some(mut process) = self.process {
            assert!(process.wait().success());
        }
    }
}
