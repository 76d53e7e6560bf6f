//! Divides an object's replicas between its members. Pure.
//!
//! Each copy holds its share, and the object's total is the sum of the copies. So a member's own
//! autoscaler can change its share, and nothing has to be told.

mod counts;
mod division;
mod pending;
mod totals;
mod weights;

pub(crate) use counts::{Counts, UNSPLITTABLE};
pub(crate) use division::{Division, Holder, Share};
pub(crate) use pending::{PENDING_SHARE, PendingShare};
pub(crate) use totals::Totals;
pub(crate) use weights::{SPLIT, Split, is_split};
