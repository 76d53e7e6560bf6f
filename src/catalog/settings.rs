//! What the config can change about a scope's catalog.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Settings {
    pub(crate) advertise: Advertise,
    /// The `gitVersion` that `/version` reports, such as `v1.30.0`, in place of the newest member's.
    pub(crate) version: Option<String>,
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
