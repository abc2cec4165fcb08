//! Leaf's table as operators have changed it. In each, Leaf has issued `order` up to 5,000.

use crate::support::*;

const STOCK: &str = "biz_tag VARCHAR(128) NOT NULL PRIMARY KEY, max_id BIGINT NOT NULL DEFAULT 1, \
    step INT NOT NULL, description VARCHAR(256), update_time TIMESTAMP DEFAULT CURRENT_TIMESTAMP";

/// Makes a table with these columns, and gives it the tag.
fn create(database: &Database, table: &str, columns: &str) {
    database.sql(&format!(
        "CREATE TABLE `{table}` ({columns}); \
         INSERT INTO `{table}` (biz_tag, max_id, step) VALUES ('order', 5001, 100)"
    ));
}

/// Leaf's own table after these statements.
fn changed(change: &str) -> Database {
    let database = Database::mysql();
    create(&database, "leaf_alloc", STOCK);
    database.sql(change);
    database
}

#[test]
fn no_store_is_made_beside_a_renamed_table_until_the_settings_name_it() {
    let tables = ["t_leaf_alloc", "LEAF_ALLOC", "号段-表"];
    let on_mysql = tables.map(|table| (Database::mysql(), table));
    for (database, table) in on_mysql.into_iter().chain([(Database::sqlite(), "order")]) {
        create(&database, table, STOCK);
        let setup = || database.node().tag("order", "");
        setup().assert_refused_by_all(&[table, "set leaf_table"]);
        run(&database, "tag add order").fails(1, table);
        setup()
            .set("leaf_table", "typo")
            .assert_refused_by_all(&["no such table"]);

        let named = setup().set("leaf_table", table).start();
        assert_eq!(named.id("/api/segment/get/order"), 5_001);
        named.register(json!({"name": "new", "description": "ours"}));
        named
            .admin("PATCH", "/tags/new", json!({"step": 7}))
            .expect(200);
        assert_eq!(
            database.sql(&format!(
                "SELECT step FROM `{table}` WHERE description = 'ours'"
            )),
            ["7"]
        );

        // The store has recorded it.
        assert_eq!(setup().start().id("/segment/order"), 5_101);
        assert!(!run(&database, "doctor").out().contains("WARN"));
        setup()
            .set("leaf_table", "leaf_alloc")
            .assert_refused_by_all(&["was set up on", table]);
        assert_eq!(database.number("SELECT min_format FROM idmint_store"), 41);
    }
}

#[test]
fn another_table_stops_a_new_store_only_if_leaf_may_have_gone_further_in_it() {
    let database = changed("UPDATE leaf_alloc SET max_id = 10");
    create(&database, "leaf_alloc_v2", STOCK);
    database.node().assert_refused_by_all(&["leaf_alloc_v2"]);

    // Now it is only a backup.
    database.sql("UPDATE leaf_alloc SET max_id = 6000");
    assert_eq!(database.node().start().id("/segment/order"), 6_000);

    // A store in use gets a warning, and no more.
    database.sql("UPDATE leaf_alloc_v2 SET max_id = 90000");
    database.node().start();
    assert!(run(&database, "doctor").out().contains("leaf_alloc_v2"));
    let chosen = database.node().set("leaf_table", "leaf_alloc");
    assert!(!chosen.run("doctor").out().contains("WARN"));
}

#[test]
fn a_store_on_a_renamed_table_takes_a_witness_and_lanes_and_stays_fenced() {
    let (database, witness, second) = (Database::mysql(), Database::sqlite(), Database::sqlite());
    create(&database, "ids", STOCK);
    let paired = || database.node_with(&witness).set("leaf_table", "ids");
    paired().run("migrate").out();
    let mut ids = vec![paired().start().id("/segment/order")];
    database.wipe();
    create(&database, "ids", STOCK);
    database
        .node_with(&witness)
        .run("witness rebuild")
        .fails(1, "set leaf_table");
    paired().run("witness rebuild").out();
    paired().run("witness remove").out();
    assert_eq!(database.number("SELECT min_format FROM idmint_store"), 41);
    let whole = database.node().start();
    ids.push(whole.id("/segment/order"));

    let lanes = format!(
        "[[lanes]]\nurl = '{}'\noffset = 1\n[[lanes]]\nurl = '{}'\noffset = 0",
        database.url(),
        second.url()
    );
    let on_lanes = Setup::new("").without("IDMINT_DATABASE_URL").toml(&lanes);
    on_lanes.run("migrate").out();
    assert_eq!(database.number("SELECT min_format FROM idmint_store"), 42);
    whole.eventual_answer("/segment/order?count=100000", 503);
    ids.push(on_lanes.start().id("/segment/order"));
    assert_eq!(ids[0], 5_001);
    assert_rising(&ids);
}

