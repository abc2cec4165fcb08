//! The web console, in headless Chromium. Every step is taken by keyboard, and a script error or a
//! breach of the page's policy fails the test.

use std::time::Duration;

use crate::support::browser::{BACKSPACE, Browser, ENTER, ESCAPE};
use crate::support::*;

pub const NAMES: &str = "#tags-table bdi";
pub const CONFIRMATION: &str = "[role=alertdialog]";

pub fn signed_in(node: &Node) -> Browser {
    let browser = Browser::start("en-US", "light");
    sign_in(&browser, node);
    browser
}

pub fn sign_in(browser: &Browser, node: &Node) {
    browser.open(&format!("{}/admin", node.url));
    browser.type_in("#token", &format!("{ADMIN_TOKEN}{ENTER}"));
    browser.until_shown("#summary", "idmint");
}

pub fn act(browser: &Browser, action: &str) {
    browser.type_in(&format!("[data-action={action}]"), ENTER);
}

pub fn confirm(browser: &Browser) {
    browser.type_in(&format!("{CONFIRMATION} .danger"), ENTER);
    browser.until_gone("dialog");
}

#[test]
fn the_page_needs_no_token_and_may_load_nothing_from_elsewhere() {
    let database = Database::sqlite();
    let node = database.node().start();
    for (path, content_type) in [
        ("/admin", "text/html"),
        ("/admin/", "text/html"),
        ("/admin/console/main.js", "text/javascript"),
        ("/admin/console/base.css", "text/css"),
    ] {
        let answer = node.get(path);
        let header = |name| answer.expect(200).header(name).unwrap();
        assert!(header("content-type").starts_with(content_type));
        assert_eq!(header("x-content-type-options"), "nosniff");
        assert_eq!(header("cache-control"), "no-cache");
        let policy = header("content-security-policy");
        assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"));
        assert!(policy.contains("frame-ancestors 'none'"));
    }
    node.get("/admin/console/mod.rs")
        .problem(404, "not_found", "no route");
}

#[test]
fn only_the_admin_token_signs_in_and_only_the_tab_keeps_it() {
    let database = Database::sqlite();
    let node = database.node().tag("order", "").start();
    let browser = Browser::start("en-US", "light");
    browser.open(&format!("{}/admin/", node.url));
    let kept = || browser.run("return [sessionStorage.length, localStorage.length]");
    for wrong in ["guess", "令牌"] {
        browser.type_in("#token", &format!("{wrong}{ENTER}"));
        browser.until_shown("#sign-in-error", "does not take that token");
        assert_eq!(kept(), json!([0, 0]));
    }
    browser.type_in("#token", &format!("{ADMIN_TOKEN}{ENTER}"));
    browser.until_shown(NAMES, "order");
    assert_eq!(kept(), json!([1, 0]));
    browser.reload();
    browser.until_shown(NAMES, "order");
    browser.type_in("#sign-out", ENTER);
    browser.until_shown("#sign-in", "Admin token");
    assert!(browser.texts(NAMES).is_empty());
    assert_eq!(kept(), json!([0, 0]));

    sign_in(&browser, &node);
    let _node = node.stop().set("admin_token", "another").start();
    browser.until_shown("#sign-in-error", "no longer takes your token");
}

