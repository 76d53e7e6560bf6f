//! Sends a request to a member with a current credential.
//!
//! A request is sent again only where that cannot apply it twice: it is a read, the server
//! certainly did not act on it, or it got 401 and there is a new credential.

use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant, SystemTime};

use arc_swap::{ArcSwap, ArcSwapOption};
use http::{HeaderValue, Method, StatusCode, Uri, header};
use tokio::time::timeout;

use super::credential::Credential;
use super::dial::Dialer;
use super::endpoint::Endpoint;
use super::fields::EndpointError;
use super::outgoing::Outgoing;
use super::pool::{Connection, Need, Pool, Tasks};
use super::timeouts::{Timeouts, silence, within};
use super::{impersonate, tls};
use crate::api::{ApiError, Body, Response, text};

/// While a probe waits, fewer bytes than this are only the upkeep of connections.
const SIGN_OF_LIFE: usize = 1 << 10;
const ATTEMPTS: usize = 3;
const USER_AGENT: &str = concat!("kubemeld/", env!("CARGO_PKG_VERSION"));

#[derive(Debug)]
pub(super) enum LinkError {
    /// The request itself cannot be put on the wire.
    Request(ApiError),
    Credentials(String),
    Unreachable(String),
    /// No answer came, and the member may have acted.
    Lost(String),
    /// No answer came in this time, and the member may have acted.
    Silent(Duration),
}

impl fmt::Display for LinkError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request(error) => error.fmt(formatter),
            Self::Credentials(problem) | Self::Unreachable(problem) | Self::Lost(problem) => {
                problem.fmt(formatter)
            }
            Self::Silent(limit) => silence(*limit).fmt(formatter),
        }
    }
}

/// How long a request that has its connection waits for the headers of the reply.
#[derive(Clone, Copy, Debug)]
pub(super) enum Wait {
    Forever,
    AtMost(Duration),
    /// Until nothing at all has come from the member for this long. On a slow network, a reply may
    /// be queued behind a long one.
    WhileReceiving(Duration),
}

#[derive(Debug)]
pub(super) struct Link {
    member: String,
    endpoint: ArcSwap<Endpoint>,
    session: ArcSwapOption<Session>,
    /// The connections for callers' own tokens. They show no client certificate, since a member would
    /// prefer that to the token.
    uncertified: ArcSwapOption<Pool>,
    renewal: tokio::sync::Mutex<Option<Backoff>>,
    tasks: Tasks,
    /// How many bytes have come from the member.
    received: Arc<AtomicUsize>,
}

#[derive(Debug)]
pub(super) struct Session {
    credential: Credential,
    pool: Arc<Pool>,
}

/// A renewal that brought nothing usable. Plugins may open a browser, so the next has to wait.
#[derive(Debug)]
struct Backoff {
    at: Instant,
    pause: Duration,
    error: Option<EndpointError>,
}

impl Session {
    fn is_due(&self) -> bool {
        self.credential
            .renew_at
            .is_some_and(|due| due <= SystemTime::now())
    }
}

impl Link {
    pub(super) fn new(member: &str, endpoint: Endpoint) -> Self {
        Self {
            member: member.to_owned(),
            endpoint: ArcSwap::from_pointee(endpoint),
            session: ArcSwapOption::empty(),
            uncertified: ArcSwapOption::empty(),
            renewal: tokio::sync::Mutex::default(),
            tasks: Tasks::default(),
            received: Arc::default(),
        }
    }

    pub(super) fn timeouts(&self) -> Timeouts {
        self.endpoint.load().timeouts
    }

    pub(super) fn has_plugin(&self) -> bool {
        self.endpoint.load().sources.has_plugin()
    }

    /// A link on which a new endpoint can be tried before [`Self::switch_to`] puts it in use.
    pub(super) fn successor(&self, endpoint: Endpoint) -> Self {
        Self {
            tasks: self.tasks.clone(),
            received: self.received.clone(),
            ..Self::new(&self.member, endpoint)
        }
    }

    pub(super) async fn switch_to(&self, successor: Self) {
        let mut backoff = self.renewal.lock().await;
        *backoff = None;
        self.endpoint.store(successor.endpoint.into_inner());
        self.session.store(successor.session.into_inner());
        self.uncertified.store(None);
    }

    /// Sends a request, with a new credential if it gets 401. With `relayed`, the answer is an application's behind the member: it may take any time, and
    /// its 401 is passed on.
    pub(super) async fn send(
        &self,
        outgoing: &Outgoing,
        relayed: bool,
    ) -> Result<Response, LinkError> {
        let wait = match relayed {
            true => Wait::Forever,
            false => Wait::AtMost(self.timeouts().request),
        };
        if let Some(authorization) = &outgoing.caller.authorization {
            return self
                .send_in(&self.session_of(authorization)?, outgoing, wait)
                .await;
        }
        let session = self.session().await?;
        let response = self.send_in(&session, outgoing, wait).await?;
        if response.status() != StatusCode::UNAUTHORIZED || relayed {
            return Ok(response);
        }
        let renewed = Box::pin(self.renewed_after_refusal(&session)).await?;
        match Box::pin(self.send_in(&renewed, outgoing, wait)).await? {
            response if response.status() == StatusCode::UNAUTHORIZED => Err(refused(&renewed)),
            response => Ok(response),
        }
    }

