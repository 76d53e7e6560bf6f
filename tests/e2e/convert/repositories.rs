//! Folders as people keep them: kustomize overlays, and YAML that is no manifest.

use std::fs;

use crate::support::*;

const BASE: &str = "\
apiVersion: extensions/v1beta1
kind: Deployment
metadata: {name: web}
spec:
  revisionHistoryLimit: 3
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - {name: web, image: web}
---
apiVersion: extensions/v1beta1
kind: Ingress
metadata: {name: web}
spec:
  backend: {serviceName: web, servicePort: 80}
";

const REPLICAS: &str = "\
apiVersion: extensions/v1beta1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 5 # busy
";

const OVERLAY: &str = "\
resources: [../base]
patches:
  - path: replicas.yaml
  - patch: |
      apiVersion: extensions/v1beta1
      kind: Deployment
      metadata: {name: web}
      spec:
        strategy: {type: Recreate}
  - path: port.yaml
    target: {group: extensions, version: v1beta1, kind: Ingress, name: web}
";

const PORT: &str = "\
apiVersion: extensions/v1beta1
kind: Ingress
metadata: {name: web}
spec:
  backend: {servicePort: 81}
";

/// A command whose folder has a base and an overlay, with these files added or replaced.
fn repository_with(files: &[(&str, &str)]) -> Cli {
    let command = kubemeld();
    let usual = [
        ("base/kustomization.yaml", "resources: [all.yaml]\n"),
        ("base/all.yaml", BASE),
        ("prod/kustomization.yaml", OVERLAY),
        ("prod/replicas.yaml", REPLICAS),
        ("prod/port.yaml", PORT),
    ];
    for (name, text) in usual.iter().chain(files) {
        let file = command.home().join("apps").join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    command
}

fn read(command: &Cli, name: &str) -> String {
    fs::read_to_string(command.home().join("apps").join(name)).unwrap()
}

#[test]
fn an_overlay_builds_to_the_same_objects_after_conversion() {
    let command = repository_with(&[]);
    let kubectl = member(V1_34).api().kubectl(V1_34);
    let build = || kubectl.ok(&format!("kustomize {}/apps/prod", command.home().display()));
    let parsed = |yaml: String| kubectl.stdin(yaml).ok("label --local -f - a=b -o json");
    let wanted = kubemeld().stdin(build()).ok("convert -f -");

    assert_eq!(command.run("convert -f apps --check").code, Some(3));
    assert_eq!(read(&command, "base/all.yaml"), BASE);
    command.ok("convert -f apps -i");
    assert_eq!(parsed(build()), parsed(wanted));
    assert_eq!(
        read(&command, "prod/replicas.yaml"),
        REPLICAS.replace("extensions/v1beta1", "apps/v1")
    );
    assert_eq!(command.ok("convert -f apps --check"), "");
}

#[test]
fn what_needs_a_person_is_named_and_left_as_it_is() {
    let json_patch = "- {op: replace, path: /spec/backend/servicePort, value: 81}\n";
    let labelled = format!("{OVERLAY}commonLabels: {{stage: prod}}\n");
    let cases = [
        ("prod/port.yaml", json_patch, "apps", "rewrite it by hand"),
        (
            "prod/kustomization.yaml",
            &labelled,
            "apps",
            "the whole selector",
        ),
        (
            "prod/replicas.yaml",
            REPLICAS,
            "apps/prod/replicas.yaml",
            "not among the files",
        ),
    ];
    for (file, text, input, want) in cases {
        let command = repository_with(&[(file, text)]);
        let errors = command.fails(&format!("convert -i -f {input}"));
        let is_named =
            |line: &str| line.starts_with(&format!("error: apps/{file}")) && line.contains(want);
        assert!(errors.lines().any(is_named), "{errors}");
        assert_eq!(read(&command, file), text);
    }
}

#[test]
fn other_yaml_in_a_folder_is_passed_over_and_a_template_is_mentioned() {
    let command = repository_with(&[
        ("chart/Chart.yaml", "apiVersion: v2\nname: shop\n"),
        ("chart/values.yaml", "kind: Deployment\nreplicas: 3\n"),
        (
            "chart/templates/web.yaml",
            "apiVersion: extensions/v1beta1\nkind: Ingress\n{{- if .Values.web }}\n",
        ),
        ("chart/list.json", "[1, 2]\n"),
    ]);
    let output = command.run("convert -f apps/chart -f apps/base/all.yaml");
    assert!(
        output.ok().starts_with("apiVersion: apps/v1\n"),
        "{output:?}"
    );
    let about_chart: Vec<_> = output
        .stderr
        .lines()
        .filter(|line| line.contains("chart"))
        .collect();
    assert!(
        matches!(about_chart[..], [line] if line.starts_with("warning: apps/chart/templates/web.yaml")),
        "{output:?}"
    );
    assert!(
        command
            .fails("convert -f apps/chart/values.yaml")
            .contains("no Kubernetes object")
    );
}

#[test]
fn a_kind_that_differs_from_a_rules_only_in_case_is_mentioned() {
    let manifest = "apiVersion: gslb.example.com/v1beta1\nkind: GSLB\nmetadata: {name: shop}\n";
    let output = kubemeld().stdin(manifest).run(&format!(
        "convert -f - --rules {}",
        repository("config/rules")
    ));
    assert_eq!(output.ok(), manifest);
    assert!(output.stderr.contains("is spelled Gslb"), "{output:?}");
}

#[test]
fn a_list_key_that_v1_would_refuse_gets_a_near_form() {
    let group = format!("{}.example.com", unique("keys"));
    let ports = json!({
        "type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["port", "protocol"],
        "items": {"type": "object", "required": ["port"], "properties": {"port": {"type": "integer"}, "protocol": {"type": "string"}}},
    });
    for preserves in [true, false] {
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1beta1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("docks.{group}")},
            "spec": {
                "group": group, "version": "v1", "names": {"plural": "docks", "kind": "Dock"}, "preserveUnknownFields": preserves,
                "validation": {"openAPIV3Schema": {"type": "object", "properties": {"ports": ports}}},
            },
        });
        let output = kubemeld().stdin(crd).run("convert -f -");
        assert!(
            output.stderr.contains("neither required nor defaulted"),
            "{output:?}"
        );
        let kubectl = member(V1_34).api().kubectl(V1_34);
        kubectl
            .stdin(output.ok())
            .ok("create --dry-run=server -f -");
    }
}

#[test]
fn of_a_repeated_key_the_last_counts_as_in_kubectl() {
    let manifest = BASE.replace(
        "  revisionHistoryLimit: 3\n",
        "  replicas: 1\n  replicas: 2\n",
    );
    let converted = kubemeld().stdin(manifest).ok("convert -f -");
    assert!(
        converted.contains("replicas: 2") && !converted.contains("replicas: 1"),
        "{converted}"
    );
}
