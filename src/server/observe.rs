//! What operators see: metrics, the audit log, and who still uses removed versions.

pub(super) mod audit;
mod metrics;
mod usage;

pub(super) use metrics::Metrics;
pub(crate) use usage::RemovedVersionUse;
