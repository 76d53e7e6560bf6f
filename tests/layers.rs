//! Imports go one way: down the layers of `docs/architecture.md`, and never in a circle of files.

#[path = "layers/imports.rs"]
mod imports;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use imports::Graph;

/// A folder of `src` imports only from those after it.
const LAYERS: [&str; 15] = [
    "benchmarks",
    "fuzzing",
    "cli",
    "server",
    "config",
    "catalog",
    "fleet",
    "journal",
    "translate",
    "member",
    "rules",
    "convert",
    "patch",
    "schema",
    "api",
];

fn graph_of(folder: &str) -> Graph {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    imports::graph(&|file| std::fs::read_to_string(folder.join(file)).ok())
}

/// Each import of a layer that is not below its own.
fn upward_imports(graph: &Graph) -> Vec<String> {
    let depth = |file: &str| {
        let layer = file.split(['/', '.']).next().unwrap();
        let known = ["lib"].iter().chain(&LAYERS).position(|it| *it == layer);
        known.unwrap_or_else(|| panic!("{file} is in no layer; add its folder to LAYERS"))
    };
    let imports = graph
        .iter()
        .flat_map(|(from, all)| all.iter().map(move |(to, name)| (from, to, name)));
    imports
        .filter(|(from, to, _)| depth(to) < depth(from))
        .map(|(from, to, name)| format!("{from} takes {name} from {to}"))
        .collect()
}

/// Each group of files that import one another, with the imports between them.
fn circles(graph: &Graph) -> Vec<Graph> {
    let reach = |start| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![start]);
        while let Some(file) = next.pop() {
            next.extend(graph[file].keys().filter(|to| seen.insert(*to)));
        }
        seen
    };
    let reached: BTreeMap<&String, _> = graph.keys().map(|file| (file, reach(file))).collect();
    let circle_of = |file: &String| {
        let is_inside =
            |other: &String| reached[file].contains(other) && reached[other].contains(file);
        let mut circle = graph.clone();
        circle.retain(|from, _| is_inside(from));
        for imports in circle.values_mut() {
            imports.retain(|to, _| is_inside(to));
        }
        circle
    };
    let in_circles = graph.keys().filter(|file| reached[file].contains(file));
    in_circles
        .map(circle_of)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

#[test]
fn a_layer_imports_only_from_those_below_it() {
    let graph = graph_of("src");
    for layer in LAYERS {
        assert!(
            graph.contains_key(&format!("{layer}.rs")),
            "{layer} was not read"
        );
    }
    assert_eq!(upward_imports(&graph), [""; 0]);
}

#[test]
fn no_files_import_one_another() {
    let mut report = String::new();
    for folder in ["src", "xtask/src"] {
        for circle in circles(&graph_of(folder)) {
            report += &format!("\nA circle in {folder}:\n");
            for (from, imports) in circle {
                let imports: Vec<_> = imports
                    .iter()
                    .map(|(to, name)| format!("{to} ({name})"))
                    .collect();
                report += &format!("  {from} -> {}\n", imports.join(", "));
            }
        }
    }
    assert!(report.is_empty(), "{report}");
}

#[test]
fn an_import_is_found_however_it_is_written() {
    let with = |low: &str| {
        let files = BTreeMap::from([
            ("lib.rs", "mod api; mod cli;"),
            ("cli.rs", "pub(crate) fn run() { crate::api::Low::new() }"),
            (
                "api.rs",
                "mod high; mod low; pub(crate) use high::High; pub(crate) use low::Low;",
            ),
            (
                "api/high.rs",
                "use super::Low; pub(crate) struct High(Low);",
            ),
            ("api/low.rs", low),
        ]);
        let graph = imports::graph(&|file| files.get(file).map(|text| text.to_string()));
        (circles(&graph).len(), upward_imports(&graph).len())
    };
    for (low, want) in [
        ("use super::High;", (1, 0)),
        (
            "use crate::api::{high::{self as up}}; struct Low(up::High);",
            (1, 0),
        ),
        ("use super::*; fn f<'a>(_: &'a High) {}", (1, 0)),
        ("fn f() { g('\"', super::high::High::new()) }", (1, 0)),
        ("use crate::{api, cli}; fn f() { cli::run() }", (1, 1)),
        (
            "/// [`super::High`]\npub(in crate::cli) const A: &str = r#\"\" super::High\"#;",
            (0, 0),
        ),
        ("mod inner { use super::super::High; }", (1, 0)),
        ("mod inner { use super::High; } struct High;", (0, 0)),
        ("#[cfg(test)] mod tests { use crate::cli; }", (0, 0)),
    ] {
        assert_eq!(with(low), want, "{low}");
    }
}
