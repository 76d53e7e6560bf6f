//! The object that a write is about: its copies, and what the client sees of them.

use http::{Method, StatusCode};
use serde_json::Value;

use super::member_write::QueuedWrite;
use super::request::{WriteRequest, behind};
use crate::api::{ApiError, Target, Verb, object};
use crate::fleet::binding::MemberId;
use crate::fleet::binding::mark::{self, Mark};
use crate::fleet::fan_out::outage;
use crate::fleet::object::copies::{Copies, ObjectCopy, object_target};
use crate::fleet::object::locate::{Located, locate};
use crate::fleet::object::{local, merge, version};

#[derive(Default)]
pub(crate) struct CurrentObject {
    /// The object's name on the members.
    pub(super) name: String,
    /// The member, where the request addresses one copy.
    pub(super) only: Option<MemberId>,
    pub(super) copies: Copies,
    /// What a `GET` would answer; `None` if there is no copy.
    pub(super) shown: Option<Value>,
    /// The copies themselves, once their Scales have taken their place.
    pub(super) parents: Option<Vec<ObjectCopy>>,
    /// The `Scale` to answer with, where it has other numbers than the home's.
    pub(super) scale: Option<Value>,
    /// The members that are down and may hold a copy.
    pub(super) unavailable: Vec<QueuedWrite>,
}

impl CurrentObject {
    pub(super) async fn find(request: &WriteRequest) -> Result<Self, ApiError> {
        match locate(&request.scope, &request.origin).await? {
            Located::Fleet(copies) => Self::of(request, request.asked(), None, copies).await,
            Located::One {
                member,
                name,
                object,
            } => {
                let copies = match object {
                    Some(object) => Copies {
                        found: vec![ObjectCopy { member, object }],
                        ..Copies::default()
                    },
                    None => {
                        let get = request.get(object_target(request.target(), &name));
                        Copies::gather_stored(&request.scope, [member], &get).await?
                    }
                };
                Self::of(request, &name, Some(member), copies).await
            }
        }
    }

    /// Fails if a member that is down is needed, or if no member could tell.
    pub(super) async fn of(
        request: &WriteRequest,
        name: &str,
        only: Option<MemberId>,
        copies: Copies,
    ) -> Result<Self, ApiError> {
        let (name, shown, scope) = (name.to_owned(), None, &request.scope);
        let mut current = Self {
            name,
            only,
            copies,
            shown,
            parents: None,
            scale: None,
            unavailable: Vec::new(),
        };
        if request.origin.verb() != Verb::Update && request.origin.verb() != Verb::Patch {
            current.read_unconvertible(request).await?;
        }
        let asked: Vec<MemberId> = only.map_or(scope.everyone(), |it| it..it + 1).collect();
        request.discount_behind(&mut current.copies, &asked);
        current
            .copies
            .errors
            .allow(scope, asked.len(), scope.policy.on_member_down)?;
        current.shown = current.show(request).await;
        current.unavailable = current.holders_that_are_down(request);
        current.add_unreached(request);
        Ok(current)
    }

    /// Adds the members that show no copy, because a rollout has yet to create or delete theirs.
    fn add_unreached(&mut self, request: &WriteRequest) {
        if self.only.is_some() || self.shown.is_none() {
            return;
        }
        for member in request.scope.everyone() {
            if request.waits_on(member) && self.copies.on(member).is_none() {
                self.unavailable.retain(|known| known.member != member);
                self.unavailable.push(QueuedWrite {
                    member,
                    why: behind(request.scope.member_name(member)),
                    adds: false,
                    is_expected: true,
                    is_staged: true,
                    variant: None,
                });
            }
        }
    }

