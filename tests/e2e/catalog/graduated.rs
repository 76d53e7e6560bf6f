//! Kinds that reached v1 after the newest release of the lab.

use crate::support::*;

#[test]
fn a_member_with_only_the_beta_serves_a_kind_that_graduated_later() {
    let spec = lab::Spec::new(V1_34)
        .with_flag("--runtime-config=admissionregistration.k8s.io/v1beta1=true")
        .with_flag("--feature-gates=MutatingAdmissionPolicy=true");
    let member = spec.start().unwrap();
    let proxy = Proxy::start(&[&member], &[]);
    let mut policy = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingAdmissionPolicy",
        "metadata": {"name": "pause"},
        "spec": {
            "matchConstraints": {"resourceRules": [{
                "apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["deployments"],
            }]},
            "reinvocationPolicy": "Never",
            "mutations": [{
                "patchType": "ApplyConfiguration",
                "applyConfiguration": {"expression": "Object{spec: Object.spec{paused: true}}"},
            }],
        },
    });
    let kubectl = proxy.kubectl(V1_34);
    kubectl.stdin(&policy).ok("apply -f -");
    policy["spec"]["reinvocationPolicy"] = "IfNeeded".into();
    kubectl.stdin(&policy).ok("apply -f -");

    let path = |version| {
        format!("/apis/admissionregistration.k8s.io/{version}/mutatingadmissionpolicies/pause")
    };
    let (held, shown) = (
        member.api().get(&path("v1beta1")).ok(),
        proxy.fleet().get(&path("v1")).ok(),
    );
    assert_eq!(held["spec"]["reinvocationPolicy"], "IfNeeded");
    assert_eq!(
        (&shown["apiVersion"], &shown["spec"]),
        (&policy["apiVersion"], &held["spec"])
    );
}
