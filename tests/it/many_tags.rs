//! Work on many tags: done in sets, in proportion to its answer, and as safely as for one tag.

use std::ops::Range;

use crate::support::*;

/// Inserts the tags `t0000`, `t0001` and so on. No two have the same counter.
fn insert_tags(database: &Database, count: i64) {
    let rows: Vec<_> = (0..count)
        .map(|n| format!("('t{n:04}', {}, 10)", n + 1))
        .collect();
    database.sql(&format!(
        "INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES {}",
        rows.join(", ")
    ));
}

fn file_of(tags: Range<i64>, fields: impl Fn(i64) -> String) -> String {
    let tag = |n| format!("[[tags]]\nname = 't{n:04}'\n{}\n", fields(n));
    tags.map(tag).collect()
}

/// How far the server's counters with such a name rise during `work`.
fn cost(database: &Database, counters: &str, work: impl FnOnce()) -> i64 {
    let before = database.status(counters);
    work();
    database.status(counters) - before
}

const ROWS_READ: &str = "HANDLER_READ_(KEY|NEXT|RND_NEXT)";
const WRITES: &str = "COM_(INSERT|UPDATE|UPDATE_MULTI)";

#[test]
fn a_page_reads_few_rows_and_the_doctor_reads_each_row_once_of_mariadb() {
    const TAGS: i64 = 30_000;
    let database = Database::own_mysql();
    database.node().run("migrate").out();
    database
        .sql("ALTER TABLE leaf_alloc CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci");
    insert_tags(&database, TAGS);
    database.node().run("migrate").out();
    let doctor = cost(&database, ROWS_READ, || {
        assert!(database.node().run("doctor").out().contains("30000"));
    });
    // Each tag has a row in each of two tables, and the examination reads some of the server's.
    assert!(doctor < 3 * TAGS, "{doctor}");

    let node = database.node().start();
    // The node's own start reads every row once more.
    until("a page is all that is read", || {
        let page = || assert_eq!(node.admin_get("/tags?limit=1")["tags"][0]["name"], "t0000");
        cost(&database, ROWS_READ, page) < TAGS / 10
    });
}

#[test]
fn many_tags_are_applied_and_warmed_with_few_writes_of_mariadb() {
    let database = Database::own_mysql();
    let setup = database.node().set("warm", "true");
    setup.write("tags.toml", &file_of(0..2_000, |_| String::new()));
    let applying = cost(&database, WRITES, || {
        setup.run("tag apply tags.toml").out();
    });
    assert!(applying < 100, "{applying}");
    // Nodes read changes in pages by revision, and would miss some of those that shared one.
    let revisions = "SELECT COUNT(DISTINCT revision) FROM idmint_tag WHERE name LIKE 't%'";
    assert_eq!(database.number(revisions), 2_000);
    let warming = cost(&database, WRITES, || drop(setup.start()));
    assert!(warming < 500, "{warming}");
    let warmed = "SELECT COUNT(*) FROM leaf_alloc WHERE max_id = 1001";
    assert_eq!(database.number(warmed), 2_000);
}

#[test]
fn nodes_that_warm_the_same_tags_at_once_get_ranges_of_their_own() {
    const TAGS: i64 = 300;
    for (database, witness) in [
        (Database::sqlite(), None),
        (Database::shared(), None),
        (Database::shared(), Some(Database::sqlite())),
    ] {
        database.node().run("migrate").out();
        insert_tags(&database, TAGS);
        witness.iter().for_each(|it| database.pair_with(it));
        let setup = || {
            witness
                .as_ref()
                .map_or(database.node(), |it| database.node_with(it))
        };
        // This node keeps reserving from one tag of a set, so that sets are won only in part.
        let busy = setup().start();
        let load = Load::start(&[&busy], &["/segment/t0007?count=10"]);
        let mut nodes = [(); 3].map(|()| setup().set("warm", "true").spawn());
        nodes.iter_mut().for_each(Node::until_ready);
        let outcome = load.finish();

        for n in 0..TAGS {
            let path = format!("/segment/t{n:04}");
            let mut ids: Vec<_> = nodes.iter().map(|node| node.id(&path)).collect();
            assert!(ids.iter().all(|&id| id > n), "{path}: {ids:?}");
            if n == 7 {
                ids.extend(outcome.ids());
            }
            assert_distinct(&ids);
        }
    }
}

