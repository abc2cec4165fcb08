//! `idmint witness`.

use crate::support::*;

/// A paired store and witness, a node on them, and the IDs that it has given.
fn in_use() -> (Database, Database, Node, Ledger) {
    let [store, witness] = [Database::shared(), Database::shared()];
    store.pair_with(&witness);
    let node = Ledger::tags(store.node_with(&witness)).start();
    let mut ledger = Ledger::default();
    ledger.draw(&[&node]);
    (store, witness, node, ledger)
}

#[test]
fn a_witness_that_has_been_replaced_is_refused_and_the_new_one_remembers_everything() {
    let (store, old, on_old, mut ledger) = in_use();
    let dump = store.dump();
    ledger.draw(&[&on_old]);
    let new = Database::sqlite();
    store
        .node_with(&new)
        .run("migrate")
        .fails(1, "witness replace");
    store.node_with(&new).run("witness replace").out();
    store.node_with(&new).run("witness replace").out();
    on_old.until_logged("another witness");
    ledger.drain(&on_old);
    assert!(store.node_with(&old).refusal().contains("another witness"));
    ledger.draw(&[&Ledger::tags(store.node_with(&new)).start()]);

    // The dump names the old witness, but this node has seen that one replaced.
    store.restore(&dump);
    let_changes_spread();
    on_old.get("/segment/order").expect(503);
    on_old.crash();
    ledger.draw(&[&Ledger::tags(store.node_with(&new)).start()]);
    ledger.check();
    assert!(store.node_with(&old).refusal().contains("another witness"));
}

#[test]
fn a_witness_that_is_restored_from_before_its_pairing_is_refused_until_it_is_replaced() {
    let (_store, witness, node, mut ledger) = in_use();
    let dump = witness.dump();
    witness.wipe();
    node.setup().run("witness replace").out();
    ledger.draw(&[&node]);

    witness.restore(&dump);
    node.setup().run("next order").fails(1, "witness replace");
    node.setup().run("witness replace").out();
    ledger.draw(&[&node]);
    ledger.check();
}

/// Cuts off the owner of a section, and has `fill` fill one side. The side that it returns then
/// loses the owner's lease, and no other node may take the section while that lease runs.
fn check_order_after(is_paired: bool, fill: fn(&[Database; 2]) -> &Database) {
    let sides = [Database::shared(), Database::shared()];
    let [store, witness] = &sides;
    if is_paired {
        store.pair_with(witness);
    } else {
        run(store, "migrate").out();
    }
    let path = "/sequence/inbox/ann";
    let with_tag = |setup: Setup| {
        let setup = setup.set("lease", "12s").set("request_timeout", "1s");
        setup.tag("inbox", "mode = 'sequence', sections = 1")
    };
    let (store_url, to_store) = store.proxied_url();
    let (witness_url, to_witness) = witness.proxied_url();
    let owner = with_tag(Setup::new(&store_url).set("witness_url", &witness_url)).start();
    let mut values = vec![owner.eventual_id(path)];
    to_store.cut();
    to_witness.cut();

    fill(&sides).sql("DELETE FROM idmint_owner WHERE token <> ''");
    let next_owner = with_tag(store.node_with(witness)).start();
    values.push(next_owner.eventual_id(path));
    let late = owner.get(path);
    if late.status == 200 {
        values.extend(late.ids());
    }
    assert_rising(&values);
}

#[test]
fn a_sequence_does_not_step_back_if_the_store_forgets_right_after_the_pairing() {
    check_order_after(false, |[store, witness]| {
        store.pair_with(witness);
        store
    });
}

#[test]
fn a_sequence_does_not_step_back_if_the_store_forgets_right_after_a_replace() {
    check_order_after(true, |[store, witness]| {
        witness.wipe();
        store.node_with(witness).run("witness replace").out();
        store
    });
}

#[test]
fn a_sequence_does_not_step_back_if_the_witness_forgets_right_after_a_rebuild() {
    check_order_after(true, |[store, witness]| {
        store.wipe();
        store.node_with(witness).run("witness rebuild").out();
        witness
    });
}

#[test]
fn migrate_repairs_with_no_node_running_so_that_the_other_side_can_forget_next() {
    let (store, witness, node, mut ledger) = in_use();
    let dumps = [store.dump(), witness.dump()];
    ledger.draw(&[&node]);
    let setup = node.crash();
    store.restore(&dumps[0]);
    setup.run("migrate").out();
    witness.restore(&dumps[1]);
    ledger.draw(&[&setup.start()]);
    ledger.check();
}

