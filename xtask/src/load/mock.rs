//! A member for rows that need more members, objects or events than one machine can run.
//!
//! It replays what a real member answered, and serves one collection of its own, made of numbered
//! copies of one of that member's objects. It speaks HTTP/2 over TLS, as the real one does.

mod collection;
mod recording;
mod response;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use futures::stream;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::lab::{self, Access, Authority};
pub(super) use collection::{Collection, EVENT_KEY};
pub(super) use recording::Recording;
use response::{Response, json_stream};

pub(super) struct Mock {
    pub(super) access: Access,
    state: Arc<State>,
    _server: JoinSet<()>,
}

struct State {
    uid: String,
    recording: Arc<Recording>,
    collection: Option<Arc<Collection>>,
    requests: AtomicUsize,
}

impl Mock {
    pub(super) fn start(
        name: &str,
        recording: &Arc<Recording>,
        collection: Option<Arc<Collection>>,
    ) -> Result<Self> {
        let authority = Authority::new()?;
        let tls = authority.acceptor(&["h2"])?;
        let state = Arc::new(State {
            uid: lab::random_hex(16),
            recording: recording.clone(),
            collection,
            requests: AtomicUsize::new(0),
        });
        lab::block_on(async {
            let listener = TcpListener::bind("127.0.0.1:0").await?;
            let access = Access {
                name: name.to_owned(),
                url: format!("https://{}", listener.local_addr()?),
                ca: authority.root.certificate,
                token: lab::random_hex(16),
            };
            let mut server = JoinSet::new();
            server.spawn(serve(listener, tls, state.clone()));
            Ok(Self {
                access,
                state,
                _server: server,
            })
        })
    }

    /// How many it has had.
    pub(super) fn requests(&self) -> usize {
        self.state.requests.load(Ordering::Relaxed)
    }
}

async fn serve(listener: TcpListener, tls: TlsAcceptor, state: Arc<State>) {
    let mut connections: JoinSet<Result<()>> = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let (tls, state) = (tls.clone(), state.clone());
        connections.spawn(async move {
            socket.set_nodelay(true)?;
            let socket = TokioIo::new(tls.accept(socket).await?);
            let service = hyper::service::service_fn(|request| answer(state.clone(), request));
            let server = http2::Builder::new(TokioExecutor::new());
            Ok(server.serve_connection(socket, service).await?)
        });
    }
}

async fn answer(state: Arc<State>, request: hyper::Request<Incoming>) -> Result<Response> {
    state.requests.fetch_add(1, Ordering::Relaxed);
    let url = reqwest::Url::parse(&request.uri().to_string())?;
    let query: HashMap<String, String> = url.query_pairs().into_owned().collect();
    if let Some(collection) = &state.collection
        && let Some(response) = collection.answer(url.path(), &query)
    {
        return Ok(response);
    }
    Ok(match url.path() {
        _ if query.contains_key("watch") => json_stream(stream::pending()),
        // Members with the same one would count as one cluster.
        "/api/v1/namespaces/kube-system" => {
            let namespace = json!({"metadata": {"name": "kube-system", "uid": state.uid}});
            json_stream(stream::iter([namespace.to_string().into()]))
        }
        _ => state.recording.answer(request.into_parts().0).await?,
    })
}
