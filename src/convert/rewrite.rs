//! Rewrites one manifest for another version or release, with no cluster to retain anything.
//!
//! Besides the object's own version this moves what it says about other kinds: references such as
//! an autoscaler's target, and the rules of a role.

use std::collections::HashSet;

use serde_json::Value;

use super::builtin::release;
use super::goal::Goal;
use super::respell::respell;
use super::{ConvertError, Destination, Family, FieldError, Form, Note, Object, Registry, Version};
use super::{convert_manifest, edit, lost_paths, roles, without_field};
use crate::schema::{self, FieldPath, Release, Step};

/// Why a manifest stays as it is although it should not.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RewriteError {
    #[error("this is no Kubernetes object: it needs an apiVersion and a kind")]
    NoObject,
    #[error("Kubernetes {release} has no {kind}; {advice}")]
    Unavailable {
        kind: String,
        release: Release,
        advice: String,
    },
    #[error("{api_version} has no form of this: {}", causes.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))]
    Refused {
        api_version: String,
        causes: Vec<FieldError>,
    },
    #[error(transparent)]
    Convert(#[from] ConvertError),
}

/// Finding out what became of a custom resource's field takes a conversion of the whole object.
const MAX_TRIALS: usize = 100;

/// Rewrites `manifest`, and returns what its author should know: what was lost, and what was
/// changed beyond its spelling. After an error the manifest is in an unspecified state.
pub(crate) fn rewrite(
    registry: &Registry,
    goal: &Goal,
    manifest: &mut Value,
) -> Result<Vec<String>, RewriteError> {
    rewrite_as(registry, goal, manifest, Form::Manifest)
}

/// Like [`rewrite`], for a part of an object, which gains no defaults.
pub(super) fn rewrite_part(
    registry: &Registry,
    goal: &Goal,
    part: &mut Value,
) -> Result<Vec<String>, RewriteError> {
    rewrite_as(registry, goal, part, Form::Partial)
}

fn rewrite_as(
    registry: &Registry,
    goal: &Goal,
    manifest: &mut Value,
    form: Form,
) -> Result<Vec<String>, RewriteError> {
    let text = |key| {
        manifest
            .get(key)
            .and_then(Value::as_str)
            .filter(|text| !text.is_empty())
    };
    let (Some(from), Some(kind)) = (text("apiVersion"), text("kind")) else {
        return Err(RewriteError::NoObject);
    };
    let (from, kind) = (from.to_owned(), kind.to_owned());
    let mut remarks = Vec::new();
    match registry.by_kind(&from, &kind).map(AsRef::as_ref) {
        Some(family) => {
            let to = goal
                .version(family, &from)
                .ok_or_else(|| unavailable(family, goal))?;
            if to.api_version == from {
                remarks.extend(fit_to_release(goal, manifest, &from, &kind));
            } else if form == Form::Partial {
                family.convert(manifest, &from, &to.api_version, form)?;
                remarks.extend(fit_to_release(goal, manifest, &to.api_version, &kind));
            } else {
                remarks.extend(change_version(
                    family,
                    manifest,
                    &from,
                    to,
                    goal.release(to),
                )?);
            }
            family.visit_references(manifest, &to.api_version, &mut |reference| {
                retarget(registry, goal, reference)
            });
        }
        None if let Some(known) = kind_in_other_case(registry, &from, &kind) => {
            remarks.push(format!(
                "stays as it is, since the kind that can be converted is spelled {known}"
            ));
        }
        None if is_likely_misspelt(registry, &from, &kind) => {
            remarks.push(format!(
                "stays as it is, since no conversion of a {kind:?} in {from} is known"
            ));
        }
        None => remarks.extend(fit_to_release(goal, manifest, &from, &kind)),
    }
    if let Value::Object(object) = manifest {
        edit::each(object, "metadata.ownerReferences[]", &mut |owner| {
            retarget(registry, goal, owner)
        });
        remarks.extend(roles::grant_moved_resources(registry, goal, object));
    }
    Ok(remarks)
}

fn kind_in_other_case<'a>(
    registry: &'a Registry,
    api_version: &str,
    kind: &str,
) -> Option<&'a str> {
    let families = registry.families().iter();
    let kinds = families.filter_map(|it| it.version(api_version).map(|_| it.kind()));
    kinds
        .into_iter()
        .find(|known| known.eq_ignore_ascii_case(kind))
}

/// An unknown kind in a version that is going away, or a known kind in an unknown version of its
/// group. Passing over either in silence would leave a migration looking finished.
fn is_likely_misspelt(registry: &Registry, api_version: &str, kind: &str) -> bool {
    let own = Version::new(api_version);
    let is_near = |family: &dyn Family| {
        family
            .versions()
            .iter()
            .any(|version| match family.kind() == kind {
                true => version.group() == own.group(),
                false => version.api_version == api_version && version.removed.is_some(),
            })
    };
    schema::of(api_version, kind).is_none()
        && registry
            .families()
            .iter()
            .any(|family| is_near(family.as_ref()))
}

