//! Counters that start again: across midnight, wrong clocks, lost writes and lanes.

use crate::support::*;

/// Its numbers are integers: the day, and eight digits.
const DAILY: &str = "format = '{date}{id:08}', reset = 'day', step = 50, max_step = 50";
const DAY: i64 = 100_000_000;
const FIRST: i64 = 20_770_301 * DAY;
const SECOND: i64 = 20_770_302 * DAY;
/// The database keeps the real time, which lies between these two.
const PAST: &str = "2026-03-01T12:00:00Z";
const NOON: &str = "2077-03-01T12:00:00Z";
const NEXT_NOON: &str = "2077-03-02T12:00:00Z";
const BEFORE_MIDNIGHT: &str = "2077-03-01T23:52:00Z";

fn at(setup: Setup, time: &str) -> Setup {
    setup.clock(&Setup::offset_to(time))
}

fn turn_clock(setup: &Setup, time: &str) {
    setup.set_clock(&Setup::offset_to(time));
}

fn batch(node: &Http, tag: &str) -> Vec<i64> {
    let answer = || {
        Some(node.get(&format!("/segment/{tag}?count=500"))).filter(|answer| answer.status == 200)
    };
    eventually("the node serves the tag", answer).ids()
}

fn until_settled(node: &Http) {
    until("the node resumes", || {
        node.admin_get("/status")["store"]["rewinds"] != 0 && node.store_is_up()
    });
}

/// In Chile the clocks change at midnight: 4 April 2026 had its last hour twice, and 6 September
/// began at one o'clock.
#[test]
fn three_nodes_with_clocks_apart_cross_midnight_and_daylight_time_with_no_repeat_and_no_error() {
    let database = Database::shared();
    let zone = "reset = 'day', timezone = 'America/Santiago', step = 40, max_step = 400";
    let nodes = [(); 3].map(|()| {
        let setup = at(database.node(), "2026-04-05T02:00:00Z");
        let setup = setup.tag(
            "order",
            &format!("format = '{{date:%Y%m%d%H}}{{id:08}}', {zone}"),
        );
        setup
            .tag(
                "hidden",
                &format!("format = '{{date}}{{id}}', scramble = 6, {zone}"),
            )
            .start()
    });
    let clients = [&*nodes[0], &nodes[1], &nodes[2]];
    let orders = Load::start(&clients, &["/segment/order", "/segment/order?count=7"]);
    let hidden = Load::start(&clients, &["/segment/hidden?count=3"]);
    orders.until_more(500);
    for change in [
        "2026-04-05T03:00:00Z",
        "2026-04-05T04:00:00Z",
        "2026-09-06T04:00:00Z",
    ] {
        let offset: i64 = Setup::offset_to(change).parse().unwrap();
        let last_crosses_ms = now_ms() + 6_000;
        for (node, seconds_before) in nodes.iter().zip([2, 4, 6]) {
            node.setup()
                .set_clock(&format!("{:+}", offset - seconds_before));
        }
        orders.until_more(500);
        until("every clock has passed the change", || {
            now_ms() > last_crosses_ms
        });
        orders.until_more(500);
    }
    let (orders, hidden) = (orders.finish(), hidden.finish());
    orders.assert_no_failure();
    hidden.assert_no_failure();
    assert_distinct(&hidden.ids());
    // Without the hour, which would hide a repeat within a day.
    let (numbers, day) = (orders.ids(), |number: &i64| number / DAY / 100);
    assert_distinct(
        &numbers
            .iter()
            .map(|number| day(number) * DAY + number % DAY)
            .collect::<Vec<_>>(),
    );
    let hours: std::collections::BTreeSet<_> = numbers.iter().map(|number| number / DAY).collect();
    assert!(
        hours
            .into_iter()
            .eq([2026040423, 2026040500, 2026090523, 2026090601])
    );
    for date in [20260404, 20260405, 20260905, 20260906] {
        let least = numbers.iter().filter(|number| day(number) == date).min();
        assert!(least.unwrap() % DAY <= 1_201, "{least:?}");
    }
}

