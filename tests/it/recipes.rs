//! docs/recipes.md, run as it is published.

use std::process::{Command, Output};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use crate::support::*;

const PAGE: &str = include_str!("../../docs/recipes.md");

/// The page's one code block that has these words.
#[track_caller]
pub fn published(words: &str) -> &'static str {
    published_on(PAGE, words)
}

#[track_caller]
pub fn published_on(page: &'static str, words: &str) -> &'static str {
    let blocks = page.split("```").skip(1).step_by(2);
    let found: Vec<_> = blocks.filter(|block| block.contains(words)).collect();
    assert_eq!(found.len(), 1, "blocks with {words:?}");
    found[0].split_once('\n').unwrap().1
}

#[track_caller]
fn stdout(command: &mut Command) -> String {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&stderr);
    assert!(status.success(), "{command:?}: {stderr}");
    String::from_utf8(stdout).unwrap()
}

#[track_caller]
pub fn numbers(text: &str) -> Vec<i64> {
    let words = text.split_whitespace();
    words.map(|word| word.parse().expect(text)).collect()
}

/// A table that makes IDs by AUTO_INCREMENT.
struct Table {
    database: Database,
    name: &'static str,
    /// What a writer does for one ID.
    old_way: String,
}

impl Table {
    fn orders(database: Database) -> Self {
        database.sql("CREATE TABLE orders (id BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY)");
        // Each row goes again, so that neither MAX(id) nor the key knows what was issued.
        let old_way = "INSERT INTO orders () VALUES (); \
                       DELETE FROM orders WHERE id = LAST_INSERT_ID()";
        Self {
            database,
            name: "orders",
            old_way: old_way.into(),
        }
    }

    fn tickets(offset: u8) -> Self {
        let database = Database::mysql();
        database.sql(
            "CREATE TABLE Tickets64 (
                id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
                stub CHAR(1) NOT NULL UNIQUE
            ) ENGINE = MyISAM",
        );
        let old_way = format!(
            "SET auto_increment_increment = 2, auto_increment_offset = {offset}; \
             REPLACE INTO Tickets64 (stub) VALUES ('a')"
        );
        Self {
            database,
            name: "Tickets64",
            old_way,
        }
    }

    fn old_id(&self) -> sqlx::Result<i64> {
        let (server, name) = (self.database.server(), self.database.name());
        let sql = format!("{}; SELECT LAST_INSERT_ID()", self.old_way);
        Ok(server.try_sql(name, &sql)?[0].parse().unwrap())
    }

    /// Uses an ID from idmint as a writer would. A ticket table never sees one.
    fn stored(&self, id: i64) -> i64 {
        if self.name == "orders" {
            self.database.sql(&format!(
                "INSERT INTO orders VALUES ({id}); DELETE FROM orders WHERE id = {id}"
            ));
        }
        id
    }

    /// Runs SQL from the page on this table.
    #[track_caller]
    fn script(&self, sql: &str) -> Vec<i64> {
        numbers(&self.database.script(&sql.replace("orders", self.name)))
    }

    /// What MySQL 8 goes on answering afterwards, unless told not to.
    fn cache_the_counter(&self) {
        self.database.sql(
            "SELECT auto_increment FROM information_schema.tables WHERE table_schema = DATABASE()",
        );
    }
}

/// Threads that take IDs without a pause, some from the tables and some from the nodes.
struct Writers {
    shared: Arc<Writing>,
    threads: Vec<JoinHandle<()>>,
}

const WRITERS: usize = 4;

#[derive(Default)]
struct Writing {
    /// The writers with a number below this use idmint.
    moved: AtomicUsize,
    done: AtomicBool,
    ids: [Mutex<Vec<i64>>; WRITERS],
}

impl Writers {
    fn start(tables: &[Arc<Table>], nodes: &[Node]) -> Self {
        let shared = Arc::<Writing>::default();
        let start = |n: usize| {
            let (shared, table) = (shared.clone(), tables[n % tables.len()].clone());
            let node = nodes[n % nodes.len()].fresh();
            std::thread::spawn(move || {
                while !shared.done.load(SeqCst) {
                    let id = match n < shared.moved.load(SeqCst) {
                        true => table.stored(node.eventual_id("/segment/order")),
                        false => table.old_id().unwrap(),
                    };
                    shared.ids[n].lock().unwrap().push(id);
                }
            })
        };
        let threads = (0..WRITERS).map(start).collect();
        Self { shared, threads }
    }

    /// Moves writers to or from idmint, and waits until each has taken some IDs in its new way.
    #[track_caller]
    fn go_on_with(&self, moved: usize) {
        self.shared.moved.store(moved, SeqCst);
        for (ids, thread) in self.shared.ids.iter().zip(&self.threads) {
            let taken = || ids.lock().unwrap().len();
            let enough = taken() + 20;
            until("a writer goes on", || {
                assert!(!thread.is_finished(), "a writer failed");
                taken() >= enough
            });
        }
    }

    fn finish(mut self) -> Vec<i64> {
        self.shared.done.store(true, SeqCst);
        self.threads.drain(..).for_each(|t| t.join().unwrap());
        let ids = self.shared.ids.iter();
        ids.flat_map(|ids| ids.lock().unwrap().clone()).collect()
    }
}

impl Drop for Writers {
    fn drop(&mut self) {
        self.shared.done.store(true, SeqCst);
    }
}

/// Runs the page's command that has these words, with numbers for its placeholders.
#[track_caller]
pub fn command(store: &Database, words: &str, values: &[(&str, i64)]) -> String {
    let fill = |line: String, (name, value): &(&str, i64)| line.replace(name, &value.to_string());
    let line = values.iter().fold(published(words).into(), fill);
    let arguments = line.strip_prefix("idmint ").unwrap().split_whitespace();
    stdout(idmint().args(arguments).args(["--database", &store.url()]))
}