    /// A copy that is alone and unmanaged says nothing about its name on other members.
    fn holders_that_are_down(&self, request: &WriteRequest) -> Vec<QueuedWrite> {
        let is_shared = self.copies.found.len() > 1 || self.is_managed(request);
        let Some(home) = self
            .objects()
            .next()
            .filter(|_| is_shared && self.spans_members(request))
        else {
            return Vec::new();
        };
        let binding = request.scope.binding(home, request.kind());
        let may_hold = |(member, _): &&(MemberId, ApiError)| {
            binding.eligible.contains(member) && !request.scope.members[*member].read_only
        };
        let queued = |(member, why): &(MemberId, ApiError)| QueuedWrite {
            member: *member,
            why: why.clone(),
            adds: false,
            is_staged: false,
            variant: None,
            is_expected: binding.bound.contains(member)
                && !binding.cleans_up
                && !object::is_terminating(home),
        };
        self.copies
            .errors
            .down
            .iter()
            .filter(may_hold)
            .map(queued)
            .collect()
    }

    /// Whether the object is of the sort that several members hold, unlike most Pods.
    pub(super) fn spans_members(&self, request: &WriteRequest) -> bool {
        self.objects()
            .next()
            .is_none_or(|home| request.view.spans_members(home))
    }

    /// A copy that cannot be converted has no form in the client's version, yet can be deleted.
    async fn read_unconvertible(&mut self, request: &WriteRequest) -> Result<(), ApiError> {
        let is_unreadable = |(_, error): &mut (MemberId, ApiError)| {
            error.fault().is_none() && error.code() == StatusCode::INTERNAL_SERVER_ERROR
        };
        let members = self.copies.errors.down.extract_if(.., is_unreadable);
        let members: Vec<MemberId> = members.map(|(member, _)| member).collect();
        let get = request.get_metadata(object_target(request.target(), &self.name));
        let again = request.gather(members, &get).await?;
        self.copies.errors.down.extend(again.errors.down);
        self.copies.found.extend(again.found);
        self.copies.found.sort_by_key(|copy| copy.member);
        Ok(())
    }

    pub(super) async fn show(&self, request: &WriteRequest) -> Option<Value> {
        match self.only {
            Some(_) => {
                let copy = self.copies.found.first()?.clone();
                Some(request.view.one_copy(copy, request.asked()).await)
            }
            None => request.view.fleet_object(&self.copies).await,
        }
    }

    /// Puts each copy's Scale in its place.
    pub(super) async fn read_scales(&mut self, request: &WriteRequest) -> Result<(), ApiError> {
        let members: Vec<MemberId> = self.copies.holders().collect();
        let get = request.get(self.target(request));
        let scales = request.gather(members.iter().copied(), &get).await?;
        let errors = &scales.errors;
        if let Some((member, error)) = errors.down.first() {
            return Err(outage(&request.scope, *member, error));
        }
        if let Some((_, error)) = errors.forbidden.first() {
            return Err(error.clone());
        }
        if let Some(home) = scales.found.first().filter(|_| self.only.is_none()) {
            let mut scale = home.object.clone();
            request.view.adjust_scale(&mut scale, &self.copies);
            self.scale = Some(scale).filter(|it| *it != home.object);
        }
        self.parents = Some(std::mem::replace(&mut self.copies.found, scales.found));
        self.shown = self.show_scale(request);
        Ok(())
    }

    /// The home's Scale, with the uid and version of what it scales.
    pub(super) fn show_scale(&self, request: &WriteRequest) -> Option<Value> {
        let copies = &self.copies.found;
        let mut scale = self
            .scale
            .as_ref()
            .unwrap_or(&copies.first()?.object)
            .clone();
        let version = version::of(copies.iter().map(|copy| {
            let own = object::meta(&copy.object, "resourceVersion").unwrap_or_default();
            (request.scope.member_name(copy.member), own)
        }));
        object::set(&mut scale, &["metadata", "name"], request.asked());
        object::set(&mut scale, &["metadata", "uid"], self.uid()?);
        object::set(
            &mut scale,
            &["metadata", "resourceVersion"],
            version.to_string(),
        );
        Some(scale)
    }

    /// What each member is asked for.
    pub(super) fn target(&self, request: &WriteRequest) -> Target {
        request.target().clone().named(&self.name)
    }

