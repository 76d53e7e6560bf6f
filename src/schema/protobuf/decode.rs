//! Reads a protobuf body by the facts.
//!
//! A body is `k8s\0` and an envelope with the apiVersion, the kind and the object. Go clients write
//! every field that is no pointer, set or not, so the JSON leaves out what Go's `omitempty` would.
//!
//! A field number beyond the facts comes from a newer client. It counts even if its value is a
//! zero: that may be an unset field, but may as well be a pointer to `false`, like `hostUsers`.

use serde_json::{Map, Value};

use super::scalar;
use crate::api::ApiError;
use crate::api::text::excerpt;
use crate::schema::path::Trail;
use crate::schema::table::Class;
use crate::schema::wire::{self, Garbled, Wire};
use crate::schema::{self, FieldPath, Form, Release, Scalar, Shape};

/// As deep as a JSON body may be.
const MAX_DEPTH: usize = 127;

/// Two bytes can stand for an object, so the body's size does not bound the tree's. A JSON body of
/// the largest size has fewer values than this.
pub(super) const MAX_VALUES: usize = 1 << 20;

/// Each is kept with its path. A newer client adds a few to each container or port.
const MAX_UNKNOWN_FIELDS: usize = 10_000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ProtobufError {
    #[error("the body is not a Kubernetes protobuf envelope")]
    Envelope,
    #[error("the protobuf body is malformed at \"{0}\"")]
    Malformed(FieldPath),
    #[error("the protobuf body is nested too deeply or holds too many values")]
    TooLarge,
    #[error("kubemeld cannot read {0} as protobuf; have the client send JSON")]
    UnknownKind(String),
    #[error(
        "the protobuf body has a field numbered {number} in \"{parent}\" that is newer than this \
         kubemeld; upgrade it, or have the client send JSON"
    )]
    UnknownField { parent: FieldPath, number: u32 },
}

impl ProtobufError {
    /// The body may well be valid, for a member that knows more than the facts do.
    pub(crate) fn is_beyond_facts(&self) -> bool {
        matches!(self, Self::UnknownKind(_) | Self::UnknownField { .. })
    }
}

impl From<ProtobufError> for ApiError {
    fn from(error: ProtobufError) -> Self {
        match error {
            _ if error.is_beyond_facts() => Self::unsupported_media_type(error),
            ProtobufError::TooLarge => Self::too_large(error),
            _ => Self::bad_request(error),
        }
    }
}

/// Refuses a body with a field that the facts lack.
pub(crate) fn decode(body: &[u8]) -> Result<Value, ProtobufError> {
    let envelope = Envelope::open(body)?;
    let partial = decode_partial(&envelope, schema::newest_release())?;
    partial.refusal(&envelope).map_or(Ok(partial.object), Err)
}

/// Skips the fields that the facts lack, as a member does that is no newer than they are.
pub(crate) fn decode_known(body: &[u8]) -> Result<Value, ProtobufError> {
    let envelope = Envelope::open(body)?;
    let partial = decode_partial(&envelope, schema::newest_release())?;
    let refusal = partial.refusal(&envelope);
    (refusal.filter(|_| partial.shape.is_none())).map_or(Ok(partial.object), Err)
}

pub(super) struct Envelope<'a> {
    pub(super) api_version: &'a str,
    pub(super) kind: &'a str,
    pub(super) message: &'a [u8],
}

impl<'a> Envelope<'a> {
    pub(super) fn open(body: &'a [u8]) -> Result<Self, ProtobufError> {
        Self::read(body).map_err(|Garbled| ProtobufError::Envelope)
    }

    fn read(body: &'a [u8]) -> Result<Self, Garbled> {
        let envelope = body.strip_prefix(b"k8s\0").ok_or(Garbled)?;
        let [type_meta, object, encoding] = wire::first_fields(envelope)?.map(scalar::bytes);
        if !encoding?.is_empty() {
            return Err(Garbled);
        }
        let text = |field| str::from_utf8(scalar::bytes(field)?).map_err(|_| Garbled);
        let [api_version, kind] = wire::first_fields(type_meta?)?.map(text);
        Ok(Self {
            api_version: api_version?,
            kind: kind?,
            message: object?,
        })
    }
}

/// As much of a body as the facts can read.
pub(super) struct Partial {
    pub(super) object: Value,
    pub(super) unknown: Vec<UnknownField>,
    /// `None` for a kind that the facts lack. Then `object` has only the metadata.
    pub(super) shape: Option<Shape>,
    /// The shape by which `object` was read.
    pub(super) read_as: Shape,
}

pub(super) struct UnknownField {
    pub(super) parent: FieldPath,
    pub(super) number: u32,
    pub(super) is_zero: bool,
}

