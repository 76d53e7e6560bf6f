//! A member's credential as it is at the moment.

use std::sync::Arc;
use std::time::SystemTime;

use http::HeaderValue;
use rustls::sign::CertifiedKey;

use super::fields::EndpointError;

#[derive(Clone, Debug, Default)]
pub(super) struct Credential {
    pub(super) authorization: Option<HeaderValue>,
    pub(super) certificate: Option<Arc<CertifiedKey>>,
    /// When to get another without being told to by a 401.
    pub(super) renew_at: Option<SystemTime>,
}

impl Credential {
    pub(super) fn same_certificate(&self, other: &Self) -> bool {
        self.certificate.as_ref().map(|key| &key.cert)
            == other.certificate.as_ref().map(|key| &key.cert)
    }

    pub(super) fn same(&self, other: &Self) -> bool {
        self.authorization == other.authorization && self.same_certificate(other)
    }
}

pub(super) fn bearer(field: &'static str, token: &str) -> Result<HeaderValue, EndpointError> {
    match token.trim() {
        "" => Err(EndpointError::new(field, "the token is empty")),
        token => sensitive(field, &format!("Bearer {token}")),
    }
}

pub(super) fn sensitive(field: &'static str, value: &str) -> Result<HeaderValue, EndpointError> {
    let mut header = HeaderValue::from_str(value)
        .map_err(|_| EndpointError::new(field, "it holds a line break or control character"))?;
    header.set_sensitive(true);
    Ok(header)
}
