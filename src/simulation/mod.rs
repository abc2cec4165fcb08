//! Real nodes on virtual time, against stores in memory behind a faulty network.
//!
//! Everything follows from the seed. `SIM_SEEDS=1000..2000 cargo test --lib simulation` runs others,
//! and `SIM_SEEDS=1234` replays one with its log.

mod audit;
mod invoices;
mod link;
mod losses;
mod process;
mod world;

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::sleep;

use crate::config::Config;
use crate::role::{IfMissing, Role};
use crate::store::memory::Database;
use audit::Summary;
use process::Process;
use world::{Plot, World};

const SECOND: Duration = Duration::from_secs(1);
const PLOTS: [Plot; 3] = [
    Plot::Faults,
    Plot::RewindsWithDeaths,
    Plot::RewindsWithoutGap,
];

/// A random time below `most`.
fn millis(most: u64) -> Duration {
    Duration::from_millis(fastrand::u64(..most))
}

/// Runs one seed. The seeds take the plots in turn, and the odd ones have two lanes.
fn run(seed: u64, plots: &[Plot], prepare: fn(&mut World)) -> Result<Summary, String> {
    fastrand::seed(seed);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let mut world = World::new(plots[seed as usize % plots.len()]).await;
        prepare(&mut world);
        if seed % 2 == 1 {
            world.add_lane().await;
        }
        for _ in 0..fastrand::u32(4..10) {
            sleep(millis(2_500)).await;
            world.disturb().await;
        }
        world.check_recovery().await;
        world.check_invoices().await;
        world.verdict()
    })
}

/// Runs the seeds that `SIM_SEEDS` names, or else the `usual` ones.
fn check_seeds(usual: &str, plots: &[Plot]) {
    let wanted = std::env::var("SIM_SEEDS").unwrap_or(usual.into());
    let seeds =
        crate::snowflake::workers(&wanted.into()).expect("SIM_SEEDS is a number or a range");
    let log = tracing_subscriber::fmt()
        .with_test_writer()
        .without_time()
        .with_ansi(false)
        .with_target(false)
        .finish();
    let _log = (seeds.end - seeds.start == 1).then(|| tracing::subscriber::set_default(log));
    let mut answers = [0; 4];
    for seed in seeds.clone() {
        let outcome = std::panic::catch_unwind(|| run(seed as u64, plots, |_| {}))
            .unwrap_or(Err("a panic".into()));
        let summary = outcome.unwrap_or_else(|fault| panic!("SIM_SEEDS={seed} fails: {fault}"));
        answers = std::array::from_fn(|mode| answers[mode] + summary.answers[mode]);
    }
    println!(
        "seeds {seeds:?}: {answers:?} answers of segments, snowflakes, sequences and exact sequences"
    );
    assert!(answers.iter().all(|&count| count > 0));
}

#[test]
fn no_fault_repeats_an_id_breaks_an_order_or_stops_a_node_for_good() {
    check_seeds("0..120", &PLOTS);
}

#[test]
fn with_a_witness_no_loss_or_fork_repeats_an_id_or_breaks_an_order() {
    check_seeds("0..120", &[Plot::Witness]);
}

#[test]
fn a_write_that_never_reached_the_witness_counts_as_no_missed_repair() {
    for seed in [5_051, 23_974] {
        assert_eq!(run(seed, &[Plot::Witness], |_| {}).err(), None);
    }
}

#[test]
fn a_store_and_its_witness_that_forget_at_once_repeat_ids() {
    let reckless = |seed| {
        run(seed, &[Plot::Witness], |world| {
            world.damage.is_reckless = true
        })
    };
    let mut faults = (0..20).filter_map(|seed| reckless(seed).err());
    assert!(faults.any(|fault| fault.starts_with("a repeat")));
}

#[test]
fn a_seed_replays_exactly() {
    for (seeds, plots) in [(0..12, &PLOTS[..]), (0..4, &[Plot::Witness])] {
        for seed in seeds {
            assert_eq!(run(seed, plots, |_| {}), run(seed, plots, |_| {}));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_range_taken_across_a_reconnection_is_not_used() {
    let config = Config::new("sqlite://simulated");
    let role = Role::Tool(IfMissing::Create);
    let Process { node, links, .. } = Process::new(0, config, role, &[Database::new()]);
    node.clone().start().await.unwrap();
    node.clone().start_heartbeat().await.unwrap();
    let breaks = &links[0].breaks;
    let grant = |breaks_meanwhile| {
        let work = async move { Ok(breaks.fetch_add(breaks_meanwhile, Relaxed)) };
        node.lanes.first.grant(|_| Box::pin(work))
    };
    assert!(grant(0).await.is_ok());
    assert!(grant(1).await.is_err());
}
