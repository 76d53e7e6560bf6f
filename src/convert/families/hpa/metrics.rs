//! The two shapes of an autoscaler's metrics.
//!
//! The flat shape (v2beta1, and v1's annotations) has `metricName` and `targetAverageValue` side
//! by side. The nested shape (v2beta2, v2) groups them as `metric` and `target` or `current`, and
//! states the target's `type`, which the flat shape implies by the fields that are set.

use crate::convert::{Form, Object, edit};

/// Pairs of a name in the flat shape and in its group.
pub(super) type Names = &'static [(&'static str, &'static str)];

/// One kind of metric source.
pub(super) struct Source {
    pub(super) key: &'static str,
    pub(super) identity: Names,
    pub(super) target: Names,
    pub(super) current: Names,
    /// The values that the flat shape prints even when they are zero.
    pub(super) printed_target: Option<&'static str>,
    pub(super) printed_current: &'static str,
}

const NAMED: Names = &[("metricName", "name"), ("selector", "selector")];

const RESOURCE: Source = Source {
    key: "resource",
    identity: &[],
    target: &[
        ("targetAverageUtilization", "averageUtilization"),
        ("targetAverageValue", "averageValue"),
    ],
    current: &[
        ("currentAverageUtilization", "averageUtilization"),
        ("currentAverageValue", "averageValue"),
    ],
    printed_target: None,
    printed_current: "currentAverageValue",
};

pub(super) const SOURCES: [Source; 5] = [
    RESOURCE,
    Source {
        key: "containerResource",
        ..RESOURCE
    },
    Source {
        key: "pods",
        identity: NAMED,
        target: &[("targetAverageValue", "averageValue")],
        current: &[("currentAverageValue", "averageValue")],
        printed_target: Some("targetAverageValue"),
        printed_current: "currentAverageValue",
    },
    Source {
        key: "object",
        identity: NAMED,
        target: &[("targetValue", "value"), ("averageValue", "averageValue")],
        current: &[("currentValue", "value"), ("averageValue", "averageValue")],
        printed_target: Some("targetValue"),
        printed_current: "currentValue",
    },
    Source {
        key: "external",
        identity: &[("metricName", "name"), ("metricSelector", "selector")],
        target: &[
            ("targetValue", "value"),
            ("targetAverageValue", "averageValue"),
        ],
        current: &[
            ("currentValue", "value"),
            ("currentAverageValue", "averageValue"),
        ],
        printed_target: None,
        printed_current: "currentValue",
    },
];

/// The flat and the nested paths that validation can name. To server-side apply the list is one field.
pub(super) const PATHS: &[(&str, &str)] = &[
    (
        "spec.metrics[].resource.targetAverageUtilization",
        "spec.metrics[].resource.target.averageUtilization",
    ),
    (
        "spec.metrics[].resource.targetAverageValue",
        "spec.metrics[].resource.target.averageValue",
    ),
    (
        "spec.metrics[].containerResource.targetAverageUtilization",
        "spec.metrics[].containerResource.target.averageUtilization",
    ),
    (
        "spec.metrics[].containerResource.targetAverageValue",
        "spec.metrics[].containerResource.target.averageValue",
    ),
    (
        "spec.metrics[].pods.metricName",
        "spec.metrics[].pods.metric.name",
    ),
    (
        "spec.metrics[].pods.selector",
        "spec.metrics[].pods.metric.selector",
    ),
    (
        "spec.metrics[].pods.targetAverageValue",
        "spec.metrics[].pods.target.averageValue",
    ),
    (
        "spec.metrics[].object.target",
        "spec.metrics[].object.describedObject",
    ),
    (
        "spec.metrics[].object.metricName",
        "spec.metrics[].object.metric.name",
    ),
    (
        "spec.metrics[].object.selector",
        "spec.metrics[].object.metric.selector",
    ),
    (
        "spec.metrics[].object.targetValue",
        "spec.metrics[].object.target.value",
    ),
    (
        "spec.metrics[].object.averageValue",
        "spec.metrics[].object.target.averageValue",
    ),
    (
        "spec.metrics[].external.metricName",
        "spec.metrics[].external.metric.name",
    ),
    (
        "spec.metrics[].external.metricSelector",
        "spec.metrics[].external.metric.selector",
    ),
    (
        "spec.metrics[].external.targetValue",
        "spec.metrics[].external.target.value",
    ),
    (
        "spec.metrics[].external.targetAverageValue",
        "spec.metrics[].external.target.averageValue",
    ),
];

/// Turns the flat metrics of an autoscaler's spec and status into nested ones.
pub(super) fn nest_all(hpa: &mut Object) {
    each_source(hpa, "spec.metrics[]", |source, fields| {
        nest_identity(source, fields);
        edit::nest(fields, "target", source.target);
        if let Some(target) = edit::ensure(fields, "target") {
            let kind = target_type(source, |key| edit::get(target, key).is_some());
            target.shift_insert(0, "type".to_owned(), kind.into());
        }
    });
    each_source(hpa, "status.currentMetrics[]", |source, fields| {
        nest_identity(source, fields);
        edit::nest(fields, "current", source.current);
    });
}

/// The reverse of [`nest_all`].
pub(super) fn flatten_all(hpa: &mut Object, form: Form) {
    each_source(hpa, "spec.metrics[]", |source, fields| {
        if let Some(target) = edit::existing(fields, "target") {
            target.retain(|key, _| key != "type" && !is_foreign(key, source.target));
        }
        edit::unnest(fields, "target", source.target);
        flatten_identity(source, fields);
        if let Some(printed) = source.printed_target.filter(|_| form == Form::Whole) {
            edit::default(fields, printed, "0");
        }
    });
    each_source(hpa, "status.currentMetrics[]", |source, fields| {
        if let Some(current) = edit::existing(fields, "current") {
            current.retain(|key, _| !is_foreign(key, source.current));
        }
        edit::unnest(fields, "current", source.current);
        flatten_identity(source, fields);
        if form == Form::Whole {
            edit::default(fields, source.printed_current, "0");
        }
    });
}

fn each_source(hpa: &mut Object, metrics: &str, visit: impl Fn(&Source, &mut Object)) {
    edit::each(hpa, metrics, &mut |metric| {
        for source in &SOURCES {
            edit::each(metric, source.key, &mut |fields| visit(source, fields));
        }
    });
}

fn nest_identity(source: &Source, fields: &mut Object) {
    if source.key == "object" {
        edit::rename(fields, "target", "describedObject");
    }
    edit::nest(fields, "metric", source.identity);
}

fn flatten_identity(source: &Source, fields: &mut Object) {
    edit::unnest(fields, "metric", source.identity);
    edit::rename(fields, "describedObject", "target");
}

/// Whether `key` is a nested value for which this source's flat shape has no field.
fn is_foreign(key: &str, names: Names) -> bool {
    matches!(key, "value" | "averageValue" | "averageUtilization")
        && !names.iter().any(|(_, nested)| *nested == key)
}

/// `has` tells whether the nested target has a field.
pub(super) fn target_type(source: &Source, has: impl Fn(&str) -> bool) -> &'static str {
    match source.key {
        "object" if !has("averageValue") => "Value",
        "external" if has("value") => "Value",
        _ if has("averageUtilization") => "Utilization",
        _ => "AverageValue",
    }
}
