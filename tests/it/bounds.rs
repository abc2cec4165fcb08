//! `idmint bounds`, and `/layouts`.

use crate::support::*;

fn bounds(arguments: &str) -> Ran {
    Setup::new("sqlite://unused.db").run(&format!("bounds {arguments}"))
}

#[test]
fn the_bounds_of_a_span_hold_its_snowflakes_and_no_others() {
    let database = Database::sqlite();
    let node = database.node().start();
    for layout in node.get("/layouts").json()["layouts"].as_array().unwrap() {
        let name = layout["name"].as_str().unwrap();
        let answer = node.get(&format!("/snowflake?layout={name}"));
        if answer.status != 200 {
            answer.problem(409, "exhausted", name);
            continue;
        }
        let id = answer.ids()[0];
        let fields = layout["fields"].as_array().unwrap();
        let time = fields.iter().find(|field| field["name"] == "time").unwrap();
        let [shift, bits, epoch_ms, tick_ms] = [
            &time["shift"],
            &time["bits"],
            &layout["epoch_ms"],
            &layout["tick_ms"],
        ]
        .map(|it| it.as_i64().unwrap());
        let unix_ms = epoch_ms + ((id >> shift) & ((1 << bits) - 1)) * tick_ms;
        assert_eq!(
            node.get(&format!("/decode/{id}?layout={name}")).json()["unix_ms"],
            unix_ms
        );

        let holds_it = |from_ms: i64, to_ms: i64| {
            let [from, to] =
                [from_ms, to_ms].map(|ms| jiff::Timestamp::from_millisecond(ms).unwrap());
            let found = bounds(&format!("--from {from} --to {to} --layout {name} --json")).json();
            let [first, last] =
                ["first", "last"].map(|end| found[end].as_str().unwrap().parse::<i64>().unwrap());
            (first..=last).contains(&id)
        };
        assert!(holds_it(unix_ms, unix_ms + 1), "{name}");
        assert!(!holds_it(unix_ms - 9_000, unix_ms), "{name}");
        assert!(!holds_it(unix_ms + tick_ms, unix_ms + 9_000), "{name}");
    }
}

#[test]
fn times_are_days_or_have_an_offset() {
    let day = bounds("--from 2020-05-02 --to 2020-05-03T08:00:00+08:00");
    assert_eq!(
        day.out(),
        "FIRST                LAST\n1256372831646646272  1256735219512246271\n"
    );
    bounds("--from 2020-05-02T10:00 --to 2021-01-01").fails(2, "with its offset");
    bounds("--from 2021-01-01 --to 2020-01-01").fails(1, "later than");
    bounds("--from 1990-01-01 --to 1991-01-01").fails(1, "only the times from 2010");
}
