//! Worker slots and layouts.

use std::collections::HashSet;

use crate::support::*;

fn worker(node: &Node) -> i64 {
    twitter(node.eventual_id("/snowflake")).1
}

#[test]
fn a_full_pool_answers_no_worker_serves_segments_and_takes_the_first_slot_that_is_freed() {
    let database = Database::shared();
    let start = || {
        database
            .node()
            .set("workers", "512..514")
            .set("horizon", "1h")
    };
    let (first, second) = (start().start(), start().start());
    let third = start().tag("order", "").start();
    assert_eq!((worker(&first), worker(&second)), (513, 512));
    third
        .get("/snowflake")
        .problem(503, "no_worker", "512..514");
    assert_eq!(third.id("/segment/order"), 1);

    let last = first.id("/snowflake");
    first.stop();
    let next = third.eventual_id("/snowflake");
    assert!(next > last && twitter(next).1 == 513);
}

#[test]
fn a_pinned_worker_has_one_holder_and_a_datacenter_its_own_thirty_two() {
    let database = Database::sqlite();
    let pinned = || {
        database
            .node()
            .set("workers", "7")
            .set("horizon", "1h")
            .start()
    };
    let holder = pinned();
    assert_eq!(worker(&holder), 7);
    pinned().get("/snowflake").problem(503, "no_worker", "7..8");
    assert_eq!(
        worker(&database.node().set("datacenter", "3").start()),
        3 << 5 | 31
    );
}

#[test]
fn a_claim_whose_reply_is_lost_does_not_lock_a_node_out_of_its_own_slot() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    proxy.lose_reply_to(database.words_of_update("idmint_worker", "holder"));
    let node = setup.set("workers", "7").set("horizon", "1h").start();
    assert_eq!(worker(&node), 7);
    node.until_logged("cannot lease a worker");
}

#[test]
fn four_slots_outlast_twenty_crashes() {
    let database = Database::shared();
    let mut setup = database.node().set("workers", "0..4").set("horizon", "1s");
    let mut ids = Vec::new();
    for _ in 0..20 {
        let node = setup.start();
        ids.push(node.eventual_id("/snowflake"));
        setup = node.crash();
    }
    assert_distinct(&ids);
    assert!(database.number("SELECT COUNT(*) FROM idmint_worker WHERE layout <> ''") <= 4);
}

#[test]
fn a_node_cut_off_past_its_horizon_refuses_and_then_leases_anew() {
    let database = Database::shared();
    let pinned = |setup: Setup| setup.set("workers", "5").set("horizon", "2s");
    let (setup, proxy) = database.proxied_node();
    let first = pinned(setup).set("request_timeout", "300ms").start();
    let load = Load::start(&[&first], &["/snowflake?count=20"]);
    load.until_more(100);
    proxy.silence();

    let second = pinned(database.node()).set("horizon", "1h").start();
    let taken_over = second.eventual_id("/snowflake");
    first
        .get("/snowflake")
        .problem(503, "store_unavailable", "store");
    assert!(load.finish().ids().iter().all(|&id| id < taken_over));
    proxy.heal();
    first.until_logged("another node has taken this worker");
    until("the first knows", || {
        first.get("/snowflake").json()["code"] == "no_worker"
    });

    let last = second.id("/snowflake");
    second.stop();
    assert!(first.eventual_id("/snowflake") > last);
}

#[test]
fn a_paused_node_issues_nothing_on_a_slot_that_it_has_lost_and_does_not_free_it() {
    let database = Database::shared();
    let pinned = || database.node().set("workers", "5");
    let paused = pinned().set("horizon", "1s").start();
    paused.process.signal(Signal::STOP);
    let successor = pinned().set("horizon", "1h").start();
    successor.eventual_id("/snowflake");
    paused.process.signal(Signal::CONT);
    until("it knows", || {
        paused.get("/snowflake").expect(503).json()["code"] == "no_worker"
    });
    paused.stop();
    assert!(
        database.number("SELECT reserved_until FROM idmint_worker WHERE layout <> ''")
            > now_ms() + 1_800_000
    );
}

#[test]
fn a_borrowed_burst_runs_ahead_within_its_bound_and_a_successor_starts_above_it() {
    let database = Database::sqlite();
    // 4 IDs a millisecond, so that 80,000 take 20 s.
    let layout = "[layouts.slow]\nbase = 'twitter'\nfields = 'time:41 worker:1 sequence:2'\n\
                  workers = 0\nborrow = '30s'";
    let node = database
        .node()
        .set("request_timeout", "5s")
        .toml(layout)
        .start();
    let burst = node.get("/snowflake?layout=slow&count=80000").ids();
    let last = burst[burst.len() - 1];
    let stamped = node.get(&format!("/decode/{last}?layout=slow")).json()["unix_ms"].as_i64();
    assert!((now_ms() + 5_000..now_ms() + 30_000).contains(&stamped.unwrap()));
    node.get("/snowflake?layout=slow&count=100000")
        .problem(503, "overloaded", "borrow");
    assert!(node.stop().start().id("/snowflake?layout=slow") > last);
}

