//! One member cluster: its connections, its credential and its health.
//!
//! Whatever a member's API server answers is an `Ok`, errors included. An `Err` means that it gave
//! no answer, and its [`Fault`] says whether the request may have had an effect. A 403 or 404 from a
//! gateway whose cluster is away, or from a server that is still starting, is no answer. While a
//! member is known to be down, no request waits for it.

mod credential;
mod dial;
mod document;
mod endpoint;
mod exec;
mod fields;
mod health;
mod identity;
mod impersonate;
pub(crate) mod kubeconfig;
mod link;
mod metrics;
mod outgoing;
mod paced;
mod pool;
mod probe;
mod prober;
mod readings;
mod recent;
mod refusal;
pub(crate) mod served;
mod sources;
mod timeouts;
mod tls;
mod written;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use http::{Method, StatusCode};
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::api::{ApiError, Body, Fault, Request, Response, ResponseExt, Target, Verb};
pub(crate) use document::fetch_document;
pub(crate) use endpoint::Endpoint;
pub(crate) use fields::EndpointError;
pub(crate) use health::Health;
use health::Monitor;
pub(crate) use identity::Identity;
use link::Link;
pub(crate) use metrics::Metrics;
use metrics::RequestMetrics;
pub(crate) use outgoing::Outgoing;
use prober::Prober;
pub(crate) use readings::{is_guessing, last_reading};
pub(crate) use recent::RecentObjects;
pub(crate) use timeouts::Timeouts;
pub(crate) use tls::{KeyPairError, PROVIDER, certificates, signing_key};
pub(crate) use written::{Written, recording_writes};

#[derive(Debug)]
pub(crate) struct Member {
    name: String,
    address: String,
    /// `None` for a member whose kubeconfig entry cannot work.
    prober: Option<Arc<Prober>>,
    monitor: Arc<Monitor>,
    metrics: Arc<RequestMetrics>,
    _probes: Option<AbortOnDropHandle<()>>,
}

impl Member {
    /// Starts to probe the server in the background, until the result is dropped.
    pub(crate) fn start(name: &str, endpoint: Endpoint) -> Arc<Self> {
        Self::start_identified(name, endpoint, None)
    }

    /// With `identified`, the member's [`Identity`] is read each time before it comes up, and every
    /// change of it is signalled there.
    pub(crate) fn start_identified(
        name: &str,
        endpoint: Endpoint,
        identified: Option<Arc<Notify>>,
    ) -> Arc<Self> {
        let address = endpoint.address();
        let monitor = Arc::new(Monitor::new(name, Health::Starting));
        let prober = Arc::new(Prober::new(
            Link::new(name, endpoint),
            monitor.clone(),
            identified,
        ));
        let probes = tokio::spawn(prober.clone().run());
        Arc::new(Self {
            name: name.to_owned(),
            address,
            prober: Some(prober),
            monitor,
            metrics: RequestMetrics::new(name),
            _probes: Some(AbortOnDropHandle::new(probes)),
        })
    }

    /// A member that stays down. Leaving it out would make its objects look deleted.
    pub(crate) fn unusable(name: &str, error: &EndpointError) -> Arc<Self> {
        Arc::new(Self {
            name: name.to_owned(),
            address: String::new(),
            prober: None,
            monitor: Arc::new(Monitor::new(name, Health::Down(error.to_string().into()))),
            metrics: RequestMetrics::new(name),
            _probes: None,
        })
    }

