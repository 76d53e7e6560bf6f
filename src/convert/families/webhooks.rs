//! MutatingWebhookConfiguration and ValidatingWebhookConfiguration.
//!
//! The versions have the same fields. v1 has safer defaults, and refuses to create what v1beta1
//! defaults to or tolerates: unknown side effects and webhooks that share a name.

use std::collections::HashSet;

use serde_json::json;

use crate::convert::builtin::{Accommodated, Dialect, Table, during, since};
use crate::convert::{Destination, FieldError, Note, Object, edit};

pub(super) fn family(kind: &str, plural: &str) -> Table {
    let v1 = Dialect {
        defaults: |it| {
            edit::each(it, "webhooks[]", &mut |hook| {
                default_policies(hook, "Fail", "Equivalent", 10)
            })
        },
        validate: validate_v1,
        accommodate,
        ..Dialect::HUB
    };
    let beta = Dialect {
        defaults: |it| edit::each(it, "webhooks[]", &mut default_beta),
        ..Dialect::HUB
    };
    let rows = [
        (since("admissionregistration.k8s.io/v1", 16), v1),
        (
            during("admissionregistration.k8s.io/v1beta1", [9, 16, 22]),
            beta,
        ),
    ];
    Table::new(kind, plural, rows)
}

const NO_SIDE_EFFECTS: [&str; 2] = ["None", "NoneOnDryRun"];

fn default_policies(hook: &mut Object, on_failure: &str, matching: &str, timeout: u8) {
    edit::default(hook, "failurePolicy", on_failure);
    edit::default(hook, "matchPolicy", matching);
    edit::default(hook, "timeoutSeconds", timeout);
}

fn default_beta(hook: &mut Object) {
    default_policies(hook, "Ignore", "Exact", 30);
    edit::default(hook, "sideEffects", "Unknown");
    edit::default(hook, "admissionReviewVersions", json!(["v1beta1"]));
}

/// The indices of the webhooks that may have side effects in a dry run.
fn with_side_effects(configuration: &Object) -> Vec<usize> {
    let hooks = edit::items(configuration, "webhooks");
    let unsafe_hooks =
        hooks.filter(|(_, hook)| matches!(edit::text(hook, "sideEffects"), "Unknown" | "Some"));
    unsafe_hooks.map(|(index, _)| index).collect()
}

/// The indices of the webhooks whose name an earlier one has.
fn with_repeated_name(configuration: &Object) -> Vec<usize> {
    let mut seen = HashSet::new();
    let hooks = edit::items(configuration, "webhooks");
    hooks
        .filter(|(_, hook)| !seen.insert(edit::text(hook, "name")))
        .map(|(index, _)| index)
        .collect()
}

/// What `find` finds in `configuration`, unless the stored object has the same flaw: v1 goes on
/// accepting what was created as v1beta1.
fn newly(
    find: fn(&Object) -> Vec<usize>,
    configuration: &Object,
    current: Option<&Object>,
) -> Vec<usize> {
    if current.is_some_and(|current| !find(current).is_empty()) {
        Vec::new()
    } else {
        find(configuration)
    }
}

fn validate_v1(configuration: &Object, current: Option<&Object>) -> Vec<FieldError> {
    let side_effects = newly(with_side_effects, configuration, current);
    let repeated = newly(with_repeated_name, configuration, current);
    let mut errors = Vec::new();
    for (index, hook) in edit::items(configuration, "webhooks") {
        let at = |field| format!("webhooks[{index}].{field}");
        match edit::get(hook, "sideEffects") {
            None => errors.push(FieldError::required(
                &at("sideEffects"),
                "must specify one of None, NoneOnDryRun",
            )),
            Some(stated) if side_effects.binary_search(&index).is_ok() => {
                errors.push(FieldError::unsupported(
                    &at("sideEffects"),
                    stated,
                    &NO_SIDE_EFFECTS,
                ));
            }
            Some(_) => {}
        }
        if edit::is_unset(hook.get("admissionReviewVersions")) {
            errors.push(FieldError::required(
                &at("admissionReviewVersions"),
                "must specify one of v1, v1beta1",
            ));
        }
        if repeated.binary_search(&index).is_ok() {
            errors.push(FieldError::duplicate(
                &at("name"),
                json!(edit::text(hook, "name")),
            ));
        }
    }
    errors
}

fn accommodate(configuration: &mut Object, destination: &Destination<'_>) -> Accommodated {
    let current = destination.current.and_then(|current| current.as_object());
    let side_effects = newly(with_side_effects, configuration, current);
    let repeated = newly(with_repeated_name, configuration, current);
    let mut notes = Vec::new();
    edit::each_item(configuration, "webhooks", |index, hook| {
        if side_effects.binary_search(&index).is_ok() {
            hook.insert("sideEffects".to_owned(), "NoneOnDryRun".into());
            let message =
                "is written as NoneOnDryRun, so the webhook is now called for dry runs too";
            notes.push(Note::new(
                &format!("webhooks[{index}].sideEffects"),
                message,
            ));
        }
        if repeated.binary_search(&index).is_ok() {
            let name = format!("{index}.{}", edit::text(hook, "name"));
            let message = format!("is written as {name}, since names must be unique");
            hook.insert("name".to_owned(), name.into());
            notes.push(Note::new(&format!("webhooks[{index}].name"), message));
        }
    });
    Ok(notes)
}
