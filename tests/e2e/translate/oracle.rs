//! Creates, applies, patches and replaces each recorded input on the members that lack its version.

use std::fs;

use super::*;

/// Cases that a member has no form for, with the field that its 422 names.
const REFUSED: &[(&str, &str, &str)] = &[
    (
        "certificatesigningrequest/beta-minimal",
        "v1-34",
        "spec.signerName",
    ),
    ("ingress/beta-loose-tls", "v1-34", "spec.tls[0].secretName"),
    ("ingress/v1-resource-backend", "v1-15", "backend.resource"),
    ("ingress/v1-resource-backend", "v1-17", "backend.resource"),
    (
        "validatingwebhookconfiguration/v1-minimal",
        "v1-15",
        "admissionReviewVersions",
    ),
];

/// The requester's identity is the lab's, and the member's controller consumes a rollback.
const UNDECIDED: [&str; 4] = [
    ".spec.uid",
    ".spec.groups[0]",
    ".spec.rollbackTo",
    ".deprecated.deployment.rollback.to",
];

#[test]
fn every_recorded_input_reads_back_as_recorded_from_members_that_lack_its_version() {
    let cases = cases();
    let results = lab::in_parallel([V1_15, V1_17, V1_34], |release| {
        let cluster = Cluster::of(release);
        let outcomes = cases
            .iter()
            .filter_map(|(name, case)| Some((name, check(&cluster, name, case)?)));
        let named = |(name, problems): (_, Vec<String>)| {
            Vec::from_iter(
                problems
                    .iter()
                    .map(|problem| format!("{name} on {}: {problem}", member(release).name())),
            )
        };
        outcomes.map(named).collect::<Vec<_>>()
    });
    let checked: Vec<_> = results.into_iter().flatten().collect();
    assert!(
        checked.concat().is_empty(),
        "{}",
        checked.concat().join("\n")
    );
    assert!(
        checked.len() >= 80,
        "only {} writes were translated",
        checked.len()
    );
}

fn cases() -> Vec<(String, Value)> {
    let folders = fs::read_dir(repository("tests/oracle")).unwrap();
    let files =
        folders.flat_map(|folder| fs::read_dir(folder.unwrap().path()).into_iter().flatten());
    let read = |file: std::io::Result<fs::DirEntry>| {
        let path = file.unwrap().path();
        let name = format!(
            "{}/{}",
            path.parent().unwrap().file_name().unwrap().display(),
            path.file_stem().unwrap().display()
        );
        (
            name,
            serde_json::from_slice(&fs::read(path).unwrap()).unwrap(),
        )
    };
    files.map(read).collect()
}

/// The problems, or `None` if the member has the input's version or no version of its kind.
fn check(cluster: &Cluster, name: &str, case: &Value) -> Option<Vec<String>> {
    // In one namespace, a Deployment of one case would adopt the ReplicaSet of another.
    let namespace = unique("oracle");
    let case = made_unique(case, &namespace);
    let (path, input) = (text(&case["path"]), &case["input"]);
    let is_served = |api: &Api| api.get(&format!("{path}?limit=1")).code != 404;
    if is_served(&cluster.direct) || !is_served(&cluster.proxied) {
        return None;
    }
    // The members are shared, and a webhook, a CRD or a FlowSchema would affect other tests.
    let is_dry = !path.contains("/namespaces/");
    if !is_dry {
        cluster
            .direct
            .post(
                "/api/v1/namespaces",
                &json!({"metadata": {"name": namespace}}),
            )
            .ok();
    }
    let object = format!("{path}/{}", text(&input["metadata"]["name"]));
    let applied = cluster.proxied.patch(
        &format!("{object}?fieldManager=me&dryRun=All"),
        APPLY,
        input,
    );
    let created = cluster.proxied.post(
        &format!("{path}{}", if is_dry { "?dryRun=All" } else { "" }),
        input,
    );
    let member = &cluster.direct.access().name;
    if let Some((_, _, field)) = REFUSED
        .iter()
        .find(|(case, on, _)| *case == name && on == member)
    {
        assert_says(&created.fails(422), &[member, field]);
        return Some(Vec::new());
    }
    if let Some(failed) = [&created, &applied].iter().find(|reply| reply.code != 201) {
        return Some(vec![format!("{failed:?}")]);
    }
    let mut problems = Vec::new();
    compare(
        &essence(created.ok()),
        &essence(applied.ok()),
        "applied ",
        &mut problems,
    );
    if !is_dry {
        let label = json!({"metadata": {"labels": {"patched": "yes"}}});
        let patched = cluster.proxied.patch(&object, MERGE, &label);
        let replaced = eventually_some("no controller comes between a read and a replace", || {
            let replaced = cluster
                .proxied
                .put(&object, &cluster.proxied.get(&object).ok());
            (replaced.code != 409).then_some(replaced)
        });
        for (verb, reply) in [("patched ", patched), ("replaced ", replaced)] {
            compare(
                &essence(created.ok()),
                &essence(reply.ok()),
                verb,
                &mut problems,
            );
        }
    }
    let has_status = !is_dry && input["status"].is_object();
    if has_status {
        cluster
            .proxied
            .patch(
                &format!("{object}/status"),
                MERGE,
                &json!({"status": input["status"]}),
            )
            .ok();
    }
    for (version, view) in case["views"].as_object().unwrap() {
        let is_own = *version == input["apiVersion"];
        let got = match is_dry {
            true if is_own => created.ok(),
            true => continue,
            // In a version that the member serves, the answer is not a conversion of ours.
            false if cluster.direct.get(text(&view["path"])).code == 200 => continue,
            false => cluster.proxied.get(text(&view["path"])).ok(),
        };
        let mut want = view["object"].clone();
        if !has_status {
            want.as_object_mut().unwrap().shift_remove("status");
        }
        compare(&want, &got, &format!("{version} "), &mut problems);
    }
    Some(problems)
}

/// Without what the member assigns.
fn essence(mut object: Value) -> Value {
    object["metadata"].take();
    object["status"].take();
    object
}

/// Moves the case to the test's namespace.
fn made_unique(case: &Value, namespace: &str) -> Value {
    let moved = case
        .to_string()
        .replace("/namespaces/default/", &format!("/namespaces/{namespace}/"))
        .replace(
            r#""namespace":"default""#,
            &format!(r#""namespace":"{namespace}""#),
        );
    serde_json::from_str(&moved).unwrap()
}

/// A member of another release adds defaults of its own, so `got` may have more.
fn compare(want: &Value, got: &Value, path: &str, problems: &mut Vec<String>) {
    match (want, got) {
        _ if want.is_null() || UNDECIDED.iter().any(|field| path.ends_with(field)) => {}
        (Value::Object(want), Value::Object(_) | Value::Null) => {
            for (key, want) in want {
                compare(want, &got[key], &format!("{path}.{key}"), problems);
            }
        }
        (Value::Array(want), Value::Array(got)) if want.len() == got.len() => {
            let (mut want, mut got) = (want.clone(), got.clone());
            if path.ends_with(".metrics") {
                // Servers that store `autoscaling/v1` move the CPU metric to the end.
                for metrics in [&mut want, &mut got] {
                    metrics.sort_by_key(|metric| metric.to_string().contains(r#""cpu""#));
                }
            }
            for (index, (want, got)) in want.iter().zip(&got).enumerate() {
                compare(want, got, &format!("{path}[{index}]"), problems);
            }
        }
        _ if want == got => {}
        _ => problems.push(format!("{path} is {got}, not {want}")),
    }
}
