//! Segments under bursts, slow stores, and operators who edit rows.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::*;

fn request(node: &Node, path: &str) -> TcpStream {
    let mut stream = TcpStream::connect(node.address()).unwrap();
    let head = format!("GET {path} HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n");
    stream.write_all(head.as_bytes()).unwrap();
    stream
}

#[test]
fn a_thousand_callers_at_once_on_a_cold_tag_of_step_ten_all_succeed_and_differ() {
    use rustix::process::{Resource, getrlimit, setrlimit};
    let mut files = getrlimit(Resource::Nofile);
    files.current = files
        .current
        .max(Some(files.maximum.unwrap_or(8_192).min(8_192)));
    setrlimit(Resource::Nofile, files).unwrap();

    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    let node = setup.tag("order", "step = 10").start();
    proxy.silence();
    let callers: Vec<_> = (0..1_000)
        .map(|_| request(&node, "/segment/order"))
        .collect();
    proxy.heal();
    let id = |mut caller: TcpStream| {
        let mut answer = String::new();
        caller.read_to_string(&mut answer).unwrap();
        answer.rsplit('\n').next().unwrap().parse().expect(&answer)
    };
    assert_distinct(&callers.into_iter().map(id).collect::<Vec<i64>>());
}

#[test]
fn on_a_store_that_is_200_ms_late_calls_in_a_row_never_fail_and_only_rise() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    let node = setup.tag("order", "step = 50").start();
    proxy.delay(200);
    let ids: Vec<_> = (0..5_000).map(|_| node.id("/segment/order")).collect();
    assert!(ids.into_iter().eq(1..=5_000));
    assert!(node.log().matches("reserved a segment").count() < 20);
}

#[test]
fn a_reservation_whose_reply_is_lost_is_thrown_away_and_prefetching_resumes_unprompted() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    let node = setup.tag("order", "step = 100, max_step = 100").start();
    assert_eq!(node.id("/segment/order"), 1);
    proxy.lose_reply_to(database.words_of_update("idmint_tag", "high"));
    node.get("/segment/order?count=19").expect(200);
    node.until_logged("start=201 end=301");
    let ids = node.get("/segment/order?count=90").ids();
    assert!(
        ids[..80].iter().copied().eq(21..=100) && ids[80] > 200,
        "{ids:?}"
    );
}

#[test]
fn retiring_the_last_tag_or_advancing_one_reaches_every_node_within_two_seconds() {
    let database = Database::shared();
    let nodes = [(); 3].map(|()| database.node().tag("order", "").start());
    nodes
        .iter()
        .for_each(|node| assert!(node.id("/segment/order") < 10_000));
    nodes[0]
        .admin("POST", "/tags/order/advance", json!({"to": "1000000"}))
        .expect(200);
    assert!(nodes[0].id("/segment/order") >= 1_000_000);
    let_changes_spread();
    nodes
        .iter()
        .for_each(|node| assert!(node.id("/segment/order") >= 1_000_000));

    nodes[0].retire("order");
    let_changes_spread();
    nodes.iter().for_each(|node| {
        node.get("/segment/order")
            .problem(410, "tag_retired", "order")
    });
}

#[test]
fn a_lowered_limit_trims_the_buffer_and_a_raised_one_ends_exhaustion() {
    let database = Database::sqlite();
    let node = database.node().tag("order", "").start();
    assert_eq!(node.id("/segment/order"), 1);
    node.admin("PATCH", "/tags/order", json!({"limit": 2}))
        .expect(200);
    assert_eq!(node.id("/segment/order"), 2);
    node.get("/segment/order")
        .problem(409, "exhausted", "limit of 2");
    node.admin("PATCH", "/tags/order", json!({"limit": 5_000}))
        .expect(200);
    assert_eq!(node.id("/segment/order"), 1_001);
}

#[test]
fn a_counter_that_is_lowered_or_replaced_by_sql_repeats_nothing() {
    for database in Database::both() {
        let start = || {
            database
                .node()
                .tag("order", "step = 10, max_step = 10")
                .start()
        };
        let (nodes, mut ids) = ([start(), start()], Vec::new());
        for sabotage in [
            "SELECT 1",
            "UPDATE leaf_alloc SET max_id = 1",
            "DELETE FROM leaf_alloc; INSERT INTO leaf_alloc (biz_tag, step) VALUES ('order', 10)",
        ] {
            database.sql(sabotage);
            // First a node that has no memory of its own to protect it.
            for node in [&start(), &nodes[0], &nodes[1]] {
                ids.extend((0..30).map(|_| node.eventual_id("/segment/order")));
            }
        }
        assert_distinct(&ids);
    }
}

