//! The command line: one module per subcommand.

mod check;
mod consent;
mod convert;
mod diff;
mod drain;
mod extent;
mod failure;
mod help;
mod inputs;
mod join;
mod kubeconfig;
mod members;
mod migrate;
mod output;
mod plan;
mod readiness;
mod render;
mod repairs;
mod retire;
mod rollout;
mod rules;
mod running;
mod serve;
mod status;
mod sync;
mod versions;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use failure::Failure;

/// One Kubernetes API endpoint in front of many clusters, in whichever apiVersion the client speaks
#[derive(Debug, Parser)]
#[command(name = "kubemeld", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Serve the members of a kubeconfig as one cluster
    Serve(serve::Args),
    /// Validate a config, and try each member's reachability and permissions
    Check(check::Args),
    /// Print the kubeconfig with which a colleague reaches a shared kubemeld
    Kubeconfig(kubeconfig::Args),
    /// Show a running proxy's members, and the writes that some member has not got
    Status(status::Args),
    /// Show how the copies of managed objects differ
    Diff(diff::Args),
    /// Bring the other members' managed objects in line with one member's
    Sync(sync::Args),
    /// Show, promote or abort the changes that wait at a stage's gate
    Rollout(rollout::Args),
    /// Show what each member would get of some manifests, translated and overridden
    Render(render::Args),
    /// Drop the writes that wait for a member which is gone for good
    Retire(retire::Args),
    /// Give a new member the copies that it lacks, and change no other member
    Join(join::Args),
    /// Move what a member holds to the others, and then delete its copies
    Drain(drain::Args),
    /// Show what upgrading a member to a later Kubernetes release would break or change
    Plan(plan::Args),
    /// Convert a member's Helm releases, annotations and references to the versions that it serves
    Migrate(migrate::Args),
    /// Show which versions of each kind the members serve, natively or by translation
    Versions(versions::Args),
    /// Rewrite manifests for another apiVersion or Kubernetes release
    Convert(convert::Args),
    /// Work with conversion rules for custom resources
    Rules(rules::Args),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the `kubemeld` command with this process's arguments.
pub fn main() -> ExitCode {
    let matches = help::add(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    run(cli.command).unwrap_or_else(|Failure(message)| {
        output::note(&format!("error: {message}"));
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> Result<ExitCode, Failure> {
    match command {
        Command::Serve(args) => block_on(serve::run(args)),
        Command::Check(args) => block_on(check::run(args)),
        Command::Kubeconfig(args) => block_on(kubeconfig::run(args)),
        Command::Status(args) => block_on(status::run(args)),
        Command::Diff(args) => block_on(diff::run(args)),
        Command::Sync(args) => block_on(sync::run(args)),
        Command::Rollout(args) => block_on(rollout::run(args)),
        Command::Render(args) => block_on(render::run(args)),
        Command::Retire(args) => block_on(retire::run(args)),
        Command::Join(args) => block_on(join::run(args)),
        Command::Drain(args) => block_on(drain::run(args)),
        Command::Plan(args) => block_on(plan::run(args)),
        Command::Migrate(args) => block_on(migrate::run(args)),
        Command::Versions(args) => block_on(versions::run(args)),
        Command::Convert(args) => convert::run(args),
        Command::Rules(args) => rules::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "kubemeld", &mut script);
            output::print(&String::from_utf8_lossy(&script))?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn block_on(command: impl Future<Output = Result<ExitCode, Failure>>) -> Result<ExitCode, Failure> {
    // This runtime only probes members and follows their discovery; other threads serve clients.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(command);
    // A name lookup cannot be cancelled, and would hold up the exit.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_in_a_group_and_has_examples_that_parse() {
        let mut top = help::add(Cli::command());
        let mut commands: Vec<_> = top.get_subcommands().cloned().collect();
        let overview = top.render_help().to_string();
        for command in &commands {
            let line = format!("\n  {} ", command.get_name());
            assert!(overview.contains(&line), "{line} in {overview}");
        }
        while let Some(command) = commands.pop() {
            commands.extend(command.get_subcommands().cloned());
            let help = command.get_after_help().unwrap().to_string();
            let examples: Vec<_> = help.lines().skip(1).collect();
            assert!(!examples.is_empty(), "{}", command.get_name());
            for example in examples {
                Cli::try_parse_from(example.split_whitespace()).expect(example);
            }
        }
    }
}
