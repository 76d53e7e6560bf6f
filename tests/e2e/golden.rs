//! The current build opens all that an earlier release stored. `tests/golden/v1/README.md` says
//! what the files are.

use std::fs;
use std::io::Read;
use std::path::Path;

use crate::support::*;

/// Where the release reached `west`. A queued create is replayed only at the same address.
const WEST_PORT: u16 = 23_999;
const STATUS: &str = "/kubemeld/v1/status";
const STORED: &str = "namespaces/golden-stored";

fn golden(file: &str) -> String {
    repository(&format!("tests/golden/v1/{file}"))
}

fn golden_json(file: &str) -> Value {
    serde_json::from_slice(&fs::read(golden(file)).unwrap()).unwrap()
}

/// A server of its own, with the objects that the release left on that member.
fn restored(name: &str, release: Release) -> Member {
    let member = Spec::new(release).named(name).start().unwrap();
    let objects = golden_json(&format!("clusters/{name}.json"));
    for (key, object) in objects.as_object().unwrap() {
        member.restore(key, object).unwrap();
    }
    let api = member.api();
    for object in objects.as_object().unwrap().values() {
        if object["kind"] == "CustomResourceDefinition" {
            let (group, version) = (&object["spec"]["group"], &object["spec"]["versions"][0]);
            let path = format!("/apis/{}/{}", text(group), text(&version["name"]));
            eventually_eq(|| api.get(&path).code, 200);
        }
    }
    let alice = api.request("GET", "/api/v1/namespaces/golden-secrets/configmaps");
    let alice = alice
        .header("Impersonate-User", "alice")
        .header("Impersonate-Group", "golden-writers");
    eventually_eq(|| alice.clone().send().code, 200);
    member
}

/// `kubemeld serve` with this config, in a copy of the golden folder.
fn serve(members: &[&Access], config: &str) -> Cli {
    let serve = Proxy::command(members).args(&["--config", config]);
    for file in [
        config,
        "rules/backup.yaml",
        "rules/gslb.yaml",
        "rules/widget.yaml",
        "state/credentials.json",
        "team.key",
        "tokens.csv",
    ] {
        serve.write(file, fs::read(golden(file)).unwrap());
    }
    serve
}

/// A client that has only the kubeconfig which the release wrote.
fn old_client(proxy: &Proxy) -> Api {
    let access = Access::from_kubeconfig(Path::new(&golden("written.kubeconfig")), "fleet");
    access
        .unwrap()
        .at(&format!("https://{}", proxy.address()))
        .api()
}

/// Whether `whole` has every field of `part`. Lists must be equally long, and may be in any
/// order, since an old server moves an HPA's CPU metric to the end.
fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, it)| contains(&whole[key], it)),
        (Value::Array(all), Value::Array(some)) => {
            all.len() == some.len() && some.iter().all(|b| all.iter().any(|a| contains(a, b)))
        }
        _ => whole == part,
    }
}

#[track_caller]
fn assert_contains(whole: &Value, part: &Value) {
    assert!(contains(whole, part), "{whole}\nlacks some of\n{part}");
}

/// One test, since all of it needs the same two servers.
#[test]
fn what_the_first_release_stored_opens_and_is_replayed() {
    let wanted = [("east", V1_17), ("west", V1_34)];
    let servers = lab::in_parallel(wanted, |(name, release)| restored(name, release));
    let relay = Relay::on(lab::Port::wait_for(WEST_PORT).unwrap(), &servers[1]).unwrap();
    let (members, west) = ([servers[0].admin(), relay.as_ref()], servers[1].api());

    let laptop = serve(&members, "laptop.yaml");
    let mut journal = Vec::new();
    let packed = fs::File::open(golden("state/journal.redb.gz")).unwrap();
    flate2::read::GzDecoder::new(packed)
        .read_to_end(&mut journal)
        .unwrap();
    laptop.write("state/journal.redb", journal);
    laptop.write(
        "state/journal.key",
        fs::read(golden("state/journal.key")).unwrap(),
    );
    let mut proxy = Proxy::launch(&laptop);
    let fleet = old_client(&proxy);
    check_replay(&fleet, &west, "golden-file", Value::Null);
    check_stored_objects(&fleet);
    check_fleets(&fleet);
    // Whatever this build has made of the file must open too.
    proxy.restart();
    check_replay(&fleet, &west, "golden-file", Value::Null);
    drop(proxy);

    let proxy = Proxy::launch(&serve(&members, "team.yaml"));
    let root = old_client(&proxy).with_token("root-token");
    check_replay(&root, &west, "golden-secrets", json!("alice"));
    drop(proxy);

    check_other_configs(&servers[0]);
}

