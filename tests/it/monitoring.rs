//! `/metrics`, the alert rules and the dashboard.

use std::process::Command;

use crate::support::*;

const ALERTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/alerts.yml");

const DASHBOARD: &str = include_str!("../../deploy/grafana.json");

fn issued(node: &Http, tag: &str) -> Option<f64> {
    node.metric(&format!(r#"ids_issued_total{{tag="{tag}"}}"#))
}

#[test]
fn every_id_and_every_error_is_counted_once() {
    let database = Database::sqlite();
    let setup = database
        .node()
        .tag("order", "limit = 1000, step = 250")
        .tag("event", "mode = 'snowflake'");
    let node = setup.tag("inbox", "mode = 'sequence'").start();
    for path in [
        "/segment/order",
        "/segment/order",
        "/segment/order?count=3",
        "/range/order?count=4",
        "/api/segment/get/order",
        "/snowflake/event",
        "/segment/event?count=2",
        "/snowflake",
        "/snowflake?count=2",
        "/api/snowflake/get/a",
        "/sequence/inbox/a",
        "/sequence/inbox/a",
        "/sequence/inbox/b?count=3",
    ] {
        node.get(path).expect(200);
    }
    node.admin("PATCH", "/tags/order", json!({"description": "changed"}))
        .expect(200);
    node.get("/segment/none").expect(404);
    node.get("/segment/order?count=1000").expect(409);
    let counts =
        ["order", "event", "/snowflake", "inbox", "/other"].map(|tag| issued(&node, tag).unwrap());
    assert_eq!(counts, [10.0, 3.0, 4.0, 5.0, 0.0]);
    for (series, value) in [
        (r#"errors_total{code="unknown_tag"}"#, 1.0),
        (r#"errors_total{code="exhausted"}"#, 1.0),
        (r#"errors_total{code="store_unavailable"}"#, 0.0),
        (r#"headroom_ratio{tag="order"}"#, 0.75),
        ("refill_duration_seconds_count", 1.0),
        ("wait_duration_seconds_count", 2.0),
        ("sequence_keys", 2.0),
    ] {
        assert_eq!(node.metric(series), Some(value), "{series}");
    }
}

#[test]
fn tags_beyond_the_bound_share_one_series_that_shows_the_worst() {
    let database = Database::sqlite();
    let setup = database
        .node()
        .set("metrics_tags", "2")
        .tag("a", "")
        .tag("b", "")
        .tag("c", "");
    let node = setup.tag("d", "limit = 100, step = 100").start();
    for (tag, count) in [("a", 1), ("b", 30), ("c", 20), ("d", 2)] {
        node.get(&format!("/segment/{tag}?count={count}")).ids();
    }
    let counts = || ["a", "b", "c", "d", "/other"].map(|tag| issued(&node, tag));
    assert_eq!(counts(), [None, Some(30.0), Some(20.0), None, Some(3.0)]);
    node.get("/segment/a?count=500").ids();
    assert_eq!(counts(), [None, Some(30.0), Some(20.0), None, Some(503.0)]);
    assert_eq!(node.metric(r#"headroom_ratio{tag="/other"}"#), Some(0.0));
}

#[test]
fn an_outage_a_rewind_and_a_wrong_clock_show() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    let node = setup
        .tag("order", "fallback = 'twitter'")
        .clock("+0")
        .start();
    let is = |series: &str, value: f64| node.metric(series) == Some(value);
    assert!(is(r#"store_up{lane="0"}"#, 1.0) && is(r#"rewinds_total{lane="0"}"#, 0.0));
    assert!(node.metric(r#"worker_lease_seconds_left{layout="twitter"}"#) > Some(3_000.0));
    node.setup().set_clock("-100");
    until("the skew shows", || {
        node.metric("clock_skew_seconds") < Some(-90.0)
    });
    proxy.cut();
    until("the outage shows", || is(r#"store_up{lane="0"}"#, 0.0));
    node.get("/segment/order?count=7").ids();
    assert!(is("fallback_ids_total", 7.0));
    database.sql("DELETE FROM idmint_node");
    proxy.heal();
    until("the rewind shows", || is(r#"rewinds_total{lane="0"}"#, 1.0));
}

#[test]
fn a_metrics_token_closes_the_route() {
    let database = Database::sqlite();
    let node = database.node().set("metrics_token", "key").start();
    node.get("/metrics")
        .problem(401, "unauthorized", "metrics_token");
    node.send("GET", "/metrics", &[("authorization", "Bearer key")], b"")
        .expect(200);
}

#[test]
fn prometheus_reads_any_name_and_has_all_that_the_alerts_and_the_dashboard_use() {
    let (database, name) = (Database::sqlite(), "订 \"单\\\",a=\"}");
    let witness = Database::sqlite();
    database.pair_with(&witness);
    let setup = database.node_with(&witness).tag("small", "limit = 1000000");
    setup.write(
        "tokens.toml",
        "[[tokens]]\nname = 'all'\nanonymous = true\nrole = 'issue'",
    );
    let node = setup.set("tokens_file", "tokens.toml").start();
    node.register(json!({"name": name}));
    crate::forecast::let_days_pass(&database, 1);
    node.get("/segment/small?count=500").expect(200);
    until("the tag has a forecast", || {
        node.metric(r#"tag_seconds_left{tag="small"}"#).is_some()
    });
    let escaped = |text: &str| {
        percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
    };
    node.id(&format!("/segment/{}", escaped(name)));

    let mut promtool = Command::new(find_program(&["promtool"]));
    ran(
        promtool.args(["check", "metrics"]),
        node.get("/metrics").body.as_bytes(),
    )
    .out();

    let (port, setup) = (Port::new(), node.setup());
    let job = json!({"job_name": "idmint", "scrape_interval": "1s", "static_configs": [{"targets": [node.address()]}]});
    setup.write(
        "prometheus.yml",
        &json!({"scrape_configs": [job], "rule_files": [ALERTS]}).to_string(),
    );
    let mut prometheus = Command::new(find_program(&["prometheus"]));
    prometheus
        .arg("--config.file")
        .arg(setup.path("prometheus.yml"));
    prometheus
        .arg("--storage.tsdb.path")
        .arg(setup.path("data"));
    prometheus.args(["--web.listen-address", &port.address()]);
    let _prometheus = Process::spawn(&mut prometheus, &setup.path("prometheus.log"));
    let values = |label: &str| {
        let answer = Http::new(&port.address())
            .try_get(&format!("/api/v1/label/{label}/values"))
            .ok();
        answer
            .filter(|answer| answer.status == 200)
            .and_then(|answer| answer.json()["data"].as_array().cloned())
    };
    until("Prometheus has the tag", || {
        values("tag").is_some_and(|tags| tags.contains(&json!(name)))
    });

    let (rules, scraped) = (
        std::fs::read_to_string(ALERTS).unwrap(),
        values("__name__").unwrap(),
    );
    let words = rules.split(|c: char| !c.is_alphanumeric() && c != '_');
    let used: Vec<_> = words.filter(|word| word.starts_with("idmint_")).collect();
    assert!(used.len() > 10);
    for metric in used {
        assert!(
            scraped.contains(&json!(metric)),
            "{metric} is not among {scraped:?}"
        );
    }

    let dashboard: serde_json::Value = serde_json::from_str(DASHBOARD).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    assert!(panels.len() > 10);
    for target in panels
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let query = target["expr"].as_str().unwrap().replace("$job", "idmint");
        let query = query.replace("$__rate_interval", "1m");
        let path = format!("/api/v1/query?query={}", escaped(&query));
        until(&format!("{query} has a result"), || {
            let answer = Http::new(&port.address()).get(&path).expect(200).json();
            answer["data"]["result"] != json!([])
        });
    }
}

#[test]
fn the_alerts_fire_when_they_should() {
    let mut promtool = Command::new(find_program(&["promtool"]));
    let cases = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/alerts.yml");
    assert!(
        ran(promtool.args(["test", "rules", cases]), b"")
            .out()
            .contains("SUCCESS")
    );
}
