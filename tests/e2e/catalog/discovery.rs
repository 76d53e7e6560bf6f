//! Discovery, against what the members themselves answer and as kubectl reads it.

use super::{AGGREGATED, is_lasting};
use crate::support::*;

fn find<'a>(list: &'a Value, key: &str, name: &Value) -> &'a Value {
    let mut all = list.as_array().unwrap().iter();
    all.find(|one| one[key] == *name)
        .unwrap_or_else(|| panic!("no {name} in {list}"))
}

fn versions(api: &Api, group: &str) -> Vec<String> {
    let group = api.get(&format!("/apis/{group}")).ok();
    assert_eq!(group["preferredVersion"], group["versions"][0]);
    let versions = group["versions"].as_array().unwrap().iter();
    versions
        .map(|one| text(&one["version"]).to_owned())
        .collect()
}

#[test]
fn one_member_lists_all_that_it_does_itself_and_what_can_be_translated() {
    let [old, new] = members([V1_17, V1_34]);
    let proxy = Proxy::start(&[old, new], &[]);
    let (direct, proxied) = (new.api(), proxy.cluster(new));
    assert_eq!(proxied.get("/version/").ok(), direct.get("/version").ok());
    assert_eq!(
        proxy.fleet().get("/version").ok(),
        direct.get("/version").ok()
    );
    assert_eq!(proxy.cluster(old).get("/version").ok()["minor"], "17");

    for root in ["/api", "/apis"] {
        let theirs = direct.request("GET", root).accept(AGGREGATED).send().ok();
        let reply = proxied.request("GET", root).accept(AGGREGATED).send();
        assert_eq!(reply.header("content-type"), Some(AGGREGATED));
        let ours = reply.ok();
        for group in theirs["items"].as_array().unwrap() {
            let name = group["metadata"].get("name").cloned().unwrap_or(json!(""));
            if !is_lasting(text(&name)) {
                continue;
            }
            let listed = find(&ours["items"], "metadata", &json!({"name": name}));
            let version = &group["versions"][0];
            assert_eq!(
                listed["versions"][0]["version"], version["version"],
                "{name}"
            );
            for resource in version["resources"].as_array().unwrap() {
                let ours = find(
                    &listed["versions"][0]["resources"],
                    "resource",
                    &resource["resource"],
                );
                for key in [
                    "scope",
                    "singularResource",
                    "verbs",
                    "shortNames",
                    "categories",
                ] {
                    assert_eq!(ours[key], resource[key], "{key} of {resource}");
                }
            }
        }
    }
    for (member, path) in [
        (new, "/api/v1"),
        (new, "/apis/apps/v1"),
        (old, "/apis/batch/v1beta1"),
    ] {
        let ours = proxy.cluster(member).get(path).ok();
        for mut resource in member.api().get(path).ok()["resources"]
            .as_array()
            .unwrap()
            .clone()
        {
            let ours = find(&ours["resources"], "name", &resource["name"]);
            if member.release() == V1_17 {
                resource["singularName"] = ours["singularName"].clone();
            }
            assert_eq!(*ours, resource);
        }
    }

    for api in [proxy.fleet(), proxy.cluster(old), proxy.cluster(new)] {
        assert_eq!(versions(&api, "apps"), ["v1", "v1beta2", "v1beta1"]);
        assert_eq!(
            versions(&api, "autoscaling"),
            ["v2", "v1", "v2beta2", "v2beta1"]
        );
        assert_eq!(versions(&api, "networking.k8s.io")[0], "v1");
        let beta = api.get("/apis/extensions/v1beta1").ok();
        let scale = find(&beta["resources"], "name", &json!("deployments/scale"));
        assert_eq!(
            (&scale["kind"], &scale["group"]),
            (&json!("Scale"), &Value::Null)
        );
        api.get("/apis/apps/v9").fails(404);
        api.get("/apis/nothing.example.com").fails(404);
    }

    let stored_as = |api: Api, path: &str, name: &str| {
        let list = api.get(path).ok();
        text(&find(&list["resources"], "name", &json!(name))["storageVersionHash"]).to_owned()
    };
    let pods = |api| stored_as(api, "/api/v1", "pods");
    assert_eq!(pods(proxy.fleet()), pods(new.api()));
    let cron_jobs = |api| stored_as(api, "/apis/batch/v1", "cronjobs");
    let [of_old, of_new, of_both] =
        [proxy.cluster(old), proxy.cluster(new), proxy.fleet()].map(cron_jobs);
    assert_eq!(
        of_old,
        stored_as(old.api(), "/apis/batch/v1beta1", "cronjobs")
    );
    assert!(of_both != of_old && of_both != of_new && of_both.len() == of_new.len());

    let beta = AGGREGATED.replace("v=v2", "v=v2beta1");
    let first = proxied.request("GET", "/api").accept(&beta).send();
    assert_eq!(first.ok()["apiVersion"], "apidiscovery.k8s.io/v2beta1");
    let again = |accept| {
        let request = proxied.request("GET", "/api").accept(accept);
        request
            .header("if-none-match", first.header("etag").unwrap())
            .send()
    };
    assert_eq!((again(&beta).code, again(&beta).body.len()), (304, 0));
    assert_eq!(again("application/json").ok()["versions"], json!(["v1"]));

    let message = proxied
        .get("/apis/policy/v1beta1/podsecuritypolicies")
        .fails(404);
    for part in [
        "v1-34",
        "1.25 removed PodSecurityPolicy",
        "Pod Security",
        "advertise",
    ] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn kubectl_prefers_modern_groups_and_shows_nothing_twice() {
    let [oldest, new] = members([V1_15, V1_34]);
    let proxy = Proxy::start(&[oldest, new], &[]);
    let ns = proxy.fleet().namespace("preferred");
    let kubectl = proxy.kubectl(V1_34).namespace(&ns);
    kubectl.ok("create deployment web --image=web --replicas=0");
    kubectl.ok("create ingress web --rule=/=web:80");
    for api in [proxy.fleet(), proxy.cluster(oldest)] {
        for (release, ingress) in [(V1_17, "v1beta1"), (V1_34, "v1")] {
            let kubectl = api.kubectl(release).namespace(&ns);
            let got = kubectl.run("get deploy,ing -o jsonpath={.items[*].apiVersion}");
            assert_eq!(
                (got.ok(), got.stderr.as_str()),
                (format!("apps/v1 networking.k8s.io/{ingress}"), "")
            );
            let all = kubectl.ok("get all -o name");
            let deployments: Vec<_> = all
                .lines()
                .filter(|line| line.starts_with("deployment"))
                .collect();
            assert_eq!(deployments, ["deployment.apps/web"]);
            let events = kubectl.run("get events -v=6").stderr;
            assert!(
                events.contains(&format!("/api/v1/namespaces/{ns}/events")),
                "{events}"
            );
        }
    }
}

#[test]
fn an_old_kubectl_is_led_to_the_versions_of_its_release() {
    let [old, new] = members([V1_17, V1_34]);
    let proxy = Proxy::start(&[old, new], &[]);
    for api in [proxy.cluster(old), proxy.cluster(new), proxy.fleet()] {
        let kubectl = api.kubectl(V1_17).namespace(&api.namespace("old-kubectl"));
        kubectl.ok("create cronjob nightly --image=web '--schedule=0 0 1 1 *'");
        kubectl.ok("create job once --from=cronjob/nightly");
        kubectl.ok("create deployment web --image=web");
        kubectl.ok("autoscale deployment web --max=2 --cpu-percent=50");
        kubectl.ok(r#"patch hpa web -p '{"spec":{"targetCPUUtilizationPercentage":70}}'"#);
        let autoscaler = kubectl.json("get hpa web");
        assert_eq!(autoscaler["spec"]["targetCPUUtilizationPercentage"], 70);
    }
    let fleet = proxy.fleet();
    let groups = |agent: &str| {
        let list = fleet
            .request("GET", "/apis")
            .header("user-agent", agent)
            .send()
            .ok();
        let groups = list["groups"].as_array().unwrap().iter();
        Vec::from_iter(
            groups
                .filter(|group| is_lasting(text(&group["name"])))
                .cloned(),
        )
    };
    assert_eq!(
        groups("kubectl/v1.34.3 (linux/amd64) kubernetes/df11db1"),
        groups("curl/8.0")
    );
    let of_1_20 = groups("kubectl/v1.20.3 (linux/amd64) kubernetes/01849e7").into();
    for (group, want) in [
        ("policy", "v1beta1"),
        ("networking.k8s.io", "v1"),
        ("storage.k8s.io", "v1"),
    ] {
        let preferred = &find(&of_1_20, "name", &json!(group))["preferredVersion"];
        assert_eq!(preferred["version"], want, "{group}");
    }
}

#[test]
fn a_client_that_lists_everything_meets_an_added_group_nowhere() {
    let [old, new] = members([V1_17, V1_34]);
    let proxy = Proxy::start(&[old, new], &[]);
    let scopes = [
        (proxy.cluster(new), false),
        (proxy.fleet(), false),
        (proxy.cluster(old), true),
    ];
    for (api, has_extensions_itself) in scopes {
        let is_listed = |api_version: &str, name: &str| {
            let list = api.get(&format!("/apis/{api_version}")).ok();
            let verbs = find(&list["resources"], "name", &json!(name))["verbs"].to_string();
            assert!(verbs.contains("patch") && verbs.contains("list") == verbs.contains("watch"));
            verbs.contains("list")
        };
        assert_eq!(
            is_listed("extensions/v1beta1", "ingresses"),
            has_extensions_itself
        );
        assert!(!is_listed("extensions/v1beta1", "deployments"));
        assert!(is_listed("networking.k8s.io/v1", "ingresses"));
        assert!(is_listed("events.k8s.io/v1", "events"));

        let kubectl = api.kubectl(V1_34).namespace(&api.namespace("added-group"));
        let listable = kubectl.ok("api-resources --verbs=list -o name --api-group=extensions");
        assert_eq!(listable.contains("ingresses"), has_extensions_itself);
        kubectl.ok("create ingress web --rule=/=web:80");
        assert_eq!(
            kubectl.ok("get ingresses.extensions -o name").trim(),
            "ingress.extensions/web"
        );
    }
}

#[test]
fn a_scope_can_advertise_only_the_newest_and_report_another_release() {
    let [old, new] = members([V1_17, V1_34]);
    let proxy = Proxy::with_config(&[old, new], CONFIG, &[]);
    let fleet = proxy.fleet();
    assert_eq!(versions(&fleet, "policy"), ["v1"]);
    assert_eq!(versions(&fleet, "autoscaling"), ["v2", "v1"]);
    fleet.get("/apis/extensions/v1beta1").fails(404);
    fleet.get("/openapi/v3/apis/policy/v1beta1").fails(404);
    fleet
        .get("/apis/extensions/v1beta1/namespaces/kube-public/ingresses")
        .items();
    let version = fleet.get("/version").ok();
    assert_eq!(
        (text(&version["minor"]), text(&version["gitVersion"])),
        ("28", "v1.28.0")
    );
}

const CONFIG: &str = "
apiVersion: kubemeld.io/v1
kind: Config
advertise: newest
serverVersion: v1.28.0
";
