//! A store that is dead, frozen, read-only or locked.

use std::time::{Duration, Instant};

use crate::support::*;

fn node(setup: Setup) -> Node {
    let setup = setup
        .set("request_timeout", "1s")
        .set("store_timeout", "3s");
    let node = setup
        .tag("warm", "step = 500, max_step = 500")
        .tag("cold", "")
        .start();
    assert_eq!(node.eventual_id("/segment/warm"), 1);
    node
}

/// The store is gone for good as far as this goes, so any answer at all was not waiting for it.
fn serves_its_buffers_then_refuses(node: &Node) {
    assert!((2..=500).all(|id| node.id("/segment/warm") == id));
    node.id("/snowflake");
    for path in ["/segment/warm", "/segment/cold", "/segment/unheard-of"] {
        node.get(path).problem(503, "store_unavailable", "store");
    }
    until("the node knows", || !node.store_is_up());
    node.admin("POST", "/tags", json!({"name": "new"}))
        .problem(503, "store_unavailable", "store");
    node.get("/readyz").expect(200);
    let status = node.admin_get("/status");
    assert!(status["store"]["last_error"].is_string() && status["store"]["id"].is_string());
    assert_eq!(status["leases"][0]["worker"], 1023);
    assert_eq!(status["tags"][0]["seconds_left"], 0.0);
}

fn recovers(node: &Node) {
    assert!(node.eventual_id("/segment/warm") > 500);
    node.eventual_id("/segment/cold");
    node.until_logged("the store is back");
}

#[test]
fn with_the_database_killed_a_node_serves_its_buffers_refuses_and_recovers() {
    let database = Database::own();
    let node = node(database.node());
    database.server().kill();
    serves_its_buffers_then_refuses(&node);
    database.server().start();
    recovers(&node);
}

#[test]
fn with_the_database_frozen_a_node_serves_its_buffers_refuses_and_recovers() {
    let database = Database::own();
    let node = node(database.node());
    database.server().signal(Signal::STOP);
    serves_its_buffers_then_refuses(&node);
    database.server().signal(Signal::CONT);
    recovers(&node);
}

#[test]
fn with_the_database_read_only_a_node_serves_its_buffers_refuses_and_recovers() {
    let database = Database::own();
    let node = node(database.node());
    database.set_read_only(true);
    until("the node knows", || !node.store_is_up());
    serves_its_buffers_then_refuses(&node);
    database.set_read_only(false);
    recovers(&node);
}

#[test]
fn a_store_that_accepts_and_never_answers_costs_a_caller_its_deadline_and_no_more() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    let node = setup
        .set("request_timeout", "500ms")
        .set("store_timeout", "10m");
    let node = node.tag("cold", "").start();
    proxy.silence();
    node.get("/segment/cold")
        .problem(503, "store_unavailable", "within 500ms");
    node.admin_raw("GET", "/tags", b"")
        .problem(503, "store_unavailable", "within 500ms");
    proxy.heal();
    node.eventual_id("/segment/cold");
}

#[test]
fn nobody_waits_once_the_store_is_known_to_be_down() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    // Were it to wait, the client would give up long before this deadline.
    let node = setup
        .set("request_timeout", "10m")
        .set("store_timeout", "2s");
    let node = node.tag("cold", "").start();
    proxy.silence();
    node.get("/segment/cold")
        .problem(503, "store_unavailable", "no answer within 2s");
    node.get("/snowflake?layout=weibo")
        .problem(503, "store_unavailable", "no answer");
    proxy.heal();
    node.eventual_id("/snowflake?layout=weibo");
    node.stop();
}

#[test]
fn tags_whose_rows_are_locked_delay_no_other() {
    let database = Database::shared();
    let setup = database
        .node()
        .set("store_connections", "3")
        .set("request_timeout", "300ms");
    let stuck = ["a", "b", "c", "d", "e"];
    let node = stuck
        .iter()
        .fold(setup, |setup, tag| setup.tag(tag, ""))
        .tag("free", "")
        .start();
    let lock = "SELECT * FROM leaf_alloc WHERE biz_tag IN ('a', 'b', 'c', 'd', 'e') FOR UPDATE";
    database.while_locked(lock, || {
        for tag in stuck {
            node.get(&format!("/segment/{tag}"))
                .problem(503, "store_unavailable", tag);
        }
        node.until_logged(database.lock_error());
        assert_eq!(node.eventual_id("/segment/free"), 1);
        assert!(node.store_is_up());
    });
    stuck
        .iter()
        .for_each(|tag| assert_eq!(node.eventual_id(&format!("/segment/{tag}")), 1));
}

#[test]
fn a_node_stops_cleanly_while_its_store_is_frozen() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    let node = setup
        .set("request_timeout", "500ms")
        .set("store_timeout", "10m")
        .start();
    proxy.silence();
    let began = Instant::now();
    node.stop();
    assert!(began.elapsed() < Duration::from_secs(60));
}

#[test]
fn a_database_that_comes_back_as_another_store_gives_no_ids() {
    let database = Database::shared();
    let node = node(database.node());
    database.sql(
        "BEGIN; UPDATE idmint_store SET store_id = 'another'; UPDATE leaf_alloc SET max_id = 1; \
         UPDATE idmint_tag SET high = 0; COMMIT",
    );
    until("the node knows", || !node.store_is_up());
    node.get("/segment/cold")
        .problem(503, "store_unavailable", "now holds store another");
}
