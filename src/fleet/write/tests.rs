//! Every branch of a write's state machine, against scripted members and on a paused clock.

mod fake_member;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::current::CurrentObject;
use super::dry_run;
use super::execute::Ending;
use super::journal::{live, replay};
use super::member_write::{MemberWrite, QueuedWrite};
use super::operation::{Action, Operation};
use super::plan::Plan;
use crate::api::retry;
use crate::api::{ApiError, Request, Target};
use crate::fleet::binding::mark::Mark;
use crate::fleet::change::{Change, PatchedFields, TypeInfo};
use crate::fleet::scope::OnMemberDown::{self, Fail, Partial};
use crate::fleet::scope::{Policy, Scope, Unmanaged};
use crate::journal::{Backend, DeliveryState, Journal, Settings, object_key};
use fake_member::Event::{self, *};
use fake_member::FakeMember;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verb {
    Create,
    Patch,
    ConditionalReplace,
    Apply,
    Delete,
}

/// The members a, b and c, and a write that sets `data.k` to 1, or deletes the object.
struct Fleet {
    scope: Scope,
    members: [FakeMember; 3],
    origin: Request,
}

fn object(value: &str) -> Value {
    let mut object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x"}, "data": {"k": value}});
    Mark::new("fleet-uid", "/", "ConfigMap", "x").stamp(&mut object);
    object
}

impl Fleet {
    /// `held` has each member's value of `data.k`, or `-` for no copy.
    async fn new(mode: OnMemberDown, held: &str) -> Self {
        let mut values = held.split(' ').map(|it| (it != "-").then(|| object(it)));
        let members = ["a", "b", "c"].map(|name| FakeMember::new(name, values.next().flatten()));
        let settings = Settings {
            backend: Backend::Memory,
            max_replay_age: None,
            max_entries: None,
        };
        let policy = Policy {
            overrides: Vec::new(),
            stages: Default::default(),
            arbiter: 0,
            read_only: None,
            unmanaged: Unmanaged::Refuse,
            on_member_down: mode,
            member_fields: Vec::new(),
        };
        let journal = Journal::open(settings).await.unwrap().into();
        let scope = Scope::new(
            "/".to_owned(),
            members.iter().map(FakeMember::in_scope).collect(),
            policy,
            journal,
        );
        let target = Target::new("", "v1", "configmaps")
            .in_namespace(Some("n"))
            .named("x");
        let origin = Request::new(http::Method::PATCH, target, Default::default());
        Self {
            scope,
            members,
            origin,
        }
    }

    fn plan(&self, verb: Verb, queued: &[usize]) -> Plan {
        let home = self.members[0].copy().unwrap_or_default();
        let mut after = home.clone();
        after["data"]["k"] = "1".into();
        let named = PatchedFields::by_merge_patch(&json!({"data": {"k": "1"}}));
        let change = Change::between(&home, &after, &TypeInfo::of_object(&after), &named);
        let action = match verb {
            Verb::Create => Action::Create,
            Verb::Patch => Action::Patch(change),
            Verb::ConditionalReplace => Action::Replace(change),
            Verb::Apply => Action::Apply(object("1")),
            Verb::Delete => Action::Delete(json!({})),
        };
        let mut operation = Operation::new(self.origin.target.clone(), "ConfigMap", action);
        operation.uid = Some("fleet-uid".to_owned());
        operation.seed = (verb == Verb::Create).then(|| object("1"));
        let mut plan = Plan::new(CurrentObject::default(), operation);
        plan.is_conditional = verb == Verb::ConditionalReplace;
        for (member, fake) in self.members.iter().enumerate() {
            let (why, adds) = (ApiError::unavailable("down"), verb == Verb::Create);
            match queued.contains(&member) {
                true => plan.queued.push(QueuedWrite {
                    variant: None,
                    member,
                    why,
                    adds,
                    is_expected: true,
                    is_staged: false,
                }),
                false => plan
                    .writes
                    .push(MemberWrite::new(member, fake.copy(), Vec::new())),
            }
        }
        plan
    }

