//! In the place of Meituan Leaf: on its table, at its routes and with its settings.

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
        let load = Load::start(
            &[&nodes[0], &nodes[1]],
            &["/segment/order?count=15", "/api/segment/get/order"],
        );
        load.until_more(5_000);
        done.store(true, SeqCst);
        (load.finish().ids(), leaf.join().unwrap())
    });
    ids.extend(leafs);
    assert_distinct(&ids);
}

#[test]
fn a_start_leaves_the_table_and_its_counters_as_they_are() {
    for charset in [
        "latin1",
        "latin1 COLLATE latin1_bin",
        "utf8mb3",
        "utf8mb4 COLLATE utf8mb4_bin",
    ] {
        let database = leaf_database(charset);
        let is_binary = charset.ends_with("_bin");
        if is_binary {
            database.sql("INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES ('ORDER', 90, 5)");
        }
        let table = || {
            database.sql(
                "SELECT CONCAT_WS(' ', column_name, column_type, collation_name, column_default, extra) \
                     FROM information_schema.columns \
                     WHERE table_schema = DATABASE() AND table_name = 'leaf_alloc' ORDER BY 1; \
                 SELECT CONCAT_WS(' ', biz_tag, max_id, step, update_time, team) FROM leaf_alloc ORDER BY max_id",
            )
        };
        let before = table();
        let node = database.node().start();
        assert_eq!(table(), before);
        assert_eq!(node.id("/api/segment/get/order"), 5_000);
        match is_binary {
            true => assert_eq!(node.id("/api/segment/get/ORDER"), 90),
            false => assert_leaf_failure(&node, "/api/segment/get/ORDER", -2, "unknown_tag"),
        }
    }
}

#[track_caller]
fn assert_leaf_failure(node: &Http, path: &str, id: i32, code: &str) {
    let answer = node.get(path);
    let mut body = answer.expect(500).json();
    assert!((body["timestamp"].take().as_i64().unwrap() - now_ms()).abs() < 120_000);
    let expected = json!({
        "timestamp": null,
        "status": 500,
        "error": "Internal Server Error",
    "exception": "com.sankuai.inf.leaf.server.exception.LeafServerException",
        "message": format!("Result{{id={id}, status=EXCEPTION}}"),
        "path": path,
    });
    assert_eq!(
        (body, answer.header("idmint-error")),
        (expected, Some(code))
    );
}

#[test]
fn leafs_routes_answer_as_leaf_does() {
    let database = Database::sqlite();
    let node = database
        .node()
        .env("TZ", "Asia/Shanghai")
        .tag("a", "start = 900")
        .tag("a.b", "")
        .tag("订单", "");
    let node = node.start();

    for (method, path, body, id) in [
        ("GET", "a.b", "", "1"),
        ("GET", "a.b", "", "2"),
        ("POST", "a.b/", "", "3"),
        ("POST", "a.b/", "x=1", "4"),
        ("GET", "a.b?count=5", "", "5"),
        ("GET", "%E8%AE%A2%E5%8D%95", "", "1"),
    ] {
        let answer = node.send(
            method,
            &format!("/api/segment/get/{path}"),
            &[],
            body.as_bytes(),
        );
        assert_eq!(answer.expect(200).body, id);
        assert_eq!(
            answer.header("content-type"),
            Some("text/plain;charset=UTF-8")
        );
    }
    node.send("HEAD", "/api/segment/get/a.b", &[], b"")
        .expect(405);
    assert_eq!(node.id("/segment/a.b"), 6);
    let paths = [
        "/api/snowflake/get/any",
        "/snowflake",
        "/api/snowflake/get/a%20b/",
        "/api/snowflake/get/a/",
    ];
    assert_rising(&paths.map(|path| node.id(path)));

    let expected = json!({"workerId": "619", "sequenceId": "18", "timestamp": "1588421624602(2020-05-02 20:13:44.602)"});
    let form = "snowflakeId=1256557484213448722";
    assert_eq!(
        node.get(&format!("/decodeSnowflakeId?{form}")).json(),
        expected
    );
    assert_eq!(
        node.send("POST", "/decodeSnowflakeId", &[], form.as_bytes())
            .json(),
        expected
    );
    assert!(
        node.get("/decodeSnowflakeId?snowflakeId=x")
            .expect(200)
            .json()["errorMsg"]
            .is_string()
    );
    node.get("/decodeSnowflakeId").expect(400);
    for (path, console) in [
        ("/cache", "admin"),
        ("/db", "admin"),
        ("//cache/", "/admin"),
        ("/db.html", "admin"),
    ] {
        let page = node.get(path);
        assert!(
            page.expect(200)
                .body
                .contains(&format!("href=\"{console}\"")),
            "{page:?}"
        );
        node.send("HEAD", path, &[], b"").expect(200);
    }
}

