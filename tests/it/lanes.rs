//! Several independent databases, each with its own share of the IDs.

use crate::support::*;

pub fn settings(lanes: &[(&Database, i64)]) -> String {
    let lane = |(database, offset): &(&Database, i64)| {
        format!("[[lanes]]\nurl = '{}'\noffset = {offset}\n", database.url())
    };
    lanes.iter().map(lane).collect()
}

pub fn node(settings: &str) -> Setup {
    Setup::new("").without("IDMINT_DATABASE_URL").toml(settings)
}

/// Runs a command with these settings, and returns its output or its complaint.
fn run(settings: &str, arguments: &str) -> Result<String, String> {
    let setup = node("");
    setup.write("lanes.toml", settings);
    let output = idmint()
        .args(arguments.split(' '))
        .arg("--config")
        .arg(setup.path("lanes.toml"))
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() {
        Ok(text(output.stdout))
    } else {
        Err(text(output.stderr))
    }
}

fn lanes_up(node: &Node) -> Vec<bool> {
    let status = node.admin_get("/status");
    status["lanes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|lane| lane["up"] == true)
        .collect()
}

#[test]
fn with_each_of_two_lanes_killed_in_turn_no_request_fails_and_no_id_repeats() {
    let (odd, even) = (Database::own(), Database::own());
    let settings = settings(&[(&odd, 1), (&even, 0)]);
    run(&settings, "migrate").unwrap();
    let start = || {
        node(&settings)
            .tag("order", "step = 40, max_step = 400")
            .start()
    };
    let (a, b) = (start(), start());
    odd.sql("INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES ('by_sql', 700, 4)");
    assert_eq!(a.id("/segment/by_sql"), 701);
    until("both tags are copied", || {
        even.number("SELECT COUNT(*) FROM leaf_alloc") == 2
    });
    until("every lane is up", || {
        [&a, &b].iter().all(|node| lanes_up(node) == [true, true])
    });
    let load = Load::start(
        &[&a, &a, &b],
        &["/segment/order", "/segment/order?count=25"],
    );
    load.until_more(5_000);
    assert_eq!(a.get("/range/order?count=5").json()["stride"], 2);

    odd.server().kill();
    load.until_more(5_000);
    let fresh = start();
    let mut more = vec![fresh.id("/segment/order")];
    assert_eq!(more[0] % 2, 0);
    assert!(b.id("/segment/by_sql") >= 700);
    a.admin("POST", "/tags", json!({"name": "new"}))
        .problem(503, "store_unavailable", "store");
    odd.server().start();
    until("every lane is up", || {
        [&a, &b, &fresh]
            .iter()
            .all(|node| lanes_up(node) == [true, true])
    });

    even.server().kill();
    load.until_more(5_000);
    a.register(json!({"name": "meanwhile", "start": 9_000}));
    a.admin("PATCH", "/tags/order", json!({"step": 41}))
        .expect(200);
    a.admin("POST", "/tags/order/advance", json!({"to": 50_000_000}))
        .expect(200);
    even.server().start();
    until("the lane catches up", || {
        even.sql("SELECT revision FROM idmint_catalog")
            == odd.sql("SELECT revision FROM idmint_catalog")
    });
    assert_eq!(
        even.number("SELECT step FROM leaf_alloc WHERE biz_tag = 'order'"),
        41
    );
    until("every lane is up", || {
        [&a, &b].iter().all(|node| lanes_up(node) == [true, true])
    });
    let_changes_spread();
    odd.server().kill();
    assert_eq!(b.id("/segment/meanwhile"), 9_000);
    more.extend(a.get("/segment/order?count=5000").ids());
    assert!(more[1] >= 50_000_000);

    let outcome = load.finish();
    outcome.assert_no_failure();
    outcome.by_client.iter().for_each(|ids| assert_rising(ids));
    assert_distinct(&[outcome.ids(), more].concat());
}

#[test]
fn going_from_one_database_to_lanes_fences_the_old_nodes_and_repeats_nothing() {
    let (first, second) = (Database::own(), Database::shared());
    let settings = settings(&[(&first, 0), (&second, 1)]);
    let old = first
        .node()
        .tag("order", "step = 30, max_step = 30")
        .start();
    let load = Load::start(&[&old], &["/segment/order?count=10"]);
    load.until_more(2_000);
    assert!(node(&settings).refusal().contains("run `idmint migrate`"));

    run(&settings, "migrate").unwrap();
    until("the old node is fenced", || !old.store_is_up());
    old.get("/segment/order?count=100")
        .problem(503, "store_unavailable", "[[lanes]]");
    assert!(first.node().refusal().contains("[[lanes]]"));
    run(&settings, "migrate").unwrap();

    let (a, b) = (node(&settings).start(), node(&settings).start());
    let evens = a.get("/segment/order?count=3000").ids();
    // B has issued nothing, so only the copied counter keeps it above the old node.
    a.stop();
    first.server().kill();
    let odds = eventually("the second lane serves", || {
        Some(b.get("/segment/order?count=3000")).filter(|a| a.status == 200)
    })
    .ids();
    assert!(evens.iter().all(|id| id % 2 == 0) && odds.iter().all(|id| id % 2 == 1));
    assert_distinct(&[load.finish().ids(), evens, odds].concat());
}

#[test]
fn after_three_ids_and_a_restart_the_fourth_is_higher() {
    let database = Database::sqlite();
    let settings = format!("stride = 10\n{}", settings(&[(&database, 3)]));
    run(&settings, "migrate").unwrap();
    run(&settings, "tag add order --limit 60 --step 3").unwrap();
    assert_eq!(
        run(&settings, "next order --count 3").unwrap(),
        "3\n13\n23\n"
    );
    let node = node(&settings).start();
    assert_eq!([(); 3].map(|()| node.id("/segment/order")), [33, 43, 53]);
    node.crash()
        .start()
        .get("/segment/order")
        .problem(409, "exhausted", "60");
}

#[test]
fn databases_that_claim_one_lane_or_disagree_on_the_stride_are_refused() {
    let [a, b, c, d] = [(); 4].map(|()| Database::sqlite());
    run(&settings(&[(&a, 0), (&b, 1)]), "migrate").unwrap();
    run(&format!("database_url = '{}'", d.url()), "tag add own").unwrap();
    for (lanes, words) in [
        (&[(&a, 0), (&c, 1)][..], "is offset 1 of stride 2"),
        (&[(&a, 0), (&b, 1), (&c, 2)], "of stride 2"),
        (&[(&b, 1), (&a, 0)], "the first"),
        (&[(&c, 0), (&b, 1)], "the first"),
        (&[(&c, 0), (&c, 1)], "this one database"),
        (&[(&c, 0), (&d, 1)], "must be empty"),
        (&[(&c, 0), (&d, 0)], "offset of its own"),
    ] {
        let refusal = run(&settings(lanes), "migrate").unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
    assert_eq!(c.number("SELECT min_format FROM idmint_store"), 1);
    assert!(
        node(&settings(&[(&a, 1), (&b, 0)]))
            .refusal()
            .contains("recorded as offset 0")
    );

    let other = Database::sqlite();
    run(&settings(&[(&c, 0), (&other, 1)]), "migrate").unwrap();
    let mixed = node(&settings(&[(&a, 0), (&other, 1)])).start();
    mixed.until_logged("it is a lane of the store");
    assert_eq!(lanes_up(&mixed), [true, false]);
}

#[test]
fn a_first_lane_that_is_restored_from_before_the_lanes_is_fenced_again() {
    let (first, second) = (Database::shared(), Database::sqlite());
    let settings = settings(&[(&first, 0), (&second, 1)]);
    run(&settings, "migrate").unwrap();
    let running = node(&settings).start();
    first.sql("BEGIN; DELETE FROM idmint_lane; UPDATE idmint_store SET min_format = 1; DELETE FROM idmint_node; COMMIT");
    running.until_logged("the store has settled");
    assert!(first.node().refusal().contains("[[lanes]]"));
    assert_eq!(first.number("SELECT COUNT(*) FROM idmint_lane"), 2);
}

#[test]
fn a_second_lane_that_forgets_is_repaired_too() {
    let (first, second) = (Database::own(), Database::shared());
    let settings = settings(&[(&first, 0), (&second, 1)]);
    run(&settings, "migrate").unwrap();
    run(&settings, "tag add order --step 10").unwrap();
    let start = || node(&settings).set("rewind_skip", "0").start();
    let (a, b) = (start(), start());
    until("the tag is copied", || {
        second.sql("SELECT revision FROM idmint_catalog") == ["1"]
    });
    first.server().kill();
    a.eventual_id("/segment/order");
    let last = *a.get("/segment/order?count=500").ids().last().unwrap();
    second.sql(
        "BEGIN; UPDATE idmint_node SET heartbeat = 0; UPDATE idmint_tag SET high = 0 WHERE name = 'order'; \
         UPDATE leaf_alloc SET max_id = 1; COMMIT",
    );
    assert!(b.eventual_id("/segment/order") > last);
}

#[test]
fn a_lane_that_was_down_is_not_joined_after_close() {
    let first = Database::shared();
    let second = Database::own();
    let settings = settings(&[(&first, 0), (&second, 1)]);
    run(&settings, "migrate").unwrap();
    run(&settings, "tag add order").unwrap();
    second.server().kill();
    let config = idmint::Config::from_toml(&settings).unwrap();
    let mint = idmint::Mint::open_blocking(config).unwrap();
    mint.close_blocking().unwrap();
    second.server().start();

    // A node that starts now joins and copies the tag, which takes as long as the closed one needs.
    let other = node(&settings).start();
    until("the other node has joined", || {
        lanes_up(&other) == [true, true]
    });
    let_changes_spread();
    assert_eq!(second.number("SELECT COUNT(*) FROM idmint_node"), 1);
    let refusal = mint.handle("order").next_blocking().unwrap_err();
    assert!(refusal.to_string().contains("closed"), "{refusal}");
}

#[test]
fn a_lane_with_both_a_url_and_a_url_file_warns_and_fails_the_doctor() {
    let first = Database::sqlite();
    let second = Database::sqlite();
    let settings = settings(&[(&first, 0), (&second, 1)]);
    let setup = node(&settings).toml("url_file = 'second'");
    setup.write("second", &second.url());
    let migrated = setup.run("migrate");
    migrated.out();
    assert!(
        migrated.err.contains("both url and url_file"),
        "{migrated:?}"
    );
    let doctor = setup.run("doctor");
    assert_eq!(doctor.code, 1);
    assert!(doctor.out.contains("FAIL  settings"), "{doctor:?}");
    setup.start().until_logged("both url and url_file");
}