    /// Gives `ok`, `conflict` or the error's code.
    async fn write(&self, plan: &mut Plan) -> String {
        let lock = self
            .scope
            .journal
            .ticket(object_key(&self.origin.target))
            .lock()
            .await
            .unwrap();
        let ending = match dry_run::run(&self.scope, &self.origin, plan, false, |_, _| false).await
        {
            Ok(Ending::Done) => live::execute(&self.scope, &self.origin, plan, &lock).await,
            ending => ending,
        };
        match ending {
            Ok(Ending::Done) => "ok".to_owned(),
            Ok(Ending::Conflict(_)) => "conflict".to_owned(),
            Err(error) => error.code().as_str().to_owned(),
        }
    }

    fn values(&self) -> String {
        let value = |member: &FakeMember| {
            member.copy().map_or("-".to_owned(), |it| {
                it["data"]["k"].as_str().unwrap().to_owned()
            })
        };
        self.members.each_ref().map(value).join(" ")
    }

    async fn journal(&self) -> String {
        let entries = self.scope.journal.entries().await.unwrap();
        let states = entries
            .iter()
            .flat_map(|entry| &entry.deliveries)
            .map(|(member, state)| match state {
                DeliveryState::Sending => format!("{member} sending"),
                DeliveryState::Waiting | DeliveryState::Deferred | DeliveryState::Staged => {
                    format!("{member} waits")
                }
                DeliveryState::Held(_) => format!("{member} held"),
            });
        states.collect::<Vec<_>>().join(", ")
    }
}

/// The verb, the mode, the copies before, what the members do, and then the answer, the copies
/// afterwards and the journal.
type Case<'a> = (
    Verb,
    OnMemberDown,
    &'a str,
    &'a [(usize, Event)],
    [&'a str; 3],
);

