//! What each token may do, and what it may learn.

use std::collections::BTreeSet;

use crate::doctor::assert_faults;
use crate::support::*;

/// What a route asks of a token.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    Nothing,
    /// The role `issue`.
    Issue,
    /// That, and the grant of snowflakes that have no tag.
    Snowflakes,
    /// The role `read` or `admin`.
    Read,
    Admin,
    /// One of those two roles over all tags, or the `metrics_token`.
    Metrics,
}
use Needs::*;

/// Each documented route: its method and path, a request to it, and what it needs. `TEAM` stands for
/// the prefix of a team's tags, and what follows a space is the body.
const ROUTES: [(&str, &str, Needs); 39] = [
    ("GET /segment/{tag}", "/segment/TEAM.order", Issue),
    ("GET /range/{tag}", "/range/TEAM.order?count=5", Issue),
    ("GET /snowflake", "/snowflake", Snowflakes),
    ("GET /snowflake/{tag}", "/snowflake/TEAM.event", Issue),
    (
        "GET /sequence/{tag}/{key}",
        "/sequence/TEAM.inbox/ann",
        Issue,
    ),
    (
        "POST /sequence/{tag}",
        r#"/sequence/TEAM.inbox {"keys":["a"]}"#,
        Issue,
    ),
    ("GET /routes/{tag}", "/routes/TEAM.inbox", Issue),
    (
        "POST /sequence/{tag}/{key}",
        "/sequence/TEAM.invoice/ann",
        Issue,
    ),
    ("GET /layouts", "/layouts", Issue),
    (
        "GET /admin/tags/{tag}/key",
        "/admin/tags/TEAM.invoice/key?key=a",
        Read,
    ),
    (
        "GET /admin/tags/{tag}/keys",
        "/admin/tags/TEAM.invoice/keys",
        Read,
    ),
    (
        "POST /admin/tags/{tag}/key",
        r#"/admin/tags/TEAM.invoice/key?key=a {"to":9}"#,
        Admin,
    ),
    (
        "POST /admin/tags/{tag}/keys",
        "/admin/tags/TEAM.invoice/keys b,7",
        Admin,
    ),
    ("GET /decode/{id}", "/decode/1", Issue),
    (
        "GET /api/segment/get/{tag}",
        "/api/segment/get/TEAM.order",
        Issue,
    ),
    (
        "GET /api/snowflake/get/{key}",
        "/api/snowflake/get/a",
        Snowflakes,
    ),
    (
        "GET /decodeSnowflakeId",
        "/decodeSnowflakeId?snowflakeId=1",
        Issue,
    ),
    (
        "GET /snowflake/api/nextId",
        "/snowflake/api/nextId",
        Snowflakes,
    ),
    (
        "POST /snowflake/api/nextIds",
        "/snowflake/api/nextIds 2",
        Snowflakes,
    ),
    ("GET /admin/tags", "/admin/tags", Read),
    ("GET /admin/definitions", "/admin/definitions", Read),
    ("GET /admin/tags/{tag}", "/admin/tags/TEAM.order", Read),
    (
        "GET /admin/tags/{tag}/history",
        "/admin/tags/TEAM.order/history",
        Read,
    ),
    (
        "GET /admin/tags/{tag}/parse/{text}",
        "/admin/tags/TEAM.bill/parse/B7",
        Read,
    ),
    ("GET /admin/status", "/admin/status", Read),
    ("GET /admin/overview", "/admin/overview", Read),
    ("GET /admin/nodes", "/admin/nodes", Read),
    ("GET /admin/decode/{id}", "/admin/decode/1", Read),
    ("POST /admin/preview", "/admin/preview {}", Read),
    (
        "POST /admin/apply",
        r#"/admin/apply {"tags":[{"name":"TEAM.applied"}]}"#,
        Admin,
    ),
    (
        "POST /admin/tags",
        r#"/admin/tags {"name":"TEAM.new"}"#,
        Admin,
    ),
    ("PUT /admin/tags/{tag}", "/admin/tags/TEAM.new {}", Admin),
    (
        "PATCH /admin/tags/{tag}",
        r#"/admin/tags/TEAM.new {"step":5}"#,
        Admin,
    ),
    (
        "POST /admin/tags/{tag}/advance",
        r#"/admin/tags/TEAM.new/advance {"to":9}"#,
        Admin,
    ),
    ("DELETE /admin/tags/{tag}", "/admin/tags/TEAM.new", Admin),
    ("GET /metrics", "/metrics", Metrics),
    ("GET /healthz", "/healthz", Nothing),
    ("GET /readyz", "/readyz", Nothing),
    ("GET /openapi.json", "/openapi.json", Nothing),
];

