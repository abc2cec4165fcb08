//! Rows inserted through real frameworks, with IDs from real nodes. The programs are in tests/clients/.
//!
//! `tests/clients/run` also runs the tests that are ignored here, on more versions of Spring Boot.

use std::process::Command;

use parking_lot::Mutex;

use super::installed::{self, SOURCES};
use super::scenarios;
use crate::support::*;

/// A node on which `order` starts where a double would round it, and its store.
fn node() -> (Node, Database) {
    let database = Database::sqlite();
    let node = scenarios::node(&database).start();
    let start = json!({"start": id(0).to_string()});
    node.admin("PATCH", "/tags/order", start).expect(200);
    (node, database)
}

/// The IDs of `order`, from 0.
fn id(n: i64) -> i64 {
    (1 << 62) + 1 + n
}

#[track_caller]
fn assert_is_snowflake(id: &str) {
    assert!(
        (twitter(id.parse().unwrap()).0 - now_ms()).abs() < 600_000,
        "{id}"
    );
}

/// Checks the rows that a program has read back, and gives its other lines.
///
/// It must have inserted three orders, a receipt and an event, and printed the ID of each on a line.
#[track_caller]
fn after_rows(output: &Ran) -> Vec<&str> {
    let lines: Vec<_> = output.out().lines().collect();
    let [first, second, third, receipt, event, ref rest @ ..] = lines[..] else {
        panic!("{output:?}");
    };
    assert_eq!([first, second, third], [0, 1, 2].map(|n| id(n).to_string()));
    assert_eq!(receipt, "单-0001");
    assert_is_snowflake(event);
    rest.into()
}

/// Compiles the program in this folder of tests/clients/java/, whose name is also its Maven profile.
fn java_program(folder: &str, properties: &str) -> Command {
    // Two runs at once could each read a file that the other is still writing.
    static MAVEN: Mutex<()> = Mutex::new(());
    let classes = installed::java().join(format!("{folder} {properties}"));
    let (listing, pom) = (
        classes.join("class-path"),
        format!("{SOURCES}/java/pom.xml"),
    );
    let mut maven = Command::new(find_program(&["mvn"]));
    maven.env("MAVEN_OPTS", installed::maven_options());
    maven.args(["--batch-mode", "--quiet", "--file", &pom, "-P", folder]);
    maven.args(
        properties
            .split(' ')
            .map(|property| format!("-D{property}")),
    );
    maven.arg(concat!("-Didmint=", env!("CARGO_PKG_VERSION")));
    maven.arg(format!("-Dmdep.outputFile={}", listing.display()));
    let turn = MAVEN.lock();
    ran(&mut maven, b"").out();
    drop(turn);

    let libraries = std::fs::read_to_string(listing).unwrap();
    let mut javac = Command::new(find_program(&["javac"]));
    javac.args([
        "--release",
        "8",
        "-encoding",
        "UTF-8",
        "-proc:none",
        "-cp",
        &libraries,
    ]);
    javac.args(["-sourcepath", &format!("{SOURCES}/java/{folder}")]);
    javac
        .args(["-Xlint:all,-options,-classfile,-path,-serial", "-d"])
        .arg(&classes);
    let mut source =
        std::fs::read_to_string(format!("{SOURCES}/java/{folder}/shop/Shop.java")).unwrap();
    if !properties.starts_with("boot=2.") {
        source = source.replace("import javax.persistence.", "import jakarta.persistence.");
    }
    std::fs::write(classes.join("Shop.java"), source).unwrap();
    ran(javac.arg(classes.join("Shop.java")), b"").out();
    let mut java = installed::jvm(&format!("{}:{libraries}", classes.display()));
    java.args([
        "-Dfile.encoding=UTF-8",
        "-Dstdout.encoding=UTF-8",
        "shop.Shop",
    ]);
    java
}

/// Runs a Spring Boot program with nothing set for idmint but its nodes, of which one is dead.
fn spring(folder: &str, properties: &str, node_url: &str) -> Ran {
    let dead = Port::new();
    let mut java = java_program(folder, properties);
    java.arg(format!(
        "--idmint.urls=http://{},{node_url}",
        dead.address()
    ));
    // A busy machine must not look like a fault.
    java.args(["--idmint.timeout=60s", "--idmint.node-timeout=30s"]);
    java.args([
        "--spring.main.banner-mode=off",
        "--logging.level.root=error",
        "--mybatis-plus.global-config.banner=false",
        "--idmint.tls-ca=",
    ]);
    ran(&mut java, b"")
}

fn check_jpa(properties: &str) {
    let (node, _store) = node();
    let output = spring("jpa", properties, &node.url);
    let [health, without_spring, refusal] = after_rows(&output)[..] else {
        panic!("{output:?}");
    };
    assert_eq!([health, without_spring], ["UP", &id(3).to_string()]);
    assert!(
        refusal.contains("IdmintId") && refusal.contains("number"),
        "{refusal}"
    );
}

