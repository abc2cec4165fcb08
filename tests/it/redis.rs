//! The commands of the Redis protocol.

use crate::exact::PLAIN;
use crate::lanes;
use crate::support::redis::{RedisNode, frame};
use crate::support::*;

fn with_every_mode(setup: Setup) -> Setup {
    let setup = setup
        .tag("order", "max_count = 500")
        .tag("event", "mode = 'snowflake'");
    let setup = setup
        .tag("inbox", "mode = 'sequence'")
        .tag("bill", "format = 'B-{id}'");
    setup
        .tag("count", PLAIN)
        .tag("invoice", &format!("{PLAIN}, format = '{{key}}/{{id}}'"))
}

#[test]
fn each_mode_gives_its_ids_from_the_same_counters_as_over_http() {
    let database = Database::sqlite();
    let node = RedisNode::start(with_every_mode(database.node()));
    let mut redis = node.connect();
    redis.expect(&[
        ("INCR order", ":1"),
        ("incrby order 1", ":2"),
        ("INCRBY order 10", ":12"),
    ]);
    assert_eq!(node.id("/segment/order"), 13);
    redis.expect(&[
        ("IDMINT.NEXT order", "'14'"),
        ("idmint.next order count 2", "['15' '16']"),
        ("IDMINT.NEXT bill COUNT 1", "['B-1']"),
        ("HINCRBY inbox ann 1", ":1"),
        ("HINCRBY inbox ann 5", ":6"),
        ("IDMINT.NEXT inbox COUNT 2 KEY ann", "['7' '8']"),
        ("INCRBY inbox 3", ":3"),
        ("HINCRBY count 北京 4", ":4"),
        ("INCR count", ":1"),
        ("IDMINT.NEXT invoice KEY a IDEMPOTENCY-KEY r1", "'a/1'"),
        ("IDMINT.NEXT invoice KEY a IDEMPOTENCY-KEY \"r1\"", "'a/1'"),
        (
            "IDMINT.NEXT invoice KEY b IDEMPOTENCY-KEY r1",
            "-ERR idempotency_conflict",
        ),
    ]);
    assert_rising(&[
        redis.integer("INCR event"),
        node.id("/snowflake/event"),
        redis.integer("INCRBY event 1"),
    ]);
    assert_eq!(node.metric(r#"ids_issued_total{tag="order"}"#), Some(16.0));
}

#[test]
fn no_command_lowers_a_counter_makes_a_tag_or_claims_what_it_did_not_do() {
    let database = Database::sqlite();
    let node = RedisNode::start(with_every_mode(database.node()));
    let mut redis = node.connect();
    for command in [
        "SET order 0",
        "SET order 0 NX",
        "SETNX new 0",
        "GET order",
        "DEL order",
        "DECR order",
        "DECRBY order -1",
        "EXPIRE order 9",
        "EXISTS order",
        "FLUSHALL",
        "WATCH order",
        "INCRBYFLOAT order 1",
        "HSET inbox ann 0",
        "HGET inbox ann",
        "EVAL x 0",
        "CONFIG SET a b",
        "CLIENT TRACKING ON",
        "INCRBY order 0",
        "INCRBY order -1",
        "INCRBY order 1.5",
        "INCRBY order 501",
        "INCRBY order 18446744073709551615",
        "HINCRBY inbox ann -1",
        "HINCRBY inbox ann 18446744073709551615",
        "HINCRBY count ann 18446744073709551615",
        "HINCRBY inbox  1",
        "INCR",
        "INCR order 2",
        "SELECT 1",
        "EXEC",
        "IDMINT.NEXT order COUNT",
        "IDMINT.NEXT order COUNT 1 COUNT 2",
        "IDMINT.NEXT order COUNT 99999999999",
        "IDMINT.NEXT order DATE 2026-12-01",
    ] {
        redis.expect(&[(command, "-ERR bad_request ")]);
    }
    for command in [
        "INCRBY event 2",
        "INCR bill",
        "INCRBY bill 2",
        "HINCRBY order a 1",
        "HINCRBY invoice a 1",
    ] {
        redis.expect(&[(command, "-ERR wrong_mode ")]);
    }
    redis.expect(&[
        ("INCR new", "-ERR unknown_tag "),
        ("INCR a\r\n:7", "-ERR unknown_tag "),
        ("INCR order", ":1"),
        ("IDMINT.NEXT bill", "'B-1'"),
        ("IDMINT.NEXT invoice KEY a", "'a/1'"),
    ]);
    assert_eq!(node.metric(r#"errors_total{code="wrong_mode"}"#), Some(5.0));
    node.get("/segment/new").expect(404);
}

#[test]
fn a_block_is_all_the_callers_although_two_nodes_segments_alternate() {
    let database = Database::sqlite();
    let nodes = [(); 2]
        .map(|()| RedisNode::start(database.node().tag("order", "step = 10, max_step = 10")));
    let take = |node: &RedisNode, seed| {
        let (mut redis, mut random) = (node.connect(), fastrand::Rng::with_seed(seed));
        let mut block = |_| {
            let count = random.i64(1..25);
            let last = redis.integer(&format!("INCRBY order {count}"));
            last - count + 1..=last
        };
        let ids: Vec<_> = (0..80).flat_map(&mut block).collect();
        assert_rising(&ids);
        ids
    };
    let ids: Vec<_> = std::thread::scope(|scope| {
        let callers = nodes.iter().chain(&nodes).zip(0..);
        let callers: Vec<_> = callers
            .map(|(node, seed)| scope.spawn(move || take(node, seed)))
            .collect();
        callers
            .into_iter()
            .flat_map(|caller| caller.join().unwrap())
            .collect()
    });
    assert_distinct(&ids);

    nodes[0].register(json!({"name": "small", "limit": 10, "step": 4}));
    let mut redis = nodes[0].connect();
    redis.expect(&[
        ("INCRBY small 7", ":7"),
        ("INCRBY small 4", "-ERR exhausted"),
        ("INCRBY small 3", ":10"),
    ]);
}

#[test]
fn with_lanes_no_block_is_given() {
    let (odd, even) = (Database::sqlite(), Database::sqlite());
    let setup = lanes::node(&lanes::settings(&[(&odd, 1), (&even, 0)]));
    setup.run("migrate").out();
    let node = RedisNode::start(setup.tag("order", ""));
    node.connect().expect(&[
        ("INCRBY order 2", "-ERR wrong_mode"),
        ("INCRBY order 1", ":1"),
        ("IDMINT.NEXT order COUNT 2", "['3' '5']"),
    ]);
}

#[test]
fn a_key_rises_whichever_node_is_asked_and_its_forward_carries_the_token() {
    let database = Database::sqlite();
    let setup = || {
        database
            .node()
            .tag("inbox", "mode = 'sequence', sections = 1")
            .token("shop", "role = 'issue'")
    };
    let nodes = [(); 2].map(|()| RedisNode::start(setup()));
    let mut connections = nodes.each_ref().map(RedisNode::connect);
    let mut values = Vec::new();
    for turn in 0..12 {
        let redis = &mut connections[turn % 2];
        redis.expect(&[("AUTH shop-secret", "+OK")]);
        let count = turn as i64 % 3 + 1;
        let last = redis.integer(&format!("HINCRBY inbox ann {count}"));
        values.extend(last - count + 1..=last);
    }
    assert_rising(&values);
}

#[test]
fn handshakes_are_answered_in_both_versions() {
    let database = Database::sqlite();
    let node = RedisNode::start(database.node());
    let mut redis = node.connect();
    assert!(
        redis
            .ask("HELLO")
            .starts_with("['server' 'redis' 'version' '7.2.0' 'proto' :2 'id' :")
    );
    redis.expect(&[
        ("CLIENT GETNAME", "$-1"),
        ("HELLO 4", "-NOPROTO "),
        ("PING", "+PONG"),
        ("ping hi", "'hi'"),
        ("SELECT 0", "+OK"),
    ]);
    let hello = redis.ask("hello 3 auth default any setname shop");
    assert!(
        hello.starts_with("{'server' 'redis'") && hello.ends_with("'role' 'master' 'modules' []}"),
        "{hello}"
    );
    assert!(redis.ask("INFO server").contains("\r\nloading:0\r\n"));
    redis.write("\r\n  client \tgetname\n");
    assert_eq!(redis.reply(), "'shop'");
    redis.write(frame("QUIT") + &frame("PING"));
    assert_eq!([redis.reply(), redis.reply()], ["+OK", ""]);
}

#[test]
fn nothing_of_a_multi_is_done_before_its_exec_or_if_a_command_is_refused() {
    let database = Database::sqlite();
    let node = RedisNode::start(database.node().tag("order", ""));
    let (queued, ok) = ("+QUEUED", "+OK");
    let mut redis = node.connect();
    redis.expect(&[("MULTI", ok), ("INCR order", queued), ("DISCARD", ok)]);
    redis.expect(&[
        ("MULTI", ok),
        ("INCR order", queued),
        ("EXPIRE order 9", "-ERR bad_request"),
        ("EXEC", "-EXECABORT "),
    ]);
    redis.expect(&[
        ("MULTI", ok),
        ("INCR order", queued),
        ("MULTI", "-ERR"),
        ("PING", queued),
        ("INCR new", queued),
        ("INCRBY order 2", queued),
    ]);
    assert_eq!(node.id("/segment/order"), 1);
    let replies = redis.ask("EXEC");
    assert!(
        replies.starts_with("[:2 +PONG -ERR unknown_tag ") && replies.ends_with(" :4]"),
        "{replies}"
    );
    redis.expect(&[("MULTI", ok), ("EXEC", "[]")]);
}

#[test]
fn tokens_have_their_roles_tags_and_quotas_and_one_that_is_revoked_stops_working() {
    let database = Database::sqlite();
    let setup = database
        .node()
        .tag("pay.order", "")
        .tag("hr.order", "")
        .tag("hr.inbox", "mode = 'sequence'")
        .token("reader", "role = 'read'");
    let entry = "[[tokens]]\nname = 'pay'\nsecret = 's3'\nrole = 'issue'\ntags = 'pay.*'\nids_per_minute = 10";
    setup.write("tokens.toml", entry);
    let node = RedisNode::start(setup.set("tokens_file", "tokens.toml"));
    let mut redis = node.connect();
    for command in [
        "INCR pay.order",
        "PING",
        "INFO",
        "HELLO 3",
        "MULTI",
        "IDMINT.NEXT missing",
    ] {
        redis.expect(&[(command, "-NOAUTH unauthorized ")]);
    }
    redis.expect(&[
        ("AUTH guess", "-WRONGPASS unauthorized "),
        (
            "HELLO 3 AUTH default reader-secret",
            "-WRONGPASS forbidden ",
        ),
        ("INCR pay.order", "-NOAUTH "),
        ("AUTH anyone s3", "+OK"),
        ("AUTH guess", "-WRONGPASS "),
        ("INCR hr.order", "-ERR forbidden "),
        ("INCR hr.missing", "-ERR forbidden "),
        ("HINCRBY hr.inbox a 1", "-ERR forbidden "),
        ("INCRBY pay.order 8", ":8"),
        ("INCRBY pay.order 3", "-ERR quota "),
        ("INCR pay.order", ":9"),
    ]);
    assert_eq!(node.with_token("s3").id("/segment/pay.order"), 10);
    redis.expect(&[("INCR pay.order", "-ERR quota ")]);
    assert_eq!(
        node.metric(r#"token_refusals_total{token="pay",code="quota"}"#),
        Some(2.0)
    );
    assert!(!node.until_logged("refused a request").contains("guess"));

    node.setup().write("tokens.toml", "# revoked");
    until("the token is refused", || {
        redis.ask("INCR pay.order").starts_with("-NOAUTH")
    });
}
