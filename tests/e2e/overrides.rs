//! Members that differ on purpose, by the config file or by an annotation.

mod clients;
mod config;
mod mistakes;
mod verbs;

use crate::support::*;

const IMAGE: &str = ".spec.template.spec.containers[0].image";

/// Both members differ from what clients write, so that the home's copy has to be restored too.
const CONFIG: &str = r#"
overrides:
  - {members: east, images: {docker.io: east.example}, ingressClasses: {nginx: alb}, storageClasses: {standard: gp3}}
  - {members: region=eu, images: {docker.io: "${member.labels.region}.example"}, ingressClasses: {nginx: gce}}
  - match: {kind: ConfigMap, name: settings}
    patch: {data: {REGION: "${member.labels.region}", CLUSTER: "${member.name}"}}
"#;

/// The image `web:TAG` as east and west run it.
fn mirrored(tag: u8) -> [String; 2] {
    ["east", "eu"].map(|registry| format!("{registry}.example/library/web:{tag}"))
}

fn web(tag: u8, annotations: Value) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": "web", "annotations": annotations},
        "spec": {
            "replicas": 2,
            "selector": {"matchLabels": {"app": "web"}},
            "template": {
                "metadata": {"labels": {"app": "web"}},
                "spec": {"containers": [{"name": "web", "image": format!("web:{tag}")}]},
            },
        },
    })
}

fn own(entries: Value) -> Value {
    json!({"kubemeld.io/overrides": entries.to_string()})
}

#[test]
fn the_manuals_commands_print_what_it_shows() {
    const PAGE: &str = "docs/overrides.md";
    let [old, new] = members([V1_17, V1_34]);
    let proxy = Proxy::start(&[old.admin().named("old"), new.admin().named("new")], &[]);
    let kubectl = proxy
        .kubectl(V1_34)
        .namespace(&proxy.fleet().namespace("manual"));
    let command = kubemeld().env("KUBECONFIG", proxy.kubeconfig());
    let steps =
        ["$ kubectl apply", "$ kubemeld render", "$ kubectl scale"].map(|it| transcript(PAGE, it));
    for (line, want) in steps.concat() {
        match line
            .replace("config/", &repository("config/"))
            .split_once(' ')
            .unwrap()
        {
            ("kubectl", line) => assert_eq!(compact(&kubectl.ok(line)), want, "{line}"),
            (_, line) => {
                let rendered = command.ok(line);
                assert!(rendered.starts_with("---\n# member: new\n"), "{rendered}");
                assert!(
                    rendered.contains("replicas: 4")
                        && rendered.contains("mirror.example.com/hub/library/nginx")
                );
                assert_eq!(rendered.matches("# member").count(), 1);
            }
        }
    }
    let shop = Shop::with_config(&block_of(PAGE, "ingressClasses"));
    shop.kubectl(V1_34).ok("create configmap settings");
    assert_eq!(shop.on_each("cm/settings", ".data.REGION"), ["us", "eu"]);
}
