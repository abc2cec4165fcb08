//! The connections of the Redis protocol: their bounds, TLS, and stopping.

use std::io::Write;
use std::net::Shutdown;
use std::process::Command;

use crate::support::redis::{RedisNode, frame};
use crate::support::*;

#[test]
fn a_long_pipeline_is_answered_although_its_client_reads_only_at_the_end() {
    const COMMANDS: i64 = 600_000;
    let database = Database::sqlite();
    let node = RedisNode::start(database.node().tag("order", ""));
    let mut redis = node.connect();
    redis.write(frame("INCR order").repeat(COMMANDS as usize));
    redis.0.get_ref().shutdown(Shutdown::Write).unwrap();
    assert!((1..=COMMANDS).all(|id| redis.reply() == format!(":{id}")));
    assert_eq!(redis.reply(), "");
}

#[test]
fn what_is_no_request_gets_its_cause_and_ends_the_connection() {
    let database = Database::sqlite();
    let node = RedisNode::start(database.node().tag("order", ""));
    for (bytes, words) in [
        ("*2\r\n$4\r\nINCR\r\n$536870912\r\n", "8 KiB"),
        ("*2147483647\r\n", "32 arguments"),
        ("*1\r\n*1\r\n*1\r\n", "must be a string"),
        (
            "POST / HTTP/1.1\r\nHost: a\r\n\r\nINCR order\r\n",
            "no HTTP",
        ),
        ("\x16\x03\x01", "TLS"),
    ] {
        let mut redis = node.connect();
        redis.write(frame("PING") + bytes);
        let replies = [(); 3].map(|()| redis.reply());
        assert!(
            replies[1].starts_with("-ERR bad_request Protocol error") && replies[1].contains(words),
            "{replies:?}"
        );
        assert_eq!([&replies[0], &replies[2]], ["+PONG", ""]);
    }
    let mut redis = node.connect();
    for byte in frame("INCR order").bytes() {
        redis.write([byte]);
    }
    assert_eq!(redis.reply(), ":1");
}

#[test]
fn stalled_and_greedy_clients_are_cut_and_keep_no_caller_out() {
    let database = Database::sqlite();
    let node = RedisNode::start(
        database
            .node()
            .tag("order", "")
            .set("max_connections", "12"),
    );
    let mut greedy = node.connect();
    greedy.write(frame("IDMINT.NEXT order COUNT 100000").repeat(200));
    let mut queuing = node.connect();
    queuing.expect(&[("MULTI", "+OK")]);
    let echo = format!("ECHO {}", "a".repeat(8_000));
    let refusal = (0..3_000)
        .map(|_| queuing.ask(&echo))
        .find(|reply| reply != "+QUEUED");
    assert!(refusal.unwrap().starts_with("-ERR overloaded"));

    let stall = |_| {
        let mut redis = node.connect();
        let _ = redis.0.get_mut().write_all(b"*2\r\n$4\r\nIN");
        redis
    };
    let stalled: Vec<_> = (0..30).map(stall).collect();
    let id = eventually("a caller is served", || {
        node.connect()
            .ask("INCR order")
            .strip_prefix(':')?
            .parse::<i64>()
            .ok()
    });
    assert!(
        id < 4_000_000,
        "replies that nobody reads have taken {id} IDs"
    );
    node.eventual_id("/segment/order");
    for mut redis in stalled {
        assert_eq!(redis.reply(), "");
    }
}

#[test]
fn a_node_that_stops_fails_ping_and_serves_until_its_delay_has_passed() {
    let database = Database::sqlite();
    let setup = database
        .node()
        .tag("order", "")
        .set("drain_delay", "10m")
        .set("stop_timeout", "10m");
    let mut node = RedisNode::start(setup);
    let mut redis = node.connect();
    node.process.signal(Signal::TERM);
    until("PING fails", || redis.ask("PING").contains("stopping"));
    redis.expect(&[("INCR order", ":1")]);
    node.connect().expect(&[("INCR order", ":2")]);

    // The second signal ends the delay. A client that never rests must not keep the node from stopping.
    node.process.signal(Signal::TERM);
    until("the connection is closed", || {
        redis
            .0
            .get_mut()
            .write_all(frame("INCR order").as_bytes())
            .is_err()
            || redis.reply().is_empty()
    });
    assert!(node.node.process.wait().success());
}

#[test]
fn with_a_certificate_it_speaks_only_tls() {
    let (database, folder, port) = (
        Database::sqlite(),
        tempfile::tempdir().unwrap(),
        Port::new(),
    );
    let files = Certificates::new(folder.path());
    let setup = database
        .node()
        .tag("order", "")
        .set("redis_listen", &port.address());
    let node = setup
        .env("IDMINT_TLS_CERT", &files.certificate)
        .env("IDMINT_TLS_KEY", &files.key)
        .spawn();
    node.until_logged("ready");
    let mut cli = Command::new(find_program(&["redis-cli"]));
    cli.args(["-p", &port.number.to_string(), "--tls", "--cacert"])
        .arg(&files.authority);
    // More than a handshake may have, in each direction.
    let commands = format!(
        "{}IDMINT.NEXT order COUNT 100000\n",
        "INCR order\n".repeat(1_000)
    );
    let ids = ran(&mut cli, commands.as_bytes());
    assert!(
        ids.out()
            .lines()
            .map(|id| id.parse::<i64>().unwrap())
            .eq(1..=101_000)
    );

    let node = RedisNode { node, port };
    node.connect()
        .expect(&[("PING", "-ERR bad_request this node uses TLS")]);
}

#[test]
fn it_is_off_unless_it_is_asked_for_and_a_wrong_address_is_named() {
    let database = Database::sqlite();
    let node = database.node().start();
    assert!(!node.until_logged("ready").contains("Redis"));
    assert!(
        database
            .node()
            .set("redis_listen", "6380")
            .refusal()
            .contains("redis_listen must be HOST:PORT")
    );
    assert!(
        database
            .node()
            .set("redis_listen", node.address())
            .refusal()
            .contains("--redis-listen")
    );
    let on_default_store = database.node().without("IDMINT_DATABASE_URL");
    assert!(
        on_default_store
            .set("redis_listen", "0.0.0.0:0")
            .refusal()
            .contains("no database is set")
    );
}