    /// Takes new credentials, trust or timeouts for the same address. Requests in flight carry on,
    /// unless the address now leads to another cluster.
    pub(crate) async fn update(&self, endpoint: Endpoint) {
        if let Some(prober) = &self.prober {
            prober.switch_to(endpoint).await;
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Where the member is reached, as text for comparing. It is empty if the member is unusable.
    pub(crate) fn address(&self) -> &str {
        &self.address
    }

    /// Which cluster last answered. It is `None` until the member has been up.
    pub(crate) fn identity(&self) -> Option<Identity> {
        self.prober.as_ref()?.identity()
    }

    /// The uid of the cluster's `kube-system` namespace, if that is known.
    pub(crate) fn cluster_uid(&self) -> Option<Arc<str>> {
        self.identity()?.uid
    }

    pub(crate) fn health(&self) -> Health {
        self.monitor.health()
    }

    /// The receiver is woken only when the member's state or the reason for it changes.
    pub(crate) fn watch_health(&self) -> watch::Receiver<Health> {
        self.monitor.subscribe()
    }

    /// Whether the member is down only because its first probe took too long, and may yet answer.
    pub(crate) fn may_be_slow(&self) -> bool {
        (self.prober.as_ref()).is_some_and(|prober| prober.may_be_slow.load(Ordering::Relaxed))
    }

    /// The 503 that a request would get at once, if the member is known to be down. Call this only
    /// when something needs the member, since it lets an exec plugin that keeps failing run again.
    pub(crate) fn check_up(&self) -> Result<(), ApiError> {
        let Some(refusal) = self.monitor.refusal() else {
            return Ok(());
        };
        self.monitor.wanted.store(true, Ordering::Relaxed);
        Err(refusal)
    }

    /// How long the last probe took.
    pub(crate) fn latency(&self) -> Option<Duration> {
        *self.monitor.latency.lock()
    }

    pub(crate) fn metrics(&self) -> Arc<RequestMetrics> {
        self.metrics.clone()
    }

    /// Sends a request for a resource.
    pub(crate) async fn call(&self, mut request: Request) -> Result<Response, ApiError> {
        self.check_up()?;
        let (written, verb) = (Written::begin(&self.name, &request), request.verb_name());
        let exchange = readings::Exchange::begin(&self.name, &request);
        if let Some(guess) = exchange.as_ref().and_then(|it| it.guess(&request.target)) {
            return guess;
        }
        let is_brief_read = request.method == Method::GET
            && request.target.subresource.is_none()
            && request.verb() != Verb::Watch;
        let inflates = request.gzip_in_transit && request.verb() == Verb::List;
        if inflates {
            let gzip = http::HeaderValue::from_static("gzip");
            request.headers.insert(http::header::ACCEPT_ENCODING, gzip);
        }
        let outgoing = Outgoing {
            path: request.target.path()?,
            is_brief_read,
            method: request.method,
            headers: request.headers,
            caller: request.caller,
            body: request.body,
            upload: request.upload,
        };
        let outgoing = outgoing.with_query(&request.query);
        let mut answer = self.observe(verb, outgoing, Some(&request.target)).await;
        if is_brief_read && let Ok(response) = &mut answer {
            let body = std::mem::replace(response.body_mut(), Body::empty());
            *response.body_mut() = body.gathered().await;
        }
        if inflates {
            answer = answer.map(|response| response.map_plain_body(|body| body));
        }
        if let Some(written) = written {
            written.finish(answer.as_ref().ok().map(Response::status));
        }
        match exchange {
            Some(exchange) => Box::pin(exchange.finish(answer)).await,
            None => answer,
        }
    }

    /// Sends a request for any path.
    pub(crate) async fn send(&self, outgoing: Outgoing) -> Result<Response, ApiError> {
        self.observe("other", outgoing, None).await
    }

    /// The prober, or the 503 of a member that is down.
    fn reachable(&self) -> Result<&Prober, ApiError> {
        match (self.monitor.refusal(), &self.prober) {
            (None, Some(prober)) => Ok(prober),
            (Some(refusal), _) => Err(refusal),
            (None, None) => Err(ApiError::unavailable("it has no address")
                .with_fault(Fault::NotSent)
                .on_member(&self.name)),
        }
    }

    /// Makes the exchange within a span, and counts it.
    async fn observe(
        &self,
        verb: &'static str,
        outgoing: Outgoing,
        target: Option<&Target>,
    ) -> Result<Response, ApiError> {
        let (prober, began) = (self.reachable()?, Instant::now());
        // The query is left out, since that of an exec holds its command line.
        let span = tracing::debug_span!(
            "member",
            member = self.name,
            verb,
            path = outgoing.path.split('?').next()
        );
        let answer = self
            .exchange(prober, outgoing, target)
            .instrument(span.clone())
            .await;
        let took = began.elapsed();
        let code = answer.as_ref().ok().map(Response::status);
        self.metrics.record(verb, code, took);
        match &answer {
            Ok(response) => {
                tracing::debug!(parent: &span, code = response.status().as_u16(), ?took, "the member answered")
            }
            Err(error) => tracing::debug!(parent: &span, ?took, "{error}"),
        }
        answer
    }

    /// Passes on a 403 or 404 only if it is the word of an API server that is up and authorizing.
    async fn exchange(
        &self,
        prober: &Prober,
        mut outgoing: Outgoing,
        target: Option<&Target>,
    ) -> Result<Response, ApiError> {
        // Behind `proxy`, the answer is an application's and says nothing about the member.
        let relayed = target.is_some_and(|target| target.subresource.as_deref() == Some("proxy"));
        let mut is_confirmed = relayed;
        loop {
            let sent = prober.link.send(&outgoing, relayed).await;
            let mut response = sent.map_err(|error| self.monitor.failed(&error))?;
            let status = response.status();
            if status.is_success() {
                self.monitor.serving.store(true, Ordering::Relaxed);
            }
            if is_confirmed || !matches!(status, StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) {
                return Ok(response);
            }
            let needs_audit_id = prober.sends_audit_id.load(Ordering::Relaxed);
            if let Some(target) = target
                && Box::pin(refusal::is_missing_object(
                    &mut response,
                    target,
                    needs_audit_id,
                ))
                .await?
            {
                return Ok(response);
            }
            drop(response);
            tracing::debug!("confirming that the {status} is the API server's");
            Box::pin(prober.confirm()).await?;
            // The server may have come back between the refusal and the probe, so it is asked again,
            // on the probe's connection. A request that was refused has changed nothing.
            (is_confirmed, outgoing.is_brief_read) = (true, false);
        }
    }
}
