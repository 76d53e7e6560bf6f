//! Copies that only share a name are never changed together, and no client writes the marks.
//!
//! Every cluster has its own `aws-auth`. Only the managed label says that the copies of a name are
//! one object. A client may set that label or turn it off; all else in the marks is the proxy's.

use serde_json::Value;

use crate::api::{ApiError, object};
use crate::fleet::binding::mark::{self, MANAGED, MARK, Mark};
use crate::fleet::change::PatchedFields;
use crate::fleet::object::local;
use crate::fleet::scope::Unmanaged;
use crate::fleet::write::current::CurrentObject;
use crate::fleet::write::request::WriteRequest;

const LABEL_PATH: [&str; 3] = ["metadata", "labels", MANAGED];
const MARK_PATH: [&str; 3] = ["metadata", "annotations", MARK];

/// What a write does to the marks of an object that exists.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Marking {
    Keep,
    Adopt(Box<Mark>),
    Release,
}

impl Marking {
    /// `label` is the value that the write sets the managed label to, if it does.
    pub(super) fn decide(
        request: &WriteRequest,
        current: &CurrentObject,
        label: Option<&str>,
    ) -> Result<Self, ApiError> {
        let is_managed = current.is_managed(request);
        let are_namesakes = !is_managed && current.copies.found.len() > 1;
        let first = current.copies.found.first();
        // One copy cannot speak for the others, so it gets the label and no uid of its own.
        let is_whole = current.only.is_none()
            || first.is_some_and(|copy| request.view.is_local(copy.member, &copy.object));
        let can_mark = is_whole && request.subresource().is_none();
        let mark = || {
            let uid = current.uid().unwrap_or_default();
            let mut mark = Mark::new(uid, &request.scope.name, request.kind(), &current.name);
            mark.bind(request.scope.names_of(current.copies.holders()));
            mark.pinned = request.view.is_local_kind();
            mark
        };
        match label {
            Some("true") if !is_managed && can_mark => Ok(Self::Adopt(mark().into())),
            _ if are_namesakes && request.scope.policy.unmanaged == Unmanaged::Refuse => {
                Err(namesakes(request, current))
            }
            Some(other) if other != "true" && is_managed => Ok(Self::Release),
            None if are_namesakes && can_mark => Ok(Self::Adopt(mark().into())),
            _ => Ok(Self::Keep),
        }
    }

    /// Gives `after` the marks that it should have, whatever the client put there.
    pub(super) fn enforce(&self, before: &Value, after: &mut Value, named: &mut PatchedFields) {
        object::take(&mut named.tree, &MARK_PATH);
        if object::label(after, MANAGED).is_none() {
            object::take(&mut named.tree, &LABEL_PATH);
            if let Some(label) = object::label(before, MANAGED) {
                object::set(after, &LABEL_PATH, label);
            }
        }
        match (self, object::annotation(before, MARK)) {
            (Self::Adopt(mark), _) => mark.stamp(after),
            (Self::Keep, Some(mark)) => object::set_annotation(after, MARK, mark),
            (Self::Keep | Self::Release, _) => drop(object::take_annotation(after, MARK)),
        }
        if *self != Self::Keep {
            named.add(&LABEL_PATH);
            named.add(&MARK_PATH);
        }
    }

    /// Whether the object is managed once the write is done.
    pub(super) fn leaves_managed(&self, request: &WriteRequest, current: &CurrentObject) -> bool {
        match self {
            Self::Keep => current.is_managed(request),
            Self::Adopt(_) => true,
            Self::Release => false,
        }
    }
}

/// The managed label, if a replace or patch sets it rather than merely repeats it.
pub(super) fn label_set<'a>(
    before: &Value,
    after: &'a Value,
    named: &PatchedFields,
) -> Option<&'a str> {
    let is_named = object::label(&named.tree, MANAGED).is_some();
    object::label(after, MANAGED)
        .filter(|label| is_named || object::label(before, MANAGED) != Some(label))
}

/// A server gives a Job or ReplicationController without labels those of its template. The managed
/// label would keep it from doing so, so this does it first.
pub(super) fn default_labels(request: &WriteRequest, object: &mut Value) {
    let takes_them = match (request.group(), request.kind()) {
        ("batch", "Job") | ("", "ReplicationController") => true,
        ("extensions" | "apps", "Deployment" | "DaemonSet" | "ReplicaSet" | "StatefulSet") => {
            request.target().version == "v1beta1"
        }
        _ => false,
    };
    let has_labels = |labels: &Value| {
        labels
            .as_object()
            .is_some_and(|it| it.keys().any(|key| key != MANAGED))
    };
    let of_template = object["spec"]["template"]["metadata"]["labels"].clone();
    if takes_them && !has_labels(&object["metadata"]["labels"]) && has_labels(&of_template) {
        object::set(object, &["metadata", "labels"], of_template);
    }
}

/// Removes from a body what only the proxy may write or compute.
pub(super) fn strip_reserved(body: &mut Value) {
    mark::strip_computed(body);
    object::take_annotation(body, MARK);
}

fn namesakes(request: &WriteRequest, current: &CurrentObject) -> ApiError {
    let members = request.scope.names_of(current.copies.holders());
    let (resource, name) = (request.target().group_resource(), &current.name);
    let namespace = request.target().namespace.as_deref();
    let namespace = namespace.map(|it| format!(" -n {it}")).unwrap_or_default();
    // `kubectl label` sends nothing for a label that the home has already.
    let adopt = if current.objects().next().is_some_and(mark::is_labelled) {
        let patch = format!(r#"{{"metadata":{{"labels":{{"{MANAGED}":"true"}}}}}}"#);
        format!("kubectl patch{namespace} {resource} {name} --type merge -p '{patch}'")
    } else {
        format!("kubectl label{namespace} --overwrite {resource} {name} {MANAGED}=true")
    };
    request.conflict(&format!(
        "it exists on members {} but is not managed as one object, so nothing was changed. To \
         change all copies together, adopt it: `{adopt}`. To change one copy, name it {}",
        members.join(", "),
        local::qualify(name, members.first().copied().unwrap_or_default()),
    ))
}
