//! A client's request, together with the way that it takes to the member.

use std::sync::Arc;

use serde_json::Value;

use crate::api::media::{self, Format};
use crate::api::selector::FieldSelector;
use crate::api::{ApiError, Query, Request, Target, Verb};
use crate::member::served::Subresource;
use crate::schema::{self, protobuf};
use crate::translate::retained::{Part, dormant};
use crate::translate::route::Routing;
use crate::translate::settings::OnLoss;

#[derive(Clone)]
pub(crate) struct TranslatedRequest {
    pub(crate) routing: Arc<Routing>,
    /// The request as the client sent it.
    pub(crate) request: Request,
    pub(crate) on_loss: OnLoss,
    /// Whether retained data has been seen in this resource, or must be expected.
    pub(crate) is_sighted: bool,
    pub(crate) reports_dormant: bool,
}

impl TranslatedRequest {
    pub(crate) fn new(
        routing: Arc<Routing>,
        mut request: Request,
        on_loss: OnLoss,
        is_sighted: bool,
    ) -> Self {
        let reports_dormant = request.query.flag(dormant::PARAMETER);
        request.query.remove(dormant::PARAMETER);
        Self {
            routing,
            request,
            on_loss,
            is_sighted: is_sighted || reports_dormant,
            reports_dormant,
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.request.target.name.as_deref().unwrap_or_default()
    }

    pub(crate) fn body(&self) -> Result<Value, ApiError> {
        // A field that the facts lack is one that a member which they cover would skip too.
        match self.routing.converter.release <= schema::newest_release() {
            true => self.request.decode(protobuf::decode_known),
            false => self.request.decode(protobuf::decode),
        }
    }

    /// Whether the objects may have retained fields, which a read restores and a write must keep.
    pub(crate) fn is_guarded(&self) -> bool {
        self.routing.guarded || self.routing.may_be_upgraded && self.is_sighted
    }

    /// Whether the request's body, and its reply's, is the resource's own kind.
    pub(crate) fn is_about_the_object(&self) -> bool {
        let resource = &self.routing.offered.resource;
        // Discovery gives a pod's `log` the kind Pod as well.
        let is_object = |subresource: &Subresource| {
            subresource.body.kind == resource.kind
                && subresource.verbs.iter().any(|verb| verb == "update")
        };
        let subresource = self.request.target.subresource.as_deref();
        subresource.is_none_or(|name| resource.subresource(name).is_some_and(is_object))
    }

    /// The part of the object that the member takes from this write.
    pub(crate) fn part(&self) -> Part {
        match self.request.target.subresource.as_deref() {
            Some("status" | "approval") => Part::Status,
            _ if self
                .routing
                .offered
                .target()
                .subresource("status")
                .is_some() =>
            {
                Part::AllButStatus
            }
            _ => Part::Whole,
        }
    }

    /// The member's address of the whole object.
    pub(crate) fn object_on_member(&self) -> Target {
        let mut target = self.request.target.clone();
        self.routing.retarget(&mut target);
        target.subresource = None;
        target
    }

    /// The request at the member's address, asking for a reply that can be presented.
    pub(crate) fn for_member(&self) -> Result<Request, ApiError> {
        let mut request = self.request.clone();
        if !self.routing.offered.is_native() {
            self.routing.retarget(&mut request.target);
            self.map_field_selector(&mut request.query)?;
        }
        let offer = self.routing.converter.offer.as_ref();
        let may_differ = self.is_sighted || offer.is_some_and(|it| it.has_backing_groups());
        let must_read = !self.routing.is_native()
            || self.is_guarded() && (self.wants_yaml() || may_differ && self.takes_json());
        Ok(if must_read {
            self.asking_json(request)
        } else {
            request
        })
    }

    pub(crate) fn asking_json(&self, request: Request) -> Request {
        request.accepting(self.request.accept().header(self.is_answered_by_list()))
    }

    pub(crate) fn takes_json(&self) -> bool {
        let json = [media::JSON, "*/*", "application/*"];
        let mut ranges = media::ranges(&self.request.headers);
        ranges.any(|range| json.iter().any(|json| range.starts_with(json)))
    }

    fn map_field_selector(&self, query: &mut Query) -> Result<(), ApiError> {
        let converter = &self.routing.converter;
        let (Some(selector), Some(family)) = (query.get("fieldSelector"), &converter.family) else {
            return Ok(());
        };
        let mut selector = FieldSelector::parse(selector)?;
        for term in &mut selector.0 {
            let field = family.map_field_selector(
                &term.field,
                &converter.client.api_version,
                &converter.member.api_version,
            );
            let unsupported =
                || ApiError::bad_request(format!("field label not supported: {}", term.field));
            term.field = field.ok_or_else(unsupported)?;
        }
        query.set("fieldSelector", selector.to_string());
        Ok(())
    }

    pub(crate) fn is_answered_by_list(&self) -> bool {
        matches!(self.request.verb(), Verb::List | Verb::DeleteCollection)
    }

    pub(crate) fn wants_yaml(&self) -> bool {
        let first = media::ranges(&self.request.headers).next();
        self.request.verb() != Verb::Watch
            && first.is_some_and(|range| range.starts_with(Format::Yaml.media_type()))
    }
}
