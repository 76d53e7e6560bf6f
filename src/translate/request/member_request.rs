//! The steps that every kind of write shares, from the client's object to the member's.

use http::Method;
use serde_json::Value;

use super::normalize;
use super::translated::TranslatedRequest;
use super::validation::{self, Directive};
use crate::api::media::Format;
use crate::api::{ApiError, Request, compute, object};
use crate::translate::change::Change;
use crate::translate::converter::Converter;
use crate::translate::managed_fields::{self, View};
use crate::translate::response::errors;
use crate::translate::retained::{self, Held, Omission, Part, Prepared, record};
use crate::{patch, schema};

/// The object that a write finds on the member.
pub(crate) struct Live {
    /// The object as the member sent it.
    pub(super) raw: Value,
    pub(super) held: Held,
    pub(super) view: Result<View, ApiError>,
    /// How much work converting it takes; see [`record::weight`].
    pub(crate) weight: usize,
}

impl Live {
    pub(crate) fn new(translated: &TranslatedRequest, raw: Value) -> Self {
        let (routing, weight) = (&translated.routing, record::weight(&object::to_bytes(&raw)));
        let namespace = translated.request.target.namespace.as_deref();
        let unreadable = |error| errors::unreadable(routing, namespace, translated.name(), &error);
        compute::run(weight, || Self {
            view: View::of(&routing.converter, raw.clone()).map_err(unreadable),
            held: Held::new(raw.clone(), &routing.converter),
            raw,
            weight,
        })
    }

    /// The object as the client would read it, unless it cannot be converted.
    pub(super) fn shown(&self) -> Option<&Value> {
        self.view.as_ref().ok().map(|view| &view.object)
    }

    pub(super) fn version(&self) -> &str {
        object::meta(&self.raw, "resourceVersion").unwrap_or_default()
    }
}

/// One attempt at a write, as the member is to get it.
pub(crate) struct MemberRequest {
    pub(crate) request: Request,
    /// The client's object, for naming the fields of an error.
    pub(crate) wanted: Value,
    pub(crate) warnings: Vec<String>,
    /// The error of `onLoss: refuse`, which waits until the member's feature gates are known.
    pub(crate) refusal: Option<ApiError>,
    pub(crate) doubts_a_gate: bool,
    pub(crate) has_records: bool,
    /// Whether a conflict is the proxy's to retry, and not the answer to the client's precondition.
    pub(crate) retries: bool,
}

impl MemberRequest {
    pub(super) fn with_body(mut self, format: Format, body: &Value) -> Self {
        self.request = self.request.with_body(format, body);
        self
    }

    /// Sends `stored` as a merge patch from what was read. That needs no right to update, and the
    /// member still credits the changed fields to the client's manager.
    pub(super) fn with_difference(mut self, live: &Live, stored: &Value) -> Self {
        let asked = object::meta(stored, "resourceVersion").unwrap_or(live.version());
        let mut difference = patch::diff(&live.raw, stored);
        object::set(&mut difference, &["metadata", "resourceVersion"], asked);
        self.request.method = Method::PATCH;
        self.retries = asked == live.version();
        self.with_body(Format::MergePatch, &difference)
    }
}

/// A client's create, replace or patch, with the object that it finds.
#[derive(Clone, Copy)]
pub(crate) struct Write<'a> {
    pub(crate) translated: &'a TranslatedRequest,
    /// The routing's converter, or one that assumes other feature gates.
    pub(crate) converter: &'a Converter,
    pub(crate) format: Format,
    pub(crate) body: &'a Value,
    pub(crate) live: Option<&'a Live>,
}

/// The client's object, once it has been checked.
pub(super) struct Admitted {
    pub(super) wanted: Value,
    pub(super) warnings: Vec<String>,
    /// Whether it came with the annotations of retained fields, which are taken out.
    pub(super) had_records: bool,
    /// Whether checking it changed anything.
    is_altered: bool,
}

