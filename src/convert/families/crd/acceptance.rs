//! What each version of CustomResourceDefinition refuses, and the nearest form that it accepts.
//!
//! v1 is strict only about what is new: a definition that was created as v1beta1, before its
//! cluster was upgraded, can be updated as it is.

use serde_json::Value;

use super::spec::{PRESERVE_UNKNOWN, SHARED, definition};
use super::{schema, structural};
use crate::convert::builtin::{Accommodated, release};
use crate::convert::{Destination, FieldError, Note, Object, edit};

const APPROVAL: &str = "api-approved.kubernetes.io";
const SCHEMA: &str = "schema.openAPIV3Schema";

fn preserves_unknown_fields(crd: &Object) -> bool {
    edit::get(crd, "spec").is_some_and(|spec| spec[PRESERVE_UNKNOWN] == true)
}

/// Groups that belong to Kubernetes need a statement that the project approved the API, or not.
fn lacks_approval(crd: &Object) -> bool {
    let group = format!(".{}", edit::text(crd, "spec.group"));
    let is_protected = group.ends_with(".k8s.io") || group.ends_with(".kubernetes.io");
    is_protected && edit::annotation(crd, APPROVAL).is_none()
}

fn schemas(crd: &Object) -> Vec<Option<&Value>> {
    edit::items(crd, "spec.versions")
        .map(|(_, version)| edit::get(version, SCHEMA))
        .collect()
}

/// A member of 1.15 checks by itself that the schemas of a pruning definition are structural.
pub(super) fn validate_v1(crd: &Object, current: Option<&Object>) -> Vec<FieldError> {
    let mut errors = Vec::new();
    for path in ["spec.scope", "spec.versions"] {
        if edit::is_unset(edit::get(crd, path)) {
            errors.push(FieldError::required(path, ""));
        }
    }
    if current.is_none_or(|current| !schemas(current).contains(&None)) {
        for (index, _) in schemas(crd)
            .iter()
            .enumerate()
            .filter(|(_, schema)| schema.is_none())
        {
            errors.push(FieldError::required(
                &format!("spec.versions[{index}].{SCHEMA}"),
                "schemas are required",
            ));
        }
    }
    if preserves_unknown_fields(crd) && !current.is_some_and(preserves_unknown_fields) {
        let detail = format!(
            "cannot set to true, set {} to true in spec.versions[*].schema instead",
            schema::KEEP_UNKNOWN
        );
        errors.push(FieldError::invalid(
            "spec.preserveUnknownFields",
            true,
            &detail,
        ));
    }
    let review_versions = "spec.conversion.webhook.conversionReviewVersions";
    if edit::text(crd, "spec.conversion.strategy") == "Webhook"
        && edit::is_unset(edit::get(crd, review_versions))
    {
        errors.push(FieldError::required(review_versions, ""));
    }
    if lacks_approval(crd) && !current.is_some_and(lacks_approval) {
        let detail = format!("protected groups must have approval annotation {APPROVAL:?}");
        errors.push(FieldError::required(
            &format!("metadata.annotations[{APPROVAL}]"),
            &detail,
        ));
    }
    errors
}

/// Conversion would settle these contradictions one way or the other, unseen.
pub(super) fn validate_beta(crd: &Object, _: Option<&Object>) -> Vec<FieldError> {
    let mut errors = Vec::new();
    let named = edit::text(crd, "spec.version");
    if edit::items(crd, "spec.versions")
        .next()
        .is_some_and(|(_, first)| edit::text(first, "name") != named)
    {
        errors.push(FieldError::invalid(
            "spec.version",
            Value::from(named),
            "must match the first version in spec.versions",
        ));
    }
    for (shared, own) in SHARED {
        let at = format!("spec.{shared}");
        let mut versions = edit::items(crd, "spec.versions");
        if !edit::is_unset(edit::get(crd, &at))
            && versions.any(|(_, version)| !edit::is_unset(version.get(own)))
        {
            let detail = format!("top-level and per-version {own} are mutually exclusive");
            errors.push(FieldError::forbidden(&at, &detail));
        }
    }
    if preserves_unknown_fields(crd) && edit::text(crd, "spec.conversion.strategy") == "Webhook" {
        let detail = "must be None if spec.preserveUnknownFields is true";
        errors.push(FieldError::invalid(
            "spec.conversion.strategy",
            Value::from("Webhook"),
            detail,
        ));
    }
    errors
}

