//! Sequences, on one node and across several.

use std::collections::HashMap;

use idmint::client::Client;
use serde_json::Value;

use crate::support::*;

fn inbox(setup: Setup, fields: &str) -> Setup {
    // A busy machine must not end a lease. Tests of leases set their own.
    setup
        .set("lease", "60s")
        .tag("inbox", &format!("mode = 'sequence', {fields}"))
}

fn owned(node: &Node) -> i64 {
    node.admin_get("/status")["sequences"]["tags"][0]["owned"]
        .as_i64()
        .unwrap_or(0)
}

/// Waits until the nodes share the 64 sections evenly and agree on who has which.
fn settled(nodes: &[&Node]) -> Vec<Value> {
    eventually("the sections are spread", || {
        let shares: Vec<_> = nodes.iter().map(|node| owned(node)).collect();
        let even = shares
            .iter()
            .all(|share| (share - 64 / nodes.len() as i64).abs() <= 1);
        let tables: Vec<_> = nodes
            .iter()
            .map(|node| node.get("/routes/inbox").json())
            .collect();
        let agreed = tables.iter().all(|table| *table == tables[0]);
        let owners = tables[0]["owners"].as_array().unwrap().clone();
        let as_routed = |(node, &share): (&&Node, &i64)| {
            owners.iter().filter(|&o| *o == node.url).count() as i64 == share
        };
        let whole = shares.iter().sum::<i64>() == 64 && nodes.iter().zip(&shares).all(as_routed);
        (even && agreed && whole).then_some(owners)
    })
}

/// The path of a key that `node` owns.
fn key_of(node: &Node, owners: &[Value]) -> String {
    let mut keys = (0..).map(|n| format!("key{n}"));
    let key = keys.find(|key| owners[crc32fast::hash(key.as_bytes()) as usize % 64] == node.url);
    format!("/sequence/inbox/{}", key.unwrap())
}

#[test]
fn on_one_node_each_key_counts_up_by_one_and_goes_on_higher_after_a_restart() {
    let database = Database::sqlite();
    let node = inbox(database.node(), "").tag("order", "").start();
    assert_eq!([(); 3].map(|()| node.id("/sequence/inbox/ann")), [1, 2, 3]);
    assert_eq!(node.get("/sequence/inbox/ann?count=3").ids(), [4, 5, 6]);
    assert_eq!(
        (
            node.id("/sequence/inbox/Ann"),
            node.id("/sequence/inbox/%61nn")
        ),
        (1, 7)
    );
    assert_eq!(
        [
            node.id("/sequence/inbox/a/b"),
            node.id("/sequence/inbox/a%2Fb")
        ],
        [1, 2]
    );
    assert_eq!(
        [node.id("/segment/inbox"), node.id("/segment/inbox")],
        [1, 2]
    );
    assert!(
        node.get("/sequence/inbox/big?count=100000")
            .ids()
            .into_iter()
            .eq(1..=100_000)
    );

    let post = |body: Value| node.send("POST", "/sequence/inbox", &[], body.to_string().as_bytes());
    assert_eq!(
        post(json!({"keys": ["ann", "用户", 42, "42"]})).body,
        r#"{"ids":["8","1","1","2"]}"#
    );
    for keys in [
        json!([]),
        json!(vec!["a"; 1_001]),
        json!([""]),
        json!([1.5]),
        json!("ann"),
    ] {
        post(json!({"keys": keys})).problem(400, "bad_request", "key");
    }
    node.get(&format!("/sequence/inbox/{}", "k".repeat(257)))
        .problem(400, "bad_request", "256 bytes");
    node.get("/sequence/inbox")
        .problem(400, "bad_request", "POST");
    node.get("/sequence/order/ann")
        .problem(409, "wrong_mode", "not a sequence tag");
    node.get("/range/inbox?count=1")
        .problem(409, "wrong_mode", "sequence tag");
    node.send("HEAD", "/sequence/inbox/ann", &[], b"")
        .expect(405);
    assert_eq!(node.id("/sequence/inbox/ann"), 9);

    let next = idmint()
        .args(["next", "inbox", "--database", &database.url()])
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&next.stderr).contains("wrong_mode"));
    let embedded = idmint::Mint::open_blocking(idmint::Config::new(&database.url())).unwrap();
    assert_eq!(
        embedded
            .handle("inbox")
            .next_blocking()
            .unwrap_err()
            .kind()
            .code(),
        "wrong_mode"
    );
    assert!(node.stop().start().id("/sequence/inbox/ann") > 9);
}

