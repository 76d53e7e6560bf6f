//! Makes one object out of its copies: finds them, merges them, and names what is local to a member.

pub(super) mod applied;
pub(super) mod copies;
pub(super) mod departures;
pub(super) mod local;
pub(super) mod locate;
pub(super) mod merge;
pub(super) mod owners;
pub(super) mod references;
pub(super) mod version;
pub(super) mod view;
