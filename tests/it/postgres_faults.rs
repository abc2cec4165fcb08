//! Faults that only PostgreSQL has. `tests/postgres` runs the others on it.

use crate::support::*;

const SKIP: i64 = 1_000_000;

fn node(url: &str) -> Setup {
    Setup::new(url).tag("order", "step = 50, max_step = 50")
}

#[test]
fn a_crash_loses_no_reservation_where_commits_are_asynchronous_by_default() {
    let lazy = [
        "synchronous_commit=off",
        "wal_writer_delay=10s",
        "bgwriter_delay=10s",
    ];
    let database = Database::on_postgres(Postgres::own(&lazy));
    let pooler = Pgbouncer::before(database.postgres_server());
    let setup = node(&database.url_through(pooler.port.number))
        .start()
        .stop();
    database.sql("CHECKPOINT");
    let running = setup.start();
    let last = *running
        .get("/segment/order?count=200")
        .ids()
        .last()
        .unwrap();
    running.crash();
    database.server().kill();
    database.server().start();
    assert!(node(&database.url()).start().id("/segment/order") > last);
}

#[test]
fn a_node_that_is_paused_at_any_moment_holds_no_lock() {
    let database = Database::postgres();
    let node = Ledger::tags(database.node()).start();
    let load = Load::start(
        &[&*node; 4],
        &["/segment/order?count=500", "/segment/daily?count=500"],
    );
    let lock_all = format!("LOCK {}", database.tables().join(", "));
    for _ in 0..20 {
        load.until_more(1_000);
        node.process.signal(Signal::STOP);
        until("every table can be locked", || {
            let attempt = format!("BEGIN; {lock_all} NOWAIT; COMMIT");
            database.server().try_sql(database.name(), &attempt).is_ok()
        });
        node.process.signal(Signal::CONT);
    }
}

/// Asks while `change` is uncommitted. It commits once a statement about `table` waits for it.
fn during(database: &Database, change: &str, table: &str, ask: impl FnOnce() -> Answer) -> Answer {
    let waits = "SELECT COUNT(*) FROM pg_stat_activity \
                     WHERE datname = current_database() AND wait_event = 'transactionid'";
    let until_waited_for = format!(
        "BEGIN; {change}; SELECT pg_advisory_xact_lock(1); DO 'BEGIN FOR turn IN 1..9000 LOOP \
             PERFORM pg_sleep(0.01), pg_stat_clear_snapshot(); EXIT WHEN ({}) > 0; END LOOP; END'; COMMIT",
        format!("{waits} AND query LIKE '%{table}%'").replace('\'', "''")
            + " AND pid <> pg_backend_pid()"
    );
    std::thread::scope(|scope| {
        scope.spawn(|| database.sql(&until_waited_for));
        let held = "SELECT COUNT(*) FROM pg_locks JOIN pg_database ON oid = database \
                        WHERE locktype = 'advisory' AND datname = current_database()";
        until("the row is changed", || database.number(held) > 0);
        ask()
    })
}

#[test]
fn a_number_is_not_stored_past_a_fence_that_is_being_set() {
    let database = Database::postgres();
    let setup = node(&database.url()).tag("bill", "mode = 'sequence', exact = true");
    let node = setup.set("request_timeout", "5s").start();
    node.eventual_id("/sequence/bill/a");
    let rows = || database.number("SELECT COUNT(*) FROM idmint_number");
    let before = rows();
    let fence = "UPDATE idmint_store SET min_format = 9";
    let answer = during(&database, fence, "idmint_number", || {
        node.get("/sequence/bill/a")
    });
    assert_ne!(answer.status, 200);
    assert_eq!(rows(), before);
}

#[test]
fn a_reservation_that_has_waited_for_a_row_checks_every_row_again() {
    // While the reservation waits, this transaction has changed a row that it only reads, or writes last.
    for (change, first) in [
        ("UPDATE idmint_store SET min_format = 9", None),
        ("UPDATE leaf_alloc SET max_id = 7000", Some(7_000)),
    ] {
        let database = Database::postgres();
        let node = node(&database.url()).set("request_timeout", "5s").start();
        let answer = during(&database, change, "leaf_alloc", || {
            node.get("/segment/order")
        });
        assert_eq!((answer.status == 200).then(|| answer.ids()[0]), first);
    }
}