#[test]
fn advance_limit_and_retirement_apply_to_every_key() {
    let database = Database::shared();
    let node = database.node().set("lease", "60s").start();
    let tag = json!({"name": "inbox", "mode": "sequence", "sections": 2, "step": 10, "start": 5});
    assert_eq!(node.register(tag)["sections"], 2);
    assert_eq!(node.id("/sequence/inbox/ann"), 5);
    node.admin("POST", "/tags/inbox/advance", json!({"to": 700}))
        .expect(200);
    assert_eq!(
        ["ann", "bob", "ann"].map(|key| node.id(&format!("/sequence/inbox/{key}"))),
        [700, 700, 701]
    );

    node.admin("PATCH", "/tags/inbox", json!({"sections": 3}))
        .problem(400, "bad_request", "sections");
    node.admin("PATCH", "/tags/inbox", json!({"limit": 702}))
        .expect(200);
    node.get("/sequence/inbox/ann?count=2")
        .problem(409, "exhausted", "702");
    assert_eq!(node.id("/sequence/inbox/ann"), 702);
    node.retire("inbox");
    node.get("/sequence/inbox/ann")
        .problem(410, "tag_retired", "inbox");
    node.register(json!({"name": "inbox", "limit": null}));
    assert!(node.id("/sequence/inbox/ann") > 702);
}

#[test]
fn evicted_keys_still_rise_and_memory_stays_bounded() {
    let database = Database::sqlite();
    let node = inbox(database.node(), "sections = 4, step = 3")
        .set("max_keys", "100")
        .start();
    let mut last = HashMap::new();
    for round in 0..12 {
        let keys: Vec<_> = (0..400)
            .map(|n| format!("user{}", (n * (round + 1)) % 700))
            .collect();
        let answer = node.send(
            "POST",
            "/sequence/inbox",
            &[],
            json!({"keys": keys}).to_string().as_bytes(),
        );
        for (key, value) in keys
            .into_iter()
            .zip(answer.expect(200).json()["ids"].as_array().unwrap())
        {
            let value: i64 = value.as_str().unwrap().parse().unwrap();
            assert!(last.insert(key, value) < Some(value));
        }
        assert!(
            node.admin_get("/status")["sequences"]["keys"]
                .as_i64()
                .unwrap()
                <= 100
        );
    }
}

#[test]
fn sections_spread_evenly_move_little_and_any_node_answers_any_key() {
    let database = Database::shared();
    let start = || inbox(database.node(), "").start();
    let (a, b) = (start(), start());
    let before = settled(&[&a, &b]);
    let c = start();
    let after = settled(&[&a, &b, &c]);
    assert!(
        before
            .iter()
            .zip(&after)
            .all(|(from, to)| from == to || *to == c.url)
    );

    let key = key_of(&c, &after);
    let answers = [&a, &b, &c, &a].map(|node| node.get(&key));
    let first = answers[0].ids()[0];
    assert!(answers.iter().flat_map(Answer::ids).eq(first..first + 4));
    for answer in &answers {
        assert_eq!(answer.header("idmint-owner"), Some(&*c.url));
    }
    assert_eq!(
        b.get(&format!("{key}?count=2")).ids(),
        [first + 4, first + 5]
    );
    // A node may not have read the last claim yet.
    for node in [&a, &b, &c] {
        until("answers carry the table's version", || {
            let version = a.get("/routes/inbox").json()["version"].to_string();
            node.get(&key).header("idmint-routes") == Some(&*version)
        });
    }
    let keyless = [&a, &b, &c].map(|node| node.id("/segment/inbox"));
    assert_eq!(keyless, [keyless[0], keyless[0] + 1, keyless[0] + 2]);

    let keys: Vec<_> = (0..1_000)
        .map(|n| format!("../用户 ?{}", n % 500))
        .collect();
    let post = |node: &Node| {
        let answer = node.send(
            "POST",
            "/sequence/inbox",
            &[],
            json!({"keys": keys}).to_string().as_bytes(),
        );
        let values = answer.expect(200).json()["ids"].as_array().unwrap().clone();
        values
            .iter()
            .map(|value| value.as_str().unwrap().parse().unwrap())
            .collect::<Vec<i64>>()
    };
    let values = [post(&a), post(&b)].concat();
    assert!((500..2_000).all(|at| values[at] == values[at - 500] + 1));

    // From C to another and back.
    let setup = c.stop();
    assert!(
        after.iter().zip(settled(&[&a, &b])).all(
            |(from, to)| *from == to || from.as_str().unwrap().ends_with(&setup.port.address())
        )
    );
    let between = a.id(&key);
    let c = setup.start();
    drop((a.stop(), b.stop()));
    assert_rising(&[first + 5, between, c.id(&key)]);
}

