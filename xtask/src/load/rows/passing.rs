//! Requests that need no translation, through kubemeld and through each peer.

use anyhow::Result;

use crate::lab::release::V1_34;
use crate::load::h2load::{CLIENT_GO, Job, Route};
use crate::load::objects;
use crate::load::peers::Peer;
use crate::load::proxy::Proxy;
use crate::load::report::{Bound, Report};
use crate::load::stage::Stage;

const NAMESPACE: &str = "passing";
const IMAGE: &str = "/spec/containers/0/image";

pub(in crate::load) fn measure(stage: &Stage, report: &mut Report) -> Result<()> {
    let [member] = stage.members_with([V1_34], NAMESPACE)?;
    let (member, count) = (member.admin(), stage.count(250));
    let pods = objects::create_pods(member, NAMESPACE, count)?;
    let proxy = Proxy::start(stage, &[member], &[])?;
    let mut peers = Vec::new();
    for workers in [1, std::thread::available_parallelism()?.get()] {
        let threads = if workers == 1 {
            "one worker"
        } else {
            "a worker for each core"
        };
        peers.push((format!("nginx, {threads}"), Peer::nginx(member, workers)?));
        for (protocol, name) in [("http/1.1", "HTTP/1.1"), ("h2", "HTTP/2")] {
            peers.push((
                format!("HAProxy, {name} upstream, {threads}"),
                Peer::haproxy(member, protocol, workers)?,
            ));
        }
    }
    let (ours, kubectl, direct) = (
        proxy.context(&member.name)?,
        Peer::kubectl(member)?,
        Route::direct(member),
    );
    let mut builds = Vec::new();
    for build in &stage.beside {
        let proxy = Proxy::of_build(build, &[member])?;
        let name = build.file_name().unwrap_or_default().to_string_lossy();
        builds.push((name, proxy.context(&member.name)?, proxy));
    }
    let mut routes = vec![("kubemeld", &ours)];
    routes.extend(builds.iter().map(|(name, route, _)| (&**name, route)));
    if builds.is_empty() {
        routes.extend(
            peers
                .iter()
                .map(|(name, peer)| (name.as_str(), &peer.route)),
        );
        routes.extend([("kubectl proxy", &kubectl.route), ("direct", &direct)]);
    }

    let mut compare = |work: &str, job: Job, is_right: &dyn Fn(&[u8]) -> bool| -> Result<()> {
        let contenders = routes
            .iter()
            .map(|(name, route)| route.contender(name, &job, is_right));
        let contenders = contenders.collect::<Result<Vec<_>>>()?;
        let samples = stage.compare(&contenders)?;
        report.samples(work, &contenders, &samples);
        if !builds.is_empty() {
            return Ok(());
        }
        let ratios = samples[1..=peers.len()]
            .iter()
            .map(|peer| samples[0].cpu_against(peer));
        let what = format!("{work}: CPU against the best of nginx and HAProxy");
        report.target(&what, ratios.fold(0.0, f64::max), "×", Bound::AtMost(1.0));
        Ok(())
    };
    let pod = format!("{pods}/{}", objects::name(0));
    let is_pod = |reply: &[u8]| objects::has(reply, IMAGE);
    compare(
        "Get, 16 clients",
        Job::get(&pod, stage.count(2400), 16),
        &is_pod,
    )?;
    compare(
        "Get, 1 client",
        Job::get(&pod, stage.count(800), 1),
        &is_pod,
    )?;
    let are_pods = |reply: &[u8]| objects::lists(reply, count, IMAGE);
    compare(
        &format!("List of {count}"),
        Job::get(&pods, stage.count(60), 4),
        &are_pods,
    )?;
    let job = Job {
        headers: CLIENT_GO.to_vec(),
        ..Job::get(&pods, stage.count(20), 4)
    };
    let are_pods = |reply: &[u8]| objects::lists_as_protobuf(&objects::inflated(reply), count);
    compare(
        &format!("List of {count} as protobuf with gzip"),
        job,
        &are_pods,
    )
}
