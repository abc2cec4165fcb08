//! Twelve ways in which a database forgets, under nodes that have a witness and leave no gap.
//! Each happens once to the store, and once to the witness.

use std::net::TcpListener;

use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
enum Victim {
    Store,
    Witness,
}

/// Makes two tests of each incident.
macro_rules! on_each_side {
    ($($incident:ident),* $(,)?) => {$(
        mod $incident {
            #[test]
            fn on_the_store() {
                super::$incident(super::Victim::Store);
            }

            #[test]
            fn on_the_witness() {
                super::$incident(super::Victim::Witness);
            }
        }
    )*};
}

on_each_side!(
    a_restore_after_a_rolling_restart,
    a_restore_in_two_halves,
    a_rollback_that_a_new_node_meets_first,
    a_restore_while_no_node_runs,
    a_rollback_that_kills_the_busy_node,
    a_promotion_while_no_node_runs,
    a_promotion_behind_a_proxy_with_the_old_primary_writable,
    a_listed_primary_that_comes_back_writable,
    a_rollback_while_a_node_is_cut_off,
    a_node_on_a_staging_copy,
    a_database_that_comes_back_empty,
    one_dump_restored_twice,
);

/// A paired store and witness. Nodes are told at which URL to find the victim.
struct Site {
    victim: Victim,
    sound: Database,
    store_id: String,
}

impl Site {
    fn new(victim: Victim, database: &Database) -> Self {
        let mut site = Self {
            victim,
            sound: Database::shared(),
            store_id: String::new(),
        };
        site.store_id = site
            .node(&database.url())
            .run("migrate")
            .out()
            .trim()
            .into();
        site
    }

    fn node(&self, url: &str) -> Setup {
        let sound = self.sound.url();
        let (store, witness) = match self.victim {
            Victim::Store => (url, &*sound),
            Victim::Witness => (&*sound, url),
        };
        Ledger::tags(Setup::new(store).set("witness_url", witness))
    }

    fn start(&self, url: &str) -> Node {
        self.node(url).start()
    }
}

fn a_restore_after_a_rolling_restart(victim: Victim) {
    let database = Database::shared();
    let site = Site::new(victim, &database);
    let mut ledger = Ledger::default();
    let [a, b] = [(); 2].map(|()| site.start(&database.url()));
    let dump = database.dump();
    ledger.draw(&[&a, &b]);
    let [a, b] = [a, b].map(|node| node.stop().start());
    database.restore(&dump);
    ledger.draw(&[&a, &b]);
    ledger.check();
}

fn a_restore_in_two_halves(victim: Victim) {
    let database = Database::shared();
    let site = Site::new(victim, &database);
    let mut ledger = Ledger::default();
    let a = site.start(&database.url());
    let [tags, others] = database.dump_in_halves();
    ledger.draw(&[&a]);
    database.restore(&tags);
    let b = site.start(&database.url());
    ledger.draw(&[&b, &a]);
    database.restore(&others);
    ledger.draw(&[&b, &a]);
    ledger.check();
}

fn a_rollback_that_a_new_node_meets_first(victim: Victim) {
    let database = Database::own();
    let site = Site::new(victim, &database);
    let mut ledger = Ledger::default();
    let (url, proxy) = database.proxied_url();
    let old = site.start(&url);
    let disk = database.snapshot();
    ledger.draw(&[&old]);
    proxy.silence();
    database.roll_back(&disk);
    let new = site.start(&database.url());
    ledger.draw(&[&new]);
    proxy.heal();
    ledger.draw(&[&old, &new]);
    ledger.check();
}

fn a_restore_while_no_node_runs(victim: Victim) {
    let database = Database::shared();
    let site = Site::new(victim, &database);
    let mut ledger = Ledger::default();
    let setup = site.start(&database.url()).stop();
    let dump = database.dump();
    let node = setup.start();
    ledger.draw(&[&node]);
    let setup = node.stop();
    database.restore(&dump);
    ledger.draw(&[&setup.start()]);
    ledger.check();
}

fn a_rollback_that_kills_the_busy_node(victim: Victim) {
    let database = Database::own();
    let site = Site::new(victim, &database);
    let mut ledger = Ledger::default();
    let idle = site.start(&database.url());
    let disk = database.snapshot();
    let busy = site.start(&database.url());
    ledger.draw(&[&busy]);
    busy.crash();
    database.roll_back(&disk);
    ledger.draw(&[&idle, &site.start(&database.url())]);
    ledger.check();
}

fn a_promotion_while_no_node_runs(victim: Victim) {
    let [primary, replica] = Database::replicated();
    let site = Site::new(victim, &primary);
    let mut ledger = Ledger::default();
    let node = site.start(&primary.url());
    replica.lag_behind(&primary);
    ledger.draw(&[&node]);
    node.stop();
    primary.server().kill();
    replica.promote();
    ledger.draw(&[&site.start(&replica.url())]);
    ledger.check();
}

/// Draws from two nodes that reach different copies, ends the fork, and draws again.
fn draw_through_a_fork(ledger: &mut Ledger, nodes: &[&Http], end_fork: impl FnOnce()) {
    let sequences = History::record(nodes);
    for _ in 0..3 {
        ledger.draw_unordered(nodes);
    }
    // For longer than a lease, so that each node could take the other's sections.
    std::thread::sleep(std::time::Duration::from_secs(4));
    end_fork();
    ledger.draw(nodes);
    sequences.until_every_key_has_more(10);
    sequences.check();
    ledger.check();
}

