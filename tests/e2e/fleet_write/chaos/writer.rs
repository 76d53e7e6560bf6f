//! A client that writes at random, and keeps book of what it has been promised.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use super::kinds::Kind;
use super::progress::Progress;
use crate::support::*;

/// Everyone appends to one object, and moves on to the next after this many writes.
pub(super) const WRITES_PER_LOG: usize = 500;

/// Each object's value and finalizers, by kind and name.
pub(super) type Contents = BTreeMap<(Kind, String), (Value, Value)>;

pub(super) fn contents(member: &Api, namespace: &str) -> Contents {
    let mut contents = Contents::new();
    for kind in Kind::ALL {
        for item in kind.stored(member, namespace) {
            let held = (
                kind.value(&item).clone(),
                item["metadata"]["finalizers"].clone(),
            );
            contents.insert((kind, text(&item["metadata"]["name"]).to_owned()), held);
        }
    }
    contents
}

#[derive(Default)]
pub(super) struct Book {
    /// The values that each of this writer's objects may have; `None` is deleted. There are
    /// several after a write that got no clear answer.
    possible: BTreeMap<(Kind, String), BTreeSet<Option<String>>>,
    /// Each append to a log, and whether it was acknowledged.
    appends: Vec<(String, String, bool)>,
}

impl Book {
    pub(super) fn audit(&self, members: &[Contents]) -> Vec<String> {
        let mut wrong = Vec::new();
        for (member, held) in members.iter().enumerate() {
            for (name, possible) in &self.possible {
                let value = held.get(name).map(|(value, _)| text(value).to_owned());
                if !possible.contains(&value) {
                    wrong.push(format!(
                        "member {member} has {name:?} as {value:?}, not {possible:?}"
                    ));
                }
            }
            for (log, item, is_acknowledged) in &self.appends {
                let items = held[&(Kind::ConfigMap, log.clone())]
                    .1
                    .as_array()
                    .into_iter()
                    .flatten();
                match items.filter(|held| *held == item).count() {
                    0 if *is_acknowledged => {
                        wrong.push(format!(
                            "{item} was acknowledged, and member {member} lacks it"
                        ));
                    }
                    0 | 1 => {}
                    _ => wrong.push(format!("member {member} has {item} more than once")),
                }
            }
        }
        wrong
    }
}

pub(super) struct Writer<'a> {
    number: usize,
    dice: fastrand::Rng,
    replicas: &'a [Api; 2],
    namespace: &'a str,
    progress: &'a Progress,
    logs: usize,
    book: Book,
}

#[derive(PartialEq)]
enum Answer {
    Acknowledged,
    Refused,
    Unclear,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        number: usize,
        seed: u64,
        replicas: &'a [Api; 2],
        namespace: &'a str,
        progress: &'a Progress,
        logs: usize,
    ) -> Self {
        let dice = fastrand::Rng::with_seed(seed * 100 + number as u64);
        Self {
            number,
            dice,
            replicas,
            namespace,
            progress,
            logs,
            book: Book::default(),
        }
    }

    pub(super) fn run(mut self) -> Book {
        let progress = self.progress;
        for round in (0..).take_while(|_| !progress.is_over()) {
            let value = format!("w{}-{round}", self.number);
            let answer = match self.dice.usize(..6) {
                0 => self.append(&value),
                _ => self.change(value),
            };
            progress.tried.fetch_add(1, Ordering::SeqCst);
            match answer {
                Answer::Acknowledged => drop(progress.acknowledged.fetch_add(1, Ordering::SeqCst)),
                // Clients back off, and these would otherwise take all of the machine.
                Answer::Unclear => thread::sleep(Duration::from_millis(200)),
                Answer::Refused => {}
            }
        }
        self.book
    }

    fn append(&mut self, value: &str) -> Answer {
        let progress = self.progress;
        let log = progress.acknowledged.load(Ordering::SeqCst) / WRITES_PER_LOG;
        let (log, item) = (format!("log-{}", log % self.logs), format!("x.io/{value}"));
        let patch = json!([{"op": "add", "path": "/metadata/finalizers/-", "value": item}]);
        let path = format!("{}/{log}", Kind::ConfigMap.collection(self.namespace));
        let answer = self.send("PATCH", &path, JSON_PATCH, &patch, true);
        let is_acknowledged = answer == Answer::Acknowledged;
        progress
            .appended
            .fetch_add(is_acknowledged.into(), Ordering::SeqCst);
        self.book.appends.push((log, item, is_acknowledged));
        answer
    }

    /// Names are used again, so that a replay out of order would show.
    fn change(&mut self, value: String) -> Answer {
        const JSON: &str = "application/json";
        let kind = Kind::ALL[self.dice.usize(..Kind::ALL.len())];
        let name = format!("w{}-{}", self.number, self.dice.usize(..3));
        let all = kind.collection(self.namespace);
        let (path, object) = (format!("{all}/{name}"), kind.object(&name, &value));
        let name = (kind, name);
        let mut possible = self
            .book
            .possible
            .remove(&name)
            .unwrap_or_else(|| [None].into());
        let (may_exist, exists) = (
            possible.iter().any(Option::is_some),
            !possible.contains(&None),
        );
        let applied = format!("{path}?fieldManager=chaos&force=true");
        let (answer, value) = match (may_exist, self.dice.usize(..4)) {
            (_, 0) => (
                self.send("PATCH", &applied, APPLY, &object, true),
                Some(value),
            ),
            (false, _) => (self.send("POST", &all, JSON, &object, true), Some(value)),
            (true, 1) => (self.send("DELETE", &path, JSON, &json!({}), exists), None),
            (true, 2) => (self.send("PUT", &path, JSON, &object, exists), Some(value)),
            (true, _) => (
                self.send("PATCH", &path, MERGE, &object, exists),
                Some(value),
            ),
        };
        if answer == Answer::Acknowledged {
            possible.clear();
        }
        if answer != Answer::Refused {
            possible.insert(value);
        }
        self.book.possible.insert(name, possible);
        answer
    }

    /// `exists` says that what `path` addresses is certainly there, so that a 404 would be false.
    fn send(
        &mut self,
        method: &str,
        path: &str,
        media_type: &str,
        body: &Value,
        exists: bool,
    ) -> Answer {
        let request = self.replicas[self.dice.usize(..2)].request(method, path);
        let Ok(reply) = request.body(media_type, body.to_string()).try_send() else {
            return Answer::Unclear;
        };
        if reply.code == 403 || reply.code == 404 && exists {
            self.progress.note_false_answer(&reply);
        }
        match reply.code {
            200..300 => Answer::Acknowledged,
            400..500 => Answer::Refused,
            _ => Answer::Unclear,
        }
    }
}
