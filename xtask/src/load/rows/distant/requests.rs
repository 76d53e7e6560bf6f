//! One request at a time to distant members: the round trips of each kind of write, a list, and Helm.

use std::cell::Cell;
use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Regions, run};
use crate::lab::{self, Access, Client, Relay, Tool};
use crate::load::objects::{self, INGRESS_V1};
use crate::load::proxy::Proxy;
use crate::load::report::{Bound, Report};
use crate::load::sample::Sample;
use crate::load::stage::{Contender, Stage};

const NAMESPACE: &str = "distant";
const JOURNAL: &str = "distant-journal";
const JSON: &str = "application/json";
const MERGE: &str = "application/merge-patch+json";
const APPLY: &str = "application/apply-patch+yaml";

pub(in crate::load) fn measure(stage: &Stage, report: &mut Report) -> Result<()> {
    let regions = Regions::new(stage)?;
    let proxy = Proxy::start(stage, &regions.contexts(), &[])?;
    objects::create_namespace(&proxy.fleet()?.access, NAMESPACE)?;
    writes(stage, &regions, &proxy, report)?;
    list(stage, &regions, &proxy, report)?;
    helm(stage, &regions, &proxy, report)
}

/// How long a request takes that has to succeed.
fn send(
    client: &Client,
    method: Method,
    path: &str,
    (media_type, body): (&str, Value),
) -> Result<Duration> {
    let request = client
        .request(method, path)
        .header("content-type", media_type)
        .body(body.to_string());
    lab::block_on(async {
        let began = Instant::now();
        let reply = request.send().await?;
        let (code, text) = (reply.status(), reply.text().await?);
        ensure!(code.is_success(), "{path} got {code}: {text}");
        Ok(began.elapsed())
    })
}

fn writes(stage: &Stage, regions: &Regions, proxy: &Proxy, report: &mut Report) -> Result<()> {
    let (fleet, direct) = (
        proxy.fleet()?.access.client()?,
        regions.contexts()[2].client()?,
    );
    let (maps, ingresses) = (
        objects::path("v1", NAMESPACE, "configmaps"),
        objects::path(INGRESS_V1, NAMESPACE, "ingresses"),
    );
    let map = |number: usize, value: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("m{number}")}, "data": {"k": value}});
    let count = stage.count(15);
    let each = |request: &dyn Fn(usize, &str) -> Result<Duration>| -> Result<Sample> {
        Ok(Sample::of(
            (0..count)
                .map(|number| request(number, &format!("{maps}/m{number}")))
                .collect::<Result<_>>()?,
        ))
    };
    let get = each(&|_, _| {
        send(
            &direct,
            Method::GET,
            &format!("/api/v1/namespaces/{NAMESPACE}"),
            (JSON, Value::Null),
        )
    })?;
    report.sample("Get, 100 ms away", "direct", &get);
    let mut row = |work: &str, limit: f64, sample: Sample| {
        report.sample(
            &format!("{work}, 100 ms away"),
            "kubemeld, to 3 members",
            &sample,
        );
        report.target(
            &format!("{work}: round trips"),
            sample.time_against(&get).round(),
            "",
            Bound::AtMost(limit),
        );
        sample
    };
    let patch = |client: &Client, value: &str| {
        each(&|_, path| {
            send(
                client,
                Method::PATCH,
                path,
                (MERGE, json!({"data": {"k": value}})),
            )
        })
    };
    let apply = |value: &str| {
        each(&|number, path| {
            send(
                &fleet,
                Method::PATCH,
                &format!("{path}?fieldManager=load"),
                (APPLY, map(number, value)),
            )
        })
    };

    row(
        "Create",
        3.0,
        each(&|number, _| send(&fleet, Method::POST, &maps, (JSON, map(number, "created"))))?,
    );
    regions.check(&maps, count)?;
    let with_file = row("Patch", 3.0, patch(&fleet, "patched")?);
    let replace = |_, path: &str| {
        let mut object = lab::block_on(fleet.get(path))?;
        object["data"]["k"] = "replaced".into();
        send(&fleet, Method::PUT, path, (JSON, object))
    };
    row("Replace with a resourceVersion", 4.0, each(&replace)?);
    row(
        "Delete",
        3.0,
        each(&|_, path| send(&fleet, Method::DELETE, path, (JSON, json!({}))))?,
    );
    regions.check(&maps, 0)?;
    row("Apply of a new object", 3.0, apply("new")?);
    row("Apply", 3.0, apply("applied")?);
    objects::create(
        fleet.access(),
        &ingresses,
        [objects::ingress(INGRESS_V1, "web")],
    )?;
    let translated = |number: usize, _: &str| {
        let patch = json!({"spec": {"tls": [{"secretName": format!("tls-{number}")}]}});
        send(
            &fleet,
            Method::PATCH,
            &format!("{ingresses}/web"),
            (MERGE, patch),
        )
    };
    row("Translated patch", 3.0, each(&translated)?);

    regions.check(&maps, count)?;

    let (folder, host) = (lab::scratch("journal")?, regions.members[2].admin());
    let key = folder.path().join("key");
    fs::write(&key, lab::random_hex(32))?;
    objects::create_namespace(host, JOURNAL)?;
    let secrets = json!({"context": host.name, "namespace": JOURNAL, "keyFile": key});
    let shared = json!({"journal": {"secrets": secrets}});
    let mut with_secrets = |state: &str| -> Result<()> {
        let proxy = Proxy::configured(stage, &regions.contexts(), shared.clone())?;
        let (client, work) = (
            proxy.fleet()?.access.client()?,
            format!("Patch with {state} in Secrets"),
        );
        // The first round lets the proxy see the objects, as the one with a file has.
        patch(&client, "seen")?;
        let sample = patch(&client, "shared")?;
        report.sample(
            &format!("{work}, 100 ms away"),
            "kubemeld, to 3 members",
            &sample,
        );
        let more = (sample.time_against(&get) - with_file.time_against(&get)).round();
        let what = format!("{work}: round trips more than with a file");
        report.target(&what, more, "", Bound::AtMost(2.0));
        Ok(())
    };
    with_secrets("an empty journal")?;
    let waiting = stage.count(900);
    queue_writes(stage, regions, shared.clone(), waiting)?;
    with_secrets(&format!("{waiting} waiting entries"))
}

