//! Makes a member's copy differ from its object on purpose, and reads the object back. Pure.
//!
//! An [`Entry`] is what a user writes. It is resolved into one [`Override`] for each member that it
//! selects. Evaluating those on an object gives the fields that they displace. Each copy keeps
//! the displaced values in annotations, so that reading needs no config.

pub(crate) mod displaced;
mod edit;
mod entry;
mod field;
mod images;
mod versions;

pub(crate) use edit::{Mistake, Override, evaluate};
pub(crate) use entry::{Entry, OVERRIDES, parse_annotation};
pub(crate) use field::Field;
pub(crate) use versions::Versions;
