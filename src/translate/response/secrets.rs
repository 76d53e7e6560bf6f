//! Keeps a Secret's data out of errors.
//!
//! A server that cannot decode a patched object quotes that whole object, or the text around the
//! fault. It would do so for any merge patch, and kubemeld turns other patches into those.

use std::sync::LazyLock;

use http::header;
use regex::Regex;
use serde_json::Value;

use crate::api::{ApiError, Request, Response, ResponseExt, Verb, media};

/// A quoted object that has `data`, or the excerpt that servers before 1.23 add.
static QUOTED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let text = r#"(?:[^"\\]|\\.)*"#;
    let object = format!(r#"(Invalid value: )"{text}(?:\\"data\\":|[\[ ]data:map\[){text}""#);
    Regex::new(&format!(r"(?s){object}|, error found in #\d+ byte of .*")).ok()
});

pub(crate) fn is_changed_by(request: &Request) -> bool {
    request.target.resource == "secrets"
        && request.target.group.is_empty()
        && matches!(request.verb(), Verb::Patch | Verb::Update)
}

pub(crate) async fn redact(answered: Result<Response, ApiError>) -> Result<Response, ApiError> {
    let response = answered.map_err(redacted)?;
    let content_type = response.headers().get(header::CONTENT_TYPE);
    let is_json = content_type.is_some_and(|it| it.as_bytes().starts_with(media::JSON.as_bytes()));
    if !is_json || !matches!(response.status().as_u16(), 400 | 422 | 500) {
        return Ok(response);
    }
    match response.success().await {
        Err(error) if error.fault().is_none() => Ok(redacted(error).into_response()),
        other => other,
    }
}

fn redacted(mut error: ApiError) -> ApiError {
    let causes = error.details_mut().get_mut("causes");
    for cause in causes.and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(Value::String(message)) = cause.get_mut("message") {
            *message = without_data(message);
        }
    }
    let message = without_data(error.message());
    error.with_message(message)
}

fn without_data(message: &str) -> String {
    let replacement = |found: &regex::Captures<'_>| match found.get(1) {
        Some(start) => format!("{}\"<the patched Secret>\"", start.as_str()),
        None => String::new(),
    };
    let redacted = QUOTED.iter().map(|it| it.replace_all(message, replacement));
    redacted.collect()
}
