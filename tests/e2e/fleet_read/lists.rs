//! Lists: order, pages, selectors and forms.

use std::io::Read;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::*;

#[test]
fn pages_show_one_moment_on_any_replica_and_a_watch_goes_on_from_it() {
    for releases in [[V1_15, V1_21], [V1_17, V1_34]] {
        let real = members(releases);
        let pair = Pair::reached(real, real.map(Member::admin), &[]);
        let replica = Pair::proxy(real.map(Member::admin), &[]);
        for name in ["a", "c", "d", "e", "g"] {
            pair.set(&pair.old, name, "1");
        }
        for name in ["b", "c", "f", "g"] {
            pair.set(&pair.new, name, "2");
        }
        let whole = pair.fleet.get(&pair.maps("resourceVersion=0")).items();
        let want = [
            "a=1 on old",
            "b=2 on new",
            "c=1 on old,new",
            "d=1 on old",
            "e=1 on old",
            "f=2 on new",
            "g=1 on old,new",
        ];
        assert_eq!(whole.iter().map(describe).collect::<Vec<_>>(), want);
        assert_eq!(pair.fleet.get(&pair.path("configmaps/c")).ok(), whole[2]);

        let mut page = pair.fleet.get(&pair.maps("limit=2")).ok();
        let cursor = version(&page);
        pair.set(&pair.new, "e", "late");
        pair.unset(&pair.new, "f");
        let mut paged = Vec::new();
        for at in [replica.fleet(), pair.fleet.clone()].iter().cycle() {
            assert_eq!(version(&page), cursor);
            paged.push(page["items"].as_array().unwrap().clone());
            let Some(token) = page["metadata"]["continue"].as_str() else {
                break;
            };
            page = at
                .get(&pair.maps(&format!("limit=2&continue={token}")))
                .ok();
        }
        assert_eq!(paged, whole.chunks(2).collect::<Vec<_>>());
        let exact = format!("resourceVersion={cursor}&resourceVersionMatch=Exact");
        assert_eq!(pair.fleet.get(&pair.maps(&exact)).items(), whole);

        let mut watch = pair.watch_from(&replica.fleet(), &cursor);
        assert_eq!(change(&mut watch), "MODIFIED e=1 on old,new");
        assert_eq!(change(&mut watch), "DELETED f=2 on new");

        // A current informer lists again with the last object's version.
        let again = format!("limit=500&resourceVersion={}", version(&whole[0]));
        assert_eq!(
            pair.fleet.get(&pair.maps(&again)).names(),
            ["a", "b", "c", "d", "e", "g"]
        );
    }
}

#[test]
fn the_order_is_that_of_the_keys_which_the_client_sees() {
    let pair = Pair::start();
    let (short, long) = (&pair.namespace, format!("{}-x", pair.namespace));
    let pod = |name: &str| {
        let spec = json!({"containers": [{"name": "main", "image": "main"}]});
        json!({"metadata": {"name": name, "labels": {short: ""}}, "spec": spec})
    };
    for member in [&pair.old, &pair.new] {
        member
            .post("/api/v1/namespaces", &json!({"metadata": {"name": long}}))
            .ok();
        for (namespace, name) in [(short, "web-1"), (short, "web-10"), (&long, "z")] {
            member
                .post(&format!("/api/v1/namespaces/{namespace}/pods"), &pod(name))
                .ok();
        }
    }
    let want = [
        "z@new",
        "z@old",
        "web-10@new",
        "web-10@old",
        "web-1@new",
        "web-1@old",
    ];
    let all = format!("/api/v1/pods?labelSelector={short}");
    assert_eq!(pair.fleet.get(&all).names(), want);
    let kubectl = pair.proxy.kubectl(V1_17);
    let one_by_one = kubectl.ok(&format!("get pods -A -l {short} --chunk-size=1 -o name"));
    assert_eq!(
        one_by_one,
        want.map(|name| format!("pod/{name}\n")).concat()
    );
}

