//! Several nodes on one database, while processes die and restart.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use crate::support::*;

#[test]
fn a_million_ids_of_each_mode_differ_while_nodes_are_killed_and_the_database_restarts() {
    let database = Database::own();
    let start = || {
        // A small pool and a short horizon, so that slots pass from one node to another.
        let setup = database.node().set("workers", "0..5").set("horizon", "2s");
        let setup = setup
            .set("request_timeout", "2s")
            .set("store_timeout", "3s");
        setup.tag("order", "step = 100, max_step = 3000").start()
    };
    let mut nodes = std::collections::VecDeque::from([start(), start(), start()]);
    let clients: Vec<&Http> = nodes.iter().chain(&nodes).map(|node| &**node).collect();
    let segments = Load::start(&clients, &["/segment/order", "/segment/order?count=500"]);
    let snowflakes = Load::start(&clients, &["/snowflake", "/snowflake?count=500"]);
    for round in 0..10 {
        segments.until_more(100_000);
        snowflakes.until_more(100_000);
        let victim = nodes.pop_front().unwrap().crash();
        if round % 4 == 1 {
            database.server().kill();
            nodes.push_back(victim.spawn());
            database.server().start();
        } else {
            nodes.push_back(victim.spawn());
        }
    }
    nodes.iter_mut().for_each(Node::until_ready);
    for outcome in [segments.finish(), snowflakes.finish()] {
        let ids = outcome.ids();
        assert!(ids.len() >= 1_000_000 && !outcome.failures.is_empty());
        assert_distinct(&ids);
    }
}

#[test]
fn a_rolling_restart_behind_haproxy_fails_no_request() {
    let database = Database::shared();
    let start = || {
        database
            .node()
            .set("drain_delay", "3s")
            .tag("order", "")
            .start()
    };
    let nodes = [start(), start(), start()];
    let servers = nodes.iter().enumerate().map(|(index, node)| {
        format!(
            "  server node{index} {} check inter 100ms fall 1 rise 1\n",
            node.address()
        )
    });
    // No retries: the nodes alone must make this seamless.
    let rules = "  mode http\n  retries 0\n  balance roundrobin\n  timeout check 30s\n  option httpchk GET /readyz\n";
    let haproxy = Haproxy::start("", &format!("{rules}{}", servers.collect::<String>()));
    let socket = haproxy.folder.path().join("stats");
    let all_up = || {
        let mut stats = String::new();
        if let Ok(mut stream) = UnixStream::connect(&socket) {
            stream.write_all(b"show stat\n").unwrap();
            stream.read_to_string(&mut stats).unwrap();
        }
        stats
            .lines()
            .filter(|line| line.starts_with("ids,node") && line.contains(",UP,"))
            .count()
            == 3
    };
    until("HAProxy has all three nodes", all_up);

    let front = Http::new(&haproxy.port.address());
    let load = Load::start(&[&front; 6], &["/segment/order", "/snowflake"]);
    let _restarted = nodes.map(|node| {
        load.until_more(500);
        let node = node.stop().start();
        until("HAProxy has all three nodes", all_up);
        node
    });
    load.until_more(500);
    let outcome = load.finish();
    outcome.assert_no_failure();
    assert_distinct(&outcome.ids());
}
