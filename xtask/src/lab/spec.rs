//! What a member should be.

use super::Release;

/// Without more, a member serves its release's default API versions and runs no controllers.
#[derive(Clone, Debug)]
pub struct Spec {
    pub(super) name: String,
    pub(super) release: Release,
    pub(super) controllers: bool,
    pub(super) flags: Vec<String>,
    pub(super) first_revision: Option<u64>,
}

impl Spec {
    /// A member named after its release: `v1-17`.
    pub fn new(release: Release) -> Self {
        Self {
            name: format!("v1-{}", release.minor()),
            release,
            controllers: false,
            flags: Vec::new(),
            first_revision: None,
        }
    }

    pub fn named(mut self, name: &str) -> Self {
        self.name = name.to_owned();
        self
    }

    /// Runs kube-controller-manager too.
    pub fn with_controllers(mut self) -> Self {
        self.controllers = true;
        self
    }

    /// Serves the alpha and beta versions that the release has but leaves off.
    pub fn with_all_apis(self) -> Self {
        self.with_flag("--runtime-config=api/all=true")
    }

    /// Adds a flag of kube-apiserver, after the lab's own.
    pub fn with_flag(mut self, flag: &str) -> Self {
        self.flags.push(flag.to_owned());
        self
    }

    /// Sets where resourceVersions start. Otherwise members are ten million or more apart.
    pub fn with_first_revision(mut self, revision: u64) -> Self {
        self.first_revision = Some(revision);
        self
    }
}
