//! One of idmint's own tables, emptied by hand.

use crate::support::*;

const TABLES: [&str; 7] = [
    "idmint_store",
    "idmint_catalog",
    "idmint_recovery",
    "idmint_tag",
    "idmint_section",
    "idmint_worker",
    "idmint_number",
];

/// Empties each table in turn under a running node, and mends it.
fn check_mending(emptied: &Database, tables: &[&str], setup: impl Fn() -> Setup) {
    let id = setup().run("migrate").out().trim().to_owned();
    let setup = || Ledger::tags(setup()).set("expect_store", &id);
    let mut ledger = Ledger::default();
    let node = setup().start();
    for table in tables {
        ledger.draw(&[&node]);
        emptied.sql(&format!("DELETE FROM {table}"));
        setup().assert_refused_by_all(&[table, "idmint migrate --mend"]);
        let mended = setup().run("migrate --mend");
        assert!(
            mended.code == 0 && mended.err.contains(&format!("mended {table}")),
            "{mended:?}"
        );
    }
    setup().run("doctor").out();
    ledger.draw(&[&node, &setup().start()]);
    ledger.check();
}

#[test]
fn an_emptied_table_is_named_and_mended_with_no_repeat_on_mysql() {
    let database = Database::shared();
    check_mending(&database, &TABLES, || database.node());
}

#[test]
fn an_emptied_table_is_named_and_mended_with_no_repeat_on_sqlite() {
    let database = Database::sqlite();
    check_mending(&database, &TABLES[..2], || database.node());
}

#[test]
fn an_emptied_table_of_either_side_of_a_pairing_is_mended_from_the_other() {
    let [store, witness] = Database::both();
    check_mending(&store, &["idmint_store", "idmint_migration"], || {
        store.node_with(&witness)
    });
    let [store, witness] = Database::both();
    check_mending(&witness, &["idmint_tag"], || store.node_with(&witness));
}

#[test]
fn a_lane_that_has_lost_its_stamp_is_mended_only_as_that_lane() {
    let database = Database::shared();
    let lanes = format!(
        "stride = 2\n[[lanes]]\nurl = '{}'\noffset = 0",
        database.url()
    );
    let setup = Setup::new("").without("IDMINT_DATABASE_URL").toml(&lanes);
    let id = setup.run("migrate").out().to_owned();
    database.sql("DELETE FROM idmint_store");
    run(&database, "migrate --mend").fails(1, "not the lane");
    assert_eq!(setup.run("migrate --mend").out(), id);
    assert!(database.node().refusal().contains("one of several lanes"));
}

#[test]
fn a_store_that_has_lost_the_name_of_leafs_table_uses_no_other() {
    for (witness, loss) in [
        (None, "DELETE FROM"),
        (Some(Database::sqlite()), "DROP TABLE"),
    ] {
        let database = Database::shared();
        for (table, max_id) in [("ids", 5_001), ("leaf_alloc", 1)] {
            database.sql(&format!(
                "CREATE TABLE {table} (biz_tag VARCHAR(128) PRIMARY KEY, max_id BIGINT, step INT); \
                 INSERT INTO {table} VALUES ('order', {max_id}, 10)"
            ));
            if let Database::Postgres(..) = database {
                database.sql(&format!("ALTER TABLE {table} OWNER TO app"));
            }
        }
        let setup = || match &witness {
            Some(witness) => database.node_with(witness),
            None => database.node(),
        };
        let named = setup().set("leaf_table", "ids");
        named.run("migrate").out();
        database.sql(&format!(
            "UPDATE ids SET max_id = 6001; {loss} idmint_leaf_table"
        ));
        setup().assert_refused_by_all(&["idmint_leaf_table"]);
        setup().run("tag list").fails(1, "idmint_leaf_table");
        setup().run("migrate --mend").fails(1, "set leaf_table");
        named.run("migrate --mend").out();
        assert_eq!(setup().start().id("/segment/order"), 6_001);
    }
}
