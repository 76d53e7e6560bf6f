//! Converts a patch of a kustomize overlay along with the objects that it applies to.
//!
//! A patch holds only part of an object, so it must not gain its version's defaults: they would
//! override the base. Whether it still does the same is found by trying it on each base, before and
//! after conversion.

use serde_json::Value;

use super::goal::Goal;
use super::rewrite::{RewriteError, rewrite, rewrite_part};
use super::{Registry, lost_paths};
use crate::api::media::Format;
use crate::api::object;
use crate::{patch, schema};

/// Why a patch stays as it is although its base is converted.
#[derive(Debug, thiserror::Error)]
pub(crate) enum OverlayError {
    #[error(
        "this kustomize patch is for an object that is not among the files; convert them together, \
         or change its apiVersion by hand along with that object's"
    )]
    NoBase,
    #[error(
        "this kustomize patch would do something else to the converted {kind} {name}{}; \
         rewrite it by hand for {api_version}",
        field.as_ref().map(|field| format!(", at {field}")).unwrap_or_default()
    )]
    Differs {
        kind: String,
        name: String,
        api_version: String,
        field: Option<String>,
    },
    #[error(transparent)]
    Rewrite(#[from] RewriteError),
}

/// Rewrites a strategic merge patch, or checks a JSON patch, for `bases` as [`rewrite`] leaves them.
/// After an error the patch is in an unspecified state.
pub(crate) fn rewrite_patch(
    registry: &Registry,
    goal: &Goal,
    patch: &mut Value,
    bases: &[&Value],
) -> Result<Vec<String>, OverlayError> {
    let original = patch.clone();
    let mut remarks = Vec::new();
    if patch["apiVersion"].is_string() && patch["kind"].is_string() {
        remarks = rewrite_part(registry, goal, patch)?;
    }
    if bases.is_empty() && patch["apiVersion"] != original["apiVersion"] {
        return Err(OverlayError::NoBase);
    }
    let trial = |base: &&Value| Trial::new(registry, goal, base, &original);
    let trials: Vec<_> = bases.iter().filter_map(trial).collect();
    // What the base has gained may need to be overridden, such as `rollingUpdate` by `Recreate`.
    if let Some(trial) = trials.iter().find(|trial| trial.check(patch).is_err())
        && let Some(got) = trial.outcome(patch).filter(|_| patch.is_object())
    {
        extend(patch, patch::diff(&got, &trial.wanted));
    }
    trials.iter().try_for_each(|trial| trial.check(patch))?;
    Ok(remarks)
}

/// One base, and what the overlay should make of it.
struct Trial<'a> {
    registry: &'a Registry,
    /// Converted.
    base: Value,
    /// Patched and then converted, with its defaults.
    wanted: Value,
}

impl<'a> Trial<'a> {
    /// `None` if the patch does not apply to the base as it is, or deletes it.
    fn new(registry: &'a Registry, goal: &Goal, base: &Value, patch: &Value) -> Option<Self> {
        let (mut base, mut wanted) = (base.clone(), patched(base, patch)?);
        rewrite(registry, goal, &mut base).ok()?;
        rewrite(registry, goal, &mut wanted).ok()?;
        Some(Self {
            registry,
            base,
            wanted: defaulted(registry, wanted),
        })
    }

    fn outcome(&self, patch: &Value) -> Option<Value> {
        Some(defaulted(self.registry, patched(&self.base, patch)?))
    }

    fn check(&self, patch: &Value) -> Result<(), OverlayError> {
        let got = self.outcome(patch);
        if got.as_ref() == Some(&self.wanted) {
            return Ok(());
        }
        let fields = got.iter().flat_map(|got| {
            [lost_paths(&self.wanted, got), lost_paths(got, &self.wanted)].concat()
        });
        let (api_version, kind) = type_of(&self.base);
        Err(OverlayError::Differs {
            kind: kind.to_owned(),
            name: object::name(&self.base).to_owned(),
            api_version: api_version.to_owned(),
            field: fields.map(|field| field.to_string()).next(),
        })
    }
}

fn type_of(object: &Value) -> (&str, &str) {
    let text = |key| object[key].as_str().unwrap_or_default();
    (text("apiVersion"), text("kind"))
}

fn defaulted(registry: &Registry, mut object: Value) -> Value {
    let (api_version, kind) = type_of(&object);
    if let Some(family) = registry.by_kind(api_version, kind) {
        let api_version = api_version.to_owned();
        family.apply_defaults(&mut object, &api_version);
    }
    object
}

/// As kustomize patches: the type and name in a patch only select its base.
fn patched(base: &Value, patch: &Value) -> Option<Value> {
    let (api_version, kind) = type_of(base);
    let shape = schema::of(api_version, kind);
    let format = match (patch, &shape) {
        (Value::Array(_), _) => Format::JsonPatch,
        (_, Some(_)) => Format::StrategicPatch,
        (_, None) => Format::MergePatch,
    };
    let (mut object, mut patch) = (base.clone(), patch.clone());
    for selecting in [&["apiVersion"][..], &["kind"], &["metadata", "name"]] {
        schema::path::remove(&mut patch, selecting);
    }
    patch::apply(format, &mut object, &patch, shape.as_ref()).ok()?;
    Some(object)
}

/// Adds one merge patch to another, so that its nulls stay.
fn extend(patch: &mut Value, more: Value) {
    match (patch, more) {
        (Value::Object(patch), Value::Object(more)) => {
            for (key, value) in more {
                extend(patch.entry(key).or_insert(Value::Null), value);
            }
        }
        (patch, more) => *patch = more,
    }
}
