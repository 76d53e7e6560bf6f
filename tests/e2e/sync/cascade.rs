//! A plan that prunes lists the data which its deletions take along.

use super::commands;
use crate::support::*;

/// What each deletion of a plan takes, like `configmaps/owner: secrets/owned`.
fn taken(commands: &Cli, extent: &str) -> Vec<String> {
    let plan = commands.run(&format!("diff --from v1-17 {extent} -o json"));
    let plan: Value = serde_json::from_str(&plan.stdout).expect(&plan.stderr);
    let name = |it: &Value| format!("{}/{}", text(&it["resource"]), text(&it["name"]));
    let mut taken = Vec::new();
    for finding in plan["findings"].as_array().unwrap() {
        for object in finding["takes"].as_array().into_iter().flatten() {
            taken.push(format!("{}: {}", name(&finding["object"]), name(object)));
        }
    }
    taken.sort();
    taken
}

fn narrow(fleet: &Api, path: &str) {
    let placed = json!({"metadata": {"annotations": {"kubemeld.io/placement": "v1-17"}}});
    fleet.patch(path, MERGE, &placed).ok();
}

#[test]
fn a_plan_lists_the_claims_and_unmanaged_objects_of_an_owner_and_a_namespace() {
    let [old, new] = members([V1_17, V1_34]);
    let proxy = Proxy::start(&[old, new], &[]);
    let (fleet, commands) = (proxy.fleet(), commands(&proxy));
    let namespace = fleet.namespace("cascade");
    let path = |rest: &str| format!("/api/v1/namespaces/{namespace}/{rest}");
    let create = |api: &Api, resource: &str, name: &str, owners: &[&Value]| {
        let reference = |it: &&Value| json!({"apiVersion": "v1", "kind": it["kind"], "name": it["metadata"]["name"], "uid": it["metadata"]["uid"]});
        let owners: Vec<_> = owners.iter().map(reference).collect();
        let mut object = json!({"metadata": {"name": name, "ownerReferences": owners}});
        if resource == "persistentvolumeclaims" {
            object["spec"] = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        }
        api.post(&path(resource), &object).ok()
    };
    create(&fleet, "configmaps", "owner", &[]);
    create(&fleet, "persistentvolumeclaims", "managed", &[]);
    let direct = new.api();
    let owner = direct.get(&path("configmaps/owner")).ok();
    let owned = create(&direct, "secrets", "owned", &[&owner]);
    create(&direct, "persistentvolumeclaims", "data", &[&owned]);
    let loose = create(&direct, "configmaps", "loose", &[]);
    create(&direct, "secrets", "shared", &[&owner, &loose]);
    create(&direct, "configmaps", "kube-root-ca.crt", &[]);

    let extent = format!("-n {namespace}");
    narrow(&fleet, &path("configmaps/owner"));
    assert_eq!(
        taken(&commands, &extent),
        [
            "configmaps/owner: persistentvolumeclaims/data",
            "configmaps/owner: secrets/owned"
        ]
    );

    narrow(&fleet, &format!("/api/v1/namespaces/{namespace}"));
    let prefix = format!("namespaces/{namespace}: ");
    let all = taken(&commands, &extent);
    assert_eq!(
        Vec::from_iter(all.iter().filter_map(|it| it.strip_prefix(&prefix))),
        [
            "configmaps/loose",
            "persistentvolumeclaims/data",
            "persistentvolumeclaims/managed",
            "secrets/owned",
            "secrets/shared"
        ]
    );
    let declined = commands
        .stdin("n\n")
        .run(&format!("sync --prune --from v1-17 {extent}"));
    let line = format!("  also deletes persistentvolumeclaims {namespace}/data\n");
    assert!(declined.stdout.contains(&line), "{declined}");
    direct.get(&path("configmaps/owner")).ok();
}

#[test]
fn a_plan_lists_the_unmanaged_objects_of_a_crd() {
    let [old, new] = members([V1_17, V1_34]);
    let proxy = Proxy::start(&[old, new], &[]);
    let (fleet, group) = (proxy.fleet(), format!("{}.example.com", unique("cascade")));
    let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let path = format!("{crds}/flags.{group}");
    let _crds = [old, new].map(|member| member.api().delete_on_drop(&path));
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let crd = json!({
        "metadata": {"name": format!("flags.{group}"), "labels": {"test": group}},
        "spec": {"group": group, "scope": "Cluster", "names": {"kind": "Flag", "plural": "flags"}, "versions": [version]},
    });
    fleet.post(crds, &crd).ok();
    let flag =
        json!({"apiVersion": format!("{group}/v1"), "kind": "Flag", "metadata": {"name": "own"}});
    new.api()
        .post(&format!("/apis/{group}/v1/flags"), &flag)
        .ok();
    narrow(&fleet, &path);
    assert_eq!(
        taken(&commands(&proxy), &format!("-l test={group}")),
        [format!(
            "customresourcedefinitions/flags.{group}: flags/own"
        )]
    );
}
