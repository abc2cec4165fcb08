//! Segment tags that fall back on snowflakes.

use crate::support::*;

const SAFE: i64 = (1 << 53) - 1;

#[test]
fn with_the_database_stopped_under_load_a_fallback_tag_answers_every_request() {
    let database = Database::own();
    let start = || {
        let setup = database
            .node()
            .set("datacenter", "1")
            .set("request_timeout", "2s");
        setup
            .tag("order", "step = 100, max_step = 100, fallback = 'twitter'")
            .start()
    };
    let nodes = [start(), start()];
    nodes[0].until_logged("raise the horizon");
    let load = Load::start(
        &[&nodes[0], &nodes[0], &nodes[1]],
        &["/segment/order", "/segment/order?count=9"],
    );
    load.until_more(2_000);
    database.server().kill();
    until("the nodes fall back", || load.fallbacks() > 500);
    database.server().start();
    for node in &nodes {
        until("segments are back", || node.id("/segment/order") <= SAFE);
    }
    load.until_more(2_000);

    let outcome = load.finish();
    outcome.assert_no_failure();
    assert_distinct(&outcome.ids());
    let stand_ins: Vec<_> = outcome.ids().into_iter().filter(|&id| id > SAFE).collect();
    assert!(stand_ins.len() > 500 && stand_ins.iter().all(|&id| twitter(id).1 >> 5 == 1));
}

#[test]
fn a_fallback_id_is_marked_and_never_stands_in_for_a_range_or_an_exhausted_tag() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    let node = setup
        .set("request_timeout", "5s")
        .tag("full", "limit = 1, fallback = 'twitter'")
        .start();
    assert_eq!(node.get("/segment/full").header("idmint-fallback"), None);
    node.get("/segment/full").problem(409, "exhausted", "limit");

    node.register(json!({"name": "order", "fallback": "js-safe"}));
    node.until_logged("layout=\"js-safe\" worker=31");
    proxy.silence();
    let answer = node.get("/segment/order?count=3");
    assert_eq!(
        (answer.ids().len(), answer.header("idmint-fallback")),
        (3, Some("true"))
    );
    node.get("/range/order?count=3")
        .problem(503, "store_unavailable", "store");
}

#[test]
fn the_bound_between_counter_and_fallback_outlives_edits_and_retirement() {
    let database = Database::sqlite();
    let node = database.node().start();
    let limit = |tag: serde_json::Value| tag["limit"].as_str().unwrap().parse::<i64>().unwrap();
    assert_eq!(
        limit(node.register(json!({"name": "wide", "fallback": "twitter"}))),
        SAFE
    );
    let narrow = limit(node.register(json!({"name": "order", "fallback": "js-safe"})));
    assert!(narrow < node.id("/snowflake?layout=js-safe"));

    let patch = |body| node.admin("PATCH", "/tags/order", body);
    assert_eq!(limit(patch(json!({"fallback": null})).json()), narrow);
    patch(json!({"limit": narrow + 1})).problem(400, "bad_request", "must be below");
    patch(json!({"fallback": "twitter"})).problem(400, "bad_request", "can only be js-safe");
    node.admin("POST", "/tags/order/advance", json!({"to": narrow + 1}))
        .expect(400);
    node.retire("order");
    assert_eq!(limit(node.register(json!({"name": "order"}))), narrow);

    database.sql(&format!(
        "UPDATE leaf_alloc SET max_id = {narrow} WHERE biz_tag = 'order'"
    ));
    assert_eq!(node.id("/segment/order"), narrow);
    node.get("/segment/order")
        .problem(409, "exhausted", "limit");
}

#[test]
fn a_tag_whose_counter_has_reached_the_fallback_ids_cannot_fall_back() {
    let database = Database::sqlite();
    let node = database
        .node()
        .tag("high", "start = 9000000000000000000")
        .start();
    let patch = node.admin(
        "PATCH",
        "/tags/high",
        json!({"fallback": "twitter", "start": 1}),
    );
    patch.problem(400, "bad_request", "counter to be below");
}
