//! A client's write as it arrived, with what the scope knows of its resource.

use std::sync::Arc;

use http::Method;
use serde_json::Value;
use uuid::Uuid;

use crate::api::media::{Accept, Format};
use crate::api::{ApiError, Cause, Query, Request, Target, Verb, object};
use crate::fleet::binding::MemberId;
use crate::fleet::change::TypeInfo;
use crate::fleet::members::ScopeMember;
use crate::fleet::object::copies::Copies;
use crate::fleet::object::view::View;
use crate::fleet::scope::Scope;
use crate::journal::{self, Entry};
use crate::member::served::{Resource, is_built_in_group};
use crate::schema::{self, Release, protobuf};

/// The options of a write that each member is given as they are.
const OPTIONS: [&str; 4] = ["fieldManager", "fieldValidation", "force", "timeout"];

#[derive(Clone)]
pub(crate) struct WriteRequest {
    pub(crate) scope: Arc<Scope>,
    /// The client's request, from which every request to a member is derived.
    pub(crate) origin: Request,
    pub(super) view: View,
    pub(super) resource: Arc<Resource>,
    /// Whether the client itself asked for a dry run.
    pub(super) dry_run: bool,
    /// Whether a client has sent this write, as opposed to a command such as `sync`.
    pub(super) is_from_client: bool,
    /// The uid that the object gets if it is new, which is the same in every plan of this write.
    pub(super) new_uid: Uuid,
    /// The members that have yet to get earlier writes.
    pub(super) behind: Vec<MemberId>,
    /// The object's earlier writes that some member waits for in a rollout of this scope.
    pub(super) waiting: Vec<Arc<Entry>>,
}

impl WriteRequest {
    pub(super) fn new(scope: &Arc<Scope>, origin: Request) -> Result<Self, ApiError> {
        let mut request = Self::unchecked(scope, origin)?;
        request.is_from_client = true;
        check_path(&request.origin, &request.resource)?;
        let Target {
            group,
            version,
            resource,
            subresource,
            ..
        } = request.target();
        let may_have = |member: &ScopeMember, name: &str| {
            let offer = member.offer();
            let offered = offer.find(group, version, resource);
            offer.release().is_none()
                || offered.is_some_and(|it| it.resource.subresource(name).is_some())
        };
        // A CRD may have gained a subresource that discovery does not list yet.
        if let Some(name) = subresource.as_deref().filter(|_| is_built_in_group(group))
            && !scope.members.iter().any(|member| may_have(member, name))
        {
            return Err(no_such_path());
        }
        let dry_run = request
            .origin
            .query
            .iter()
            .filter(|(key, _)| *key == "dryRun");
        check_dry_run(dry_run.map(|(_, value)| value))?;
        Ok(request)
    }

    /// A write to `target` that the proxy makes for the caller of `origin`.
    pub(crate) fn on_behalf_of(
        scope: &Arc<Scope>,
        origin: &Request,
        target: Target,
        method: Method,
    ) -> Result<Self, ApiError> {
        Self::unchecked(scope, origin.derive(method, target))
    }

    fn unchecked(scope: &Arc<Scope>, origin: Request) -> Result<Self, ApiError> {
        Ok(Self {
            scope: scope.clone(),
            view: View::new(scope, &origin)?,
            resource: scope.resource(&origin.target)?,
            dry_run: origin.is_dry_run(),
            is_from_client: false,
            new_uid: Uuid::new_v4(),
            behind: Vec::new(),
            waiting: Vec::new(),
            origin,
        })
    }

    pub(crate) fn check_member_is_writable(&self, member: MemberId) -> Result<(), ApiError> {
        let member = &self.scope.members[member];
        if member.read_only && self.origin.needs_write_access() {
            let message = format!(
                "member {:?} is `readOnly` in the config file",
                member.name()
            );
            return Err(ApiError::forbidden(message).about(self.target()));
        }
        Ok(())
    }

    pub(crate) fn target(&self) -> &Target {
        &self.origin.target
    }

    pub(super) fn group(&self) -> &str {
        self.view.group()
    }

    pub(crate) fn kind(&self) -> &str {
        self.view.kind()
    }

    /// The name as the client gave it, which may end in `@member`.
    pub(super) fn asked(&self) -> &str {
        self.target().name.as_deref().unwrap_or_default()
    }

    pub(super) fn subresource(&self) -> Option<&str> {
        self.target().subresource.as_deref()
    }

    /// `alice@east` is a likely name for a RoleBinding, and a valid one.
    pub(super) fn allows_at_in_names(&self) -> bool {
        self.group() == "rbac.authorization.k8s.io"
    }

    /// The same write, to another name.
    pub(super) fn naming(&self, name: &str) -> Self {
        let mut named = self.clone();
        named.origin.target.name = Some(name.to_owned());
        named
    }

