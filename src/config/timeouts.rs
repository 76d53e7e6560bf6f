//! The `timeouts` key, at the top level and on each member.

use std::time::Duration;

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::Deserialize;

use super::error::ConfigError;
use crate::member::Timeouts;

const MAX_TIMEOUT: SignedDuration = SignedDuration::from_hours(1);

/// How long kubemeld waits for a member, each such as `30s` or `2m`.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct TimeoutKeys {
    /// For a connection, with its TLS handshake. The default is 15s.
    #[schemars(with = "Option<String>")]
    connect: Option<SignedDuration>,
    /// For any sign of life after a probe, before the member counts as down. The default is 4s.
    #[schemars(with = "Option<String>")]
    probe: Option<SignedDuration>,
    /// For the headers of a reply. The default is 2m.
    #[schemars(with = "Option<String>")]
    request: Option<SignedDuration>,
}

impl TimeoutKeys {
    /// Checks these keys, which stand at `key`, and takes those that are not set from `defaults`.
    pub(super) fn resolve(
        self,
        key: &str,
        defaults: Timeouts,
        problems: &mut ConfigError,
    ) -> Timeouts {
        let mut resolve = |name: &str, given: Option<SignedDuration>, default: Duration| {
            if given.is_some_and(|given| !given.is_positive() || given > MAX_TIMEOUT) {
                problems.add(format!(
                    "{key}.{name}: it must be above zero and at most 1h"
                ));
            }
            given.map_or(default, SignedDuration::unsigned_abs)
        };
        Timeouts {
            connect: resolve("connect", self.connect, defaults.connect),
            probe: resolve("probe", self.probe, defaults.probe),
            request: resolve("request", self.request, defaults.request),
        }
    }
}
