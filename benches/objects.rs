//! Translation, list splitting and merging, each beside `serde_json` on the same bytes.
//!
//! The objects are real servers' answers. Each result is checked before it is timed.

use std::collections::HashMap;
use std::hint::black_box;

use bytes::Bytes;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use kubemeld::benchmarks::{convert_text, convert_tree, merge, split};
use serde_json::value::RawValue;
use serde_json::{Value, json};

const INGRESS: &str = include_str!("../tests/oracle/ingress/v1-fanout.json");
const DEPLOYMENT: &str = include_str!("../tests/oracle/deployment/extensions-full.json");

/// A recorded object in one version, as a list has it.
fn item(case: &str, api_version: &str) -> Value {
    let mut object = parse(case.as_bytes())["views"][api_version]["object"].take();
    let fields = object.as_object_mut().expect("the case has this version");
    fields.retain(|key, _| key != "apiVersion" && key != "kind");
    object
}

fn parse(json: &[u8]) -> Value {
    serde_json::from_slice(json).expect("it is JSON")
}

fn translation(criterion: &mut Criterion) {
    let cases = [
        (
            "Ingress",
            INGRESS,
            "networking.k8s.io/v1beta1",
            "networking.k8s.io/v1",
        ),
        (
            "Ingress",
            INGRESS,
            "networking.k8s.io/v1",
            "networking.k8s.io/v1beta1",
        ),
        ("Deployment", DEPLOYMENT, "apps/v1", "extensions/v1beta1"),
    ];
    for (kind, case, from, to) in cases {
        let json = item(case, from).to_string().into_bytes();
        let mut group = criterion.benchmark_group(format!("translate {kind} to {to}"));
        group.throughput(Throughput::Bytes(json.len() as u64));
        group.bench_function("serde_json, parse and write", |bencher| {
            bencher.iter(|| parse(black_box(&json)).to_string());
        });
        let ways = [
            ("tree", convert_tree as fn(_, _, _, _) -> _),
            ("text", convert_text),
        ];
        for (name, convert) in ways {
            let converted = convert(&json, kind, from, to).expect("it converts");
            assert_eq!(parse(&converted), item(case, to));
            group.bench_function(name, |bencher| {
                bencher.iter(|| convert(black_box(&json), kind, from, to))
            });
        }
    }
}

fn splitting(criterion: &mut Criterion) {
    let items = vec![item(DEPLOYMENT, "apps/v1"); 500];
    let list = Bytes::from(json!({"items": items}).to_string());
    assert_eq!(split(&list), Some(items.len()));
    let mut group = criterion.benchmark_group("split a list");
    group.throughput(Throughput::Bytes(list.len() as u64));
    group.bench_function("serde_json, raw values", |bencher| {
        bencher.iter(|| serde_json::from_slice::<HashMap<&str, Vec<&RawValue>>>(black_box(&list)));
    });
    group.bench_function("kubemeld", |bencher| {
        bencher.iter(|| split(black_box(&list)))
    });
}

fn merging(criterion: &mut Criterion) {
    let copy = item(DEPLOYMENT, "apps/v1");
    let json = copy.to_string();
    let copies = ["a", "b", "c"].map(|member| (member, json.as_bytes()));
    let merged = parse(&merge(&copies).expect("they merge"));
    assert_eq!(
        merged["metadata"]["annotations"]["kubemeld.io/clusters"],
        "a,b,c"
    );
    assert_eq!(merged["spec"], copy["spec"]);
    let mut group = criterion.benchmark_group("merge three copies");
    group.throughput(Throughput::Bytes(3 * json.len() as u64));
    group.bench_function("serde_json, parse all and write one", |bencher| {
        bencher.iter(|| black_box(copies).map(|(_, json)| parse(json))[0].to_string());
    });
    group.bench_function("kubemeld", |bencher| {
        bencher.iter(|| merge(black_box(&copies)))
    });
}

criterion_group!(benches, translation, splitting, merging);
criterion_main!(benches);
