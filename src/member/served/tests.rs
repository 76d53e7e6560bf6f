//! Faults that a real API server cannot be made to show, from a stand-in with legacy discovery.

use std::convert::Infallible;
use std::time::Duration;

use http::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;

use super::*;
use crate::api::{Body, Response, json_response, media, response};
use crate::member::Endpoint;

#[derive(Default)]
struct Script {
    /// Paths that answer in another way than usual.
    faults: Mutex<Vec<(&'static str, Fault)>>,
    asked: Mutex<Vec<String>>,
}

#[derive(Clone, Copy)]
enum Fault {
    Hang,
    Garbage,
    Status(StatusCode),
}

const METRICS: &str = "/apis/metrics.k8s.io/v1beta1";

impl Script {
    async fn answer(&self, uri: &http::Uri) -> Response {
        self.asked.lock().push(uri.path().to_owned());
        let fault = (self.faults.lock().iter())
            .find_map(|(path, fault)| (*path == uri.path()).then_some(*fault));
        let resources = |plural: &str, kind: &str| json!({"resources": [{"name": plural, "kind": kind, "verbs": null}]});
        let body = match (fault, uri.path()) {
            (Some(Fault::Hang), _) => std::future::pending().await,
            (Some(Fault::Garbage), _) => {
                return response(StatusCode::OK, media::JSON, "<html>".into());
            }
            (Some(Fault::Status(code)), _) => return json_response(code, &json!({})),
            (_, "/version") => json!({"major": "1", "minor": "17+", "gitVersion": "v1.17.9-eks"}),
            (_, "/api") => json!({"kind": "APIVersions", "versions": ["v1"]}),
            (_, "/api/v1") => resources("pods", "Pod"),
            (_, "/apis") => json!({
                "kind": "APIGroupList",
                "groups": [{"name": "metrics.k8s.io", "versions": [{"version": "v1beta1"}]}],
            }),
            (_, METRICS) => resources("nodes", "NodeMetrics"),
            _ if uri.query().is_some_and(|query| query.contains("watch")) => {
                return Response::new(Body::from_stream(futures::stream::pending()));
            }
            _ => json!({"metadata": {"resourceVersion": "1"}, "items": [], "definitions": {}}),
        };
        json_response(StatusCode::OK, &body)
    }

    fn fail(&self, path: &'static str, fault: Fault) {
        *self.faults.lock() = vec![(path, fault)];
    }

    fn count(&self, path: &str) -> usize {
        self.asked
            .lock()
            .iter()
            .filter(|asked| *asked == path)
            .count()
    }

    async fn member(self: &Arc<Self>, name: &str) -> Arc<Member> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let cluster = crate::member::kubeconfig::Cluster {
            server: Some(format!("http://{}", listener.local_addr().unwrap())),
            ..Default::default()
        };
        let script = self.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let script = script.clone();
                let service = service_fn(move |request: http::Request<_>| {
                    let script = script.clone();
                    async move { Ok::<_, Infallible>(script.answer(request.uri()).await) }
                });
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
            }
        });
        Member::start(name, Endpoint::new(&cluster, &Default::default()).unwrap())
    }
}

fn kinds(served: &Served) -> Vec<String> {
    let snapshot = served.snapshot().unwrap();
    snapshot
        .resources
        .iter()
        .map(|one| one.kind.clone())
        .collect()
}

#[tokio::test]
async fn a_hanging_or_dead_aggregated_api_breaks_nothing_else() {
    let script = Arc::new(Script::default());
    script.fail(METRICS, Fault::Hang);
    let served = Served::start(script.member("a").await, Arc::default());
    served.ready().await;
    let failing = [("metrics.k8s.io".to_owned(), "v1beta1".to_owned())];
    assert_eq!(kinds(&served), ["Pod"]);
    assert_eq!(served.snapshot().unwrap().failing, failing);

    script.faults.lock().clear();
    served.refresh().await;
    assert_eq!(kinds(&served), ["Pod", "NodeMetrics"]);
    assert_eq!(served.snapshot().unwrap().failing, []);

    script.fail(METRICS, Fault::Status(StatusCode::SERVICE_UNAVAILABLE));
    served.refresh().await;
    assert_eq!(kinds(&served), ["Pod", "NodeMetrics"]);
    assert_eq!(served.snapshot().unwrap().failing, failing);
}

#[tokio::test]
async fn garbage_is_never_taken_for_an_empty_cluster() {
    let script = Arc::new(Script::default());
    script.fail("/api/v1", Fault::Garbage);
    let served = Served::start(script.member("a").await, Arc::default());
    served.ready().await;
    assert!(served.snapshot().is_none() && served.problem().is_some());

    script.faults.lock().clear();
    served.until(|_| true).await;
    script.fail("/apis", Fault::Garbage);
    served.refresh().await;
    assert_eq!(kinds(&served), ["Pod", "NodeMetrics"]);
    assert!(served.problem().is_some());
}

#[tokio::test]
async fn like_members_share_one_download_and_tasks_end_with_their_owner() {
    let (script, shared) = (Arc::new(Script::default()), Arc::new(Shared::default()));
    let mut all = Vec::new();
    for name in ["a", "b", "c"] {
        all.push(Served::start(script.member(name).await, shared.clone()));
    }
    futures::future::join_all(all.iter().map(Served::ready)).await;
    assert_eq!(script.count("/openapi/v2"), 1);
    let snapshots: Vec<_> = all.iter().map(|one| one.snapshot().unwrap()).collect();
    assert!(snapshots.iter().all(|one| one.openapi.is_some()));
    assert!(Arc::ptr_eq(
        &snapshots[0].resources[0],
        &snapshots[2].resources[0]
    ));

    drop(all);
    let ended = async {
        while Arc::strong_count(&shared) > 1 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), ended)
        .await
        .unwrap();
}
