//! The problems of a config, which are collected so that all are reported at once.

use std::fmt::{self, Display};

/// One or more problems, a line each.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct ConfigError(Vec<String>);

impl ConfigError {
    pub(super) fn one(problem: impl Display) -> Self {
        Self(vec![problem.to_string()])
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add(&mut self, problem: impl Display) {
        self.0.push(problem.to_string());
    }

    /// Notes the problems of `result` and carries on.
    pub(super) fn keep<T>(&mut self, result: Result<T, Self>) -> Option<T> {
        result.map_err(|error| self.0.extend(error.0)).ok()
    }
}

impl Display for ConfigError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_slice() {
            [one] => formatter.write_str(one),
            many => write!(
                formatter,
                "{} problems:\n  {}",
                many.len(),
                many.join("\n  ")
            ),
        }
    }
}

impl std::error::Error for ConfigError {}
