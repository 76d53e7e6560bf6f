//! What the built-in kinds look like, in every beta and stable version.
//!
//! A member describes only the versions that it serves, and never says how they are encoded as
//! protobuf. So `cargo xtask facts` measures real API servers and writes `schema/facts.txt`, which
//! is embedded here. [`of`] gives a [`Shape`], a cursor into those facts; [`Shape::from_crd`] gives
//! one for a custom resource. Nothing in this layer does I/O of its own.
//!
//! The facts end at the newest release that was measured. Whatever they do not know, a kind or a
//! field, is left for the member to judge.

mod crd;
mod facts;
mod fields;
pub(crate) mod openapi;
pub(crate) mod path;
pub(crate) mod protobuf;
pub(crate) mod quantity;
mod release;
mod scalar;
mod shape;
mod table;
pub(crate) mod wire;

pub(crate) use fields::{Dropped, duplicate_fields};
pub(crate) use path::{FieldPath, Step};
pub(crate) use release::Release;
pub(crate) use scalar::Scalar;
pub(crate) use shape::{Form, ListType, Shape};

/// The shape of a built-in kind, with the fields of every measured release.
///
/// Clients send the `meta.k8s.io` kinds (`DeleteOptions`, `Status`) under the apiVersion of
/// whichever resource they address, so those are found under any.
pub(crate) fn of(api_version: &str, kind: &str) -> Option<Shape> {
    let facts = facts::builtin();
    let root = facts.kind(api_version, kind).or_else(|| {
        let shared = kind.ends_with("Options") || kind == "Status";
        facts.kind("meta.k8s.io/v1", kind).filter(|_| shared)
    })?;
    Some(Shape::builtin(root))
}

/// The newest release that the facts describe. A newer member may know more fields.
pub(crate) fn newest_release() -> Release {
    facts::builtin().newest
}

/// Every `(apiVersion, kind)` that [`of`] knows, in order.
#[cfg(test)]
pub(crate) fn kinds() -> impl Iterator<Item = (&'static str, &'static str)> {
    facts::builtin().kinds()
}

#[cfg(test)]
mod tests;
