//! Generates seeded objects from a version's schema.
//!
//! A schema does not say which strings are host names or which fields exclude each other, so
//! `hints.yaml` does. Every field that it leaves open is generated from its type.

use std::sync::LazyLock;

use fastrand::Rng;
use indexmap::IndexMap;
use serde_json::{Value, json};
use xtask::lab;

use crate::api::yaml;
use crate::convert::Object;
use crate::schema::{self, Form, Release, Scalar, Shape};

#[derive(serde::Deserialize)]
struct Hints {
    objects: IndexMap<String, usize>,
    choices: IndexMap<String, Vec<Value>>,
}

static HINTS: LazyLock<Hints> =
    LazyLock::new(|| yaml::from_bytes(include_bytes!("hints.yaml")).unwrap());

pub(super) fn objects_per_version(kind: &str) -> usize {
    HINTS
        .objects
        .get(kind)
        .copied()
        .unwrap_or(HINTS.objects["other"])
}

pub(super) struct Generator<'a> {
    api_version: &'a str,
    kind: &'a str,
    release: Release,
    random: Rng,
    /// Unique to the object, and no part of what is seeded, since servers are shared.
    id: String,
}

impl<'a> Generator<'a> {
    pub(super) fn new(api_version: &'a str, kind: &'a str, release: Release, seed: usize) -> Self {
        let seed =
            xxhash_rust::xxh3::xxh3_64(format!("{seed} {release} {api_version} {kind}").as_bytes());
        Self {
            api_version,
            kind,
            release,
            random: Rng::with_seed(seed),
            id: String::new(),
        }
    }

    pub(super) fn object(&mut self, namespace: &str) -> Value {
        self.id = format!("x{}", lab::random_hex(6));
        let shape = schema::of(self.api_version, self.kind).expect(self.kind);
        let mut object = self.value(&shape, self.kind, true).unwrap();
        object["apiVersion"] = self.api_version.into();
        object["kind"] = self.kind.into();
        let octets = [0; 2].map(|_| fastrand::u8(1..255).to_string()).join(".");
        let text = object
            .to_string()
            .replace("$id", &self.id)
            .replace("$namespace", namespace);
        serde_json::from_str(&text.replace("$octets", &octets)).unwrap()
    }

    /// The hint whose pattern is the longest that ends `path`. One that names the kind wins.
    fn choices(&self, path: &str) -> Option<&'static [Value]> {
        let fits = |pattern: &str| {
            let (kinds, end) = pattern.split_once(' ').unwrap_or(("", pattern));
            let is_kind = kinds.is_empty() || kinds.split('|').any(|kind| self.kind.contains(kind));
            let ends = end
                .split('|')
                .filter(|end| path == *end || path.ends_with(&format!(".{end}")));
            Some((
                !kinds.is_empty(),
                ends.map(str::len).max().filter(|_| is_kind)?,
            ))
        };
        let fitting = HINTS
            .choices
            .iter()
            .filter_map(|(pattern, choices)| Some((fits(pattern)?, choices)));
        fitting
            .max_by_key(|(rank, _)| *rank)
            .map(|(_, choices)| choices.as_slice())
    }

    fn value(&mut self, shape: &Shape, path: &str, is_needed: bool) -> Option<Value> {
        match self.choices(path) {
            Some(choices) => {
                let choices = choices
                    .iter()
                    .filter(|choice| !is_needed || !choice.is_null());
                let choices: Vec<_> = choices.filter(|choice| self.fits(choice, shape)).collect();
                let choice = self.random.choice(choices)?;
                self.fill(choice, shape, path)
            }
            None => (is_needed || shape.is_required() || self.random.bool())
                .then(|| self.of_type(shape, path)),
        }
    }

    /// Whether this version and release have the fields that a template demands.
    fn fits(&self, template: &Value, shape: &Shape) -> bool {
        let fields = template
            .as_object()
            .filter(|_| shape.form() == Form::Object)
            .into_iter()
            .flatten();
        let mut demanded =
            fields.filter(|(key, value)| *key != "..." && !value.is_null() && *value != "?");
        demanded.all(|(key, _)| {
            shape
                .field(key)
                .is_some_and(|field| field.is_kept_by(self.release))
        })
    }

    fn fill(&mut self, template: &Value, shape: &Shape, path: &str) -> Option<Value> {
        match template {
            Value::Null => None,
            Value::String(text) if text == "!" => Some(self.of_type(shape, path)),
            Value::Object(fixed)
                if shape.form() == Form::Object && shape.type_name() != Some("JSONSchemaProps") =>
            {
                Some(self.fields(shape, path, Some(fixed)))
            }
            literal => Some(literal.clone()),
        }
    }

    fn fields(&mut self, shape: &Shape, path: &str, template: Option<&Object>) -> Value {
        let mut object = Object::new();
        for (name, field) in shape.fields() {
            let path = format!("{path}.{name}");
            let value = match template.map(|template| template.get(name).or(template.get("..."))) {
                _ if !field.is_kept_by(self.release) => None,
                Some(None) => None,
                Some(Some(fixed)) if fixed == "!" => self.value(&field, &path, true),
                Some(Some(fixed)) if fixed != "?" => self.fill(fixed, &field, &path),
                _ => self.value(&field, &path, false),
            };
            object.extend(value.map(|value| (name.to_owned(), value)));
        }
        object.into()
    }

    fn of_type(&mut self, shape: &Shape, path: &str) -> Value {
        let count = self.random.usize(1..=2);
        match shape.form() {
            Form::Object => self.fields(shape, path, None),
            Form::List => {
                let (element, path) = (shape.element().unwrap(), format!("{path}[]"));
                (0..count)
                    .filter_map(|_| self.value(&element, &path, true))
                    .collect()
            }
            Form::Map => {
                let (value, path) = (shape.map_value().unwrap(), format!("{path}.*"));
                (0..count)
                    .filter_map(|_| Some((self.word(), self.value(&value, &path, true)?)))
                    .collect()
            }
            Form::Any => json!({"free": [self.word()]}),
            Form::Scalar(scalar) => {
                let allowed = self.random.choice(shape.enum_values().collect::<Vec<_>>());
                allowed.map_or_else(|| self.scalar(scalar), Value::from)
            }
        }
    }

    fn scalar(&mut self, scalar: Scalar) -> Value {
        let digit = self.random.u8(0..10);
        match scalar {
            Scalar::String => self.word().into(),
            Scalar::Bool => self.random.bool().into(),
            Scalar::Int32 | Scalar::Int64 | Scalar::Float => digit.into(),
            Scalar::Bytes => "aGk=".into(),
            Scalar::Time => format!("2024-03-01T10:00:0{digit}Z").into(),
            Scalar::MicroTime => format!("2024-03-01T10:00:00.12345{digit}Z").into(),
            Scalar::Quantity => {
                format!("{}{}", digit + 1, ["", "m", "Mi"][usize::from(digit % 3)]).into()
            }
            Scalar::IntOrString if digit.is_multiple_of(2) => digit.into(),
            Scalar::IntOrString => format!("{digit}0%").into(),
        }
    }

    fn word(&mut self) -> String {
        (0..5).map(|_| self.random.lowercase()).collect()
    }
}
