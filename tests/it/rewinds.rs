//! A store that forgets: a promoted replica, a restored dump, a Galera cluster.

use crate::support::*;

/// With no gap, only the nodes' own marks stand between them and a repeat.
fn node(setup: Setup) -> Setup {
    let setup = setup
        .set("rewind_skip", "0")
        .set("request_timeout", "20s")
        .set("store_timeout", "6s");
    let setup = setup.tag("order", "step = 50, max_step = 200");
    setup.tag(
        "inbox",
        "mode = 'sequence', sections = 6, step = 20, max_step = 20",
    )
}

/// Load on all three modes.
struct Traffic(Load, Load, History);

impl Traffic {
    fn on(nodes: &[&Http]) -> Self {
        let segments = Load::start(nodes, &["/segment/order?count=10"]);
        Self(
            segments,
            Load::start(nodes, &["/snowflake?count=10"]),
            History::record(nodes),
        )
    }

    fn flow(&self) {
        self.0.until_more(3_000);
        self.1.until_more(3_000);
        self.2.until_every_key_has_more(25);
    }

    fn check(self, more_segments: &[i64]) {
        assert_distinct(&[&self.0.finish().ids(), more_segments].concat());
        assert_distinct(&self.1.finish().ids());
        self.2.check();
    }
}

fn rewinds(node: &Node) -> i64 {
    node.admin_get("/status")["store"]["rewinds"]
        .as_i64()
        .unwrap()
}

fn until_settled(nodes: &[&Node]) {
    until("the nodes resume", || {
        nodes
            .iter()
            .all(|node| rewinds(node) > 0 && node.store_is_up())
    });
    until("the nodes have logged it", || {
        let logs: String = nodes.iter().map(|node| node.log()).collect();
        logs.contains("may have lost writes") && logs.contains("the store has settled")
    });
}

#[test]
fn a_dump_restored_under_load_repeats_nothing_and_a_tag_that_it_lacks_comes_back() {
    let database = Database::shared();
    let (a, b) = (node(database.node()).start(), node(database.node()).start());
    a.register(json!({"name": "gone"}));
    let traffic = Traffic::on(&[&a, &b]);
    traffic.flow();
    let dump = database.dump();
    a.register(json!({"name": "newer", "step": 7, "limit": 900_000, "description": "kept"}));
    a.retire("gone");
    let last = *a.get("/segment/newer?count=500").ids().last().unwrap();
    let late = node(database.node()).start();
    let late_worker = twitter(late.eventual_id("/snowflake")).1;
    traffic.flow();

    database.restore(&dump);
    let fresh = node(database.node()).start();
    let fresh_ids = eventually("the new node serves", || {
        Some(fresh.get("/segment/order?count=2000")).filter(|answer| answer.status == 200)
    });
    until_settled(&[&a, &b, &late, &fresh]);
    traffic.flow();
    traffic.check(&fresh_ids.ids());
    let holder = database.sql(&format!(
        "SELECT holder FROM idmint_worker WHERE layout = 'twitter' AND worker = {late_worker}"
    ));
    assert_eq!(
        holder,
        [late.admin_get("/status")["node"].as_str().unwrap()]
    );
    assert!(!late.log().contains("another node has taken"));
    assert!(fresh.eventual_id("/segment/newer") > last);
    let newer = fresh.admin_get("/tags/newer");
    assert_eq!(
        json!([newer["step"], newer["limit"], newer["description"]]),
        json!([7, "900000", "kept"])
    );
    until("the retirement is back", || {
        fresh.get("/segment/gone").status == 410
    });
}

#[test]
fn a_table_that_is_restored_after_the_others_have_settled_raises_another_alarm() {
    let database = Database::shared();
    let a = node(database.node()).start();
    database.sql("CREATE TABLE backup AS SELECT * FROM idmint_tag");
    let last = *a.get("/segment/order?count=1000").ids().last().unwrap();
    database.sql("UPDATE idmint_node SET heartbeat = 0");
    until_settled(&[&a]);
    database.sql("BEGIN; DELETE FROM idmint_tag; INSERT INTO idmint_tag SELECT * FROM backup; UPDATE leaf_alloc SET max_id = 1; COMMIT");
    assert!(node(database.node()).start().eventual_id("/segment/order") > last);
}