fn unavailable(family: &dyn Family, goal: &Goal) -> RewriteError {
    let release = if let Goal::Release(release) = goal {
        *release
    } else {
        release(0)
    };
    let first = family
        .versions()
        .iter()
        .filter_map(|version| version.introduced)
        .min();
    let advice = match (first, family.successor()) {
        (Some(first), _) if release < first => format!("it came with {first}"),
        (_, Some(successor)) => format!("it was replaced by {successor}"),
        _ => "it was removed".to_owned(),
    };
    RewriteError::Unavailable {
        kind: family.kind().to_owned(),
        release,
        advice,
    }
}

/// An object that keeps its version loses a field only to an older form of that field.
fn fit_to_release(goal: &Goal, manifest: &mut Value, api_version: &str, kind: &str) -> Vec<String> {
    let (Goal::Release(release), Some(shape)) = (goal, schema::of(api_version, kind)) else {
        return Vec::new();
    };
    let mut dropped = shape.prune(&mut manifest.clone(), *release);
    let notes = respell(manifest, &dropped, *release);
    let respelled: HashSet<_> = notes.iter().map(|note| &note.path).collect();
    for field in &respelled {
        schema::path::remove(manifest, &field.0);
    }
    dropped.retain(|field| !respelled.contains(&field.path));
    let ignored = (dropped.iter())
        .map(|field| format!("{}: has no effect in Kubernetes {release}", field.path));
    notes
        .iter()
        .map(ToString::to_string)
        .chain(ignored)
        .collect()
}

fn change_version(
    family: &dyn Family,
    manifest: &mut Value,
    from: &str,
    to: &Version,
    bound: Option<Release>,
) -> Result<Vec<String>, RewriteError> {
    let (original, to) = (manifest.clone(), to.api_version.as_str());
    convert_manifest(family, manifest, from, to)?;
    let mut remarks = carrying_annotations(&original, manifest, to);

    let destination = Destination {
        from,
        to,
        release: bound.unwrap_or(release(u16::MAX)),
        current: None,
    };
    let in_own_terms = |path: &FieldPath| {
        family
            .map_path(path, to, from)
            .into_iter()
            .next()
            .unwrap_or_default()
    };
    let mut notes = family
        .accommodate(manifest, &destination)
        .map_err(|causes| RewriteError::Refused {
            api_version: to.to_owned(),
            causes: causes
                .into_iter()
                .map(|cause| FieldError {
                    path: in_own_terms(&cause.path),
                    ..cause
                })
                .collect(),
        })?;
    if let (Some(release), Some(shape)) = (bound, schema::of(to, family.kind())) {
        let dropped = shape.prune(manifest, release);
        notes.extend(respell(manifest, &dropped, release));
    }
    let notes: Vec<_> = notes
        .into_iter()
        .map(|note| Note {
            path: in_own_terms(&note.path),
            ..note
        })
        .collect();
    remarks.extend(notes.iter().map(ToString::to_string));

    let mut returned = manifest.clone();
    family.apply_defaults(&mut returned, to);
    let faults = family.validate(&returned, to, None);
    remarks.extend(
        faults
            .iter()
            .map(|fault| format!("{to} will refuse {fault}")),
    );
    family.convert(&mut returned, to, from, Form::Manifest)?;
    family.apply_defaults(&mut returned, from);
    let place = bound.map_or_else(
        || to.to_owned(),
        |release| format!("{to} of Kubernetes {release}"),
    );
    let noted: HashSet<&[Step]> = notes.iter().map(|note| &note.path.0[..]).collect();
    let is_explained =
        |path: &FieldPath| (0..=path.0.len()).any(|length| noted.contains(&path.0[..length]));
    let lost = lost_paths(&original, &returned)
        .into_iter()
        .filter(|path| !is_explained(path));
    remarks.extend(lost.enumerate().map(|(position, path)| {
        // A rule may merge a field into another, from which it cannot be told apart again.
        let lives_on = || {
            let mut rest = without_field(&original, &path);
            convert_manifest(family, &mut rest, from, to).is_err() || rest != *manifest
        };
        if !family.is_built_in() && position >= MAX_TRIALS {
            format!("{path}: does not come back from {to} as it is written")
        } else if !family.is_built_in() && lives_on() {
            format!(
                "{path}: is written in another form in {to}; converting back does not restore it"
            )
        } else {
            format!("{path}: is lost, since {place} cannot hold it")
        }
    }));
    Ok(remarks)
}

fn carrying_annotations(original: &Value, converted: &Value, to: &str) -> Vec<String> {
    let before = &original["metadata"]["annotations"];
    let after = converted["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flatten();
    let added = after.filter(|(key, _)| before.get(key).is_none());
    added
        .map(|(key, _)| format!("the annotation {key} now carries what {to} has no field for"))
        .collect()
}

fn retarget(registry: &Registry, goal: &Goal, reference: &mut Object) {
    let from = edit::text(reference, "apiVersion");
    let family = registry.by_kind(from, edit::text(reference, "kind"));
    if let Some(to) = family.and_then(|family| goal.version(family.as_ref(), from)) {
        reference.insert("apiVersion".to_owned(), to.api_version.as_str().into());
    }
}
