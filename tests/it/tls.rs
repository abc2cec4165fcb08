//! A node that speaks TLS, and the programs that talk to it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use idmint::client::Client;

use crate::support::*;

/// Prints the body of each URL, read on a connection of its own by OpenSSL.
const FETCH: &str = "
import ssl, sys, urllib.request as web
tls = web.HTTPSHandler(context=ssl.create_default_context(cafile=sys.argv[1]))
print(web.build_opener(web.ProxyHandler({}), tls).open(sys.argv[2], timeout=60).read().decode(), end='')
";

fn url_of(node: &Node) -> String {
    format!("https://{}", node.address())
}

fn fetch(node: &Node, authority: &Path, path: &str) -> Ran {
    let mut python = Command::new(find_program(&["python3"]));
    python
        .args(["-c", FETCH])
        .arg(authority)
        .arg(url_of(node) + path);
    ran(&mut python, b"")
}

fn eventual_body(node: &Node, authority: &Path, path: &str) -> String {
    eventually(path, || {
        Some(fetch(node, authority, path)).filter(|ran| ran.code == 0)
    })
    .out
}

fn with_tls(setup: Setup, files: &Certificates) -> Setup {
    setup
        .env("IDMINT_TLS_CERT", &files.certificate)
        .env("IDMINT_TLS_KEY", &files.key)
}

fn start(setup: Setup, files: &Certificates) -> Node {
    let node = with_tls(setup, files).spawn();
    eventual_body(&node, &files.authority, "/readyz");
    node
}

fn certificates() -> (Certificates, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (Certificates::new(folder.path()), folder)
}

#[test]
fn callers_commands_and_the_client_need_the_authority() {
    let (database, (files, _folder)) = (Database::sqlite(), certificates());
    let node = start(database.node().tag("order", ""), &files);
    let url = url_of(&node);
    assert_eq!(fetch(&node, &files.authority, "/segment/order").out(), "1");
    let batch = fetch(&node, &files.authority, "/segment/order?count=100000");
    assert!(
        batch
            .out()
            .lines()
            .map(|id| id.parse::<i64>().unwrap())
            .eq(2..100_002)
    );
    node.get("/segment/order")
        .problem(400, "bad_request", "https://");

    let (stranger, _other_folder) = certificates();
    let take = |authority: &Path| {
        let client = Client::builder([&url])
            .tls_ca(authority)
            .timeout(Duration::from_secs(5));
        client.build().unwrap().handle("order").next_blocking()
    };
    assert_eq!(take(&files.authority).unwrap(), 100_002);
    assert!(
        take(&stranger.authority)
            .unwrap_err()
            .to_string()
            .contains("certificate")
    );

    let run = |command: &str, authority: &Path| {
        database.node().env("IDMINT_TLS_CA", authority).run(command)
    };
    let list = format!("tag list --server {url}");
    assert!(run(&list, &files.authority).out().contains("order"));
    run(&list, &stranger.authority).fails(1, "certificate");
    run(
        &format!("verify {url} --tag order --duration 200ms"),
        &files.authority,
    )
    .out();
}

#[test]
fn a_new_certificate_is_taken_up_and_half_of_one_is_not() {
    let (database, (files, _folder)) = (Database::sqlite(), certificates());
    let node = start(database.node(), &files);
    let (new, _new_folder) = certificates();
    let until_loaded_is = |value: u8, authority: &Path| {
        let line = format!("idmint_file_loaded{{setting=\"tls_cert\"}} {value}");
        until(&line, || {
            fetch(&node, authority, "/metrics").out.contains(&line)
        });
    };
    std::fs::copy(&new.certificate, &files.certificate).unwrap();
    until_loaded_is(0, &files.authority);
    std::fs::copy(&new.key, &files.key).unwrap();
    until_loaded_is(1, &new.authority);
    fetch(&node, &files.authority, "/readyz").fails(1, "CERTIFICATE_VERIFY_FAILED");
}

#[test]
fn files_that_cannot_work_stop_the_node_with_the_cause() {
    let (database, (files, _folder)) = (Database::sqlite(), certificates());
    let (other, _other_folder) = certificates();
    let setup = || with_tls(database.node(), &files);
    for (setup, words) in [
        (setup().without("IDMINT_TLS_KEY"), "set both"),
        (
            setup().env("IDMINT_TLS_KEY", &other.key),
            "cannot be used together",
        ),
        (
            setup().env("IDMINT_TLS_KEY", &files.certificate),
            "has no key",
        ),
        (setup().env("IDMINT_TLS_CERT", &files.key), "tls_cert"),
        (setup().set("tls_ca", "missing.pem"), "missing.pem"),
    ] {
        let said = setup.refusal();
        assert!(said.contains(words), "{words}: {said}");
    }
}

#[test]
fn handshakes_that_never_end_are_cut_and_keep_no_caller_out() {
    let (database, (files, _folder)) = (Database::sqlite(), certificates());
    let node = start(
        database
            .node()
            .tag("order", "")
            .set("max_connections", "20"),
        &files,
    );
    let stall = |n: usize| {
        let mut stream = TcpStream::connect(node.address()).unwrap();
        // Nothing, or the start of a record.
        let _ = stream.write_all(&[0x16, 3, 1, 2, 0, 1][..n % 2 * 6]);
        stream
    };
    let stalled: Vec<_> = (0..40).map(stall).collect();
    assert_eq!(
        eventual_body(&node, &files.authority, "/segment/order"),
        "1"
    );
    for mut stream in stalled {
        stream
            .set_read_timeout(Some(Duration::from_secs(90)))
            .unwrap();
        let end = stream
            .read_to_end(&mut Vec::new())
            .map_err(|error| error.kind());
        assert!(
            matches!(end, Ok(_) | Err(std::io::ErrorKind::ConnectionReset)),
            "{end:?}"
        );
    }
}

#[test]
fn forwarding_under_a_private_authority_needs_tls_ca_which_is_reloaded() {
    let (database, (files, _folder)) = (Database::shared(), certificates());
    let (stranger, _other_folder) = certificates();
    let setup = || {
        database
            .node()
            .tag("inbox", "mode = 'sequence', sections = 1")
    };
    let nodes = [(); 2].map(|()| start(setup().env("IDMINT_TLS_CA", &stranger.authority), &files));
    let ask = |node: &Node| fetch(node, &files.authority, "/sequence/inbox/ann");
    let owner = eventually("a node owns the section", || {
        nodes.iter().position(|node| ask(node).code == 0)
    });
    let (owner, other) = (&nodes[owner], &nodes[1 - owner]);
    assert!(eventual_body(other, &files.authority, "/routes/inbox").contains("https://127.0.0.1"));
    ask(other).fails(1, "503");

    std::fs::copy(&files.authority, &stranger.authority).unwrap();
    let value = |node| {
        eventual_body(node, &files.authority, "/sequence/inbox/ann")
            .parse()
            .unwrap()
    };
    assert_rising(&[value(other), value(owner), value(other)]);
}
