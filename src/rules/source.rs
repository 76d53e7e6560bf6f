//! Reads YAML files into values that remember their lines.
//!
//! `api::yaml` decides what a document means. It keeps no positions, so a second pass over the
//! parser's events notes the line of every key and list item.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser};

use super::mistake::{Location, Mistakes};
use crate::api::yaml;

/// Far above the largest bundles of CRDs, and a stop for a path such as `/dev/zero`.
const MAX_FILE_BYTES: u64 = 32 << 20;

/// One non-empty YAML document.
#[derive(Debug)]
pub(super) struct Document {
    file: Arc<str>,
    value: Value,
    /// By the keys and indexes that lead there.
    lines: HashMap<Vec<String>, usize>,
}

/// A value in a document.
#[derive(Debug, Clone)]
pub(super) struct Node<'a> {
    pub(super) value: &'a Value,
    document: &'a Document,
    trail: Vec<String>,
}

impl Document {
    pub(super) fn root(&self) -> Node<'_> {
        Node {
            value: &self.value,
            document: self,
            trail: Vec::new(),
        }
    }
}

impl<'a> Node<'a> {
    /// What an alias brought in is located at the alias.
    pub(super) fn location(&self) -> Location {
        let mut trails = (0..=self.trail.len())
            .rev()
            .map(|length| &self.trail[..length]);
        let line = trails.find_map(|trail| self.document.lines.get(trail));
        Location {
            file: Arc::clone(&self.document.file),
            line: line.copied(),
        }
    }

    /// The key or index under which its parent holds it.
    pub(super) fn key(&self) -> &str {
        self.trail.last().map_or("", String::as_str)
    }

    /// A key with nothing after it counts as absent.
    pub(super) fn get(&self, key: &str) -> Option<Self> {
        let value = self.value.get(key).filter(|value| !value.is_null())?;
        Some(self.child(key.to_owned(), value))
    }

    /// The entries of a map or the items of a list.
    pub(super) fn children(&self) -> Vec<Self> {
        match self.value {
            Value::Object(map) => map
                .iter()
                .map(|(key, value)| self.child(key.clone(), value))
                .collect(),
            Value::Array(items) => {
                let items = items.iter().enumerate();
                items
                    .map(|(index, value)| self.child(index.to_string(), value))
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    fn child(&self, key: String, value: &'a Value) -> Self {
        let mut trail = self.trail.clone();
        trail.push(key);
        Self {
            value,
            document: self.document,
            trail,
        }
    }
}

/// The documents of these files, and of the YAML files directly in these folders.
pub(super) fn read(paths: &[PathBuf], mistakes: &mut Mistakes) -> Vec<Document> {
    let mut seen = Vec::new();
    let mut documents = Vec::new();
    for path in paths {
        for file in files(path, mistakes) {
            let identity = file.canonicalize().unwrap_or_else(|_| file.clone());
            if seen.contains(&identity) {
                continue;
            }
            seen.push(identity);
            match contents(&file) {
                Ok(bytes) => documents.extend(parse(&file.to_string_lossy(), &bytes, mistakes)),
                Err(error) => unreadable(&file, &error, mistakes),
            }
        }
    }
    documents
}

fn files(path: &Path, mistakes: &mut Mistakes) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.to_owned()];
    }
    let entries =
        fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = match entries {
        Ok(files) => files,
        Err(error) => {
            unreadable(path, &error, mistakes);
            return Vec::new();
        }
    };
    files.retain(|file| is_yaml(file));
    files.sort();
    if files.is_empty() {
        let suggestion = "name the folder that holds them, or the files themselves";
        mistakes.error(
            &whole(path),
            "this folder has no .yaml or .yml files",
            suggestion,
        );
    }
    files
}

/// Hidden files are editors' leavings, or the machinery of a mounted ConfigMap.
fn is_yaml(file: &Path) -> bool {
    let name = file
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml"))
}

fn contents(file: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(file)?
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!(
            "it is larger than {} MiB",
            MAX_FILE_BYTES >> 20
        )));
    }
    Ok(bytes)
}

fn unreadable(path: &Path, error: &io::Error, mistakes: &mut Mistakes) {
    mistakes.error(
        &whole(path),
        format!("cannot read it: {error}"),
        "check the path and its permissions",
    );
}

pub(super) fn whole(path: &Path) -> Location {
    Location {
        file: path.to_string_lossy().into(),
        line: None,
    }
}

/// The documents in the bytes of one file. A broken one does not hide the others.
pub(super) fn parse(name: &str, bytes: &[u8], mistakes: &mut Mistakes) -> Vec<Document> {
    let file: Arc<str> = name.into();
    let at = |line| Location {
        file: Arc::clone(&file),
        line,
    };
    let text = match yaml::decode(bytes) {
        Ok(text) => text,
        Err(error) => {
            mistakes.error(
                &at(error.line),
                error.problem,
                "check that this is the file you meant",
            );
            return Vec::new();
        }
    };
    let mut written = yaml::documents(&text);
    written.retain(|document| !document.is_empty());
    if written.is_empty() {
        mistakes.error(&at(None), "this file is empty", "fill it in or remove it");
    }
    let mut documents = Vec::new();
    for document in written {
        match document.parse() {
            Ok(value) => documents.push(Document { file: Arc::clone(&file), value, lines: lines(document) }),
            Err(error) => mistakes.error(
                &at(error.line),
                format!("this is not valid YAML: {}", error.problem),
                "indent with spaces, write each key once, and put double quotes around a value that has `: ` in it or starts with a bracket or a quote",
            ),
        }
    }
    documents
}

/// A map or list whose end the parser has not reached.
enum Open {
    Map { key: Option<String> },
    List { next: usize },
}

fn lines(document: yaml::Document<'_>) -> HashMap<Vec<String>, usize> {
    let mut lines = HashMap::new();
    let mut open: Vec<(Vec<String>, Open)> = Vec::new();
    for (event, span) in Parser::new_from_str(document.text).map_while(Result::ok) {
        let (text, opened) = match event {
            Event::Scalar(text, ..) => (text.into_owned(), None),
            Event::Alias(..) => (String::new(), None),
            Event::MappingStart(..) => (String::new(), Some(Open::Map { key: None })),
            Event::SequenceStart(..) => (String::new(), Some(Open::List { next: 0 })),
            Event::MappingEnd | Event::SequenceEnd => {
                open.pop();
                continue;
            }
            _ => continue,
        };
        let trail = match open.last_mut() {
            None => Vec::new(),
            Some((parent, Open::List { next })) => {
                *next += 1;
                [&parent[..], &[(*next - 1).to_string()]].concat()
            }
            // Keys and values alternate. The key comes first, so its line is the one kept.
            Some((parent, Open::Map { key })) => {
                let name = key.take().unwrap_or_else(|| key.insert(text).clone());
                [&parent[..], &[name]].concat()
            }
        };
        lines
            .entry(trail.clone())
            .or_insert(document.line + span.start.line().saturating_sub(1));
        open.extend(opened.map(|opened| (trail, opened)));
    }
    lines
}
