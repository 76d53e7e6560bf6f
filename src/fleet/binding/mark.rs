//! The proxy's own label and annotations on an object. Pure.
//!
//! The label says that all copies of a name are one object. The mark beside it records the uid
//! that clients see, the object's scope, and the members that were given a copy. Controllers copy labels and
//! annotations to what they make (a Service's to its Endpoints, a Deployment's to its
//! ReplicaSets), so a mark also names the object that it was written for, and counts on no other.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::object;

/// The label that is `"true"` on a managed object.
pub(crate) const MANAGED: &str = "kubemeld.io/managed";
/// The annotation that holds a [`Mark`].
pub(crate) const MARK: &str = "kubemeld.io/mark";
/// Computed on reading and never stored: the members that hold a copy.
pub(crate) const CLUSTERS: &str = "kubemeld.io/clusters";
/// Computed on reading and never stored: the members that placement wants and that hold none.
pub(crate) const MISSING: &str = "kubemeld.io/missing";

/// Version 2 added `bound`, `pinned`, `shares` and `drained`. A later version may add fields, but must keep these.
const FORMAT: u32 = 2;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mark {
    #[serde(rename = "v")]
    format: u32,
    pub(crate) uid: String,
    /// The scope that the object was created in, or was last given a wider placement in.
    pub(crate) scope: String,
    pub(crate) kind: String,
    pub(crate) name: String,
    /// The placement of the object's namespace when it was created. Reading does not look at
    /// namespaces, and must not wait for a copy that was never meant to be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) within: Option<String>,
    /// The members that got no copy because they lacked the namespace or an owner.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) skipped: Vec<String>,
    /// The members that were given a copy. A mark of version 1 does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) bound: Option<Vec<String>>,
    /// Whether the object belongs on its bound member alone, as most Pods do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) pinned: bool,
    /// For a split object, each member's shares as they were last written. They stand in for a copy
    /// that cannot be read.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) shares: BTreeMap<String, Vec<i64>>,
    /// The members that are to hold no copy until they join again, whatever placement and weights say.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) drained: Drains,
}

pub(crate) type Drains = BTreeMap<String, Drain>;

/// What has taken the place of a drained member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Drain {
    /// The members that get its place in the placement, and its weight.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) to: Vec<String>,
    /// The object's placement at that time. Another placement outweighs `to`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) placement: Option<String>,
}

impl Mark {
    pub(crate) fn new(uid: &str, scope: &str, kind: &str, name: &str) -> Self {
        Self {
            format: FORMAT,
            uid: uid.to_owned(),
            scope: scope.to_owned(),
            kind: kind.to_owned(),
            name: name.to_owned(),
            within: None,
            skipped: Vec::new(),
            bound: None,
            pinned: false,
            shares: BTreeMap::new(),
            drained: Drains::new(),
        }
    }

    /// Records that these members have been given a copy too.
    pub(crate) fn bind<'a>(&mut self, members: impl IntoIterator<Item = &'a str>) {
        self.format = self.format.max(FORMAT);
        let bound = self.bound.get_or_insert_default();
        bound.extend(members.into_iter().map(str::to_owned));
        bound.sort();
        bound.dedup();
        self.skipped.retain(|member| !bound.contains(member));
    }

    pub(crate) fn unbind(&mut self, member: &str) {
        if let Some(bound) = &mut self.bound {
            bound.retain(|other| other != member);
        }
        self.shares.remove(member);
    }

    /// Records that `member` is drained. What it had taken over from others passes on.
    pub(crate) fn drain(&mut self, member: &str, drain: Drain) {
        for earlier in self
            .drained
            .values_mut()
            .filter(|it| it.to.iter().any(|it| it == member))
        {
            earlier
                .to
                .retain(|it| it != member && !drain.to.contains(it));
            earlier.to.extend(drain.to.iter().cloned());
        }
        self.drained.insert(member.to_owned(), drain);
    }

    /// The drained members of a managed object; none for any other.
    pub(crate) fn drains_of(object: &Value, kind: &str) -> Drains {
        Self::of(object, kind)
            .map(|mark| mark.drained)
            .unwrap_or_default()
    }

    /// Whether an object of a local kind is one that several members hold, such as a hook's Pod.
    pub(crate) fn spans_members(&self) -> bool {
        self.bound.is_some() && !self.pinned
    }

    /// The value of the annotation.
    pub(crate) fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// The mark of a managed object of this kind; `None` if it has none of its own.
    pub(crate) fn of(object: &Value, kind: &str) -> Option<Self> {
        if !is_labelled(object) {
            return None;
        }
        Self::found_on(object).filter(|mark| mark.kind == kind && mark.name == object::name(object))
    }

    /// Whatever mark an object carries, which may be its owner's.
    pub(crate) fn found_on(object: &Value) -> Option<Self> {
        serde_json::from_str(object::annotation(object, MARK)?).ok()
    }

    /// Makes `object` managed.
    pub(crate) fn stamp(&self, object: &mut Value) {
        object::set(object, &["metadata", "labels", MANAGED], "true");
        object::set_annotation(object, MARK, self.text());
    }
}

/// Removes the annotations that reading adds, which no member should store.
pub(crate) fn strip_computed(object: &mut Value) {
    object::take_annotation(object, CLUSTERS);
    object::take_annotation(object, MISSING);
}

pub(crate) fn is_labelled(object: &Value) -> bool {
    object::label(object, MANAGED) == Some("true")
}

/// Whether a copy was created through the proxy or adopted. Only its `metadata` is read.
///
/// The label alone adopts, for whoever sets it directly on a member, except where a controller
/// may have copied it.
pub(crate) fn is_managed(object: &Value, kind: &str) -> bool {
    if !is_labelled(object) {
        return false;
    }
    if Mark::found_on(object).is_some() {
        return Mark::of(object, kind).is_some();
    }
    let owners = object["metadata"]["ownerReferences"].as_array();
    let mut owners = owners.into_iter().flatten();
    kind != "Endpoints" && !owners.any(|owner| owner["controller"] == true)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mark_counts_only_on_the_object_that_it_was_written_for() {
        let mark = Mark::new("u-1", "/", "Deployment", "web");
        let mut web = json!({"metadata": {"name": "web"}});
        mark.stamp(&mut web);
        assert_eq!(Mark::of(&web, "Deployment"), Some(mark));
        assert!(is_managed(&web, "Deployment"));
        assert!(!is_managed(&web, "Service"));

        let mut renamed = web.clone();
        renamed["metadata"]["name"] = "web-5d4".into();
        assert!(!is_managed(&renamed, "Deployment"));

        web["metadata"]["labels"][MANAGED] = "false".into();
        assert_eq!(Mark::of(&web, "Deployment"), None);
    }

    #[test]
    fn the_label_alone_adopts_unless_a_controller_may_have_copied_it() {
        let mut web = json!({"metadata": {"name": "web", "labels": {MANAGED: "true"}}});
        assert!(is_managed(&web, "Service"));
        assert!(!is_managed(&web, "Endpoints"));
        web["metadata"]["ownerReferences"] = json!([{"controller": true}]);
        assert!(!is_managed(&web, "EndpointSlice"));
    }
}
