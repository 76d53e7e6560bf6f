//! Reads a body that has fields or a kind beyond the facts, with the help of a newer member.
//!
//! No API says which number is which field, but a member that knows them reads protobuf and answers
//! in JSON. So the body goes there as a dry run, and the reply supplies what the facts lack. All that
//! they do know is taken from the body itself, so the member's defaults and allocations stay out.
//!
//! The caller passes in how to reach a member; nothing here opens a connection.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use http::{Method, header};
use prost::encoding::bytes::encode;
use serde_json::Value;

use super::decode::{Envelope, Partial, ProtobufError, decode_partial, is_within};
use crate::api::media::Format;
use crate::api::{ApiError, Reply, Request, Response, ResponseExt, Verb, limits, object};
use crate::schema::wire::{self, Garbled};
use crate::schema::{self, FieldPath, Form, Release, Shape, Step, path};

/// The places where a new object may name something as `name@member`.
const QUALIFIED: [[&str; 2]; 3] = [
    ["metadata", "name"],
    ["spec", "nodeName"],
    ["target", "name"],
];

/// If the request's body is protobuf that the facts cannot read, replaces it by JSON. Returns the
/// warnings for the client. `members` are the scope's names and releases, and `call` sends a request
/// to the member at that index.
pub(crate) async fn as_json<F: Future<Output = Result<Response, ApiError>>>(
    request: &mut Request,
    members: &[(&str, Release)],
    call: impl Fn(usize, Request) -> F,
) -> Result<Vec<String>, ApiError> {
    as_json_knowing(schema::newest_release(), request, members, call).await
}

/// [`as_json`], as if the facts ended at the release `known`.
pub(crate) async fn as_json_knowing<F: Future<Output = Result<Response, ApiError>>>(
    known: Release,
    request: &mut Request,
    members: &[(&str, Release)],
    call: impl Fn(usize, Request) -> F,
) -> Result<Vec<String>, ApiError> {
    if request.body.is_empty() || !matches!(request.format(), Ok(Format::Protobuf)) {
        return Ok(Vec::new());
    }
    let bytes = request.body.clone();
    let envelope = Envelope::open(&bytes)?;
    let partial = decode_partial(&envelope, known)?;
    let Some(refusal) = partial.refusal(&envelope) else {
        return Ok(Vec::new());
    };
    let body = Body {
        envelope,
        partial,
        known,
    };
    let readers = body.readers(request, members);
    let (mut reply, mut failure) = (None, None);
    if matches!(request.verb(), Verb::Create | Verb::Update) {
        for &index in &readers {
            let send = |request| call(index, request);
            match body.dry_run(request, members[index].0, send).await {
                Ok(object) => reply = Some(object),
                Err(error) if error.is_not_found() && body.partial.shape.is_some() => continue,
                Err(error) => failure = failure.or(Some(error.on_member(members[index].0))),
            }
            if reply.is_some() {
                break;
            }
        }
    }
    // A delete, an eviction and a binding are not answered with what was sent.
    let is_unread = reply.is_some() || request.verb() == Verb::Delete && !readers.is_empty();
    let reply = reply.filter(|reply| reply["kind"] == body.envelope.kind);
    let mut warnings = Vec::new();
    let object = match (reply, failure) {
        (Some(reply), _) => body.completed(reply),
        (None, Some(failure)) if !is_unread => return Err(failure),
        _ if body.partial.shape.is_none() => return Err(refusal.into()),
        _ => {
            match body.partial.unknown.iter().find(|field| !field.is_zero) {
                Some(_) if is_unread => return Err(refusal.into()),
                Some(field) => warnings.push(format!(
                    "the protobuf field numbered {} in \"{}\" is left out, since no member that \
                     gets this object knows it",
                    field.number, field.parent
                )),
                None => {}
            }
            body.partial.object
        }
    };
    // A server never applies it to protobuf, and an older member lacks the fields that were added.
    request.query.remove("fieldValidation");
    request.headers.remove(header::CONTENT_LENGTH);
    *request = request.clone().with_body(Format::Json, &object);
    Ok(warnings)
}

/// A body, with as much of it as the facts can read.
struct Body<'a> {
    envelope: Envelope<'a>,
    partial: Partial,
    known: Release,
}

