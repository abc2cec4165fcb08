//! What every client does when its nodes, or the proxies in front of them, fail.

use std::time::{Duration, Instant};

use super::driver::{Driver, Language, Settings};
use super::scenarios::node;
use crate::support::*;

const PAGE: &str = "<html><body>We will be back soon</body></html>\n";
const HINTS_WITH_LENGTH: &str = "HTTP/1.1 103 Early Hints\r\ncontent-length: 0\r\n\r\n";
const DRIPPING_HEAD: &str = "HTTP/1.1 200 OK\r\nx: ";
const DRIPPING_BODY: &str = "HTTP/1.1 200 OK\r\ncontent-length: 1000000\r\n\r\n";

/// Two nodes of one store, and gateways that take turns in front of them.
struct Cluster {
    gateways: Vec<Gateway>,
    nodes: Vec<Node>,
    _database: Database,
}

impl Cluster {
    fn new(gateways: usize) -> Self {
        let database = Database::sqlite();
        let nodes: Vec<_> = (0..gateways.min(2))
            .map(|_| node(&database).start())
            .collect();
        Self {
            gateways: (0..gateways).map(|n| Gateway::to(&nodes[n % 2])).collect(),
            nodes,
            _database: database,
        }
    }

    /// Ranges keep their size, however fast they are used.
    fn settings(&self) -> Settings {
        Settings {
            window_ms: 1,
            ..Settings::of(self.gateways.iter().map(Gateway::url))
        }
    }

    /// Which gateway the client asks first.
    fn in_use(&self, client: &mut Driver) -> usize {
        let count = |gateway: &Gateway| {
            let requests = gateway.requests();
            requests
                .iter()
                .filter(|request| request.path.starts_with("/snowflake"))
                .count()
        };
        eventually("one gateway alone is asked", || {
            let before: Vec<_> = self.gateways.iter().map(count).collect();
            client.call("snowflake|").ok()?;
            let mut asked = (0..before.len()).filter(|&n| count(&self.gateways[n]) > before[n]);
            asked.next().filter(|_| asked.next().is_none())
        })
    }
}

pub fn a_prefetched_buffer_outlasts_every_node_and_then_recovers(language: Language) {
    let mut cluster = Cluster::new(2);
    let mut client = Driver::opened(
        language,
        Settings {
            timeout_ms: 1_500,
            ..cluster.settings()
        },
    );
    let answers = |cluster: &Cluster| cluster.gateways.iter().map(Gateway::answers).sum::<usize>();
    let mut ids = client.eventual_ids("next|order|1");
    assert_eq!(answers(&cluster), 1);
    ids.extend(client.ids("next|order|199"));
    until("the second range is prefetched", || answers(&cluster) == 2);

    let setups: Vec<_> = cluster.nodes.drain(..).map(Node::crash).collect();
    ids.extend(client.eventual_ids("batch|order|1000"));
    ids.extend(client.ids("next|order|700"));
    let failure = client.fails("batch|order|101", "store_unavailable", "no node");
    for gateway in &cluster.gateways {
        assert!(failure.detail.contains(&gateway.url()), "{failure:?}");
    }
    ids.extend(client.ids("batch|order|100"));
    assert_rising(&ids);

    let node = setups.into_iter().next().unwrap().start();
    until("it refills with no caller waiting", || {
        answers(&cluster) > 2
    });
    ids.extend(client.eventual_ids("batch|order|1000"));
    ids.extend(node.get("/segment/order?count=1000").ids());
    assert_distinct(&ids);
}

