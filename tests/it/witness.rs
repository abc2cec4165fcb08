//! A store with a witness: pairing, repairs, and a witness that is slow or down.

use crate::support::*;

fn paired() -> [Database; 2] {
    let [store, witness] = [Database::shared(), Database::shared()];
    store.pair_with(&witness);
    [store, witness]
}

#[test]
fn running_nodes_switch_to_their_witness_without_a_failed_segment_request() {
    let [store, witness] = [Database::shared(), Database::shared()];
    let tagged = |setup: Setup| setup.tag("order", "step = 20, max_step = 20");
    let left_behind = tagged(store.node()).set("request_timeout", "1s").start();
    let first = left_behind.get("/segment/order?count=500").ids();
    let [a, b] = [(); 2].map(|()| tagged(store.node_with(&witness)).start());
    let early_dump = store.dump();
    assert_eq!(a.flag("witness_paired"), 0);
    assert_eq!(witness.tables(), [""; 0]);

    let load = Load::start(&[&a, &b], &["/segment/order?count=10"]);
    load.until_more(500);
    store.pair_with(&witness);
    for node in [&a, &b] {
        until("the node is paired", || node.flag("witness_paired") == 1);
    }
    load.until_more(2_000);
    let outcome = load.finish();
    outcome.assert_no_failure();

    let answer = left_behind.get("/segment/order?count=500");
    answer.problem(503, "store_unavailable", "witness_url");
    left_behind.crash();
    assert!(store.node().refusal().contains("witness_url"));
    for command in ["tag add other", "next order", "migrate", "recover --skip 1"] {
        run(&store, command).fails(1, "witness_url");
    }

    // This dump knows of no witness, so the nodes stamp it again.
    a.until_repaired(|| store.restore(&early_dump));
    assert!(store.node().refusal().contains("witness_url"));
    let last = [
        a.eventual_id("/segment/order?count=500"),
        b.eventual_id("/segment/order?count=500"),
    ];
    assert_distinct(&[&first[..], &outcome.ids(), &last].concat());
}

#[test]
fn serve_creates_neither_side_and_a_database_with_another_use_is_no_witness() {
    let [store, witness] = [Database::shared(), Database::shared()];
    assert!(
        store
            .node_with(&witness)
            .refusal()
            .contains("idmint migrate")
    );
    assert_eq!([store.tables(), witness.tables()], [[""; 0]; 2]);
    store.pair_with(&witness);

    let other = Database::shared();
    run(&other, "tag add order").out();
    let copy = Database::shared();
    copy.restore(&other.dump());
    let busy = Database::sqlite();
    run(&busy, "tag add order").out();
    for (wrong, cause) in [
        (&witness, "the witness of the store"),
        (&store, "holds the store"),
        (&busy, "holds the store"),
        (&copy, "a copy of it"),
        (&other, "named twice"),
    ] {
        other.node_with(wrong).run("migrate").fails(1, cause);
        assert!(other.node_with(wrong).refusal().contains(cause), "{cause}");
    }
    let swapped = Database::shared().node_with(&store).run("migrate");
    swapped.fails(1, "holds the store");
    assert!(witness.node().refusal().contains("is the witness of"));
    assert!(
        witness
            .node_with(&store)
            .refusal()
            .contains("is the witness of")
    );
    assert_eq!(run(&other, "next order").out(), "1\n");
}

#[test]
fn each_kind_of_database_witnesses_the_others() {
    let kinds = [Database::sqlite, Database::mysql, Database::postgres];
    for (store, witness) in [(0, 0), (0, 1), (1, 0), (1, 2), (2, 1)] {
        let [store, witness] = [kinds[store](), kinds[witness]()];
        store.pair_with(&witness);
        let mut ledger = Ledger::default();
        let mut setup = Ledger::tags(store.node_with(&witness));
        for _ in 0..2 {
            let node = setup.start();
            ledger.draw(&[&node]);
            setup = node.stop();
            store.sql(
                "DELETE FROM idmint_tag WHERE name <> ''; DELETE FROM leaf_alloc; \
                 DELETE FROM idmint_section WHERE tag <> ''; \
                 DELETE FROM idmint_worker WHERE layout <> ''",
            );
        }
        ledger.check();
    }
}

