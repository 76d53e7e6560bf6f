//! Deployment, DaemonSet, ReplicaSet and StatefulSet. `apps/v1beta2` is `apps/v1` but for deletion
//! and Scale.
//!
//! The older versions differ mostly in meaning: they take a missing selector and missing labels
//! from the pod template, let the selector change, and have other defaults. Two fields have no
//! successor and travel in annotations, as on a real server.

use serde_json::{Value, json};

use crate::convert::builtin::{Accommodated, Dialect, Table, during, since};
use crate::convert::{Destination, Form, Note, Object, Shortcut, Version, edit};

pub(super) fn deployment() -> Table {
    let v1 = Dialect {
        defaults: |it| default_deployment(it, "25%".into(), 10, 600),
        ..MUTABLE_SELECTOR
    };
    let v1beta1 = Dialect {
        defaults: |it| {
            default_from_template(it);
            default_deployment(it, "25%".into(), 2, 600);
        },
        to_hub: stow_rollback,
        from_hub: restore_rollback,
        paths: &[(
            "spec.rollbackTo",
            "metadata.annotations[deprecated.deployment.rollback.to]",
        )],
        ..BETA
    };
    let extensions = Dialect {
        defaults: |it| {
            default_from_template(it);
            default_deployment(it, 1.into(), i32::MAX, i32::MAX);
        },
        ..v1beta1
    };
    let rows = [
        (apps_v1(), v1),
        beta2(v1),
        (apps_v1beta1(), v1beta1),
        (extensions_v1beta1(), extensions),
    ];
    Table::new("Deployment", "deployments", rows).with_shortcut(|_, _| {
        Some(Shortcut {
            unless: &[ROLLBACK_TO, "rollbackTo"],
            ..Shortcut::UNCHANGED
        })
    })
}

pub(super) fn daemon_set() -> Table {
    let v1 = Dialect {
        defaults: |it| default_update_strategy(it, "RollingUpdate"),
        ..MUTABLE_SELECTOR
    };
    let extensions = Dialect {
        defaults: |it| {
            default_from_template(it);
            default_update_strategy(it, "OnDelete");
        },
        to_hub: stow_template_generation,
        from_hub: restore_template_generation,
        paths: &[(
            "spec.templateGeneration",
            "metadata.annotations[deprecated.daemonset.template.generation]",
        )],
        ..BETA
    };
    let rows = [
        (apps_v1(), v1),
        beta2(v1),
        (extensions_v1beta1(), extensions),
    ];
    let unscaled = rows.map(|(version, dialect)| {
        (
            version,
            Dialect {
                has_own_scale: false,
                ..dialect
            },
        )
    });
    Table::new("DaemonSet", "daemonsets", unscaled)
}

pub(super) fn replica_set() -> Table {
    let v1 = MUTABLE_SELECTOR;
    let extensions = Dialect {
        defaults: default_from_template,
        ..BETA
    };
    Table::new(
        "ReplicaSet",
        "replicasets",
        [
            (apps_v1(), v1),
            beta2(v1),
            (extensions_v1beta1(), extensions),
        ],
    )
    .with_shortcut(|_, _| Some(Shortcut::UNCHANGED))
}

pub(super) fn stateful_set() -> Table {
    let v1 = Dialect {
        defaults: |it| {
            if let Some(spec) = edit::existing(it, "spec")
                && edit::text(spec, "updateStrategy.type").is_empty()
            {
                edit::ensure(spec, "updateStrategy.rollingUpdate");
            }
            edit::each(it, "spec.updateStrategy.rollingUpdate", &mut |rolling| {
                edit::default(rolling, "partition", 0)
            });
            default_update_strategy(it, "RollingUpdate");
        },
        ..Dialect::HUB
    };
    let v1beta1 = Dialect {
        defaults: |it| {
            default_from_template(it);
            default_update_strategy(it, "OnDelete");
        },
        to_hub: |it, _| {
            edit::each(it, "status", &mut |status| {
                edit::drop_if(status, "observedGeneration", |seen| *seen == 0)
            });
        },
        from_hub: |it, form| {
            if let Some(status) = edit::existing(it, "status").filter(|_| form == Form::Whole) {
                edit::default(status, "observedGeneration", 0);
            }
        },
        ..BETA
    };
    Table::new(
        "StatefulSet",
        "statefulsets",
        [(apps_v1(), v1), beta2(v1), (apps_v1beta1(), v1beta1)],
    )
}

pub(super) fn controller_revision() -> Table {
    let versions = [
        apps_v1(),
        beta2(Dialect::HUB).0,
        during("apps/v1beta1", [7, 8, 16]),
    ];
    Table::alike("ControllerRevision", "controllerrevisions", versions)
}

const BETA: Dialect = Dialect {
    has_own_scale: true,
    orphans_by_default: true,
    ..Dialect::HUB
};

/// The modern version of a kind whose older versions let the selector change.
const MUTABLE_SELECTOR: Dialect = Dialect {
    accommodate: keep_selector,
    ..Dialect::HUB
};

const ROLLBACK_TO: &str = "deprecated.deployment.rollback.to";
const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

fn apps_v1() -> Version {
    since("apps/v1", 9)
}

fn beta2(v1: Dialect) -> (Version, Dialect) {
    (
        during("apps/v1beta2", [8, 9, 16]),
        Dialect {
            has_own_scale: true,
            orphans_by_default: true,
            ..v1
        },
    )
}

