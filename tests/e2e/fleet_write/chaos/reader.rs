//! A client in `fail` mode that keeps asking for an object which every member holds.

use std::thread;
use std::time::Duration;

use super::progress::Progress;
use crate::support::*;

/// Each answer must show all three copies, or else say that the proxy cannot tell.
pub(super) fn run(replicas: &[Api; 2], maps: &str, progress: &Progress) {
    let paths = [
        format!("{maps}/log-0"),
        format!("{maps}?fieldSelector=metadata.name=log-0"),
    ];
    for round in (0..).take_while(|_| !progress.is_over()) {
        let request = replicas[round % 2].request("GET", &paths[round / 2 % 2]);
        if let Ok(reply) = request.try_send()
            && !is_true(&reply)
        {
            progress.note_false_answer(&reply);
        }
        thread::sleep(Duration::from_millis(100));
    }
}

fn is_true(reply: &Reply) -> bool {
    if reply.code != 200 {
        return reply.code == 429 || reply.code >= 500;
    }
    let body = reply.json();
    let object = body.pointer("/items/0").unwrap_or(&body);
    object["metadata"]["annotations"]["kubemeld.io/clusters"] == "east,west,north"
}
