//! docs/recipes.md, run as it is published, and the clients in examples/.

use std::path::Path;
use std::process::{Command, Output};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use tempfile::TempDir;

use crate::support::*;

const PAGE: &str = include_str!("../../docs/recipes.md");
const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");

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

/// Both drivers take: one|buffered TAG COUNT TOKEN TIMEOUT_S DEADLINE_S URL...
/// The tag is escaped, since Java decodes its arguments by the locale.
const JAVA_DRIVER: &str = r#"
    var tag = java.net.URLDecoder.decode(a[1], "UTF-8");
    var client = new IdClient(List.of(a).subList(6, a.length), a[3],
        java.time.Duration.ofSeconds(Long.parseLong(a[4])),
        java.time.Duration.ofSeconds(Long.parseLong(a[5])));
    var buffered = client.buffered(tag, 1000);
    try {
        for (int n = 0; n < Integer.parseInt(a[2]); n++) {
            System.out.println(a[0].equals("one") ? client.nextId(tag) : buffered.nextId());
        }
    } catch (IdClient.RefusedException error) {
        System.out.println("refused " + error.status + " " + error.code);
    } catch (IdClient.UnavailableException error) {
        System.out.println("unavailable: " + error.getMessage());
    }
"#;

const PYTHON_DRIVER: &str = r#"
import sys, urllib.parse
from id_client import *
_, way, tag, count, token, timeout, deadline, *urls = sys.argv
tag = urllib.parse.unquote(tag)
client = IdClient(urls, token, int(timeout), int(deadline))
buffered = BufferedIds(client, tag, 1000)
try:
    for _ in range(int(count)):
        print(client.next_id(tag) if way == "one" else buffered.next_id())
except RefusedError as error:
    print("refused", error.status, error.code)
except UnavailableError as error:
    print("unavailable:", error)
"#;

enum Program {
    Java(TempDir),
    Python(String),
}

impl Program {
    fn drivers() -> [Self; 2] {
        [Self::java(JAVA_DRIVER), Self::Python(PYTHON_DRIVER.into())]
    }

    fn java(statements: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let main = folder.path().join("Main.java");
        let source = format!(
            "import java.util.List; class Main {{ \
             public static void main(String[] a) throws Exception {{ {statements} }} }}"
        );
        std::fs::write(&main, source).unwrap();
        let mut javac = Command::new(find_program(&["javac"]));
        javac.arg("-d").arg(folder.path()).arg(main);
        stdout(javac.arg(Path::new(EXAMPLES).join("IdClient.java")));
        Self::Java(folder)
    }

    #[track_caller]
    fn run(&self, arguments: &str) -> String {
        let mut command = Command::new(find_program(match self {
            Self::Java(_) => &["java"],
            Self::Python(_) => &["python3"],
        }));
        match self {
            // The JVM's own warnings would go to stdout.
            Self::Java(classes) => command
                .args(["-Xlog:disable", "-cp"])
                .arg(classes.path())
                .arg("Main"),
            Self::Python(code) => command.env("PYTHONPATH", EXAMPLES).args(["-B", "-c", code]),
        };
        stdout(command.args(arguments.split_whitespace()))
    }
}

fn guarded_node() -> Node {
    let setup = Database::mysql().node().set("api_token", "key");
    setup.tag("order", "").start()
}

fn url_of(proxy: &Proxy) -> String {
    format!("http://127.0.0.1:{}", proxy.port())
}

/// A node that answers 503, and the port on which its store is not.
fn node_without_a_store() -> (Node, Port) {
    let port = Port::new();
    let node = Setup::new(&MySql::url_through(port.number, "ids")).spawn();
    until("the node answers 503", || {
        node.try_get("/segment/order")
            .is_ok_and(|answer| answer.status == 503)
    });
    (node, port)
}

#[test]
fn the_published_java_and_python_take_ids() {
    let (node, dead) = (guarded_node(), Port::new());
    let code = |words| {
        published(words)
            .replace("ids-1:8080", &dead.address())
            .replace("ids-2:8080", node.address())
            .replace("token", "\"key\"")
    };
    let programs = [
        Program::java(&code("new IdClient")),
        Program::Python(code("from id_client")),
    ];
    let ids = programs.map(|program| numbers(&program.run(""))).concat();
    assert_eq!(ids.len(), 4);
    assert_rising(&ids);
}

