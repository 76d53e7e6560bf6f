//! Create and replace, in which the client sends the whole object.

use serde_json::Value;

use super::member_request::{Live, MemberRequest, Write, admit, finish, needs_no_rewrite, prepare};
use crate::api::media::Format;
use crate::api::{ApiError, object};
use crate::schema::{Release, Shape};
use crate::translate::change::{self, Change, Edit};
use crate::translate::converter::Converter;
use crate::translate::retained::Omission;
use crate::translate::retained::anchor::Anchors;

/// The create or replace as the member is to get it, or `None` if the request can go as it came.
pub(crate) fn for_member(write: Write<'_>) -> Result<Option<MemberRequest>, ApiError> {
    let Write {
        converter, live, ..
    } = write;
    let mut admitted = admit(write, write.body.clone(), None)?;
    if let Some(view) = live.and_then(Live::shown) {
        admitted.wanted = with_newer_fields(converter, view, admitted.wanted);
    }
    let omission = match admitted.had_records {
        true => Omission::Unseen,
        false => Omission::Replaced,
    };
    let prepared = prepare(write, &mut admitted.wanted, &[], omission)?;
    if needs_no_rewrite(write, &admitted, &prepared) {
        return Ok(None);
    }
    // What is carried over from the live object holds only for the version that was read.
    let pinned = live.filter(|live| {
        let alone = || converter.store(admitted.wanted.clone(), Some(&live.held.stored));
        object::meta(&admitted.wanted, "resourceVersion").is_none()
            && (live.held.has_records()
                || alone().is_ok_and(|it| it.object != prepared.stored.object))
    });
    let (mut stored, mut rewritten) = finish(write, admitted, prepared, true)?;
    if let Some(live) = pinned {
        object::set(
            &mut stored,
            &["metadata", "resourceVersion"],
            live.version(),
        );
        rewritten.retries = true;
    }
    Ok(Some(rewritten.with_body(Format::Json, &stored)))
}

/// Fields that Kubernetes gained after it last served the client's version pass through, but a
/// typed client drops them from what it reads. So a replace that has none of them keeps them all.
fn with_newer_fields(converter: &Converter, view: &Value, wanted: Value) -> Value {
    let version = converter
        .family
        .as_ref()
        .and_then(|family| family.version(&converter.client.api_version));
    let removed = version
        .and_then(|version| version.removed)
        .filter(|_| converter.is_translated());
    let Some((shape, removed)) = converter.client.shape.as_ref().zip(removed) else {
        return wanted;
    };
    let last = Release::new(removed.major, removed.minor.saturating_sub(1));
    if !newer_fields(shape, last, &wanted).is_empty() {
        return wanted;
    }
    let newer = newer_fields(shape, last, view);
    let known = newer.iter().map(|change| Change {
        path: change.path.clone(),
        edit: Edit::Remove,
    });
    let known = change::applied(view.clone(), &known.collect::<Vec<_>>());
    let (mut from, mut to) = (Anchors::of(&known), Anchors::of(&wanted));
    let kept = newer.into_iter().filter_map(|change| {
        let path = from.follow(&change.path, &mut to)?;
        Some(Change { path, ..change })
    });
    let kept: Vec<Change> = kept.collect();
    change::applied(wanted, &kept)
}

fn newer_fields(shape: &Shape, last: Release, object: &Value) -> Vec<Change> {
    let unknown = shape.unknown_fields(object).into_iter().filter_map(|path| {
        let edit = Edit::Set(change::find(object, &path.0)?.clone());
        Some(Change { path: path.0, edit })
    });
    let later = shape.prune(&mut object.clone(), last).into_iter();
    let later = later.filter(|dropped| !dropped.gated).map(Change::from);
    unknown
        .chain(later)
        .filter(|change| !change.is_under(&["metadata"]))
        .collect()
}
