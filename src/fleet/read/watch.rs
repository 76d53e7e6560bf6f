//! Watches: one stream of changes to the merged objects, with none missed and none repeated.
//!
//! A change to one copy can only be shown by merging it with the others, so a [`hub`] holds every
//! copy that a query selects and follows each member. All watches of one caller and query share a
//! hub. Where a watch cannot begin exactly where the client stands it gets 410, and the client
//! lists again.

mod encode;
mod feed;
mod follow;
mod history;
mod hub;
mod lines;
mod pending;
mod resume;
mod sequence;
mod sharing;
mod store;

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;

use super::cursor::Given;
use super::selection::{Selection, invalid_options, mode_for};
use super::shown::Naming;
use crate::api::{ApiError, Body, Request, Response, ResponseExt, media, response};
use crate::fleet::scope::{OnMemberDown, Scope};
use feed::{Feed, Opening};
use sharing::Origin;

#[derive(Default)]
pub(super) struct Watches(sharing::Hubs);

impl Watches {
    pub(super) async fn open(
        &self,
        scope: &Arc<Scope>,
        request: &Request,
    ) -> Result<Response, ApiError> {
        let selection = Arc::new(Selection::new(scope, request).await?);
        let opened = self.feed(&selection, request).await;
        let (body, warnings) = match opened {
            Ok((feed, warnings)) => (feed.into_body(), warnings),
            // An API server says this inside the stream, and some clients look for it only there.
            Err(error) if error.code() == StatusCode::GONE => {
                (Body::from(lines::error(&error)), Vec::new())
            }
            Err(error) => return Err(error),
        };
        let mut response = response(StatusCode::OK, media::JSON, body);
        response.warn_all(&warnings);
        Ok(response)
    }

    async fn feed(
        &self,
        selection: &Arc<Selection>,
        request: &Request,
    ) -> Result<(Feed, Vec<String>), ApiError> {
        let lifetime = match request.query.number("timeoutSeconds")? {
            Some(seconds @ 1..) => seconds.unsigned_abs().min(86_400),
            // The API server's own range, which spreads the clients' reconnections.
            _ => fastrand::u64(1800..3600),
        };
        let bookmarks = request.query.flag("allowWatchBookmarks");
        let start = async |origin: Origin, opening: Opening| {
            let mut joined = self.0.subscribe(selection, &origin).await?;
            let warnings = std::mem::take(&mut joined.warnings);
            let feed = Feed::new(joined, opening, bookmarks, Duration::from_secs(lifetime))?;
            Ok::<_, ApiError>((feed, warnings))
        };
        let (origin, opening) = beginning(selection, request)?;
        let Opening::ChangeSince(version) = opening else {
            return start(origin, opening).await;
        };
        // One object can be taken to its present state even if its history is not known.
        let target = &request.target;
        let is_one_object = selection.plan.naming != Naming::Listed
            && (target.namespace.is_some() || !selection.scope().resource(target)?.namespaced);
        let cursors = self.0.resume_points(selection).cursors(selection, version);
        let fallback = match is_one_object {
            true => start(origin, opening).await,
            false => Err(ApiError::expired(format!(
                "too old resource version: {version} is of an object that this replica has not shown lately"
            ))),
        };
        let is_expired = |error: &ApiError| error.code() == StatusCode::GONE;
        if fallback
            .as_ref()
            .map_or_else(is_expired, |(feed, _)| !feed.is_current())
        {
            for cursor in cursors {
                match start(Origin::Cursor(cursor), Opening::Nothing).await {
                    Err(error) if is_expired(&error) => {}
                    resumed => return resumed,
                }
            }
        }
        fallback
    }
}

/// Reads `resourceVersion` and `sendInitialEvents` as the API server does.
fn beginning(selection: &Selection, request: &Request) -> Result<(Origin, Opening), ApiError> {
    let query = &request.query;
    let initial_events = query
        .get("sendInitialEvents")
        .map(|_| query.flag("sendInitialEvents"));
    let refuse = |problem| Err(invalid_options("resourceVersionMatch", problem));
    match (initial_events, query.get("resourceVersionMatch")) {
        (None, None) | (Some(_), Some("NotOlderThan")) => {}
        (None, Some(_)) => {
            return refuse(
                "resourceVersionMatch is forbidden for watch unless sendInitialEvents is provided",
            );
        }
        (Some(_), _) => {
            return refuse(
                "sendInitialEvents requires setting resourceVersionMatch to NotOlderThan",
            );
        }
    }
    let now = Origin::Now(mode_for(selection.scope(), request));
    // An informer takes whatever it is not sent again for deleted.
    let again = Origin::Now(OnMemberDown::Fail);
    Ok(
        match (
            initial_events,
            selection.membership.parse(query.get("resourceVersion"))?,
        ) {
            (Some(true), Given::Any) => (now, Opening::StateAndMark),
            (Some(true), _) => (again, Opening::StateAndMark),
            (Some(false), Given::Any) => (now, Opening::Nothing),
            (None, Given::Any) => (now, Opening::State),
            (_, Given::Cursor(cursor)) => (Origin::Cursor(cursor), Opening::Nothing),
            (_, Given::Object(version)) => (again, Opening::ChangeSince(version)),
            (_, Given::Foreign) => {
                return Err(ApiError::expired(
                    "too old resource version: it was not issued for this fleet's present members",
                ));
            }
        },
    )
}
