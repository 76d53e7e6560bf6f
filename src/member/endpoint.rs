//! How to reach one member: a kubeconfig's cluster and user, checked before anything is sent.

use std::net::IpAddr;
use std::sync::Arc;

use http::uri::Authority;
use http::{HeaderMap, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::ServerName;

use super::fields::{EndpointError, authority_of, given};
use super::kubeconfig::{AuthInfo, Cluster};
use super::sources::Sources;
use super::timeouts::Timeouts;
use super::{impersonate, tls};
use crate::api::User;

#[derive(Debug)]
pub(crate) struct Endpoint {
    pub(super) route: Arc<Route>,
    pub(super) sources: Sources,
    /// The kubeconfig's own `as`, for requests that name no user.
    pub(super) impersonation: HeaderMap,
    pub(super) timeouts: Timeouts,
}

/// The way to the server.
#[derive(Debug)]
pub(super) struct Route {
    pub(super) authority: Authority,
    /// The path of the server's URL, without a final slash.
    pub(super) prefix: String,
    /// The name to verify; `None` for plain HTTP.
    pub(super) server_name: Option<ServerName<'static>>,
    pub(super) verifier: Arc<dyn ServerCertVerifier>,
    pub(super) proxy: Option<Intercept>,
}

impl Endpoint {
    /// The paths of files in `cluster` and `user` must be absolute.
    pub(crate) fn new(cluster: &Cluster, user: &AuthInfo) -> Result<Self, EndpointError> {
        let route = Route::new(cluster)?;
        // As in kubectl, credentials never travel unencrypted.
        let sources = match route.server_name {
            Some(_) => Sources::new(cluster, user)?,
            None => Sources::default(),
        };
        Ok(Self {
            route: Arc::new(route),
            sources,
            impersonation: impersonation(user)?,
            timeouts: Timeouts::default(),
        })
    }

    pub(crate) fn with_timeouts(self, timeouts: Timeouts) -> Self {
        Self { timeouts, ..self }
    }

    /// The way to the server as text. A gateway can lead to several clusters from one address.
    pub(crate) fn address(&self) -> String {
        let Route {
            authority,
            prefix,
            server_name,
            proxy,
            ..
        } = &*self.route;
        let host = server_name
            .as_ref()
            .map(ServerName::to_str)
            .unwrap_or_default();
        let proxy = proxy
            .as_ref()
            .map(|proxy| proxy.uri().to_string())
            .unwrap_or_default();
        format!("{authority}{prefix} {host} {proxy}")
    }
}

impl Route {
    fn new(cluster: &Cluster) -> Result<Self, EndpointError> {
        let invalid = || EndpointError::new("server", "it must be a URL such as https://host:6443");
        let server = given(&cluster.server).ok_or_else(invalid)?.trim();
        let scheme = if server.contains("://") {
            ""
        } else {
            "https://"
        };
        let uri: Uri = format!("{scheme}{server}").parse().map_err(|_| invalid())?;
        let authority = uri.authority().filter(|host| !host.as_str().contains('@'));
        let authority = authority.ok_or_else(invalid)?.clone();
        let server_name = match (uri.scheme_str(), given(&cluster.tls_server_name)) {
            (Some("http"), _) => None,
            (Some("https"), Some(name)) => {
                Some(tls::server_name(name).ok_or_else(|| {
                    EndpointError::new("tls-server-name", "it is not a host name")
                })?)
            }
            (Some("https"), None) => Some(tls::server_name(authority.host()).ok_or_else(invalid)?),
            _ => return Err(invalid()),
        };
        Ok(Self {
            authority,
            prefix: uri.path().trim_end_matches('/').to_owned(),
            server_name,
            verifier: tls::verifier(
                authority_of(cluster)?.as_ref(),
                cluster.insecure_skip_tls_verify.unwrap_or(false),
            )?,
            proxy: proxy(cluster, &uri)?,
        })
    }
}

fn proxy(cluster: &Cluster, server: &Uri) -> Result<Option<Intercept>, EndpointError> {
    let Some(url) = given(&cluster.proxy_url) else {
        let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
        let local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        return Ok(Matcher::from_env().intercept(server).filter(|_| !local));
    };
    let known = ["http://", "https://", "socks5://"]
        .iter()
        .any(|scheme| url.starts_with(scheme));
    match Matcher::builder().all(url).build().intercept(server) {
        Some(proxy) if known => Ok(Some(proxy)),
        _ => Err(EndpointError::new(
            "proxy-url",
            "it must be an http, https or socks5 URL",
        )),
    }
}

fn impersonation(user: &AuthInfo) -> Result<HeaderMap, EndpointError> {
    let target = User {
        name: user.impersonate.clone().unwrap_or_default(),
        uid: given(&user.impersonate_uid).map(str::to_owned),
        groups: user.impersonate_groups.clone().unwrap_or_default(),
        extra: user
            .impersonate_user_extra
            .clone()
            .into_iter()
            .flatten()
            .collect(),
        homes: Vec::new(),
    };
    let mut headers = HeaderMap::new();
    if target == User::default() {
        return Ok(headers);
    }
    if target.name.is_empty() {
        return Err(EndpointError::new(
            "as",
            "as-groups, as-uid and as-user-extra need it",
        ));
    }
    impersonate::add(&target, &mut headers).map_err(|error| EndpointError::new("as", error))?;
    Ok(headers)
}
