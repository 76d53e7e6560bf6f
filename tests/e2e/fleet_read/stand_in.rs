//! A plain HTTP server before a real member, for what a real one cannot be made to do.
//!
//! It passes `GET`s on, counts the open watches, and can answer a path or add to a watch itself.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::support::*;

type Chunk = std::io::Result<Bytes>;
type Response = http::Response<UnsyncBoxBody<Bytes, std::io::Error>>;

#[derive(Clone)]
pub(super) enum Answer {
    Whole(String),
    /// A beginning, and what is repeated after it.
    Endless(String, String),
    /// Made from the path and query.
    Computed(Arc<dyn Fn(&str) -> String + Send + Sync>),
    /// Made likewise, with a status code.
    Scripted(Arc<Script>),
}

type Script = dyn Fn(&str) -> (u16, String) + Send + Sync;

pub(super) struct StandIn {
    access: Access,
    state: Arc<Mutex<State>>,
    _server: AbortOnDropHandle<()>,
}

struct State {
    member: lab::Client,
    /// For every path that starts so.
    answer: Option<(String, Answer)>,
    /// The path of each watch, and a way into its body.
    watches: Vec<(String, mpsc::WeakUnboundedSender<Chunk>)>,
}

impl StandIn {
    pub(super) fn before(member: &Member) -> Self {
        let state = Arc::new(Mutex::new(State {
            member: member.admin().client().unwrap(),
            answer: None,
            watches: Vec::new(),
        }));
        lab::block_on(async {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("http://{}", listener.local_addr().unwrap());
            Self {
                access: member.admin().at(&url),
                _server: AbortOnDropHandle::new(tokio::spawn(serve(listener, state.clone()))),
                state,
            }
        })
    }

    pub(super) fn access(&self) -> &Access {
        &self.access
    }

    pub(super) fn answer(&self, path: &str, answer: Answer) {
        self.state.lock().unwrap().answer = Some((path.to_owned(), answer));
    }

    pub(super) fn open_watches(&self, namespace: &str) -> usize {
        self.watches(namespace).len()
    }

    /// Adds `text` to the open watches in a namespace.
    pub(super) fn inject(&self, namespace: &str, text: String) {
        let watches = self.watches(namespace);
        assert!(!watches.is_empty());
        watches
            .iter()
            .for_each(|watch| drop(watch.send(Ok(text.clone().into()))));
    }

    /// Breaks every watch, and passes requests to another member from now on.
    pub(super) fn switch_to(&self, member: &Member) {
        self.state.lock().unwrap().member = member.admin().client().unwrap();
        for watch in self.watches("") {
            drop(watch.send(Err(std::io::ErrorKind::ConnectionReset.into())));
        }
    }

    fn watches(&self, namespace: &str) -> Vec<mpsc::UnboundedSender<Chunk>> {
        let state = self.state.lock().unwrap();
        let watches = state
            .watches
            .iter()
            .filter(|(path, _)| path.contains(namespace));
        watches
            .filter_map(|(_, body)| body.upgrade())
            .filter(|body| !body.is_closed())
            .collect()
    }
}

async fn serve(listener: TcpListener, state: Arc<Mutex<State>>) {
    let mut connections = tokio::task::JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let state = state.clone();
        let service = hyper::service::service_fn(move |request| respond(state.clone(), request));
        let server = hyper::server::conn::http1::Builder::new();
        connections.spawn(server.serve_connection(TokioIo::new(socket), service));
    }
}

async fn respond(
    state: Arc<Mutex<State>>,
    request: http::Request<Incoming>,
) -> Result<Response, Infallible> {
    let path = request.uri().to_string();
    let (member, answer) = {
        let state = state.lock().unwrap();
        (state.member.clone(), state.answer.clone())
    };
    let chunk = |text: String| Ok(Bytes::from(text));
    match answer.filter(|(prefix, _)| path.starts_with(prefix)) {
        Some((_, Answer::Whole(text))) => return Ok(reply(stream::iter([chunk(text)]))),
        Some((_, Answer::Computed(make))) => return Ok(reply(stream::iter([chunk(make(&path))]))),
        Some((_, Answer::Scripted(make))) => {
            let (code, text) = make(&path);
            let mut response = reply(stream::iter([chunk(text)]));
            *response.status_mut() = code.try_into().unwrap();
            return Ok(response);
        }
        Some((_, Answer::Endless(start, again))) => {
            return Ok(reply(
                stream::iter([start])
                    .chain(stream::repeat(again))
                    .map(chunk),
            ));
        }
        None => {}
    }

    let mut passed = member.request(http::Method::GET, &path);
    if let Some(accept) = request.headers().get("accept") {
        passed = passed.header("accept", accept);
    }
    let mut real = passed.send().await.unwrap();
    let (code, content_type) = (real.status(), real.headers().get("content-type").cloned());
    let (body, mut chunks) = mpsc::unbounded_channel();
    if path.contains("watch=") {
        state.lock().unwrap().watches.push((path, body.downgrade()));
    }
    tokio::spawn(async move {
        let pass_on = async {
            while let Ok(Some(chunk)) = real.chunk().await {
                drop(body.send(Ok(chunk)));
            }
        };
        tokio::select! { () = pass_on => {}, () = body.closed() => {} }
    });
    let mut response = reply(stream::poll_fn(move |context| chunks.poll_recv(context)));
    *response.status_mut() = code;
    response
        .headers_mut()
        .extend(content_type.map(|value| (http::header::CONTENT_TYPE, value)));
    Ok(response)
}

fn reply(chunks: impl futures::Stream<Item = Chunk> + Send + 'static) -> Response {
    let frames = chunks.map(|chunk| chunk.map(Frame::data));
    Response::new(StreamBody::new(frames).boxed_unsync())
}
