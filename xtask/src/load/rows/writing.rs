//! One write after another to three members, beside the same write to one.

use std::cell::Cell;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use reqwest::Method;
use serde_json::{Value, json};

use crate::lab::release::{V1_17, V1_25, V1_34};
use crate::lab::{self, Access, Client};
use crate::load::h2load::{Job, Route};
use crate::load::objects;
use crate::load::proxy::Proxy;
use crate::load::report::Report;
use crate::load::sample::Sample;
use crate::load::stage::{Contender, Stage};

pub(in crate::load) fn measure(stage: &Stage, report: &mut Report) -> Result<()> {
    let members = stage.members_with([V1_17, V1_25, V1_34], "writing")?;
    let members = members.each_ref().map(|it| it.admin());
    objects::create_namespace(members[2], "writing-directly")?;
    let proxy = Proxy::start(stage, &members, &[])?;
    let (count, fleet) = (stage.count(100), proxy.fleet()?);
    objects::create_namespace(&fleet.access, "writing-in-steps")?;
    let in_steps = Writer::new(fleet.clone(), "writing-in-steps", count)?;
    let ours = Writer::new(fleet, "writing", count)?;
    let direct = Writer::new(Route::direct(members[2]), "writing-directly", count)?;

    for (work, job) in [
        ("Create", Writer::create as fn(&Writer) -> Job),
        ("Patch", Writer::patch),
    ] {
        let contenders: [Contender; 3] = [
            (
                "kubemeld, to 3 members",
                Box::new(|| ours.route.run(&job(&ours))),
            ),
            ("direct, to 1", Box::new(|| direct.route.run(&job(&direct)))),
            (
                "direct, to 3 after dry runs",
                Box::new(|| send_in_steps(members, &job(&in_steps))),
            ),
        ];
        let samples = stage.compare(&contenders)?;
        report.samples(&format!("{work} a ConfigMap"), &contenders, &samples);
    }
    members.iter().try_for_each(|member| ours.check(member))
}

/// The least that a write takes if a refusal is to change no member: a dry run on all, the write
/// on the first, and then on the others. There is no proxy, no read and no journal.
fn send_in_steps(members: [&Access; 3], job: &Job) -> Result<Sample> {
    let (method, body) = job.write.as_ref().context("the job is no write")?;
    let clients = members.iter().map(|member| member.multiplexing_client());
    let clients = clients.collect::<Result<Vec<_>>>()?;
    let step = async |clients: &[Client], path: &str, body: &Value| {
        let send = async |client: &Client| -> Result<()> {
            let request = client.request(method.clone(), path).body(body.to_string());
            let request =
                (job.headers.iter()).fold(request, |it, (name, value)| it.header(*name, *value));
            let reply = request.send().await?;
            let (code, text) = (reply.status(), reply.text().await?);
            ensure!(code.is_success(), "{path} got {code}: {text}");
            Ok(())
        };
        try_join_all(clients.iter().map(send)).await
    };
    let mut latencies = Vec::new();
    lab::block_on(async {
        for (number, path) in (0..job.requests).zip(job.paths.iter().cycle()) {
            // A name that members make up can be taken, and old ones do not try another.
            let mut body = body.clone();
            if let Some(stem) = body["metadata"]["generateName"].as_str() {
                body["metadata"] = json!({"name": format!("{stem}{number}")});
            }
            let began = Instant::now();
            step(&clients, &format!("{path}?dryRun=All"), &body).await?;
            step(&clients[..1], path, &body).await?;
            step(&clients[1..], path, &body).await?;
            latencies.push(began.elapsed());
        }
        Ok(Sample::of(latencies))
    })
}

struct Writer {
    route: Route,
    all: String,
    /// Of each job, and of the objects that are patched.
    count: usize,
    creates: Cell<usize>,
    patches: Cell<usize>,
}

impl Writer {
    fn new(route: Route, namespace: &str, count: usize) -> Result<Self> {
        let all = objects::path("v1", namespace, "configmaps");
        let first = (0..count).map(|number| objects::config_map(&objects::name(number)));
        objects::create(&route.access, &all, first)?;
        Ok(Self {
            route,
            all,
            count,
            creates: Cell::new(1),
            patches: Cell::new(0),
        })
    }

    fn create(&self) -> Job {
        self.creates.update(|jobs| jobs + 1);
        let mut object = objects::config_map("");
        object["metadata"] = json!({"generateName": format!("made-{}-", self.creates.get())});
        Job {
            headers: vec![("content-type", "application/json")],
            write: Some((Method::POST, object)),
            ..Job::get(&self.all, self.count, 1)
        }
    }

    /// Each job sets a new value, since a patch that changes nothing writes nothing.
    fn patch(&self) -> Job {
        self.patches.update(|jobs| jobs + 1);
        let paths = (0..self.count).map(|number| format!("{}/{}", self.all, objects::name(number)));
        Job {
            paths: paths.collect(),
            headers: vec![("content-type", "application/merge-patch+json")],
            write: Some((
                Method::PATCH,
                json!({"data": {"round": self.patches.get().to_string()}}),
            )),
            ..Job::get(&self.all, self.count, 1)
        }
    }

    fn check(&self, member: &Access) -> Result<()> {
        let list = lab::block_on(member.client()?.get(&self.all))?;
        let items = list["items"].as_array().map_or(&[][..], Vec::as_slice);
        let last = self.patches.get().to_string();
        let patched = items
            .iter()
            .filter(|item| item["data"]["round"] == last)
            .count();
        let wanted = (self.creates.get() * self.count, self.count);
        ensure!(
            (items.len(), patched) == wanted,
            "{} lacks some of the writes",
            member.name
        );
        Ok(())
    }
}
