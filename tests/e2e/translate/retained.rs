//! Fields that a member cannot hold.

use super::*;

const STORED: &str = "networking.k8s.io/v1beta1";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

#[test]
fn a_lost_field_is_retained_warned_about_and_unchanged_when_applied_again() {
    let old = Cluster::of(V1_17);
    let kubectl = old.proxied.kubectl(V1_34).namespace(&old.namespace);
    let apply = |paths: &[(&str, &str)]| kubectl.stdin(ingress("web", paths)).run("apply -f -");
    let paths = [
        ("/a", "Prefix"),
        ("/a", "Exact"),
        ("/b", "ImplementationSpecific"),
    ];
    assert_says(
        &apply(&paths).stderr,
        &["Warning", "v1-17", "spec.rules[0].http.paths[1].pathType"],
    );
    let stored = old.stored(STORED, "ingresses/web");
    assert!(has_retained(&stored) && !has_retained(&old.read(V1, "ingresses/web")));
    assert_eq!(
        old.read(V1, "ingresses/web")["spec"],
        ingress("web", &paths)["spec"]
    );

    assert_says(&apply(&paths).ok(), &["unchanged"]);
    old.proxied
        .put(&old.at(V1, "ingresses/web"), &old.read(V1, "ingresses/web"))
        .ok();
    assert_eq!(old.stored(STORED, "ingresses/web"), stored);

    apply(&[("/a", "ImplementationSpecific")]).ok();
    assert!(!has_retained(&old.stored(STORED, "ingresses/web")));
}

#[test]
fn two_hundred_rules_of_one_host_keep_their_path_types() {
    let old = Cluster::of(V1_17);
    let rule = |index: usize| {
        let path = (format!("/{}", index / 2), ["Exact", "Prefix"][index % 2]);
        ingress("web", &[(&path.0, path.1)])["spec"]["rules"][0].take()
    };
    let spec = json!({"rules": Value::from_iter((0..200).map(rule))});
    let web = object(V1, "Ingress", "web", spec.clone());
    for manager in ["one", "other"] {
        assert_eq!(old.apply("ingresses", manager, &web).ok()["spec"], spec);
    }
    let path = old.at(BETA, "ingresses/web");
    old.proxied
        .put(&path, &old.stored(BETA, "ingresses/web"))
        .ok();
    assert_eq!(old.read(V1, "ingresses/web")["spec"], spec);
}

#[test]
fn neither_an_old_client_nor_a_direct_edit_misplaces_or_erases_it() {
    let old = Cluster::of(V1_17);
    old.create(
        "ingresses",
        &ingress("web", &[("/a", "Prefix"), ("/b", "Exact")]),
    )
    .ok();
    let web = old.at(BETA, "ingresses/web");
    let now = || path_types(&old.read(V1, "ingresses/web"));
    let rules = |paths: &[&str]| {
        let backend = json!({"serviceName": "other", "servicePort": 81});
        let paths = paths
            .iter()
            .map(|path| json!({"path": path, "backend": backend}));
        json!({"rules": [{"host": "shop.example.com", "http": {"paths": paths.collect::<Value>()}}]})
    };

    old.proxied
        .put(&web, &object(BETA, "Ingress", "web", rules(&["/b", "/a"])))
        .ok();
    assert_eq!(now(), ["/b Exact", "/a Prefix"]);
    let patch = json!({"metadata": {"annotations": null}, "spec": rules(&["/new", "/a", "/b"])});
    old.proxied.patch(&web, MERGE, &patch).ok();
    assert_eq!(
        now(),
        ["/new ImplementationSpecific", "/a Prefix", "/b Exact"]
    );
    old.proxied
        .put(&format!("{web}/status"), &old.read(BETA, "ingresses/web"))
        .ok();
    let editor = old
        .proxied
        .kubectl(V1_17)
        .namespace(&old.namespace)
        .env("KUBE_EDITOR", "sed -i s,/b$,/c,");
    editor.ok("edit ingresses.v1beta1.extensions web");
    assert_eq!(
        now(),
        ["/new ImplementationSpecific", "/a Prefix", "/c Exact"]
    );

    old.direct
        .patch(
            &web,
            MERGE,
            &json!({"spec": rules(&["/moved", "/new", "/a"])}),
        )
        .ok();
    assert_eq!(
        now(),
        [
            "/moved ImplementationSpecific",
            "/new ImplementationSpecific",
            "/a Prefix"
        ]
    );
}