async fn check(cases: &[Case<'_>], script: fn(&FakeMember, Event)) {
    for case @ (verb, mode, held, events, want) in cases {
        let fleet = Fleet::new(*mode, held).await;
        events
            .iter()
            .for_each(|(member, event)| script(&fleet.members[*member], *event));
        let answer = fleet.write(&mut fleet.plan(*verb, &[])).await;
        assert_eq!(
            [answer, fleet.values(), fleet.journal().await],
            *want,
            "{case:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_dry_run_meets_decides_whether_the_write_begins() {
    use Verb::*;
    let all_cut = [(0, NotSent), (1, NotSent), (2, NotSent)];
    let cases: [Case; 12] = [
        (Patch, Fail, "0 0 0", &[], ["ok", "1 1 1", ""]),
        (Patch, Fail, "0 0 0", &[(2, Refuses)], ["403", "0 0 0", ""]),
        (Patch, Fail, "1 1 1", &[(2, Refuses)], ["403", "1 1 1", ""]),
        (Patch, Fail, "0 0 0", &[(1, NotSent)], ["503", "0 0 0", ""]),
        (
            Patch,
            Partial,
            "0 0 0",
            &[(1, NotSent)],
            ["ok", "1 0 1", "b waits"],
        ),
        (
            Patch,
            Partial,
            "0 1 0",
            &[(1, NotSent)],
            ["ok", "1 1 1", ""],
        ),
        (Patch, Partial, "0 0 0", &all_cut, ["503", "0 0 0", ""]),
        (
            Patch,
            Fail,
            "0 0 0",
            &[(1, CannotDryRun)],
            ["ok", "1 1 1", ""],
        ),
        (
            Patch,
            Fail,
            "0 0 0",
            &[(1, Deleted)],
            ["conflict", "0 - 0", ""],
        ),
        (
            Patch,
            Fail,
            "0 0 0",
            &[(1, QuotaConflict)],
            ["409", "0 0 0", ""],
        ),
        (
            ConditionalReplace,
            Fail,
            "0 0 0",
            &[(2, EditedElsewhere)],
            ["conflict", "0 0 0", ""],
        ),
        (
            Create,
            Fail,
            "- - -",
            &[(1, LacksNamespace)],
            ["ok", "1 - 1", ""],
        ),
    ];
    check(&cases, FakeMember::before_dry_run).await;
}

#[tokio::test(start_paused = true)]
async fn until_the_first_member_has_a_write_it_can_fail_or_start_over() {
    use Verb::*;
    let cases: [Case; 12] = [
        (Patch, Fail, "0 0 0", &[(0, Refuses)], ["403", "0 0 0", ""]),
        (Patch, Fail, "0 0 0", &[(0, NotSent)], ["503", "0 0 0", ""]),
        (
            Patch,
            Partial,
            "0 0 0",
            &[(0, NotSent)],
            ["ok", "0 1 1", "a waits"],
        ),
        (
            Patch,
            Partial,
            "0 0 0",
            &[(0, NotSent), (1, NotSent), (2, NotSent)],
            ["503", "0 0 0", ""],
        ),
        (
            Patch,
            Fail,
            "0 0 0",
            &[(0, ReplyLost)],
            ["ok", "1 1 1", "a waits"],
        ),
        (
            Patch,
            Fail,
            "0 0 0",
            &[(0, ReplyLost), (1, NotSent), (2, NotSent)],
            ["503", "1 0 0", "a waits, b waits, c waits"],
        ),
        (
            Patch,
            Fail,
            "0 0 0",
            &[(0, EditedElsewhere)],
            ["ok", "1 1 1", ""],
        ),
        (
            Patch,
            Fail,
            "0 0 0",
            &[(0, EditedHere)],
            ["conflict", "9 0 0", ""],
        ),
        (
            Patch,
            Fail,
            "0 0 0",
            &[(0, Deleted)],
            ["conflict", "- 0 0", ""],
        ),
        (
            Patch,
            Fail,
            "0 0 0",
            &[(0, QuotaConflict)],
            ["409", "0 0 0", ""],
        ),
        (
            ConditionalReplace,
            Fail,
            "0 0 0",
            &[(0, EditedElsewhere)],
            ["conflict", "0 0 0", ""],
        ),
        (
            ConditionalReplace,
            Fail,
            "0 0 0",
            &[(0, QuotaConflict)],
            ["409", "0 0 0", ""],
        ),
    ];
    check(&cases, FakeMember::before_write).await;
}

#[tokio::test(start_paused = true)]
async fn after_the_first_member_a_write_ends_up_made_queued_or_held() {
    use Verb::*;
    let cases: [Case; 16] = [
        (
            Patch,
            Fail,
            "0 0 0",
            &[(1, NotSent)],
            ["ok", "1 0 1", "b waits"],
        ),
        (
            Patch,
            Fail,
            "0 0 0",
            &[(1, ReplyLost)],
            ["ok", "1 1 1", "b waits"],
        ),
        (
            Patch,
            Fail,
            "0 0 0",
            &[(1, Refuses)],
            ["403", "1 0 1", "b held"],
        ),
        (
            Patch,
            Fail,
            "0 0 0",
            &[(1, EditedHere)],
            ["ok", "1 1 1", ""],
        ),
        (Patch, Fail, "0 0 0", &[(1, Deleted)], ["ok", "1 - 1", ""]),
        (
            Patch,
            Fail,
            "0 0 0",
            &[(1, QuotaConflict)],
            ["409", "1 0 1", "b held"],
        ),
        (
            Patch,
            Fail,
            "0 0 0",
            &[(1, Throttles); 5],
            ["ok", "1 1 1", ""],
        ),
        (
            Patch,
            Fail,
            "0 0 0",
            &[(1, Throttles); 6],
            ["ok", "1 0 1", "b waits"],
        ),
        (Patch, Fail, "1 0 1", &[(1, NotSent)], ["503", "1 0 1", ""]),
        (
            ConditionalReplace,
            Fail,
            "0 0 0",
            &[(2, EditedElsewhere)],
            ["ok", "1 1 1", ""],
        ),
        (
            Apply,
            Fail,
            "0 0 0",
            &[(2, EditedElsewhere)],
            ["ok", "1 1 1", ""],
        ),
        (
            Create,
            Fail,
            "- - -",
            &[(1, QuotaConflict)],
            ["ok", "1 1 1", ""],
        ),
        (
            Create,
            Fail,
            "- - -",
            &[(1, ArrivedAlready)],
            ["ok", "1 1 1", ""],
        ),
        (
            Create,
            Fail,
            "- - -",
            &[(1, Replaced)],
            ["409", "1 9 1", "b held"],
        ),
        // A delete reaches the home last.
        (
            Delete,
            Fail,
            "0 0 0",
            &[(2, Refuses)],
            ["403", "0 - 0", "a held, c held"],
        ),
        (Delete, Fail, "0 0 0", &[(2, Replaced)], ["ok", "- - 9", ""]),
    ];
    check(&cases, FakeMember::before_write).await;
}

#[tokio::test(start_paused = true)]
async fn a_delete_goes_to_the_other_members_at_once_and_then_to_the_home() {
    let cut = [(1, NotSent), (2, NotSent)];
    let case = |mode, events, want| (Verb::Delete, mode, "0 0 0", events, want);
    let cases: [Case; 8] = [
        case(
            Fail,
            &[(1, Refuses), (2, Refuses)][..],
            ["403", "0 0 0", ""],
        ),
        case(Fail, &[(1, Refuses)], ["403", "0 0 -", "a held, b held"]),
        case(Fail, &cut, ["503", "0 0 0", ""]),
        case(Partial, &cut, ["ok", "- 0 0", "b waits, c waits"]),
        case(Fail, &[(1, NotSent)], ["ok", "- 0 -", "b waits"]),
        case(
            Fail,
            &[(1, ReplyLost), (2, NotSent)],
            ["ok", "- - 0", "b waits, c waits"],
        ),
        case(Fail, &[(1, Throttles)], ["ok", "- - -", ""]),
        case(
            Fail,
            &[(1, Deleted), (2, Deleted)],
            ["conflict", "0 - -", ""],
        ),
    ];
    check(&cases, FakeMember::before_write).await;
}

#[tokio::test(start_paused = true)]
async fn a_member_without_a_dry_run_goes_first_so_that_its_refusal_changes_nothing() {
    let fleet = Fleet::new(Fail, "0 0 0").await;
    fleet.members[2].before_dry_run(CannotDryRun);
    fleet.members[2].before_write(Refuses);
    assert_eq!(fleet.write(&mut fleet.plan(Verb::Patch, &[])).await, "403");
    assert_eq!(fleet.values(), "0 0 0");
}

#[tokio::test(start_paused = true)]
async fn a_later_write_by_another_proxy_is_not_undone() {
    for verb in [Verb::Patch, Verb::Apply] {
        let fleet = Fleet::new(Fail, "0 0 0").await;
        let mut plan = fleet.plan(verb, &[]);
        fleet.members[0].after_write(EditedHere);
        fleet.members[1].before_write(EditedHere);
        assert_eq!(fleet.write(&mut plan).await, "ok");
        assert_eq!(fleet.values(), "9 9 1", "{verb:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_needed_no_change_is_written_if_it_has_changed_since() {
    let fleet = Fleet::new(Fail, "0 1 0").await;
    let mut plan = fleet.plan(Verb::Patch, &[]);
    fleet.members[1].after_dry_run(EditedHere);
    assert_eq!(fleet.write(&mut plan).await, "ok");
    assert_eq!(fleet.values(), "1 1 1");
}

#[tokio::test(start_paused = true)]
async fn a_write_gives_up_on_a_copy_that_never_stops_changing() {
    for (member, want) in [(0, ["409", "0 0 0", ""]), (1, ["409", "1 0 1", "b held"])] {
        let (fleet, began) = (Fleet::new(Fail, "0 0 0").await, Instant::now());
        (0..retry::MAX_ATTEMPTS).for_each(|_| fleet.members[member].before_write(EditedElsewhere));
        let answer = fleet.write(&mut fleet.plan(Verb::Patch, &[])).await;
        assert_eq!([answer, fleet.values(), fleet.journal().await], want);
        assert!(began.elapsed().as_secs() < 10);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_is_made_unless_it_would_undo_someones_work() {
    use Verb::*;
    // What happens on c while it is down, what its write then meets, the verdict, and the copies.
    type Case = (
        Verb,
        &'static str,
        Option<Event>,
        Option<Event>,
        &'static str,
        &'static str,
    );
    let cases: [Case; 19] = [
        (Patch, "0 0 0", None, None, "Settled", "1 1 1"),
        (
            Patch,
            "0 0 0",
            Some(EditedElsewhere),
            Some(EditedElsewhere),
            "Settled",
            "1 1 1",
        ),
        (
            Patch,
            "0 0 0",
            Some(EditedHere),
            None,
            "a field that it sets",
            "1 1 9",
        ),
        (
            Patch,
            "0 0 0",
            None,
            Some(EditedHere),
            "a field that it sets",
            "1 1 9",
        ),
        (
            Patch,
            "0 0 0",
            Some(Deleted),
            None,
            "no such object",
            "1 1 -",
        ),
        (
            Patch,
            "0 0 0",
            Some(Replaced),
            None,
            "a different object",
            "1 1 9",
        ),
        (Patch, "0 0 0", None, Some(Refuses), "Refused", "1 1 0"),
        (Patch, "0 0 0", None, Some(NotSent), "Failed", "1 1 0"),
        (Patch, "0 0 0", None, Some(Throttles), "Failed", "1 1 0"),
        (Patch, "0 0 1", None, Some(Refuses), "Settled", "1 1 1"),
        // The members that are up have the value already.
        (Patch, "1 1 0", None, None, "Settled", "1 1 1"),
        (
            Patch,
            "1 1 0",
            Some(EditedHere),
            None,
            "a field that it sets",
            "1 1 9",
        ),
        (Apply, "1 1 0", None, None, "Settled", "1 1 1"),
        (Create, "- - -", None, None, "Settled", "1 1 1"),
        (
            Create,
            "- - -",
            Some(ArrivedAlready),
            Some(Refuses),
            "Settled",
            "1 1 1",
        ),
        (Create, "- - -", Some(Terminating), None, "Blocked", "1 1 9"),
        (
            Create,
            "- - -",
            None,
            Some(LacksNamespace),
            "Refused",
            "1 1 -",
        ),
        (Delete, "0 0 0", None, None, "Settled", "- - -"),
        (Delete, "0 0 0", Some(Deleted), None, "Settled", "- - -"),
    ];
    for case @ (verb, held, meanwhile, at_write, verdict, values) in cases {
        let fleet = Fleet::new(Partial, held).await;
        let mut plan = fleet.plan(verb, &[2]);
        assert_eq!(fleet.write(&mut plan).await, "ok", "{case:?}");
        assert_eq!(
            plan.warnings,
            [r#"this write is queued for member "c": down"#]
        );
        meanwhile
            .into_iter()
            .for_each(|event| fleet.members[2].undergo(event));
        at_write
            .into_iter()
            .for_each(|event| fleet.members[2].before_write(event));

        let entry = fleet.scope.journal.entries().await.unwrap().remove(0);
        let lock = fleet.scope.journal.lock_to_settle(&entry).await.unwrap();
        let got = format!(
            "{:?}",
            replay::run(&fleet.scope, &lock, &entry, 2).await.unwrap()
        );
        assert!(got.contains(verdict), "{got} for {case:?}");
        assert_eq!(fleet.values(), values, "{case:?}");
    }
}
