//! The commands other than `serve`.

use crate::support::*;

#[test]
fn tag_commands_change_the_store_that_they_name() {
    for database in Database::both() {
        let run = |arguments| run(&database, arguments);
        let added = run("tag add order --start 100 --step 10 --warm --json");
        assert_eq!(
            (&added.json()["counter"], &added.json()["warm"]),
            (&json!("100"), &json!(true))
        );
        let store_id = run("migrate").out().trim().to_owned();
        assert!(
            added.err.contains(&store_id) && !added.err.contains("w0rd"),
            "{added:?}"
        );
        run("tag add order").fails(1, "tag_exists");
        run("tag add 订单 --mode snowflake --layout js-safe --description 事件").out();

        let set = run("tag set order --limit 5000 --unset step --warm=false --json").json();
        assert_eq!(
            json!([set["limit"], set["step"], set["warm"]]),
            json!(["5000", 1000, false])
        );
        run("tag advance order 200").out();
        assert_eq!(
            run("tag advance order --to 300 --json").json()["counter"],
            "300"
        );
        assert!(run("tag show order").out().contains("counter      300\n"));
        assert_eq!(
            run("tag list").out(),
            "NAME   MODE       COUNTER  STEP  LAYOUT   DESCRIPTION  USED  LEFT  RUNS_OUT\n\
             order  segment    300      1000  -        -            6%    4701  -\n\
             订单   snowflake  -        -     js-safe  事件         -     -     -\n"
        );
        run("tag retire order").out();
        run("next order").fails(1, "tag_retired");
        run("tag show ORDER").fails(1, "did you mean \"order\"");
        assert_eq!(
            run("tag list --json").json()["tags"]
                .as_array()
                .unwrap()
                .len(),
            1
        );
        assert!(
            run("tag list --retired")
                .out()
                .contains("segment (retired)")
        );
    }
}

#[test]
fn next_takes_exactly_its_ids_and_frees_its_worker() {
    for database in Database::both() {
        let run = |arguments| run(&database, arguments);
        run("tag add order --limit 6").out();
        assert_eq!(run("next order").out(), "1\n");
        assert_eq!(run("next order --count 3").out(), "2\n3\n4\n");
        run("next order --count 3").fails(1, "only 2 IDs left");
        assert_eq!(run("next order --count 2").out(), "5\n6\n");

        run("tag add event --mode snowflake").out();
        let ids = [(); 2]
            .map(|()| run("next event --count 5000").out().to_owned())
            .concat();
        assert_distinct(
            &ids.lines()
                .map(|id| id.parse().unwrap())
                .collect::<Vec<_>>(),
        );
        assert_eq!(
            database.sql("SELECT DISTINCT holder FROM idmint_worker WHERE layout <> ''"),
            [""]
        );
    }
}

#[test]
fn nodes_lists_addresses_and_workers() {
    let database = Database::shared();
    let node = database.node().start();
    let table = run(&database, "nodes");
    assert!(
        table.out().contains(node.address()) && table.out.contains("twitter:1023"),
        "{table:?}"
    );
    let listed = &run(&database, "nodes --json").json()["nodes"][0];
    assert_eq!(listed["token"], node.admin_get("/status")["node"]);
    assert_eq!(listed["workers"][0]["worker"], 1023);
    node.stop();
    assert_eq!(run(&database, "nodes --json").json(), json!({"nodes": []}));
}

#[test]
fn only_add_and_migrate_set_up_a_store() {
    for database in Database::both() {
        for command in ["tag list", "tag show a", "tag retire a", "nodes", "next a"] {
            run(&database, command).fails(1, "no idmint store there");
        }
        assert!(run(&database, "migrate").err.contains("applied"));
        assert!(run(&database, "migrate").err.contains("nothing to migrate"));
    }
}

#[test]
fn wrong_usage_exits_with_two_and_a_dead_store_with_one() {
    let database = Database::sqlite();
    for arguments in [
        "nope",
        "next",
        "next a --count 0",
        "tag set a",
        "serve --listen 80",
        "serve --tag a/b",
        "tag advance a",
    ] {
        run(&database, arguments).fails(2, "error");
    }
    let nobody = Port::new();
    run_with(&MySql::url_through(nobody.number, "ids"), "tag list", b"").fails(1, "refused");
}

#[test]
fn decode_needs_no_store_and_reads_arguments_or_stdin() {
    let decode =
        |arguments, stdin: &str| run_with("sqlite://no/such/store", arguments, stdin.as_bytes());
    let line = "1256557484213448722  2020-05-02T12:13:44.602Z  worker=619  sequence=18\n";
    assert_eq!(decode("decode 1256557484213448722", "").out(), line);
    let pasted =
        "\u{feff}1256557484213448722\r\n\r\n[\"1256557484213448722\", 1256557484213448722]";
    assert_eq!(decode("decode", pasted).out(), line.repeat(3));
    let json = decode("decode --layout baidu --json 3200169789968523265", "").json();
    assert_eq!(json["fields"], json!({"worker": 21, "sequence": 1}));

    let mixed = decode("decode -", "abc 1256557484213448722");
    assert!(
        mixed.code == 1 && mixed.out == line && mixed.err.contains("\"abc\""),
        "{mixed:?}"
    );
    decode("decode 1 --layout nope", "").fails(1, "unknown_layout");
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = run_with("sqlite://unused.db", "completions bash", b"")
        .out()
        .to_owned();
    let ask = "COMP_WORDS=(idmint tag apply --dr); COMP_CWORD=3; _idmint idmint --dr apply; echo ${COMPREPLY[*]}";
    let mut bash = std::process::Command::new("bash");
    assert_eq!(
        ran(&mut bash, format!("{script}\n{ask}").as_bytes()).out(),
        "--dry-run\n"
    );
    run_with("sqlite://unused.db", "completions csh", b"").fails(2, "zsh");
}

#[test]
fn decode_takes_no_number_that_is_written_in_groups_for_several_ids() {
    const ID: &str = "1256557484213448722";
    for grouped in [
        "1,256,557,484,213,448,722",
        "\"1,256,557,484,213,448,722\"",
        "1 256 557 484 213 448 722",
        "1\u{202f}256\u{202f}557\u{202f}484\u{202f}213\u{202f}448\u{202f}722",
        "12,56,55,74,84,21,34,48,722",
        "125,6557,4842,1344,8722",
    ] {
        run_with("sqlite://unused", "decode", grouped.as_bytes()).fails(1, "one number in groups");
    }
    run_with("sqlite://unused", "decode 1 256 557 484", b"").fails(1, "one number in groups");
    let list = run_with(
        "sqlite://unused",
        "decode",
        format!("[{ID},{ID}, {ID}]").as_bytes(),
    );
    assert_eq!(list.out().lines().count(), 3);
}

#[test]
fn a_limit_that_fallback_ids_will_not_fit_gets_a_warning() {
    const WARNING: &str = "fallback IDs will not fit";
    let database = Database::sqlite();
    for (command, warns) in [
        ("add a --fallback twitter", false),
        ("add b --limit 2147483647", false),
        ("add x --limit 2147483647 --fallback twitter", true),
        ("set a --limit 4294967295", true),
        ("set b --fallback js-safe", true),
    ] {
        let ran = run(&database, &format!("tag {command}"));
        assert_eq!((ran.code, ran.err.contains(WARNING)), (0, warns), "{ran:?}");
    }
    assert_eq!(run(&database, "doctor").out().matches(WARNING).count(), 3);
}
