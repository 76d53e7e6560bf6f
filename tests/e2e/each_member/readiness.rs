//! Which member an object waits for, and why.

use super::*;

const WARNING: &str = r#"Deployment "web" is not ready on member "west": pod web-"#;
const CAUSE: &str = "@west: ImagePullBackOff: no such image";

/// Has the pods on west, which must be held, report that their image cannot be pulled.
fn break_pulls(shop: &Shop, count: usize) {
    let west = shop.west.api();
    let pods = eventually_some("west's pods to start", || {
        let started = west.get(&shop.path("pods?fieldSelector=status.phase=Running"));
        Some(started.names()).filter(|names| names.len() == count)
    });
    let waiting = json!({"reason": "ImagePullBackOff", "message": "no such image"});
    let container =
        json!({"name": "web", "image": "web:1", "ready": false, "state": {"waiting": waiting}});
    let patch = json!({"status": {"containerStatuses": [container]}});
    for pod in pods {
        west.patch(&shop.path(&format!("pods/{pod}/status")), MERGE, &patch)
            .ok();
    }
}

#[test]
fn a_wide_table_a_stuck_wait_and_status_name_the_member_and_the_reason() {
    let shop = Shop::open();
    let (kubectl, command) = (shop.kubectl(V1_34), shop.kubemeld());
    shop.kubelets[1].hold();
    kubectl.ok("create deployment web --image=web:1 --replicas=2");
    let mut waits = [
        "rollout status deploy/web",
        "wait deploy/web --for=condition=Available --timeout=5m",
    ]
    .map(|line| kubectl.spawn(line));
    break_pulls(&shop, 2);
    kubectl.ok("rollout status deploy/web@east");

    for (client, name) in [(V1_17, ""), (V1_34, ""), (V1_34, "web")] {
        let wide = shop
            .kubectl(client)
            .ok(&format!("get deploy {name} -o wide"));
        assert!(wide.contains("east 2/2, west 0/2"), "{wide}");
    }
    assert!(!kubectl.ok("get deploy").contains("READINESS"));
    let mut watch = kubectl.spawn("get deploy -o wide --watch");
    for wait in &mut waits {
        assert!(wait.wait_for(CAUSE).contains(WARNING));
    }

    // Pods' names and ages differ from run to run.
    let steady = |lines: &[String]| -> Vec<String> {
        let varies = |word: &&str| {
            word.starts_with("web-")
                || word.starts_with(char::is_numeric) && word.ends_with(['s', 'm'])
        };
        let words = |line: &String| {
            line.split(' ')
                .filter(|it| !varies(it))
                .collect::<Vec<_>>()
                .join(" ")
        };
        lines.iter().map(words).collect()
    };
    for (line, want) in transcript_with("$ kubemeld status deploy/web") {
        let printed = match line.split_once(' ').unwrap() {
            ("kubectl", "rollout status deploy/web") => waits[0].output(),
            ("kubectl", line) => kubectl.ok(line),
            (_, line) => {
                let output = command.run(&line.replace("shop", &shop.namespace));
                assert_eq!(output.code, Some(3), "{output}");
                output.stdout
            }
        };
        let printed = steady(&compact(&printed));
        for shown in steady(&want) {
            assert!(printed.contains(&shown), "{line}: {shown} in {printed:#?}");
        }
    }

    shop.kubelets[1].release();
    for wait in &mut waits {
        wait.finish().ok();
    }
    watch.wait_for("east 2/2, west 2/2");
    let status = format!("status deployments.apps/web -n {}", shop.namespace);
    assert_eq!(command.json(&status)["copies"][1]["state"], "Ready");

    kubectl.ok("delete deploy/web@west");
    assert!(
        kubectl
            .ok("get deploy -o wide")
            .contains("east 2/2, west missing")
    );
    let output = command.run(&status);
    assert_eq!(output.code, Some(3), "{output}");
    assert!(
        compact(&output.stdout)[2].starts_with("west Missing"),
        "{output}"
    );
    for (line, problem) in [
        (
            "status deploy/none",
            r#"no Deployment "none" in the namespace "default""#,
        ),
        ("status deploymnts/web", r#"did you mean "deployments"?"#),
        ("status web", "expected KIND/NAME"),
    ] {
        let refusal = command.fails(line);
        assert!(refusal.contains(problem), "{refusal}");
    }
}

#[test]
fn a_stuck_wait_of_helm_is_told_the_member_once() {
    lab::in_parallel([3, 4], |major| {
        let shop = Shop::open();
        let helm = shop.proxy.fleet().helm(major).namespace(&shop.namespace);
        let manifest = "create deployment web --image=web:1 --dry-run=client -o yaml";
        helm.write("web/templates/web.yaml", shop.kubectl(V1_34).ok(manifest));
        helm.write(
            "web/Chart.yaml",
            "apiVersion: v2\nname: web\nversion: 1.0.0\n",
        );
        shop.kubelets[1].hold();
        let mut install = helm.spawn("install web ./web --wait");
        break_pulls(&shop, 1);
        install.wait_for(CAUSE);
        shop.kubelets[1].release();
        let output = install.finish();
        output.ok();
        assert_eq!(output.stderr.matches(CAUSE).count(), 1, "{output}");
    });
}