#[test]
fn a_table_that_could_repeat_an_id_is_refused_until_the_given_statement_mends_it() {
    const ADD_KEY: &str = "ALTER TABLE leaf_alloc ADD UNIQUE KEY (biz_tag)";
    const INNODB: &str = "ALTER TABLE leaf_alloc ENGINE = InnoDB";
    const WIDEN: &str = "ALTER TABLE leaf_alloc MODIFY max_id BIGINT NOT NULL DEFAULT 1";
    for (change, remedy) in [
        ("DROP PRIMARY KEY", ADD_KEY),
        (
            "DROP PRIMARY KEY, ADD id INT AUTO_INCREMENT PRIMARY KEY, ADD KEY (biz_tag)",
            ADD_KEY,
        ),
        (
            "DROP PRIMARY KEY, ADD env INT NOT NULL DEFAULT 0, ADD PRIMARY KEY (biz_tag, env)",
            ADD_KEY,
        ),
        ("ENGINE = MyISAM", INNODB),
        ("ENGINE = MEMORY", INNODB),
        ("MODIFY max_id FLOAT NOT NULL", WIDEN),
        ("MODIFY max_id VARCHAR(20) NOT NULL", WIDEN),
    ] {
        let database = changed(&format!("ALTER TABLE leaf_alloc {change}"));
        database.node().assert_refused_by_all(&[remedy]);
        assert_eq!(database.sql("SHOW TABLES"), ["leaf_alloc"]);
        database.sql(remedy);
        assert_eq!(database.node().start().id("/segment/order"), 5_001);
    }
}

#[test]
fn a_store_in_use_is_examined_at_each_start_and_before_a_command_takes_ids() {
    let database = changed("SELECT 1");
    run(&database, "migrate").out();
    database.sql("ALTER TABLE idmint_tag ROW_FORMAT = DEFAULT, ENGINE = MyISAM");
    database
        .node()
        .assert_refused_by_all(&["ALTER TABLE idmint_tag ENGINE = InnoDB"]);
    run(&database, "next order").fails(1, "MyISAM");
    assert!(run(&database, "tag list").out().contains("order"));
}

#[test]
fn any_other_table_on_which_leaf_runs_serves_its_tags_and_takes_new_ones() {
    for change in [
        "ALTER TABLE leaf_alloc DROP description",
        "ALTER TABLE leaf_alloc DROP PRIMARY KEY, ADD id INT AUTO_INCREMENT PRIMARY KEY FIRST, ADD UNIQUE (biz_tag)",
        "ALTER TABLE leaf_alloc MODIFY max_id DECIMAL(22, 2) NOT NULL, MODIFY step VARCHAR(9) NOT NULL",
        "ALTER TABLE leaf_alloc MODIFY max_id BIGINT UNSIGNED ZEROFILL, MODIFY description TEXT",
        "ALTER TABLE leaf_alloc CHANGE biz_tag BIZ_TAG CHAR(64) NOT NULL, CHANGE max_id MAX_ID INT",
        "ALTER TABLE leaf_alloc ADD kind ENUM('a', 'b') NOT NULL PARTITION BY KEY () PARTITIONS 3",
        "RENAME TABLE leaf_alloc TO ids; CREATE VIEW leaf_alloc AS SELECT * FROM ids",
    ] {
        let database = changed(change);
        run(&database, "doctor").out();
        let node = database.node().start();
        assert_eq!(node.id("/segment/order"), 5_001, "{change}");
        node.register(json!({"name": "new", "start": 70, "description": "first"}));
        node.admin("PATCH", "/tags/new", json!({"description": "second"}))
            .expect(200);
        assert_eq!(node.id("/segment/new"), 70, "{change}");
        assert_eq!(
            node.admin_get("/tags")["tags"][0]["description"],
            "second",
            "{change}"
        );
    }
}