#[test]
fn a_lagging_replica_that_is_promoted_is_found_and_repeats_nothing() {
    let [primary, replica] = Database::replicated();
    // The replica is first, so that being read-only is all that keeps the nodes off it.
    let urls = format!("{} {}", replica.url(), primary.url());
    let start = || node(Setup::new(&urls)).start();
    let (a, b) = (start(), start());
    let traffic = Traffic::on(&[&a, &b]);
    traffic.flow();
    let counter = || {
        replica
            .server()
            .try_sql(primary.name(), "SELECT max_id FROM leaf_alloc")
    };
    until("the replica has the tag", || {
        counter().is_ok_and(|rows| rows.iter().any(|id| id != "1"))
    });
    replica.lag_behind(&primary);
    traffic.flow();
    assert_eq!(rewinds(&a), 0);

    // The old primary stays up, with the nodes' connections open.
    primary.set_read_only(true);
    assert!(counter().unwrap()[0].parse::<i64>().unwrap() < primary.max_id("order"));
    replica.promote();
    let fresh = start();
    let first = fresh.eventual_id("/segment/order");
    until_settled(&[&a, &b, &fresh]);
    traffic.flow();
    traffic.check(&[first]);
    assert_eq!(rewinds(&a), 1);
}

#[test]
fn a_store_on_another_server_skips_ahead_with_no_node_left_to_tell_but_not_past_a_limit() {
    let database = Database::shared();
    let setup = node(database.node())
        .set("rewind_skip", "5000")
        .tag("few", "limit = 1000")
        .start()
        .stop();
    database.sql("UPDATE idmint_recovery SET server = 'the old one'");
    let node = setup.start();
    assert_eq!(node.eventual_id("/segment/order"), 5_001);
    assert_eq!(node.eventual_id("/segment/few"), 101);
    assert!(node.eventual_id("/sequence/inbox/ann") > 5_000);
}

#[test]
fn a_locked_row_does_not_hold_up_a_recovery() {
    let database = Database::shared();
    let node = node(database.node())
        .set("rewind_skip", "5000")
        .tag("stuck", "")
        .start();
    let lock = "SELECT * FROM leaf_alloc WHERE biz_tag = 'stuck' FOR UPDATE";
    database.while_locked(lock, || {
        database.sql("DELETE FROM idmint_node");
        until_settled(&[&node]);
    });
    assert_eq!(
        [
            node.eventual_id("/segment/order"),
            node.eventual_id("/segment/stuck")
        ],
        [5_001; 2]
    );
}

#[test]
fn a_plain_restart_of_the_database_causes_no_pause_and_no_skip() {
    let database = Database::own();
    let nodes = [(); 2].map(|()| {
        node(database.node())
            .set("rewind_skip", "100000000")
            .start()
    });
    let traffic = Traffic::on(&[&nodes[0], &nodes[1]]);
    traffic.flow();
    database.server().kill();
    database.server().start();
    traffic.flow();
    traffic.check(&[]);
    assert!(nodes.iter().all(|node| rewinds(node) == 0) && database.max_id("order") < 100_000_000);
}

