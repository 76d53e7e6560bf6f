//! Long lists from members that throttle, fail now and then, or list in an order of their own.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use super::stand_in::{Answer, StandIn};
use super::*;

fn parameter(path: &str, name: &str) -> Option<usize> {
    let mut pairs = path.split(['?', '&']).filter_map(|it| it.split_once('='));
    Some(pairs.find(|(key, _)| *key == name)?.1.parse().unwrap())
}

/// Pages through `names` in the order given, which is also the order of their versions.
fn page_of(names: &[String], filler: usize, namespace: &str, path: &str) -> String {
    let from = parameter(path, "continue").unwrap_or(0);
    let to = names.len().min(from + parameter(path, "limit").unwrap());
    let item = |index: usize| {
        let version = (index + 1).to_string();
        let metadata =
            json!({"name": names[index], "namespace": namespace, "resourceVersion": version});
        json!({"metadata": metadata, "data": {"value": "0", "filler": "x".repeat(filler)}})
    };
    let next = (to < names.len()).then(|| to.to_string());
    let metadata = json!({"resourceVersion": "9999", "continue": next});
    let items: Vec<Value> = (from..to).map(item).collect();
    json!({"kind": "ConfigMapList", "metadata": metadata, "items": items}).to_string()
}

fn numbered(numbers: impl Iterator<Item = usize>) -> Vec<String> {
    numbers.map(|number| format!("m{number:04}")).collect()
}

fn start() -> (StandIn, Pair) {
    let real = members([V1_17, V1_34]);
    let store = StandIn::before(real[0]);
    let pair = Pair::reached(real, [store.access(), real[1].admin()], &[]);
    (store, pair)
}

#[test]
fn a_list_outlasts_a_refusal_of_a_later_page() {
    let (store, pair) = start();
    let names = numbered(0..1200);
    for code in [429, 500, 503] {
        let (all, namespace) = (names.clone(), pair.namespace.clone());
        let refusals = Arc::new(AtomicUsize::new(0));
        let counted = refusals.clone();
        let script = move |path: &str| {
            let is_last = parameter(path, "continue") == Some(1000);
            // Every other request, so the reading that checks the order is refused as well.
            match is_last && counted.fetch_add(1, Ordering::SeqCst).is_multiple_of(2) {
                true => (code, json!({"kind": "Status", "code": code}).to_string()),
                false => (200, page_of(&all, 300, &namespace, path)),
            }
        };
        store.answer(&pair.path("configmaps"), Answer::Scripted(Arc::new(script)));
        assert_eq!(pair.fleet.get(&pair.maps("")).names(), names, "{code}");
        assert!(refusals.load(Ordering::SeqCst) > 1);
    }
}

#[test]
fn a_store_that_lists_in_another_order_is_merged_all_the_same() {
    let orders = [
        numbered((0..700).rev()),
        // As kine has it after objects were created in order, and the first ones were changed.
        numbered((3..700).chain(0..3)),
    ];
    for (order, chunk_size) in orders.iter().flat_map(|it| [(it, 0), (it, 250)]) {
        let (store, pair) = start();
        pair.set(&pair.new, "m0001", "1");
        let (names, namespace) = (order.clone(), pair.namespace.clone());
        let page = move |path: &str| page_of(&names, 300, &namespace, path);
        store.answer(&pair.path("configmaps"), Answer::Computed(Arc::new(page)));

        let kubectl = pair.proxy.kubectl(V1_34).namespace(&pair.namespace);
        let list = kubectl.json(&format!("get configmaps -l ours --chunk-size={chunk_size}"));
        let items = list["items"].as_array().unwrap();
        let names: Vec<&str> = items
            .iter()
            .map(|it| text(&it["metadata"]["name"]))
            .collect();
        assert_eq!(names, numbered(0..700));
        assert_eq!(describe(&items[1]), "m0001=0 on old,new");
    }
}

#[test]
fn pages_of_large_objects_hold_fewer() {
    let (store, pair) = start();
    let (names, limits) = (numbered(0..24), Arc::new(Mutex::new(Vec::new())));
    let (all, namespace, asked) = (names.clone(), pair.namespace.clone(), limits.clone());
    let page = move |path: &str| {
        let is_metadata = path.contains("limit=32");
        if !is_metadata {
            asked.lock().unwrap().extend(parameter(path, "limit"));
        }
        page_of(
            &all,
            if is_metadata { 0 } else { 500_000 },
            &namespace,
            path,
        )
    };
    store.answer(&pair.path("configmaps"), Answer::Computed(Arc::new(page)));
    assert_eq!(pair.fleet.get(&pair.maps("")).names(), names);
    let limits = limits.lock().unwrap();
    let fit = |limit: &usize| limit * 500_000 <= 8 << 20;
    assert!(
        limits.len() > 2 && limits[1..].iter().all(fit),
        "{limits:?}"
    );
}
