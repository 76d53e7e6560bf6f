//! HorizontalPodAutoscaler. The hub is v2, which v2beta2 equals but for its empty values.
//!
//! v2beta1 has flat metrics and no `behavior`. v1 has only a CPU target. Like a real server, both
//! carry the rest in `autoscaling.alpha.kubernetes.io/*` annotations, so nothing is lost in them.

mod annotations;
mod metrics;
mod text;

use serde_json::{Value, json};

use self::annotations::{BEHAVIOR, CONDITIONS, CURRENT_METRICS, METRICS};
use crate::convert::builtin::{Accommodated, Dialect, Table, during, release, since};
use crate::convert::{Destination, FieldError, Form, Note, Object, edit};

pub(super) fn family() -> Table {
    Table::new(
        "HorizontalPodAutoscaler",
        "horizontalpodautoscalers",
        [
            (since("autoscaling/v2", 23), V2),
            (during("autoscaling/v2beta2", [12, 23, 26]), V2BETA2),
            (during("autoscaling/v2beta1", [8, 22, 25]), V2BETA1),
            (since("autoscaling/v1", 2), V1),
        ],
    )
    .with_shortcut(text::shortcut)
}

const V2: Dialect = Dialect {
    defaults: |hpa| {
        annotations::drop_all(hpa);
        default_metrics(hpa);
        default_behavior(hpa);
    },
    to_hub: |hpa, _| annotations::drop_all(hpa),
    from_hub: |hpa, form| {
        if let Some(status) = whole_status(hpa, form) {
            edit::default(status, "currentMetrics", Value::Null);
            edit::drop_if(status, "currentReplicas", |replicas| *replicas == 0);
            edit::drop_if(status, "conditions", Value::is_null);
        }
    },
    accommodate,
    references: &[
        "spec.scaleTargetRef",
        "spec.metrics[].object.describedObject",
    ],
    ..Dialect::HUB
};

const V2BETA2: Dialect = Dialect {
    from_hub: print_empty_beta_status,
    ..V2
};

const V2BETA1: Dialect = Dialect {
    defaults: |hpa| {
        let cpu = json!({"type": "Resource", "resource": {"name": "cpu", "targetAverageUtilization": DEFAULT_CPU}});
        edit::each(hpa, "spec", &mut |spec| {
            edit::default(spec, "metrics", vec![cpu.clone()])
        });
    },
    to_hub: |hpa, _| {
        metrics::nest_all(hpa);
        restore_behavior(hpa);
        annotations::drop_all(hpa);
    },
    from_hub: |hpa, form| {
        metrics::flatten_all(hpa, form);
        stow_behavior(hpa);
        print_empty_beta_status(hpa, form);
    },
    validate: require_object_values,
    paths: metrics::PATHS,
    references: &["spec.scaleTargetRef", "spec.metrics[].object.target"],
    ..Dialect::HUB
};

const V1: Dialect = Dialect {
    defaults: |hpa| {
        if edit::annotation(hpa, METRICS).is_none() {
            edit::each(hpa, "spec", &mut |spec| {
                edit::default(spec, TARGET_CPU, DEFAULT_CPU)
            });
        }
    },
    to_hub: v1_to_hub,
    from_hub: v1_from_hub,
    paths: &[
        ("spec.targetCPUUtilizationPercentage", "spec.metrics"),
        (
            "status.currentCPUUtilizationPercentage",
            "status.currentMetrics",
        ),
    ],
    references: &["spec.scaleTargetRef"],
    ..Dialect::HUB
};

const DEFAULT_CPU: u8 = 80;
const TARGET_CPU: &str = "targetCPUUtilizationPercentage";
const CURRENT_CPU: &str = "currentCPUUtilizationPercentage";

fn default_metrics(hpa: &mut Object) {
    let target = json!({"type": "Utilization", "averageUtilization": DEFAULT_CPU});
    let cpu = json!({"type": "Resource", "resource": {"name": "cpu", "target": target}});
    edit::each(hpa, "spec", &mut |spec| {
        edit::default(spec, "metrics", vec![cpu.clone()])
    });
}

/// A member does not default what an annotation carries, and its controller needs every field.
fn default_behavior(hpa: &mut Object) {
    let Some(behavior) = edit::existing(hpa, "spec.behavior") else {
        return;
    };
    let double = json!({"type": "Percent", "value": 100, "periodSeconds": 15});
    if let Some(up) = edit::ensure(behavior, "scaleUp") {
        edit::default(up, "stabilizationWindowSeconds", 0);
        edit::default(up, "selectPolicy", "Max");
        edit::default(
            up,
            "policies",
            json!([{"type": "Pods", "value": 4, "periodSeconds": 15}, double]),
        );
    }
    if let Some(down) = edit::ensure(behavior, "scaleDown") {
        edit::default(down, "selectPolicy", "Max");
        edit::default(down, "policies", json!([double]));
    }
}

/// The later versions let an average stand alone.
fn require_object_values(hpa: &Object, _: Option<&Object>) -> Vec<FieldError> {
    let objects = edit::items(hpa, "spec.metrics")
        .filter(|(_, metric)| edit::get(metric, "object").is_some());
    let lacking = objects.filter(|(_, metric)| edit::get(metric, "object.targetValue").is_none());
    lacking
        .map(|(index, _)| {
            FieldError::required(&format!("spec.metrics[{index}].object.targetValue"), "")
        })
        .collect()
}

fn whole_status(hpa: &mut Object, form: Form) -> Option<&mut Object> {
    edit::existing(hpa, "status").filter(|_| form == Form::Whole)
}