    /// Names the object in the journal, however it is addressed.
    pub(super) fn object_key(&self) -> String {
        let name = self
            .scope
            .split(self.asked())
            .map_or(self.asked(), |(bare, _)| bare);
        journal::object_key(&self.target().clone().named(name))
    }

    /// The same write, with what `entries` of the journal say that its object waits for.
    pub(super) fn following(&self, entries: &[Arc<Entry>]) -> Self {
        let is_waiting = |entry: &&Arc<Entry>| {
            entry
                .staging
                .as_ref()
                .is_some_and(|it| it.scope == self.scope.name)
                && entry.is_staged()
                && entry.is_to(self.target())
        };
        let waiting = entries.iter().filter(is_waiting).cloned().collect();
        Self {
            waiting,
            ..self.clone()
        }
    }

    /// Whether the member waits for an earlier write to the object in a rollout.
    pub(super) fn waits_on(&self, member: MemberId) -> bool {
        let name = self.scope.member_name(member);
        self.waiting.iter().any(|entry| entry.is_staged_for(name))
    }

    pub(super) fn options(&self) -> Query {
        let given = OPTIONS
            .iter()
            .filter_map(|key| Some((key, self.origin.query.get(key)?)));
        given.fold(Query::default(), |query, (key, value)| {
            query.with(key, value)
        })
    }

    /// What is known of the type of an object that the client sees.
    pub(super) fn type_info(&self, shown: &Value) -> TypeInfo {
        let Target {
            group,
            version,
            resource,
            ..
        } = self.target();
        let declared = self.scope.members.iter().find_map(|member| {
            member
                .offer()
                .find(group, version, resource)?
                .shape()
                .cloned()
        });
        TypeInfo::of_object(shown).or_declared(declared.as_ref())
    }

    /// Whether a CRD defines the resource.
    pub(super) fn is_custom(&self) -> bool {
        let Target {
            group,
            version,
            resource,
            ..
        } = self.target();
        let has_schema = |member: &ScopeMember| {
            member
                .offer()
                .find(group, version, resource)
                .is_some_and(|it| it.schema.is_some())
        };
        self.scope.members.iter().any(has_schema)
    }

    /// The body, which may be a patch.
    pub(super) fn body(&self) -> Result<Value, ApiError> {
        let bytes = &self.origin.body;
        let body = self.origin.decode(protobuf::decode)?;
        // The members get the body as parsed, and cannot notice these themselves.
        if self.origin.query.get("fieldValidation") == Some("Strict")
            && self.origin.format()? != Format::Protobuf
            && let Some(field) = schema::duplicate_fields(bytes).first()
        {
            let message = format!("strict decoding error: duplicate field \"{field}\"");
            return Err(ApiError::bad_request(message));
        }
        Ok(body)
    }

    /// The body of a request that sends an object.
    pub(super) fn object(&self) -> Result<Value, ApiError> {
        let format = self.origin.format()?;
        let is_whole = matches!(format, Format::Json | Format::Yaml | Format::Protobuf);
        if is_whole == (self.origin.verb() == Verb::Patch) {
            return Err(unsupported(format));
        }
        let object = self.body()?;
        let metadata = &object["metadata"];
        let maps = [metadata, &metadata["labels"], &metadata["annotations"]];
        if !object.is_object() || maps.iter().any(|map| !map.is_object() && !map.is_null()) {
            let message =
                "the body must be an object whose metadata, labels and annotations are maps";
            return Err(ApiError::bad_request(message));
        }
        Ok(object)
    }

    /// Reads one thing from each of `members`, as the caller.
    pub(crate) async fn gather(
        &self,
        members: impl IntoIterator<Item = MemberId>,
        get: &Request,
    ) -> Result<Copies, ApiError> {
        let members: Vec<MemberId> = members.into_iter().collect();
        let mut copies = Copies::gather(&self.scope, members.iter().copied(), get).await?;
        self.discount_behind(&mut copies, &members);
        Ok(copies)
    }

    /// Counts as down those of the `asked` members that have yet to get earlier writes.
    pub(crate) fn discount_behind(&self, copies: &mut Copies, asked: &[MemberId]) {
        let Copies { found, errors, .. } = copies;
        for member in self.behind.iter().filter(|member| asked.contains(member)) {
            found.retain(|copy| copy.member != *member);
            errors.unserved.retain(|(at, _)| at != member);
            errors.forbidden.retain(|(at, _)| at != member);
            if errors.down.iter().all(|(at, _)| at != member) {
                errors
                    .down
                    .push((*member, behind(self.scope.member_name(*member))));
            }
        }
    }

    pub(super) fn get(&self, target: Target) -> Request {
        self.origin.derive(Method::GET, target)
    }

