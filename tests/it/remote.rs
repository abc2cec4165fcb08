//! The `tag` commands through a node, and the flags of `tag apply` that let teams share a store.

use crate::support::*;

/// A team's machine. It has a token, and no way to the database.
pub fn workstation(node: &Node, token: &str) -> Setup {
    let setup = Setup::new("")
        .without("IDMINT_DATABASE_URL")
        .without("IDMINT_ADMIN_TOKEN");
    setup
        .env("IDMINT_TOKEN", format!("{token}-secret"))
        .flags(&format!("--server {}", node.url))
}

#[test]
fn every_tag_command_works_through_a_node_as_on_the_store() {
    let database = Database::sqlite();
    let setup = database.node().tag("hr.order", "");
    let node = setup.token("pay", "role = 'admin', tags = 'pay.*'").start();
    let team = workstation(&node, "pay");
    for command in [
        "add pay.订单 --format B{id:04} --step 5",
        "add pay.gone",
        "set pay.订单 --description a/b?c --unset step",
        "advance pay.订单 70",
        "retire pay.gone",
    ] {
        let done = team.run(&format!("tag {command}"));
        assert!(done.code == 0 && done.err.contains(&node.url), "{done:?}");
    }
    for command in [
        "history pay.订单",
        "history pay.gone --json",
        "preview pay.订单",
        "parse pay.订单 B0007",
    ] {
        let command = format!("tag {command}");
        assert_eq!(team.run(&command).out(), node.setup().run(&command).out());
    }
    assert_eq!(team.run("tag show pay.订单 --json").json()["counter"], "70");
    assert_eq!(
        team.run("tag history pay.gone --json").json()["changes"][0]["actor"],
        "pay"
    );
    let list = team.run("tag list --retired");
    assert!(list.out().contains("pay.gone") && !list.out().contains("hr.order"));

    team.write("tags.toml", team.run("tag list --toml").out());
    assert_eq!(team.run("tag apply tags.toml --prune --check").out(), "");
    team.run("tag retire hr.order").fails(1, "among its tags");
    assert!(!team.path("idmint.db").exists());
    workstation(&node, "wrong")
        .run("tag list")
        .fails(1, "token");
    let team = team.without("IDMINT_TOKEN");
    team.run("tag list").fails(1, "needs a token");
    team.write("token", "\u{feff}pay-secret\r\n");
    team.run("tag list --token-file token").out();
    node.crash();
    team.run("tag list --token pay-secret")
        .fails(1, "127.0.0.1");
}

#[test]
fn apply_takes_several_files_prunes_within_a_prefix_and_checks_for_drift() {
    for is_remote in [false, true] {
        let database = Database::sqlite();
        let node = ["pay.order", "pay.old", "hr.order"]
            .into_iter()
            .fold(database.node(), |setup, tag| setup.tag(tag, ""))
            .token("ops", "role = 'admin'")
            .token("ci", "role = 'read'")
            .start();
        let [ops, ci] = ["ops", "ci"].map(|token| {
            let setup = if is_remote {
                workstation(&node, token)
            } else {
                database.node()
            };
            setup.write("a.toml", "[[tags]]\nname = 'pay.order'\nstart = 500");
            let many = (0..120).map(|n| format!("[[tags]]\nname = 'pay.{n}'\n"));
            setup.write("b.toml", &many.collect::<String>());
            setup
        });
        let apply = "tag apply a.toml b.toml --prune --prefix pay.";
        let drift = ci.run(&format!("{apply} --check"));
        assert_eq!(drift.code, 1, "{drift:?}");
        assert!(
            drift
                .out
                .contains("  cannot be undone: IDs below 500 are skipped for good\n")
        );
        assert_eq!(drift.out.matches("cannot be undone").count(), 1);
        assert!(drift.out.contains("retire \"pay.old\"") && !drift.out.contains("hr.order"));
        assert_eq!(node.admin_get("/tags/pay.order")["counter"], "1");

        assert_eq!(ops.run(apply).out(), drift.out);
        assert_eq!(ci.run(&format!("{apply} --check")).out(), "");
        until("the node has every tag", || {
            node.admin_get("/overview")["total"] == 122
        });
        ops.write("b.toml", "[[tags]]\nname = 'PAY.order'");
        ops.run(apply).fails(1, "both a.toml and b.toml");
    }
}
