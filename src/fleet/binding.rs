//! What each member should hold of an object. Everything here is pure.
//!
//! [`schedule`] is the one function that decides it. Writes, reads, readiness and `sync` all ask it.

pub(crate) mod copy;
pub(crate) mod last_applied;
pub(crate) mod mark;
pub(crate) mod member_fields;
pub(crate) mod overrides;
pub(crate) mod overriding;
pub(crate) mod placement;
mod schedule;
pub(crate) mod split;
pub(crate) mod variant;

pub(crate) use placement::Candidate;
pub(crate) use schedule::{Binding, MemberId, NamespacePlacement, schedule};