/// Leaves entries in a journal that wait for a member which no other proxy has.
fn queue_writes(stage: &Stage, regions: &Regions, mut config: Value, count: usize) -> Result<()> {
    let (host, mut away) = (
        regions.members[2].admin(),
        Relay::to(regions.members[0].admin())?,
    );
    let renamed = Access {
        name: "away".to_owned(),
        ..away.as_ref().clone()
    };
    config["onMemberDown"] = "partial".into();
    let proxy = Proxy::configured(stage, &[host, &renamed], config)?;
    let fleet = proxy.fleet()?.access;
    objects::create_namespace(&fleet, "distant-queue")?;
    away.cut();
    let maps = (0..count).map(|it| objects::config_map(&objects::name(it)));
    objects::create(
        &fleet,
        &objects::path("v1", "distant-queue", "configmaps"),
        maps,
    )?;
    let status: Value = lab::block_on(fleet.client()?.get("/kubemeld/v1/status"))?;
    let pending = status["pending"].as_array().into_iter().flatten();
    let pending = pending.filter(|it| it["member"] == "away").count();
    ensure!(pending == count, "{pending} writes wait, and not {count}");
    Ok(())
}

fn list(stage: &Stage, regions: &Regions, proxy: &Proxy, report: &mut Report) -> Result<()> {
    // A server gzips only lists of some size.
    let (count, relay) = (stage.count(1000).max(100), &regions.relays[2]);
    let pods = objects::create_pods(regions.members[2].admin(), NAMESPACE, count)?;
    let fetch = |client: Client| -> Result<[f64; 2]> {
        lab::block_on(client.get("/version"))?;
        let (before, request) = (
            relay.received(),
            client
                .request(Method::GET, &pods)
                .header("accept-encoding", "gzip"),
        );
        let body = lab::block_on(async { request.send().await?.bytes().await })?;
        ensure!(
            objects::lists(&objects::inflated(&body), count, "/spec/containers/0/image"),
            "the list lacks pods"
        );
        Ok([(relay.received() - before) as f64, body.len() as f64])
    };
    let direct = fetch(relay.as_ref().client()?)?;
    // The first list also looks up each pod's owner, which the proxy then remembers.
    for list in ["First fleet list", "Next fleet list"] {
        let ours = fetch(proxy.fleet()?.access.client()?)?;
        for (at, way) in ["from the member", "to the client"].into_iter().enumerate() {
            let what = format!("{list} of {count} pods with gzip: bytes {way} against direct");
            report.target(&what, ours[at] / direct[at], "×", Bound::AtMost(1.2));
        }
    }
    Ok(())
}

fn helm(stage: &Stage, regions: &Regions, proxy: &Proxy, report: &mut Report) -> Result<()> {
    let (home, helm, count) = (lab::scratch("helm")?, Tool::Helm3.path()?, stage.count(30));
    let (home, edition) = (home.path(), Cell::new(0));
    fs::create_dir_all(home.join("chart/templates"))?;
    fs::write(
        home.join("chart/Chart.yaml"),
        "{apiVersion: v2, name: shop, version: 1.0.0}",
    )?;
    for number in 0..count {
        let mut map = objects::config_map(&objects::name(number));
        (map["apiVersion"], map["kind"], map["data"]["edition"]) = (
            "v1".into(),
            "ConfigMap".into(),
            "e{{ .Values.edition }}".into(),
        );
        fs::write(
            home.join(format!("chart/templates/{number}.yaml")),
            map.to_string(),
        )?;
    }
    let direct = home.join("direct");
    lab::write_kubeconfig(&direct, &regions.relays[2..])?;
    let upgrade = |kubeconfig: &std::path::Path, namespace: &str| {
        edition.update(|it| it + 1);
        let line = format!(
            "upgrade --install --create-namespace shop ./chart -n {namespace} --set edition={}",
            edition.get()
        );
        Ok(Sample::of(vec![run(&helm, kubeconfig, home, &line)?]))
    };
    let contenders: [Contender; 2] = [
        (
            "kubemeld, to 3 members",
            Box::new(|| upgrade(&proxy.kubeconfig(), "distant-helm")),
        ),
        (
            "direct, to 1",
            Box::new(|| upgrade(&direct, "distant-helm-directly")),
        ),
    ];
    let (samples, work) = (
        stage.compare(&contenders)?,
        format!("`helm upgrade` of {count} objects"),
    );
    report.samples(&format!("{work}, 100 ms away"), &contenders, &samples);
    report.target(
        &format!("{work}: time against direct"),
        samples[0].time_against(&samples[1]),
        "×",
        Bound::AtMost(1.8),
    );
    regions.check(&objects::path("v1", "distant-helm", "configmaps"), count)
}
