//! Child processes that cannot outlive the tests.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};

pub struct Process {
    child: Child,
    /// A shell that kills the child when this process ends without dropping it.
    guard: Child,
}

impl Process {
    /// Appends the child's output to `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        let log = File::options().create(true).append(true).open(log).unwrap();
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        Self::spawn_as_is(command)
    }

    pub fn spawn_as_is(command: &mut Command) -> Self {
        let child = command
            .spawn()
            .unwrap_or_else(|e| panic!("cannot run {command:?}: {e}"));
        let guard = at_exit(r#"kill -9 "$1""#, &child.id().to_string());
        Self { child, guard }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn exited(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().unwrap();
        if status.is_some() {
            let _ = self.guard.kill();
        }
        status
    }

    pub fn wait(&mut self) -> ExitStatus {
        super::eventually("the process exits", || self.exited())
    }

    pub fn kill(&mut self) {
        for process in [&mut self.guard, &mut self.child] {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Runs `script` once this process has ended, or the returned child's stdin is closed.
pub fn at_exit(script: &str, argument: &str) -> Child {
    let mut shell = Command::new("sh");
    shell.args([
        "-c",
        &format!("trap '' INT; read -r _; {script}"),
        "sh",
        argument,
    ]);
    shell
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    shell.spawn().unwrap()
}

/// The first of `names` on the path or among the system's daemons. A missing one fails the test.
pub fn find_program(names: &[&str]) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let extra = ["/usr/sbin", "/usr/local/sbin", "/usr/libexec"].map(PathBuf::from);
    let folders: Vec<_> = std::env::split_paths(&path).chain(extra).collect();
    let mut candidates = names
        .iter()
        .flat_map(|name| folders.iter().map(move |f| f.join(name)));
    let found = candidates.find(|candidate| candidate.is_file());
    found.unwrap_or_else(|| panic!("{} is not installed; tests/run installs it", names[0]))
}
