//! `kubemeld serve`: runs the proxy until Ctrl-C or SIGTERM.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use tracing_subscriber::EnvFilter;

use super::{Failure, members, output};
use crate::api::text;
use crate::catalog::Advertise;
use crate::config::{Config, Flags, LogFormat, PolicyChoices};
use crate::fleet::{OnMemberDown, Unmanaged};
use crate::server::Server;
use crate::translate::OnLoss;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    members: members::Args,
    /// The address to serve on [default: 127.0.0.1:7443]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    /// Where to write the kubeconfig that points at kubemeld [default: in the state folder]
    #[arg(long, value_name = "OUT")]
    write_kubeconfig: Option<PathBuf>,
    /// The folder for the CA, token and journal [default: $XDG_STATE_HOME/kubemeld, or ~/.local/state/kubemeld]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Refuse writes, also at /clusters/NAME
    #[arg(long)]
    read_only: bool,
    /// Which built-in versions discovery lists [default: all]
    #[arg(long, value_name = "WHICH")]
    advertise: Option<Advertise>,
    /// What to do with a field that a member cannot hold [default: retain]
    #[arg(long, value_name = "ACTION")]
    on_loss: Option<OnLoss>,
    /// What requests get while a member is down [default: fail where writes are on, else partial]
    #[arg(long, value_name = "MODE")]
    on_member_down: Option<OnMemberDown>,
    /// What a write does to an unmanaged object that has several copies [default: refuse]
    #[arg(long, value_name = "ACTION")]
    unmanaged: Option<Unmanaged>,
}

impl Args {
    fn flags(self) -> Flags {
        Flags {
            listen: self.listen,
            state_dir: self.state_dir,
            write_kubeconfig: self.write_kubeconfig,
            policy: PolicyChoices {
                read_only: self.read_only.then_some(true),
                advertise: self.advertise,
                on_loss: self.on_loss,
                on_member_down: self.on_member_down,
                unmanaged: self.unmanaged,
                ..PolicyChoices::default()
            },
            ..self.members.flags()
        }
    }
}

pub(super) async fn run(args: Args) -> Result<ExitCode, Failure> {
    let mut signals = Signals::listen()?;
    let flags = args.flags();
    let config = Config::load(&flags)?;
    let registry = crate::rules::load(&config.rules)?;
    start_logging(&config);
    let server = tokio::select! {
        server = Server::start(flags, config, registry) => server?,
        () = signals.next() => return Ok(ExitCode::SUCCESS),
    };
    announce(&server)?;
    report_pending_writes(&server).await;
    signals.next().await;
    tracing::info!("finishing the requests in flight; a second Ctrl-C stops at once");
    let drain = async {
        let finished = server.drain().await;
        report_pending_writes(&server).await;
        finished
    };
    tokio::select! {
        finished = drain => match finished {
            true => Ok(ExitCode::SUCCESS),
            false => Err(Failure::new("some requests did not finish in time and were cut off")),
        },
        () = signals.next() => Err(Failure::new("stopped with requests in flight")),
    }
}

async fn report_pending_writes(server: &Server) {
    for line in server.pending_writes().await {
        tracing::warn!("{line}");
    }
}

/// On a laptop the audit log would only repeat what its one user just typed.
fn start_logging(config: &Config) {
    let usual = if config.authentication.is_some() {
        "kubemeld=info"
    } else {
        "kubemeld=info,kubemeld::audit=off"
    };
    let filter = EnvFilter::try_from_env("KUBEMELD_LOG").unwrap_or_else(|_| EnvFilter::new(usual));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    match config.log_format {
        LogFormat::Json => logs.json().flatten_event(true).init(),
        LogFormat::Text => logs
            .with_ansi(std::io::stderr().is_terminal())
            .with_target(false)
            .init(),
    }
}

fn announce(server: &Server) -> Result<(), Failure> {
    let (config, roster, address) = (server.config(), server.roster(), server.address());
    if config.log_format == LogFormat::Json {
        for [member, context, release, status] in members::rows(&roster) {
            tracing::info!(member, context, release, status, "member");
        }
        tracing::info!(%address, "serving");
        return Ok(());
    }
    let read_only = config
        .root
        .policy
        .read_only
        .as_ref()
        .filter(|_| config.root_member.is_none());
    let read_only = read_only
        .map(|reason| format!("{reason}.\n\n"))
        .unwrap_or_default();
    let kubeconfig =
        std::path::absolute(server.kubeconfig()).unwrap_or_else(|_| server.kubeconfig().to_owned());
    let next = match config.authentication {
        Some(_) => "`kubemeld kubeconfig` prints what callers need.".to_owned(),
        None => format!(
            "In another terminal:\n\n  export KUBECONFIG={}\n",
            for_shell(&kubeconfig)
        ),
    };
    output::print(&format!(
        "{}\n{read_only}Serving on https://{address}. {next}\n",
        members::table(&roster)
    ))
}

fn for_shell(path: &Path) -> String {
    let path = text::printable(&path.to_string_lossy());
    match path
        .chars()
        .all(|letter| letter.is_ascii_alphanumeric() || "/._-".contains(letter))
    {
        true => path,
        false => format!("'{}'", path.replace('\'', r"'\''")),
    }
}

/// Ctrl-C and SIGTERM, caught from the moment that this exists.
struct Signals([tokio::signal::unix::Signal; 2]);

impl Signals {
    fn listen() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
