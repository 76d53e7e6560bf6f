//! What is wrong with a file, worded as compilers word it so that editors can jump to the line.

use std::fmt;
use std::sync::Arc;

use crate::api::text;

/// A file, and a line in it unless the whole file is meant.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Location {
    pub(super) file: Arc<str>,
    pub(super) line: Option<usize>,
}

impl Location {
    /// Without the folders, which are nothing to the proxy's clients.
    pub(super) fn short(&self) -> Self {
        let name = self.file.rsplit(std::path::is_separator).next();
        Self {
            file: name.unwrap_or_default().into(),
            line: self.line,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::printable(&self.file))?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Severity {
    Error,
    /// The rules work, but probably not as their author wants.
    Warning,
}

#[derive(Debug, PartialEq, Eq)]
struct Mistake {
    at: Location,
    severity: Severity,
    problem: String,
    suggestion: String,
}

/// Every mistake found, so that one run shows all that there is to mend.
#[derive(Debug, Default)]
pub(crate) struct Mistakes(Vec<Mistake>);

impl Mistakes {
    pub(super) fn add(
        &mut self,
        severity: Severity,
        at: &Location,
        problem: impl fmt::Display,
        suggestion: impl fmt::Display,
    ) {
        let mistake = Mistake {
            at: at.clone(),
            severity,
            problem: text::printable(&problem.to_string()),
            suggestion: text::printable(&suggestion.to_string()),
        };
        let start = self.0.partition_point(|known| known.at < *at);
        let end = self.0.partition_point(|known| known.at <= *at);
        if !self.0[start..end].contains(&mistake) {
            self.0.insert(end, mistake);
        }
    }

    pub(super) fn error(
        &mut self,
        at: &Location,
        problem: impl fmt::Display,
        suggestion: impl fmt::Display,
    ) {
        self.add(Severity::Error, at, problem, suggestion);
    }

    pub(crate) fn errors(&self) -> usize {
        self.0
            .iter()
            .filter(|mistake| mistake.severity == Severity::Error)
            .count()
    }

    pub(crate) fn warnings(&self) -> usize {
        self.0.len() - self.errors()
    }
}

impl fmt::Display for Mistakes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (
            index,
            Mistake {
                at,
                severity,
                problem,
                suggestion,
            },
        ) in self.0.iter().enumerate()
        {
            let separator = if index == 0 { "" } else { "\n" };
            let severity = match severity {
                Severity::Error => "error",
                Severity::Warning => "warning",
            };
            write!(
                f,
                "{separator}{at}: {severity}: {problem}\n  help: {suggestion}"
            )?;
        }
        Ok(())
    }
}

impl std::error::Error for Mistakes {}

/// The choice that `word` is most likely a slip for.
pub(crate) fn nearest<'a>(
    word: &str,
    choices: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word = word.to_lowercase();
    let slips = |choice: &str| strsim::osa_distance(&word, &choice.to_lowercase());
    let best = choices
        .into_iter()
        .map(|choice| (slips(choice), choice))
        .min()?;
    (best.0 <= word.len().div_ceil(4)).then_some(best.1)
}

/// "did you mean", or else the choices.
pub(super) fn suggest(word: &str, choices: &[&str]) -> String {
    match nearest(word, choices.iter().copied()) {
        Some(choice) => format!("did you mean `{choice}`?"),
        None => format!("use one of: {}", choices.join(", ")),
    }
}
