//! What neither a recorded reading nor a round trip shows: updates, old members, and refusals.

use serde_json::{Value, json};

use super::{REGISTRY, api_version, family_of};
use crate::convert::{Destination, Form, Part, Version, convert_manifest};
use crate::schema::Release;

/// What a member of 1.`minor` gets, and the paths of the notes; or the paths of the refusal.
fn write(
    object: &Value,
    to: &str,
    minor: u16,
    current: Option<&Value>,
) -> Result<(Value, Vec<String>), Vec<String>> {
    let (family, from) = (family_of(object), api_version(object));
    let mut written = object.clone();
    family.apply_defaults(&mut written, from);
    let mut errors = family.validate(&written, from, None);
    family
        .convert(&mut written, from, to, Form::Manifest)
        .unwrap();
    let destination = Destination {
        from,
        to,
        release: Release::new(1, minor),
        current,
    };
    match family.accommodate(&mut written, &destination) {
        Ok(notes) if errors.is_empty() => {
            return Ok((
                written,
                notes.iter().map(|note| note.path.to_string()).collect(),
            ));
        }
        Ok(_) => {}
        Err(refusal) => errors.extend(refusal),
    }
    Err(errors.iter().map(|error| error.path.to_string()).collect())
}

fn converted(object: &Value, to: &str, form: Form) -> Value {
    let mut converted = object.clone();
    family_of(object)
        .convert(&mut converted, api_version(object), to, form)
        .unwrap();
    converted
}

fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}, "spec": spec})
}

fn ingress_path(path: Value) -> Value {
    json!({"rules": [{"http": {"paths": [path]}}]})
}

#[test]
fn a_member_gets_the_version_that_loses_least() {
    let cases = [
        (
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            17,
            Some("autoscaling/v2beta2"),
        ),
        (
            "autoscaling/v2beta1",
            "HorizontalPodAutoscaler",
            34,
            Some("autoscaling/v2"),
        ),
        (
            "autoscaling/v1",
            "HorizontalPodAutoscaler",
            34,
            Some("autoscaling/v1"),
        ),
        ("events.k8s.io/v1beta1", "Event", 34, Some("v1")),
        (
            "networking.k8s.io/v1",
            "Ingress",
            15,
            Some("networking.k8s.io/v1beta1"),
        ),
        (
            "extensions/v1beta1",
            "PodSecurityPolicy",
            21,
            Some("policy/v1beta1"),
        ),
        ("policy/v1beta1", "PodSecurityPolicy", 25, None),
    ];
    for (client, kind, minor, want) in cases {
        let is_served = |version: &Version| version.exists_in(Release::new(1, minor));
        let chosen = REGISTRY
            .by_kind(client, kind)
            .unwrap()
            .choose(client, &is_served);
        assert_eq!(
            chosen.map(|version| version.api_version.as_str()),
            want,
            "{client} {kind}"
        );
    }
}

#[test]
fn a_deprecation_is_worded_as_by_a_server() {
    let warning = |version, kind| {
        REGISTRY
            .by_kind(version, kind)
            .unwrap()
            .deprecation_warning(version)
    };
    assert_eq!(
        warning("extensions/v1beta1", "Ingress").unwrap(),
        "extensions/v1beta1 Ingress is deprecated in v1.14+, unavailable in v1.22+; use networking.k8s.io/v1 Ingress"
    );
    assert_eq!(
        warning("policy/v1beta1", "PodSecurityPolicy").unwrap(),
        "policy/v1beta1 PodSecurityPolicy is deprecated in v1.21+, unavailable in v1.25+"
    );
    assert_eq!(warning("autoscaling/v1", "HorizontalPodAutoscaler"), None);
}