    pub(crate) fn get_metadata(&self, target: Target) -> Request {
        let is_list = target.name.is_none();
        self.get(target).accepting(Accept::METADATA.header(is_list))
    }

    /// The 422 for one field of the object.
    pub(super) fn invalid(&self, field: &str, message: String) -> ApiError {
        let (reason, field) = ("FieldValueInvalid".to_owned(), field.to_owned());
        let cause = Cause {
            reason,
            message,
            field,
        };
        ApiError::invalid(self.group(), self.kind(), self.asked(), &[cause])
    }

    /// A 409 in the API server's words.
    pub(super) fn conflict(&self, why: &str) -> ApiError {
        let (resource, name) = (self.target().group_resource(), self.asked());
        let message = format!("Operation cannot be fulfilled on {resource} {name:?}: {why}");
        ApiError::conflict(message).about(self.target())
    }

    /// The same for a delete, where the API server names the kind in place of the resource.
    pub(super) fn conflict_of_kind(&self, why: &str) -> ApiError {
        let mut named = self.clone();
        self.kind().clone_into(&mut named.origin.target.resource);
        named.conflict(why)
    }

    /// Fills in what a body may leave to the URL.
    pub(super) fn complete(&self, body: &mut Value) {
        let target = self.target();
        let kind = match self
            .subresource()
            .and_then(|it| self.resource.subresource(it))
        {
            Some(subresource) => subresource.body.clone(),
            None => self.resource.object_kind(),
        };
        for (key, value) in [("apiVersion", kind.api_version()), ("kind", kind.kind)] {
            if body[key].as_str().is_none_or(str::is_empty) {
                object::set(body, &[key], value);
            }
        }
        match &target.namespace {
            Some(_) if object::meta(body, "namespace").is_some() => {}
            Some(namespace) => object::set(body, &["metadata", "namespace"], namespace.as_str()),
            None => drop(object::take(body, &["metadata", "namespace"])),
        }
    }
}

/// Turns a protobuf body that is newer than this release into JSON, by having a member decode it.
/// Gives the Warnings of that.
pub(super) async fn decode_newer_protobuf(
    scope: &Scope,
    request: &mut Request,
) -> Result<Vec<String>, ApiError> {
    if !request
        .format()
        .is_ok_and(|format| format == Format::Protobuf)
    {
        return Ok(Vec::new());
    }
    let releases = scope.members.iter().map(|member| {
        (
            member.name(),
            member.offer().release().unwrap_or(Release::new(1, 15)),
        )
    });
    let call = |member: MemberId, request| scope.members[member].call(request);
    protobuf::as_json(request, &releases.collect::<Vec<_>>(), call).await
}

/// Fails as an API server does for any value of `dryRun` but `All`.
pub(super) fn check_dry_run<'a>(values: impl IntoIterator<Item = &'a str>) -> Result<(), ApiError> {
    values.into_iter().try_for_each(|value| match value {
        "All" => Ok(()),
        other => {
            let cause = Cause {
                reason: "FieldValueNotSupported".to_owned(),
                message: format!("Unsupported value: {other:?}: supported values: \"All\""),
                field: "dryRun".to_owned(),
            };
            Err(ApiError::invalid("meta.k8s.io", "Options", "", &[cause]))
        }
    })
}

/// Why a member that has yet to get earlier writes counts as down.
pub(super) fn behind(member: &str) -> ApiError {
    ApiError::unavailable(format!(
        "member {member:?} has yet to get earlier writes; see `kubemeld status`"
    ))
}

pub(super) fn unsupported(format: Format) -> ApiError {
    let message = format!(
        "this request cannot take a body of type {}",
        format.media_type()
    );
    ApiError::unsupported_media_type(message)
}

fn no_such_path() -> ApiError {
    ApiError::not_found("the server could not find the requested resource")
}

fn check_path(request: &Request, resource: &Resource) -> Result<(), ApiError> {
    let target = &request.target;
    let is_misplaced = target.namespace.is_some() != resource.namespaced;
    if !target.rest.is_empty() || is_misplaced && (target.name.is_some() || !resource.namespaced) {
        return Err(no_such_path());
    }
    let is_allowed = match request.verb() {
        Verb::Create => {
            request.method == Method::POST && target.name.is_some() == target.subresource.is_some()
        }
        Verb::Delete => target.subresource.is_none() && resource.allows("delete"),
        // Namespaces, for one, cannot be deleted together, although each can be deleted.
        Verb::DeleteCollection => resource.allows("deletecollection"),
        _ => target.name.is_some(),
    };
    if is_misplaced || !is_allowed {
        let message = "the server does not allow this method on the requested resource";
        return Err(ApiError::method_not_allowed(message).about(target));
    }
    Ok(())
}
