//! The programs in every pod. None of them touches the machine.
//!
//! | Command | Effect |
//! |---|---|
//! | `hostname` | prints `POD on MEMBER` |
//! | `echo WORDS` | prints the words |
//! | `cat`, and `attach` | copies its input to its output |
//! | `tar` | keeps the archive that `kubectl cp` sends, and sends that one back |
//! | anything else | complains on standard error and exits with 127 |
//!
//! A forwarded port echoes, and so does a connection upgraded to any other protocol.

use std::sync::{Arc, PoisonError};

use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use serde_json::json;

use super::node::Node;

/// A connection after its upgrade.
pub(super) type Connection = TokioIo<Upgraded>;

/// The streams of a command, numbered as Kubernetes numbers them in a WebSocket.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Channel {
    Stdin = 0,
    Stdout = 1,
    Stderr = 2,
    /// Carries one `Status`, which is the last thing written.
    Outcome = 3,
    Resize = 4,
}

pub(super) type Written = Vec<(Channel, Vec<u8>)>;

pub(super) struct Program {
    pub(super) node: Arc<Node>,
    pub(super) pod: String,
    pub(super) command: Vec<String>,
    /// The streams that the client asked for, in the order in which client-go opens them.
    pub(super) channels: Vec<Channel>,
}

impl Program {
    pub(super) fn start(&self) -> Written {
        let words: Vec<_> = self.command.iter().map(String::as_str).collect();
        let prints = |text: Vec<u8>| vec![(Channel::Stdout, text), exit(0)];
        let mut archive = self
            .node
            .archive
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        match words[..] {
            ["hostname"] => prints(self.node.greeting(&self.pod).into()),
            ["echo", ..] => prints((words[1..].join(" ") + "\n").into()),
            ["tar", "cf", ..] => prints(archive.clone()),
            ["tar", ..] => {
                archive.clear();
                Vec::new()
            }
            ["cat"] if self.channels.contains(&Channel::Stdin) => Vec::new(),
            ["cat"] => vec![exit(0)],
            _ => vec![
                (
                    Channel::Stderr,
                    format!("{}: not found\n", words.join(" ")).into(),
                ),
                exit(127),
            ],
        }
    }

    pub(super) fn input(&self, bytes: &[u8]) -> Written {
        if self.command.first().is_some_and(|name| name == "tar") {
            self.node
                .archive
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .extend(bytes);
            return Vec::new();
        }
        vec![(Channel::Stdout, bytes.to_vec())]
    }

    pub(super) fn end_of_input(&self) -> Written {
        vec![exit(0)]
    }
}

fn exit(code: u8) -> (Channel, Vec<u8>) {
    let status = match code {
        0 => json!({"status": "Success"}),
        _ => json!({
            "status": "Failure",
            "reason": "NonZeroExitCode",
            "message": format!("command terminated with exit code {code}"),
            "details": {"causes": [{"reason": "ExitCode", "message": code.to_string()}]},
        }),
    };
    (Channel::Outcome, status.to_string().into())
}
