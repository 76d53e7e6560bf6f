//! Decides which way a request goes: passed on as bytes, converted, or emulated.

use std::sync::Arc;

use arc_swap::ArcSwap;

use super::advice;
use super::call::Call;
use super::emulate::{eviction, initial_events, rollback, scale};
use super::offer::{Offered, Offers};
use super::request::translated::TranslatedRequest;
use super::request::{apply, delete, review, validation};
use super::response::sightings::Sightings;
use super::response::{errors, secrets};
use super::retained::record::MARKER;
use super::route::{Routing, RoutingTable};
use super::settings::Settings;
use super::write::write;
use crate::api::media::{self, Format};
use crate::api::{ApiError, Reply, Request, Response, ResponseExt, Target, Verb};
use crate::member::Member;
use crate::member::served::is_built_in_group;

#[derive(Clone)]
pub(super) struct Dispatcher {
    member: Arc<Member>,
    offers: Arc<Offers>,
    settings: Settings,
    table: Arc<ArcSwap<RoutingTable>>,
    sightings: Sightings,
}

impl Dispatcher {
    pub(super) fn new(member: Arc<Member>, offers: Arc<Offers>, settings: Settings) -> Self {
        Self {
            table: Arc::new(ArcSwap::from_pointee(RoutingTable::new(offers.current()))),
            sightings: Sightings::default(),
            member,
            offers,
            settings,
        }
    }

    pub(super) fn name(&self) -> &str {
        self.member.name()
    }

    pub(super) fn member(&self) -> &Arc<Member> {
        &self.member
    }

    pub(super) fn offers(&self) -> &Arc<Offers> {
        &self.offers
    }

    pub(super) async fn call(&self, request: Request) -> Result<Response, ApiError> {
        let routing = match request.is_connect() {
            true => None,
            false => self.routing(&request.target).await?,
        };
        let Some(routing) = routing else {
            return self.member.call(request).await;
        };
        let advised = advice::may_apply(&routing, &request).then(|| Box::new(request.clone()));
        let changes_secret = secrets::is_changed_by(&request);
        let is_sighted = self.sightings.has(&request.target.resource);
        let translated =
            TranslatedRequest::new(routing.clone(), request, self.settings.on_loss, is_sighted);
        let mut answered = if self.needs_help(&translated) {
            let call = Call {
                member: self.member.clone(),
                sightings: self.sightings.clone(),
                translated,
            };
            // Boxed, so that a request that needs no help does not carry the state of all this.
            Box::pin(help(call)).await
        } else {
            self.member.call(translated.request).await
        };
        if changes_secret {
            answered = Box::pin(secrets::redact(answered)).await;
        }
        let mut response =
            answered.map_err(|error| error.with_warnings(routing.warnings.clone()))?;
        let version = &routing.converter.client.api_version;
        let is_deprecation = |warning: &String| errors::is_deprecation_of(warning, version);
        for warning in &routing.warnings {
            if !is_deprecation(warning) || !response.warnings().iter().any(is_deprecation) {
                response.warn(warning);
            }
        }
        if let Some(request) = advised.filter(|_| response.status().is_success()) {
            response.warn_all(&Box::pin(advice::warnings(&self.member, &routing, &request)).await);
        }
        Ok(response)
    }

    /// How `target` reaches the member. It is `None` for a resource of which nothing is known, since
    /// the member may have just gained it.
    pub(super) async fn routing(&self, target: &Target) -> Result<Option<Arc<Routing>>, ApiError> {
        let Target {
            group,
            version,
            resource,
            ..
        } = target;
        let mut table = self.table();
        if table.offer.release().is_none() {
            self.member.check_up()?;
            Box::pin(self.offers.ready()).await;
            table = self.table();
        }
        if let Some((offered, release)) = table
            .offer
            .find(group, version, resource)
            .zip(table.offer.release())
        {
            return Ok(Some(table.of(self.name(), offered, release)));
        }
        let family = table.offer.registry().by_group_resource(group, resource);
        let is_named =
            |one: &Arc<Offered>| one.resource.group == *group && one.resource.plural == *resource;
        if family.is_none() && !table.offer.resources().any(is_named) {
            return Ok(None);
        }
        // Its CRD may have just changed.
        if !is_built_in_group(group) {
            Box::pin(self.offers.refresh()).await;
            table = self.table();
        }
        let offered = table.offer.lookup(group, version, resource)?;
        Ok(table
            .offer
            .release()
            .map(|release| table.of(self.name(), offered, release)))
    }

    fn table(&self) -> Arc<RoutingTable> {
        let (offer, table) = (self.offers.current(), self.table.load_full());
        if Arc::ptr_eq(&offer, &table.offer) {
            return table;
        }
        let table = Arc::new(RoutingTable::new(offer));
        self.table.store(table.clone());
        table
    }

    fn needs_help(&self, translated: &TranslatedRequest) -> bool {
        let (routing, request) = (&translated.routing, &translated.request);
        translated.is_guarded()
            || !routing.is_native()
            || match request.verb() {
                Verb::Get | Verb::List => routing.may_be_upgraded,
                Verb::Watch => routing.may_be_upgraded || initial_events::is_asked_by(request),
                Verb::Create | Verb::Update | Verb::Patch => {
                    request.target.group == review::GROUP
                        || request.target.subresource.as_deref() == Some("eviction")
                        || validation::is_ignored_by(routing.converter.release, &request.query)
                        || apply::may_need_workarounds(routing.converter.release, request)
                        || MARKER.find(&request.body).is_some()
                        || self.table.load().may_need_resolving(&request.body)
                }
                Verb::Delete | Verb::DeleteCollection => false,
            }
    }
}

async fn help(mut call: Call) -> Result<Response, ApiError> {
    if !call.translated.is_about_the_object() {
        return subresource(call).await;
    }
    if let Some(review) = review::redirect(&call.translated) {
        let request = call
            .translated
            .request
            .with_body(Format::Json, &review.body);
        call.translated.request = request.accepting(media::JSON);
        let mut reply = Reply::read(write(&call).await?).await?;
        review.restore(&mut reply.body);
        return Ok(reply.into_response());
    }
    let translated = &call.translated;
    match translated.request.verb() {
        Verb::Watch if initial_events::is_asked_by(&translated.request) => {
            initial_events::watch(&call).await
        }
        Verb::Create | Verb::Update | Verb::Patch => write(&call).await,
        Verb::Delete | Verb::DeleteCollection if !translated.routing.is_native() => {
            call.send(delete::for_member(translated)?).await
        }
        _ => call.forward().await,
    }
}

/// Serves a subresource whose body is a kind of its own, or no object at all.
async fn subresource(call: Call) -> Result<Response, ApiError> {
    let (routing, request) = (&call.translated.routing, &call.translated.request);
    match request.target.subresource.as_deref() {
        Some("eviction") if request.verb() == Verb::Create => eviction::create(call).await,
        _ if routing.is_native() => call.member.call(call.translated.request).await,
        Some("scale") => scale::serve(&call).await,
        Some("rollback") if rollback::is_served(&call.translated) => rollback::create(&call).await,
        _ => Err(errors::no_such_subresource()),
    }
}