#[test]
fn a_beta_deployment_can_gain_a_template_label() {
    let labelled = |version, labels: Value| {
        object(
            version,
            "Deployment",
            json!({"template": {"metadata": {"labels": labels}}}),
        )
    };
    let (stored, _) = write(
        &labelled("extensions/v1beta1", json!({"app": "web"})),
        "apps/v1",
        34,
        None,
    )
    .unwrap();
    assert_eq!(
        stored["spec"]["selector"],
        json!({"matchLabels": {"app": "web"}})
    );

    let wider = labelled("extensions/v1beta1", json!({"app": "web", "tier": "front"}));
    let (replaced, notes) = write(&wider, "apps/v1", 34, Some(&stored)).unwrap();
    assert_eq!(replaced["spec"]["selector"], stored["spec"]["selector"]);
    assert_eq!(notes, ["spec.selector"]);

    // The old selector would disown the pods, so the member has to refuse.
    let other = labelled("extensions/v1beta1", json!({"app": "shop"}));
    let (replaced, _) = write(&other, "apps/v1", 34, Some(&stored)).unwrap();
    assert_eq!(
        replaced["spec"]["selector"],
        json!({"matchLabels": {"app": "shop"}})
    );
}

#[test]
fn an_old_member_never_hides_what_v1_demands_of_an_ingress() {
    let (v1, beta) = ("networking.k8s.io/v1", "networking.k8s.io/v1beta1");
    let at = |field: &str| vec![format!("spec.rules[0].http.paths[0].{field}")];
    let refusal =
        |path| write(&object(v1, "Ingress", ingress_path(path)), beta, 17, None).unwrap_err();
    assert_eq!(refusal(json!({"path": "/"})), at("pathType"));
    assert_eq!(
        refusal(json!({"path": "/", "pathType": "Regex"})),
        at("pathType")
    );
    assert_eq!(refusal(json!({"pathType": "Prefix"})), at("path"));
    assert_eq!(
        refusal(
            json!({"path": "/", "pathType": "Exact", "backend": {"resource": {"kind": "Bucket"}}})
        ),
        at("backend.resource")
    );

    assert_eq!(
        refusal(json!({"path": "/", "pathType": "Exact", "backend": {"service": {"name": "web"}}})),
        at("backend")
    );

    let read = converted(
        &object(beta, "Ingress", ingress_path(json!({"path": "/"}))),
        v1,
        Form::Whole,
    );
    assert_eq!(
        read["spec"],
        ingress_path(json!({"path": "/", "pathType": "ImplementationSpecific"}))
    );
}

#[test]
fn an_applied_configuration_gains_nothing() {
    for family in REGISTRY.families() {
        for (from, to) in family
            .versions()
            .iter()
            .flat_map(|from| family.versions().iter().map(move |to| (from, to)))
        {
            let applied = |version: &Version| json!({"apiVersion": version.api_version, "kind": family.kind(), "metadata": {"labels": {"a": "b"}}, "status": {}});
            assert_eq!(
                converted(&applied(from), &to.api_version, Form::Partial),
                applied(to)
            );
        }
    }
    let port = object(
        "extensions/v1beta1",
        "Ingress",
        json!({"backend": {"servicePort": 81}}),
    );
    let applied = converted(&port, "networking.k8s.io/v1", Form::Partial);
    assert_eq!(
        applied["spec"],
        json!({"defaultBackend": {"service": {"port": {"number": 81}}}})
    );
    assert_eq!(
        converted(&applied, "extensions/v1beta1", Form::Partial),
        port
    );
}

