//! The Rust client.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::time::Duration;

use idmint::ErrorKind;
use idmint::client::{Builder, Client};

use crate::support::*;

fn builder(urls: &[&str]) -> Builder {
    Client::builder(urls.iter().copied()).timeout(Duration::from_secs(60))
}

/// A stand-in for a node, which gives these answers in turn and then stops.
fn canned(answers: &'static [&'static str]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (answer, stream) in answers.iter().zip(listener.incoming()) {
            let mut stream = stream.unwrap();
            BufReader::new(&stream)
                .lines()
                .find(|line| line.as_ref().unwrap().is_empty());
            write!(
                stream,
                "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{answer}"
            )
            .unwrap();
        }
    });
    url
}

#[test]
fn a_client_moves_on_from_a_frozen_node_outlives_them_all_and_recovers() {
    let database = Database::shared();
    let nodes = [(); 2].map(|()| database.node().tag("order", "step = 100000").start());
    let client = builder(&[&nodes[0].url, &nodes[1].url]).step(500);
    let mut orders = client
        .buffer_window(Duration::ZERO)
        .build()
        .unwrap()
        .handle("order");
    let mut ids = vec![orders.next_blocking().unwrap()];
    let used = eventually("a node has reserved", || {
        nodes.iter().find(|node| node.log().contains("reserved"))
    });
    used.process.signal(Signal::STOP);
    for _ in 0..2_000 {
        ids.push(eventually("a node answers", || orders.next_blocking().ok()));
    }

    let setups = nodes.map(Node::crash);
    let before = ids.len();
    let error = loop {
        match orders.next_blocking() {
            Ok(id) => ids.push(id),
            Err(error) => break error,
        }
    };
    assert!(ids.len() - before >= 450, "{}", ids.len() - before);
    assert_eq!(error.kind(), ErrorKind::StoreUnavailable);
    assert!(
        setups
            .iter()
            .all(|setup| error.to_string().contains(&setup.port.address())),
        "{error}"
    );

    let [_, second] = setups;
    let node = second.start();
    ids.push(eventually("the client recovers", || {
        orders.next_blocking().ok()
    }));
    ids.extend(orders.batch_blocking(30_000).unwrap());
    ids.extend(node.get("/segment/order?count=1000").ids());
    assert_distinct(&ids);
}

#[tokio::test]
async fn a_refusal_by_a_node_keeps_its_kind() {
    let database = Database::sqlite();
    let setup = database
        .node()
        .set("api_token", "secret")
        .tag("订单 1", "limit = 2");
    let node = setup.tag("event", "mode = 'snowflake'").start();
    let builder = || builder(&[&format!("{}/", node.url)]).node_timeout(Duration::from_secs(30));
    let kind = async |client: &Client, tag| client.next(tag).await.unwrap_err().kind();
    assert_eq!(
        kind(&builder().build().unwrap(), "event").await,
        ErrorKind::Unauthorized
    );

    let client = builder().token("secret").build().unwrap();
    assert!(!format!("{client:?} {:?}", builder().token("secret")).contains("\"secret"));
    assert_eq!(client.next("订单 1").await.unwrap(), 1);
    assert_eq!(client.handle("订单 1").batch(1).await.unwrap(), [2]);
    assert_eq!(kind(&client, "订单 1").await, ErrorKind::Exhausted);
    assert_eq!(kind(&client, "event").await, ErrorKind::WrongMode);
    assert_eq!(kind(&client, "nope").await, ErrorKind::UnknownTag);
}

#[test]
fn a_client_passes_over_a_node_that_alone_refuses_it() {
    let database = Database::sqlite();
    let open = database.node().tag("order", "").start();
    let closed = database.node().set("api_token", "unknown").start();
    for _ in 0..10 {
        let client = builder(&[&closed.url, &open.url]).node_timeout(Duration::from_secs(30));
        client
            .build()
            .unwrap()
            .handle("order")
            .next_blocking()
            .unwrap();
    }
}

#[test]
fn short_ranges_and_strides_are_honoured() {
    let url = canned(&[
        r#"{"start":"11","count":3,"stride":2,"later":"field"}"#,
        r#"{"start":"17","count":1,"stride":2}"#,
        r#"{"start":"100","count":2,"stride":5}"#,
    ]);
    let client = builder(&[&url])
        .node_timeout(Duration::from_secs(30))
        .build()
        .unwrap();
    assert_eq!(
        client.handle("order").batch_blocking(6).unwrap(),
        [11, 13, 15, 17, 100, 105]
    );
}

#[test]
fn an_answer_that_no_node_would_give_yields_no_id() {
    static WRONG: [[&str; 2]; 5] = [
        ["<html>"; 2],
        [r#"{"start":"0","count":1,"stride":1}"#; 2],
        [r#"{"start":"1","count":2,"stride":0}"#; 2],
        [r#"{"start":"1","count":1001,"stride":1}"#; 2],
        [r#"{"start":"9223372036854775807","count":2,"stride":1}"#; 2],
    ];
    for answers in &WRONG {
        let client = builder(&[&canned(answers)]).node_timeout(Duration::from_secs(30));
        let error = client
            .build()
            .unwrap()
            .handle("order")
            .next_blocking()
            .unwrap_err();
        assert!(error.to_string().contains("makes no sense"), "{error}");
    }
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for urls in [
        &[][..],
        &["localhost:8080"],
        &["ftp://a"],
        &["http://user:hunter2@a"],
    ] {
        let error = builder(urls).build().unwrap_err();
        assert!(error.kind() == ErrorKind::BadConfig && !error.to_string().contains("hunter2"));
    }
    assert!(builder(&["http://a"]).step(0).build().is_err());
    assert!(builder(&["http://a"]).token("a\nb").build().is_err());
}

/// `cargo test` builds the examples beside the binary.
fn example(name: &str) -> Command {
    let binary = std::path::Path::new(env!("CARGO_BIN_EXE_idmint"));
    let example = binary.with_file_name("examples").join(name);
    assert!(example.exists(), "run `cargo build --examples` first");
    Command::new(example)
}

#[test]
fn the_examples_run_and_the_client_checks_certificates() {
    let database = Database::sqlite();
    let embedded = example("embedded").arg(database.url()).output().unwrap();
    assert!(
        embedded
            .stdout
            .starts_with(b"order 1\norder 2\norder 3\nsnowflake "),
        "{embedded:?}"
    );

    let node = database.node().set("warm", "true").start();
    let [folder, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let certificates = Certificates::new(folder.path());
    let tls = format!("ssl crt {}", certificates.certificate.display());
    let haproxy = Haproxy::start(&tls, &format!("  server node {}", node.address()));
    let run = |authority| {
        let mut client = example("client");
        client.env_clear().env("SSL_CERT_FILE", authority);
        client
            .arg(format!("https://{}", haproxy.port.address()))
            .output()
            .unwrap()
    };
    let stranger = run(Certificates::new(other.path()).authority);
    assert!(
        String::from_utf8_lossy(&stranger.stderr).contains("certificate"),
        "{stranger:?}"
    );
    assert_eq!(
        run(certificates.authority).stdout,
        b"order 1001\norder 1002\norder 1003\n"
    );
}
