//! Runs a step on a CRD's `openAPIV3Schema` instead of on an object.
//!
//! The result describes a version that no member serves. It errs towards accepting: what an
//! expression makes is free-form, and constraints that may name a moved field are left out, since
//! a client validates against this schema and the member still validates against its own.

use serde_json::{Map, Value, json};

use super::place::Keys;
use super::step::{Action, Direction, Embed, Step, Wrapper, counterpart};
use crate::schema::Step as Segment;
use crate::schema::{Form, Scalar, Shape};

pub(super) const FREE_FORM: &str = "x-kubernetes-preserve-unknown-fields";
const LIST_KEYS: &str = "x-kubernetes-list-map-keys";

/// Keywords of an object or list that speak of the fields inside it.
const CONSTRAINTS: [&str; 7] = [
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "default",
    "example",
    "x-kubernetes-validations",
];

/// Some built-in types contain themselves.
const EMBEDDED_DEPTH: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// For OpenAPI: an embedded part is described in full.
    Publish,
    /// For comparing with a CRD, which may describe any subset of an embedded part.
    Compare,
}

/// The schema of a field, and whether every object has that field.
struct Field {
    schema: Value,
    required: bool,
}

impl Field {
    fn free_form() -> Self {
        Self {
            schema: free_form(),
            required: false,
        }
    }
}

fn free_form() -> Value {
    json!({FREE_FORM: true})
}

impl Step {
    pub(super) fn reshape(&self, schema: &mut Value, direction: Direction, purpose: Purpose) {
        descend(schema, &self.within.0, &mut |schema| {
            self.reshape_inside(schema, direction, purpose)
        });
    }

    fn reshape_inside(&self, schema: &mut Value, direction: Direction, purpose: Purpose) {
        let mut in_place = |field: &Keys, change: &mut dyn FnMut(&mut Value)| {
            descend(schema, &segments(field), change)
        };
        match &self.action {
            Action::Move { from, to } => {
                let (source, target) = direction.orient(from, to);
                let moved = take(schema, source, self.fixed_keys());
                put(schema, target, moved.unwrap_or_else(Field::free_form));
            }
            Action::Wrap {
                field,
                wrapper,
                wraps,
            } => in_place(field, &mut |found| {
                *found = match (wrapper, *wraps == direction) {
                    (Wrapper::List, true) => json!({"type": "array", "items": found}),
                    (Wrapper::Key(key), true) => {
                        json!({"type": "object", "properties": {key: found}})
                    }
                    (Wrapper::List, false) => {
                        child(found, &Segment::AnyItem).map_or_else(free_form, Value::take)
                    }
                    (Wrapper::Key(key), false) => {
                        child(found, &Segment::Key(key.clone())).map_or_else(free_form, Value::take)
                    }
                };
            }),
            Action::Enum { field, values } => {
                in_place(field, &mut |found| map_enum(found, values, direction))
            }
            Action::Default { field, .. } => {
                if let Some((last, parents)) = field.split_last() {
                    descend(schema, &segments(parents), &mut |parent| {
                        unrequire(parent, last);
                    });
                }
            }
            Action::Drop { field, drops } if *drops == direction => {
                drop(take(schema, field, usize::MAX))
            }
            Action::Drop { field, .. } => {
                if let Some((last, parents)) = field.split_last() {
                    descend(schema, &segments(parents), &mut |parent| {
                        if child(parent, &Segment::Key(last.clone())).is_none() {
                            put(parent, std::slice::from_ref(last), Field::free_form());
                        }
                    });
                }
            }
            Action::Embed(embed) => in_place(&embed.field, &mut |found| {
                *found = embedded(embed, found, direction, purpose)
            }),
            Action::Cel(cel) => {
                let (sources, targets) = direction.orient(&cel.from, &cel.to);
                for source in sources {
                    take(schema, source, self.fixed_keys());
                }
                for target in targets {
                    put(schema, target, Field::free_form());
                }
            }
        }
    }
}

fn segments(keys: &[String]) -> Vec<Segment> {
    keys.iter().cloned().map(Segment::Key).collect()
}

fn child<'a>(schema: &'a mut Value, segment: &Segment) -> Option<&'a mut Value> {
    let found = match segment {
        Segment::Key(key) | Segment::Item(key) => schema.get_mut("properties")?.get_mut(key),
        Segment::AnyItem | Segment::Index(_) => schema.get_mut("items"),
        Segment::AnyValue => schema.get_mut("additionalProperties"),
    };
    found.filter(|found| found.is_object())
}

/// Changes the schema at `path`, if there is one, and loosens those around it.
fn descend(schema: &mut Value, path: &[Segment], change: &mut dyn FnMut(&mut Value)) {
    let Some((segment, rest)) = path.split_first() else {
        return change(schema);
    };
    if let Some(inner) = child(schema, segment) {
        descend(inner, rest, change);
    }
    // `.*` also visits the named fields of an object.
    if let (Segment::AnyValue, Some(Value::Object(fields))) =
        (segment, schema.get_mut("properties"))
    {
        fields
            .values_mut()
            .for_each(|inner| descend(inner, rest, change));
    }
    loosen(schema);
}

fn loosen(schema: &mut Value) {
    let is_field = |key: &Value| {
        key.as_str()
            .is_some_and(|key| schema["items"]["properties"].get(key).is_some())
    };
    let keeps_keys = schema[LIST_KEYS]
        .as_array()
        .is_none_or(|keys| keys.iter().all(is_field));
    if let Value::Object(schema) = schema {
        schema.retain(|keyword, _| !CONSTRAINTS.contains(&keyword.as_str()));
        if !keeps_keys {
            schema.retain(|keyword, _| !keyword.starts_with("x-kubernetes-list-"));
        }
    }
}

