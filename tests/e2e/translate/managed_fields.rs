//! `managedFields` are what a server of the client's version shows.

use super::*;

fn entries(object: &Value) -> &[Value] {
    object["metadata"]["managedFields"].as_array().unwrap()
}

fn entry<'a>(object: &'a Value, manager: &str) -> &'a Value {
    let mut entries = entries(object).iter();
    entries.find(|it| it["manager"] == manager).unwrap()
}

#[test]
fn an_applier_owns_what_it_does_on_a_server_of_its_version() {
    let mut routes = ingress("web", &[("/", "Prefix")]);
    routes["spec"]["ingressClassName"] = "edge".into();
    routes["spec"]["defaultBackend"] =
        json!({"service": {"name": "web", "port": {"name": "http"}}});
    let mut zoned = cron_job("batch/v1", "zoned");
    zoned["spec"]["timeZone"] = "Europe/Oslo".into();
    let pod = &mut zoned["spec"]["jobTemplate"]["spec"]["template"]["spec"];
    pod["containers"][0]["readinessProbe"] = json!({"grpc": {"port": 9}});
    let frozen = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "frozen"}, "immutable": true});
    let cases = [
        (V1_17, V1_34, "ingresses", routes),
        (
            V1_17,
            V1_34,
            "ingresses",
            ingress("plain", &[("/", "ImplementationSpecific")]),
        ),
        (V1_17, V1_34, "cronjobs", zoned),
        (V1_17, V1_34, "configmaps", frozen),
        (V1_34, V1_21, "ingresses", beta_ingress("web", 80)),
        (
            V1_34,
            V1_21,
            "cronjobs",
            cron_job("batch/v1beta1", "report"),
        ),
    ];
    let clusters = [V1_17, V1_34].map(Cluster::of);
    for (release, control, plural, config) in cases {
        let cluster = &clusters[usize::from(release == V1_34)];
        let (version, name) = (
            text(&config["apiVersion"]),
            text(&config["metadata"]["name"]),
        );
        let path = cluster.at(
            version,
            &format!("{plural}/{name}?fieldManager=me&dryRun=All"),
        );
        let path = path.replace(&cluster.namespace, "default");
        let want = member(control).api().patch(&path, APPLY, &config).ok();

        let all = cluster.at(
            version,
            &format!("{plural}?fieldSelector=metadata.name={name}"),
        );
        let replies = [
            cluster.apply(plural, "me", &config).ok(),
            cluster.proxied.get(&all).items().remove(0),
            cluster.proxied.watch(&all).event()["object"].take(),
        ];
        for got in &replies {
            for key in ["apiVersion", "fieldsV1"] {
                assert_eq!(entry(got, "me")[key], entry(&want, "me")[key], "{name}");
            }
        }
        let metadata = "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io";
        let bare = cluster.proxied.request("GET", &all).accept(metadata).send();
        assert_eq!(entry(&bare.items()[0], "me")["apiVersion"], version);
        assert!(!bare.text().contains(RETAINED), "{bare:?}");
    }
}

#[test]
fn entries_that_are_written_back_reach_the_member_in_its_own_terms() {
    let old = Cluster::of(V1_17);
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let config = object(
        V1,
        "Ingress",
        "web",
        json!({"defaultBackend": backend, "ingressClassName": "edge"}),
    );
    old.apply("ingresses", "first", &config).ok();
    let (web, before) = (
        old.at(V1, "ingresses/web"),
        old.stored(BETA, "ingresses/web"),
    );
    old.proxied.put(&web, &old.read(V1, "ingresses/web")).ok();
    assert_eq!(old.stored(BETA, "ingresses/web"), before);

    let mut renamed = old.read(V1, "ingresses/web");
    renamed["metadata"]["managedFields"][0]["manager"] = "second".into();
    old.proxied.put(&web, &renamed).ok();
    let stored = old.stored(BETA, "ingresses/web");
    for pointer in ["/apiVersion", "/fieldsV1/f:spec"] {
        assert_eq!(
            entry(&stored, "second").pointer(pointer),
            entry(&before, "first").pointer(pointer)
        );
    }
}

#[test]
fn kubectl_hands_retained_fields_from_client_side_to_server_side_apply() {
    let older = Cluster::of(V1_21);
    let kubectl = older.proxied.kubectl(V1_34).namespace(&older.namespace);
    let (plain, mut zoned) = (
        cron_job("batch/v1", "report"),
        cron_job("batch/v1", "report"),
    );
    zoned["spec"]["timeZone"] = "Europe/Oslo".into();
    zoned["spec"]["jobTemplate"]["spec"]["template"]["spec"]["os"] = json!({"name": "linux"});
    kubectl.stdin(&zoned).ok("apply -f -");
    kubectl.stdin(&zoned).ok("apply --server-side -f -");
    kubectl.stdin(&plain).ok("apply --server-side -f -");
    let stored = older.stored("batch/v1", "cronjobs/report").to_string();
    assert!(!stored.contains(RETAINED), "{stored}");
}

#[test]
fn every_entry_has_the_deprecated_version_that_argo_cd_applied() {
    for release in [V1_17, V1_34] {
        let cluster = Cluster::of(release);
        let applied = cluster
            .apply("ingresses", "argocd-controller", &beta_ingress("web", 80))
            .ok();
        let listed = cluster
            .proxied
            .get(&cluster.at(V1, "ingresses"))
            .items()
            .remove(0);
        assert_eq!(entries(&listed), entries(&applied));
        assert!(entries(&listed)[0]["apiVersion"] == BETA && !has_retained(&listed));

        let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}});
        let path = cluster.at(V1, "ingresses/web/status?fieldManager=controller");
        cluster.proxied.patch(&path, MERGE, &status).ok();
        let shown = cluster.proxied.get(&cluster.at(V1, "ingresses/web")).ok();
        let all = shown["metadata"]["managedFields"].as_array().unwrap();
        assert!(
            all.len() == 2 && all.iter().all(|it| it["apiVersion"] == BETA),
            "{all:?}"
        );

        let modern = ingress("web", &[("/", "ImplementationSpecific")]);
        let applied = cluster
            .apply("ingresses", "argocd-controller", &modern)
            .ok();
        assert_eq!(entries(&applied)[0]["apiVersion"], V1);
        assert!(!has_retained(
            &cluster
                .direct
                .get(&cluster.at(if release == V1_17 { BETA } else { V1 }, "ingresses/web"))
                .ok()
        ));
    }
}