#[test]
fn recover_skips_every_counter_after_a_restore_with_all_nodes_down() {
    let database = Database::shared();
    let setup = node(database.node())
        .tag("few", "limit = 50")
        .tag("event", "mode = 'snowflake'")
        .start()
        .stop();
    let dump = database.dump();
    let running = setup.start();
    let last = ["/segment/order?count=900", "/sequence/inbox/ann?count=900"].map(|path| {
        running.eventual_id(path);
        *running.get(path).ids().last().unwrap()
    });
    let setup = running.stop();
    database.restore(&dump);
    let recover = |more: &[&str]| {
        let output = idmint()
            .args(["recover", "--skip", "10000", "--database", &database.url()])
            .args(more)
            .output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    let plan = recover(&["--dry-run"]);
    assert!(
        plan.contains("few    1     51 ") && plan.contains("order  1     10001 "),
        "{plan}"
    );
    assert_eq!(database.max_id("order"), 1);
    assert_eq!(recover(&[]), plan);

    let running = setup.start();
    assert!(running.eventual_id("/segment/order") > last[0]);
    assert!(running.eventual_id("/sequence/inbox/ann") > last[1]);
    running
        .get("/segment/few")
        .problem(409, "exhausted", "limit");
}

#[test]
fn verify_passes_a_sound_cluster_and_catches_two_stores() {
    let (one, other) = (Database::sqlite(), Database::sqlite());
    let nodes = [&one, &one, &other].map(|database| {
        node(database.node())
            .set("api_token", "secret")
            .tag("event", "mode = 'snowflake'")
            .start()
    });
    let verify = |nodes: &[Node], tag| {
        let mut command = idmint();
        command
            .args(["verify", "--tag", tag, "--duration", "2s"])
            .env("IDMINT_API_TOKEN", "secret");
        let output = command
            .args(nodes.iter().map(|node| &node.url))
            .output()
            .unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    };
    for tag in ["order", "event", "inbox"] {
        let (code, report) = verify(&nodes[..2], tag);
        assert!(
            code == 0 && report.ends_with("out of order  0\nrepeats       0\n"),
            "{report}"
        );
    }
    let (code, report) = verify(&nodes[1..], "inbox");
    assert!(
        code == 1 && !report.contains("out of order  0\n"),
        "{report}"
    );
    let twins = [Database::sqlite(), Database::sqlite()];
    let (code, report) = verify(
        &twins
            .each_ref()
            .map(|database| node(database.node()).start()),
        "order",
    );
    assert!(code == 1 && report.contains("\n  1\n"), "{report}");
    assert!(verify(&nodes, "nope").1.contains("unknown_tag"));
}

#[test]
#[ignore = "slow, and needs galera-4; tests/galera runs it"]
fn a_galera_cluster_behind_haproxy_loses_a_member_with_no_repeat_and_no_alarm() {
    let ports = [(); 3].map(|()| [(); 3].map(|()| Port::new()));
    let members = ports
        .iter()
        .map(|[group, ..]| group.address())
        .collect::<Vec<_>>()
        .join(",");
    let member = |index: usize| {
        let [group, ist, sst] = ports[index].each_ref().map(Port::address);
        let options = format!(
            "--wsrep-on=ON --wsrep-provider=/usr/lib/galera/libgalera_smm.so --binlog-format=ROW \
             --server-id=1{index} --wsrep-cluster-address=gcomm://{members} \
             --wsrep-node-address={group} --wsrep-sst-receive-address={sst} \
             --wsrep-provider-options=gmcast.listen_addr=tcp://{group};ist.recv_addr={ist};gcache.size=16M{}",
            if index == 0 {
                " --wsrep-new-cluster"
            } else {
                ""
            }
        );
        MySql::own(&options.split(' ').collect::<Vec<_>>())
    };
    let members = [0, 1, 2].map(member);
    let name = members[0].database();
    let servers = members.iter().map(|member| {
        format!(
            "  server m{} {} check inter 200ms\n",
            member.port.number,
            member.port.address()
        )
    });
    let balancer = Haproxy::start(
        "",
        &format!(
            "  balance roundrobin\n  option redispatch\n{}",
            servers.collect::<String>()
        ),
    );
    let url = MySql::url_through(balancer.port.number, &name);
    let nodes = [(); 3].map(|()| node(Setup::new(&url)).start());
    let traffic = Traffic::on(&[&nodes[0], &nodes[1], &nodes[2]]);
    (0..5).for_each(|_| traffic.flow());
    members[1].kill();
    until("two members are left", || {
        let size = "SELECT variable_value FROM information_schema.global_status WHERE variable_name = 'wsrep_cluster_size'";
        members[0].try_sql("", size).is_ok_and(|size| size == ["2"])
    });
    (0..5).for_each(|_| traffic.flow());
    traffic.check(&[]);
    assert!(nodes.iter().all(|node| rewinds(node) == 0));
}

#[test]
fn a_recovery_raises_a_thousand_counters_in_few_statements() {
    const TAGS: i64 = 1_200;
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    let setup = setup.set("rewind_skip", "1000").start().stop();
    let rows = |prefix: &str| {
        let rows: Vec<_> = (0..TAGS)
            .map(|n| format!("('{prefix}{n}', {}, 10)", 5_000 + n))
            .collect();
        database.sql(&format!(
            "INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES {}",
            rows.join(", ")
        ));
    };
    rows("known");
    setup.run("migrate").out();
    let node = setup.start();
    // No node has seen these, and they have no companions.
    rows("new");

    let before = proxy.requests();
    database.sql(
        "BEGIN; UPDATE idmint_tag SET high = 1 WHERE name LIKE 'known%'; \
         UPDATE leaf_alloc SET max_id = 1 WHERE biz_tag LIKE 'known%'; DELETE FROM idmint_node; COMMIT",
    );
    until_settled(&[&node]);
    // Heartbeats are four requests a second, and a test waits for 90 s at most.
    assert!(proxy.requests() - before < TAGS as u64 / 2);
    let raised = "SELECT COUNT(*) FROM leaf_alloc JOIN idmint_tag ON name = biz_tag \
                  WHERE high = max_id \
                  AND max_id = 6000 + CAST(REPLACE(REPLACE(biz_tag, 'known', ''), 'new', '') AS DECIMAL)";
    assert_eq!(database.number(raised), 2 * TAGS);
    assert_eq!(node.id("/segment/known7"), 6_007);
}
