//! The fleet's use of the journal: what a write records there, and how that is replayed.

pub(super) mod format;
pub(super) mod live;
mod order;
mod queue;
mod rebalance;
pub(super) mod record;
pub(super) mod replay;
mod trials;

pub(crate) use queue::replay_forever;
