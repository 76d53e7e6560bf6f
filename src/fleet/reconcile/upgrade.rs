//! What an upgrade of one member would break, and the migration that frees it from old versions.
//!
//! Both go through all that the member really stores, managed or not, as the caller.

mod concerns;
mod migration;
mod native;
mod stored;

pub(super) use concerns::find as concerns;
pub(super) use migration::{plan as plan_migration, run as migrate};