#[test]
fn a_manifest_gains_only_the_defaults_that_differ() {
    let added = |from, kind, to, spec: Value| {
        let mut manifest = object(from, kind, spec);
        convert_manifest(family_of(&manifest).as_ref(), &mut manifest, from, to).unwrap();
        manifest["spec"].take()
    };
    assert_eq!(
        added("apps/v1beta2", "Deployment", "apps/v1", json!({})),
        json!({})
    );
    assert_eq!(
        added("apps/v1beta1", "Deployment", "apps/v1", json!({})),
        json!({"revisionHistoryLimit": 2})
    );
    assert_eq!(
        added(
            "extensions/v1beta1",
            "Deployment",
            "apps/v1",
            json!({"revisionHistoryLimit": 10})
        ),
        json!({
            "revisionHistoryLimit": 10,
            "strategy": {"rollingUpdate": {"maxUnavailable": 1, "maxSurge": 1}},
            "progressDeadlineSeconds": i32::MAX,
        })
    );
    assert_eq!(
        added("extensions/v1beta1", "DaemonSet", "apps/v1", json!({})),
        json!({"updateStrategy": {"type": "OnDelete"}})
    );
    let limit = json!({"maxReplicas": 3});
    assert_eq!(
        added(
            "autoscaling/v1",
            "HorizontalPodAutoscaler",
            "autoscaling/v2",
            limit.clone()
        ),
        limit
    );
}

#[test]
fn a_malformed_autoscaler_annotation_is_dropped() {
    for version in ["autoscaling/v1", "autoscaling/v2beta1", "autoscaling/v2"] {
        for (key, text) in ["metrics", "current-metrics", "conditions", "behavior"]
            .into_iter()
            .zip(["{", "[7]", "null", "{\"ScaleUp\":7}"])
        {
            let mut hpa = object(
                version,
                "HorizontalPodAutoscaler",
                json!({"maxReplicas": 3}),
            );
            hpa["metadata"]["annotations"] =
                json!({format!("autoscaling.alpha.kubernetes.io/{key}"): text});
            let want = object(
                "autoscaling/v2beta2",
                "HorizontalPodAutoscaler",
                json!({"maxReplicas": 3}),
            );
            assert_eq!(
                converted(&hpa, "autoscaling/v2beta2", Form::Whole),
                want,
                "{version} {key}"
            );
        }
    }
}

#[test]
fn a_container_metric_measures_the_pod_on_an_old_member() {
    let target = json!({"type": "Utilization", "averageUtilization": 70});
    let metric = json!({"type": "ContainerResource", "containerResource": {"name": "cpu", "container": "web", "target": target}});
    let hpa = object(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        json!({"metrics": [metric]}),
    );
    let (written, notes) = write(&hpa, "autoscaling/v2beta2", 17, None).unwrap();
    assert_eq!(
        written["spec"]["metrics"],
        json!([{"type": "Resource", "resource": {"name": "cpu", "target": target}}])
    );
    assert_eq!(notes, ["spec.metrics[0].containerResource"]);
}

#[test]
fn a_beta_webhook_is_created_in_v1_and_a_stored_one_is_left_alone() {
    let v1 = "admissionregistration.k8s.io/v1";
    let beta = json!({
        "apiVersion": "admissionregistration.k8s.io/v1beta1",
        "kind": "ValidatingWebhookConfiguration",
        "webhooks": [{"name": "a.example.com"}, {"name": "a.example.com", "sideEffects": "None"}],
    });
    let (created, notes) = write(&beta, v1, 34, None).unwrap();
    assert_eq!(notes, ["webhooks[0].sideEffects", "webhooks[1].name"]);
    assert_eq!(created["webhooks"][0]["sideEffects"], "NoneOnDryRun");
    assert_eq!(created["webhooks"][0]["failurePolicy"], "Ignore");
    assert_eq!(write(&beta, v1, 34, Some(&created)).unwrap().0, created);

    let mut upgraded = beta.clone();
    family_of(&beta).apply_defaults(&mut upgraded, api_version(&beta));
    let upgraded = converted(&upgraded, v1, Form::Whole);
    assert_eq!(
        write(&beta, v1, 34, Some(&upgraded)).unwrap(),
        (upgraded, vec![])
    );
}