#[test]
fn selectors_and_forms_are_those_of_one_cluster() {
    let pair = Pair::start();
    pair.set(&pair.old, "both", "x");
    pair.set(&pair.new, "both", "y");
    pair.set(&pair.new, "one", "x");
    let select = |query: &str| -> Vec<String> {
        let items = pair
            .fleet
            .get(&pair.path(&format!("configmaps?{query}")))
            .items();
        items.iter().map(describe).collect()
    };
    assert_eq!(
        select("labelSelector=ours=x"),
        ["both=x on old", "one=x on new"]
    );
    assert_eq!(select("labelSelector=ours+in+(y,z)"), ["both=y on new"]);
    assert_eq!(
        select("fieldSelector=metadata.name=both"),
        ["both=x on old,new"]
    );
    assert_eq!(
        select("labelSelector=ours&fieldSelector=metadata.name!=both"),
        ["one=x on new"]
    );

    let whole = pair.fleet.get(&pair.maps("")).ok();
    assert_eq!(
        [&whole["kind"], &whole["apiVersion"]],
        ["ConfigMapList", "v1"]
    );
    let metadata = pair
        .fleet
        .request("GET", &pair.maps(""))
        .accept(METADATA_LIST)
        .send()
        .ok();
    assert_eq!(metadata["kind"], "PartialObjectMetadataList");
    let want = json!({"kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1", "metadata": whole["items"][0]["metadata"]});
    assert_eq!(metadata["items"][0], want);
    let one = pair.fleet.request("GET", &pair.path("configmaps/both"));
    assert_eq!(
        one.accept(&METADATA_LIST.replace("List", "")).send().ok(),
        want
    );

    for (include, want) in [
        ("", &want),
        ("Object", &whole["items"][0]),
        ("None", &Value::Null),
    ] {
        for path in [pair.maps(""), pair.path("configmaps/both?")] {
            let table = pair
                .fleet
                .request("GET", &format!("{path}includeObject={include}"));
            assert_eq!(
                table.accept(TABLE).send().ok()["rows"][0]["object"],
                *want,
                "{path}"
            );
        }
    }
    for release in [V1_17, V1_34] {
        let kubectl = pair.proxy.kubectl(release).namespace(&pair.namespace);
        let printed = kubectl.ok("get configmaps -l ours");
        let ends = printed
            .lines()
            .map(|line| (line.split(' ').next(), line.rsplit(' ').next()));
        let ends: Vec<_> = ends
            .map(|(first, last)| [first.unwrap(), last.unwrap()])
            .collect();
        assert_eq!(
            ends,
            [["NAME", "CLUSTERS"], ["both", "old,new"], ["one", "new"]]
        );
        assert!(kubectl.ok("get configmap both").ends_with("old,new\n"));
    }
}

#[test]
fn a_table_has_the_columns_of_every_release() {
    let pair = Pair::start();
    let jobs = pair.path_in("/apis/batch/v1", "jobs");
    for (member, name) in [(&pair.old, "a"), (&pair.new, "b")] {
        let pod =
            json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": name}]});
        let spec = json!({"parallelism": 0, "completions": 3, "template": {"spec": pod}});
        member
            .post(&jobs, &json!({"metadata": {"name": name}, "spec": spec}))
            .ok();
    }
    let table = |at: &Api, query: &str| {
        at.request("GET", &format!("{jobs}?{query}"))
            .accept(TABLE)
            .send()
            .ok()
    };
    let (merged, newest) = (table(&pair.fleet, ""), table(&pair.new, ""));
    assert!(!titles(&table(&pair.old, "")).contains(&"Status"));
    assert_eq!(
        titles(&merged),
        [titles(&newest), vec!["Readiness", "Clusters"]].concat()
    );
    assert_eq!(column(&merged, "Status"), ["<unknown>", "Running"]);
    assert_eq!(column(&merged, "Completions"), ["0/3", "0/3"]);
    assert_eq!(column(&merged, "Images"), ["a", "b"]);

    let first = table(&pair.fleet, "limit=1");
    let second = table(
        &pair.fleet,
        &format!("limit=1&continue={}", text(&first["metadata"]["continue"])),
    );
    assert_eq!(titles(&second), titles(&first));
    assert_eq!(column(&second, "Name"), ["b"]);

    // The home's release prints no class, but the other copy's does.
    let ingresses = pair.path_in("/apis/networking.k8s.io/v1", "ingresses");
    let spec = json!({"ingressClassName": "edge", "rules": [{"host": "a.example"}]});
    let ingress = json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "a"}, "spec": spec});
    pair.fleet.post(&ingresses, &ingress).ok();
    let merged = pair
        .fleet
        .request("GET", &ingresses)
        .accept(TABLE)
        .send()
        .ok();
    assert_eq!(column(&merged, "Class"), ["edge"]);
}

#[test]
fn only_a_long_list_is_compressed_and_only_for_a_client_that_accepts_it() {
    let pair = Pair::start();
    for (member, name) in [(&pair.old, "a"), (&pair.new, "b")] {
        let data = json!({"value": name.repeat(200_000)});
        let metadata = json!({"name": name, "labels": {"ours": "long"}});
        let map = json!({"metadata": metadata, "data": data});
        member.post(&pair.path("configmaps"), &map).ok();
    }
    pair.set(&pair.new, "c", "short");
    let get = |query: &str, coding: &str| {
        let request = pair.fleet.request("GET", &pair.maps(query));
        request.header("accept-encoding", coding).send()
    };

    let (packed, plain) = (get("", "gzip"), get("", "gzip;q=0"));
    assert_eq!(packed.header("content-encoding"), Some("gzip"));
    assert_eq!(plain.header("content-encoding"), None);
    assert!(packed.body.len() < plain.body.len() / 10);
    let mut unpacked = String::new();
    flate2::read::GzDecoder::new(&packed.body[..])
        .read_to_string(&mut unpacked)
        .unwrap();
    assert_eq!(plain.names(), ["a", "b", "c"]);
    assert!(serde_json::from_str::<Value>(&unpacked).unwrap()["items"] == plain.ok()["items"]);

    let short = get("fieldSelector=metadata.name%3Dc", "gzip");
    assert_eq!(short.header("content-encoding"), None);
    assert_eq!(short.names(), ["c"]);
}

