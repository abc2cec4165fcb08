//! A node on PostgreSQL, beside that server's own `nextval()`.

use std::process::Command;

use crate::http::url;
use crate::report::{at_least, figure, median};
use crate::support::{Database, Postgres};
use crate::{Bench, start, wrk};

const CONNECTIONS: u32 = 64;

/// Calls a second. pgbench gets its fastest way: a prepared statement, over TCP without TLS.
fn nextval(database: &Database, threads: u32, seconds: u32) -> f64 {
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, "SELECT nextval('ids')").unwrap();
    let flags = format!("-n -Mprepared -c{CONNECTIONS} -j{threads} -T{seconds} -f");
    let mut pgbench = Command::new(Postgres::program("pgbench"));
    pgbench.args(flags.split(' ')).arg(script.path());
    let output = pgbench.arg(database.url()).output().expect("pgbench runs");
    let text = String::from_utf8_lossy(&output.stdout);
    let rate = text.lines().find_map(|line| {
        let rest = line.strip_prefix("tps = ")?;
        rest.split(' ').next()?.parse().ok()
    });
    rate.unwrap_or_else(|| panic!("pgbench failed: {output:?}"))
}

pub fn against_nextval(bench: &Bench) {
    let database = Database::postgres();
    database.sql("SET ROLE app; CREATE SEQUENCE ids");
    let node = start(database.node());
    let segment = url(&node, "/segment/order");
    let rounds = bench.turns(&[
        &|| wrk::run(&segment, CONNECTIONS, bench.seconds).per_second,
        &|| nextval(&database, 1, bench.seconds),
        &|| nextval(&database, 2, bench.seconds),
    ]);
    let rates: Vec<_> = rounds.iter().map(|rates| median(rates.clone())).collect();
    figure("/segment, requests a second", rates[0]);
    figure(
        "nextval() with one thread of pgbench, calls a second",
        rates[1],
    );
    figure("nextval() with two", rates[2]);
    let best = &rounds[1 + usize::from(rates[2] > rates[1])];
    let ratios = rounds[0]
        .iter()
        .zip(best)
        .map(|(ours, theirs)| ours / theirs);
    at_least(
        "/segment: throughput / that of nextval()",
        median(ratios),
        2.0,
    );
}
