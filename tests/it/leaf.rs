//! A `leaf_alloc` table that Meituan Leaf made, and may still be using.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use crate::support::*;

fn leaf_database(charset: &str) -> Database {
    let database = Database::mysql();
    database.sql(&format!(
        "CREATE TABLE leaf_alloc (
            biz_tag VARCHAR(128) NOT NULL DEFAULT '' PRIMARY KEY,
            max_id BIGINT NOT NULL DEFAULT 1,
            step INT NOT NULL,
            description VARCHAR(256),
            update_time TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
            team VARCHAR(20) DEFAULT 'ours'
        ) ENGINE = InnoDB DEFAULT CHARSET = {charset};
        INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES ('order', 5000, 20), ('café', 7, 20)"
    ));
    database
}

#[test]
fn names_are_matched_exactly_and_refused_if_the_table_cannot_keep_them_apart() {
    for (charset, unfit) in [
        ("latin1", Some("订单")),
        ("utf8mb3", Some("📦")),
        ("utf8mb4", None),
    ] {
        let database = leaf_database(charset);
        let node = database.node().start();
        assert_eq!(
            (node.id("/segment/order"), node.id("/segment/caf%C3%A9")),
            (5_000, 7)
        );
        for near in ["ORDER", "order%20", "cafe", "%E8%AE%A2", "%F0%9F%93%A6"] {
            node.get(&format!("/segment/{near}"))
                .problem(404, "unknown_tag", "no tag");
        }
        let post = |tag| node.admin("POST", "/tags", tag);
        post(json!({"name": "Order"})).problem(409, "tag_exists", "\"order\"");
        post(json!({"name": "cafe"})).problem(409, "tag_exists", "\"café\"");
        if let Some(unfit) = unfit {
            post(json!({"name": unfit})).problem(400, "bad_request", "character set");
            post(json!({"name": "a", "description": unfit})).problem(
                400,
                "bad_request",
                "description",
            );
            post(json!({"name": unfit, "mode": "snowflake"})).expect(201);
        }
        post(json!({"name": "naïve"})).expect(201);
        assert_eq!(node.id("/segment/na%C3%AFve"), 1);
        assert_eq!(
            database.sql("SELECT DISTINCT team FROM leaf_alloc"),
            ["ours"]
        );
    }
}

#[test]
fn leaf_nodes_and_idmint_nodes_share_a_row_without_overlap() {
    let database = leaf_database("utf8mb4");
    let nodes = [(); 2].map(|()| database.node().start());
    nodes[0]
        .admin("PATCH", "/tags/order", json!({"max_step": 20}))
        .expect(200);
    let done = AtomicBool::new(false);
    let (mut ids, leafs) = std::thread::scope(|scope| {
        let leaf = scope.spawn(|| {
            let refill = "BEGIN; UPDATE leaf_alloc SET max_id = max_id + step WHERE biz_tag = 'order'; \
                          SELECT max_id FROM leaf_alloc WHERE biz_tag = 'order'; COMMIT";
            let ends = std::iter::repeat_with(|| database.number(refill));
            let ends = ends.enumerate().take_while(|(n, _)| *n < 100 || !done.load(SeqCst));
            ends.take(20_000).flat_map(|(_, end)| end - 20..end).collect::<Vec<_>>()
        });
        let load = Load::start(&[&nodes[0], &nodes[1]], &["/segment/order?count=15"]);
        load.until_more(5_000);
        done.store(true, SeqCst);
        (load.finish().ids(), leaf.join().unwrap())
    });
    ids.extend(leafs);
    assert_distinct(&ids);
}
