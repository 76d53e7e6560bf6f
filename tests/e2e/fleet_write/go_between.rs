//! A plain HTTP server before a real member, with which a test can delay or refuse a request.
//!
//! It buffers replies, so it serves no watch.

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::TokioIo;

use super::*;

pub(super) type Response = http::Response<Full<Bytes>>;

/// `intercept` gets each request's method, and its path and query. Unless it gives an answer, the
/// request is passed on.
pub(super) fn before<F: Future<Output = Option<Response>> + Send + 'static>(
    member: &Access,
    intercept: impl Fn(http::Method, String) -> F + Clone + Send + 'static,
) -> Access {
    let client = member.client().unwrap();
    lab::block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (client, intercept) = (client.clone(), intercept.clone());
                let service =
                    hyper::service::service_fn(move |request: http::Request<Incoming>| {
                        let intercepted =
                            intercept(request.method().clone(), request.uri().to_string());
                        let client = client.clone();
                        async move {
                            match intercepted.await {
                                Some(answer) => Ok(answer),
                                None => pass_on(&client, request).await,
                            }
                        }
                    });
                let server = hyper::server::conn::http1::Builder::new();
                tokio::spawn(server.serve_connection(TokioIo::new(socket), service));
            }
        });
        member.at(&url)
    })
}

/// An error closes the connection, as a member that cannot be reached does.
async fn pass_on(
    member: &lab::Client,
    request: http::Request<Incoming>,
) -> Result<Response, String> {
    let (parts, body) = request.into_parts();
    let mut passed = member.request(parts.method, &parts.uri.to_string());
    for name in ["accept", "content-type"] {
        if let Some(value) = parts.headers.get(name) {
            passed = passed.header(name, value);
        }
    }
    let body = body.collect().await.unwrap().to_bytes();
    let real = passed
        .body(body)
        .send()
        .await
        .map_err(|error| error.to_string())?;
    let reply = http::Response::builder()
        .status(real.status())
        .header("Content-Type", "application/json");
    Ok(reply
        .body(real.bytes().await.unwrap_or_default().into())
        .unwrap())
}
