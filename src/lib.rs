//! Unique 64-bit IDs from MySQL, PostgreSQL or SQLite.
//!
//! **A node issues an ID only from a range that the store has durably given to that node alone.**
//! When in doubt it wastes IDs or refuses, so gaps are normal and repeats are not.
//!
//! | To | Use | Cargo feature |
//! |---|---|---|
//! | take IDs straight from a database | `Mint` | `embedded` |
//! | take IDs from running `idmint` nodes | `client::Client` | `client` |
//! | run the `idmint` command | `cli::main` | `cli` |
//!
//! All three are on by default. In place of `embedded`, the features `mysql`, `postgres` and `sqlite`
//! each give `Mint` with that driver alone.
//
// docs/architecture.md has a map of the folders, and tests/layers.rs checks which may import which.

#![deny(clippy::match_bool)]
// The smaller feature sets leave parts of the shared code unused. The full build finds dead code.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

#[cfg(not(any(
    feature = "mysql",
    feature = "postgres",
    feature = "sqlite",
    feature = "client"
)))]
compile_error!(
    "enable at least one of the features `embedded`, `mysql`, `postgres`, `sqlite`, `client` and `cli`"
);

// The ways in.
#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "client")]
pub mod client;
#[cfg(feature = "cli")]
mod http;
#[cfg(feature = "_mint")]
mod mint;

// What a server and the commands add to a node.
#[cfg(feature = "cli")]
mod doctor;
#[cfg(feature = "cli")]
mod listener;
#[cfg(feature = "cli")]
mod redis;
#[cfg(feature = "cli")]
mod report;
#[cfg(feature = "cli")]
mod service;

// A node, and its parts.
#[cfg(feature = "_mint")]
mod admin;
#[cfg(feature = "_mint")]
mod catalog;
#[cfg(feature = "_mint")]
mod config;
#[cfg(feature = "_mint")]
mod counter;
#[cfg(feature = "_mint")]
mod fitness;
#[cfg(feature = "_mint")]
mod issuer;
#[cfg(feature = "_mint")]
mod lane;
#[cfg(feature = "_mint")]
mod ledger;
#[cfg(feature = "_mint")]
mod node;
#[cfg(feature = "_mint")]
mod number;
#[cfg(feature = "_mint")]
mod recovery;
#[cfg(feature = "_mint")]
mod replication;
mod segment;
#[cfg(feature = "_mint")]
mod sequence;
#[cfg(feature = "_mint")]
mod snowflake;
#[cfg(feature = "_mint")]
mod store;
#[cfg(feature = "_mint")]
mod tag;
#[cfg(feature = "_mint")]
mod witness;

// Utilities, which know nothing of the rest.
mod background;
#[cfg(feature = "_mint")]
mod clock;
mod error;
#[cfg(feature = "_mint")]
mod findings;
mod key;
#[cfg(feature = "_mint")]
mod machine;
#[cfg(feature = "_mint")]
mod role;
mod run;
#[cfg(feature = "_mint")]
mod secret;
#[cfg(feature = "_mint")]
mod signal;
mod text;
#[cfg(feature = "client")]
mod transport;
#[cfg(feature = "_mint")]
mod value;

#[cfg(all(test, feature = "cli"))]
mod simulation;

#[cfg(feature = "_mint")]
pub use config::Config;
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "_mint")]
pub use mint::{Handle, Mint};
#[cfg(feature = "_mint")]
pub use number::Reset;
#[cfg(feature = "_mint")]
pub use tag::TagSpec;
