//! Create, replace and patch: reads the object where that is needed, sends the write, and retries.
//!
//! Whatever depends on what the member held is sent with the resourceVersion that was read, and
//! done again if another writer came between. A write in the member's own version that turns out to
//! need nothing goes as the bytes that came.

use http::StatusCode;
use serde_json::Value;

use super::call::Call;
use super::converter::{APPLY_SINCE, Converter, Drops};
use super::request::member_request::{Live, MemberRequest, Write};
use super::request::translated::TranslatedRequest;
use super::request::{apply, patch, replace};
use super::response::errors;
use super::retained::Held;
use super::retained::record::MARKER;
use crate::api::media::Format;
use crate::api::retry::Retry;
use crate::api::{ApiError, Fault, Reply, Response, ResponseExt, Verb, compute};

/// Rewriting a body takes about this many times as long as parsing it.
const REWRITE_WEIGHT: usize = 8;

pub(super) async fn write(call: &Call) -> Result<Response, ApiError> {
    let translated = &call.translated;
    let Some((format, body)) = decode(translated)? else {
        return forward_unread(call).await;
    };
    let mut retry = Retry::new();
    loop {
        let live = match read_live(call, format, &body).await {
            Err(error)
                if error.code() == StatusCode::FORBIDDEN && may_write_blind(translated, format) =>
            {
                None
            }
            other => other.map_err(before_sending)?,
        };
        let write = Write {
            translated,
            converter: &translated.routing.converter,
            format,
            body: &body,
            live: live.as_ref(),
        };
        let Some(rewritten) = rewrite_for_gates(call, write)
            .await
            .map_err(before_sending)?
        else {
            return call.forward().await;
        };
        if let Some(refusal) = rewritten.refusal {
            return Err(refusal);
        }
        if rewritten.has_records {
            call.sightings.note(&translated.request.target.resource);
        }
        let response = call.member.call(rewritten.request).await?;
        if response.status() != StatusCode::CONFLICT
            || !rewritten.retries
            || retry.pause_after(()).await.is_err()
        {
            let mut response = call.answer(response, Some(&rewritten.wanted)).await?;
            if response.status().is_success() {
                response.warn_all(&rewritten.warnings);
            }
            return Ok(response);
        }
    }
}

/// Decodes the body. Gives `None` for one that only the member can read, and that can be left to it.
fn decode(translated: &TranslatedRequest) -> Result<Option<(Format, Value)>, ApiError> {
    let (request, is_native) = (&translated.request, translated.routing.is_native());
    let format = request.format()?;
    let is_patch = !matches!(format, Format::Json | Format::Yaml | Format::Protobuf);
    if is_patch != (request.verb() == Verb::Patch) {
        let refusal = format!(
            "{} cannot be sent as {}",
            request.method,
            format.media_type()
        );
        return match is_native {
            true => Ok(None),
            false => Err(ApiError::unsupported_media_type(refusal)),
        };
    }
    let is_for_member = |error: &ApiError| match format {
        // Protobuf that is beyond the facts may well be valid for the member.
        Format::Protobuf => error.code() == StatusCode::UNSUPPORTED_MEDIA_TYPE,
        _ => request.verb() == Verb::Create,
    };
    match translated.body() {
        Err(error) if is_native && is_for_member(&error) => Ok(None),
        body => Ok(Some((format, body?))),
    }
}

/// A replace that cannot be read cannot be given the object's records, and would erase them.
async fn forward_unread(call: &Call) -> Result<Response, ApiError> {
    let translated = &call.translated;
    if translated.is_guarded()
        && translated.request.verb() == Verb::Update
        && let Ok(Some(stored)) = call.read_stored().await
        && Held::new(stored, &translated.routing.converter).has_records()
    {
        return Err(ApiError::unsupported_media_type(format!(
            "kubemeld cannot read this body, so it would erase fields that are retained on member {:?}; send it as JSON, or upgrade kubemeld",
            translated.routing.member
        )));
    }
    call.forward().await
}

/// Whether the write can be made for a caller who may not read the object.
fn may_write_blind(translated: &TranslatedRequest, format: Format) -> bool {
    match format {
        Format::ApplyPatch => translated.routing.converter.release >= APPLY_SINCE,
        _ => translated.request.verb() == Verb::Update || translated.routing.is_native(),
    }
}

async fn read_live(call: &Call, format: Format, body: &Value) -> Result<Option<Live>, ApiError> {
    let (translated, request) = (&call.translated, &call.translated.request);
    let is_needed = match request.verb() {
        Verb::Create => false,
        Verb::Update => translated.is_guarded() || MARKER.find(&request.body).is_some(),
        _ => format == Format::ApplyPatch || !patch::is_harmless(translated, format, body),
    };
    if !is_needed {
        return Ok(None);
    }
    Ok(call
        .read_stored()
        .await?
        .map(|raw| Live::new(translated, raw)))
}

/// Discovery does not tell which feature gates are on, so where that matters a dry run asks the
/// member.
async fn rewrite_for_gates(
    call: &Call,
    write: Write<'_>,
) -> Result<Option<MemberRequest>, ApiError> {
    let rewritten = rewrite(write)?;
    if !rewritten.as_ref().is_some_and(|it| it.doubts_a_gate) {
        return Ok(rewritten);
    }
    let rewrite_with = |drops| {
        let converter = &Converter {
            drops,
            ..write.converter.clone()
        };
        rewrite(Write { converter, ..write })
    };
    let mut probe = match rewrite_with(Drops::Lacking)? {
        Some(with_gated_fields) => with_gated_fields.request,
        None => call.translated.for_member()?,
    };
    probe.query.set("dryRun", "All");
    let response = call.member.call(probe.accepting(Format::Json.media_type()));
    let reply = Reply::read(response.await?).await;
    match reply.map(|reply| write.converter.unexpected_fields(&reply.body)) {
        Ok(kept) if !kept.is_empty() => rewrite_with(Drops::GatedExcept(kept)),
        // A passing fault must not decide that a field has no effect.
        Err(error)
            if error.code().is_server_error() || error.code() == StatusCode::TOO_MANY_REQUESTS =>
        {
            Err(errors::reword(&call.translated.routing, error, None))
        }
        _ => Ok(rewritten),
    }
}

/// The write as the member is to get it, or `None` if the request can go as it came.
fn rewrite(write: Write<'_>) -> Result<Option<MemberRequest>, ApiError> {
    let (routing, request) = (&write.translated.routing, &write.translated.request);
    let weight = request.body.len() * REWRITE_WEIGHT + write.live.map_or(0, |live| live.weight);
    compute::run(weight, || match (request.verb(), write.live) {
        _ if write.format == Format::ApplyPatch => apply::for_member(write),
        (Verb::Patch, Some(live)) => patch::for_member(write, live),
        (Verb::Patch, None) if routing.is_native() => Ok(None),
        (Verb::Patch, None) => Err(ApiError::no_such_object(&request.target)),
        _ => replace::for_member(write),
    })
}

/// A failure on the way to a write says nothing about that write, which was not sent.
fn before_sending(error: ApiError) -> ApiError {
    match error.fault() {
        Some(Fault::OutcomeUnknown) => error.with_fault(Fault::NotSent),
        _ => error,
    }
}
