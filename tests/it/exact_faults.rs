//! Exact sequences under faults, with callers that retry.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::exact::{PLAIN, take};
use crate::support::*;

const KEYS: [&str; 3] = ["a", "b", "c"];
const INSERT: &str = "INSERT INTO idmint_number";

/// Sends a request to the nodes in turn, until one gives its number.
fn retry(nodes: &[Http], key: &str, request: &str) -> i64 {
    let mut nodes = nodes.iter().cycle();
    eventually("a node gives the number", || {
        let headers = [("Idempotency-Key", request)];
        let answer = nodes
            .next()?
            .try_send("POST", &format!("/sequence/bill/{key}"), &headers, b"")
            .ok()?;
        (answer.status != 503).then(|| answer.ids()[0])
    })
}

/// Ends the callers, also if the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Runs `faults` while callers take numbers, and checks that none is missing or given twice. `faults`
/// gets a function that waits for some more numbers.
fn assert_no_gap(nodes: &[Http], faults: impl FnOnce(&dyn Fn())) {
    let (is_over, answered) = (AtomicBool::new(false), AtomicUsize::new(0));
    let call = |caller: usize| {
        let mut nodes: Vec<_> = nodes.iter().map(Http::fresh).collect();
        let mut given = Vec::new();
        for (n, key) in KEYS
            .into_iter()
            .cycle()
            .enumerate()
            .take_while(|_| !is_over.load(Relaxed))
        {
            nodes.rotate_left(1);
            let request = format!("{caller}-{n}");
            given.push((key, retry(&nodes, key, &request), request));
            answered.fetch_add(1, Relaxed);
        }
        given
    };
    let given: Vec<_> = std::thread::scope(|scope| {
        let callers: Vec<_> = (0..6)
            .map(|caller| scope.spawn(move || call(caller)))
            .collect();
        let stop = Stop(&is_over);
        let more = || {
            let before = answered.load(Relaxed);
            until("more numbers are given", || {
                answered.load(Relaxed) > before + 30
            });
        };
        more();
        faults(&more);
        more();
        drop(stop);
        callers
            .into_iter()
            .flat_map(|caller| caller.join().unwrap())
            .collect()
    });
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for (key, value, _) in &given {
        values.entry(key).or_default().push(*value);
    }
    for (key, mut values) in values {
        values.sort_unstable();
        assert_eq!(values, Vec::from_iter(1..=values.len() as i64), "{key}");
    }
    for (key, value, request) in given.iter().step_by(given.len() / 40) {
        assert_eq!(retry(nodes, key, request), *value, "{request}");
    }
}

fn addresses(nodes: &[Node]) -> Vec<Http> {
    nodes.iter().map(|node| node.fresh()).collect()
}

fn impatient(setup: Setup) -> Setup {
    setup
        .tag("bill", PLAIN)
        .set("request_timeout", "1s")
        .set("store_timeout", "5s")
}

#[test]
fn no_number_is_missing_after_kills_lost_replies_and_a_restart_of_the_database() {
    let database = Database::own();
    let (url, proxy) = database.proxied_url();
    let mut nodes: Vec<_> = (0..3)
        .map(|_| impatient(Setup::new(&url)).start())
        .collect();
    assert_no_gap(&addresses(&nodes), |more| {
        for _ in 0..2 {
            proxy.lose_reply_to(INSERT.into());
            more();
            let killed = nodes.remove(0).crash();
            more();
            nodes.push(killed.start());
        }
        database.server().kill();
        database.server().start();
    });
    assert_eq!(nodes[0].admin_get("/status")["store"]["rewinds"], 0);
}

#[test]
fn with_a_witness_no_number_is_missing_after_either_side_is_restored() {
    let (store, witness) = (Database::shared(), Database::shared());
    store.pair_with(&witness);
    let (witness_url, proxy) = witness.proxied_url();
    let setup = || impatient(store.node().set("witness_url", &witness_url));
    let nodes = [(); 2].map(|()| setup().start());
    assert_no_gap(&addresses(&nodes), |more| {
        for side in [&store, &witness] {
            let dump = side.dump();
            proxy.lose_reply_to(INSERT.into());
            more();
            nodes[0].until_repaired(|| side.restore(&dump));
        }
    });
}

#[test]
fn a_new_witness_and_a_rebuilt_store_get_every_series_and_every_record() {
    let (store, witness) = (Database::sqlite(), Database::sqlite());
    let node = store.node().tag("bill", PLAIN).start();
    let nodes = [node.fresh()];
    assert_eq!(
        ["old", "idle", "used"].map(|key| retry(&nodes, key, key)),
        [1; 3]
    );
    assert_eq!(retry(&nodes, "used", "second"), 2);
    node.stop();
    store.sql("UPDATE idmint_number SET batch = 0, request = NULL WHERE series_key = 'old'");
    store.pair_with(&witness);

    let rebuilt = Database::sqlite();
    rebuilt.node_with(&witness).run("witness rebuild").out();
    let count = "SELECT COUNT(*) FROM idmint_number WHERE tag = 'bill'";
    assert_eq!([&witness, &rebuilt].map(|side| side.number(count)), [4, 4]);
    let node = rebuilt.node_with(&witness).start();
    let asked = [("old", "x"), ("idle", "y"), ("used", "used"), ("used", "z")];
    assert_eq!(
        asked.map(|(key, request)| retry(&[node.fresh()], key, request)),
        [2, 2, 1, 3]
    );
}

