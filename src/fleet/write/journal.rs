//! The fleet's use of the journal: what a write records there, and how that is replayed.

mod format;
pub(super) mod live;
mod order;
mod queue;
mod rebalance;
mod record;
pub(super) mod replay;

pub(crate) use queue::replay_forever;
