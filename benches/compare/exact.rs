//! An exact sequence, beside plain SQL that makes one durable commit for each number.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, MySqlConnection};

use crate::report::{at_least, figure, median};
use crate::scale::resident_kib;
use crate::support::{Database, MySql, Node, block_on, json, until};
use crate::{Bench, start, wrk};

const CONNECTIONS: u32 = 64;
const KEYS: u32 = 50_000;

/// How a transaction goes to the server.
#[derive(Clone, Copy)]
enum Sending {
    /// As from an application's transaction.
    EachStatement,
    /// As to a stored procedure. A hot key's row is then locked as briefly as it can be.
    AllAtOnce,
}

/// Makes each run's idempotency keys its own.
static RUNS: AtomicU64 = AtomicU64::new(0);

/// Numbers a second.
fn through_idmint(node: &Node, keys: u32, seconds: u32) -> f64 {
    let run = RUNS.fetch_add(1, Relaxed);
    let lua = format!(
        "local n = 0
         math.randomseed({run})
         request = function()
           n = n + 1
           return 'POST /sequence/bill/k' .. math.random({keys}) .. ' HTTP/1.1\\r\\nHost: a\\r\\n' ..
             'Idempotency-Key: {run}-' .. n .. '\\r\\n\\r\\n'
         end"
    );
    let load = wrk::run_script(&node.url, CONNECTIONS, seconds, &lua);
    assert_eq!(load.errors, 0.0);
    load.per_second
}

/// Numbers a second. Each is a transaction that raises the key's counter, and inserts its record.
fn by_plain_sql(
    database: &Database,
    sending: Sending,
    connections: u32,
    keys: u32,
    seconds: u32,
) -> f64 {
    let run = RUNS.fetch_add(1, Relaxed);
    let options = database
        .mysql_server()
        .as_root(database.name())
        .disable_statement_logging();
    let count = AtomicU64::new(0);
    let work = async |mut connection: MySqlConnection, end: Instant| {
        while Instant::now() < end {
            let (key, n) = (fastrand::u32(1..=keys), count.fetch_add(1, Relaxed));
            let sql = format!(
                "BEGIN; UPDATE counters SET n = LAST_INSERT_ID(n + 1) WHERE series_key = 'k{key}'; \
                 INSERT INTO records VALUES ('bill', 'k{key}', 0, LAST_INSERT_ID() - 1, LAST_INSERT_ID(), \
                 LAST_INSERT_ID(), 0, {n}, '{run}-{n}', 0, 0, 0); COMMIT"
            );
            let messages = match sending {
                Sending::EachStatement => sql.split("; ").collect(),
                Sending::AllAtOnce => vec![&*sql],
            };
            for message in messages {
                connection.execute(AssertSqlSafe(message)).await.unwrap();
            }
        }
    };
    let elapsed = block_on(async {
        let opened = join_all((0..connections).map(|_| options.connect())).await;
        let began = Instant::now();
        let end = began + Duration::from_secs(seconds.into());
        join_all(
            opened
                .into_iter()
                .map(|connection| work(connection.unwrap(), end)),
        )
        .await;
        began.elapsed()
    });
    count.load(Relaxed) as f64 / elapsed.as_secs_f64()
}

fn use_keys(node: &Node, count: u32) {
    for first in (1..=count).step_by(1_000) {
        let keys: Vec<_> = (first..first + 1_000).map(|n| format!("k{n}")).collect();
        let body = json!({ "keys": keys }).to_string();
        node.send("POST", "/sequence/bill", &[], body.as_bytes())
            .expect(200);
    }
}

pub fn all(bench: &Bench) {
    // Both tables fit its memory, as they would on a real server.
    let database = Database::on(MySql::own(&[
        "--innodb-buffer-pool-size=768M",
        "--innodb-log-file-size=512M",
    ]));
    let node = start(
        database
            .node()
            .tag("bill", "mode = 'sequence', exact = true"),
    );
    database.sql(&format!(
        "CREATE TABLE records LIKE idmint_number; \
         CREATE TABLE counters (series_key VARBINARY(256) PRIMARY KEY, n BIGINT NOT NULL); \
         INSERT INTO counters SELECT CONCAT('k', seq), 0 FROM seq_1_to_{KEYS}"
    ));
    // The first clearing makes a node read each key again.
    until("the horizon is set", || {
        database.number("SELECT to_value FROM idmint_number WHERE tag = ''") > 0
    });
    use_keys(&node, KEYS);
    let seconds = bench.seconds;
    let alone = bench.turns(&[&|| by_plain_sql(&database, Sending::AllAtOnce, 1, KEYS, 1)]);
    figure(
        "one commit of plain SQL on one connection, ms",
        1e3 / median(alone[0].clone()),
    );
    for (what, keys, target) in [("50,000 keys", KEYS, 2.0), ("one key", 1, 10.0)] {
        let rounds = bench.turns(&[
            &|| through_idmint(&node, keys, seconds),
            &|| {
                by_plain_sql(
                    &database,
                    Sending::EachStatement,
                    CONNECTIONS,
                    keys,
                    seconds,
                )
            },
            &|| by_plain_sql(&database, Sending::AllAtOnce, CONNECTIONS, keys, seconds),
        ]);
        figure(
            &format!("{what}: idmint, numbers a second"),
            median(rounds[0].clone()),
        );
        for (rival, theirs) in [
            ("SQL by statement", &rounds[1]),
            ("SQL in one message", &rounds[2]),
        ] {
            figure(&format!("{what}: {rival}"), median(theirs.clone()));
            let ratios = rounds[0]
                .iter()
                .zip(theirs)
                .map(|(ours, theirs)| ours / theirs);
            at_least(
                &format!("{what}: throughput / that of {rival}"),
                median(ratios),
                target,
            );
        }
    }

    let node = start(database.node());
    let before = resident_kib(&node, "VmRSS");
    use_keys(&node, 1_000_000);
    let grown = resident_kib(&node, "VmRSS") - before;
    figure("memory for a million keys, MiB", grown / 1024.0);
}
