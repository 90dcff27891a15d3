//! Lets good records through, hands each bad one to a collector, and stops the job when too many are bad.
//!
//! [`DirtyManager`] does this for the records that your own program checks. With
//! `default-features = false` it is all that is built.

// A build with fewer features leaves parts of the shared rooms unused.
#![cfg_attr(
    not(all(feature = "mysql", feature = "kafka")),
    allow(dead_code, unused_imports, unused_variables)
)]
#![deny(missing_docs)]

#[cfg(feature = "cli")]
mod check;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
mod config;
#[cfg(feature = "control")]
mod control;
#[cfg(feature = "mysql")]
mod database;
mod dirty;
mod error;
#[cfg(fuzzing)]
pub mod fuzz;
#[cfg(feature = "cli")]
mod init;
#[cfg(feature = "cli")]
mod job;
#[cfg(feature = "kafka")]
mod kafka;
mod log;
mod plugin;
#[cfg(feature = "cli")]
mod proof;
#[cfg(feature = "cli")]
mod reader;
mod record;
#[cfg(feature = "cli")]
mod report;
#[cfg(feature = "kafka")]
pub mod sdk;
mod secret;
mod section;
mod state;
#[cfg(feature = "cli")]
mod writer;

/// The guides' examples run as tests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
#[cfg_attr(feature = "kafka", doc = include_str!("../../docs/sdk.md"))]
struct Guides;

pub use self::dirty::{Builder, Counts, DirtyManager};
pub use self::error::{Error, ErrorKind};

/// Property tests try the same `cases` on every run. `DIRTYGATE_TEST_SEED` picks others.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let seed = std::env::var("DIRTYGATE_TEST_SEED").map_or(1, |seed| seed.parse().expect("a number"));
    let rng_seed = proptest::test_runner::RngSeed::Fixed(seed);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
