//! The ID routes on the wire.

use crate::support::*;

fn node() -> (Node, Database) {
    let database = Database::sqlite();
    let node = database
        .node()
        .tag("order", "")
        .tag("event", "mode = 'snowflake'");
    (node.start(), database)
}

#[test]
fn one_id_has_no_newline_and_a_batch_has_one_after_each() {
    let (node, _database) = node();
    let one = node.get("/segment/order");
    assert_eq!(one.body, "1");
    assert_eq!(
        one.header("content-type"),
        Some("text/plain; charset=utf-8")
    );
    assert_eq!(one.header("cache-control"), Some("no-store"));
    assert_eq!(
        node.send("POST", "/segment/order", &[], b"ignored").body,
        "2"
    );
    assert_eq!(node.get("/segment/order?count=1").body, "3\n");
    assert_eq!(node.get("/segment/order?_=17&Count=2").body, "4\n5\n");
    assert!(
        node.get("/segment/order?count=100000")
            .ids()
            .into_iter()
            .eq(6..100_006)
    );
}

#[test]
fn every_answer_has_the_echo_of_its_own_request() {
    let (node, _database) = node();
    let echo = |path, echo: &str| {
        let answer = node.send("GET", path, &[("Idmint-Echo", echo)], b"");
        answer.header("idmint-echo").map(String::from)
    };
    for path in ["/segment/order", "/segment/order", "/snowflake", "/none"] {
        let longest = format!("{path:x<64}");
        assert_eq!(echo(path, &longest), Some(longest.clone()));
        assert_eq!(echo(path, &(longest + "x")), None);
        assert_eq!(node.get(path).header("idmint-echo"), None);
    }
}

