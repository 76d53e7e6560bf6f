//! One CRD for the whole fleet, usable as soon as its write returns.

use super::{CRDS, Group};
use crate::support::*;

const CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: herds.GROUP}
spec:
  group: GROUP
  scope: Namespaced
  names: {kind: Herd, plural: herds, shortNames: [SHORT], categories: [SHORT-all]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}
      additionalPrinterColumns:
        - {name: Breed, type: string, jsonPath: .spec.breed}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                breed: {type: string, description: What the animals are.}
                size: {type: integer}
                notes: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              properties:
                size: {type: integer}
";

const HERD: &str = "
apiVersion: GROUP/v1
kind: Herd
metadata: {name: north}
spec: {breed: angus, size: 2, notes: {any: [thing]}}
";

#[test]
fn a_crd_and_its_objects_can_be_applied_with_no_wait() {
    let all = members([V1_15, V1_17, V1_34]);
    let mut group = Group::new("farm");
    let crd = group.claim("herds", &all);
    let short = unique("h");
    let fill = |text: &str| text.replace("GROUP", &group.name).replace("SHORT", &short);
    let proxy = Proxy::start(&all, &[]);
    let fleet = proxy.fleet();
    let ns = fleet.namespace("farm");
    let kubectl = proxy.kubectl(V1_34).namespace(&ns);

    kubectl.stdin(fill(CRD)).ok("apply -f -");
    let north = group.path("v1", &ns, "herds/north");
    for member in all {
        assert_eq!(
            member
                .api()
                .get(&group.path("v1", &ns, "herds"))
                .items()
                .len(),
            0
        );
    }
    kubectl.stdin(fill(HERD)).ok("apply -f -");
    assert!(
        kubectl
            .stdin(fill(&format!("{CRD}---{HERD}")))
            .ok("apply -f -")
            .lines()
            .all(|line| line.ends_with("unchanged"))
    );

    kubectl.ok(&format!("scale herds.{} north --replicas 5", group.name));
    fleet
        .patch(
            &format!("{north}/status"),
            MERGE,
            &json!({"status": {"size": 4}}),
        )
        .ok();
    for member in all {
        let held = member.api().get(&north).ok();
        assert_eq!(
            held["spec"],
            json!({"breed": "angus", "size": 5, "notes": {"any": ["thing"]}})
        );
        assert_eq!(held["status"]["size"], 4);
    }
    let listed = format!("/apis/{}/v1", group.name);
    let theirs = all[2].api().get(&listed).ok();
    assert_eq!(fleet.get(&listed).ok(), theirs);

    for release in [V1_17, V1_34] {
        let kubectl = fleet.kubectl(release).namespace(&ns);
        for name in [short.clone(), format!("{short}-all")] {
            let table = kubectl.ok(&format!("get {name}"));
            assert!(
                ["BREED", "angus", "CLUSTERS"]
                    .iter()
                    .all(|word| table.contains(word)),
                "{table}"
            );
        }
        assert!(
            kubectl
                .ok(&format!("explain {short}.spec.breed"))
                .contains("What the animals are.")
        );
        let misspelt = kubectl
            .stdin(fill(HERD).replace("breed", "bread"))
            .fails("apply -f -");
        assert!(
            misspelt.contains("unknown field") && misspelt.contains("bread"),
            "{misspelt}"
        );
    }

    // A new field is known to the very next request as well.
    kubectl
        .stdin(fill(CRD).replace(
            "breed: {",
            "brand: {type: string}\n                breed: {",
        ))
        .ok("apply -f -");
    kubectl
        .stdin(fill(HERD).replace("breed", "brand: lazy-k, breed"))
        .ok("apply -f -");

    kubectl.ok(&format!("delete crd {crd}"));
    eventually_eq(|| fleet.get(&listed).code, 404);
    assert!(!fleet.get("/openapi/v3").text().contains(&group.name));
    fleet.get(&north).fails(404);
}

