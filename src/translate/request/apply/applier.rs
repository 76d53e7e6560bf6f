//! The manager on whose behalf a configuration is applied.

use crate::api::{ApiError, Request};
use crate::translate::converter::Converter;
use crate::translate::request::validation::invalid_option;
use crate::translate::retained::record;

pub(super) struct Applier<'a> {
    pub(super) manager: &'a str,
    pub(super) subresource: Option<&'a str>,
    /// The annotation of this manager's record.
    pub(super) key: String,
}

impl<'a> Applier<'a> {
    pub(super) fn of(request: &'a Request) -> Result<Self, ApiError> {
        let manager = request.query.get("fieldManager").ok_or_else(|| {
            let message = "Required value: is required for apply patch";
            invalid_option("fieldManager", "FieldValueRequired", message)
        })?;
        let subresource = request.target.subresource.as_deref();
        Ok(Self {
            manager,
            subresource,
            key: record::key_of(manager, subresource),
        })
    }

    /// The version in which the entries of this manager's objects must be shown, whichever the reader speaks.
    ///
    /// Argo CD watches the preferred version and converts each object to that of its manifest. It
    /// then fails on an entry in any other version, since it cannot convert those.
    pub(super) fn pinned_version(&self, converter: &Converter) -> Option<String> {
        let version = converter
            .family
            .as_ref()?
            .version(&converter.client.api_version)?;
        let is_pinned = self.manager == "argocd-controller" && version.removed.is_some();
        is_pinned.then(|| version.api_version.clone())
    }
}
