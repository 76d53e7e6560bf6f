//! What one member can be asked for, natively or by translation, and why not the rest.
//!
//! An [`Offer`] is a pure function of the member's snapshot, the conversion families and the
//! custom versions that other members serve. It is built on first use after one of those changes,
//! so a request pays for one comparison and one binary search.

mod custom;
mod offered;
mod peers;
mod routes;
mod table;
mod unavailable;
mod versions;

pub(crate) use custom::backing_group;
pub(crate) use offered::{Offered, Route};
pub(crate) use peers::{Offers, Peers};
pub(crate) use table::Offer;
