//! Servers with unusual settings, accounts and certificates, and faults that no retry mends.

use std::path::Path;
use std::process::Command;

use crate::support::*;

/// More IDs than a node holds.
const BATCH: &str = "/segment/order?count=100000";

/// A user of its own on the database, and the settings of a node that logs in as that.
fn as_new_user(database: &Database, options: &str) -> (String, Setup) {
    let name = database.name();
    let user = format!("own_{name}@'%'");
    database.sql(&format!(
        "CREATE USER {user} {options}; GRANT ALL ON {name}.* TO {user}"
    ));
    let setup = Setup::new(&database.url().replace("app:", &format!("own_{name}:")));
    (user, setup.tag("order", ""))
}

/// A server whose RSA certificate is of X.509 version 1, as MySQL's older guides make it.
fn with_version_1_certificate(folder: &Path) -> Database {
    let script = "openssl genrsa 2048 | openssl rsa -traditional -out key.pem && \
        openssl req -new -key key.pem -subj /CN=db -out request.pem && \
        openssl x509 -req -in request.pem -signkey key.pem -out cert.pem && \
        openssl x509 -in cert.pem -noout -text";
    let made = ran(
        Command::new("sh").args(["-c", script]).current_dir(folder),
        b"",
    );
    assert!(made.out().contains("Version: 1 "), "{made:?}");
    let options =
        ["cert", "key"].map(|part| format!("--ssl-{part}={}/{part}.pem", folder.display()));
    Database::on(MySql::own(&[&options[0], &options[1]]))
}

#[test]
fn tls_that_fails_is_done_without_only_where_it_is_merely_preferred() {
    let folder = tempfile::tempdir().unwrap();
    let database = with_version_1_certificate(folder.path());
    let with_mode = |query| Setup::new(&database.url().replace("?ssl-mode=disabled", query));
    let node = with_mode("").tag("order", "").start();
    assert_eq!(node.id("/segment/order"), 1);
    assert_eq!(
        node.until_logged("reserved")
            .matches("connected without TLS")
            .count(),
        1
    );
    with_mode("?ssl-mode=required").assert_refused_by_all(&["TLS"]);

    let setup = Setup::new("")
        .without("IDMINT_DATABASE_URL")
        .flags("--leaf-properties leaf.properties");
    let (address, name) = (database.mysql_server().port.address(), database.name());
    let write = |query: &str| {
        let url = format!("leaf.jdbc.url=jdbc:p6spy:mysql://{address}/{name}?{query}");
        setup.write(
            "leaf.properties",
            &format!("{url}\nleaf.jdbc.username=app\nleaf.jdbc.password=p@ss/w0rd"),
        );
    };
    write("useSSL=true&sslMode=PREFERRED");
    setup.run("doctor").out();
    write("useSSL=true");
    setup.assert_refused_by_all(&[
        "Leaf was not verifying",
        "verifyServerCertificate=false",
        "sslMode=PREFERRED",
    ]);
}

#[test]
fn no_default_of_a_server_cuts_a_read_short_or_leaves_a_reservation_uncommitted() {
    let database = Database::on(MySql::own(&[
        "--log-bin=log",
        "--server-id=1",
        "--binlog-format=STATEMENT",
        "--transaction-isolation=READ-COMMITTED",
    ]));
    let defaults =
        "sql_select_limit = 2, sql_safe_updates = 1, max_join_size = 1, completion_type = 1";
    database.sql(&format!(
        "SET GLOBAL {}",
        defaults.replace(", ", ", GLOBAL ")
    ));
    let mut ledger = Ledger::default();
    let node = Ledger::tags(database.node()).start();
    ledger.draw(&[&node]);
    assert_eq!(node.admin_get("/tags")["tags"].as_array().unwrap().len(), 5);
    ledger.draw(&[&node.crash().start()]);
    ledger.check();
}

#[test]
fn a_server_whose_innodb_is_read_only_is_passed_over() {
    let reader = Database::own_mysql();
    reader.sql("SET GLOBAL innodb_fast_shutdown = 0");
    reader
        .mysql_server()
        .restart_with(|command| command.arg("--innodb-read-only=1"));
    let writer = Database::own_mysql();
    let both = Setup::new(&format!("{} {}", reader.url(), writer.url()));
    assert_eq!(both.tag("order", "").start().id("/segment/order"), 1);
    assert_eq!(writer.max_id("order"), 1_001);
    let doctor = run(&reader, "doctor");
    assert!(
        doctor.code == 1 && doctor.out.contains("innodb_read_only"),
        "{doctor:?}"
    );
}

#[test]
fn an_account_that_cannot_log_in_stops_a_starting_node_with_the_remedy() {
    for (options, remedy) in [
        ("PASSWORD EXPIRE", "has expired"),
        ("ACCOUNT LOCK", "is locked"),
    ] {
        let database = Database::mysql();
        let (_, setup) = as_new_user(&database, &format!("IDENTIFIED BY 'p@ss/w0rd' {options}"));
        setup.assert_refused_by_all(&[remedy]);
    }
}

#[test]
fn an_auth_plugin_of_mariadb_that_the_driver_lacks_stops_a_starting_node() {
    let database = Database::on(MySql::own(&["--plugin-load-add=auth_ed25519"]));
    let (_, setup) = as_new_user(
        &database,
        "IDENTIFIED VIA ed25519 USING PASSWORD('p@ss/w0rd')",
    );
    setup.assert_refused_by_all(&["ed25519", "mysql_native_password"]);
}

