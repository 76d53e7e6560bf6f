//! kubectl's commands that go from `KIND/NAME@MEMBER` on to other objects stay on that member.

use super::*;

#[test]
fn logs_exec_and_port_forward_of_a_workloads_copy_reach_its_member() {
    let shop = Shop::open();
    let kubectl = shop.kubectl(V1_34);
    kubectl.ok("create deployment web --image=web:1");
    kubectl.ok("expose deployment web --port=80");
    kubectl.ok("rollout status deployment/web");

    let cases = [V1_17, V1_34].map(|client| [(client, "east"), (client, "west")]);
    lab::in_parallel(cases.concat(), |(client, member)| {
        let (kubectl, greeting) = (shop.kubectl(client), format!(" on {member}\n"));
        for line in [
            format!("logs deploy/web@{member}"),
            format!("logs service/web@{member}"),
            format!("exec deploy/web@{member} -- hostname"),
        ] {
            let printed = kubectl.ok(&line);
            assert!(printed.ends_with(&greeting), "{line}: {printed}");
        }
        // The stand-in for a kubelet only echoes, so the member shows in the URL that kubectl logs.
        let mut forward = kubectl.spawn(&format!(
            "port-forward -v6 --address 127.0.0.1 deploy/web@{member} :80"
        ));
        let logged = forward.wait_for("Forwarding from");
        assert!(
            logged.contains(&format!("@{member}/portforward")),
            "{logged}"
        );
    });

    // The pin is shown to no command that prints the object, and no member stores it.
    assert!(
        !kubectl
            .ok("get deploy/web@west -o yaml")
            .contains("kubemeld.io/member")
    );
    let old = shop.kubectl(V1_17);
    for kind in ["deploy", "service"] {
        let mut read = old.json(&format!("get {kind}/web@west"));
        assert!(
            read["spec"]["selector"]
                .to_string()
                .contains("kubemeld.io/member")
        );
        read["metadata"]["labels"]["edited"] = "yes".into();
        old.stdin(read).ok("replace --validate=false -f -");
    }
    let service = shop.west.api().get(&shop.path("services/web")).ok();
    assert_eq!(service["spec"]["selector"], json!({"app": "web"}));
    assert_eq!(
        shop.web_on(&shop.west)["metadata"]["labels"]["edited"],
        "yes"
    );
}

#[test]
fn rollout_history_and_undo_of_a_copy_use_its_members_revisions() {
    let shop = Shop::open();
    let kubectl = shop.kubectl(V1_34);
    let labels = json!({"app": "db"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web:1"}]}});
    let spec =
        json!({"serviceName": "db", "selector": {"matchLabels": labels}, "template": template});
    let set = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "web"}, "spec": spec});
    kubectl.stdin(set).ok("create -f -");
    kubectl.ok("create deployment web --image=web:1");
    lab::in_parallel(["deployment", "statefulset"], |kind| {
        kubectl.ok(&format!("rollout status {kind}/web"));
        kubectl.ok(&format!("set image {kind}/web@west web=web:west"));
        kubectl.ok(&format!("rollout status {kind}/web@west"));
        for client in [V1_17, V1_34] {
            let revisions = |name: &str| -> Vec<u8> {
                let history = shop
                    .kubectl(client)
                    .ok(&format!("rollout history {kind}/{name}"));
                let first_words = history.lines().filter_map(|line| line.split(' ').next());
                first_words.filter_map(|word| word.parse().ok()).collect()
            };
            assert_eq!(revisions("web@west"), [1, 2], "{kind} {client}");
            assert_eq!(revisions("web@east"), [1], "{kind} {client}");
            assert_eq!(revisions("web"), [1], "{kind} {client}");
        }
        kubectl.ok(&format!("rollout undo {kind}/web@west"));
        let undone = kubectl.json(&format!("get {kind}/web@west"));
        assert_eq!(
            undone["spec"]["template"]["spec"]["containers"][0]["image"],
            "web:1"
        );
    });
    assert_eq!(shop.web_on(&shop.east)["metadata"]["generation"], 1);
}

#[test]
fn a_debug_copy_of_a_pod_is_made_on_its_member() {
    let shop = Shop::open();
    let kubectl = shop.kubectl(V1_34);
    kubectl.ok("create deployment web --image=web:1");
    kubectl.ok("rollout status deployment/web");
    let pod = kubectl.ok("get pods -o name -l kubemeld.io/member=west");
    let cases = [
        (V1_21, "old", ""),
        (V1_34, "plain", ""),
        (V1_34, "general", "--profile=general"),
        (V1_34, "beside", "--profile=general --same-node"),
    ];
    for (client, name, flags) in cases {
        let line = format!("debug {pod} --copy-to={name} --image=tools {flags}");
        shop.kubectl(client).ok(&line);
        let path = shop.path(&format!("pods/{name}"));
        assert_eq!(
            shop.west.api().get(&path).ok()["spec"]["nodeSelector"],
            Value::Null
        );
        shop.east.api().get(&path).fails(404);
    }
    let attached = format!("debug {pod} --copy-to=typing --image=tools --profile=general -i -q");
    assert!(kubectl.stdin("typed").ok(&attached).ends_with("typed"));
}
