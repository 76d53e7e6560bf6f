//! The annotation on a copy whose share is yet to change.
//!
//! A share falls only after the raised ones are ready. Until then its copy keeps its replicas, and
//! counts in the total with the share that it is going to have.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::object;

pub(crate) const PENDING_SHARE: &str = "kubemeld.io/pending-share";

const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PendingShare {
    v: u32,
    /// The replicas that the copy has until then. Any other number means that it was scaled since.
    pub(crate) from: i64,
    pub(crate) to: i64,
}

impl PendingShare {
    pub(crate) fn new(from: i64, to: i64) -> Self {
        Self {
            v: FORMAT,
            from,
            to,
        }
    }

    /// The change that still waits on a copy which has `replicas`.
    pub(crate) fn of(copy: &Value, replicas: i64) -> Option<Self> {
        let pending: Self = serde_json::from_str(object::annotation(copy, PENDING_SHARE)?).ok()?;
        (pending.v == FORMAT && pending.from == replicas).then_some(pending)
    }

    pub(crate) fn stamp(self, copy: &mut Value) {
        object::set_annotation(copy, PENDING_SHARE, serde_json::json!(self).to_string());
    }
}
