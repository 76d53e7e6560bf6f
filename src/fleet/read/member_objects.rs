//! Serves a fleet's members as the read-only resource `members.kubemeld.io`.
//!
//! The objects are made from what the proxy knows, so no member is asked. A resourceVersion is a hash
//! of what is shown, and therefore the same on every replica that knows the same. A watch from any
//! version but the present one gets 410, and its client lists again.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::StatusCode;
use serde_json::{Value, json};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::member_label::MEMBER;
use super::selection::NAME;
use super::shown::Form;
use super::table::{self, Row};
use crate::api::media::{self, View};
use crate::api::selector::{FieldSelector, LabelSelector};
use crate::api::{self, ApiError, Body, Request, Response, Target, Verb, object};
use crate::fleet::members::ScopeMember;
use crate::fleet::scope::Scope;
use crate::member::served::Resource;

const GROUP: &str = "kubemeld.io";
const VERSION: &str = "v1";
const API_VERSION: &str = "kubemeld.io/v1";
const PLURAL: &str = "members";
const KIND: &str = "Member";

/// How often a watch looks for changes. They come from probes and discovery, which are no quicker.
const POLL: Duration = Duration::from_secs(1);
const MAX_WATCH_SECONDS: u64 = 3600;

/// The resource, as discovery lists it.
pub(crate) fn resource() -> Resource {
    Resource {
        group: GROUP.to_owned(),
        version: VERSION.to_owned(),
        plural: PLURAL.to_owned(),
        singular: KIND.to_lowercase(),
        kind: KIND.to_owned(),
        verbs: ["get", "list", "watch"].map(str::to_owned).into(),
        ..Resource::default()
    }
}

pub(crate) fn is_addressed_by(target: &Target) -> bool {
    target.group == GROUP && target.version == VERSION && target.resource == PLURAL
}

pub(crate) fn answer(scope: &Arc<Scope>, request: &Request) -> Result<Response, ApiError> {
    let target = &request.target;
    if target.namespace.is_some() || target.subresource.is_some() {
        let message = "the server could not find the requested resource";
        return Err(ApiError::not_found(message));
    }
    let selected = Selected::new(scope, request)?;
    let body = match request.verb() {
        Verb::Get => {
            let is_asked = |it: &&ScopeMember| Some(it.name()) == target.name.as_deref();
            let member = scope.members.iter().find(is_asked);
            selected.one(describe(
                member.ok_or_else(|| ApiError::no_such_object(target))?,
            ))
        }
        Verb::List => selected.list(),
        Verb::Watch => {
            let events = selected.watch(request)?;
            return Ok(api::response(StatusCode::OK, media::JSON, events));
        }
        _ => {
            let message = "members are read-only; change them in kubemeld's config file";
            return Err(ApiError::method_not_allowed(message).about(target));
        }
    };
    Ok(api::json_response(StatusCode::OK, &body))
}

fn describe(member: &ScopeMember) -> Value {
    let (name, offer) = (member.name(), member.offer());
    let health = member.translator.member().health();
    let (status, reason) = match health.problem() {
        Some(_) => ("False", "Down"),
        None if health.is_up() => ("True", "Up"),
        None => ("Unknown", "Starting"),
    };
    let message = health.problem().map(|it| format!("the member {it}"));
    let ready = json!({"type": "Ready", "status": status, "reason": reason, "message": message.unwrap_or_default()});
    let uid = uuid::Uuid::from_u128(xxh3_128(name.as_bytes())).to_string();
    let mut described = json!({
        "kind": KIND,
        "apiVersion": API_VERSION,
        "metadata": {"name": name, "uid": uid, "labels": member.labels},
        "spec": {"readOnly": member.read_only},
        "status": {"conditions": [ready]},
    });
    object::set(&mut described, &["metadata", "labels", MEMBER], name);
    if let Some(snapshot) = offer.snapshot() {
        let release = snapshot.version.git_version.as_str();
        object::set(&mut described, &["status", "release"], release);
    }
    let version = version_of(std::slice::from_ref(&described));
    object::set(&mut described, &["metadata", "resourceVersion"], version);
    described
}

fn version_of(members: &[Value]) -> String {
    (xxh3_64(&object::to_bytes(&members.into())) >> 1).to_string()
}

/// The members that a request selects, in the form that it asks for.
struct Selected {
    scope: Arc<Scope>,
    labels: LabelSelector,
    fields: FieldSelector,
    form: Form,
}

impl Selected {
    fn new(scope: &Arc<Scope>, request: &Request) -> Result<Self, ApiError> {
        let asked = |key| request.query.get(key).unwrap_or_default();
        let fields = FieldSelector::parse(asked("fieldSelector"))?;
        if let Some(term) = fields.0.iter().find(|term| term.field != NAME) {
            let message = format!("field label not supported: {}", term.field);
            return Err(ApiError::bad_request(message));
        }
        Ok(Self {
            scope: scope.clone(),
            labels: LabelSelector::parse(asked("labelSelector"))?,
            fields,
            form: Form::of(request)?,
        })
    }

