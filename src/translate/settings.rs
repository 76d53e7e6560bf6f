//! What an operator can choose about translation.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Settings {
    pub(crate) on_loss: OnLoss,
}

/// What to do with a write that has fields which a member cannot hold.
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
pub(crate) enum OnLoss {
    /// Keep them in an annotation, restore them on reading, and warn that they have no effect.
    #[default]
    Retain,
    /// Refuse the write.
    Refuse,
}
