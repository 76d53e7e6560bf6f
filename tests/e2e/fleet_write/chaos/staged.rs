//! The same faults, while good and bad versions go through stages and rollouts are aborted.
//!
//! No stage may ever hold an image that an earlier one was not ready on. Afterwards every
//! acknowledged write that was not aborted must be on every member.

use std::collections::BTreeSet;
use std::time::Duration;

use super::*;

const STAGES: &str = "stages: [{members: north, soak: 1s}, {members: east}]";
/// The places of the arena's members, in the order of the stages.
const ORDER: [usize; 3] = [2, 0, 1];
const NAMESPACES: usize = 3;

/// The images that one member's Deployment has had, and those that it was ready on.
#[derive(Default)]
struct History {
    held: BTreeSet<String>,
    ready: BTreeSet<String>,
}

fn image(deployment: &Value) -> &str {
    text(&deployment["spec"]["template"]["spec"]["containers"][0]["image"])
}

fn deployments(namespace: &str) -> String {
    format!("/apis/apps/v1/namespaces/{namespace}/deployments")
}

/// Follows a member directly, until a Deployment named `end` appears.
fn follow(mut watch: Watch) -> History {
    let mut history = History::default();
    loop {
        // Each new write sends a rollout back, so a later stage may get nothing until the run ends.
        let event = watch.until_within(Duration::from_secs(86_400), |_| true);
        let (object, status) = (&event["object"], &event["object"]["status"]);
        if object["metadata"]["name"] == "end" {
            return history;
        }
        history.held.insert(image(object).to_owned());
        let counts = ["replicas", "updatedReplicas", "availableReplicas"];
        if status["observedGeneration"] == object["metadata"]["generation"]
            && counts.iter().all(|it| status[it] == 1)
        {
            history.ready.insert(image(object).to_owned());
        }
    }
}

/// Releases versions into one namespace. Each has an image, and a key of its own in a ConfigMap.
struct Releaser<'a> {
    replicas: &'a [Api; 2],
    namespace: &'a str,
    progress: &'a Progress,
    dice: fastrand::Rng,
    /// The keys that were acknowledged, and that no abort may have taken back, oldest first.
    promised: Vec<String>,
}

impl Releaser<'_> {
    fn send(&mut self, method: &str, path: &str, body: &Value) -> Option<Reply> {
        let kind = if method == "PATCH" {
            "application/strategic-merge-patch+json"
        } else {
            "application/json"
        };
        let request = self.replicas[self.dice.usize(..2)].request(method, path);
        request.body(kind, body.to_string()).try_send().ok()
    }

    fn patch(&mut self, path: &str, patch: &Value) -> bool {
        self.progress.tried.fetch_add(1, Ordering::SeqCst);
        let is_made = self
            .send("PATCH", path, patch)
            .is_some_and(|it| it.code == 200);
        self.progress
            .acknowledged
            .fetch_add(is_made.into(), Ordering::SeqCst);
        is_made
    }

    fn release(&mut self, tag: &str) -> bool {
        let log = format!("/api/v1/namespaces/{}/configmaps/log", self.namespace);
        if self.patch(&log, &json!({"data": {tag: ""}})) {
            self.promised.push(tag.to_owned());
        }
        let pod = json!({"spec": {"containers": [{"name": "app", "image": format!("web:{tag}")}]}});
        self.patch(
            &(deployments(self.namespace) + "/web"),
            &json!({"spec": {"template": pod}}),
        )
    }

    /// Whether no abort is left unfinished.
    fn abort(&mut self, is_new: bool) -> bool {
        let path = format!("/kubemeld/v1/rollouts?namespace={}", self.namespace);
        let Some(status) = self
            .send("GET", &path, &Value::Null)
            .filter(|it| it.code == 200)
        else {
            return false;
        };
        let rollout = status.json()["rollouts"][0].clone();
        if rollout.is_null() || !is_new && rollout["waitsFor"][0]["cause"] != "Aborting" {
            return true;
        }
        // The abort takes back the writes that are in the rollout, which are the latest.
        let mut objects = rollout["objects"].as_array().unwrap().iter();
        let log = objects.find(|it| it["object"]["name"] == "log");
        let aborted = log.map_or(0, |it| it["writes"].as_array().unwrap().len());
        self.promised
            .truncate(self.promised.len().saturating_sub(aborted));
        let path = format!("/kubemeld/v1/rollouts/{}/abort", self.namespace);
        self.send("POST", &path, &json!({"revision": rollout["revision"]}))
            .is_some_and(|it| it.code == 200)
    }

    fn run(mut self) -> Self {
        for number in 1.. {
            if self.progress.is_over() {
                break;
            }
            let is_bad = number == 1 || self.dice.u8(..3) == 0;
            self.release(&format!("{}{number}", if is_bad { "missing" } else { "" }));
            // A gate needs a few seconds, so the next write comes at any point of a rollout.
            thread::sleep(Duration::from_millis(
                self.dice.u64(..if is_bad { 4_000 } else { 9_000 }),
            ));
            let is_new = is_bad && self.dice.bool();
            self.abort(is_new);
        }
        self
    }
}

