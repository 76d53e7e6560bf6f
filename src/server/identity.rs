//! Who is calling. Nobody anonymous is served.
//!
//! Alone on a laptop the one caller is the owner, known by the token of the written kubeconfig, who
//! acts with their own credential on each member. Shared, a caller is always impersonated or brings
//! their own token, so the proxy's credential alone never acts for anyone.

mod access;
mod certificate;
mod digest;
mod impersonation;
mod oidc;
mod principal;
mod recent;
mod review;
mod token_file;

use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use http::HeaderValue;

use super::error::ServerError;
use super::roster::Roster;
use crate::api::ApiError;
use crate::config::{Authentication, Config};
pub(super) use access::Access;
pub(crate) use access::ask;
use certificate::Authorities;
pub(super) use certificate::Presented;
pub(super) use impersonation::{acting_as, requested_user};
use oidc::Issuer;
pub(crate) use oidc::check_issuer;
pub(super) use principal::Principal;
use principal::unauthorized;
use review::Reviewer;
use token_file::TokenFile;

pub(super) enum Authenticator {
    Owner { token: String, principal: Principal },
    Shared(Box<Methods>),
}

pub(super) struct Methods {
    authorities: Option<Authorities>,
    token_file: Option<TokenFile>,
    issuers: Vec<Issuer>,
    reviewers: Vec<Reviewer>,
}

impl Authenticator {
    pub(super) fn new(
        config: &Config,
        roster: &Roster,
        owner_token: &str,
    ) -> Result<Self, ServerError> {
        let Some(keys) = &config.authentication else {
            let principal = Principal {
                name: "owner".into(),
                caller: Arc::default(),
            };
            return Ok(Self::Owner {
                token: owner_token.to_owned(),
                principal,
            });
        };
        let Authentication {
            client_ca_file,
            token_file,
            oidc,
            ..
        } = keys;
        Ok(Self::Shared(Box::new(Methods {
            authorities: client_ca_file
                .as_deref()
                .map(Authorities::read)
                .transpose()?,
            token_file: token_file.as_deref().map(TokenFile::read).transpose()?,
            issuers: oidc.iter().cloned().map(Issuer::new).collect(),
            reviewers: Reviewer::all(keys, roster, config.limits.recheck()),
        })))
    }

    /// Starts each OIDC issuer with the keys that `previous` had fetched from it.
    pub(super) fn take_keys_of(&self, previous: &Self) {
        if let (Self::Shared(new), Self::Shared(old)) = (self, previous) {
            for issuer in &new.issuers {
                issuer.take_keys_of(&old.issuers);
            }
        }
    }

    pub(super) async fn authenticate(
        &self,
        authorization: Option<&HeaderValue>,
        certificate: Option<&Presented>,
    ) -> Result<Principal, ApiError> {
        let token = authorization.and_then(bearer);
        match self {
            Self::Owner {
                token: known,
                principal,
            } => match token {
                Some(token)
                    if verify_slices_are_equal(token.as_bytes(), known.as_bytes()).is_ok() =>
                {
                    Ok(principal.clone())
                }
                _ => Err(unauthorized(
                    "use the kubeconfig that kubemeld wrote at its start",
                )),
            },
            Self::Shared(methods) => {
                let by_certificate = methods.authorities.as_ref().zip(certificate);
                let principal = match (
                    by_certificate.map(|(authorities, presented)| authorities.identify(presented)),
                    token,
                ) {
                    (Some(Ok(principal)), _) => Ok(principal),
                    // Boxed, so that other requests do not carry the state of fetching keys.
                    (_, Some(token)) => Box::pin(methods.identify(token)).await,
                    (Some(refusal), None) => refusal,
                    (None, None) => Err(unauthorized(
                        "the request has no bearer token or client certificate",
                    )),
                }?;
                if let Some(user) = &principal.caller.user {
                    user.check_fits_headers().map_err(unauthorized)?;
                }
                Ok(principal)
            }
        }
    }
}

impl Methods {
    async fn identify(&self, token: &str) -> Result<Principal, ApiError> {
        if let Some(principal) = self
            .token_file
            .as_ref()
            .and_then(|file| file.identify(token))
        {
            return Ok(principal);
        }
        // A token that claims an issuer is that issuer's to judge, and is shown to no member.
        let claimed = oidc::unverified_claim(token, "iss");
        if let Some(issuer) = self
            .issuers
            .iter()
            .find(|issuer| Some(issuer.url()) == claimed.as_deref())
        {
            return issuer.identify(token).await.map(Principal::of);
        }
        for reviewer in &self.reviewers {
            if let Some(principal) = reviewer.identify(token).await? {
                return Ok(principal);
            }
        }
        Err(unauthorized(
            "the token is not known here, or is from another issuer",
        ))
    }
}

fn bearer(authorization: &HeaderValue) -> Option<&str> {
    let (scheme, token) = authorization.to_str().ok()?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
