//! Gives one member the net change of the writes that wait for it, each as its own caller.
//!
//! Every step reads the copy first and can be made again, so a delivery that is cut short is simply
//! repeated. The entries are settled only after the last step.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::edits::is_edited;
use super::net::{self, NetWrite};
use super::waiting::{Backlog, WaitingWrite};
use crate::api::retry::Retry;
use crate::api::{ApiError, object};
use crate::fleet::binding::MemberId;
use crate::fleet::scope::Scope;
use crate::fleet::write::access;
use crate::fleet::write::errors::{
    already_exists, is_outage, is_race, lacks_namespace, retry_after,
};
use crate::fleet::write::member_write::MemberWrite;
use crate::fleet::write::member_writer::MemberWriter;
use crate::fleet::write::operation::SendOptions;
use crate::journal::ObjectLock;
use crate::member::served::is_built_in_group;

/// How long a create waits for the deletion before it, while it holds its object's lock.
const DELETION_TIMEOUT: Duration = Duration::from_secs(5);
const DELETION_POLL: Duration = Duration::from_millis(200);

/// The fields of a built-in kind that decide what its deletion does.
const DELETION_FIELDS: [&[&str]; 3] = [
    &["metadata", "finalizers"],
    &["metadata", "ownerReferences"],
    &["spec", "persistentVolumeClaimRetentionPolicy"],
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Succeeds only if the writes come to nothing on the member. Nothing is written.
    Probe,
    Write,
    /// Also overwrites what someone has changed on the member.
    Overrule,
}

/// Why a member has not got its writes.
#[derive(Debug)]
pub(crate) enum Obstacle {
    /// Trying again may help.
    Delay(String),
    Refusal(ApiError),
    /// Someone has changed on the member a field that the writes set.
    Edited,
    /// The member does not hold what the writes were made for, so they can never be made there.
    Mismatch(&'static str),
    /// A probe has found that the writes change something.
    NetChange,
    /// A write has joined the rollout since it passed the gate, or its abort has begun.
    Superseded,
}

impl From<ApiError> for Obstacle {
    fn from(error: ApiError) -> Self {
        match is_outage(&error) || retry_after(&error).is_some() {
            true => Self::Delay(error.message().to_owned()),
            false => Self::Refusal(error),
        }
    }
}

/// `writes` are all that the rollout has of the locked object.
pub(crate) async fn run(
    scope: &Scope,
    lock: &ObjectLock<'_>,
    writes: &[WaitingWrite],
    member: MemberId,
    mode: Mode,
) -> Result<(), Obstacle> {
    let backlog = Backlog::of(scope, member, writes);
    let delivery = Delivery {
        lock,
        mode,
        backlog: &backlog,
    };
    delivery.check_member()?;
    let all = &backlog.writes;
    let adds = |at: &usize| all[*at].adds_on(scope, member);
    let (Some(first), Some(last)) = (
        all.iter().position(|it| it.is_delete()),
        all.iter().rposition(|it| it.is_delete()),
    ) else {
        return delivery.change(backlog.clone()).await;
    };
    let created = (last..all.len()).find(adds).unwrap_or(all.len());
    if let Some(copy) = delivery.read(all[first]).await? {
        let is_of =
            |writes: &[&WaitingWrite]| writes.iter().any(|it| it.is_to(scope, member, &copy));
        // What follows a delete without creating anything removes the finalizers of that copy.
        let is_other = |at: &usize| adds(at) || all[*at].is_delete();
        let finalizing = first + 1..(first + 1..all.len()).find(is_other).unwrap_or(all.len());
        if is_of(&all[..=first]) {
            delivery
                .delete(backlog.part(0..first), all[first], backlog.part(finalizing))
                .await?;
        } else if !is_of(&all[created..]) {
            return Err(Obstacle::Mismatch(OTHER_OBJECT));
        }
    }
    if created < all.len() {
        delivery.await_deletion(all[first]).await?;
    }
    delivery.change(backlog.part(created..all.len())).await
}

const OTHER_OBJECT: &str = "a different object has that name on the member";

#[derive(Clone, Copy)]
struct Delivery<'a> {
    lock: &'a ObjectLock<'a>,
    mode: Mode,
    backlog: &'a Backlog<'a>,
}

