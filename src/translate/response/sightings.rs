//! Looks for retained data in replies that pass as bytes: protobuf, and the replies of a member
//! that drops no field now but may have before an upgrade.
//!
//! Once retained data is sighted in a resource, the member is asked for JSON, which every client
//! that offers to takes as well, and its replies are restored. An object that does pass unrestored
//! still has its annotation, so writing it back loses nothing.

use std::sync::Arc;

use dashmap::DashSet;
use futures::{StreamExt, stream};

use super::list::FIRST_CHUNK;
use crate::api::{ApiError, Body, Request, Response, Verb, limits};
use crate::translate::retained::record::{KEY, MARKER};

/// The plurals of the resources in which retained data has been seen.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sightings(Arc<DashSet<String>>);

impl Sightings {
    pub(crate) fn note(&self, plural: &str) {
        self.0.insert(plural.to_owned());
    }

    pub(crate) fn has(&self, plural: &str) -> bool {
        self.0.contains(plural)
    }

    /// Passes the successful reply to a read, and searches it on the way. `None` if retained data
    /// was sighted in time to ask again: anywhere in one object, or early in a list.
    pub(crate) async fn pass(
        &self,
        request: &Request,
        response: Response,
    ) -> Result<Option<Response>, ApiError> {
        let (verb, plural) = (request.verb(), &request.target.resource);
        let (head, body) = response.into_parts();
        let mut body = self.searched(plural, body, verb == Verb::Watch);
        let most = match verb {
            Verb::Watch => 0,
            Verb::List => FIRST_CHUNK,
            _ => limits::OBJECT,
        };
        let (mut start, mut length) = (Vec::new(), 0);
        while length < most {
            let Some(chunk) = body.chunk().await? else {
                break;
            };
            length += chunk.len();
            start.push(chunk);
        }
        if verb != Verb::Watch && self.has(plural) {
            return Ok(None);
        }
        if length < most {
            return Ok(Some(Response::from_parts(head, start.concat().into())));
        }
        let rest = stream::try_unfold(body, |mut body| async move {
            Ok(body.chunk().await?.map(|chunk| (chunk, body)))
        });
        let whole = stream::iter(start).map(Ok).chain(rest);
        Ok(Some(Response::from_parts(head, Body::from_stream(whole))))
    }

    /// A watch ends before the sighted event, and its client resumes from the last one that it got.
    fn searched(&self, plural: &str, body: Body, is_watch: bool) -> Body {
        let start = (body, Vec::new(), self.clone(), plural.to_owned());
        Body::from_stream(stream::try_unfold(start, move |state| async move {
            let (mut body, mut seam, sightings, plural) = state;
            let Some(chunk) = body.chunk().await? else {
                return Ok(None);
            };
            seam.extend_from_slice(&chunk[..chunk.len().min(KEY.len())]);
            if MARKER.find(&seam).or_else(|| MARKER.find(&chunk)).is_some() {
                sightings.note(&plural);
                if is_watch {
                    return Ok(None);
                }
            }
            let seam = chunk[chunk.len().saturating_sub(KEY.len())..].to_vec();
            Ok(Some((chunk, (body, seam, sightings, plural))))
        }))
    }
}
