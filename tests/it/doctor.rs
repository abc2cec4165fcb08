//! `idmint doctor`.

use crate::support::*;

/// Checks that these are all of the faults: each as its status and check, and words that it has.
#[track_caller]
pub fn assert_faults(setup: &Setup, expected: &[(&str, &str)]) {
    let ran = setup.run("doctor --json");
    let report: serde_json::Value = serde_json::from_str(&ran.out).expect(&ran.err);
    let checks = report["stores"][0]["checks"].as_array().unwrap();
    let faults: Vec<_> = checks
        .iter()
        .filter(|check| check["status"] != "ok")
        .collect();
    assert_eq!(faults.len(), expected.len(), "{}", ran.out);
    for (fault, (kind, words)) in faults.iter().zip(expected) {
        let text = |field: &str| fault[field].as_str().unwrap();
        assert_eq!(
            format!("{} {}", text("status"), text("check")),
            *kind,
            "{}",
            ran.out
        );
        assert!(
            [text("detail"), text("remedy")].join("; ").contains(words),
            "{fault}"
        );
    }
    let fails = expected.iter().any(|(kind, _)| kind.starts_with("fail"));
    assert_eq!(
        (ran.code, &report["passed"]),
        (i32::from(fails), &json!(!fails))
    );
}

#[test]
fn a_sound_store_passes_and_a_missing_one_is_not_made() {
    let [file, server] = Database::both();
    assert_faults(&file.node(), &[("fail connection", "does not exist")]);
    assert_faults(&server.node(), &[("warn schema", "idmint migrate")]);
    assert!(server.tables().is_empty());
    for database in [file, server] {
        run(&database, "tag add order").out();
        assert_faults(&database.node(), &[]);
        assert!(
            run(&database, "doctor")
                .out()
                .contains("\nok    tags         none of 1 is near")
        );
        assert_faults(
            &database.node().set("expect_store", "aa"),
            &[("fail store", "expect_store")],
        );
    }
}

#[test]
fn a_store_that_cannot_be_reached_or_written_is_named_with_its_remedy() {
    let database = Database::mysql();
    run(&database, "migrate").out();
    let (url, name) = (database.url(), database.name());
    let (cut_off, proxy) = database.proxied_node();
    proxy.cut();
    assert_faults(&cut_off, &[("fail connection", "the server runs")]);
    assert_faults(
        &Setup::new(&url.replace("w0rd", "word")),
        &[("fail connection", "the password")],
    );
    database.sql(&format!(
        "CREATE USER reader@'%' IDENTIFIED BY 'p@ss/w0rd'; GRANT SELECT, INSERT, UPDATE ON {name}.* TO reader@'%'"
    ));
    let lacks = "lacks DELETE on idmint_node, DELETE on idmint_owner, DELETE on idmint_number";
    assert_faults(
        &Setup::new(&url.replace("app:", "reader:")),
        &[("fail grants", lacks)],
    );

    database
        .sql("ALTER TABLE leaf_alloc ENGINE = MyISAM, DROP COLUMN step; DROP TABLE idmint_lane");
    let broken = [
        ("fail schema", "idmint_lane"),
        ("fail schema", "is not Leaf's table"),
        ("fail engine", "ALTER TABLE leaf_alloc"),
    ];
    assert_faults(&database.node(), &broken);
}

#[test]
fn a_server_that_can_lose_commits_or_takes_none_is_reported() {
    let options = [
        "--log-bin=binlog",
        "--server-id=1",
        "--sync-binlog=0",
        "--innodb-flush-log-at-trx-commit=2",
    ];
    let database = Database::on(MySql::own(&options));
    run(&database, "migrate").out();
    database.set_read_only(true);
    let ran = run(&database, "doctor");
    for words in [
        "WARN  durability   innodb_flush_log_at_trx_commit is 2",
        "remedy:    SET GLOBAL sync_binlog = 1",
        "FAIL  replication  this server is read-only",
        "ok    grants",
    ] {
        assert!(ran.code == 1 && ran.out.contains(words), "{words}: {ran:?}");
    }
}

