//! One slow or greedy thing stalls nothing else: a log, a file, a lock, a server or a client.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::time::Duration;

use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit, setrlimit};
use sqlx::{ConnectOptions, Executor};

use crate::support::*;

/// Each ID of such a tag needs a refill.
const NO_BUFFER: &str = "step = 1, max_step = 1";

/// A connection that has sent these bytes, or as many as the node took.
fn sent(node: &Http, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut stream = TcpStream::connect(node.address()).unwrap();
    let patience = Some(Duration::from_secs(60));
    stream.set_read_timeout(patience).unwrap();
    stream.set_write_timeout(patience).unwrap();
    let _ = stream.write_all(bytes.as_ref());
    stream
}

fn asked(node: &Http, path: &str) -> TcpStream {
    sent(node, format!("GET {path} HTTP/1.0\r\n\r\n"))
}

/// Inserts the tags `t0`, `t1` and so on, and returns their names.
fn insert_tags(database: &Database, count: usize) -> Vec<String> {
    let names: Vec<_> = (0..count).map(|number| format!("t{number}")).collect();
    let rows: Vec<_> = names
        .iter()
        .map(|name| format!("('{name}', 100)"))
        .collect();
    database.sql(&format!(
        "INSERT INTO leaf_alloc (biz_tag, step) VALUES {}",
        rows.join(", ")
    ));
    names
}

#[test]
fn a_log_that_nobody_reads_loses_lines_and_stops_nothing() {
    let database = Database::sqlite();
    let setup = database.node().tag("order", NO_BUFFER);
    let setup = setup.tag("model", "fallback = 'twitter'").start().stop();
    // A node warns of each tag whose fallback it does not know.
    database.sql(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000) \
         INSERT INTO idmint_tag (name, mode, retired, options, description, high, floor, revision) \
         SELECT 't' || i, mode, 0, REPLACE(options, 'twitter', 'other'), '', 0, 0, 0 \
         FROM n, idmint_tag WHERE name = 'model'",
    );
    let (_unread, pipe) = std::io::pipe().unwrap();
    let mut command = setup.command();
    command
        .stdin(Stdio::null())
        .stdout(pipe.try_clone().unwrap())
        .stderr(pipe);
    let mut process = Process::spawn_as_is(&mut command);
    let node = Http::new(&setup.port.address());
    until("the node is ready", || {
        node.try_get("/readyz")
            .is_ok_and(|answer| answer.status == 200)
    });

    let ids: Vec<_> = (0..20).map(|_| node.id("/segment/order")).collect();
    assert_rising(&ids);
    assert!(node.metric("log_lines_dropped_total").unwrap() > 0.0);
    process.signal(Signal::TERM);
    assert!(process.wait().success());
    assert_eq!(database.number("SELECT COUNT(*) FROM idmint_node"), 0);
}

#[test]
fn secrets_whose_files_hang_stop_neither_buffers_nor_probes_nor_a_stop() {
    let database = Database::shared();
    let (setup, proxy) = database.proxied_node();
    setup.write("password", "p@ss/w0rd");
    setup.write("tokens", ADMIN_TOKEN);
    let setup = setup
        .without("IDMINT_ADMIN_TOKEN")
        .set("admin_token_file", "tokens")
        .set("database_password_file", "password")
        .set("store_timeout", "3s");
    let node = setup.tag("order", "").start();
    assert_eq!(node.eventual_id("/segment/order"), 1);
    // Opening a pipe that nobody writes to never ends, like a read from a dead mount.
    for name in ["password", "tokens"] {
        let pipe = node.setup().path("pipe");
        mkfifoat(CWD, &pipe, Mode::RUSR).unwrap();
        std::fs::rename(pipe, node.setup().path(name)).unwrap();
    }
    proxy.cut();
    node.until_logged("no answer within");

    assert_eq!(node.fresh().id("/segment/order"), 2);
    assert!(!node.fresh().store_is_up());
    node.fresh().get("/healthz").expect(200);
    node.stop();
}

#[test]
fn a_tag_fails_no_request_while_the_rows_of_sixty_others_are_locked() {
    let database = Database::shared();
    let setup = database
        .node()
        .set("store_connections", "2")
        .set("request_timeout", "15s");
    let setup = setup.tag("free", NO_BUFFER).start().stop();
    let locked = insert_tags(&database, 60);
    let node = setup.start();
    let lock = |tag| format!("SELECT 1 FROM leaf_alloc WHERE biz_tag = '{tag}' FOR UPDATE");
    let locks: Vec<_> = locked.iter().map(lock).collect();
    database.while_locked(&locks.join("; "), || {
        let ask = |tag| asked(&node, &format!("/segment/{tag}"));
        let _waiting: Vec<_> = locked.iter().map(ask).collect();
        node.until_logged(database.lock_error());
        for expected in 1..=30 {
            assert_eq!(node.id("/segment/free"), expected);
        }
    });
    for tag in locked {
        node.eventual_id(&format!("/segment/{tag}"));
    }
    assert!(!node.log().contains("the store is down"));
}

