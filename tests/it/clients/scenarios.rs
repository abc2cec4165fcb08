//! What every client does while its nodes are well.

use super::driver::{Driver, Language, Settings};
use crate::support::*;

/// A client that read this as a double would round it.
const LARGE: i64 = (1 << 62) + 1;

/// A node with a tag of each kind. It holds far more IDs of `order` than a client asks for.
pub fn node(database: &Database) -> Setup {
    let setup = database.node().tag("order", "step = 10000000");
    let setup = setup
        .tag("event", "mode = 'snowflake'")
        .tag("inbox", "mode = 'sequence'");
    let setup = setup.tag("receipt", "format = '单-{id:04}'");
    setup.tag(
        "invoice",
        "mode = 'sequence', exact = true, format = 'I-{key}-{id:04}'",
    )
}

pub fn ranges_grow_with_demand(language: Language) {
    let database = Database::sqlite();
    let node = node(&database).start();
    let gateway = Gateway::to(&node);
    let mut client = Driver::opened(
        language,
        Settings {
            step: 10,
            ..Settings::of([gateway.url()])
        },
    );
    assert_eq!(client.ids("next|order|100000"), Vec::from_iter(1..=100_000));
    let requests = gateway.requests();
    assert!(requests[0].path.starts_with("/range/order?count=10&"));
    assert!(requests.len() < 40, "{requests:?}");
    assert!(requests.iter().all(|request| request.method == "POST"));
    // What it would waste by ending now is bounded by its demand.
    assert!(node.id("/segment/order") < 25 * 100_000);
}

pub fn threads_get_no_id_twice_and_see_ids_rise(language: Language) {
    let database = Database::sqlite();
    let node = node(&database).start();
    // Small ranges, so that threads often meet a range's end.
    let settings = Settings {
        step: 500,
        window_ms: 1,
        ..Settings::of([&node.url])
    };
    let mut client = Driver::opened(language, settings.clone());
    let mut ids = client.ids("race|order|8|1000");
    // One range, so that threads never pause. Python is slower, and switches threads more often.
    let is_python = matches!(language, Language::Python | Language::Asyncio);
    let turns = if is_python { 1_000 } else { 25_000 };
    client
        .open(Settings {
            step: 1_000_000,
            ..settings
        })
        .unwrap();
    ids.extend(client.ids(&format!("race|order|2|{turns}")));
    assert_eq!(ids.len(), (8 * 1_000 + 2 * turns) * 12);
    assert_eq!(ids.iter().find(|&&id| id < 0), None, "an ID did not rise");
    assert_distinct(&ids);
}

pub fn short_ranges_and_strides_are_honoured(language: Language) {
    let lanes = [Database::sqlite(), Database::sqlite()];
    let lane = |n: usize| {
        format!(
            "[[lanes]]\nurl = '{}'\noffset = {}\n",
            lanes[n].url(),
            1 - n
        )
    };
    let setup = Setup::new("")
        .without("IDMINT_DATABASE_URL")
        .toml(&(lane(0) + &lane(1)));
    setup.run("migrate").out();
    let node = setup
        .tag("order", "step = 40, max_step = 40, max_count = 7")
        .start();
    let mut client = Driver::opened(language, Settings::of([&node.url]));
    let mut ids = client.ids("next|order|100");
    ids.extend(client.ids("batch|order|100"));
    ids.extend(node.get("/segment/order?count=7").ids());
    assert_eq!(ids.len(), 207);
    assert_rising(&ids);
    assert_eq!(ids.iter().find(|&id| id % 2 == 0), None);
}

pub fn every_kind_of_id_is_served_whatever_its_name(language: Language) {
    const NAME: &str = "a b+c?d#%41订😀";
    let database = Database::sqlite();
    let node = node(&database)
        .tag(NAME, &format!("start = {LARGE}"))
        .start();
    let gateway = Gateway::to(&node);
    let mut client = Driver::opened(language, Settings::of([format!(" {}/", gateway.url())]));
    assert_eq!(client.ids(&format!("next|{NAME}|2")), [LARGE, LARGE + 1]);
    assert_eq!(client.ids("batch|order|25000"), Vec::from_iter(1..=25_000));

    let commands = [
        "snowflake|",
        "snowflakes||3",
        "snowflake|event",
        "snowflakes|event|20000",
    ];
    let snowflakes = commands.map(|command| client.ids(command)).concat();
    assert_eq!(snowflakes.len(), 20_005);
    assert_rising(&snowflakes);
    assert!((twitter(snowflakes[0]).0 - now_ms()).abs() < 600_000);

    assert_eq!(client.texts("text|receipt"), ["单-0001"]);
    assert_eq!(client.texts("texts|receipt|2"), ["单-0002", "单-0003"]);
    assert!(client.ids("text|order")[0] > 25_000);

    for key in [NAME, "a/b", "..", "a&b=c;d", "ann", "ANN"] {
        let values = [(); 2].map(|()| client.ids(&format!("sequence|inbox|{key}")));
        assert_eq!(values, [[1], [2]], "{key}");
        assert_eq!(
            client.texts(&format!("number|invoice|{key}||")),
            [format!("I-{key}-0001")]
        );
    }
    assert!(gateway.accepted_connections() < 10, "connections are kept");
}

