//! What tests are written with: `use crate::support::*`.
//!
//! Members are shared by all tests, which run at the same time. So a test keeps to a namespace of
//! its own, gives cluster-scoped objects [`unique`] names, and tolerates other tests' objects.
//! Helpers panic with what went wrong, and wait for conditions, never for a length of time.

mod api;
mod cli;
mod members;
mod proxy;
mod reply;
mod shop;
mod watch;

use std::fmt::Debug;
use std::time::Duration;

pub(crate) use api::*;
pub(crate) use cli::*;
pub(crate) use members::*;
pub(crate) use proxy::*;
pub(crate) use reply::*;
pub(crate) use serde_json::{Value, json};
pub(crate) use shop::*;
pub(crate) use watch::*;
pub(crate) use xtask::lab::release::*;
pub(crate) use xtask::lab::{self, Access, Kubelet, Member, Relay, Spec};

/// How long a test waits for something that should happen. It allows for a very busy machine, and
/// for a garbage collector, which can take a minute to learn a new kind and as long to try again.
const DEADLINE: Duration = Duration::from_secs(240);

/// A DNS label that starts with `stem` and that no other test or run uses.
pub(crate) fn unique(stem: &str) -> String {
    format!("{stem}-{}", lab::random_hex(4))
}

/// Waits until `holds`.
#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    eventually_some(what, || holds().then_some(()));
}

/// Waits until `probe` finds something.
#[track_caller]
pub(crate) fn eventually_some<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    lab::poll(what, DEADLINE, || Ok(probe())).unwrap()
}

/// Waits until `probe` gives `want`, and shows its last answer if it never does.
#[track_caller]
pub(crate) fn eventually_eq<T: PartialEq<W> + Debug, W: Debug>(
    mut probe: impl FnMut() -> T,
    want: W,
) {
    let mut last = None;
    let waited = lab::poll("a value", DEADLINE, || {
        Ok((*last.insert(probe()) == want).then_some(()))
    });
    assert!(
        waited.is_ok(),
        "waited in vain for {want:?}; the last answer was {last:?}"
    );
}