#[test]
fn wrong_options_and_altered_tokens_are_refused() {
    let pair = Pair::start();
    for name in ["a", "b", "c"] {
        pair.set(&pair.old, name, "1");
    }
    let first = pair.fleet.get(&pair.maps("limit=1")).ok();
    let token = text(&first["metadata"]["continue"]);
    let refused = [
        "limit=many",
        "resourceVersion=abc",
        "resourceVersionMatch=Exact",
        "resourceVersion=0&resourceVersionMatch=Exact",
        "resourceVersion=1&resourceVersionMatch=Newest",
        "sendInitialEvents=true",
        "continue=nonsense",
        "fieldSelector=data.value=1",
        "fieldSelector=nonsense",
        "watch=1&sendInitialEvents=true",
        "watch=1&resourceVersion=0&resourceVersionMatch=NotOlderThan",
    ];
    for query in refused {
        let (ours, real) = (
            pair.fleet.get(&pair.maps(query)),
            pair.new.get(&pair.maps(query)),
        );
        // The API server calls a version that is no number an internal error.
        ours.fails(if real.code == 500 { 400 } else { real.code });
    }
    pair.fleet
        .get(&pair.maps(&format!("continue={token}&resourceVersion=5")))
        .fails(400);

    let altered = |alter: &dyn Fn(&mut Value)| {
        let mut inside =
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token).unwrap()).unwrap();
        alter(&mut inside);
        let token = BASE64_URL_SAFE_NO_PAD.encode(inside.to_string());
        pair.fleet
            .get(&pair.maps(&format!("limit=5&continue={token}")))
    };
    let outside =
        BASE64_URL_SAFE_NO_PAD.encode(r#"{"v":"meta.k8s.io/v1","rv":1,"start":"../../secrets/"}"#);
    for members_token in [outside.as_str(), "x&watch=1", "../../secrets"] {
        altered(&|token| token["pages"][0] = members_token.into()).fails(400);
    }
    altered(&|token| token["pages"] = json!([null, null, null])).fails(400);
    assert_eq!(
        altered(&|token| token["after"] = "../".into()).names(),
        ["b", "c"]
    );

    let swapped = Proxy::start(
        &[
            pair.new.access().named("new"),
            pair.old.access().named("old"),
        ],
        &[],
    );
    swapped
        .fleet()
        .get(&pair.maps(&format!("continue={token}")))
        .fails(410);
    assert_expires(pair.watch_from(&swapped.fleet(), &version(&first)));
}

#[test]
fn a_member_whose_version_cannot_be_converted_is_left_out_with_a_warning() {
    let pair = Pair::start();
    let group = format!("{}.example.com", unique("apart"));
    let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let install = |member: &Api, version: &str| {
        // With one version, the webhook is never called.
        let service = json!({"namespace": pair.namespace, "name": "none"});
        let webhook =
            json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": service}});
        let schema = json!({"openAPIV3Schema": {"type": "object"}});
        let spec = json!({
            "group": group, "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget", "listKind": "Shelf"},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
            "conversion": {"strategy": "Webhook", "webhook": webhook},
        });
        member
            .post(
                definitions,
                &json!({"metadata": {"name": format!("widgets.{group}")}, "spec": spec}),
            )
            .ok();
        member.delete_on_drop(&format!("{definitions}/widgets.{group}"))
    };
    let widgets = pair.path_in(&format!("/apis/{group}/v1"), "widgets");
    let _new = install(&pair.new, "v1");
    eventually_eq(|| pair.fleet.get(&widgets).code, 200);
    let list = pair.fleet.get(&widgets);
    assert_eq!(
        (text(&list.ok()["kind"]), list.warnings().len()),
        ("Shelf", 0)
    );

    let _old = install(&pair.old, "v1alpha1");
    let warns = |reply: &Reply| {
        reply
            .warnings()
            .concat()
            .contains(r#"leaves out member "old""#)
    };
    eventually("a Warning", || warns(&pair.fleet.get(&widgets)));
    assert!(warns(&pair.fleet.get(&format!("{widgets}/w"))));
    assert!(warns(&pair.fleet.watch(&format!("{widgets}?watch=1")).head));
}
