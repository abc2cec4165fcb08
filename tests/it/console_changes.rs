//! The console's forms: what they confirm, what they keep, and how they explain an error.

use crate::console::{CONFIRMATION, NAMES, act, confirm, sign_in, signed_in};
use crate::support::browser::{Browser, ENTER, ESCAPE};
use crate::support::*;

#[test]
fn a_tag_that_is_registered_again_keeps_its_fields_and_shows_its_history() {
    let database = Database::sqlite();
    let setup = database.node().tag("bill", "format = 'B{id}', step = 5");
    let node = setup
        .tag("order", "limit = 2147483647, start = 9, warm = true")
        .start();
    let before = node.admin_get("/definitions");
    let browser = signed_in(&node);
    browser.type_in("#retired", " ");
    for tag in ["bill", "order"] {
        node.retire(tag);
        browser.type_in(&format!("[data-key={tag}] [data-action=revive]"), ENTER);
        browser.until_shown("dialog", "with the fields that it had");
        browser.press(ENTER);
        browser.until_shown(&format!("[data-key={tag}] [data-action=edit]"), "Edit");
    }
    assert_eq!(node.admin_get("/definitions"), before);

    node.admin("PATCH", "/tags/bill", json!({"description": "<b>x</b>"}))
        .expect(200);
    act(&browser, "history");
    browser.until_shown("#history li", "Description: default → <b>x</b>");
    let actions = browser.texts("#history strong");
    assert_eq!(
        actions,
        ["Changed", "Registered again", "Retired", "Registered"]
    );
    assert!(browser.texts("#history small")[0].ends_with("admin_token"));
}

#[test]
fn what_stops_a_tag_or_makes_it_jump_needs_a_click_of_its_own() {
    let database = Database::sqlite();
    let node = database.node().tag("order", "start = 5000").start();
    let browser = signed_in(&node);
    let field = |name: &str| node.admin_get("/tags/order")[name].clone();
    let danger = format!("{CONFIRMATION} .danger");

    act(&browser, "advance");
    browser.press("7000");
    browser.click("dialog .primary", 1);
    browser.click(&danger, 2);
    assert_eq!(
        browser.run(&format!(
            "return document.querySelector('{danger}').ariaDisabled"
        )),
        json!(null)
    );
    assert_eq!(field("counter"), "5000");
    browser.click(&danger, 1);
    browser.until_gone("dialog");
    assert_eq!(field("counter"), "7000");

    for (name, value, warning) in [
        ("limit", "6000", "stops giving IDs"),
        ("start", "9000", "cannot be undone"),
    ] {
        let before = field(name);
        act(&browser, "edit");
        browser.type_in(&format!("#field-{name}"), &format!("{value}{ENTER}"));
        browser.until_shown(CONFIRMATION, "The counter is at 7,000");
        browser.until_shown(CONFIRMATION, warning);
        assert_eq!(field(name), before);
        browser.press(ESCAPE);
        browser.until_gone(CONFIRMATION);
        browser.press(ESCAPE);
        browser.until_gone("dialog");
    }
    act(&browser, "edit");
    browser.type_in("#field-limit", &format!("6000{ENTER}"));
    confirm(&browser);
    assert_eq!(field("limit"), "6000");
}

#[test]
fn an_error_is_in_the_pages_language_beside_its_field_also_on_a_phone() {
    let database = Database::sqlite();
    let node = database
        .node()
        .tag("order", "start = 9000000000000000001")
        .start();
    let browser = Browser::start("zh-CN", "light");
    browser.resize(390, 700);
    sign_in(&browser, &node);
    browser.until_shown("td.counter", "9,000");
    let broken_groups =
        "return [...document.querySelector('td.counter span').childNodes].filter(group => {
        const range = document.createRange();
        range.selectNode(group);
        return new Set([...range.getClientRects()].map(box => box.y)).size > 1;
    }).length";
    assert_eq!(browser.run(broken_groups), 0);
    assert_eq!(
        browser.run("return document.documentElement.scrollWidth <= innerWidth"),
        true
    );

    for (name, field, value, words) in [
        ("order", "name", "", "已"),
        ("a/b", "name", "", "128"),
        ("new", "step", "3000000000", "2,147,483,647"),
        ("new", "max_count", "0", "1"),
        ("new", "format", "ORD", "{id}"),
        ("new", "timezone", "Mars/Base", "Asia/Shanghai"),
    ] {
        browser.type_in("#register", ENTER);
        browser.press(name);
        if field == "timezone" {
            browser.type_in("#field-format", "{date}{id}");
        }
        browser.type_in(&format!("#field-{field}"), &format!("{value}{ENTER}"));
        let beside = format!("#field-{field}[aria-invalid=true] + .alert");
        browser.until_shown(&beside, words);
        let text = &browser.texts(&beside)[0];
        assert!(
            !text.is_ascii() && !text.contains(field) && !text.contains("must"),
            "{text}"
        );
        let buttons_show =
            "return [...document.querySelectorAll('dialog footer button')].every(button => {
            const box = button.getBoundingClientRect();
            return document.elementFromPoint(box.x + box.width / 2, box.bottom - 2) === button;
        })";
        assert_eq!(browser.run(buttons_show), true);
        browser.press(ESCAPE);
        browser.until_gone("dialog");
    }
}

#[test]
fn a_token_that_reads_sees_its_own_tags_and_no_way_to_change_them() {
    let database = Database::sqlite();
    let setup = database
        .node()
        .tag("pay.order", "warm = true")
        .tag("hr.order", "warm = true");
    let node = setup.token("pay", "role = 'read', tags = 'pay.*'").start();
    let browser = Browser::start("en-US", "light");
    browser.open(&format!("{}/admin", node.url));
    browser.type_in("#token", &format!("pay-secret{ENTER}"));
    browser.until_shown("#summary", "· pay");
    browser.until_shown(NAMES, "pay.order");
    assert_eq!(browser.texts("[data-action], #register"), ["History"]);
    assert!(!browser.texts("body")[0].contains("hr."));
}

#[test]
fn a_search_has_the_exact_name_first_reads_descriptions_and_outlasts_a_reload() {
    let database = Database::sqlite();
    let setup = database
        .node()
        .tag("vc", "")
        .tag("other", "description = 'Refunds'")
        .start()
        .stop();
    database.sql(
        "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 2999)
         INSERT INTO leaf_alloc (biz_tag, step) SELECT printf('svc-%04d', i), 10 FROM n",
    );
    let node = setup.start();
    let browser = signed_in(&node);
    browser.type_in("#search", "refund");
    until("the description is found", || {
        browser.texts(NAMES) == ["other"]
    });
    browser.type_in("#next", "/vc");
    browser.until_shown("#range", "1–50 of 3,001");
    assert_eq!(browser.texts(NAMES)[..2], ["vc", "svc-0000"]);
    browser.type_in("#next", ENTER);
    browser.until_shown("#range", "51–100 of 3,001");
    assert_eq!(browser.run("return location.search"), "?search=vc&page=2");
    browser.reload();
    browser.until_shown("#range", "51–100 of 3,001");
}
