//! `kubemeld status`, `diff`, `sync` and `retire`, against a running proxy.
//!
//! Members are shared, so every `diff` and `sync` here is narrowed to its test's objects.

mod cascade;
mod drift;
mod fresh;
mod member_fields;
mod pending;
mod unread;
mod upgrade;

use crate::support::*;

const NEEDS_ATTENTION: Option<i32> = Some(3);

fn commands(proxy: &Proxy) -> Cli {
    kubemeld().env("KUBECONFIG", proxy.kubeconfig())
}

/// The findings of a `diff` command line, each like `update configmaps/motd on v1-34`.
#[track_caller]
fn findings(commands: &Cli, line: &str) -> Vec<String> {
    let output = commands.run(&format!("{line} -o json"));
    let Ok(drift) = serde_json::from_str::<Value>(&output.stdout) else {
        panic!("{output}");
    };
    let describe = |finding: &Value| {
        let (object, member) = (&finding["object"], text(&finding["member"]));
        format!(
            "{} {}/{} on {member}",
            text(&finding["remedy"]),
            text(&object["resource"]),
            text(&object["name"])
        )
    };
    eprintln!("{output}");
    drift["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect()
}
