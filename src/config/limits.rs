//! The `limits` key: what callers may take of the proxy.

use schemars::JsonSchema;
use serde::Deserialize;

use super::error::ConfigError;
use super::origin::Origin;

/// Below this, one request of the largest size would not fit.
const MIN_MEMORY: usize = 16 << 20;

/// What callers may have open at once. Past a limit the answer is 429.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Limits {
    /// Requests in flight, not counting streams.
    pub(crate) requests_per_caller: usize,
    /// Watches, followed logs, execs and port forwards.
    pub(crate) streams_per_caller: usize,
    /// How long a member's word on a token or a permission is trusted. Open watches are checked
    /// this often, and end when their caller has lost access.
    pub(crate) recheck_seconds: u16,
    /// The memory for request bodies, list pages and watches of all callers together, such as
    /// 512Mi. The default follows from the cgroup's limit.
    #[schemars(extend("type" = ["string", "number", "null"]), with = "Option<String>")]
    memory: Option<Quantity>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            requests_per_caller: 1_000,
            streams_per_caller: 10_000,
            recheck_seconds: 10,
            memory: None,
        }
    }
}

impl Limits {
    pub(crate) fn recheck(&self) -> std::time::Duration {
        std::time::Duration::from_secs(self.recheck_seconds.into())
    }

    pub(crate) fn memory_bytes(&self) -> Option<usize> {
        self.memory.map(|Quantity(bytes)| bytes)
    }

    pub(super) fn check(&self, origin: &Origin, problems: &mut ConfigError) {
        if self.memory_bytes().is_some_and(|bytes| bytes < MIN_MEMORY) {
            let key = origin.key("limits.memory");
            problems.add(format!("{key}: it must be at least {}Mi", MIN_MEMORY >> 20));
        }
        for (key, limit) in [
            ("limits.requestsPerCaller", self.requests_per_caller),
            ("limits.streamsPerCaller", self.streams_per_caller),
            ("limits.recheckSeconds", self.recheck_seconds.into()),
        ] {
            if limit == 0 {
                problems.add(format!("{}: it must be at least 1", origin.key(key)));
            }
        }
    }
}

/// A number of bytes, written as a Kubernetes quantity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "serde_json::Value")]
struct Quantity(usize);

impl TryFrom<serde_json::Value> for Quantity {
    type Error = String;

    fn try_from(value: serde_json::Value) -> Result<Self, String> {
        let bytes = crate::schema::quantity::amount(&value).filter(|bytes| *bytes >= 0.0);
        let bytes =
            bytes.ok_or_else(|| format!("{value} is not a quantity such as 512Mi or 2Gi"))?;
        Ok(Self(bytes as usize))
    }
}
