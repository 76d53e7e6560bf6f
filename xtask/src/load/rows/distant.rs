//! Members in other regions, where a write costs its round trips and a list its bytes.

pub(in crate::load) mod bulk;
pub(in crate::load) mod requests;

use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::lab::release::{V1_17, V1_25, V1_34};
use crate::lab::{self, Access, Line, Member, Process, Relay, process};
use crate::load::stage::Stage;

/// 100 ms and 100 Mbit/s.
const LINE: Line = Line {
    round_trip: Duration::from_millis(100),
    bytes_per_second: 12.5e6,
};

/// Members of 1.17, 1.25 and 1.34, each behind a [`LINE`].
struct Regions {
    members: [Rc<Member>; 3],
    relays: Vec<Relay>,
}

impl Regions {
    fn new(stage: &Stage) -> Result<Self> {
        let members = stage.members([V1_17, V1_25, V1_34])?;
        let relays = members
            .iter()
            .map(|member| Relay::over(LINE, member.admin()));
        Ok(Self {
            relays: relays.collect::<Result<_>>()?,
            members,
        })
    }

    fn contexts(&self) -> Vec<&Access> {
        self.relays.iter().map(AsRef::as_ref).collect()
    }

    /// Fails unless each member, asked directly, has this many objects at `path`.
    fn check(&self, path: &str, count: usize) -> Result<()> {
        for member in &self.members {
            let list = lab::block_on(member.admin().client()?.get(path))?;
            let held = list["items"].as_array().map_or(0, Vec::len);
            ensure!(
                held == count,
                "{} has {held} objects at {path}, and not {count}",
                member.name()
            );
        }
        Ok(())
    }
}

/// How long a client takes. It must succeed.
fn run(program: &Path, kubeconfig: &Path, home: &Path, line: &str) -> Result<Duration> {
    let (mut command, began) = (process::command(program), Instant::now());
    command
        .env_clear()
        .env("HOME", home)
        .env("KUBECONFIG", kubeconfig)
        .current_dir(home);
    let mut process = Process::spawn(line, command.args(line.split(' ')))?;
    ensure!(process.wait()?.success(), "{}", process.last_words());
    Ok(began.elapsed())
}
