//! Notes which members a request wrote to, for its audit line.
//!
//! The layers between fan out within the request's own task, so a task-local list needs nothing
//! from them.

use std::cell::RefCell;

use http::StatusCode;
use serde::Deserialize;

use crate::api::{Request, text};

/// The last write to one member.
#[derive(Debug)]
pub(crate) struct Written {
    pub(crate) member: String,
    /// The name in the body of a create, where that is JSON.
    pub(crate) name: Option<String>,
    /// `None` if the member did not answer.
    pub(crate) code: Option<StatusCode>,
}

tokio::task_local! {
    static WRITTEN: RefCell<Vec<Written>>;
}

pub(crate) async fn recording_writes<T>(work: impl Future<Output = T>) -> (T, Vec<Written>) {
    WRITTEN
        .scope(RefCell::default(), async {
            (work.await, WRITTEN.with(RefCell::take))
        })
        .await
}

impl Written {
    /// `None` if `request` cannot change the member.
    pub(super) fn begin(member: &str, request: &Request) -> Option<Self> {
        let name = || {
            request
                .target
                .name
                .is_none()
                .then(|| name_in(&request.body))
                .flatten()
        };
        (request.is_write() && !request.is_dry_run()).then(|| Self {
            member: member.to_owned(),
            name: name(),
            code: None,
        })
    }

    pub(super) fn finish(self, code: Option<StatusCode>) {
        // Outside a request, such as in a replay, nobody is listening.
        let _ = WRITTEN.try_with(|written| {
            let mut written = written.borrow_mut();
            written.retain(|earlier| earlier.member != self.member);
            written.push(Self { code, ..self });
        });
    }
}

/// Skims the body without building it, and only where there is an audit log to tell.
fn name_in(body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        name: String,
    }
    let audited = tracing::enabled!(target: "kubemeld::audit", tracing::Level::INFO);
    let object: Object = serde_json::from_slice(Some(body).filter(|_| audited)?).ok()?;
    Some(text::excerpt(&object.metadata.name))
}
