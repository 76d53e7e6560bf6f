//! Keeps a hub told of the copies that lack a write, which are not ready whatever their status says.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::hub::Hub;

/// The journal hears that a member has a write before that member's watch shows it. Were the copy
/// let off at once, its old state would pass for the finished one.
const GRACE: Duration = Duration::from_secs(2);

/// Runs until the task is dropped.
pub(super) async fn follow(hub: Arc<Hub>) {
    let view = &hub.selection.view;
    let mut pending_index = view.scope.journal.pending_index();
    // Each copy, and since when it has had its writes and been heard from.
    let mut copies: BTreeMap<_, Option<Instant>> =
        hub.pending().iter().map(|it| (it.clone(), None)).collect();
    loop {
        let owed = view.pending(None);
        copies.extend(owed.iter().map(|copy| (copy.clone(), None)));
        copies.retain(|copy, settled| {
            if owed.contains(copy) || hub.is_down(copy.1) {
                *settled = None;
                return true;
            }
            settled.get_or_insert_with(Instant::now).elapsed() < GRACE
        });
        hub.set_pending(copies.keys().cloned().collect());
        tokio::select! {
            _ = pending_index.changed() => {}
            () = sleep(GRACE / 2), if copies.len() > owed.len() => {}
        }
    }
}
