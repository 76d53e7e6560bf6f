//! Tells a client whose wait is stuck which member it waits for, and why.
//!
//! kubectl and Helm print nothing of the server's while they wait, except Warnings, and a Warning
//! can only come with the start of a response. So the watch of a wait is ended every [`PATIENCE`], as
//! a server may end any watch, and the Warning comes with the next one, or with Helm 3's next poll.
//! No wait is told anything before [`PATIENCE`] has passed, unless a copy has failed.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use http::header;
use parking_lot::Mutex;

use super::diagnosis::{self, CopyStatus};
use super::progress::{Progress, State};
use super::selection::NAME;
use super::{kubectl, pages};
use crate::api::selector::FieldSelector;
use crate::api::{ApiError, Caller, Query, Request, Target, Verb, object};
use crate::fleet::object::view::View;
use crate::fleet::scope::Scope;

const PATIENCE: Duration = Duration::from_secs(10);

/// A wait that has not asked for this long has ended.
const SILENCE: Duration = Duration::from_secs(15);

/// A Warning must not hold up the reply that carries it for long.
const DIAGNOSIS_TIMEOUT: Duration = Duration::from_secs(3);

/// The most waits that are remembered, objects that one reply explains, and Warnings for each.
const MAX_WAITS: usize = 1000;
const MAX_OBJECTS: usize = 5;
const MAX_WARNINGS: usize = 5;

/// kubectl gives each of its runs an id in this header.
const SESSION: &str = "kubectl-session";

/// The caller, kubectl's session, and the object or collection that is waited for.
type Key = (Arc<Caller>, Option<http::HeaderValue>, Target);

#[derive(Default)]
pub(super) struct Waits(Mutex<HashMap<Key, Wait>>);

struct Wait {
    /// When the wait began, or was last looked into.
    checked: Instant,
    asked: Instant,
    /// The Warnings that were last given. Helm would print each again.
    told: Vec<String>,
}

/// Whether a get or a watch may be part of a wait.
pub(super) fn may_wait(request: &Request) -> bool {
    let agent = request.headers.get(header::USER_AGENT);
    let is_helm = agent.is_some_and(|it| it.as_bytes().starts_with(b"Helm/"));
    request.verb() != Verb::List && (is_helm || kubectl::runs(request, &["wait", "rollout status"]))
}

impl Waits {
    /// The Warnings for a request of a wait. A watch is given a short life.
    pub(super) async fn explain(&self, scope: &Arc<Scope>, request: &mut Request) -> Vec<String> {
        let Some((view, target)) = subject(scope, request) else {
            return Vec::new();
        };
        let is_watch = request.verb() == Verb::Watch;
        let lifetime = request.query.number("timeoutSeconds");
        let most = PATIENCE.as_secs().cast_signed();
        if is_watch && lifetime.is_ok_and(|it| it.is_none_or(|seconds| seconds > most)) {
            request.query.set("timeoutSeconds", most.to_string());
        }
        let (name, session) = (target.name.clone(), request.headers.get(SESSION).cloned());
        // kubectl begins with a get, and gives up at once on an object that has failed.
        let is_beginning = session.is_some() && !is_watch;
        let key = (request.caller.clone(), session, target);
        let is_stuck = self.is_due(&key);
        if !is_stuck && !is_beginning {
            return Vec::new();
        }
        let found = tokio::time::timeout(DIAGNOSIS_TIMEOUT, warnings(&view, name, is_stuck)).await;
        let mut warnings = found.unwrap_or_default();
        if let Some(wait) = self.0.lock().get_mut(&key) {
            let told = std::mem::replace(&mut wait.told, warnings.clone());
            warnings.retain(|warning| !told.contains(warning));
        }
        warnings
    }

    /// Notes a request of a wait, and says whether it is time to look into that wait.
    fn is_due(&self, key: &Key) -> bool {
        let (waits, now) = (&mut *self.0.lock(), Instant::now());
        let Some(wait) = waits.get_mut(key).filter(|it| now - it.asked < SILENCE) else {
            waits.retain(|_, wait| now - wait.asked < SILENCE);
            if waits.len() < MAX_WAITS {
                let wait = Wait {
                    checked: now,
                    asked: now,
                    told: Vec::new(),
                };
                waits.insert(key.clone(), wait);
            }
            return false;
        };
        wait.asked = now;
        let is_due = now - wait.checked >= PATIENCE;
        if is_due {
            wait.checked = now;
        }
        is_due
    }
}

/// The fleet object or collection that a request waits for, if it is of a kind that becomes ready.
fn subject(scope: &Arc<Scope>, request: &Request) -> Option<(View, Target)> {
    let view = View::new(scope, request).ok()?;
    let fields =
        FieldSelector::parse(request.query.get("fieldSelector").unwrap_or_default()).ok()?;
    let name = request.target.name.as_deref().or(fields.required(NAME));
    let target = Target {
        name: name.map(str::to_owned),
        ..view.origin.target.clone()
    };
    let is_copy = name.is_some_and(|name| scope.split(name).is_some());
    (Progress::is_reported_by(&view) && !is_copy).then_some((view, target))
}

async fn warnings(view: &View, name: Option<String>, is_stuck: bool) -> Vec<String> {
    let names = match name {
        Some(name) => BTreeSet::from([name]),
        None => unready_in_releases(view).await,
    };
    let explain = async |name: &String| {
        let copies = diagnosis::of(view, name).await.unwrap_or_default();
        // Where all members are simply still at work, the client's own report says as much.
        let some_are_done = copies.iter().any(|copy| !copy.state.holds_up());
        let is_news = |copy: &&CopyStatus| match is_stuck {
            true => copy.state.holds_up() && (some_are_done || copy.is_trouble),
            false => copy.state == State::Failed,
        };
        let news = copies.iter().filter(is_news).take(MAX_WARNINGS);
        news.map(|copy| warning(view, name, copy))
            .collect::<Vec<_>>()
    };
    join_all(names.iter().take(MAX_OBJECTS).map(explain))
        .await
        .concat()
}

fn warning(view: &View, name: &str, copy: &CopyStatus) -> String {
    let state = match copy.state {
        State::Failed => "has failed",
        _ => "is not ready",
    };
    let (kind, reason) = (view.kind(), copy.reason.as_deref().unwrap_or_default());
    format!(
        "{kind} {name:?} {state} on member {:?}: {reason}",
        copy.member
    )
}

/// The objects of Helm releases that have an unready copy. Helm 4 watches a whole namespace, and does
/// not say which of its objects it waits for.
async fn unready_in_releases(view: &View) -> BTreeSet<String> {
    let query = Query::default().with("labelSelector", "app.kubernetes.io/managed-by=Helm");
    let unready_on = async |member: usize| {
        let list = view.origin.clone().with_query(query.clone());
        let mut copies = pages::all(&view.scope.members[member], list).await?;
        copies.retain(|copy| {
            let progress = Progress::of_each(view, [copy].into_iter());
            !view.is_local(member, copy) && progress.iter().any(|it| it.state.holds_up())
        });
        Ok::<_, ApiError>(copies)
    };
    let lists = join_all(view.scope.everyone().map(unready_on)).await;
    let copies = lists.iter().flatten().flatten();
    copies.map(|copy| object::name(copy).to_owned()).collect()
}
