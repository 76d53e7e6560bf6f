//! Delete and delete-collection in a translated version.
//!
//! Clients label `DeleteOptions` with the resource's own apiVersion, which the member may not know.
//! And the beta workload versions orphan their dependents unless told otherwise, where later ones
//! have them collected.

use super::translated::TranslatedRequest;
use crate::api::media::Format;
use crate::api::{ApiError, Request, object};
use crate::translate::converter::Converter;

const POLICY_KEYS: [&str; 2] = ["propagationPolicy", "orphanDependents"];

pub(crate) fn for_member(translated: &TranslatedRequest) -> Result<Request, ApiError> {
    let converter = &translated.routing.converter;
    let (mut request, policy) = (translated.for_member()?, differing_policy(converter));
    // A member reads the options from the body if there is one, and else from the query.
    if request.body.is_empty() {
        let is_stated = POLICY_KEYS
            .iter()
            .any(|key| request.query.get(key).is_some());
        if let Some(policy) = policy.filter(|_| !is_stated) {
            request.query.set("propagationPolicy", policy);
        }
        return Ok(request);
    }
    let mut options = translated.body()?;
    if options["apiVersion"] == converter.client.api_version.as_str() {
        object::set(
            &mut options,
            &["apiVersion"],
            converter.member.api_version.as_str(),
        );
    }
    if let Some(policy) = policy.filter(|_| POLICY_KEYS.iter().all(|key| options[key].is_null())) {
        object::set(&mut options, &["propagationPolicy"], policy);
    }
    Ok(request.with_body(Format::Json, &options))
}

/// The default of the client's version, if the member's has another.
fn differing_policy(converter: &Converter) -> Option<&'static str> {
    let family = converter.family.as_ref()?;
    let orphans = family.orphans_by_default(&converter.client.api_version);
    let differs = orphans != family.orphans_by_default(&converter.member.api_version);
    differs.then_some(if orphans { "Orphan" } else { "Background" })
}
