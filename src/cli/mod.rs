//! The `idmint` command. Results go to stdout, and all else to stderr.

mod apply;
mod backend;
mod bounds;
mod completions;
mod decode;
mod doctor;
mod history;
mod key;
mod log;
mod migrate;
mod next;
mod nodes;
mod numbers;
mod output;
mod progress;
mod recover;
mod remote;
mod serve;
mod settings;
mod tag;
mod token;
mod verify;
mod witness;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::config::{LeafSettings, bad_config};
use crate::{Config, Error, Result};
use log::Log;

/// Hands out unique 64-bit IDs from MySQL, PostgreSQL or SQLite.
#[derive(Parser)]
#[command(name = "idmint", version)]
struct Arguments {
    #[command(flatten)]
    settings: settings::Flags,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve IDs over HTTP, and over the Redis protocol
    Serve(serve::Serve),
    /// Register, show and change tags
    Tag(Box<tag::TagCommand>),
    /// Show, advance and import the keys of an exact sequence
    Key(key::KeyCommand),
    /// Make tokens for the settings; needs no store
    #[command(subcommand)]
    Token(token::Token),
    /// List the nodes of the store, with their workers and heartbeats
    Nodes(nodes::Nodes),
    /// Take IDs straight from the store
    Next(next::Next),
    /// Create or update the store's tables, open new lanes, and pair a store with its witness or repair the two
    Migrate(migrate::Migrate),
    /// Replace or remove a witness, rebuild a store from it, or detach a copy of a store
    Witness(witness::Witness),
    /// Show the time and the fields in snowflake IDs; needs no store
    Decode(decode::Decode),
    /// Show the least and the greatest snowflake of a span of time, for a query; needs no store
    Bounds(bounds::Bounds),
    /// Skip every counter ahead, after a backup was restored while all nodes were down
    Recover(recover::Recover),
    /// Load running nodes, and check their IDs for repeats and order
    Verify(verify::Verify),
    /// Check the store, its settings, the clock and the tags, and say what to mend; changes nothing
    Doctor(doctor::Doctor),
    /// Print a script that completes idmint's commands in a shell
    Completions(completions::Completions),
}

/// Runs the command in this process's arguments. Exits with 2 for wrong usage, and returns 1 for a
/// failure.
pub fn main() -> ExitCode {
    let Arguments { settings, command } = Arguments::parse();
    let (config, leaf) = match settings.load() {
        Ok(loaded) => loaded,
        Err(error) => {
            output::note(error_line(&error));
            return ExitCode::FAILURE;
        }
    };
    let log = Log::start(&config, matches!(command, Command::Serve(_)));
    let outcome = run(command, config, leaf, &log);
    log.finish(outcome.as_ref().err().map(error_line));
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) | Err(_) => ExitCode::FAILURE,
    }
}

fn error_line(error: &Error) -> String {
    format!("error: {error} [{}]", error.kind().code())
}

/// `false` is a failure that the command's own output has explained.
fn run(command: Command, config: Config, leaf: Option<LeafSettings>, log: &Log) -> Result<bool> {
    leaf.iter().for_each(|leaf| leaf.report());
    let workers = leaf.map_or(Ok(()), |leaf| leaf.check_workers(&config));
    if matches!(command, Command::Serve(_) | Command::Next(_)) {
        workers.clone()?;
    }
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let runtime = runtime.map_err(|error| bad_config(format!("cannot start: {error}")))?;
    let outcome = runtime.block_on(async {
        let done = match command {
            Command::Serve(serve) => serve.run(config, log).await,
            Command::Tag(tag) => return tag.run(config).await,
            Command::Key(key) => key.run(config).await,
            Command::Bounds(bounds) => bounds.run(&config),
            Command::Token(token) => token.run(),
            Command::Nodes(nodes) => nodes.run(config).await,
            Command::Next(next) => next.run(config).await,
            Command::Migrate(migrate) => migrate.run(config).await,
            Command::Witness(witness) => witness.run(config).await,
            Command::Decode(decode) => decode.run(&config),
            Command::Recover(recover) => recover.run(config).await,
            Command::Completions(completions) => completions.run(),
            Command::Doctor(doctor) => return doctor.run(config, workers).await,
            Command::Verify(verify) => return verify.run(&config).await,
        };
        done.map(|()| true)
    });
    // Dropping it would wait for the read of a file, which may never end.
    runtime.shutdown_background();
    outcome
}
