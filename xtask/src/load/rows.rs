//! The rows of the table: each sets up its work, runs it and reports.

pub(super) mod catalog;
pub(super) mod distant;
pub(super) mod lists;
pub(super) mod members;
pub(super) mod passing;
pub(super) mod translation;
pub(super) mod watching;
pub(super) mod writing;
