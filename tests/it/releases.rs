//! The previous release and this one on one store: an upgrade, a mixed fleet and a rollback.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::*;
use Release::{New, Old};

const API_TOKEN: &str = "api-secret";

/// The tags whose IDs must never repeat. Their steps are small, so that nodes reserve all the time.
/// The business numbers have only digits, so that they can be compared as IDs are.
const TAGS: [(&str, &str); 4] = [
    ("plain", "step = 50, max_step = 200"),
    (
        "daily",
        "format = '{date:%Y%m%d}{id:08}', reset = 'day', step = 50, max_step = 200",
    ),
    ("scrambled", "scramble = 7, step = 50, max_step = 200"),
    ("event", "mode = 'snowflake'"),
];

/// The sections of the sequence tag `inbox`. Three nodes can share them evenly.
const SECTIONS: usize = 6;

/// More IDs than a node holds of one tag, so that a batch needs the store.
const BATCH: usize = 500;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Release {
    Old,
    New,
}

impl Release {
    fn binary(self) -> PathBuf {
        match self {
            Old => std::env::var_os("TEST_PREVIOUS_BINARY")
                .expect("TEST_PREVIOUS_BINARY is not set; `tests/run --all` builds it and sets it")
                .into(),
            New => idmint().get_program().into(),
        }
    }
}

/// A node with a token and a tag of every kind.
fn node(setup: Setup) -> Setup {
    let sequence = format!("mode = 'sequence', sections = {SECTIONS}, step = 20, max_step = 20");
    let mut setup = setup.tag("inbox", &sequence);
    for (name, fields) in TAGS {
        setup = setup.tag(name, fields);
    }
    setup
        .set("api_token", API_TOKEN)
        // The balancer has this long to notice that a node is stopping.
        .set("drain_delay", "3s")
        // A busy machine must not end a lease.
        .set("lease", "60s")
}

/// The settings of nodes with two lanes, which the old release has opened.
fn on_lanes(first: &Database, second: &Database) -> impl Fn() -> Setup + use<> {
    let lanes = format!(
        "[[lanes]]\nurl = '{}'\noffset = 1\n[[lanes]]\nurl = '{}'\noffset = 0",
        first.url(),
        second.url()
    );
    let setup = move || Setup::new("").without("IDMINT_DATABASE_URL").toml(&lanes);
    setup().binary(&Old.binary()).run("migrate").out();
    setup
}

#[track_caller]
fn ask(node: &Node, path: &str) -> Answer {
    let token = format!("Bearer {API_TOKEN}");
    node.send("GET", path, &[("authorization", &token)], b"")
}

/// Asks again for as long as the node says that it cannot answer just now.
#[track_caller]
fn ask_patiently(node: &Node, path: &str) -> Answer {
    eventually(path, || {
        Some(ask(node, path)).filter(|answer| answer.status != 503)
    })
}

#[track_caller]
fn batch(node: &Node, tag: &str) -> Vec<i64> {
    ask_patiently(node, &format!("/segment/{tag}?count={BATCH}")).ids()
}

/// Three nodes behind a balancer, and clients that keep asking it for every tag.
struct Fleet {
    nodes: Vec<Node>,
    balancer: Haproxy,
    loads: HashMap<&'static str, Load>,
    sequences: History,
    /// The IDs of each tag that the test took straight from the nodes.
    taken: HashMap<&'static str, Vec<i64>>,
}

impl Fleet {
    fn start(releases: [Release; 3], setup: impl Fn() -> Setup) -> Self {
        let start = |release: Release| setup().binary(&release.binary()).start();
        let nodes = Vec::from(releases.map(start));
        let balancer = balancer_for(&nodes);
        until_balanced(&balancer, nodes.len());
        until_sections_are_shared(&nodes);
        let front = Http::new(&balancer.port.address());
        let load = |tag| Load::start(&[&front; 2], &[&format!("/segment/{tag}?count=10")]);
        Self {
            nodes,
            balancer,
            loads: TAGS.map(|(tag, _)| (tag, load(tag))).into(),
            sequences: History::record(&[&front]),
            taken: HashMap::new(),
        }
    }