#[test]
fn a_server_with_too_many_connections_slows_a_node_and_fails_nothing() {
    let server = MySql::own(&[]);
    for limit in [
        "SET GLOBAL max_connections = 10",
        "ALTER USER app@'%' WITH MAX_USER_CONNECTIONS 3",
    ] {
        let database = Database::on(server.clone());
        let (setup, proxy) = database.proxied_node();
        let setup = setup.set("store_connections", "30").start().stop();
        let tags = insert_tags(&database, 30);
        database.sql(limit);
        let node = setup.start();
        proxy.delay(20);

        let ask = |tag| asked(&node, &format!("/segment/{tag}"));
        for mut stream in tags.iter().map(ask).collect::<Vec<_>>() {
            let mut answer = String::new();
            stream.read_to_string(&mut answer).unwrap();
            assert!(answer.ends_with("\r\n\r\n1"), "{limit}: {answer}");
        }
        assert_eq!(node.metric("refill_failures_total"), Some(0.0), "{limit}");
        let open = "SELECT COUNT(*) FROM information_schema.processlist WHERE user = 'app'";
        until("the node has closed its spare connections", || {
            // The server may still be full, even for the superuser.
            let count = server.try_sql("", open);
            count.is_ok_and(|rows| rows[0].parse::<i64>().unwrap() <= 4)
        });
        assert!(!node.log().contains("the store is down"), "{limit}");
        node.stop();
    }
}

#[test]
fn a_node_whose_refills_all_wait_takes_a_thirtieth_of_a_default_servers_connections() {
    let database = Database::own_mysql();
    let setup = database.node().set("request_timeout", "15s");
    let setup = setup.start().stop();
    let tags = insert_tags(&database, 20);
    let node = setup.start();
    let open = "SELECT COUNT(*) FROM information_schema.processlist WHERE user = 'app'";
    let streams = block_on(async {
        let root = database.mysql_server().as_root(database.name());
        let mut locker = root.connect().await.unwrap();
        let lock = "LOCK TABLES leaf_alloc WRITE";
        locker.execute(lock).await.unwrap();
        let ask = |tag| asked(&node, &format!("/segment/{tag}"));
        let streams: Vec<_> = tags.iter().map(ask).collect();
        tokio::time::sleep(Duration::from_millis(800)).await;
        locker.execute("UNLOCK TABLES").await.unwrap();
        streams
    });
    assert!(database.number(open) <= 151 / 30);
    for mut stream in streams {
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.0 200"), "{answer}");
    }
}

#[test]
fn a_long_queue_of_refills_breaks_no_connection() {
    let database = Database::mysql();
    let (setup, proxy) = database.proxied_node();
    let setup = setup.set("store_timeout", "4s").start().stop();
    let tags = insert_tags(&database, 150);
    let node = setup.start();
    // The refills take about 8 s in all.
    proxy.delay(20);
    let ask = |tag| asked(&node, &format!("/segment/{tag}"));
    let _waiting: Vec<_> = tags.iter().map(ask).collect();
    for tag in &tags {
        node.eventual_id(&format!("/segment/{tag}"));
    }
    let log = node.until_logged("every connection was busy");
    assert!(!log.contains("no answer within"), "{log}");
}

#[test]
fn a_small_body_of_very_many_values_is_refused_before_it_is_parsed() {
    let database = Database::sqlite();
    let node = database.node().start();
    let body = format!(r#"{{"keys":[{}1]}}"#, r#"{"":0},"#.repeat(70_000));
    let answer = node.send("POST", "/sequence/inbox", &[], body.as_bytes());
    answer.problem(400, "bad_request", "more than 2000 JSON values");
}

#[test]
fn single_snowflakes_are_served_in_the_middle_of_a_large_batch() {
    let database = Database::sqlite();
    // 4 IDs a millisecond, so that the batch takes 3 s.
    let layout = "layouts.slow = { base = 'twitter', fields = 'time:41 worker:1 sequence:2', horizon = '1h' }";
    let node = database.node().toml(layout).start();
    let mut singles = vec![node.id("/snowflake?layout=slow")];
    let batch = std::thread::scope(|scope| {
        let batch = scope.spawn(|| node.get("/snowflake?layout=slow&count=12000").ids());
        while !batch.is_finished() {
            singles.push(node.id("/snowflake?layout=slow"));
        }
        batch.join().unwrap()
    });
    assert_eq!(batch.len(), 12_000);
    assert_rising(&batch);
    assert_rising(&singles);
    assert!(
        singles
            .iter()
            .any(|id| (batch[0]..batch[11_999]).contains(id))
    );
    assert_distinct(&[batch, singles].concat());
}

/// A node that aborts if it allocates more than this, and a test that may open many connections.
fn node_within(database: &Database, mebibytes: u64) -> Node {
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files).unwrap();
    let node = database.node().set("threads", "1").tag("order", "").start();
    let bytes = Some(mebibytes << 20);
    let limit = Rlimit {
        current: bytes,
        maximum: bytes,
    };
    let pid = Pid::from_raw(node.process.id() as i32);
    prlimit(pid, Resource::Data, limit).unwrap();
    node
}