#[test]
fn a_warm_tag_that_is_owed_a_skip_gets_it_first() {
    let database = Database::sqlite();
    database.node().run("migrate").out();
    insert_tags(&database, 2);
    database.sql(
        "INSERT INTO idmint_section (tag, section, owner, term, ceiling) \
         VALUES ('t0000', -1, '', 0, 5000)",
    );
    let node = database.node().set("warm", "true").start();
    assert_eq!(node.id("/segment/t0000"), 5_001);
    assert_eq!(node.id("/segment/t0001"), 2);
}

#[test]
fn a_running_node_follows_each_of_many_tags_that_are_registered_changed_and_retired() {
    for (database, witness) in [
        (Database::sqlite(), None),
        (Database::shared(), None),
        (Database::shared(), Some(Database::sqlite())),
    ] {
        database.node().run("migrate").out();
        insert_tags(&database, 50);
        witness.iter().for_each(|it| database.pair_with(it));
        let setup = witness
            .as_ref()
            .map_or(database.node(), |it| database.node_with(it));
        let node = setup.start();
        let setup = node.setup();
        let fields = |n: i64, start: i64| match n % 10 {
            9 if n > 50 => "mode = 'snowflake'".into(),
            8 if n > 50 => format!("format = '7{{id:06}}'\nstart = {}", start + n),
            _ => format!("start = {}\ndescription = '订单 {n}'", start + n),
        };
        let is_at = |n: i64, start: i64| {
            let id = node.eventual_id(&format!("/segment/t{n:04}"));
            (n > 50 && n % 10 == 9) || id % 1_000_000 == start + n
        };
        setup.write("tags.toml", &file_of(0..300, |n| fields(n, 1_000)));
        let planned = setup.run("tag apply tags.toml --dry-run");
        let applied = setup.run("tag apply tags.toml");
        assert!(applied.err.contains("changed 300 tags"), "{applied:?}");
        let headings = |ran: &Ran| {
            ran.out()
                .lines()
                .filter(|line| line.starts_with("register"))
                .count()
        };
        assert_eq!([headings(&planned), headings(&applied)], [250, 250]);
        assert!((0..300).all(|n| is_at(n, 1_000)));

        setup.write("tags.toml", &file_of(0..280, |n| fields(n, 50_000)));
        setup.run("tag apply tags.toml --prune").out();
        for n in 280..300 {
            node.eventual_answer(&format!("/segment/t{n:04}"), 410);
        }
        let_changes_spread();
        assert!((0..280).all(|n| is_at(n, 50_000)));
        assert_eq!(setup.run("tag apply tags.toml --prune").out(), "");
        let revisions = "SELECT COUNT(DISTINCT revision) FROM idmint_tag WHERE name LIKE 't%'";
        for side in [&database].into_iter().chain(&witness) {
            assert_eq!(side.number(revisions), 300);
        }
    }
}

#[test]
fn one_bad_tag_among_many_is_named_and_nothing_is_changed() {
    let database = Database::mysql();
    let setup = database.node();
    setup.run("tag add Taken").out();
    database
        .sql("ALTER TABLE leaf_alloc CONVERT TO CHARACTER SET latin1 COLLATE latin1_swedish_ci");
    database.sql("INSERT INTO leaf_alloc (biz_tag, step) VALUES ('cafe', 10)");
    for (name, fields, fault) in [
        ("taken", "", "too close to the tag \"Taken\""),
        ("café", "", "too close to the tag \"cafe\""),
        ("订单", "", "cannot store"),
        ("other", "description = '订单'", "cannot store"),
        ("Taken", "mode = 'sequence'", "can never change"),
    ] {
        let good = file_of(0..20, |_| String::new());
        setup.write(
            "tags.toml",
            &format!("{good}[[tags]]\nname = '{name}'\n{fields}"),
        );
        let refusal = setup.run("tag apply tags.toml");
        refusal.fails(1, &format!("nothing was changed, because of \"{name}\""));
        refusal.fails(1, fault);
        assert_eq!(database.number("SELECT COUNT(*) FROM leaf_alloc"), 2);
    }
}
