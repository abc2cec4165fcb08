//! idmint beside nginx, Redis and a bare atomic add. Run it with `benches/run`.
//!
//! Contestants take turns, round after round, so that the machine's noise falls on all alike. Each
//! figure is a median, and each ratio the median of the ratios within a round.

mod chart;
mod exact;
mod http;
mod in_process;
mod overload;
mod postgres;
mod redis;
mod report;
mod rivals;
mod scale;
mod security;
mod sequences;
mod sets;
#[path = "../../tests/it/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;
mod witness;
mod wrk;

use std::path::PathBuf;

use clap::Parser;

use support::{Database, MySql, Node, Setup};

type Part = fn(&Bench);

const PARTS: [(&str, Part); 16] = [
    ("http", http::against_rivals),
    ("redis", redis::against_redis),
    ("connections", scale::connections),
    ("store", http::with_a_bad_store),
    ("batches", http::batches),
    ("tags", scale::tags),
    ("sets", sets::all),
    ("overload", overload::all),
    ("handles", in_process::handles),
    ("snowflakes", in_process::snowflakes),
    ("sequences", sequences::all),
    ("exact", exact::all),
    ("numbers", http::business_numbers),
    ("security", security::all),
    ("witness", witness::all),
    ("postgres", postgres::against_nextval),
];

#[derive(Parser)]
struct Bench {
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The length of one contestant's turn
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..=60))]
    seconds: u32,
    /// A URL of a running service that gives one ID
    #[arg(long, value_name = "URL")]
    peer: Vec<String>,
    /// Where the part `connections` draws its chart
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    #[arg(value_parser = PARTS.map(|part| part.0))]
    parts: Vec<String>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

impl Bench {
    /// Each contestant's results, one for each round.
    fn turns<T>(&self, contestants: &[&dyn Fn() -> T]) -> Vec<Vec<T>> {
        let mut results: Vec<_> = contestants.iter().map(|_| Vec::new()).collect();
        for _ in 0..self.rounds {
            for (contestant, results) in contestants.iter().zip(&mut results) {
                results.push(contestant());
            }
        }
        results
    }
}

/// A node on default settings, with the tag `order`.
fn start(setup: Setup) -> Node {
    let setup = setup
        .without("IDMINT_REQUEST_TIMEOUT")
        .without("IDMINT_STORE_TIMEOUT");
    setup.tag("order", "").start()
}

fn main() {
    let bench = Bench::parse();
    let cpus = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpus
        .lines()
        .find_map(|line| line.strip_prefix("model name\t: "));
    println!(
        "{} cores of {}; {}; medians of {} rounds of {} s",
        std::thread::available_parallelism().map_or(0, usize::from),
        model.unwrap_or("an unknown processor"),
        Database::on(MySql::shared()).sql("SELECT VERSION()")[0],
        bench.rounds,
        bench.seconds
    );
    for (name, part) in PARTS {
        if bench.parts.is_empty() || bench.parts.iter().any(|wanted| wanted == name) {
            println!("\n== {name}");
            part(&bench);
        }
    }
}