#[test]
fn nothing_is_inserted_into_a_table_that_a_restore_has_not_yet_given_its_key() {
    let database = Database::postgres();
    let node = node(&database.url()).set("request_timeout", "1s").start();
    database.sql("ALTER TABLE idmint_worker DROP CONSTRAINT idmint_worker_pkey");
    node.get("/snowflake?layout=weibo").expect(503);
    node.until_logged("has no primary key");
    let rows = "SELECT COUNT(*) FROM idmint_worker WHERE layout = 'weibo'";
    assert_eq!(database.number(rows), 0);
    database.sql("ALTER TABLE idmint_worker ADD PRIMARY KEY (layout, worker)");
    node.eventual_id("/snowflake?layout=weibo");
}

#[test]
fn a_rollback_to_a_point_in_time_is_noticed_with_no_node_left_to_tell() {
    let database = Database::on_postgres(Postgres::own(&[]));
    let setup = node(&database.url()).start().stop();
    let go_back = database.postgres_server().point_in_time();
    let running = setup.start();
    running.get("/segment/order?count=500").ids();
    let setup = running.stop();
    go_back();
    assert_eq!(database.max_id("order"), 1);
    let running = setup.start();
    assert_eq!(running.eventual_id("/segment/order"), SKIP + 1);
    running.until_logged("another server");
}

#[test]
fn a_rollback_to_a_point_in_time_of_either_side_repeats_nothing_with_a_witness() {
    let sides = [(); 2].map(|()| Database::on_postgres(Postgres::own(&[])));
    sides[0].pair_with(&sides[1]);
    let mut ledger = Ledger::default();
    let node = Ledger::tags(sides[0].node_with(&sides[1])).start();
    for side in &sides {
        let go_back = side.postgres_server().point_in_time();
        ledger.draw(&[&node]);
        node.until_repaired(go_back);
        ledger.draw(&[&node]);
    }
    ledger.check();
}

#[test]
fn a_standby_that_is_promoted_with_no_node_left_to_tell_is_noticed_by_its_timeline() {
    let [primary, standby] = Database::replicated_postgres();
    let hosts = [&primary, &standby].map(|database| database.server().port().address());
    let url = primary.url().replace(&hosts[0], &hosts.join(","));
    let setup = node(&url).start().stop();
    assert!(setup.run("doctor").out().contains("asynchronous"));
    standby.lag_behind(&primary);
    assert_eq!(setup.run("next order").out(), "1\n");
    primary.server().kill();
    standby.promote();
    assert_eq!(setup.start().eventual_id("/segment/order"), SKIP + 1);
}

#[test]
fn a_copy_of_the_database_or_of_its_rows_is_noticed_and_a_vacuum_under_a_node_is_not() {
    let database = Database::postgres();
    let running = node(&database.url()).start();
    let recorded = || database.number("SELECT term FROM idmint_section WHERE tag = ''");
    let before = recorded();
    database.sql("VACUUM FULL");
    until("the node has vouched for the tables", || {
        recorded() != before
    });
    let setup = running.stop();
    assert_eq!(setup.run("next order").out(), "1\n");

    let (server, name) = (database.server(), database.name());
    server.sql(
        "",
        &format!("CREATE DATABASE {name}_copy OWNER app TEMPLATE {name}"),
    );
    database.sql(
        "CREATE TEMP TABLE kept AS TABLE idmint_tag; TRUNCATE idmint_tag; \
         INSERT INTO idmint_tag TABLE kept",
    );
    for url in [server.url(&format!("{name}_copy")), database.url()] {
        assert!(
            node(&url)
                .run("doctor")
                .out()
                .contains("may have been restored")
        );
    }
}

#[test]
fn through_pgbouncer_nothing_repeats_across_a_crash_and_a_restore() {
    let database = Database::on_postgres(Postgres::own(&[]));
    let pooler = Pgbouncer::before(database.postgres_server());
    let url = database.url_through(pooler.port.number);
    let mut ledger = Ledger::default();
    let [a, b] = [(); 2].map(|()| Ledger::tags(Setup::new(&url)).start());
    a.setup().run("doctor").out();
    let dump = database.dump();
    ledger.draw(&[&a, &b]);
    database.server().kill();
    database.server().start();
    ledger.draw(&[&a, &b]);
    database.restore(&dump);
    until("the store has settled", || {
        (a.log() + &b.log()).contains("the store has settled")
    });
    ledger.draw(&[&a, &b]);
    ledger.check();
}
