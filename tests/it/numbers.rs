//! Business numbers: formats, scrambling, previews and parsing. `periods` has those that reset.

use idmint::{Config, ErrorKind, Mint, Reset, TagSpec};

use crate::support::*;

const ORDER: &str = "format = 'ORD-{date:%Y%m%d}-{id:06}', timezone = 'Asia/Shanghai'";

/// A node for which it is the morning of 2 March 2027 in Shanghai, and still the 1st in UTC.
fn node(database: &Database) -> Setup {
    database
        .node()
        .clock(&Setup::offset_to("2027-03-01T20:00:00Z"))
}

#[test]
fn the_ordinary_routes_and_next_give_them_singly_and_in_batches() {
    for database in Database::both() {
        let node = node(&database).tag("order", ORDER).start();
        assert_eq!(
            node.setup().run("next order --count 2").out(),
            "ORD-20270302-000001\nORD-20270302-000002\n"
        );
        let json = |path: &str| {
            node.send("GET", path, &[("accept", "application/json")], b"")
                .json()
        };
        assert_eq!(node.get("/segment/order").body, "ORD-20270302-000003");
        assert_eq!(node.get("/segment/order").body, "ORD-20270302-000004");
        assert_eq!(
            node.get("/api/segment/get/order").body,
            "ORD-20270302-000005"
        );
        assert_eq!(json("/segment/order"), json!({"id": "ORD-20270302-000006"}));
        assert_eq!(
            node.get("/segment/order?count=1").body,
            "ORD-20270302-000007\n"
        );
        let expected: Vec<_> = (8..5_008).map(|n| format!("ORD-20270302-{n:06}")).collect();
        assert_eq!(node.get("/segment/order?count=5000").lines(), expected);

        node.register(json!({"name": "odd", "format": "\"单\\{id}"}));
        let expected: Vec<_> = (1..=5_000).map(|n| format!("\"单\\{n}")).collect();
        assert_eq!(json("/segment/odd?count=5000"), json!({"ids": expected}));
        assert_eq!(json("/segment/odd"), json!({"id": "\"单\\5001"}));
        assert_eq!(node.metric(r#"ids_issued_total{tag="odd"}"#), Some(5_001.0));
    }
}

#[test]
fn a_snowflake_is_printed_with_its_own_date() {
    let database = Database::sqlite();
    let node = node(&database)
        .tag(
            "event",
            "mode = 'snowflake', format = 'E{date:%F}/{id:base62:11}{check}'",
        )
        .start();
    let numbers = [
        node.get("/snowflake/event").lines(),
        node.get("/segment/event?count=2").lines(),
        node.setup()
            .run("next event")
            .out()
            .lines()
            .map(String::from)
            .collect(),
    ];
    let id = |number: &String| {
        assert!(
            number.starts_with("E2027-03-01/") && number.len() == 24,
            "{number}"
        );
        node.admin_get(&format!("/tags/event/parse/{number}"))["counter"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap()
    };
    let ids: Vec<i64> = numbers.iter().flatten().map(id).collect();
    assert_distinct(&ids);
    node.register(json!({"name": "dated", "mode": "snowflake", "format": "{date}-{id}"}));
    node.admin_raw(
        "GET",
        &format!("/tags/dated/parse/20200101-{}", ids[0]),
        b"",
    )
    .problem(400, "bad_request", "not that of its ID");
    assert!(ids.iter().all(|&id| {
        node.get(&format!("/decode/{id}"))
            .body
            .contains("2027-03-01T20")
    }));
}

#[test]
fn a_width_is_a_limit() {
    let database = Database::sqlite();
    let setup = database
        .node()
        .tag("few", "format = 'N{id:02}'")
        .tag("hidden", "scramble = 6, start = 899999");
    let node = setup.start();
    assert_eq!(node.admin_get("/tags/few")["limit"], "99");
    node.get("/segment/few?count=100")
        .problem(409, "exhausted", "only 99");
    assert_eq!(node.get("/segment/few?count=99").lines()[98], "N99");
    assert!(
        node.get("/segment/hidden?count=2")
            .lines()
            .iter()
            .all(|number| number.len() == 6)
    );
    for tag in ["few", "hidden"] {
        node.get(&format!("/segment/{tag}"))
            .problem(409, "exhausted", "its width");
    }
    node.admin("PATCH", "/tags/few", json!({"limit": 100}))
        .problem(400, "bad_request", "to 99");
    node.admin("POST", "/tags/few/advance", json!({"to": 100}))
        .problem(400, "bad_request", "99");
}

#[test]
fn a_snowflake_that_outgrows_its_width_is_exhausted() {
    let database = Database::sqlite();
    let layout = "layouts.short = { fields = 'time:30 worker:1 sequence:1', tick = '1s', epoch = 2027-01-01T00:00:00Z }";
    let setup = database
        .node()
        .toml(layout)
        .clock(&Setup::offset_to("2027-01-02T00:00:00Z"));
    let node = setup
        .tag(
            "event",
            "mode = 'snowflake', layout = 'short', format = '{id:06}'",
        )
        .start();
    assert!(node.id("/segment/event") >= 4 * 86_400);
    let setup = node.stop();
    setup.set_clock(&Setup::offset_to("2027-01-05T00:00:00Z"));
    let node = setup.start();
    for path in ["/segment/event", "/segment/event?count=2"] {
        node.get(path).problem(409, "exhausted", "outgrown");
    }
}

#[test]
fn nothing_that_gives_integers_gives_the_bare_counter() {
    let database = Database::shared();
    let setup = database
        .node()
        .tag("order", ORDER)
        .tag("hidden", "scramble = { digits = 10 }");
    let node = setup
        .tag("event", "mode = 'snowflake', format = 'E{id}'")
        .start();
    let mint = Mint::open_blocking(
        Config::new(&database.url())
            .set("request_timeout", "30s")
            .unwrap(),
    )
    .unwrap();
    let daily = TagSpec::segment("daily")
        .format("{date}-{id}")
        .reset(Reset::Day)
        .timezone("UTC")
        .scramble(6);
    mint.ensure_tag_blocking(daily).unwrap();
    let client = idmint::client::Client::builder([&node.url])
        .node_timeout(std::time::Duration::from_secs(30));
    let client = client
        .timeout(std::time::Duration::from_secs(60))
        .build()
        .unwrap();
    for tag in ["order", "hidden", "event", "daily"] {
        // First, so that the buffers have something to give.
        let number = mint.next_text_blocking(tag).unwrap();
        assert_eq!(
            node.admin_get(&format!("/tags/{tag}/parse/{number}"))["text"],
            number
        );
        node.get(&format!("/segment/{tag}")).expect(200);
        node.get(&format!("/range/{tag}?count=5"))
            .problem(409, "wrong_mode", "text");
        let mut handle = mint.handle(tag);
        let refusals = [
            block_on(mint.next(tag)).unwrap_err(),
            block_on(mint.batch(tag, 2)).unwrap_err(),
            handle.next_blocking().unwrap_err(),
            // By now it would have the segment.
            handle.next_blocking().unwrap_err(),
            client.handle(tag).next_blocking().unwrap_err(),
        ];
        assert_eq!(
            refusals.map(|error| error.kind()),
            [ErrorKind::WrongMode; 5]
        );
    }
    node.get("/snowflake/hidden")
        .problem(409, "wrong_mode", "segment tag");

    // Leaf serves only what is in its table, and an earlier release only tags whose options it knows.
    assert!(database.sql("SELECT biz_tag FROM leaf_alloc").is_empty());
    let options = database.sql("SELECT options FROM idmint_tag WHERE name <> ''");
    assert!(
        options.len() == 4
            && options
                .iter()
                .all(|json| json.contains("\"format\":") || json.contains("\"scramble\":"))
    );
}

#[test]
fn fields_that_could_repeat_a_number_are_refused_and_the_rest_can_never_change() {
    let database = Database::sqlite();
    let node = node(&database)
        .tag("order", &format!("{ORDER}, reset = 'day', scramble = 6"))
        .tag("plain", "")
        .start();
    for (mut tag, words) in [
        (json!({"format": "ORD-{date}"}), "no {id}"),
        (json!({"reset": "day"}), "whole day"),
        (json!({"reset": "week"}), "day, month, year"),
        (
            json!({"format": "{date}{id}", "timezone": "Beijing"}),
            "IANA",
        ),
        (json!({"timezone": "UTC"}), "{date}"),
        (json!({"scramble": {"digits": 19}}), "6 to 18"),
        (json!({"scramble": {"digits": 10, "key": "mine"}}), "digits"),
        (json!({"scramble": 10, "fallback": "twitter"}), "fallback"),
        (
            json!({"scramble": 10, "mode": "snowflake"}),
            "scramble does not apply",
        ),
        (
            json!({"format": "{id}", "mode": "sequence"}),
            "format does not apply",
        ),
        (
            json!({"format": "{id:12}", "mode": "snowflake"}),
            "too narrow",
        ),
    ] {
        tag["name"] = json!("new");
        for path in ["/preview", "/tags"] {
            node.admin("POST", path, tag.clone())
                .problem(400, "bad_request", words);
        }
    }
    let shown = node.admin_get("/tags/order");
    for change in [
        json!({"format": "{date}{id}"}),
        json!({"reset": null}),
        json!({"timezone": "UTC"}),
        json!({"scramble": null}),
    ] {
        node.admin("PATCH", "/tags/order", change)
            .problem(400, "bad_request", "can never change");
    }
    node.admin("PATCH", "/tags/plain", json!({"format": "{id}"}))
        .problem(400, "bad_request", "can never change");
    let mut put = node
        .admin("PUT", "/tags/order", shown.clone())
        .expect(200)
        .json();
    put["forecast"] = shown["forecast"].clone();
    assert_eq!(put, shown);

    let mut numbers = node.get("/segment/order?count=2000").lines();
    node.retire("order");
    node.get("/segment/order").expect(410);
    node.admin(
        "POST",
        "/tags",
        json!({"name": "order", "format": null, "reset": null, "timezone": null}),
    )
    .problem(409, "tag_exists", "format");
    node.register(shown);
    numbers.extend(node.get("/segment/order?count=2000").lines());
    assert_eq!(
        numbers
            .iter()
            .collect::<std::collections::HashSet<_>>()
            .len(),
        4_000
    );
    assert_eq!(
        node.admin_get(&format!("/tags/order/parse/{}", numbers[0]))["counter"],
        "1"
    );
}

#[test]
fn scrambled_numbers_show_no_order_and_their_key_is_never_shown() {
    let database = Database::shared();
    let nodes = [(); 2].map(|()| database.node().set("log_level", "debug").start());
    let mut shown = nodes[0]
        .register(json!({"name": "order", "scramble": {"digits": 10}}))
        .to_string();
    let numbers = nodes
        .each_ref()
        .map(|node| node.get("/segment/order?count=5000").ids())
        .concat();
    assert_distinct(&numbers);
    assert!(numbers.iter().all(|number| number.to_string().len() == 10));
    let rises = numbers.windows(2).filter(|pair| pair[0] < pair[1]).count();
    assert!((4_500..5_500).contains(&rises), "{rises}");
    let audit = format!(
        "verify {} {} --tag order --duration 300ms",
        nodes[0].url, nodes[1].url
    );
    assert!(run(&database, &audit).out().contains("repeats       0"));

    shown += &nodes[0]
        .admin("PATCH", "/tags/order", json!({"step": 5}))
        .expect(200)
        .body;
    for path in [
        "/tags",
        "/tags?retired=true",
        "/tags/order",
        "/status",
        "/overview?retired=true",
    ] {
        shown += &nodes[1].admin_get(path).to_string();
    }
    for command in [
        "tag show order",
        "tag list --retired --json",
        "tag set order --step 6",
        "doctor",
    ] {
        shown += &format!("{:?}", run(&database, command));
    }
    shown += &[
        nodes[0].log(),
        nodes[1].log(),
        nodes[0].get("/metrics").body,
    ]
    .concat();
    let options = &database.sql("SELECT options FROM idmint_tag WHERE name = 'order'")[0];
    let key = serde_json::from_str::<serde_json::Value>(options).unwrap()["scramble"]["key"].take();
    let secret = &database.sql("SELECT description FROM idmint_tag WHERE name = ''")[0];
    for hidden in [key.as_str().unwrap(), secret] {
        assert!(hidden.len() == 32 && !shown.contains(hidden));
    }
}

#[test]
fn a_number_is_parsed_as_people_type_it_even_in_an_outage() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    let setup = setup
        .clock(&Setup::offset_to("2027-03-01T20:00:00Z"))
        .tag("plain", "");
    let node = setup
        .tag(
            "bill",
            "format = 'INV/{date:%Y}/{id:base32:4}{check}', reset = 'year', start = 993",
        )
        .start();
    assert_eq!(node.get("/segment/bill").body, "INV/2027/00Z1D");
    let parsed =
        json!({"tag": "bill", "text": "INV/2027/00Z1D", "counter": "993", "period": "2027"});
    assert_eq!(
        run(&database, "tag parse bill inv/2027/oozld --json").json(),
        parsed
    );
    assert!(
        run(&database, "tag parse bill INV/2027/00Z1D")
            .out()
            .ends_with("INV/2027/00Z1D  993      2027\n")
    );
    run(&database, "tag parse bill INV/2027/00Z2D").fails(1, "check digit is D");
    node.admin_raw("GET", "/tags/none/parse/1", b"")
        .problem(404, "unknown_tag", "none");
    proxy.cut();
    for typed in ["INV/2027/00Z1D", "%20inv%2F2027%2F00z1d%0A"] {
        assert_eq!(node.admin_get(&format!("/tags/bill/parse/{typed}")), parsed);
    }
    node.admin_raw("GET", "/tags/bill/parse/INV/2027/00Z1K", b"")
        .problem(400, "bad_request", "check digit is K");
    node.admin_raw("GET", "/tags/plain/parse/1", b"")
        .problem(409, "wrong_mode", "no format");
}

#[test]
fn a_preview_needs_no_store_and_consumes_nothing() {
    let database = Database::sqlite();
    let setup = node(&database);
    let preview = setup.run("tag preview --format A{date:%y%m}-{id:03} --reset month --start 998");
    assert_eq!(preview.out(), "A2703-998\nA2703-999\n");
    assert!(preview.err.contains("999 in each month"));
    setup.run("tag list").fails(1, "no idmint store");

    setup.run("tag add order --format A{date}-{id} --reset DAY --timezone asia/shanghai --scramble 18").out();
    assert!(setup.run("tag show order").out().contains("Asia/Shanghai"));
    let (examples, issued) = (setup.run("tag preview order"), setup.run("next order"));
    assert!(
        examples
            .out()
            .lines()
            .all(|number| number.starts_with("A20270302-") && number.len() == 28)
    );
    assert!(!examples.out().contains(issued.out()));
    assert_eq!(
        setup
            .run(&format!("tag parse order {} --json", issued.out().trim()))
            .json()["counter"],
        "1"
    );
}

#[test]
fn a_stopping_node_finishes_a_batch_that_it_is_still_printing() {
    let database = Database::sqlite();
    let node = database
        .node()
        .set("stop_timeout", "80s")
        .set("max_batch", "600000")
        .tag("order", "scramble = 10")
        .start();
    let http = node.fresh();
    let batch = std::thread::spawn(move || http.get("/segment/order?count=600000").ids());
    until("the batch has begun", || {
        node.metric(r#"ids_issued_total{tag="order"}"#).is_some()
    });
    node.stop();
    assert_eq!(batch.join().unwrap().len(), 600_000);
}

#[test]
fn each_recipe_in_the_docs_registers_a_tag_that_reads_its_example() {
    let (database, page) = (Database::sqlite(), include_str!("../../docs/numbers.md"));
    let rows = page.lines().map(|line| line.split('`').collect::<Vec<_>>());
    let recipes: Vec<_> = rows
        .filter(|cells| cells.len() == 5 && cells[0].starts_with('|') && cells[1].starts_with("--"))
        .collect();
    assert_eq!(recipes.len(), 8);
    for (number, cells) in recipes.iter().enumerate() {
        run(
            &database,
            &format!("tag add t{number} {}", cells[1].replace('\'', "")),
        )
        .out();
        run(&database, &format!("tag parse t{number} {}", cells[3])).out();
        assert_eq!(
            run(&database, &format!("next t{number}"))
                .out()
                .trim()
                .len(),
            cells[3].len()
        );
    }
}