fn print_empty_beta_status(hpa: &mut Object, form: Form) {
    if let Some(status) = whole_status(hpa, form) {
        edit::default(status, "currentReplicas", 0);
        edit::default(status, "currentMetrics", Value::Null);
        edit::default(status, "conditions", Value::Null);
    }
}

fn stow_behavior(hpa: &mut Object) {
    if let Some(behavior) =
        edit::existing(hpa, "spec").and_then(|spec| edit::take(spec, "behavior"))
    {
        edit::set_annotation(hpa, BEHAVIOR, annotations::write_behavior(&behavior));
    }
}

fn restore_behavior(hpa: &mut Object) {
    if let Some(behavior) = edit::annotation(hpa, BEHAVIOR).and_then(annotations::read_behavior)
        && let Some(spec) = edit::ensure(hpa, "spec")
    {
        spec.insert("behavior".to_owned(), behavior);
    }
}

fn v1_to_hub(hpa: &mut Object, _: Form) {
    let mut targets = annotations::read_list(hpa, METRICS);
    let mut currents = annotations::read_list(hpa, CURRENT_METRICS);
    let conditions = annotations::read_list(hpa, CONDITIONS);
    let cpu = |field: &str, percent: &Value| json!({"type": "Resource", "resource": {"name": "cpu", field: percent}});

    if let Some(percent) = edit::get(hpa, &format!("spec.{TARGET_CPU}")) {
        targets.push(cpu("targetAverageUtilization", percent));
    }
    if let Some(percent) =
        edit::get(hpa, &format!("status.{CURRENT_CPU}")).filter(|_| currents.is_empty())
    {
        currents.push(cpu("currentAverageUtilization", percent));
    }
    for (parent, scalar, key, list) in [
        ("spec", TARGET_CPU, "metrics", targets),
        ("status", CURRENT_CPU, "currentMetrics", currents),
        ("status", CURRENT_CPU, "conditions", conditions),
    ] {
        if let Some(parent) = (!list.is_empty())
            .then(|| edit::ensure(hpa, parent))
            .flatten()
        {
            edit::rename(parent, scalar, key);
            parent.insert(key.to_owned(), list.into());
        }
    }
    (V2BETA1.to_hub)(hpa, Form::Whole);
}

fn v1_from_hub(hpa: &mut Object, form: Form) {
    // What goes into an annotation is opaque to server-side apply, so it is always whole.
    metrics::flatten_all(hpa, Form::Whole);
    let targets = fold_cpu(
        hpa,
        "spec",
        "metrics",
        "targetAverageUtilization",
        TARGET_CPU,
    );
    let others = targets
        .into_iter()
        .filter(|metric| cpu_percent(metric, "targetAverageUtilization").is_none());
    annotations::write_list(hpa, METRICS, others.collect());
    let currents = fold_cpu(
        hpa,
        "status",
        "currentMetrics",
        "currentAverageUtilization",
        CURRENT_CPU,
    );
    annotations::write_list(hpa, CURRENT_METRICS, currents);
    stow_behavior(hpa);
    let conditions =
        edit::existing(hpa, "status").and_then(|status| edit::take(status, "conditions"));
    if let Some(Value::Array(conditions)) = conditions {
        annotations::write_list(hpa, CONDITIONS, conditions);
    }
    if let Some(status) = whole_status(hpa, form) {
        edit::default(status, "currentReplicas", 0);
    }
}

/// Replaces a list of flat metrics by v1's one CPU percentage, and returns the list.
fn fold_cpu(hpa: &mut Object, parent: &str, list: &str, field: &str, scalar: &str) -> Vec<Value> {
    let mut metrics = Vec::new();
    edit::each(hpa, parent, &mut |parent| {
        edit::reshape(parent, &[list], |mut taken| {
            if let Some(Value::Array(items)) = taken.shift_remove(list) {
                metrics = items;
            }
            let mut percents = metrics
                .iter()
                .filter_map(|metric| cpu_percent(metric, field));
            // Of several CPU metrics a server shows the first target but the last reading.
            let percent = if scalar == TARGET_CPU {
                percents.next()
            } else {
                percents.next_back()
            };
            percent
                .map(|percent| edit::single(scalar, percent.clone()))
                .unwrap_or_default()
        });
    });
    metrics
}

fn cpu_percent<'a>(metric: &'a Value, field: &str) -> Option<&'a Value> {
    let is_cpu = metric["type"] == "Resource" && metric["resource"]["name"] == "cpu";
    Some(&metric["resource"][field]).filter(|percent| is_cpu && !percent.is_null())
}

fn accommodate(hpa: &mut Object, destination: &Destination<'_>) -> Accommodated {
    // The flat versions print a target value of 0 beside an average, which no server accepts.
    edit::each(hpa, "spec.metrics[].object.target", &mut |target| {
        if edit::get(target, "averageValue").is_some() {
            edit::drop_if(target, "value", |value| value == "0");
        }
    });
    let mut notes = Vec::new();
    edit::each_item(hpa, "spec.metrics", |index, metric| {
        if destination.release < release(27) && edit::text(metric, "type") == "ContainerResource" {
            metric.insert("type".to_owned(), "Resource".into());
            edit::rename(metric, "containerResource", "resource");
            edit::each(metric, "resource", &mut |resource| {
                drop(resource.shift_remove("container"))
            });
            let message = "measures the whole pod, since container metrics need Kubernetes 1.27";
            notes.push(Note::new(
                &format!("spec.metrics[{index}].containerResource"),
                message,
            ));
        }
    });
    Ok(notes)
}
