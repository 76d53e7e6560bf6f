//! A selector that cannot be parsed.

use super::super::{ApiError, text};

#[derive(Debug, thiserror::Error)]
#[error("invalid selector {selector:?}: {problem}")]
pub(crate) struct SelectorError {
    selector: String,
    problem: String,
}

impl SelectorError {
    pub(super) fn new(selector: &str, problem: impl Into<String>) -> Self {
        Self {
            selector: text::excerpt(selector),
            problem: problem.into(),
        }
    }
}

impl From<SelectorError> for ApiError {
    fn from(error: SelectorError) -> Self {
        Self::bad_request(error)
    }
}
