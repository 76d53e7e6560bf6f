//! The demo, and the lab that it and all other tests stand on.

mod kubelet;
mod lab;

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

/// The demo has to be a process of its own to be interrupted, and cargo builds no other package's
/// binary for these tests. So this test starts a second copy of itself, which is the demo.
#[test]
fn the_demo_shows_both_members_and_leaves_nothing_behind() {
    const ROLE: &str = "KUBEMELD_TEST_IS_THE_DEMO";
    if std::env::var_os(ROLE).is_some() {
        return xtask::demo::run(Path::new(env!("CARGO_BIN_EXE_kubemeld"))).unwrap();
    }
    // The real environment says where the lab's cache is, and how to fill it.
    let itself = Cli::new(std::env::current_exe().unwrap());
    let temporary = itself.home().to_owned();
    let inherited = std::env::vars_os().fold(itself, |cli, (name, value)| {
        cli.env(&name.to_string_lossy(), value)
    });
    let mut demo = inherited
        .env("TMPDIR", &temporary)
        .env(ROLE, "1")
        .spawn("--nocapture --exact demo::the_demo_shows_both_members_and_leaves_nothing_behind");

    let shown = demo.wait_for("Ctrl-C stops");
    let (transcript, stored) = shown.split_once("What \"old\"").expect(&shown);
    let (old, new) = stored.split_once("What \"new\"").expect(&shown);
    assert!(
        transcript.contains("shop created") && transcript.contains("old,new"),
        "{shown}"
    );
    assert!(
        old.contains("serviceName: shop") && old.contains("kubemeld.io/retained"),
        "{shown}"
    );
    assert!(
        new.contains("pathType: Prefix") && !new.contains("kubemeld.io/retained"),
        "{shown}"
    );

    assert!(
        compact(new).contains(&"web@new 4 mirror.example.com/hub/library/nginx:1.27".to_owned()),
        "{shown}"
    );

    for row in ["cart@new 1 cart:missing", "cart@old 1 cart:1"] {
        assert!(compact(new).contains(&row.to_owned()), "{shown}");
    }

    // What it suggests trying works.
    let after = |start: &str| {
        shown
            .lines()
            .find_map(|line| line.trim().strip_prefix(start))
            .expect(&shown)
            .trim_matches('\'')
    };
    let kubectl = Cli::new(after("alias kubectl=")).env("KUBECONFIG", after("export KUBECONFIG="));
    kubectl.write("config/hpa.yaml", include_str!("../../config/hpa.yaml"));
    let suggestions: Vec<_> = new
        .lines()
        .filter_map(|line| line.strip_prefix("  kubectl "))
        .collect();
    assert_eq!(suggestions.len(), 2, "{shown}");
    for suggestion in suggestions {
        assert!(kubectl.ok(suggestion).contains("shop"));
    }

    let abort = kubemeld()
        .env("KUBECONFIG", after("export KUBECONFIG="))
        .stdin("y");
    assert!(
        abort
            .ok(after(env!("CARGO_BIN_EXE_kubemeld")))
            .contains("Aborted")
    );

    // Two members of three servers each, and the proxy.
    assert_eq!(processes_writing_under(&temporary).len(), 7);
    demo.interrupt().ok();
    eventually_eq(
        || processes_writing_under(&temporary),
        Vec::<PathBuf>::new(),
    );
    eventually_eq(|| fs::read_dir(&temporary).unwrap().count(), 0);
}

fn processes_writing_under(folder: &Path) -> Vec<PathBuf> {
    let processes = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .map(|entry| entry.path());
    let writes_there = |process: &PathBuf| {
        fs::read_link(process.join("fd/1")).is_ok_and(|file| file.starts_with(folder))
    };
    processes.filter(writes_there).collect()
}
