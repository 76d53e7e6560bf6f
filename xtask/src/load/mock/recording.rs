//! A real member's answers to `GET`s. Each is asked for once.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use tokio::sync::{Mutex, OnceCell};

use super::response::Response;
use crate::lab::{Access, Client};

pub(in crate::load) struct Recording {
    member: Client,
    /// A cell for each, so that a probe never waits for a large document.
    answers: Mutex<HashMap<String, Arc<OnceCell<hyper::Response<Bytes>>>>>,
}

impl Recording {
    pub(in crate::load) fn of(member: &Access) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            member: member.client()?,
            answers: Mutex::default(),
        }))
    }

    pub(super) async fn answer(&self, request: Parts) -> Result<Response> {
        let path = request.uri.path_and_query().map_or("/", |it| it.as_str());
        let wishes =
            [ACCEPT, ACCEPT_ENCODING].map(|name| request.headers.get(&name).map(|it| (name, it)));
        let key = format!("{path} {wishes:?}");
        let cell = self.answers.lock().await.entry(key).or_default().clone();
        let ask = || async {
            let mut asking = self.member.request(Method::GET, path);
            for (name, value) in wishes.into_iter().flatten() {
                asking = asking.header(name, value);
            }
            let real = asking.send().await?;
            let mut answer = hyper::Response::builder().status(real.status());
            for name in [CONTENT_TYPE, CONTENT_ENCODING, ETAG] {
                if let Some(value) = real.headers().get(&name) {
                    answer = answer.header(name, value);
                }
            }
            anyhow::Ok(answer.body(real.bytes().await?)?)
        };
        let mut answer = cell.get_or_try_init(ask).await?.clone();
        let known = request.headers.get(IF_NONE_MATCH);
        if known.is_some() && known == answer.headers().get(ETAG) {
            *answer.status_mut() = StatusCode::NOT_MODIFIED;
            answer.body_mut().clear();
        }
        Ok(answer.map(|body| Full::new(body).boxed_unsync()))
    }
}