#[test]
fn the_next_period_is_fetched_before_it_begins() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    let setup = at(setup, NOON).tag("order", DAILY).tag("idle", DAILY);
    let node = setup.tag("warm", &format!("{DAILY}, warm = true")).start();
    assert_eq!(node.id("/segment/order"), FIRST + 1);
    turn_clock(node.setup(), BEFORE_MIDNIGHT);
    until("both have the next day", || {
        node.log().matches("period=20770302").count() == 2
    });
    // A range counts once a heartbeat has followed it.
    until("the ranges are delivered", || {
        node.metric("refill_duration_seconds_count") == Some(4.0)
    });
    proxy.cut();
    turn_clock(node.setup(), NEXT_NOON);
    assert_eq!(
        ["order", "warm"].map(|tag| node.id(&format!("/segment/{tag}"))),
        [SECOND + 1; 2]
    );
    node.get("/segment/idle").expect(503);
}

#[test]
fn a_clock_that_goes_back_continues_the_counter_of_that_day() {
    for database in Database::both() {
        let setup = at(database.node(), NOON).tag("order", DAILY);
        let mut node = setup
            .tag("short", "format = '{date:%y}{id}', reset = 'year'")
            .start();
        let mut numbers = Vec::new();
        // More days than a node keeps buffers for.
        for day in (1..=12).chain([1, 12, 2]) {
            turn_clock(node.setup(), &format!("2077-03-{day:02}T12:00:00Z"));
            numbers.push(node.id("/segment/order"));
            assert_eq!(numbers.last().unwrap() / DAY, 20_770_300 + day);
        }
        node = node.crash().start();
        numbers.extend(batch(&node, "order"));
        assert_distinct(&numbers);
        assert!(numbers[..12].iter().all(|number| number % DAY == 1));

        assert_eq!(node.id("/segment/short"), 771);
        turn_clock(node.setup(), "2177-03-01T12:00:00Z");
        node.get("/segment/short")
            .problem(503, "clock", "2000 to 2099");
    }
}

#[test]
fn exhaustion_and_an_advance_end_with_their_period() {
    let database = Database::shared();
    let start = || {
        at(database.node(), NOON)
            .tag(
                "order",
                "format = '{date}{id:03}', reset = 'day', start = 5",
            )
            .start()
    };
    let (a, b) = (start(), start());
    assert_eq!(a.id("/segment/order"), 20_770_301_005);
    b.id("/segment/order");
    let advance = |to: i64| {
        a.admin("POST", "/tags/order/advance", json!({"to": to}))
            .expect(200)
            .json()
    };
    assert_eq!(advance(990)["period"], "2077-03-01");
    advance(20);
    a.register(json!({"name": "the next change"}));
    until("both nodes have the changes", || {
        b.admin_get("/overview")["total"] == 2
    });
    let rest = |node: &Node| {
        let answers = std::iter::repeat_with(|| node.get("/segment/order"));
        let numbers = answers.take_while(|answer| answer.status == 200);
        numbers.map(|answer| answer.ids()[0]).collect::<Vec<_>>()
    };
    let mut last = [rest(&b), rest(&a)].concat();
    last.sort_unstable();
    assert!(last.into_iter().eq(20_770_301_990..=20_770_301_999));
    a.get("/segment/order")
        .problem(409, "exhausted", "until the next day");
    assert_eq!(a.admin_get("/tags")["tags"][0]["counter"], "1000");
    turn_clock(a.setup(), NEXT_NOON);
    assert_eq!(a.admin_get("/tags/order")["counter"], "5");
    assert_eq!(a.id("/segment/order"), 20_770_302_005);
}

/// With no gap, only the node's own marks stand between the two and a repeat.
#[test]
fn a_restore_under_running_nodes_brings_back_the_periods_and_the_keys_that_it_lacks() {
    let database = Database::shared();
    let node = |time| {
        at(database.node(), time)
            .set("rewind_skip", "0")
            .tag("order", DAILY)
            .start()
    };
    let (a, tags) = (node(NOON), ["order", "hidden", "newer"]);
    a.register(json!({"name": "hidden", "scramble": 6}));
    let mut first_day = batch(&a, "order");
    let dump = database.dump();
    a.register(json!({"name": "newer", "format": "{date}{id}", "reset": "day", "scramble": 6}));
    first_day.extend(batch(&a, "order"));
    turn_clock(a.setup(), NEXT_NOON);
    let before = tags.map(|tag| batch(&a, tag));

    database.restore(&dump);
    until_settled(&a);
    let b = node(NEXT_NOON);
    for (tag, before) in tags.iter().zip(before) {
        let after = [batch(&b, tag), batch(&b, tag), batch(&a, tag)].concat();
        assert_distinct(&[&before[..], &after].concat());
        if *tag == "newer" {
            assert_eq!(
                b.admin_get(&format!("/tags/newer/parse/{}", before[0]))["counter"],
                "1"
            );
        }
    }
    turn_clock(b.setup(), NOON);
    assert_distinct(&[first_day, batch(&b, "order")].concat());
}