fn check_replay(fleet: &Api, west: &Api, namespace: &str, user: Value) {
    let pending = eventually_some("the queued writes to be replayed", || {
        let pending = fleet.get(STATUS).ok()["pending"].as_array()?.clone();
        pending
            .iter()
            .all(|it| !it["held"].is_null())
            .then_some(pending)
    });
    let held = json!({
        "member": "west", "verb": "patch", "user": user,
        "object": {"resource": "configmaps", "namespace": namespace, "name": "held"},
        "held": "a field that it sets has been changed on the member",
    });
    assert_contains(&json!(pending), &json!([held]));

    let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
    let map = |name: &str| west.get(&format!("{maps}/{name}")).ok();
    assert_eq!(map("held")["data"]["k"], "direct");
    for name in ["patched", "replaced", "applied", "applied-anew"] {
        assert_eq!(map(name)["data"], json!({"k": "after"}), "{name}");
    }
    let manager = json!([{"manager": "golden", "operation": "Apply"}]);
    assert_contains(&map("applied-anew")["metadata"]["managedFields"], &manager);
    west.get(&format!("{maps}/deleted")).fails(404);

    let created = map("created");
    assert_eq!(
        created["data"],
        json!({"k": "after", "long": "golden ".repeat(1000)})
    );
    let owner = json!([{"name": "owner", "uid": map("owner")["metadata"]["uid"]}]);
    assert_contains(&created["metadata"]["ownerReferences"], &owner);
    let merged = fleet.get(&format!("{maps}/created")).ok();
    assert_eq!(
        merged["metadata"]["annotations"]["kubemeld.io/clusters"],
        "east,west"
    );

    let web = west.get(&format!(
        "/apis/apps/v1/namespaces/{namespace}/deployments/web"
    ));
    let env = json!([{"name": "C", "value": "3"}, {"name": "B", "value": "2"}]);
    let pod = json!({"containers": [{"image": "app:2", "env": env}]});
    assert_contains(
        &web.ok()["spec"],
        &json!({"replicas": 2, "template": {"spec": pod}}),
    );
    let ingress = format!("/apis/networking.k8s.io/v1/namespaces/{namespace}/ingresses/created");
    assert_eq!(
        west.get(&ingress).ok()["spec"]["defaultBackend"],
        json!({"service": {"name": "web", "port": {"number": 80}}})
    );
}

/// Marks, retained fields and side-by-side versions read as they were written.
fn check_stored_objects(fleet: &Api) {
    for written in golden_json("written.json").as_array().unwrap() {
        let (path, object) = (text(&written["path"]), &written["object"]);
        let shown = fleet.get(path).ok();
        assert_contains(&shown, object);
        let annotations = shown["metadata"]["annotations"].to_string();
        assert!(!annotations.contains("kubemeld.io/retained"), "{shown}");
        // A write must not lose them either.
        let patch = json!({"metadata": {"labels": {"touched": "yes"}}});
        assert_contains(&fleet.patch(path, MERGE, &patch).ok(), object);
    }
    for (version, name) in [("v1", "nightly"), ("v2", "databases")] {
        let backups = format!("/apis/storage.golden.example.com/{version}/{STORED}/backups");
        assert_eq!(fleet.get(&backups).names(), [name]);
    }

    // The manager's old record is still its own, so it can change the field with no conflict.
    let path = format!("/apis/networking.k8s.io/v1/{STORED}/ingresses/applied");
    let mut spec = fleet.get(&path).ok()["spec"].take();
    spec["rules"][0]["http"]["paths"][0]["pathType"] = json!("Exact");
    let ingress = json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
        "metadata": {"name": "applied"}, "spec": spec,
    });
    let applied = fleet.patch(&format!("{path}?fieldManager=golden"), APPLY, &ingress);
    assert_eq!(applied.ok()["spec"], spec);
}

