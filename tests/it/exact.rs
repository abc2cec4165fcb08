//! Exact sequences, on a store that keeps its writes.

use idmint::ErrorKind;
use idmint::client::Client;

use crate::support::*;

pub const PLAIN: &str = "mode = 'sequence', exact = true";
pub const INVOICE: &str = "mode = 'sequence', exact = true, format = 'INV-{key}-{date:%Y}-{id:06}', \
                           reset = 'year', year_starts = '04-01', timezone = 'Asia/Kolkata'";

/// A request under this idempotency key.
#[track_caller]
pub fn take(node: &Http, path: &str, request: &str) -> Answer {
    node.send("POST", path, &[("Idempotency-Key", request)], b"")
}

#[test]
fn each_key_rises_by_one_across_nodes_restarts_and_other_keys() {
    for database in Database::both() {
        let add = "tag add invoice --mode sequence --exact --start 5";
        run(&database, add).out();
        let [a, b] = [(); 2].map(|()| database.node().start());
        let next = |node: &Node, key: &str| node.id(&format!("/sequence/invoice/{key}"));
        let values = [
            next(&a, "acme"),
            next(&b, "acme"),
            next(&b, "ACME"),
            next(&a, "acme"),
            a.id("/segment/invoice"),
        ];
        assert_eq!(values, [5, 6, 5, 7, 5]);
        let a = a.crash().start();
        assert_eq!(a.get("/sequence/invoice/acme?count=2").ids(), [8, 9]);
        let many = b.send(
            "POST",
            "/sequence/invoice",
            &[],
            br#"{"keys":["acme","new","acme"]}"#,
        );
        assert_eq!(many.json(), json!({"ids": ["10", "5", "11"]}));
    }
}

