//! Who changed a tag, when and how.

use serde_json::Value;

use crate::support::*;

/// Oldest first.
fn changes(node: &Node, tag: &str) -> Vec<Value> {
    let page = node.admin_get(&format!("/tags/{tag}/history"));
    page["changes"]
        .as_array()
        .unwrap()
        .iter()
        .rev()
        .cloned()
        .collect()
}

fn actions(node: &Node, tag: &str) -> Vec<Value> {
    changes(node, tag)
        .iter()
        .map(|change| change["action"].clone())
        .collect()
}

#[test]
fn every_change_is_kept_with_its_time_its_actor_and_both_values() {
    for database in Database::both() {
        let node = database.node().token("ops", "role = 'admin'").start();
        let (ops, began_ms) = (node.holder_of("ops"), now_ms());
        ops.register(json!({"name": "order", "limit": 5000}));
        let description = "'; DROP TABLE \"x\" -- 订单\\";
        for _ in 0..2 {
            node.admin(
                "PATCH",
                "/tags/order",
                json!({"limit": 7000, "description": description}),
            )
            .expect(200);
        }
        ops.admin("PATCH", "/tags/order", json!({"limit": -1}))
            .expect(400);
        node.setup().run("tag advance order 600").out();
        ops.retire("order");
        assert_eq!(changes(&node, "order").len(), 4);
        ops.register(json!({"name": "order"}));

        let changes = changes(&node, "order");
        assert_eq!(
            actions(&node, "order"),
            ["register", "change", "advance", "retire", "revive"]
        );
        let command = format!(
            "{}@{}",
            whoami::username().unwrap(),
            rustix::system::uname().nodename().to_str().unwrap()
        );
        let actors: Vec<_> = changes.iter().map(|change| &change["actor"]).collect();
        assert_eq!(actors, ["ops", "admin_token", &command, "ops", "ops"]);
        assert_eq!(
            json!([changes[0]["old"], changes[0]["new"]["limit"]]),
            json!([null, "5000"])
        );
        assert_eq!(
            json!([changes[1]["old"], changes[1]["new"]]),
            json!([{"description": null, "limit": "5000"}, {"description": description, "limit": "7000"}])
        );
        assert_eq!(changes[2]["new"]["counter"], "600");
        for change in &changes {
            let time: jiff::Timestamp = change["time"].as_str().unwrap().parse().unwrap();
            assert!((began_ms - 5_000..now_ms() + 5_000).contains(&time.as_millisecond()));
        }

        let first = node.admin_get("/tags/order/history?limit=3");
        let rest = node.admin_get(&format!(
            "/tags/order/history?cursor={}",
            first["next"].as_str().unwrap()
        ));
        assert_eq!(
            rest,
            json!({"changes": [changes[1], changes[0]], "next": null})
        );
        let shown = node.setup().run("tag history order");
        assert!(
            shown.out().contains(r#"limit: "5000" -> "7000""#),
            "{shown:?}"
        );
        let newest = node
            .setup()
            .run("tag history order --limit 1 --json")
            .json();
        assert_eq!(newest["changes"], json!([changes[4]]));
        node.admin_raw("GET", "/tags/none/history", b"").expect(404);
    }
}

#[test]
fn settings_files_and_recover_leave_their_entries_with_or_without_a_witness() {
    let [alone, paired, witness] = [Database::shared(), Database::shared(), Database::sqlite()];
    paired.pair_with(&witness);
    for setup in [alone.node(), paired.node_with(&witness)] {
        let node = setup.tag("order", "").tag("gone", "").start();
        let setup = node.setup();
        setup.write(
            "tags.toml",
            "[[tags]]\nname = 'order'\nstep = 5\n[[tags]]\nname = 'new'",
        );
        setup.run("tag apply tags.toml --dry-run").out();
        setup.run("tag apply tags.toml --prune").out();
        setup.run("recover --skip 50 --tag order").out();
        assert_eq!(actions(&node, "order"), ["register", "change", "recover"]);
        assert_eq!(actions(&node, "gone"), ["register", "retire"]);
        assert_eq!(actions(&node, "new"), ["register"]);
    }
}

#[test]
fn a_change_whose_reply_is_lost_is_in_the_history_once() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    let node = setup.tag("order", "").start();
    proxy.lose_reply_to("idmint_change".into());
    for step in [5, 6] {
        let patch = || node.admin("PATCH", "/tags/order", json!({"step": step}));
        until("the change is made", || patch().status == 200);
        proxy.lose_reply_to(database.words_of_update("idmint_tag", ""));
    }
    let steps: Vec<_> = changes(&node, "order")
        .iter()
        .map(|it| it["new"]["step"].clone())
        .collect();
    assert_eq!(steps[1..], [5, 6]);
}

#[test]
fn a_retired_tag_comes_back_as_it_was() {
    let database = Database::sqlite();
    let node = database.node().start();
    for tag in [
        json!({"name": "plain", "start": 9, "limit": 2147483647, "step": 5, "max_step": 50, "max_count": 7, "warm": true, "fallback": "twitter"}),
        json!({"name": "bill", "format": "B{date:%Y}-{id:06}", "reset": "year", "timezone": "Asia/Shanghai"}),
        json!({"name": "event", "mode": "snowflake", "layout": "weibo"}),
        json!({"name": "inbox", "mode": "sequence", "sections": 4}),
    ] {
        let name = tag["name"].as_str().unwrap();
        let definition = || {
            let all = node.admin_get("/definitions");
            all["tags"]
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["name"] == name)
                .unwrap()
                .clone()
        };
        node.register(tag.clone());
        let before = definition();
        node.retire(name);
        node.register(json!({"name": name}));
        assert_eq!(definition(), before);
        node.retire(name);
        node.setup().run(&format!("tag add {name}")).out();
        assert_eq!(definition(), before);
    }
    node.retire("bill");
    let other_format = node.admin(
        "POST",
        "/tags",
        json!({"name": "bill", "format": "X{date:%Y}{id}"}),
    );
    assert!(
        other_format.status >= 400 && other_format.body.contains("repeat these IDs"),
        "{other_format:?}"
    );
}