/// A node for the teams `pay` and `hr`.
fn with_two_teams(database: &Database) -> Setup {
    let team = |setup: Setup, team: &str| {
        setup
            .tag(&format!("{team}.order"), "limit = 1000000")
            .tag(&format!("{team}.event"), "mode = 'snowflake'")
            .tag(&format!("{team}.inbox"), "mode = 'sequence'")
            .tag(
                &format!("{team}.invoice"),
                "mode = 'sequence', exact = true",
            )
            .tag(&format!("{team}.bill"), "format = 'B{id}'")
    };
    ["pay", "hr"]
        .into_iter()
        .fold(database.node(), team)
        .token("pay", "role = 'issue', tags = ['pay.*']")
        .token("pay-reader", "role = 'read', tags = ['pay.*']")
        .token("pay-admin", "role = 'admin', tags = ['pay.*']")
}

#[test]
fn every_route_is_tried_with_every_role() {
    let database = Database::sqlite();
    let node = with_two_teams(&database)
        .token(
            "pay-flakes",
            "role = 'issue', tags = 'pay.*', snowflake = true",
        )
        .token("issuer", "role = 'issue'")
        .token("reader", "role = 'read'")
        .token("owner", "role = 'admin'")
        .set("api_token", "api-secret")
        .set("metrics_token", "metrics-secret")
        .start();
    for team in ["pay", "hr"] {
        node.holder_of("api")
            .eventual_id(&format!("/sequence/{team}.inbox/ann"));
    }
    // A token, what it may do, whether it has all tags, and the status of a refusal.
    let tokens: [(&str, &[Needs], bool, u16); 11] = [
        ("pay", &[Issue], false, 403),
        ("pay-flakes", &[Issue, Snowflakes], false, 403),
        ("pay-reader", &[Read], false, 403),
        ("pay-admin", &[Read, Admin], false, 403),
        ("issuer", &[Issue, Snowflakes], true, 403),
        ("reader", &[Read, Metrics], true, 403),
        ("owner", &[Read, Admin, Metrics], true, 403),
        ("api", &[Issue, Snowflakes], true, 401),
        ("admin", &[Read, Admin], true, 401),
        ("metrics", &[Metrics], true, 401),
        ("unknown", &[], true, 401),
    ];
    for (token, rights, has_all_tags, refusal) in tokens {
        for (team, (route, request, needs)) in ["pay", "hr"]
            .into_iter()
            .flat_map(|team| ROUTES.map(|route| (team, route)))
        {
            let is_own = has_all_tags || team == "pay" || !request.contains("TEAM");
            let request = request.replace("TEAM", team);
            let (path, body) = request.split_once(' ').unwrap_or((&request, ""));
            let method = route.split(' ').next().unwrap();
            let answer = node
                .holder_of(token)
                .send(method, path, &[], body.as_bytes());
            let case = format!("{token}: {method} {request}: {answer:?}");
            if needs == Nothing || rights.contains(&needs) && is_own {
                assert!(answer.status < 300, "{case}");
            } else {
                assert_eq!(answer.status, refusal, "{case}");
            }
        }
    }

    let api = node.get("/openapi.json").json();
    let tried: BTreeSet<_> = ROUTES.iter().map(|route| route.0.to_owned()).collect();
    for (path, methods) in api["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            // One handler takes both methods of a route that gives IDs.
            let twin = if path.starts_with("/admin") {
                method
            } else {
                "get"
            };
            let is_tried =
                |method: &str| tried.contains(&format!("{} {path}", method.to_uppercase()));
            assert!(
                is_tried(method) || is_tried(twin),
                "{method} {path} is not in the table"
            );
        }
    }
}

#[test]
fn a_token_learns_nothing_of_other_tags() {
    for database in Database::both() {
        let node = with_two_teams(&database)
            .tag("PAY.secret", "")
            .tag("z.last", "")
            .token("issuer", "role = 'issue'")
            .start();
        for path in [
            "/segment/hr.order",
            "/segment/pay.order",
            "/sequence/hr.inbox/a",
        ] {
            node.holder_of("issuer").eventual_id(path);
        }
        let (caller, admin) = (node.holder_of("pay"), node.holder_of("pay-admin"));
        let mut seen = vec![
            caller.get("/segment/pay.secret").expect(404).body.clone(),
            admin
                .admin_raw("GET", "/tags/pay.secret", b"")
                .expect(404)
                .body
                .clone(),
            admin
                .admin("POST", "/tags", json!({"name": "pay.secret"}))
                .expect(409)
                .body
                .clone(),
        ];
        for path in [
            "/status",
            "/overview?retired=true",
            "/overview?search=r",
            "/nodes",
            "/definitions",
        ] {
            seen.push(admin.admin_get(path).to_string());
        }
        let (mut names, mut cursor) = (Vec::new(), json!(""));
        while let Some(next) = cursor.as_str() {
            seen.push(String::from_utf8(hex::decode(next).unwrap()).unwrap());
            let page = admin.admin_get(&format!("/tags?limit=1&cursor={next}"));
            names.extend(
                page["tags"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|tag| tag["name"].clone()),
            );
            cursor = page["next"].clone();
        }
        assert_eq!(
            names,
            [
                "pay.bill",
                "pay.event",
                "pay.inbox",
                "pay.invoice",
                "pay.order"
            ]
        );
        for text in seen {
            assert!(
                !["hr.", "PAY.", "z.last"]
                    .iter()
                    .any(|name| text.contains(name)),
                "{text}"
            );
        }
        assert_eq!(admin.admin_get("/overview")["total"], 5);

        let [there, missing] = ["hr.order", "hr.xxxxx"].map(|tag| {
            let answer = caller.get(&format!("/segment/{tag}"));
            answer.problem(403, "forbidden", "among its tags");
            answer.body.replace(tag, "")
        });
        assert_eq!(there, missing);
    }
}

