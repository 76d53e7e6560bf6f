//! Lists merged from three members: their time, and the memory that they take.

use anyhow::Result;
use serde_json::{Value, json};

use crate::lab;
use crate::lab::release::{V1_17, V1_25, V1_34};
use crate::load::h2load::{Job, Route};
use crate::load::mock::{Collection, Mock, Recording};
use crate::load::objects;
use crate::load::proxy::Proxy;
use crate::load::report::{Bound, Report};
use crate::load::sample::{Sample, megabytes};
use crate::load::stage::{Contender, Stage};

const NODE: &str = "/spec/nodeName";

/// How many of `total` pods the member with this index has.
fn share(total: usize, index: usize) -> usize {
    (total + index) / 3
}

pub(in crate::load) fn merged(stage: &Stage, report: &mut Report) -> Result<()> {
    const NAMESPACE: &str = "merging";
    let members = stage.members_with([V1_17, V1_25, V1_34], NAMESPACE)?;
    let (members, total) = (members.each_ref().map(|it| it.admin()), stage.count(10_000));
    let job = Job::get(&objects::path("v1", NAMESPACE, "pods"), 1, 1);
    for (index, member) in members.iter().enumerate() {
        let count = share(total, index);
        objects::create_pods(member, NAMESPACE, count)?;
        drop(
            Route::direct(member)
                .contender("a member", &job, |it| objects::lists(it, count, NODE))?,
        );
    }
    let proxy = Proxy::start(stage, &members, &[])?;
    let in_parallel = || -> Result<Sample> {
        let samples = lab::in_parallel(members, |member| Route::direct(member).run(&job));
        let samples = samples.into_iter().collect::<Result<Vec<_>>>()?;
        Ok(samples
            .into_iter()
            .max_by_key(|it| it.p50)
            .unwrap_or_default())
    };
    let contenders: [Contender; 2] = [
        proxy
            .fleet()?
            .contender("kubemeld", &job, |it| objects::lists(it, total, NODE))?,
        ("direct, in parallel", Box::new(in_parallel)),
    ];
    let samples = stage.compare(&contenders)?;
    let work = format!("Merged list of {total} pods");
    report.samples(
        &format!("{work} ({:.0} MB)", megabytes(samples[0].bytes)),
        &contenders,
        &samples,
    );
    let what = format!("{work}: time against direct");
    report.target(
        &what,
        samples[0].time_against(&samples[1]),
        "×",
        Bound::AtMost(1.2),
    );
    Ok(())
}

/// The same Deployments in three namespaces: plain, with an image that every member overrides, and split.
pub(in crate::load) fn differing(stage: &Stage, report: &mut Report) -> Result<()> {
    let members = stage.members_with([V1_17, V1_25, V1_34], "differing")?;
    let proxy = Proxy::start(stage, &members.each_ref().map(|it| it.admin()), &[])?;
    let (fleet, count) = (proxy.fleet()?, stage.count(500));
    let images = json!([{"images": {"registry.example.com": "${member.name}.example.com"}}]);
    let contender = |name: &'static str, annotations: Value| -> Result<Contender<'_>> {
        let path = objects::path("apps/v1", name, "deployments");
        objects::create_namespace(&fleet.access, name)?;
        objects::create(
            &fleet.access,
            &path,
            (0..count).map(|number| objects::deployment(number, &annotations)),
        )?;
        let is_as_written = |reply: &[u8]| {
            let list: Value = serde_json::from_slice(reply).unwrap_or_default();
            let reads_back = |(number, item): (usize, &Value)| {
                let written = objects::deployment(number, &annotations);
                ["/spec/replicas", "/spec/template/spec/containers/0/image"]
                    .iter()
                    .all(|it| item.pointer(it) == written.pointer(it))
            };
            list["items"]
                .as_array()
                .is_some_and(|all| all.len() == count && all.iter().enumerate().all(reads_back))
        };
        fleet.contender(name, &Job::get(&path, 1, 4), is_as_written)
    };
    let contenders = [
        contender("plain", json!({}))?,
        contender(
            "overridden",
            json!({"kubemeld.io/overrides": images.to_string()}),
        )?,
        contender("split", json!({"kubemeld.io/split": "even"}))?,
    ];
    let samples = stage.compare(&contenders)?;
    let work = format!("Merged list of {count} Deployments");
    report.samples(&work, &contenders, &samples);
    for ((name, _), sample) in contenders.iter().zip(&samples).skip(1) {
        let what = format!("{work}, {name}: CPU against plain");
        report.target(
            &what,
            sample.cpu_against(&samples[0]),
            "×",
            Bound::AtMost(1.5),
        );
    }
    Ok(())
}

pub(in crate::load) fn unpaged(stage: &Stage, report: &mut Report) -> Result<()> {
    const NAMESPACE: &str = "streaming";
    let [member] = stage.members_with([V1_34], NAMESPACE)?;
    let member = member.admin();
    let (pods, recording) = (
        objects::create_pods(member, NAMESPACE, 1)?,
        Recording::of(member)?,
    );
    for total in [stage.count(10_000), stage.count(100_000)] {
        let mock = |index: usize| {
            let collection = Collection::copying(member, &pods, share(total, index))?;
            Mock::start(&format!("mock-{index}"), &recording, Some(collection))
        };
        let mocks = [mock(0)?, mock(1)?, mock(2)?];
        let proxy = Proxy::start(stage, &mocks.each_ref().map(|it| &it.access), &[])?;
        let idle = proxy.usage().resident()?;
        let is_right = |reply: &[u8]| objects::lists(reply, total, NODE);
        let contenders =
            [proxy
                .fleet()?
                .contender("kubemeld", &Job::get(&pods, 1, 1), is_right)?];
        let samples = stage.compare(&contenders)?;
        let work = format!("Unpaged list of {total} pods");
        let size = megabytes(samples[0].bytes);
        report.samples(
            &format!("{work} ({size:.0} MB), mocks"),
            &contenders,
            &samples,
        );
        let more = samples[0].peak.map_or(f64::NAN, megabytes) - megabytes(idle);
        report.target(
            &format!("{work}: memory above idle"),
            more,
            " MB",
            Bound::Under(50.0),
        );
    }
    Ok(())
}