#[test]
fn an_id_is_typed_as_json_for_a_client_that_prefers_that_and_a_business_number_never_is() {
    const JSON: &str = "application/json;charset=UTF-8";
    const TEXT: &str = "text/plain;charset=UTF-8";
    let database = Database::sqlite();
    let node = database
        .node()
        .tag("order", "")
        .tag("padded", "format = '{id:06}'")
        .start();
    for (accept, expected) in [
        ("application/json, application/*+json", JSON),
        (
            "application/xml, text/xml, application/json, application/*+xml",
            JSON,
        ),
        ("application/json;charset=UTF-8", JSON),
        (
            "text/plain, application/json, application/*+json, */*",
            TEXT,
        ),
        ("text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2", TEXT),
    ] {
        // With a query, a request takes the slower of two ways.
        for query in ["", "?t=1"] {
            for (path, expected) in [
                ("segment/get/order", expected),
                ("snowflake/get/a", expected),
                ("segment/get/padded", TEXT),
            ] {
                let answer = node.send(
                    "GET",
                    &format!("/api/{path}{query}"),
                    &[("accept", accept)],
                    b"",
                );
                assert_eq!(answer.ids().len(), 1);
                assert_eq!(answer.header("content-type"), Some(expected), "{accept}");
            }
        }
    }
}

#[test]
fn a_path_may_be_spelt_in_any_way_that_leafs_server_accepts() {
    let database = Database::sqlite();
    let node = database.node().tag("order", "").start();
    let paths = [
        "/api/segment/get/order",
        "//api/segment/get/order",
        "/api//segment///get/order//",
        "/api/segment/get/order;jsessionid=1A",
        "/api;v=1/segment/get/order",
        "/./api/other/../segment/get/order",
        "/%61pi/segment/get/%6Frder",
    ];
    assert_eq!(paths.map(|path| node.id(path)), [1, 2, 3, 4, 5, 6, 7]);
    assert_rising(
        &["//api/snowflake/get/a;b", "//snowflake/api/nextId/"].map(|path| node.id(path)),
    );
    assert_eq!(
        node.get("//decodeSnowflakeId/?snowflakeId=1").json()["sequenceId"],
        "1"
    );
    assert_leaf_failure(&node, "//api/segment/get/order%3Bx", -2, "unknown_tag");
    for path in [
        "/API/segment/get/order",
        "/api/segment/get/",
        "/api/snowflake/get/..",
        "/../cache",
    ] {
        node.get(path).problem(404, "not_found", "no route");
    }
}

#[test]
fn settings_that_would_be_misread_are_refused_so_that_leafs_workers_are_not_overlooked() {
    for (text, words) in [
        ("leaf:\n  snowflake:\n    enable: true\n", "it is nested"),
        (
            "leaf.name: ids\nleaf.snowflake:\n  enable: true\n",
            "it is nested",
        ),
        ("{\"leaf.snowflake.enable\": true}", "none of Leaf's keys"),
        (
            "LEAF_SNOWFLAKE_ENABLE=true\nserver.port=8080",
            "none of Leaf's keys",
        ),
        ("", "none of Leaf's keys"),
    ] {
        let database = Database::sqlite();
        let setup = database.node().flags("--leaf-properties leaf.yml");
        setup.write("leaf.yml", text);
        assert!(setup.refusal().contains(words), "{text}");
    }
}

