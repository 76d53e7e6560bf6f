//! What a member's error means for a write. Pure.

use http::StatusCode;
use serde_json::Value;

use crate::api::{ApiError, Fault};

/// How the API server begins the 500s that it gives before it has stored anything. Only the start
/// of a message counts, since the rest may quote a name that the user chose.
const REFUSALS: [&str; 8] = [
    "admission webhook ",
    "failed calling webhook ",
    "failed calling admission webhook ",
    "failed to allocate ",
    "etcdserver: request is too large",
    "etcdserver: mvcc: database space exceeded",
    "rpc error: code = ResourceExhausted",
    "trying to send message larger than max",
];

/// Whether a member's refusal may only mean that its copy is not as it was read.
pub(super) fn is_race(error: &ApiError) -> bool {
    let causes = error.details().get("causes").and_then(Value::as_array);
    let has = |key: &str, value: &str| causes.into_iter().flatten().any(|it| it[key] == value);
    error.is_not_found()
        || has("field", "metadata.uid")
        || error.is_conflict() && !has("reason", "FieldManagerConflict")
}

pub(super) fn already_exists(error: &ApiError) -> bool {
    error.reason() == "AlreadyExists"
}

/// Whether the member failed to answer the write, as opposed to refusing it.
pub(super) fn is_outage(error: &ApiError) -> bool {
    error.fault().is_some() || may_have_happened(error)
}

/// A server that times out on its storage says 500 or 504, and the write may still be stored.
pub(super) fn may_have_happened(error: &ApiError) -> bool {
    if let Some(fault) = error.fault() {
        return fault == Fault::OutcomeUnknown;
    }
    let message = error.message();
    let message = message
        .strip_prefix("Internal error occurred: ")
        .unwrap_or(message);
    error.code().is_server_error() && !REFUSALS.iter().any(|start| message.starts_with(start))
}

/// The seconds for which a member that answered 429 wants to be left alone.
pub(super) fn retry_after(error: &ApiError) -> Option<u64> {
    let asked = error
        .details()
        .get("retryAfterSeconds")
        .and_then(Value::as_u64);
    (error.code() == StatusCode::TOO_MANY_REQUESTS).then(|| asked.unwrap_or(1).max(1))
}

/// Whether the error is from a webhook whose `sideEffects` is `Unknown` or `Some`.
pub(super) fn cannot_dry_run(error: &ApiError) -> bool {
    error.code() == StatusCode::BAD_REQUEST && error.message().ends_with("does not support dry run")
}

pub(super) fn lacks_namespace(error: &ApiError) -> bool {
    error.is_not_found()
        && error
            .details()
            .get("kind")
            .is_some_and(|it| it == "namespaces")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_makes_a_timeout_pass_for_a_refusal() {
        let cases = [
            ("etcdserver: request timed out", true),
            (
                r#"Internal error occurred: timed out storing "webhook-cert""#,
                true,
            ),
            (
                r#"conversion webhook for example.com/v1, Kind=A failed: EOF"#,
                true,
            ),
            (
                r#"Internal error occurred: failed calling webhook "a": EOF"#,
                false,
            ),
            (r#"admission webhook "a" denied the request"#, false),
            (
                "Internal error occurred: failed to allocate a nodePort: range is full",
                false,
            ),
            ("etcdserver: request is too large", false),
        ];
        for (message, want) in cases {
            let error = ApiError::internal(message).on_member("webhook-tests");
            assert_eq!(may_have_happened(&error), want, "{message}");
        }
    }
}