#[test]
fn idle_tags_are_repaired_so_that_the_two_sides_can_forget_in_turn() {
    let [store, witness] = paired();
    let node = || Ledger::tags(store.node_with(&witness));
    let mut ledger = Ledger::default();
    let idle = node().start();
    let dumps = [store.dump(), witness.dump()];
    let busy = node().start();
    ledger.draw(&[&busy]);
    busy.register(json!({"name": "newer", "step": 7, "description": "kept"}));
    let last = busy.id("/segment/newer");
    busy.register(json!({"name": "gone"}));
    busy.retire("gone");
    busy.crash();

    idle.until_repaired(|| store.restore(&dumps[0]));
    idle.until_repaired(|| witness.restore(&dumps[1]));
    for side in ["store", "witness"] {
        assert!(
            idle.log()
                .contains(&format!("the {side} may have lost writes"))
        );
        assert!(
            idle.metric(&format!(
                "witness_repairs_total{{lane=\"0\",side=\"{side}\"}}"
            )) > Some(0.0)
        );
    }
    idle.crash();
    store.restore(&dumps[0]);
    let fresh = node().start();
    ledger.draw(&[&fresh]);
    ledger.check();
    assert!(fresh.id("/segment/newer") > last);
    let newer = fresh.admin_get("/tags/newer");
    assert_eq!(
        json!([newer["step"], newer["description"]]),
        json!([7, "kept"])
    );
    fresh.get("/segment/gone").expect(410);
    assert_eq!(fresh.admin_get("/status")["store"]["rewinds"], 0);
}

#[test]
fn a_tag_that_the_store_has_lost_goes_on_above_its_ids_and_keeps_its_format() {
    let [store, witness] = paired();
    let setup = store.node_with(&witness);
    let dump = store.dump();
    let lose_and_add = |tag: &str| {
        store.restore(&dump);
        setup.run(&format!("tag add {tag}"))
    };
    let mut numbers = Vec::new();
    for _ in 0..2 {
        for tag in ["plain", "coded --format 7{id:06}", "hidden --scramble 7"] {
            lose_and_add(tag).out();
            let name = tag.split(' ').next().unwrap();
            let drawn = setup.run(&format!("next {name} --count 50"));
            numbers.extend(drawn.out().lines().map(|line| format!("{name} {line}")));
        }
    }
    let distinct: std::collections::HashSet<_> = numbers.iter().collect();
    assert_eq!((distinct.len(), numbers.len()), (300, 300));

    for tag in [
        "coded --format 70{id:05}",
        "coded",
        "hidden --scramble 8",
        "hidden",
    ] {
        lose_and_add(tag).fails(1, "can never change");
    }
    lose_and_add("PLAIN").fails(1, "plain");
}

#[test]
fn while_the_witness_is_down_buffers_serve_and_every_report_names_it() {
    let [store, witness] = paired();
    let (url, proxy) = witness.proxied_url();
    let node = Ledger::tags(store.node().set("witness_url", &url)).start();
    let mut ledger = Ledger::default();
    ledger.draw(&[&node]);
    node.id("/segment/order");
    let report = node.setup().run("doctor");
    assert!(
        report.out().contains("it is paired with its store"),
        "{report:?}"
    );
    assert!(report.out().contains("on the same server as its store"));

    proxy.cut();
    node.until_logged("the witness is down");
    let status = node.admin_get("/status");
    assert_eq!(
        [&status["store"]["up"], &status["store"]["witness"]["up"]],
        [true, false]
    );
    assert_eq!(
        ["store_up", "witness_up"].map(|name| node.flag(name)),
        [1, 0]
    );
    node.get("/readyz").expect(200);
    let report = node.setup().run("doctor");
    assert!(
        report.code == 1 && report.out.contains("the witness cannot be used"),
        "{report:?}"
    );
    node.id("/segment/order");
    ledger.drain(&node);
    node.get("/segment/order")
        .problem(503, "store_unavailable", "its witness");
    assert!(!node.log().contains("the store is down"));

    proxy.heal();
    node.until_logged("the witness is back");
    ledger.draw(&[&node]);
    ledger.check();
}

