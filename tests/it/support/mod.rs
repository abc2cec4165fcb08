//! What the tests share: stores, nodes, a faulty network, and a load generator.

pub mod browser;
mod command;
mod database;
mod dumps;
mod gateway;
mod haproxy;
mod history;
mod http;
mod ledger;
mod load;
mod node;
mod proxy;
pub mod redis;
mod servers;
mod splitter;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub use command::{Ran, ran, run, run_with};
pub use database::Database;
pub use gateway::{Fault, Gateway};
pub use haproxy::Haproxy;
pub use history::History;
pub use http::{ADMIN_TOKEN, Answer, Http};
pub use ledger::Ledger;
pub use load::Load;
pub use node::{Node, Setup, idmint};
pub use proxy::Proxy;
pub use rustix::process::Signal;
pub use serde_json::json;
pub use servers::{
    Certificates, MySql, Pgbouncer, Port, Postgres, Process, Server, at_exit, block_on, eventually,
    find_program, until,
};
pub use splitter::Splitter;

/// Waits for as long as the API allows a change to take to reach every node.
pub fn let_changes_spread() {
    std::thread::sleep(Duration::from_secs(2));
}

pub fn now_ms() -> i64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_millis() as i64
}

/// The time and the worker in an ID of the layout `twitter`.
pub fn twitter(id: i64) -> (i64, i64) {
    ((id >> 22) + 1_288_834_974_657, id >> 12 & 1023)
}

#[track_caller]
pub fn assert_distinct(ids: &[i64]) {
    let mut sorted = ids.to_vec();
    sorted.sort_unstable();
    assert!(
        sorted.first().is_some_and(|&first| first > 0),
        "no IDs, or one below 1"
    );
    let repeated = sorted.windows(2).find(|pair| pair[0] == pair[1]);
    assert_eq!(repeated, None, "an ID was issued twice");
}

#[track_caller]
pub fn assert_rising(ids: &[i64]) {
    assert!(ids.len() > 1);
    assert_eq!(
        ids.windows(2).find(|pair| pair[0] >= pair[1]),
        None,
        "IDs did not rise"
    );
}
