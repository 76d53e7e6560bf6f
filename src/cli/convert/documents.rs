//! Rewrites the text of one file, document by document, each in the format that it came in.

use serde_json::Value;

use super::layout;
use crate::api::yaml::{self, Document};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Rewrites one document, and gives the warnings about it or the reason why it stays as it is.
pub(super) type Change<'a> = dyn Fn(&mut Value) -> Result<Vec<String>, String> + 'a;

#[derive(Debug, Default)]
pub(super) struct Rewritten {
    pub(super) text: String,
    pub(super) is_changed: bool,
    pub(super) remarks: Vec<Remark>,
}

#[derive(Debug)]
pub(super) struct Remark {
    pub(super) line: Option<usize>,
    pub(super) is_error: bool,
    pub(super) text: String,
}

impl Rewritten {
    pub(super) fn unreadable(line: Option<usize>, problem: impl ToString) -> Self {
        let remark = Remark {
            line,
            is_error: true,
            text: problem.to_string(),
        };
        Self {
            remarks: vec![remark],
            ..Self::default()
        }
    }
}

pub(super) fn rewrite_file(bytes: &[u8], change: &Change<'_>) -> Rewritten {
    let text = match yaml::decode(bytes) {
        Ok(text) => text,
        Err(error) => return Rewritten::unreadable(error.line, error.problem),
    };
    let mut rewriter = Rewriter {
        change,
        file: Rewritten::default(),
    };
    if bytes.starts_with(BYTE_ORDER_MARK.as_bytes()) {
        rewriter.file.text.push_str(BYTE_ORDER_MARK);
    }
    for document in yaml::documents(&text) {
        match json_values(document.text) {
            Some(values) => rewriter.json(document, values),
            None => rewriter.yaml(document),
        }
    }
    rewriter.file
}

/// The documents of a file that can be read.
pub(super) fn values(bytes: &[u8]) -> Vec<Value> {
    let text = yaml::decode(bytes).unwrap_or_default();
    let read = |document: Document<'_>| match json_values(document.text) {
        Some(values) => values.into_iter().map(|(value, _)| value).collect(),
        None => Vec::from_iter(document.parse_manifest().ok()),
    };
    let documents = yaml::documents(&text).into_iter();
    documents
        .filter(|document| !document.is_empty())
        .flat_map(read)
        .collect()
}

/// What a file in a folder turns out to be.
pub(super) enum Content {
    Manifests,
    /// Manifests with `{{ … }}` in them, which only Helm or the like can read.
    Template,
    /// Such as a chart's values.
    Other,
}

/// A manifest with a mistake in it is still one, so this goes by the keys in the text.
pub(super) fn classify(bytes: &[u8], rewritten: &Rewritten) -> Content {
    let text = yaml::decode(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes));
    let is_json = text.trim_start().starts_with('{');
    let has = |key: &str| match is_json {
        true => text.contains(key),
        false => yaml::lines(&text).any(|line| {
            let rest = line.trim_start_matches(['"', '\'']).strip_prefix(key);
            rest.is_some_and(|rest| rest.trim_start_matches(['"', '\'', ' ']).starts_with(':'))
        }),
    };
    let keys = ["apiVersion", "kind", "metadata"].into_iter();
    if rewritten.remarks.iter().all(|remark| !remark.is_error) {
        Content::Manifests
    } else if keys.filter(|key| has(key)).count() < 2 {
        Content::Other
    } else if text.contains("{{") && !rewritten.is_changed {
        Content::Template
    } else {
        Content::Manifests
    }
}

/// Joins files into one stream that kubectl can read.
pub(super) fn join(mut files: Vec<String>) -> String {
    files.retain(|file| !file.is_empty());
    if files.len() < 2 {
        return files.concat();
    }
    let files = files
        .iter()
        .map(|file| file.trim_start_matches(BYTE_ORDER_MARK));
    let is_all_json = files.clone().all(|file| json_values(file).is_some());
    let mut stream = String::new();
    for file in files {
        // kubectl takes a stream that starts with a brace for JSON throughout.
        let is_yaml_start = stream.is_empty() && !file.trim_start().starts_with('{');
        if !is_all_json && !is_yaml_start && !file.starts_with("---") {
            stream.push_str("---\n");
        }
        stream.push_str(file);
        if !stream.ends_with('\n') {
            stream.push('\n');
        }
    }
    stream
}

