//! Works out what a write will do on each member. There is a module for each verb.

mod adoption;
pub(super) mod apply;
pub(super) mod collection;
pub(super) mod create;
pub(super) mod delete;
pub(crate) mod helm;
mod local_kinds;
mod planned;
pub(crate) mod rebind;
pub(crate) mod repair;
mod scale;
mod shares;
mod split_advice;
mod targets;
pub(super) mod update;
mod variants;

pub(crate) use planned::Plan;
pub(super) use planned::skip_warning;