#[test]
fn a_request_or_an_answer_beyond_the_budget_is_told_why() {
    let database = Database::sqlite();
    let node = database.node().tag("order", "").start();
    let head = format!(
        "GET /snowflake HTTP/1.1\r\nx: {}\r\n\r\n",
        "a".repeat(60 << 10)
    );
    let stalled = format!(
        "POST /snowflake HTTP/1.1\r\ncontent-length: 500001\r\n\r\n{}",
        " ".repeat(500_000)
    );
    // Whether it comes in time to be refused depends on the machine, so each is tried until it does.
    for request in [&head, "GET /segment/order?count=100000 HTTP/1.0\r\n\r\n"] {
        let answer = eventually("the node refuses", || {
            let mut held: Vec<_> = (0..25).map(|_| sent(&node, &stalled)).collect();
            held.extend((0..20).map(|_| sent(&node, &stalled[..40_000])));
            let mut answer = [0; 1_024];
            let length = sent(&node, request).read(&mut answer).ok()?;
            let answer = String::from_utf8_lossy(&answer[..length]).into_owned();
            Some(answer).filter(|answer| answer.contains(" 503 "))
        });
        assert!(answer.contains("retry-after: 1") && answer.contains(r#""code":"overloaded""#));
        assert!(answer.contains("memory for large requests"), "{answer}");
    }
}

#[test]
fn requests_that_never_end_share_one_budget() {
    const BODY_BYTES: usize = 512 << 10;
    let database = Database::sqlite();
    let node = node_within(&database, 128);
    let body = format!(
        "POST /sequence/inbox HTTP/1.1\r\ncontent-length: {BODY_BYTES}\r\n\r\n{}",
        " ".repeat(BODY_BYTES - 1)
    );
    let head = format!("GET /snowflake HTTP/1.1\r\nx: {}", "a".repeat(60 << 10));
    let headers: String = (0..95).map(|number| format!("x{number}:\r\n")).collect();
    let small = format!("POST /snowflake HTTP/1.1\r\n{headers}content-length: 9\r\n\r\n ");
    // Each would take over 150 MiB, if the node took them all.
    for (request, count) in [(body, 300), (head, 1_800), (small, 6_000)] {
        let held: Vec<_> = (0..count).map(|_| sent(&node, &request)).collect();
        node.fresh().id("/segment/order");
        node.fresh().get("/healthz").expect(200);
        // Stalled requests give way to one that is as large.
        node.fresh()
            .eventual_answer("/segment/order?count=100000", 200);

        until("most have been refused, or have given way", || {
            held.iter().filter(|stream| has_ended(stream)).count() > count / 2
        });
    }
}

/// Whether the node has answered or closed the connection.
fn has_ended(stream: &TcpStream) -> bool {
    stream.set_nonblocking(true).unwrap();
    let peeked = stream.peek(&mut [0]);
    !peeked.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
}

/// The bytes that the kernel has yet to send from the node's port, also for closed connections.
fn unsent_bytes(node: &Node) -> u64 {
    let port = format!(":{:04X}", node.setup().port.number);
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let unsent = |line: &str| {
        let [_, local, _, _, queues, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let unsent = queues
            .split(':')
            .next()
            .filter(|_| local.ends_with(&port))?;
        u64::from_str_radix(unsent, 16).ok()
    };
    table.lines().filter_map(unsent).sum()
}

#[test]
fn batches_that_nobody_reads_take_little_of_the_kernel_and_that_is_freed() {
    const CLIENTS: u64 = 10;
    let database = Database::sqlite();
    let setup = database.node().set("max_connections", &CLIENTS.to_string());
    let node = setup.start();
    let ask = |_| {
        eventually("a batch has begun", || {
            let stream = asked(&node, "/snowflake?count=100000");
            let mut head = [0; 12];
            stream.peek(&mut head).unwrap();
            head.ends_with(b"200").then_some(stream)
        })
    };
    let _unread: Vec<_> = (0..CLIENTS).map(ask).collect();
    std::thread::sleep(Duration::from_secs(2));
    // Each batch has 2 MB.
    assert!((1..CLIENTS * 300_000).contains(&unsent_bytes(&node)));

    let _silent: Vec<_> = (0..CLIENTS).map(|_| sent(&node, "")).collect();
    until("the kernel holds nothing", || unsent_bytes(&node) == 0);
}