#[test]
fn running_nodes_go_on_once_an_emptied_side_has_been_filled() {
    let (store, witness, node, mut ledger) = in_use();
    for (side, command) in [(&witness, "witness replace"), (&store, "witness rebuild")] {
        side.wipe();
        // The log has only the first cause of an outage, which may be the dropped database.
        until(command, || {
            node.admin_get("/status").to_string().contains(command)
        });
        node.setup().run(command).out();
        ledger.draw(&[&node]);
    }
    ledger.check();
}

#[test]
fn a_lost_store_is_rebuilt_elsewhere_from_its_witness_and_a_file_of_tags() {
    let (store, witness, node, mut ledger) = in_use();
    store.sql("INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES ('by_sql', 700, 4)");
    let last = node.id("/segment/by_sql");
    let id = node.admin_get("/status")["store"]["id"].clone();
    node.crash();

    let used = Database::sqlite();
    run(&used, "tag add order").out();
    used.node_with(&witness)
        .run("witness rebuild")
        .fails(1, "empty database");
    let new = Database::shared();
    let setup = Ledger::tags(new.node_with(&witness));
    setup.write("tags.toml", "[[tags]]\nname = 'by_sql'\nstpe = 4");
    setup.run("witness rebuild tags.toml").fails(1, "stpe");
    assert_eq!(new.tables(), [""; 0]);
    setup.write(
        "tags.toml",
        "[[tags]]\nname = 'by_sql'\nstep = 4\n[[tags]]\nname = 'more'",
    );
    setup.run("witness rebuild tags.toml").out();

    let node = setup.set("expect_store", id.as_str().unwrap()).start();
    ledger.draw(&[&node]);
    ledger.check();
    assert!(node.id("/segment/by_sql") > last);
    assert_eq!(node.admin_get("/tags/by_sql")["step"], 4);
    assert_eq!(node.id("/segment/more"), 1);
}

#[test]
fn removing_a_witness_first_gives_the_store_what_it_has_lost() {
    let (store, witness, node, mut ledger) = in_use();
    let dump = store.dump();
    ledger.draw(&[&node]);
    let setup = node.crash();
    store.restore(&dump);
    setup.run("witness remove").out();
    setup.run("witness remove").out();
    assert_eq!(store.number("SELECT min_format FROM idmint_store"), 1);
    ledger.draw(&[&Ledger::tags(store.node()).start(), &setup.start()]);
    ledger.check();

    store.pair_with(&witness);
    assert!(store.node().refusal().contains("witness_url"));
}

#[test]
fn running_nodes_follow_the_removal_of_their_witness() {
    let (store, _witness, node, mut ledger) = in_use();
    node.setup().run("witness remove").out();
    until("the node is unpaired", || node.flag("witness_paired") == 0);
    ledger.draw(&[&node, &Ledger::tags(store.node()).start()]);
    ledger.check();
}

#[test]
fn a_witness_that_is_lost_is_given_up_only_on_request() {
    let (store, witness, node, mut ledger) = in_use();
    let setup = node.crash();
    witness.wipe();
    setup.run("witness remove").fails(1, "lost for good");
    run(&store, "witness remove").fails(1, "witness_url");
    run(&store, "witness remove --lost").out();
    ledger.draw(&[&Ledger::tags(store.node()).start()]);
    ledger.check();
}

#[test]
fn a_copy_becomes_a_separate_store_but_the_original_does_not() {
    let (store, witness, node, mut ledger) = in_use();
    let id = node.admin_get("/status")["store"]["id"].clone();
    let staging = Database::shared();
    staging.restore(&store.dump());
    node.setup()
        .run("witness detach")
        .fails(1, "name only the copy");
    run(&store, "witness detach").fails(1, "is using it");

    let detached = run(&staging, "witness detach");
    assert_ne!(detached.out().trim(), id);
    assert!(
        staging
            .node_with(&witness)
            .refusal()
            .contains("the witness of the store")
    );
    let expecting = staging.node().set("expect_store", id.as_str().unwrap());
    assert!(expecting.refusal().contains("expect_store"));
    Ledger::default().draw(&[&Ledger::tags(staging.node()).start()]);
    staging.pair_with(&Database::sqlite());
    ledger.draw(&[&node]);
    ledger.check();
}