    /// Stops one node, and starts `release` with the same settings and address.
    fn replace(&mut self, index: usize, release: Release) {
        let setup = self.nodes.remove(index).stop();
        let node = setup.binary(&release.binary()).start();
        self.nodes.insert(index, node);
        until_balanced(&self.balancer, self.nodes.len());
    }

    /// Checks that every node serves every tag, and lets the load go on for a while.
    fn serve(&mut self) {
        for (tag, _) in TAGS {
            self.take_from_every_node(tag);
            self.loads[tag].until_more(2 * BATCH);
        }
        self.assert_nodes_read_numbers_alike();
        self.assert_nodes_forward_to_each_other();
        self.sequences.until_every_key_has_more(10);
    }

    fn take_from_every_node(&mut self, tag: &'static str) -> Vec<i64> {
        let batches = self.nodes.iter().flat_map(|node| batch(node, tag));
        let ids: Vec<_> = batches.collect();
        self.taken.entry(tag).or_default().extend(&ids);
        ids
    }

    /// Releases that scrambled differently would repeat a number only now and then.
    fn assert_nodes_read_numbers_alike(&self) {
        for tag in ["daily", "scrambled"] {
            let number = self.taken[tag].last().unwrap();
            let path = format!("/tags/{tag}/parse/{number}");
            for node in &self.nodes {
                assert_eq!(node.admin_get(&path), self.nodes[0].admin_get(&path));
            }
        }
    }

    /// Asks every node for a key of every section, so each one forwards to each of the others.
    fn assert_nodes_forward_to_each_other(&self) {
        let owners = until_sections_are_shared(&self.nodes);
        for (section, owner) in owners.iter().enumerate() {
            let path = format!("/sequence/inbox/{}", key_in(section));
            let mut values = Vec::new();
            for node in &self.nodes {
                node.get(&path).problem(401, "unauthorized", "api_token");
                until("the section's owner answers", || {
                    let answer = ask_patiently(node, &path);
                    values.extend(answer.ids());
                    answer.header("idmint-owner") == owner.as_str()
                });
            }
            assert_rising(&values);
        }
    }

    /// Ends the load, and checks that no ID came twice and that sequences kept their order.
    /// Returns the requests that failed.
    fn finish(self) -> Vec<String> {
        let mut failures = self.sequences.check();
        for (tag, load) in self.loads {
            println!("checking the IDs of {tag}");
            let outcome = load.finish();
            assert_distinct(&[&outcome.ids()[..], &self.taken[tag]].concat());
            failures.extend(outcome.failures);
        }
        failures
    }
}

/// It adds the token to each request. It retries none, so that the clients see every failure.
fn balancer_for(nodes: &[Node]) -> Haproxy {
    let mut rules = format!(
        "  mode http\n  retries 0\n  balance roundrobin\n  timeout check 30s\n  \
         option httpchk GET /readyz\n  \
         http-request set-header authorization \"Bearer {API_TOKEN}\"\n"
    );
    for (index, node) in nodes.iter().enumerate() {
        let address = node.address();
        rules += &format!("  server node{index} {address} check inter 100ms fall 1 rise 1\n");
    }
    Haproxy::start("", &rules)
}

fn until_balanced(balancer: &Haproxy, nodes: usize) {
    until("the balancer has every node", || {
        let mut stats = String::new();
        if let Ok(mut socket) = UnixStream::connect(balancer.folder.path().join("stats")) {
            socket.write_all(b"show stat\n").unwrap();
            socket.read_to_string(&mut stats).unwrap();
        }
        let is_up = |line: &&str| line.starts_with("ids,node") && line.contains(",UP,");
        stats.lines().filter(is_up).count() == nodes
    });
}