    fn now(&self) -> Vec<Value> {
        let is_selected = |member: &Value| {
            let mut terms = self.fields.0.iter();
            self.labels.matches(|key| object::label(member, key))
                && terms.all(|term| (term.value == object::name(member)) == term.equal)
        };
        let members = self.scope.members.iter().map(describe);
        members.filter(is_selected).collect()
    }

    fn one(&self, member: Value) -> Value {
        match self.form.accept.view {
            View::Object => member,
            View::Metadata => self.form.metadata(member),
            View::Table => {
                let version = object::meta(&member, "resourceVersion").unwrap_or_default();
                self.table(version, vec![member.clone()])
            }
        }
    }

    fn list(&self) -> Value {
        let members = self.now();
        let version = version_of(&members);
        let (kind, api_version) = match self.form.accept.view {
            View::Object => ("MemberList", API_VERSION),
            View::Metadata => ("PartialObjectMetadataList", self.form.accept.meta_version),
            View::Table => return self.table(&version, members),
        };
        let items: Vec<Value> = members.into_iter().map(|it| self.one(it)).collect();
        json!({"kind": kind, "apiVersion": api_version, "metadata": {"resourceVersion": version}, "items": items})
    }

    fn table(&self, version: &str, members: Vec<Value>) -> Value {
        let columns = json!([
            table::definition("Name", "name", "The name of the member."),
            table::definition("Release", "", "Its Kubernetes release."),
            table::definition("Health", "", "Whether kubemeld can reach it."),
            table::definition("Labels", "", "The labels by which placement selects it."),
            table::wide_definition("Problem", "Why it is down."),
        ]);
        let row = |member: Value| self.form.row(cells(&member), &Row::blank(), member);
        let rows = members.into_iter().map(row).collect();
        self.form.table(version, columns, rows)
    }

    fn watch(self, request: &Request) -> Result<Body, ApiError> {
        let query = &request.query;
        let seconds = query.number("timeoutSeconds")?.filter(|it| *it > 0);
        let seconds = seconds.map_or(MAX_WATCH_SECONDS, i64::unsigned_abs);
        let (bookmarks, present) = (query.flag("allowWatchBookmarks"), self.now());
        let marks_end = query.flag("sendInitialEvents");
        let mut opening: Vec<Bytes> = match query.get("resourceVersion").filter(|_| !marks_end) {
            None | Some("0") => present.iter().map(|it| self.event("ADDED", it)).collect(),
            Some(version) if version == version_of(&present) => Vec::new(),
            Some(_) => {
                let error = ApiError::expired("too old resource version: the members have changed");
                return Ok(line("ERROR", error.to_status()).into());
            }
        };
        if bookmarks && (marks_end || !opening.is_empty()) {
            opening.push(self.bookmark(&present, marks_end));
        }
        let changes = stream::unfold((self, present), move |(selected, before)| async move {
            tokio::time::sleep(POLL).await;
            // A scope's members and labels never change, so these are the same members.
            let after = selected.now();
            let changed = after.iter().filter(|member| !before.contains(member));
            let mut lines: Vec<Bytes> = changed.map(|it| selected.event("MODIFIED", it)).collect();
            if bookmarks && !lines.is_empty() {
                lines.push(selected.bookmark(&after, false));
            }
            Some((stream::iter(lines), (selected, after)))
        });
        let end = tokio::time::sleep(Duration::from_secs(seconds.min(MAX_WATCH_SECONDS)));
        let lines = stream::iter(opening).chain(changes.take_until(end).flatten());
        Ok(Body::from_stream(lines.map(Ok)))
    }

    fn event(&self, kind: &str, member: &Value) -> Bytes {
        line(kind, self.one(member.clone()))
    }

    fn bookmark(&self, members: &[Value], ends_initial_events: bool) -> Bytes {
        let version = version_of(members);
        let mut mark = json!({"kind": KIND, "apiVersion": API_VERSION, "metadata": {"resourceVersion": version}});
        if ends_initial_events {
            object::set_annotation(&mut mark, "k8s.io/initial-events-end", "true");
        }
        match self.form.is_table() && !ends_initial_events {
            true => line("BOOKMARK", self.table(&version, Vec::new())),
            false => self.event("BOOKMARK", &mark),
        }
    }
}

fn cells(member: &Value) -> Vec<Value> {
    let ready = &member["status"]["conditions"][0];
    let mut health = ready["reason"].as_str().unwrap_or_default().to_owned();
    if member["spec"]["readOnly"] == true {
        health += ",ReadOnly";
    }
    let labels = member["metadata"]["labels"]
        .as_object()
        .into_iter()
        .flatten();
    let labels: Vec<String> = labels
        .filter(|(key, _)| *key != MEMBER)
        .filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?)))
        .collect();
    let texts = [
        object::name(member),
        member["status"]["release"].as_str().unwrap_or("<unknown>"),
        &health,
        &labels.join(","),
        ready["message"].as_str().unwrap_or_default(),
    ];
    let cell = |text: &str| Value::from(if text.is_empty() { "<none>" } else { text });
    texts.map(cell).into()
}

fn line(kind: &str, object: Value) -> Bytes {
    format!("{}\n", json!({"type": kind, "object": object})).into()
}
