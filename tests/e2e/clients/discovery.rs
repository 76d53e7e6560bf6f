//! Argo CD lists and watches whatever discovery advertises, and gives up on a cluster if one fails.

use crate::support::*;

#[test]
fn every_advertised_resource_can_be_listed_and_watched() {
    let proxy = Proxy::start(&members([V1_17, V1_25, V1_34]), &[]);
    let fleet = proxy.fleet();
    let collections = watchable(&fleet);
    for expected in [
        "/api/v1/pods",
        "/apis/networking.k8s.io/v1beta1/ingresses",
        "/apis/policy/v1beta1/podsecuritypolicies",
    ] {
        assert!(
            collections.iter().any(|path| path == expected),
            "{collections:?}"
        );
    }
    let failures = lab::in_parallel(collections.chunks(12), |paths| {
        // Opened together, so that their one second passes together.
        let watches: Vec<_> = paths
            .iter()
            .map(|path| (path, list_and_watch(&fleet, path)))
            .collect();
        let failure = |(path, watch): (_, Result<Watch, Reply>)| match watch {
            Ok(mut watch) => watch
                .find(|event| event["type"] == "ERROR")
                .map(|error| format!("{path}: {error}")),
            Err(reply) => Some(format!("{reply:?}")),
        };
        watches.into_iter().filter_map(failure).collect::<Vec<_>>()
    });
    assert_eq!(failures.concat(), [""; 0]);
}

fn list_and_watch(fleet: &Api, path: &str) -> Result<Watch, Reply> {
    let list = fleet.get(&format!("{path}?limit=5"));
    if list.code != 200 {
        return Err(list);
    }
    let version = text(&list.json()["metadata"]["resourceVersion"]).to_owned();
    Ok(fleet.watch(&format!(
        "{path}?resourceVersion={version}&timeoutSeconds=1"
    )))
}

/// The built-in ones, in every version. Other tests' custom resources come and go.
fn watchable(fleet: &Api) -> Vec<String> {
    let groups = fleet.get("/apis").ok();
    let built_in = |group: &&Value| {
        !text(&group["name"]).contains('.') || text(&group["name"]).ends_with(".k8s.io")
    };
    let versions = (groups["groups"].as_array().unwrap().iter().filter(built_in))
        .flat_map(|group| group["versions"].as_array().unwrap())
        .map(|version| format!("/apis/{}", text(&version["groupVersion"])));
    let mut collections = Vec::new();
    for version in versions.chain(["/api/v1".to_owned()]) {
        for resource in fleet.get(&version).ok()["resources"].as_array().unwrap() {
            if resource["verbs"]
                .as_array()
                .unwrap()
                .contains(&json!("watch"))
            {
                collections.push(format!("{version}/{}", text(&resource["name"])));
            }
        }
    }
    collections
}
