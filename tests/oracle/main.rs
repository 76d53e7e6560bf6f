//! Compares schemas, patches and conversions with what real API servers do.
//!
//! These tests need items that the library does not export, and `cargo test --lib` must start no
//! server. So this crate compiles the four lowest layers itself, which also repeats their unit tests.

#[allow(dead_code, unused_imports)]
#[path = "../../src"]
mod layers {
    pub(crate) mod api;
    pub(crate) mod convert;
    pub(crate) mod patch;
    pub(crate) mod schema;
}

mod conversion;
mod facts;
mod generate;
mod newer;
mod openapi;
mod patches;
mod protobuf;
mod server;
mod storing;

use layers::{api, convert, patch, schema};

/// The layers' property tests take their seed from the root of their crate.
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