#[test]
fn a_beta_crd_without_a_schema_keeps_free_form_objects_on_a_new_member() {
    let new = member(V1_34);
    let mut group = Group::new("beta");
    let name = group.claim("gadgets", &[new]);
    let rival = group.claim("gizmos", &[new]);
    let proxy = Proxy::start(&[new], &[]);
    let api = proxy.cluster(new);
    let ns = api.namespace("beta");
    let beta_crds = CRDS.replace("/v1/", "/v1beta1/");
    let mut crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1beta1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name},
        "spec": {"group": group.name, "version": "v1", "names": {"kind": "Gadget", "plural": "gadgets"}},
    });
    api.post(&format!("{beta_crds}?dryRun=All"), &crd).ok();
    api.get(&format!("/apis/{}/v1", group.name)).fails(404);
    api.post(&beta_crds, &crd).ok();
    api.get(&format!("/apis/{}/v1", group.name)).ok();
    api.kubectl(V1_17)
        .namespace(&ns)
        .stdin(group.gadget("v1", "a"))
        .ok("apply -f -");
    assert_eq!(
        new.api().get(&group.path("v1", &ns, "gadgets/a")).ok()["size"],
        1
    );

    // The member accepts a second CRD of that kind, and never serves it.
    crd["metadata"]["name"] = rival.into();
    crd["spec"]["names"]["plural"] = "gizmos".into();
    let warnings = api.post(&beta_crds, &crd).warnings();
    assert!(
        warnings
            .iter()
            .any(|one| one.contains("does not serve it") && one.contains("already in use")),
        "{warnings:?}"
    );
}

#[test]
fn a_crd_made_on_one_member_appears_and_is_served_from_there() {
    let [old, new] = members([V1_17, V1_34]);
    let mut group = Group::new("direct");
    let name = group.claim("gadgets", &[old, new]);
    // Without any role, a user may read discovery and may not list CRDs.
    let blind = [old, new].map(|member| member.user("carol").unwrap());
    let (proxy, blind_proxy) = (Proxy::start(&[old, new], &[]), Proxy::start(&blind, &[]));
    let fleet = proxy.fleet();
    let ns = fleet.namespace("direct");
    let listed = format!("/apis/{}/v1", group.name);

    old.api().post(CRDS, &group.gadgets(&["v1"])).ok();
    eventually_eq(|| fleet.get(&listed).code, 200);
    eventually_eq(|| old.api().get(&listed).code, 200);
    let made = fleet.post(&group.path("v1", &ns, "gadgets"), &group.gadget("v1", "a"));
    assert_eq!(
        made.ok()["metadata"]["annotations"]["kubemeld.io/clusters"],
        old.name()
    );
    assert!(
        made.warnings().iter().any(|one| one.contains(new.name())),
        "{made:?}"
    );
    assert_eq!(fleet.get(&group.path("v1", &ns, "gadgets")).names(), ["a"]);
    proxy.cluster(new).get(&listed).fails(404);

    let mut described = group.gadgets(&["v2"]);
    described["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = json!({"type": "object", "properties": {"size": {"type": "integer", "description": "In cubits."}}});
    new.api().post(CRDS, &described).ok();
    let blind = blind_proxy.fleet();
    eventually_eq(|| blind.get(&listed).code, 200);
    eventually("its schema is published", || {
        blind
            .get(&format!("/openapi/v3/apis/{}/v2", group.name))
            .text()
            .contains("In cubits.")
    });
    let refusal = blind_proxy
        .cluster(old)
        .get(&group.path("v2", &ns, "gadgets"))
        .fails(404);
    assert!(
        refusal.contains("may not list customresourcedefinitions"),
        "{refusal}"
    );

    old.api().delete(&format!("{CRDS}/{name}")).ok();
    eventually_eq(
        || [&fleet, &blind].map(|api| api.get(&listed).code),
        [404, 404],
    );
}