#[test]
fn a_repeated_request_gets_the_same_answer_on_any_node_also_at_the_same_moment() {
    for database in Database::both() {
        let nodes = [(); 3].map(|()| database.node().tag("bill", PLAIN).start());
        let ask_all = |node: &Node| {
            (0..30)
                .map(|n| take(&node.fresh(), "/sequence/bill/a?count=2", &format!("r{n}")).ids())
                .collect::<Vec<_>>()
        };
        let answers: Vec<_> = std::thread::scope(|scope| {
            let callers: Vec<_> = nodes
                .iter()
                .chain(&nodes)
                .map(|node| scope.spawn(move || ask_all(node)))
                .collect();
            callers
                .into_iter()
                .map(|caller| caller.join().unwrap())
                .collect()
        });
        assert!(
            answers
                .iter()
                .all(|answer| answer.concat() == Vec::from_iter(1..=60)),
            "{answers:?}"
        );
        let issued = |node: &Node| {
            node.metric(r#"ids_issued_total{tag="bill"}"#)
                .unwrap_or(0.0)
        };
        assert!(nodes.iter().map(issued).sum::<f64>() >= 60.0);

        let again = take(&nodes[0], "/sequence/bill/a?count=2", "\"r0\"");
        assert_eq!(
            (again.ids(), again.header("idmint-replayed")),
            (vec![1, 2], Some("true"))
        );
        for (path, words) in [
            ("/sequence/bill/b?count=2", "another key"),
            ("/sequence/bill/a", "another count"),
        ] {
            take(&nodes[1], path, "r0").problem(422, "idempotency_conflict", words);
        }
        let new = take(&nodes[2], "/sequence/bill/a", "R0");
        assert_eq!(
            (new.ids(), new.header("idmint-replayed")),
            (vec![61], Some("false"))
        );
    }
}

#[test]
fn a_refused_request_consumes_nothing_and_a_repeated_one_no_quota() {
    let database = Database::sqlite();
    let setup = database
        .node()
        .tag("bill", &format!("{PLAIN}, limit = 6, max_count = 4"));
    let node = setup
        .token("shop", "role = 'issue', ids_per_minute = 9")
        .start();
    let shop = node.holder_of("shop");
    for _ in 0..5 {
        assert_eq!(
            take(&shop, "/sequence/bill/a?count=4", "first").ids(),
            [1, 2, 3, 4]
        );
    }
    shop.get("/sequence/bill/a?count=3")
        .problem(409, "exhausted", "limit, 6");
    shop.send(
        "POST",
        "/sequence/bill",
        &[],
        br#"{"keys":["b","a","a","a"]}"#,
    )
    .problem(409, "exhausted", "\"a\"");
    for (path, request, words) in [
        ("/sequence/bill/a?count=5", "x", "max_count"),
        ("/sequence/bill/a?date=2026-03-31", "x", "show no date"),
        ("/sequence/bill/a%00", "x", "control character"),
        ("/sequence/bill/a%20", "x", "space at one end"),
        ("/sequence/bill/a", "", "1 to 200 bytes"),
        ("/sequence/bill/a", &"x".repeat(201), "1 to 200 bytes"),
    ] {
        take(&shop, path, request).problem(400, "bad_request", words);
    }
    shop.send("HEAD", "/sequence/bill/a", &[], b"").expect(405);
    assert_eq!(take(&shop, "/sequence/bill/a?count=2", "x").ids(), [5, 6]);
    assert_eq!(take(&shop, "/sequence/bill/a?count=2", "x").ids(), [5, 6]);
    assert_eq!(shop.id("/sequence/bill/b"), 1);
    assert_eq!(node.metric(r#"ids_issued_total{tag="bill"}"#), Some(7.0));

    // A repeat is answered also where a new request would not be.
    assert_eq!(shop.get("/sequence/bill/b?count=2").ids(), [2, 3]);
    run(&database, "tag set bill --max-count 1").out();
    let_changes_spread();
    take(&shop, "/sequence/bill/b", "new").problem(429, "quota", "shop");
    assert_eq!(take(&shop, "/sequence/bill/a?count=2", "x").ids(), [5, 6]);
}

#[test]
fn a_fiscal_year_begins_in_the_tags_zone_and_a_date_reaches_back_into_the_last() {
    let database = Database::sqlite();
    let segment = "format = '{date:%Y}-{next_year:%y}/{id}', reset = 'year', year_starts = '04-01', timezone = 'Asia/Kolkata'";
    let setup = database
        .node()
        .tag("invoice", INVOICE)
        .tag("receipt", segment);
    let node = setup
        .clock(&Setup::offset_to("2027-03-31T18:00:00Z"))
        .start();
    let number = |query: &str, request: &str| {
        take(&node, &format!("/sequence/invoice/acme{query}"), request)
    };
    assert_eq!(number("", "a").body, "INV-acme-2026-000001");
    assert_eq!(node.get("/segment/receipt").body, "2026-27/1");

    node.setup()
        .set_clock(&Setup::offset_to("2027-03-31T18:31:00Z"));
    assert_eq!(number("", "a").body, "INV-acme-2026-000001");
    assert_eq!(number("", "b").body, "INV-acme-2027-000001");
    assert_eq!(node.get("/segment/receipt").body, "2027-28/1");
    assert_eq!(node.admin_get("/tags/receipt")["period"], "2027-28");
    assert_eq!(number("?date=2027-03-31", "c").body, "INV-acme-2026-000002");
    assert_eq!(number("?date=2026-03-31", "d").body, "INV-acme-2025-000001");
    number("?date=2027-03-30", "c").problem(422, "idempotency_conflict", "another date");
    number("", "c").problem(422, "idempotency_conflict", "another date");
    for date in ["2026-03-30", "2027-04-09"] {
        number(&format!("?date={date}"), "e").problem(
            400,
            "bad_request",
            "366 days before today and 7 after",
        );
    }
    for date in ["", "31/03/2027", "2027-02-30", "2027-03-31T23:00:00Z"] {
        number(&format!("?date={date}"), "e").problem(400, "bad_request", "such as 2026-03-31");
    }

    // The window moves on, and a request that it has admitted can still be repeated.
    node.setup()
        .set_clock(&Setup::offset_to("2027-04-03T00:00:00Z"));
    assert_eq!(number("?date=2026-03-31", "d").body, "INV-acme-2025-000001");
    let parsed = node
        .setup()
        .run("tag parse invoice inv-A-1-2026-000042 --json")
        .json();
    assert_eq!(
        json!([parsed["key"], parsed["period"], parsed["counter"]]),
        json!(["A-1", "2026-27", "42"])
    );
}

#[test]
fn a_date_is_refused_by_every_tag_that_cannot_honour_it() {
    let database = Database::sqlite();
    let setup = database
        .node()
        .tag("daily", "format = '{date}{id}', reset = 'day'")
        .tag("order", "");
    let node = setup
        .tag("inbox", "mode = 'sequence'")
        .tag("event", "mode = 'snowflake'")
        .start();
    for path in [
        "/segment/daily?",
        "/segment/inbox?",
        "/range/order?count=1&",
        "/sequence/inbox/a?",
        "/snowflake?",
        "/snowflake/event?",
    ] {
        node.get(&format!("{path}date=2026-12-01")).problem(
            400,
            "bad_request",
            "only to an exact sequence",
        );
    }
    assert_eq!(node.id("/segment/order"), 1);
}

#[test]
fn a_format_or_a_key_that_could_print_a_number_twice_is_refused() {
    let database = Database::sqlite();
    let setup = database
        .node()
        .tag("one", &format!("{PLAIN}, format = 'INV-{{id}}'"));
    let node = setup.tag("invoice", INVOICE).start();
    node.get("/sequence/one/acme").problem(
        400,
        "bad_request",
        "two keys would get the same numbers",
    );
    assert_eq!(node.get("/segment/one").body, "INV-1");
    node.get("/segment/invoice")
        .problem(400, "bad_request", "shows a key");
    for (fields, words) in [
        (json!({"format": "{key}{id}"}), "give {id} a width"),
        (json!({"format": "{key}x{id:base62}"}), "give {id} a width"),
        (
            json!({"format": "{key}-{id}", "reset": "year"}),
            "whole year",
        ),
        (
            json!({"format": "{key}-{date:%Y%m}{id:4}", "reset": "month", "year_starts": "04-06"}),
            "only with reset = year",
        ),
        (json!({"step": 5}), "reserves nothing ahead"),
        (json!({"scramble": 8}), "scramble does not apply"),
        (json!({"mode": "segment"}), "exact does not apply"),
        (
            json!({"mode": "segment", "exact": false, "format": "{key}-{id}"}),
            "only an exact sequence",
        ),
        (
            json!({"exact": false, "format": "{key}-{id}"}),
            "unless it is exact",
        ),
    ] {
        let mut tag = json!({"name": "new", "mode": "sequence", "exact": true});
        tag.as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        node.admin("POST", "/tags", tag)
            .problem(400, "bad_request", words);
    }
    for change in [json!({"exact": false}), json!({"year_starts": "07-01"})] {
        node.admin("PATCH", "/tags/invoice", change).problem(
            400,
            "bad_request",
            "can never change",
        );
    }
    let file = node.setup().run("tag list --toml");
    node.setup().write("tags.toml", file.out());
    node.setup().run("tag apply tags.toml --check").out();
    assert!(
        node.setup()
            .run("tag preview invoice")
            .out()
            .starts_with("INV-acme-20")
    );
}

#[test]
fn old_records_are_cleared_and_their_series_go_on() {
    let database = Database::sqlite();
    let node = database.node().tag("bill", PLAIN).clock("+0").start();
    for (key, request) in [("a", "1"), ("a", "2"), ("b", "3")] {
        take(&node, &format!("/sequence/bill/{key}"), request).expect(200);
    }
    let horizon = || database.number("SELECT to_value FROM idmint_number WHERE tag = ''");
    let later = |node: Node, days: i64| {
        let node = node.stop().clock(&format!("+{days}d")).start();
        until("the horizon has moved", || {
            horizon() > now_ms() + (days - 8) * 86_400_000
        });
        node
    };
    let node = later(node, 7);
    assert_eq!(take(&node, "/sequence/bill/a", "1").ids(), [1]);
    let node = later(node, 9);
    until("the records are cleared", || {
        database.number("SELECT COUNT(request) FROM idmint_number") == 0
    });
    assert_eq!(
        database.number("SELECT COUNT(*) FROM idmint_number WHERE tag = 'bill'"),
        2
    );
    assert_eq!(take(&node, "/sequence/bill/a", "2").ids(), [3]);
}

#[test]
fn memory_holds_no_more_series_than_max_keys_allows() {
    let database = Database::sqlite();
    let node = database
        .node()
        .tag("bill", PLAIN)
        .set("max_keys", "800")
        .start();
    let body = json!({"keys": Vec::from_iter(0..1_000)}).to_string();
    for value in ["1", "2"] {
        let answer = node.send("POST", "/sequence/bill", &[], body.as_bytes());
        assert_eq!(answer.json()["ids"], json!(vec![value; 1_000]));
        assert!(node.metric("sequence_keys") <= Some(100.0));
    }
}

#[test]
fn the_first_one_is_refused_while_an_earlier_release_runs_and_then_fences_it() {
    for database in Database::both() {
        let node = database
            .node()
            .tag("order", "")
            .tag("inbox", "mode = 'sequence'")
            .start();
        node.eventual_id("/sequence/inbox/a");
        let format = || database.number("SELECT min_format FROM idmint_store");
        database.sql(&format!(
            "INSERT INTO idmint_node (token, host, port, version, heartbeat, started_ms, seen_ms) \
             VALUES ('old', 'ids-7', 8080, '0.1.0', 1, 0, {})",
            now_ms() + 60_000
        ));
        let tag = json!({"name": "bill", "mode": "sequence", "exact": true});
        node.admin("POST", "/tags", tag.clone()).problem(
            409,
            "bad_config",
            "such as ids-7:8080 with 0.1.0",
        );
        run(&database, "key list order").fails(1, "not an exact sequence");
        assert_eq!(format(), 1);

        database.sql("UPDATE idmint_node SET seen_ms = seen_ms - 600000 WHERE token = 'old'");
        run(&database, "tag add bill --mode sequence --exact").out();
        assert_eq!(format(), 150);
        assert_eq!(
            ["/sequence/bill/a", "/segment/order"].map(|path| node.id(path)),
            [1, 1]
        );
    }
}

#[test]
fn the_client_retries_under_one_key_and_takes_no_text_for_an_integer() {
    let database = Database::sqlite();
    let node = database
        .node()
        .tag("invoice", INVOICE)
        .tag("bill", PLAIN)
        .tag("order", "")
        .start();
    let proxy = Proxy::to(node.setup().port.number);
    let client = Client::builder([format!("http://127.0.0.1:{}", proxy.port())]);
    let client = client
        .timeout(std::time::Duration::from_secs(60))
        .build()
        .unwrap();
    for value in 1..=3 {
        proxy.lose_reply_to("/sequence/bill".into());
        assert_eq!(client.sequence_blocking("bill", "a").unwrap(), value);
    }
    assert_eq!(
        client
            .sequence_blocking("invoice", "a/b")
            .unwrap_err()
            .kind(),
        ErrorKind::WrongMode
    );
    let request = client.number("invoice", "a/b").idempotency_key("订单 7");
    let number = request.send_blocking().unwrap();
    assert!(
        number.starts_with("INV-a/b-") && number.ends_with("-000001"),
        "{number}"
    );
    assert_eq!(request.send_blocking().unwrap(), number);
    let other = request.date("2020-01-01").send_blocking();
    assert_eq!(other.unwrap_err().kind(), ErrorKind::IdempotencyConflict);
    assert_eq!(
        client
            .number("order", "")
            .send_blocking()
            .unwrap_err()
            .kind(),
        ErrorKind::WrongMode
    );
}
