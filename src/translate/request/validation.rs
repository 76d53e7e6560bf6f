//! `fieldValidation`, in the client's terms and on members too old to know it.
//!
//! A field that the client's version lacks is still accepted if the member's version has it in the
//! same place, so that a current pod template works inside an old workload version.

use serde_json::Value;

use crate::api::{ApiError, Cause, Query};
use crate::convert;
use crate::schema::{FieldPath, Release};
use crate::translate::change;
use crate::translate::converter::Converter;
use crate::translate::retained::types::mistyped;

const VALIDATED_SINCE: Release = Release::new(1, 25);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Directive {
    Ignore,
    Warn,
    Strict,
}

impl Directive {
    pub(crate) fn of(query: &Query) -> Result<Self, ApiError> {
        match query.get("fieldValidation") {
            Some("Ignore") => Ok(Self::Ignore),
            None | Some("Warn") => Ok(Self::Warn),
            Some("Strict") => Ok(Self::Strict),
            Some(other) => Err(invalid_option(
                "fieldValidation",
                "FieldValueNotSupported",
                &format!(
                    r#"Unsupported value: {other:?}: supported values: "", "Ignore", "Strict", "Warn""#
                ),
            )),
        }
    }

    /// The findings as warnings, or the refusal.
    pub(crate) fn judge(
        self,
        converter: &Converter,
        findings: Vec<String>,
        is_patch: bool,
    ) -> Result<Vec<String>, ApiError> {
        match self {
            Self::Warn => return Ok(findings),
            Self::Strict if !findings.is_empty() => {}
            _ => return Ok(Vec::new()),
        }
        let problem = format!("strict decoding error: {}", findings.join(", "));
        if !is_patch {
            return Err(undecodable(converter, &problem));
        }
        let cause = Cause {
            reason: "FieldValueInvalid".to_owned(),
            message: format!("Invalid value: \"\": {problem}"),
            field: "patch".to_owned(),
        };
        Err(ApiError::invalid("", "", "", &[cause]))
    }
}

pub(crate) fn invalid_option(field: &str, reason: &str, message: &str) -> ApiError {
    let cause = Cause {
        reason: reason.to_owned(),
        message: message.to_owned(),
        field: field.to_owned(),
    };
    ApiError::invalid("meta.k8s.io", "Options", "", &[cause])
}

/// Whether the client asks for a check that the member would skip in silence.
pub(crate) fn is_ignored_by(release: Release, query: &Query) -> bool {
    release < VALIDATED_SINCE
        && query
            .get("fieldValidation")
            .is_some_and(|asked| asked != "Ignore")
}

/// Names the unknown fields of `object`, other than those that `before` had. A translated object
/// loses them, since on the member they might mean something.
pub(crate) fn check_fields(
    converter: &Converter,
    object: &mut Value,
    before: Option<&Value>,
) -> Vec<String> {
    let member_checks = !converter.is_translated() && converter.release >= VALIDATED_SINCE;
    let Some(shape) = converter.client.shape.as_ref().filter(|_| !member_checks) else {
        return Vec::new();
    };
    let mut unknown = shape.unknown_fields(object);
    unknown.retain(|path| before.is_none_or(|before| change::find(before, &path.0).is_none()));
    if converter.is_translated() && !unknown.is_empty() {
        let returned = converter
            .convert(
                object.clone(),
                &converter.client,
                &converter.member,
                convert::Form::Partial,
            )
            .and_then(|stored| converter.show(converter.declared(stored)))
            .unwrap_or_default();
        unknown.retain(|path| change::find(&returned, &path.0).is_none());
        *object = change::without(object.take(), &unknown);
    }
    unknown
        .iter()
        .map(|path| format!("unknown field {:?}", path.to_string()))
        .collect()
}

/// The member never sees a retained value, and one of the wrong type would break every typed reader.
pub(crate) fn check_types(converter: &Converter, object: &Value) -> Result<(), ApiError> {
    let mut path = Vec::new();
    let shape = converter.client.shape.as_ref();
    match shape.and_then(|shape| mistyped(shape, object, &mut path)) {
        Some(wanted) => Err(undecodable(
            converter,
            &format!("{} must be {wanted}", FieldPath(path)),
        )),
        None => Ok(()),
    }
}

fn undecodable(converter: &Converter, problem: &str) -> ApiError {
    let (kind, version) = (
        &converter.kind,
        converter
            .client
            .api_version
            .rsplit('/')
            .next()
            .unwrap_or_default(),
    );
    ApiError::bad_request(format!(
        "{kind} in version {version:?} cannot be handled as a {kind}: {problem}"
    ))
}

/// Checks that a body is of the addressed kind and version, and says so where it does not.
pub(crate) fn check_identity(converter: &Converter, object: &mut Value) -> Result<(), ApiError> {
    let Value::Object(fields) = object else {
        return Err(undecodable(converter, "the body must be a map"));
    };
    for (key, noun, expected) in [
        ("apiVersion", "API version", &converter.client.api_version),
        ("kind", "kind", &converter.kind),
    ] {
        match fields
            .get(key)
            .filter(|found| !found.is_null() && *found != "")
        {
            None => drop(fields.insert(key.to_owned(), expected.as_str().into())),
            Some(found) if found == expected.as_str() => {}
            Some(found) => {
                let found = crate::api::text::excerpt(found.as_str().unwrap_or_default());
                return Err(ApiError::bad_request(format!(
                    "the {noun} in the data ({found}) does not match the expected {noun} ({expected})"
                )));
            }
        }
    }
    Ok(())
}
