//! Gives each member of a planned write the overrides that the object has there.

use serde_json::Value;

use super::planned::Plan;
use crate::api::{ApiError, object};
use crate::fleet::binding::overrides::{Mistake, OVERRIDES, evaluate};
use crate::fleet::binding::overriding::{Overriding, accepted_annotation, unaccepted_warning};
use crate::fleet::binding::variant::{Variant, owners};
use crate::fleet::binding::{MemberId, mark};
use crate::fleet::write::current::CurrentObject;
use crate::fleet::write::request::WriteRequest;

/// What a write makes of the object that the client sees.
pub(super) struct Transition<'a> {
    /// `None` for a new object.
    pub(super) before: Option<&'a Value>,
    /// For an apply, only its metadata is sure.
    pub(super) after: &'a Value,
    /// The fields that the client has itself sent, whether or not they change anything.
    pub(super) named: &'a Value,
}

/// The overrides of an object before and after one write.
pub(super) struct Variants<'a> {
    request: &'a WriteRequest,
    earlier: Option<Overriding<'a>>,
    now: Overriding<'a>,
    warnings: Vec<String>,
}

impl<'a> Variants<'a> {
    pub(super) fn of(
        request: &'a WriteRequest,
        current: &CurrentObject,
        transition: &Transition<'_>,
    ) -> Result<Self, ApiError> {
        let (
            scope,
            Transition {
                before,
                after,
                named,
            },
        ) = (&*request.scope, transition);
        let (written, accepted) = (
            object::annotation(after, OVERRIDES),
            accepted_annotation(current.objects()),
        );
        let is_set = before.is_none_or(|before| object::annotation(before, OVERRIDES) != written)
            || object::annotation(named, OVERRIDES).is_some();
        let annotation = if is_set { written } else { accepted };
        let overriding = |object: &Value, annotation: Option<&str>| {
            Overriding::of(
                &scope.policy.overrides,
                scope.versions_of(request.target()),
                object,
                annotation,
            )
        };
        let (mut now, mut warnings) = (Overriding::default(), Vec::new());
        if mark::is_managed(after, request.kind()) {
            now = overriding(after, annotation)
                .map_err(|it| it.refusal(request.target(), request.kind(), None))?;
            match is_set {
                true => warnings = now.doubts(&scope.candidates()),
                false if written.is_some() && written != accepted => {
                    warnings.push(unaccepted_warning())
                }
                false => {}
            }
        } else if written.is_some() {
            warnings.push(format!(
                "{OVERRIDES} has no effect, since the object is not managed"
            ));
        }
        let is_kept = mark::is_managed(after, request.kind());
        let earlier = before
            .filter(|_| is_kept)
            .and_then(|before| overriding(before, accepted).ok());
        Ok(Self {
            request,
            earlier,
            now,
            warnings,
        })
    }

    pub(super) fn on(&self, member: MemberId) -> Result<Variant, ApiError> {
        let candidate = self.request.scope.members[member].candidate();
        let variant = match &self.earlier {
            Some(earlier) => self.now.variant_after(earlier, &candidate),
            None => self.now.variant(&candidate),
        };
        let versions = self.request.scope.versions_of(self.request.target());
        variant
            .map(|variant| Variant {
                versions,
                ..variant
            })
            .map_err(|it| self.refusal(member, &it))
    }

    fn refusal(&self, member: MemberId, mistake: &Mistake) -> ApiError {
        let request = self.request;
        mistake.refusal(
            request.target(),
            request.kind(),
            Some(request.scope.member_name(member)),
        )
    }
}

/// Whether a write is to the whole object, as opposed to one copy or to what a member reports.
pub(super) fn is_to_object(request: &WriteRequest, current: &CurrentObject) -> bool {
    current.only.is_none()
        && matches!(
            request.subresource(),
            None | Some("ephemeralcontainers" | "resize")
        )
}

/// Members that have their variant already keep it.
pub(super) fn assign(
    request: &WriteRequest,
    plan: &mut Plan,
    transition: &Transition<'_>,
) -> Result<(), ApiError> {
    // An override that no longer applies must not keep a finalizer from being removed.
    if !is_to_object(request, &plan.current) || plan.current.objects().any(object::is_terminating) {
        return Ok(());
    }
    let variants = Variants::of(request, &plan.current, transition)?;
    for (member, variant) in plan.variants_mut().filter(|(_, it)| it.is_none()) {
        *variant = Some(variants.on(member)?);
    }
    // A member that is down has no dry run to find a mistake.
    for queued in &plan.queued {
        if let Some(variant) = queued
            .variant
            .as_ref()
            .filter(|it| !it.overrides.is_empty())
        {
            let fields = evaluate(&variant.overrides, transition.after, &variant.versions);
            fields.map_err(|mistake| variants.refusal(queued.member, &mistake))?;
        }
    }
    let new: Vec<String> = variants
        .warnings
        .into_iter()
        .filter(|it| !plan.warnings.contains(it))
        .collect();
    plan.warnings.extend(new);
    Ok(())
}

/// Roughly what an apply makes of the object: with what it sends, and without the labels and
/// annotations that only its manager had applied.
pub(super) fn after_apply(
    request: &WriteRequest,
    current: &CurrentObject,
    shown: &Value,
    applied: &Value,
) -> Value {
    let (mut after, manager) = (shown.clone(), request.origin.query.get("fieldManager"));
    for map in ["labels", "annotations"] {
        let Some((home, Value::Object(keys))) = current
            .objects()
            .next()
            .zip(object::get_mut(&mut after, &["metadata", map]))
        else {
            continue;
        };
        keys.retain(|key, _| {
            let mut managers = owners(home, map, key).peekable();
            managers.peek().is_none() || managers.any(|it| Some(it) != manager)
        });
    }
    crate::patch::apply_merge(&mut after, applied);
    after
}
