//! Rewrites a client's request for the member. Pure.
//!
//! A write becomes the object that the client wants, in the client's version, and then that
//! object's form on the member.

pub(super) mod apply;
pub(super) mod delete;
pub(super) mod member_request;
mod normalize;
pub(super) mod patch;
pub(super) mod replace;
pub(super) mod review;
pub(super) mod translated;
pub(super) mod validation;
