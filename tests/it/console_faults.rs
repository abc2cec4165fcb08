//! What the console shows while a lane, the store or a node is down.

use crate::console::signed_in;
use crate::forecast::let_days_pass;
use crate::lanes;
use crate::support::browser::ENTER;
use crate::support::*;

#[test]
fn with_two_lanes_it_has_the_fleets_forecast_and_names_the_lane_that_is_down() {
    let (odd, even) = (Database::shared(), Database::sqlite());
    let (url, proxy) = odd.proxied_url();
    let setup = lanes::node(&lanes::settings(&[(&odd, 1), (&even, 0)]).replace(&odd.url(), &url));
    setup.run("migrate").out();
    let node = setup.tag("order", "limit = 1000000").start();
    let_days_pass(&odd, 1);
    // Nine tenths in a day leave a ninth of a day.
    odd.sql("UPDATE leaf_alloc SET max_id = 900001");
    let browser = signed_in(&node);
    browser.until_shown("td.used", "runs out in 2 h 4");
    browser.until_shown("td.counter", "900,001");

    proxy.cut();
    browser.until_shown("#alerts", "Sequences and changes to tags have stopped");
    browser.until_shown("#summary", "1 of 2 lanes up");
    browser.until_shown("th.counter", "last known");
    assert_eq!(node.eventual_id("/segment/order") % 2, 0);
    let alerts = browser.texts("#alerts .alert");
    assert!(
        alerts.len() == 1 && alerts[0].starts_with("The first lane"),
        "{alerts:?}"
    );
    assert_eq!(browser.texts("td.counter"), ["900,001"]);
    browser.type_in("[href='#cluster']", ENTER);
    browser.until_shown("#stores", "Down");
    assert_eq!(browser.texts("#stores .badge"), ["Down", "Up"]);
}

#[test]
fn tags_that_refuse_their_callers_stand_out() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    let setup = setup.tag("buffered", "warm = true").tag("empty", "");
    let node = setup
        .tag("inbox", "mode = 'sequence'")
        .set("lease", "2s")
        .start();
    node.eventual_id("/sequence/inbox/ann");
    let browser = signed_in(&node);
    browser.until_shown("[data-key=inbox]", "sequence");
    assert!(browser.texts("tr.refusing").is_empty());

    proxy.cut();
    for path in ["/segment/empty", "/sequence/inbox/ann"] {
        node.eventual_answer(path, 503);
    }
    until("both stand out", || {
        browser.texts("tr.refusing bdi") == ["empty", "inbox"]
    });
    browser.until_shown("[data-key=empty]", "Refuses callers: The store is down");
    browser.type_in("[href='#cluster']", ENTER);
    browser.until_shown("#owners", "No owner");
    assert!(!browser.texts("#owners")[0].contains("This node"));
}

#[test]
fn a_node_that_is_killed_or_frozen_is_shown_as_down() {
    let database = Database::shared();
    let [own, other] = [(); 2].map(|()| database.node().start());
    let browser = signed_in(&own);
    browser.type_in("[href='#cluster']", ENTER);
    let states = || browser.texts("#nodes td:nth-child(2)");
    until("both are up", || states() == ["Up", "Up"]);
    other.crash();
    until("one is down", || {
        states() == ["Up", "Down"] || states() == ["Down", "Up"]
    });

    // The banner must not depend on any timer of over 5 s.
    browser.run(
        "const wait = setTimeout;
         window.setTimeout = (work, ms) => ms > 5000 ? 0 : wait(work, ms);
         AbortSignal.timeout = () => new AbortController().signal;",
    );
    own.process.signal(Signal::STOP);
    browser.until_shown("#alerts", "out of date");
    browser.until_shown("#summary .bad", "Down");
    own.process.signal(Signal::CONT);
    browser.until_gone("#alerts .alert");
}
