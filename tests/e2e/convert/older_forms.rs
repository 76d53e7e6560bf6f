//! Fields that an old release knows only as annotations, in files and through the proxy.

use crate::support::*;

const MANIFESTS: &str = "\
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
spec:
  ingressClassName: internal
  defaultBackend:
    service: {name: web, port: {number: 80}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 0
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: web
          image: web
          securityContext:
            appArmorProfile: {type: Localhost, localhostProfile: web}
";

const CLASS: &str = "kubernetes.io/ingress.class";

fn assert_has_older_forms(kubectl: &Cli) {
    let ingress = kubectl.json("get ingress shop");
    assert_eq!(ingress["metadata"]["annotations"][CLASS], "internal");
    let deployment = kubectl.json("get deployment web");
    let annotations = &deployment["spec"]["template"]["metadata"]["annotations"];
    for (key, want) in [
        (
            "seccomp.security.alpha.kubernetes.io/pod",
            "runtime/default",
        ),
        (
            "container.apparmor.security.beta.kubernetes.io/web",
            "localhost/web",
        ),
    ] {
        assert_eq!(annotations[key], want, "{annotations}");
    }
}

#[test]
fn a_file_for_an_old_release_gets_the_annotations() {
    let output = kubemeld().stdin(MANIFESTS).run("convert -f - --for 1.17");
    assert!(output.stderr.contains(CLASS), "{output:?}");
    assert!(!output.stderr.contains("is lost"), "{output:?}");
    let old = member(V1_17).api();
    let kubectl = old.kubectl(V1_17).namespace(&old.namespace("older-file"));
    kubectl.stdin(output.ok()).ok("apply -f -");
    assert_has_older_forms(&kubectl);
    assert_eq!(
        kubemeld().stdin(output.ok()).ok("convert -f - --for 1.17"),
        output.ok()
    );
    assert_eq!(
        kubemeld().stdin(MANIFESTS).ok("convert -f - --for 1.34"),
        MANIFESTS
    );
}

#[test]
fn an_old_member_acts_on_the_fields_and_the_client_reads_what_it_wrote() {
    let [old, new] = members([V1_17, V1_34]);
    let proxy = Proxy::start(&[old, new], &[]);
    for apply in ["apply -f -", "apply --server-side -f -"] {
        let namespace = proxy.fleet().namespace("older-forms");
        let kubectl = proxy.kubectl(V1_34).namespace(&namespace);
        let [on_old, on_new] = [old, new].map(|it| it.api().kubectl(V1_34).namespace(&namespace));
        let class = |kubectl: &Cli| {
            let ingress = kubectl.json("get ingress shop");
            let annotation = ingress["metadata"]["annotations"][CLASS].clone();
            json!([ingress["spec"]["ingressClassName"], annotation])
        };
        kubectl.stdin(MANIFESTS).ok(apply);
        assert_has_older_forms(&on_old);
        assert_eq!(
            [class(&kubectl), class(&on_new)],
            [0; 2].map(|_| json!(["internal", null]))
        );
        let template =
            |kubectl: &Cli| kubectl.json("get deployment web")["spec"]["template"].take();
        let (shown, native) = (template(&kubectl), template(&on_new));
        assert_eq!(shown["metadata"].get("annotations"), None, "{shown}");
        assert_eq!(shown["spec"], native["spec"]);

        kubectl
            .stdin(MANIFESTS.replace("internal", "public"))
            .ok(apply);
        assert_eq!(class(&on_old), json!([null, "public"]));
        assert_eq!(class(&kubectl), json!(["public", null]));
        kubectl
            .stdin(MANIFESTS.replace("  ingressClassName: internal\n", ""))
            .ok(apply);
        assert_eq!(
            [class(&kubectl), class(&on_old)],
            [0; 2].map(|_| json!([null, null]))
        );
    }
}