impl Partial {
    /// The error that says what could not be read, if anything.
    pub(super) fn refusal(&self, envelope: &Envelope<'_>) -> Option<ProtobufError> {
        if self.shape.is_none() {
            let name = format!("{} {}", envelope.api_version, envelope.kind);
            return Some(ProtobufError::UnknownKind(excerpt(&name)));
        }
        self.unknown
            .first()
            .map(|field| ProtobufError::UnknownField {
                parent: field.parent.clone(),
                number: field.number,
            })
    }
}

/// Reads the fields that the releases up to `known` have.
pub(super) fn decode_partial(envelope: &Envelope<'_>, known: Release) -> Decoded<Partial> {
    let shape = schema::of(envelope.api_version, envelope.kind);
    // Every kind has its metadata in field 1, as a ConfigMap does.
    let read_as = shape.clone().or_else(|| schema::of("v1", "ConfigMap"));
    let read_as = read_as.ok_or(ProtobufError::Envelope)?;
    let metadata;
    let message = match shape {
        Some(_) => envelope.message,
        None => {
            metadata = wire::select(envelope.message, |number| number == 1).unwrap_or_default();
            &metadata
        }
    };
    let mut object = Map::new();
    object.insert("kind".into(), envelope.kind.into());
    object.insert("apiVersion".into(), envelope.api_version.into());
    let mut decoder = Decoder {
        known,
        depth: 0,
        values: 0,
        unknown: Vec::new(),
    };
    decoder.message(&read_as, &[Wire::Bytes(message)], &Trail::Root, &mut object)?;
    Ok(Partial {
        object: object.into(),
        unknown: decoder.unknown,
        shape,
        read_as,
    })
}

/// Whether some release up to `known` has this field.
pub(super) fn is_within(field: &Shape, known: Release) -> bool {
    let since = field.details().and_then(|details| details.since);
    since.is_none_or(|since| since <= known)
}

type Decoded<T = Value> = Result<T, ProtobufError>;

struct Decoder {
    known: Release,
    unknown: Vec<UnknownField>,
    depth: usize,
    values: usize,
}

