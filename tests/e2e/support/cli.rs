//! Runs kubectl, Helm and kubemeld as a user would, in a private home with a clean environment.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;
use xtask::lab::Process;
use xtask::lab::process::Signal;

use super::{Access, Value, eventually_some, lab, unique};

/// The `kubemeld` under test.
pub(crate) fn kubemeld() -> Cli {
    Cli::new(env!("CARGO_BIN_EXE_kubemeld"))
}

/// The absolute path of a file of the repository.
pub(crate) fn repository(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// A program to run. Its home is also its working directory, and is shared with the values made from it.
///
/// A command line is split at white space, and 'single quotes' keep a word together.
#[derive(Clone, Debug)]
pub(crate) struct Cli {
    program: PathBuf,
    home: Arc<TempDir>,
    leading: Vec<String>,
    environment: Vec<(String, OsString)>,
    input: PathBuf,
}

impl Cli {
    pub(crate) fn new(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            home: Arc::new(lab::scratch("home").unwrap()),
            leading: Vec::new(),
            environment: Vec::new(),
            input: "/dev/null".into(),
        }
    }

    /// With a kubeconfig that has only this context.
    pub(crate) fn reaching(&self, access: &Access) -> Self {
        let kubeconfig = self.home().join(unique("kubeconfig"));
        lab::write_kubeconfig(&kubeconfig, &[access]).unwrap();
        self.env("KUBECONFIG", kubeconfig)
    }

    pub(crate) fn env(&self, name: &str, value: impl Into<OsString>) -> Self {
        let mut cli = self.clone();
        cli.environment.push((name.to_owned(), value.into()));
        cli
    }

    /// With these arguments before those of every command line.
    pub(crate) fn args(&self, args: &[impl AsRef<str>]) -> Self {
        let mut cli = self.clone();
        cli.leading
            .extend(args.iter().map(|arg| arg.as_ref().to_owned()));
        cli
    }

    pub(crate) fn namespace(&self, namespace: &str) -> Self {
        self.args(&["--namespace", namespace])
    }

    /// With this on standard input, for `apply -f -`.
    pub(crate) fn stdin(&self, input: impl ToString) -> Self {
        Self {
            input: self.write(&unique("stdin"), input.to_string()).into(),
            ..self.clone()
        }
    }

    pub(crate) fn home(&self) -> &Path {
        self.home.path()
    }

    /// Writes a file under the home, and gives its absolute path.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.home().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    /// Expects success, and gives standard output.
    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> String {
        self.run(line).ok()
    }

    /// Runs a write, again if a controller gets in between its read and its update, as with
    /// `kubectl replace`. It expects success.
    #[track_caller]
    pub(crate) fn update(&self, line: &str) -> Output {
        let attempt = || {
            Some(self.run(line)).filter(|it| !it.stderr.contains("the object has been modified"))
        };
        let output = eventually_some("a write without a conflict", attempt);
        output.ok();
        output
    }

    /// Expects failure, and gives standard error.
    #[track_caller]
    pub(crate) fn fails(&self, line: &str) -> String {
        let output = self.run(line);
        assert_ne!(output.code, Some(0), "expected failure: {output}");
        output.stderr
    }

    /// Adds `-o json`, expects success, and parses the output.
    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        let output = self.ok(&format!("{line} -o json"));
        serde_json::from_str(&output).expect(&output)
    }

    /// As [`Self::json`], but expects this exit code.
    #[track_caller]
    pub(crate) fn json_with_code(&self, line: &str, code: i32) -> Value {
        let output = self.run(&format!("{line} -o json"));
        assert_eq!(output.code, Some(code), "{output}");
        serde_json::from_str(&output.stdout).expect(&output.stdout)
    }

    #[track_caller]
    pub(crate) fn run(&self, line: &str) -> Output {
        self.spawn(line).finish()
    }

    /// Starts the program and leaves it running.
    pub(crate) fn spawn(&self, line: &str) -> Running {
        let mut command = lab::process::command_reading(&self.program, &self.input);
        command
            .args(&self.leading)
            .args(words(line))
            .current_dir(self.home())
            .env_clear()
            .envs(
                ["PATH", "KUBEMELD_LOG", "RUST_BACKTRACE"]
                    .iter()
                    .filter_map(|name| Some((name, std::env::var_os(name)?))),
            )
            .env("HOME", self.home())
            .env("TMPDIR", self.home())
            .envs(self.environment.iter().cloned());
        let program = self.program.file_name().unwrap().display();
        let line = format!("`{program} {} {line}`", self.leading.join(" "));
        Running {
            process: Process::spawn(&line, &mut command).unwrap(),
            line,
            _home: self.home.clone(),
        }
    }
}

fn words(line: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quoted = false;
    for character in line.chars() {
        match character {
            '\'' => {
                quoted = !quoted;
                word.get_or_insert_default();
            }
            _ if character.is_whitespace() && !quoted => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    assert!(!quoted, "a quote is left open in {line}");
    words.extend(word);
    words
}

/// A program in the background. It is killed when dropped, and its output is shown if the test failed.
pub(crate) struct Running {
    pub(crate) process: Process,
    line: String,
    _home: Arc<TempDir>,
}

impl Running {
    /// Standard output and then standard error, so far.
    pub(crate) fn output(&self) -> String {
        self.process.stdout() + &self.process.stderr()
    }

    /// Waits until the program has written `wanted` to either stream, and gives its output.
    #[track_caller]
    pub(crate) fn wait_for(&mut self, wanted: &str) -> String {
        let written = |process: &Process| (process.stdout() + &process.stderr()).contains(wanted);
        self.process
            .wait_until(&format!("it writes {wanted:?}"), written)
            .unwrap();
        self.output()
    }

    pub(crate) fn is_running(&mut self) -> bool {
        self.process.status().unwrap().is_none()
    }

    /// Waits for the program to end by itself.
    #[track_caller]
    pub(crate) fn finish(&mut self) -> Output {
        let code = self.process.wait().unwrap().code();
        Output {
            line: self.line.clone(),
            code,
            stdout: self.process.stdout(),
            stderr: self.process.stderr(),
        }
    }

    /// Presses Ctrl-C and waits for the end.
    #[track_caller]
    pub(crate) fn interrupt(&mut self) -> Output {
        self.process.signal(Signal::INT).unwrap();
        self.finish()
    }

    pub(crate) fn kill(&mut self) -> Output {
        self.process.signal(Signal::KILL).unwrap();
        self.finish()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.process.last_words());
        }
    }
}

#[derive(Debug)]
pub(crate) struct Output {
    line: String,
    /// `None` if a signal ended the program.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Output {
    /// Expects success, and gives standard output.
    #[track_caller]
    pub(crate) fn ok(&self) -> String {
        assert_eq!(self.code, Some(0), "{self}");
        self.stdout.clone()
    }
}

impl std::fmt::Display for Output {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            formatter,
            "{} ended with {:?}:\n{}{}",
            self.line, self.code, self.stdout, self.stderr
        )
    }
}