/// The objects of a JSON stream, each with the offset of its end. `None` if this is not one.
fn json_values(text: &str) -> Option<Vec<(Value, usize)>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter();
    let mut values = Vec::new();
    while let Some(value) = stream.next() {
        values.push((value.ok()?, stream.byte_offset()));
    }
    Some(values)
}

struct Rewriter<'a> {
    change: &'a Change<'a>,
    file: Rewritten,
}

impl Rewriter<'_> {
    fn yaml(&mut self, document: Document<'_>) {
        let line = document.line + layout::lines_before_content(document.text);
        let parsed = if document.is_empty() {
            Ok(Value::Null)
        } else {
            document.parse_manifest()
        };
        let changed = match parsed {
            Ok(Value::Null) => None,
            Ok(manifest) => self.changed(&manifest, line),
            Err(error) => {
                self.remark(error.line.unwrap_or(line), true, error.problem);
                None
            }
        };
        let Some(manifest) = changed else {
            return self.file.text.push_str(document.text);
        };
        let text = layout::yaml_like(document.text, &manifest).unwrap_or_else(|plain| {
            self.remark(line, false, "comments could not be carried over".to_owned());
            plain
        });
        self.file.text.push_str(&text);
    }

    fn json(&mut self, document: Document<'_>, values: Vec<(Value, usize)>) {
        let (mut start, mut line) = (0, document.line);
        for (manifest, end) in values {
            let spaced = &document.text[start..end];
            let (space, text) = spaced.split_at(spaced.len() - spaced.trim_start().len());
            line += space.matches('\n').count();
            let changed = self
                .changed(&manifest, line)
                .map(|manifest| layout::json_like(text, &manifest));
            self.file
                .text
                .extend([space, changed.as_deref().unwrap_or(text)]);
            (start, line) = (end, line + text.matches('\n').count());
        }
        self.file.text.push_str(&document.text[start..]);
    }

    fn changed(&mut self, manifest: &Value, line: usize) -> Option<Value> {
        let rewritten = self.rewritten(manifest, line);
        self.file.is_changed |= rewritten != *manifest;
        (rewritten != *manifest).then_some(rewritten)
    }

    /// The manifest as it should be, or as it is if that fails.
    fn rewritten(&mut self, manifest: &Value, line: usize) -> Value {
        let kind = manifest["kind"].as_str().unwrap_or_default();
        if let (Some(item_kind), Some(items)) =
            (kind.strip_suffix("List"), manifest["items"].as_array())
        {
            return self.rewritten_list(manifest, item_kind, items, line);
        }
        let subject = match manifest["metadata"]["name"].as_str() {
            _ if kind.is_empty() => String::new(),
            Some(name) => format!("{kind} {name}: "),
            None => format!("{kind}: "),
        };
        let mut rewritten = manifest.clone();
        match (self.change)(&mut rewritten) {
            Ok(remarks) => {
                for remark in remarks {
                    self.remark(line, false, format!("{subject}{remark}"));
                }
                rewritten
            }
            Err(error) => {
                self.remark(line, true, format!("{subject}{error}"));
                manifest.clone()
            }
        }
    }

    /// The items of a list of one kind, such as an `IngressList`, take their type from the list.
    fn rewritten_list(
        &mut self,
        list: &Value,
        item_kind: &str,
        items: &[Value],
        line: usize,
    ) -> Value {
        let mut rewritten = list.clone();
        let mut converted = Vec::new();
        for item in items {
            let mut typed = item.clone();
            if let Some(fields) = typed
                .as_object_mut()
                .filter(|fields| !item_kind.is_empty() && !fields.contains_key("kind"))
            {
                fields.shift_insert(0, "kind".to_owned(), item_kind.into());
                fields.shift_insert(0, "apiVersion".to_owned(), list["apiVersion"].clone());
            }
            converted.push((self.rewritten(&typed, line), typed));
        }
        if converted.iter().all(|(new, old)| new == old) {
            return rewritten;
        }
        // Every item now states its type, so one that failed does not mislead.
        if let Some((first, _)) = converted
            .iter()
            .find(|(new, old)| !item_kind.is_empty() && new != old)
        {
            rewritten["apiVersion"] = first["apiVersion"].clone();
        }
        rewritten["items"] = converted.into_iter().map(|(new, _)| new).collect();
        rewritten
    }

    fn remark(&mut self, line: usize, is_error: bool, text: String) {
        self.file.remarks.push(Remark {
            line: Some(line),
            is_error,
            text,
        });
    }
}
