//! A thousand objects at once, with distant members: replay, `join`, `sync` and delete-collection.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Regions, run};
use crate::lab::{self, Access};
use crate::load::objects;
use crate::load::proxy::Proxy;
use crate::load::report::{Bound, Report};
use crate::load::stage::Stage;

const NAMESPACE: &str = "bulk";

pub(in crate::load) fn measure(stage: &Stage, report: &mut Report) -> Result<()> {
    let (mut regions, count) = (Regions::new(stage)?, stage.count(1000));
    let mut row = |work: &str, took: Duration| {
        let what = format!("{work} of {count} objects, 100 ms away: speed");
        report.target(
            &what,
            count as f64 / took.as_secs_f64(),
            " a second",
            Bound::AtLeast(100.0),
        );
    };
    row(
        "Replay in 50 namespaces",
        replay(stage, &mut regions, count)?,
    );

    let maps = objects::path("v1", NAMESPACE, "configmaps");
    let [old, middle, new] = regions.members.each_ref().map(|it| it.admin());
    let nearby = Proxy::start(stage, &[old, middle], &[])?;
    objects::create_namespace(&nearby.fleet()?.access, NAMESPACE)?;
    objects::create(
        &nearby.fleet()?.access,
        &maps,
        (0..count).map(|it| objects::config_map(&objects::name(it))),
    )?;
    let (proxy, home) = (
        Proxy::start(stage, &regions.contexts(), &[])?,
        lab::scratch("home")?,
    );
    let command = |line: String| {
        run(
            &stage.kubemeld,
            &proxy.kubeconfig(),
            home.path(),
            &format!("{line} --yes -n {NAMESPACE}"),
        )
    };
    row(
        "`join`",
        command(format!("join {} --from {}", new.name, middle.name))?,
    );
    regions.check(&maps, count)?;

    let client = new.client()?;
    let edit = |number: usize| {
        let request = client.request(Method::PATCH, &format!("{maps}/{}", objects::name(number)));
        let request = request
            .header("content-type", "application/merge-patch+json")
            .body(r#"{"data":{"drift":"1"}}"#);
        async { request.send().await?.error_for_status().map(drop) }
    };
    lab::block_on(
        stream::iter(0..count)
            .map(edit)
            .buffer_unordered(16)
            .try_collect::<()>(),
    )?;
    row(
        "`sync`",
        command(format!("sync --from {} --to {}", middle.name, new.name))?,
    );
    let repaired = lab::block_on(client.get(&maps))?;
    anyhow::ensure!(
        !repaired["items"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|it| it["data"]["drift"] == "1"),
        "sync has left drift"
    );

    let (client, began) = (proxy.fleet()?.access.client()?, Instant::now());
    lab::block_on(client.send(Method::DELETE, &maps, &json!({})))?;
    row("Delete-collection", began.elapsed());
    regions.check(&maps, 0)
}

/// The time from a member's return until it has all the writes that it had missed.
fn replay(stage: &Stage, regions: &mut Regions, count: usize) -> Result<Duration> {
    // The other members are near, since only the replay is measured.
    let contexts: [&Access; 3] = [
        regions.members[0].admin(),
        regions.members[1].admin(),
        regions.relays[2].as_ref(),
    ];
    let proxy = Proxy::configured(stage, &contexts, json!({"onMemberDown": "partial"}))?;
    let (fleet, namespaces) = (proxy.fleet()?.access, stage.count(50));
    let name = |number: usize| format!("replay-{number}");
    objects::create(
        &fleet,
        "/api/v1/namespaces",
        (0..namespaces).map(|it| json!({"metadata": {"name": name(it)}})),
    )?;
    regions.relays[2].cut();
    let map = |number: usize| json!({"metadata": {"name": objects::name(number), "labels": {"row": "replay"}}});
    for namespace in 0..namespaces {
        objects::create(
            &fleet,
            &objects::path("v1", &name(namespace), "configmaps"),
            (0..count / namespaces).map(map),
        )?;
    }
    regions.relays[2].heal()?;
    let (client, mut began) = (fleet.client()?, None);
    let took = lab::poll("the replay", Duration::from_secs(600), || {
        let status: Value = lab::block_on(client.get("/kubemeld/v1/status"))?;
        if status["members"][2]["problem"].is_null() {
            began.get_or_insert_with(Instant::now);
        }
        Ok(began
            .filter(|_| status["pending"] == json!([]))
            .map(|it| it.elapsed()))
    })?;
    regions.check("/api/v1/configmaps?labelSelector=row%3Dreplay", count)?;
    Ok(took)
}
