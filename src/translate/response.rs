//! Turns a member's reply into the one that the client reads.

pub(super) mod errors;
pub(super) mod list;
pub(super) mod object;
pub(super) mod secrets;
pub(super) mod sightings;
pub(super) mod watch;
