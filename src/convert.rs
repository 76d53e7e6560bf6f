//! Converts objects between the versions of one kind, without any I/O.
//!
//! A [`Family`] is all group-versions of one kind, and the [`Registry`] holds the families.
//! Conversion gives the answer of a real API server that serves both versions, including the
//! annotations in which that server carries what a version has no field for. Fields that no
//! conversion mentions pass through in their place, so a newer Kubernetes needs no new code.
//!
//! A write goes through four steps: the client's version's defaults, its validation, conversion,
//! and accommodation to the member. A read needs only the conversion.

mod builtin;
mod edit;
mod families;
mod family;
mod finding;
mod goal;
mod loss;
mod manifest;
mod overlay;
mod part;
mod registry;
mod respell;
mod rewrite;
mod roles;
#[cfg(test)]
pub(crate) mod tests;
mod version;

pub(crate) use builtin::relabelled;
pub(crate) use family::{ConvertError, Destination, Family, Form, Object, Shortcut};
pub(crate) use finding::{FieldError, Note};
pub(crate) use goal::Goal;
pub(crate) use loss::{lost_paths, without_field};
pub(crate) use manifest::convert_manifest;
pub(crate) use overlay::rewrite_patch;
pub(crate) use part::Part;
pub(crate) use registry::{Registry, SideBySide};
pub(crate) use respell::respell;
pub(crate) use rewrite::rewrite;
pub(crate) use version::Version;
