//! Which of a member's waiting writes must be made before which. Pure.
//!
//! Writes keep their order within a namespace, and the Namespace itself counts as part of it. Other
//! cluster-scoped objects form one queue of their own. A CRD also keeps its order with its objects.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::api::Target;
use crate::journal::Entry;

/// The namespace whose queue a write is in; `None` is the queue of cluster-scoped objects.
fn queue_of(target: &Target) -> Option<&str> {
    match (target.group.as_str(), target.resource.as_str()) {
        ("", "namespaces") => target.name.as_deref(),
        _ => target.namespace.as_deref(),
    }
}

/// The name of the CRD that a write is to, if it is to one.
fn definition(target: &Target) -> Option<&str> {
    let is_definition = target.group == "apiextensions.k8s.io";
    target.name.as_deref().filter(|_| is_definition)
}

/// Whether a write to `later` must wait until a member has the write to `earlier`.
pub(super) fn holds_back(earlier: &Target, later: &Target) -> bool {
    let defines = |one: &Target, other: &Target| {
        definition(one).is_some_and(|name| name == other.group_resource())
    };
    queue_of(earlier) == queue_of(later) || defines(earlier, later) || defines(later, earlier)
}

/// Sorts one member's undelivered entries, oldest first, into queues that can be replayed side by
/// side. A queue ends before its first entry that another queue holds back.
pub(super) fn queues<'a>(
    entries: impl Iterator<Item = &'a Arc<Entry>>,
    is_ready: impl Fn(&Entry) -> bool,
) -> IndexMap<Option<String>, Vec<Arc<Entry>>> {
    let mut queues: IndexMap<Option<String>, Vec<Arc<Entry>>> = IndexMap::new();
    let (mut ended, mut definitions, mut resources) =
        (HashSet::new(), HashSet::new(), HashSet::new());
    for entry in entries {
        let (queue, resource) = (queue_of(&entry.target), entry.target.group_resource());
        let defined = definition(&entry.target);
        if definitions.contains(resource.as_str())
            || defined.is_some_and(|it| resources.contains(it))
        {
            ended.insert(queue);
        }
        // An entry that is not ready is still being sent, so its client has not written what follows.
        if is_ready(entry) && !ended.contains(&queue) {
            queues
                .entry(queue.map(str::to_owned))
                .or_default()
                .push(entry.clone());
        }
        definitions.extend(defined);
        resources.insert(resource);
    }
    queues
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(path: &str) -> Target {
        match path.split('/').collect::<Vec<_>>()[..] {
            ["ns", name] => Target::new("", "v1", "namespaces").named(name),
            ["crd", name] => {
                Target::new("apiextensions.k8s.io", "v1", "customresourcedefinitions").named(name)
            }
            [resource, name] => Target::new("x.io", "v1", resource).named(name),
            [resource, namespace, name] => Target::new("x.io", "v1", resource)
                .in_namespace(Some(namespace))
                .named(name),
            _ => unreachable!(),
        }
    }

    #[test]
    fn a_write_holds_back_its_namespace_and_what_depends_on_it() {
        let cases = [
            ("cats/a/tom", "dogs/a/rex", true),
            ("cats/a/tom", "cats/b/tom", false),
            ("ns/a", "cats/a/tom", true),
            ("cats/a/tom", "ns/a", true),
            ("ns/a", "ns/b", false),
            ("crd/cats.x.io", "cats/a/tom", true),
            ("cats/a/tom", "crd/cats.x.io", true),
            ("crd/cats.x.io", "dogs/a/rex", false),
            ("roles/admin", "bindings/admin", true),
            ("roles/admin", "cats/a/tom", false),
        ];
        for (earlier, later, want) in cases {
            assert_eq!(
                holds_back(&target(earlier), &target(later)),
                want,
                "{earlier}, {later}"
            );
        }
    }

    #[test]
    fn a_queue_ends_where_it_needs_another() {
        let paths = [
            "ns/a",
            "crd/cats.x.io",
            "dogs/a/rex",
            "dogs/b/fido",
            "cats/a/tom",
            "dogs/a/max",
            "crd/dogs.x.io",
        ];
        let entries =
            paths.map(|path| Arc::new(Entry::new(target(path), "create", None, IndexMap::new())));
        let names = |queue: &Vec<Arc<Entry>>| {
            queue
                .iter()
                .flat_map(|it| it.target.name.clone())
                .collect::<Vec<_>>()
                .join(" ")
        };
        let got: Vec<String> = queues(entries.iter(), |_| true)
            .values()
            .map(names)
            .collect();
        assert_eq!(got, ["a rex", "cats.x.io", "fido"]);
    }
}
