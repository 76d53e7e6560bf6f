//! What `managedFields` says about who wrote a copy's fields.

use std::collections::HashMap;

use serde_json::Value;

use super::place::{self, Place, Step};
use crate::fleet::binding::mark::MANAGED;

/// Who a field manager is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Writer {
    /// It owns the `managed` label, so it created or applied the object through the fleet.
    Fleet,
    /// One of the member's controllers.
    Controller,
    /// Any other client, which may have written through the fleet or directly.
    Client,
}

/// One entry of `managedFields`.
pub(super) struct Manager {
    pub(super) writer: Writer,
    pub(super) is_apply: bool,
    pub(super) fields: FieldSet,
}

/// A server that starts to track an object gives this manager all that the object holds, whoever
/// wrote it. So the entry proves nothing.
const UNKNOWN_WRITER: &str = "before-first-apply";

fn entries(copy: &Value) -> &[Value] {
    let entries = copy["metadata"]["managedFields"].as_array();
    entries.map_or(&[], Vec::as_slice)
}

/// Whether every field that a client wrote has its manager. Before 1.18 that holds only for objects
/// that an apply created.
pub(super) fn is_tracked(copy: &Value) -> bool {
    let entries = entries(copy);
    !entries.is_empty() && entries.iter().all(|it| it["manager"] != UNKNOWN_WRITER)
}

pub(super) fn has_controller(copy: &Value) -> bool {
    let mut entries = entries(copy).iter();
    entries.any(|entry| writer(entry) == Some(Writer::Controller))
}

/// Whether an entry is a client's, and so true of a copy on another member too.
pub(super) fn is_client(entry: &Value) -> bool {
    writer(entry).is_some_and(|writer| writer != Writer::Controller)
}

pub(super) fn of(copy: &Value) -> impl Iterator<Item = Manager> {
    entries(copy).iter().filter_map(|entry| {
        Some(Manager {
            writer: writer(entry)?,
            is_apply: entry["operation"] == "Apply",
            fields: FieldSet::parse(&entry["fieldsV1"]),
        })
    })
}

fn writer(entry: &Value) -> Option<Writer> {
    let name = entry["manager"].as_str().unwrap_or_default();
    let labels = &entry["fieldsV1"]["f:metadata"]["f:labels"];
    if name == UNKNOWN_WRITER || entry["subresource"].is_string() {
        None
    } else if labels.get(format!("f:{MANAGED}")).is_some() {
        Some(Writer::Fleet)
    } else if is_controller(&name.to_lowercase()) {
        Some(Writer::Controller)
    } else {
        Some(Writer::Client)
    }
}

/// Only its name tells a controller from a person's tool. A name that says nothing counts as a
/// person's, because drift that is reported wrongly can be seen, and drift that is hidden cannot.
fn is_controller(name: &str) -> bool {
    const DEPLOYERS: [&str; 4] = ["argocd", "helm", "kubectl", "kustomize"];
    const WORDS: [&str; 5] = [
        "controller",
        "injector",
        "operator",
        "provisioner",
        "webhook",
    ];
    const PROGRAMS: [&str; 9] = [
        "cert-manager",
        "gatekeeper",
        "k3s",
        "keda",
        "kube-",
        "kyverno",
        "manager",
        "pilot-discovery",
        "rancher",
    ];
    let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it));
    !starts_with_any(&DEPLOYERS)
        && (starts_with_any(&PROGRAMS) || WORDS.iter().any(|word| name.contains(word)))
}

/// A parsed `fieldsV1` tree.
#[derive(Default)]
pub(super) struct FieldSet {
    /// Whether the manager owns this place itself, and not only places under it.
    is_owned: bool,
    keys: HashMap<String, FieldSet>,
    items: Vec<(Value, FieldSet)>,
}

impl FieldSet {
    fn parse(fields: &Value) -> Self {
        let mut set = Self::default();
        for (key, inner) in fields.as_object().into_iter().flatten() {
            match key.split_once(':') {
                Some(("f", name)) => drop(set.keys.insert(name.to_owned(), Self::parse(inner))),
                Some(("k" | "v", identity)) => {
                    let identity = serde_json::from_str(identity).unwrap_or_default();
                    set.items.push((identity, Self::parse(inner)));
                }
                _ => set.is_owned |= key == ".",
            }
        }
        set
    }

    /// Whether the manager owns `place`, or anything under it.
    pub(super) fn reaches(&self, place: &[Step]) -> bool {
        match place {
            [] => true,
            [Step::Key(key), rest @ ..] => self.keys.get(key).is_some_and(|it| it.reaches(rest)),
            [Step::Item(wanted), rest @ ..] => {
                let mut items = self.items.iter();
                items.any(|(identity, it)| place::is_item(wanted, identity) && it.reaches(rest))
            }
            [Step::Items | Step::Values, ..] => false,
        }
    }

    /// The fields that the manager wrote, and the list items that it added as a whole.
    pub(super) fn places(&self) -> Vec<Place> {
        let mut places = Vec::new();
        self.collect(&mut Vec::new(), &mut places);
        places
    }

    fn collect(&self, here: &mut Place, places: &mut Vec<Place>) {
        let is_added_item = self.is_owned && matches!(here.last(), Some(Step::Item(_)));
        if is_added_item || self.keys.is_empty() && self.items.is_empty() {
            return places.push(here.clone());
        }
        let keys = self
            .keys
            .iter()
            .map(|(key, it)| (Step::Key(key.clone()), it));
        let items = self.items.iter();
        for (step, inner) in keys.chain(items.map(|(id, it)| (Step::Item(id.clone()), it))) {
            here.push(step);
            inner.collect(here, places);
            here.pop();
        }
    }
}
