//! What an earlier release stored opens whole.

use crate::support::*;

const RELEASED: [&str; 7] = [
    "0001_first.sql",
    "0002_sequences.sql",
    "0003_recovery.sql",
    "0004_lanes.sql",
    "0005_secret.sql",
    "0006_records.sql",
    "0007_ledger.sql",
];

/// The text of the first `count` migrations of a kind of database.
fn migrations(kind: &str, count: usize) -> String {
    let read = |name| {
        std::fs::read_to_string(format!(
            "{}/migrations/{kind}/{name}",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap()
    };
    RELEASED[..count]
        .iter()
        .map(read)
        .collect::<String>()
        .replace('\r', "")
}

fn stores_at(count: usize, rows: &str) -> [Database; 3] {
    let kinds = [
        (Database::mysql(), "mysql"),
        (Database::postgres(), "postgres"),
        (Database::sqlite(), "sqlite"),
    ];
    kinds.map(|(database, kind)| {
        let mut script = migrations(kind, count) + rows;
        if kind == "postgres" {
            // The sample of format 4 has a name as bytes, where PostgreSQL has text.
            let with_text = script
                .replace("VARBINARY(64)", "TEXT")
                .replace("X'745f6c6561665f616c6c6f63'", "'t_leaf_alloc'");
            script = format!("SET ROLE app; {with_text}");
        }
        database.sql(&script);
        database
    })
}

#[test]
fn released_migrations_are_unchanged() {
    let checksum = |kind| crc32fast::hash(migrations(kind, RELEASED.len()).as_bytes());
    assert_eq!(
        ["mysql", "postgres", "sqlite"].map(checksum),
        [0xc8253ca5, 0x765bd851, 0xae9aae8b]
    );
}

#[test]
fn a_store_of_format_5_opens_whole() {
    for database in stores_at(7, include_str!("../formats/5.sql")) {
        let clock = Setup::offset_to("2027-01-10T00:00:00Z");
        let node = database
            .node()
            .set("expect_store", "aa")
            .clock(&clock)
            .start();
        let take = |key: &str, request: &str| {
            crate::exact::take(&node, &format!("/sequence/invoice/{key}"), request).body
        };
        assert_eq!(take("acme", "order-1"), "acme/2026-27/0012");
        assert_eq!(take("acme", "order-2"), "acme/2026-27/0013");
        assert_eq!(take("idle", "order-3"), "idle/2026-27/0016");
    }
}

#[test]
fn a_store_of_format_4_opens_whole() {
    for database in stores_at(5, include_str!("../formats/4.sql")) {
        let node = database.node().set("expect_store", "aa").start();
        assert_eq!(node.id("/segment/order"), 5_001);
        let tag = node.admin_get("/tags/order");
        assert_eq!(
            json!([tag["limit"], tag["step"], tag["description"]]),
            json!(["99999", 50, "orders"])
        );
    }
}

#[test]
fn a_store_and_a_witness_of_format_3_open_whole() {
    let side = |own: &str| stores_at(5, &[include_str!("../formats/3.sql"), own].concat());
    let stores = side(include_str!("../formats/3-store.sql"));
    let witnesses = side(include_str!("../formats/3-witness.sql"));
    for (store, witness) in stores.iter().zip(witnesses.iter().rev()) {
        assert!(store.node().refusal().contains("witness_url"));
        let node = store.node_with(witness).set("expect_store", "aa").start();
        let ids = ["order", "newer"].map(|tag| node.id(&format!("/segment/{tag}")));
        assert_eq!(ids, [700, 15]);
        assert_eq!(node.admin_get("/tags/newer")["description"], "only here");
        node.get("/segment/gone").expect(410);
        assert_eq!(twitter(node.id("/snowflake")).1, 1022);
        // Sections 0 and 1.
        let values = ["d", "a"].map(|key| node.eventual_id(&format!("/sequence/inbox/{key}")));
        assert_eq!(values, [301, 901]);
    }
}

#[test]
fn a_store_of_format_2_opens_whole() {
    for database in stores_at(4, include_str!("../formats/2.sql")) {
        let lanes = format!(
            "stride = 3\n[[lanes]]\nurl = '{}'\noffset = 1",
            database.url()
        );
        let node = database
            .node()
            .without("IDMINT_DATABASE_URL")
            .toml(&lanes)
            .start();
        assert_eq!(node.get("/segment/order?count=2").ids(), [202, 205]);
        // Sections 0 and 1.
        let values = ["d", "a"].map(|key| node.eventual_id(&format!("/sequence/inbox/{key}")));
        assert_eq!(values, [301, 901]);
        assert_eq!(node.admin_get("/status")["store"]["rewinds"], 1);
    }
}

#[test]
fn a_store_of_format_1_opens_whole() {
    for database in stores_at(1, include_str!("../formats/1.sql")) {
        let node = database
            .node()
            .set("expect_store", "0123456789abcdef0123456789abcdef")
            .start();
        let ids = ["Order", "guarded", "by_sql"].map(|tag| node.id(&format!("/segment/{tag}")));
        assert_eq!(ids, [5_000, 71, 9]);
        assert_eq!(twitter(node.id("/snowflake")).1, 1022);
        node.id("/snowflake/event");
        node.get("/segment/gone").expect(410);
        node.admin("POST", "/tags", json!({"name": "order"}))
            .expect(409);

        let fields = |tag: &str, names: &[&str]| {
            let tag = node.admin_get(&format!("/tags/{tag}"));
            json!(names.iter().map(|&name| &tag[name]).collect::<Vec<_>>())
        };
        assert_eq!(
            fields(
                "Order",
                &["description", "start", "limit", "step", "max_step", "warm"]
            ),
            json!(["orders", "100", "99999", 50, 500, true])
        );
        assert_eq!(
            fields("guarded", &["fallback", "limit"]),
            json!(["js-safe", "499999999999999"])
        );
        assert_eq!(
            fields("event", &["layout", "description"]),
            json!(["weibo", "events"])
        );
    }
}

#[test]
fn a_later_migration_is_no_obstacle_but_a_later_format_is() {
    let database = Database::mysql();
    let setup = database.node().tag("order", "").start().stop();
    database.sql("INSERT INTO idmint_migration (version) VALUES (9999)");
    let node = setup.start();
    assert_eq!(node.id("/segment/order"), 1);
    database.sql("UPDATE idmint_store SET min_format = 9999");
    node.get("/segment/order?count=5000")
        .problem(503, "store_unavailable", "upgrade idmint");
    assert!(database.node().refusal().contains("upgrade idmint"));
}

/// The scrambled numbers here were computed by another program, from the standard.
#[test]
fn business_numbers_go_on_from_their_stored_counters_and_keys() {
    for database in stores_at(5, include_str!("../formats/numbers.sql")) {
        let node = database
            .node()
            .clock(&Setup::offset_to("2027-02-28T20:00:00Z"))
            .start();
        node.register(json!({"name": "fresh", "scramble": {"digits": 12}}));
        let numbers = ["hidden", "daily", "monthly", "fresh"]
            .map(|tag| node.get(&format!("/segment/{tag}")).body);
        assert_eq!(
            numbers,
            [
                "3467884825",
                "D270301-5053584",
                "20270200Z19",
                "516155628526"
            ]
        );
    }
}