#[test]
fn a_tag_is_registered_edited_advanced_and_retired_by_keyboard_alone() {
    let database = Database::sqlite();
    let node = database.node().start();
    let browser = signed_in(&node);
    let field = |name: &str| node.admin_get("/tags/order")[name].clone();

    // A JavaScript number would round each of these.
    browser.type_in("#register", ENTER);
    browser.press("order");
    browser.type_in("#field-start", "9007199254740993");
    browser.type_in("#field-limit", &format!("5{ENTER}"));
    browser.until_shown(
        "dialog .alert",
        "Limit must be a whole number from 9,007,199,254,740,993",
    );
    browser.type_in("#field-max_step", "9007199254740995");
    browser.type_in("#field-limit", &format!("{BACKSPACE}{ENTER}"));
    browser.until_gone("dialog");
    browser.until_shown("td.counter", "9,007,199,254,740,993");

    act(&browser, "edit");
    browser.type_in("#field-description", "Orders");
    let max_step = browser.run("return document.querySelector('#field-max_step').value");
    assert_eq!(max_step, "9007199254740995");
    node.admin("PATCH", "/tags/order", json!({"step": 77}))
        .expect(200);
    browser.press(ENTER);
    browser.until_shown(".description", "Orders");
    assert_eq!(field("step"), 77, "the form sent a field left as it was");
    assert!(browser.is_focused("[data-action=edit]"));

    act(&browser, "advance");
    browser.press(&format!("9007199254750001{ENTER}"));
    browser.until_shown(CONFIRMATION, "9,007,199,254,750,001?");
    browser.press(ENTER);
    browser.until_gone(CONFIRMATION);
    assert_eq!(field("counter"), "9007199254740993");
    browser.press(ENTER);
    confirm(&browser);
    assert!(browser.is_focused("[data-action=advance]"));
    assert_eq!(node.id("/segment/order"), 9_007_199_254_750_001);

    act(&browser, "edit");
    browser.type_in("#field-start", &format!("9100000000000001{ENTER}"));
    browser.until_shown(CONFIRMATION, "9,100,000,000,000,001?");
    assert_eq!(field("start"), "9007199254740993");
    confirm(&browser);
    assert_eq!(node.id("/segment/order"), 9_100_000_000_000_001);

    act(&browser, "retire");
    browser.until_shown(CONFIRMATION, "Retire “order”?");
    browser.press(ESCAPE);
    browser.until_gone(CONFIRMATION);
    assert_eq!(field("retired"), false);
    browser.press(ENTER);
    confirm(&browser);
    browser.until_gone(NAMES);
    node.get("/segment/order").expect(410);

    browser.type_in("#retired", " ");
    act(&browser, "revive");
    browser.press(ENTER);
    browser.until_shown("[data-action=edit]", "Edit");
    assert!(node.id("/segment/order") > 9_100_000_000_000_001);
}

#[test]
fn a_hundred_thousand_tags_are_searched_and_paged() {
    let database = Database::sqlite();
    let setup = database.node().start().stop();
    database.sql(
        "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 99999)
         INSERT INTO leaf_alloc (biz_tag, step) SELECT printf('tag-%05d', i), 10 FROM n",
    );
    let node = setup.start();
    let browser = signed_in(&node);
    let shows = |range: &str, numbers: std::ops::Range<u32>| {
        browser.until_shown("#range", range);
        let names: Vec<_> = numbers.map(|n| format!("tag-{n:05}")).collect();
        assert_eq!(browser.texts(NAMES), names);
    };
    shows("1–50 of 100,000", 0..50);
    browser.type_in("#next", ENTER);
    shows("51–100 of 100,000", 50..100);
    browser.type_in("#page", &format!("9999{ENTER}"));
    shows("99,951–100,000 of 100,000", 99_950..100_000);
    browser.type_in("#previous", "/G-4242");
    until("the search is done", || browser.texts(NAMES).len() == 10);
    shows("1–10 of 10", 42_420..42_430);
    browser.press("x");
    browser.until_shown("#tags-table", "No tag matches");
}

#[test]
fn names_and_descriptions_stay_text_whatever_they_hold() {
    let database = Database::sqlite();
    let node = database.node().start();
    let name = r#"<img src=x>"'&amp; 100%?a=b#c+{name}$& 订单 Ω"#;
    let description = r#""><script>document.title = 'x'</script><b>bold</b>"#;
    node.register(json!({"name": "plain"}));
    node.register(json!({"name": name, "description": description}));
    let browser = signed_in(&node);
    browser.until_shown(NAMES, "plain");
    browser.type_in("#search", "%?a=b#c+");
    until("the search is done", || browser.texts(NAMES) == [name]);
    assert_eq!(browser.texts(".description"), [description]);

    act(&browser, "edit");
    browser.type_in("#field-step", "5");
    assert_eq!(browser.texts("dialog h2"), [format!("Edit “{name}”")]);
    let made = browser.run("return document.body.querySelectorAll('img, script, b').length");
    assert_eq!(made, 0);
    browser.press(ENTER);
    browser.until_gone("dialog");
    act(&browser, "advance");
    browser.press(&format!("700{ENTER}"));
    confirm(&browser);
    act(&browser, "retire");
    confirm(&browser);

    let tags = node.admin_get("/tags?retired=true");
    let tag = &tags["tags"][0];
    assert_eq!(
        json!(["name", "description", "step", "counter", "retired"].map(|field| &tag[field])),
        json!([name, description, 5, "700", true])
    );
}