/// A node that needs no token, one that needs `secret`, and who owns each section.
fn open_and_guarded() -> (Node, Node, Vec<Value>) {
    let database = Database::shared();
    let a = inbox(database.node(), "").start();
    let b = inbox(database.node(), "")
        .set("api_token", "secret")
        .start();
    until("both have sections", || owned(&a) == 32 && owned(&b) == 32);
    let owners = eventually("the routes are current", || {
        let owners = a.get("/routes/inbox").json()["owners"]
            .as_array()
            .unwrap()
            .clone();
        (owners.iter().filter(|&url| *url == b.url).count() == 32).then_some(owners)
    });
    (a, b, owners)
}

#[test]
fn a_forward_keeps_the_callers_token_and_is_never_passed_on() {
    let (a, b, owners) = open_and_guarded();
    let key = key_of(&b, &owners);
    a.get(&key).problem(401, "unauthorized", "api_token");
    let token = ("authorization", "Bearer secret");
    a.send("GET", &key, &[token], b"").expect(200);

    let store_id = a.admin_get("/status")["store"]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    a.send("GET", &key, &[token, ("idmint-forwarded", &store_id)], b"")
        .problem(503, "no_owner", "moved");
    b.send("GET", &key, &[token, ("idmint-forwarded", "other")], b"")
        .problem(503, "no_owner", "another store");
}

#[test]
fn forwards_that_travel_together_each_get_their_own_keys_value_under_their_own_token() {
    use std::io::{Read, Write};
    let (a, b, owners) = open_and_guarded();
    let keys = (0..).map(|n| format!("key{n}"));
    let keys = keys.filter(|key| owners[crc32fast::hash(key.as_bytes()) as usize % 64] == b.url);
    let token = [("authorization", "Bearer secret")];
    let advance = |(n, key)| {
        let path = format!("/sequence/inbox/{key}");
        let last = b
            .send("GET", &format!("{path}?count={}", n + 1), &token, b"")
            .ids()[n];
        (path, last, if n % 5 == 0 { "wrong" } else { "secret" })
    };
    let calls: Vec<_> = keys.take(40).enumerate().map(advance).collect();

    // So that they all arrive in one turn of its event loop.
    a.process.signal(Signal::STOP);
    let streams: Vec<_> = calls
        .iter()
        .map(|(path, _, token)| {
            let mut stream = std::net::TcpStream::connect(a.address()).unwrap();
            write!(
                stream,
                "GET {path} HTTP/1.1\r\nauthorization: Bearer {token}\r\nconnection: close\r\n\r\n"
            )
            .unwrap();
            stream
        })
        .collect();
    a.process.signal(Signal::CONT);
    for ((_, last, token), mut stream) in calls.iter().zip(streams) {
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        match *token {
            "wrong" => assert!(answer.starts_with("HTTP/1.1 401"), "{answer}"),
            _ => assert!(
                answer.ends_with(&format!("\r\n\r\n{}", last + 1)),
                "{answer}"
            ),
        }
    }
}

#[test]
fn a_route_to_a_dead_or_frozen_owner_ends_in_an_error_by_the_deadline() {
    let database = Database::shared();
    let start = || {
        inbox(database.node(), "")
            .set("lease", "10m")
            .set("request_timeout", "500ms")
            .start()
    };
    let (a, b) = (start(), start());
    let key = key_of(&b, &settled(&[&a, &b]));
    b.process.signal(Signal::STOP);
    a.get(&key).problem(503, "no_owner", &b.url);
    let setup = b.crash();
    a.get(&key).problem(503, "no_owner", &setup.port.address());
}

#[test]
fn a_paused_owner_issues_nothing_after_its_lease_and_its_stop_lowers_no_ceiling() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    let a = inbox(setup, "")
        .set("lease", "2s")
        .set("request_timeout", "1s")
        .start();
    let mut values = vec![a.eventual_id("/sequence/inbox/ann")];
    a.process.signal(Signal::STOP);
    let b = inbox(database.node(), "").start();
    until("B has every section", || owned(&b) == 64);
    values.push(b.id("/sequence/inbox/ann"));

    // Without its store, only its own clock can tell A that the section is gone.
    proxy.silence();
    a.process.signal(Signal::CONT);
    let answer = a.get("/sequence/inbox/ann");
    values.extend((answer.status == 200).then(|| answer.ids()[0]));
    let ceilings = || database.number("SELECT SUM(ceiling) FROM idmint_section WHERE tag <> ''");
    let before = ceilings();
    proxy.heal();
    a.stop();
    values.push(b.id("/sequence/inbox/ann"));
    assert_rising(&values);
    assert!(ceilings() >= before);
}

