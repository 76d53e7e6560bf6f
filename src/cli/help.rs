//! What `--help` shows beyond clap's own: the commands in groups, and examples of each.

use clap::Command;

/// A command's name, with its examples.
type Examples = (&'static str, &'static [&'static str]);

/// Each group's heading, and its commands.
const GROUPS: [(&str, &[Examples]); 5] = [
    (
        "Run the proxy",
        &[
            (
                "serve",
                &[
                    "serve --context east --context west",
                    "serve --config kubemeld.yaml",
                ],
            ),
            ("check", &["check --config kubemeld.yaml"]),
            (
                "kubeconfig",
                &["kubeconfig --config kubemeld.yaml --server https://fleet.example.com"],
            ),
        ],
    ),
    (
        "Look after a running fleet",
        &[
            (
                "status",
                &[
                    "status",
                    "status deploy/web -n shop",
                    "status --context fleets/canary -o json",
                ],
            ),
            (
                "diff",
                &["diff -n shop", "diff deploy/web -n shop --from east"],
            ),
            (
                "sync",
                &[
                    "sync --from east -n shop",
                    "sync --from east --to west --prune",
                ],
            ),
            (
                "rollout",
                &[
                    "rollout status -n shop --watch",
                    "rollout promote -n shop",
                    "rollout promote --all --yes",
                    "rollout abort -n shop",
                ],
            ),
            (
                "render",
                &[
                    "render -f web.yaml",
                    "render -f manifests/ --member east --config kubemeld.yaml",
                ],
            ),
        ],
    ),
    (
        "Add, upgrade and remove members",
        &[
            (
                "join",
                &[
                    "join new --from east",
                    "join new --from east -n shop --timeout 30m",
                ],
            ),
            (
                "plan",
                &[
                    "plan legacy --to 1.25",
                    "plan legacy --to 1.25 -n shop -o json",
                ],
            ),
            (
                "migrate",
                &["migrate legacy", "migrate legacy -n shop --undo"],
            ),
            ("drain", &["drain legacy", "drain legacy --to new -n shop"]),
            ("retire", &["retire legacy"]),
        ],
    ),
    (
        "Work with API versions",
        &[
            (
                "versions",
                &["versions", "versions deploy ingresses.networking.k8s.io"],
            ),
            (
                "convert",
                &[
                    "convert -f manifests/ --for 1.34 --in-place",
                    "convert -f ingress.yaml --to networking.k8s.io/v1",
                ],
            ),
            ("rules", &["rules check rules/ --crd crds/", "rules schema"]),
        ],
    ),
    ("Set up a shell", &[("completions", &["completions bash"])]),
];

pub(super) fn add(mut command: Command) -> Command {
    let mut groups = String::new();
    for (heading, commands) in GROUPS {
        groups += &format!("{heading}:\n");
        for (name, examples) in commands {
            let about = command.find_subcommand(name).and_then(Command::get_about);
            groups += &format!("  {name:13}{}\n", about.cloned().unwrap_or_default());
            command = command.mut_subcommand(name, |it| with_examples(it, examples));
        }
        groups += "\n";
    }
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{groups}Options:\n{{options}}{{after-help}}"
    );
    let first_steps = ["serve --context east --context west", "status", "help diff"];
    command
        .help_template(template)
        .after_help(text(&first_steps))
}

/// A command's own subcommands get those examples that use them.
fn with_examples(command: Command, examples: &[&str]) -> Command {
    let command = command.after_help(text(examples));
    command.mut_subcommands(|inner| {
        let mut own = examples.to_vec();
        own.retain(|example| example.split(' ').nth(1) == Some(inner.get_name()));
        inner.after_help(text(&own))
    })
}

fn text(examples: &[&str]) -> String {
    let lines = examples.iter().map(|line| format!("\n  kubemeld {line}"));
    format!("Examples:{}", lines.collect::<String>())
}
