//! Writes a converted document so that it differs from its original as little as possible.
//!
//! The new document is written afresh, and each line that says what an original line said gets
//! that line's spelling and comment back. Matching lines is guesswork, so the result is read again
//! and used only if it is the same data.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::Value;
use serde_json::ser::PrettyFormatter;
use similar::{Algorithm, DiffTag};

use crate::api::block_yaml;
use crate::api::yaml::Document;

/// After this long, matching the lines of a huge document settles for a rougher answer.
const MATCHING_TIME: Duration = Duration::from_secs(5);

/// How many lines of a document are its marker, comments and blank lines before any content.
pub(super) fn lines_before_content(text: &str) -> usize {
    let is_empty = |text: &&str| Document { text, line: 1 }.is_empty();
    text.split_inclusive('\n').take_while(is_empty).count()
}

/// JSON with the indentation and line ends of `original`.
pub(super) fn json_like(original: &str, manifest: &Value) -> String {
    let Some(second_line) = original.lines().nth(1) else {
        return manifest.to_string();
    };
    let formatter = PrettyFormatter::with_indent(split_indent(second_line).0.as_bytes());
    let mut bytes = Vec::new();
    match manifest.serialize(&mut serde_json::Serializer::with_formatter(
        &mut bytes, formatter,
    )) {
        Ok(()) => String::from_utf8_lossy(&bytes).replace('\n', line_end(original)),
        Err(_) => manifest.to_string(),
    }
}

/// YAML with the comments and style of `original`. The error is the same without inner comments.
pub(super) fn yaml_like(original: &str, manifest: &Value) -> Result<String, String> {
    if original.contains('\r') && !original.contains('\n') {
        let restored = |text: String| text.replace('\n', "\r");
        return yaml_like(&original.replace('\r', "\n"), manifest)
            .map(restored)
            .map_err(restored);
    }
    let reads_back = |text: &String| {
        Document { text, line: 1 }
            .parse_manifest::<Value>()
            .is_ok_and(|read| read == *manifest)
    };
    if let Some(text) = relabelled(original, manifest).filter(reads_back) {
        return Ok(text);
    }
    let old: Vec<&str> = original.lines().collect();
    let (mut head, old) = old.split_at(lines_before_content(original).min(old.len()));
    if head.is_empty() && original.starts_with("---") {
        head = &["---"];
    }
    let new = block_yaml::lines(manifest, list_indent(old));
    let joined = |body: &[String]| {
        let lines = head.iter().copied().chain(body.iter().map(String::as_str));
        lines
            .flat_map(|line| [line, line_end(original)])
            .collect::<String>()
    };
    let had_comments = old.iter().any(|line| !split_comment(line).1.is_empty());
    match Some(joined(&respelled(old, &new))).filter(reads_back) {
        Some(text) => Ok(text),
        None if had_comments => Err(joined(&new)),
        None => Ok(joined(&new)),
    }
}

/// The original with only its `apiVersion` replaced, which is all that most kinds need.
fn relabelled(original: &str, manifest: &Value) -> Option<String> {
    let before: Value = Document {
        text: original,
        line: 1,
    }
    .parse_manifest()
    .ok()?;
    let (old, new) = (
        before["apiVersion"].as_str()?,
        manifest["apiVersion"].as_str()?,
    );
    let relabel = |line: &str| {
        if line.starts_with("apiVersion:") {
            line.replacen(old, new, 1)
        } else {
            line.to_owned()
        }
    };
    Some(original.split_inclusive('\n').map(relabel).collect())
}

fn respelled(old: &[&str], new: &[String]) -> Vec<String> {
    let old_gists: Vec<_> = old.iter().map(|line| gist(line)).collect();
    let new_gists: Vec<_> = new.iter().map(|line| gist(line)).collect();
    let deadline = Some(Instant::now() + MATCHING_TIME);
    let mut lines = Vec::new();
    for step in
        similar::capture_diff_slices_deadline(Algorithm::Myers, &old_gists, &new_gists, deadline)
    {
        let (tag, old_range, new_range) = step.as_tag_tuple();
        if tag == DiffTag::Equal {
            let pairs = old[old_range].iter().zip(&new[new_range]);
            lines.extend(
                pairs.map(|(old, new)| [split_indent(new).0, split_indent(old).1].concat()),
            );
            continue;
        }
        // Comments after the last content that went belong to whatever follows it.
        let gone = &old[old_range];
        let last_content = gone
            .iter()
            .rposition(|line| !split_comment(line).0.is_empty());
        let (among, after) = gone.split_at(last_content.map_or(0, |last| last + 1));
        lines.extend(comments(among, new.get(new_range.start)));
        lines.extend_from_slice(&new[new_range.clone()]);
        lines.extend(comments(after, new.get(new_range.end)));
    }
    lines
}

/// The comments and blank lines among `lines`, indented to stand above `next`.
fn comments(lines: &[&str], next: Option<&String>) -> impl Iterator<Item = String> {
    let indent = next.map_or("", |line| split_indent(line).0);
    lines
        .iter()
        .filter_map(move |line| match split_comment(line) {
            ("", "") => Some(String::new()),
            (_, "") => None,
            (_, comment) => Some([indent, comment].concat()),
        })
}

/// What a line says, apart from its indentation, quotes and comment.
fn gist(line: &str) -> String {
    match split_comment(line) {
        ("", comment) => comment.to_owned(),
        (content, _) => in_decimal(content).unwrap_or_else(|| content.replace(['"', '\''], "")),
    }
}

/// A field with an octal value, such as a file mode, as it is written afresh.
fn in_decimal(content: &str) -> Option<String> {
    let (key, octal) = content.rsplit_once(": 0")?;
    Some(format!("{key}: {}", u32::from_str_radix(octal, 8).ok()?))
}

/// A line's content and its comment, each trimmed and perhaps empty.
fn split_comment(line: &str) -> (&str, &str) {
    let is_outside_quotes = |before: &str| {
        ['"', '\'']
            .iter()
            .all(|quote| before.matches(*quote).count().is_multiple_of(2))
    };
    let starts_comment = |&(at, _): &(usize, &str)| {
        (at == 0 || line[..at].ends_with([' ', '\t'])) && is_outside_quotes(&line[..at])
    };
    let start = line
        .match_indices('#')
        .take(100)
        .find(starts_comment)
        .map_or(line.len(), |(at, _)| at);
    (line[..start].trim(), line[start..].trim())
}

fn split_indent(line: &str) -> (&str, &str) {
    line.split_at(line.len() - line.trim_start_matches([' ', '\t']).len())
}

/// Whether the first list of the original stands in from its key, as a width.
fn list_indent(lines: &[&str]) -> usize {
    let content: Vec<_> = lines
        .iter()
        .filter(|line| !split_comment(line).0.is_empty())
        .collect();
    let first_list = content
        .array_windows()
        .find(|[_, item]| item.trim_start().starts_with("- "));
    match first_list {
        Some([key, item]) if split_indent(item).0.len() > split_indent(key).0.len() => 2,
        _ => 0,
    }
}

fn line_end(original: &str) -> &'static str {
    if original.contains("\r\n") {
        "\r\n"
    } else {
        "\n"
    }
}