#[test]
fn with_any_entry_ids_need_a_token_unless_one_stands_for_none() {
    let database = Database::sqlite();
    let setup = database.node().tag("order", "").tag("leaf", "");
    let node = setup.token("reader", "role = 'read'").start();
    node.get("/segment/leaf")
        .problem(401, "unauthorized", "[[tokens]]");

    let anonymous = "[[tokens]]\nname = 'old'\nanonymous = true\nrole = 'issue'\ntags = ['leaf']";
    let node = node.stop().toml(anonymous).start();
    assert_eq!(node.id("/api/segment/get/leaf"), 1);
    node.get("/segment/order")
        .problem(403, "forbidden", "\"old\"");
    node.get("/snowflake")
        .problem(403, "forbidden", "snowflake = true");
    node.get("/admin/tags").expect(401);
    node.with_token("wrong").get("/segment/leaf").expect(401);
}

#[test]
fn refusals_are_all_counted_and_a_few_are_logged_with_the_address() {
    let database = Database::sqlite();
    let node = with_two_teams(&database).start();
    let caller = node.holder_of("pay");
    for _ in 0..200 {
        caller.get("/segment/hr.order").expect(403);
    }
    caller.id("/segment/pay.order");
    caller.get("/segment/pay.order?count=3").ids();
    caller.get("/range/pay.order?count=4").expect(200);
    caller.get("/segment/pay.bill").expect(200);
    caller.get("/segment/pay.none").expect(404);
    node.with_token("a-guess")
        .get("/segment/pay.order")
        .expect(401);

    for (series, value) in [
        (r#"token_ids_total{token="pay"}"#, 9.0),
        (
            r#"token_refusals_total{token="pay",code="forbidden"}"#,
            200.0,
        ),
        (
            r#"token_refusals_total{token="/unknown",code="unauthorized"}"#,
            1.0,
        ),
    ] {
        assert_eq!(node.metric(series), Some(value), "{series}");
    }
    let log = node.until_logged("/unknown");
    let lines = log
        .lines()
        .filter(|line| line.contains("token=\"pay\"") && line.contains("address=127.0.0.1:"));
    assert!((5..100).contains(&lines.count()), "{log}");
    assert!(!log.contains("pay-secret") && !log.contains("a-guess"));
}

#[test]
fn token_new_prints_an_entry_that_admits_its_secret() {
    let database = Database::sqlite();
    let arguments = "token new payments --tags pay.* --ids-per-minute 5".split(' ');
    let made = ran(idmint().args(arguments), b"");
    let secret = made.err.split_whitespace().last().unwrap();
    assert!(secret.len() >= 32 && !made.out().contains(secret));
    let node = database
        .node()
        .toml(made.out())
        .tag("pay.order", "")
        .start();
    let caller = node.with_token(secret);
    assert_eq!(caller.get("/segment/pay.order?count=5").ids().len(), 5);
    caller.get("/segment/pay.order").expect(429);
    caller.get("/segment/other").expect(403);
}

#[test]
fn a_faulty_entry_stops_the_node_and_its_secret_is_not_shown() {
    let database = Database::sqlite();
    for (fields, words) in [
        ("", "needs a role"),
        ("role = 'write'", "issue"),
        (
            "role = 'read', ids_per_minute = 5",
            "only with the role issue",
        ),
        ("role = 'issue', tag = 'a'", "tags"),
        ("role = 'issue', ids_per_minute = 0", "ids_per_minute"),
        ("role = 'issue', sha256 = 'abc'", "64 hex digits"),
        ("role = 'issue', anonymous = true", "either a secret"),
        ("role = issue", "line"),
    ] {
        let said = database.node().token("pay", fields).refusal();
        assert!(
            said.contains(words) && !said.contains("pay-secret"),
            "{fields}: {said}"
        );
    }
}

#[test]
fn doctor_warns_of_open_metrics_beside_scoped_tokens() {
    let database = Database::sqlite();
    let setup = database
        .node()
        .token("pay", "role = 'issue', tags = 'pay.*'");
    setup.run("migrate").out();
    assert_faults(&setup, &[("warn settings", "set metrics_token")]);
    assert_faults(&setup.set("metrics_token", "key"), &[]);
}
