//! Child processes and folders that never outlive this process.
//!
//! Destructors do not run for statics, nor after SIGKILL. What always happens is that the kernel
//! closes our pipes, so each child has a shell beside it that waits for the end of a pipe and then
//! kills their process group. The scratch folder is removed in the same way.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, bail};
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

use super::runtime::{PATIENCE, RUNTIME, poll};

/// The shell becomes the program, so signals and the exit status are the program's own.
const WATCHDOG: &str =
    r#"exec 3<&0; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" <"$0" 3<&-"#;

/// The second attempt is for files that a dying child wrote during the first.
const JANITOR: &str = r#"read _; rm -rf "$0" || { sleep 2; rm -rf "$0"; }"#;

/// A command for [`Process::spawn`] with nothing on its standard input.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    command_reading(program, Path::new("/dev/null"))
}

/// A command for [`Process::spawn`] whose standard input is the file `input`.
pub fn command_reading(program: impl AsRef<OsStr>, input: &Path) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", WATCHDOG]).arg(input).arg(program);
    command
}

/// A running program. Dropping it kills the program and whatever it started.
#[derive(Debug)]
pub struct Process {
    name: String,
    child: Child,
    lifeline: Option<ChildStdin>,
    output: TempDir,
}

impl Process {
    /// Starts what [`command`] made. `name` is for messages.
    pub fn spawn(name: &str, command: &mut Command) -> Result<Self> {
        let output = scratch("output")?;
        let mut child = command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(File::create(output.path().join("stdout"))?)
            .stderr(File::create(output.path().join("stderr"))?)
            .spawn()
            .with_context(|| format!("cannot start {name}"))?;
        Ok(Self {
            name: name.to_owned(),
            lifeline: child.stdin.take(),
            child,
            output,
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal, unless the program has ended.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        if self.status()?.is_none() {
            kill_process(Pid::from_child(&self.child), signal)?;
        }
        Ok(())
    }

    /// How the program ended, if it has.
    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// Waits for the program to end by itself.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        let what = format!("{} to end", self.name);
        poll(&what, PATIENCE, || self.status()).with_context(|| self.last_words())
    }

    /// Waits until `ready`, and fails with the program's output if it ends first.
    pub fn wait_until(&mut self, what: &str, mut ready: impl FnMut(&Self) -> bool) -> Result<()> {
        poll(what, PATIENCE, || {
            let status = self.status()?;
            match (ready(self), status) {
                (true, _) => Ok(Some(())),
                (false, None) => Ok(None),
                (false, Some(status)) => bail!("it ended ({status}) before {what}"),
            }
        })
        .with_context(|| self.last_words())
    }

    pub fn stdout(&self) -> String {
        self.written("stdout")
    }

    pub fn stderr(&self) -> String {
        self.written("stderr")
    }

    /// The end of what the program has written, for an error message.
    pub fn last_words(&self) -> String {
        let all = self.stdout() + &self.stderr();
        let lines: Vec<_> = all.lines().collect();
        let last = &lines[lines.len().saturating_sub(60)..];
        format!("{} wrote:\n{}", self.name, last.join("\n"))
    }

    fn written(&self, stream: &str) -> String {
        let bytes = fs::read(self.output.path().join(stream)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        self.lifeline.take();
        let _ = self.child.wait();
    }
}

/// Makes Ctrl-C end this process even if it was started with that signal ignored, as a script's
/// background jobs are.
pub fn exit_on_interrupt() -> Result<()> {
    let _runtime = RUNTIME.enter();
    let mut interrupts = signal(SignalKind::interrupt())?;
    tokio::spawn(async move {
        interrupts.recv().await;
        std::process::exit(0);
    });
    Ok(())
}

/// A private folder, removed when it is dropped or else when this process ends.
pub fn scratch(purpose: &str) -> Result<TempDir> {
    Ok(TempDir::with_prefix_in(format!("{purpose}-"), root()?)?)
}

/// The folder that holds all of this process's scratch folders.
fn root() -> Result<PathBuf> {
    static ROOT: Mutex<Option<(PathBuf, Child)>> = Mutex::new(None);
    let mut root = ROOT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((path, _janitor)) = &*root {
        return Ok(path.clone());
    }
    let folder = tempfile::Builder::new()
        .prefix("kubemeld-lab-")
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .tempdir()
        .context("cannot make a temporary folder")?;
    let janitor = Command::new("/bin/sh")
        .args(["-c", JANITOR])
        .arg(folder.path())
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .context("cannot start /bin/sh")?;
    Ok(root.insert((folder.keep(), janitor)).0.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_the_lifeline_kills_the_program() {
        let mut process = Process::spawn("sleep", command("sleep").arg("1000")).unwrap();
        process.lifeline.take();
        assert_eq!(process.wait().unwrap().code(), None);
    }

    #[test]
    fn a_program_that_ends_early_is_reported_with_its_output() {
        let script = ["-c", "echo bad flag >&2; exit 3"];
        let mut process = Process::spawn("server", command("sh").args(script)).unwrap();
        let error = process.wait_until("it listens", |_| false).unwrap_err();
        assert_eq!(
            format!("{error:#}"),
            "server wrote:\nbad flag: it ended (exit status: 3) before it listens"
        );
    }
}
