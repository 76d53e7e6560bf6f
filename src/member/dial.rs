//! Opens one connection to a member: TCP, through a proxy if there is one, then TLS.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::sign::CertifiedKey;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio_rustls::TlsConnector;
use tower::{BoxError, ServiceExt, service_fn};

use super::endpoint::Route;
use super::paced::Paced;
use super::tls;

/// TLS asks its socket for 4 KiB at a time, which would be a system call each.
const READ_AHEAD: usize = 64 << 10;

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub(super) struct Dialed {
    pub(super) socket: TokioIo<Box<dyn Socket>>,
    pub(super) http2: bool,
}

#[derive(Debug)]
pub(super) struct Dialer {
    route: Arc<Route>,
    any_protocol: Arc<ClientConfig>,
    http1_only: Arc<ClientConfig>,
    received: Arc<AtomicUsize>,
}

impl Dialer {
    pub(super) fn new(
        route: Arc<Route>,
        certificate: Option<&Arc<CertifiedKey>>,
        received: Arc<AtomicUsize>,
    ) -> Result<Self, rustls::Error> {
        let config = |protocols: &[&str]| {
            tls::client_config(route.verifier.clone(), certificate.cloned(), protocols)
        };
        Ok(Self {
            any_protocol: config(&["h2", "http/1.1"])?,
            http1_only: config(&["http/1.1"])?,
            route,
            received,
        })
    }

    pub(super) async fn dial(&self, allow_http2: bool) -> Result<Dialed, BoxError> {
        let route = &self.route;
        let usual_port = if route.server_name.is_some() { 443 } else { 80 };
        let port = route.authority.port_u16().unwrap_or(usual_port);
        let address: Uri = format!("tcp://{}:{port}", route.authority.host()).parse()?;
        let socket = match &route.proxy {
            Some(proxy) => self.through(proxy, address).await?,
            None => tcp(address, self.received.clone()).await?,
        };
        let Some(name) = &route.server_name else {
            return Ok(Dialed {
                socket: TokioIo::new(socket),
                http2: false,
            });
        };
        let config = if allow_http2 {
            &self.any_protocol
        } else {
            &self.http1_only
        };
        let socket = TlsConnector::from(config.clone())
            .connect(name.clone(), socket)
            .await?;
        let http2 = socket.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok(Dialed {
            socket: TokioIo::new(Box::new(socket)),
            http2,
        })
    }

    async fn through(&self, proxy: &Intercept, address: Uri) -> Result<Box<dyn Socket>, BoxError> {
        let (config, received) = (self.http1_only.clone(), self.received.clone());
        let connector =
            service_fn(move |proxy: Uri| open_proxy(proxy, config.clone(), received.clone()));
        let uri = proxy.uri().clone();
        let socket = if is_socks(&uri) {
            let mut socks = SocksV5::new(uri, connector);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            socks
                .oneshot(address)
                .await
                .map_err(|error| proxy_failed(&error))?
        } else {
            let mut tunnel = Tunnel::new(uri, connector);
            if let Some(authorization) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(authorization.clone());
            }
            tunnel
                .oneshot(address)
                .await
                .map_err(|error| proxy_failed(&error))?
        };
        Ok(socket.into_inner())
    }
}

fn is_socks(proxy: &Uri) -> bool {
    proxy
        .scheme_str()
        .is_some_and(|scheme| scheme.starts_with("socks"))
}

fn proxy_failed(error: &dyn std::fmt::Display) -> BoxError {
    format!("proxy-url: {error}").into()
}

/// As in kubectl, an HTTPS proxy is verified like the member itself.
async fn open_proxy(
    proxy: Uri,
    config: Arc<ClientConfig>,
    received: Arc<AtomicUsize>,
) -> Result<TokioIo<Box<dyn Socket>>, BoxError> {
    let host = proxy.host().unwrap_or_default();
    let secure = proxy.scheme_str() == Some("https");
    let usual_port = match (secure, is_socks(&proxy)) {
        (true, _) => 443,
        (_, true) => 1080,
        _ => 80,
    };
    let socket = tcp(
        format!("tcp://{host}:{}", proxy.port_u16().unwrap_or(usual_port)).parse()?,
        received,
    )
    .await?;
    if !secure {
        return Ok(TokioIo::new(socket));
    }
    let name = tls::server_name(host).ok_or("its host is not a valid name")?;
    Ok(TokioIo::new(Box::new(
        TlsConnector::from(config).connect(name, socket).await?,
    )))
}

async fn tcp(address: Uri, received: Arc<AtomicUsize>) -> Result<Box<dyn Socket>, BoxError> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_keepalive(Some(Duration::from_secs(30)));
    // HTTP/1.1 has no pings that would notice a request which never arrives.
    #[cfg(target_os = "linux")]
    connector.set_tcp_user_timeout(Some(Duration::from_secs(30)));
    let socket = connector.oneshot(address).await?.into_inner();
    Ok(Box::new(BufReader::with_capacity(
        READ_AHEAD,
        Paced::new(socket, received),
    )))
}