    pub(super) async fn session(&self) -> Result<Arc<Session>, LinkError> {
        match self.session.load_full() {
            Some(session) if !session.is_due() => Ok(session),
            stale => Box::pin(self.renew(stale.as_ref(), false)).await,
        }
    }

    /// The session as it is, without reading a file or running a plugin.
    pub(super) fn last_session(&self) -> Option<Arc<Session>> {
        self.session.load_full()
    }

    fn session_of(&self, authorization: &HeaderValue) -> Result<Session, LinkError> {
        let pool = match self.uncertified.load_full() {
            Some(pool) => pool,
            None => {
                let opened = self.open(Credential::default(), None);
                let pool = opened
                    .map_err(|error| LinkError::Credentials(error.to_string()))?
                    .pool;
                self.uncertified.store(Some(pool.clone()));
                pool
            }
        };
        let authorization = Some(authorization.clone());
        Ok(Session {
            credential: Credential {
                authorization,
                ..Credential::default()
            },
            pool,
        })
    }

    /// A session with another credential than the one that got 401.
    pub(super) async fn renewed_after_refusal(
        &self,
        session: &Arc<Session>,
    ) -> Result<Arc<Session>, LinkError> {
        match self.renew(Some(session), true).await? {
            renewed if renewed.credential.same(&session.credential) => Err(refused(session)),
            renewed => Ok(renewed),
        }
    }

    async fn renew(
        &self,
        stale: Option<&Arc<Session>>,
        refused: bool,
    ) -> Result<Arc<Session>, LinkError> {
        let unusable = |error: &EndpointError| LinkError::Credentials(error.to_string());
        let mut backoff = self.renewal.lock().await;
        let current = self.session.load_full();
        let waiting = backoff
            .as_ref()
            .filter(|backoff| backoff.at.elapsed() < backoff.pause);
        match (&current, waiting) {
            (Some(current), _) if !stale.is_some_and(|stale| Arc::ptr_eq(stale, current)) => {
                return Ok(current.clone());
            }
            (
                _,
                Some(Backoff {
                    error: Some(error), ..
                }),
            ) => return Err(unusable(error)),
            (Some(current), Some(_)) => return Ok(current.clone()),
            _ => {}
        }
        let fetched = self.endpoint.load_full().sources.fetch().await;
        let fetched = fetched.and_then(|credential| self.open(credential, current.as_deref()));
        let unchanged = |session: &Session| {
            stale.is_some_and(|stale| stale.credential.same(&session.credential))
        };
        let helped = fetched
            .as_ref()
            .is_ok_and(|new| !(unchanged(new) && (refused || new.is_due())));
        let pause = backoff
            .as_ref()
            .map_or(Duration::from_millis(500), |last| last.pause * 2);
        *backoff = (!helped).then(|| Backoff {
            at: Instant::now(),
            pause: pause.min(Duration::from_secs(30)),
            error: fetched.as_ref().err().cloned(),
        });
        let session = Arc::new(fetched.map_err(|error| unusable(&error))?);
        self.session.store(Some(session.clone()));
        Ok(session)
    }

    /// A certificate belongs to its connections, so a new one needs a new pool.
    fn open(
        &self,
        credential: Credential,
        previous: Option<&Session>,
    ) -> Result<Session, EndpointError> {
        let pool = match previous.filter(|session| session.credential.same_certificate(&credential))
        {
            Some(session) => session.pool.clone(),
            None => {
                let dialer = Dialer::new(
                    self.endpoint.load().route.clone(),
                    credential.certificate.as_ref(),
                    self.received.clone(),
                )
                .map_err(|error| EndpointError::new("client-certificate", error))?;
                Arc::new(Pool::new(
                    dialer,
                    self.timeouts().connect,
                    self.tasks.clone(),
                ))
            }
        };
        Ok(Session { credential, pool })
    }

    pub(super) async fn send_in(
        &self,
        session: &Session,
        outgoing: &Outgoing,
        wait: Wait,
    ) -> Result<Response, LinkError> {
        let upgrade = outgoing.headers.contains_key(header::UPGRADE);
        let need = match (upgrade, outgoing.is_brief_read) {
            (true, _) => Need::Upgrade,
            (_, true) => Need::Read,
            _ => Need::Other,
        };
        let mut attempts = if outgoing.upload.is_some() || upgrade {
            1
        } else {
            ATTEMPTS
        };
        loop {
            attempts -= 1;
            let request = self
                .build(&session.credential, outgoing)
                .map_err(LinkError::Request)?;
            let connection = self.connection(&session.pool, need).await?;
            let sending = session.pool.send(connection, request);
            let cuts = self.tasks.generation();
            let sent = match wait {
                Wait::Forever => sending.await,
                Wait::AtMost(limit) => timeout(limit, sending)
                    .await
                    .map_err(|_| LinkError::Silent(limit))?,
                Wait::WhileReceiving(limit) => {
                    Box::pin(self.while_receiving(limit, sending)).await?
                }
            };
            let repeatable = outgoing.method == Method::GET && !cuts.is_cancelled();
            match sent {
                Ok(response) => return Ok(response),
                Err(error) if attempts > 0 && (error.unprocessed || repeatable) => {}
                Err(error) if error.unprocessed => {
                    return Err(LinkError::Unreachable(error.problem));
                }
                Err(error) => return Err(LinkError::Lost(error.problem)),
            }
        }
    }

