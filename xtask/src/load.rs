//! `cargo load`: what kubemeld costs, beside other proxies and the members themselves.
//!
//! `docs/performance.md` gives the method. A wrong reply ends the run with an error; a missed
//! target is only shown, since timings depend on the machine.

mod h2load;
mod installed;
mod mock;
mod objects;
mod peers;
mod proxy;
mod report;
mod rows;
mod sample;
mod soak;
mod stage;
mod usage;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;

use crate::lab::process;
use report::Report;
use stage::Stage;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What to measure [default: all]
    rows: Vec<Row>,
    /// Instead, keep up a mixed load for this long and follow memory and open files
    #[arg(long, value_name = "MINUTES", conflicts_with = "rows")]
    soak: Option<f32>,
    /// Run everything once and small, which checks the replies and measures nothing worth keeping
    #[arg(long)]
    brief: bool,
    /// Measure this build instead of the checkout's
    #[arg(long, value_name = "FILE")]
    kubemeld: Option<PathBuf>,
    /// Compare with this other build, and not with the peers, in the row `passing`
    #[arg(long, value_name = "FILE")]
    beside: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Row {
    /// Single writes, lists and Helm, with members that are 100 ms away
    Distant,
    /// A thousand objects, with members that are 100 ms away
    Bulk,
    /// Untranslated gets and lists, beside nginx, HAProxy and kubectl proxy
    Passing,
    /// Translated gets and lists
    Translation,
    /// Discovery and OpenAPI
    Catalog,
    /// A list merged from three members
    Merging,
    /// Merged lists of overridden and of split objects
    Differing,
    /// Memory during an unpaged list
    Streaming,
    /// Writes to three members
    Writing,
    /// Many watchers of one query
    Watching,
    /// A hundred members
    Members,
    /// Idle memory with five members
    Idle,
}

pub fn run(args: Args) -> Result<()> {
    process::exit_on_interrupt()?;
    usage::allow_many_files()?;
    let kubemeld = match args.kubemeld {
        Some(path) => path.canonicalize()?,
        None => crate::binary::build()?,
    };
    if cfg!(debug_assertions) {
        eprintln!("This is an unoptimised build. For figures, run `cargo load`.");
    }
    let beside = args.beside.iter().map(|path| path.canonicalize());
    let stage = Stage::new(kubemeld, beside.collect::<Result<_, _>>()?, args.brief);
    let mut report = Report::default();
    if let Some(minutes) = args.soak {
        let length = Duration::try_from_secs_f32(minutes * 60.0)?;
        soak::run(&stage, length, &mut report)?;
    } else {
        let all = Row::value_variants();
        for row in if args.rows.is_empty() {
            all
        } else {
            &args.rows
        } {
            eprintln!("Measuring: {row:?}");
            row.measure(&stage, &mut report)?;
        }
    }
    print!("{report}");
    Ok(())
}

impl Row {
    fn measure(self, stage: &Stage, report: &mut Report) -> Result<()> {
        match self {
            Self::Distant => rows::distant::requests::measure(stage, report),
            Self::Bulk => rows::distant::bulk::measure(stage, report),
            Self::Passing => rows::passing::measure(stage, report),
            Self::Translation => rows::translation::measure(stage, report),
            Self::Catalog => rows::catalog::measure(stage, report),
            Self::Merging => rows::lists::merged(stage, report),
            Self::Differing => rows::lists::differing(stage, report),
            Self::Streaming => rows::lists::unpaged(stage, report),
            Self::Writing => rows::writing::measure(stage, report),
            Self::Watching => rows::watching::measure(stage, report),
            Self::Members => rows::members::many(stage, report),
            Self::Idle => rows::members::idle(stage, report),
        }
    }
}
