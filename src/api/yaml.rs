//! Reads YAML, and so JSON, as people save it and as Kubernetes understands it.
//!
//! Kubernetes reads YAML 1.1: `yes` is a boolean and `0644` is octal. Errors give a line and never
//! an excerpt of the file, which may hold credentials.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde_saphyr::{DuplicateKeyPolicy, Options};

use super::{limits, text};

#[derive(Debug, thiserror::Error)]
#[error("{}{problem}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
pub(crate) struct YamlError {
    pub(crate) line: Option<usize>,
    pub(crate) problem: String,
}

impl YamlError {
    fn whole_file(problem: &str) -> Self {
        Self {
            line: None,
            problem: problem.to_owned(),
        }
    }
}

/// One document of a file. The documents of a file, joined, are that file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Document<'a> {
    /// With its leading `---` line, if it has one.
    pub(crate) text: &'a str,
    /// The line of the file on which it starts, from 1.
    pub(crate) line: usize,
}

impl Document<'_> {
    /// Whether it holds only markers, comments and white space.
    pub(crate) fn is_empty(&self) -> bool {
        lines(self.text).all(|line| {
            let line = line.trim_start_matches('\u{feff}');
            let rest = after_marker(line, "---").or_else(|| after_marker(line, "..."));
            let content = rest.unwrap_or(line).trim();
            content.is_empty() || content.starts_with('#') || line.starts_with('%')
        })
    }

    /// Errors count lines from the start of the file. A repeated key is one.
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T, YamlError> {
        self.parse_with(DuplicateKeyPolicy::Error)
    }

    /// The same for a Kubernetes object, in which the last value of a repeated key counts.
    pub(crate) fn parse_manifest<T: DeserializeOwned>(&self) -> Result<T, YamlError> {
        self.parse_with(DuplicateKeyPolicy::LastWins)
    }

    fn parse_with<T: DeserializeOwned>(&self, policy: DuplicateKeyPolicy) -> Result<T, YamlError> {
        serde_saphyr::from_str_with_options(self.text, options(policy)).map_err(|error| {
            let line = error
                .location()
                .and_then(|at| usize::try_from(at.line()).ok());
            let message = error.to_string();
            let problem = message
                .rsplit_once(" at line ")
                .map_or(&*message, |(start, _)| start);
            YamlError {
                line: Some(self.line + line.unwrap_or(1).saturating_sub(1)),
                problem: text::excerpt(problem),
            }
        })
    }
}

fn options(policy: DuplicateKeyPolicy) -> Options {
    serde_saphyr::options! {
        duplicate_keys: policy,
        with_snippet: false,
        legacy_octal_numbers: true,
        // Comments that are reported are also counted, and a long run of them is refused.
        emit_comments: false,
        // The number of nodes bounds the rest, whose defaults are below what Kubernetes takes.
        budget: serde_saphyr::budget! {
            max_depth: limits::DEPTH,
            max_nodes: limits::YAML_NODES,
            max_events: 2 * limits::YAML_NODES,
            max_total_scalar_bytes: limits::YAML_TEXT,
            max_recorded_anchor_events: limits::YAML_ANCHORED_NODES,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_merge_keys: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! {
            max_total_replayed_events: limits::YAML_ALIAS_NODES,
            max_replay_stack_depth: limits::DEPTH,
        },
    }
}

/// Lines with their ends. To YAML, a carriage return alone ends one too.
pub(crate) fn lines(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = match text.find(['\r', '\n']) {
            Some(at) if text[at..].starts_with("\r\n") => at + 2,
            Some(at) => at + 1,
            None => text.len(),
        };
        let line;
        (line, text) = text.split_at(end);
        Some(line).filter(|line| !line.is_empty())
    })
}

fn after_marker<'a>(line: &'a str, marker: &str) -> Option<&'a str> {
    line.strip_prefix(marker)
        .filter(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace))
}

