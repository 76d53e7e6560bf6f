//! Lists and watches a member's CRDs.
//!
//! The proxy's credential needs only discovery, so a refusal is no error: the member is then known
//! by its discovery alone, and asked again now and then.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use super::tracker::{PAUSE, State, Tracker};
use super::{Crd, Shared, fetch};
use crate::api::split::ValueReader;
use crate::api::{ApiError, Query, ResponseExt, media, object};
use crate::member::Outgoing;
use crate::member::timeouts::within;

/// Pages are small, since one CRD can be a megabyte.
const PAGE_SIZE: &str = "50";
const WATCH_SECONDS: u64 = 300;
/// After this, the member is served from its discovery alone until the list is complete.
const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(4);
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Value,
    #[serde(borrow)]
    items: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Named {
    metadata: Value,
}

enum Change {
    Written(Crd),
    Deleted(String),
    None,
}

impl Tracker {
    pub(super) async fn follow_crds(self: Arc<Self>) {
        let mut health = self.member.watch_health();
        loop {
            let path = self.wait_for(path_of_crds).await;
            let Err(error) = self.list_and_watch(path).await;
            tracing::debug!(
                "not watching the CRDs of member {:?}: {error}",
                self.member.name()
            );
            let refused = matches!(error.code(), StatusCode::FORBIDDEN | StatusCode::NOT_FOUND);
            self.update(|state| {
                (state.crds_tried, state.watching) = (true, false);
                state.crds_refused |= refused;
            });
            let pause = match error.code() {
                StatusCode::GONE => Duration::from_millis(200),
                _ if refused => PAUSE_AFTER_REFUSAL,
                _ => PAUSE,
            };
            let seen = self.state.borrow().discovery.clone();
            let outdated =
                |state: &State| (state.crds.is_some() && state.discovery != seen).then_some(());
            tokio::select! {
                () = sleep(pause) => {}
                () = self.wait_for(outdated) => {}
                Ok(()) = health.changed() => {}
            }
        }
    }

    async fn list_and_watch(&self, path: &str) -> Result<std::convert::Infallible, ApiError> {
        let mut listing = pin!(self.list(path));
        let listed = match within(FIRST_LIST_TIMEOUT, &mut listing).await {
            Some(listed) => listed,
            None => {
                self.update(|state| state.crds_tried = true);
                listing.await
            }
        };
        if listed
            .as_ref()
            .is_err_and(|error| error.code() == StatusCode::FORBIDDEN)
        {
            self.forget_crds().await;
        }
        let mut version = listed?;
        loop {
            let began = Instant::now();
            // Something on the way may lose the end of the stream.
            let overdue = Duration::from_secs(WATCH_SECONDS + 30);
            timeout(overdue, self.watch(path, &mut version))
                .await
                .unwrap_or(Ok(()))?;
            sleep(Duration::from_secs(1).saturating_sub(began.elapsed())).await;
        }
    }

    /// The right to list them was taken away, so what is known of them would go stale. Their
    /// groups must be read from discovery first, or they would seem deleted in between.
    async fn forget_crds(&self) {
        if self.state.borrow().crds.is_some() {
            self.update(|state| state.watching = false);
            let round = self.request_round();
            let read = |state: &State| state.rounds_ended >= round && state.problem.is_none();
            self.wait_for(|state| read(state).then_some(())).await;
            self.update(|state| (state.crds, state.crds_refused) = (None, true));
        }
    }