/// Step 1. It gives the tag's start and limit.
fn set_a_block_aside(tables: &[Arc<Table>], store: &Database) -> (i64, i64) {
    let script = published("LOCK TABLES");
    let blocks: Vec<_> = tables.iter().map(|table| table.script(script)).collect();
    let start = blocks.iter().map(|block| block[0]).max().unwrap();
    let limit = blocks.iter().map(|block| block[1]).min().unwrap();
    command(
        store,
        "START --limit",
        &[("START", start), ("LIMIT", limit)],
    );
    (start, limit)
}

fn take_over_and_go_back(tables: &[Arc<Table>]) {
    let store = Database::mysql();
    let nodes = [(); 2].map(|()| store.node().start());
    let writers = Writers::start(tables, &nodes);
    tables.iter().for_each(|table| table.cache_the_counter());
    writers.go_on_with(0);

    let (_, first_limit) = set_a_block_aside(tables, &store);
    tables.iter().for_each(|table| table.cache_the_counter());
    for moved in [1, 3, 0, 2, WRITERS] {
        writers.go_on_with(moved);
    }

    let script = published("CREATE TRIGGER");
    let start = tables.iter().map(|table| table.script(script)[0]).max();
    command(&store, "--unset limit", &[("START", start.unwrap())]);
    for table in tables {
        let refusal = table.old_id().unwrap_err().to_string();
        assert!(refusal.contains("take the ID from idmint"), "{refusal}");
    }
    let mut ids = Vec::new();
    for node in &nodes {
        until("the node issues above the block", || {
            ids.push(node.eventual_id("/segment/order"));
            ids.last() > Some(&first_limit)
        });
    }
    writers.go_on_with(WRITERS);

    let limit = store.max_id("order") + 10_000_000_000;
    let shown = command(&store, "order --limit", &[("LIMIT", limit)]);
    let counter = shown.lines().find_map(|line| line.strip_prefix("counter"));
    assert!(numbers(counter.unwrap())[0] < limit);
    let script = published("DROP TRIGGER").replace("NEXT", &(limit + 1).to_string());
    tables.iter().for_each(|table| drop(table.script(&script)));
    writers.go_on_with(2);
    writers.go_on_with(0);

    ids.extend(writers.finish());
    // The other would reserve some of the last IDs.
    let [node, other] = nodes;
    other.stop();
    ids.extend(all_that_is_left_near(&node, limit));
    assert_distinct(&ids);
    assert!(ids.iter().max() > Some(&limit));
}

/// Uses a tag up, since its last IDs are those nearest to the table's.
fn all_that_is_left_near(node: &Node, limit: i64) -> Vec<i64> {
    node.admin("POST", "/tags/order/advance", json!({"to": limit - 9}))
        .expect(200);
    let ids: Vec<_> = (0..10).map(|_| node.id("/segment/order")).collect();
    assert_eq!(ids.last(), Some(&limit));
    node.get("/segment/order")
        .problem(409, "exhausted", "limit");
    ids
}

#[test]
fn taking_over_from_a_column_and_going_back_repeats_no_id_under_live_writers() {
    take_over_and_go_back(&[Table::orders(Database::mysql()).into()]);
}

#[test]
fn taking_over_from_two_ticket_servers_and_going_back_repeats_no_id_under_live_writers() {
    let tables = [1, 2].map(|offset| Arc::new(Table::tickets(offset)));
    // Ticket servers drift apart.
    for _ in 0..200 {
        tables[1].old_id().unwrap();
    }
    take_over_and_go_back(&tables);
}

#[test]
fn the_block_of_an_empty_table_stays_aside_through_a_crash_of_the_database() {
    let (table, store) = (Table::orders(Database::own_mysql()), Database::sqlite());
    let table = Arc::new(table);
    assert_eq!(table.old_id().unwrap(), 1);
    let (start, limit) = set_a_block_aside(std::slice::from_ref(&table), &store);
    assert_eq!(start, 2);
    table.database.server().kill();
    table.database.server().start();
    table.stored(limit);
    assert_eq!(table.old_id().unwrap(), limit + 1);
}

#[test]
fn a_tag_started_far_above_a_live_column_collides_with_it() {
    let table = Table::orders(Database::mysql());
    let node = table.database.node().tag("order", "start = 1000000");
    let node = node.start();
    table.stored(node.id("/segment/order"));
    assert_eq!(table.old_id().unwrap(), node.id("/segment/order"));
}

#[test]
fn the_published_node_js_passes_a_dead_node_and_a_failing_proxy_and_keeps_every_digit() {
    let setup = Database::mysql().node().set("api_token", "key");
    let node = setup.tag("订单 1", "start = 4611686018427387905").start();
    let (dead, failing) = (Port::new(), Gateway::to(&node));
    failing.set(Fault::status(502, "", "<h1>Bad Gateway</h1>"));
    let nodes = format!(
        "{}', '{}', 'http://{}",
        dead.address(),
        failing.url(),
        node.address()
    );
    let program = published("async function nextId")
        .replace("ids-1:8080', 'http://ids-2:8080", &nodes)
        + "console.log(String(await nextId('订单 1')));
           await nextId('nothing').catch((error) => console.log(error.code));";
    let mut node_js = Command::new(find_program(&["node"]));
    node_js
        .env("IDMINT_TOKEN", "key")
        .arg("--input-type=module");
    assert_eq!(
        ran(&mut node_js, program.as_bytes()).out(),
        "4611686018427387905\nunknown_tag\n"
    );
    assert!(!failing.requests().is_empty());
}
