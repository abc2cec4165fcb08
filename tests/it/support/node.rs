//! The real binary, as a server or as a command.

use std::ffi::OsStr;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use tempfile::TempDir;

use super::{ADMIN_TOKEN, Http, Port, Process, Ran, Signal, ran, until};

/// The binary, or the one that `TEST_BINARY` names, with no settings from the environment.
pub fn idmint() -> Command {
    let named = std::env::var_os("TEST_BINARY");
    without_environment(named.unwrap_or(env!("CARGO_BIN_EXE_idmint").into()))
}

fn without_environment(binary: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(binary);
    command.env_clear();
    command
}

/// A node that is not running. It can be started again and again on the same port.
pub struct Setup {
    pub port: Port,
    binary: PathBuf,
    folder: TempDir,
    toml: String,
    env: Vec<(String, String)>,
    flags: Vec<String>,
}

impl Setup {
    pub fn new(database_url: &str) -> Self {
        let setup = Self {
            port: Port::new(),
            binary: idmint().get_program().into(),
            folder: tempfile::tempdir().unwrap(),
            toml: String::new(),
            env: Vec::new(),
            flags: Vec::new(),
        };
        // A busy machine must not look like an outage. Tests of outages set their own.
        let setup = setup
            .env("IDMINT_REQUEST_TIMEOUT", "30s")
            .env("IDMINT_STORE_TIMEOUT", "30s");
        setup
            .env("IDMINT_DATABASE_URL", database_url)
            .env("IDMINT_ADMIN_TOKEN", ADMIN_TOKEN)
    }

    /// Runs this binary from now on, such as that of another release.
    pub fn binary(mut self, binary: &Path) -> Self {
        self.binary = binary.into();
        self
    }

    /// Adds to the settings file.
    pub fn toml(mut self, toml: &str) -> Self {
        self.toml = format!("{}\n{toml}", self.toml);
        self
    }

    /// Adds a tag with these fields, written as an inline table's.
    pub fn tag(self, name: &str, fields: &str) -> Self {
        self.toml(&format!(
            "[[tags]]\nname = '{name}'\n{}",
            fields.replace(", ", "\n")
        ))
    }

    /// Adds a token with these fields, written likewise. Its secret is its name and `-secret`.
    pub fn token(self, name: &str, fields: &str) -> Self {
        let fields = fields.replace(", ", "\n");
        self.toml(&format!(
            "[[tokens]]\nname = '{name}'\nsecret = '{name}-secret'\n{fields}"
        ))
    }

