//! The types of single values, and which JSON a Go client can read as each.
//!
//! One object that a client cannot decode fails its whole list or watch. So a value that no member
//! has checked, such as a retained one, must be checked here.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    String,
    Bool,
    Int32,
    Int64,
    Float,
    /// Base64 in JSON.
    Bytes,
    Time,
    MicroTime,
    Quantity,
    IntOrString,
}

impl Scalar {
    pub(crate) fn accepts(self, value: &Value) -> bool {
        let is_int32 = || value.as_i64().is_some_and(|it| i32::try_from(it).is_ok());
        match (self, value) {
            (_, Value::Null) | (Self::Bool, Value::Bool(_)) => true,
            (Self::String | Self::IntOrString, Value::String(_)) => true,
            (Self::Float | Self::Quantity, Value::Number(_)) => true,
            (Self::Int32 | Self::IntOrString, _) => is_int32(),
            (Self::Int64, _) => value.is_i64(),
            (Self::Bytes, Value::String(text)) => BASE64_STANDARD
                .decode(text.replace(['\r', '\n'], ""))
                .is_ok(),
            (Self::Quantity, Value::String(text)) => QUANTITY.is_match(text.trim()),
            (Self::Time, Value::String(text)) => fraction_digits(text).is_some(),
            (Self::MicroTime, Value::String(text)) => fraction_digits(text) == Some(6),
            _ => false,
        }
    }

    /// What [`Scalar::accepts`] wants, to follow "must be".
    pub(crate) fn expectation(self) -> &'static str {
        match self {
            Self::String => "a string",
            Self::Bool => "true or false",
            Self::Int32 => "a whole number of 32 bits",
            Self::Int64 => "a whole number",
            Self::Float => "a number",
            Self::Bytes => "a string in base64",
            Self::Time => "a time such as 2030-01-02T03:04:05Z",
            Self::MicroTime => "a time such as 2030-01-02T03:04:05.000000Z",
            Self::Quantity => "a quantity such as 250m or 1Gi",
            Self::IntOrString => "a whole number or a string",
        }
    }
}

static QUANTITY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,9})?$")
});

static TIME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?-u)^\d{4}-\d\d-\d\dT\d\d:\d\d:[0-5]\d(?:\.(\d+))?(?:Z|[+-](?:[01]\d|2[0-3]):\d\d)$")
});

fn pattern(text: &'static str) -> Regex {
    Regex::new(text).expect("the patterns of this file are valid")
}

/// `None` unless the text is a time in RFC 3339.
fn fraction_digits(text: &str) -> Option<usize> {
    let fraction = TIME.captures(text)?.get(1).map_or(0, |digits| digits.len());
    text.parse::<jiff::Timestamp>().ok().map(|_| fraction)
}
