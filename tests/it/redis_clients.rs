//! Real Redis clients, unchanged. Their programs are in tests/redis/, and each does the same.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::spring::class_path;
use crate::support::redis::RedisNode;
use crate::support::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/redis");
const TOKEN: &str = "shop-secret";

fn node(database: &Database) -> RedisNode {
    let setup = database
        .node()
        .tag("order", "")
        .tag("inbox", "mode = 'sequence'");
    // A client that read this as a double would round it.
    let setup = setup
        .tag("bill", "format = 'B-{id}'")
        .tag("large", "start = 4611686018427387905");
    let node = RedisNode::start(setup.token("shop", "role = 'issue'"));
    node.holder_of("shop")
        .eventual_id("/sequence/inbox/ann?count=1");
    node
}

#[track_caller]
fn check_output(output: &str) {
    let lines: Vec<_> = output.lines().filter(|line| !line.is_empty()).collect();
    let [ids @ .., unknown, set] = &lines[..] else {
        panic!("{output}");
    };
    assert_eq!(
        ids.join(" "),
        "1 11 4 12 13 B-1 4611686018427387905",
        "{output}"
    );
    assert!(unknown.contains("unknown_tag there is no tag"), "{output}");
    assert!(set.contains("unknown command \"SET"), "{output}");
}

/// Runs a program with a node's port, its token, and the name of the client to use.
#[track_caller]
fn check(mut program: Command, client: &str) {
    let database = Database::sqlite();
    let node = node(&database);
    program.args([&node.port.number.to_string(), TOKEN, client]);
    check_output(ran(&mut program, b"").out());
}

fn program(name: &str) -> Command {
    Command::new(find_program(&[name]))
}

/// Where a client's packages are installed. It outlasts the run.
fn folder_for(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

#[test]
fn redis_cli_works_in_both_versions() {
    for version in ["-2", "-3"] {
        let database = Database::sqlite();
        let node = node(&database);
        let mut cli = program("redis-cli");
        cli.args([version, "-p", &node.port.number.to_string()])
            .env("REDISCLI_AUTH", TOKEN);
        let commands = "incr order\nincrby order 10\nhincrby inbox ann 3\n2 incr order\n\
                        idmint.next bill\nincr large\nincr missing\nset order 0\n";
        check_output(ran(&mut cli, commands.as_bytes()).out());
    }
}

#[test]
fn redis_py_works_in_both_versions() {
    let folder = folder_for("redis-py");
    ran(program("python3").args(["-m", "venv"]).arg(&folder), b"").out();
    let python = || Command::new(folder.join("bin/python"));
    let install = ["-m", "pip", "install", "--quiet", "--requirement"];
    ran(
        python()
            .args(install)
            .arg(format!("{FOLDER}/requirements.txt")),
        b"",
    )
    .out();
    for client in ["redis-py", "redis-py-resp2"] {
        let mut python = python();
        python.arg(format!("{FOLDER}/clients.py"));
        check(python, client);
    }
}

#[test]
fn ioredis_and_node_redis_work_and_keep_large_ids_whole_as_the_docs_say() {
    let folder = folder_for("redis-js");
    for file in ["package.json", "package-lock.json", "clients.js"] {
        std::fs::copy(Path::new(FOLDER).join(file), folder.join(file)).unwrap();
    }
    ran(
        program("npm").current_dir(&folder).args([
            "ci",
            "--ignore-scripts",
            "--no-audit",
            "--no-fund",
        ]),
        b"",
    )
    .out();
    for client in ["ioredis", "node-redis"] {
        let mut node = program("node");
        node.arg(folder.join("clients.js"));
        check(node, client);
    }
}

#[test]
fn jedis_lettuce_and_spring_work_and_an_atomic_long_fails() {
    let folder = folder_for("redis-java");
    let libraries = class_path(FOLDER);
    let mut javac = program("javac");
    javac
        .args([
            "-Xlint:all,-classfile,-path",
            "-Werror",
            "-cp",
            &libraries,
            "-d",
        ])
        .arg(&folder);
    ran(javac.arg(format!("{FOLDER}/Clients.java")), b"").out();
    for client in ["jedis", "lettuce", "spring"] {
        let mut java = program("java");
        // The JVM's own warnings would go to stdout.
        java.args(["-Xlog:disable", "-XX:TieredStopAtLevel=1", "-cp"]);
        java.args([&format!("{libraries}:{}", folder.display()), "Clients"]);
        check(java, client);
    }
}

#[test]
#[ignore = "needs a recent Go; `tests/run --all` runs it"]
fn go_redis_works() {
    let (source, binary) = (
        Path::new(FOLDER).join("go"),
        folder_for("redis-go").join("clients"),
    );
    assert_eq!(ran(program("gofmt").arg("-l").arg(&source), b"").out(), "");
    ran(
        program("go")
            .current_dir(&source)
            .args(["build", "-buildvcs=false", "-o"])
            .arg(&binary),
        b"",
    )
    .out();
    ran(program("go").current_dir(&source).arg("vet"), b"").out();
    check(Command::new(binary), "go-redis");
}
