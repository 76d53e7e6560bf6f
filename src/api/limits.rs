//! Bounds on input, each above what a real API server accepts or sends.

/// A request body: the API server's own limit.
pub(crate) const REQUEST_BODY: usize = 3 << 20;

/// One object, list item or watch event from a member. etcd holds 1.5 MiB by default, and JSON
/// is larger than the protobuf that it stores.
pub(crate) const OBJECT: usize = 16 << 20;

/// A reply from a member that is read whole, such as an OpenAPI document, after inflating.
pub(crate) const DOCUMENT: usize = 128 << 20;

/// Nesting of YAML. JSON stops at the same depth, which is `serde_json`'s own limit.
pub(crate) const DEPTH: usize = 128;

/// Nodes of one YAML document.
pub(crate) const YAML_NODES: usize = 4_000_000;

/// The text of all scalars of one YAML document, with its aliases expanded.
pub(crate) const YAML_TEXT: usize = 64 << 20;

/// Nodes under the anchors of one YAML document. A node counts once for each anchor above it.
pub(crate) const YAML_ANCHORED_NODES: usize = 1_000_000;

/// Nodes that YAML aliases may expand to in one document.
pub(crate) const YAML_ALIAS_NODES: usize = 200_000;

/// The paths of all of a body's values together, in bytes. Comparing and pruning name each field
/// by its whole path, so a small body with a huge key above many fields would take gigabytes.
pub(crate) const PATHS: usize = 256 << 20;