pub(super) fn accommodate_v1(crd: &mut Object, destination: &Destination<'_>) -> Accommodated {
    let current = destination.current.and_then(Value::as_object);
    let mut notes = Vec::new();
    if definition(crd).is_some() && lacks_approval(crd) && !current.is_some_and(lacks_approval) {
        edit::set_annotation(
            crd,
            APPROVAL,
            "unapproved, written as apiextensions.k8s.io/v1beta1",
        );
        let message = "is added as \"unapproved\", since a group of Kubernetes' own needs it";
        notes.push(Note::new(
            &format!("metadata.annotations[{APPROVAL}]"),
            message,
        ));
    }
    if current.is_none_or(|current| schemas(current) != schemas(crd)) {
        edit::each_item(crd, "spec.versions", |index, version| {
            if edit::existing(version, SCHEMA).is_some_and(schema::drop_optional_list_keys) {
                let message = "has a list whose x-kubernetes-list-map-keys are neither required nor \
                    defaulted, so it is written as a plain list, which server-side apply replaces whole";
                notes.push(Note::new(
                    &format!("spec.versions[{index}].{SCHEMA}"),
                    message,
                ));
            }
        });
    }
    // A pruning definition has structural schemas in v1beta1 too, but only where it is served.
    if !preserves_unknown_fields(crd) {
        edit::each_item(crd, "spec.versions", |index, version| {
            if version.get("served") != Some(&Value::Bool(true))
                && edit::get(version, SCHEMA).is_none()
                && let Some(root) = edit::ensure(version, SCHEMA)
            {
                structural::make_structural(root);
                schema::keep_unknown_fields(root);
                let message =
                    "is added in a form that accepts anything, since every version needs one";
                notes.push(Note::new(
                    &format!("spec.versions[{index}].{SCHEMA}"),
                    message,
                ));
            }
        });
        return Ok(notes);
    }
    let stored_preserving = current.filter(|current| preserves_unknown_fields(current));
    if stored_preserving.is_some_and(|current| schemas(current) == schemas(crd)) {
        return Ok(notes);
    }
    edit::each_item(crd, "spec.versions", |index, version| {
        let written = edit::get(version, SCHEMA).cloned();
        let Some(root) = edit::ensure(version, SCHEMA) else {
            return;
        };
        structural::make_structural(root);
        if written.is_some_and(|written| written.as_object() != Some(root)) {
            let message = "is not structural, so it is written in a structural form that may accept more objects";
            notes.push(Note::new(
                &format!("spec.versions[{index}].{SCHEMA}"),
                message,
            ));
        }
        if stored_preserving.is_none() {
            schema::keep_unknown_fields(root);
            structural::reduce_metadata(root);
        }
    });
    if stored_preserving.is_none() {
        edit::each(crd, "spec", &mut |spec| {
            drop(spec.shift_remove(PRESERVE_UNKNOWN))
        });
        let message = format!(
            "is written as {} in each schema, which keeps the same fields",
            schema::KEEP_UNKNOWN
        );
        notes.push(Note::new("spec.preserveUnknownFields", message));
    }
    Ok(notes)
}

/// v1beta1 refuses a new `default`. On 1.15, which alone lacks v1, nothing would apply it anyway.
pub(super) fn accommodate_beta(crd: &mut Object, destination: &Destination<'_>) -> Accommodated {
    let mut notes = Vec::new();
    let mut strip = |at: String, root: Option<&mut Object>| {
        if root.is_some_and(schema::remove_defaults) {
            let message = "is written without its defaults, which need apiextensions.k8s.io/v1";
            notes.push(Note::new(&at, message));
        }
    };
    if destination.current.is_none() || destination.release < release(16) {
        let shared = "spec.validation.openAPIV3Schema";
        strip(shared.to_owned(), edit::existing(crd, shared));
        edit::each_item(crd, "spec.versions", |index, version| {
            strip(
                format!("spec.versions[{index}].{SCHEMA}"),
                edit::existing(version, SCHEMA),
            );
        });
    }
    Ok(notes)
}
