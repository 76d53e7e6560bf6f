//! Reads single fields of a kubeconfig: text, files and PEM.
//!
//! Errors name the field and never quote a value that could be a credential.

use std::fmt::Display;
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::kubeconfig::Cluster;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{field}: {problem}")]
pub(crate) struct EndpointError {
    field: &'static str,
    problem: String,
}

impl EndpointError {
    pub(crate) fn new(field: &'static str, problem: impl Display) -> Self {
        Self {
            field,
            problem: problem.to_string(),
        }
    }
}

pub(super) fn authority_of(cluster: &Cluster) -> Result<Option<Pem>, EndpointError> {
    Pem::new(
        (
            "certificate-authority-data",
            given(&cluster.certificate_authority_data),
        ),
        (
            "certificate-authority",
            given(&cluster.certificate_authority),
        ),
    )
}

/// Tools write `""` for a field that is not set.
pub(super) fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

/// PEM from a `-data` field or a file. A file is read again on each use, since it may rotate.
pub(super) struct Pem {
    pub(super) field: &'static str,
    source: PemSource,
}

enum PemSource {
    Inline(Vec<u8>),
    File(PathBuf),
}

impl Pem {
    /// Each argument is a field's name and value. Inline data wins.
    pub(super) fn new(
        data: (&'static str, Option<&str>),
        file: (&'static str, Option<&str>),
    ) -> Result<Option<Self>, EndpointError> {
        let (field, source) = match (data, file) {
            ((field, Some(encoded)), _) if !encoded.is_empty() => {
                let unwrapped: String = encoded.split_whitespace().collect();
                let decoded = BASE64_STANDARD
                    .decode(unwrapped)
                    .map_err(|_| EndpointError::new(field, "it is not valid base64"))?;
                (field, PemSource::Inline(decoded))
            }
            (_, (field, Some(path))) => (field, PemSource::File(path.into())),
            _ => return Ok(None),
        };
        Ok(Some(Self { field, source }))
    }

    pub(super) fn read(&self) -> Result<Vec<u8>, EndpointError> {
        match &self.source {
            PemSource::Inline(bytes) => Ok(bytes.clone()),
            PemSource::File(path) => read_text(self.field, path).map(String::into_bytes),
        }
    }
}

pub(super) fn read_text(
    field: &'static str,
    path: &std::path::Path,
) -> Result<String, EndpointError> {
    let unreadable =
        |error: &dyn Display| EndpointError::new(field, format!("cannot read {path:?}: {error}"));
    let bytes = std::fs::read(path).map_err(|error| unreadable(&error))?;
    let text = crate::api::yaml::decode(&bytes).map_err(|error| unreadable(&error))?;
    Ok(text.into_owned())
}
