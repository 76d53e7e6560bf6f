//! The manager on whose behalf a configuration is applied.

use crate::api::{ApiError, Request};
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
}
