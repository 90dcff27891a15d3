//! Seeded tests try the same cases on every run. `DIRTYGATE_TEST_SEED` picks others.

use proptest::test_runner::{Config, RngSeed};

/// What every seeded test starts from.
pub fn seed() -> u64 {
    std::env::var("DIRTYGATE_TEST_SEED").map_or(1, |seed| seed.parse().expect("a number"))
}

/// The settings for so many cases.
pub fn cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(seed()), failure_persistence: None, ..Config::default() }
}