#[test]
fn values_rise_strictly_while_owners_are_killed_paused_and_cut_off() {
    let database = Database::shared();
    let (mut nodes, mut proxies) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        let (setup, proxy) = database.proxied_node();
        let setup = inbox(setup, "sections = 12, step = 20").set("lease", "1500ms");
        nodes.push(setup.set("request_timeout", "300ms").start());
        proxies.push(proxy);
    }
    let history = History::record(&nodes.iter().map(|node| &**node).collect::<Vec<_>>());
    for round in 0..6 {
        let victim = round % 3;
        until("every node owns some", || {
            nodes.iter().all(|node| owned(node) > 0)
        });
        history.until_every_key_has_more(10);
        let taken_over = |others: &mut dyn Iterator<Item = &Node>| {
            let others: Vec<_> = others.collect();
            until("the others take over", || {
                others.iter().map(|node| owned(node)).sum::<i64>() == 12
            });
            history.until_every_key_has_more(10);
        };
        let others = || {
            nodes
                .iter()
                .enumerate()
                .filter(|(n, _)| *n != victim)
                .map(|(_, node)| node)
        };
        match round / 2 {
            0 => {
                proxies[victim].silence();
                taken_over(&mut others());
                proxies[victim].heal();
            }
            1 => {
                nodes[victim].process.signal(Signal::STOP);
                taken_over(&mut others());
                nodes[victim].process.signal(Signal::CONT);
            }
            _ => {
                let setup = nodes.remove(victim).crash();
                taken_over(&mut nodes.iter());
                nodes.insert(victim, setup.start());
            }
        }
    }
    history.until_every_key_has_more(10);
    assert!(!history.check().is_empty());
}

#[test]
fn a_rolling_restart_of_the_owners_fails_no_request() {
    let database = Database::shared();
    let start = || inbox(database.node(), "").start();
    let (front, owners) = (start(), [start(), start()]);
    let history = History::record(&[&front]);
    let _restarted = owners.map(|node| {
        until("it owns some", || owned(&node) > 0);
        history.until_every_key_has_more(10);
        node.stop().start()
    });
    history.until_every_key_has_more(10);
    assert_eq!(history.check(), [""; 0]);
}

#[test]
fn in_steady_state_the_store_is_asked_for_nothing_but_leases() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    let node = inbox(setup, "").start();
    settled(&[&node]);
    proxy.silence();
    for key in 0..500 {
        assert_eq!(
            node.get(&format!("/sequence/inbox/{key}?count=2")).ids(),
            [1, 2]
        );
    }
}

#[test]
fn the_client_goes_straight_to_the_owner_and_finds_its_successor() {
    let database = Database::shared();
    let start = || inbox(database.node(), "").start();
    let (front, owner) = (start(), start());
    let path = key_of(&owner, &settled(&[&front, &owner]));
    let key = path.rsplit('/').next().unwrap();
    let door = Proxy::to(front.setup().port.number);
    let client = Client::builder([format!("http://127.0.0.1:{}", door.port())]);
    let patient = std::time::Duration::from_secs(30);
    let client = client
        .timeout(patient)
        .node_timeout(patient)
        .build()
        .unwrap();
    let mut values = Vec::new();
    until("the client goes direct", || {
        let before = door.requests();
        values.extend((0..20).map(|_| client.sequence_blocking("inbox", key).unwrap()));
        door.requests() == before
    });
    owner.stop();
    values.push(client.sequence_blocking("inbox", key).unwrap());
    assert_rising(&values);
    assert_eq!(
        client
            .sequence_blocking("nope", key)
            .unwrap_err()
            .kind()
            .code(),
        "unknown_tag"
    );
}

#[test]
fn a_node_advertises_what_it_is_told() {
    let database = Database::sqlite();
    let node = inbox(database.node(), "")
        .set("advertise", "http://127.0.0.1:9/ids/")
        .start();
    assert_eq!(
        node.get("/sequence/inbox/ann").header("idmint-owner"),
        Some("http://127.0.0.1:9/ids")
    );
    assert!(
        database
            .node()
            .set("advertise", "ids:8080")
            .refusal()
            .contains("advertise must look like")
    );
}