pub fn a_document_gets_one_number_from_any_program(language: Language) {
    let database = Database::sqlite();
    let daily =
        "mode = 'sequence', exact = true, format = '{date:%Y-%m-%d}/{id:02}', reset = 'day'";
    let node = node(&database).tag("daily", daily).start();
    let mut client = Driver::opened(language, Settings::of([&node.url]));
    let by_http = |key: &str| {
        let headers = [("idempotency-key", key)];
        node.send("POST", "/sequence/invoice/acme", &headers, b"")
            .lines()
    };
    assert_eq!(
        client.texts("number|invoice|acme|order 1|"),
        ["I-acme-0001"]
    );
    assert_eq!(by_http("order 1"), ["I-acme-0001"]);
    assert_eq!(by_http("order 2"), ["I-acme-0002"]);
    assert_eq!(
        client.texts("number|invoice|acme|order 2|"),
        ["I-acme-0002"]
    );
    client.fails("number|invoice|globex|order 2|", "idempotency_conflict", "");
    client.fails(
        "number|invoice|acme|a\x01|",
        "bad_request",
        "idempotency key",
    );

    if language == Language::Java {
        client.fails("number|invoice|acme|订单|", "bad_request", "ASCII");
    } else {
        assert_eq!(client.texts("number|invoice|acme|订单|"), ["I-acme-0003"]);
        assert_eq!(client.texts("number|invoice|acme|订货|"), ["I-acme-0004"]);
    }

    let date = jiff::Timestamp::from_millisecond(now_ms() - 3 * 86_400_000).unwrap();
    let date = date.strftime("%F");
    assert_eq!(
        client.texts(&format!("number|daily|||{date}")),
        [format!("{date}/01")]
    );
}

pub fn a_refusal_keeps_its_code(language: Language) {
    let database = Database::sqlite();
    let setup = node(&database).tag("few", "limit = 3").tag("old", "");
    let node = setup.start();
    node.retire("old");
    let mut client = Driver::opened(language, Settings::of([&node.url]));
    client.fails("next|Order|1", "unknown_tag", "did you mean \"order\"?");
    client.fails("text|没有", "unknown_tag", "没有");
    client.fails("next|old|1", "tag_retired", "");
    for command in [
        "next|event|1",
        "next|receipt|1",
        "snowflake|order",
        "sequence|invoice|acme",
    ] {
        client.fails(command, "wrong_mode", "");
    }
    client.fails("number|inbox|ann||", "wrong_mode", "not an exact sequence");
    for command in [
        "batch|order|0",
        "batch|order|10000001",
        "snowflakes||0",
        "texts|order|100001",
    ] {
        client.fails(command, "bad_request", "count must be");
    }
    client.fails("sequence|inbox|", "bad_request", "key");
    assert_eq!(client.texts("text|receipt"), ["单-0001"]);
    assert_eq!(client.texts("number|invoice|acme||"), ["I-acme-0001"]);

    assert_eq!(client.ids("next|few|1"), [1]);
    client.fails("batch|few|3", "exhausted", "limit");
    assert_eq!(
        client.ids("batch|few|2"),
        [2, 3],
        "a batch that fails takes nothing"
    );
    client.fails("next|few|1", "exhausted", "limit");

    node.register(json!({"name": "没有"}));
    assert_eq!(
        eventually("the tag is found", || client.call("next|没有|1").ok()),
        ["1"]
    );
}

