//! The one error that crosses layers. Clients see it as a Kubernetes `Status`.
//!
//! Clients branch on `code`, `reason` and `details`, so a member's own are kept as they came.

use std::fmt::{self, Display};

use http::StatusCode;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::text;

/// Why a member gave no answer. It decides whether a write may be sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// The request never left, so nothing changed.
    NotSent,
    /// The member refused the proxy's credential, or none could be had. Nothing changed.
    Credentials,
    /// The request left and no whole answer came back: a write may or may not have happened.
    OutcomeUnknown,
}

/// One entry of `details.causes`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Cause {
    /// Such as `FieldValueRequired`.
    pub(crate) reason: String,
    pub(crate) message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) field: String,
}

#[derive(Clone, Debug)]
pub(crate) struct ApiError(Box<Inner>);

#[derive(Clone, Debug)]
struct Inner {
    code: StatusCode,
    reason: String,
    message: String,
    details: Map<String, Value>,
    /// The member that the error came from or is about.
    member: Option<String>,
    fault: Option<Fault>,
    warnings: Vec<String>,
}

impl ApiError {
    pub(crate) fn new(code: StatusCode, reason: &str, message: impl Display) -> Self {
        Self(Box::new(Inner {
            code,
            reason: reason.to_owned(),
            message: message.to_string(),
            details: Map::new(),
            member: None,
            fault: None,
            warnings: Vec::new(),
        }))
    }

