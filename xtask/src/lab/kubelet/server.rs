//! The kubelet's HTTPS endpoint, which an API server calls for logs and streams.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use futures::StreamExt;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Empty, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;

use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::node::Node;
use super::program::{Channel, Connection, Program};
use super::{spdy, websocket};

type Answer = hyper::http::Result<Response<UnsyncBoxBody<Bytes, Infallible>>>;

pub(super) async fn serve(listener: TcpListener, tls: TlsAcceptor, node: Arc<Node>) {
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(connection(stream, tls.clone(), node.clone()));
    }
}

async fn connection(stream: TcpStream, tls: TlsAcceptor, node: Arc<Node>) -> Result<()> {
    stream.set_nodelay(true)?;
    let stream = TokioIo::new(tls.accept(stream).await?);
    let service =
        hyper::service::service_fn(|request| std::future::ready(answer(request, node.clone())));
    Ok(hyper::server::conn::http1::Builder::new()
        .serve_connection(stream, service)
        .with_upgrades()
        .await?)
}

fn answer(request: Request<Incoming>, node: Arc<Node>) -> Answer {
    let Ok(url) = reqwest::Url::parse(&format!("https://kubelet{}", request.uri())) else {
        return refuse(400, "bad URL");
    };
    let values = |key: &str| -> Vec<String> {
        url.query_pairs()
            .filter(|(name, _)| name == key)
            .map(|(_, value)| value.into_owned())
            .collect()
    };
    let asked = |key: &str| {
        values(key)
            .iter()
            .any(|value| value == "1" || value == "true")
    };
    let (verb, pod) = match url.path().split('/').collect::<Vec<_>>()[..] {
        ["", verb, namespace, pod, ..] if namespace == node.namespace => (verb, pod.to_owned()),
        _ => return refuse(404, "no such pod"),
    };
    let command = match verb {
        "containerLogs" => return logs(&node, &pod, asked("follow")),
        "portForward" => return upgrade(request, None),
        "exec" => values("command"),
        "attach" => vec!["cat".to_owned()],
        _ => return refuse(404, "no such endpoint"),
    };
    let channels = [
        (Channel::Outcome, true),
        (Channel::Stdin, asked("input")),
        (Channel::Stdout, asked("output")),
        (Channel::Stderr, asked("error") && !asked("tty")),
        (Channel::Resize, asked("tty")),
    ];
    let channels = channels
        .into_iter()
        .filter_map(|(channel, wanted)| wanted.then_some(channel))
        .collect();
    upgrade(
        request,
        Some(Program {
            node,
            pod,
            command,
            channels,
        }),
    )
}

fn refuse(code: u16, why: &'static str) -> Answer {
    Response::builder()
        .status(code)
        .body(Full::from(why).boxed_unsync())
}

fn logs(node: &Node, pod: &str, follow: bool) -> Answer {
    let mut log = node.log.subscribe();
    let past = log.borrow_and_update().clone();
    let later = futures::stream::unfold((log, past.len()), move |(mut log, sent)| async move {
        follow.then_some(())?;
        log.changed().await.ok()?;
        let new = log.borrow_and_update()[sent..].to_owned();
        let sent = sent + new.len();
        Some((new, (log, sent)))
    });
    let texts = futures::stream::iter([node.greeting(pod) + &past]).chain(later);
    Response::builder()
        .body(StreamBody::new(texts.map(|text| Ok(Frame::data(text.into())))).boxed_unsync())
}

/// Runs `program` over the protocol that the client asks for. Without one, this is a forwarded port.
fn upgrade(request: Request<Incoming>, program: Option<Program>) -> Answer {
    let header = |name: &str| {
        let values = request
            .headers()
            .get_all(name)
            .iter()
            .filter_map(|value| value.to_str().ok());
        values.collect::<Vec<_>>().join(",")
    };
    let protocol = header("upgrade");
    let response = Response::builder()
        .status(101)
        .header("connection", "Upgrade")
        .header("upgrade", &protocol);
    let response = match (protocol.to_ascii_lowercase().as_str(), program) {
        ("spdy/3.1", Some(program)) => {
            once_upgraded(request, |connection| spdy::run(connection, program));
            response.header("x-stream-protocol-version", "v4.channel.k8s.io")
        }
        ("spdy/3.1", None) => {
            once_upgraded(request, spdy::echo);
            response.header("x-stream-protocol-version", "portforward.k8s.io")
        }
        ("websocket", Some(program)) => {
            let version = if header("sec-websocket-protocol").contains("v5.") {
                5
            } else {
                4
            };
            let accept = websocket::accept_key(&header("sec-websocket-key"));
            once_upgraded(request, |connection| websocket::run(connection, program));
            response.header("sec-websocket-accept", accept).header(
                "sec-websocket-protocol",
                format!("v{version}.channel.k8s.io"),
            )
        }
        // As old kubelets do. kubectl then tries again with SPDY.
        ("websocket", None) => return refuse(400, "ports are forwarded over SPDY"),
        ("", _) => return refuse(400, "Upgrade request required"),
        _ => {
            once_upgraded(request, echo);
            response
        }
    };
    response.body(Empty::new().boxed_unsync())
}

fn once_upgraded<F>(request: Request<Incoming>, talk: impl FnOnce(Connection) -> F + Send + 'static)
where
    F: Future<Output = Result<()>> + Send,
{
    tokio::spawn(async move { talk(TokioIo::new(hyper::upgrade::on(request).await?)).await });
}

async fn echo(connection: Connection) -> Result<()> {
    let (mut reader, mut writer) = tokio::io::split(connection);
    tokio::io::copy(&mut reader, &mut writer).await?;
    Ok(tokio::io::AsyncWriteExt::shutdown(&mut writer).await?)
}
