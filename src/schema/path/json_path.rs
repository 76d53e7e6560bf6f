//! Paths as people write them: `.spec.ports[*].name`, `.spec.pools.*.size`, `.spec["a.b/c"]`.
//!
//! They are spelled as in `kubectl -o jsonpath` and a CRD's printer columns. There are no indexes
//! or filters, since a step on one item could not be run backwards once the list is reordered.

use super::step::{FieldPath, Step};

/// Deeper than any object that an API server accepts from this proxy.
const MAX_DEPTH: usize = crate::api::limits::DEPTH;

impl FieldPath {
    /// The error says how to write it instead.
    pub(crate) fn parse_json_path(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if let Some(pointer) = text.strip_prefix('/') {
            return Err(format!(
                "write it with dots: `.{}`",
                pointer.replace('/', ".")
            ));
        }
        let dotted = format!(".{}", text.strip_prefix('.').unwrap_or(text));
        let mut rest = dotted.as_str();
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let (step, after) = match rest.strip_prefix(".[").or_else(|| rest.strip_prefix('[')) {
                Some(inside) => bracketed(inside)?,
                None => named(rest)?,
            };
            steps.push(step);
            rest = after;
        }
        if steps.len() > MAX_DEPTH {
            return Err(format!("a path has at most {MAX_DEPTH} parts"));
        }
        Ok(Self(steps))
    }

    /// The spelling that [`FieldPath::parse_json_path`] reads.
    pub(crate) fn json_path(&self) -> String {
        let spell = |step: &Step| match step {
            Step::Key(key) if is_plain(key) => format!(".{key}"),
            Step::Key(key) | Step::Item(key) => format!("[\"{key}\"]"),
            Step::Index(index) => format!("[{index}]"),
            Step::AnyItem => "[*]".to_owned(),
            Step::AnyValue => ".*".to_owned(),
        };
        self.0.iter().map(spell).collect()
    }
}

fn is_plain(key: &str) -> bool {
    !key.is_empty()
        && key
            .chars()
            .all(|letter| letter.is_alphanumeric() || "_-".contains(letter))
}

fn named(text: &str) -> Result<(Step, &str), String> {
    let text = text.strip_prefix('.').ok_or("put a dot after `]`")?;
    let (name, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
    match name {
        "*" => Ok((Step::AnyValue, rest)),
        _ if is_plain(name) => Ok((Step::Key(name.to_owned()), rest)),
        _ => Err(r#"write it like `.spec.ports[*].name`, with an unusual key in quotes: `.spec["a.b/c"]`"#.to_owned()),
    }
}

fn bracketed(inside: &str) -> Result<(Step, &str), String> {
    if let Some(rest) = inside
        .strip_prefix("*]")
        .or_else(|| inside.strip_prefix(']'))
    {
        return Ok((Step::AnyItem, rest));
    }
    let quoted = |quote: char| inside.strip_prefix(quote)?.split_once(&format!("{quote}]"));
    match quoted('"').or_else(|| quoted('\'')) {
        Some((key, rest)) => Ok((Step::Key(key.to_owned()), rest)),
        None => Err(
            "brackets hold `*` for every item, or a quoted key; for one item of a list use `cel`"
                .to_owned(),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_spellings_are_one_path() {
        let cases = [
            (".spec.ports[*].name", ".spec.ports[*].name"),
            ("spec.ports[].name", ".spec.ports[*].name"),
            (" .spec.pools.*.size ", ".spec.pools.*.size"),
            (".spec['a.b/c'].d", r#".spec["a.b/c"].d"#),
            (r#".spec.["plain"]"#, ".spec.plain"),
        ];
        for (written, want) in cases {
            assert_eq!(
                FieldPath::parse_json_path(written).unwrap().json_path(),
                want
            );
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in [
            "", ".", ".a..b", ".a.", ".a[0]", ".a[", ".a[*]b", "$.a", "/a/b", ".a b", ".a['b",
        ] {
            assert!(FieldPath::parse_json_path(text).is_err(), "{text}");
        }
    }
}
