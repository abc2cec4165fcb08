//! The Redis protocol, beside Redis itself without persistence. Both are under redis-benchmark.

use std::process::Command;

use crate::Bench;
use crate::report::{at_least, figure, median};
use crate::rivals::Rival;
use crate::scale::cpu_ns;
use crate::support::redis::RedisNode;
use crate::support::{Database, Port, Process};

/// A command, the depth of its pipeline, about how many Redis answers in a second, and the target.
const CASES: [(&str, u32, u32, f64); 4] = [
    ("INCR order", 1, 80_000, 1.2),
    ("INCR order", 16, 800_000, 1.5),
    ("HINCRBY inbox user__rand_int__ 1", 16, 600_000, 1.5),
    ("INCR order", 256, 2_000_000, 3.0),
];

/// Nanoseconds of the server's processor time for each ID. redis-benchmark fails on any error.
fn cost(server: &Process, port: &Port, command: &str, depth: u32, requests: u32) -> f64 {
    let arguments = format!(
        "-p {} -c 50 -P {depth} -n {requests} -r 1000 --csv {command}",
        port.number
    );
    let before = cpu_ns(server.id());
    let output = Command::new("redis-benchmark")
        .args(arguments.split(' '))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    (cpu_ns(server.id()) - before) / f64::from(requests)
}

pub fn against_redis(bench: &Bench) {
    let (database, redis) = (Database::mysql(), Rival::redis());
    let node = RedisNode::start(
        database
            .node()
            .tag("order", "")
            .tag("inbox", "mode = 'sequence'"),
    );
    node.eventual_id("/sequence/inbox/ann");
    for (command, depth, rate, target) in CASES {
        let requests = rate * bench.seconds;
        let rounds = bench.turns(&[
            &|| cost(&node.process, &node.port, command, depth, requests),
            &|| cost(&redis.process, &redis.port, command, depth, requests),
        ]);
        let name = format!("{}, depth {depth}", command.split(' ').next().unwrap());
        figure(
            &format!("{name}: idmint, ns of CPU for an ID"),
            median(rounds[0].clone()),
        );
        figure(&format!("{name}: Redis"), median(rounds[1].clone()));
        let ratios = rounds[0]
            .iter()
            .zip(&rounds[1])
            .map(|(ours, theirs)| theirs / ours);
        at_least(
            &format!("{name}: IDs for a second of CPU / Redis's"),
            median(ratios),
            target,
        );
    }
}
