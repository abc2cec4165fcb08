//! Starting: settings, migration, and the wrong store.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};

use crate::support::*;

#[test]
fn with_no_settings_a_node_starts_on_sqlite_and_its_first_id_is_one() {
    let (folder, port) = (tempfile::tempdir().unwrap(), Port::new());
    let mut serve = idmint();
    serve
        .current_dir(&folder)
        .args(["serve", "--tag", "order", "--listen", &port.address()]);
    let _process = Process::spawn(&mut serve, &folder.path().join("log"));
    let http = Http::new(&port.address());
    until("it is ready", || {
        http.try_get("/readyz")
            .is_ok_and(|answer| answer.status == 200)
    });
    assert_eq!(http.get("/segment/order").body, "1");
    assert!(folder.path().join("idmint.db").exists());
}

#[test]
fn twenty_nodes_at_once_on_an_empty_database_make_one_schema_and_take_twenty_workers() {
    for database in Database::both() {
        let setups: Vec<_> = (0..20).map(|_| database.node().tag("order", "")).collect();
        let mut nodes: Vec<_> = setups.into_iter().map(Setup::spawn).collect();
        nodes.iter_mut().for_each(Node::until_ready);
        let workers = nodes
            .iter()
            .map(|node| twitter(node.eventual_id("/snowflake")).1);
        assert_eq!(workers.collect::<HashSet<_>>().len(), 20);
        assert_distinct(
            &nodes
                .iter()
                .map(|node| node.id("/segment/order"))
                .collect::<Vec<_>>(),
        );
        assert_eq!(database.number("SELECT COUNT(*) FROM idmint_store"), 1);
    }
}

#[test]
fn a_database_that_is_not_up_yet_is_retried_while_readiness_fails() {
    let database = Database::mysql();
    let (setup, proxy) = database.proxied_node();
    proxy.cut();
    let mut node = setup.tag("order", "").spawn();
    node.until_logged("waiting for the store");
    node.get("/healthz").expect(200);
    for path in ["/readyz", "/segment/order", "/snowflake"] {
        node.get(path)
            .problem(503, "store_unavailable", "mysql://app@127.0.0.1");
    }
    proxy.heal();
    node.until_ready();
    assert_eq!(node.id("/segment/order"), 1);
}

#[test]
fn a_setting_that_cannot_work_stops_the_node_with_its_cause_and_no_secret() {
    let database = Database::mysql();
    let url = database.url();
    let running = database.node().start();
    let store_id = running.admin_get("/status")["store"]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let taken = database.node();
    let _squatter = std::net::TcpListener::bind(taken.port.address()).unwrap();
    let garbage = Setup::new("sqlite://garbage");
    garbage.write("garbage", &"not a database ".repeat(100));
    for (setup, words) in [
        (
            Setup::new(&url.replace("w0rd", "w0rd-wrong")),
            "Access denied",
        ),
        (
            Setup::new(&url.replace(database.name(), "absent")),
            "absent",
        ),
        (
            Setup::new(&url.replace("mysql", "oracle")),
            "must look like",
        ),
        (Setup::new("sqlite://no/such/folder.db"), "folder exists"),
        (garbage, "not a database"),
        (
            database.node().toml("\nlisen = 1"),
            "idmint.toml, line 3: unknown setting \"lisen\"",
        ),
        (
            database.node().env("IDMINT_DATABASE", &url),
            "did you mean IDMINT_DATABASE_URL",
        ),
        (database.node().set("workers", "1024"), "holds 0 to 1023"),
        (database.node().set("expect_store", "other"), &store_id),
        (
            database.node().set("api_token_file", "absent"),
            "cannot read absent",
        ),
        (taken, "in use"),
    ] {
        let refusal = setup.refusal();
        assert!(
            refusal.contains(words) && !refusal.contains("w0rd"),
            "{refusal}"
        );
    }
    database.node().set("expect_store", &store_id).start();
    assert!(!running.log().contains("w0rd") && !running.log().contains(ADMIN_TOKEN));
}

