//! What an earlier release stored opens whole.

use crate::support::*;

const FIRST_MYSQL: &str = include_str!("../../migrations/mysql/0001_first.sql");
const FIRST_SQLITE: &str = include_str!("../../migrations/sqlite/0001_first.sql");

#[test]
fn released_migrations_are_unchanged() {
    let fnv = |text: &str| {
        let bytes = text.bytes().filter(|&byte| byte != b'\r');
        bytes.fold(0x811c_9dc5_u32, |hash, byte| {
            (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
        })
    };
    assert_eq!(
        [FIRST_MYSQL, FIRST_SQLITE].map(fnv),
        [1_169_459_147, 4_220_679_028]
    );
}

#[test]
fn a_store_of_format_1_opens_whole() {
    for (database, schema) in [
        (Database::mysql(), FIRST_MYSQL),
        (Database::sqlite(), FIRST_SQLITE),
    ] {
        database.sql(schema);
        database.sql(include_str!("../formats/1.sql"));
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