/// The node that knows the first key has issued nothing itself, and the revisions do not favour it.
#[test]
fn a_lost_tag_that_is_registered_again_with_another_key_gets_the_first_one_back() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    let a = setup
        .set("rewind_skip", "0")
        .tag("hidden", "scramble = 6")
        .start();
    let before = run(&database, "next hidden --count 20000");
    proxy.cut();
    // As a dump from before the store had its secret would leave it.
    database.sql(
        "DELETE FROM idmint_tag WHERE name = 'hidden'; UPDATE idmint_tag SET description = ''; \
         DELETE FROM idmint_node",
    );
    let b = database
        .node()
        .set("rewind_skip", "0")
        .tag("hidden", "scramble = 6")
        .start();
    proxy.heal();
    let mut numbers: Vec<i64> = before
        .out()
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    for node in [&a, &b] {
        until_settled(node);
    }
    run(&database, "tag advance hidden 20001").out();
    for node in [&a, &b] {
        numbers.extend((0..10).flat_map(|_| batch(node, "hidden")));
    }
    assert_distinct(&numbers);
}

#[test]
fn no_range_is_printed_with_a_key_that_the_store_no_longer_has() {
    let database = Database::sqlite();
    let node = database.node().tag("hidden", "scramble = 6").start();
    let options = r#"{"scramble":{"digits":6,"key":"00000000000000000000000000000000"}}"#;
    database.sql(&format!(
        "UPDATE idmint_tag SET options = '{options}' WHERE name = 'hidden'"
    ));
    node.get("/segment/hidden")
        .problem(409, "tag_invalid", "other numbers");
}

#[test]
fn recover_skips_the_periods_that_have_begun_and_a_lost_tag_gets_its_key_again() {
    let database = Database::shared();
    let setup = at(database.node(), "2077-02-20T12:00:00Z")
        .tag("order", &format!("{DAILY}, start = 70000"));
    let setup = setup.tag("other", "").start().stop();
    let dump = database.dump();
    setup.run("tag add hidden --scramble 6").out();
    let node = setup.start();
    let mut numbers = Vec::new();
    for time in [NOON, NEXT_NOON] {
        turn_clock(node.setup(), time);
        numbers.extend(batch(&node, "order"));
    }
    let hidden = node.get("/segment/hidden?count=20000").ids();
    let setup = node.stop();
    database.restore(&dump);

    let plan = setup
        .run("recover --skip 5000 --tag order --dry-run --json")
        .json();
    assert_eq!(
        plan["tags"],
        json!([{"name": "order", "from": "70000", "to": "75000", "lane": null}])
    );
    assert_eq!(
        setup.run("recover --skip 5000 --tag order --json").json(),
        plan
    );
    setup
        .run("recover --skip 5000 --tag ordre")
        .fails(1, "no tag");
    setup.run("tag add hidden --scramble 6 --start 50000").out();
    let node = setup.start();
    assert_eq!(node.id("/segment/other"), 1);
    assert_distinct(&[hidden, node.get("/segment/hidden?count=20000").ids()].concat());
    // The gap is skipped once, and not by each reservation.
    assert!(
        batch(&node, "order")
            .into_iter()
            .chain(batch(&node, "order"))
            .eq(SECOND + 75_000..SECOND + 76_000)
    );
    turn_clock(node.setup(), NOON);
    assert_distinct(&[numbers, batch(&node, "order")].concat());
    turn_clock(node.setup(), "2077-03-03T12:00:00Z");
    assert_eq!(node.id("/segment/order"), 20_770_303 * DAY + 70_000);
}

#[test]
fn after_a_failover_the_gap_covers_a_period_that_a_silent_node_may_have_fetched() {
    let database = Database::shared();
    let setup = at(database.node(), BEFORE_MIDNIGHT)
        .set("rewind_skip", "5000")
        .tag("order", DAILY);
    let setup = setup.tag("few", "format = '{id:03}'").start().stop();
    database.sql("UPDATE idmint_recovery SET server = 'the old one'");
    let node = setup.start();
    assert_eq!(node.eventual_id("/segment/order"), FIRST + 5_001);
    assert_eq!(node.eventual_id("/segment/few"), 100);
    for (time, number) in [
        (NEXT_NOON, SECOND + 5_001),
        ("2077-03-03T12:00:00Z", 20_770_303 * DAY + 1),
    ] {
        turn_clock(node.setup(), time);
        assert_eq!(node.id("/segment/order"), number);
    }
}

