//! Waits until the copies that a join or a drain depends on are ready.

use std::fmt;
use std::time::Duration;

use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use jiff::SignedDuration;
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::running::Proxy;
use super::{Failure, output};
use crate::api::{ApiError, Query};
use crate::fleet::reconcile::copies::{CopyStatus, State};
use crate::fleet::reconcile::report::{Awaited, ObjectName};

const POLL: Duration = Duration::from_secs(1);
/// How often the wait says what it is for.
const REMINDER: Duration = Duration::from_secs(10);
const MAX_PARALLEL_READS: usize = 64;

#[derive(Debug, clap::Args)]
pub(super) struct Wait {
    /// How long to wait for the copies to become ready, such as 90s or 1h
    #[arg(long, default_value = "10m", value_name = "DURATION", value_parser = duration)]
    timeout: Duration,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text
        .parse::<SignedDuration>()
        .ok()
        .and_then(|it| it.try_into().ok());
    parsed.ok_or("write a length of time such as 90s or 10m")
}

#[derive(Serialize)]
pub(super) struct Unready {
    object: ObjectName,
    #[serde(flatten)]
    status: CopyStatus,
}

impl fmt::Display for Unready {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = self.status.reason.as_deref().unwrap_or_default();
        write!(
            formatter,
            "{} on {}: {reason}",
            self.object, self.status.member
        )
    }
}

impl Wait {
    /// Gives the copies that are not ready when the time is up, or when all that are left have failed.
    pub(super) async fn until_ready(
        &self,
        proxy: &Proxy,
        all: &[Awaited],
    ) -> Result<Vec<Unready>, Failure> {
        let (started, progress) = (Instant::now(), ProgressBar::new(all.len() as u64));
        let (mut awaited, mut reminded) = (Vec::from_iter(all), None::<Instant>);
        loop {
            let is_everything = awaited.len() == all.len();
            let mut reads = stream::iter(std::mem::take(&mut awaited))
                .map(async |it| (it, unready(proxy, it).await))
                .buffered(MAX_PARALLEL_READS);
            let mut found = Vec::new();
            while let Some((object, copies)) = reads.next().await {
                let copies = copies?;
                awaited.extend((!copies.is_empty()).then_some(object));
                found.extend(copies);
            }
            progress.set_position((all.len() - awaited.len()) as u64);
            // What was ready at first may not be any more.
            if found.is_empty() && !is_everything {
                awaited = Vec::from_iter(all);
                continue;
            }
            let waiting = found.iter().find(|it| it.status.state != State::Failed);
            let Some(first) = waiting.filter(|_| started.elapsed() < self.timeout) else {
                progress.finish_and_clear();
                return Ok(found);
            };
            if reminded.is_none_or(|at| at.elapsed() > REMINDER) {
                progress.suspend(|| {
                    output::note(&format!(
                        "waiting for {} of {} objects, such as {first}",
                        awaited.len(),
                        all.len()
                    ))
                });
                reminded = Some(Instant::now());
            }
            sleep(POLL).await;
        }
    }
}

async fn unready(proxy: &Proxy, awaited: &Awaited) -> Result<Vec<Unready>, ApiError> {
    let object = &awaited.object;
    let query = Query::default()
        .with("kind", format!("{}.{}", object.resource, object.group))
        .with("name", &object.name)
        .with("namespace", object.namespace.as_deref().unwrap_or("-"));
    let copies: Vec<CopyStatus> = match proxy.get("copies", &query).await {
        // Someone has deleted the object.
        Err(error) if error.code() == http::StatusCode::BAD_REQUEST => Vec::new(),
        read => read?,
    };
    let unready = copies
        .into_iter()
        .filter(|it| awaited.members.contains(&it.member) && it.state.holds_up());
    Ok(unready
        .map(|status| Unready {
            object: object.clone(),
            status,
        })
        .collect())
}
