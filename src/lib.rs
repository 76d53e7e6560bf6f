//! One Kubernetes API endpoint in front of many member clusters.
//!
//! The product is the `kubemeld` command; this library only exposes its entry point.
//! `docs/architecture.md` describes the layers.

// Proving that the future of a write is `Send` goes deeper than the default allows.
#![recursion_limit = "256"]

mod api;
#[cfg(feature = "benchmarks")]
#[doc(hidden)]
pub mod benchmarks;
mod catalog;
mod cli;
mod config;
mod convert;
mod fleet;
#[cfg(any(feature = "fuzzing", test))]
pub mod fuzzing;
mod journal;
mod member;
mod patch;
mod rules;
mod schema;
mod server;
mod translate;

pub use cli::main;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
