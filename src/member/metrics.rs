//! Prometheus metrics of the requests that each member is sent. They go when the member does.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

/// The requests to one member.
#[derive(Debug)]
pub(crate) struct RequestMetrics {
    member: String,
    /// By verb and code.
    counts: Mutex<BTreeMap<(&'static str, Option<StatusCode>), u64>>,
    durations: Histogram,
}

impl RequestMetrics {
    pub(super) fn new(member: &str) -> Arc<Self> {
        Arc::new(Self {
            member: member.to_owned(),
            counts: Mutex::default(),
            durations: Histogram::new(exponential_buckets(0.001, 2.5, 12)),
        })
    }

    /// `code` is `None` if the member gave no answer.
    pub(super) fn record(&self, verb: &'static str, code: Option<StatusCode>, took: Duration) {
        *self.counts.lock().entry((verb, code)).or_default() += 1;
        self.durations.observe(took.as_secs_f64());
    }
}

/// The metrics of several members, for one scrape.
#[derive(Debug)]
pub(crate) struct Metrics(Vec<Arc<RequestMetrics>>);

impl Metrics {
    pub(crate) fn of(members: impl IntoIterator<Item = Arc<RequestMetrics>>) -> Self {
        Self(members.into_iter().collect())
    }
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let help = "Requests sent to the member; the code is none where it gave no answer";
        let mut series =
            encoder.encode_descriptor("member_requests", help, None, MetricType::Counter)?;
        for metrics in &self.0 {
            for ((verb, code), count) in metrics.counts.lock().iter() {
                let code = code.as_ref().map_or("none", StatusCode::as_str);
                let labels = [
                    ("member", metrics.member.as_str()),
                    ("verb", verb),
                    ("code", code),
                ];
                ConstCounter::new(*count).encode(series.encode_family(&labels)?)?;
            }
        }
        let (name, help) = (
            "member_request_duration_seconds",
            "Time until the member's headers",
        );
        let mut series = encoder.encode_descriptor(name, help, None, MetricType::Histogram)?;
        for metrics in &self.0 {
            let labels = [("member", metrics.member.as_str())];
            metrics.durations.encode(series.encode_family(&labels)?)?;
        }
        Ok(())
    }
}
