//! Client certificates: the CN is the user, and each O a group.
//!
//! As in kube-apiserver, the handshake only proves that the client holds the key. The chain is
//! judged per request, so a bad one gets a `Status`, and an expiry or a new CA reaches connections
//! that are already open.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustls::RootCertStore;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use x509_parser::x509::AttributeTypeAndValue;

use super::digest::Digest;
use super::principal::{Principal, unauthorized};
use super::recent::Recent;
use crate::api::{ApiError, User};
use crate::config::read_small;
use crate::member::{PROVIDER, certificates};
use crate::server::error::ServerError;

/// The chain that a connection's client sent.
#[derive(Debug)]
pub(in crate::server) struct Presented {
    leaf: CertificateDer<'static>,
    intermediates: Vec<CertificateDer<'static>>,
    digest: Digest,
}

impl Presented {
    pub(in crate::server) fn new(chain: &[CertificateDer<'static>]) -> Option<Self> {
        let (leaf, intermediates) = chain.split_first()?;
        Some(Self {
            digest: Digest::of(leaf),
            leaf: leaf.clone(),
            intermediates: intermediates.to_vec(),
        })
    }
}

pub(super) struct Authorities {
    verifier: Arc<dyn ClientCertVerifier>,
    verified: Recent<Digest, Principal>,
}

impl Authorities {
    pub(super) fn read(path: &Path) -> Result<Self, ServerError> {
        let verifier = read_small(path).and_then(|pem| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates(&pem)?);
            let builder =
                WebPkiClientVerifier::builder_with_provider(roots.into(), PROVIDER.clone());
            builder.build().map_err(|error| error.to_string())
        });
        Ok(Self {
            verifier: verifier.map_err(|problem| {
                ServerError::file("authentication.clientCAFile", path, problem)
            })?,
            verified: Recent::new(Duration::from_secs(1)),
        })
    }

    pub(super) fn identify(&self, presented: &Presented) -> Result<Principal, ApiError> {
        if let Some(principal) = self.verified.get(&presented.digest) {
            return Ok(principal);
        }
        self.verifier
            .verify_client_cert(&presented.leaf, &presented.intermediates, UnixTime::now())
            .map_err(unauthorized)?;
        let user = subject(&presented.leaf)
            .ok_or_else(|| unauthorized("the client certificate has no common name"))?;
        Ok(self
            .verified
            .remember(presented.digest, Principal::of(user)))
    }
}

fn subject(leaf: &CertificateDer<'_>) -> Option<User> {
    let (_, parsed) = x509_parser::parse_x509_certificate(leaf).ok()?;
    let text = |attribute: &AttributeTypeAndValue<'_>| attribute.as_str().ok().map(str::to_owned);
    let name = parsed
        .subject()
        .iter_common_name()
        .last()
        .and_then(text)
        .filter(|name| !name.is_empty())?;
    let groups = parsed
        .subject()
        .iter_organization()
        .filter_map(text)
        .collect();
    Some(User {
        name,
        groups,
        ..User::default()
    })
}
