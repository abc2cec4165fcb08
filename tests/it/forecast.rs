//! When a tag runs out.

use serde_json::Value;

use crate::doctor::assert_faults;
use crate::lanes;
use crate::support::*;

const DAY_MS: i64 = 86_400_000;

/// Makes the store's samples so much older, once there is one.
pub fn let_days_pass(database: &Database, days: i64) {
    until("a counter is sampled", || {
        database.number("SELECT COUNT(*) FROM idmint_sample") > 0
    });
    database.sql(&format!(
        "UPDATE idmint_sample SET at_ms = at_ms - {}",
        days * DAY_MS
    ));
}

fn days_until(time: &Value) -> i64 {
    let time: jiff::Timestamp = time.as_str().unwrap().parse().unwrap();
    ((time.as_millisecond() - now_ms()) as f64 / DAY_MS as f64).round() as i64
}

#[test]
fn a_tag_taken_over_near_its_limit_looks_full_everywhere() {
    let database = Database::sqlite();
    let node = database
        .node()
        .tag("order", "start = 2100000000, limit = 2147483647")
        .tag("roomy", "")
        .start();
    let forecast = &node.admin_get("/tags/order")["forecast"];
    assert_eq!(
        json!([forecast["ids_left"], forecast["runs_out"]]),
        json!(["47483648", null])
    );
    let overview = node.admin_get("/overview?search=order");
    for used in [&forecast["used"], &overview["tags"][0]["used"]] {
        assert_eq!((used.as_f64().unwrap() * 100.0).round(), 98.0);
    }
    assert_eq!(node.admin_get("/tags/roomy")["forecast"], json!(null));
    assert!(
        node.setup()
            .run("tag list")
            .out()
            .contains("98%   47483648")
    );
    assert_faults(node.setup(), &[("warn tags", "98% of its IDs")]);
    until("the metrics have it", || {
        node.metric(r#"tag_ids_left{tag="order"}"#) == Some(47_483_648.0)
    });
    node.id("/segment/order");
    assert!(node.metric(r#"headroom_ratio{tag="order"}"#) < Some(0.03));
}

#[test]
fn the_date_comes_from_what_all_nodes_have_reserved_and_an_advance_is_no_use() {
    for database in Database::both() {
        let fields = "limit = 100000, step = 5000, max_step = 5000, max_count = 10";
        let watcher = database.node().tag("order", fields).start();
        let_days_pass(&database, 2);
        // Each takes one ID, and wastes the rest of its segment.
        for _ in 0..3 {
            database.node().start().id("/segment/order");
        }
        let tag = watcher.admin_get("/tags/order");
        let reserved = tag["counter"].as_str().unwrap().parse::<i64>().unwrap() - 1;
        let days = ((100_000 - reserved) as f64 / (reserved as f64 / 2.0)).round() as i64;
        assert_eq!(days_until(&tag["forecast"]["runs_out"]), days, "{tag}");
        assert_eq!(
            watcher.admin_get("/tags")["tags"][0]["forecast"]["ids_left"],
            (100_000 - reserved).to_string()
        );
        let year = &tag["forecast"]["runs_out"].as_str().unwrap()[..5];
        assert!(run(&database, "tag list").out().contains(year));
        assert_faults(&database.node(), &[("warn tags", "runs out at")]);
        until("the metrics have it", || {
            let seconds = watcher.metric(r#"tag_seconds_left{tag="order"}"#);
            seconds.is_some_and(|seconds| (seconds / 86_400.0).round() as i64 == days)
        });

        run(&database, "tag advance order 70001").out();
        let forecast = &watcher.admin_get("/tags/order")["forecast"];
        assert_eq!(
            json!([forecast["ids_left"], forecast["runs_out"]]),
            json!(["30000", null])
        );
    }
}

#[test]
fn with_lanes_the_one_that_is_furthest_decides() {
    let (odd, even) = (Database::sqlite(), Database::sqlite());
    let setup = lanes::node(&lanes::settings(&[(&odd, 1), (&even, 0)]));
    setup.run("migrate").out();
    let node = setup.tag("order", "limit = 100000").start();
    let_days_pass(&odd, 1);
    until("the tag is copied", || {
        even.number("SELECT COUNT(*) FROM leaf_alloc") == 1
    });
    even.sql("UPDATE leaf_alloc SET max_id = 20001");
    let forecast = &node.admin_get("/tags/order")["forecast"];
    assert_eq!(forecast["ids_left"], "40000");
    assert_eq!(days_until(&forecast["runs_out"]), 4);
}
