//! The admin routes.

use serde_json::Value;

use crate::support::*;

fn on_both(test: impl Fn(&Node, &Database)) {
    for database in Database::both() {
        test(&database.node().start(), &database);
    }
}

#[test]
fn a_registered_tag_has_its_defaults_and_works_at_once_on_every_node() {
    on_both(|node, database| {
        let other = database.node().start();
        other
            .get("/segment/%E8%AE%A2%E5%8D%95")
            .problem(404, "unknown_tag", "订单");
        let answer = node.admin("POST", "/tags", json!({"name": "订单", "start": 500}));
        let expected = json!({
            "name": "订单", "mode": "segment", "description": "", "start": "500",
            "limit": "9223372036854775806", "step": 1000, "max_step": 100_000_000, "warm": false,
            "layout": null, "fallback": null, "sections": null, "counter": "500", "retired": false,
        });
        assert_eq!(answer.expect(201).json(), expected);
        assert_eq!(
            answer.header("location"),
            Some("/admin/tags/%E8%AE%A2%E5%8D%95")
        );
        assert_eq!(node.id("/segment/%E8%AE%A2%E5%8D%95"), 500);
        assert_eq!(other.id("/segment/%E8%AE%A2%E5%8D%95"), 1_500);
        assert_eq!(
            node.admin_get("/tags/%E8%AE%A2%E5%8D%95")["counter"],
            "2500"
        );
        assert_eq!(
            node.register(json!({"name": "small", "limit": 9_999_999}))["max_step"],
            9_999
        );
    });
}

#[test]
fn admin_routes_need_the_admin_token() {
    let database = Database::sqlite();
    let node = database
        .node()
        .set("api_token", "api")
        .tag("order", "")
        .start();
    let closed = database.node().without("IDMINT_ADMIN_TOKEN").start();
    let tag = ["GET", "PUT", "PATCH", "DELETE"].map(|method| (method, "/tags/order"));
    let others = [
        ("GET", "/tags"),
        ("POST", "/tags"),
        ("POST", "/tags/order/advance"),
    ];
    for (method, path) in tag.into_iter().chain(others).chain([("GET", "/status")]) {
        for headers in [&[][..], &[("authorization", "Bearer api")]] {
            let answer = node.send(method, &format!("/admin{path}"), headers, b"");
            answer.problem(401, "unauthorized", "admin_token");
        }
        closed
            .admin_raw(method, path, b"")
            .problem(403, "admin_disabled", "IDMINT_ADMIN_TOKEN");
    }
}