#[test]
fn a_node_that_has_missed_a_recovery_drops_the_numbers_that_it_holds() {
    let database = Database::shared();
    let setup = at(database.node(), NOON).set("rewind_skip", "0");
    let node = setup.tag("order", DAILY).start();
    assert_eq!(node.eventual_id("/segment/order"), FIRST + 1);
    database.sql("UPDATE idmint_recovery SET epoch = epoch + 1");
    until_settled(&node);
    assert!(node.eventual_id("/segment/order") > FIRST + 50);
}

#[test]
fn lanes_share_each_period_also_one_that_began_before_them_or_that_a_lane_forgets() {
    let (first, second) = (Database::own(), Database::shared());
    let tags = ["order", "hidden"];
    let old = at(first.node(), NOON)
        .tag("order", DAILY)
        .tag("hidden", "scramble = 6")
        .start();
    let mut numbers = tags.map(|tag| batch(&old, tag));
    old.stop();

    let lanes = format!(
        "[[lanes]]\nurl = '{}'\noffset = 0\n[[lanes]]\nurl = '{}'\noffset = 1",
        first.url(),
        second.url()
    );
    let setup = || {
        at(first.node().without("IDMINT_DATABASE_URL"), NOON)
            .set("rewind_skip", "5000")
            .toml(&lanes)
    };
    let mut take = |node: &Node| {
        tags.iter()
            .zip(&mut numbers)
            .for_each(|(tag, numbers)| numbers.extend(batch(node, tag)))
    };
    setup().run("migrate").out();
    let (a, b) = (setup().start(), setup().start());
    take(&a);
    a.stop();
    // B has issued nothing, so only the copied counters keep it above the old node.
    first.server().kill();
    for _ in 0..3 {
        take(&b);
    }
    b.stop();

    // The second lane loses both tags, while no node that has used it is running.
    second.sql(
        "DELETE FROM idmint_tag WHERE name <> ''; DELETE FROM idmint_section WHERE tag <> ''; \
         UPDATE idmint_catalog SET revision = 0; UPDATE idmint_recovery SET server = 'the old one'",
    );
    first.server().start();
    let c = setup().start();
    until("the tags are copied again", || {
        second.number("SELECT COUNT(*) FROM idmint_tag WHERE revision > 0") == 2
    });
    first.server().kill();
    take(&c);
    numbers.iter().for_each(|numbers| assert_distinct(numbers));
    assert!(
        numbers[0][500..1_000].iter().all(|number| number % 2 == 0)
            && numbers[0][1_000..].iter().all(|number| number % 2 == 1)
    );
}

#[test]
fn a_skip_by_a_wrong_clock_or_at_midnight_takes_from_each_period_what_it_should() {
    let database = Database::shared();
    let setup = at(database.node(), "2077-03-01T23:59:57Z").set("max_clock_skew", "1h");
    setup
        .run("tag add order --format {date}{id:02} --reset day")
        .out();
    turn_clock(&setup, BEFORE_MIDNIGHT);
    setup.run("next order --count 99").out();
    setup.run("recover --skip 50").out();
    turn_clock(&setup, NEXT_NOON);
    assert_eq!(setup.run("next order").out(), "2077030251\n");

    turn_clock(&setup, "2087-03-01T12:00:00Z");
    assert!(
        setup
            .run("recover --skip 1000")
            .err
            .contains("leaves \"order\" exhausted")
    );
    turn_clock(&setup, "2086-03-01T12:00:00Z");
    assert_eq!(setup.run("next order").out(), "2086030101\n");
}