fn check_fleets(fleet: &Api) {
    let maps = format!("/api/v1/{STORED}/configmaps");
    let new = json!({"metadata": {"name": "new"}});
    fleet
        .post(&format!("/fleets/frozen{maps}"), &new)
        .fails(403);
    assert_eq!(fleet.get("/fleets/frozen/version").ok()["minor"], "30");
    let created = fleet.post(&format!("/fleets/us{maps}"), &new).ok();
    assert_eq!(
        created["metadata"]["annotations"]["kubemeld.io/clusters"],
        "east"
    );
}

fn check_other_configs(east: &Member) {
    let (ca, tls) = (&east.authority().root, east.authority().server().unwrap());
    let launch = |config| {
        let serve = serve(&[east.admin()], config);
        serve.write("ca.crt", &ca.certificate);
        serve.write("tls.crt", &tls.certificate);
        serve.write("tls.key", &tls.key);
        Proxy::launch(&serve)
    };
    let map = format!("/api/v1/{STORED}/configmaps/everywhere");

    let proxy = launch("sidecar.yaml");
    let admin = east
        .admin()
        .at(&format!("https://{}", proxy.address()))
        .api();
    assert_eq!(admin.get(&map).ok()["data"]["k"], "v");
    admin.delete(&map).fails(403);

    let proxy = launch("discovering.yaml");
    let root = old_client(&proxy).with_token("root-token");
    assert_eq!(root.get(&map).ok()["data"]["k"], "v");
}

#[test]
fn an_emulated_apply_removes_what_the_first_release_applied() {
    let oldest = member(V1_15);
    let namespace = namespace(&[oldest], "golden");
    let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
    let mut stored = golden_json("clusters/applied-on-1.15.json");
    stored["metadata"]["namespace"] = json!(namespace);
    oldest.api().post(&maps, &stored).ok();

    let proxy = Proxy::start(&[oldest], &[]);
    let config = json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": "applied"}, "data": {"k": "after"},
    });
    let path = format!("{maps}/applied?fieldManager=golden");
    let applied = proxy.cluster(oldest).patch(&path, APPLY, &config).ok();
    assert_eq!(applied["data"], json!({"k": "after"}));
}

#[test]
fn the_steps_of_a_rule_file_keep_their_meaning() {
    let widget = json!({
        "apiVersion": "golden.example.com/v1beta1", "kind": "Widget", "metadata": {"name": "a"},
        "spec": {
            "size": 3, "ports": [{"num": 80}], "zone": "eu", "owner": "shop", "image": {"name": "app"},
            "mode": "fast", "timeoutSeconds": 90, "a": 1, "b": 2, "debug": true,
        },
    });
    let convert = kubemeld().args(&["convert", "--rules", &golden("rules")]);
    let converted = convert.stdin(widget).ok("-f - --to golden.example.com/v1");
    let converted: Value = serde_saphyr::from_str(&converted).unwrap();
    let spec = json!({
        "scale": {"replicas": 3}, "ports": [{"number": 80}], "zone": ["eu"], "owner": {"name": "shop"},
        "image": "app", "mode": "Fast", "retries": 10, "timeout": "90s", "pair": [1, 2],
    });
    assert_eq!(converted["spec"], spec);
}