/// Checks a client's object as its version's decoder would. `before` is what a patch was applied to.
pub(super) fn admit(
    write: Write<'_>,
    wanted: Value,
    before: Option<&Value>,
) -> Result<Admitted, ApiError> {
    let Write {
        translated,
        converter,
        ..
    } = write;
    let held = Held::new(wanted, converter);
    let (had_records, mut wanted) = (held.has_records(), held.stored);
    validation::check_identity(converter, &mut wanted)?;
    if !translated.routing.is_native() {
        validation::check_types(converter, &wanted)?;
    }
    let duplicates = schema::duplicate_fields(&translated.request.body).into_iter();
    let mut findings: Vec<String> = duplicates
        .map(|path| format!("duplicate field {:?}", path.to_string()))
        .collect();
    findings.extend(validation::check_fields(converter, &mut wanted, before));
    let directive = match write.format {
        // The member would refuse an applied field that it does not know, whatever was asked.
        Format::ApplyPatch => Directive::Strict,
        _ => Directive::of(&translated.request.query)?,
    };
    let warnings = directive.judge(converter, findings, before.is_some())?;
    let live = (write.live).and_then(|live| Some((&live.raw, live.view.as_ref().ok()?)));
    let has_other_managers = managed_fields::take_back(converter, &mut wanted, live);
    let live = live.map(|(raw, view)| (raw, &view.object));
    let is_normalized = normalize::as_a_server(translated, &mut wanted, live);
    Ok(Admitted {
        is_altered: had_records || has_other_managers || is_normalized || !warnings.is_empty(),
        wanted,
        warnings,
        had_records,
    })
}

/// Applies the client's version's defaults and validation, and retains what would be lost.
/// `withholding` takes out the fields that are to stay dormant.
pub(super) fn prepare(
    write: Write<'_>,
    wanted: &mut Value,
    withholding: &[Change],
    omission: Omission,
) -> Result<Prepared, ApiError> {
    let Write {
        translated,
        converter,
        live,
        ..
    } = write;
    let (routing, part) = (&translated.routing, translated.part());
    if let Some(family) = converter
        .family
        .as_ref()
        .filter(|_| converter.is_translated())
    {
        let version = &converter.client.api_version;
        family.apply_defaults(wanted, version);
        let errors = family.validate(wanted, version, live.and_then(Live::shown));
        if part != Part::Status && !errors.is_empty() {
            return Err(errors::invalid(routing, object::name(wanted), &errors));
        }
    }
    let held = live.map(|live| &live.held);
    let mut prepared = retained::prepare(converter, wanted, withholding, held, part, omission)
        .map_err(|problem| errors::unstorable(routing, object::name(wanted), problem))?;
    if !translated.is_guarded() && !routing.may_be_upgraded {
        // Nothing would restore new records here. Those of other versions' clients stay.
        prepared.records = held.map(|held| held.records.clone()).unwrap_or_default();
    }
    Ok(prepared)
}

/// Whether the client's own bytes say all that `prepared` says.
pub(super) fn needs_no_rewrite(write: Write<'_>, admitted: &Admitted, prepared: &Prepared) -> bool {
    // An apply leaves the records of other managers alone by itself.
    let live = write.live.filter(|_| write.format != Format::ApplyPatch);
    write.translated.routing.is_native()
        && !admitted.is_altered
        && prepared.records.is_empty()
        && live.is_none_or(|live| !live.held.has_records())
        && prepared.stored.object == admitted.wanted
}

/// The member's object with its records, and a request that still lacks its body. `is_whole` says
/// whether the object is all that the member is to hold, and not an applied configuration.
pub(super) fn finish(
    write: Write<'_>,
    admitted: Admitted,
    mut prepared: Prepared,
    is_whole: bool,
) -> Result<(Value, MemberRequest), ApiError> {
    let Write {
        translated,
        converter,
        live,
        ..
    } = write;
    let Admitted {
        wanted,
        mut warnings,
        ..
    } = admitted;
    let has_records = !prepared.records.is_empty();
    if has_records {
        validation::check_types(converter, &wanted)?;
    }
    let read = live.and_then(Live::shown).unwrap_or(&Value::Null);
    let views = is_whole.then_some((read, &wanted));
    prepared.write_records(converter, live.map(|live| &live.held), views)?;
    // A write to `status` may leave annotations as they were.
    let is_retained = translated.is_guarded() && translated.part() != Part::Status;
    let (member, name) = (&translated.routing.member, object::name(&wanted));
    let judged = (prepared.loss).judge(translated.on_loss, converter, member, name, is_retained);
    warnings.extend(judged.iter().flatten().cloned());
    let mut request = translated.for_member()?;
    if has_records && translated.takes_json() {
        request = translated.asking_json(request);
    }
    let rewritten = MemberRequest {
        request,
        wanted,
        warnings,
        refusal: judged.err(),
        doubts_a_gate: prepared.stored.doubts_a_gate,
        has_records,
        retries: false,
    };
    Ok((prepared.stored.object, rewritten))
}
