//! A server of 1.34 reads protobuf for facts that are cut off at 1.24, as a later one will for ours.

use std::future::ready;

use futures::FutureExt;
use http::{HeaderValue, Method, header};
use serde_json::{Value, json};
use xtask::lab::release::V1_34;
use xtask::lab::{PATIENCE, block_on};

use crate::api::media::{Format, JSON};
use crate::api::{ApiError, Request, Response, Target, response};
use crate::schema::Release;
use crate::schema::protobuf::{as_json_knowing, decode};
use crate::server::Oracle;

const PROTOBUF: &str = Format::Protobuf.media_type();
const KNOWN: Release = Release::new(1, 24);

fn call(oracle: &Oracle, request: &Request) -> Result<Response, ApiError> {
    let mut path = oracle.path("v1", &request.target.resource);
    path.extend(request.target.name.iter().map(|name| format!("/{name}")));
    if request.method != Method::GET {
        assert_eq!(request.query.get("dryRun"), Some("All"));
        path += "?dryRun=All";
    }
    let client = oracle.member.admin().client().unwrap();
    let sending = client
        .request(request.method.clone(), &path)
        .timeout(PATIENCE);
    let sending = sending
        .headers(request.headers.clone())
        .body(request.body.clone());
    block_on(async {
        let reply = sending.send().await.unwrap();
        let code = reply.status();
        Ok(response(code, JSON, reply.bytes().await.unwrap().into()))
    })
}

/// What a write of `body` becomes in a scope whose second member has this release, and its warnings.
fn read(
    oracle: &Oracle,
    (resource, name): (&str, Option<&str>),
    body: &[u8],
    release: Release,
) -> (Value, Vec<String>) {
    let mut target = Target::new("", "v1", resource);
    target.name = name.map(str::to_owned);
    let method = if name.is_some() {
        Method::PUT
    } else {
        Method::POST
    };
    let mut request = Request::new(method, target, Default::default());
    request.body = body.to_vec().into();
    (request.headers).insert(header::CONTENT_TYPE, HeaderValue::from_static(PROTOBUF));
    let members = [("old", KNOWN), ("new", release)];
    let reading = as_json_knowing(KNOWN, &mut request, &members, |index, request| {
        assert_eq!(index, 1);
        ready(call(oracle, &request))
    });
    let warnings = reading.now_or_never().unwrap().unwrap();
    (serde_json::from_slice(&request.body).unwrap(), warnings)
}

/// The object as protobuf, with the values that a server gives one that it creates.
fn encoded(oracle: &Oracle, resource: &str, object: &Value) -> Vec<u8> {
    let path = format!("{}?dryRun=All", oracle.path("v1", resource));
    let (code, body) = oracle.send(Method::POST, &path, PROTOBUF, Some((Format::Json, object)));
    assert_eq!(code, 201, "{}", String::from_utf8_lossy(&body));
    body
}

#[test]
fn a_newer_member_names_the_fields_of_a_create_and_an_older_one_drops_them() {
    let oracle = Oracle::new(V1_34);
    let body = encoded(
        &oracle,
        "podtemplates",
        &json!({"metadata": {"name": "web"}, "template": {"spec": {
            "hostUsers": false,
            "containers": [{"name": "web", "image": "i"}],
            "initContainers": [{"name": "first", "image": "i"}, {"name": "side", "image": "i", "restartPolicy": "Always"}],
        }}}),
    );
    let (object, warnings) = read(&oracle, ("podtemplates", None), &body, oracle.release());
    assert_eq!(object["template"]["spec"]["hostUsers"], false);
    assert_eq!(object["template"], decode(&body).unwrap()["template"]);
    assert_eq!(warnings, [""; 0]);

    let (object, warnings) = read(&oracle, ("podtemplates", None), &body, KNOWN);
    let side = &object["template"]["spec"]["initContainers"][1];
    assert_eq!(
        (&side["name"], side.get("restartPolicy")),
        (&json!("side"), None)
    );
    assert!(
        warnings[0].contains("template.spec.initContainers[1]"),
        "{warnings:?}"
    );
}

#[test]
fn an_update_is_read_although_the_members_copy_has_another_uid_and_address() {
    let oracle = Oracle::new(V1_34);
    let mut service = json!({"metadata": {"name": "web"}, "spec": {"ports": [{"port": 80}], "trafficDistribution": "PreferClose"}});
    let body = encoded(&oracle, "services", &service);
    service["spec"]["trafficDistribution"].take();
    let held = oracle.create(&oracle.path("v1", "services"), &service);
    let sent = decode(&body).unwrap();
    assert_ne!(sent["spec"]["clusterIP"], held["spec"]["clusterIP"]);

    for name in ["web", "web@new"] {
        let (object, _) = read(&oracle, ("services", Some(name)), &body, oracle.release());
        assert_eq!(object["spec"]["trafficDistribution"], "PreferClose");
        assert_eq!(object["spec"], sent["spec"]);
        assert_eq!(object["metadata"]["uid"], sent["metadata"]["uid"]);
    }
}
