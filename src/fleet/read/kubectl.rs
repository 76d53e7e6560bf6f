//! What a request tells of the kubectl command that made it. Pure.

use http::header;

use crate::api::Request;

/// kubectl has named its command in this header since 1.22, as in `kubectl rollout status`.
const COMMAND: &str = "kubectl-command";

/// Whether the client says that it runs one of `commands`, such as `rollout status`.
pub(super) fn runs(request: &Request, commands: &[&str]) -> bool {
    let line = request.headers.get(COMMAND).and_then(|it| it.to_str().ok());
    let command = line.and_then(|line| Some(line.split_once(' ')?.1));
    command.is_some_and(|command| commands.contains(&command))
}

/// As [`runs`], but a kubectl that does not name its command may be running any.
pub(super) fn may_run(request: &Request, commands: &[&str]) -> bool {
    let agent = request.headers.get(header::USER_AGENT);
    match request.headers.contains_key(COMMAND) {
        true => runs(request, commands),
        false => agent.is_some_and(|it| it.as_bytes().starts_with(b"kubectl")),
    }
}
