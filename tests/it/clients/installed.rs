//! The packages, built and installed outside the checkout once for all tests.

use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::OnceLock;

use crate::support::*;

/// The programs that use the packages.
pub const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients");

/// The folder, the process that removes it, and how the installation went.
type Installation = OnceLock<(PathBuf, Child, Ran)>;

fn folder(language: &str, installation: &'static Installation) -> &'static Path {
    let (folder, _, outcome) = installation.get_or_init(|| {
        let folder = tempfile::tempdir().unwrap().keep();
        let remover = at_exit(r#"rm -rf "$1""#, folder.to_str().unwrap());
        let mut install = Command::new(Path::new(SOURCES).join("install"));
        install.env("MAVEN_OPTS", maven_options());
        let outcome = ran(install.arg(language).arg(&folder), b"");
        (folder, remover, outcome)
    });
    outcome.out();
    folder
}

/// A local repository of the tests' own, so that they put no package in the developer's.
pub fn maven_options() -> String {
    let repository = concat!(env!("CARGO_TARGET_TMPDIR"), "/maven");
    format!("-Dmaven.repo.local={repository} -XX:TieredStopAtLevel=1")
}

/// It has `client.jar`, and the driver's classes.
pub fn java() -> &'static Path {
    static INSTALLATION: Installation = OnceLock::new();
    folder("java", &INSTALLATION)
}

/// It has the module `program`, which requires the package, and the binary `driver`.
pub fn go() -> &'static Path {
    static INSTALLATION: Installation = OnceLock::new();
    folder("go", &INSTALLATION)
}

/// The interpreter of a virtual environment that has the package.
pub fn python() -> Command {
    static INSTALLATION: Installation = OnceLock::new();
    let mut python = Command::new(folder("python", &INSTALLATION).join("venv/bin/python"));
    python.args(["-B", "-X", "utf8"]);
    python
}

/// The JVM that `TEST_JAVA` names, or the system's, with this class path.
pub fn jvm(class_path: &str) -> Command {
    let named = std::env::var_os("TEST_JAVA").map(PathBuf::from);
    let mut java = Command::new(named.unwrap_or_else(|| find_program(&["java"])));
    // The JVM's own warnings would go to stdout, and Java 8 lacks the option that stops them.
    java.args([
        "-XX:+IgnoreUnrecognizedVMOptions",
        "-XX:-PrintWarnings",
        "-XX:-UsePerfData",
    ]);
    java.args(["-XX:TieredStopAtLevel=1", "-cp", class_path]);
    java
}
