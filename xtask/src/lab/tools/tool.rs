//! The programs that the lab knows, each pinned to one version.

use crate::lab::Release;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Etcd,
    ApiServer(Release),
    ControllerManager(Release),
    Kubectl(Release),
    Helm3,
    Helm4,
    ArgoCd,
    Redis,
    OpenTofu,
    /// OpenTofu's provider. It is found under [`Tool::prefix`], in `plugins`.
    KubernetesProvider,
}

impl Tool {
    pub(super) fn program(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer(_) => "kube-apiserver",
            Self::ControllerManager(_) => "kube-controller-manager",
            Self::Kubectl(_) => "kubectl",
            Self::Helm3 | Self::Helm4 => "helm",
            Self::ArgoCd => "argocd",
            Self::Redis => "redis-server",
            Self::OpenTofu => "tofu",
            Self::KubernetesProvider => "terraform-provider-kubernetes",
        }
    }

    pub fn version(self) -> String {
        match self {
            Self::Etcd => "3.4.16".to_owned(),
            Self::ApiServer(release)
            | Self::ControllerManager(release)
            | Self::Kubectl(release) => release.version(),
            Self::Helm3 => "3.19.0".to_owned(),
            Self::Helm4 => "4.2.0".to_owned(),
            Self::ArgoCd => "3.1.9".to_owned(),
            Self::Redis => "8.8.0".to_owned(),
            Self::OpenTofu => "1.11.5".to_owned(),
            Self::KubernetesProvider => "3.0.1".to_owned(),
        }
    }
}
