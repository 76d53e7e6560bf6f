//! The `authentication` and `tls` keys. With any way of authenticating, the proxy is shared: it
//! has no token of its own, and acts on members only as the caller.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::error::ConfigError;
use super::member::MemberConfig;
use super::origin::Origin;

/// How callers prove who they are. They are tried in the order of these keys.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Authentication {
    /// The CAs of client certificates, whose CN is the user and whose O are the groups.
    #[serde(rename = "clientCAFile")]
    pub(crate) client_ca_file: Option<PathBuf>,
    /// Static tokens, a line each: token,user,uid,"group1,group2".
    pub(crate) token_file: Option<PathBuf>,
    pub(crate) oidc: Vec<Oidc>,
    pub(crate) token_review: Option<TokenReview>,
    /// Send any other token on to the one member, which then sees the caller and not kubemeld.
    pub(crate) pass_through: bool,
}

/// An OpenID Connect issuer. The keys mean what kube-apiserver's --oidc-* flags do.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Oidc {
    /// The https URL that tokens have as `iss`.
    pub(crate) issuer: String,
    /// A token's `aud` must hold one of these.
    pub(crate) audiences: Vec<String>,
    /// The issuer's CA. The default is the system's.
    pub(crate) ca_file: Option<PathBuf>,
    /// The default is `sub`.
    pub(crate) username_claim: Option<String>,
    /// The default is the issuer and `#`, or nothing for the claim `email`. `-` is no prefix.
    pub(crate) username_prefix: Option<String>,
    pub(crate) groups_claim: Option<String>,
    pub(crate) groups_prefix: Option<String>,
    /// Claims that a token must have, with these values.
    #[serde(default)]
    pub(crate) required_claims: BTreeMap<String, String>,
}

/// Ask a member whose token this is.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct TokenReview {
    pub(crate) member: String,
    /// Accept only tokens for one of these. The default is the member's own audience.
    #[serde(default)]
    pub(crate) audiences: Vec<String>,
    /// Members that take its service accounts for their namesakes. All others see
    /// kubemeld:MEMBER:system:serviceaccount:NAMESPACE:NAME.
    #[serde(default)]
    pub(crate) trusted_by: Vec<String>,
}

/// The serving certificate, in place of one from kubemeld's own CA.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Tls {
    pub(crate) cert_file: PathBuf,
    pub(crate) key_file: PathBuf,
    /// The CA to put in kubeconfigs. Without it, clients trust their system's.
    pub(crate) ca_file: Option<PathBuf>,
}

impl Authentication {
    /// Checks the keys, and anchors their paths at the config file.
    pub(super) fn resolve(
        &self,
        origin: &Origin,
        members: &[MemberConfig],
        has_member_secrets: bool,
        problems: &mut ConfigError,
    ) -> Self {
        let mut refuse = |key: &str, problem: &str| {
            problems.add(format!(
                "{}: {problem}",
                origin.key(&format!("authentication{key}"))
            ))
        };
        if *self == Self::default() {
            refuse(
                "",
                "it names no way to authenticate; add one, or remove the key",
            );
        }
        for (index, oidc) in self.oidc.iter().enumerate() {
            if !oidc.issuer.starts_with("https://") || oidc.issuer.contains(['?', '#']) {
                refuse(
                    &format!(".oidc[{index}].issuer"),
                    "it must be an https URL without a query",
                );
            } else if self.oidc[..index]
                .iter()
                .any(|earlier| earlier.issuer == oidc.issuer)
            {
                refuse(&format!(".oidc[{index}].issuer"), "it is listed twice");
            }
            if oidc.audiences.is_empty() {
                refuse(
                    &format!(".oidc[{index}].audiences"),
                    "it needs at least one",
                );
            }
        }
        let is_member =
            |name: &str| members.is_empty() || members.iter().any(|member| member.name == name);
        if self
            .token_review
            .as_ref()
            .is_some_and(|review| !is_member(&review.member))
        {
            refuse(".tokenReview.member", "it must be one of members");
        }
        if self.pass_through && (members.len() > 1 || has_member_secrets) {
            refuse(
                ".passThrough",
                "it needs exactly one member, or one cluster's tokens would be shown to another",
            );
        }
        let mut resolved = self.clone();
        let issuers = resolved.oidc.iter_mut().map(|oidc| &mut oidc.ca_file);
        for path in issuers
            .chain([&mut resolved.client_ca_file, &mut resolved.token_file])
            .flatten()
        {
            *path = origin.resolve(path);
        }
        resolved
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.client_ca_file, &self.token_file]
            .into_iter()
            .flatten()
    }
}
