//! Protobuf from a client that is newer than kubemeld and every member.

use crate::support::*;

const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

fn field(number: u32, content: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::bytes::encode(number, &content.to_vec(), &mut bytes);
    bytes
}

/// A ConfigMap with one entry, and two fields that no release has, of which one is unset.
fn config_map(value: &str) -> Vec<u8> {
    let metadata = [field(1, b"motd"), field(200, b"")].concat();
    let entry = [field(1, b"text"), field(2, value.as_bytes())].concat();
    let message = [field(1, &metadata), field(2, &entry), field(201, b"new")].concat();
    let type_meta = [field(1, b"v1"), field(2, b"ConfigMap")].concat();
    [b"k8s\0".to_vec(), field(1, &type_meta), field(2, &message)].concat()
}

#[test]
fn fields_that_no_member_knows_are_left_out_as_by_a_real_server() {
    let [old, new] = members([V1_17, V1_34]);
    let proxy = Proxy::start(&[old, new], &[]);
    let scopes = [
        (new.api(), vec![new]),
        (proxy.cluster(old), vec![old]),
        (proxy.fleet(), vec![old, new]),
    ];
    for (api, holders) in scopes {
        let collection = format!("/api/v1/namespaces/{}/configmaps", api.namespace("newer"));
        let object = format!("{collection}/motd");
        for (method, path, value) in [("POST", &collection, "hello"), ("PUT", &object, "goodbye")] {
            let reply = api
                .request(method, path)
                .body(PROTOBUF, config_map(value))
                .send();
            assert_eq!(reply.ok()["data"]["text"], value);
            for member in &holders {
                assert_eq!(member.api().get(&object).ok()["data"]["text"], value);
            }
            if holders.len() > 1 {
                assert!(
                    reply.warnings().concat().contains("numbered 201"),
                    "{reply:?}"
                );
            }
        }
    }
}
