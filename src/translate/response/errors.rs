//! Rewords a member's failure for a client that asked in another version.
//!
//! Clients match on `details` and on the fields of causes, and people read the message, so both
//! must name the group and the fields that the client used.

use http::{StatusCode, header};
use serde_json::{Map, Value, json};

use crate::api::{ApiError, Cause, Response, ResponseExt};
use crate::convert::{ConvertError, FieldError};
use crate::schema::FieldPath;
use crate::translate::converter::Unstorable;
use crate::translate::route::Routing;

const UNCONVERTIBLE: &str = "ConversionFailed";

/// The member's `error` in the client's terms. `written` is the client's object, if it sent one.
pub(crate) fn reword(routing: &Routing, mut error: ApiError, written: Option<&Value>) -> ApiError {
    if error.fault().is_some() || routing.is_native() {
        return error;
    }
    let group = rename_details(routing, Some(error.details_mut()));
    if let Some(advice) = missing_rule(routing, &error) {
        let message = format!("{}; {advice}", error.message());
        return error.with_message(message);
    }
    let renamed = rename_group(
        routing,
        error.message(),
        group.as_ref().unwrap_or(&routing.offered.target().group),
    );
    let causes = error
        .details_mut()
        .get_mut("causes")
        .and_then(Value::as_array_mut);
    // The message lists the causes in order, so each is looked for behind the one before.
    let (mut rest, mut message) = (renamed.as_str(), String::new());
    for cause in causes.into_iter().flatten() {
        // A conflict's field starts with a dot, and is in the version of the manager that it names.
        if let Some(Value::String(field)) = cause.get_mut("field")
            && !field.starts_with('.')
        {
            let known = routing
                .converter
                .client_path(&FieldPath::parse(field), written);
            if let Some(start) = rest.find(&format!("{field}: ")) {
                message.extend([&rest[..start], &known]);
                rest = &rest[start + field.len()..];
            }
            *field = known;
        }
    }
    message.push_str(rest);
    let error = error.with_message(message);
    match error.code() {
        StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY => {
            error.on_member(&routing.member)
        }
        _ => error,
    }
}

/// Gives `details` the client's group, and returns the one that it had, if that was the kind's.
/// A member words a 422 in the first group that it knows for the kind, whichever it was asked in.
pub(crate) fn rename_details(
    routing: &Routing,
    details: Option<&mut Map<String, Value>>,
) -> Option<String> {
    let (seen, details) = (&routing.offered.resource, details?);
    let text = |key: &str| details.get(key).and_then(Value::as_str).unwrap_or_default();
    let group = text("group").to_owned();
    let mut versions = routing
        .converter
        .family
        .iter()
        .flat_map(|family| family.versions());
    let is_own =
        group == routing.offered.target().group || versions.any(|version| version.group() == group);
    if seen.plural != text("kind") && seen.kind != text("kind") || !is_own {
        return None;
    }
    match seen.group.as_str() {
        "" => details.shift_remove("group"),
        group => details.insert("group".to_owned(), group.into()),
    };
    Some(group)
}

fn rename_group(routing: &Routing, message: &str, group: &str) -> String {
    let seen = &routing.offered.resource;
    let before_name = |noun: &str, group: &str| match group {
        "" => format!("{noun} \""),
        _ => format!("{noun}.{group} \""),
    };
    [&seen.plural, &seen.kind]
        .into_iter()
        .fold(message.to_owned(), |message, noun| {
            message.replacen(
                &before_name(noun, group),
                &before_name(noun, &seen.group),
                1,
            )
        })
}

/// RBAC is per group, and a patch needs a read, so a caller may lack a right that it never asked for.
fn missing_rule(routing: &Routing, error: &ApiError) -> Option<String> {
    let (_, denied) = error
        .message()
        .split_once("\" cannot ")
        .filter(|_| error.code() == StatusCode::FORBIDDEN)?;
    let (verb, rest) = denied.split_once(" resource \"")?;
    let (resource, _) = rest.split_once('"')?;
    let (seen, stored) = (&routing.offered.resource, routing.offered.target());
    Some(format!(
        "member {:?} serves {} as {}, so this request needs the RBAC rule \
         {{apiGroups: [{:?}], resources: [{resource:?}], verbs: [{verb:?}]}}",
        routing.member,
        seen.api_version(),
        stored.api_version(),
        stored.group,
    ))
}

/// The 422 of a server of the client's version. The paths are the client's.
pub(crate) fn invalid(routing: &Routing, name: &str, errors: &[FieldError]) -> ApiError {
    invalid_at(routing, name, errors, FieldPath::to_string)
}

pub(crate) fn unstorable(routing: &Routing, name: &str, problem: Unstorable) -> ApiError {
    let converter = &routing.converter;
    match problem {
        Unstorable::Unacceptable(errors) => invalid_at(routing, name, &errors, |path| {
            converter.client_path(path, None)
        }),
        Unstorable::Unconvertible(error) => {
            let cause = Cause {
                reason: "FieldValueInvalid".to_owned(),
                message: format!(
                    "cannot be converted to {}: {error}",
                    converter.member.api_version
                ),
                field: "apiVersion".to_owned(),
            };
            ApiError::invalid(converter.client.group(), &converter.kind, name, &[cause])
        }
    }
    .on_member(&routing.member)
}

fn invalid_at(
    routing: &Routing,
    name: &str,
    errors: &[FieldError],
    field: impl Fn(&FieldPath) -> String,
) -> ApiError {
    let cause = |error: &FieldError| Cause {
        reason: error.reason.to_owned(),
        message: error.message.clone(),
        field: field(&error.path),
    };
    let causes: Vec<Cause> = errors.iter().map(cause).collect();
    ApiError::invalid(
        routing.converter.client.group(),
        &routing.converter.kind,
        name,
        &causes,
    )
}

/// The error for an object that cannot be converted for the client.
pub(crate) fn unreadable(
    routing: &Routing,
    namespace: Option<&str>,
    name: &str,
    error: &ConvertError,
) -> ApiError {
    let Routing {
        converter, member, ..
    } = routing;
    let place = namespace.map(|namespace| format!(" in namespace {namespace:?}"));
    ApiError::internal(format!(
        "{} {name:?}{} of member {member:?} cannot be shown as {}: {error}; correct it as {}, or delete it",
        converter.kind,
        place.unwrap_or_default(),
        converter.client.api_version,
        converter.member.api_version,
    ))
    .with_detail("causes", json!([{"reason": UNCONVERTIBLE}]))
}

/// Whether an error is about one object that cannot be converted, and says nothing of its member.
pub(crate) fn is_unconvertible(error: &ApiError) -> bool {
    let causes = error.details().get("causes");
    causes.is_some_and(|causes| causes[0]["reason"] == UNCONVERTIBLE)
}

pub(crate) fn no_such_subresource() -> ApiError {
    ApiError::not_found("the server could not find the requested resource")
}

/// Removes the warning about the version that the member was asked in, which the client never used.
pub(crate) fn drop_deprecation(response: &mut Response, api_version: &str) {
    let mut warnings = response.warnings();
    warnings.retain(|warning| !is_deprecation_of(warning, api_version));
    response.headers_mut().remove(header::WARNING);
    response.warn_all(&warnings);
}

pub(crate) fn is_deprecation_of(warning: &str, api_version: &str) -> bool {
    let rest = warning.strip_prefix(api_version);
    rest.is_some_and(|rest| rest.starts_with(' ') && rest.contains(" is deprecated"))
}