#[test]
fn language_and_theme_follow_the_browser_until_others_are_chosen() {
    let database = Database::sqlite();
    let node = database.node().tag("order", "").start();
    let browser = Browser::start("zh-CN", "dark");
    sign_in(&browser, &node);
    let look = || {
        browser.run(
            r"const red = getComputedStyle(document.body).backgroundColor.match(/\d+/)[0];
              return [document.documentElement.lang, red < 128 ? 'dark' : 'light']",
        )
    };
    browser.until_shown("#register", "注册标签");
    browser.until_shown("#tags-table .badge", "号段");
    assert_eq!(look(), json!(["zh-Hans", "dark"]));

    browser.type_in("#language", "E");
    browser.type_in("#theme", "L");
    assert_eq!(browser.texts("#tags-table .badge"), ["segment"]);
    assert_eq!(look(), json!(["en", "light"]));
    browser.reload();
    browser.until_shown("#register", "Register a tag");
    assert_eq!(look(), json!(["en", "light"]));
}

#[test]
fn the_decoder_takes_an_id_apart_in_the_chosen_layout() {
    let database = Database::sqlite();
    let node = database.node().set("api_token", "for-callers").start();
    let browser = signed_in(&node);
    browser.type_in("[href='#decoder']", ENTER);
    let id = "1256557484213448722";
    browser.type_in("#decode-id", &format!("{id}{ENTER}"));
    browser.until_shown("#decoded", "2020-05-02T12:13:44.602Z");
    let values = browser.texts("#decoded dd");
    for value in [id, "619", "18"] {
        assert!(values.contains(&value.into()), "{values:?}");
    }

    browser.type_in("#decode-layout", "b");
    let baidu = node.admin_get(&format!("/decode/{id}?layout=baidu"));
    browser.until_shown("#decoded", baidu["time"].as_str().unwrap());
    browser.type_in("#decode-id", &format!("twelve{ENTER}"));
    browser.until_shown("#decode-error", "digits alone");
    assert!(browser.texts("#decoded dd").is_empty());
    for (text, words) in [
        (" ", "digits alone"),
        ("99999999999999999999", "bits"),
        ("..", "digits alone"),
        ("9", ""),
        ("EV-12/5", "digits alone"),
    ] {
        browser.run("document.querySelector('#decode-id').value = ''");
        browser.type_in("#decode-id", &format!("{text}{ENTER}"));
        browser.until_shown(
            if words.is_empty() {
                "#decoded dd"
            } else {
                "#decode-error"
            },
            words,
        );
    }
}

#[test]
fn the_cluster_view_names_the_nodes_their_workers_and_the_section_owners() {
    let database = Database::shared();
    let nodes = [(); 2].map(|()| {
        let setup = database.node();
        setup
            .tag("inbox", "mode = 'sequence', sections = 8")
            .start()
    });
    let browser = signed_in(&nodes[0]);
    browser.type_in("[href='#cluster']", ENTER);
    for node in &nodes {
        node.eventual_id("/sequence/inbox/ann");
    }
    let has_row = |table: &str, words: &[&str]| {
        until(&format!("{table} has a row with {words:?}"), || {
            let rows = browser.texts(&format!("{table} tbody tr"));
            rows.iter().any(|row| words.iter().all(|w| row.contains(w)))
        });
    };
    for node in &nodes {
        let (_, worker) = twitter(node.eventual_id("/snowflake"));
        let port = format!(":{}", node.setup().port.number);
        has_row("#nodes", &[&port, &format!("twitter: {worker}")]);
        has_row("#owners", &["inbox", &node.url, "4 / 8"]);
    }
    let (_, worker) = twitter(nodes[0].id("/snowflake"));
    has_row("#leases", &[&format!("twitter\t{worker}\t")]);
    has_row("#owners", &[&nodes[0].url, "This node"]);
}

