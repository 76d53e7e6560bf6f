//! Server-side apply.
//!
//! The configuration is converted and stays an apply, so the member tracks ownership, in its own
//! version. What it cannot hold goes into the manager's own record, as one more applied field.

mod applier;
mod conflicts;
mod defaults;
mod emulated;
mod workarounds;

use std::collections::HashSet;

use serde_json::Value;

use super::member_request::{Live, MemberRequest, Write, admit, finish, needs_no_rewrite};
use crate::api::media::Format;
use crate::api::{ApiError, Request, object};
use crate::convert::Form;
use crate::schema::Release;
use crate::translate::change::{self, Change};
use crate::translate::converter::{APPLY_SINCE, Converter, Unstorable};
use crate::translate::response::errors;
use crate::translate::retained::anchor::Anchors;
use crate::translate::retained::loss::Loss;
use crate::translate::retained::record::{Field, Record, Records};
use crate::translate::retained::{self, Part, Prepared};
use applier::Applier;

/// Whether `request` is an apply that a member of `release` may refuse, though a newer one would not.
pub(crate) fn may_need_workarounds(release: Release, request: &Request) -> bool {
    release < workarounds::NEEDED_BEFORE
        && request.format().is_ok_and(|it| it == Format::ApplyPatch)
}

/// The apply as the member is to get it, or `None` if the request can go as it came.
pub(crate) fn for_member(write: Write<'_>) -> Result<Option<MemberRequest>, ApiError> {
    let Write {
        translated,
        converter,
        live,
        ..
    } = write;
    let applier = Applier::of(&translated.request)?;
    if !write.body["metadata"]["managedFields"].is_null() {
        return Err(ApiError::bad_request("metadata.managedFields must be nil"));
    }
    let mut admitted = admit(write, write.body.clone(), None)?;
    if converter.release < APPLY_SINCE {
        return emulated::for_member(write, &applier, admitted).map(Some);
    }
    let config = &mut admitted.wanted;
    validate(write, config)?;
    let unstorable = |problem| errors::unstorable(&translated.routing, translated.name(), problem);
    let mut defaults = Vec::new();
    if translated.part() != Part::Status {
        (*config, defaults) = defaults::added(converter, &applier, config.take(), live)
            .map_err(|error| unstorable(error.into()))?;
    }
    let mut record = Record::new(&converter.kind);
    let mut prepared = prepare(write, config, &defaults, &mut record).map_err(unstorable)?;
    if let Some(shape) = &converter.member.shape
        && converter.release < workarounds::NEEDED_BEFORE
    {
        workarounds::apply(shape, &mut prepared.stored.object);
    }
    if let Some(live) = live {
        let force = translated.request.query.flag("force");
        conflicts::settle(converter, &applier, config, live, force, &mut record)?;
        let before = live.held.records.own.get(&applier.key);
        let known: HashSet<&Field> = before.iter().flat_map(|it| &it.fields).collect();
        prepared.loss.is_new =
            record.fields.is_empty() || !record.fields.iter().all(|field| known.contains(field));
    }
    record.applied_as = applier.pinned_version(converter);
    if translated.is_guarded() && !record.is_empty() {
        record.manager = Some(applier.manager.to_owned());
        prepared.records.own.insert(applier.key, record);
    }
    if needs_no_rewrite(write, &admitted, &prepared) {
        return Ok(None);
    }
    let (stored, rewritten) = finish(write, admitted, prepared, false)?;
    Ok(Some(rewritten.with_body(Format::ApplyPatch, &stored)))
}

/// The client's version judges the object that the apply would leave.
fn validate(write: Write<'_>, config: &Value) -> Result<(), ApiError> {
    let Write {
        translated,
        converter,
        live,
        ..
    } = write;
    let is_judged = converter.is_translated() && translated.part() != Part::Status;
    let Some(family) = converter.family.as_ref().filter(|_| is_judged) else {
        return Ok(());
    };
    let (client, current) = (&converter.client, live.and_then(Live::shown));
    let mut merged = match current {
        Some(current) => {
            crate::patch::three_way(&Value::Null, config, current, client.shape.as_ref())
        }
        None => config.clone(),
    };
    family.apply_defaults(&mut merged, &client.api_version);
    match family.validate(&merged, &client.api_version, current) {
        errors if errors.is_empty() => Ok(()),
        errors => Err(errors::invalid(
            &translated.routing,
            object::name(config),
            &errors,
        )),
    }
}

/// Converts `config`, and puts what the member cannot hold of it into `record`.
fn prepare(
    write: Write<'_>,
    config: &mut Value,
    defaults: &[Change],
    record: &mut Record,
) -> Result<Prepared, Unstorable> {
    let converter = &Converter {
        form: Form::Partial,
        ..write.converter.clone()
    };
    let (client, member) = (&converter.client, &converter.member);
    let mut stored = converter.store(config.clone(), write.live.map(|live| &live.held.stored))?;
    stored.object = change::applied(stored.object, defaults);
    let mut view = converter.convert(stored.object.clone(), member, client, Form::Partial)?;
    converter.show_references(&mut view);
    let mut missing = retained::missing(converter, &stored, &view, config, write.translated.part());
    defaults::fill_retained(converter, config, &mut missing);
    let mut anchors = Anchors::of(&view);
    let field = |change| Field::new(&client.api_version, change, &mut anchors);
    record.fields = missing.iter().map(field).collect();
    Ok(Prepared {
        loss: Loss::new(converter, &stored, &view, &missing),
        stored,
        records: Records::default(),
    })
}