#[test]
fn json_carries_ids_as_strings_so_that_javascript_keeps_every_digit() {
    let (node, _database) = node();
    node.register(json!({"name": "big", "start": "9007199254740993"}));
    let get = |path| node.send("GET", path, &[("accept", "application/json")], b"");
    assert_eq!(get("/segment/big").body, r#"{"id":"9007199254740993"}"#);
    let batch = get("/segment/big?count=2");
    assert_eq!(
        batch.body,
        r#"{"ids":["9007199254740994","9007199254740995"]}"#
    );
    assert_eq!(batch.header("content-type"), Some("application/json"));
}

#[test]
fn a_bad_count_or_a_head_request_consumes_nothing() {
    let (node, _database) = node();
    assert_eq!(node.id("/segment/order"), 1);
    for count in [
        "0",
        "-1",
        "abc",
        "100001",
        "",
        "1.5",
        "1&count=2",
        "99999999999999999999",
    ] {
        for route in ["/segment/order", "/snowflake"] {
            node.get(&format!("{route}?count={count}"))
                .problem(400, "bad_request", "count");
        }
    }
    for path in [
        "/segment/order",
        "/snowflake",
        "/snowflake/event",
        "/range/order?count=5",
    ] {
        let answer = node.send("HEAD", path, &[], b"");
        assert_eq!(answer.expect(405).header("allow"), Some("GET, POST"));
    }
    node.send("PUT", "/segment/order", &[], b"")
        .problem(405, "method_not_allowed", "GET");
    assert_eq!(node.id("/segment/order"), 2);
}

#[test]
fn a_wrong_name_or_route_is_told_the_right_one() {
    let (node, _database) = node();
    node.get("/segment/Order")
        .problem(404, "unknown_tag", "did you mean \"order\"");
    node.get("/segment/order%20")
        .problem(404, "unknown_tag", "did you mean \"order\"");
    node.get("/segment/order.json")
        .problem(404, "unknown_tag", "register it");
    node.get(&format!("/segment/{}", "x".repeat(5_000)))
        .problem(404, "unknown_tag", "...");
    node.get("/segment/a%00b")
        .problem(404, "unknown_tag", "\\0");
    node.get("/segment/%FF")
        .problem(400, "bad_request", "UTF-8");
    node.get("/segment/order/")
        .problem(404, "not_found", "no slash at the end");
    node.get("/snowflake/order")
        .problem(409, "wrong_mode", "segment tag");
    node.get("/range/event?count=1")
        .problem(409, "wrong_mode", "snowflake tag");
    node.get("/snowflake?layout=nope")
        .problem(404, "unknown_layout", "js-safe");
    node.get("/snowflake/event?layout=weibo")
        .problem(400, "bad_request", "layout");
}

#[test]
fn a_snowflake_tag_is_served_on_both_routes_by_the_default_generator() {
    let (node, _database) = node();
    let before = now_ms();
    let ids = ["/snowflake", "/segment/event", "/snowflake/event"].map(|path| node.id(path));
    assert_rising(&ids);
    for (unix_ms, worker) in ids.map(twitter) {
        assert!((before - 1_000..now_ms() + 1_000).contains(&unix_ms));
        assert_eq!(worker, 1023);
    }
    assert_rising(&node.get("/snowflake?count=100000").ids());
}

#[test]
fn a_range_belongs_to_its_caller_alone() {
    let (node, _database) = node();
    let range = node.get("/range/order?count=10000000");
    assert_eq!(range.body, r#"{"start":"1","count":10000000,"stride":1}"#);
    assert_eq!(node.id("/segment/order"), 10_000_001);
    node.get("/range/order")
        .problem(400, "bad_request", "count");
    node.get("/range/order?count=10000001")
        .problem(400, "bad_request", "count");

    node.register(json!({"name": "few", "limit": 7}));
    assert_eq!(node.get("/range/few?count=100").json()["count"], 7);
    node.get("/range/few?count=100")
        .problem(409, "exhausted", "limit");
}

#[test]
fn an_id_decodes_over_http() {
    let (node, _database) = node();
    assert_eq!(
        node.get("/decode/175928847299117063?layout=discord").body,
        r#"{"id":"175928847299117063","layout":"discord","time":"2016-04-30T11:18:25.796Z","unix_ms":1462015105796,"fields":{"datacenter":1,"worker":0,"sequence":7}}"#
    );
    assert_eq!(
        node.get("/decode/1256557484213448722").json()["fields"]["worker"],
        619
    );
    node.get("/decode/-1")
        .problem(400, "bad_request", "whole number");
    node.get("/decode/1256557484213448722?layout=js-safe")
        .problem(400, "bad_request", "53 bits");
}

#[test]
fn the_spring_routes_answer_with_json_numbers() {
    let (node, _database) = node();
    let post = |route, body| node.send("POST", &format!("/snowflake/api/{route}"), &[], body);
    let mut ids = vec![post("nextId", b"").json().as_i64().unwrap()];
    ids.extend(serde_json::from_str::<[i64; 3]>(&post("nextIds", b"3").body).unwrap());
    assert_rising(&ids);
    post("nextIds", b"0").problem(400, "bad_request", "count");
    post("nextIds", b"").problem(400, "bad_request", "JSON");
}

/// A query string sends a request through the router, and its absence through the shortcut.
#[test]
fn the_shortcut_and_the_router_answer_alike() {
    let database = Database::sqlite();
    let node = database
        .node()
        .set("api_token", "one, two")
        .tag("order", "start = 1000");
    let node = node
        .tag("event", "mode = 'snowflake'")
        .tag("a%41", "start = 10")
        .tag("aA", "");
    let node = node.set("warm", "true").start();
    let shape = |mut answer: Answer| {
        answer.headers.remove("date");
        (
            answer.status,
            answer.headers,
            answer.body.replace(char::is_numeric, "0"),
        )
    };
    let paths = [
        "/segment/order",
        "/segment/event",
        "/snowflake",
        "/snowflake/event",
    ];
    let others = [
        "/snowflake/order",
        "/segment/nope",
        "/segment/a%2541",
        "/snowflakes",
        "/snowflake/",
    ];
    let tokens = [
        ("Bearer one", true),
        ("bearer  two", true),
        ("Bearer on", false),
    ];
    let tokens = tokens
        .into_iter()
        .chain([("Bearer ", false), ("Digest one", false), ("", false)]);
    for (token, admitted) in tokens {
        for path in paths.into_iter().chain(others) {
            for (method, accept) in [
                ("GET", "*/*"),
                ("POST", "application/json"),
                ("HEAD", "*/*"),
            ] {
                let headers = [("accept", accept), ("authorization", token)];
                let headers = &headers[..if token.is_empty() { 1 } else { 2 }];
                let short = shape(node.send(method, path, headers, b""));
                let long = shape(node.send(method, &format!("{path}?router"), headers, b""));
                assert_eq!(short, long, "{method} {path} {token}");
                if method != "HEAD" && paths.contains(&path) {
                    assert_eq!(short.0, if admitted { 200 } else { 401 }, "{path} {token}");
                }
            }
        }
    }
    let decoded = node.send(
        "GET",
        "/segment/a%41",
        &[("authorization", "Bearer one")],
        b"",
    );
    assert_eq!(decoded.body, "1");
    for path in ["/range/order?count=1", "/decode/1", "/snowflake/api/nextId"] {
        node.get(path).problem(401, "unauthorized", "api_token");
    }
    node.get("/healthz").expect(200);
}

#[test]
fn a_token_file_is_read_again_and_never_fails_open() {
    let database = Database::sqlite();
    let setup = database.node().set("api_token_file", "tokens");
    setup.write("tokens", "\u{feff}old\r\n");
    let node = setup.start();
    let status = |token| {
        node.send("GET", "/snowflake", &[("authorization", token)], b"")
            .status
    };
    assert_eq!((status("Bearer old"), status("Bearer new")), (200, 401));

    node.setup().write("tokens", "new\n\nnewer\n");
    until("the new token works", || status("Bearer new") == 200);
    assert_eq!(status("Bearer old"), 401);

    node.setup().write("tokens", "\n");
    node.until_logged("keeping the tokens");
    assert_eq!((status("Bearer newer"), status("Bearer ")), (200, 401));
    assert!(!node.log().contains("newer"));
}