fn a_promotion_behind_a_proxy_with_the_old_primary_writable(victim: Victim) {
    let [primary, replica] = Database::replicated();
    let site = Site::new(victim, &primary);
    let mut ledger = Ledger::default();
    // The proxy sends new connections to the replica once this port closes, and keeps the old ones.
    let check = Port::new();
    let sign_of_life = TcpListener::bind(check.address()).unwrap();
    let servers = format!(
        "  server primary {} check port {} inter 100ms fall 1\n  server replica {} backup",
        primary.server().port().address(),
        check.number,
        replica.server().port().address()
    );
    let proxy = Haproxy::start("", &servers);
    let url = primary.url_through(proxy.port.number);
    let old = site.start(&url);
    replica.lag_behind(&primary);
    ledger.draw(&[&old]);
    replica.promote();
    drop(sign_of_life);
    until("the proxy has switched", || {
        let log = std::fs::read_to_string(proxy.folder.path().join("log"));
        log.unwrap().contains("primary is DOWN")
    });
    let new = site.start(&url);
    draw_through_a_fork(&mut ledger, &[&new, &old], || primary.server().kill());
}

fn a_listed_primary_that_comes_back_writable(victim: Victim) {
    let [primary, replica] = Database::replicated();
    let site = Site::new(victim, &primary);
    let mut ledger = Ledger::default();
    let urls = format!("{} {}", primary.url(), replica.url());
    let old = site.start(&urls);
    ledger.draw(&[&old]);
    replica.lag_behind(&primary);
    primary.server().kill();
    replica.promote();
    ledger.draw(&[&old]);
    primary.server().start();
    let new = site.start(&urls);
    let report = new.setup().run("doctor");
    assert!(
        report.code == 1 && report.out.contains("take writes"),
        "{report:?}"
    );
    draw_through_a_fork(&mut ledger, &[&new, &old], || primary.server().kill());
}

fn a_rollback_while_a_node_is_cut_off(victim: Victim) {
    let database = Database::own();
    let site = Site::new(victim, &database);
    let mut ledger = Ledger::default();
    let near = site.start(&database.url());
    let disk = database.snapshot();
    let (url, proxy) = database.proxied_url();
    let far = site.start(&url);
    ledger.draw(&[&far]);
    proxy.cut();
    database.roll_back(&disk);
    ledger.draw(&[&near, &site.start(&database.url())]);
    ledger.drain(&far);
    proxy.heal();
    ledger.draw(&[&far, &near]);
    ledger.check();
}

fn a_node_on_a_staging_copy(victim: Victim) {
    let database = Database::shared();
    let site = Site::new(victim, &database);
    let mut ledger = Ledger::default();
    let node = |database: &Database| {
        site.node(&database.url())
            .set("expect_store", &site.store_id)
    };
    site.start(&database.url()).stop();
    let staging = Database::shared();
    staging.restore(&database.dump());
    let right = node(&database).start();
    ledger.draw(&[&right]);
    assert!(staging.node().refusal().contains("witness"));
    let wrong = node(&staging).start();
    let sequences = History::record(&[&right, &wrong]);
    for _ in 0..3 {
        ledger.draw_unordered(&[&wrong, &right]);
    }
    wrong.until_logged("may have lost writes");
    wrong.stop();
    ledger.draw(&[&right]);
    sequences.until_every_key_has_more(10);
    sequences.check();
    ledger.check();
}

fn a_database_that_comes_back_empty(victim: Victim) {
    let database = Database::shared();
    let site = Site::new(victim, &database);
    let mut ledger = Ledger::default();
    let node = site.start(&database.url());
    ledger.draw(&[&node]);
    let setup = node.crash();
    database.wipe();
    let command = match victim {
        Victim::Store => "witness rebuild",
        Victim::Witness => "witness replace",
    };
    assert!(site.node(&database.url()).refusal().contains(command));
    setup.run("migrate").fails(1, command);
    setup.run("tag add other").fails(1, command);
    assert_eq!(database.tables(), [""; 0]);
    setup.run(command).out();
    ledger.draw(&[&setup.start()]);
    ledger.check();
}

fn one_dump_restored_twice(victim: Victim) {
    let database = Database::shared();
    let site = Site::new(victim, &database);
    let mut ledger = Ledger::default();
    let mut setup = site.start(&database.url()).stop();
    let dump = database.dump();
    for _ in 0..2 {
        database.restore(&dump);
        setup.run("recover --skip 10000").out();
        let node = setup.start();
        ledger.draw(&[&node]);
        setup = node.stop();
    }
    ledger.check();
}

/// This is outside the promise. It shows that the tests above can fail, for every kind of ID.
#[test]
fn a_store_and_its_witness_that_forget_at_once_repeat_every_kind_of_id() {
    let store = Database::shared();
    let site = Site::new(Victim::Store, &store);
    let mut ledger = Ledger::default();
    let mut setup = site.start(&store.url()).stop();
    let dumps = [store.dump(), site.sound.dump()];
    for _ in 0..2 {
        store.restore(&dumps[0]);
        site.sound.restore(&dumps[1]);
        let node = setup.start();
        ledger.draw(&[&node]);
        setup = node.stop();
    }
    let kinds = ["period", "scrambled", "segment", "sequence", "snowflake"];
    assert_eq!(ledger.repeated(), kinds);
}
