//! Leaf's routes, called by Spring's own clients. The Java is in tests/spring/.

use std::process::Command;

use crate::support::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/spring");
const LEAF_FAILURE: &str =
    "status 500, exception com.sankuai.inf.leaf.server.exception.LeafServerException";
/// A client that read this as a double would round it.
const START: i64 = (1 << 62) + 1;

#[derive(Debug)]
enum Expected {
    Segment,
    Snowflake,
    Number,
    Failure,
}

impl Expected {
    fn is_met_by(&self, line: &str) -> bool {
        let id = line.parse::<i64>();
        match self {
            Self::Segment => id.is_ok_and(|id| (START..START + 100).contains(&id)),
            Self::Snowflake => id.is_ok_and(|id| (twitter(id).0 - now_ms()).abs() < 600_000),
            Self::Number => line.len() == 10 && line.starts_with("ORD-00000"),
            Self::Failure => line == LEAF_FAILURE,
        }
    }
}

/// Has Maven download what the `pom.xml` in this folder lists, unless an earlier run has.
pub fn class_path(folder: &str) -> String {
    // Two runs at once could each read a file that the other is still writing.
    static ONE_AT_A_TIME: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut maven = Command::new(find_program(&["mvn"]));
    maven.args(["--batch-mode", "--quiet", "--file", folder]);
    maven.arg(format!("-Dmdep.outputFile={}", file.path().display()));
    ran(&mut maven, b"").out();
    std::fs::read_to_string(file).unwrap()
}

/// The arguments of LeafClients.java, each with what it must print.
fn calls(url: &str) -> Vec<(String, Expected)> {
    let mut calls = Vec::new();
    for client in ["RestTemplate", "RestClient", "WebClient"] {
        for class in ["Long", "String"] {
            // The doubled slashes are those of a base URL that ends in one.
            let paths = [
                ("/api/segment/get/order", Expected::Segment),
                ("//api/segment/get/order", Expected::Segment),
                ("/api/snowflake/get/any", Expected::Snowflake),
                ("//api/snowflake/get/any", Expected::Snowflake),
                ("/api/segment/get/unknown", Expected::Failure),
            ];
            calls.extend(paths.map(|(path, is)| (format!("{client} {class} {url}{path}"), is)));
        }
        let number = format!("{client} String {url}/api/segment/get/number");
        calls.push((number, Expected::Number));
    }
    calls
}

#[test]
fn spring_clients_read_ids_and_failures_as_they_do_from_leaf() {
    let (class_path, database) = (class_path(FOLDER), Database::sqlite());
    let setup = database.node().tag("number", "format = 'ORD-{id:06}'");
    let node = setup.tag("order", &format!("start = {START}")).start();
    node.eventual_id("/api/snowflake/get/any");
    let calls = calls(&node.url);

    let mut java = Command::new(find_program(&["java"]));
    // The JVM's own warnings would go to stdout.
    java.args(["-Xlog:disable", "-XX:TieredStopAtLevel=1", "-cp"]);
    java.arg(class_path);
    java.arg(format!("{FOLDER}/LeafClients.java"));
    let output = ran(java.args(calls.iter().map(|(call, _)| call)), b"");
    let lines: Vec<_> = output.out().lines().collect();
    assert_eq!(lines.len(), calls.len(), "{output:?}");

    let wrong: Vec<_> = std::iter::zip(&calls, &lines)
        .filter(|((_, expected), line)| !expected.is_met_by(line))
        .map(|((call, expected), line)| format!("{call}: expected {expected:?}, got {line}"))
        .collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
    let ids: Vec<_> = lines.iter().filter_map(|line| line.parse().ok()).collect();
    assert_distinct(&ids);
}
