//! What is particular to PostgreSQL: its URLs, schemas, rights and settings, and docs/postgres.md.

use crate::doctor::assert_faults;
use crate::recipes::{numbers, published_on};
use crate::support::*;

const PAGE: &str = include_str!("../../docs/postgres.md");

fn first_id(url: &str) -> i64 {
    run_with(url, "tag add order", b"").out();
    numbers(run_with(url, "next order", b"").out())[0]
}

#[test]
fn a_url_may_name_a_socket_or_several_hosts_and_verifies_tls_as_libpq_does() {
    let database = Database::postgres();
    let (server, name) = (database.postgres_server(), database.name());
    let (port, socket, dead) = (server.port.number, server.socket().display(), Port::new());
    let login = "postgresql://app:p%40ss%2Fw0rd@";
    run(&database, "migrate").out();
    for url in [
        format!("{login}127.0.0.1:{port}/{name}"),
        format!("{login}127.0.0.1:{port}/{name}?sslmode=require&connect_timeout=10"),
        server.tls_url(name, &server.certificates.authority),
        format!(
            "{login}{},127.0.0.1:{port}/{name}?target_session_attrs=read-write",
            dead.address()
        ),
        format!("postgres://app@/{name}?host={socket}&port={port}&sslmode=require"),
        format!(
            "postgres://app@{}:{port}/{name}",
            socket.to_string().replace('/', "%2F")
        ),
    ] {
        run_with(&url, "tag list", b"").out();
    }
    let folder = tempfile::tempdir().unwrap();
    let other = Certificates::new(folder.path()).authority;
    for query in [
        format!("sslmode=require&sslrootcert={}", other.display()),
        "sslrootcert=system".into(),
        "sslmode=require&channel_binding=require".into(),
    ] {
        let url = format!("{login}127.0.0.1:{port}/{name}?{query}");
        Setup::new(&url).assert_refused_by_all(&["certificate"]);
    }
}

#[test]
fn a_wrong_password_or_database_is_refused_at_once_also_through_pgbouncer() {
    let database = Database::postgres();
    let pooler = Pgbouncer::before(database.postgres_server());
    for url in [database.url(), database.url_through(pooler.port.number)] {
        Setup::new(&url.replace("w0rd", "word")).assert_refused_by_all(&["its password"]);
    }
    let url = database.url().replace(database.name(), "absent");
    Setup::new(&url).assert_refused_by_all(&["create the database"]);
}

#[test]
fn each_schema_holds_a_store_of_its_own_and_none_is_made_by_accident() {
    let database = Database::postgres();
    let url = |query: &str| format!("{}&{query}", database.url());
    database.sql("CREATE SCHEMA ids AUTHORIZATION app; CREATE SCHEMA second AUTHORIZATION app");
    assert_eq!(first_id(&url("schema=ids")), 1);
    for spelling in ["options=-c%20search_path%3Dids", "currentSchema=second,ids"] {
        assert_ne!(run_with(&url(spelling), "next order", b"").out(), "1\n");
    }
    database
        .node()
        .assert_refused_by_all(&["a store in the schema ids"]);
    Setup::new(&url("schema=idz")).assert_refused_by_all(&["\"idz\" does not exist"]);
    assert_eq!(first_id(&url("schema=second")), 1);

    // The server passes over a schema that the user may not use.
    database.sql("REVOKE USAGE ON SCHEMA ids FROM app");
    Setup::new(&url("schema=ids,public")).assert_refused_by_all(&["GRANT USAGE"]);
    assert_eq!(
        database.number("SELECT COUNT(*) FROM pg_tables WHERE schemaname = 'public'"),
        0
    );
}

#[test]
fn a_node_needs_only_the_published_grants_and_doctor_names_a_missing_one() {
    let database = Database::on_postgres(Postgres::own(&[]));
    let setup_script = published_on(PAGE, "CREATE SCHEMA").replace("…", "secret");
    database.script(&setup_script);
    let url = |user| {
        let url = database
            .url()
            .replace("app:p%40ss%2Fw0rd", &format!("{user}:secret"));
        url + "&schema=idmint"
    };
    let node = || Setup::new(&url("idmint_node"));
    assert!(node().refusal().contains("idmint migrate"));
    run_with(&url("idmint_owner"), "migrate", b"").out();
    assert_faults(&node(), &[]);
    let mut ledger = Ledger::default();
    ledger.draw(&[&Ledger::tags(node()).start()]);
    ledger.check();

    database.sql("REVOKE UPDATE ON idmint.idmint_worker FROM idmint_node");
    assert!(node().refusal().contains("UPDATE on idmint_worker"));
    // A policy would hide rows in silence.
    database.sql("ALTER TABLE idmint.idmint_tag ENABLE ROW LEVEL SECURITY");
    node().assert_refused_by_all(&["SELECT on idmint_tag", "row-level security"]);
}