#[test]
fn a_node_never_repeats_its_own_ids_even_if_both_counters_are_lowered() {
    let database = Database::shared();
    let node = database
        .node()
        .tag("order", "step = 10, max_step = 10")
        .start();
    let mut ids = node.get("/segment/order?count=50").ids();
    node.until_logged("start=51");
    database.sql(
        "BEGIN; UPDATE idmint_tag SET high = 0 WHERE name = 'order'; UPDATE leaf_alloc SET max_id = 1; COMMIT",
    );
    ids.extend((0..50).map(|_| node.eventual_id("/segment/order")));
    node.until_logged("a counter is below an ID");
    assert_rising(&ids);
}

#[test]
fn the_last_five_ids_are_served_and_then_the_tag_is_exhausted_for_good() {
    for database in Database::both() {
        let node = database
            .node()
            .tag("order", "start = 9223372036854775802")
            .start();
        node.get("/segment/order?count=10")
            .problem(409, "exhausted", "only 5 IDs left");
        // The batch that failed has taken nothing that a restart could lose.
        let node = node.crash().start();
        let answers: Vec<_> = (0..10).map(|_| node.get("/segment/order")).collect();
        assert!(
            answers[..5]
                .iter()
                .flat_map(Answer::ids)
                .eq(i64::MAX - 5..i64::MAX)
        );
        answers[5..]
            .iter()
            .for_each(|answer| answer.problem(409, "exhausted", "limit"));
        node.crash()
            .start()
            .get("/segment/order")
            .problem(409, "exhausted", "limit");
    }
}

#[test]
fn a_row_inserted_by_sql_is_usable_at_once_unless_its_step_is_below_one() {
    for database in Database::both() {
        let node = database.node().start();
        node.get("/segment/good").expect(404);
        database.sql(
            "INSERT INTO leaf_alloc (biz_tag, max_id, step) \
             VALUES ('good', 77, 5), ('zero', 9, 0), ('negative', 9, -10), ('low', -50, 5)",
        );
        assert_eq!((node.id("/segment/good"), node.id("/segment/low")), (77, 1));
        for tag in ["zero", "negative"] {
            node.get(&format!("/segment/{tag}"))
                .problem(409, "tag_invalid", "step");
            assert_eq!(database.max_id(tag), 9);
        }
        node.admin("PATCH", "/tags/zero", json!({"step": 5}))
            .expect(200);
        assert_eq!(node.id("/segment/zero"), 9);
    }
}

#[test]
fn a_name_that_is_not_text_keeps_no_node_from_starting() {
    let database = Database::sqlite();
    let setup = database.node().tag("order", "").start().stop();
    database.sql("INSERT INTO leaf_alloc (biz_tag, step) VALUES (X'FC61', 1)");
    assert_eq!(setup.start().id("/segment/order"), 1);
}

#[test]
fn callers_who_hang_up_during_slow_refills_leave_no_lock_and_no_repeat() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    let node = setup.tag("order", "step = 5, max_step = 5").start();
    proxy.delay(40);
    let mut ids = Vec::new();
    for _ in 0..10 {
        drop([(); 5].map(|()| request(&node, "/segment/order?count=7")));
        ids.extend(node.get("/segment/order?count=6").ids());
    }
    drop(request(&node, "/segment/order?count=100"));
    // A paused node, with its connections open, would keep any lock that it held.
    node.process.signal(Signal::STOP);
    let patience = match database {
        Database::Postgres(..) => "SET lock_timeout = '5s'",
        _ => "SET innodb_lock_wait_timeout = 5",
    };
    database.sql(&format!(
        "{patience}; UPDATE leaf_alloc SET step = 5; UPDATE idmint_tag SET floor = 1 WHERE name = 'order'"
    ));
    ids.extend(node.crash().start().get("/segment/order?count=200").ids());
    assert_distinct(&ids);
}

#[test]
fn a_flood_of_unknown_names_is_batched_into_few_queries() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    let node = setup.start();
    let (before, began) = (proxy.requests(), std::time::Instant::now());
    for round in 0..5 {
        let callers = (0..200).map(|n| request(&node, &format!("/segment/x{round}-{n}")));
        for mut caller in callers.collect::<Vec<_>>() {
            let mut answer = String::new();
            caller.read_to_string(&mut answer).unwrap();
            assert!(answer.contains("unknown_tag"), "{answer}");
        }
    }
    // Two queries every 50 ms, and the heartbeat's two every 500.
    let allowed = 20 + began.elapsed().as_millis() as u64 / 20;
    assert!(
        proxy.requests() - before <= allowed,
        "{}",
        proxy.requests() - before
    );
}

#[test]
fn warm_tags_are_filled_before_the_node_is_ready_and_others_are_left_alone() {
    let database = Database::shared();
    let node = database
        .node()
        .tag("warm", "warm = true")
        .tag("cold", "")
        .start();
    assert_eq!(
        (database.max_id("warm"), database.max_id("cold")),
        (1_001, 1)
    );
    let _node = node.stop().set("warm", "true").start();
    assert_eq!(
        (database.max_id("warm"), database.max_id("cold")),
        (2_001, 1_001)
    );
}
