//! Commands that run to their end.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::{Database, idmint};

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub fn run_with(url: &str, arguments: &str, stdin: &[u8]) -> Ran {
    let mut command = idmint();
    command
        .args(arguments.split(' '))
        .env("IDMINT_DATABASE_URL", url);
    ran(&mut command, stdin)
}

pub fn ran(command: &mut Command, stdin: &[u8]) -> Ran {
    let child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let mut child = child.unwrap();
    child.stdin.take().unwrap().write_all(stdin).unwrap();
    let output = child.wait_with_output().unwrap();
    Ran {
        code: output.status.code().unwrap(),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    }
}

pub fn run(database: &Database, arguments: &str) -> Ran {
    run_with(&database.url(), arguments, b"")
}

impl Ran {
    #[track_caller]
    pub fn out(&self) -> &str {
        assert_eq!(self.code, 0, "{self:?}");
        &self.out
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(self.out()).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, code: i32, words: &str) {
        assert!(
            self.code == code && self.err.contains(words) && self.out.is_empty(),
            "{self:?}"
        );
    }
}
