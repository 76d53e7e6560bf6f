//! Field paths and field selector keys, from one version to another.

use super::REGISTRY;
use crate::schema::FieldPath;

#[test]
fn a_path_is_given_as_the_other_version_spells_it() {
    const V1: &str = "networking.k8s.io/v1";
    const BETA: &str = "extensions/v1beta1";
    const CRD: &str = "CustomResourceDefinition";
    #[rustfmt::skip]
    let cases = [
        ("Ingress", V1, "spec.rules[2].http.paths[1].backend.service.name", BETA, "spec.rules[2].http.paths[1].backend.serviceName"),
        ("Ingress", V1, "spec.defaultBackend.service.port.name", BETA, "spec.backend.servicePort"),
        ("Ingress", BETA, "spec.backend.servicePort", V1, "spec.defaultBackend.service.port.number"),
        ("Ingress", BETA, "spec.backend.resource.kind", V1, "spec.defaultBackend.resource.kind"),
        ("Ingress", BETA, "spec.backend", "networking.k8s.io/v1beta1", "spec.backend"),
        ("Ingress", V1, "spec.fromTheFuture[3]", BETA, "spec.fromTheFuture[3]"),
        ("HorizontalPodAutoscaler", "autoscaling/v2", "spec.metrics[1].object.target.value", "autoscaling/v2beta1", "spec.metrics[1].object.targetValue"),
        ("HorizontalPodAutoscaler", "autoscaling/v2beta1", "spec.metrics[1].object.target.kind", "autoscaling/v2", "spec.metrics[1].object.describedObject.kind"),
        ("Event", "v1", "involvedObject.namespace", "events.k8s.io/v1", "regarding.namespace"),
        (CRD, "apiextensions.k8s.io/v1", "spec.versions[1].schema.openAPIV3Schema.properties[a.b].type", "apiextensions.k8s.io/v1beta1", "spec.validation.openAPIV3Schema.properties[a.b].type"),
        (CRD, "apiextensions.k8s.io/v1beta1", "spec.conversion.strategy", "apiextensions.k8s.io/v1", "spec.conversion.strategy"),
        ("ResourceClaim", "resource.k8s.io/v1", "spec.devices.requests[0].exactly.count", "resource.k8s.io/v1beta1", "spec.devices.requests[0].count"),
        ("ResourceSlice", "resource.k8s.io/v1", "spec.devices[4].name", "resource.k8s.io/v1beta1", "spec.devices[4].name"),
    ];
    for (kind, from, path, to, want) in cases {
        let mapped =
            REGISTRY
                .by_kind(from, kind)
                .unwrap()
                .map_path(&FieldPath::parse(path), from, to);
        assert_eq!(mapped[0].to_string(), want, "{kind} {path}");
    }
}

#[test]
fn an_event_selector_is_renamed_or_refused() {
    let events = REGISTRY.by_resource("", "v1", "events").unwrap();
    let cases = [
        ("regarding.name", Some("involvedObject.name")),
        ("reportingController", Some("reportingComponent")),
        ("metadata.name", Some("metadata.name")),
        ("reason", Some("reason")),
        ("involvedObject.name", None),
    ];
    for (key, want) in cases {
        assert_eq!(
            events
                .map_field_selector(key, "events.k8s.io/v1", "v1")
                .as_deref(),
            want,
            "{key}"
        );
    }
}
