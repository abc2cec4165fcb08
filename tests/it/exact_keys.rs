//! What operators do to the keys of an exact sequence.

use idmint::client::Client;

use crate::console::{CONFIRMATION, act, signed_in};
use crate::exact::{INVOICE, PLAIN};
use crate::remote::workstation;
use crate::support::browser::ENTER;
use crate::support::*;

#[test]
fn keys_are_read_advanced_listed_and_imported_on_the_store_and_through_a_node() {
    for (database, is_remote) in [(Database::sqlite(), true), (Database::shared(), false)] {
        let node = database
            .node()
            .tag("invoice", INVOICE)
            .token("ops", "role = 'admin'")
            .token("shop", "role = 'issue'")
            .start();
        let operator = if is_remote {
            workstation(&node, "ops")
        } else {
            database.node()
        };
        let next = |key: &str| {
            node.holder_of("shop")
                .get(&format!("/sequence/invoice/{key}"))
                .body
        };
        assert!(next("acme").ends_with("-000001"));
        for (key, last, next) in [("acme", json!("1"), "2"), ("unused", json!(null), "1")] {
            let state = operator
                .run(&format!("key show invoice {key} --json"))
                .json();
            assert_eq!((&state["last"], &state["next"]), (&last, &json!(next)));
        }
        assert_eq!(
            operator.run("key advance invoice acme 50 --json").json()["next"],
            "50"
        );
        assert_eq!(
            operator.run("key advance invoice acme 9 --json").json()["next"],
            "50"
        );
        assert!(next("acme").ends_with("-000050"));

        let rows: String = (0..1_100).map(|n| format!("branch {n};{n};\r\n")).collect();
        let file = format!(
            "\u{feff}Key;Last;Date\r\nacme;7;\r\n北京;000123;\r\nacme;80;2020-03-31\r\n{rows}"
        );
        operator.write("bad.csv", &format!("{file}zeta;1000000;\r\n"));
        operator
            .run("key import invoice bad.csv")
            .fails(1, "\"zeta\" would pass the tag's limit");
        operator.write("keys.csv", &file);
        let import = |flags: &str| {
            operator
                .run(&format!("key import invoice keys.csv --json{flags}"))
                .json()
        };
        assert_eq!(
            import(" --dry-run"),
            json!({"rows": 1_103, "raised": 1_101})
        );
        assert_eq!(import("")["raised"], 1_101);
        assert_eq!(import("")["raised"], 0);
        assert!(
            next("acme").ends_with("-000051") && next("%E5%8C%97%E4%BA%AC").ends_with("-000124")
        );

        let listed = operator.run("key list invoice --json").json();
        assert_eq!(listed["keys"].as_array().unwrap().len(), 1_102);
        assert_eq!(
            listed["keys"][0],
            json!({"key": "acme", "period": "2019-20", "last": "80", "next": "81"})
        );
        let history = operator.run("tag history invoice");
        assert!(
            history
                .out()
                .contains(r#"counter: "2" -> "50", key: "acme""#)
                && history.out.contains("import")
        );

        node.admin("POST", "/tags/invoice/advance", json!({"to": 900}))
            .expect(200);
        let_changes_spread();
        assert!(next("acme").ends_with("-000900") && next("other").ends_with("-000900"));
        operator.run("key list missing").fails(1, "unknown_tag");
    }
}

#[test]
fn the_client_does_the_same() {
    let database = Database::sqlite();
    let node = database
        .node()
        .tag("bill", &format!("{PLAIN}, limit = 9"))
        .start();
    let client = Client::builder([&node.url])
        .token(ADMIN_TOKEN)
        .timeout(std::time::Duration::from_secs(60));
    let keys = client.build().unwrap().keys("bill");
    block_on(async {
        assert_eq!(keys.import("a&b,4\nfull,9").await.unwrap().raised, 2);
        assert_eq!(keys.advance("c", 7, None).await.unwrap().next, Some(7));
        assert_eq!(keys.read("a&b", None).await.unwrap().last, Some(4));
        let page = keys.list(None).await.unwrap();
        let next: Vec<_> = page.keys.iter().map(|key| (&*key.key, key.next)).collect();
        assert_eq!(
            (next, page.next),
            (vec![("a&b", Some(5)), ("c", Some(7)), ("full", None)], None)
        );
        let twice = keys.import("d,1\nd,2").await.unwrap_err();
        assert!(twice.to_string().contains("there twice"), "{twice}");
    });
}

#[test]
fn the_console_registers_an_exact_sequence_and_does_the_same() {
    let database = Database::sqlite();
    let node = database.node().start();
    let browser = signed_in(&node);
    let confirm = || {
        browser.type_in(&format!("{CONFIRMATION} .danger"), ENTER);
        browser.until_gone(CONFIRMATION);
    };
    browser.type_in("#register", ENTER);
    browser.press("invoice");
    browser.type_in("#field-mode", "seq");
    browser.type_in("#field-exact", " ");
    browser.type_in("#field-format", "{key}/{id:03}");
    browser.until_shown("#preview", "acme/001");
    assert!(browser.texts("#field-step, #field-sections").is_empty());
    browser.press(ENTER);
    browser.until_shown(".badge", "exact sequence");
    assert_eq!(node.get("/sequence/invoice/%3Cb%3E").body, "<b>/001");

    act(&browser, "keys");
    browser.until_shown("#keys bdi", "<b>");
    browser.type_in("[data-keys='keys.import']", ENTER);
    node.setup()
        .write("keys.csv", "key,last\r\nacme,41\r\n<b>,0\r\n");
    browser.choose_file("#field-file", &node.setup().path("keys.csv"));
    browser.type_in("dialog:last-of-type .primary", ENTER);
    browser.until_shown(CONFIRMATION, "Raise 1 of the file's 2 keys?");
    confirm();
    browser.until_shown("#keys td", "42");

    browser.type_in("#field-key", &format!("beta{ENTER}"));
    until("only that key is shown", || {
        browser.texts("#keys bdi") == ["beta"]
    });
    browser.type_in("[data-keys=advance]", ENTER);
    browser.press(&format!("700{ENTER}"));
    confirm();
    browser.until_shown("#keys td", "700");
    assert_eq!(node.get("/sequence/invoice/beta").body, "beta/700");
}
