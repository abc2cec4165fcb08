//! A store behind a proxy.

use std::net::IpAddr;

use sqlx::{ConnectOptions, Executor, Row};

use crate::support::*;

#[test]
fn every_statement_reaches_the_primary_through_a_proxy_that_splits_reads_from_writes() {
    let [primary, replica] = Database::replicated_mysql();
    replica.lag_behind(&primary);
    // A writable replica would not give itself away.
    replica.promote();
    let splitter = Splitter::between(&primary, &replica);

    let setup = || Ledger::tags(Setup::new(&splitter.url()));
    let mut nodes = [setup().spawn(), setup().spawn()];
    nodes.iter_mut().for_each(Node::until_ready);
    let mut ledger = Ledger::default();
    ledger.draw(&[&nodes[0], &nodes[1]]);
    ledger.check();
    for command in ["migrate", "doctor", "tag add later", "tag list", "nodes"] {
        setup().run(command).out();
    }
    assert_eq!(nodes[0].id("/segment/later"), 1);
    assert_eq!(nodes[0].admin_get("/status")["store"]["rewinds"], 0);
    assert_eq!(splitter.strays(), [""; 0]);

    // The proxy does split: a plain read is answered by the replica.
    let server_id: String = block_on(async {
        let options: sqlx::mysql::MySqlConnectOptions = splitter.url().parse().unwrap();
        let mut connection = options.connect().await.unwrap();
        connection
            .fetch_one("SELECT @@server_id")
            .await
            .unwrap()
            .get_unchecked(0)
    });
    assert_eq!(server_id, "2");
}

#[test]
fn a_node_on_a_wildcard_whose_store_is_on_localhost_says_that_its_address_is_a_guess() {
    let database = Database::mysql();
    let setup = database.node().set("drain_delay", "0s");
    let mut serve = idmint();
    let listen = format!("0.0.0.0:{}", setup.port.number);
    serve.args(["serve", "--listen", &listen, "--database", &database.url()]);
    let _process = Process::spawn(&mut serve, &setup.path("log"));
    let log = eventually("it is ready", || {
        std::fs::read_to_string(setup.path("log"))
            .ok()
            .filter(|log| log.contains(" ready "))
    });
    let host: IpAddr = database.sql("SELECT host FROM idmint_node")[0]
        .parse()
        .unwrap();
    assert!(log.contains(&format!("set advertise ip={host}")), "{log}");
    let routes = std::fs::read_to_string("/proc/net/route").unwrap();
    let has_default_route = routes
        .lines()
        .any(|line| line.split('\t').nth(1) == Some("00000000"));
    assert!(!(has_default_route && host.is_loopback()), "{host}");
}