    async fn connection(&self, pool: &Arc<Pool>, need: Need) -> Result<Connection, LinkError> {
        if need != Need::Upgrade
            && let Some(connection) = pool.reuse(need)
        {
            return Ok(connection);
        }
        // Boxed, since dialling would make the future of every request several kilobytes larger.
        let dialling = Box::pin(within(pool.connect_timeout, pool.connect(need)));
        let problem = match self.tasks.generation().run_until_cancelled(dialling).await {
            Some(Some(Ok(connection))) => return Ok(connection),
            Some(Some(Err(error))) => explain(text::root_cause(&*error)),
            Some(None) => silence(pool.connect_timeout),
            None => silence(self.timeouts().probe),
        };
        Err(LinkError::Unreachable(problem))
    }

    async fn while_receiving<F: Future>(
        &self,
        limit: Duration,
        answer: F,
    ) -> Result<F::Output, LinkError> {
        let (mut answer, began) = (pin!(answer), Instant::now());
        loop {
            let before = self.received.load(Ordering::Relaxed);
            if let Some(answer) = within(limit, &mut answer).await {
                return Ok(answer);
            }
            let received = self.received.load(Ordering::Relaxed).wrapping_sub(before);
            if received < SIGN_OF_LIFE || began.elapsed() > self.timeouts().request {
                return Err(LinkError::Silent(limit));
            }
        }
    }

    fn build(
        &self,
        credential: &Credential,
        outgoing: &Outgoing,
    ) -> Result<http::Request<Body>, ApiError> {
        let endpoint = self.endpoint.load();
        let route = &endpoint.route;
        let uri = Uri::builder()
            .scheme(if route.server_name.is_some() {
                "https"
            } else {
                "http"
            })
            .authority(route.authority.clone())
            .path_and_query([route.prefix.as_str(), &outgoing.path].concat())
            .build()
            .map_err(|error| {
                let message = format!("the URL cannot be sent on: {error}");
                match outgoing.path.len() + route.prefix.len() >= usize::from(u16::MAX) {
                    true => ApiError::new(StatusCode::URI_TOO_LONG, "RequestURITooLong", message),
                    false => ApiError::bad_request(message),
                }
            })?;
        let mut headers = outgoing.headers.clone();
        headers
            .entry(header::USER_AGENT)
            .or_insert(HeaderValue::from_static(USER_AGENT));
        if let Some(authorization) = &credential.authorization {
            headers.insert(header::AUTHORIZATION, authorization.clone());
        }
        match &outgoing.caller.user {
            Some(user) => impersonate::add(&user.on_member(&self.member), &mut headers)
                .map_err(ApiError::bad_request)?,
            None if outgoing.caller.authorization.is_some() => {}
            None => headers.extend(endpoint.impersonation.clone()),
        }
        let upload = outgoing.upload.as_ref().and_then(|upload| upload.take());
        let mut request =
            http::Request::new(upload.unwrap_or_else(|| outgoing.body.clone().into()));
        *request.method_mut() = outgoing.method.clone();
        *request.uri_mut() = uri;
        *request.headers_mut() = headers;
        Ok(request)
    }

    pub(super) fn cut_connections(&self) {
        self.tasks.cut();
        self.pools().for_each(|pool| pool.close_idle());
    }

    pub(super) fn trim_connections(&self) {
        self.pools().for_each(|pool| pool.trim());
    }

    fn pools(&self) -> impl Iterator<Item = Arc<Pool>> {
        let own = self.session.load_full().map(|session| session.pool.clone());
        own.into_iter().chain(self.uncertified.load_full())
    }
}

/// Names the kubeconfig field behind a certificate that failed verification.
fn explain(problem: String) -> String {
    if problem.contains("not valid for name") {
        format!("{problem}; check server and tls-server-name")
    } else if problem.contains("invalid peer certificate") {
        format!("{problem}; check certificate-authority")
    } else {
        problem
    }
}

pub(super) fn refused(session: &Session) -> LinkError {
    let expired = session
        .credential
        .certificate
        .as_deref()
        .and_then(tls::expired_at);
    LinkError::Credentials(match expired {
        Some(date) => format!("its client-certificate expired on {date}; renew it"),
        None => "it answered 401, so they have expired or are wrong; log in again".to_owned(),
    })
}