#[test]
fn buffers_and_rates_still_show_while_the_store_is_down() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    let fields = "step = 100000, max_step = 100000, limit = 1000000";
    let node = setup.tag("order", fields).start();
    node.eventual_id("/segment/order");
    proxy.cut();
    until("the node knows", || !node.store_is_up());
    node.get("/segment/order?count=999").expect(200);

    let browser = signed_in(&node);
    browser.until_shown("#alerts", "The store is down");
    browser.until_shown("td.buffers", "99K");
    let fill = "return document.querySelector('.buffers [role=meter]').ariaValueNow";
    assert_eq!(browser.run(fill), "99.0");
    until("a rate is charted", || {
        node.id("/segment/order");
        !browser.texts(".chart polyline").is_empty()
    });
    browser.type_in("[href='#cluster']", ENTER);
    browser.until_shown("#nodes", "cannot be listed");
    browser.until_shown("#stores", "Down");

    proxy.heal();
    browser.until_gone("#alerts .alert");
    browser.until_shown("#nodes", "This node");
}

#[test]
fn a_rewind_of_the_store_is_shown() {
    let database = Database::sqlite();
    let node = database.node().start();
    let browser = signed_in(&node);
    browser.until_shown("#summary", "No lost writes found");
    database.sql("UPDATE idmint_node SET heartbeat = 0");
    browser.until_shown("#summary", "Lost writes; repaired");
    assert_eq!(browser.texts("#summary .warn"), ["1"]);
}

#[test]
fn polling_leaves_a_form_alone_never_piles_up_and_rests_while_hidden() {
    let database = Database::sqlite();
    let node = database.node().tag("order", "").start();
    let browser = signed_in(&node);
    act(&browser, "edit");
    browser.type_in("#field-description", "half ");
    node.register(json!({"name": "invoice"}));
    browser.until_shown(NAMES, "invoice");
    browser.press(&format!("done{ENTER}"));
    browser.until_shown(".description", "half done");
    assert!(browser.is_focused("[data-key=order] [data-action=edit]"));

    browser.run(
        "const send = fetch;
         Object.assign(window, {asked: [], waiting: 0});
         window.fetch = (url, options) => {
             asked.push(url.split('?')[0]);
             waiting++;
             return send(url, options).finally(() => waiting--);
         };",
    );
    let holds = |condition: &str| browser.run(&format!("return {condition}")) == true;
    until("every request is seen", || {
        holds("new Set(asked).size == 2")
    });
    let set_hidden = |hidden: bool| {
        browser.run(&format!(
            "Object.defineProperty(document, 'hidden', {{value: {hidden}, configurable: true}});
             document.dispatchEvent(new Event('visibilitychange'));
             if ({hidden}) asked.length = 0;"
        ))
    };
    // Only the passing of time can show that nothing is asked.
    let asked_in_a_round = || {
        std::thread::sleep(Duration::from_millis(2_500));
        browser.run("return asked.sort()")
    };
    set_hidden(true);
    until("the last answers have come", || holds("waiting == 0"));
    assert_eq!(asked_in_a_round(), json!([]));

    node.process.signal(Signal::STOP);
    set_hidden(false);
    browser.type_in("#search", "inv");
    let asked = asked_in_a_round();
    assert_eq!(asked, json!(["/admin/overview", "/admin/status"]));
    node.process.signal(Signal::CONT);
    until("the search is done", || browser.texts(NAMES) == ["invoice"]);
}

#[test]
fn business_numbers_are_previewed_while_they_are_typed_and_that_consumes_nothing() {
    let database = Database::sqlite();
    let node = database
        .node()
        .clock(&Setup::offset_to("2027-03-01T12:00:00Z"))
        .start();
    let browser = signed_in(&node);
    browser.type_in("#register", ENTER);
    browser.press("order");
    browser.type_in("#field-format", "<b>-{id:04}");
    browser.until_shown("#preview", "<b>-0003");
    browser.type_in("#field-reset", "each m");
    browser.until_shown("#preview", "must show the whole month");
    browser.type_in("#field-format", "<b>{date:%y%m}-{id:06}");
    browser.until_shown("#preview", "<b>2703-000001");
    browser.press(ENTER);
    browser.until_gone("dialog");
    browser.until_shown("td.used", "each month");
    act(&browser, "edit");
    browser.until_shown("#preview", "can reach 999,999");
    assert_eq!(node.get("/segment/order").body, "<b>2703-000001");

    node.get("/segment/order?count=6").expect(200);
    browser.reload();
    act(&browser, "edit");
    browser.until_shown("#preview", "<b>2703-000008");
}