impl Body<'_> {
    /// The members that may know more than the facts, the newest first. An object that names one
    /// member goes only there.
    fn readers(&self, request: &Request, members: &[(&str, Release)]) -> Vec<usize> {
        let names = QUALIFIED.iter();
        let names = names.filter_map(|place| path::get(&self.partial.object, place)?.as_str());
        let names: Vec<&str> = names.chain(request.target.name.as_deref()).collect();
        let is_named = |(member, _): &(&str, Release)| {
            (names.iter()).any(|name| unqualified(request, name, member).is_some())
        };
        let named = members.iter().position(is_named);
        let mut readers: Vec<usize> = (0..members.len())
            .filter(|&index| named.is_none_or(|named| named == index))
            .filter(|&index| self.partial.shape.is_none() || members[index].1 > self.known)
            .collect();
        readers.sort_by_key(|&index| Reverse(members[index].1));
        readers
    }

    /// The object as `member` reads it.
    async fn dry_run<F: Future<Output = Result<Response, ApiError>>>(
        &self,
        request: &Request,
        member: &str,
        send: impl Fn(Request) -> F,
    ) -> Result<Value, ApiError> {
        let mut target = request.target.clone();
        if let Some(name) = &mut target.name
            && let Some(bare) = unqualified(request, name, member)
        {
            *name = bare.to_owned();
        }
        let mut written = self.envelope.message.to_vec();
        for place in QUALIFIED {
            let name = path::get(&self.partial.object, &place).and_then(Value::as_str);
            if let Some(bare) = name.and_then(|name| unqualified(request, name, member)) {
                self.overwrite(&mut written, place, bare);
            }
        }
        let mut fallback = None;
        if request.verb() == Verb::Update {
            let get = request.derive(Method::GET, target.clone());
            let response = send(get.accepting(Format::Protobuf.media_type())).await?;
            let held = response.success().await?.into_plain_body();
            let held = held.read(limits::OBJECT).await?;
            fallback = self.fit_to_copy(&held, &mut written)?;
        }
        let attempt = |message: &[u8]| {
            let mut attempt = request.derive(request.method.clone(), target.clone());
            attempt.query.set("dryRun", "All");
            let content_type = header::HeaderValue::from_static(Format::Protobuf.media_type());
            attempt.headers.insert(header::CONTENT_TYPE, content_type);
            attempt.body = self.wrapped(message);
            send(attempt)
        };
        let reply = match (Reply::read(attempt(&written).await?).await, fallback) {
            (Err(error), Some(message)) if error.code().is_client_error() => {
                Reply::read(attempt(&message).await?).await
            }
            (reply, _) => reply,
        };
        Ok(reply?.body)
    }

    /// Gives `written` the uid of the member's copy. That copy may also have an address or a node
    /// that cannot change, so the result is a second message to try: the copy itself, with the
    /// parts of the body that hold unknown fields.
    fn fit_to_copy(&self, held: &[u8], written: &mut Vec<u8>) -> Result<Option<Vec<u8>>, ApiError> {
        let (copy, message) = match Envelope::open(held) {
            Ok(held) => (
                decode_partial(&held, self.known)?.object,
                Some(held.message),
            ),
            Err(_) => (object::parse(held)?, None),
        };
        for field in ["uid", "resourceVersion"] {
            let own = object::meta(&copy, field).unwrap_or_default();
            self.overwrite(written, ["metadata", field], own);
        }
        let Some((shape, message)) = self.partial.shape.as_ref().zip(message) else {
            return Ok(None);
        };
        let parents = self.partial.unknown.iter().map(|field| &field.parent.0[..]);
        let parents: Vec<_> = parents.collect();
        let grafted = self.graft(shape, message, self.envelope.message, &parents);
        Ok(Some(grafted.map_err(|Garbled| ProtobufError::Envelope)?))
    }

    /// Sets a string two levels down. Where protobuf has a field twice, the last value counts.
    fn overwrite(&self, message: &mut Vec<u8>, [outer, inner]: [&str; 2], text: &str) {
        let outer = self.partial.read_as.field(outer);
        if let Some((outer, inner)) = outer.and_then(|it| Some((it.clone(), it.field(inner)?))) {
            let mut part = Vec::new();
            encode(inner.node().number, &text.as_bytes().to_vec(), &mut part);
            encode(outer.node().number, &part, message);
        }
    }

    /// The message `base`, with the unknown fields of `donor`. `parents` lead to the messages that
    /// hold those. A list or map with such a message in it is the donor's as a whole.
    fn graft(
        &self,
        shape: &Shape,
        base: &[u8],
        donor: &[u8],
        parents: &[&[Step]],
    ) -> Result<Vec<u8>, Garbled> {
        let declared = shape.structure().map_or(&[][..], |it| &it.declared).iter();
        let fields = declared.map(|&node| shape.step(node));
        // A field without a number, such as `kind`, is in the envelope.
        let is_known = |it: &Shape| it.node().number != 0 && is_within(it, self.known);
        let fields: Vec<_> = fields.filter(is_known).collect();
        let is_unknown = |number| fields.iter().all(|it| it.node().number != number);
        let mut grafted = wire::select(donor, is_unknown)?;
        for field in &fields {
            let node = field.node();
            let below = parents
                .iter()
                .filter_map(|parent| match parent.split_first() {
                    _ if node.inline => Some(*parent),
                    Some((first, rest)) if first.key() == Some(&*node.name) => Some(rest),
                    _ => None,
                });
            let below: Vec<_> = below.collect();
            if !below.is_empty() && field.form() == Form::Object {
                let [base, donor] = [base, donor].map(|it| wire::content(it, node.number));
                let inner = self.graft(field, &base?, &donor?, &below)?;
                encode(node.number, &inner, &mut grafted);
            } else {
                let source = if below.is_empty() { base } else { donor };
                grafted.extend(wire::select(source, |number| number == node.number)?);
            }
        }
        Ok(grafted)
    }

    /// The client's envelope around another message.
    fn wrapped(&self, message: &[u8]) -> Bytes {
        let (mut body, mut type_meta) = (b"k8s\0".to_vec(), Vec::new());
        for (number, text) in [(1, self.envelope.api_version), (2, self.envelope.kind)] {
            encode(number, &text.as_bytes().to_vec(), &mut type_meta);
        }
        encode(1, &type_meta, &mut body);
        encode(2, &message.to_vec(), &mut body);
        body.into()
    }

    /// The whole object. Of an unknown kind, only the metadata could be read from the body.
    fn completed(self, mut reply: Value) -> Value {
        let mut object = self.partial.object;
        let Some(shape) = &self.partial.shape else {
            reply["metadata"] = object["metadata"].take();
            return reply;
        };
        let mut completion = Completion {
            parents: self
                .partial
                .unknown
                .into_iter()
                .map(|it| it.parent)
                .collect(),
            known: self.known,
            path: FieldPath::default(),
        };
        completion.add(shape, &mut object, &reply);
        object
    }
}