/// The text of a file without its byte order mark: UTF-8, or the UTF-16 that PowerShell writes.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, YamlError> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks::<2>();
        let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
        let text = String::from_utf16(&units).ok().filter(|_| odd.is_empty());
        text.map(Cow::Owned)
            .ok_or_else(|| YamlError::whole_file("not valid UTF-16; save it as UTF-8"))
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => {
            str::from_utf8(rest)
                .map(Cow::Borrowed)
                .map_err(|error| YamlError {
                    line: Some(
                        1 + memchr::memchr_iter(b'\n', &rest[..error.valid_up_to()]).count(),
                    ),
                    problem: "not valid UTF-8; save it as UTF-8".to_owned(),
                })
        }
    }
}

/// Splits at each `---` that starts a line, as kubectl does. Empty documents are included.
pub(crate) fn documents(text: &str) -> Vec<Document<'_>> {
    let mut documents = Vec::new();
    let (mut start, mut start_line, mut offset) = (0, 1, 0);
    for (index, line) in lines(text).enumerate() {
        if offset > 0 && after_marker(line, "---").is_some() {
            documents.push(Document {
                text: &text[start..offset],
                line: start_line,
            });
            (start, start_line) = (offset, index + 1);
        }
        offset += line.len();
    }
    documents.push(Document {
        text: &text[start..],
        line: start_line,
    });
    documents
}

/// Reads a file of one document, beside any empty ones. With none, it reads as `{}`.
pub(crate) fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, YamlError> {
    only_document(&decode(bytes)?)?.parse()
}

/// The same for a request's body, in which the last value of a repeated key counts.
pub(crate) fn from_body<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, YamlError> {
    only_document(&decode(bytes)?)?.parse_manifest()
}

fn only_document(text: &str) -> Result<Document<'_>, YamlError> {
    let mut documents = documents(text)
        .into_iter()
        .filter(|document| !document.is_empty());
    let first = documents.next().unwrap_or(Document {
        text: "{}",
        line: 1,
    });
    match documents.next() {
        None => Ok(first),
        Some(second) => Err(YamlError {
            line: Some(second.line),
            problem: "a second document starts here, and only one is expected".to_owned(),
        }),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let saved = "\u{feff}# top\r\n---\r\n--- # here\r\nmode: 0644\r\nflag: yes\r\n---\r\n";
        let utf16: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [saved.as_bytes(), &utf16, saved.replace('\n', "").as_bytes()] {
            assert_eq!(
                from_bytes::<Value>(bytes).unwrap(),
                json!({"mode": 420, "flag": true})
            );
        }
    }

    #[test]
    fn errors_give_the_line_in_the_file_and_do_not_quote_it() {
        let error = from_bytes::<Value>(b"# a\n---\na: 1\ntoken: hunter2: x\n").unwrap_err();
        assert_eq!(error.line, Some(4));
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }

    #[test]
    fn many_aliases_anchors_merges_and_comments_are_read() {
        let lines =
            |count, line: &dyn Fn(usize) -> String| (0..count).map(line).collect::<String>();
        let cases = [
            (60_000, format!("- &a x\n{}", "- *a\n".repeat(59_999))),
            (60_000, lines(60_000, &|at| format!("- &a{at} x\n"))),
            (
                12_000,
                format!("- &a {{k: v}}\n{}", "- <<: *a\n".repeat(11_999)),
            ),
            (1, format!("-\n{}  k: v\n", "  # why\n".repeat(100))),
        ];
        for (want, text) in cases {
            assert_eq!(
                from_bytes::<Vec<Value>>(text.as_bytes()).unwrap().len(),
                want
            );
        }
    }

    #[test]
    fn alias_bombs_and_deep_nesting_are_refused() {
        let mut bomb = "a0: &a0 [x, x]\n".to_owned();
        for level in 1..40 {
            bomb += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
        }
        assert!(from_bytes::<Value>(bomb.as_bytes()).is_err());
        let deep = "[".repeat(10_000) + &"]".repeat(10_000);
        assert!(from_bytes::<Value>(deep.as_bytes()).is_err());
    }
}
