//! The command line of `cargo xtask`.

use crate::lab::release::{V1_17, V1_21, V1_34};
use crate::lab::{self, Release, Tool, shared};
use crate::{binary, clients, demo, load};
use anyhow::Result;
use clap::Parser;

/// Development tasks of kubemeld.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Show one Ingress reaching an old and a new real API server through kubemeld
    Demo,
    /// Keep real API servers running, for tests to attach to and for trying things
    Lab {
        /// The members' releases
        #[arg(default_values_t = shared::RELEASES)]
        releases: Vec<Release>,
        /// Also run a server of this release with every API version turned on
        #[arg(long, value_name = "RELEASE")]
        oracle: Vec<Release>,
    },
    /// Drive Argo CD and OpenTofu through kubemeld, against real API servers
    Clients(clients::Args),
    /// Fetch every program that the tests use
    Fetch,
    /// Measure real API servers and write src/schema/facts.txt
    Facts,
    /// Measure what kubemeld costs; `cargo load` runs this optimised
    Load(load::Args),
}

pub fn run() -> Result<()> {
    match Task::parse() {
        Task::Lab { releases, oracle } => keep_lab(&releases, &oracle),
        Task::Demo => demo::run(&binary::build()?),
        Task::Clients(args) => clients::run(args),
        Task::Fetch => fetch(),
        Task::Facts => crate::facts::run(),
        Task::Load(args) => load::run(args),
    }
}

fn keep_lab(releases: &[Release], oracles: &[Release]) -> Result<()> {
    lab::process::exit_on_interrupt()?;
    eprintln!("Starting {} API servers", releases.len() + oracles.len());
    let mut members = lab::in_parallel(releases.iter().copied(), shared::member);
    members.extend(lab::in_parallel(oracles.iter().copied(), shared::oracle));
    let members = members.into_iter().collect::<Result<Vec<_>>>()?;

    let folder = lab::scratch("shared")?;
    let kubeconfig = shared::publish(folder.path(), &members)?;
    for member in members {
        eprintln!("  {:12} {}", member.name(), member.admin().url);
    }
    eprintln!("Those are the contexts of {}", kubeconfig.display());
    eprintln!("Ctrl-C stops them. Until then, tests use them after:");
    println!("export {}={}", shared::VARIABLE, folder.path().display());
    loop {
        std::thread::park();
    }
}

fn fetch() -> Result<()> {
    let servers = shared::RELEASES
        .map(|release| [Tool::ApiServer(release), Tool::ControllerManager(release)]);
    let kubectls = [V1_17, V1_21, V1_34].map(Tool::Kubectl);
    for tool in [
        &[Tool::Etcd, Tool::Helm3, Tool::Helm4],
        servers.as_flattened(),
        &kubectls,
    ]
    .concat()
    {
        println!("{}", tool.path()?.display());
    }
    for tool in [
        Tool::ArgoCd,
        Tool::Redis,
        Tool::OpenTofu,
        Tool::KubernetesProvider,
    ] {
        match tool.prefix() {
            Ok(prefix) => println!("{}", prefix.display()),
            Err(error) => eprintln!("`cargo xtask clients` will not work: {error:#}"),
        }
    }
    println!("{}", lab::PythonClient::fetch()?.packages.display());
    Ok(())
}