#[test]
fn ids_rise_from_a_lost_slot_to_the_next() {
    let database = Database::sqlite();
    let layout = "layouts.slow = { base = 'twitter', fields = 'time:41 worker:1 sequence:2', borrow = '60s', horizon = '1s' }";
    let node = database.node().toml(layout).start();
    let last = *node
        .get("/snowflake?layout=slow&count=100000")
        .ids()
        .last()
        .unwrap();
    database.sql("UPDATE idmint_worker SET holder = 'another' WHERE layout = 'slow'");
    node.until_logged("layout=\"slow\" worker=0");
    assert!(node.eventual_id("/snowflake?layout=slow") > last);
}

#[test]
fn without_borrowing_no_id_carries_a_time_that_has_not_come() {
    let database = Database::sqlite();
    let node = database.node().start();
    let ids = node.get("/snowflake?layout=sonyflake&count=10000").ids();
    let answered_ms = now_ms();
    assert_rising(&ids);
    assert!((ids[9_999] >> 24) * 10 + 1_409_529_600_000 <= answered_ms + 1);
}

#[test]
fn every_built_in_layout_issues_or_says_why_not_and_a_derived_one_carries_its_constants() {
    let database = Database::shared();
    let layouts = "[layouts.pay]\nbase = 'weibo'\nconstants = { datacenter = 9, business = 2 }\n\
                   [layouts.baidu2]\nbase = 'baidu'\nepoch = 2026-01-01T00:00:00Z";
    let node = database
        .node()
        .toml(layouts)
        .tag("pay", "mode = 'snowflake', layout = 'pay'")
        .start();
    let names = [
        "twitter",
        "js-safe",
        "weibo",
        "discord",
        "instagram",
        "sonyflake",
        "baidu2",
    ];
    for layout in names {
        let ids = node
            .get(&format!("/snowflake?layout={layout}&count=300"))
            .ids();
        assert_distinct(&ids);
        let decoded = node
            .get(&format!("/decode/{}?layout={layout}", ids[0]))
            .json();
        assert!(
            (now_ms() - decoded["unix_ms"].as_i64().unwrap()).abs() < 30_000,
            "{decoded}"
        );
    }
    let recorded: HashSet<_> = database
        .sql("SELECT name FROM idmint_layout")
        .into_iter()
        .collect();
    assert_eq!(
        recorded,
        names.into_iter().chain(["pay"]).map(String::from).collect()
    );

    let fields = &node
        .get(&format!("/decode/{}?layout=pay", node.id("/segment/pay")))
        .json()["fields"];
    assert_eq!(
        (&fields["datacenter"], &fields["business"]),
        (&json!(9), &json!(2))
    );
    node.get("/snowflake?layout=baidu")
        .problem(409, "exhausted", "base = \"baidu\"");
    let tag = |layout| json!({"name": "x", "mode": "snowflake", "layout": layout});
    node.admin("POST", "/tags", tag("baidu"))
        .problem(409, "exhausted", "new epoch");
    node.admin("POST", "/tags", tag("nope"))
        .problem(404, "unknown_layout", "nope");
    database
        .node()
        .start()
        .get("/segment/pay")
        .problem(404, "unknown_layout", "\"pay\"");
}

#[test]
fn a_layout_that_differs_from_its_record_is_refused_with_the_difference() {
    let database = Database::shared();
    let with_epoch = |epoch| {
        database.node().toml(&format!(
            "layouts.mine = {{ base = 'twitter', epoch = {epoch} }}"
        ))
    };
    let (first, early) = (with_epoch(1_000).start(), with_epoch(2_000).start());
    first.id("/snowflake?layout=mine");
    early
        .get("/snowflake?layout=mine")
        .problem(409, "bad_config", "epoch=1000");
    let refusal = with_epoch(2_000).refusal();
    assert!(
        refusal.contains("epoch=1000") && refusal.contains("epoch=2000"),
        "{refusal}"
    );
}

#[test]
fn a_layout_warns_before_its_last_tick_and_is_exhausted_after_it() {
    let database = Database::sqlite();
    // 64 bits, so that the tick after its last would set the sign bit.
    let epoch = now_ms() - (1 << 30) + 15_000;
    let layout =
        format!("layouts.old = {{ fields = 'time:31 worker:21 sequence:12', epoch = {epoch} }}");
    let node = database.node().toml(&layout).start();
    let last = eventually("the layout ends", || {
        let answer = node.get("/snowflake?layout=old&count=100");
        (answer.status != 200 || answer.ids().iter().any(|&id| id <= 0)).then_some(answer)
    });
    last.problem(409, "exhausted", "ran out");
    node.until_logged("runs out within a year");
}

#[test]
fn ids_rise_across_a_clean_restart_of_a_node_that_has_borrowed_time_or_has_a_long_tick() {
    // Without `borrow`, the restart is likely to fall within the tick of the last ID.
    for (borrow, count) in [("5s", 100_000), ("0s", 1)] {
        let database = Database::sqlite();
        let setup = database.node().set("borrow", borrow);
        let mut node = setup
            .tag("post", "mode = 'snowflake', layout = 'weibo'")
            .start();
        let mut ids = Vec::new();
        for _ in 0..3 {
            ids.extend(node.get(&format!("/snowflake/post?count={count}")).ids());
            node = node.stop().start();
        }
        ids.push(node.id("/snowflake/post"));
        assert_rising(&ids);
    }
}