#[test]
fn every_failure_is_leafs_500() {
    let database = leaf_database("utf8mb4");
    let (setup, proxy) = database.proxied_node();
    let _holder = database.node().set("workers", "7").start();
    let node = setup
        .set("workers", "7")
        .tag("gone", "")
        .tag("short", "limit = 1")
        .start();
    node.retire("gone");
    node.id("/api/segment/get/short");
    assert_leaf_failure(&node, "/api/segment/get/none", -2, "unknown_tag");
    assert_leaf_failure(&node, "/api/segment/get/gone", -2, "tag_retired");
    assert_leaf_failure(&node, "/api/segment/get/short", -3, "exhausted");
    assert_leaf_failure(&node, "/api/snowflake/get/any", -3, "no_worker");
    proxy.cut();
    assert_leaf_failure(&node, "/api/segment/get/order", -3, "store_unavailable");
    assert_eq!(node.metric(r#"errors_total{code="exhausted"}"#), Some(1.0));
}

#[test]
fn leafs_routes_need_the_api_token_too() {
    let database = Database::sqlite();
    let node = database
        .node()
        .set("api_token", "key")
        .tag("order", "warm = true")
        .start();
    for path in [
        "/api/segment/get/order",
        "/api/snowflake/get/a",
        "/decodeSnowflakeId?snowflakeId=1",
    ] {
        node.get(path).problem(401, "unauthorized", "api_token");
        node.send("GET", path, &[("authorization", "Bearer key")], b"")
            .expect(200);
    }
}

#[test]
fn a_node_starts_from_leafs_properties_and_keeps_clear_of_its_workers() {
    let database = leaf_database("latin1");
    let (port, name) = (database.mysql_server().port.number, database.name());
    let setup = |snowflakes: bool| {
        let setup = database.node().without("IDMINT_DATABASE_URL");
        let lines = [
            "\u{feff}# 数据库",
            "leaf.name = com.example.ids",
            &format!("leaf.jdbc.url: jdbc\\:mysql://127.0.0.1:{port}/{name}?useUnicode=true&\\"),
            "    useSSL=false&serverTimezone=Asia/Shanghai",
            "leaf.jdbc.username app",
            "leaf.jdbc.password=p\\u0040ss/w0rd",
            &format!("leaf.snowflake.enable={snowflakes}"),
        ];
        setup.write("leaf.properties", &lines.join("\r\n"));
        setup.flags("--leaf-properties leaf.properties")
    };
    let node = setup(false).start();
    assert_eq!(node.id("/api/segment/get/order"), 5_000);
    let log = node.until_logged("reserved a segment");
    assert!(
        log.contains(r#"keys="leaf.name" url_parameters="useUnicode serverTimezone""#),
        "{log}"
    );
    assert!(!log.contains("w0rd"));

    assert!(setup(true).refusal().contains("set workers above"));
    let node = setup(true).set("workers", "100..200").start();
    assert_eq!(twitter(node.id("/api/snowflake/get/a")).1, 199);

    let setup = setup(false);
    setup.write(
        "leaf.properties",
        "leaf.snowflake.enable=false\n#leaf.jdbc.url=\n",
    );
    assert!(setup.refusal().contains("leaf.jdbc.url is missing"));
}

#[test]
fn the_query_before_a_rollback_finds_a_counter_from_which_leaf_would_repeat_ids() {
    let page = include_str!("../../docs/leaf.md");
    let query = page
        .split("```sql")
        .nth(1)
        .and_then(|rest| rest.split("```").next())
        .unwrap();
    let database = leaf_database("latin1");
    let node = database.node().start();
    let last = *node
        .get("/segment/caf%C3%A9?count=50")
        .ids()
        .last()
        .unwrap();
    node.stop();
    assert!(database.sql(query).is_empty() && database.max_id("café") > last);
    database.sql("UPDATE leaf_alloc SET max_id = 7 WHERE biz_tag <> 'order'");
    assert_eq!(database.sql(query), ["café"]);
}
