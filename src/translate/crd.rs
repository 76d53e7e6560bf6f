//! What CRDs need beyond translation: writes that can be used at once, and side-by-side kinds.
//!
//! Kubernetes stores one version per CRD. A side-by-side kind has versions that do not convert, so
//! each gets a backing CRD: the kind's own CRD keeps the version that it already stores, and any
//! other version `V` is stored under the group `V.GROUP`, with the same kind and plural. To the
//! layer below, such a version is a translation that changes only `apiVersion`, which gives it
//! every verb and resolvable owner references. This layer adds what makes the parts one kind.
//!
//! Every request is made as the caller.

mod definition;
mod establishing;
mod manifest;
mod objects;
mod view;

use super::dispatch::Dispatcher;
use super::offer::Offer;
use crate::api::{ApiError, Request, Response, Target};
use crate::convert::SideBySide;

pub(super) fn concerns(offer: &Offer, request: &Request) -> bool {
    let kinds = offer.registry().side_by_side();
    if is_crd(&request.target) {
        return !request.verb().is_read() || !kinds.is_empty();
    }
    kind_of(kinds, &request.target).is_some()
}

pub(super) async fn call(member: &Dispatcher, request: Request) -> Result<Response, ApiError> {
    let offer = member.offers().current();
    let kinds = offer.registry().side_by_side();
    match kind_of(kinds, &request.target) {
        Some(kind) => objects::call(member, &offer, kind, request).await,
        None if request.verb().is_read() => view::read(member, request).await,
        None => definition::write(member, kinds, request).await,
    }
}

fn is_crd(target: &Target) -> bool {
    target.resource == "customresourcedefinitions" && target.group == "apiextensions.k8s.io"
}

fn kind_of<'a>(kinds: &'a [SideBySide], target: &Target) -> Option<&'a SideBySide> {
    kinds.iter().find(|kind| {
        kind.plural == target.resource
            && kind.group == target.group
            && kind.versions.contains(&target.version)
    })
}