#[test]
fn a_record_cannot_be_forged_nor_override_what_the_member_holds() {
    let old = Cluster::of(V1_17);
    let set =
        |path: Value, value: &str| json!({"apiVersion": V1, "path": path, "edit": {"set": value}});
    let host = set(
        json!(["spec", "rules", {"having": {}}, "host"]),
        "evil.example.com",
    );
    let class = set(json!(["spec", "ingressClassName"]), "evil");
    let record = |version: u8| {
        json!({"version": version, "kind": "Ingress", "fields": [host, class]}).to_string()
    };
    let marked = |text: String| json!({"metadata": {"annotations": {RETAINED: text}}});
    let mut forged = ingress("web", &[("/", "ImplementationSpecific")]);
    let honest = forged["spec"].clone();
    forged["metadata"]["annotations"] = json!({RETAINED: record(1)});
    old.create("ingresses", &forged).ok();
    let web = old.at(BETA, "ingresses/web");
    old.proxied.patch(&web, MERGE, &marked(record(1))).ok();
    assert!(!has_retained(&old.stored(BETA, "ingresses/web")));

    let mistyped = record(1).replace(r#""evil""#, "7");
    for unusable in [mistyped, record(2), "{".to_owned(), "gzip:AAAA".to_owned()] {
        old.direct.patch(&web, MERGE, &marked(unusable)).ok();
        assert_eq!(old.read(V1, "ingresses/web")["spec"], honest);
    }
    old.direct.patch(&web, MERGE, &marked(record(1))).ok();
    let spec = old.read(V1, "ingresses/web")["spec"].take();
    assert_eq!(
        (&spec["rules"], text(&spec["ingressClassName"])),
        (&honest["rules"], "evil")
    );

    old.direct.patch(&web, MERGE, &marked(record(2))).ok();
    let overwriting = old.proxied.put(
        &old.at(V1, "ingresses/web"),
        &ingress("web", &[("/", "Exact")]),
    );
    assert_says(&overwriting.fails(400), &["newer kubemeld"]);

    let new = Cluster::of(V1_34);
    assert!(!has_retained(&new.create("ingresses", &forged).ok()));
}

#[test]
fn an_older_release_of_the_same_version_retains_too_also_for_protobuf_readers() {
    let mut older = Cluster::of(V1_21);
    let mut job = cron_job("batch/v1", "report");
    job["spec"]["timeZone"] = "Europe/Oslo".into();
    assert_warns(&older.create("cronjobs", &job), &["v1-21", "spec.timeZone"]);
    assert_eq!(
        older.stored("batch/v1", "cronjobs/report")["spec"]["timeZone"],
        Value::Null
    );
    let (all, report) = (
        older.at("batch/v1", "cronjobs"),
        older.at("batch/v1", "cronjobs/report"),
    );
    assert_eq!(
        older.proxied.get(&all).items()[0]["spec"]["timeZone"],
        "Europe/Oslo"
    );
    older
        .proxied
        .patch(&report, STRATEGIC, &json!({"spec": {"suspend": true}}))
        .ok();
    older
        .proxied
        .put(
            &older.at("batch/v1beta1", "cronjobs/report"),
            &cron_job("batch/v1beta1", "report"),
        )
        .ok();
    older
        .proxied
        .patch(&report, MERGE, &json!({"spec": {"timeZone": 5}}))
        .fails(400);

    // A kind that no release has.
    let unreadable = b"k8s\0\x0a\x13\x0a\x08batch/v1\x12\x07Unknown\x12\x03\x98\x06\x01";
    let replace = older
        .proxied
        .request("PUT", &report)
        .body(PROTOBUF, *unreadable);
    assert_says(&replace.send().fails(415), &["would erase"]);

    older.proxy.restart();
    let proxied = older.proxy.cluster(member(V1_21));
    let read = proxied
        .request("GET", &report)
        .accept(&format!("{PROTOBUF}, */*"))
        .send();
    assert_eq!(read.ok()["spec"]["timeZone"], "Europe/Oslo");
    let patched = proxied
        .patch(&report, MERGE, &json!({"spec": {"timeZone": null}}))
        .ok();
    assert_eq!(patched["spec"]["timeZone"], Value::Null);
    assert!(!has_retained(&older.stored("batch/v1", "cronjobs/report")));
}

#[test]
fn a_gated_field_is_retained_only_where_the_gate_is_off() {
    let spec = cron_job("batch/v1", "report")["spec"]["jobTemplate"]["spec"].take();
    let mut job = object("batch/v1", "Job", "report", spec);
    job["spec"]["suspend"] = true.into();
    let off = Cluster::of(V1_21);
    let created = off.create("jobs", &job);
    assert_warns(&created, &["spec.suspend"]);
    assert_eq!(created.ok()["spec"]["suspend"], true);

    let enabled = Spec::new(V1_21)
        .named("gated")
        .with_flag("--feature-gates=SuspendJob=true")
        .start()
        .unwrap();
    let on = Cluster::with(&enabled, &["--on-loss", "refuse"]);
    assert_eq!(on.create("jobs", &job).warnings(), [""; 0]);
    let stored = on.stored("batch/v1", "jobs/report");
    assert!(stored["spec"]["suspend"] == true && !has_retained(&stored));
}

#[test]
fn on_loss_refuse_refuses_only_new_loss() {
    let strict = Cluster::with(member(V1_17), &["--on-loss", "refuse"]);
    let lossy = ingress("web", &[("/", "Prefix")]);
    let refused = strict.create("ingresses", &lossy);
    assert_says(
        &refused.fails(422),
        &["v1-17", "spec.rules[0].http.paths[0].pathType", "onLoss"],
    );
    let apply = strict.at(V1, "ingresses/web?fieldManager=me");
    strict.proxied.patch(&apply, APPLY, &lossy).fails(422);
    let frozen = json!({"apiVersion": "v1", "metadata": {"name": "frozen"}, "immutable": true});
    assert_says(
        &strict.create("configmaps", &frozen).fails(422),
        &["immutable"],
    );
    assert_eq!(
        strict.direct.get(&strict.at(BETA, "ingresses")).names(),
        [""; 0]
    );
    strict
        .create(
            "ingresses",
            &ingress("whole", &[("/", "ImplementationSpecific")]),
        )
        .ok();

    let lenient = Proxy::start(&[member(V1_17)], &[]);
    let warned = lenient
        .cluster(member(V1_17))
        .post(&strict.at(V1, "ingresses"), &lossy)
        .warnings();
    let manual = std::fs::read_to_string(repository("docs/translation.md")).unwrap();
    assert_says(&manual, &[&warned[0].replace("v1-17", "old")]);
    let label = json!({"metadata": {"labels": {"a": "b"}}});
    let labelled = strict
        .proxied
        .patch(&strict.at(V1, "ingresses/web"), MERGE, &label)
        .ok();
    assert_eq!(path_types(&labelled), ["/ Prefix"]);
}

#[test]
fn a_protobuf_watch_ends_before_a_retained_field_and_resumes_with_it() {
    let old = Cluster::of(V1_17);
    let open = || {
        let path = old.at("v1", "configmaps?watch=1");
        old.proxied
            .request("GET", &path)
            .accept(&format!("{PROTOBUF}, */*"))
            .stream()
    };
    let mut first = open();
    assert_says(first.head.header("content-type").unwrap(), &[PROTOBUF]);
    // Through another replica, so that only the watch can sight it.
    let other = Proxy::start(&[member(V1_17)], &[]);
    let frozen = json!({"metadata": {"name": "frozen"}, "immutable": true});
    other
        .cluster(member(V1_17))
        .post(&old.at("v1", "configmaps"), &frozen)
        .ok();
    // Only the length of the event's frame may have come.
    let ended = first.line();
    assert!(
        ended == Ok(None)
            || ended
                .as_ref()
                .is_err_and(|error| error.contains("within a line")),
        "{ended:?}"
    );
    assert_eq!(open().event()["object"]["immutable"], true);
}

#[test]
fn status_and_spec_are_retained_apart_also_for_a_caller_who_may_not_get() {
    let old = Cluster::of(V1_17);
    let alice = member(V1_17).user("alice").unwrap();
    let kubectl = old.direct.kubectl(V1_17).namespace(&old.namespace);
    kubectl.ok("create role writer --verb list,patch --resource ingresses.networking.k8s.io,ingresses.networking.k8s.io/status");
    kubectl.ok("create rolebinding writer --role writer --user alice");
    let proxy = Proxy::start(&[&alice], &[]);
    let (api, web) = (proxy.cluster(&alice), old.at(V1, "ingresses/web"));
    eventually("alice may list", || {
        api.get(&old.at(V1, "ingresses")).code == 200
    });

    old.create("ingresses", &ingress("web", &[("/", "Exact")]))
        .ok();
    let status = json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1", "ports": [{"port": 80, "protocol": "TCP"}]}]}});
    let ignored = json!({"spec": {"ingressClassName": "ignored"}, "status": status});
    let patched = api.patch(&format!("{web}/status"), MERGE, &ignored);
    assert_warns(
        &patched,
        &["cannot hold status.loadBalancer.ingress[0].ports:"],
    );
    let last = api.patch(&web, MERGE, &json!({"status": null})).ok();
    assert_eq!(
        (&last["spec"], &last["status"]),
        (&ingress("web", &[("/", "Exact")])["spec"], &status)
    );
}