fn apps_v1beta1() -> Version {
    during("apps/v1beta1", [6, 8, 16])
}

fn extensions_v1beta1() -> Version {
    during("extensions/v1beta1", [1, 8, 16])
}

fn default_from_template(workload: &mut Object) {
    let labels = edit::get(workload, "spec.template.metadata.labels");
    let Some(labels) = labels.filter(|labels| labels.is_object()).cloned() else {
        return;
    };
    if edit::get(workload, "spec.selector").is_none()
        && let Some(spec) = edit::existing(workload, "spec")
    {
        spec.shift_remove("selector");
        let before_template = spec
            .keys()
            .position(|key| key == "template")
            .unwrap_or_default();
        spec.shift_insert(
            before_template,
            "selector".to_owned(),
            json!({"matchLabels": labels}),
        );
    }
    if let Some(metadata) = edit::ensure(workload, "metadata") {
        edit::default(metadata, "labels", labels);
    }
}

fn default_deployment(deployment: &mut Object, slack: Value, history: i32, deadline: i32) {
    let Some(spec) = edit::existing(deployment, "spec") else {
        return;
    };
    if let Some(strategy) = edit::ensure(spec, "strategy") {
        edit::default(strategy, "type", "RollingUpdate");
        if edit::text(strategy, "type") == "RollingUpdate"
            && let Some(rolling) = edit::ensure(strategy, "rollingUpdate")
        {
            edit::default(rolling, "maxUnavailable", slack.clone());
            edit::default(rolling, "maxSurge", slack);
        }
    }
    edit::default(spec, "revisionHistoryLimit", history);
    edit::default(spec, "progressDeadlineSeconds", deadline);
}

fn default_update_strategy(workload: &mut Object, kind: &str) {
    if let Some(strategy) =
        edit::existing(workload, "spec").and_then(|spec| edit::ensure(spec, "updateStrategy"))
    {
        edit::default(strategy, "type", kind);
    }
}

fn stow_rollback(deployment: &mut Object, _: Form) {
    edit::take_annotation(deployment, ROLLBACK_TO);
    if let Some(rollback) =
        edit::existing(deployment, "spec").and_then(|spec| edit::take(spec, "rollbackTo"))
    {
        let revision = rollback["revision"].as_i64().unwrap_or_default();
        edit::set_annotation(deployment, ROLLBACK_TO, revision.to_string());
    }
}

fn restore_rollback(deployment: &mut Object, _: Form) {
    if let Some(revision) = take_number(deployment, ROLLBACK_TO)
        && let Some(rollback) = edit::ensure(deployment, "spec.rollbackTo")
        && revision != 0
    {
        rollback.insert("revision".to_owned(), revision.into());
    }
}

fn stow_template_generation(daemon_set: &mut Object, _: Form) {
    if let Some(generation) =
        edit::existing(daemon_set, "spec").and_then(|spec| edit::take(spec, "templateGeneration"))
    {
        edit::set_annotation(daemon_set, TEMPLATE_GENERATION, generation.to_string());
    }
}

fn restore_template_generation(daemon_set: &mut Object, _: Form) {
    if let Some(generation) = take_number(daemon_set, TEMPLATE_GENERATION)
        && let Some(spec) = edit::ensure(daemon_set, "spec")
    {
        spec.insert("templateGeneration".to_owned(), generation.into());
    }
}

/// Removes an annotation that holds a number. One that does not stays an annotation.
fn take_number(object: &mut Object, key: &str) -> Option<i64> {
    let number = edit::annotation(object, key)?.parse().ok()?;
    edit::take_annotation(object, key);
    Some(number)
}

/// An old manifest that gains a template label gains it in its defaulted selector too. While the
/// stored selector still matches the template, it selects the same pods and can stay.
fn keep_selector(workload: &mut Object, destination: &Destination<'_>) -> Accommodated {
    let could_change = matches!(destination.from, "extensions/v1beta1" | "apps/v1beta1");
    let stored = destination
        .current
        .and_then(|current| current.pointer("/spec/selector"));
    let (Some(stored), Some(wanted)) = (stored, edit::get(workload, "spec.selector")) else {
        return Ok(Vec::new());
    };
    let labels = edit::get(workload, "spec.template.metadata.labels").unwrap_or(&Value::Null);
    if !could_change || stored == wanted || !selects(stored, labels) {
        return Ok(Vec::new());
    }
    edit::each(workload, "spec", &mut |spec| {
        drop(spec.insert("selector".to_owned(), stored.clone()))
    });
    let message = format!(
        "cannot change in {}, so the first one, which still matches the template, stays in force",
        destination.to
    );
    Ok(vec![Note::new("spec.selector", message)])
}

fn selects(selector: &Value, labels: &Value) -> bool {
    let mut required = selector["matchLabels"].as_object().into_iter().flatten();
    let mut expressions = selector["matchExpressions"]
        .as_array()
        .into_iter()
        .flatten();
    required.all(|(key, value)| labels.get(key) == Some(value))
        && expressions.all(|expression| {
            let value = expression["key"].as_str().and_then(|key| labels.get(key));
            let listed = expression["values"].as_array().zip(value);
            let is_listed = listed.is_some_and(|(values, value)| values.contains(value));
            match expression["operator"].as_str() {
                Some("In") => is_listed,
                Some("NotIn") => !is_listed,
                Some("Exists") => value.is_some(),
                _ => value.is_none(),
            }
        })
}