    pub fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut setup = self.without(name);
        setup
            .env
            .push((name.into(), value.as_ref().to_str().unwrap().into()));
        setup
    }

    pub fn without(mut self, name: &str) -> Self {
        self.env.retain(|(other, _)| other != name);
        self
    }

    /// Adds flags, with spaces between them.
    pub fn flags(mut self, flags: &str) -> Self {
        self.flags.extend(flags.split(' ').map(String::from));
        self
    }

    /// Sets a scalar setting.
    pub fn set(self, key: &str, value: &str) -> Self {
        self.env(&format!("IDMINT_{}", key.to_uppercase()), value)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Replaces a file in one step, as a secret store does.
    pub fn write(&self, name: &str, content: &str) {
        std::fs::write(self.path("new"), content).unwrap();
        std::fs::rename(self.path("new"), self.path(name)).unwrap();
    }

    /// Runs the node under libfaketime, with its wall clock off by `offset`, such as `-1h`.
    pub fn clock(self, offset: &str) -> Self {
        let folders = std::fs::read_dir("/usr/lib")
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let folders =
            folders.chain(["/usr/lib", "/usr/lib64", "/usr/local/lib"].map(PathBuf::from));
        let mut libraries = folders.map(|folder| folder.join("faketime/libfaketimeMT.so.1"));
        let library = libraries.find(|library| library.is_file());
        self.set_clock(offset);
        let file = self.path("clock");
        self.env(
            "LD_PRELOAD",
            library.expect("libfaketime is not installed; tests/run installs it"),
        )
        .env("FAKETIME_TIMESTAMP_FILE", file)
        .env("FAKETIME_NO_CACHE", "1")
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
    }

    /// The offset that makes a clock read this RFC 3339 time now, and run on from there.
    pub fn offset_to(time: &str) -> String {
        let time: jiff::Timestamp = time.parse().unwrap();
        format!("{:+}", time.as_second() - super::now_ms() / 1_000)
    }

    pub fn set_clock(&self, offset: &str) {
        self.write("clock", offset);
    }

    fn with_settings(&self, arguments: &[&str]) -> Command {
        self.write("idmint.toml", &self.toml);
        let mut command = without_environment(&self.binary);
        command
            .current_dir(self.folder.path())
            .envs(self.env.clone());
        command
            .args(arguments)
            .args(["--config", "idmint.toml"])
            .args(&self.flags);
        command
    }

    pub fn command(&self) -> Command {
        self.with_settings(&["serve", "--listen", &self.port.address()])
    }

    /// Runs another command than `serve`, with this node's settings, folder and clock.
    pub fn run(&self, arguments: &str) -> Ran {
        ran(
            &mut self.with_settings(&arguments.split(' ').collect::<Vec<_>>()),
            b"",
        )
    }

    /// Starts the node without waiting for it.
    pub fn spawn(self) -> Node {
        Node {
            process: Process::spawn(&mut self.command(), &self.path("log")),
            http: Http::new(&self.port.address()),
            setup: Some(self),
        }
    }

    #[track_caller]
    pub fn start(self) -> Node {
        let mut node = self.spawn();
        node.until_ready();
        node
    }

    /// What the node says as it exits with 1 instead of starting.
    #[track_caller]
    pub fn refusal(self) -> String {
        let mut node = self.spawn();
        assert_eq!(node.process.wait().code(), Some(1), "{}", node.log());
        node.log()
    }

    /// Checks that `serve`, `migrate` and `doctor` all fail, each with all of these words.
    #[track_caller]
    pub fn assert_refused_by_all(self, words: &[&str]) {
        let (doctor, migrate) = (self.run("doctor"), self.run("migrate"));
        assert_eq!(
            (doctor.code, migrate.code),
            (1, 1),
            "{doctor:?} {migrate:?}"
        );
        for said in [doctor.out, migrate.err, self.refusal()] {
            assert!(
                words.iter().all(|word| said.contains(word)),
                "{words:?}: {said}"
            );
        }
    }
}

pub struct Node {
    pub process: Process,
    http: Http,
    setup: Option<Setup>,
}

impl Deref for Node {
    type Target = Http;

    fn deref(&self) -> &Http {
        &self.http
    }
}

impl Node {
    pub fn setup(&self) -> &Setup {
        self.setup.as_ref().unwrap()
    }

    /// A caller that sends the token which [`Setup::token`] gave this name.
    pub fn holder_of(&self, name: &str) -> Http {
        self.with_token(&format!("{name}-secret"))
    }

    /// The log of this run, and of the earlier ones of its setup. Its latest lines may be missing, so
    /// wait for a line with [`Self::until_logged`].
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.setup().path("log")).unwrap()
    }

    /// Returns the log, once it has these words.
    #[track_caller]
    pub fn until_logged(&self, words: &str) -> String {
        super::eventually(words, || Some(self.log()).filter(|log| log.contains(words)))
    }

    /// Waits until the node has ended a repair that it had not ended before `incident`.
    #[track_caller]
    pub fn until_repaired(&self, incident: impl FnOnce()) {
        let is_idle = || self.flag("witness_repairing") == 0;
        let repairs = || self.log().matches("its witness agree").count();
        until("no repair is under way", || is_idle() && repairs() > 0);
        let before = repairs();
        incident();
        until("a repair has ended", || repairs() > before && is_idle());
    }

    #[track_caller]
    pub fn until_ready(&mut self) {
        until("the node is ready", || {
            assert_eq!(self.process.exited(), None);
            self.try_get("/readyz")
                .is_ok_and(|answer| answer.status == 200)
        });
    }

    pub fn crash(mut self) -> Setup {
        self.process.kill();
        self.setup.take().unwrap()
    }

    #[track_caller]
    pub fn stop(mut self) -> Setup {
        self.process.signal(Signal::TERM);
        assert_eq!(self.process.wait(), ExitStatus::default());
        self.setup.take().unwrap()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() && self.setup.is_some() {
            let log = self.log();
            let tail: Vec<_> = log.lines().rev().take(30).collect();
            let tail: Vec<_> = tail.into_iter().rev().collect();
            eprintln!("---- the node at {} ----\n{}", self.url, tail.join("\n"));
        }
    }
}
