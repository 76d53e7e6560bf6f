//! Follows what one fleet request reads and writes of its object, to save round trips.
//!
//! Translating a write need not read again what the write has just read. What is kept for that is
//! the write's own latest reading, on which it is conditional anyway, and a write to the member or a
//! conflict there drops it. The object and its namespace also go to the scope's [`RecentObjects`].

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use http::{Method, StatusCode, header};

use super::recent::{Key, RecentObjects};
use super::served::is_built_in_group;
use crate::api::{ApiError, Body, Request, Response, Target, limits, media, response};

struct Readings {
    recent: Arc<RecentObjects>,
    object: Target,
    is_guessing: bool,
    /// `None` says that there was no such object.
    latest: RefCell<HashMap<Key, Option<Bytes>>>,
}

tokio::task_local! {
    static READINGS: Readings;
}

impl RecentObjects {
    /// Runs a request about `object`. All requests of `work` have to be of one caller.
    pub(crate) fn following<F: Future>(
        self: &Arc<Self>,
        object: &Target,
        work: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        READINGS.scope(Readings::new(self, object, false), work)
    }

    /// As [`Self::following`], but no member is asked for the object or its namespace. Each is taken to
    /// be as it was last seen, or else absent. `work` can make no write but a dry run.
    pub(crate) fn guessing<F: Future>(
        self: &Arc<Self>,
        object: &Target,
        work: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        READINGS.scope(Readings::new(self, object, true), work)
    }
}

/// Whether what this task reads may be a guess, which no cache must take in.
pub(crate) fn is_guessing() -> bool {
    READINGS.try_with(|it| it.is_guessing).unwrap_or_default()
}

/// What this task has last read of an object, if it is still good.
pub(crate) fn last_reading(member: &str, object: &Target) -> Option<Option<Bytes>> {
    let key = (member.to_owned(), object.path().ok()?);
    READINGS
        .try_with(|readings| readings.latest.borrow().get(&key).cloned())
        .ok()?
}

impl Readings {
    fn new(recent: &Arc<RecentObjects>, object: &Target, is_guessing: bool) -> Self {
        Self {
            recent: recent.clone(),
            object: object.clone(),
            is_guessing,
            latest: RefCell::default(),
        }
    }

    /// The followed object or its namespace, as the member addresses it, if `request` is about that.
    fn subject(&self, request: &Request) -> Option<Target> {
        let (asked, object) = (&request.target, &self.object);
        if (asked.group.as_str(), asked.resource.as_str()) == ("", "namespaces")
            && asked.name.is_some()
            && asked.name == object.namespace
        {
            return Some(asked.clone());
        }
        // Built-in kinds have moved between groups.
        let is_of_group = asked.group == object.group
            || is_built_in_group(&asked.group) && is_built_in_group(&object.group);
        let is_object = is_of_group
            && asked.resource != "secrets"
            && (&asked.resource, &asked.namespace) == (&object.resource, &object.namespace)
            && (asked.name == object.name || request.method == Method::POST)
            && asked.subresource.as_deref().is_none_or(|it| it == "status");
        is_object.then(|| Target {
            name: object.name.clone(),
            subresource: None,
            ..asked.clone()
        })
    }
}

/// One request to a member, within [`RecentObjects::following`].
pub(super) struct Exchange {
    key: Key,
    /// The place in [`RecentObjects`] of what the request is about.
    subject: Option<(Arc<RecentObjects>, Key)>,
    is_get: bool,
    /// Whether the reply is the whole object, as JSON.
    is_whole: bool,
    is_namespace: bool,
    is_write: bool,
    is_delete: bool,
    is_guess: bool,
}

impl Exchange {
    pub(super) fn begin(member: &str, request: &Request) -> Option<Self> {
        let begin = |readings: &Readings| {
            let (target, headers) = (&request.target, &request.headers);
            // A journal's Secrets have no bearing on the object.
            if target.resource == "secrets" && readings.object.resource != "secrets" {
                return None;
            }
            let key = |target: &Target| Some((member.to_owned(), target.path().ok()?));
            let subject = readings.subject(request).and_then(|it| key(&it));
            let is_get = request.method == Method::GET
                && target.name.is_some()
                && target.subresource.is_none();
            Some(Self {
                key: key(target)?,
                is_get,
                is_whole: (!is_get || request.query.iter().next().is_none())
                    && headers
                        .get(header::ACCEPT)
                        .is_some_and(|it| it == media::JSON)
                    && !headers.contains_key(header::ACCEPT_ENCODING),
                is_namespace: subject.is_some() && target.resource != readings.object.resource,
                subject: subject.map(|key| (readings.recent.clone(), key)),
                is_write: request.is_write() && !request.is_dry_run(),
                is_delete: request.method == Method::DELETE,
                is_guess: readings.is_guessing,
            })
        };
        READINGS.try_with(begin).ok()?
    }

    /// The answer, if the member is not to be asked.
    pub(super) fn guess(&self, target: &Target) -> Option<Result<Response, ApiError>> {
        if self.is_guess && self.is_write {
            return Some(Err(ApiError::internal("a guess must not be written")));
        }
        let (recent, key) = self
            .subject
            .as_ref()
            .filter(|_| self.is_guess && self.is_get)?;
        let json = recent.get(key);
        edit_latest(|latest| drop(latest.insert(self.key.clone(), json.clone())));
        Some(Ok(match json {
            Some(json) => response(StatusCode::OK, media::JSON, json.into()),
            None => ApiError::no_such_object(target).into_response(),
        }))
    }

    pub(super) async fn finish(
        self,
        answer: Result<Response, ApiError>,
    ) -> Result<Response, ApiError> {
        let has_succeeded = answer.as_ref().is_ok_and(|it| it.status().is_success());
        let remember = |json: Option<&[u8]>| {
            if let Some((recent, key)) = &self.subject {
                recent.set(key, json);
            }
        };
        // A dry run that fails may have failed on what was read.
        if self.is_write || !self.is_get && !has_succeeded {
            edit_latest(|latest| latest.retain(|(member, _), _| *member != self.key.0));
            remember(None);
        }
        if self.is_get {
            edit_latest(|latest| drop(latest.remove(&self.key)));
        }
        let mut response = answer?;
        // Only the metadata of a namespace is ever needed.
        let shows_object = match self.is_get {
            true => self.is_whole || self.is_namespace,
            false => self.is_whole && self.is_write && !self.is_delete && self.subject.is_some(),
        };
        let reading = if self.is_get && response.status() == StatusCode::NOT_FOUND {
            None
        } else if has_succeeded
            && shows_object
            && !response.headers().contains_key(header::CONTENT_ENCODING)
        {
            let body = std::mem::replace(response.body_mut(), Body::empty());
            let bytes = body.read(limits::OBJECT).await?;
            *response.body_mut() = bytes.clone().into();
            Some(bytes)
        } else {
            return Ok(response);
        };
        remember(reading.as_deref());
        if self.is_get && (self.is_whole || reading.is_none()) {
            edit_latest(|latest| drop(latest.insert(self.key.clone(), reading)));
        }
        Ok(response)
    }
}

fn edit_latest(edit: impl FnOnce(&mut HashMap<Key, Option<Bytes>>)) {
    READINGS
        .try_with(|readings| edit(&mut readings.latest.borrow_mut()))
        .unwrap_or_default();
}