#[test]
fn a_row_that_only_the_store_has_is_finished_unless_the_witness_has_a_rival() {
    let (store, witness) = (Database::sqlite(), Database::sqlite());
    store.pair_with(&witness);
    let node = store.node_with(&witness).tag("bill", PLAIN).start();
    let nodes = [node.fresh()];
    node.until_logged("its witness agree");
    assert_eq!(
        [retry(&nodes, "a", "first"), retry(&nodes, "b", "answered")],
        [1, 1]
    );
    // One node has died halfway. Another has written to a store that had lost an answered number.
    let batch = now_ms() << 20;
    store.sql(&format!(
        "DELETE FROM idmint_number WHERE request = 'answered'; INSERT INTO idmint_number VALUES \
         ('bill', 'a', 0, 1, 2, 2, 0, {batch}, 'halfway', 0, 0, 0), \
         ('bill', 'b', 0, 0, 1, 1, 0, {batch} + 1, 'rival', 0, 0, 0), \
         ('bill', 'b', 0, 1, 2, 2, 0, {batch} + 1, 'behind', 0, 0, 0)"
    ));
    let asked = [
        ("a", "next"),
        ("a", "halfway"),
        ("b", "behind"),
        ("b", "rival"),
        ("b", "answered"),
    ];
    // The first try gets each, so it is the read that mends, and no later repair.
    let take = |(key, request)| take(&node, &format!("/sequence/bill/{key}"), request).ids()[0];
    assert_eq!(asked.map(take), [3, 2, 2, 3, 1]);
}

#[test]
fn without_a_witness_a_restore_skips_every_key_and_repeats_no_number() {
    let database = Database::shared();
    let setup = || {
        database
            .node()
            .tag("bill", &format!("{PLAIN}, limit = 99999"))
            .set("rewind_skip", "50")
    };
    let [survivor, silent] = [(); 2].map(|()| setup().start());
    let nodes = [survivor.fresh()];
    assert_eq!(retry(&nodes, "kept", "kept"), 1);
    let dump = database.dump();
    take(&survivor, "/sequence/bill/busy?count=500", "busy").expect(200);
    for key in ["kept", "unrecorded"] {
        silent
            .get(&format!("/sequence/bill/{key}?count=40"))
            .expect(200);
    }
    silent.crash();
    database.restore(&dump);
    survivor.until_logged("the store has settled");

    for (key, least) in [("busy", 551), ("kept", 52), ("unrecorded", 51)] {
        let value = retry(&nodes, key, &format!("after {key}"));
        assert!(value >= least, "{key}: {value}");
        assert_eq!(retry(&nodes, key, &format!("then {key}")), value + 1);
    }
    assert_eq!(retry(&nodes, "kept", "kept"), 1);
}

#[test]
fn a_number_that_was_stored_just_after_lost_writes_is_never_given_to_its_retry() {
    let database = Database::sqlite();
    let node = database
        .node()
        .tag("bill", PLAIN)
        .set("request_timeout", "1s")
        .start();
    // With its next insert the node loses its heartbeat, as if the store had just been restored.
    database.sql(
        "CREATE TRIGGER rewind AFTER INSERT ON idmint_number WHEN new.request = 'doubtful' AND new.to_value = 1 \
         BEGIN UPDATE idmint_node SET heartbeat = 0; END",
    );
    assert!(retry(&[node.fresh()], "a", "doubtful") > 1_000_000);
}

#[test]
fn a_table_of_numbers_that_is_restored_alone_is_noticed_and_written_back() {
    let database = Database::sqlite();
    let node = database
        .node()
        .tag("bill", PLAIN)
        .set("rewind_skip", "0")
        .start();
    let nodes = [node.fresh()];
    assert_eq!(
        ["1", "2", "3"].map(|request| retry(&nodes, "a", request)),
        [1, 2, 3]
    );
    database.sql("DELETE FROM idmint_number WHERE to_value > 1 AND tag = 'bill'");
    // A key that is new makes the node read.
    let many = || node.send("POST", "/sequence/bill", &[], br#"{"keys":["a","new"]}"#);
    let answer = eventually("the store has settled", || {
        Some(many()).filter(|answer| answer.status == 200)
    });
    assert_eq!(answer.json()["ids"], json!(["4", "1"]));
}

#[test]
fn recover_skips_the_periods_that_have_begun_and_no_later_one() {
    let database = Database::sqlite();
    let fields = format!("{PLAIN}, format = '{{key}}/{{date:%Y}}/{{id:04}}', reset = 'year'");
    let setup = database
        .node()
        .tag("bill", &fields)
        .clock(&Setup::offset_to("2027-06-01T00:00:00Z"));
    let node = setup.start();
    assert_eq!(node.get("/sequence/bill/a").body, "a/2027/0001");
    let setup = node.stop();
    setup
        .run("recover --skip 1000000")
        .fails(1, "would take every number of \"bill\"");
    setup.run("recover --skip 100").out();
    let node = setup.start();
    let numbers = ["a", "a", "b", "a?date=2026-12-31"]
        .map(|key| node.get(&format!("/sequence/bill/{key}")).body);
    assert_eq!(
        numbers,
        ["a/2027/0102", "a/2027/0103", "b/2027/0101", "a/2026/0101"]
    );
    node.setup()
        .set_clock(&Setup::offset_to("2028-01-01T00:00:01Z"));
    assert_eq!(node.get("/sequence/bill/a").body, "a/2028/0001");
}
