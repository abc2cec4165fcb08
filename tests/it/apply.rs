//! `idmint tag apply`.

use crate::support::*;

const TAGS: &str = "\u{feff}[[tags]]\r\nname = 'order'\r\nstep = 50\r\n\r\n\
    [[tags]]\r\nname = '事件'\r\nmode = 'snowflake'\r\n[[tags]]\r\nname = 'back'\r\n";

#[test]
fn the_store_is_brought_to_the_file_and_a_dry_run_only_shows_how() {
    for database in Database::both() {
        let setup = database.node();
        for command in [
            "add order --limit 900",
            "add back",
            "retire back",
            "add other",
        ] {
            setup.run(&format!("tag {command}")).out();
        }
        setup.write("tags.toml", TAGS);
        let tags = || {
            let mut tags = setup.run("tag list --retired --json").json()["tags"].take();
            // A forecast changes with time.
            for tag in tags.as_array_mut().unwrap() {
                tag["forecast"].take();
            }
            tags
        };
        let (before, planned) = (tags(), setup.run("tag apply tags.toml --dry-run"));
        assert_eq!(tags(), before);
        for line in [
            "change \"order\"",
            "  step: 1000 -> 50",
            "register \"事件\"",
            "revive \"back\"",
        ] {
            assert!(
                planned.out().lines().any(|shown| shown == line),
                "{line}: {planned:?}"
            );
        }
        assert!(
            planned.err.contains("\"other\"; --prune")
                && planned.err.contains("would change 3 tags")
        );

        assert_eq!(setup.run("tag apply tags.toml").out(), planned.out());
        let order = setup.run("tag show order --json").json();
        assert_eq!(
            json!([order["step"], order["limit"]]),
            json!([50, "9223372036854775806"])
        );
        assert_eq!(setup.run("tag apply tags.toml").out(), "");

        let retirement = json!({"name": "other", "action": "retire", "old": {"retired": false}, "new": {"retired": true}});
        for flags in ["--prune --dry-run --json", "--prune --json"] {
            setup.run("tag show other").out();
            assert_eq!(
                setup.run(&format!("tag apply tags.toml {flags}")).json()["changes"],
                json!([retirement])
            );
        }
        setup.run("tag show other").fails(1, "retired");
    }
}

#[test]
fn a_file_with_one_bad_tag_changes_nothing() {
    let database = Database::sqlite();
    let setup = database.node();
    setup.run("tag add order").out();
    for (rest, words) in [
        ("name = 'order'\nmode = 'snowflake'", "can never change"),
        ("name = 'ORDER'", "too close"),
        ("name = 'FIRST'", "differ only by case"),
        (
            "name = 'a'\nmode = 'snowflake'\nlayout = 'none'",
            "no layout",
        ),
        ("name = 'a'\nstpe = 5", "line 5"),
    ] {
        setup.write(
            "tags.toml",
            &format!("[[tags]]\nname = 'first'\n[[tags]]\n{rest}"),
        );
        setup.run("tag apply tags.toml").fails(1, words);
    }
    setup.write("tags.toml", "# nothing");
    setup
        .run("tag apply tags.toml --prune")
        .fails(1, "no [[tags]]");
    assert_eq!(
        database.sql("SELECT name FROM idmint_tag WHERE retired = 0"),
        ["order"]
    );

    setup.write(
        "tags.toml",
        "database_url = 'sqlite://other.db'\n[[tags]]\nname = 'a'",
    );
    setup
        .without("IDMINT_DATABASE_URL")
        .run("tag apply tags.toml")
        .fails(1, "add --config tags.toml");
}

#[test]
fn an_exported_file_matches_the_store_and_builds_the_same_tags_in_another() {
    let (database, other) = (Database::shared(), Database::sqlite());
    for flags in [
        "a --start 5 --limit 900 --step 7 --max-step 70 --warm --fallback js-safe",
        "b --mode snowflake --layout weibo --description \"\\订\t\u{7f}",
        "c --mode sequence --sections 3",
        "d --format {date}{id} --reset day --timezone Asia/Shanghai --scramble 7",
    ] {
        run(&database, &format!("tag add {flags}")).out();
    }
    database.sql("INSERT INTO leaf_alloc (biz_tag, step, description) VALUES ('e', 2000, 'Leaf')");
    let file = run(&database, "tag list --toml");
    for (store, changes) in [(&database, 0), (&other, 5)] {
        let setup = store.node();
        setup.write("tags.toml", file.out());
        assert_eq!(
            setup.run("tag apply tags.toml --json").json()["changes"]
                .as_array()
                .unwrap()
                .len(),
            changes
        );
        assert_eq!(setup.run("tag list --toml").out(), file.out());
    }
    run(&other, "tag advance e 500").out();
    assert!(
        run(&other, "tag set e --limit 100")
            .err
            .contains("the tag is exhausted")
    );
}
