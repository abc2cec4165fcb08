//! Limits on connections, and a graceful stop.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use crate::support::*;

fn connect(node: &Node) -> TcpStream {
    let stream = TcpStream::connect(node.address()).unwrap();
    stream
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    stream
}

fn ask(stream: &mut TcpStream) -> String {
    send(stream, "GET /snowflake HTTP/1.1\r\nhost: a\r\n\r\n");
    answer(stream)
}

fn send(stream: &mut TcpStream, text: &str) {
    stream.write_all(text.as_bytes()).unwrap();
}

fn answer(stream: &mut TcpStream) -> String {
    let mut answer = [0; 1_024];
    let length = stream.read(&mut answer).unwrap();
    String::from_utf8_lossy(&answer[..length]).into()
}

#[test]
fn a_dribbled_head_is_cut_off_and_an_idle_connection_is_not() {
    let database = Database::sqlite();
    let node = database.node().start();
    let (mut idle, mut slow) = (connect(&node), connect(&node));
    assert!(ask(&mut idle).starts_with("HTTP/1.1 200"));
    assert!(ask(&mut slow).starts_with("HTTP/1.1 200"));

    let began = Instant::now();
    slow.write_all(b"GET /snowflake HTTP/1.1\r\nx: ").unwrap();
    until("the slow client is cut off", || {
        slow.write_all(b"a").is_err()
    });
    assert!(began.elapsed() >= Duration::from_secs(10));
    assert!(ask(&mut idle).starts_with("HTTP/1.1 200"));
}

#[test]
fn an_answer_that_leaves_a_body_unread_says_that_the_connection_ends() {
    let database = Database::sqlite();
    let node = database.node().tag("order", "").start();
    for (request, status) in [
        ("POST /admin/tags", 401),
        ("POST /nothing", 404),
        ("PUT /healthz", 405),
        ("GET /healthz", 200),
    ] {
        let mut stream = connect(&node);
        let head = format!("{request} HTTP/1.1\r\ncontent-length: 2\r\n\r\n");
        send(&mut stream, &head);
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        assert!(text.starts_with(&format!("HTTP/1.1 {status}")), "{text}");
        assert!(text.contains("connection: close"), "{text}");
    }

    let mut stream = connect(&node);
    for body in [
        "content-length: 2\r\n\r\n{}",
        "transfer-encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
        "\r\n",
    ] {
        let request = format!("POST /segment/order HTTP/1.1\r\n{body}");
        send(&mut stream, &request);
        let text = answer(&mut stream);
        assert!(text.starts_with("HTTP/1.1 200"), "{text}");
        assert!(!text.contains("connection: close"), "{text}");
    }
}

#[test]
fn an_idle_connection_ends_after_its_timeout() {
    let database = Database::sqlite();
    let node = database.node().set("idle_timeout", "1s").start();
    let mut stream = connect(&node);
    assert!(ask(&mut stream).starts_with("HTTP/1.1 200"));
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
}

#[test]
fn connections_over_the_limit_are_told_so_and_probes_are_answered() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    let setup = setup
        .set("max_connections", "3")
        .set("request_timeout", "5m");
    let node = setup.set("store_timeout", "5m").tag("cold", "").start();
    proxy.silence();
    let mut working = Vec::new();
    let refusal = eventually("every place has a request that waits for the store", || {
        let mut stream = connect(&node);
        send(&mut stream, "GET /segment/cold HTTP/1.1\r\nhost: a\r\n\r\n");
        working.push(stream);
        std::thread::sleep(Duration::from_millis(1_200));
        let answer = node.fresh().try_get("/snowflake").ok();
        answer.filter(|answer| answer.status != 200 && working.len() > 3)
    });
    refusal.problem(503, "overloaded", "max_connections");
    node.fresh().get("/healthz").expect(200);
    node.fresh().get("/readyz").expect(200);
    proxy.heal();
    node.fresh().eventual_id("/snowflake");
    assert!(answer(&mut working[0]).starts_with("HTTP/1.1 200"));
}

#[test]
fn connections_that_keep_the_node_waiting_give_way_to_new_callers() {
    let database = Database::sqlite();
    let node = database.node().set("max_connections", "20").start();
    for sent in [
        "",
        "GET /snowflake HTTP/1.1\r\nhost: a\r\n\r\n",
        "GET /snowflake HTTP/1.1\r\nx: ",
        "POST /snowflake HTTP/1.1\r\ncontent-length: 9\r\n\r\nhalf",
    ] {
        let hold = |_| {
            let mut stream = connect(&node);
            send(&mut stream, sent);
            stream
        };
        // A node keeps only 128 connections beyond its limit.
        let count = if sent.is_empty() { 300 } else { 30 };
        let _held: Vec<_> = (0..count).map(hold).collect();
        node.fresh().get("/healthz").expect(200);
        // Only a connection that has sent nothing gives way at once.
        if !sent.is_empty() {
            std::thread::sleep(Duration::from_millis(2_500));
        }
        node.fresh().id("/snowflake");
    }
}

#[test]
fn sigterm_fails_readiness_and_keeps_serving_until_a_second_signal() {
    let database = Database::sqlite();
    let mut node = database
        .node()
        .set("drain_delay", "10m")
        .tag("order", "")
        .start();
    node.process.signal(Signal::TERM);
    until("readiness fails", || node.get("/readyz").status == 503);
    let answer = node.get("/segment/order");
    assert_eq!(
        (&*answer.body, answer.header("connection")),
        ("1", Some("close"))
    );
    node.get("/healthz").expect(200);
    node.process.signal(Signal::INT);
    assert!(node.process.wait().success());
}

#[test]
fn a_stop_finishes_the_request_in_flight_and_leaves_nothing_in_the_store() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    let mut node = setup.set("stop_timeout", "60s").tag("order", "").start();
    let mut stream = connect(&node);
    assert!(ask(&mut stream).starts_with("HTTP/1.1 200"));
    proxy.silence();
    stream
        .write_all(b"GET /segment/order HTTP/1.1\r\nhost: a\r\n\r\n")
        .unwrap();
    node.process.signal(Signal::TERM);
    until("the node stops accepting", || {
        TcpStream::connect(node.address()).is_err()
    });
    std::thread::sleep(Duration::from_millis(500));
    proxy.heal();

    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    assert!(
        answer.starts_with("HTTP/1.1 200") && answer.ends_with("\r\n\r\n1"),
        "{answer}"
    );
    assert!(node.process.wait().success());
    assert_eq!(database.number("SELECT COUNT(*) FROM idmint_node"), 0);
    assert_eq!(
        database.sql("SELECT holder FROM idmint_worker WHERE layout <> ''"),
        [""]
    );
}

#[test]
fn a_client_that_closes_its_half_after_the_request_gets_the_id_of_a_cold_tag() {
    let database = Database::shared();
    let node = database.node().tag("a", "").tag("b", "").start();
    for request in [
        "GET /segment/a HTTP/1.1\r\nHost: ids\r\n\r\n",
        "POST /api/segment/get/b HTTP/1.0\r\nContent-Length: 1\r\n\r\nx",
    ] {
        let mut stream = TcpStream::connect(node.address()).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream.shutdown(std::net::Shutdown::Write).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.ends_with("\r\n\r\n1"), "{answer}");
    }
}