#[test]
fn a_wrong_clock_and_tags_or_layouts_near_their_end_are_reported() {
    let database = Database::shared();
    run(&database, "migrate").out();
    assert_faults(
        &database.node().clock("-1h"),
        &[("fail clock", "behind the store")],
    );
    let short = format!(
        "layouts.short = {{ fields = 'time:20 worker:5 sequence:5', tick = '1s', epoch = {} }}",
        now_ms() - 60_000
    );
    let setup = database.node().toml(&short);
    for command in [
        "add a --limit 100",
        "advance a 90",
        "add b --limit 1",
        "add c --mode snowflake --layout short",
    ] {
        setup.run(&format!("tag {command}")).out();
    }
    setup.run("next b").out();
    database.sql("INSERT INTO leaf_alloc (biz_tag, step) VALUES ('d', 0)");
    let tags = [
        ("fail tags", "\"b\" has reserved 100%"),
        ("fail tags", "its step"),
        ("warn tags", "\"a\" has reserved 89%"),
    ];
    assert_faults(
        &setup,
        &[&tags[..], &[("warn layouts", "short runs out")]].concat(),
    );
    assert_faults(
        &database.node(),
        &[&tags[..], &[("fail layouts", "these settings lack")]].concat(),
    );
}

#[test]
fn a_database_that_only_leaf_has_used_is_examined_before_any_change() {
    let database = Database::mysql();
    assert_faults(&database.node(), &[("warn schema", "wrong database")]);
    database.sql(&format!(
        "CREATE TABLE leaf_alloc (biz_tag VARCHAR(128) PRIMARY KEY, max_id INT NOT NULL, step INT NOT NULL, \
             description TEXT, owner VARCHAR(20) NOT NULL, team VARCHAR(20)); \
         INSERT INTO leaf_alloc VALUES ('order', 1, 10, '', '', ''), ('zero', 1, 0, '', '', ''); \
         CREATE USER leaf@'%' IDENTIFIED BY 'p@ss/w0rd'; \
         GRANT SELECT, INSERT, UPDATE, DELETE ON {}.* TO leaf@'%'",
        database.name()
    ));
    let setup = Setup::new("")
        .without("IDMINT_DATABASE_URL")
        .flags("--leaf-properties leaf.properties");
    let (port, name) = (database.server().port().number, database.name());
    setup.write(
        "leaf.properties",
        &format!(
            "leaf.jdbc.url=jdbc:mysql://127.0.0.1:{port}/{name}\nleaf.jdbc.username=leaf\n\
         leaf.jdbc.password=p@ss/w0rd\nstray-secret\nleaf.snowflake.enable=${{ON}}"
        ),
    );
    assert_faults(
        &setup,
        &[
            ("fail grants", "may not create tables"),
            ("warn schema", "leaf_alloc has 2 tags"),
            ("warn schema", "max_id is int"),
            ("warn schema", "a value for owner, so"),
            ("fail tags", "\"zero\""),
            ("fail workers", "set workers above"),
        ],
    );
    let log = setup.run("doctor").err;
    assert!(
        log.contains("(another line)") && !log.contains("secret"),
        "{log}"
    );
    assert_eq!(database.tables(), ["leaf_alloc"]);
}

#[test]
fn a_row_from_which_leaf_would_serve_a_tag_with_business_numbers_is_reported() {
    let database = Database::sqlite();
    run(&database, "tag add order --scramble 10").out();
    database.sql("INSERT INTO leaf_alloc (biz_tag, step) VALUES ('order', 10)");
    assert_faults(
        &database.node(),
        &[("warn tags", "also has a row in leaf_alloc")],
    );
}

#[test]
fn a_missing_grant_is_seen_in_any_language() {
    let database = Database::own_mysql();
    let name = database.name();
    database.sql(&format!(
        "CREATE USER reader@'%' IDENTIFIED BY 'p@ss/w0rd'; GRANT SELECT ON {name}.* TO reader@'%'; \
         SET GLOBAL lc_messages = 'fr_FR'"
    ));
    let reader = Setup::new(&database.url().replace("app:", "reader:"));
    let doctor = reader.run("doctor");
    assert!(doctor.out.contains("may not create tables"), "{doctor:?}");
    reader
        .run("migrate")
        .fails(1, "a user who may create tables");

    run(&database, "migrate").out();
    let doctor = reader.run("doctor");
    assert_eq!(doctor.code, 1);
    assert!(
        doctor.out.contains("lacks INSERT on leaf_alloc"),
        "{doctor:?}"
    );
}