#[test]
fn the_sqlite_default_is_refused_beyond_loopback() {
    let folder = tempfile::tempdir().unwrap();
    // The check comes before anything is bound.
    let output = idmint()
        .current_dir(&folder)
        .args(["serve", "--listen", "0.0.0.0:0"])
        .output();
    let output = output.unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("only on a loopback address"));
    assert!(!folder.path().join("idmint.db").exists());
}

#[test]
fn a_flag_wins_over_the_environment_and_that_over_the_file() {
    let database = Database::sqlite();
    let setup = database
        .node()
        .toml("listen = '127.0.0.1:1'\nmax_batch = 3\nworkers = 9");
    let node = setup
        .set("listen", "127.0.0.1:2")
        .set("max_batch", "5")
        .start();
    node.get("/snowflake?count=6")
        .problem(400, "bad_request", "1 to 5");
    assert_eq!(twitter(node.id("/snowflake")).1, 9);
}

#[test]
fn a_user_without_ddl_rights_serves_once_the_store_is_migrated() {
    let database = Database::mysql();
    let name = database.name();
    database.sql(&format!(
        "CREATE USER dml_{name}@'%' IDENTIFIED BY 'from a file'; \
         GRANT SELECT, INSERT, UPDATE, DELETE ON {name}.* TO dml_{name}@'%'"
    ));
    let limited = || {
        let url = format!(
            "mysql://dml_{name}@{}/{name}",
            database.server().port().address()
        );
        let setup = Setup::new(&url)
            .set("database_password_file", "password")
            .tag("order", "");
        setup.write("password", "from a file\n");
        setup
    };
    assert!(limited().refusal().contains("run `idmint migrate`"));
    let migrate = idmint()
        .args(["migrate", "--database", &database.url()])
        .output()
        .unwrap();
    assert!(migrate.status.success());
    let node = limited().start();
    assert_eq!(node.id("/segment/order"), 1);
    node.id("/snowflake");
}

#[test]
fn a_node_serves_over_verified_tls_where_the_server_insists_on_it() {
    let database = Database::on(MySql::own(&["--require-secure-transport=ON"]));
    database.node().refusal();
    let server = database.mysql_server();
    let url = server.tls_url(database.name(), &server.certificates.authority);
    assert_eq!(
        Setup::new(&url)
            .tag("order", "")
            .start()
            .id("/segment/order"),
        1
    );
}

#[test]
fn a_server_that_defaults_to_no_autocommit_still_commits_each_reservation() {
    let database = Database::on(MySql::own(&["--autocommit=0", "--sql-mode="]));
    let node = database.node().tag("order", "").start();
    assert_eq!(node.id("/segment/order"), 1);
    assert_eq!(node.crash().start().id("/segment/order"), 1_001);
}

#[test]
fn json_logs_have_one_line_for_each_reservation_and_names_stay_text() {
    let database = Database::sqlite();
    let node = database.node().set("log_format", "json").start();
    database.sql("INSERT INTO leaf_alloc (biz_tag, step) VALUES ('a\"\nb', 40)");
    node.id("/segment/a%22%0Ab");
    let log = node.until_logged("reserved a segment");
    let lines = log
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let reserved: Vec<_> = lines
        .filter(|line| line["message"] == "reserved a segment")
        .collect();
    let fields: Vec<_> = reserved
        .iter()
        .map(|l| json!([l["tag"], l["start"], l["end"]]))
        .collect();
    assert_eq!(fields, [json!(["a\"\nb", 1, 41])]);
}

#[test]
fn a_node_on_a_terminal_prints_an_admin_token_for_that_run() {
    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
    let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
    let terminal = rustix::fs::open(
        ptsname(&master, []).unwrap(),
        flags,
        rustix::fs::Mode::empty(),
    );

    let database = Database::sqlite();
    let setup = database.node().without("IDMINT_ADMIN_TOKEN");
    let _process = Process::spawn_as_is(setup.command().stderr(terminal.unwrap()));
    let mut lines = BufReader::new(std::fs::File::from(master))
        .lines()
        .map(Result::unwrap);
    let line = lines.next().unwrap();
    let token = format!(
        "Bearer {}",
        line.strip_prefix("admin token for this run: ")
            .expect(&line)
    );
    let http = Http::new(&setup.port.address());
    http.send("GET", "/admin/tags", &[("authorization", &token)], b"")
        .expect(200);
}
