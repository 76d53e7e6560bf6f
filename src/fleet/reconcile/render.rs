//! What each member would get if one manifest were created at this scope. Nothing is written.

use std::sync::Arc;

use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::members::member_named;
use super::surroundings::namespace_target;
use crate::api::{ApiError, Query, Request, Target, object};
use crate::fleet::Scope;
use crate::fleet::binding::MemberId;
use crate::fleet::binding::mark::{MANAGED, MARK, Mark};
use crate::fleet::binding::overrides::{OVERRIDES, displaced};
use crate::fleet::binding::overriding::Overriding;
use crate::fleet::binding::placement::{PLACEMENT, Placement};
use crate::fleet::binding::split::{Division, Holder, SPLIT, Share, Split, UNSPLITTABLE};
use crate::fleet::object::copies::Copies;
use crate::fleet::object::merge;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Rendered {
    pub(crate) copies: Vec<RenderedCopy>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RenderedCopy {
    pub(crate) member: String,
    pub(crate) object: Value,
}

/// The query may have `member`, and the `namespace` of a manifest that names none.
pub(super) async fn run(
    scope: &Arc<Scope>,
    origin: &Request,
    query: &Query,
    mut manifest: Value,
) -> Result<Rendered, ApiError> {
    let only = query
        .get("member")
        .map(|name| member_named(scope, name))
        .transpose()?;
    let mut rendered = Rendered::default();
    let kind = &manifest["kind"].as_str().unwrap_or_default().to_owned();
    let (target, is_served) = target_of(
        scope,
        &manifest,
        query.get("namespace").unwrap_or("default"),
    );
    if !is_served {
        rendered
            .warnings
            .push("no member serves its kind and version yet, so it is not translated".to_owned());
    }
    let namespace = target.namespace.as_deref();
    let read = async |target: Option<Target>| {
        let get = origin.derive(
            Method::GET,
            target.filter(|it| is_served && it.path().is_ok())?,
        );
        Copies::gather(scope, scope.everyone(), &get).await.ok()
    };
    let is_named = target.name.as_deref().is_some_and(|name| !name.is_empty());
    let (existing, namespaces) = tokio::join!(
        read(is_named.then(|| target.clone())),
        read(namespace.map(namespace_target))
    );
    let existing = existing.unwrap_or_default().found;
    let uid = merge::uid(kind, existing.iter().map(|copy| &copy.object)).unwrap_or_default();

    let written = manifest.clone();
    if let Some(namespace) = namespace {
        object::set(&mut manifest, &["metadata", "namespace"], namespace);
    }
    Mark::new(&uid, &scope.name, kind, object::name(&written)).stamp(&mut manifest);
    let placement = Placement::of(&manifest)
        .map_err(|why| ApiError::bad_request(format!("{PLACEMENT}: {why}")))?;
    rendered
        .warnings
        .extend(placement.mistaken_name(&scope.candidates()));
    let home = namespaces.as_ref().and_then(|it| it.found.first());
    let mut members = scope
        .binding_in(&manifest, kind, home.map(|it| &it.object))
        .wanted;
    members.retain(|member| !is_served || !scope.members[*member].lacks(&target));
    if members.is_empty() {
        rendered
            .warnings
            .push("its placement selects no member that can hold it".to_owned());
    }
    let shares = shares(scope, &target, &manifest, &members, &uid)
        .map_err(|why| ApiError::bad_request(format!("{SPLIT}: {why}")))?;
    let own = object::annotation(&manifest, OVERRIDES);
    let overriding = Overriding::of(
        &scope.policy.overrides,
        scope.versions_of(&target),
        &manifest,
        own,
    );
    let overriding = overriding.map_err(|it| it.refusal(&target, kind, None))?;
    rendered
        .warnings
        .extend(overriding.doubts(&scope.candidates()));

    for (member, shares) in members
        .into_iter()
        .zip(shares)
        .filter(|it| only.is_none_or(|only| only == it.0))
    {
        let (member, name) = (&scope.members[member], scope.member_name(member));
        let copy = overriding
            .variant(&member.candidate())
            .and_then(|mut variant| {
                variant.shares = shares;
                variant.to_member(manifest.clone(), None)
            });
        let mut copy = copy.map_err(|it| it.refusal(&target, kind, Some(name)))?;
        remove_bookkeeping(&mut copy, &written);
        if is_served {
            let notes;
            (copy, notes) = member
                .translator
                .preview(&target, copy)
                .await
                .map_err(|it| it.on_member(name))?;
            rendered
                .warnings
                .extend(notes.iter().map(|note| format!("on {name}, {note}")));
        }
        rendered.copies.push(RenderedCopy {
            member: name.to_owned(),
            object: copy,
        });
    }
    Ok(rendered)
}

/// The object that a manifest names, and whether some member serves its kind.
fn target_of(scope: &Scope, manifest: &Value, namespace: &str) -> (Target, bool) {
    let [api_version, kind] =
        ["apiVersion", "kind"].map(|key| manifest[key].as_str().unwrap_or_default());
    let served = scope
        .members
        .iter()
        .find_map(|it| Some(it.offer().lookup_kind(api_version, kind)?.resource.clone()));
    let (group, version) = object::split_api_version(api_version);
    let target = served
        .as_ref()
        .map_or_else(|| Target::new(group, version, kind), |it| it.target());
    let namespace = Some(object::meta(manifest, "namespace").unwrap_or(namespace));
    let namespace = namespace.filter(|_| served.as_ref().is_none_or(|it| it.namespaced));
    (
        target.in_namespace(namespace).named(object::name(manifest)),
        served.is_some(),
    )
}

/// The shares of each of `members`.
fn shares(
    scope: &Scope,
    target: &Target,
    manifest: &Value,
    members: &[MemberId],
    uid: &str,
) -> Result<Vec<Vec<Share>>, String> {
    let Some(text) = object::annotation(manifest, SPLIT).filter(|_| !members.is_empty()) else {
        return Ok(vec![Vec::new(); members.len()]);
    };
    let kind = manifest["kind"].as_str().unwrap_or_default();
    let is_served = scope.members.iter().any(|member| !member.lacks(target));
    let counts = &scope.counts(target, kind).ok_or(match is_served {
        true => UNSPLITTABLE,
        false => "no member serves this kind and version, so its replicas cannot be found; check the spelling, or apply its CRD first",
    })?;
    counts.check(manifest)?;
    let holder = |member: &MemberId| Holder {
        name: scope.member_name(*member),
        is_selected: true,
        share: vec![0],
        running: None,
    };
    let division = Division {
        counts,
        split: Some(Split::parse(text)?),
        is_reweighed: true,
        before: None,
        after: counts.read(manifest),
        is_applied: false,
        uid,
    };
    let allotments = division.allot(&members.iter().map(holder).collect::<Vec<_>>())?;
    Ok(allotments.into_iter().map(|it| it.shares).collect())
}

/// Takes out what kubemeld adds to every copy, and a namespace that the manifest does not name.
fn remove_bookkeeping(copy: &mut Value, written: &Value) {
    displaced::strip(copy);
    object::take_annotation(copy, MARK);
    object::take(copy, &["metadata", "labels", MANAGED]);
    for key in ["labels", "namespace"] {
        if written["metadata"][key].is_null() {
            object::take(copy, &["metadata", key]);
        }
    }
}