/// Whether the field was required.
fn unrequire(schema: &mut Value, key: &str) -> bool {
    let Some(Value::Array(required)) = schema.get_mut("required") else {
        return false;
    };
    let was_required = required.iter().any(|name| name == key);
    required.retain(|name| name != key);
    if let (true, Value::Object(schema)) = (required.is_empty(), schema) {
        schema.shift_remove("required");
    }
    was_required
}

/// Removes a field, and the parents that it leaves without fields, except the outer `keep`.
fn take(schema: &mut Value, keys: &[String], keep: usize) -> Option<Field> {
    let Some((key, rest)) = keys.split_first() else {
        return Some(Field {
            schema: std::mem::replace(schema, json!({})),
            required: true,
        });
    };
    let inner = child(schema, &Segment::Key(key.clone()))?;
    let mut taken = take(inner, rest, keep.saturating_sub(1))?;
    let is_hollow =
        inner["properties"].as_object().is_some_and(Map::is_empty) && inner[FREE_FORM] != true;
    let is_required = schema["required"]
        .as_array()
        .is_some_and(|required| required.iter().any(|name| name == key));
    // `spec` is seldom declared required, yet a field that moves inside it is as required as before.
    taken.required &= is_required || (keep > 0 && !rest.is_empty());
    if rest.is_empty() || (is_hollow && keep == 0) {
        unrequire(schema, key);
        schema
            .get_mut("properties")?
            .as_object_mut()?
            .shift_remove(key);
    }
    loosen(schema);
    Some(taken)
}

fn put(schema: &mut Value, keys: &[String], field: Field) {
    let Some((key, rest)) = keys.split_first() else {
        *schema = field.schema;
        return;
    };
    // A map or a free-form value takes any key already.
    let is_open = schema.get("additionalProperties").is_some()
        || (schema[FREE_FORM] == true && schema.get("properties").is_none());
    let Some(object) = schema.as_object_mut().filter(|_| !is_open) else {
        return;
    };
    object.entry("type").or_insert("object".into());
    if field.required
        && rest.is_empty()
        && let Value::Array(required) = object.entry("required").or_insert(json!([]))
        && !required.iter().any(|name| name == key)
    {
        required.push(key.as_str().into());
    }
    if let Value::Object(properties) = object.entry("properties").or_insert(json!({})) {
        // The API server describes metadata itself, whatever a CRD says.
        if key != "metadata" || rest.first().is_none_or(|next| next != "annotations") {
            put(properties.entry(key).or_insert(json!({})), rest, field);
        }
    }
}

fn map_enum(schema: &mut Value, values: &[(String, String)], direction: Direction) {
    let Value::Object(schema) = schema else {
        return;
    };
    schema.retain(|keyword, _| {
        ![
            "pattern",
            "minLength",
            "maxLength",
            "x-kubernetes-validations",
        ]
        .contains(&keyword.as_str())
    });
    if let Some(Value::String(default)) = schema.get_mut("default") {
        *default = counterpart(values, default, direction).to_owned();
    }
    if let Some(Value::Array(allowed)) = schema.get_mut("enum") {
        let mut mapped = indexmap::IndexSet::new();
        for text in allowed.iter().filter_map(Value::as_str) {
            mapped.insert(counterpart(values, text, direction));
            let pairs = values
                .iter()
                .map(|(version, hub)| direction.orient(version, hub));
            mapped.extend(
                pairs
                    .filter(|(source, _)| *source == text)
                    .map(|(_, target)| target.as_str()),
            );
        }
        *allowed = mapped.into_iter().map(Value::from).collect();
    }
}

fn embedded(embed: &Embed, old: &Value, direction: Direction, purpose: Purpose) -> Value {
    let (_, target) = direction.orient(&embed.from, &embed.to);
    let shape =
        crate::schema::of(target, &embed.kind).and_then(|kind| kind.field(&embed.part_name));
    let shape = shape.filter(|_| purpose == Purpose::Publish);
    let mut schema = shape.map_or_else(free_form, |shape| describe(&shape, EMBEDDED_DEPTH));
    if let (Value::Object(schema), Some(description)) = (&mut schema, old.get("description")) {
        schema.insert("description".to_owned(), description.clone());
    }
    schema
}

/// A built-in type as a CRD would spell it out.
fn describe(shape: &Shape, depth: usize) -> Value {
    let Some(depth) = depth.checked_sub(1) else {
        return free_form();
    };
    let inner =
        |shape: Option<Shape>| shape.map_or_else(free_form, |shape| describe(&shape, depth));
    match shape.form() {
        Form::Object => {
            let fields = shape
                .fields()
                .map(|(name, field)| (name.to_owned(), describe(&field, depth)));
            json!({"type": "object", "properties": fields.collect::<Map<_, _>>()})
        }
        Form::List => json!({"type": "array", "items": inner(shape.element())}),
        Form::Map => json!({"type": "object", "additionalProperties": inner(shape.map_value())}),
        Form::Scalar(Scalar::String) => json!({"type": "string"}),
        Form::Scalar(Scalar::Bool) => json!({"type": "boolean"}),
        Form::Scalar(Scalar::Int32 | Scalar::Int64) => json!({"type": "integer"}),
        Form::Scalar(_) | Form::Any => free_form(),
    }
}