/// `name` without `@member`. RBAC's names may have an `@` of their own.
fn unqualified<'a>(request: &Request, name: &'a str, member: &str) -> Option<&'a str> {
    let bare = name.strip_suffix(member)?.strip_suffix('@');
    bare.filter(|_| request.target.group != "rbac.authorization.k8s.io")
}

/// Copies fields with unknown names from a reply, to the places where the body had unknown numbers.
struct Completion {
    parents: HashSet<FieldPath>,
    known: Release,
    path: FieldPath,
}

impl Completion {
    fn add(&mut self, shape: &Shape, ours: &mut Value, theirs: &Value) {
        match (ours, theirs) {
            (Value::Object(ours), Value::Object(theirs)) => {
                let takes_more = self.parents.contains(&self.path);
                for (key, theirs) in theirs {
                    let child = shape.child(key).filter(|it| is_within(it, self.known));
                    match (child, ours.get_mut(key)) {
                        (Some(child), Some(ours)) => {
                            self.below(Step::Key(key.clone()), &child, ours, theirs);
                        }
                        (None, None) if takes_more => {
                            ours.insert(key.clone(), theirs.clone());
                        }
                        _ => {}
                    }
                }
            }
            (Value::Array(ours), Value::Array(theirs)) => {
                let Some(element) = shape.element() else {
                    return;
                };
                // Admission may have put a container or a volume in front.
                let by_name: HashMap<_, _> = theirs.iter().map(|it| (&it["name"], it)).collect();
                for (index, ours) in ours.iter_mut().enumerate() {
                    let same = theirs.get(index).filter(|it| it["name"] == ours["name"]);
                    let named = || {
                        by_name
                            .get(&ours["name"])
                            .filter(|_| ours["name"].is_string())
                    };
                    if let Some(theirs) = same.or_else(|| named().copied()) {
                        self.below(Step::Index(index), &element, ours, theirs);
                    }
                }
            }
            _ => {}
        }
    }

    fn below(&mut self, step: Step, shape: &Shape, ours: &mut Value, theirs: &Value) {
        self.path.0.push(step);
        self.add(shape, ours, theirs);
        self.path.0.pop();
    }
}