#[test]
fn a_table_or_an_encoding_that_could_lose_a_tag_is_refused() {
    for (change, words) in [
        ("ALTER TABLE idmint_tag SET UNLOGGED", "SET LOGGED"),
        (
            "ALTER TABLE idmint_worker DROP CONSTRAINT idmint_worker_pkey",
            "no primary key",
        ),
        (
            "ALTER TABLE leaf_alloc ALTER max_id TYPE float",
            "TYPE BIGINT",
        ),
    ] {
        let database = Database::postgres();
        run(&database, "migrate").out();
        database.sql(change);
        database.node().assert_refused_by_all(&[words]);
    }
    let server = Postgres::shared();
    server.sql(
        "",
        "CREATE DATABASE latin OWNER app ENCODING 'LATIN1' TEMPLATE template0",
    );
    Setup::new(&server.url("latin")).assert_refused_by_all(&["LATIN1", "'UTF8'"]);
}

#[test]
fn doctor_fails_without_fsync_and_warns_of_a_server_that_hides_its_timeline() {
    let database = Database::on_postgres(Postgres::own(&["fsync=off"]));
    run(&database, "migrate").out();
    let no_fsync = ("fail durability", "fsync is off");
    assert_faults(&database.node(), &[no_fsync]);
    database.node().start().until_logged("may lose commits");

    database.sql("ALTER FUNCTION pg_walfile_name RENAME TO hidden");
    assert_faults(
        &database.node(),
        &[no_fsync, ("warn replication", "timeline")],
    );
    assert!(first_id(&database.url()) > 0);
}

#[test]
fn text_that_postgresql_cannot_hold_breaks_no_connection() {
    let database = Database::postgres();
    let node = database.node().tag("order", "").start();
    node.get("/segment/a%00b").expect(404);
    node.admin_raw("GET", "/tags/a%00b", b"").expect(404);
    for cursor in ["00", "6100ff", "ff27"] {
        node.admin_get(&format!("/tags?cursor={cursor}"));
    }
    let tag = json!({"name": "x", "format": "\u{0}{id}"});
    node.admin("POST", "/tags", tag).expect(400);
    assert!(node.store_is_up() && !node.log().contains("the store is down"));
}

#[test]
fn a_tag_takes_over_from_a_live_sequence_or_identity_column_and_can_go_back() {
    for column in [
        "BIGSERIAL",
        "BIGINT GENERATED ALWAYS AS IDENTITY (CACHE 20)",
    ] {
        let database = Database::postgres();
        database.sql(&format!("CREATE TABLE orders (id {column} PRIMARY KEY)"));
        let node = database.node().start();
        let old_way = || {
            let insert = "INSERT INTO orders DEFAULT VALUES RETURNING id";
            database.server().try_sql(database.name(), insert)
        };
        // The table's key refuses any repeat.
        let both_ways = || {
            for id in node.get("/segment/order?count=20").ids() {
                database.sql(&format!("INSERT INTO orders VALUES ({id})"));
                old_way().unwrap();
            }
        };
        let command = |words, name, number: i64| {
            let line = published_on(PAGE, words)
                .trim()
                .replace(name, &number.to_string());
            run(&database, line.strip_prefix("idmint ").unwrap()).out();
        };

        let start = std::thread::scope(|scope| {
            let writer = scope.spawn(|| (0..50).try_for_each(|_| old_way().map(drop)));
            old_way().unwrap();
            let start = numbers(&database.script(published_on(PAGE, "MAXVALUE :last")))[0];
            writer.join().unwrap().unwrap();
            start
        });
        if column.contains("IDENTITY") {
            database.script(published_on(PAGE, "BY DEFAULT"));
        }
        command("--start START", "START", start);
        node.eventual_id("/segment/order");
        both_ways();

        // However many IDs the old way takes, it stops below the tag's.
        database.sql(&format!("SELECT setval('orders_id_seq', {})", start - 2));
        assert_eq!(old_way().unwrap(), [(start - 1).to_string()]);
        assert!(old_way().is_err());
        database.sql("SELECT setval('orders_id_seq', 1000000)");
        database.script(published_on(PAGE, "seqmax"));
        assert!(old_way().unwrap_err().to_string().contains("maximum value"));

        let limit = start + 10_000_000;
        command("--limit LIMIT", "LIMIT", limit);
        let back = published_on(PAGE, "RESTART").replace("NEXT", &(limit + 1).to_string());
        database.script(&back);
        both_ways();
    }
}
