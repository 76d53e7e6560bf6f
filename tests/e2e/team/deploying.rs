//! `deploy/` is installed on a real API server, and the binary starts from what its pods would mount.

use std::path::Path;

use base64::Engine;

use super::*;

/// Lays out under `root` the volumes of `container`, as a kubelet would.
fn mount(member: &Member, namespace: &str, pod: &Value, container: &Value, root: &Path) {
    let data = |resource: &str, name: &Value| {
        let object = member
            .api()
            .get(&format!(
                "/api/v1/namespaces/{namespace}/{resource}/{}",
                text(name)
            ))
            .ok();
        let file = |(key, value): (&String, &Value)| match resource {
            "secrets" => (
                key.clone(),
                base64::prelude::BASE64_STANDARD
                    .decode(text(value))
                    .unwrap(),
            ),
            _ => (key.clone(), text(value).into()),
        };
        object["data"]
            .as_object()
            .unwrap()
            .iter()
            .map(file)
            .collect::<Vec<(String, Vec<u8>)>>()
    };
    for mount in container["volumeMounts"].as_array().unwrap() {
        let volume = pod["volumes"]
            .as_array()
            .unwrap()
            .iter()
            .find(|volume| volume["name"] == mount["name"])
            .unwrap();
        let files = match (
            volume.get("configMap"),
            volume.get("secret"),
            volume.get("projected"),
        ) {
            (Some(map), ..) => data("configmaps", &map["name"]),
            (_, Some(secret), _) => data("secrets", &secret["secretName"]),
            (.., Some(projected)) => {
                assert_eq!(
                    projected["sources"][1]["configMap"]["name"],
                    "kube-root-ca.crt"
                );
                let token =
                    service_account_token(member, namespace, text(&pod["serviceAccountName"]), &[]);
                let path = text(&projected["sources"][0]["serviceAccountToken"]["path"]);
                vec![
                    (path.to_owned(), token.into()),
                    ("ca.crt".to_owned(), member.admin().ca.clone().into()),
                ]
            }
            _ => Vec::new(),
        };
        let folder = root.join(text(&mount["mountPath"]).trim_start_matches('/'));
        std::fs::create_dir_all(&folder).unwrap();
        files
            .iter()
            .for_each(|(name, content)| std::fs::write(folder.join(name), content).unwrap());
    }
}

/// Runs the first container at `containers` of a Deployment, with its own home for `/`.
fn run_pod(member: &Member, namespace: &str, deployment: &str, containers: &str) -> Proxy {
    let deployment = member
        .api()
        .get(&format!(
            "/apis/apps/v1/namespaces/{namespace}/deployments/{deployment}"
        ))
        .ok();
    let pod = &deployment["spec"]["template"]["spec"];
    let (container, serve) = (&pod[containers][0], kubemeld());
    mount(member, namespace, pod, container, serve.home());
    let args: Vec<&str> = container["args"]
        .as_array()
        .unwrap()
        .iter()
        .map(|arg| text(arg).trim_start_matches('/'))
        .collect();
    Proxy::launch(&serve.args(&args))
}

fn create_secret(member: &Member, namespace: &str, name: &str, data: Value) {
    let secret = json!({"metadata": {"name": name}, "stringData": data});
    member
        .api()
        .post(&format!("/api/v1/namespaces/{namespace}/secrets"), &secret)
        .ok();
}

fn tls_files() -> Value {
    json!({"tls.crt": PKI.1.certificate, "tls.key": PKI.1.key, "ca.crt": PKI.0.root.certificate})
}