    pub(crate) fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "BadRequest", message)
    }

    pub(crate) fn forbidden(message: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, "Forbidden", message)
    }

    pub(crate) fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "NotFound", message)
    }

    pub(crate) fn method_not_allowed(message: impl Display) -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowed", message)
    }

    pub(crate) fn conflict(message: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, "Conflict", message)
    }

    /// 410, which makes a client list again.
    pub(crate) fn expired(message: impl Display) -> Self {
        Self::new(StatusCode::GONE, "Expired", message)
    }

    pub(crate) fn too_large(message: impl Display) -> Self {
        Self::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "RequestEntityTooLarge",
            message,
        )
    }

    /// 429, which clients retry after a second.
    pub(crate) fn too_many_requests(message: impl Display) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests", message)
            .with_detail("retryAfterSeconds", 1.into())
    }

    pub(crate) fn unsupported_media_type(message: impl Display) -> Self {
        Self::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "UnsupportedMediaType",
            message,
        )
    }

    /// 422 in the API server's words. kubectl prints the causes and not the message.
    pub(crate) fn invalid(group: &str, kind: &str, name: &str, causes: &[Cause]) -> Self {
        let lines: Vec<String> = causes
            .iter()
            .map(|cause| format!("{}: {}", cause.field, cause.message))
            .collect();
        let listed = match lines.as_slice() {
            [one] => one.clone(),
            many => format!("[{}]", many.join(", ")),
        };
        let dot = if group.is_empty() { "" } else { "." };
        let message = format!("{kind}{dot}{group} {name:?} is invalid: {listed}");
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "Invalid", message)
            .naming(group, kind, name)
            .with_detail("causes", json!(causes))
    }

    pub(crate) fn internal(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "InternalError", message)
    }

    pub(crate) fn unavailable(message: impl Display) -> Self {
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "ServiceUnavailable",
            message,
        )
    }

    /// A reply that broke off or is not what an API server sends.
    pub(crate) fn broken_reply(problem: impl Display) -> Self {
        Self::unavailable(format!("the reply was unusable: {problem}"))
            .with_fault(Fault::OutcomeUnknown)
    }

    /// A member's failure `Status`, such as the object of a watch's `ERROR` event.
    pub(crate) fn from_status(status: &Value) -> Self {
        let code = status["code"]
            .as_u64()
            .and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok())
            .unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let text = |key: &str| status[key].as_str().unwrap_or_default();
        let mut error = Self::new(code, text("reason"), text("message"));
        error.0.details = status["details"].as_object().cloned().unwrap_or_default();
        error
    }

    /// A member's failed reply. Load balancers, and API servers for unknown paths, send no `Status`.
    pub(crate) fn from_reply(code: StatusCode, body: &[u8]) -> Self {
        if let Ok(status) = serde_json::from_slice::<Value>(body)
            && status["kind"] == "Status"
        {
            let mut error = Self::from_status(&status);
            error.0.code = code;
            return error;
        }
        let reason = code.canonical_reason().unwrap_or_default().replace(' ', "");
        let excerpt = text::excerpt(&String::from_utf8_lossy(body));
        Self::new(
            code,
            &reason,
            format!("the server answered {code}: {excerpt}"),
        )
    }

    pub(super) fn naming(self, group: &str, kind: &str, name: &str) -> Self {
        [("name", name), ("group", group), ("kind", kind)]
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .fold(self, |error, (key, value)| {
                error.with_detail(key, value.into())
            })
    }

    pub(crate) fn with_detail(mut self, key: &str, value: Value) -> Self {
        self.0.details.insert(key.to_owned(), value);
        self
    }

    pub(crate) fn with_fault(mut self, fault: Fault) -> Self {
        self.0.fault = Some(fault);
        self
    }

    pub(crate) fn with_message(mut self, message: impl Display) -> Self {
        self.0.message = message.to_string();
        self
    }

    pub(crate) fn with_warnings(mut self, warnings: impl IntoIterator<Item = String>) -> Self {
        self.0.warnings.extend(warnings);
        self
    }

    /// Records which member the error came from, unless it has one already. The `Status` and
    /// `Display` then name that member, while [`Self::message`] stays as the member worded it.
    pub(crate) fn on_member(mut self, member: &str) -> Self {
        self.0.member.get_or_insert_with(|| member.to_owned());
        self
    }

    /// For an error on which all members agree: the client gets the server's exact text.
    pub(crate) fn without_member(mut self) -> Self {
        self.0.member = None;
        self
    }

    pub(crate) fn member(&self) -> Option<&str> {
        self.0.member.as_deref()
    }

    /// `text` with the member's name after it, unless it names the member itself.
    fn naming_member(&self, text: &str) -> String {
        match self.member().map(|member| format!("member {member:?}")) {
            Some(label) if !text.contains(&label) => format!("{text} ({label})"),
            _ => text.to_owned(),
        }
    }

    pub(crate) fn code(&self) -> StatusCode {
        self.0.code
    }

    pub(crate) fn reason(&self) -> &str {
        &self.0.reason
    }

    /// The text without the member's name, which `to_string` adds.
    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    pub(crate) fn details(&self) -> &Map<String, Value> {
        &self.0.details
    }

    pub(crate) fn details_mut(&mut self) -> &mut Map<String, Value> {
        &mut self.0.details
    }

    /// Set when the member gave no answer; `None` when this is its answer, or the proxy's.
    pub(crate) fn fault(&self) -> Option<Fault> {
        self.0.fault
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.0.code == StatusCode::NOT_FOUND
    }

    /// A failed precondition, as opposed to `AlreadyExists`, which shares its code.
    pub(crate) fn is_conflict(&self) -> bool {
        self.0.reason == "Conflict"
    }

    pub(crate) fn to_status(&self) -> Value {
        let mut status = json!({
            "kind": "Status",
            "apiVersion": "v1",
            "metadata": {},
            "status": "Failure",
            "message": self.to_string(),
        });
        if !self.0.reason.is_empty() {
            status["reason"] = self.0.reason.as_str().into();
        }
        if !self.0.details.is_empty() {
            status["details"] = self.0.details.clone().into();
        }
        // Of a 422, kubectl prints only the causes.
        if self.0.code == StatusCode::UNPROCESSABLE_ENTITY
            && let Some(Value::Array(causes)) = status.pointer_mut("/details/causes")
        {
            for cause in causes {
                if let Some(Value::String(message)) = cause.get_mut("message") {
                    *message = self.naming_member(message);
                }
            }
        }
        status["code"] = self.0.code.as_u16().into();
        status
    }

    pub(super) fn warnings(&self) -> &[String] {
        &self.0.warnings
    }
}

impl Display for ApiError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.naming_member(&self.0.message))
    }
}

impl std::error::Error for ApiError {}
