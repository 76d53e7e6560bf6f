//! Objects that a written object refers to by uid, above all its owners.
//!
//! The client knows one uid for an owner, and each member its own. A garbage collector deletes a
//! dependent whose owner's uid it does not find, so each member is given its own, and a dependent
//! is never written where its owner is absent.

use futures::future::try_join_all;
use http::Method;
use serde_json::Value;

use super::member_write::Uids;
use super::operation::Referent;
use super::request::WriteRequest;
use crate::api::{ApiError, Request, Target, object};
use crate::fleet::binding::MemberId;
use crate::fleet::binding::copy::{OWNERS, other_references};
use crate::fleet::binding::mark::Mark;
use crate::fleet::object::copies::Copies;
use crate::fleet::object::{local, merge};
use crate::fleet::scope::Scope;
use crate::schema::path::visit;

/// Referents with the copies that their uids stand for.
#[derive(Default)]
pub(super) struct Referents(Vec<(Referent, Copies)>);

/// Whether a rollout has yet to give the member the owner that the write refers to.
pub(super) fn awaits_owner(scope: &Scope, member: MemberId, owner: &Referent) -> bool {
    let Some(target) = owner.target(scope).filter(|_| owner.is_owner) else {
        return false;
    };
    let index = scope.journal.pending_index();
    let entries = index.borrow().staged();
    let name = scope.member_name(member);
    entries
        .iter()
        .any(|it| it.is_staged_for(name) && it.is_to(&target))
}

/// What `after` refers to, except by references that `before` has just so.
pub(super) fn named_in(request: &WriteRequest, before: &Value, after: &Value) -> Vec<Referent> {
    let kind = after["kind"].as_str().unwrap_or_default();
    let paths = other_references(kind).iter().map(|path| (*path, false));
    let mut referents = Vec::new();
    for (path, is_owner) in paths.chain([(OWNERS, true)]) {
        let mut known = Vec::new();
        visit(&mut before.clone(), path, &mut |reference| {
            known.push(reference.take())
        });
        visit(&mut after.clone(), path, &mut |reference| {
            if !known.contains(reference) {
                referents.extend(Referent::of(request, reference, is_owner));
            }
        });
    }
    referents
}

impl Referent {
    /// `None` for an incomplete reference, which is the member's to refuse.
    fn of(request: &WriteRequest, reference: &Value, is_owner: bool) -> Option<Self> {
        let text = |key: &str| reference[key].as_str().filter(|text| !text.is_empty());
        let name = text("name")?;
        let namespace = text("namespace").or(request.target().namespace.as_deref());
        Some(Self {
            api_version: text("apiVersion")
                .or((!is_owner).then_some("v1"))?
                .to_owned(),
            kind: text("kind")?.to_owned(),
            namespace: namespace.map(str::to_owned),
            name: request
                .scope
                .split(name)
                .map_or(name, |(bare, _)| bare)
                .to_owned(),
            uid: text("uid")?.to_owned(),
            is_owner,
        })
    }

    /// `None` if no member has the kind, or no object can have the name.
    fn target(&self, scope: &Scope) -> Option<Target> {
        let resource = scope.members.iter().find_map(|member| {
            let offer = member.offer();
            Some(
                offer
                    .lookup_kind(&self.api_version, &self.kind)?
                    .resource
                    .clone(),
            )
        })?;
        let namespace = self.namespace.as_deref().filter(|_| resource.namespaced);
        let target = resource.target().in_namespace(namespace).named(&self.name);
        target.path().is_ok().then_some(target)
    }

