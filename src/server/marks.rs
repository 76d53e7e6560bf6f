//! The setting `marks`: keeps kubemeld's own labels and annotations from a client that would take
//! them for drift.
//!
//! They are taken out of every object in a response (`hide`). Such a client cannot send back what
//! it never saw, so they are put back into its writes to a single cluster (`restore`). A fleet
//! keeps them on its copies whatever a write says.

mod hide;
mod restore;

use http::{Method, header};

use super::scope::Scope;
use crate::api::{ApiError, Reply, Request, Response, Verb};
use crate::config::Marks;
#[cfg(any(feature = "fuzzing", test))]
pub(crate) use hide::check_hiding;

/// Clients that compare all of an object's labels and annotations with what they wrote, as their
/// `User-Agent` names them in lower case.
const COMPARING_CLIENTS: [&str; 2] = ["terraform", "opentofu"];

/// Calls `scope`, with the marks hidden if they are for this request.
pub(super) async fn call(scope: &Scope, request: Request) -> Result<Response, ApiError> {
    match are_hidden(scope, &request) {
        true => Box::pin(call_hiding(scope, request)).await,
        false => scope.call(request).await,
    }
}

fn are_hidden(scope: &Scope, request: &Request) -> bool {
    let is_hidden = match scope.definition.policy.marks {
        Some(marks) => marks == Marks::Hidden,
        None => {
            let agent = request
                .headers
                .get(header::USER_AGENT)
                .and_then(|it| it.to_str().ok());
            agent
                .map(str::to_ascii_lowercase)
                .is_some_and(|agent| COMPARING_CLIENTS.iter().any(|it| agent.contains(it)))
        }
    };
    is_hidden
        && !request.is_connect()
        && !request.headers.contains_key(header::UPGRADE)
        && request.target.subresource.as_deref() != Some("log")
}

async fn call_hiding(scope: &Scope, mut request: Request) -> Result<Response, ApiError> {
    let (verb, accept) = (request.verb(), request.accept());
    let is_of_object = matches!(request.target.subresource.as_deref(), None | Some("status"));
    if matches!(verb, Verb::Update | Verb::Patch) && is_of_object && !scope.is_fleet() {
        let read = request.derive(Method::GET, request.target.clone());
        match Reply::read(scope.call(read).await?).await {
            Ok(live) => restore::into_write(&mut request, &live.body)?,
            // The object is new, or this caller has never read it.
            Err(error) if matches!(error.code().as_u16(), 403..=405) => {}
            Err(error) => return Err(error),
        }
    }
    // Only JSON can be edited, and every client that asks for protobuf or YAML also reads that.
    let json = accept.header(matches!(verb, Verb::List | Verb::DeleteCollection));
    request = request.accepting(json);
    hide::in_response(scope.call(request).await?, verb).await
}
