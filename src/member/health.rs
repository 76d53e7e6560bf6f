//! Whether a member is up, as the probes and the requests that fail have last found it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::link::LinkError;
use crate::api::{ApiError, Fault};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Health {
    /// The first probe has not ended. Requests are tried.
    Starting,
    Up,
    Down(Arc<str>),
    /// It may well be up, but the proxy's credential does not work.
    Unauthorized(Arc<str>),
}

impl Health {
    pub(crate) fn is_up(&self) -> bool {
        *self == Self::Up
    }

    /// What is wrong, worded to follow the member's name; `None` while requests are tried.
    pub(crate) fn problem(&self) -> Option<String> {
        match self {
            Self::Starting | Self::Up => None,
            Self::Down(reason) => Some(format!("is unreachable: {reason}")),
            Self::Unauthorized(reason) => Some(format!("has no working credentials: {reason}")),
        }
    }
}

#[derive(Debug)]
pub(super) struct Monitor {
    member: String,
    health: watch::Sender<Health>,
    /// How long the last answered probe took.
    pub(super) latency: Mutex<Option<Duration>>,
    /// Whether any request has succeeded since the current probe began.
    pub(super) serving: AtomicBool,
    /// Whether a request has been refused since the exec plugin last ran.
    pub(super) wanted: AtomicBool,
}

impl Monitor {
    pub(super) fn new(member: &str, health: Health) -> Self {
        Self {
            member: member.to_owned(),
            health: watch::Sender::new(health),
            serving: AtomicBool::new(false),
            wanted: AtomicBool::new(false),
            latency: Mutex::default(),
        }
    }

    pub(super) fn health(&self) -> Health {
        self.health.borrow().clone()
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<Health> {
        self.health.subscribe()
    }

    pub(super) fn refusal(&self) -> Option<ApiError> {
        self.refusal_in(&self.health.borrow())
    }

    fn refusal_in(&self, health: &Health) -> Option<ApiError> {
        let problem = health.problem()?;
        let fault = match health {
            Health::Unauthorized(_) => Fault::Credentials,
            _ => Fault::NotSent,
        };
        Some(ApiError::unavailable(format!("member {:?} {problem}", self.member)).with_fault(fault))
    }

    /// Notes a failed request and gives its caller's error.
    pub(super) fn failed(&self, error: &LinkError) -> ApiError {
        let health = match error {
            LinkError::Request(error) => return error.clone(),
            LinkError::Lost(_) | LinkError::Silent(_) => {
                let message = format!("member {:?} did not answer: {error}", self.member);
                return ApiError::unavailable(message).with_fault(Fault::OutcomeUnknown);
            }
            LinkError::Credentials(problem) => Health::Unauthorized(problem.as_str().into()),
            LinkError::Unreachable(problem) => Health::Down(problem.as_str().into()),
        };
        let refusal = self.refusal_in(&health);
        self.set(health);
        refusal.unwrap_or_else(|| ApiError::internal("a member that is down gave no reason"))
    }

    pub(super) fn set(&self, new: Health) {
        self.health.send_if_modified(|health| {
            let changed = *health != new;
            match new.problem() {
                _ if *health == Health::Starting => {}
                Some(problem) if health.is_up() => {
                    tracing::warn!("member {:?} {problem}", self.member)
                }
                None if changed => tracing::info!("member {:?} is back", self.member),
                _ => {}
            }
            *health = new;
            changed
        });
    }
}