/// Waits until the nodes share the sections evenly and agree on it. Returns each section's owner.
fn until_sections_are_shared(nodes: &[Node]) -> Vec<Value> {
    let owners_known_to = |node: &Node| {
        let routes = ask_patiently(node, "/routes/inbox").expect(200).json();
        routes["owners"].as_array().unwrap().clone()
    };
    eventually("the nodes share the sections", || {
        let owners = owners_known_to(&nodes[0]);
        let share = |node: &Node| owners.iter().filter(|&owner| *owner == node.url).count();
        let even = nodes
            .iter()
            .all(|node| share(node) == SECTIONS / nodes.len());
        let agreed = nodes.iter().all(|node| owners_known_to(node) == owners);
        (even && agreed).then_some(owners)
    })
}

fn key_in(section: usize) -> String {
    let section_of = |key: &str| crc32fast::hash(key.as_bytes()) as usize % SECTIONS;
    let mut keys = (0..).map(|number| format!("key{number}"));
    keys.find(|key| section_of(key) == section).unwrap()
}

/// During an outage a node may ask its caller to try again, but must fail in no other way.
#[track_caller]
fn assert_all_transient(failures: &[String]) {
    let is_transient = |failure: &str| failure.contains(r#""status":503"#);
    assert_eq!(failures.iter().find(|failure| !is_transient(failure)), None);
}

/// Replaces old nodes with new ones, one at a time and under load, and then goes back.
fn upgrade_and_roll_back(setup: impl Fn() -> Setup) {
    // With one worker for each node, a node must take over the worker of the one that it replaces.
    let mut fleet = Fleet::start([Old; 3], || {
        node(setup()).set("workers", "0..3").set("horizon", "60s")
    });
    fleet.serve();
    for release in [New, Old] {
        for index in 0..fleet.nodes.len() {
            println!("replacing node {index} with the {release:?} release");
            fleet.replace(index, release);
            fleet.serve();
        }
    }
    let failures = fleet.finish();
    assert_eq!(failures.first(), None, "{} failed", failures.len());
}

#[test]
#[ignore = "needs the previous release's binary; `tests/run --all` runs it"]
fn an_upgrade_and_a_rollback_on_mariadb_fail_no_request_and_repeat_no_id() {
    let database = Database::mysql();
    upgrade_and_roll_back(|| database.node());
}

#[test]
#[ignore = "needs the previous release's binary; `tests/run --all` runs it"]
fn an_upgrade_and_a_rollback_on_sqlite_fail_no_request_and_repeat_no_id() {
    let database = Database::sqlite();
    upgrade_and_roll_back(|| database.node());
}

#[test]
#[ignore = "needs the previous release's binary; `tests/run --all` runs it"]
fn an_upgrade_and_a_rollback_on_two_lanes_fail_no_request_and_repeat_no_id() {
    let first = Database::mysql();
    let second = Database::sqlite();
    upgrade_and_roll_back(on_lanes(&first, &second));
}

#[test]
#[ignore = "needs the previous release's binary; `tests/run --all` runs it"]
fn a_witness_fences_the_old_release_and_removing_it_lets_that_back_in() {
    let [store, witness] = [Database::mysql(), Database::mysql()];
    let old = |database: &Database| node(database.node()).binary(&Old.binary());
    let running = old(&store).set("request_timeout", "1s").start();
    let new = node(store.node_with(&witness)).start();
    let mut ids = [batch(&running, "plain"), batch(&new, "plain")].concat();

    store.pair_with(&witness);
    ask(&running, &format!("/segment/plain?count={BATCH}")).expect(503);
    for side in [&store, &witness] {
        assert!(old(side).refusal().contains("upgrade idmint"));
    }
    ids.extend(batch(&new, "plain"));

    new.setup().run("witness remove").out();
    for node in [&running, &new, &old(&store).start()] {
        ids.extend(batch(node, "plain"));
    }
    assert_distinct(&ids);
    assert!(old(&witness).refusal().contains("upgrade idmint"));
}

#[test]
#[ignore = "needs the previous release's binary; `tests/run --all` runs it"]
fn both_releases_serve_from_either_lane_while_the_other_is_down_and_repeat_no_id() {
    let odd = Database::own_mysql();
    let even = Database::own_mysql();
    let setup = on_lanes(&odd, &even);
    let mut fleet = Fleet::start([Old, New, Old], || node(setup()));
    fleet.serve();
    let revision = "SELECT revision FROM idmint_catalog";
    until("the second lane has the tags", || {
        even.sql(revision) == odd.sql(revision)
    });
    for (lost, remainder) in [(&odd, 0), (&even, 1)] {
        lost.server().kill();
        for tag in ["plain", "daily", "scrambled"] {
            // This uses up what the nodes hold from the lost lane.
            fleet.take_from_every_node(tag);
        }
        for tag in ["plain", "daily"] {
            let ids = fleet.take_from_every_node(tag);
            assert!(ids.iter().all(|id| id % 2 == remainder), "{tag}: {ids:?}");
        }
        lost.server().start();
        until("every node has both lanes", || {
            fleet.nodes.iter().all(|node| {
                let lanes = &node.admin_get("/status")["lanes"];
                lanes[0]["up"] == true && lanes[1]["up"] == true
            })
        });
        fleet.serve();
    }
    assert_all_transient(&fleet.finish());
}

#[test]
#[ignore = "needs the previous release's binary; `tests/run --all` runs it"]
fn a_dump_restored_under_both_releases_repeats_no_id_and_the_tags_that_it_lacks_come_back() {
    let database = Database::mysql();
    let mut fleet = Fleet::start([Old, New, Old], || {
        // With no gap, only the nodes' own marks prevent a repeat. A recovery lasts one lease.
        node(database.node())
            .set("rewind_skip", "0")
            .set("lease", "5s")
            .set("store_timeout", "6s")
    });
    fleet.serve();
    let dump = database.dump();
    // Only one release has marks for each of these tags, and the other must respect them.
    let late_tags = ["late-of-old", "late-of-new"];
    let mut before = Vec::new();
    for (node, tag) in fleet.nodes.iter().zip(late_tags) {
        node.register(json!({"name": tag, "scramble": 7, "step": 50, "max_step": 200}));
        before.push(batch(node, tag));
    }
    fleet.serve();

    database.restore(&dump);
    until("every node has recovered", || {
        fleet.nodes.iter().all(|node| {
            let store = &node.admin_get("/status")["store"];
            store["rewinds"].as_i64() > Some(0) && store["up"] == true
        })
    });
    fleet.serve();
    // A node that has restarted knows only what was written back to the store.
    for (index, release) in [(0, New), (1, Old)] {
        fleet.replace(index, release);
        fleet.serve();
    }
    for (tag, before) in late_tags.into_iter().zip(before) {
        let first = format!("/tags/{tag}/parse/{}", before[0]);
        for node in &fleet.nodes {
            assert_eq!(node.admin_get(&first)["counter"], "1", "the key was lost");
        }
        assert_distinct(&[before, fleet.take_from_every_node(tag)].concat());
    }
    assert_all_transient(&fleet.finish());
}

/// Registers, changes, retires and revives a tag on `writer`, and follows each step on `reader`.
fn assert_tag_is_shared(writer: &Node, reader: &Node, tag: &Value) {
    const ADVANCED: i64 = 100_000;
    let name = tag["name"].as_str().unwrap();
    println!("following the tag {name}");
    let admin_path = format!("/tags/{name}");
    let id_path = format!("/segment/{name}");
    let until_reader_answers = |status| {
        until("the change reaches the other release", || {
            ask(reader, &id_path).status == status
        });
    };
    let mut ids = Vec::new();
    let mut take_from_both = || {
        ids.extend(batch(writer, name));
        ids.extend(batch(reader, name));
    };

    let registered = writer.register(tag.clone());
    until_reader_answers(200);
    until_shown(reader, &admin_path, &registered);
    take_from_both();

    let is_snowflake = tag["mode"] == "snowflake";
    let change = if is_snowflake {
        json!({"description": "changed"})
    } else {
        json!({"description": "changed", "step": 70, "limit": 800_000})
    };
    let changed = writer
        .admin("PATCH", &admin_path, change)
        .expect(200)
        .json();
    until_shown(reader, &admin_path, &changed);
    take_from_both();

    if !is_snowflake {
        let advance = format!("{admin_path}/advance");
        writer
            .admin("POST", &advance, json!({"to": ADVANCED}))
            .expect(200);
        until("the other release serves above the advance", || {
            let id = ask_patiently(reader, &id_path).ids()[0];
            counter_of(reader, tag, id) >= ADVANCED
        });
        take_from_both();
    }

    writer.retire(name);
    until_reader_answers(410);
    writer.register(tag.clone());
    until_reader_answers(200);
    take_from_both();
    assert_distinct(&ids);
}

/// Waits until the node shows the fields of `expected`. A later release may have more fields.
#[track_caller]
fn until_shown(node: &Node, path: &str, expected: &Value) {
    until("both releases show the same tag", || {
        let shown = node.admin_get(path);
        let mut fields = expected.as_object().unwrap().iter();
        // The counter moves with every reservation.
        fields.all(|(field, value)| {
            field == "counter" || shown.get(field).is_none_or(|shown| shown == value)
        })
    });
}

/// The counter's value behind an ID, which differs from the ID for a business number.
fn counter_of(node: &Node, tag: &Value, id: i64) -> i64 {
    if tag["format"].is_null() && tag["scramble"].is_null() {
        return id;
    }
    let name = tag["name"].as_str().unwrap();
    let parsed = node.admin_get(&format!("/tags/{name}/parse/{id}"));
    parsed["counter"].as_str().unwrap().parse().unwrap()
}

#[test]
#[ignore = "needs the previous release's binary; `tests/run --all` runs it"]
fn each_release_serves_the_tags_that_the_other_registers_and_changes() {
    for database in [Database::sqlite(), Database::mysql()] {
        let start = |release: Release| node(database.node()).binary(&release.binary()).start();
        let old = start(Old);
        let new = start(New);
        for (writer, reader, by) in [(&old, &new, "old"), (&new, &old, "new")] {
            let tags = [
                json!({"name": format!("plain-by-{by}"), "start": 500, "step": 50}),
                json!({
                    "name": format!("daily-by-{by}"),
                    "format": "{date:%Y%m%d}{id:06}",
                    "reset": "day",
                    "timezone": zone_far_from_midnight(),
                    "step": 50,
                }),
                json!({"name": format!("scrambled-by-{by}"), "scramble": 6, "step": 50}),
                json!({"name": format!("event-by-{by}"), "mode": "snowflake", "layout": "js-safe"}),
                json!({"name": format!("inbox-by-{by}"), "mode": "sequence", "sections": 2, "step": 50}),
            ];
            for tag in &tags {
                assert_tag_is_shared(writer, reader, tag);
            }
        }
    }
}

/// An advance holds only for the present day, so the day must not end during the test.
fn zone_far_from_midnight() -> &'static str {
    const HOUR_MS: i64 = 3_600_000;
    let utc_hour = now_ms() / HOUR_MS % 24;
    if (6..18).contains(&utc_hour) {
        "Europe/London"
    } else {
        "Pacific/Auckland"
    }
}

#[test]
#[ignore = "needs the previous release's binary; `tests/run --all` runs it"]
fn a_store_that_names_leafs_table_fences_the_release_that_would_use_another() {
    let database = Database::mysql();
    for table in ["ids", "leaf_alloc"] {
        database.sql(&format!(
            "CREATE TABLE {table} (biz_tag VARCHAR(128) PRIMARY KEY, max_id BIGINT, step INT, description TEXT)"
        ));
    }
    database
        .node()
        .set("leaf_table", "ids")
        .run("migrate")
        .out();
    let refusal = database.node().binary(&Old.binary()).refusal();
    assert!(refusal.contains("upgrade idmint"), "{refusal}");
}

#[test]
#[ignore = "needs the previous release's binary; `tests/run --all` runs it"]
fn an_exact_sequence_is_refused_while_the_old_release_runs_and_then_fences_it() {
    let database = Database::mysql();
    let old = database.node().binary(&Old.binary()).start();
    let add = "tag add invoice --mode sequence --exact";
    run(&database, add).fails(1, "upgrade them first");
    let old = old.stop();
    run(&database, add).out();
    assert!(old.refusal().contains("upgrade idmint"));
}