#[test]
fn a_range_that_takes_too_long_to_confirm_is_not_used() {
    use sqlx::{ConnectOptions, Executor};
    let [store, witness] = [Database::shared(), Database::mysql()];
    store.pair_with(&witness);
    let node = store
        .node_with(&witness)
        .tag("order", "step = 10, max_step = 10")
        .start();
    block_on(async {
        let mut root = witness
            .mysql_server()
            .as_root(witness.name())
            .connect()
            .await
            .unwrap();
        let delay_the_first_range = "CREATE TRIGGER slow BEFORE UPDATE ON idmint_tag FOR EACH ROW \
             SET @slept = IF(NEW.name = 'order' AND NEW.high = 11, SLEEP(3.2), 0)";
        root.execute(delay_the_first_range).await.unwrap();
    });
    assert!(node.eventual_id("/segment/order") > 10);
}

#[test]
fn an_idle_node_asks_as_much_of_each_side_with_many_tags_as_with_none() {
    let [store, witness] = paired();
    let (store_url, to_store) = store.proxied_url();
    let (witness_url, to_witness) = witness.proxied_url();
    let rows: Vec<_> = (0..3_000).map(|n| format!("('t{n}', 50, 10)")).collect();
    store.sql(&format!(
        "INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES {}",
        rows.join(",")
    ));
    let node = Setup::new(&store_url)
        .set("witness_url", &witness_url)
        .start();
    node.until_logged("its witness agree");
    assert_eq!(
        witness.number("SELECT COUNT(*) FROM idmint_tag WHERE high = 50"),
        3_000
    );
    let_changes_spread();

    let heartbeats = || store.number("SELECT MAX(heartbeat) FROM idmint_node");
    let first = heartbeats();
    let before = [to_store.requests(), to_witness.requests()];
    until("ten heartbeats have passed", || heartbeats() >= first + 10);
    let after = [to_store.requests(), to_witness.requests()];
    let beats = (heartbeats() - first + 1) as u64;
    for (before, after) in before.into_iter().zip(after) {
        assert!(
            after - before <= 3 * beats,
            "{} requests in {beats} heartbeats",
            after - before
        );
    }
}

#[test]
fn each_lane_may_have_a_witness_of_its_own() {
    let [odd, even, odd_witness, even_witness] = [(); 4].map(|()| Database::shared());
    let (odd_url, to_odd) = odd.proxied_url();
    let lanes = format!(
        "[[lanes]]\nurl = '{odd_url}'\nwitness_url = '{}'\noffset = 1\n\
         [[lanes]]\nurl = '{}'\nwitness_url = '{}'\noffset = 0",
        odd_witness.url(),
        even.url(),
        even_witness.url()
    );
    let setup = Setup::new("").without("IDMINT_DATABASE_URL").toml(&lanes);
    let mut setup = setup
        .set("rewind_skip", "0")
        .tag("order", "step = 50, max_step = 200");
    setup.run("migrate").out();
    let dumps = [odd.dump(), even.dump()];
    let mut ids = Vec::new();
    for _ in 0..2 {
        let node = setup.start();
        ids.extend(node.get("/segment/order?count=500").ids());
        let revision = "SELECT COALESCE(MAX(revision), 0) FROM idmint_tag WHERE name = 'order'";
        until("the tag is copied", || {
            even_witness.number(revision) == odd.number(revision)
        });
        to_odd.cut();
        until("the second lane serves", || {
            let answer = node.get("/segment/order?count=500");
            ids.extend(
                (answer.status == 200)
                    .then(|| answer.ids())
                    .into_iter()
                    .flatten(),
            );
            ids.last().is_some_and(|id| id % 2 == 0)
        });
        to_odd.heal();
        setup = node.crash();
        odd.restore(&dumps[0]);
        even.restore(&dumps[1]);
    }
    assert_distinct(&ids);
    setup.run("witness remove").fails(1, "--lane");
    setup.run("witness remove --lane 0").out();
    assert_eq!(even.number("SELECT min_format FROM idmint_store"), 2);
}
