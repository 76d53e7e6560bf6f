//! The path of a field in an object, and the one walker that follows it.
//!
//! A path has two spellings. API servers write `spec.rules[0].host`, which is what
//! [`FieldPath::parse`] reads and `Display` prints. People write `.spec.rules[*].host` in rule and
//! config files: see [`FieldPath::parse_json_path`].

mod json_path;
mod step;
mod walk;

pub(super) use step::Trail;
pub(crate) use step::{FieldPath, Step, steps};
pub(crate) use walk::{Mismatch, get, remove, try_visit, visit};