pub fn a_token_and_a_private_authority_are_used(language: Language) {
    let (database, folders) = (
        Database::sqlite(),
        [(); 2].map(|()| tempfile::tempdir().unwrap()),
    );
    let [ours, strangers] = [0, 1].map(|n| Certificates::new(folders[n].path()));
    let setup = node(&database).token("shop", "role = 'issue', tags = ['order']");
    let setup = setup
        .env("IDMINT_TLS_CERT", &ours.certificate)
        .env("IDMINT_TLS_KEY", &ours.key);
    let node = setup.spawn();
    node.until_logged("ready");
    // As a Windows editor would save it.
    let pem = std::fs::read_to_string(&ours.authority).unwrap();
    let bundle = node.setup().path("bundle.pem");
    std::fs::write(&bundle, format!("\u{feff}{pem}").replace('\n', "\r\n")).unwrap();
    let settings = Settings {
        token: " shop-secret ",
        tls_ca: bundle.display().to_string(),
        ..Settings::of([format!("https://{}", node.address())])
    };
    let mut client = Driver::opened(language, settings.clone());
    assert_eq!(client.ids("next|order|1"), [1]);
    client.fails("text|receipt", "forbidden", "");
    client
        .open(Settings {
            token: "wrong",
            ..settings.clone()
        })
        .unwrap();
    client.fails("next|order|1", "unauthorized", "token");

    let other_name = vec![settings.urls[0].replace("127.0.0.1", "localhost")];
    let other_authority = strangers.authority.display().to_string();
    for wrong in [
        Settings {
            urls: other_name,
            ..settings.clone()
        },
        Settings {
            tls_ca: other_authority,
            ..settings.clone()
        },
    ] {
        client
            .open(Settings {
                timeout_ms: 1_000,
                ..wrong
            })
            .unwrap();
        until("the error names the cause", || {
            let detail = client
                .fails("text|order", "store_unavailable", "https://")
                .detail;
            ["certif", "SSL", "hostname"]
                .iter()
                .any(|word| detail.contains(word))
        });
    }
}

pub fn settings_that_cannot_work_are_refused(language: Language) {
    let mut client = Driver::start(language);
    let not_pem = concat!(env!("CARGO_MANIFEST_DIR"), "/README.md");
    let good = Settings::of(["https://127.0.0.1:1", "http://ids_1:8080/behind/a/path"]);
    client.open(good.clone()).unwrap();
    let urls = [
        "",
        "localhost:8080",
        "ftp://a",
        "http://user:hunter2@a",
        "http://a?b",
        "http://a b",
    ];
    let mut cases = Vec::from(urls.map(|url| (Settings::of([url]), "url")));
    cases.extend([
        (
            Settings {
                step: 10_000_001,
                ..good.clone()
            },
            "step",
        ),
        (
            Settings {
                token: "hunter2\x01b",
                ..good.clone()
            },
            "token",
        ),
        (
            Settings {
                tls_ca: "no-such.pem".into(),
                ..good.clone()
            },
            "no-such.pem",
        ),
        (
            Settings {
                tls_ca: not_pem.into(),
                ..good.clone()
            },
            "readme.md",
        ),
    ]);
    // In Go, zero stands for the default.
    if language != Language::Go {
        let settings = Settings {
            node_timeout_ms: 0,
            ..good.clone()
        };
        cases.push((settings, "timeout"));
    }
    for (settings, word) in cases {
        let urls = settings.urls.join(",");
        let failure = client.open(settings).expect_err(&urls);
        let detail = failure.detail.to_lowercase();
        assert_eq!(failure.code, "bad_config");
        assert!(
            detail.contains(word) && !detail.contains("hunter2"),
            "{detail}"
        );
    }
}

pub fn a_closed_client_leaves_no_connection_and_lets_its_program_end(language: Language) {
    let database = Database::sqlite();
    let node = node(&database).start();
    let gateway = Gateway::to(&node);
    let settings = Settings {
        node_timeout_ms: 600_000,
        ..Settings::of([gateway.url()])
    };
    let mut client = Driver::opened(language, settings.clone());
    let start_a_refill_that_hangs = |client: &mut Driver| {
        gateway.set(Fault::None);
        client.ids("next|order|1");
        gateway.set(Fault::Frozen);
        let before = gateway.requests().len();
        client.ids("next|order|500");
        until("a refill is under way", || {
            gateway.requests().len() > before
        });
    };
    start_a_refill_that_hangs(&mut client);
    client.texts("close");
    // In Rust, a client that has been dropped cannot be called.
    if language != Language::Rust {
        for command in [
            "next|order|1",
            "batch|order|2",
            "next|other|1",
            "snowflake|",
        ] {
            client.fails(command, "closed", "closed");
        }
        client.texts("close");
    }
    until("its connections are closed", || {
        gateway.open_connections() == 0
    });

    // This one is never closed.
    client.open(settings).unwrap();
    start_a_refill_that_hangs(&mut client);
    client.finish();
}
