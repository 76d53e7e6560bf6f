//! The flags of the command line, which win over the config file.

use std::path::PathBuf;

use super::policy::PolicyChoices;

/// What the command line said.
#[derive(Clone, Debug, Default)]
pub(crate) struct Flags {
    pub(crate) config: Option<PathBuf>,
    pub(crate) kubeconfig: Option<PathBuf>,
    pub(crate) contexts: Vec<String>,
    pub(crate) rules: Vec<PathBuf>,
    pub(crate) listen: Option<String>,
    pub(crate) state_dir: Option<PathBuf>,
    pub(crate) write_kubeconfig: Option<PathBuf>,
    /// Whether the context is a running proxy's. Otherwise the file that a proxy wrote is left out of `$KUBECONFIG`.
    pub(crate) reaches_proxy: bool,
    pub(crate) policy: PolicyChoices,
}
