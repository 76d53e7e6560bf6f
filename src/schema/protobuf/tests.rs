//! Bodies that no real server would write. `tests/oracle` has those that they do.

use serde_json::json;

use super::decode::{MAX_VALUES, ProtobufError, decode, decode_known};
use crate::api::ApiError;
use crate::schema::{FieldPath, Step};

fn field(number: u8, content: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::bytes::encode(number.into(), &content.to_vec(), &mut bytes);
    bytes
}

fn envelope(api_version: &str, kind: &str, message: &[u8]) -> Vec<u8> {
    let type_meta = [field(1, api_version.as_bytes()), field(2, kind.as_bytes())].concat();
    [b"k8s\0".to_vec(), field(1, &type_meta), field(2, message)].concat()
}

#[test]
fn delete_options_are_read_under_any_api_version() {
    let message = [
        vec![1 << 3, 0],
        field(2, &field(1, b"abc")),
        field(5, b"All"),
    ]
    .concat();
    let want = json!({
        "kind": "DeleteOptions", "apiVersion": "apps/v1beta2",
        "gracePeriodSeconds": 0, "preconditions": {"uid": "abc"}, "dryRun": ["All"],
    });
    assert_eq!(
        decode(&envelope("apps/v1beta2", "DeleteOptions", &message)),
        Ok(want)
    );
}

#[test]
fn what_the_facts_do_not_know_is_never_dropped_in_silence() {
    for unknown in [field(200, b"new"), field(200, b""), vec![0xc0, 0x0c, 0]] {
        let (parent, number) = (FieldPath(vec![Step::Key("spec".into())]), 200);
        let decoded = decode(&envelope("v1", "Pod", &field(2, &unknown)));
        assert_eq!(decoded, Err(ProtobufError::UnknownField { parent, number }));
        let skipped = decode_known(&envelope("v1", "Pod", &field(2, &unknown)));
        assert_eq!(skipped, decode(&envelope("v1", "Pod", &field(2, b""))));
    }

    let future = envelope("apps/v9", "Deployment", b"\xff");

    assert_eq!(ApiError::from(decode(&future).unwrap_err()).code(), 415);
}

#[test]
fn malformed_and_oversized_bodies_are_refused() {
    let crd = |schema: &[u8]| {
        let message = field(2, &field(5, &field(1, schema)));
        envelope(
            "apiextensions.k8s.io/v1beta1",
            "CustomResourceDefinition",
            &message,
        )
    };
    let nested = |levels| (0..levels).fold(Vec::new(), |inner, _| field(28, &inner));
    assert!(decode(&crd(&nested(100))).is_ok());
    let cases = [
        (b"{}".to_vec(), 400),
        (
            b"k8s\0\x0a\xff\xff\xff\xff\xff\xff\xff\xff\x7f".to_vec(),
            400,
        ),
        (envelope("v1", "Pod", &[1 << 3, 1]), 400),
        (envelope("v1", "Pod", &field(1, b"\x0a\x05ab")), 400),
        (crd(&nested(2000)), 413),
        (
            envelope("v1", "Pod", &field(1, &field(14, b"").repeat(MAX_VALUES))),
            413,
        ),
    ];
    for (index, (body, code)) in cases.into_iter().enumerate() {
        assert_eq!(
            ApiError::from(decode(&body).unwrap_err()).code(),
            code,
            "case {index}"
        );
    }
}
