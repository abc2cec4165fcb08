//! What is particular to the Rust client. The rest is in `clients`, with the other languages.

use std::process::Command;
use std::time::Duration;

use idmint::ErrorKind;
use idmint::client::Client;

use crate::support::*;

#[test]
fn debugging_output_has_no_token() {
    let builder = Client::builder(["http://127.0.0.1:1"]).token("hunter2");
    let client = builder.clone().build().unwrap();
    assert!(!format!("{client:?} {builder:?}").contains("hunter2"));
}

#[tokio::test]
async fn the_client_works_inside_a_runtime() {
    let database = Database::sqlite();
    let node = database.node().tag("order", "limit = 2").start();
    let builder = Client::builder([&node.url]).timeout(Duration::from_secs(60));
    let client = builder
        .node_timeout(Duration::from_secs(30))
        .build()
        .unwrap();
    assert_eq!(client.next("order").await.unwrap(), 1);
    assert_eq!(client.handle("order").batch(1).await.unwrap(), [2]);
    let error = client.next("order").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Exhausted);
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
