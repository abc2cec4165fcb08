//! What a store without a witness notices of restores and of rival servers, and what it leaves alone.

use std::thread::sleep;
use std::time::Duration;

use crate::support::*;

const SKIP: i64 = 1_000_000;

fn node(database: &Database) -> Setup {
    database.node().tag("order", "step = 50, max_step = 50")
}

/// A server records the time of a table in whole seconds.
fn let_a_second_pass() {
    sleep(Duration::from_millis(1_100));
}

#[test]
fn a_recovery_writes_back_the_counters_that_nodes_have_only_read() {
    let database = Database::shared();
    let mut ledger = Ledger::default();
    let node = Ledger::tags(database.node()).start();
    let dump = database.dump();
    ledger.draw(&[&node]);
    let node = node.stop().start();

    database.restore(&dump);
    node.until_logged("the store has settled");
    ledger.draw(&[&node]);
    // The second run has read neither the day's counter nor the first run's worker.
    let mut repeated = ledger.repeated();
    repeated.retain(|kind| !["period", "snowflake"].contains(kind));
    assert_eq!(repeated, [""; 0]);
}

#[test]
fn a_restore_that_overwrites_the_alarm_before_the_write_back_raises_another() {
    let database = Database::shared();
    let node = node(&database).start();
    let dump = database.dump_of(&[
        "idmint_recovery",
        "idmint_section",
        "idmint_tag",
        "idmint_worker",
    ]);
    let mut ids = node.get("/segment/order?count=500").ids();

    // Without `leaf_alloc`, no write-back ends. A dump has that table last.
    database.sql(
        "ALTER TABLE leaf_alloc RENAME TO later; UPDATE later SET max_id = 1; DELETE FROM idmint_node",
    );
    node.until_logged("is settling");
    let alarms = || node.log().matches("may have lost writes; taking").count();
    until("there is an alarm", || alarms() > 0);
    let before = alarms();
    node.process.signal(Signal::STOP);
    database.restore(&dump);
    node.process.signal(Signal::CONT);
    until("there is another alarm", || alarms() > before);

    database.sql("ALTER TABLE later RENAME TO leaf_alloc");
    node.until_logged("the store has settled");
    ids.push(node.eventual_id("/segment/order"));
    assert_rising(&ids);
}

#[test]
fn a_buffer_from_before_a_recovery_is_not_used_after_it() {
    let database = Database::shared();
    let node = node(&database).start();
    assert_eq!(node.id("/segment/order"), 1);
    database.sql("DELETE FROM idmint_node");
    node.until_logged("the store is back");
    assert!(node.eventual_id("/segment/order") > SKIP);
}

#[test]
fn a_dump_restored_while_no_node_ran_is_noticed_once_and_skipped() {
    let database = Database::shared();
    let setup = node(&database).start().stop();
    let dump = database.dump();
    let_a_second_pass();
    database.restore(&dump);
    assert!(setup.run("doctor").out().contains("may have been restored"));

    let node = setup.start();
    assert_eq!(node.eventual_id("/segment/order"), SKIP + 1);
    node.until_logged("made anew while no node ran");
    let setup = node.stop();
    assert!(!setup.run("doctor").out().contains("may have been restored"));
    assert!(setup.start().eventual_id("/segment/order") < 2 * SKIP);
}

#[test]
fn a_command_that_takes_ids_notices_a_restore_too() {
    let database = Database::shared();
    run(&database, "tag add order").out();
    assert_eq!(run(&database, "next order").out(), "1\n");
    let moved = Database::shared();
    let_a_second_pass();
    moved.restore(&database.dump());
    assert!(
        run(&moved, "next order")
            .out()
            .trim()
            .parse::<i64>()
            .unwrap()
            > SKIP
    );
}

#[test]
fn rebuilding_the_tables_under_running_nodes_skips_nothing() {
    let database = Database::mysql();
    let old = node(&database).start();
    assert_eq!(old.id("/segment/order"), 1);
    let mut nodes = vec![old];
    for statement in ["OPTIMIZE TABLE {}", "ALTER TABLE {} FORCE"] {
        let_a_second_pass();
        for table in database.tables() {
            database.sql(&statement.replace("{}", &table));
        }
        let recorded = "SELECT COUNT(*) FROM idmint_section, information_schema.tables \
             WHERE tag = '' AND table_schema = DATABASE() AND table_name = 'idmint_tag' \
             AND term = UNIX_TIMESTAMP(create_time)";
        until("the node has vouched for the tables", || {
            database.number(recorded) == 1
        });
        nodes.push(node(&database).start());
    }
    drop(nodes);
    assert!(node(&database).start().eventual_id("/segment/order") < SKIP);
}

#[test]
fn two_listed_servers_that_take_writes_fail_doctor_and_no_node_chooses_between_them() {
    let [primary, replica] = Database::replicated();
    let urls = format!("{} {}", primary.url(), replica.url());
    let setup = Setup::new(&urls).tag("order", "").start().stop();
    setup.run("doctor").out();
    replica.lag_behind(&primary);
    replica.promote();
    let report = setup.run("doctor");
    assert!(
        report.code == 1 && report.out.contains("take writes"),
        "{report:?}"
    );
    setup.run("next order").fails(1, "take writes");
    let mut node = setup.spawn();
    node.until_logged("take writes");
    node.get("/readyz").expect(503);
    replica.set_read_only(true);
    node.until_ready();
    assert_eq!(node.eventual_id("/segment/order"), 1);

    // Two ways to one server are no rivals.
    let (other_way, _proxy) = primary.proxied_url();
    Setup::new(&format!("{} {other_way}", primary.url()))
        .run("doctor")
        .out();
}
