//! What keeps one caller from using up a tag: a token's quota, and a tag's `max_count`.

use crate::doctor::assert_faults;
use crate::support::*;

fn taken_by(node: &Node, token: &str) -> f64 {
    node.metric(&format!("token_ids_total{{token=\"{token}\"}}"))
        .unwrap()
}

#[test]
fn past_its_quota_a_token_gets_nothing_and_consumes_nothing() {
    let database = Database::sqlite();
    let node = database
        .node()
        .tag("order", "")
        .tag("small", "limit = 3")
        .token("pay", "role = 'issue', ids_per_minute = 100")
        .token("other", "role = 'issue'")
        .start();
    let caller = node.holder_of("pay");
    caller
        .get("/segment/order?count=101")
        .problem(400, "bad_request", "100 IDs a minute");
    caller.get("/segment/small?count=50").expect(409);
    caller.get("/segment/none?count=50").expect(404);
    assert_eq!(caller.get("/segment/order?count=60").ids()[0], 1);
    caller
        .get("/segment/order?count=41")
        .problem(429, "quota", "has 40 of its 100");
    let range = caller.get("/range/order?count=5000").json();
    assert_eq!(json!([range["start"], range["count"]]), json!(["61", 40]));

    for path in [
        "/segment/order",
        "/range/order?count=1",
        "/snowflake",
        "/api/segment/get/order",
    ] {
        let answer = caller.get(path);
        answer.problem(429, "quota", "has 0 of");
        let seconds: u32 = answer.header("retry-after").unwrap().parse().unwrap();
        assert!((1..=60).contains(&seconds));
    }
    assert_eq!(node.holder_of("other").id("/segment/order"), 101);
    assert_eq!(taken_by(&node, "pay"), 100.0);
}

#[test]
fn callers_that_race_get_the_quota_and_no_more() {
    let database = Database::sqlite();
    let setup = database.node().tag("order", "step = 7, max_step = 7");
    let node = setup
        .token("pay", "role = 'issue', ids_per_minute = 300")
        .start();
    let take_all = |path: &str| {
        let caller = node.fresh().with_token("pay-secret");
        let answers = std::iter::repeat_with(|| caller.get(path));
        let ids = answers
            .take_while(|answer| answer.status != 429)
            .flat_map(|answer| answer.ids());
        ids.collect::<Vec<_>>()
    };
    let ids = std::thread::scope(|scope| {
        let paths = ["/segment/order", "/segment/order?count=9"].repeat(3);
        let callers: Vec<_> = paths
            .into_iter()
            .map(|path| scope.spawn(|| take_all(path)))
            .collect();
        callers
            .into_iter()
            .flat_map(|caller| caller.join().unwrap())
            .collect::<Vec<_>>()
    });
    assert_distinct(&ids);
    assert_eq!(ids.len(), 300);
}

#[test]
fn a_forwarded_request_counts_once_and_posing_as_one_gains_nothing() {
    let database = Database::shared();
    let start = || {
        let setup = database
            .node()
            .tag("pay.inbox", "mode = 'sequence', sections = 1");
        let setup = setup.tag("hr.inbox", "mode = 'sequence', sections = 1");
        let pay = "role = 'issue', tags = 'pay.*', ids_per_minute = 10";
        setup
            .token("pay", pay)
            .token("other", "role = 'issue'")
            .start()
    };
    let nodes = [start(), start()];
    for node in &nodes {
        node.holder_of("other")
            .eventual_id("/sequence/pay.inbox/ann");
    }
    let routes = nodes[0].holder_of("other").get("/routes/pay.inbox").body;
    let [mut owner, mut other] = nodes;
    if routes.contains(&other.url) {
        std::mem::swap(&mut owner, &mut other);
    }

    let forwarded = other.holder_of("pay");
    forwarded.get("/sequence/pay.inbox/ann?count=7").ids();
    let keys = br#"{"keys":["a","b","c"]}"#;
    forwarded
        .send("POST", "/sequence/pay.inbox", &[], keys)
        .expect(200);
    forwarded.get("/sequence/pay.inbox/ann").expect(429);
    assert_eq!(
        [taken_by(&other, "pay"), taken_by(&owner, "pay")],
        [10.0, 0.0]
    );

    // All that a caller can learn, even with a token that reads.
    let status = owner.admin_get("/status");
    let [store, node] = [&status["store"]["id"], &status["node"]].map(|id| id.as_str().unwrap());
    let posing = [("idmint-forwarded", store), ("idmint-lease", node)];
    let pose = |path| owner.holder_of("pay").send("GET", path, &posing, b"");
    pose("/sequence/pay.inbox/ann?count=10").ids();
    for path in ["/sequence/pay.inbox/ann", "/segment/pay.inbox"] {
        pose(path).expect(429);
    }
    pose("/sequence/hr.inbox/ann").expect(403);
    owner
        .send("GET", "/sequence/pay.inbox/ann", &posing, b"")
        .expect(401);
}

#[test]
fn max_count_refuses_a_larger_batch_and_cuts_a_range() {
    let database = Database::sqlite();
    let node = database
        .node()
        .tag("order", "max_count = 10")
        .tag("bill", "max_count = 10, format = 'B{id}'")
        .tag("event", "max_count = 10, mode = 'snowflake'")
        .tag("inbox", "max_count = 10, mode = 'sequence'")
        .start();
    node.eventual_id("/sequence/inbox/other");
    for path in [
        "/segment/order",
        "/segment/bill",
        "/snowflake/event",
        "/sequence/inbox/a",
        "/segment/inbox",
    ] {
        node.get(&format!("{path}?count=11"))
            .problem(400, "bad_request", "max_count");
        assert_eq!(node.get(&format!("{path}?count=10")).lines().len(), 10);
    }
    let keys = json!({"keys": vec!["a"; 11]}).to_string();
    node.send("POST", "/sequence/inbox", &[], keys.as_bytes())
        .problem(400, "bad_request", "max_count");
    let range = node.get("/range/order?count=500").json();
    assert_eq!(json!([range["start"], range["count"]]), json!(["11", 10]));

    node.admin("PATCH", "/tags/order", json!({"max_count": null}))
        .expect(200);
    assert_eq!(node.get("/segment/order?count=11").ids()[0], 21);
}

#[test]
fn doctor_warns_of_a_tag_that_a_few_requests_could_exhaust() {
    let database = Database::sqlite();
    let setup = database.node();
    setup.run("tag add small --limit 2147483647").out();
    assert_faults(
        &setup,
        &[(
            "warn max_count",
            "\"small\" with 215 of the largest requests",
        )],
    );
    setup.run("tag set small --max-count 1000").out();
    assert_faults(&setup, &[]);
}
