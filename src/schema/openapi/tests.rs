//! The definitions hang together. `tests/oracle` compares them with real servers.

use super::*;
use crate::schema::kinds;

pub(crate) fn references(schema: &Value) -> Vec<String> {
    match schema {
        Value::String(text) => text
            .strip_prefix("#/definitions/")
            .map(String::from)
            .into_iter()
            .collect(),
        Value::Object(entries) => entries.values().flat_map(references).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn every_kind_has_a_definition_with_all_that_it_refers_to() {
    let mut pending: Vec<_> = kinds()
        .map(|(version, kind)| definition_name(version, kind).unwrap())
        .collect();
    let mut seen = std::collections::HashSet::new();
    while let Some(name) = pending.pop() {
        if seen.insert(name.clone()) {
            pending.extend(references(&definition(&name).expect(&name)));
        }
    }
    assert!(seen.contains("io.k8s.api.extensions.v1beta1.RollbackConfig"));
    assert!(seen.contains("io.k8s.apimachinery.pkg.util.intstr.IntOrString"));
}
