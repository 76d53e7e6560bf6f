//! A member that holds at most one ConfigMap, checks preconditions, and follows a script.

use std::collections::VecDeque;
use std::sync::Arc;

use http::{Method, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::api::{ApiError, Fault, Request, Response, json_response};
use crate::convert::Registry;
use crate::fleet::binding::mark::Mark;
use crate::fleet::members::ScopeMember;
use crate::member::{EndpointError, Member};
use crate::translate::Translator;
use crate::translate::offer::Peers;

/// What a request meets, or what someone else does to the copy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Event {
    Refuses,
    CannotDryRun,
    LacksNamespace,
    /// A 409 that is not about the copy.
    QuotaConflict,
    Throttles,
    NotSent,
    /// The write is stored, but no answer comes.
    ReplyLost,
    /// A field that the write does not touch is changed.
    EditedElsewhere,
    /// `data.k` is set to 9.
    EditedHere,
    Deleted,
    /// Another object takes the name.
    Replaced,
    /// Another object has the name, and is being deleted.
    Terminating,
    /// An earlier attempt at the create has been stored.
    ArrivedAlready,
}

#[derive(Clone)]
pub(super) struct FakeMember {
    name: &'static str,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    copy: Option<Value>,
    version: u64,
    /// Each script has one event for each request, for dry runs and for writes.
    before: [VecDeque<Event>; 2],
    after: [VecDeque<Event>; 2],
}

impl FakeMember {
    pub(super) fn new(name: &'static str, copy: Option<Value>) -> Self {
        let mut state = State::default();
        if let Some(mut copy) = copy {
            copy["metadata"]["managedFields"] = written_at("2020-01-01T00:00:00Z");
            state.store(copy);
        }
        Self {
            name,
            state: Arc::new(state.into()),
        }
    }

    pub(super) fn in_scope(&self) -> ScopeMember {
        let member = Member::unusable(self.name, &EndpointError::new("server", "it is scripted"));
        let offers = Peers::new(Arc::new(Registry::new([]))).join(member.clone());
        let state = self.state.clone();
        let service =
            tower::service_fn(move |request| std::future::ready(state.lock().answer(&request)));
        ScopeMember::served_by(
            service,
            Arc::new(Translator::new(member, offers, Default::default())),
        )
    }

    pub(super) fn copy(&self) -> Option<Value> {
        self.state.lock().copy.clone()
    }

    pub(super) fn undergo(&self, event: Event) {
        self.state.lock().undergo(event).unwrap();
    }

    pub(super) fn before_write(&self, event: Event) {
        self.state.lock().before[0].push_back(event);
    }

    pub(super) fn before_dry_run(&self, event: Event) {
        self.state.lock().before[1].push_back(event);
    }

    pub(super) fn after_write(&self, event: Event) {
        self.state.lock().after[0].push_back(event);
    }

    pub(super) fn after_dry_run(&self, event: Event) {
        self.state.lock().after[1].push_back(event);
    }
}

fn written_at(time: &str) -> Value {
    json!([{"manager": "someone", "time": time, "fieldsV1": {"f:data": {"f:k": {}}}}])
}

impl State {
    fn store(&mut self, mut copy: Value) -> Value {
        self.version += 1;
        copy["metadata"]["resourceVersion"] = self.version.to_string().into();
        if copy["metadata"]["uid"].is_null() {
            copy["metadata"]["uid"] = format!("uid-{}", self.version).into();
        }
        self.copy.insert(copy).clone()
    }

    fn undergo(&mut self, event: Event) -> Result<(), ApiError> {
        let mut copy = self.copy.clone().unwrap_or_default();
        match event {
            Event::Refuses => return Err(ApiError::forbidden("no")),
            Event::CannotDryRun => {
                return Err(ApiError::bad_request(
                    "the webhook does not support dry run",
                ));
            }
            Event::LacksNamespace => {
                return Err(ApiError::not_found("").with_detail("kind", "namespaces".into()));
            }
            Event::QuotaConflict => return Err(ApiError::conflict("the quota has been modified")),
            Event::Throttles => return Err(ApiError::too_many_requests("later")),
            Event::NotSent => return Err(ApiError::unavailable("cut").with_fault(Fault::NotSent)),
            Event::ReplyLost => return Ok(()),
            Event::Deleted => {
                self.copy = None;
                return Ok(());
            }
            Event::EditedElsewhere => copy["data"]["other"] = self.version.to_string().into(),
            Event::EditedHere => {
                copy["data"]["k"] = "9".into();
                copy["metadata"]["managedFields"] = written_at("2999-01-01T00:00:00Z");
            }
            Event::Replaced | Event::Terminating => {
                copy = json!({"metadata": {"name": "x"}, "data": {"k": "9"}});
                if event == Event::Terminating {
                    copy["metadata"]["deletionTimestamp"] = "2020-01-01T00:00:00Z".into();
                }
            }
            Event::ArrivedAlready => {
                copy = json!({"metadata": {"name": "x"}, "data": {"k": "1"}});
                Mark::new("fleet-uid", "/", "ConfigMap", "x").stamp(&mut copy);
            }
        }
        self.store(copy);
        Ok(())
    }

    fn answer(&mut self, request: &Request) -> Result<Response, ApiError> {
        let missing = || ApiError::no_such_object(&request.target);
        if request.method == Method::GET {
            return Ok(json_response(
                StatusCode::OK,
                self.copy.as_ref().ok_or_else(missing)?,
            ));
        }
        let script = usize::from(request.is_dry_run());
        let event = self.before[script].pop_front();
        event.map_or(Ok(()), |event| self.undergo(event))?;

        let body: Value = serde_json::from_slice(&request.body).unwrap();
        let conditions = body.get("preconditions").unwrap_or(&body["metadata"]);
        let is_stale = |copy: &Value| {
            let differs = |field: &&str| {
                conditions
                    .get(field)
                    .is_some_and(|it| *it != copy["metadata"][field])
            };
            ["uid", "resourceVersion"].iter().any(differs)
        };
        let mut made = match (&request.method, &self.copy) {
            (&Method::POST, Some(_)) => {
                return Err(ApiError::new(StatusCode::CONFLICT, "AlreadyExists", ""));
            }
            (&Method::POST, None) => body,
            (_, None) => return Err(missing()),
            (_, Some(copy)) if is_stale(copy) => {
                return Err(ApiError::conflict("it has been modified"));
            }
            (&Method::DELETE, Some(copy)) => copy.clone(),
            (_, Some(copy)) => {
                let mut made = copy.clone();
                crate::patch::apply_merge(&mut made, &body);
                made
            }
        };
        match request.method {
            _ if request.is_dry_run() => {}
            Method::DELETE => self.copy = None,
            _ => made = self.store(made),
        }
        self.after[script]
            .pop_front()
            .map_or(Ok(()), |event| self.undergo(event))?;
        match event {
            Some(Event::ReplyLost) => {
                Err(ApiError::unavailable("reset").with_fault(Fault::OutcomeUnknown))
            }
            _ => Ok(json_response(StatusCode::OK, &made)),
        }
    }
}