pub fn a_call_moves_on_from_a_failing_proxy_and_stays_with_the_next_node(language: Language) {
    let cluster = Cluster::new(2);
    let elsewhere = Gateway::to(&cluster.nodes[0]);
    let redirect = format!("location: {}/segment/order?count=1\r\n", elsewhere.url());
    let outage = r#"{"status":503,"code":"store_unavailable","detail":"the store is down"}"#;
    let newer_token = r#"{"status":401,"code":"unauthorized","detail":"the token is wrong"}"#;
    let mut client = Driver::start(language);
    let (mut ids, mut numbers) = (Vec::new(), Vec::new());
    for fault in [
        Fault::Dead,
        Fault::status(502, "", PAGE),
        Fault::status(504, "", ""),
        Fault::status(404, "", PAGE),
        Fault::status(403, "", r#"{"message":"blocked","code":7}"#),
        Fault::status(200, "", PAGE),
        Fault::status(302, &redirect, ""),
        Fault::status(307, &redirect, ""),
        Fault::status(503, "retry-after: 60\r\n", outage),
        Fault::status(503, "retry-after: Wed, 21 Oct 2099 07:28:00 GMT\r\n", PAGE),
        Fault::status(401, "www-authenticate: Bearer\r\n", newer_token),
        Fault::Answers("SSH-2.0-OpenSSH\r\n\r\n".into()),
        Fault::LosesAnswer,
        Fault::CutsAnswer { tells_length: true },
        Fault::CutsAnswer {
            tells_length: false,
        },
    ] {
        for command in ["next|order|1", "snowflake|", "text|receipt"] {
            client.open(cluster.settings()).unwrap();
            let failing = cluster.in_use(&mut client);
            cluster.gateways[failing].set(fault.clone());
            let texts = client
                .call(command)
                .unwrap_or_else(|error| panic!("{fault:?}: {error:?}"));
            match command {
                "text|receipt" => numbers.extend(texts),
                _ => ids.extend(texts.iter().map(|id| id.parse::<i64>().unwrap())),
            }
            if command == "snowflake|" {
                assert!(
                    (twitter(ids[ids.len() - 1]).0 - now_ms()).abs() < 600_000,
                    "{fault:?}"
                );
            }
            cluster.gateways[failing].set(Fault::None);
            assert_ne!(cluster.in_use(&mut client), failing, "{fault:?}");
        }
    }
    assert_distinct(&ids);
    assert!(
        numbers
            .iter()
            .all(|number| number.starts_with('单') && number.len() == 8),
        "{numbers:?}"
    );
    assert_eq!(elsewhere.accepted_connections(), 0);
}

pub fn a_call_moves_on_from_a_node_that_is_frozen_or_drips(language: Language) {
    let cluster = Cluster::new(2);
    let mut client = Driver::opened(
        language,
        Settings {
            node_timeout_ms: 400,
            ..cluster.settings()
        },
    );
    let mut ids = Vec::new();
    for start in [DRIPPING_HEAD, DRIPPING_BODY] {
        let dripping = &cluster.gateways[cluster.in_use(&mut client)];
        dripping.set(Fault::Drips(start));
        ids.extend(client.ids("text|order"));
        until("it hangs up", || !dripping.is_dripping());
        dripping.set(Fault::None);
    }
    cluster.nodes[cluster.in_use(&mut client)]
        .process
        .signal(Signal::STOP);
    ids.extend(client.ids("next|order|5000"));
    assert_distinct(&ids);
}

pub fn calls_get_past_more_frozen_nodes_than_one_timeout_covers(language: Language) {
    let cluster = Cluster::new(3);
    let mut client = Driver::opened(
        language,
        Settings {
            timeout_ms: 500,
            ..cluster.settings()
        },
    );
    let first = cluster.in_use(&mut client);
    for frozen in [first, (first + 1) % 3] {
        cluster.gateways[frozen].set(Fault::Frozen);
    }
    assert_eq!(cluster.in_use(&mut client), (first + 2) % 3);
}

pub fn a_call_ends_at_its_deadline(language: Language) {
    let cluster = Cluster::new(1);
    let timeout = Duration::from_millis(300);
    let settings = Settings {
        timeout_ms: 300,
        node_timeout_ms: 600_000,
        ..cluster.settings()
    };
    let mut client = Driver::opened(language, settings);
    for fault in [
        Fault::status(502, "", PAGE),
        Fault::Drips(DRIPPING_BODY),
        Fault::Frozen,
    ] {
        cluster.gateways[0].set(fault);
        for command in ["next|order|1", "number|invoice|acme||"] {
            let began = Instant::now();
            client.fails(command, "store_unavailable", &cluster.gateways[0].url());
            assert!((timeout..Duration::from_secs(60)).contains(&began.elapsed()));
        }
    }
    // It pauses between its rounds.
    assert!(cluster.gateways[0].requests().len() < 100);
}

pub fn a_node_is_not_asked_again_before_its_retry_after(language: Language) {
    let cluster = Cluster::new(1);
    let (gateway, mut client) = (
        &cluster.gateways[0],
        Driver::opened(language, cluster.settings()),
    );
    for (status, command) in [(503, "snowflake|"), (429, "next|order|1")] {
        let before = gateway.requests().len();
        gateway.once(Fault::status(status, "retry-after: 1\r\n", PAGE));
        client.ids(command);
        let requests = gateway.requests();
        assert!(requests[before + 1].at - requests[before].at >= Duration::from_secs(1));
    }
}

pub fn a_quota_fails_a_call_at_once_and_says_how_long_to_wait(language: Language) {
    let database = Database::sqlite();
    let node = node(&database)
        .token("shop", "role = 'issue', ids_per_minute = 10")
        .start();
    let gateway = Gateway::to(&node);
    let settings = Settings {
        token: "shop-secret",
        timeout_ms: 20_000,
        ..Settings::of([gateway.url()])
    };
    let mut client = Driver::opened(language, settings);
    assert_eq!(client.ids("next|order|10"), Vec::from_iter(1..=10));
    for command in [
        "next|order|1",
        "next|order|1",
        "batch|order|2",
        "snowflake|",
    ] {
        let wait = client.fails(command, "quota", "shop").retry_after;
        assert!((20..=60).contains(&wait.as_secs()), "{wait:?}");
    }
    assert_eq!(gateway.requests().len(), 3, "{:?}", gateway.requests());
}

pub fn a_lost_number_is_asked_for_again_under_the_same_key(language: Language) {
    let cluster = Cluster::new(2);
    let mut client = Driver::opened(language, cluster.settings());
    let mut numbers = Vec::new();
    for fault in [
        Fault::LosesAnswer,
        Fault::CutsAnswer {
            tells_length: false,
        },
    ] {
        let losing = &cluster.gateways[cluster.in_use(&mut client)];
        losing.set(fault);
        numbers.extend(client.texts("number|invoice|acme||"));
        losing.set(Fault::None);
        let keys = cluster
            .gateways
            .iter()
            .map(|it| it.requests().pop().unwrap().idempotency_key);
        let keys: Vec<_> = keys.collect();
        assert!(keys[0].is_some() && keys[0] == keys[1], "{keys:?}");
    }
    numbers.extend(client.texts("number|invoice|acme||"));
    assert_eq!(numbers, ["I-acme-0001", "I-acme-0002", "I-acme-0003"]);
}

pub fn an_answer_that_no_node_would_give_yields_no_id(language: Language) {
    let cluster = Cluster::new(1);
    let (gateway, mut client) = (&cluster.gateways[0], Driver::start(language));
    for body in [
        "",
        "[]",
        r#"{"start":"0","count":1,"stride":1}"#,
        r#"{"start":"-5","count":1,"stride":1}"#,
        r#"{"start":"5","count":0,"stride":1}"#,
        r#"{"start":"5","count":2,"stride":0}"#,
        r#"{"start":"5","count":2}"#,
        r#"{"start":"5","count":2,"stride":1"#,
        r#"{"start":"5","count":1001,"stride":1}"#,
        r#"{"start":"9223372036854775807","count":2,"stride":1}"#,
    ] {
        client.open(cluster.settings()).unwrap();
        gateway.once(Fault::status(200, "", body));
        assert_eq!(client.ids("next|order|1")[0] % 1_000, 1, "{body}");
    }
    for body in [
        "",
        "7",
        "0\n",
        "-7\n",
        "7\n8\n",
        "9223372036854775808\n",
        "ok\n",
    ] {
        gateway.once(Fault::status(200, "", body));
        assert!(
            (twitter(client.ids("snowflake|")[0]).0 - now_ms()).abs() < 600_000,
            "{body}"
        );
    }
    client.open(cluster.settings()).unwrap();
    let of_a_later_release = r#"{ "start": "11", "count": 3, "stride": 2, "later": "field" }"#;
    gateway.once(Fault::status(200, "", of_a_later_release));
    assert_eq!(client.ids("batch|order|3"), [11, 13, 15]);
}

pub fn an_answer_to_another_request_yields_no_id(language: Language) {
    let cluster = Cluster::new(1);
    let (gateway, mut client) = (&cluster.gateways[0], Driver::start(language));
    for command in [
        "next|order|1",
        "snowflake|",
        "text|receipt",
        "number|invoice|acme||",
    ] {
        for faults in [
            [Fault::None, Fault::Replays],
            [Fault::Caches, Fault::Caches],
        ] {
            let [first, second] = faults.map(|fault| {
                client.open(cluster.settings()).unwrap();
                gateway.once(fault);
                client.texts(command)
            });
            assert_ne!(first, second);
        }
    }

    // A proxy that has answered one request twice is one answer behind from then on.
    let mut numbers = client.texts("number|invoice|behind||");
    gateway.once(Fault::Prefixes(
        "HTTP/1.1 502 Fault\r\ncontent-length: 0\r\n\r\n",
    ));
    for _ in 0..3 {
        numbers.extend(client.texts("number|invoice|behind||"));
    }
    assert_eq!(numbers, [1, 2, 3, 4].map(|n| format!("I-behind-000{n}")));
}

pub fn an_interim_answer_is_not_taken_for_the_last(language: Language) {
    let cluster = Cluster::new(1);
    let gateway = &cluster.gateways[0];
    let mut client = Driver::opened(language, cluster.settings());
    let mut numbers = Vec::new();
    for interim in [
        "HTTP/1.1 100 Continue\r\n\r\n",
        "HTTP/1.1 102 Processing\r\n\r\nHTTP/1.1 102 Processing\r\n\r\n",
        "HTTP/1.1 103 Early Hints\r\nlink: </a.css>; rel=preload\r\n\r\n",
        HINTS_WITH_LENGTH,
    ] {
        // An older JDK cannot read past one, and asks again.
        match language {
            Language::Java => gateway.once(Fault::Prefixes(interim)),
            _ => gateway.set(Fault::Interim(interim)),
        }
        for _ in 0..2 {
            numbers.extend(client.texts("number|invoice|acme||"));
        }
    }
    let expected: Vec<_> = (1..=8).map(|n| format!("I-acme-000{n}")).collect();
    assert_eq!(numbers, expected);

    // Without an echo, a call may fail, but must not give the number before. Every answer is late,
    // since the JDK drops a kept connection on which one is already waiting.
    let settings = Settings {
        timeout_ms: 1_000,
        ..cluster.settings()
    };
    client.open(settings).unwrap();
    gateway.set(Fault::Interim(""));
    gateway.once(Fault::Interim(HINTS_WITH_LENGTH));
    for _ in 0..3 {
        numbers.extend(client.call("number|invoice|acme||").unwrap_or_default());
    }
    assert!(numbers.is_sorted_by(|a, b| a < b), "{numbers:?}");
}