#[test]
fn a_table_that_takes_no_new_row_serves_its_tags_and_a_registration_says_why() {
    for (change, status, words) in [
        ("ADD owner VARCHAR(20) NOT NULL", 409, "\"owner\""),
        (
            "MODIFY biz_tag VARCHAR(5) NOT NULL",
            400,
            "5 characters of leaf_alloc.biz_tag",
        ),
        (
            "ADD code INT NOT NULL DEFAULT 0 UNIQUE",
            409,
            "another unique key",
        ),
        ("MODIFY step TINYINT NOT NULL", 409, "error 1264"),
    ] {
        let database = changed(&format!("ALTER TABLE leaf_alloc {change}"));
        let node = database.node().tag("order", "").start();
        assert_eq!(node.id("/segment/order"), 5_001);
        let answer = node.admin("POST", "/tags", json!({"name": "invoice"}));
        let code = if status == 409 {
            "bad_config"
        } else {
            "bad_request"
        };
        answer.problem(status, code, words);
        node.get("/segment/invoice").expect(404);
        node.register(json!({"name": "event", "mode": "snowflake"}));
        let refusal = database.node().flags("--tag invoice").refusal();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn a_lost_row_that_the_table_will_not_take_back_holds_up_no_other_tag() {
    for witness in [None, Some(Database::sqlite())] {
        let database = changed("ALTER TABLE leaf_alloc ADD owner INT NOT NULL");
        let setup = || match &witness {
            Some(witness) => database.node_with(witness),
            None => database.node(),
        };
        let insert = "INSERT INTO leaf_alloc (biz_tag, step, owner) VALUES ('new', 10, 1)";
        setup().run("migrate").out();
        let node = setup().start();
        let dump = database.dump();
        database.sql(insert);
        let mut ids = node.get("/segment/new?count=500").ids();

        database.restore(&dump);
        node.until_logged("insert it by SQL");
        setup().run("migrate").out();
        node.eventual_id("/segment/order?count=1000");
        database.sql(insert);
        ids.push(setup().start().id("/segment/new"));
        assert_rising(&ids);
    }
}

#[test]
fn a_user_who_may_only_read_and_update_leafs_table_serves_its_tags() {
    let database = changed("SELECT 1");
    run(&database, "migrate").out();
    let user = format!("leaf_{}", database.name());
    database.sql(&format!("CREATE USER {user}@'%' IDENTIFIED BY 'p@ss/w0rd'"));
    for table in database.sql("SHOW TABLES") {
        let more = if table == "leaf_alloc" {
            ""
        } else {
            ", INSERT, DELETE"
        };
        database.sql(&format!(
            "GRANT SELECT, UPDATE{more} ON {table} TO {user}@'%'"
        ));
    }
    let setup = Setup::new(&database.url().replace("app:", &format!("{user}:")));
    assert!(
        setup
            .run("doctor")
            .out()
            .contains("cannot add segment tags")
    );
    assert_eq!(setup.start().id("/segment/order"), 5_001);
}

#[test]
fn a_counter_that_idmint_has_seen_but_never_served_survives_a_reset_of_leafs_table() {
    for database in [Database::sqlite(), Database::mysql()] {
        create(
            &database,
            "leaf_alloc",
            &STOCK.replace("VARCHAR(128)", "VARBINARY(128)"),
        );
        // An empty name is no tag, and must not be taken for idmint's own row.
        database.sql("INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES ('ORDER', 70, 5), ('', 9, 1), ('later', 1, 5)");
        let node = database.node().start();
        let copies = "SELECT COUNT(*) FROM idmint_tag WHERE high IN (70, 5001)";
        until("the counters are copied", || database.number(copies) == 2);
        let setup = node.crash();

        // Leaf nodes go on for a while, and `migrate` follows the last of them.
        database.sql("UPDATE leaf_alloc SET max_id = 800 WHERE biz_tag = 'later'");
        setup.run("migrate").out();
        database.sql("UPDATE leaf_alloc SET max_id = 1");
        let node = setup.start();
        let ids = ["order", "ORDER", "later"].map(|tag| node.id(&format!("/segment/{tag}")));
        assert_eq!(ids, [5_001, 70, 800]);
    }
}

#[test]
fn fields_in_the_settings_that_an_existing_tag_does_not_have_get_a_warning() {
    let database = changed("SELECT 1");
    let log = |fields| {
        database
            .node()
            .tag("order", fields)
            .start()
            .until_logged("INFO ready")
    };
    let warning = log("start = 1000000, step = 5");
    for words in [
        "start is 1000000 there, but the tag stands at 5001",
        "step is 5 there, and 100 in the store",
    ] {
        assert!(warning.contains(words), "{warning}");
    }
    for fields in ["", "start = 1000, step = 100"] {
        assert!(!log(fields).contains("are ignored"), "{fields}");
    }
}