#[test]
fn one_gap_covers_the_past_periods_that_the_store_has_no_record_of_and_lanes_take_it_once() {
    let (first, second) = (Database::own(), Database::sqlite());
    let setup = first.node().clock("+0");
    setup
        .run("tag add order --format {date}{id:08} --reset day --start 70000")
        .out();
    setup.run("recover --skip 5000").out();
    let counter = |setup: &Setup, time| {
        turn_clock(setup, time);
        setup.run("next order").out().trim().parse::<i64>().unwrap() % DAY
    };
    assert_eq!(
        [PAST, PAST, NOON].map(|time| counter(&setup, time)),
        [75_000, 75_001, 70_000]
    );

    let lanes = format!(
        "[[lanes]]\nurl = '{}'\noffset = 1\n[[lanes]]\nurl = '{}'\noffset = 0",
        first.url(),
        second.url()
    );
    let setup = setup.without("IDMINT_DATABASE_URL").toml(&lanes);
    setup.run("migrate").out();
    first.server().kill();
    let node = setup.start();
    for (time, counter) in [(PAST, 75_002), ("2026-02-01T12:00:00Z", 75_000)] {
        turn_clock(node.setup(), time);
        assert_eq!(node.eventual_id("/segment/order") % DAY, counter);
    }
}

#[test]
fn recover_takes_the_last_numbers_of_a_width_only_if_the_tag_is_named() {
    let database = Database::sqlite();
    for command in ["tag add narrow --scramble 6", "tag add plain"] {
        run(&database, command).out();
    }
    let counters = || {
        ["narrow", "plain"]
            .map(|tag| run(&database, &format!("tag show {tag} --json")).json()["counter"].take())
    };
    run(&database, "recover --skip 1000000").fails(1, "every number of \"narrow\"");
    assert_eq!(counters(), ["1", "1"]);
    run(&database, "recover --skip 1000000 --except narrow").out();
    assert_eq!(counters(), ["1", "1000001"]);
    run(&database, "recover --skip 1000000 --tag narrow").out();
    assert_eq!(counters(), ["900001", "1000001"]);
    run(
        &database,
        "tag add yearly --format {date:%Y}{id:05} --reset year",
    )
    .out();
    run(&database, "recover --skip 1000000").fails(1, "every number of \"yearly\"");
}

#[test]
fn a_lower_start_holds_from_the_next_period() {
    let database = Database::sqlite();
    let node = at(database.node(), NOON)
        .tag("order", &format!("{DAILY}, start = 9000"))
        .start();
    node.admin("PATCH", "/tags/order", json!({"start": 1}))
        .expect(200);
    assert_eq!(node.id("/segment/order"), FIRST + 9_000);
    turn_clock(node.setup(), NEXT_NOON);
    assert_eq!(node.id("/segment/order"), SECOND + 1);
}

/// Nothing runs that has used the second lane, so only the gap covers what that gave out.
#[test]
fn a_lane_that_has_lost_an_advance_skips_from_there() {
    for by_hand in [true, false] {
        let (first, second) = (Database::shared(), Database::shared());
        let (setup, proxy) = first.proxied_node();
        let through = first.url_through(proxy.port());
        let lanes = format!(
            "[[lanes]]\nurl = '{through}'\noffset = 0\n[[lanes]]\nurl = '{}'\noffset = 1",
            second.url()
        );
        let setup = at(setup.without("IDMINT_DATABASE_URL"), NOON)
            .set("rewind_skip", "50000")
            .toml(&lanes);
        let setup = setup
            .tag("order", DAILY)
            .tag("hidden", "scramble = 7")
            .tag("plain", "");
        setup.run("migrate").out();
        let (tags, revision) = (
            ["order", "hidden", "plain"],
            "SELECT revision FROM idmint_catalog",
        );
        let until_copied = || {
            until("the lane has every change", || {
                second.sql(revision) == first.sql(revision)
            })
        };
        let from_second = |node: Node| {
            until_copied();
            proxy.cut();
            let numbers = tags.map(|tag| batch(&node, tag));
            proxy.heal();
            (numbers, node.crash())
        };
        let node = setup.start();
        until_copied();
        let dump = second.dump();
        for tag in tags {
            node.admin(
                "POST",
                &format!("/tags/{tag}/advance"),
                json!({"to": 500_000}),
            )
            .expect(200);
        }
        let (before, setup) = from_second(node);
        second.restore(&dump);
        match by_hand {
            true => assert!(setup.run("recover --skip 50000").out().contains("hidden")),
            false => drop(second.sql("UPDATE idmint_recovery SET server = 'the old one'")),
        }
        let (after, _) = from_second(setup.start());
        for (before, after) in before.iter().zip(&after) {
            assert_distinct(&[&before[..], after].concat());
        }
    }
}