#[test]
fn a_fault_of_every_node_is_a_409_once_the_buffer_is_used_up_and_ends_when_it_is_mended() {
    for (fault, remedy, words) in [
        (
            "ALTER TABLE leaf_alloc CHANGE step size INT",
            "ALTER TABLE leaf_alloc CHANGE size step INT",
            "error 1054",
        ),
        (
            "CREATE TRIGGER frozen BEFORE UPDATE ON leaf_alloc FOR EACH ROW SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 5001",
            "DROP TRIGGER frozen",
            "a trigger",
        ),
        (
            "ALTER TABLE leaf_alloc MODIFY max_id SMALLINT",
            "ALTER TABLE leaf_alloc MODIFY max_id BIGINT",
            "widen",
        ),
        (
            "RENAME TABLE leaf_alloc TO gone",
            "RENAME TABLE gone TO leaf_alloc",
            "error 1146",
        ),
    ] {
        let database = Database::mysql();
        let setup = database
            .node()
            .set("request_timeout", "2s")
            .tag("order", "");
        let node = setup.tag("spare", "fallback = 'twitter'").start();
        assert_eq!(node.eventual_id("/segment/order"), 1);
        node.eventual_id("/snowflake");
        database.sql(fault);
        node.eventual_answer(BATCH, 409)
            .problem(409, "bad_config", words);
        assert_eq!(node.id("/segment/order"), 2);
        let spare = node.get("/segment/spare?count=100000");
        assert_eq!(spare.expect(200).header("idmint-fallback"), Some("true"));
        database.sql(remedy);
        node.eventual_id(BATCH);
    }
}

#[test]
fn a_fault_of_one_node_stays_a_503_so_that_clients_move_on() {
    let database = Database::mysql();
    let (user, setup) = as_new_user(&database, "IDENTIFIED BY 'p@ss/w0rd'");
    let node = setup.tag("cold", "").start();
    assert_eq!(node.id("/segment/order"), 1);
    database.sql(&format!("ALTER USER {user} IDENTIFIED BY 'rotated'"));
    let name = database.name();
    until("the node has lost its store", || {
        for id in database.sql(&format!(
            "SELECT id FROM information_schema.processlist WHERE user = 'own_{name}'"
        )) {
            let _ = database.server().try_sql("", &format!("KILL {id}"));
        }
        !node.store_is_up()
    });
    assert_eq!(node.id("/segment/order"), 2);
    until("it names the cause", || {
        node.get(BATCH).expect(503).body.contains("error 1045")
    });
    node.get("/api/segment/get/cold").expect(500);
}

#[test]
fn a_node_resumes_once_a_missing_grant_is_given_again() {
    let database = Database::mysql();
    let (user, _) = as_new_user(&database, "IDENTIFIED BY 'p@ss/w0rd'");
    let name = database.name();
    let (url, proxy) = database.proxied_url();
    let node = Setup::new(&url.replace("app:", &format!("own_{name}:")))
        .tag("order", "")
        .start();
    database.sql(&format!("REVOKE UPDATE ON {name}.* FROM {user}"));
    // Only a new session sees that.
    proxy.cut();
    proxy.heal();
    until("it names the cause", || {
        node.get(BATCH).body.contains("error 114")
    });
    database.sql(&format!("GRANT ALL ON {name}.* TO {user}"));
    node.eventual_id(BATCH);
}

#[test]
#[ignore = "tests/mysql 5.7 runs it"]
fn mysql_5_7_without_large_prefixes_is_refused_until_it_has_them() {
    let database = Database::on(MySql::own(&["--innodb-large-prefix=OFF"]));
    database
        .node()
        .assert_refused_by_all(&["innodb_large_prefix = ON"]);
    database.sql("SET GLOBAL innodb_large_prefix = ON");
    assert_eq!(
        database
            .node()
            .tag("order", "")
            .start()
            .id("/segment/order"),
        1
    );
}

/// pam_wrapper has the server check passwords against a file of this test's own.
#[test]
fn a_pam_login_of_mariadb_works_over_tls_once_the_url_allows_a_password_in_clear_text() {
    let (database, folder) = (Database::own_mysql(), tempfile::tempdir().unwrap());
    let (server, name) = (database.mysql_server(), database.name());
    let passwords = folder.path().join("passwords");
    std::fs::write(&passwords, format!("own_{name}:p@ss/w0rd:mysql\n")).unwrap();
    let folders = std::fs::read_dir("/usr/lib").unwrap();
    let mut modules = folders.map(|entry| entry.unwrap().path().join("pam_wrapper/pam_matrix.so"));
    let module = modules.find(|module| module.is_file());
    let module = module.expect("pam_wrapper is not installed; tests/run installs it");
    let rule = format!(
        "required {} passdb={}\n",
        module.display(),
        passwords.display()
    );
    std::fs::write(
        folder.path().join("mysql"),
        format!("auth {rule}account {rule}"),
    )
    .unwrap();
    server.restart_with(|command| {
        command
            .args([
                "--plugin-load-add=auth_pam_v1",
                "--pam-use-cleartext-plugin",
            ])
            .envs([("LD_PRELOAD", "libpam_wrapper.so"), ("PAM_WRAPPER", "1")])
            .env("PAM_WRAPPER_SERVICE_DIR", folder.path())
    });
    as_new_user(&database, "IDENTIFIED VIA pam");

    let setup = |url: &str, query| {
        Setup::new(&format!("{url}{query}").replace("app:", &format!("own_{name}:")))
    };
    let over_tls = server.tls_url(name, &server.certificates.authority);
    setup(&over_tls, "").assert_refused_by_all(&["enable-cleartext-plugin=true"]);
    let refusal = setup(&database.url(), "&enable-cleartext-plugin=true").refusal();
    assert!(refusal.contains("needs TLS"), "{refusal}");
    let node = setup(&over_tls, "&enable-cleartext-plugin=true")
        .tag("order", "")
        .start();
    assert_eq!(node.id("/segment/order"), 1);
}