impl Decoder {
    /// Adds a message's fields to `object`. The parts of a message that is written twice merge.
    fn message(
        &mut self,
        shape: &Shape,
        parts: &[Wire<'_>],
        trail: &Trail<'_>,
        object: &mut Map<String, Value>,
    ) -> Decoded<()> {
        for (field, written) in self.sort_fields(shape, parts, trail)? {
            let node = field.node();
            if node.inline {
                self.message(&field, &written, trail, object)?;
            } else if !written.is_empty() {
                let value = self.value(&field, &written, &Trail::Key(trail, &node.name))?;
                if !is_omitted(&field, &value) {
                    object.insert(node.name.to_string(), value);
                }
            } else if is_written_as_null(&field) {
                self.count()?;
                object.insert(node.name.to_string(), Value::Null);
            }
        }
        Ok(())
    }

    /// `written` is every occurrence of one field.
    fn value(&mut self, shape: &Shape, written: &[Wire<'_>], trail: &Trail<'_>) -> Decoded {
        self.count()?;
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(ProtobufError::TooLarge);
        }
        let last = written.last().copied();
        let value = match shape.form() {
            Form::Scalar(scalar) => scalar::decode(scalar, last).map_err(malformed(trail))?,
            Form::Any => self.raw(last, trail)?,
            Form::List => self.list(shape, written, trail)?,
            Form::Map => self.map(shape, written, trail)?,
            Form::Object if shape.class() == Some(Class::Union) => {
                self.union(shape, written, trail)?
            }
            Form::Object => self.object(shape, written, trail)?,
        };
        self.depth -= 1;
        Ok(value)
    }

    fn object(&mut self, shape: &Shape, written: &[Wire<'_>], trail: &Trail<'_>) -> Decoded {
        let mut object = Map::new();
        self.message(shape, written, trail, &mut object)?;
        Ok(object.into())
    }

    fn list(&mut self, shape: &Shape, written: &[Wire<'_>], trail: &Trail<'_>) -> Decoded {
        let element = shape.element().ok_or(Garbled).map_err(malformed(trail))?;
        let numeric = matches!(element.form(), Form::Scalar(Scalar::Int32 | Scalar::Int64));
        let mut items = Vec::new();
        for &item in written {
            if let (true, Wire::Bytes(mut packed)) = (numeric, item) {
                while !packed.is_empty() {
                    let number = wire::varint(&mut packed).map_err(malformed(trail))?;
                    items.push(self.value(&element, &[Wire::Varint(number)], trail)?);
                }
            } else {
                items.push(self.value(&element, &[item], &Trail::Index(trail, items.len()))?);
            }
        }
        Ok(items.into())
    }

    fn map(&mut self, shape: &Shape, written: &[Wire<'_>], trail: &Trail<'_>) -> Decoded {
        let shape = shape.map_value().ok_or(Garbled).map_err(malformed(trail))?;
        let mut entries = Map::new();
        for &entry in written {
            let (key, value) = map_entry(entry, &shape).map_err(malformed(trail))?;
            let key = String::from_utf8_lossy(key);
            let value = self.value(&shape, &value, &Trail::Key(trail, &key))?;
            entries.insert(key.into_owned(), value);
        }
        Ok(entries.into())
    }

    /// JSON that travels as bytes, such as a `RawExtension`.
    fn raw(&mut self, written: Option<Wire<'_>>, trail: &Trail<'_>) -> Decoded {
        let [json] = scalar::bytes(written)
            .and_then(wire::first_fields)
            .map_err(malformed(trail))?;
        match scalar::bytes(json).map_err(malformed(trail))? {
            [] => Ok(Value::Null),
            json => {
                serde_json::from_slice(json).map_err(|_| ProtobufError::Malformed(trail.path()))
            }
        }
    }

    /// `items`, `additionalProperties` or `dependencies` in a CRD: a schema, or a list or boolean.
    fn union(&mut self, shape: &Shape, written: &[Wire<'_>], trail: &Trail<'_>) -> Decoded {
        let mut alternatives = self.sort_fields(shape, written, trail)?;
        alternatives.retain(|(_, written)| !written.is_empty());
        // `Allows` is written beside a schema too.
        let chosen = alternatives
            .iter()
            .min_by_key(|(field, _)| match field.form() {
                Form::List => 0,
                Form::Object => 1,
                _ => 2,
            });
        match chosen {
            Some((field, written)) if field.form() == Form::Object => {
                self.object(field, written, trail)
            }
            Some((field, written)) => self.value(field, written, trail),
            None => Ok(Value::Null),
        }
    }

    fn count(&mut self) -> Decoded<()> {
        self.values += 1;
        if self.values > MAX_VALUES {
            return Err(ProtobufError::TooLarge);
        }
        Ok(())
    }

    /// Each declared field of a message, with what was written for it.
    fn sort_fields<'a>(
        &mut self,
        shape: &Shape,
        parts: &[Wire<'a>],
        trail: &Trail<'_>,
    ) -> Decoded<Vec<(Shape, Vec<Wire<'a>>)>> {
        let declared = shape.structure().map_or(&[][..], |it| &it.declared);
        let mut fields: Vec<_> = declared
            .iter()
            .map(|&node| (shape.step(node), Vec::new()))
            .filter(|(field, _)| is_within(field, self.known))
            .collect();
        for part in parts {
            for field in wire::fields(part.bytes().map_err(malformed(trail))?) {
                let (number, value) = field.map_err(malformed(trail))?;
                match fields
                    .iter_mut()
                    .find(|(field, _)| field.node().number == number)
                {
                    Some((_, written)) => written.push(value),
                    None if self.unknown.len() == MAX_UNKNOWN_FIELDS => {
                        return Err(ProtobufError::TooLarge);
                    }
                    None => self.unknown.push(UnknownField {
                        parent: trail.path(),
                        number,
                        is_zero: matches!(
                            value,
                            Wire::Varint(0) | Wire::Fixed64(0) | Wire::Bytes([])
                        ),
                    }),
                }
            }
        }
        Ok(fields)
    }
}

/// The key of a map entry, and the occurrences of its value.
fn map_entry<'a>(
    entry: Wire<'a>,
    value_shape: &Shape,
) -> Result<(&'a [u8], Vec<Wire<'a>>), Garbled> {
    let [key, value] = wire::first_fields(entry.bytes()?)?;
    let written = match value_shape.form() {
        // Protobuf has no map of lists, so each list is a message of one repeated field.
        Form::List => wire::fields(scalar::bytes(value)?)
            .map(|field| field.map(|(_, item)| item))
            .collect::<Result<_, _>>()?,
        _ => value.into_iter().collect(),
    };
    Ok((scalar::bytes(key)?, written))
}

fn is_omitted(field: &Shape, value: &Value) -> bool {
    match field.form() {
        _ if value.is_null() && field.node().omit_zero => true,
        Form::Scalar(Scalar::Time | Scalar::MicroTime | Scalar::IntOrString) => false,
        Form::Scalar(_) => field.omits_empty() && field.means_absent(value),
        _ => false,
    }
}

/// Go writes a nil pointer, list or map as `null`. A client that is older than the field does not.
fn is_written_as_null(field: &Shape) -> bool {
    let nullable = field.is_pointer()
        || matches!(
            field.form(),
            Form::List | Form::Map | Form::Scalar(Scalar::Bytes)
        );
    let always = field
        .details()
        .is_none_or(|it| it.since.is_none() && it.removed.is_none());
    nullable && always && !field.omits_empty()
}

fn malformed(trail: &Trail<'_>) -> impl FnOnce(Garbled) -> ProtobufError {
    |Garbled| ProtobufError::Malformed(trail.path())
}