#[test]
fn clients_pass_a_dead_a_silent_and_an_unready_node_and_stay_with_the_one_that_answers() {
    let (node, dead, (unready, _store)) = (guarded_node(), Port::new(), node_without_a_store());
    let silent = Proxy::to(node.setup().port.number);
    silent.silence();
    let (dead, silent, unready) = (dead.address(), url_of(&silent), &unready.url);
    for driver in Program::drivers() {
        // Starting again at the first node would take a second for each ID.
        let started = std::time::Instant::now();
        let urls = format!("http://{dead} {silent} {unready} {}/", node.url);
        let ids = numbers(&driver.run(&format!("one order 100 key 1 90 {urls}")));
        assert!(started.elapsed().as_secs() < 100);
        assert_eq!(ids.len(), 100);
        assert_rising(&ids);
    }
}

#[test]
fn clients_try_until_their_deadline_and_then_give_up() {
    let (unready, _store) = node_without_a_store();
    let dead = Port::new();
    for driver in Program::drivers() {
        let started = std::time::Instant::now();
        let urls = format!("http://{} {}", dead.address(), unready.url);
        let output = driver.run(&format!("one order 1 key 90 2 {urls}"));
        assert!(output.starts_with("unavailable: no ID within"), "{output}");
        assert!(!output.contains("no time to try"), "{output}");
        assert!((2..60).contains(&started.elapsed().as_secs()));
    }
}

#[test]
fn clients_take_an_unknown_tag_or_a_wrong_token_to_no_other_node() {
    let node = guarded_node();
    let other = Proxy::to(node.setup().port.number);
    let rest = format!("90 90 {} {}", node.url, url_of(&other));
    for driver in Program::drivers() {
        for (call, refusal) in [
            ("one nothing 1 key", "refused 404 unknown_tag\n"),
            ("buffered nothing 1 key", "refused 404 unknown_tag\n"),
            ("one order 1 wrong", "refused 401 unauthorized\n"),
        ] {
            assert_eq!(driver.run(&format!("{call} {rest}")), refusal);
        }
    }
    assert_eq!(other.requests(), 0);
}

#[test]
fn clients_escape_names_and_keep_every_digit_of_a_large_id() {
    let node = guarded_node();
    let mut next = (1_i64 << 62) + 1;
    node.register(json!({"name": "a b+c?d#%41订", "start": next.to_string()}));
    let tag = "a%20b%2Bc%3Fd%23%2541%E8%AE%A2";
    for driver in Program::drivers() {
        for way in ["one", "buffered"] {
            let ids = numbers(&driver.run(&format!("{way} {tag} 2 key 90 90 {}", node.url)));
            assert_eq!(ids, [next, next + 1]);
            let token = [("authorization", "Bearer key")];
            let after = node.send("GET", &format!("/segment/{tag}"), &token, b"");
            next = after.ids()[0] + 1;
        }
    }
}

#[test]
fn buffered_clients_keep_to_the_count_and_the_stride_of_a_range() {
    let lanes = [Database::mysql(), Database::mysql()];
    let lane = |n: usize| format!("[[lanes]]\nurl = '{}'\noffset = {}", lanes[n].url(), 1 - n);
    let settings = format!("{}\n{}", lane(0), lane(1));
    let setup = Setup::new("").without("IDMINT_DATABASE_URL");
    setup.write("lanes.toml", &settings);
    let file = setup.path("lanes.toml");
    stdout(idmint().args(["migrate", "--config"]).arg(file));
    let setup = setup.toml(&settings);
    let node = setup.tag("order", "step = 40, max_step = 40").start();
    for driver in Program::drivers() {
        // The node now holds some IDs, far fewer than the client asks for.
        let mut ids = vec![node.id("/segment/order")];
        let taken = driver.run(&format!("buffered order 300 key 90 90 {}", node.url));
        ids.extend(numbers(&taken));
        ids.extend(node.get("/segment/order?count=300").ids());
        assert_eq!(ids.len(), 601);
        assert_rising(&ids);
        assert_eq!(ids.iter().find(|id| *id % 2 == 0), None);
    }
}

#[test]
fn a_forked_python_child_does_not_hand_out_its_parents_range() {
    let node = guarded_node();
    for fork in [
        "os.fork()",
        // As a server written in C forks, without Python's hooks.
        "ctypes.PyDLL(None).fork()",
        // As when a descendant gets the process ID of one that has ended.
        "(setattr(os, 'getpid', lambda pid=os.getpid(): pid), os.fork())[1]",
    ] {
        let program = Program::Python(format!(
            r#"
import ctypes, os, sys
from id_client import *
ids = BufferedIds(IdClient(sys.argv[1:], "key", 90, 90), "order", 100)
print(ids.next_id(), flush=True)
if {fork}:
    os.wait()
print(*(ids.next_id() for _ in range(10)))
"#
        ));
        let ids = numbers(&program.run(&node.url));
        assert_eq!(ids.len(), 21, "{fork}");
        assert_distinct(&ids);
        assert_eq!(ids[11], ids[0] + 1, "the parent keeps its range");
    }
}