#[test]
fn the_chart_installs_and_its_config_runs_under_its_own_rbac() {
    let [old, new] = members([V1_17, V1_34]);
    let (home, work) = (
        namespace(&[new], "chart"),
        namespace(&[old, new], "charted"),
    );
    let east = kubeconfig(&[("east", cluster(old.admin(), json!({})), least_rights(old))]);
    create_secret(new, &home, "tls", tls_files());
    create_secret(
        new,
        &home,
        "access",
        json!({"east": east, "tokens": "token-of-root,root,0,system:masters"}),
    );
    let values = json!({
        "image": "registry.example.com/kubemeld:test",
        "tls": {"secretName": "tls", "hasCA": true},
        "secrets": ["access"],
        "rules": {"gslb.yaml": std::fs::read_to_string(repository("config/rules/gslb.yaml")).unwrap()},
        "inCluster": {"member": true, "server": new.admin().url},
        "config": {
            "metricsListen": "127.0.0.1:0",
            "authentication": {"tokenFile": "../secrets/access/tokens"},
            "members": [{"name": "here", "context": "in-cluster"}, {"name": "east", "kubeconfig": "../secrets/access/east"}],
            "memberSecrets": [{"context": "in-cluster", "namespace": work, "format": "argoCD"}],
        },
    });
    let helm = new.api().helm(3).namespace(&home);
    let (chart, values) = (
        repository("deploy/chart"),
        helm.write("values.json", values.to_string()),
    );
    assert!(
        helm.fails(&format!(
            "template fleet {chart} --set image=x,tls.secretName=x"
        ))
        .contains("authentication is required")
    );
    assert!(
        helm.ok(&format!(
            "template fleet {chart} -f {values} --set serviceMonitor.enabled=true"
        ))
        .contains("kind: ServiceMonitor")
    );
    helm.ok(&format!("install fleet {chart} -f {values}"));
    let key = || {
        new.api()
            .get(&format!(
                "/api/v1/namespaces/{home}/secrets/fleet-kubemeld-journal-key"
            ))
            .ok()["data"]
            .clone()
    };
    let first_key = key();
    helm.ok(&format!(
        "upgrade fleet {chart} -f {values} --set replicas=3"
    ));
    assert_eq!(key(), first_key);
    new.api()
        .kubectl(V1_34)
        .namespace(&home)
        .ok("get pdb/fleet-kubemeld networkpolicy/fleet-kubemeld service/fleet-kubemeld");

    let proxy = run_pod(new, &home, "fleet-kubemeld", "containers");

    let api = as_user(&proxy, "", "root");
    api.kubectl(V1_34)
        .namespace(&work)
        .ok(&format!("apply -f {}", repository("config/ingress.yaml")));
    old.api()
        .get(&format!(
            "/apis/extensions/v1beta1/namespaces/{work}/ingresses/shop"
        ))
        .ok();
    api.get(&format!(
        "/apis/extensions/v1beta1/namespaces/{work}/ingresses/shop"
    ))
    .ok();

    let metrics = api.get("/metrics").text();
    for file in ["deploy/alerts.yaml", "deploy/dashboard.json"] {
        let source = std::fs::read_to_string(repository(file)).unwrap();
        serde_saphyr::from_str::<Value>(&source).expect(file);
        let words = source.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        let names: Vec<&str> = words.filter(|word| word.starts_with("kubemeld_")).collect();
        assert!(names.len() >= 8, "{file}");
        for name in names {
            let is_sample = |line: &str| {
                line.strip_prefix(name)
                    .is_some_and(|rest| rest.starts_with(['{', ' ']))
            };
            assert!(
                metrics.lines().any(is_sample),
                "{file} names {name}, which is not in {metrics}"
            );
        }
    }
    drop(proxy);
    helm.ok("uninstall fleet");
}

#[test]
fn the_sidecar_serves_a_removed_version_to_the_pods_own_account() {
    let new = member(V1_34);
    let namespace = namespace(&[new], "sidecar");
    create_secret(new, &namespace, "old-controller-tls", tls_files());
    let manifest = std::fs::read_to_string(repository("deploy/sidecar.yaml")).unwrap();
    let here = manifest
        .replace("https://kubernetes.default.svc", &new.admin().url)
        .replace("[::]:9090", "127.0.0.1:0");
    new.api()
        .kubectl(V1_34)
        .namespace(&namespace)
        .stdin(here)
        .ok("apply -f -");
    let account = format!("system:serviceaccount:{namespace}:old-controller");
    grant(
        new,
        &account,
        Some(&namespace),
        json!({"apiGroups": ["policy"], "resources": ["poddisruptionbudgets"], "verbs": ["list"]}),
    );

    let proxy = run_pod(new, &namespace, "old-controller", "initContainers");

    let api = with_token(
        &proxy,
        "",
        &service_account_token(new, &namespace, "old-controller", &[]),
    );
    let list = api
        .get(&format!(
            "/apis/policy/v1beta1/namespaces/{namespace}/poddisruptionbudgets"
        ))
        .ok();
    assert_eq!(list["apiVersion"], "policy/v1beta1");
    assert!(
        api.get(&config_maps(&namespace))
            .fails(403)
            .contains(&account)
    );
}
