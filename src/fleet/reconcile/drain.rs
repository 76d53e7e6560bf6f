//! Moves what one member holds to the others, and then deletes its copies.
//!
//! The [`plan`] has three kinds of finding. `create` gives a copy to a member that takes over.
//! `drain` records that in the mark of every copy, and moves the shares. `delete` comes last, and the
//! client asks for it only when the others are ready. Each is worked out from the copies alone, so a
//! drain that is cut short is simply run again.

mod claims;
mod handover;
mod plan;
mod step;

pub(super) use plan::plan;
pub(super) use step::run;
