//! Works out what a write will do on each member. There is a module for each verb.

mod adoption;
pub(super) mod apply;
pub(super) mod collection;
pub(super) mod create;
pub(super) mod delete;
mod helm;
mod local_kinds;
mod planned;
pub(in crate::fleet) mod rebind;
pub(in crate::fleet) mod repair;
mod targets;
pub(super) mod update;

pub(in crate::fleet) use planned::Plan;
pub(super) use planned::skip_warning;