fn check_mybatis_plus(properties: &str) {
    let (node, _store) = node();
    let output = spring("mybatis", properties, &node.url);
    let [unannotated, narrow, automatic, beside] = after_rows(&output)[..] else {
        panic!("{output:?}");
    };
    assert_eq!(unannotated, "77");
    assert!(narrow.contains("needs a Long"), "{narrow}");
    assert!(automatic.contains("ASSIGN_ID"), "{automatic}");
    assert!(
        beside.contains("number must be on the ID's field"),
        "{beside}"
    );
}

#[test]
fn spring_data_jpa_inserts_rows() {
    check_jpa("boot=3.5.16");
}

#[test]
fn mybatis_plus_inserts_rows() {
    check_mybatis_plus("boot=3.5.16 mybatis.starter=mybatis-plus-spring-boot3-starter");
}

#[test]
#[ignore = "tests/clients/run runs it"]
fn spring_data_jpa_inserts_rows_on_the_first_and_the_latest_boot_with_the_annotation() {
    check_jpa("boot=3.1.12");
    check_jpa("boot=4.2.0");
}

#[test]
#[ignore = "tests/clients/run runs it"]
fn mybatis_plus_inserts_rows_on_boot_4() {
    check_mybatis_plus("boot=4.0.10 mybatis.starter=mybatis-plus-spring-boot4-starter");
}

#[test]
#[ignore = "tests/clients/run runs it"]
fn the_named_generator_inserts_rows_on_boot_3_0() {
    let (node, _store) = node();
    let output = spring("named", "boot=3.0.13", &node.url);
    assert_eq!(after_rows(&output), ["UP"]);
}

#[test]
#[ignore = "tests/clients/run runs it, on Java 8"]
fn boot_2_7_inserts_rows() {
    let (node, _store) = node();
    let output = spring("named", "boot=2.7.18", &node.url);
    assert_eq!(after_rows(&output), ["UP"]);
    check_mybatis_plus("boot=2.7.18 mybatis.starter=mybatis-plus-boot-starter");
}

#[test]
fn spring_boot_needs_its_nodes_named_and_stays_healthy_while_it_has_ids() {
    let (node, _store) = node();
    let gateway = Gateway::to(&node);
    gateway.once(Fault::None);
    gateway.set(Fault::Dead);
    let output = ran(
        java_program("health", "boot=3.5.16").arg(gateway.url()),
        b"",
    );
    let lines: Vec<_> = output.out().lines().collect();
    assert!(lines[0].contains("set idmint.urls"), "{lines:?}");
    assert_eq!(lines[1..], ["UP UNKNOWN 9", "DOWN DOWN 0", "closed"]);
}

#[test]
fn gorm_inserts_rows() {
    let ((node, _store), shop) = (node(), Database::mysql());
    shop.sql("ALTER DATABASE CHARACTER SET utf8mb4");
    let url = shop.url();
    let (account, place) = url["mysql://".len()..].split_once('@').unwrap();
    let account = percent_encoding::percent_decode_str(account).decode_utf8_lossy();
    let address = place.split_once('/').unwrap().0;
    let mut go = Command::new(find_program(&["go"]));
    go.current_dir(installed::go().join("program"))
        .args(["run", "./gorm", &node.url]);
    go.arg(format!(
        "{account}@tcp({address})/{}?charset=utf8mb4",
        shop.name()
    ));
    assert_eq!(ran(&mut go, b"").out(), format!("{} 单-0001\n", id(0)));

    let mut orders = vec!["7 given".to_string()];
    orders.extend((0..6).map(|n| format!("{} 单-000{}", id(n), n + 1)));
    let numbers = ["map a", "map b", "selected", "upserted"];
    orders.extend(
        (6..)
            .zip(numbers)
            .map(|(n, number)| format!("{} {number}", id(n))),
    );
    assert_eq!(
        shop.sql("SELECT CONCAT(id, ' ', number) FROM orders ORDER BY id"),
        orders
    );
    assert_eq!(
        shop.sql("SELECT DISTINCT CONCAT(order_id) FROM events"),
        [id(0).to_string()]
    );
    let events = shop.sql("SELECT CONCAT(id) FROM events");
    assert_eq!(events.len(), 2);
    events.iter().for_each(|id| assert_is_snowflake(id));
}

fn python_program(script: &str, node_url: &str) -> Ran {
    static INSTALLED: std::sync::Once = std::sync::Once::new();
    INSTALLED.call_once(|| {
        let mut pip = installed::python();
        pip.args([
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-compile",
            "--requirement",
        ]);
        ran(pip.arg(format!("{SOURCES}/python/requirements.txt")), b"").out();
    });
    let script = format!("{SOURCES}/python/{script}");
    ran(installed::python().args([&script, node_url]), b"")
}

#[test]
fn sqlalchemy_inserts_rows_and_leaves_the_event_loop_free() {
    let (node, _store) = node();
    let output = python_program("with_sqlalchemy.py", &node.url);
    assert_eq!(after_rows(&output), [id(3), id(4)].map(|id| id.to_string()));
}

#[test]
fn django_inserts_rows() {
    let (node, _store) = node();
    let output = python_program("with_django.py", &node.url);
    assert_eq!(after_rows(&output), ["unknown_tag"]);
}
