//! The same objects in the version that a member serves and in one that it lacks.

use anyhow::Result;
use serde_json::{Value, json};

use crate::lab::Member;
use crate::lab::release::{V1_17, V1_34};
use crate::load::h2load::{CLIENT_GO, Job, Route};
use crate::load::objects::{self, INGRESS_BETA, INGRESS_V1};
use crate::load::proxy::Proxy;
use crate::load::report::{Bound, Report};
use crate::load::sample::{Sample, megabytes};
use crate::load::stage::Stage;

const NAMESPACE: &str = "translation";

/// An apiVersion, and a field that its objects have. Where the versions differ in shape, only it has.
type Version = (&'static str, &'static str);

const INGRESS_NEW: Version = (
    INGRESS_V1,
    "/spec/rules/0/http/paths/1/backend/service/name",
);
const INGRESS_OLD: Version = (
    INGRESS_BETA,
    "/spec/rules/0/http/paths/1/backend/serviceName",
);
const HPA_NEW: Version = ("autoscaling/v2", "/spec/metrics/1/pods/metric/name");
const HPA_OLD: Version = ("autoscaling/v2beta1", "/spec/metrics/1/pods/metricName");
const DEPLOYMENT_NEW: Version = ("apps/v1", "/spec/selector");
const DEPLOYMENT_OLD: Version = ("extensions/v1beta1", "/spec/selector");
const WIDGET_NEW: Version = ("example.com/v1", "/spec/scale/replicas");
const WIDGET_OLD: Version = ("example.com/v1beta1", "/spec/timeoutSeconds");

/// The rules of the example in `docs/rules.md`, of which one step is in CEL.
const WIDGET_RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/load/widget-rules.yaml");

pub(in crate::load) fn measure(stage: &Stage, report: &mut Report) -> Result<()> {
    let [old, new] = stage.members_with([V1_17, V1_34], NAMESPACE)?;
    for (member, versions) in [
        (&old, [INGRESS_OLD, INGRESS_NEW]),
        (&new, [INGRESS_NEW, INGRESS_OLD]),
    ] {
        let make = |number: usize| objects::ingress(versions[0].0, &objects::name(number));
        let way = Way::new(
            stage,
            member,
            ["Ingress", "ingresses"],
            versions,
            5000,
            make,
        )?;
        let [ours, direct] = way.measure(report)?;
        let what = format!("Translated list, {}: time against direct", way.name);
        report.target(&what, ours.time_against(&direct), "×", Bound::AtMost(1.2));
        way.list(report, &CLIENT_GO)?;
    }
    let names = ["HPA", "horizontalpodautoscalers"];
    let autoscalers = Way::new(stage, &new, names, [HPA_NEW, HPA_OLD], 1000, |it| {
        objects::autoscaler(&objects::name(it))
    })?;
    autoscalers.measure(report)?;
    let (names, versions) = (
        ["Deployment", "deployments"],
        [DEPLOYMENT_NEW, DEPLOYMENT_OLD],
    );
    let make = |number: usize| objects::deployment(number, &json!({}));
    Way::new(stage, &new, names, versions, 1000, make)?.measure(report)?;

    objects::define_widgets(new.admin())?;
    let (names, versions) = (["Widget", "widgets"], [WIDGET_NEW, WIDGET_OLD]);
    Way::new(stage, &new, names, versions, 1000, |it| {
        objects::widget(&objects::name(it))
    })?
    .measure(report)
    .map(drop)
}

/// One kind on one member, with a proxy before it.
struct Way<'a> {
    stage: &'a Stage,
    name: String,
    plural: &'static str,
    served: Version,
    lacking: Version,
    count: usize,
    ours: Route,
    direct: Route,
    _proxy: Proxy,
}

impl<'a> Way<'a> {
    fn new(
        stage: &'a Stage,
        member: &Member,
        [kind, plural]: [&'static str; 2],
        [served, lacking]: [Version; 2],
        count: usize,
        make: impl Fn(usize) -> Value,
    ) -> Result<Self> {
        let (release, member, count) = (member.release(), member.admin(), stage.count(count));
        let all = (0..count).map(make);
        objects::create(member, &objects::path(served.0, NAMESPACE, plural), all)?;
        let proxy = Proxy::start(stage, &[member], &["--rules", WIDGET_RULES])?;
        let version = lacking.0.rsplit('/').next().unwrap_or_default();
        Ok(Self {
            stage,
            name: format!("{kind} {version} on {release}"),
            plural,
            served,
            lacking,
            count,
            ours: proxy.context(&member.name)?,
            direct: Route::direct(member),
            _proxy: proxy,
        })
    }

    /// Reports a get and a plain list, and gives that list as [`Self::list`] does.
    fn measure(&self, report: &mut Report) -> Result<[Sample; 2]> {
        self.get(report)?;
        let [ours, direct] = self.list(report, &[])?;
        let speed = megabytes(direct.bytes) / ours.cpu_seconds();
        let what = format!("Translated list, {}: speed per core", self.name);
        report.target(&what, speed, " MB/s", Bound::AtLeast(150.0));
        Ok([ours, direct])
    }

    fn get(&self, report: &mut Report) -> Result<()> {
        let get = |name, (version, field): Version| {
            let all = objects::path(version, NAMESPACE, self.plural);
            let path = format!("{all}/{}", objects::name(0));
            let job = Job::get(&path, self.stage.count(2400), 16);
            self.ours
                .contender(name, &job, |reply| objects::has(reply, field))
        };
        let contenders = [
            get("kubemeld, translated", self.lacking)?,
            get("kubemeld, untranslated", self.served)?,
        ];
        let samples = self.stage.compare(&contenders)?;
        report.samples(&format!("Get, {}", self.name), &contenders, &samples);
        let what = format!("Translated get, {}: CPU against untranslated", self.name);
        report.target(
            &what,
            samples[0].cpu_against(&samples[1]),
            "×",
            Bound::AtMost(1.5),
        );
        Ok(())
    }

    /// Translated, and direct.
    fn list(
        &self,
        report: &mut Report,
        headers: &[(&'static str, &'static str)],
    ) -> Result<[Sample; 2]> {
        let list = |name, route: &Route, (version, field): Version| {
            let job = Job {
                headers: headers.to_vec(),
                ..Job::get(&objects::path(version, NAMESPACE, self.plural), 3, 1)
            };
            let is_right = |reply: &[u8]| {
                let reply = objects::inflated(reply);
                objects::lists(&reply, self.count, field)
                    || version == self.served.0 && objects::lists_as_protobuf(&reply, self.count)
            };
            route.contender(name, &job, is_right)
        };
        let contenders = [
            list("kubemeld, translated", &self.ours, self.lacking)?,
            list("direct", &self.direct, self.served)?,
        ];
        let samples = self.stage.compare(&contenders)?;
        let size = match headers {
            [] => format!("{:.0} MB", megabytes(samples[1].bytes)),
            _ => "as client-go asks".to_owned(),
        };
        let work = format!("List of {} ({size}), {}", self.count, self.name);
        report.samples(&work, &contenders, &samples);
        Ok([samples[0], samples[1]])
    }
}
