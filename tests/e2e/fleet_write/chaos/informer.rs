//! A cache that lists once and then watches, on whichever replica answers, as client-go's does.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use super::progress::Progress;
use crate::support::*;

pub(super) struct Informer<'a> {
    replicas: &'a [Api; 2],
    all: &'a str,
    rounds: usize,
    version: Option<String>,
    cache: BTreeMap<String, Value>,
}

fn by_name(items: Vec<Value>) -> BTreeMap<String, Value> {
    let named = |item: Value| (text(&item["metadata"]["name"]).to_owned(), item);
    items.into_iter().map(named).collect()
}

impl<'a> Informer<'a> {
    pub(super) fn new(replicas: &'a [Api; 2], all: &'a str) -> Self {
        Self {
            replicas,
            all,
            rounds: 0,
            version: None,
            cache: BTreeMap::new(),
        }
    }

    pub(super) fn follow(&mut self, progress: &Progress) {
        while !progress.is_over() {
            if self.advance().is_none() {
                thread::sleep(Duration::from_millis(200));
            }
        }
    }

    /// Waits until the cache is what a fresh list says.
    pub(super) fn check(&mut self) {
        let summary = |objects: &BTreeMap<String, Value>| -> Vec<String> {
            let line = |it: &Value| {
                format!(
                    "{} {}",
                    it["metadata"]["name"], it["metadata"]["resourceVersion"]
                )
            };
            objects.values().map(line).collect()
        };
        let listed = eventually_some("a whole list", || {
            Some(self.replicas[0].get(self.all))
                .filter(|it| it.code == 200 && it.warnings().is_empty())
        });
        let caught_up = || {
            self.advance();
            summary(&self.cache)
        };
        eventually_eq(caught_up, summary(&by_name(listed.items())));
    }

    /// One list, or one watch to its end.
    fn advance(&mut self) -> Option<()> {
        self.rounds += 1;
        let query = self.version.as_ref().map_or_else(String::new, |version| {
            format!(
                "?watch=true&allowWatchBookmarks=true&timeoutSeconds=2&resourceVersion={version}"
            )
        });
        let replica = &self.replicas[self.rounds % 2];
        let reply = replica
            .request("GET", &format!("{}{query}", self.all))
            .try_send()
            .ok()?;
        match (reply.code, self.version.is_some()) {
            (200, false) => {
                self.version = Some(text(&reply.json()["metadata"]["resourceVersion"]).to_owned());
                self.cache = by_name(reply.items());
            }
            (200, true) => reply.text().lines().for_each(|line| self.note(line)),
            (410, _) => self.version = None,
            _ => return None,
        }
        Some(())
    }

    fn note(&mut self, line: &str) {
        let event: Value = serde_json::from_str(line).unwrap();
        let (object, metadata) = (&event["object"], &event["object"]["metadata"]);
        self.version = metadata["resourceVersion"].as_str().map(str::to_owned);
        match text(&event["type"]) {
            "ADDED" | "MODIFIED" => self
                .cache
                .insert(text(&metadata["name"]).to_owned(), object.clone()),
            "DELETED" => self.cache.remove(text(&metadata["name"])),
            _ => None,
        };
    }
}
