//! Writes YAML in block style that YAML 1.1, which Kubernetes reads, and 1.2 understand alike.
//!
//! A string goes without quotes only if no parser could take it for anything else, so `on`,
//! `0644`, `1e3` and `12:30` all stay strings.

use serde_json::Value;

/// Words that are booleans or null in some version of YAML, in any capitalisation.
const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

/// The lines of a document. `list_indent` is how far a list stands in from its key.
pub(crate) fn lines(document: &Value, list_indent: usize) -> Vec<String> {
    let mut writer = Writer {
        lines: Vec::new(),
        list_indent,
    };
    writer.collection(document, String::new());
    writer.lines
}

struct Writer {
    lines: Vec<String>,
    list_indent: usize,
}

impl Writer {
    /// `lead` is what stands before the first entry: its indentation, perhaps with dashes.
    fn collection(&mut self, collection: &Value, mut lead: String) {
        let indent = lead.len();
        let mut next_lead = || std::mem::replace(&mut lead, " ".repeat(indent));
        for (key, value) in collection.as_object().into_iter().flatten() {
            let line = format!("{}{}:", next_lead(), string(key));
            if is_block(value) {
                self.lines.push(line);
                let step = if value.is_array() {
                    self.list_indent
                } else {
                    2
                };
                self.collection(value, " ".repeat(indent + step));
            } else {
                self.scalar(line, value, indent + 2);
            }
        }
        for item in collection.as_array().into_iter().flatten() {
            if is_block(item) {
                self.collection(item, format!("{}- ", next_lead()));
            } else {
                self.scalar(format!("{}-", next_lead()), item, indent + 2);
            }
        }
    }

    fn scalar(&mut self, line: String, value: &Value, indent: usize) {
        match value {
            Value::String(text) if suits_literal(text) => {
                self.lines.push(format!(
                    "{line} |{}",
                    if text.ends_with('\n') { "" } else { "-" }
                ));
                let indented = |line: &str| {
                    if line.is_empty() {
                        String::new()
                    } else {
                        " ".repeat(indent) + line
                    }
                };
                self.lines.extend(text.lines().map(indented));
            }
            Value::String(text) => self.lines.push(format!("{line} {}", string(text))),
            other => self.lines.push(format!("{line} {other}")),
        }
    }
}

fn is_block(value: &Value) -> bool {
    value.as_object().is_some_and(|fields| !fields.is_empty())
        || value.as_array().is_some_and(|items| !items.is_empty())
}

/// Whether YAML lets the character stand for itself. YAML 1.1 has three more line breaks.
fn is_printable(letter: char) -> bool {
    !letter.is_control()
        && !matches!(
            letter,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}

fn suits_literal(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text
            .strip_suffix('\n')
            .unwrap_or(text)
            .ends_with(char::is_whitespace)
        && text
            .chars()
            .all(|letter| is_printable(letter) || matches!(letter, '\n' | '\t'))
}

fn string(text: &str) -> String {
    if suits_plain(text) {
        return text.to_owned();
    }
    let escaped = text.chars().map(|letter| match letter {
        '"' | '\\' => format!("\\{letter}"),
        '\n' => "\\n".to_owned(),
        _ if is_printable(letter) => letter.to_string(),
        _ => format!("\\u{:04x}", u32::from(letter)),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

fn suits_plain(text: &str) -> bool {
    let starts_as_text = text
        .starts_with(|first: char| first.is_ascii_alphabetic() || first == '/')
        || text
            .strip_prefix("--")
            .is_some_and(|flag| flag.starts_with(char::is_alphabetic))
        || is_quantity(text);
    starts_as_text
        && text.chars().all(is_printable)
        && !text.ends_with(|last: char| last == ':' || last.is_whitespace())
        && !text.contains(": ")
        && !text.contains(" #")
        && !KEYWORDS
            .iter()
            .chain(&["inf", "infinity", "nan"])
            .any(|keyword| text.eq_ignore_ascii_case(keyword))
}

/// Digits and a unit that is part of no number, such as `512Mi` or `25%`.
fn is_quantity(text: &str) -> bool {
    let unit = text.trim_start_matches(|letter: char| letter.is_ascii_digit());
    unit.len() < text.len()
        && matches!(
            unit,
            "%" | "m" | "k" | "M" | "G" | "Ki" | "Mi" | "Gi" | "Ti"
        )
}