    /// Replaces the known CRDs, and gives the version to watch from.
    async fn list(&self, path: &str) -> Result<String, ApiError> {
        let mut crds = BTreeMap::new();
        let mut query = Query::default().with("limit", PAGE_SIZE);
        let metadata = loop {
            let page = fetch::get(&self.member, &format!("{path}{query}")).await?;
            let (metadata, listed) = self.parse(page.into_bytes(), parse_page).await?;
            crds.extend(
                listed
                    .into_iter()
                    .map(|crd| (crd.name.clone(), Arc::new(crd))),
            );
            match metadata["continue"]
                .as_str()
                .filter(|token| !token.is_empty())
            {
                Some(token) => query.set("continue", token),
                None => break metadata,
            }
        };
        self.update(|state| {
            let before = state.crds.take().into_iter().flat_map(BTreeMap::into_keys);
            let gone = before.filter(|name| !crds.contains_key(name));
            state
                .deleted
                .extend(gone.map(|name| (name, Instant::now())));
            (state.crds, state.crds_tried) = (Some(crds), true);
        });
        Ok(resource_version(&metadata))
    }

    async fn watch(&self, path: &str, version: &mut String) -> Result<(), ApiError> {
        let query = Query::default()
            .with("watch", "true")
            .with("allowWatchBookmarks", "true")
            .with("timeoutSeconds", WATCH_SECONDS.to_string())
            .with("resourceVersion", version.as_str());
        let request = Outgoing::get(path, media::JSON).with_query(&query);
        let response = self.member.send(request).await?.success().await?;
        self.update(|state| state.watching = true);
        let mut events = ValueReader::new(response.into_plain_body());
        while let Some(event) = events.next().await? {
            let change;
            (*version, change) = self.parse(event, parse_event).await?;
            self.update(|state| match (change, &mut state.crds) {
                (Change::Written(crd), Some(crds)) => {
                    crds.insert(crd.name.clone(), Arc::new(crd));
                }
                (Change::Deleted(name), Some(crds)) => {
                    crds.remove(&name);
                    state.deleted.insert(name, Instant::now());
                }
                _ => {}
            });
        }
        Ok(())
    }

    /// Schemas are compressed on the way, which is too slow for the async threads.
    async fn parse<T: Send + 'static>(
        &self,
        json: Bytes,
        parser: fn(&[u8], &Shared) -> Result<T, ApiError>,
    ) -> Result<T, ApiError> {
        let shared = self.shared.clone();
        let parsing = spawn_blocking(move || parser(&json, &shared));
        parsing.await.map_err(ApiError::internal)?
    }
}

fn path_of_crds(state: &State) -> Option<&'static str> {
    let mut versions = state.discovery.as_ref()?.group_versions();
    Some(
        if versions.any(|one| one.group == "apiextensions.k8s.io" && one.version == "v1") {
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        } else {
            "/apis/apiextensions.k8s.io/v1beta1/customresourcedefinitions"
        },
    )
}

fn parse_page(json: &[u8], shared: &Shared) -> Result<(Value, Vec<Crd>), ApiError> {
    let page: Page = serde_json::from_slice(json).map_err(ApiError::broken_reply)?;
    let crds = page.items.iter().map(|item| parse_crd(item, shared));
    Ok((page.metadata, crds.collect::<Result<_, _>>()?))
}

/// The event's resourceVersion, and what it changes.
fn parse_event(json: &[u8], shared: &Shared) -> Result<(String, Change), ApiError> {
    let event: Event = serde_json::from_slice(json).map_err(ApiError::broken_reply)?;
    let text = event.object.get();
    if event.r#type == "ERROR" {
        return Err(ApiError::from_status(&object::parse(text.as_bytes())?));
    }
    let Named { metadata } = serde_json::from_str(text).map_err(ApiError::broken_reply)?;
    let change = match event.r#type {
        "ADDED" | "MODIFIED" => Change::Written(parse_crd(event.object, shared)?),
        "DELETED" => Change::Deleted(metadata["name"].as_str().unwrap_or_default().to_owned()),
        _ => Change::None,
    };
    Ok((resource_version(&metadata), change))
}

fn parse_crd(json: &RawValue, shared: &Shared) -> Result<Crd, ApiError> {
    Crd::parse(json.get().as_bytes(), shared).map_err(ApiError::broken_reply)
}

fn resource_version(metadata: &Value) -> String {
    metadata["resourceVersion"]
        .as_str()
        .unwrap_or_default()
        .to_owned()
}
