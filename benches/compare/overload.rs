//! The latency of a quiet caller while something else overloads its node.
//!
//! Each overload is held at a rate that leaves a core free.

use std::io::Write;
use std::net::TcpStream;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use sqlx::{ConnectOptions, Executor};

use crate::report::{at_most, median};
use crate::scale::{insert_tags, resident_kib};
use crate::support::{Database, Node};
use crate::{Bench, start};

/// Clients that each send one request, and then neither send nor read.
struct Overload {
    name: &'static str,
    /// How many are connected at a time. Each pause, a new one replaces the oldest.
    clients: usize,
    pause_ms: u64,
    request: fn(usize) -> String,
    /// What the quiet caller asks for.
    quiet: &'static str,
}

const SEGMENT: &str = "/segment/order";
const LOCKED_TAGS: u32 = 60;

fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nhost: a\r\n\r\n")
}

const OVERLOADS: [Overload; 6] = [
    Overload {
        name: "60 locked tags",
        clients: 120,
        pause_ms: 10,
        request: |n| get(&format!("/segment/tag-{:06}", n % LOCKED_TAGS as usize)),
        quiet: SEGMENT,
    },
    Overload {
        name: "1,500 bodies that never end",
        clients: 1_500,
        pause_ms: 20,
        request: |_| {
            let head = "POST /snowflake HTTP/1.1\r\ncontent-length: 524288\r\n\r\n";
            format!("{head}{}", " ".repeat(524_287))
        },
        quiet: SEGMENT,
    },
    Overload {
        name: "9,000 heads that never end",
        clients: 9_000,
        pause_ms: 10,
        request: |_| format!("GET /snowflake HTTP/1.1\r\nx: {}", "a".repeat(63 << 10)),
        quiet: SEGMENT,
    },
    Overload {
        name: "60 batches that nobody reads",
        clients: 60,
        pause_ms: 20,
        request: |_| get("/segment/bulk?count=100000"),
        quiet: SEGMENT,
    },
    Overload {
        name: "10,000 silent connections",
        clients: 10_000,
        pause_ms: 10,
        request: |_| String::new(),
        quiet: SEGMENT,
    },
    Overload {
        name: "100 batches of snowflakes",
        clients: 100,
        pause_ms: 10,
        request: |_| get("/snowflake?count=100000"),
        quiet: "/snowflake",
    },
];

pub fn all(bench: &Bench) {
    let database = Database::own_mysql();
    database.node().run("migrate").out();
    insert_tags(&database, LOCKED_TAGS, 1);
    let [calm, node] = [(); 2].map(|()| start(database.node().tag("bulk", "")));
    let root = database.mysql_server().as_root(database.name());
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let mut locker = runtime.block_on(root.connect()).unwrap();
    let lock = "BEGIN; SELECT 1 FROM leaf_alloc WHERE biz_tag LIKE 'tag-%' FOR UPDATE";
    runtime.block_on(locker.execute(lock)).unwrap();

    for overload in OVERLOADS {
        let p99 = |node| p99_us(node, overload.quiet, bench.seconds);
        let rounds = overload.during(&node, || bench.turns(&[&|| p99(&calm), &|| p99(&node)]));
        let ratios = rounds[1].iter().zip(&rounds[0]).map(|(a, b)| a / b);
        let what = format!("{}: p99 / that of a calm node", overload.name);
        at_most(&what, median(ratios), 3.0);
    }
    let peak_mib = resident_kib(&node, "VmHWM") / 1024.0;
    at_most("peak resident memory, MiB", peak_mib, 256.0);
}

impl Overload {
    fn during<T>(&self, node: &Node, measure: impl FnOnce() -> T) -> T {
        let address = node.address();
        let connect = |number| {
            let mut stream = TcpStream::connect(address).unwrap();
            // The node may refuse it.
            let _ = stream.write_all((self.request)(number).as_bytes());
            stream
        };
        let mut streams: Vec<_> = (0..self.clients).map(connect).collect();
        let pause = Duration::from_millis(self.pause_ms);
        let (stop, stopped) = channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let mut number = 0;
                while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                    streams[number % self.clients] = connect(number);
                    number += 1;
                }
            });
            let outcome = measure();
            drop(stop);
            outcome
        })
    }
}

/// One request after another, with a millisecond between them. None may fail.
fn p99_us(node: &Node, path: &str, seconds: u32) -> f64 {
    let http = node.fresh();
    let end = Instant::now() + Duration::from_secs(seconds.into());
    let mut latencies = Vec::new();
    while Instant::now() < end {
        let began = Instant::now();
        http.id(path);
        latencies.push(began.elapsed());
        std::thread::sleep(Duration::from_millis(1));
    }
    latencies.sort_unstable();
    latencies[latencies.len() * 99 / 100].as_secs_f64() * 1e6
}