fn run(mut arena: Arena, size: &Size) -> Vec<String> {
    let replicas = arena.scope("fleet");
    let namespaces = [(); NAMESPACES].map(|()| replicas[0].namespace("chaos"));
    let has_ended = |namespace: &str| {
        let status = replicas[0].get(&format!("/kubemeld/v1/rollouts?namespace={namespace}"));
        status.code == 200 && status.json()["rollouts"] == json!([])
    };
    let (members, progress) = (
        ORDER.map(|it| arena.members[it].clone()),
        &Progress::default(),
    );
    let (mut kubelets, mut histories) = (Vec::new(), Vec::new());
    for namespace in &namespaces {
        kubelets.push(
            members
                .each_ref()
                .map(|it| Kubelet::start(it.access(), &unique("node"), namespace).unwrap()),
        );
        let watches = members
            .each_ref()
            .map(|it| it.watch(&deployments(namespace)));
        histories.push(watches.map(|watch| thread::spawn(|| follow(watch))));
        replicas[0]
            .post(&deployments(namespace), &deployment("web", "web:0"))
            .ok();
        replicas[0]
            .post(
                &format!("/api/v1/namespaces/{namespace}/configmaps"),
                &config_map("log", json!({"0": ""})),
            )
            .ok();
    }
    eventually("the first versions to arrive", || {
        namespaces.iter().all(|it| has_ended(it))
    });
    let mut releasers: Vec<Releaser<'_>> = thread::scope(|threads| {
        let finish = Finish(progress);
        let start = |(number, namespace): (u64, _)| {
            let dice = fastrand::Rng::with_seed(size.seed * 100 + number);
            let releaser = Releaser {
                replicas: &replicas,
                namespace,
                progress,
                dice,
                promised: Vec::new(),
            };
            threads.spawn(|| releaser.run())
        };
        let releasers: Vec<_> = (0..)
            .zip(namespaces.iter().map(String::as_str))
            .map(start)
            .collect();
        let mut dice = fastrand::Rng::with_seed(size.seed);
        for fault in 0..size.faults.max(1) {
            wait_for_more(&progress.acknowledged, size.writes / size.faults.max(1));
            if size.faults > 0 {
                arena.strike(fault, &mut dice, progress);
            }
        }
        drop(finish);
        releasers.into_iter().map(|it| it.join().unwrap()).collect()
    });
    for releaser in &mut releasers {
        eventually("the last release", || {
            releaser.abort(false) && releaser.release("last")
        });
    }
    arena.replicas.iter_mut().for_each(Proxy::restart);

    let mut wrong = Vec::new();
    for (releaser, histories) in releasers.iter().zip(histories) {
        let namespace = releaser.namespace;
        let status = format!("/kubemeld/v1/rollouts?namespace={namespace}");
        eventually_eq(
            || replicas[0].get(&status).json()["rollouts"].clone(),
            json!([]),
        );
        let logs = members.each_ref().map(|it| {
            it.get(&format!("/api/v1/namespaces/{namespace}/configmaps/log"))
                .ok()["data"]
                .clone()
        });
        let images = members
            .each_ref()
            .map(|it| image(&it.get(&(deployments(namespace) + "/web")).ok()).to_owned());
        if images != ["web:last"; 3] || logs.iter().any(|it| *it != logs[0]) {
            wrong.push(format!(
                "the members hold different objects: {images:?} {logs:?}"
            ));
        }
        let lost = releaser
            .promised
            .iter()
            .filter(|key| logs[0].get(key).is_none());
        wrong.extend(lost.map(|key| format!("{key} was acknowledged in {namespace}, and is lost")));
        for member in &members {
            member
                .post(&deployments(namespace), &deployment("end", "end"))
                .ok();
        }
        let histories = histories.map(|it| it.join().unwrap());
        println!(
            "seed {}: the stages held {:?} versions",
            size.seed,
            histories.each_ref().map(|it| it.held.len())
        );
        for (earlier, later) in [(0, 1), (0, 2), (1, 2)] {
            let unproven = histories[later].held.difference(&histories[earlier].ready);
            wrong.extend(unproven.map(|it| {
                format!("stage {later} held {it}, which stage {earlier} was never ready on")
            }));
        }
    }
    wrong
}

#[test]
fn no_stage_holds_what_an_earlier_one_was_not_ready_on() {
    let keys = kubemeld();
    let (journal, _) = journal::shared("north", &member(V1_34).api(), &keys);
    let arena = Arena::new(None, &format!("{journal}\nonMemberDown: partial\n{STAGES}"));
    let wrong = run(arena, &Size::asked_for("1,48,8"));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn without_stages_the_same_test_finds_bad_versions_everywhere() {
    let size = Size {
        seed: 1,
        writes: 2 * NAMESPACES,
        faults: 0,
    };
    let wrong = run(Arena::new(None, ""), &size);
    assert_has(
        &wrong.join("\n"),
        &["stage 2 held web:missing1, which stage 0 was never ready on"],
    );
}
