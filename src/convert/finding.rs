//! What validation and accommodation have to say about one field.

use std::fmt;

use crate::schema::FieldPath;

/// One cause of a 422, worded as an API server words it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct FieldError {
    pub(crate) path: FieldPath,
    /// The cause's `reason`, such as `FieldValueRequired`.
    pub(crate) reason: &'static str,
    /// The cause's `message`, which does not repeat the path.
    pub(crate) message: String,
}

impl FieldError {
    pub(super) fn required(path: &str, detail: &str) -> Self {
        let separator = if detail.is_empty() { "" } else { ": " };
        Self::new(
            path,
            "FieldValueRequired",
            format!("Required value{separator}{detail}"),
        )
    }

    pub(super) fn invalid(path: &str, value: impl fmt::Display, detail: &str) -> Self {
        Self::new(
            path,
            "FieldValueInvalid",
            format!("Invalid value: {value}: {detail}"),
        )
    }

    pub(super) fn forbidden(path: &str, detail: &str) -> Self {
        Self::new(path, "FieldValueForbidden", format!("Forbidden: {detail}"))
    }

    pub(super) fn duplicate(path: &str, value: impl fmt::Display) -> Self {
        Self::new(
            path,
            "FieldValueDuplicate",
            format!("Duplicate value: {value}"),
        )
    }

    pub(super) fn unsupported(path: &str, value: impl fmt::Display, supported: &[&str]) -> Self {
        let supported = supported.join("\", \"");
        let message = format!("Unsupported value: {value}: supported values: \"{supported}\"");
        Self::new(path, "FieldValueNotSupported", message)
    }

    fn new(path: &str, reason: &'static str, message: String) -> Self {
        Self {
            path: FieldPath::parse(path),
            reason,
            message,
        }
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.message)
    }
}

/// How a field was changed so that the destination accepts it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Note {
    pub(crate) path: FieldPath,
    /// What was written instead and what follows from that. It does not repeat the path.
    pub(crate) message: String,
}

impl Note {
    pub(super) fn new(path: &str, message: impl Into<String>) -> Self {
        Self {
            path: FieldPath::parse(path),
            message: message.into(),
        }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.message)
    }
}