    async fn find(mut self, request: &WriteRequest) -> Result<(Self, Copies), ApiError> {
        let Some(target) = self.target(&request.scope) else {
            // A garbage collector leaves alone what is owned by a kind that it does not know. kubectl
            // 1.17 names such an owner in `create job --from`.
            self.is_owner &= request.scope.members.iter().any(|member| {
                let offer = member.offer();
                offer.release().is_none()
                    || offer.lookup_kind(&self.api_version, &self.kind).is_some()
            });
            return Ok((self, Copies::default()));
        };
        let get = request.get_metadata(target);
        let mut copies = request.gather(request.scope.everyone(), &get).await?;
        // A member may be about to get the referent from the journal, out of another namespace's queue.
        for member in request.scope.everyone() {
            let name = request.scope.member_name(member);
            let is_coming = || {
                request
                    .scope
                    .journal
                    .pending_index()
                    .borrow()
                    .has_waiting_for(name, &get.target)
            };
            if copies.on(member).is_none() && copies.errors.unread(member).is_none() && is_coming()
            {
                copies
                    .errors
                    .down
                    .push((member, super::request::behind(name)));
            }
        }
        let is_shared = |member, object: &Value| {
            !local::is_local(
                &get.target.group,
                &self.kind,
                member == request.scope.policy.arbiter,
                object,
            )
        };
        let shared = copies
            .found
            .iter()
            .filter(|it| is_shared(it.member, &it.object));
        let shown = merge::uid(&self.kind, shared.map(|copy| &copy.object));
        if shown.as_ref() == Some(&self.uid) {
            copies
                .found
                .retain(|copy| is_shared(copy.member, &copy.object));
        } else {
            copies
                .found
                .retain(|copy| object::meta(&copy.object, "uid") == Some(&self.uid));
            // One member's own uid means nothing on another, whatever that one holds.
            if !copies.found.is_empty() {
                copies.errors = Default::default();
            }
        }
        Ok((self, copies))
    }
}

impl Referents {
    pub(super) async fn find(
        request: &WriteRequest,
        referents: Vec<Referent>,
    ) -> Result<Self, ApiError> {
        let found = referents.into_iter().map(|referent| referent.find(request));
        Ok(Self(try_join_all(found).await?))
    }

    pub(super) fn named(&self) -> impl Iterator<Item = Referent> {
        self.0.iter().map(|(referent, _)| referent.clone())
    }

    /// Fails with 422 if an owner is absent there, and as reading it did if that is not known.
    pub(super) fn on(&self, request: &WriteRequest, member: MemberId) -> Result<Uids, ApiError> {
        let mut uids = Vec::new();
        for (referent, copies) in &self.0 {
            match copies.on(member).and_then(|copy| object::meta(copy, "uid")) {
                Some(own) => uids.push((referent.uid.clone(), own.to_owned())),
                None if !copies.found.is_empty()
                    && awaits_owner(&request.scope, member, referent) => {}
                None if referent.is_owner => return Err(absent(request, member, referent, copies)),
                None => {}
            }
        }
        Ok(uids)
    }
}

fn absent(request: &WriteRequest, member: MemberId, owner: &Referent, copies: &Copies) -> ApiError {
    if let Some(error) = copies.errors.unread(member) {
        let message = format!("cannot read the owner to learn its uid on each member: {error}");
        return error.clone().with_message(message);
    }
    let Referent {
        kind, name, uid, ..
    } = owner;
    let message = format!(
        "the owner {kind} {name:?} with uid {uid:?} does not exist, so the garbage collector \
         would delete this object"
    );
    let error = request.invalid("metadata.ownerReferences", message);
    error.on_member(request.scope.member_name(member))
}

/// The uids on a member that was down when the write was made. Only that member need be up.
pub(super) async fn uids_on(
    scope: &Scope,
    origin: &Request,
    member: MemberId,
    referents: &[Referent],
) -> Result<Uids, ApiError> {
    let mut uids = Vec::new();
    for referent in referents {
        let found = match referent.target(scope) {
            Some(target) => {
                scope.members[member]
                    .send(origin.derive(Method::GET, target))
                    .await
            }
            None => Err(ApiError::not_found("")),
        };
        let is_meant = |copy: &Value| {
            let mark = Mark::of(copy, &referent.kind);
            mark.is_none_or(|mark| mark.uid == referent.uid)
                || copy["metadata"]["uid"] == referent.uid
        };
        match found.map(|reply| Some(reply.body).filter(is_meant)) {
            Ok(Some(copy)) => {
                let own = object::meta(&copy, "uid").unwrap_or_default();
                uids.push((referent.uid.clone(), own.to_owned()));
            }
            _ if !referent.is_owner => {}
            Err(error) if !error.is_not_found() => return Err(error),
            _ => {
                let Referent { kind, name, .. } = referent;
                return Err(ApiError::bad_request(format!(
                    "it lacks the owner {kind} {name:?}"
                )));
            }
        }
    }
    Ok(uids)
}
