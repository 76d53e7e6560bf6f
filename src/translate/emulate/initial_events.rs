//! `sendInitialEvents` on members that ignore or refuse it.
//!
//! A client that asks for it waits for a bookmark that marks the end of the initial state, and
//! an old member would never send one. So the state is listed, page by page, and sent as `ADDED`
//! events; then comes the bookmark, and then a watch from the list's version.

use bytes::Bytes;
use futures::stream;
use http::StatusCode;
use serde_json::{Value, json};

use crate::api::media::{self, View};
use crate::api::split::ListReader;
use crate::api::{self, ApiError, Body, Request, Response, ResponseExt, object};
use crate::schema::Release;
use crate::translate::call::Call;
use crate::translate::request::validation::invalid_option;
use crate::translate::response::watch::{error_event, line};

const PARAMETER: &str = "sendInitialEvents";

/// From this release, a member that cannot send initial events refuses the parameter.
const KNOWN_SINCE: Release = Release::new(1, 27);
const PAGE_SIZE: &str = "500";

pub(crate) fn is_asked_by(request: &Request) -> bool {
    request.query.get(PARAMETER).is_some()
}

pub(crate) async fn watch(call: &Call) -> Result<Response, ApiError> {
    let (converter, request) = (&call.translated.routing.converter, &call.translated.request);
    if converter.release >= KNOWN_SINCE {
        let answered = call.forward().await;
        let code = answered
            .as_ref()
            .map_or_else(ApiError::code, Response::status);
        if code != StatusCode::UNPROCESSABLE_ENTITY {
            return answered;
        }
    }
    if request.query.get("resourceVersionMatch") != Some("NotOlderThan") {
        return Err(refusal(
            "requires setting resourceVersionMatch to NotOlderThan",
        ));
    }
    let accept = request.accept();
    let (api_version, kind) = match accept.view {
        View::Object => (
            converter.client.api_version.as_str(),
            converter.kind.as_str(),
        ),
        View::Metadata => (accept.meta_version, "PartialObjectMetadata"),
        View::Table => return Err(refusal("is not supported for Tables on this member")),
    };
    let mut watch = request.clone().accepting(accept.header(false));
    watch.headers.remove(http::header::ACCEPT_ENCODING);
    watch.query.remove(PARAMETER);
    watch.query.remove("resourceVersionMatch");
    let sends_state = request.query.flag(PARAMETER);
    if !sends_state
        && watch
            .query
            .get("resourceVersion")
            .is_some_and(|version| version != "0")
    {
        return forward(call, watch).await;
    }
    // Without a version it reads the latest state, which is not older than any.
    let mut list = watch.clone().accepting(accept.header(true));
    for parameter in [
        "watch",
        "resourceVersion",
        "allowWatchBookmarks",
        "timeoutSeconds",
    ] {
        list.query.remove(parameter);
    }
    list.query
        .set("limit", if sends_state { PAGE_SIZE } else { "1" });
    let state = State {
        call: call.clone(),
        head: json!({"kind": kind, "apiVersion": api_version}),
        list,
        watch,
    };
    let page = match state.page().await {
        // A client that is refused this way lists and watches by itself.
        Err(error) if error.code() == StatusCode::FORBIDDEN => {
            return Err(refusal(&format!(
                "needs the right to list on this member: {error}"
            )));
        }
        other => other?,
    };
    if !sends_state {
        return state.follow(&page.skip().await?).await;
    }
    Ok(api::response(
        StatusCode::OK,
        media::JSON,
        state.events(page),
    ))
}

/// Sends another request for the same resource.
fn forward(
    call: &Call,
    request: Request,
) -> impl Future<Output = Result<Response, ApiError>> + Send + use<> {
    let mut call = call.clone();
    call.translated.request = request;
    async move { call.forward().await }
}

fn refusal(problem: &str) -> ApiError {
    invalid_option(
        PARAMETER,
        "FieldValueForbidden",
        &format!("Forbidden: {PARAMETER} {problem}"),
    )
}

struct State {
    call: Call,
    /// What each object starts with. The items of a built-in list lack it.
    head: Value,
    list: Request,
    watch: Request,
}

struct Page(ListReader);

impl Page {
    fn meta(&self, field: &str) -> Option<&str> {
        let metadata = self.0.fields().get("metadata")?;
        metadata[field].as_str().filter(|text| !text.is_empty())
    }

    /// The list's version, which a custom resource gives only after its items.
    async fn skip(mut self) -> Result<String, ApiError> {
        while self.0.next().await?.is_some() {}
        Ok(self.meta("resourceVersion").unwrap_or_default().to_owned())
    }
}

enum Phase {
    Listing(Box<(State, Page)>),
    Watching(Body),
    Ended,
}

impl State {
    fn page(&self) -> impl Future<Output = Result<Page, ApiError>> + Send + use<> {
        let response = forward(&self.call, self.list.clone());
        async {
            Ok(Page(
                ListReader::open(response.await?.success().await?.into_plain_body()).await?,
            ))
        }
    }

    async fn follow(mut self, version: &str) -> Result<Response, ApiError> {
        self.watch.query.set("resourceVersion", version);
        forward(&self.call, self.watch).await
    }

    fn events(self, first: Page) -> Body {
        let events = stream::unfold(
            Phase::Listing(Box::new((self, first))),
            |phase| async move {
                match phase {
                    Phase::Listing(listing) => Some(match advance(listing).await {
                        Ok((event, phase)) => (Ok(event), phase),
                        Err(error) => (Ok(error_event(&error)), Phase::Ended),
                    }),
                    Phase::Watching(mut body) => {
                        Some((body.chunk().await.transpose()?, Phase::Watching(body)))
                    }
                    Phase::Ended => None,
                }
            },
        );
        Body::from_stream(events)
    }

    fn event(&self, event_type: &str, fields: Value) -> Bytes {
        let mut object = self.head.clone();
        if let (Value::Object(object), Value::Object(fields)) = (&mut object, fields) {
            object.extend(fields);
        }
        line(&object::to_bytes(
            &json!({"type": event_type, "object": object}),
        ))
    }
}

/// The next event of the initial state. The last is the bookmark.
async fn advance(mut listing: Box<(State, Page)>) -> Result<(Bytes, Phase), ApiError> {
    loop {
        let (state, page) = &mut *listing;
        if let Some(item) = page.0.next().await? {
            return Ok((
                state.event("ADDED", object::parse(&item)?),
                Phase::Listing(listing),
            ));
        }
        let Some(token) = page.meta("continue") else {
            break;
        };
        state.list.query.set("continue", token);
        *page = state.page().await?;
    }
    let (state, page) = *listing;
    let version = page.skip().await?;
    let annotations = json!({"k8s.io/initial-events-end": "true"});
    let end = json!({"metadata": {"resourceVersion": version, "annotations": annotations}});
    let bookmark = match state.watch.query.flag("allowWatchBookmarks") {
        true => state.event("BOOKMARK", end),
        false => Bytes::new(),
    };
    let watch = state.follow(&version).await?.success().await?;
    Ok((bookmark, Phase::Watching(watch.into_plain_body())))
}
