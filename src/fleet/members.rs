//! A member as a fleet has it: a tower [`Service`], with what it offers and how it is labelled.

use std::collections::BTreeMap;
use std::sync::Arc;

use tower::util::BoxCloneSyncService;
use tower::{Service, ServiceExt, service_fn};

use super::binding::Candidate;
use crate::api::{ApiError, Reply, Request, Response, Target, object};
use crate::translate::Translator;
use crate::translate::offer::Offer;

#[derive(Clone)]
pub(crate) struct ScopeMember {
    /// Every request of the fleet's to the member goes through here.
    service: BoxCloneSyncService<Request, Response, ApiError>,
    pub(crate) translator: Arc<Translator>,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) read_only: bool,
    /// The name of every scope that the member is in.
    pub(crate) fleets: Vec<String>,
}

impl ScopeMember {
    /// A writable member without labels, whose requests go to `translator`.
    pub(crate) fn new(translator: Arc<Translator>) -> Self {
        let callee = translator.clone();
        let service = service_fn(move |request: Request| {
            let translator = callee.clone();
            async move { translator.call(request).await }
        });
        Self::served_by(service, translator)
    }

    /// As [`Self::new`], but the requests go to `service`.
    pub(super) fn served_by<S>(service: S, translator: Arc<Translator>) -> Self
    where
        S: Service<Request, Response = Response, Error = ApiError> + Clone + Send + Sync + 'static,
        S::Future: Send,
    {
        Self {
            service: BoxCloneSyncService::new(service),
            translator,
            labels: BTreeMap::new(),
            read_only: false,
            fleets: Vec::new(),
        }
    }

    /// The same member, of which reads show what it really stores and writes are sent as they are.
    pub(super) fn untranslated(&self) -> Self {
        let member = self.translator.member().clone();
        let service = service_fn(move |request: Request| {
            let member = member.clone();
            async move { member.call(request).await }
        });
        Self {
            service: BoxCloneSyncService::new(service),
            ..self.clone()
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.translator.name()
    }

    pub(crate) fn offer(&self) -> Arc<Offer> {
        self.translator.offers().current()
    }

    pub(crate) fn is_up(&self) -> bool {
        self.translator.member().check_up().is_ok()
    }

    pub(crate) fn candidate(&self) -> Candidate<'_> {
        Candidate {
            name: self.name(),
            labels: &self.labels,
            fleets: &self.fleets,
            read_only: self.read_only,
        }
    }

    pub(crate) async fn call(&self, request: Request) -> Result<Response, ApiError> {
        self.service.clone().oneshot(request).await
    }

    /// Sends a request whose reply is one JSON object, and reads that. An error names the member.
    pub(super) async fn send(&self, request: Request) -> Result<Reply, ApiError> {
        let exchange = async { Reply::read(self.call(request).await?).await };
        exchange.await.map_err(|error| error.on_member(self.name()))
    }

    /// The object or Table that `get` reads. Any other JSON is a broken reply.
    pub(super) async fn read(&self, get: Request) -> Result<Reply, ApiError> {
        let reply = Reply::read(self.call(get).await?).await?;
        if object::name(&reply.body).is_empty() && reply.body["kind"] != "Table" {
            return Err(ApiError::broken_reply("it is not an object"));
        }
        Ok(reply)
    }

    /// Whether the member is known not to serve the resource. One that was never reached may.
    pub(crate) fn lacks(&self, target: &Target) -> bool {
        self.offer()
            .lookup(&target.group, &target.version, &target.resource)
            .is_err_and(|unavailable| unavailable.is_absent())
    }
}