#[test]
fn a_bad_body_is_refused_by_the_name_of_its_field() {
    let database = Database::sqlite();
    let node = database.node().start();
    for (body, words) in [
        (r#"{"name": "a""#, "line 1 column"),
        ("", "not valid JSON"),
        ("[]", "JSON object"),
        ("{}", "name"),
        (r#"{"name": 5}"#, "name must be a string"),
        (r#"{"name": "a/b"}"#, "may not contain /"),
        (r#"{"name": "a", "stpe": 1}"#, "the nearest is step"),
        (r#"{"name": "a", "step": 0}"#, "step must be"),
        (
            r#"{"name": "a", "step": 3000000000}"#,
            "step must be from 1 to 2147483647",
        ),
        (
            r#"{"name": "a", "step": 10, "max_step": 9}"#,
            "max_step must be from 10",
        ),
        (
            r#"{"name": "a", "start": 10, "limit": 9}"#,
            "limit must be from 10",
        ),
        (
            r#"{"name": "a", "limit": "9223372036854775807"}"#,
            "limit must be",
        ),
        (
            r#"{"name": "a", "mode": "random"}"#,
            "mode must be one of segment, snowflake",
        ),
        (
            r#"{"name": "a", "mode": "snowflake", "start": 5}"#,
            "start does not apply",
        ),
        (
            r#"{"name": "a", "layout": "weibo"}"#,
            "layout does not apply",
        ),
        (
            &json!({"name": "a", "description": "é".repeat(257)}).to_string(),
            "description",
        ),
        (&"[".repeat(100_000), "recursion"),
    ] {
        node.admin_raw("POST", "/tags", body.as_bytes())
            .problem(400, "bad_request", words);
    }
    node.admin_raw("POST", "/tags", b"\xff\xfe{\0}\0")
        .problem(400, "bad_request", "UTF-8");
    node.admin_raw("POST", "/tags", &vec![b' '; 600 << 10])
        .problem(413, "too_large", "512 KiB");
    assert_eq!(node.admin_get("/tags"), json!({"tags": [], "next": null}));
    node.admin_raw("POST", "/tags", "\u{feff}{\"name\": \"a\"}\r\n".as_bytes())
        .expect(201);
}

#[test]
fn names_may_not_clash_or_differ_only_by_case() {
    on_both(|node, _| {
        node.register(json!({"name": "Ordér"}));
        for (name, mode) in [
            ("Ordér", "segment"),
            ("ORDÉR", "segment"),
            ("ordér", "snowflake"),
        ] {
            let answer = node.admin("POST", "/tags", json!({"name": name, "mode": mode}));
            answer.problem(409, "tag_exists", "\"Ordér\"");
        }
        node.admin_raw("GET", "/tags/ord%C3%A9r", b"")
            .problem(404, "unknown_tag", "\"Ordér\"");
    });
}

#[test]
fn of_racing_registrations_one_wins_whole() {
    let database = Database::shared();
    let nodes = [(); 4].map(|()| database.node().start());
    for round in 0..15 {
        let name = format!("tag{round}");
        let answers: Vec<Answer> = std::thread::scope(|scope| {
            let post = |(node, step): (&Node, i64)| {
                let tag = json!({"name": name, "step": step, "limit": step * 100});
                let http = node.fresh();
                scope.spawn(move || http.admin("POST", "/tags", tag))
            };
            let posts: Vec<_> = nodes.iter().zip(1..).map(post).collect();
            posts.into_iter().map(|post| post.join().unwrap()).collect()
        });
        let (won, lost): (Vec<_>, Vec<_>) = answers.iter().partition(|a| a.status == 201);
        assert_eq!(won.len(), 1, "{answers:?}");
        lost.iter()
            .for_each(|answer| answer.problem(409, "tag_exists", &name));
        let mut shown = nodes[0].admin_get(&format!("/tags/{name}"));
        shown.as_object_mut().unwrap().remove("forecast");
        assert_eq!(shown, won[0].json());
    }
}

#[test]
fn put_registers_or_brings_a_tag_to_its_definition() {
    on_both(|node, _| {
        let put = |body: Value| node.admin("PUT", "/tags/order", body);
        let made = put(json!({"step": 5, "description": "first"}))
            .expect(201)
            .json();
        assert_eq!(put(made.clone()).expect(200).json(), made);
        assert_eq!(node.id("/segment/order"), 1);

        let changed = put(json!({"start": 100})).expect(200).json();
        assert_eq!(
            (&changed["step"], &changed["description"]),
            (&json!(1000), &json!(""))
        );
        assert!(node.id("/segment/order") >= 100);
        put(json!({"mode": "snowflake"})).problem(409, "tag_exists", "mode");
        put(json!({"name": "other"})).problem(400, "bad_request", "name");
    });
}

#[test]
fn patch_changes_only_what_it_names_and_never_the_mode_or_layout() {
    on_both(|node, _| {
        node.register(json!({"name": "order", "step": 50, "limit": 10_000}));
        node.register(json!({"name": "event", "mode": "Snowflake", "layout": "js-safe"}));
        let patch = |tag, body| node.admin("PATCH", &format!("/tags/{tag}"), body);
        let tag = patch("order", json!({"description": "'\"<b>\\", "limit": null})).json();
        assert_eq!(
            (&tag["step"], &tag["limit"]),
            (&json!(50), &json!("9223372036854775806"))
        );
        assert_eq!(node.admin_get("/tags/order")["description"], "'\"<b>\\");
        assert_eq!(
            patch("event", json!({"description": "x"})).json()["layout"],
            "js-safe"
        );

        patch("order", json!({"mode": "snowflake"})).problem(400, "bad_request", "mode");
        patch("event", json!({"layout": "twitter"})).problem(400, "bad_request", "layout");
        patch("order", json!({"name": "other"})).problem(400, "bad_request", "name");
        patch("nope", json!({})).problem(404, "unknown_tag", "nope");
    });
}

#[test]
fn advance_never_lowers_and_stops_at_the_limit() {
    on_both(|node, database| {
        node.register(json!({"name": "order", "limit": 9_000}));
        node.register(json!({"name": "event", "mode": "snowflake"}));
        let advance = |tag, to| node.admin("POST", &format!("/tags/{tag}/advance"), to);
        for to in [json!("5000"), json!(5_000), json!(10)] {
            assert_eq!(
                advance("order", json!({"to": to})).json()["counter"],
                "5000"
            );
        }
        assert_eq!(database.max_id("order"), 5_000);
        advance("order", json!({"to": 9_001})).problem(400, "bad_request", "limit");
        advance("order", json!({})).problem(400, "bad_request", "to must be");
        advance("event", json!({"to": 1})).problem(409, "wrong_mode", "no counter");
        assert_eq!(node.id("/segment/order"), 5_000);
    });
}

#[test]
fn a_retired_tag_is_gone_until_it_is_registered_again_above_all_it_issued() {
    on_both(|node, database| {
        node.register(json!({"name": "order"}));
        let last = *node.get("/segment/order?count=2500").ids().last().unwrap();
        node.retire("order");
        node.retire("order");
        node.get("/segment/order")
            .problem(410, "tag_retired", "register it again");
        node.admin_raw("GET", "/tags/order", b"")
            .problem(410, "tag_retired", "order");
        assert_eq!(node.admin_get("/tags")["tags"], json!([]));
        assert_eq!(
            node.admin_get("/tags?retired=true")["tags"][0]["retired"],
            true
        );
        database
            .node()
            .tag("order", "")
            .start()
            .get("/segment/order")
            .expect(410);

        let other_mode = json!({"name": "order", "mode": "snowflake"});
        node.admin("POST", "/tags", other_mode)
            .problem(409, "tag_exists", "mode");
        database.sql("DELETE FROM leaf_alloc");
        node.register(json!({"name": "order", "start": 1}));
        assert!(database.node().start().id("/segment/order") > last);
    });
}

#[test]
fn the_listing_pages_through_every_tag_once() {
    on_both(|node, database| {
        node.register(json!({"name": "b&c", "mode": "snowflake"}));
        node.register(json!({"name": "é"}));
        database.sql("INSERT INTO leaf_alloc (biz_tag, step) VALUES ('a', 1), ('Z', 1), ('d', 1)");
        let (mut names, mut cursor) = (Vec::new(), json!(""));
        while let Some(after) = cursor.as_str() {
            let page = node.admin_get(&format!("/tags?limit=2&cursor={after}"));
            names.extend(
                page["tags"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|tag| tag["name"].clone()),
            );
            cursor = page["next"].clone();
        }
        assert_eq!(names, ["Z", "a", "b&c", "d", "é"]);
        node.admin_raw("GET", "/tags?cursor=%C3%A9x", b"")
            .problem(400, "bad_request", "cursor");
    });
}

#[test]
fn a_tag_of_a_later_release_is_invalid_and_never_plain() {
    on_both(|node, database| {
        for (name, newer) in [("a", "mode = 'newer'"), ("b", r#"options = '{"newer":1}'"#)] {
            node.register(json!({"name": name}));
            node.id(&format!("/segment/{name}"));
            database.sql(&format!(
                "UPDATE idmint_tag SET {newer}, revision = revision + 1 WHERE name = '{name}'; \
                 UPDATE idmint_catalog SET revision = revision + 1"
            ));
            until("the node notices", || {
                node.get(&format!("/segment/{name}")).status != 200
            });
            node.get(&format!("/segment/{name}"))
                .problem(409, "tag_invalid", "newer");
            let patch = node.admin("PATCH", &format!("/tags/{name}"), json!({"step": 1}));
            patch.problem(409, "tag_invalid", "upgrade");
        }
        assert_eq!(node.admin_get("/tags")["tags"][0]["mode"], "newer");
        database
            .node()
            .tag("a", "")
            .start()
            .get("/segment/a")
            .expect(409);
    });
}

#[test]
fn every_change_is_logged_with_its_old_and_new_values() {
    let database = Database::sqlite();
    let node = database.node().set("log_format", "json").start();
    node.register(json!({"name": "order", "step": 10}));
    node.admin(
        "PATCH",
        "/tags/order",
        json!({"step": 20, "description": "a\nb"}),
    )
    .expect(200);
    node.admin("PUT", "/tags/order", json!({"step": 20}))
        .expect(200);
    node.admin("POST", "/tags/order/advance", json!({"to": 500}))
        .expect(200);
    node.retire("order");
    let parse = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    let (log, fields) = (
        node.until_logged("retired a tag"),
        |text: &serde_json::Value| parse(text.as_str().unwrap()),
    );
    let changes = log.lines().map(parse).filter(|line| line["tag"] == "order");
    let changes: Vec<_> = changes
        .map(|line| json!([line["message"], fields(&line["old"]), fields(&line["new"])]))
        .collect();
    assert_eq!(
        (&changes[0][1]["step"], &changes[0][2]["step"]),
        (&json!(null), &json!(10))
    );
    assert_eq!(
        changes[1..],
        [
            json!(["changed a tag", {"step": 10, "description": ""}, {"step": 20, "description": "a\nb"}]),
            json!(["changed a tag", {"description": "a\nb"}, {"description": ""}]),
            json!(["advanced a tag", {"counter": "1"}, {"counter": "500"}]),
            json!(["retired a tag", {"retired": false}, {"retired": true}]),
        ]
    );
    let by_command = run(&database, "tag add order --step 30");
    assert!(by_command.err.contains("step: 20 -> 30"), "{by_command:?}");
}

#[test]
fn the_overview_is_searched_and_paged_and_outlasts_the_store() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    let setup = setup
        .tag("Order", "limit = 1000, step = 100")
        .tag("order-line", "")
        .tag("gone", "");
    let node = setup.tag("event", "mode = 'snowflake'").start();
    node.retire("gone");
    node.get("/segment/Order?count=5").ids();
    let names = |query: &str| {
        let page = node.admin_get(&format!("/overview?{query}"));
        let names = page["tags"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tag| tag["name"].clone());
        json!([page["total"], names.collect::<Vec<_>>()])
    };
    assert_eq!(names("limit=2"), json!([3, ["Order", "event"]]));
    assert_eq!(
        names("offset=2&retired=true"),
        json!([4, ["gone", "order-line"]])
    );
    assert_eq!(names("search=ORD&offset=9"), json!([2, []]));
    database.sql("INSERT INTO leaf_alloc (biz_tag, step) VALUES ('by-sql', 5)");
    until("the exact name is found", || {
        names("search=by-sql") == json!([1, ["by-sql"]])
    });

    for stored in [true, false] {
        let page =
            || Some(node.admin_get("/overview?limit=1")).filter(|page| page["stored"] == stored);
        let tag = &eventually("the page follows the store", page)["tags"][0];
        let buffer = &tag["buffer"];
        assert_eq!(
            json!([
                tag["counter"],
                tag["used"],
                tag["issued"],
                buffer["current"]
            ]),
            json!(["101", 0.1, 5, 95])
        );
        proxy.cut();
    }
}
