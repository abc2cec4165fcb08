//! Real nodes whose wall clocks libfaketime moves.

use crate::support::*;

fn assert_current(id: i64) {
    assert!(
        (twitter(id).0 - now_ms()).abs() < 60_000,
        "{:?}",
        twitter(id)
    );
}

#[test]
fn a_clock_stepped_either_way_under_load_causes_no_error_no_repeat_and_no_spoilt_slot() {
    for database in Database::both() {
        let node = database.node().set("horizon", "30s").clock("+0").start();
        let load = Load::start(&[&node, &node], &["/snowflake", "/snowflake?count=5000"]);
        for (step, offset) in ["-1h", "+10y", "-400d"].into_iter().enumerate() {
            for (offset, words) in [
                (offset, "has jumped"),
                ("+0", "agrees with the store's again"),
            ] {
                node.setup().set_clock(offset);
                until(words, || node.log().matches(words).count() > step);
                load.until_more(10_000);
                assert_current(node.id("/snowflake"));
            }
        }
        for offset in ["-0.001", "+0", "-3", "+3", "+0"] {
            node.setup().set_clock(offset);
            load.until_more(50_000);
        }
        let outcome = load.finish();
        outcome.assert_no_failure();
        outcome.by_client.iter().for_each(|ids| assert_rising(ids));
        assert_distinct(&outcome.ids());
        assert!(
            database.number("SELECT reserved_until FROM idmint_worker WHERE layout <> ''")
                < now_ms() + 60_000
        );
    }
}

/// Each run takes every ID of the ticks that it passes, so any tick used twice shows as a repeat.
#[test]
fn restarts_with_the_clock_set_back_repeat_nothing() {
    let dense = "layouts.dense = { base = 'twitter', tick = '1s', fields = 'time:40 worker:2 sequence:3', borrow = '20s', horizon = '1s' }";
    for database in Database::both() {
        let (mut setup, mut ids) = (database.node().toml(dense).clock("+2"), Vec::new());
        for (offset, crash) in [
            ("-2", true),
            ("+2", false),
            ("-3", false),
            ("+0", true),
            ("+0", true),
        ] {
            let node = setup.start();
            ids.extend(node.get("/snowflake?layout=dense&count=80").ids());
            setup = if crash { node.crash() } else { node.stop() };
            setup.set_clock(offset);
        }
        assert_distinct(&ids);
    }
}

#[test]
fn on_sqlite_a_restart_with_the_clock_a_day_back_takes_another_slot() {
    let database = Database::sqlite();
    let node = database.node().clock("+0").start();
    assert_eq!(twitter(node.id("/snowflake")).1, 1023);
    let setup = node.stop();
    setup.set_clock("-1d");
    assert_eq!(twitter(setup.start().id("/snowflake")).1, 1022);
}

#[test]
fn a_node_that_starts_with_a_wrong_clock_says_so_serves_segments_and_recovers() {
    let database = Database::shared();
    for (offset, words) in [
        ("-16", "behind the store's"),
        ("+10y", "ahead of the store's"),
    ] {
        let node = database.node().tag("order", "").clock(offset).start();
        node.get("/snowflake").problem(503, "clock", words);
        node.id("/segment/order");
        assert!(
            database
                .sql("SELECT 1 FROM idmint_worker WHERE holder <> ''")
                .is_empty()
        );
        node.setup().set_clock("+0");
        assert_current(node.eventual_id("/snowflake"));
        node.stop();
    }
}

#[test]
fn time_zones_of_nodes_and_of_the_database_change_nothing() {
    let database = Database::on(MySql::own(&["--default-time-zone=-05:00"]));
    let layout = "layouts.mine = { base = 'twitter', epoch = 2026-01-01T00:00:00Z }";
    let nodes = ["UTC", "CST-8"].map(|zone| database.node().env("TZ", zone).toml(layout).start());
    for node in &nodes {
        assert_current(node.id("/snowflake"));
        node.id("/snowflake?layout=mine");
        assert_eq!(
            node.get("/decode/0?layout=mine").json()["time"],
            "2026-01-01T00:00:00.000Z"
        );
    }
}
