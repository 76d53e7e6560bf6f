//! Sends requests with `h2load`, and refuses a round in which any reply was not the right one.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde_json::Value;

use super::installed::program;
use super::sample::Sample;
use super::stage::Contender;
use super::usage::Usage;
use crate::lab::{self, Access, Process, process};

/// The headers of a typed client of client-go that prefers protobuf.
pub(super) const CLIENT_GO: [(&str, &str); 2] = [
    ("accept", "application/vnd.kubernetes.protobuf, */*"),
    ("accept-encoding", "gzip"),
];

/// A way to a member.
#[derive(Clone, Debug)]
pub(super) struct Route {
    pub(super) access: Access,
    /// The proxy on the way, if there is one.
    pub(super) usage: Option<Usage>,
}

#[derive(Clone, Debug)]
pub(super) struct Job {
    /// Each connection asks for them in turn.
    pub(super) paths: Vec<String>,
    pub(super) headers: Vec<(&'static str, &'static str)>,
    pub(super) write: Option<(Method, Value)>,
    pub(super) requests: usize,
    /// Each has one request in flight.
    pub(super) connections: usize,
}

impl Job {
    pub(super) fn get(path: &str, requests: usize, connections: usize) -> Self {
        Self {
            paths: vec![path.to_owned()],
            headers: Vec::new(),
            write: None,
            requests: requests.max(connections),
            connections,
        }
    }
}

impl Route {
    pub(super) fn direct(member: impl AsRef<Access>) -> Self {
        Self {
            access: member.as_ref().clone(),
            usage: None,
        }
    }

    /// Has one reply judged by `is_right`; in the rounds, every reply must then be of its size.
    pub(super) fn contender<'a>(
        &self,
        name: &'a str,
        job: &Job,
        is_right: impl Fn(&[u8]) -> bool,
    ) -> Result<Contender<'a>> {
        let reply = self.fetch(job)?;
        let start = String::from_utf8_lossy(&reply[..reply.len().min(500)]);
        ensure!(
            is_right(&reply),
            "{name} answered {} with {start}",
            job.paths[0]
        );
        let (route, job, size) = (self.clone(), job.clone(), reply.len() as u64);
        Ok((name, Box::new(move || route.run_expecting(&job, size))))
    }

    /// The body of one successful reply to the job's first request.
    pub(super) fn fetch(&self, job: &Job) -> Result<bytes::Bytes> {
        let mut request = self.access.client()?.request(Method::GET, &job.paths[0]);
        for (name, value) in &job.headers {
            request = request.header(*name, *value);
        }
        lab::block_on(async { Ok(request.send().await?.error_for_status()?.bytes().await?) })
    }

    fn run_expecting(&self, job: &Job, size: u64) -> Result<Sample> {
        let sample = self.run(job)?;
        // A list's resourceVersion may gain a digit, and gzip depends on where chunks end.
        ensure!(
            sample.bytes.abs_diff(size) <= size / 20,
            "replies to {} had {} bytes, not {size}",
            job.paths[0],
            sample.bytes
        );
        Ok(sample)
    }

    /// The CPU time leaves out the TLS handshakes, as measured with one small request on each
    /// connection. Real clients keep theirs, and the peers' handshakes cost more than kubemeld's.
    pub(super) fn run(&self, job: &Job) -> Result<Sample> {
        let Some(usage) = self.usage else {
            return self.send(job);
        };
        let greeting = Job::get("/version", job.connections, job.connections);
        let handshakes = usage.during(job.requests, || self.send(&greeting))?;
        let sample = usage.during(job.requests, || self.send(job))?;
        let cpu = sample.cpu.zip(handshakes.cpu);
        Ok(Sample {
            cpu: cpu.map(|(all, handshakes)| all.saturating_sub(handshakes)),
            ..sample
        })
    }

    fn send(&self, job: &Job) -> Result<Sample> {
        let folder = lab::scratch("h2load")?;
        let Access { url, token, .. } = &self.access;
        let urls: Vec<String> = job.paths.iter().map(|it| format!("{url}{it}")).collect();
        fs::write(folder.path().join("urls"), urls.join("\n"))?;
        let mut command = process::command(program("h2load", "nghttp2-client")?);
        command.current_dir(folder.path());
        command.args(["--input-file=urls", "--log-file=log"]);
        command.arg(format!("--requests={}", job.requests));
        command.arg(format!("--clients={}", job.connections));
        command.arg(format!("--header=authorization: Bearer {token}"));
        command.args(url.starts_with("http://").then_some("--h1"));
        for (name, value) in &job.headers {
            command.arg(format!("--header={name}: {value}"));
        }
        if let Some((method, body)) = &job.write {
            fs::write(folder.path().join("body"), body.to_string())?;
            command.args(["--data=body", &format!("--header=:method: {method}")]);
        }
        let mut h2load = Process::spawn("h2load", &mut command)?;
        ensure!(h2load.wait()?.success(), "{}", h2load.last_words());
        let log = fs::read_to_string(folder.path().join("log"))?;
        read_outcome(&h2load.stdout(), &log, job.requests)
            .with_context(|| format!("{}: {}", urls[0], h2load.last_words()))
    }
}

fn read_outcome(summary: &str, log: &str, requests: usize) -> Result<Sample> {
    let latency = |line: &str| match line.split('\t').collect::<Vec<_>>()[..] {
        [_, "200" | "201", micros, ..] => micros.parse().ok().map(Duration::from_micros),
        _ => None,
    };
    let latencies: Vec<Duration> = log.lines().filter_map(latency).collect();
    let good = latencies.len();
    ensure!(
        good == requests,
        "only {good} of {requests} replies were good"
    );
    let data = summary
        .rsplit_once(") data")
        .and_then(|(before, _)| before.rsplit('(').next());
    let bytes: u64 = data.context("h2load gave no traffic")?.parse()?;
    Ok(Sample {
        bytes: bytes / requests as u64,
        ..Sample::of(latencies)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fast_error_never_counts() {
        let summary =
            "traffic: 1KB (1000) total, 50B (50) headers (space savings 9%), 900B (900) data";
        let sample = read_outcome(summary, "1\t200\t30\n2\t201\t10\n", 2).unwrap();
        assert_eq!((sample.bytes, sample.p99.as_micros()), (450, 30));
        for bad in [
            "1\t200\t30\n2\t503\t1\n",
            "1\t200\t30\n2\t-1\t1\n",
            "1\t200\t30\n",
        ] {
            assert!(read_outcome(summary, bad, 2).is_err(), "{bad}");
        }
    }
}
