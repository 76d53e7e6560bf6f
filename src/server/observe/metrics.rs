//! Prometheus metrics. Every label is bounded: by the config, by a fixed list, or by a cap.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use http::StatusCode;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::usage::Usage;
use crate::api::{self, Response, memory};
use crate::fleet::Fleet;
use crate::fleet::rollout::report::Phase;
use crate::journal::{DeliveryState, Journal};
use crate::member;
use crate::server::roster::Roster;

type Labels<const N: usize> = [(&'static str, String); N];
type Verb = [(&'static str, &'static str); 1];

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Answered {
    scope: String,
    verb: &'static str,
    code: u16,
}

pub(in crate::server) struct Metrics {
    requests: Family<Answered, Counter>,
    durations: Family<Verb, Histogram, fn() -> Histogram>,
    pub(in crate::server) reload_failed: Gauge,
    pub(in crate::server) usage: Usage,
}

impl Metrics {
    pub(in crate::server) fn new() -> Self {
        Self {
            requests: Family::default(),
            durations: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.001, 2.5, 12))
            }),
            reload_failed: Gauge::default(),
            usage: Usage::default(),
        }
    }

    /// `scope` is empty for a request that reached none.
    pub(in crate::server) fn record(
        &self,
        scope: String,
        verb: &'static str,
        code: StatusCode,
        took: Duration,
    ) {
        let labels = Answered {
            scope,
            verb,
            code: code.as_u16(),
        };
        self.requests.get_or_create(&labels).inc();
        self.durations
            .get_or_create(&[("verb", verb)])
            .observe(took.as_secs_f64());
    }

    /// What describes the present is read now, so that a removed member leaves no series behind.
    pub(in crate::server) async fn page(
        &self,
        journal: &Journal,
        roster: &Roster,
        fleets: &[(&str, &Fleet)],
        open_streams: usize,
    ) -> Response {
        let entries = journal.entries().await;
        let mut registry = Registry::with_prefix("kubemeld");
        registry.register("requests", "Requests answered", self.requests.clone());
        registry.register(
            "request_duration_seconds",
            "Time until the reply's headers",
            self.durations.clone(),
        );
        registry.register(
            "config_reload_failed",
            "1 while the files on disk are not the ones in use",
            self.reload_failed.clone(),
        );

        let memory = memory::usage();
        let gauges = [
            (
                "open_streams",
                "Watches, followed logs, execs and port forwards",
                open_streams,
            ),
            (
                "memory_limit_bytes",
                "The budget for bodies, list pages and watches",
                memory.limit,
            ),
            (
                "memory_reserved_bytes",
                "How much of the memory budget is in use",
                memory.reserved,
            ),
        ];
        for (name, help, value) in gauges {
            let value = i64::try_from(value).unwrap_or(i64::MAX);
            registry.register(name, help, ConstGauge::new(value));
        }
        registry.register(
            "memory_refusals",
            "Reservations that were refused as more than the caller's share of the memory budget",
            ConstCounter::new(memory.refusals),
        );

        let up = Family::<Labels<1>, Gauge>::default();
        let latency = Family::<Labels<1>, Gauge<f64, AtomicU64>>::default();
        for joined in roster.all() {
            let (member, labels) = (joined.member(), [("member", joined.config.name.clone())]);
            up.get_or_create(&labels)
                .set(member.health().is_up().into());
            if let Some(took) = member.latency() {
                latency.get_or_create(&labels).set(took.as_secs_f64());
            }
        }
        registry.register(
            "member_up",
            "1 while the member answers and takes its credential",
            up,
        );
        registry.register(
            "member_probe_seconds",
            "How long the member's last answered probe took",
            latency,
        );

        let calls = roster.all().iter().map(|joined| joined.member().metrics());
        registry.register_collector(Box::new(member::Metrics::of(calls)));

        // A journal that cannot be read has no series, rather than a reassuring zero.
        if let Ok(entries) = entries {
            let journal = Family::<Labels<1>, Gauge>::default();
            let [pending, held] = ["pending", "held"]
                .map(|state| journal.get_or_create_owned(&[("state", state.to_owned())]));
            // A member that waits for a rollout is not behind.
            let is_owed = |state: &DeliveryState| *state != DeliveryState::Staged;
            for entry in entries
                .iter()
                .filter(|it| it.deliveries.values().any(is_owed))
            {
                let is_held = entry
                    .deliveries
                    .values()
                    .any(|state| matches!(state, DeliveryState::Held(_)));
                if is_held { &held } else { &pending }.inc();
            }
            registry.register(
                "journal_entries",
                "Writes that some member does not have yet",
                journal,
            );
            register_rollouts(&mut registry, fleets);
        }

        let removed = Family::<Labels<4>, Counter>::default();
        for used in self.usage.all() {
            let labels = [
                ("api_version", used.api_version),
                ("resource", used.resource),
                ("user", used.user),
                ("client", used.client),
            ];
            removed
                .get_or_create(&labels.map(|(name, value)| (name, escaped(&value))))
                .inc_by(used.requests);
        }
        registry.register(
            "removed_version_requests",
            "Requests in a version that Kubernetes has removed",
            removed,
        );

        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode(&mut text, &registry);
        api::response(
            StatusCode::OK,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
            text.into(),
        )
    }
}

fn register_rollouts(registry: &mut Registry, fleets: &[(&str, &Fleet)]) {
    let [counts, idle] = [(); 2].map(|()| Family::<Labels<2>, Gauge>::default());
    for (scope, fleet) in fleets {
        let rollouts = fleet.rollout_phases();
        for phase in Phase::ALL {
            let labels = [
                ("scope", (*scope).to_owned()),
                ("phase", phase.label().to_owned()),
            ];
            let seconds = rollouts
                .iter()
                .filter(|it| it.0 == phase)
                .map(|it| it.1.as_secs().cast_signed());
            counts
                .get_or_create(&labels)
                .set(seconds.clone().count() as i64);
            idle.get_or_create(&labels)
                .set(seconds.max().unwrap_or_default());
        }
    }
    registry.register(
        "rollouts",
        "Rollouts that have yet to reach their last stage",
        counts,
    );
    registry.register(
        "rollout_waiting_seconds",
        "The longest that one of them has waited at its present gate",
        idle,
    );
}

/// The encoder writes label values as they are, and these are the callers' own words.
fn escaped(value: &str) -> String {
    value.replace(['\\', '"'], "_")
}
