//! Tags that a later release has written, whose mode or options this one does not know.
//!
//! No later release exists yet. So these tests hide a tag from this release by SQL, and reveal it
//! again when they need a node that understands it.

use crate::support::*;

const DAILY: &str = "format = '{date}{id:08}', reset = 'day', step = 50, max_step = 50";
const PLAIN: &str = "step = 50, max_step = 50";
const SEQUENCE: &str = "mode = 'sequence', sections = 2, step = 20, max_step = 20";
/// In the past by the database's clock, and far from any midnight.
const NOON: &str = "2026-03-01T12:00:00Z";

/// A column of `idmint_tag`, some text in it, and what a later release writes in its place.
type Novelty = (&'static str, &'static str, &'static str);
const OPTION: Novelty = ("options", r#""step":"#, r#""later":1,"step":"#);
const RESET: Novelty = ("options", r#""day""#, r#""week""#);
const MODE: Novelty = ("mode", "segment", "ticket");

fn hide(database: &Database, tag: &str, (column, known, unknown): Novelty) {
    database.sql(&format!(
        "UPDATE idmint_tag SET {column} = REPLACE({column}, '{known}', '{unknown}') \
         WHERE name = '{tag}'"
    ));
}

fn reveal(database: &Database, tag: &str, (column, known, unknown): Novelty) {
    hide(database, tag, (column, unknown, known));
}

/// Has the running nodes read the tag again, as a change by a later release would.
fn announce(database: &Database, tag: &str) {
    database.sql(&format!(
        "UPDATE idmint_tag SET revision = (SELECT revision + 1 FROM idmint_catalog) \
         WHERE name = '{tag}'; UPDATE idmint_catalog SET revision = revision + 1"
    ));
}

fn at_noon(setup: Setup) -> Setup {
    setup.clock(&Setup::offset_to(NOON))
}

fn batch(node: &Http, tag: &str) -> Vec<i64> {
    let path = format!("/segment/{tag}?count=500");
    let answer = || Some(node.get(&path)).filter(|answer| answer.status == 200);
    eventually("the node serves the tag", answer).ids()
}

fn until_settled(node: &Node) {
    node.until_logged("the store has settled");
    until("the node resumes", || node.store_is_up());
}

#[test]
fn recover_refuses_a_tag_of_a_later_release_and_changes_nothing() {
    for database in Database::both() {
        let setup = at_noon(database.node()).tag("before", PLAIN);
        let setup = setup.tag("daily", DAILY).start().stop();
        for novelty in [OPTION, RESET, MODE] {
            hide(&database, "daily", novelty);
            for flags in ["", " --dry-run", " --tag daily"] {
                let refusal = setup.run(&format!("recover --skip 100{flags}"));
                refusal.fails(1, r#""daily""#);
                refusal.fails(1, "[tag_invalid]");
            }
            assert_eq!(database.max_id("before"), 1);
            reveal(&database, "daily", novelty);
        }
        hide(&database, "daily", OPTION);
        setup.run("recover --skip 100 --except daily").out();
        assert_eq!(database.max_id("before"), 101);
    }
}

#[test]
fn a_recovery_leaves_a_tag_of_a_later_release_to_the_first_node_that_understands_it() {
    const LATER: [&str; 3] = ["daily", "plain", "keyed"];
    let database = Database::shared();
    let newer = at_noon(database.node()).tag("other", PLAIN);
    let newer = newer.tag("daily", DAILY).tag("plain", PLAIN);
    let newer = newer.tag("keyed", SEQUENCE).start().stop();
    LATER.iter().for_each(|tag| hide(&database, tag, OPTION));
    let older = at_noon(database.node()).start();
    let dump = database.dump();

    LATER.iter().for_each(|tag| reveal(&database, tag, OPTION));
    let newer = newer.start();
    let before = LATER.map(|tag| batch(&newer, tag));
    let other = batch(&older, "other");
    let newer = newer.crash();
    database.restore(&dump);
    until_settled(&older);
    assert_distinct(&[other, batch(&older, "other")].concat());

    LATER.iter().for_each(|tag| reveal(&database, tag, OPTION));
    let newer = newer.start();
    for (tag, before) in LATER.into_iter().zip(before) {
        let after = batch(&newer, tag);
        assert_rising(&[before, after.clone()].concat());
        let named = format!("tag=\"{tag}\"");
        let is_about_it = |line: &str| line.contains(&named) && line.contains("newer node");
        until(tag, || older.log().lines().any(is_about_it));
        // The skip is made once, and not by each reservation.
        assert!(batch(&newer, tag)[0] - after[0] < 10_000, "{tag}");
    }
}

/// After lost writes, a later release's change can get the revision that a node already has.
#[test]
fn a_node_that_has_missed_a_later_releases_change_takes_no_range_while_a_skip_is_owed() {
    let database = Database::shared();
    let node = database.node().set("request_timeout", "1s");
    let node = node.tag("plain", PLAIN).tag("keyed", SEQUENCE);
    let node = node.tag("known", SEQUENCE).start();
    let paths = ["/segment/plain", "/sequence/keyed/ann"];
    assert_eq!(paths.map(|path| node.eventual_id(path)), [1, 1]);
    hide(&database, "plain", OPTION);
    hide(&database, "keyed", OPTION);
    database.sql("DELETE FROM idmint_node");
    until_settled(&node);
    // This shows that the node is taking sections again.
    assert!(node.eventual_id("/sequence/known/ann") > 1_000_000);
    let_changes_spread();
    for path in paths {
        assert_ne!(node.get(&format!("{path}?count=500")).status, 200, "{path}");
    }
    reveal(&database, "keyed", OPTION);
    assert!(node.eventual_id(paths[1]) > 1_000_000);
}

#[test]
fn a_node_writes_back_the_numbers_that_it_issued_before_a_later_release_changed_the_tag() {
    let database = Database::shared();
    let setup = at_noon(database.node()).set("rewind_skip", "0");
    let node = setup.tag("daily", DAILY).start();
    let dump = database.dump();
    let before = batch(&node, "daily");
    hide(&database, "daily", OPTION);
    announce(&database, "daily");
    until("the node no longer understands the tag", || {
        node.get("/segment/daily").status == 409
    });
    database.restore(&dump);
    until_settled(&node);

    let setup = node.stop();
    reveal(&database, "daily", OPTION);
    assert_rising(&[before, batch(&setup.start(), "daily")].concat());
}

#[test]
fn a_lane_copy_leaves_a_tag_of_a_later_release_to_a_node_that_understands_it() {
    let first = Database::own();
    let second = Database::shared();
    let alone = at_noon(first.node()).tag("daily", DAILY);
    let alone = alone.tag("other", PLAIN).start();
    let before = batch(&alone, "daily");
    alone.stop();

    hide(&first, "daily", OPTION);
    let lanes = format!(
        "[[lanes]]\nurl = '{}'\noffset = 0\n[[lanes]]\nurl = '{}'\noffset = 1",
        first.url(),
        second.url()
    );
    let setup = at_noon(first.node()).without("IDMINT_DATABASE_URL");
    let setup = setup.toml(&lanes);
    let opened = setup.run("migrate");
    opened.out();
    let copied = || second.sql("SELECT name FROM idmint_tag WHERE revision > 0 ORDER BY name");
    assert_eq!(copied(), ["other"]);
    assert!(opened.err.contains("daily"), "{opened:?}");

    reveal(&first, "daily", OPTION);
    let newer = setup.start();
    until("the tag is copied", || copied() == ["daily", "other"]);
    first.server().kill();
    assert_rising(&[before, batch(&newer, "daily")].concat());
}
