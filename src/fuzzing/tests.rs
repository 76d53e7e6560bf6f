//! Every fuzz target, on its seeds and on a fixed series of mutations of them.

use std::fs;
use std::panic::catch_unwind;
use std::path::Path;

use fastrand::Rng;
use serde_json::{Value, json};

fn run(name: &str, target: fn(&[u8]), rounds: usize) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("fuzz/seeds")
        .join(name);
    let files = fs::read_dir(folder)
        .unwrap()
        .map(|file| file.unwrap().path());
    let seeds: Vec<_> = files.map(|file| fs::read(file).unwrap()).collect();
    assert!(!seeds.is_empty());
    for seed in &seeds {
        run_mutations(target, seed, rounds);
    }
}

fn run_mutations(target: fn(&[u8]), seed: &[u8], rounds: usize) {
    let random = &mut Rng::with_seed(seed.len() as u64);
    let mutations = (0..rounds).map(|_| mutated(random, seed));
    for input in [seed.to_vec()].into_iter().chain(mutations) {
        assert!(
            catch_unwind(|| target(&input)).is_ok(),
            "on {}",
            input.escape_ascii()
        );
    }
}

/// Changed bytes seldom leave JSON valid, so there the values are changed too.
fn mutated(random: &mut Rng, seed: &[u8]) -> Vec<u8> {
    if let Ok(mut value @ (Value::Object(_) | Value::Array(_))) = serde_json::from_slice(seed)
        && random.u8(..4) != 0
    {
        swap_a_value(random, &mut value);
        return value.to_string().into_bytes();
    }
    let mut bytes = seed.to_vec();
    for _ in 0..random.u8(1..4) {
        let (at, source) = (random.usize(..=bytes.len()), random.usize(..seed.len()));
        let end = bytes.len().min(at + random.usize(..4));
        let new = match random.u8(..4) {
            0 => vec![random.u8(..)],
            1 => vec![random.u8(b' '..=b'~')],
            _ => seed[source..]
                .iter()
                .take(random.usize(..12))
                .copied()
                .collect(),
        };
        bytes.splice(at..end, new);
    }
    bytes
}

fn swap_a_value(random: &mut Rng, value: &mut Value) {
    let children: Vec<&mut Value> = match value {
        Value::Object(entries) => entries.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    let oddities = [
        json!(null),
        json!(-1),
        json!(u64::MAX),
        json!("é"),
        json!([]),
        json!([1]),
        json!([{}]),
        json!({}),
    ];
    for child in children {
        match random.u8(..12) {
            0 => *child = oddities[random.usize(..oddities.len())].clone(),
            _ => swap_a_value(random, child),
        }
    }
}

#[test]
fn paths() {
    run("paths", super::paths, 2000);
}

#[test]
fn selectors() {
    run("selectors", super::selectors, 2000);
}

#[test]
fn cursors() {
    run("cursors", super::cursors, 2000);
}

#[test]
fn lists() {
    run("lists", super::lists, 1000);
}

#[test]
fn texts() {
    run("texts", super::texts, 1000);
}

#[test]
fn yaml() {
    run("yaml", super::yaml, 300);
}

#[test]
fn protobuf() {
    run("protobuf", super::protobuf, 300);
}

#[test]
fn patches() {
    run("patches", super::patches, 500);
}

#[test]
fn rules() {
    run("rules", super::rules, 100);
}

#[test]
fn conversions() {
    run("conversions", super::conversions, 40);
}

#[test]
fn overrides() {
    run("overrides", super::overrides, 2000);
}

#[test]
fn items() {
    run("items", super::items, 1000);
}

#[test]
fn marks() {
    run("marks", super::marks, 1000);
}
