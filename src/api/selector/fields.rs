//! Field selectors: `a=b,c!=d`, where a backslash escapes `,`, `=` and itself in a value.

use std::fmt::{self, Display};

use super::error::SelectorError;

/// Its terms must all hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct FieldSelector(pub(crate) Vec<FieldTerm>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FieldTerm {
    pub(crate) field: String,
    /// False for `!=`.
    pub(crate) equal: bool,
    pub(crate) value: String,
}

impl FieldSelector {
    pub(crate) fn parse(selector: &str) -> Result<Self, SelectorError> {
        let mut escaped = false;
        let ends_term = |letter: char| {
            let ends = letter == ',' && !escaped;
            escaped = letter == '\\' && !escaped;
            ends
        };
        let terms = selector.split(ends_term).filter(|term| !term.is_empty());
        let parsed: Result<Vec<FieldTerm>, String> = terms.map(FieldTerm::parse).collect();
        parsed
            .map(Self)
            .map_err(|problem| SelectorError::new(selector, problem))
    }

    /// The value that `field` must equal, if a term says so.
    pub(crate) fn required(&self, field: &str) -> Option<&str> {
        let term = self
            .0
            .iter()
            .find(|term| term.equal && term.field == field)?;
        Some(&term.value)
    }

    pub(crate) fn require(&mut self, field: &str, value: &str) {
        self.0.push(FieldTerm {
            field: field.to_owned(),
            equal: true,
            value: value.to_owned(),
        });
    }
}

impl FieldTerm {
    fn parse(term: &str) -> Result<Self, String> {
        let (left, right) = term.split_once('=').ok_or("each term needs =, == or !=")?;
        let (field, equal, escaped) = match left.strip_suffix('!') {
            Some(field) => (field, false, right),
            None => (left, true, right.strip_prefix('=').unwrap_or(right)),
        };
        let mut value = String::new();
        let mut letters = escaped.chars();
        while let Some(letter) = letters.next() {
            value.push(match letter {
                '\\' => letters
                    .next()
                    .filter(|next| matches!(next, '\\' | ',' | '='))
                    .ok_or("a backslash may only escape a backslash, a comma or =")?,
                '=' => return Err("= in a value must be escaped with a backslash".to_owned()),
                plain => plain,
            });
        }
        Ok(Self {
            field: field.to_owned(),
            equal,
            value,
        })
    }
}

impl Display for FieldSelector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, term) in self.0.iter().enumerate() {
            let comma = if index == 0 { "" } else { "," };
            let operator = if term.equal { "=" } else { "!=" };
            let value = term
                .value
                .replace('\\', r"\\")
                .replace(',', r"\,")
                .replace('=', r"\=");
            write!(formatter, "{comma}{}{operator}{value}", term.field)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_values_survive_a_round_trip() {
        let selector = FieldSelector::parse(r"metadata.name==a\,b\=c\\,spec.nodeName!=").unwrap();
        assert_eq!(selector.required("metadata.name"), Some(r"a,b=c\"));
        assert_eq!(selector.required("spec.nodeName"), None);
        assert_eq!(
            selector.to_string(),
            r"metadata.name=a\,b\=c\\,spec.nodeName!="
        );
    }

    #[test]
    fn malformed_terms_are_refused() {
        for selector in ["name", "a=b=c", r"a=b\", r"a=\x"] {
            assert!(FieldSelector::parse(selector).is_err(), "{selector}");
        }
    }
}