    pub(super) fn existing(&self, request: &WriteRequest) -> Result<&Value, ApiError> {
        let shown = self.shown.as_ref();
        let warnings = || self.copies.errors.explain(&request.scope);
        shown.ok_or_else(|| {
            self.copies
                .not_found(request.target())
                .with_warnings(warnings())
        })
    }

    pub(super) fn uid(&self) -> Option<&str> {
        object::meta(self.shown.as_ref()?, "uid")
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = &Value> + Clone {
        self.copies.found.iter().map(|copy| &copy.object)
    }

    /// Whether all copies are one object: each is managed, and none was created apart.
    pub(super) fn is_managed(&self, request: &WriteRequest) -> bool {
        let kind = request.kind();
        let uid = merge::uid(kind, self.objects());
        self.objects().all(|copy| {
            let mark = Mark::of(copy, kind);
            mark::is_managed(copy, kind) && mark.is_none_or(|mark| Some(mark.uid) == uid)
        })
    }

    /// Fails if a copy is one that the scope or the caller may not change.
    pub(super) fn check_writable(&self, request: &WriteRequest) -> Result<(), ApiError> {
        let scope = &request.scope;
        let mut members = self
            .copies
            .found
            .iter()
            .map(|copy| &scope.members[copy.member]);
        if let Some(member) = members.find(|member| member.read_only) {
            let message = format!(
                "{} {:?} has a copy on member {:?}, which is read-only; address the other copies \
                 as {}, or remove `readOnly` from that member in the config file",
                request.target().group_resource(),
                self.name,
                member.name(),
                local::qualify(&self.name, "MEMBER"),
            );
            return Err(ApiError::forbidden(message).about(request.target()));
        }
        let managed = self
            .objects()
            .find(|copy| mark::is_managed(copy, request.kind()));
        let managed = managed.filter(|_| self.spans_members(request));
        let bound = managed
            .map(|copy| scope.binding(copy, request.kind()).bound)
            .unwrap_or_default();
        let mut forbidden = self.copies.errors.forbidden.iter();
        match forbidden.find(|(member, _)| bound.contains(member)) {
            Some((_, refusal)) => Err(refusal.clone()),
            None => Ok(()),
        }
    }

    /// Fails unless the object is the one that the client means, in the state that it saw.
    pub(super) fn check_preconditions(
        &self,
        request: &WriteRequest,
        given: &Value,
    ) -> Result<(), ApiError> {
        let shown = self.existing(request)?;
        let differs = |field| {
            let given = given[field].as_str().filter(|given| !given.is_empty())?;
            let actual = object::meta(shown, field).unwrap_or_default();
            (given != actual).then_some((given, actual))
        };
        if request.origin.method == Method::DELETE {
            let conditions = [
                ("uid", "UID", "deleted and then recreated"),
                ("resourceVersion", "ResourceVersion", "modified"),
            ];
            let failed = conditions
                .into_iter()
                .find_map(|(field, name, fate)| Some((differs(field)?, name, fate)));
            return failed.map_or(Ok(()), |((given, actual), name, fate)| {
                Err(request.conflict_of_kind(&format!(
                    "the {name} in the precondition ({given}) does not match the {name} in record ({actual}). The object might have been {fate}"
                )))
            });
        }
        if let Some((given, actual)) = differs("uid") {
            return Err(request.conflict(&format!(
                "Precondition failed: UID in precondition: {given}, UID in object meta: {actual}"
            )));
        }
        match differs("resourceVersion") {
            None | Some(("0", _)) => Ok(()),
            Some(_) => Err(request.conflict(
                "the object has been modified; please apply your changes to the latest version \
                 and try again",
            )),
        }
    }

    /// Fails unless a body is named like the URL, with or without its member.
    pub(super) fn check_name(&self, request: &WriteRequest, body: &Value) -> Result<(), ApiError> {
        let given = object::name(body);
        let is_copy = |member| request.scope.split(given) == Some((&self.name, member));
        if given == request.asked() || given == self.name || self.only.is_some_and(is_copy) {
            return Ok(());
        }
        Err(ApiError::bad_request(format!(
            "the name of the object ({given}) does not match the name on the URL ({})",
            request.asked(),
        )))
    }
}
