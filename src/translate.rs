//! Wraps one member so that it seems to serve every version.
//!
//! A request goes one of three ways. One that needs no help is passed on, and its reply streamed
//! back, as bytes. One in a version that the member lacks is converted, and so is its reply. In
//! between are requests in the member's own version that may concern a field which its release
//! drops, or refer to a version that it lacks: those are looked at, and changed only if they do.
//!
//! From the top: `crd` and `dispatch` choose the way, `emulate`, `write` and `call` do the I/O, and
//! `request` and `response` rewrite what is sent and received. All below them is pure.

mod advice;
mod call;
mod change;
mod converter;
mod crd;
mod dispatch;
mod emulate;
mod managed_fields;
pub(crate) mod offer;
mod request;
mod response;
mod retained;
mod route;
mod settings;
mod text_edit;
mod write;

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::api::{ApiError, Request, Response, Target};
use crate::member::Member;
use converter::Unstorable;
use dispatch::Dispatcher;
use offer::Offers;
pub(crate) use response::errors::is_unconvertible;
pub(crate) use retained::dormant::{reporting_dormant, take_dormant};
pub(crate) use retained::record::is_retained_key;
pub(crate) use settings::{OnLoss, Settings};

#[derive(Clone)]
pub(crate) struct Translator(Dispatcher);

impl Translator {
    pub(crate) fn new(member: Arc<Member>, offers: Arc<Offers>, settings: Settings) -> Self {
        Self(Dispatcher::new(member, offers, settings))
    }

    pub(crate) fn name(&self) -> &str {
        self.0.name()
    }

    pub(crate) fn member(&self) -> &Arc<Member> {
        self.0.member()
    }

    pub(crate) fn offers(&self) -> &Arc<Offers> {
        self.0.offers()
    }

    pub(crate) async fn call(&self, request: Request) -> Result<Response, ApiError> {
        if crd::concerns(&self.offers().current(), &request) {
            return Box::pin(crd::call(&self.0, request)).await;
        }
        self.0.call(request).await
    }

    /// A new object as the member would store it, but for the retained fields, with a note on each
    /// field that it can hold only nearly. Nothing is sent.
    pub(crate) async fn preview(
        &self,
        target: &Target,
        object: Value,
    ) -> Result<(Value, Vec<String>), ApiError> {
        let Some(routing) = self.0.routing(target).await?.filter(|it| it.guarded) else {
            return Ok((object, Vec::new()));
        };
        match routing.converter.store(object, None) {
            Ok(stored) => Ok((
                stored.object,
                stored.notes.iter().map(ToString::to_string).collect(),
            )),
            Err(Unstorable::Unconvertible(error)) => Err(ApiError::bad_request(error)),
            Err(Unstorable::Unacceptable(errors)) => {
                let errors: Vec<String> = errors.iter().map(ToString::to_string).collect();
                Err(ApiError::bad_request(errors.join("; ")))
            }
        }
    }
}

impl fmt::Debug for Translator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Translator({:?})", self.name())
    }
}