impl Delivery<'_> {
    fn check_member(self) -> Result<(), Obstacle> {
        let Backlog {
            scope,
            member,
            writes,
            ..
        } = self.backlog;
        let now = scope.members[*member].translator.member().cluster_uid();
        let mut then = writes
            .iter()
            .filter_map(|it| it.on(scope, *member)?.cluster.as_deref());
        if now.is_some_and(|now| then.any(|then| *then != *now)) {
            return Err(Obstacle::Mismatch(
                "the member's name now stands for another cluster",
            ));
        }
        match scope.members[*member].read_only {
            true => Err(Obstacle::Mismatch("the member has been made read-only")),
            false => Ok(()),
        }
    }

    /// The member's copy, as the caller of `write` reads it.
    async fn read(self, write: &WaitingWrite) -> Result<Option<Value>, ApiError> {
        let Backlog { scope, member, .. } = self.backlog;
        match scope.members[*member].send(write.origin()).await {
            Err(error) if error.is_not_found() => Ok(None),
            reply => reply.map(|it| Some(it.body)),
        }
    }

    async fn delete(
        self,
        earlier: Backlog<'_>,
        delete: &WaitingWrite,
        finalizing: Backlog<'_>,
    ) -> Result<(), Obstacle> {
        if self.mode == Mode::Probe {
            return Err(Obstacle::NetChange);
        }
        self.write_runs(earlier, true).await?;
        if let Some(copy) = self
            .read(delete)
            .await?
            .filter(|it| !object::is_terminating(it))
        {
            let (operation, is_partial) = (delete.record.operation.clone(), false);
            match self
                .send(
                    &NetWrite {
                        of: delete,
                        operation,
                        is_partial,
                    },
                    Some(copy),
                )
                .await
            {
                Err(Obstacle::Refusal(error)) if error.is_not_found() => {}
                sent => sent?,
            }
        }
        self.write_runs(finalizing, false).await
    }

    async fn await_deletion(self, delete: &WaitingWrite) -> Result<(), Obstacle> {
        let deadline = Instant::now() + DELETION_TIMEOUT;
        while self
            .read(delete)
            .await?
            .is_some_and(|it| object::is_terminating(&it))
        {
            if Instant::now() > deadline {
                return Err(Obstacle::Delay(
                    "an earlier object of that name is still being deleted".to_owned(),
                ));
            }
            sleep(DELETION_POLL).await;
        }
        Ok(())
    }

    /// Makes writes of which none is a delete.
    async fn change(self, mut backlog: Backlog<'_>) -> Result<(), Obstacle> {
        let (scope, member) = (backlog.scope, backlog.member);
        // An object that was created twice, since someone had deleted it on the first stage, is the second one.
        let creates = |it: &&WaitingWrite| it.adds_on(scope, member);
        if let Some(uid) = backlog
            .writes
            .iter()
            .copied()
            .rfind(creates)
            .map(|it| &it.record.operation.uid)
        {
            backlog.writes.retain(|it| it.record.operation.uid == *uid);
        }
        let Some(last) = backlog.writes.last() else {
            return Ok(());
        };
        let expects = |it: &&WaitingWrite| {
            !it.is_follower() && it.on(scope, member).is_some_and(|it| it.is_expected)
        };
        let (adds, is_expected) = (
            backlog.writes.iter().any(creates),
            backlog.writes.iter().any(expects),
        );
        let mismatch = match self.read(last).await? {
            None if adds => None,
            None => Some("the member has no such object"),
            Some(copy)
                if backlog
                    .writes
                    .iter()
                    .any(|it| it.is_to(scope, member, &copy)) =>
            {
                if self.mode != Mode::Overrule && is_edited(&backlog, &copy) {
                    return Err(Obstacle::Edited);
                }
                None
            }
            Some(copy) if adds && object::is_terminating(&copy) => {
                self.await_deletion(last).await.map(|()| None)?
            }
            Some(_) => Some(OTHER_OBJECT),
        };
        match mismatch {
            Some(why) if is_expected || adds => Err(Obstacle::Mismatch(why)),
            Some(_) => Ok(()),
            None => self.write_runs(backlog, false).await,
        }
    }

    /// `is_doomed` says that the copy is deleted next, so that only what decides its deletion counts.
    async fn write_runs(self, backlog: Backlog<'_>, is_doomed: bool) -> Result<(), Obstacle> {
        let backlog = backlog.with_uids().await?;
        for run in net::runs(&backlog) {
            let mut retry = Retry::new();
            loop {
                let copy = self.read(backlog.writes[run.start]).await?;
                let ending = |last: Value| match &copy {
                    Some(copy) if is_doomed => before_deletion(copy, last),
                    _ => last,
                };
                let Some(write) = net::of_run(&backlog, run.clone(), copy.as_ref(), ending)? else {
                    break;
                };
                let has_copy = copy.is_some();
                if !has_copy {
                    self.check_later_callers(&backlog, write.of).await?;
                }
                match self.send(&write, copy).await {
                    // A part of a write may be invalid by itself. The run that replaces the rest then makes all of it.
                    Err(Obstacle::Refusal(error))
                        if write.is_partial && error.reason() == "Invalid" && has_copy =>
                    {
                        break;
                    }
                    Err(Obstacle::Refusal(error))
                        if is_race(&error) && !lacks_namespace(&error)
                            || already_exists(&error) =>
                    {
                        retry.pause_after(error).await?;
                    }
                    sent => break sent?,
                }
            }
        }
        Ok(())
    }

    /// A new copy has the last value of each field, so everyone who set one needs the right to.
    async fn check_later_callers(
        self,
        backlog: &Backlog<'_>,
        creator: &WaitingWrite,
    ) -> Result<(), ApiError> {
        let member = &backlog.scope.members[backlog.member];
        for write in backlog
            .writes
            .iter()
            .filter(|it| it.record.caller != creator.record.caller)
        {
            access::check(
                member,
                &write.origin(),
                &write.entry.verb,
                &write.entry.target,
            )
            .await?;
        }
        Ok(())
    }

    async fn send(self, net: &NetWrite<'_>, copy: Option<Value>) -> Result<(), Obstacle> {
        let writer = MemberWriter {
            scope: self.backlog.scope,
            origin: &net.of.origin(),
            operation: &net.operation,
            lock: Some(self.lock),
        };
        let mut write = MemberWrite::new(self.backlog.member, copy, Vec::new());
        if self.mode != Mode::Probe {
            return Ok(writer.write(&mut write, false).await?);
        }
        let copy = write.copy.as_ref().ok_or(Obstacle::NetChange)?;
        let trial = writer
            .send(
                &write,
                SendOptions {
                    dry_run: true,
                    fenced: false,
                },
            )
            .await?;
        match net.operation.difference(copy, &trial.body).is_empty() {
            true => Ok(()),
            false => Err(Obstacle::NetChange),
        }
    }
}

/// What a copy is given of `last` before it is deleted. Any field of a custom resource may tell its
/// controller what to keep.
fn before_deletion(copy: &Value, last: Value) -> Value {
    let (group, _) = object::split_api_version(copy["apiVersion"].as_str().unwrap_or_default());
    if !is_built_in_group(group) {
        return last;
    }
    let (mut kept, mut last) = (copy.clone(), last);
    for path in DELETION_FIELDS {
        match object::take(&mut last, path) {
            Some(value) => object::set(&mut kept, path, value),
            None => drop(object::take(&mut kept, path)),
        }
    }
    kept
}
