//! What a scope and its config can change about its catalog.

use crate::member::served::Resource;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Settings {
    pub(crate) advertise: Advertise,
    /// The `gitVersion` that `/version` reports, such as `v1.30.0`, in place of the newest member's.
    pub(crate) version: Option<String>,
    /// A resource that the scope serves by itself, whatever its members have.
    pub(crate) own: Option<Resource>,
}

/// Which versions discovery and OpenAPI list. The others are served all the same.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    serde::Deserialize,
    schemars::JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Advertise {
    /// Every version that a member serves or that can be translated.
    #[default]
    All,
    /// Of the built-in versions, only those that the newest member serves. This is for charts that
    /// render an old kind whenever they see its version.
    Newest,
}