#[test]
fn zero_shares_do_not_become_thirty() {
    let group = "flowcontrol.apiserver.k8s.io";
    let level = object(
        &format!("{group}/v1"),
        "PriorityLevelConfiguration",
        json!({"limited": {"nominalConcurrencyShares": 0}}),
    );
    for (version, minor, want) in [
        ("v1beta2", 25, json!({"assuredConcurrencyShares": 1})),
        ("v1beta3", 27, json!({"nominalConcurrencyShares": 1})),
    ] {
        let (written, notes) = write(&level, &format!("{group}/{version}"), minor, None).unwrap();
        assert_eq!((&written["spec"]["limited"], notes.len()), (&want, 1));
        assert_eq!(written["metadata"], level["metadata"]);
    }
}

#[test]
fn a_request_for_the_legacy_signer_has_no_form_in_v1() {
    let request = object(
        "certificates.k8s.io/v1beta1",
        "CertificateSigningRequest",
        json!({"request": "aGk="}),
    );
    assert_eq!(
        write(&request, "certificates.k8s.io/v1", 34, None).unwrap_err(),
        ["spec.signerName"]
    );
}

#[test]
fn a_definition_is_adapted_to_either_end() {
    let (v1, beta) = ("apiextensions.k8s.io/v1", "apiextensions.k8s.io/v1beta1");
    let loose = object(
        beta,
        "CustomResourceDefinition",
        json!({"group": "x.k8s.io", "version": "v1"}),
    );
    let (written, notes) = write(&loose, v1, 34, None).unwrap();
    let free_form = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    assert_eq!(
        written["spec"]["versions"][0]["schema"]["openAPIV3Schema"],
        free_form
    );
    assert_eq!(
        notes,
        [
            "metadata.annotations[api-approved.kubernetes.io]",
            "spec.preserveUnknownFields"
        ]
    );

    let unserved =
        json!({"preserveUnknownFields": false, "versions": [{"name": "v1", "served": false}]});
    let (written, _) = write(
        &object(beta, "CustomResourceDefinition", unserved),
        v1,
        34,
        None,
    )
    .unwrap();
    assert_eq!(
        written["spec"]["versions"][0]["schema"]["openAPIV3Schema"],
        free_form
    );

    let schema = json!({"type": "object", "required": ["size"], "properties": {"size": {"type": "integer", "default": 1}}});
    let versions = json!([{"name": "v1", "schema": {"openAPIV3Schema": schema}}]);
    let defaulting = object(
        v1,
        "CustomResourceDefinition",
        json!({"scope": "Cluster", "versions": versions}),
    );
    let (written, notes) = write(&defaulting, beta, 15, None).unwrap();
    let without_default = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
    assert_eq!(
        written["spec"]["validation"]["openAPIV3Schema"],
        without_default
    );
    assert_eq!(written["spec"]["preserveUnknownFields"], false);
    assert_eq!(notes, ["spec.validation.openAPIV3Schema"]);
}

#[test]
fn an_embedded_ingress_spec_converts_as_in_an_ingress() {
    let (beta, v1) = ("extensions/v1beta1", "networking.k8s.io/v1");
    let part = Part::new(REGISTRY.by_kind(beta, "Ingress").unwrap().clone(), "spec");
    let mut spec = json!({"backend": {"serviceName": "web", "servicePort": "http"}});
    part.convert(&mut spec, beta, v1, Form::Whole).unwrap();
    assert_eq!(
        spec,
        json!({"defaultBackend": {"service": {"name": "web", "port": {"name": "http"}}}})
    );
}

#[test]
fn a_shared_schema_is_not_copied_without_bound() {
    let convert = |versions| {
        let mut crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1beta1", "kind": "CustomResourceDefinition",
            "spec": {
                "validation": {"openAPIV3Schema": {"description": "x".repeat(100_000)}},
                "versions": vec![json!({"name": "v1"}); versions],
            },
        });
        let (from, to) = ("apiextensions.k8s.io/v1beta1", "apiextensions.k8s.io/v1");
        family_of(&crd).convert(&mut crd, from, to, Form::Manifest)
    };
    assert_eq!(convert(10), Ok(()));
    assert!(convert(1000).unwrap_err().to_string().contains("8 MiB"));
}
